//! Members far from the broker, behind a tunnel that makes them look local.

use std::time::Duration;

use clattering_tests::{Broker, GroupMember, Member, Tunnel, wait_for_shares};

#[test]
fn distant_librdkafka_members_keep_their_connections_and_commit() {
    let tunnel = Tunnel::bind();
    let address = tunnel.address();
    let broker = Broker::builder().topic("t", 3).arg("--advertise").arg(&address).start();
    tunnel.forward_to(broker.address(), Duration::from_millis(400));
    let join =
        || Member::builder(&address, "g").set("group.protocol", "consumer").subscribe(&["t"]);
    let members = [join(), join(), join()];
    wait_for_shares(&members.each_ref().map(|member| (member as &dyn GroupMember, 1)));
    members.iter().for_each(|member| member.wait_for_more_requests("Fetch", 1));

    // librdkafka reconnects whenever a heartbeat times out.
    let connections = tunnel.connections();
    for member in &members {
        member.commit("t", member.owned().first().unwrap().1, 0).unwrap();
    }
    members.iter().for_each(Member::wait_for_heartbeats);
    assert_eq!(tunnel.connections(), connections);
}
