//! `kafka-get-offsets`, `kafka-delete-records`, `kafka-log-dirs` and `kafka-metadata-quorum`.

use std::fs;

use clattering_tests::{Admin, Broker, Producer, Tool, numbered, values};
use rdkafka::producer::FutureRecord;
use tempfile::NamedTempFile;

use super::assert_says;

fn get_offsets(broker: &Broker, time: &str) -> Vec<String> {
    Tool::against(broker, &format!("get-offsets --topic t --time {time}")).run()
}

#[test]
fn get_offsets_finds_both_ends_the_greatest_timestamp_and_a_time() {
    let broker = Broker::builder().topic("t", 2).start();
    let producer = Producer::new(&broker);
    for timestamp in [1000, 2000, 5000, 3000, 4000] {
        producer.send(FutureRecord::to("t").partition(0).timestamp(timestamp).payload("v"));
    }

    assert_eq!(get_offsets(&broker, "earliest"), ["t:0:0", "t:1:0"]);
    assert_eq!(get_offsets(&broker, "latest"), ["t:0:5", "t:1:0"]);
    // The tool leaves out a partition that has no such record.
    assert_eq!(get_offsets(&broker, "max-timestamp"), ["t:0:2"]);
    assert_eq!(get_offsets(&broker, "1500"), ["t:0:1"]);
}

#[test]
fn delete_records_moves_the_start_for_good_and_refuses_to_pass_the_end() {
    let mut broker = Broker::builder().durable().topic("t", 3).start();
    (0..3).for_each(|partition| Producer::new(&broker).fill("t", partition, 0..10));
    let plan = r#"{"version": 1, "partitions": [
        {"topic": "t", "partition": 0, "offset": 4},
        {"topic": "t", "partition": 1, "offset": -1},
        {"topic": "t", "partition": 2, "offset": 11}]}"#;
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, plan).unwrap();

    let tool = Tool::against(&broker, "delete-records").arg("--offset-json-file").arg(file.path());
    let output = tool.run_to_any_end();
    assert_says(&output, &["partition: t-0\tlow_watermark: 4"]);
    assert_says(&output, &["partition: t-1\tlow_watermark: 10"]);
    assert_says(&output, &["partition: t-2\terror: ", "OffsetOutOfRangeException"]);

    broker.kill();
    broker.restart();
    assert_eq!(get_offsets(&broker, "earliest"), ["t:0:4", "t:1:10", "t:2:0"]);
    let left = [numbered("t", 0, 4..10), numbered("t", 2, 0..10)].concat();
    assert_eq!(values(&Admin::new(&broker).read_all("t")), left);
    Producer::new(&broker).fill("t", 1, 10..11);
}

#[test]
fn log_dirs_gives_the_size_on_disk_of_the_partitions_asked_for() {
    let broker = Broker::builder().durable().topic("t", 2).topic("other", 1).start();
    Producer::new(&broker).fill("t", 0, 0..10);
    let [segment] = &broker.segments("t", 0)[..] else { panic!("one segment holds it all") };
    let data_dir = segment.ancestors().nth(2).unwrap();

    let output = Tool::against(&broker, "log-dirs --describe --topic-list t").run();
    let dir = format!(r#""logDir":"{}""#, data_dir.display());
    assert_says(&output, &[r#""broker":1,"#, r#""error":null"#, &dir]);
    for (partition, size) in [(0, fs::metadata(segment).unwrap().len()), (1, 0)] {
        let entry =
            format!(r#""partition":"t-{partition}","size":{size},"offsetLag":0,"isFuture":false"#);
        assert_says(&output, &[&entry]);
    }
    assert!(!output.concat().contains("other-0"), "{output:#?}");
}

#[test]
fn metadata_quorum_shows_the_broker_as_its_leader_and_only_voter() {
    let broker = Broker::builder().start();
    let output = Tool::against(&broker, "metadata-quorum").arg("describe").arg("--status").run();
    let field = |name: &str| {
        let value = output.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_else(|| panic!("no {name} in {output:#?}")).trim()
    };
    assert_eq!(["LeaderId", "MaxFollowerLag", "CurrentObservers"].map(field), ["1", "0", "[]"]);
    let voters = field("CurrentVoters");
    assert!(voters.starts_with(r#"[{"id": 1"#) && voters.matches('{').count() == 1, "{voters}");
}
