//! `kafka-dump-log` on the broker's own files.

use clattering_tests::{Admin, Broker, GroupMember, Member, Producer, Tool};
use rdkafka::producer::FutureRecord;

pub fn dump(broker: &Broker, topic: &str, partition: i32, args: &str) -> Vec<String> {
    let files = broker.segments(topic, partition);
    let files: Vec<_> = files.iter().map(|file| file.to_str().unwrap()).collect();
    Tool::new(&format!("dump-log {args} --files")).arg(files.join(",")).run()
}

/// Returns the word after each `NAME: ` in the output.
fn fields<'a>(output: &'a [String], name: &str) -> Vec<&'a str> {
    let label = format!(" {name}: ");
    output.iter().filter_map(|line| line.split_once(&label)?.1.split(' ').next()).collect()
}

#[test]
fn segments_of_every_codec_are_read_after_a_kill() {
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
    let mut broker = Broker::builder().durable().topic("t", 1).start();
    let sent = codecs.map(|codec| codec.repeat(100));
    for (codec, value) in codecs.into_iter().zip(&sent) {
        let settings = [("compression.type", codec), ("enable.idempotence", "true")];
        Producer::with(&broker, &settings).send(FutureRecord::to("t").key(codec).payload(value));
        broker.kill();
        broker.restart();
    }
    broker.kill();

    let output = dump(&broker, "t", 0, "--print-data-log");
    assert_eq!(fields(&output, "compresscodec"), codecs);
    assert_eq!(fields(&output, "isvalid"), ["true"; 5]);
    assert_eq!(fields(&output, "lastOffset"), ["0", "1", "2", "3", "4"]);
    assert_eq!(fields(&output, "key"), codecs);
    assert_eq!(fields(&output, "payload"), sent);
    assert!(!output.iter().any(|line| line.contains("invalid bytes")), "{output:#?}");
}

#[test]
fn a_groups_records_are_decoded_from_kafkas_partition_for_it() {
    let mut broker = Broker::builder().durable().topic("t", 1).start();
    Producer::new(&broker).fill("t", 0, 0..7);
    let member = Member::builder(broker.address(), "g").subscribe(&["t"]);
    member.wait_for_records(7);
    let member_id = Admin::new(&broker).wait_for_stable("g", 1).members.remove(0).member_id;
    drop(member);
    broker.stop();

    // Java's hash of "g" is 103, and the topic has 50 partitions.
    let output = dump(&broker, "__consumer_offsets", 3, "--offsets-decoder");
    let has_record =
        |parts: &[&str]| output.iter().any(|line| parts.iter().all(|part| line.contains(part)));
    let commit = [r#""group":"g","topic":"t","partition":0"#, r#""offset":7,"#];
    let group = [r#""protocolType":"consumer""#, &format!(r#""leader":"{member_id}""#)];
    assert!(has_record(&commit) && has_record(&group), "{output:#?}");
}
