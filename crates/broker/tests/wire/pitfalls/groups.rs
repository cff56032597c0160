use std::io::ErrorKind;

use bytes::Bytes;
use clattering_log::Operation;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::*;
use clattering_test_support::Connection;
use clattering_test_support::requests::*;

use crate::support::TestBroker;

/// Brings `g` to generation 2, where it awaits the leader's assignment. Returns the ids of the
/// leader and the follower.
fn join_two(
    leader: &mut Connection,
    follower: &mut Connection,
    request: impl Fn(&str) -> JoinGroupRequest,
) -> (String, String) {
    let leader_id = leader.form_group("g");
    follower.send(3, &request(""));
    leader.await_rebalance("g", &leader_id);
    assert_eq!(leader.call(3, &request(&leader_id)).generation_id, 2);
    (leader_id, follower.receive::<JoinGroupRequest>(3).member_id.to_string())
}

fn join_with(member: &str, metadata: impl Into<Bytes>) -> JoinGroupRequest {
    let mut request = join("g", member);
    request.protocols[0].metadata = metadata.into();
    request
}

#[test]
fn two_members_may_share_a_client_id() {
    let broker = TestBroker::start();
    let (mut leader, mut follower) = (broker.connect(), broker.connect());
    let (leader_id, follower_id) = join_two(&mut leader, &mut follower, |id| join("g", id));
    assert_ne!(leader_id, follower_id);
    assert!(!leader.call(3, &sync("g", &leader_id, 2)).assignment.is_empty());
    let reply = follower.call(3, &sync("g", &follower_id, 2));
    assert_eq!((reply.error_code, reply.assignment.len()), (0, 0));
    let request = DescribeGroupsRequest::default().with_groups(vec![text("g").into()]);
    let members = leader.call(5, &request).groups.remove(0).members;
    assert_eq!(Vec::from_iter(members.iter().map(|it| it.client_id.as_str())), ["test"; 2]);
}

#[test]
fn a_false_count_in_a_subscription_is_harmless_to_the_requests_that_read_it() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.find_coordinator();
    let request = join_with("", &b"\0\0\x7f\xff\xff\xff"[..]);
    let member = connection.call(3, &request).member_id;
    assert_eq!(connection.call(3, &sync("g", &member, 1)).error_code, 0);
    let upgrade = connection.call(1, &consumer_join("g", "a"));
    assert_eq!(upgrade.error_code, ErrorCode::GroupIdNotFound.code());

    connection.call(1, &consumer_join("modern", "a"));
    let refused = connection.call(3, &request.with_group_id(text("modern").into()));
    assert_ne!(refused.error_code, 0);
}

#[test]
fn an_assignment_that_cannot_be_stored_leaves_no_member_parked() {
    let broker = TestBroker::start();
    let (mut leader, mut follower) = (broker.connect(), broker.connect());
    let (leader_id, follower_id) = join_two(&mut leader, &mut follower, |id| join("g", id));
    follower.send(3, &sync("g", &follower_id, 2));
    broker.disk.set_hook(|operation, _| match operation {
        Operation::Write => Err(ErrorKind::StorageFull.into()),
        _ => Ok(()),
    });
    let led = leader.call(3, &sync("g", &leader_id, 2));
    assert_eq!(led.error_code, ErrorCode::NotCoordinator.code());
    assert_ne!(follower.receive::<SyncGroupRequest>(3).error_code, 0);
}

#[test]
fn a_group_whose_record_exceeds_a_batch_and_a_segment_outlives_a_power_loss() {
    let mut broker = TestBroker::start();
    let (mut leader, mut follower) = (broker.connect(), broker.connect());
    let metadata = Bytes::from(vec![0; 3 << 20]);
    let (leader_id, _) = join_two(&mut leader, &mut follower, |id| join_with(id, metadata.clone()));
    assert_eq!(leader.call(3, &sync("g", &leader_id, 2)).error_code, 0);

    broker.lose_power_and_restart();
    let request = DescribeGroupsRequest::default().with_groups(vec![text("g").into()]);
    let group = broker.connect().call(5, &request).groups.remove(0);
    let sizes = Vec::from_iter(group.members.iter().map(|member| member.member_metadata.len()));
    assert_eq!((&*group.group_state, sizes), ("Stable", vec![metadata.len(); 2]));
}
