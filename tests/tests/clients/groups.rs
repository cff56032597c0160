//! How classic groups share partitions and records.

use clattering_tests::{
    Admin, Broker, Callback, GroupMember, Member, MemberBuilder, Partitions, Producer, numbered,
    partitions, values, wait_for, wait_for_shares,
};

fn member(broker: &Broker, group: &str) -> MemberBuilder {
    Member::builder(broker.address(), group)
}

/// Puts ten records in each partition.
fn fill(broker: &Broker, partitions: &Partitions) {
    let producer = Producer::new(broker);
    for (topic, partition) in partitions {
        producer.fill(topic, *partition, 0..10);
    }
}

/// Checks that a member reads the ten records of each of its partitions, in order, and no others.
#[track_caller]
fn assert_reads_its_partitions(member: &Member) {
    let owned = member.owned();
    let expected = owned.iter().flat_map(|(topic, partition)| numbered(topic, *partition, 0..10));
    let expected: Vec<_> = expected.collect();
    assert_eq!(values(&member.wait_for_records(expected.len())), expected);
    assert_eq!(member.errors(), []);
}

#[test]
fn one_member_reads_one_partition_in_order() {
    let broker = Broker::builder().topic("t", 1).start();
    let all = partitions(&[("t", 0)]);
    fill(&broker, &all);

    let only = member(&broker, "g").subscribe(&["t"]);
    wait_for("the callbacks", || only.callbacks(), [Callback::Assigned(all)]);
    assert_reads_its_partitions(&only);
}

#[test]
fn one_member_reads_both_of_two_partitions() {
    let broker = Broker::builder().topic("t", 2).start();
    let all = partitions(&[("t", 0), ("t", 1)]);
    fill(&broker, &all);

    let only = member(&broker, "g").subscribe(&["t"]);
    wait_for("the callbacks", || only.callbacks(), [Callback::Assigned(all)]);
    assert_reads_its_partitions(&only);
}

#[test]
fn two_members_share_two_partitions() {
    let broker = Broker::builder().topic("t", 2).start();
    // The two members also share librdkafka's default client id.
    let [first, second] = [(); 2].map(|()| member(&broker, "g").subscribe(&["t"]));
    wait_for_shares(&[(&first, 1), (&second, 1)]);

    fill(&broker, &partitions(&[("t", 0), ("t", 1)]));
    assert_reads_its_partitions(&first);
    assert_reads_its_partitions(&second);
}

#[test]
fn two_groups_of_two_each_get_every_record() {
    let broker = Broker::builder().topic("t", 2).start();
    let groups =
        ["red", "blue"].map(|group| [(); 2].map(|()| member(&broker, group).subscribe(&["t"])));
    for [first, second] in &groups {
        wait_for_shares(&[(first, 1), (second, 1)]);
    }

    fill(&broker, &partitions(&[("t", 0), ("t", 1)]));
    groups.iter().flatten().for_each(assert_reads_its_partitions);
}

/// Member `a` first owns three topics of 1, 2 and 3 partitions, then shares them with `b`, and then
/// gets them back. Assignors order members by id, and an id starts with the client id.
fn share_three_topics(strategy: &str, share_of_a: Partitions, share_of_b: Partitions) {
    use Callback::{Assigned, Revoked};
    let broker = Broker::builder().topic("one", 1).topic("two", 2).topic("three", 3).start();
    let all = &share_of_a | &share_of_b;
    let join = |client_id| {
        member(&broker, "g")
            .set("client.id", client_id)
            .set("partition.assignment.strategy", strategy)
            .subscribe(&["one", "two", "three"])
    };

    let a = join("a");
    let mut story_of_a = vec![Assigned(all.clone())];
    wait_for("a's callbacks", || a.callbacks(), &story_of_a[..]);

    let b = join("b");
    story_of_a.extend([Revoked(all.clone()), Assigned(share_of_a.clone())]);
    wait_for("a's callbacks", || a.callbacks(), &story_of_a[..]);
    wait_for("b's callbacks", || b.callbacks(), [Assigned(share_of_b)]);
    assert_eq!(Admin::new(&broker).wait_for_stable("g", 2).protocol, strategy);

    fill(&broker, &all);
    assert_reads_its_partitions(&a);
    assert_reads_its_partitions(&b);

    drop(b);
    story_of_a.extend([Revoked(share_of_a), Assigned(all)]);
    wait_for("a's callbacks", || a.callbacks(), &story_of_a[..]);
}

#[test]
fn range_splits_each_topic_on_its_own() {
    share_three_topics(
        "range",
        partitions(&[("one", 0), ("two", 0), ("three", 0), ("three", 1)]),
        partitions(&[("two", 1), ("three", 2)]),
    );
}

#[test]
fn roundrobin_deals_out_the_partitions_of_all_topics() {
    share_three_topics(
        "roundrobin",
        partitions(&[("one", 0), ("three", 1), ("two", 0)]),
        partitions(&[("three", 0), ("three", 2), ("two", 1)]),
    );
}

#[test]
fn a_group_takes_the_strategy_that_all_members_support() {
    let broker = Broker::builder().topic("t", 2).start();
    let admin = Admin::new(&broker);
    let join = |strategies| {
        member(&broker, "g").set("partition.assignment.strategy", strategies).subscribe(&["t"])
    };

    let _flexible = join("range,roundrobin");
    assert_eq!(admin.wait_for_stable("g", 1).protocol, "range");
    let _strict = join("roundrobin");
    assert_eq!(admin.wait_for_stable("g", 2).protocol, "roundrobin");
}
