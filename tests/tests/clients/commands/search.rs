//! `consume` as a way to find records.

use std::time::SystemTime;

use clattering_tests::{Admin, Broker, Producer, TIMEOUT};
use rdkafka::producer::{FutureRecord, Producer as _};
use serde_json::json;

const FIRST_MS: i64 = 1_700_000_000_000;

/// The topic `t` has the orders 0 to 29, one a second, in three partitions in turn.
fn orders() -> Broker {
    let broker = Broker::builder().topic("t", 3).set("log.retention.ms", "-1").start();
    let lines = (0..30).map(|number| {
        let record = json!({
            "key": format!("k{}", number % 10),
            "value": format!("order {number}"),
            "headers": [{"key": "by", "value": "web"}, {"key": "by", "value": format!("shop{}", number % 15)}],
            "partition": number % 3,
            "timestamp_ms": FIRST_MS + number * 1000,
        });
        record.to_string()
    });
    broker.cli().feed("produce t --json", &Vec::from_iter(lines).join("\n"));
    broker
}

fn numbers(broker: &Broker, flags: &str) -> Vec<i64> {
    let lines = broker.cli().run(&format!("consume t {flags}"));
    lines.iter().map(|it| it.strip_prefix("order ").unwrap().parse().unwrap()).collect()
}

#[test]
fn records_are_found_by_key_header_text_and_time() {
    let broker = orders();
    let between = format!("--from-time {} --to-time {}", FIRST_MS + 4000, FIRST_MS + 8000);
    let cases: [(&str, &[i64]); 8] = [
        ("--to-end --key k7", &[7, 17, 27]),
        ("--to-end --key k", &[]),
        ("--to-end --header by=shop2", &[2, 17]),
        ("--to-end --header by --header by=shop2 --key k7", &[17]),
        ("--to-end --header nobody", &[]),
        ("--to-end --text 13", &[13, 28]),
        ("--to-end --key k7 --partition 2", &[17]),
        (&between, &[4, 5, 6, 7]),
    ];
    for (flags, expected) in cases {
        let mut found = numbers(&broker, flags);
        found.sort_unstable();
        assert_eq!(found, expected, "{flags}");
    }
    assert_eq!(broker.cli().attempt("consume t --group g --key k7", "").code, Some(2));
}

#[test]
fn the_last_records_are_those_of_the_whole_topic_even_behind_aborted_and_open_transactions() {
    let broker = orders();
    let producer = Producer::transactional(&broker, "x");
    for is_aborted in [true, false] {
        producer.client().begin_transaction().unwrap();
        let values = vec!["unseen".to_owned(); 20];
        (0..3).for_each(|partition| _ = producer.send_values("t", partition, &values));
        if is_aborted {
            producer.client().abort_transaction(TIMEOUT).unwrap();
        }
    }
    assert_eq!(numbers(&broker, "--last 4"), [26, 27, 28, 29]);
    assert_eq!(numbers(&broker, "--last 2 --key k1"), [11, 21]);
    assert_eq!(numbers(&broker, "--last 2 --partition 0"), [24, 27]);
    assert_eq!(numbers(&broker, &format!("--last 2 --to-time {}", FIRST_MS + 5000)), [3, 4]);
    assert_eq!(numbers(&broker, "--last 99"), Vec::from_iter(0..30));
    assert_eq!(numbers(&broker, "--to-end").len(), 30);
    assert_eq!(broker.cli().run("consume t --to-end --read-uncommitted").len(), 150);
}

#[test]
fn a_group_commits_no_record_beyond_its_end() {
    let broker = orders();
    assert_eq!(numbers(&broker, &format!("--group g --to-time {}", FIRST_MS + 6000)).len(), 6);
    assert_eq!(Admin::new(&broker).committed("g", "t"), [Some(2); 3]);
    assert_eq!(numbers(&broker, "--group g --to-end").len(), 24);
}

#[test]
fn an_end_in_the_future_is_waited_for() {
    let broker = Broker::builder().topic("t", 1).start();
    Producer::new(&broker).send(FutureRecord::to("t").payload("order 1"));
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let end = now() + 700;
    assert_eq!(numbers(&broker, &format!("--to-time {end}")), [1]);
    assert!(now() >= end);
}
