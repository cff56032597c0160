//! Kafka's own decoders on what groups of both protocols leave in `__consumer_offsets`.

use clattering_tests::{Admin, Broker, GroupMember, Producer, Tool};

use super::{assert_says, member};

const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// A member of each protocol reads seven records, commits and leaves, and then both groups are
/// deleted. All of that is in one partition.
fn broker_with_history() -> Broker {
    let broker =
        Broker::builder().durable().topic("t", 1).set("offsets.topic.num.partitions", "1").start();
    Producer::new(&broker).fill("t", 0, 0..7);
    let admin = Admin::new(&broker);
    for (group, protocol, subscription) in [("old", "classic", "t"), ("new", "consumer", "^t.*")] {
        let member = member(&broker, group, protocol).set("client.id", "reader");
        member.subscribe(&[subscription]).wait_for_records(7);
        admin.delete_group(group).unwrap();
    }
    broker
}

/// A formatter prints one JSON object after another, with nothing between them.
fn format_with(broker: &Broker, formatter: &str) -> Vec<String> {
    let (_, records) = Admin::new(broker).watermarks(OFFSETS_TOPIC, 0);
    let command = format!(
        "console-consumer --topic {OFFSETS_TOPIC} --partition 0 --offset earliest \
         --max-messages {records} --formatter org.apache.kafka.tools.consumer.{formatter}"
    );
    let output = Tool::against(broker, &command).run().concat();
    output.split(r#"{"key":"#).skip(1).map(str::to_owned).collect()
}

#[test]
fn the_offsets_formatter_reads_commits_and_their_tombstones() {
    let records = format_with(&broker_with_history(), "OffsetsMessageFormatter");
    for group in ["old", "new"] {
        let key = format!(r#""group":"{group}","topic":"t","partition":0"#);
        assert_says(&records, &[&key, r#""offset":7,"#]);
        assert_says(&records, &[&key, r#""value":null"#]);
    }
}

#[test]
fn the_group_metadata_formatter_reads_a_classic_groups_life() {
    let records = format_with(&broker_with_history(), "GroupMetadataMessageFormatter");
    let key = r#""group":"old""#;
    let stable = r#""protocolType":"consumer","generation":1,"protocol":"range","leader":"reader-"#;
    assert_says(&records, &[key, stable, r#""clientId":"reader","clientHost":"/127.0.0.1""#]);
    assert_says(&records, &[key, r#""generation":2,"#, r#""members":[]"#]);
    assert_says(&records, &[key, r#""value":null"#]);
}

/// Kafka has no formatter for these records, so this test uses `kafka-dump-log`.
#[test]
fn dump_log_decodes_each_kip_848_record_and_its_tombstone() {
    let mut broker = broker_with_history();
    broker.stop();
    let output = super::dump_log::dump(&broker, OFFSETS_TOPIC, 0, "--offsets-decoder");

    let contents_by_type = [
        (3, r#""epoch":2"#),
        (5, r#""subscribedTopicNames":[],"subscribedTopicRegex":"(^t.*)""#),
        (6, r#""assignmentEpoch":"#),
        (7, r#""partitions":[0]"#),
        (8, r#""partitions":[0]"#),
    ];
    for (record_type, content) in contents_by_type {
        let key = format!(r#"key: {{"type":"{record_type}","data":{{"groupId":"new""#);
        assert_says(&output, &[&key, content]);
        assert_says(&output, &[&key, "payload: <DELETE>"]);
    }
    // The tool skips the records of the group's history, and says so.
    let undecoded = |line: &String| {
        line.contains("Error") || line.contains("Unknown") && !line.contains("record type 10010 ")
    };
    assert!(!output.iter().any(undecoded), "{output:#?}");
}
