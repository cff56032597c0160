//! Static members, a group's size limit, and members that outlive a broker's restart.

use clattering_tests::{Broker, BrokerBuilder, wait_for};

use super::group::{
    AnyMember, Client, Clients, Group, Protocol, TOPIC, assert_no_errors, final_callbacks, shares,
    wait_for_error,
};

const ORDERS: &[(&str, i32)] = &[(TOPIC, 6)];
const INSTANCES: [&str; 2] = ["a", "b"];
/// This session outlasts any wait of a test, so no test can pass because a session ended.
const SESSION_MS: &str = "300000";

fn broker() -> BrokerBuilder {
    Broker::builder()
        .topic(TOPIC, ORDERS[0].1)
        .set("group.consumer.max.session.timeout.ms", SESSION_MS)
        .set("group.consumer.session.timeout.ms", SESSION_MS)
}

fn join_as(group: &Group, client: Client, protocol: Protocol, instance: &str) -> AnyMember {
    let mut settings = vec![("group.instance.id", instance)];
    if protocol != Protocol::Kip848 {
        settings.push(("session.timeout.ms", SESSION_MS));
    }
    group.join(client, &settings)
}

fn static_pair(group: &Group, clients: Clients, protocol: Protocol) -> Vec<AnyMember> {
    let join = |index| join_as(group, clients.nth(index), protocol, INSTANCES[index]);
    let members = vec![join(0), join(1)];
    group.settle(&members, ORDERS);
    members
}

with_each_client!(a_static_member_restarts_without_a_rebalance:
    classic = Protocol::Eager,
    kip_848 = Protocol::Kip848,
);

/// Both members restart in turn, so one of the restarts is that of a classic group's leader.
fn a_static_member_restarts_without_a_rebalance(clients: Clients, protocol: Protocol) {
    let broker = broker().start();
    let group = Group::new(&broker, protocol);
    let mut members = static_pair(&group, clients, protocol);

    for (index, instance) in INSTANCES.into_iter().enumerate() {
        let callbacks_of_other = final_callbacks(&members[1..]);
        let share = members.remove(0).owned();
        group.assert_delivers(&members);
        assert_eq!(final_callbacks(&members), callbacks_of_other, "while {instance} is away");

        members.push(join_as(&group, clients.nth(index), protocol, instance));
        wait_for("the share after the restart", || members[1].owned(), share);
        group.assert_delivers(&members);
        assert_eq!(final_callbacks(&members[..1]), callbacks_of_other, "once {instance} is back");
        assert_no_errors(&members);
    }
}

with_each_client!(an_instance_id_has_one_holder:
    classic_fences_the_old = Protocol::Eager,
    kip_848_refuses_the_new = Protocol::Kip848,
);

fn an_instance_id_has_one_holder(clients: Clients, protocol: Protocol) {
    let broker = broker().start();
    let group = Group::new(&broker, protocol);
    let mut members = static_pair(&group, clients, protocol);
    let before = shares(&members);

    for (index, instance) in INSTANCES.into_iter().enumerate() {
        let twin = join_as(&group, clients.nth(index), protocol, instance);
        if protocol == Protocol::Kip848 {
            wait_for_error(&twin, "UnreleasedInstanceId");
        } else {
            let replaced = std::mem::replace(&mut members[index], twin);
            wait_for_error(&replaced, "FencedInstanceId");
        }
        wait_for("the shares", || shares(&members), &before[..]);
    }
    group.assert_delivers(&members);
    assert_no_errors(&members);
}

#[cfg(feature = "stock-tools")]
fn an_admin_removes_absent_static_members(protocol: Protocol) {
    let broker = broker().start();
    let group = Group::new(&broker, protocol);
    let join = |client, instance| join_as(&group, client, protocol, instance);
    let mut members =
        vec![join(Client::Java, "a"), join(Client::Java, "b"), join(Client::Librdkafka, "c")];
    group.settle(&members, ORDERS);
    members.truncate(1);

    let command = format!("RemoveMembers {} {} b nobody c", broker.address(), super::group::GROUP);
    assert_eq!(
        clattering_tests::Tool::java(&command).run(),
        ["b removed", "nobody UnknownMemberIdException", "c removed"]
    );
    group.settle(&members, ORDERS);
}

#[test]
#[cfg(feature = "stock-tools")]
fn an_admin_removes_absent_static_members_of_a_classic_group() {
    an_admin_removes_absent_static_members(Protocol::Eager);
}

#[test]
#[cfg(feature = "stock-tools")]
fn an_admin_removes_absent_static_members_of_a_kip_848_group() {
    an_admin_removes_absent_static_members(Protocol::Kip848);
}

with_each_client!(a_full_group_refuses_a_member_until_one_leaves:
    classic = (Protocol::Eager, "group.max.size"),
    kip_848 = (Protocol::Kip848, "group.consumer.max.size"),
);

fn a_full_group_refuses_a_member_until_one_leaves(clients: Clients, limit: (Protocol, &str)) {
    let (protocol, setting) = limit;
    let broker = broker().set(setting, "2").start();
    let group = Group::new(&broker, protocol);
    let mut members = group.join_many(clients, 2, &[]);
    group.settle(&members, ORDERS);
    let callbacks = final_callbacks(&members);

    for client in clients.each() {
        wait_for_error(&group.join(client, &[]), "GroupMaxSizeReached");
    }
    assert_eq!(final_callbacks(&members), callbacks);

    members.pop();
    group.settle(&members, ORDERS);
    members.push(group.join(clients.nth(1), &[]));
    group.settle(&members, ORDERS);
    assert_no_errors(&members);
}

with_each_client!(a_kip_848_group_goes_on_after_a_restart_with_no_callback:
    clean_stop = Broker::stop,
    kill = Broker::kill,
);

fn a_kip_848_group_goes_on_after_a_restart_with_no_callback(
    clients: Clients,
    end: fn(&mut Broker),
) {
    let mut broker = broker().durable().start();
    let group = Group::new(&broker, Protocol::Kip848);
    let mut members = group.join_many(clients, 2, &[]);
    members[1].subscribe_matching("ord.*");
    members[1].wait_for_heartbeats();
    group.settle(&members, ORDERS);
    let callbacks = final_callbacks(&members);

    end(&mut broker);
    broker.restart();

    group.assert_delivers(&members);
    assert_eq!(final_callbacks(&members), callbacks);
    members.push(group.join(clients.nth(0), &[]));
    group.settle(&members, ORDERS);
}
