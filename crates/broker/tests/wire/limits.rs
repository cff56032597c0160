//! At a limit on the coordinators' state, the broker refuses new clients and keeps serving the
//! others.

use clattering_protocol::messages::*;
use clattering_test_support::eventually;
use clattering_test_support::requests::*;

use crate::support::TestBroker;

const POLICY_VIOLATION: i16 = 44;

#[test]
fn a_group_beyond_the_limit_is_refused_until_another_is_deleted() {
    let mut broker = TestBroker::start_with(&[("max.groups", "2")]);
    let mut connection = broker.connect();
    connection.commit("a", "t", 1);
    let member = connection.form_group("b");
    broker.lose_power_and_restart();

    let mut connection = broker.connect();
    assert_eq!(connection.commit_error_code("c", "t", 1), POLICY_VIOLATION);
    assert_eq!(connection.call(5, &join("c", "")).error_code, POLICY_VIOLATION);
    let refusal = connection.call(1, &consumer_join("c", "m"));
    assert_eq!(refusal.error_message.unwrap().as_str(), "The broker has reached max.groups=2.");
    connection.commit("a", "t", 2);
    assert_eq!(connection.call(4, &heartbeat("b", &member, 1)).error_code, 0);

    connection.call(2, &DeleteGroupsRequest::default().with_groups_names(vec![text("a").into()]));
    connection.commit("c", "t", 1);
}

#[test]
fn large_members_fill_the_memory_and_free_it_when_they_leave() {
    let broker = TestBroker::start_with(&[("max.coordinator.bytes", "1000000")]);
    let mut connection = broker.connect();
    connection.commit("old", "t", 1);
    let mut try_join = |group: &str| {
        let mut request = join(group, "");
        request.protocols[0].metadata = vec![0; 100_000].into();
        let reply = connection.call(3, &request);
        (reply.error_code, reply.member_id)
    };
    let replies: Vec<_> = (0..7).map(|number| try_join(&number.to_string())).collect();
    let codes: Vec<_> = replies.iter().map(|it| it.0).collect();
    assert_eq!(codes, [0, 0, 0, 0, 0, POLICY_VIOLATION, POLICY_VIOLATION]);

    connection.call(3, &FindCoordinatorRequest::default().with_key(text("x")).with_key_type(1));
    let init = init_producer()
        .with_transactional_id(Some(text("x").into()))
        .with_transaction_timeout_ms(1000);
    assert_eq!(connection.call(4, &init).error_code, POLICY_VIOLATION);
    assert_eq!(connection.commit_error_code("new", "t", 1), POLICY_VIOLATION);
    connection.commit("old", "t", 2);

    let leave = LeaveGroupRequest::default().with_group_id(text("0").into());
    assert_eq!(connection.call(2, &leave.with_member_id(replies[0].1.clone())).error_code, 0);
    eventually("room", || (connection.commit_error_code("new", "t", 1) == 0).then_some(()));
}
