//! `kafka-topics` and `kafka-leader-election`.

use clattering_tests::{Broker, Tool};

#[test]
fn a_topic_is_created_listed_described_and_deleted() {
    let broker = Broker::builder().topic("other", 1).start();
    let topics = |args| Tool::against(&broker, &format!("topics {args}")).run();

    let created = topics("--create --topic orders --partitions 3 --config retention.ms=3600000");
    assert_eq!(created, ["Created topic orders."]);
    assert_eq!(topics("--list --exclude-internal"), ["orders", "other"]);

    let described = topics("--describe --topic orders");
    let [summary, partitions @ ..] = &described[..] else { panic!("it printed nothing") };
    for part in
        ["Topic: orders\t", "\tPartitionCount: 3\tReplicationFactor: 1\t", "retention.ms=3600000"]
    {
        assert!(summary.contains(part), "{summary:?} lacks {part:?}");
    }
    let expected = [0, 1, 2].map(|partition| {
        format!("\tTopic: orders\tPartition: {partition}\tLeader: 1\tReplicas: 1\tIsr: 1\tElr: \tLastKnownElr: ")
    });
    assert_eq!(partitions, expected);

    topics("--delete --topic orders");
    assert_eq!(topics("--list --exclude-internal"), ["other"]);
}

#[test]
fn a_preferred_election_on_one_broker_is_not_needed_and_succeeds() {
    let broker = Broker::builder().topic("t", 1).start();
    let election = "leader-election --election-type preferred --topic t --partition 0";
    let output = Tool::against(&broker, election).run();
    assert_eq!(output, ["Valid replica already elected for partitions t-0"]);
}
