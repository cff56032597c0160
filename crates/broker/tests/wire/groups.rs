//! The coordinator as driven by the broker. Its rules have their own scenarios.

use clattering_protocol::messages::*;
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, eventually};

use crate::support::TestBroker;

#[test]
fn a_stable_group_and_its_commits_outlive_a_power_loss() {
    let mut broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.commit("g", "t", 5);
    let member = connection.form_group("g");
    broker.lose_power_and_restart();

    let mut connection = broker.connect();
    assert_eq!(connection.call(4, &heartbeat("g", &member, 1)).error_code, 0);
    assert_eq!(connection.committed("g", "t"), 5);
    let request = DescribeGroupsRequest::default().with_groups(vec![text("g").into()]);
    let group = connection.call(5, &request).groups.remove(0);
    assert_eq!((&*group.group_state, &*group.members[0].client_host), ("Stable", "/127.0.0.1"));
}

#[test]
fn a_silent_member_is_removed_with_no_request_to_prompt_it() {
    let broker = TestBroker::start_with(&[("group.min.session.timeout.ms", "1")]);
    let mut connection = broker.connect();
    connection.find_coordinator();
    assert_eq!(connection.call(3, &join("g", "").with_session_timeout_ms(50)).error_code, 0);
    let successor = connection.call(3, &join("g", ""));
    assert_eq!((successor.members.len(), &successor.leader), (1, &successor.member_id));
}

#[test]
fn deleting_a_topic_deletes_its_commits() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.commit("g", "t", 5);
    connection.call(5, &delete_topic("t"));
    connection.call(7, &create_topic("t", 1));
    assert_eq!(connection.committed("g", "t"), -1);
}

#[test]
fn the_tombstones_of_a_huge_group_go_in_several_batches() {
    let mut broker = TestBroker::start_with(&[("offsets.topic.num.partitions", "1")]);
    let (mut connection, group) = (broker.connect(), "g".repeat(32_000));
    connection.call(7, &create_topic("wide", 600));
    connection.find_coordinator();
    for index in 0..600 {
        let mut request = commit(&group, "wide", 1);
        request.topics[0].partitions[0].partition_index = index;
        assert_eq!(connection.call(8, &request).topics[0].partitions[0].error_code, 0);
    }
    let end = connection.end_offset("__consumer_offsets");
    connection.call(5, &delete_topic("wide"));
    let read = |connection: &mut Connection, offset| {
        let reply = connection.call(12, &long_poll("__consumer_offsets", offset));
        batches(&reply.responses[0].partitions[0]).next().unwrap().next_offset().0
    };
    let middle = read(&mut connection, end);
    assert_eq!((middle - end, read(&mut connection, middle) - middle), (525, 75));
    broker.lose_power_and_restart();
    assert_eq!(broker.connect().committed(&group, "wide"), -1);
}

#[test]
fn groups_are_listed_from_every_partition_of_the_offsets_topic() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let names: Vec<String> = ('a'..='z').map(String::from).collect();
    names.iter().for_each(|group| connection.commit(group, "t", 1));
    let listed = connection.call(5, &ListGroupsRequest::default()).groups;
    let mut listed: Vec<_> = listed.iter().map(|group| group.group_id.to_string()).collect();
    listed.sort();
    assert_eq!(listed, names);
}

#[test]
fn groups_start_afresh_when_the_offsets_topic_is_deleted() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.commit("g", "t", 5);
    assert_eq!(connection.call(5, &delete_topic("__consumer_offsets")).responses[0].error_code, 0);
    assert_eq!(connection.call(4, &heartbeat("g", "m", 1)).error_code, 16);
    connection.find_coordinator();
    assert_eq!(connection.committed("g", "t"), -1);
}

#[test]
fn the_members_of_all_groups_share_one_budget_of_heartbeats() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.find_coordinator();
    let mut interval = |number| {
        connection.call(1, &consumer_join(&format!("g{number}"), "a")).heartbeat_interval_ms
    };
    let intervals: Vec<_> = (1..=1200).map(&mut interval).collect();
    assert_eq!([intervals[0], intervals[999], intervals[1199]], [250, 250, 300]);
}

#[test]
fn offsets_expire_with_no_request_to_prompt_it() {
    let broker = TestBroker::start_with(&[("offsets.retention.check.interval.ms", "5")]);
    let mut connection = broker.connect();
    connection.commit("kept", "t", 5);
    let reply = connection.call(2, &commit("g", "t", 5).with_retention_time_ms(1));
    assert_eq!(reply.topics[0].partitions[0].error_code, 0);
    eventually("the expiry", || (connection.committed("g", "t") == -1).then_some(()));
    assert_eq!(connection.committed("kept", "t"), 5);
}

#[test]
fn a_groups_own_timers_take_effect_and_outlive_a_power_loss() {
    let mut broker = TestBroker::start_with(&[("group.consumer.min.session.timeout.ms", "1")]);
    let mut connection = broker.connect();
    connection.find_coordinator();
    connection.configure(GROUP, "g", "consumer.heartbeat.interval.ms", "60");
    connection.configure(GROUP, "g", "consumer.session.timeout.ms", "70");
    broker.lose_power_and_restart();

    let mut connection = broker.connect();
    assert_eq!(connection.call(1, &consumer_join("g", "a")).heartbeat_interval_ms, 60);
    assert_eq!(connection.call(1, &consumer_join("other", "a")).heartbeat_interval_ms, 250);
    let request = ListGroupsRequest::default().with_states_filter(vec![text("Empty")]);
    let emptied = eventually("the session's end", || connection.call(5, &request).groups.pop());
    assert_eq!(emptied.group_id.as_str(), "g");
}

#[test]
fn added_partitions_are_assigned_and_can_be_written() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.find_coordinator();
    connection.call(1, &consumer_join("g", "a"));
    assert_eq!(connection.call(3, &grow_topic("t", 3)).results[0].error_code, 0);
    let assignment = connection.call(1, &consumer_join("g", "a")).assignment.unwrap();
    assert_eq!(assignment.topic_partitions[0].partitions, [0, 1, 2]);
    assert_eq!(connection.append("t", 2, &["a"]).error_code, 0);
}

#[test]
fn an_epoch_that_waited_to_share_a_sync_is_durable_when_it_is_told() {
    let mut broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.find_coordinator();
    connection.call(1, &consumer_join("g", "a"));
    connection
        .call(1, &consumer_join("g", "b").with_subscribed_topic_names(Some(vec![name("other")])));
    let request = ConsumerGroupHeartbeatRequest::default().with_group_id(text("g").into());
    let beat = |epoch| request.clone().with_member_id(text("a")).with_member_epoch(epoch);
    assert_eq!(connection.call(1, &beat(2)).member_epoch, 3);
    broker.lose_power_and_restart();
    assert_eq!(broker.connect().call(1, &beat(3)).error_code, 0);
}

#[test]
fn a_member_has_vanished_only_once_all_its_connections_have_closed() {
    let broker = TestBroker::start();
    let (mut first, mut second) = (broker.connect(), broker.connect());
    let member = first.form_group("g");
    second.call(4, &heartbeat("g", &member, 1));
    second.finish_sending();
    assert_eq!(second.receive_frame(), None);
    first.call(4, &heartbeat("g", &member, 1));
    assert!(broker.control().disconnected_members("g").is_empty());
    drop(first);
    eventually("its going", || broker.control().disconnected_members("g").pop());
    let mut third = broker.connect();
    third.call(4, &heartbeat("g", &member, 1));
    assert!(broker.control().disconnected_members("g").is_empty());
}

/// Builds a heartbeat that has only the member's id and epoch.
fn bare_heartbeat(member: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    let request = ConsumerGroupHeartbeatRequest::default().with_group_id(text("g").into());
    request.with_member_id(text(member)).with_member_epoch(epoch)
}

#[test]
fn a_member_that_reconnects_is_told_again_what_it_may_have_missed() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.find_coordinator();
    let epoch = connection.call(1, &consumer_join("g", "a")).member_epoch;
    connection.call(0, &grow_topic("t", 3));
    let lost = connection.call(1, &bare_heartbeat("a", epoch));
    assert!(lost.member_epoch > epoch && lost.assignment.is_some());
    assert_eq!(connection.call(1, &bare_heartbeat("a", epoch)).error_code, 110);

    let mut connection = broker.connect();
    assert_eq!(connection.call(1, &bare_heartbeat("a", epoch)), lost);
    assert_eq!(connection.call(1, &bare_heartbeat("a", lost.member_epoch)).assignment, None);
}

#[test]
fn a_slow_sync_lengthens_the_heartbeat_interval() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.find_coordinator();
    let epoch = connection.call(1, &consumer_join("g", "a")).member_epoch;
    connection.append("t", 0, &["quick"]);
    broker.disk.set_hook(|operation, _| {
        if operation == clattering_log::Operation::Sync {
            std::thread::sleep(std::time::Duration::from_millis(600));
        }
        Ok(())
    });
    connection.append("t", 0, &["slow"]);
    assert!(connection.call(1, &bare_heartbeat("a", epoch)).heartbeat_interval_ms >= 3000);
}
