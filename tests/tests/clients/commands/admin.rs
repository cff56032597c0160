//! `topics` and `groups`.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;

use clattering_tests::{
    Admin, Broker, Cli, GroupMember, Member, Producer, wait_for, wait_for_shares,
};
use rdkafka::producer::FutureRecord;
use serde_json::json;

#[test]
fn topics_are_created_listed_described_and_deleted() {
    let broker = Broker::builder().start();
    let cli = broker.cli();
    assert_eq!(
        cli.run("topics create orders --partitions 2 --config retention.ms=5000000"),
        [r#"Created topic "orders" with 2 partitions."#]
    );
    cli.run("topics create --topic a");
    Producer::new(&broker).fill("orders", 1, 0..3);
    assert_eq!(
        cli.run("topics list"),
        [
            "TOPIC   PARTITIONS  REPLICATION-FACTOR",
            "a       1           1",
            "orders  2           1"
        ]
    );
    let described = cli.json("topics describe orders");
    assert_eq!(
        (&described["config"], &described["partitions"][1]["end_offset"]),
        (&json!({"retention.ms": "5000000"}), &json!(3))
    );
    cli.run("topics delete orders");
    assert_eq!(Admin::new(&broker).partition_count("orders"), None);
}

#[test]
fn each_failure_is_one_line_and_exit_code_1() {
    let broker = Broker::builder().topic("t", 1).start();
    let member = Member::builder(broker.address(), "busy").subscribe(&["t"]);
    wait_for_shares(&[(&member, 1)]);
    let cases = [
        ("topics create t", "TOPIC_ALREADY_EXISTS"),
        ("topics create u --config nonsense=1", "nonsense"),
        ("topics describe u", r#"topic "u": it does not exist"#),
        ("topics delete u", "it does not exist"),
        ("groups describe nobody", r#"group "nobody": it does not exist"#),
        ("groups delete nobody", "it does not exist"),
        ("groups delete busy", "it has members"),
        ("groups why nobody", r#"there is no group "nobody""#),
        ("groups doctor nobody", r#"there is no group "nobody""#),
        ("groups reset-offsets busy --to-earliest", "has 1 member; add --live"),
        ("groups reset-offsets new --topic t --shift-by 1", "t-0 has no commit to shift"),
        ("groups reset-offsets new --topic t:5 --to-latest", r#""t-5": it does not exist"#),
        ("topics delete __consumer_offsets", "add --internal"),
        ("consume u", "it does not exist"),
        ("consume t --partition 1", r#""t-1": it does not exist"#),
    ];
    for (arguments, cause) in cases {
        let message = broker.cli().refusal(arguments, "");
        assert!(message.contains(cause) && message.lines().count() == 1, "{arguments}: {message}");
    }
    assert_eq!(broker.cli().attempt("topics create", "").code, Some(2));
    assert_eq!(broker.cli().attempt("consume t --from-time 20261226", "").code, Some(2));
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    assert!(
        Cli(closed.clone())
            .refusal("topics list", "")
            .contains(&format!("cannot talk to the broker at {closed}"))
    );
}

#[test]
fn why_says_when_http_is_off() {
    let broker = clattering::Broker::start().unwrap();
    assert!(
        Cli(broker.bootstrap().into())
            .refusal("groups why g", "")
            .contains("whose HTTP port is on")
    );
}

#[test]
fn groups_of_both_protocols_are_listed_described_and_deleted() {
    let broker = Broker::builder().topic("t", 2).start();
    for protocol in ["classic", "consumer"] {
        let mut member = Member::builder(broker.address(), protocol)
            .set("group.protocol", protocol)
            .subscribe(&["t"]);
        wait_for_shares(&[(&member, 2)]);
        assert_eq!(
            broker.cli().json("groups list")["groups"],
            json!([{"group": protocol, "protocol": protocol, "state": "Stable", "paused": false}])
        );
        let described = broker.cli().json(&format!("groups describe {protocol}"));
        assert_eq!(described["partitions"][1]["member_id"], described["members"][0]["member_id"]);
        assert_eq!(
            (&described["members"][0]["client_id"], &described["lag"]),
            (&json!("rdkafka"), &json!(null))
        );
        member.close();
        broker.cli().run(&format!("groups delete --group {protocol}"));
    }
}

#[test]
fn offsets_are_reset_in_each_way_and_only_with_execute() {
    let broker = Broker::builder().topic("t", 2).start();
    let (producer, admin) = (Producer::new(&broker), Admin::new(&broker));
    for (partition, second) in
        (0..2).flat_map(|partition| (0..10).map(move |second| (partition, second)))
    {
        producer.send(
            FutureRecord::to("t")
                .partition(partition)
                .payload("v")
                .timestamp(1_602_444_800_000 + second * 1000),
        );
    }
    admin.commit("g", "t", 5);
    let dry = broker.cli().run("groups reset-offsets g --to-earliest");
    assert_eq!(
        (dry[1].split_whitespace().collect(), &*dry[4]),
        (vec!["t", "0", "5", "0"], "Nothing was changed. Add --execute to do this.")
    );
    assert_eq!(admin.committed("g", "t"), [Some(5), Some(5)]);
    let cases = [
        ("--shift-by -2", [3, 3]),
        ("--topic t:1 --to-latest", [3, 10]),
        ("--to-earliest --all-topics", [0, 0]),
        ("--to-offset 99", [10, 10]),
        ("--to-time 2020-10-11T19:33:27Z", [7, 7]),
        ("--to-time 1602444802000", [2, 2]),
        ("--to-time 10m", [10, 10]),
    ];
    for (flags, expected) in cases {
        broker.cli().run(&format!("groups reset-offsets g {flags} --execute"));
        assert_eq!(admin.committed("g", "t"), expected.map(Some), "{flags}");
    }
}

#[test]
fn watching_shows_changes_and_ends_quietly_with_its_pipe() {
    let broker = Broker::builder().start();
    let mut command = broker.cli().command("topics list --watch --json");
    let mut watcher = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), r#"{"topics":[]}"#);
    broker.cli().run("topics create t");
    wait_for("the topic to be shown", || lines.next().unwrap().contains(r#""topic":"t""#), true);
    drop(lines);
    let ended = watcher.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(0), vec![]));
}
