//! What a broker remembers when it starts again, after a clean stop and after `kill -9`.

use clattering_tests::{
    Admin, Broker, GroupMember, Member, Producer, numbered, values, wait_for_shares,
};
use rdkafka::admin::{NewTopic, ResourceSpecifier, TopicReplication};

fn a_stable_group_goes_on_without_a_rebalance(end: fn(&mut Broker)) {
    let mut broker = Broker::builder().durable().topic("t", 2).start();
    let members = [(); 2].map(|()| Member::builder(broker.address(), "g").subscribe(&["t"]));
    wait_for_shares(&[(&members[0], 1), (&members[1], 1)]);
    let description = Admin::new(&broker).wait_for_stable("g", 2);
    let callbacks = members.each_ref().map(Member::callbacks);
    let fill = |broker: &Broker, offsets: std::ops::Range<i64>| {
        let producer = Producer::new(broker);
        (0..2).for_each(|partition| producer.fill("t", partition, offsets.clone()));
    };
    fill(&broker, 0..5);

    end(&mut broker);
    broker.restart();

    fill(&broker, 5..10);
    for member in &members {
        let records = member.wait_for_records(10);
        let partition = records[0].partition;
        assert_eq!(values(&records), numbered("t", partition, 0..10));
        member.wait_for_heartbeats();
        assert_eq!(member.commit("t", partition, 10), Ok(()));
    }
    assert_eq!(members.each_ref().map(Member::callbacks), callbacks);
    assert_eq!(Admin::new(&broker).group("g"), Some(description));
}

#[test]
fn a_stable_group_goes_on_without_a_rebalance_after_a_clean_stop() {
    a_stable_group_goes_on_without_a_rebalance(Broker::stop);
}

#[test]
fn a_stable_group_goes_on_without_a_rebalance_after_a_kill() {
    a_stable_group_goes_on_without_a_rebalance(Broker::kill);
}

#[test]
fn an_emptied_group_keeps_its_offsets_and_protocol_type() {
    let mut broker = Broker::builder().durable().topic("t", 1).start();
    Producer::new(&broker).fill("t", 0, 0..5);
    Member::builder(broker.address(), "g").subscribe(&["t"]).wait_for_records(5);

    broker.stop();
    broker.restart();

    let admin = Admin::new(&broker);
    assert_eq!(admin.committed("g", "t"), [Some(5)]);
    let group = admin.group("g").unwrap();
    assert_eq!((&*group.state, &*group.protocol_type), ("Empty", "consumer"));
}

#[test]
fn created_topics_stay_and_deleted_topics_stay_gone() {
    let mut broker = Broker::builder().durable().start();
    let admin = Admin::new(&broker);
    for name in ["kept", "deleted"] {
        let topic = NewTopic::new(name, 3, TopicReplication::Fixed(1)).set("retention.ms", "-1");
        admin.create_topic(&topic).unwrap();
        Producer::new(&broker).fill(name, 2, 0..5);
    }
    admin.delete_topic("deleted").unwrap();

    broker.kill();
    broker.restart();

    let admin = Admin::new(&broker);
    assert_eq!(admin.partition_count("kept"), Some(3));
    assert_eq!(admin.partition_count("deleted"), None);
    assert_eq!(values(&admin.read_all("kept")), numbered("kept", 2, 0..5));
    let configs = admin.configs(ResourceSpecifier::Topic("kept"));
    assert_eq!(configs["retention.ms"].value.as_deref(), Some("-1"));
}
