//! A cluster inside a test.

use std::time::Duration;

use clattering::{Broker, ErrorKind, Until};
use clattering_tests::{GroupMember, Member, wait_for};

#[test]
fn leaders_and_coordinators_are_moved_and_nodes_are_stopped_and_started() {
    let cluster = Broker::builder().topic("t", 1).start_cluster(3).unwrap();
    let member = Member::builder(cluster.bootstrap(), "g")
        .set("auto.commit.interval.ms", "50")
        .subscribe(&["t"]);
    for (count, node) in (1..).zip(cluster.nodes()) {
        let next = node.id() % 3 + 1;
        cluster.move_leader("t", 0, next).unwrap();
        assert_eq!(cluster.leader("t", 0).unwrap().id(), next);
        node.produce("t", [("key", "value")]).unwrap();
        assert_eq!(node.records("t").unwrap().len(), count);
        cluster.move_coordinator("g", node.id()).unwrap();
        assert_eq!(cluster.coordinator("g").unwrap().id(), node.id());
        cluster.wait(Until::stable("g", 1)).unwrap();
        cluster.wait(Until::caught_up("g")).unwrap();
        cluster.move_transaction_coordinator("id", next).unwrap();
    }
    cluster.coordinator("g").unwrap().stop().unwrap();
    cluster.coordinator("g").unwrap().produce("t", [("key", "value")]).unwrap();
    wait_for("the records", || member.records().len(), 4);
    assert_eq!(member.callbacks().len(), 1);
    drop(member);

    cluster.nodes().iter().for_each(|node| node.stop().unwrap());
    assert_eq!(cluster.leader("t", 0).unwrap_err().kind(), ErrorKind::Stopped);
    cluster.start_stopped().unwrap();
    assert_eq!(cluster.node(3).unwrap().records("t").unwrap().len(), 4);
    assert_eq!(cluster.node(4).unwrap_err().to_string(), "there is no node 4");
}

#[test]
fn a_node_that_does_not_coordinate_a_group_does_not_take_it_for_absent() {
    let cluster = Broker::builder().topic("t", 1).start_cluster(3).unwrap();
    let _member = Member::builder(cluster.bootstrap(), "g").subscribe(&["t"]);
    cluster.move_coordinator("g", 1).unwrap();
    cluster.wait(Until::stable("g", 1)).unwrap();
    let elsewhere = cluster.node(2).unwrap().group("g").unwrap_err().to_string();

    // The coordinator loses its lease during this wait.
    cluster.nodes()[1..].iter().for_each(|node| node.stop().unwrap());
    let emptied = cluster.wait(Until::stable("g", 0).within(Duration::from_secs(3)));
    assert_eq!(
        (emptied.map_err(|error| error.kind()), &*elsewhere),
        (Err(ErrorKind::TimedOut), r#"node 2 does not coordinate the group "g" just now"#)
    );
    cluster.start_stopped().unwrap();
}
