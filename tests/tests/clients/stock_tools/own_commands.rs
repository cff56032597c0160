//! Kafka's tools show what our own commands have done.

use clattering_tests::{
    Admin, Broker, Member, Producer, TIMEOUT, Tool, values, wait_for, wait_for_shares,
};
use rdkafka::producer::Producer as _;
use serde_json::{Value, json};

use super::transactions::{begin, query};
use super::{assert_says, describe, sorted};

fn tool(broker: &Broker, command_line: &str) -> Vec<String> {
    Tool::against(broker, command_line).run()
}

#[track_caller]
fn assert_refused(broker: &Broker, cases: &[(&str, &str)]) {
    for (arguments, cause) in cases {
        let message = broker.cli().refusal(arguments, "");
        assert!(message.contains(cause) && message.lines().count() == 1, "{arguments}: {message}");
    }
}

#[test]
fn partitions_are_added_and_records_deleted() {
    let broker = Broker::builder().topic("t", 2).start();
    let cli = broker.cli();
    (0..2).for_each(|partition| Producer::new(&broker).fill("t", partition, 0..5));
    assert_eq!(cli.run("topics alter t --partitions 3"), [r#"Topic "t" now has 3 partitions."#]);
    cli.run("topics delete-records t --all");
    cli.run("topics delete-records t --partition 0 --before-offset 2 --execute");
    cli.run("topics delete-records t --partition 1 --all --execute");
    cli.run("topics delete-records t --before-time 1d --execute");
    assert_eq!(tool(&broker, "get-offsets --topic t --time earliest"), ["t:0:2", "t:1:5", "t:2:0"]);

    cli.run("topics create table --config cleanup.policy=compact");
    for arguments in [
        "topics create t --partitions 9 --if-not-exists",
        "topics alter t --partitions 3",
        "topics alter u --partitions 3 --if-exists",
        "topics delete u --if-exists",
        "groups delete nobody --if-exists",
    ] {
        assert_eq!(cli.json(arguments)["changed"], false, "{arguments}");
    }
    assert_refused(
        &broker,
        &[
            ("topics alter t --partitions 2", "INVALID_PARTITIONS"),
            ("topics alter u --partitions 2", "it does not exist"),
            ("topics delete-records t -p 0 --before-offset 6", "t-0 ends at 5"),
            ("topics delete-records t -p 7 --all", "it does not exist"),
            ("topics delete-records table --all", "cleanup.policy does not include delete"),
        ],
    );
}

#[test]
fn settings_have_the_values_and_sources_that_kafkas_tool_shows() {
    let broker = Broker::builder().topic("t", 1).set("log.retention.bytes", "7000").start();
    let cli = broker.cli();
    cli.run("configs set --topic t cleanup.policy=compact,delete retention.ms=5 segment.ms=77");
    cli.run("configs unset --topic t retention.ms");
    cli.run("configs set --cluster message.max.bytes=5000");
    cli.run("configs set --broker 1 compression.type=zstd");
    cli.run("configs set --group g consumer.heartbeat.interval.ms=6000");
    let changed = cli.run("configs describe --topic t --changed");
    let changed = changed.iter().map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
    assert_eq!(
        Vec::from_iter(changed.skip(1)),
        [
            "cleanup.policy topic - compact,delete",
            "compression.type broker - zstd",
            "max.message.bytes cluster message.max.bytes 5000",
            "min.insync.replicas cluster - 1",
            "retention.bytes static log.retention.bytes 7000",
            "segment.ms topic - 77",
        ]
    );
    for owner in ["--topic t", "--group g", "--broker 1"] {
        let theirs = tool(&broker, &format!("configs --describe --all {owner}"));
        let ours = cli.json(&format!("configs describe {owner}"))["configs"].take();
        let ours = ours.as_array().unwrap();
        assert_eq!(ours.len(), theirs.len() - 1, "{owner}");
        for it in ours {
            let source = match it["source"].as_str().unwrap() {
                "topic" => "synonyms={DYNAMIC_TOPIC_CONFIG",
                "group" => "synonyms={DYNAMIC_GROUP_CONFIG",
                "broker" => "synonyms={DYNAMIC_BROKER_CONFIG",
                "cluster" => "synonyms={DYNAMIC_DEFAULT_BROKER_CONFIG",
                "static" => "synonyms={STATIC_BROKER_CONFIG",
                _ => "",
            };
            let (name, value) = (it["name"].as_str().unwrap(), it["value"].as_str());
            assert_says(&theirs, &[&format!("  {name}={} ", value.unwrap_or("null")), source]);
        }
    }
    assert_refused(
        &broker,
        &[
            ("configs set --topic t retention.ms=soon", "INVALID_CONFIG"),
            ("configs unset --topic t retension.ms", r#"topic "t" has no setting "retension.ms""#),
            ("configs unset --cluster typo.x", "the cluster has no setting"),
            ("configs describe --topic u", "it does not exist"),
            ("configs describe --broker 2", "broker 2 is not one of the live ones, [1]"),
        ],
    );
}

#[test]
fn commits_are_copied_and_deleted() {
    let broker = Broker::builder().topic("t", 2).topic("u", 1).start();
    let (cli, admin) = (broker.cli(), Admin::new(&broker));
    admin.commit("old", "t", 4);
    admin.commit("old", "u", 7);
    cli.run("groups reset-offsets g --to-group old");
    assert_eq!(admin.committed("g", "t"), [None, None]);
    cli.run("groups reset-offsets g --to-group old --execute");
    cli.run("groups delete-offsets g --topic t:1");
    assert_eq!(
        describe(&broker, "", &["TOPIC", "PARTITION", "CURRENT-OFFSET"]),
        ["t 0 4", "u 0 7"]
    );

    let member = Member::builder(broker.address(), "old").subscribe(&["u"]);
    wait_for_shares(&[(&member, 1)]);
    assert_eq!(cli.json("groups delete-offsets old --topic t")["partitions"], json!([0, 1]));
    cli.run("groups delete-offsets old --topic t --if-exists");
    assert_refused(
        &broker,
        &[
            ("groups delete-offsets old --topic u", "a member subscribes to it"),
            ("groups delete-offsets old --topic t", "has no such offset"),
            ("groups reset-offsets old --to-group g", "stop them first"),
            ("groups reset-offsets g --to-group nobody", "it does not exist"),
        ],
    );
}

#[test]
fn a_user_is_created_logs_in_changes_its_password_and_is_deleted() {
    let broker = Broker::builder().arg("--user").arg("admin:a").start();
    let cli = broker.cli();
    let as_admin = |arguments: &str, input| cli.feed(&format!("{arguments} --user admin:a"), input);
    let can_log_in = |password: &str| {
        ["plain", "scram-sha-256", "scram-sha-512"].map(|mechanism| {
            let flags = format!("--user bob:{password} --sasl-mechanism {mechanism}");
            cli.attempt(&format!("topics list {flags}"), "").code == Some(0)
        })
    };
    as_admin("users create bob --password-file -", "\u{feff} one \r\n\r\n");
    as_admin("users create bob --password other --if-not-exists", "");
    assert_eq!(can_log_in("one"), [true; 3]);
    as_admin("users set-password bob --password two", "");
    assert_eq!((can_log_in("one"), can_log_in("two")), ([false; 3], [true; 3]));
    assert_says(&as_admin("users list", ""), &["bob", "SCRAM-SHA-256,SCRAM-SHA-512"]);

    let login = tempfile::NamedTempFile::new().unwrap();
    let settings = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config=\
        org.apache.kafka.common.security.scram.ScramLoginModule required username=bob password=two;";
    std::fs::write(&login, settings).unwrap();
    tool(&broker, &format!("topics --list --command-config {}", login.path().display()));

    cli.run("users delete bob --user bob:two");
    assert_eq!(can_log_in("two"), [false; 3]);
    as_admin("users delete bob --if-exists", "");
    assert_refused(
        &broker,
        &[
            ("users delete bob --user admin:a", "does not exist"),
            ("users create admin --password x --user admin:a", "exists"),
            (
                "users set-password admin --password x --user admin:a",
                "only a restart can change it",
            ),
        ],
    );
}

#[test]
fn acls_are_those_that_kafkas_tool_makes_from_the_same_flags() {
    let broker = Broker::builder()
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("super.users", "User:ANONYMOUS")
        .start();
    let cli = broker.cli();
    let flags = "--producer --consumer --topic t --group g --transactional-id x";
    cli.run(&format!("acls create --allow-principal ann {flags}"));
    tool(&broker, &format!("acls --add --force --allow-principal User:bob {flags}"));
    let of = |name: &str| cli.run(&format!("acls list --allow-principal {name}")).join("\n");
    assert_eq!((of("ann").replace("ann", "bob"), of("ann").lines().count()), (of("bob"), 8));

    cli.run("acls create --deny-principal * --operation DESCRIBE_CONFIGS --topic s --prefixed --host 10.0.0.1");
    assert_eq!(cli.json("acls list --topic secret")["acls"][0]["operation"], "describe-configs");
    cli.run("acls delete --allow-principal ann");
    cli.run("acls delete --allow-principal bob --execute");
    cli.run("acls delete --topic t --execute");
    let listed = tool(&broker, "acls --list").into_iter().filter(|it| it.contains("principal="));
    assert_eq!(
        sorted(listed.map(|it| it.trim().to_owned()).collect()),
        [
            "(principal=User:*, host=10.0.0.1, operation=DESCRIBE_CONFIGS, permissionType=DENY)",
            "(principal=User:ann, host=*, operation=DESCRIBE, permissionType=ALLOW)",
            "(principal=User:ann, host=*, operation=READ, permissionType=ALLOW)",
            "(principal=User:ann, host=*, operation=WRITE, permissionType=ALLOW)",
        ]
    );
    assert_eq!(cli.attempt("acls delete --execute", "").code, Some(2));
    assert_refused(
        &broker,
        &[
            ("acls create --deny-principal * --operation all --topic * --prefixed", "only without"),
            ("acls create --deny-principal user:bob --operation all --cluster", "start with User:"),
            ("acls create --deny-principal * --operation all --cluster --host h", "no IP address"),
            ("acls delete --topic secret --execute", "no ACL matches"),
            (
                "acls create --allow-principal ann --operation write --group g",
                "does not apply to --group",
            ),
        ],
    );
    assert_refused(&Broker::builder().start(), &[("acls list", "has no authorizer")]);
}

#[test]
fn transactions_are_listed_and_aborted_with_or_without_their_coordinator() {
    let broker = Broker::builder().topic("t", 1).start();
    let (cli, admin) = (broker.cli(), Admin::new(&broker));
    let open = begin(&broker, "open");
    begin(&broker, "done").client().commit_transaction(TIMEOUT).unwrap();
    let listed = cli.json("transactions list")["transactions"].take();
    let listed = listed.as_array().unwrap().iter().map(|it| {
        format!("{} {} {}", it["transactional_id"], it["state"], it["producer_id"]).replace('"', "")
    });
    let columns = ["TransactionalId", "TransactionState", "ProducerId"];
    assert_eq!(Vec::from_iter(listed), query(&broker, "list", &columns));
    assert_says(&cli.run("transactions list --open")[1..], &["open", "Ongoing", "t-0"]);
    assert_refused(
        &broker,
        &[
            ("transactions abort done", "has no transaction to abort; it is CompleteCommit"),
            ("transactions abort nobody", "it does not exist"),
            ("transactions abort --topic t:0 --start-offset 0", r#"belongs to "open""#),
            ("transactions abort --topic t:0 --start-offset 1", "no open transaction starts at"),
        ],
    );
    cli.run("transactions abort open");
    wait_for("the committed values", || values(&admin.read_all("t")), ["done"]);
    assert!(open.client().commit_transaction(TIMEOUT).is_err());

    let _hanging = begin(&broker, "hanging");
    cli.run("topics delete __transaction_state --internal");
    let hanging = cli.json("transactions list --topic t")["transactions"].take();
    assert_eq!(
        (&hanging[0]["start_offset"], &hanging[0]["transactional_id"]),
        (&json!(4), &Value::Null)
    );
    cli.run("transactions abort --topic t:0 --start-offset 4");
    let starts = query(
        &broker,
        "describe-producers --topic t --partition 0",
        &["CurrentTransactionStartOffset"],
    );
    assert_eq!(starts, ["None"; 3]);
}
