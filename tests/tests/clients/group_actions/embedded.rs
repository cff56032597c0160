//! `Broker::apply` and `Cluster::apply`.

use std::time::Duration;

use clattering::{Broker, ErrorKind, GroupAction, ResetTo};

use super::*;

#[test]
fn a_running_group_is_paused_rewound_and_made_to_skip() {
    let broker = Broker::builder().topic("t", 1).start().unwrap();
    let member = reader(broker.bootstrap());
    broker.apply(GroupAction::pause("g").dry_run()).unwrap();
    assert_eq!(broker.group("g").unwrap().paused, []);
    broker.apply(GroupAction::pause("g").partitions("t", [0])).unwrap();
    assert_eq!(broker.group("g").unwrap().paused, [("t".to_owned(), 0)]);

    let rewind = broker.apply_async(GroupAction::reset_offsets("g", ResetTo::ShiftBy(-3)));
    let change = &pollster::block_on(rewind).unwrap().partitions[0];
    assert_eq!((change.old_offset, change.new_offset), (Some(10), Some(7)));
    let skip = broker.apply(GroupAction::skip("g", "t", 0).at_offset(7).copy_to("parked")).unwrap();
    assert_eq!(skip.copy, Some((0, 0)));
    assert_eq!(skip.skipped.as_ref(), Some(&broker.records("t").unwrap()[7]));
    assert_eq!(broker.records("parked").unwrap()[0].value, skip.skipped.unwrap().value);
    broker.apply(GroupAction::resume("g").topic("t")).unwrap();
    expect_again(&member, &[8, 9]);

    member.stall();
    let failures = [
        GroupAction::pause("nobody"),
        GroupAction::pause("g").partitions("t", []),
        GroupAction::pause("g").copy_to("parked"),
        GroupAction::skip("g", "t", 0).topic("t"),
        GroupAction::pause("g").within(Duration::ZERO),
    ];
    use ErrorKind::{NotFound, Refused, TimedOut};
    let kinds = failures.map(|action| broker.apply(action).unwrap_err().kind());
    assert_eq!(kinds, [NotFound, Refused, Refused, Refused, TimedOut]);
    member.poll_again();
    broker.apply(GroupAction::pause("g").within(Duration::MAX)).unwrap();
}

#[test]
fn a_cluster_finds_the_coordinator_after_a_fail_over() {
    let cluster = Broker::builder().topic("t", 1).start_cluster(3).unwrap();
    let member = reader(cluster.bootstrap());
    cluster.apply(GroupAction::pause("g")).unwrap();
    cluster.coordinator("g").unwrap().stop().unwrap();
    cluster.apply(GroupAction::reset_offsets("g", ResetTo::ShiftBy(-2))).unwrap();
    cluster.apply(GroupAction::resume("g")).unwrap();
    expect_again(&member, &[8, 9]);
}

#[test]
fn a_member_with_no_commit_misses_nothing_that_arrives_during_a_pause() {
    let cluster = Broker::builder().topic("t", 3).start_cluster(3).unwrap();
    let producer = Producer::at(cluster.bootstrap(), &[]);
    (0..3).for_each(|index| producer.fill("t", index, 0..2));
    // This restores librdkafka's default, which the builder has changed.
    let builder = Member::builder(cluster.bootstrap(), "g").set("auto.offset.reset", "latest");
    let member = builder.set("enable.partition.eof", "true").subscribe(&["t"]);
    wait_for("the end of each partition", || member.errors().len(), 3);

    assert_eq!(cluster.apply(GroupAction::pause("g")).unwrap().from_earliest, []);
    (0..3).for_each(|index| producer.fill("t", index, 2..3));
    cluster.apply(GroupAction::resume("g")).unwrap();
    assert_eq!(Vec::from_iter(member.wait_for_records(3).iter().map(|it| it.offset)), [2; 3]);
}
