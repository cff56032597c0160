//! Pausing, rewinding and skipping a group whose members keep running. `scripts/matrix --control`
//! does the same with more clients and assignors, and through a fail-over.

use std::ops::Range;

use clattering_tests::{Admin, Broker, Producer, numbered, values, wait_for, wait_until};

use super::group::{
    AnyMember, Client, GROUP, Group, Protocol, TOPIC, assert_no_errors, final_callbacks, shares,
    wait_for_even_shares,
};

const PARTITIONS: i32 = 2;

/// Waits until the members have read as many records as `expected` names, and checks that these are
/// all that they have read. Each item is a partition and some of its offsets.
#[track_caller]
fn expect_read(members: &[AnyMember], expected: &[(i32, Range<i64>)]) {
    let named =
        |(partition, offsets): &(i32, Range<i64>)| numbered(TOPIC, *partition, offsets.clone());
    let mut expected = Vec::from_iter(expected.iter().flat_map(named));
    let read = || Vec::from_iter(members.iter().flat_map(|member| values(&member.records())));
    let mut read = wait_until("the records", read, |read| read.len() >= expected.len());
    read.sort();
    expected.sort();
    assert_eq!(read, expected);
}

/// Waits until the members have had no new callback during several heartbeats.
#[track_caller]
fn wait_for_calm(members: &[AnyMember]) {
    let twice = || (final_callbacks(members), final_callbacks(members));
    wait_until("the rebalances to end", twice, |(before, after)| before == after);
}

fn pause_resume_and_rewind(client: Client, protocol: Protocol) {
    let broker = Broker::builder().topic(TOPIC, PARTITIONS).start();
    let (cli, producer) = (broker.cli(), Producer::new(&broker));
    let fill = |offsets: Range<i64>| {
        (0..PARTITIONS).for_each(|partition| producer.fill(TOPIC, partition, offsets.clone()));
    };
    let group = Group::new(&broker, protocol);
    let members = [group.join(client, &[]), group.join(client, &[])];
    wait_for_even_shares(&members, &[(TOPIC, PARTITIONS)]);
    fill(0..3);
    expect_read(&members, &[(0, 0..3), (1, 0..3)]);

    cli.run(&format!("groups pause {GROUP}"));
    fill(3..5);
    wait_for_calm(&members);
    assert!(shares(&members).iter().all(|share| share.is_empty()));
    let history = cli.json(&format!("groups why {GROUP}"));
    assert!(history["rebalancing"].is_null(), "the pause's rebalance has not ended: {history}");
    expect_read(&members, &[(0, 0..3), (1, 0..3)]);

    cli.run(&format!("groups resume {GROUP} --topic {TOPIC}:1"));
    expect_read(&members, &[(0, 0..3), (1, 0..5)]);
    cli.run(&format!("groups resume {GROUP}"));
    expect_read(&members, &[(0, 0..5), (1, 0..5)]);

    // The members commit only every 5 s, so the rewind must start from what they commit as they
    // give their partitions up.
    cli.run(&format!("groups reset-offsets {GROUP} --shift-by -2 --live --execute"));
    fill(5..6);
    expect_read(&members, &[(0, 0..5), (0, 3..6), (1, 0..5), (1, 3..6)]);
    assert_no_errors(&members);
}

#[test]
fn eager_members_are_paused_resumed_and_rewound() {
    pause_resume_and_rewind(Client::Librdkafka, Protocol::Eager);
}

#[test]
fn cooperative_members_are_paused_resumed_and_rewound() {
    pause_resume_and_rewind(Client::Librdkafka, Protocol::Cooperative);
}

#[test]
fn kip_848_members_are_paused_resumed_and_rewound() {
    pause_resume_and_rewind(Client::Librdkafka, Protocol::Kip848);
}

#[cfg(feature = "stock-tools")]
#[test]
fn cooperative_java_members_are_paused_resumed_and_rewound() {
    pause_resume_and_rewind(Client::Java, Protocol::Cooperative);
}

/// The member has fetched five records, but never commits beyond the third, as if that one failed.
#[test]
fn a_running_member_goes_on_after_the_record_that_is_skipped() {
    let broker = Broker::builder().topic(TOPIC, 1).topic("parked", 1).start();
    let admin = Admin::new(&broker);
    Producer::new(&broker).fill(TOPIC, 0, 0..5);
    admin.commit(GROUP, TOPIC, 2);
    let group = Group::new(&broker, Protocol::Kip848);
    let members = [group.join(Client::Librdkafka, &[("enable.auto.commit", "false")])];
    expect_read(&members, &[(0, 2..5)]);

    broker.cli().run(&format!("groups skip {GROUP} --topic {TOPIC}:0 --to parked --execute"));
    expect_read(&members, &[(0, 2..5), (0, 3..5)]);
    wait_for("the commit", || admin.committed(GROUP, TOPIC), [Some(3)]);
    assert_eq!(values(&admin.read_all("parked")), numbered(TOPIC, 0, 2..3));
}
