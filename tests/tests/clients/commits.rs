//! Committed offsets, and where a member starts without one.

use clattering_tests::{
    Admin, Broker, GroupMember, Member, MemberBuilder, Producer, numbered, values, wait_for,
    wait_for_shares, wait_until,
};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

/// Starts a broker whose topic `t` holds ten records.
fn start_broker() -> Broker {
    let broker = Broker::builder().topic("t", 1).start();
    Producer::new(&broker).fill("t", 0, 0..10);
    broker
}

fn manual_member(broker: &Broker) -> MemberBuilder {
    Member::builder(broker.address(), "g").set("enable.auto.commit", "false")
}

#[test]
fn the_next_member_starts_at_a_manual_commit() {
    let broker = start_broker();
    let admin = Admin::new(&broker);
    let first = manual_member(&broker).subscribe(&["t"]);
    first.wait_for_records(10);
    assert_eq!(admin.committed("g", "t"), [None]);

    for offset in [7, 4] {
        first.commit("t", 0, offset).unwrap();
        assert_eq!(admin.committed("g", "t"), [Some(offset)]);
    }
    drop(first);

    let next = manual_member(&broker).subscribe(&["t"]);
    assert_eq!(values(&next.wait_for_records(6)), numbered("t", 0, 4..10));
    assert_eq!(admin.committed("another group", "t"), [None]);
}

#[test]
fn automatic_commits_follow_a_running_member() {
    let broker = start_broker();
    let admin = Admin::new(&broker);
    let _member = Member::builder(broker.address(), "g")
        .set("auto.commit.interval.ms", "100")
        .subscribe(&["t"]);
    wait_for("the commit", || admin.committed("g", "t"), [Some(10)]);

    Producer::new(&broker).fill("t", 0, 10..15);
    wait_for("the commit", || admin.committed("g", "t"), [Some(15)]);
}

#[test]
fn a_closing_member_commits_so_that_the_next_rereads_nothing() {
    let broker = start_broker();
    let join = || {
        Member::builder(broker.address(), "g")
            .set("auto.commit.interval.ms", "3600000")
            .subscribe(&["t"])
    };
    join().wait_for_records(10);

    Producer::new(&broker).fill("t", 0, 10..12);
    assert_eq!(values(&join().wait_for_records(2)), numbered("t", 0, 10..12));
}

#[test]
fn an_outsider_can_commit_only_while_the_group_is_empty() {
    let broker = start_broker();
    let outsider = manual_member(&broker).assign("t", 0, 0);
    assert_eq!(outsider.commit("t", 0, 3), Ok(()));

    let member = manual_member(&broker).subscribe(&["t"]);
    assert_eq!(values(&member.wait_for_records(7)), numbered("t", 0, 3..10));
    let refusal = KafkaError::ConsumerCommit(RDKafkaErrorCode::UnknownMemberId);
    assert_eq!(outsider.commit("t", 0, 9), Err(refusal));
    assert_eq!(Admin::new(&broker).committed("g", "t"), [Some(3)]);
}

#[test]
fn reset_to_earliest_starts_at_the_first_record() {
    let broker = start_broker();
    let member = manual_member(&broker).set("auto.offset.reset", "earliest").subscribe(&["t"]);
    assert_eq!(values(&member.wait_for_records(10)), numbered("t", 0, 0..10));
}

#[test]
fn reset_to_latest_reads_only_new_records() {
    let broker = start_broker();
    let member = manual_member(&broker).set("auto.offset.reset", "latest").subscribe(&["t"]);
    // Once the member fetches, it has found its position.
    member.wait_for_more_requests("Fetch", 1);

    Producer::new(&broker).fill("t", 0, 10..13);
    assert_eq!(values(&member.wait_for_records(3)), numbered("t", 0, 10..13));
}

#[test]
fn reset_to_error_reports_the_missing_commit() {
    let broker = start_broker();
    let member = manual_member(&broker).set("auto.offset.reset", "error").subscribe(&["t"]);
    wait_for_shares(&[(&member, 1)]);

    let errors = wait_until("an error", || member.errors(), |errors| !errors.is_empty());
    assert_eq!(errors[0].rdkafka_error_code(), Some(RDKafkaErrorCode::AutoOffsetReset));
    assert_eq!(member.records(), []);
}

#[test]
fn a_commit_beyond_the_end_is_out_of_range_and_resets() {
    let broker = start_broker();
    manual_member(&broker).assign("t", 0, 0).commit("t", 0, 11).unwrap();

    let member = manual_member(&broker).set("auto.offset.reset", "earliest").subscribe(&["t"]);
    assert_eq!(values(&member.wait_for_records(10)), numbered("t", 0, 0..10));
}
