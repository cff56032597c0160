//! What the broker reports about a share group, and the waits for one.

use std::collections::BTreeSet;
use std::time::Duration;

use clattering::{Broker, ErrorKind, Until};
use clattering_protocol::messages::CreateAclsRequest;
use clattering_protocol::messages::create_acls_request::AclCreation;
use clattering_test_support::Connection;
use clattering_test_support::requests::text;
use clattering_tests::{Cli, Http, TIMEOUT, wait_for};
use serde_json::{Value, json};

use super::share_worker::{ACCEPT, REJECT, RELEASE, ShareWorker, configure};

const TOPIC_RESOURCE: i8 = 2;

fn http(broker: &Broker) -> Http {
    Http(broker.http_address().unwrap().to_string())
}

fn fields(item: &Value, names: &str) -> Value {
    names.split(' ').map(|name| item[name].clone()).collect()
}

#[track_caller]
fn assert_waits(broker: &Broker, until: Until, words: &str) {
    let failure = broker.wait(until.within(Duration::ZERO)).unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::TimedOut);
    assert!(failure.to_string().contains(words), "{failure}");
}

/// Of six records, 0 is on its third delivery, 1 is a dead letter, 2 is accepted, and 3 and 4 are held.
pub fn troubled_group(address: &str) -> [ShareWorker; 2] {
    let mut connection = Connection::open(address);
    connection.configure(TOPIC_RESOURCE, "dlq.t", "errors.deadletterqueue.group.enable", "true");
    configure(address, "errors.deadletterqueue.topic.name", "dlq.t");
    configure(address, "share.auto.offset.reset", "earliest");
    let [mut ash, mut birch] = ["ash", "birch"].map(|id| ShareWorker::join(address, id));
    Cli(address.into()).feed("produce t", "0\n1\n2\n3\n4\n5\n");
    assert_eq!(ash.take(3), [(0, 1), (1, 1), (2, 1)]);
    assert_eq!(birch.take(2), [(3, 1), (4, 1)]);
    ash.acknowledge(1, 1, REJECT);
    ash.acknowledge(2, 2, ACCEPT);
    for count in [2, 3] {
        ash.acknowledge(0, 0, RELEASE);
        assert_eq!(ash.take(1), [(0, count)]);
    }
    [ash, birch]
}

pub fn await_dead_letter(http: &Http) {
    let copied = || http.json("GET /api/groups/g", "")["share"]["given_up"][0]["copied"].clone();
    wait_for("the dead letter", copied, true);
}

#[test]
fn every_node_shows_who_holds_what_what_comes_back_and_what_was_given_up() {
    let builder = clattering_tests::Broker::builder().topic("t", 1).topic("dlq.t", 1);
    let mut cluster = builder.start_cluster();
    cluster.await_balance(1, "t", 3);
    let _workers = troubled_group(cluster.nodes[0].address());
    for node in &cluster.nodes {
        let http = node.http();
        await_dead_letter(&http);
        let listed = &http.json("GET /api/groups", "")["groups"][0];
        assert_eq!(
            fields(listed, "protocol member_count lag in_flight_count"),
            json!(["share", 2, 4, 3])
        );
        let group = http.json("GET /api/groups/g", "");
        assert_eq!(
            fields(&group["partitions"][0], "start_offset end_offset lag"),
            json!([0, 6, 4])
        );
        let list = |items: &Value, names| {
            Value::from_iter(items.as_array().unwrap().iter().map(|it| fields(it, names)))
        };
        let members = list(&group["members"], "member_id acquired_count");
        assert!(members.as_array().unwrap().contains(&json!(["birch", 2])), "{members}");
        assert_eq!(
            list(&group["share"]["in_flight"], "first_offset last_offset member_id delivery_count"),
            json!([[0, 0, "ash", 3], [3, 4, "birch", 1]])
        );
        assert_eq!(
            list(&group["share"]["given_up"], "first_offset reason dead_letter"),
            json!([[1, "rejected", { "topic": "dlq.t", "partition": 0, "offset": 0 }]])
        );
        let metrics = http.send("GET /metrics", &[], "").1;
        for (name, label, value) in [
            ("kafka_consumergroup_lag", "", 4),
            ("clattering_sharegroup_in_flight_records", "", 3),
            ("clattering_sharegroup_redeliveries_total", "", 2),
            ("clattering_sharegroup_acknowledgements_total", r#",type="release""#, 2),
            ("clattering_sharegroup_dead_letters_total", "", 1),
        ] {
            let line =
                format!(r#"{name}{{consumergroup="g",partition="0",topic="t"{label}}} {value}"#);
            assert!(metrics.lines().any(|it| it == line), "no {line} in {metrics}");
        }
        assert!(!metrics.contains("kafka_consumergroup_current_offset"));
        let served = metrics.lines().filter_map(|it| it.strip_prefix("# TYPE ")?.split(' ').next());
        let manual = include_str!("../../../../docs/observing.md").split('`');
        let is_ours = |name: &&str| name.starts_with("clattering_sharegroup_");
        assert_eq!(
            BTreeSet::from_iter(served.filter(is_ours)),
            BTreeSet::from_iter(manual.filter(is_ours))
        );
    }

    let cli = cluster.nodes[2].cli();
    assert_eq!(
        cli.run("groups describe g")[0],
        r#"Share group "g" is Stable with 2 members and a lag of 4."#
    );
    assert!(cli.run("groups why g").concat().contains("joined"));
    let doctor = cli.attempt("groups doctor g", "");
    assert_eq!((doctor.code, &*doctor.stdout[0]), (Some(3), r#"Group "g" has 1 finding."#));
    for words in [
        "offset 0 of t-0 keeps coming back",
        "3 of at most 5",
        "offsets 3–4 of t-0",
        "offset 0 of dlq.t-0",
    ] {
        assert!(doctor.stdout.concat().contains(words), "no {words:?} in {doctor:?}");
    }
}

#[test]
fn a_wait_holds_neither_before_the_first_fetch_nor_while_a_record_is_in_flight() {
    let broker = Broker::builder().topic("t", 1).http().start().unwrap();
    let mut worker = ShareWorker::join(broker.bootstrap(), "ash");
    for until in [Until::stable("g", 1), Until::caught_up("g")] {
        assert_waits(&broker, until, "no member has fetched from t-0 yet");
    }
    assert_eq!(worker.fetch(1), []);
    broker.wait(Until::stable("g", 1).within(TIMEOUT)).unwrap();
    broker.produce("t", ["a", "b"]).unwrap();
    assert_waits(&broker, Until::caught_up("g"), "t-0 has records to deliver from offset 0");
    assert_eq!(worker.take(2), [(0, 1), (1, 1)]);
    worker.acknowledge(0, 0, ACCEPT);
    let (status, reply) = http(&broker).send(
        "POST /api/groups/g/wait",
        &[],
        r#"{"until": "caught_up", "timeout_ms": 0}"#,
    );
    assert!(
        status == 504 && reply.contains("1 record in flight, of which offset 1 is held"),
        "{reply}"
    );
    let group = broker.group("g").unwrap();
    assert_eq!(
        (group.start_offset("t", 0), group.lag, group.in_flight),
        (Some(1), Some(1), Some(1))
    );

    broker.advance_clock(Duration::from_secs(29)).unwrap();
    assert_waits(&broker, Until::caught_up("g"), r#"is held by member "ash" (delivery 1 of 5)"#);
    broker.advance_clock(Duration::from_secs(2)).unwrap();
    assert_waits(&broker, Until::caught_up("g"), "offset 1 waits to be delivered again");
    assert_eq!(worker.take(2), [(1, 2)]);
    worker.acknowledge(1, 1, ACCEPT);
    broker.wait(Until::caught_up("g").within(TIMEOUT)).unwrap();

    broker.reset().unwrap();
    assert_eq!(broker.group("g").unwrap_err().kind(), ErrorKind::NotFound);
    assert!(!http(&broker).send("GET /metrics", &[], "").1.contains("sharegroup"));
    let _again = ShareWorker::join(broker.bootstrap(), "ash");
    assert_eq!(broker.group("g").unwrap().start_offset("t", 0), None);
}

#[test]
fn a_record_whose_lock_is_lost_in_a_restart_is_still_waited_for() {
    let broker = Broker::builder().topic("t", 1).start().unwrap();
    let mut worker = ShareWorker::join(broker.bootstrap(), "ash");
    worker.fetch(1);
    broker.produce("t", ["a", "b", "c"]).unwrap();
    assert_eq!(worker.take(3).len(), 3);
    worker.acknowledge(1, 2, ACCEPT);
    broker.restart().unwrap();
    assert_waits(&broker, Until::caught_up("g"), "offset 0");
    let mut worker = ShareWorker::join(broker.bootstrap(), "birch");
    assert_eq!(worker.take(3)[0].0, 0);
    worker.acknowledge(0, 0, ACCEPT);
    broker.wait(Until::caught_up("g").within(TIMEOUT)).unwrap();
}

#[test]
fn the_doctor_names_the_record_that_holds_up_a_partition_at_the_lock_limit() {
    let broker = Broker::builder().topic("t", 1).http().start().unwrap();
    configure(broker.bootstrap(), "share.partition.max.record.locks", "100");
    let [mut slow, mut quick] =
        ["slow", "quick"].map(|id| ShareWorker::join(broker.bootstrap(), id));
    slow.fetch(1);
    broker.produce("t", ["v"; 100]).unwrap();
    broker.produce("t", ["v"; 50]).unwrap();
    assert_eq!(slow.take(1), [(0, 1)]);
    assert_eq!(broker.group("g").unwrap().in_flight, Some(1));
    assert_eq!(quick.take(99).len(), 99);
    quick.acknowledge(1, 99, ACCEPT);
    assert_eq!(quick.fetch(99), []);
    broker.advance_clock(Duration::from_secs(11)).unwrap();
    let findings = &http(&broker).json("GET /api/groups/g/doctor", "")["findings"];
    assert_eq!(findings.as_array().unwrap().len(), 1, "{findings}");
    assert_eq!(
        findings[0]["summary"],
        "The record at offset 0 of t-0 holds up the whole partition."
    );
}

#[test]
fn the_command_line_pauses_a_share_group_and_resets_a_stopped_one() {
    let broker = Broker::builder().topic("t", 1).http().start().unwrap();
    let cli = Cli(broker.bootstrap().into());
    let mut consumer = cli.spawn("consume t --share --group g");
    broker.wait(Until::stable("g", 1).within(TIMEOUT)).unwrap();
    cli.run("groups pause g");
    broker.produce("t", ["a"]).unwrap();
    assert_eq!(cli.json("groups describe g")["partitions"][0]["paused"], true);
    assert_eq!(http(&broker).json("GET /api/groups/g/doctor", "")["findings"][0]["kind"], "paused");
    cli.run("groups resume g");
    broker.wait(Until::caught_up("g").within(TIMEOUT)).unwrap();
    assert!(
        cli.refusal("groups reset-offsets g --to-earliest", "")
            .ends_with("1 member; stop them first")
    );

    consumer.terminate();
    broker.wait(Until::stable("g", 0).within(TIMEOUT)).unwrap();
    cli.run("groups reset-offsets g --to-earliest --execute");
    let described = &cli.json("groups describe g")["partitions"][0];
    assert_eq!(fields(described, "start_offset lag"), json!([0, 1]));
}

#[test]
fn a_viewer_sees_nothing_of_a_topic_that_the_acls_hide() {
    let authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let builder = clattering_tests::Broker::builder()
        .topic("t", 1)
        .topic("dlq.t", 1)
        .set("authorizer.class.name", authorizer);
    let broker = builder.set("allow.everyone.if.no.acl.found", "true").start();
    let (http, _workers) = (broker.http(), troubled_group(broker.address()));
    await_dead_letter(&http);
    let hide = |topic| {
        // This allows another user all operations, so the topic is no longer open to everyone.
        let acl = AclCreation::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(topic))
            .with_resource_pattern_type(3)
            .with_principal(text("User:other"))
            .with_host(text("*"))
            .with_operation(2)
            .with_permission_type(3);
        let request = CreateAclsRequest::default().with_creations(vec![acl]);
        assert_eq!(Connection::open(broker.address()).call(3, &request).results[0].error_code, 0);
    };
    let everything = || {
        ["/api/groups/g", "/api/groups/g/doctor", "/metrics"]
            .map(|it| http.send(&format!("GET {it}"), &[], "").1)
            .concat()
    };
    assert!(everything().contains("dlq.t"));
    hide("dlq.t");
    assert!(!everything().contains("dlq.t") && everything().contains("t-0"));
    hide("t");
    assert!(!everything().contains("t-0") && !everything().contains("first_offset"));
}
