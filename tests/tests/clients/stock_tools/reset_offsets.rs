//! Every form of `kafka-consumer-groups --reset-offsets`.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use clattering_tests::{Admin, Broker, GroupMember, Producer, numbered, values, wait_for_shares};
use rdkafka::producer::FutureRecord;
use tempfile::NamedTempFile;

use super::{consumer_groups, member, rows};

const HOUR_MS: i64 = 3_600_000;
/// 2020-01-01T00:00:00Z.
const LONG_AGO_MS: i64 = 1_577_836_800_000;

/// In each partition of `orders`, offsets 0 to 7 are an hour apart from [`LONG_AGO_MS`] on, and 8
/// and 9 are new. Group `g` has committed 5.
fn start_broker() -> Broker {
    let broker = Broker::builder().topic("orders", 2).set("log.retention.ms", "-1").start();
    let producer = Producer::new(&broker);
    let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    for partition in 0..2 {
        for (offset, value) in (0..).zip(numbered("orders", partition, 0..10)) {
            let timestamp = if offset < 8 { LONG_AGO_MS + offset * HOUR_MS } else { now_ms };
            let record = FutureRecord::to("orders").partition(partition).timestamp(timestamp);
            producer.send(record.payload(&value));
        }
    }
    Admin::new(&broker).commit("g", "orders", 5);
    broker
}

fn committed(broker: &Broker, group: &str) -> Vec<i64> {
    Admin::new(broker).committed(group, "orders").into_iter().flatten().collect()
}

#[track_caller]
fn assert_resets(broker: &Broker, args: &str, expected: [i64; 2]) {
    consumer_groups(broker, &format!("--reset-offsets --execute --group g {args}")).run();
    assert_eq!(committed(broker, "g"), expected, "after {args}");
}

#[test]
fn offsets_are_reset_to_a_place_or_by_a_distance() {
    let broker = start_broker();
    assert_resets(&broker, "--topic orders --to-earliest", [0, 0]);
    assert_resets(&broker, "--all-topics --to-latest", [10, 10]);
    assert_resets(&broker, "--topic orders:1 --to-offset 7", [10, 7]);
    assert_resets(&broker, "--topic orders --shift-by -3", [7, 4]);
    assert_resets(&broker, "--topic orders --to-current", [7, 4]);
}

#[test]
fn offsets_are_reset_to_a_time_or_by_a_duration() {
    let broker = start_broker();
    assert_resets(&broker, "--topic orders --to-datetime 2020-01-01T02:30:00.000Z", [3, 3]);
    assert_resets(&broker, "--topic orders --by-duration PT1H", [8, 8]);
}

#[test]
fn a_dry_run_changes_nothing_and_its_export_can_be_carried_out() {
    let broker = start_broker();
    let args = "--reset-offsets --dry-run --export --group g --topic orders --to-offset 2";
    let plan = consumer_groups(&broker, args).run();
    assert_eq!(committed(&broker, "g"), [5, 5]);

    let file = NamedTempFile::new().unwrap();
    fs::write(&file, plan.join("\n").trim()).unwrap();
    consumer_groups(&broker, "--reset-offsets --execute --group g")
        .arg("--from-file")
        .arg(file.path())
        .run();
    assert_eq!(committed(&broker, "g"), [2, 2]);
}

#[test]
fn a_reset_of_all_groups_spares_busy_ones_and_members_resume_from_it() {
    let broker = start_broker();
    let join = |group, protocol| {
        let member = member(&broker, group, protocol).set("enable.auto.commit", "false");
        let member = member.subscribe(&["orders"]);
        wait_for_shares(&[(&member, 2)]);
        member
    };
    drop(join("g", "consumer"));
    let _busy = [join("old-busy", "classic"), join("new-busy", "consumer")];

    let args = "--reset-offsets --execute --all-groups --topic orders --to-offset 9";
    let output = consumer_groups(&broker, args).run();
    assert_eq!(rows(&output, &["GROUP", "PARTITION", "NEW-OFFSET"]), ["g 0 9", "g 1 9"]);
    assert_eq!([committed(&broker, "old-busy"), committed(&broker, "new-busy")], [[0; 0]; 2]);
    assert_eq!(values(&join("g", "consumer").wait_for_records(2)), ["orders/0@9", "orders/1@9"]);
}
