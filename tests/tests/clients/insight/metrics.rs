//! `/metrics`, and the lag, which the JSON routes and the command line must report alike.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use clattering_tests::{Broker, GroupMember, Member, Producer, wait_until};
use rdkafka::producer::FutureRecord;

/// The group `g` has no members, and a lag of 6 and 0 in the first two partitions of three.
fn lagging() -> Broker {
    let broker = Broker::builder().durable().topic("t", 3).start();
    let hour_ago = SystemTime::UNIX_EPOCH.elapsed().unwrap() - Duration::from_secs(3600);
    let producer = Producer::new(&broker);
    (0..3).for_each(|partition| producer.fill("t", partition, 0..4));
    producer.send(
        FutureRecord::to("t").partition(0).payload("old").timestamp(hour_ago.as_millis() as i64),
    );
    producer.fill("t", 0, 5..10);
    let member =
        Member::builder(broker.address(), "g").set("enable.auto.commit", "false").subscribe(&["t"]);
    member.wait_for_records(1);
    (0..2).for_each(|partition| member.commit("t", partition, 4).unwrap());
    drop(member);
    broker
}

fn scrape(broker: &Broker) -> String {
    broker.http().send("GET /metrics", &[], "").1
}

fn value(metrics: &str, series: &str) -> Option<f64> {
    metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

fn of_partition(name: &str, partition: &str) -> String {
    format!(r#"{name}{{consumergroup="g",partition="{partition}",topic="t"}}"#)
}

#[test]
fn lag_is_the_same_everywhere_in_records_and_in_seconds_with_no_members() {
    let broker = lagging();
    let metrics = scrape(&broker);
    let lags =
        ["0", "1", "2"].map(|it| value(&metrics, &of_partition("kafka_consumergroup_lag", it)));
    assert_eq!(lags, [Some(6.0), Some(0.0), None]);
    let info = format!(r#"kafka_broker_info{{address="{}",id="1"}}"#, broker.address());
    for (series, expected) in [
        (r#"kafka_consumergroup_lag_sum{consumergroup="g",topic="t"}"#, 6.0),
        (r#"kafka_consumergroup_current_offset_sum{consumergroup="g",topic="t"}"#, 8.0),
        (r#"kafka_topic_partition_leader_is_preferred{partition="0",topic="t"}"#, 1.0),
        (&info, 1.0),
    ] {
        assert_eq!(value(&metrics, series), Some(expected), "{series}");
    }
    let is_an_hour = |seconds: Option<f64>| (3600.0..3900.0).contains(&seconds.unwrap());
    assert!(is_an_hour(value(
        &metrics,
        &of_partition("clattering_consumergroup_lag_seconds", "0")
    )));
    for group in
        [broker.http().json("GET /api/groups/g", ""), broker.cli().json("groups describe g")]
    {
        let partitions = &group["partitions"];
        assert_eq!([&group["lag"], &partitions[0]["lag"], &partitions[1]["lag"]], [6, 6, 0]);
        assert!(
            is_an_hour(partitions[0]["lag_seconds"].as_f64())
                && partitions[1]["lag_seconds"] == 0.0,
            "{group}"
        );
    }
}

#[test]
fn the_counts_follow_the_traffic_and_the_manual_names_each_metric() {
    let broker = lagging();
    let metrics = wait_until(
        "all to disconnect",
        || scrape(&broker),
        |it| value(it, "clattering_connections") == Some(0.0),
    );
    let rebalances =
        r#"clattering_rebalance_duration_seconds_count{cause="member-left",outcome="empty"}"#;
    assert_eq!(value(&metrics, rebalances), Some(1.0));
    assert_eq!(
        value(&metrics, r#"clattering_request_duration_seconds_count{api="OffsetCommit"}"#),
        Some(2.0)
    );
    let size = broker
        .segments("t", 0)
        .into_iter()
        .chain(broker.segments("t", 1))
        .chain(broker.segments("t", 2));
    let size = size.map(|path| path.metadata().unwrap().len() as f64).sum();
    assert_eq!(value(&metrics, r#"clattering_topic_size_bytes{topic="t"}"#), Some(size));
    assert!(value(&metrics, "clattering_received_bytes_total") > Some(size));
    for series in [
        "clattering_sent_bytes_total",
        "clattering_disk_sync_duration_seconds_count",
        "clattering_disk_free_bytes",
    ] {
        assert!(value(&metrics, series) > Some(0.0), "{series}");
    }
    let served = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let manual = include_str!("../../../../docs/observing.md").split('`');
    let documented = manual.filter(|it| it.starts_with("kafka_") || it.starts_with("clattering_"));
    let documented = documented.filter(|it| !it.starts_with("clattering_sharegroup_"));
    // These metrics have no series while no quota is set, and no partition is damaged, paused or
    // replicated.
    let served = served.chain([
        "clattering_quota_limit",
        "clattering_quota_usage",
        "clattering_quota_throttle_seconds_total",
        "clattering_partition_damaged",
        "clattering_consumergroup_paused",
        "clattering_replica_lag_entries",
    ]);
    assert_eq!(BTreeSet::from_iter(served), BTreeSet::from_iter(documented));
}

#[test]
#[cfg(feature = "stock-tools")]
fn promtool_accepts_it_and_the_lag_equals_that_of_kafkas_tool() {
    use clattering_tests::{Admin, Process, Tool, table};
    let broker = lagging();
    Admin::new(&broker).commit("\"}\\\n\x1b[2J<b>", "t", 1);
    let metrics = scrape(&broker);
    assert!(
        metrics.contains(r#"consumergroup="\"}\\\n\\u{1b}[2J<b>""#) && !metrics.contains('\x1b'),
        "{metrics}"
    );
    let mut promtool = Process::spawn(
        "promtool",
        std::process::Command::new("promtool").args(["check", "metrics"]),
    );
    promtool.feed(&metrics);
    promtool.wait();
    // Its only complaint is about two names that kafka_exporter has chosen.
    let complaint = |name| {
        format!(
            r#"kafka_consumergroup_{name}_sum non-histogram and non-summary metrics should not have "_sum" suffix"#
        )
    };
    assert_eq!(promtool.stderr(), ["current_offset", "lag"].map(complaint));

    let rows = table(&Tool::against(&broker, "consumer-groups --describe --group g").run());
    assert_eq!(rows.len(), 2);
    for row in rows {
        assert_eq!(
            value(&metrics, &of_partition("kafka_consumergroup_lag", &row["PARTITION"])),
            row["LAG"].parse().ok()
        );
    }
}
