//! `kafka-console-share-consumer` and `kafka-share-groups`.

use clattering_tests::{Broker, Producer, Tool};

use super::{assert_says, rows};

/// Topic `jobs` has four records, and share group `g` starts at the second.
fn start_broker() -> Broker {
    let broker = Broker::builder().topic("jobs", 1).start();
    Producer::new(&broker).fill("jobs", 0, 0..4);
    let reset =
        share_groups(&broker, "--reset-offsets --execute --group g --topic jobs --to-offset 1");
    assert_eq!(rows(&reset, &["GROUP", "TOPIC", "PARTITION", "NEW-OFFSET"]), ["g jobs 0 1"]);
    broker
}

#[track_caller]
fn share_groups(broker: &Broker, args: &str) -> Vec<String> {
    Tool::against(broker, &format!("share-groups {args}")).run()
}

#[track_caller]
fn describe(broker: &Broker, args: &str, columns: &[&str]) -> Vec<String> {
    rows(&share_groups(broker, &format!("--describe --group g {args}")), columns)
}

fn consumer(broker: &Broker, args: &str) -> Tool {
    Tool::against(broker, &format!("console-share-consumer --group g --topic jobs {args}"))
}

#[test]
fn accepted_records_move_the_start_offset_until_the_offsets_are_deleted() {
    let broker = start_broker();
    assert_eq!(
        consumer(&broker, "--max-messages 3 --formatter-property print.delivery=true").run(),
        ["Delivery:1\tjobs/0@1", "Delivery:1\tjobs/0@2", "Delivery:1\tjobs/0@3"]
    );
    Producer::new(&broker).fill("jobs", 0, 4..6);
    let columns = ["TOPIC", "PARTITION", "START-OFFSET", "LAG"];
    assert_eq!(describe(&broker, "--offsets", &columns), ["jobs 0 4 2"]);

    let deletion = share_groups(&broker, "--delete-offsets --group g --topic jobs");
    assert_says(&deletion, &["jobs", "Successful"]);
    assert_says(&share_groups(&broker, "--describe --group g"), &["has no offset information"]);
}

#[test]
fn a_group_shows_its_member_and_can_be_deleted_once_that_has_left() {
    let broker = start_broker();
    let mut worker = consumer(&broker, "--command-property client.id=worker").spawn();
    worker.wait_for_line("jobs/0@3");
    assert_eq!(share_groups(&broker, "--list"), ["g"]);
    assert_eq!(describe(&broker, "--state", &["STATE", "#MEMBERS"]), ["Stable 1"]);
    assert_eq!(
        describe(&broker, "--members", &["CLIENT-ID", "HOST", "#PARTITIONS", "ASSIGNMENT"]),
        ["worker /127.0.0.1 1 jobs:0"]
    );

    worker.terminate();
    assert_says(&share_groups(&broker, "--delete --group g"), &["('g') was successful"]);
}
