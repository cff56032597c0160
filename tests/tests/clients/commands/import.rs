//! `import`, from one Clattering into another.

use clattering_client::{Client, Commit, Credentials, ImportWrite};
use clattering_protocol::ErrorCode;
use clattering_records::{Batch, BatchBuilder, Codec, LeaderEpoch, Offset, Timestamp};
use clattering_test_support::{Connection, requests};
use clattering_tests::{
    Admin, Broker, Cli, Member, Producer, TIMEOUT, numbered, values, wait_for, wait_for_shares,
    wait_until,
};
use rdkafka::producer::{FutureRecord, Producer as _};
use serde_json::{Value, json};

fn client(broker: &Broker) -> Client {
    Client::connect(broker.address(), Credentials::default()).unwrap()
}

fn import(source: &Broker, flags: &str) -> String {
    format!("import --from {} {flags}", source.address()).trim_end().to_owned()
}

/// Checks that a topic's records are the same under both isolation levels, and returns how many are
/// committed.
#[track_caller]
fn assert_same(source: &Cli, destination: &Cli, topic: &str) -> usize {
    let counts = ["", " --read-uncommitted"].map(|isolation| {
        let [expected, actual] = [source, destination].map(|cli| {
            let mut lines = cli.run(&format!("consume {topic} --to-end --json{isolation}"));
            lines.sort();
            lines
        });
        assert_eq!(actual, expected, "{topic}{isolation}");
        actual.len()
    });
    counts[0]
}

fn transact(producer: &Producer, topic: &str, value: &str, commits: bool) {
    producer.client().begin_transaction().unwrap();
    producer.send(FutureRecord::to(topic).partition(0).payload(value));
    match commits {
        true => producer.client().commit_transaction(TIMEOUT).unwrap(),
        false => producer.client().abort_transaction(TIMEOUT).unwrap(),
    }
}

fn record_at(offset: i64) -> Batch {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(Timestamp(1000), Some(b"key"), Some(b"value"));
    builder.build().placed(Offset(offset), LeaderEpoch::NONE)
}

fn write(client: &mut Client, topic: &str, batches: &[&[u8]]) -> clattering_client::Result<()> {
    let mut write = ImportWrite::new(Offset(0));
    batches.iter().for_each(|batch| write.push(batch));
    client.import([((topic.to_owned(), 0), write)].into())
}

/// Starts a broker with a trimmed, a compacted and a transactional topic, and one with a wide gap.
fn varied_source() -> Broker {
    let source = Broker::builder().topic("trimmed", 2).topic("paid", 1).topic("wide", 1);
    let source = source.set("log.cleaner.backoff.ms", "50").set("log.retention.ms", "-1").start();
    let (cli, producer) = (source.cli(), Producer::new(&source));
    producer.fill("trimmed", 0, 0..10);
    producer.fill("trimmed", 1, 0..4);
    cli.run("topics delete-records trimmed --before-offset 4 --execute");

    cli.run(
        "topics create latest --config cleanup.policy=compact --config internal.segment.bytes=200 \
         --config min.cleanable.dirty.ratio=0",
    );
    for key in ["a", "b", "a", "a", "c", "a", "d", "e", "f", "g"] {
        producer.send(FutureRecord::to("latest").key(key).payload("value"));
    }
    wait_for("the compacted records", || cli.run("consume latest --to-end").len(), 7);

    let payer = Producer::transactional(&source, "payer");
    for (value, commits) in [("one", true), ("undone", false), ("two", true)] {
        transact(&payer, "paid", value, commits);
    }
    wait_for("the last marker", || Admin::new(&source).watermarks("paid", 0), (0, 6));

    let span = i64::from(i32::MAX);
    let gap = |base| Batch::empty(i32::MAX).placed(Offset(base), LeaderEpoch::NONE).to_bytes();
    let (first, last) = (record_at(0).to_bytes(), record_at(1 + 2 * span).to_bytes());
    write(&mut client(&source), "wide", &[&first, &gap(1), &gap(1 + span), &last]).unwrap();
    source
}

#[track_caller]
fn assert_varied(source: &Broker, destination: &Broker) {
    let (ours, theirs) = (Admin::new(destination), Admin::new(source));
    for (topic, count) in [("trimmed", 6), ("latest", 7), ("paid", 2), ("wide", 2)] {
        assert_eq!(assert_same(&source.cli(), &destination.cli(), topic), count);
        assert_eq!(ours.read_all(topic), theirs.read_all(topic));
        assert_eq!(ours.watermarks(topic, 0), theirs.watermarks(topic, 0));
    }
    assert_eq!(ours.watermarks("trimmed", 1), (4, 4));
}

fn new_offsets(report: &Value) -> i64 {
    let partitions = report["partitions"].as_array().unwrap().iter();
    partitions.map(|it| it["new_offsets"].as_i64().unwrap()).sum()
}

#[test]
fn offsets_settings_and_commits_are_kept_and_a_second_run_copies_only_what_is_new() {
    let (source, mut destination) = (varied_source(), Broker::builder().durable().start());
    let commit = Commit { offset: Offset(7), metadata: "note".into() };
    let commits = [(("trimmed".to_owned(), 0), commit)].into();
    client(&source).set_commits("stopped", &commits).unwrap();
    let member = Member::builder(source.address(), "running").subscribe(&["paid"]);
    wait_for_shares(&[(&member, 1)]);

    let cli = destination.cli();
    let planned = cli.json(&import(&source, "--dry-run"));
    assert_eq!(cli.run("topics list --internal").len(), 1);
    let report = cli.json(&import(&source, ""));
    assert_eq!(report["partitions"], planned["partitions"]);
    assert_eq!(report["groups"][0]["result"], "not copied: it is still running in the source");
    assert_eq!(report["groups"][1]["result"], "copied");
    destination.kill();
    destination.restart();
    assert_varied(&source, &destination);
    assert_eq!(client(&destination).commits("stopped", true).unwrap(), commits);
    let settings = &cli.json("topics describe latest")["config"];
    assert_eq!([&settings["cleanup.policy"], &settings["retention.ms"]], ["compact", "-1"]);

    Producer::new(&source).fill("trimmed", 0, 10..13);
    Admin::new(&destination).commit("stopped", "trimmed", 9);
    assert_eq!(new_offsets(&cli.json(&import(&source, ""))), 3);
    assert_eq!(assert_same(&source.cli(), &cli, "trimmed"), 9);
    assert_eq!(Admin::new(&destination).committed("stopped", "trimmed")[0], Some(9));
}

#[test]
fn a_cluster_replicates_an_import_and_no_node_gives_out_an_imported_producer_id() {
    let (source, mut cluster) = (varied_source(), Broker::builder().durable().start_cluster());
    let new_id = |node: &Broker| {
        let request = clattering_protocol::messages::InitProducerIdRequest::default();
        let request = request.with_transactional_id(None);
        let ask = || Connection::open(node.address()).call(4, &request).producer_id.0;
        wait_until("a producer id", ask, |id| *id >= 0)
    };
    // Each node claims a block of ids, in which the source's ids lie.
    assert!(cluster.nodes.iter().all(|node| new_id(node) < 3000));
    cluster.node(1).cli().run(&import(&source, "--replication-factor 3"));
    assert!(cluster.nodes.iter().all(|node| new_id(node) >= 1 << 32));

    let leader = cluster.await_balance(1, "paid", 3)[0];
    cluster.node(leader).kill();
    let survivor = cluster.node(leader % 3 + 1);
    for (topic, count) in [("trimmed", 6), ("latest", 7), ("paid", 2), ("wide", 2)] {
        assert_eq!(assert_same(&source.cli(), &survivor.cli(), topic), count);
    }
    survivor.cli().feed("produce paid", "three\n");
    assert_eq!(survivor.cli().run("consume paid --to-end"), ["one", "two", "three"]);
}

#[test]
fn a_write_whose_reply_is_lost_is_stored_once_and_a_refused_one_is_sent_again() {
    let (source, destination) = (varied_source(), Broker::builder().arg("--faults").start());
    for fault in [
        json!({"api": "Produce", "topic": "paid", "disconnect": true, "when": "after", "count": 1}),
        json!({"api": "Produce", "topic": "latest", "error": "NOT_ENOUGH_REPLICAS", "count": 2}),
    ] {
        assert!(destination.http().send("POST /api/faults", &[], &fault.to_string()).0 < 300);
    }
    destination.cli().run(&import(&source, ""));
    assert_varied(&source, &destination);
    // The faults would fail this if the import had not used them up.
    let (produce, mut connection) = (requests::produce, Connection::open(destination.address()));
    for topic in ["paid", "latest"] {
        let reply = connection.call(9, &produce(topic, 0, requests::batch(&["new"])));
        assert_eq!(Vec::from_iter(requests::error_codes(&reply)), [0]);
    }
}

#[test]
fn a_copy_stops_where_no_transaction_is_open() {
    let (source, destination) =
        (Broker::builder().topic("t", 1).start(), Broker::builder().start());
    let [early, late] = ["early", "late"].map(|id| Producer::transactional(&source, id));
    Producer::new(&source).fill("t", 0, 0..2);
    for producer in [&early, &late] {
        producer.client().begin_transaction().unwrap();
        producer.send(FutureRecord::to("t").payload("overlapping"));
    }
    // The last stable offset is now 3, which lies within the early transaction.
    early.client().commit_transaction(TIMEOUT).unwrap();
    wait_for("the marker", || source.cli().run("consume t --to-end").len(), 3);
    Admin::new(&source).commit("ahead", "t", 3);

    let outcome = destination.cli().attempt(&import(&source, ""), "");
    assert!(outcome.stderr.contains("t-0 is copied only up to offset 2"), "{outcome:?}");
    assert_eq!((outcome.code, Admin::new(&destination).watermarks("t", 0)), (Some(0), (0, 2)));
    assert_eq!(Admin::new(&destination).committed("ahead", "t"), [None]);

    late.client().abort_transaction(TIMEOUT).unwrap();
    wait_for("the marker", || Admin::new(&source).watermarks("t", 0), (0, 6));
    destination.cli().run(&import(&source, ""));
    assert_eq!(assert_same(&source.cli(), &destination.cli(), "t"), 3);
    assert_eq!(Admin::new(&destination).committed("ahead", "t"), [Some(3)]);
}

#[test]
fn other_records_are_refused_but_a_copy_that_the_source_has_since_deleted_is_not() {
    let source = Broker::builder().topic("a", 1).topic("t", 1).start();
    let destination = Broker::builder().topic("t", 1).start();
    let (cli, producer) = (destination.cli(), Producer::new(&source));
    producer.fill("t", 0, 0..5);
    cli.feed("produce t", "other\n");
    let assert_refused = || {
        let refusal = cli.refusal(&import(&source, ""), "");
        assert!(refusal.contains("t-0 has records in the destination"), "{refusal}");
    };
    assert_refused();
    source.cli().run("topics delete-records t --before-offset 2 --execute");
    assert_refused();
    assert_eq!(Admin::new(&destination).partition_count("a"), None);

    cli.run("topics delete t");
    cli.run(&import(&source, ""));
    producer.fill("t", 0, 5..9);
    source.cli().run("topics delete-records t --before-offset 7 --execute");
    let outcome = cli.attempt(&import(&source, ""), "");
    assert!(outcome.stderr.contains("t-0 from offset 5 to 7"), "{outcome:?}");
    assert_eq!(assert_same(&source.cli(), &cli, "t"), 2);

    cli.feed("produce t", "other\n");
    producer.fill("t", 0, 9..12);
    assert_refused();
    assert!(source.cli().refusal(&import(&source, ""), "").contains("the same cluster"));
}

#[test]
fn a_replay_starts_at_a_time_even_within_a_batch() {
    let source = Broker::builder().topic("t", 1).topic("unwanted", 1).start();
    let (destination, time) = (Broker::builder().start(), 1_700_000_000_000_i64);
    let line = |(value, ms)| format!("{}\n", json!({"value": value, "timestamp_ms": ms}));
    let lines = String::from_iter(numbered("t", 0, 0..6).into_iter().zip(time..).map(line));
    assert_eq!(source.cli().attempt("produce t --json", &lines).code, Some(0));
    Admin::new(&source).commit("g", "t", 1);

    let flags = format!("--topic t --from-time {} --config retention.ms=-1", time + 4);
    destination.cli().run(&import(&source, &flags));
    let admin = Admin::new(&destination);
    assert_eq!(values(&admin.read_all("t")), numbered("t", 0, 4..6));
    assert_eq!((admin.watermarks("t", 0), admin.committed("g", "t")), ((4, 6), vec![Some(4)]));
    assert_eq!(admin.partition_count("unwanted"), None);
    assert_eq!(destination.cli().json("topics describe t")["config"]["retention.ms"], "-1");
}

#[test]
fn schemas_keep_their_ids_through_their_topic_and_through_the_rest_api() {
    let source = Broker::builder().start();
    let register = |broker: &Broker, subject: &str, kind: &str| {
        let body = json!({"schema": json!({"type": kind}).to_string()}).to_string();
        let request = format!("POST /subjects/{subject}/versions");
        broker.http().json(&request, &body)["id"].as_i64().unwrap()
    };
    source.http().json("PUT /config/b", r#"{"compatibility": "NONE"}"#);
    for (subject, kind) in [("gone", "int"), ("b", "long"), ("a", "string"), ("b", "bytes")] {
        register(&source, subject, kind);
    }
    for path in ["gone", "gone?permanent=true", "b/versions/1"] {
        source.http().json(&format!("DELETE /subjects/{path}"), "");
    }
    let by_rest = format!("--from-schema-registry {}", source.http().0);
    for flags in ["", &by_rest] {
        let destination = Broker::builder().start();
        for _ in 0..2 {
            destination.cli().run(&import(&source, flags));
        }
        for request in ["GET /schemas?deleted=true", "GET /schemas/ids/2", "GET /config/b"] {
            assert_eq!(destination.http().json(request, ""), source.http().json(request, ""));
        }
        assert_eq!(register(&destination, "b", "double"), 5);
    }
    let other = Broker::builder().start();
    register(&other, "a", "float");
    assert!(other.cli().refusal(&import(&source, ""), "").contains("--from-schema-registry"));
    assert!(other.cli().refusal(&import(&source, &by_rest), "").contains("has another id"));
}

#[test]
fn each_side_has_its_own_login_and_the_writer_needs_alter_on_the_cluster() {
    let source = Broker::builder().topic("t", 1).arg("--user=reader:r").start();
    source.cli().feed("produce t --user reader:r", "secret\n");
    let destination = Broker::builder()
        .arg("--user=admin:a")
        .arg("--user=bob:b")
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("super.users", "User:admin")
        .start();
    let cli = destination.cli();
    let allow = |what| cli.run(&format!("acls create --user admin:a --allow-principal bob {what}"));
    allow("--operation all --topic t --group clattering-import");
    let command = import(&source, "--user bob:b --from-user reader:r");
    assert!(cli.refusal(&command, "").contains("needs Alter on the cluster"));
    allow("--operation alter --cluster");
    assert!(cli.refusal(&import(&source, "--user bob:b"), "").contains("the source"));
    cli.run(&command);
    assert_eq!(cli.run("consume t --to-end --user admin:a"), ["secret"]);
}

#[test]
fn the_broker_stores_nothing_of_a_faulty_import_and_no_offsets_of_an_ordinary_produce() {
    let broker = Broker::builder().topic("t", 1).start();
    let (client, first) = (&mut client(&broker), record_at(0).to_bytes());
    let mut damaged = record_at(1).to_bytes().to_vec();
    *damaged.last_mut().unwrap() ^= 1;
    let backwards = Batch::empty(0).placed(Offset(1), LeaderEpoch::NONE).to_bytes();
    let [skipping, huge] = [2, i64::MAX].map(|offset| record_at(offset).to_bytes());
    for second in [&damaged[..], &damaged[..30], &backwards, &skipping, &huge, &first] {
        assert!(write(client, "t", &[&first, second]).unwrap_err().is(ErrorCode::InvalidRecord));
    }
    assert!(write(client, "t", &[&skipping]).unwrap_err().is(ErrorCode::NotLeaderOrFollower));
    let reply = Connection::open(broker.address()).call(9, &requests::produce("t", 0, skipping));
    assert_eq!(Vec::from_iter(requests::error_codes(&reply)), [ErrorCode::InvalidRecord.code()]);
    assert_eq!(Admin::new(&broker).watermarks("t", 0), (0, 0));
}

#[test]
fn a_start_within_the_batch_of_an_open_transaction_does_not_block_the_next_run() {
    let (source, destination) =
        (Broker::builder().topic("t", 1).start(), Broker::builder().start());
    let settings =
        [("transactional.id", "x"), ("transaction.timeout.ms", "600000"), ("linger.ms", "200")];
    let producer = Producer::with(&source, &settings);
    producer.client().init_transactions(TIMEOUT).unwrap();
    producer.client().begin_transaction().unwrap();
    let time = now_ms();
    let record = |ms| FutureRecord::to("t").partition(0).payload("open").timestamp(ms);
    let _queued = [time - 1, time].map(|ms| producer.queue(record(ms)));
    producer.client().flush(TIMEOUT).unwrap();

    let command = import(&source, &format!("--from-time {time}"));
    assert_eq!(destination.cli().attempt(&command, "").code, Some(0));
    producer.client().commit_transaction(TIMEOUT).unwrap();
    wait_for("the marker", || Admin::new(&source).watermarks("t", 0), (0, 3));
    destination.cli().run(&command);
    assert_eq!(Admin::new(&destination).watermarks("t", 0), (1, 3));
}

fn now_ms() -> i64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

#[test]
fn other_records_after_a_killed_run_are_refused_even_if_the_source_lacks_their_last_offset() {
    let [source, destination] =
        [(); 2].map(|()| Broker::builder().topic("t", 1).set("log.retention.ms", "-1").start());
    let gap = Batch::empty(1).placed(Offset(1), LeaderEpoch::NONE).to_bytes();
    let (first, last) = (record_at(0).to_bytes(), record_at(2).to_bytes());
    write(&mut client(&source), "t", &[&first, &gap, &last]).unwrap();
    // A run that is killed before its first write leaves only this commit.
    let metadata = client(&source).topic("t").unwrap().id.to_string();
    let target = [(("t".to_owned(), 0), Commit { offset: Offset(3), metadata })].into();
    client(&destination).set_commits("clattering-import", &target).unwrap();
    destination.cli().feed("produce t", "other\nother\n");
    let refusal = destination.cli().refusal(&import(&source, ""), "");
    assert!(refusal.contains("t-0 has records in the destination"), "{refusal}");
}

#[test]
fn an_imported_producer_id_that_the_destination_has_given_out_too_gets_a_warning() {
    let [source, destination] = [(); 2].map(|()| Broker::builder().start());
    source.cli().feed("produce t", "theirs\n");
    destination.cli().feed("produce own", "ours\n");
    let outcome = destination.cli().attempt(&import(&source, ""), "");
    assert!(outcome.stderr.contains("1 producer id that the destination gave out"), "{outcome:?}");
}
