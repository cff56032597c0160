//! The ways to act on a running group: HTTP, the command line and the embedding API.

mod commands;
mod embedded;
mod routes;

use clattering_tests::{Broker, GroupMember, Member, Producer, wait_for};

/// Starts a member of the group `g`, which commits only when it gives up a partition.
fn join(address: &str) -> Member {
    let builder = Member::builder(address, "g").set("client.id", "ash");
    builder.set("auto.commit.interval.ms", "3600000").subscribe(&["t"])
}

/// Starts a member that has read ten records of `t-0`, and has committed the first four.
fn reader(address: &str) -> Member {
    Producer::at(address, &[]).fill("t", 0, 0..10);
    let member = join(address);
    member.wait_for_records(10);
    member.commit("t", 0, 4).unwrap();
    member
}

/// Waits until the member has read exactly these offsets after its first ten records.
#[track_caller]
fn expect_again(member: &Member, offsets: &[i64]) {
    let again = || Vec::from_iter(member.records()[10..].iter().map(|it| it.offset));
    wait_for("the records that were read again", again, offsets);
}

/// Starts a broker whose group `g` has no members, and has committed 4 of ten records of `t-0`.
fn with_stopped_group(builder: clattering_tests::BrokerBuilder) -> Broker {
    let broker = builder.topic("t", 1).start();
    Producer::new(&broker).fill("t", 0, 0..10);
    clattering_tests::Admin::new(&broker).commit("g", "t", 4);
    broker
}
