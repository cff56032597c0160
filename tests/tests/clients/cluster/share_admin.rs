//! A share group whose coordinator and dead-letter topic are not on the node that leads its partition.

use clattering::Broker;
use clattering_test_support::requests::*;
use clattering_test_support::share_requests::*;
use clattering_test_support::share_worker::REJECT;
use clattering_test_support::{Connection, eventually};

#[test]
fn offsets_and_dead_letters_reach_their_leaders_from_any_node() {
    let cluster = Broker::builder().topic("t", 1).start_cluster(3).unwrap();
    let connect = |node: &Broker| Connection::open(node.bootstrap());
    let mut any = connect(&cluster.nodes()[0]);
    any.find_coordinator();
    cluster.nodes()[0].produce("t", [("key", "a"), ("key", "b")]).unwrap();
    // Partitions of one shard have one leader, so it may take several topics to find another.
    let leader = |topic: &str| cluster.leader(topic, 0).unwrap();
    let letters = (0..100).map(|number| format!("dlq.{number}")).find(|topic| {
        assert_eq!(any.call(7, &create_topic(topic, 1)).topics[0].error_code, 0);
        eventually("the topic", || cluster.leader(topic, 0).ok()).id() != leader("t").id()
    });
    let letters = letters.unwrap();
    any.configure(2, &letters, "errors.deadletterqueue.group.enable", "true");
    let mut at_source = connect(leader("t"));
    let group = (0..100)
        .map(|number| format!("g{number}"))
        .find(|group| cluster.coordinator(group).unwrap().id() != leader("t").id());
    let group = &group.unwrap();
    at_source.configure(32, group, "errors.deadletterqueue.topic.name", &letters);
    at_source.configure(32, group, "errors.deadletterqueue.copy.record.enable", "true");

    let mut at_coordinator = connect(cluster.coordinator(group).unwrap());
    eventually("the new start", || {
        let reply = at_coordinator.call(0, &alter_share_offsets(group, "t", 1));
        reply.responses.first().filter(|it| it.partitions[0].error_code == 0).map(drop)
    });
    for node in cluster.nodes() {
        assert_eq!(connect(node).share_offset(group, "t"), (1, 1));
    }

    at_source.acquire_and_acknowledge(group, "t", 1, &[REJECT]);
    let letter = connect(leader(&letters)).await_records(&letters, 0, 1).remove(0);
    assert_eq!((letter.key, letter.value), (Some("key".into()), Some("b".into())));
    eventually("the start", || (any.share_offset(group, "t") == (2, 0)).then_some(()));

    assert_eq!(
        at_coordinator.call(0, &delete_share_offsets(group, "t")).responses[0].error_code,
        0
    );
    assert_eq!(any.share_offset(group, "t"), (-1, -1));
}
