//! What applications notice when a broker stops or is killed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use clattering_tests::{Admin, Broker, Producer, values, wait_until};

use crate::protocols::group::{Client, Clients, GROUP, Group, Protocol, TOPIC, final_callbacks};

const CLIENTS: Clients = Clients(&[
    Client::Librdkafka,
    #[cfg(feature = "stock-tools")]
    Client::Java,
]);

#[test]
fn no_rebalance_follows_the_death_of_a_classic_groups_coordinator() {
    kill_the_coordinator(Protocol::Eager);
}

#[test]
fn no_rebalance_follows_the_death_of_a_kip_848_groups_coordinator() {
    kill_the_coordinator(Protocol::Kip848);
}

fn kill_the_coordinator(protocol: Protocol) {
    let mut cluster =
        Broker::builder().set("offsets.topic.num.partitions", "1").topic(TOPIC, 4).start_cluster();
    let group = Group::at(&cluster.bootstrap(), protocol);
    let members = group.join_many(CLIENTS, 2, &[]);
    group.settle(&members, &[(TOPIC, 4)]);
    let coordinator = cluster.await_balance(1, "__consumer_offsets", 3)[0];
    let http = cluster.node(coordinator % 3 + 1).http();
    let describe = || http.send(&format!("GET /api/groups/{GROUP}"), &[], "");
    let generation = || {
        let (_, group) = wait_until("the group", describe, |(status, _)| *status == 200);
        serde_json::from_str::<serde_json::Value>(&group).unwrap()["generation"].take()
    };
    let before = (final_callbacks(&members), generation());

    cluster.node(coordinator).kill();
    group.assert_delivers(&members);
    let after = generation();
    assert_eq!((final_callbacks(&members), after), before);
}

#[test]
fn a_rolling_restart_reaches_no_application() {
    let mut cluster = Broker::builder().topic(TOPIC, 6).topic("steady", 3).start_cluster();
    let (bootstrap, is_over) = (cluster.bootstrap(), AtomicBool::new(false));
    let group = Group::at(&bootstrap, Protocol::Cooperative);
    let members = group.join_many(CLIENTS, 2, &[("auto.commit.interval.ms", "100")]);
    group.settle(&members, &[(TOPIC, 6)]);
    let before = final_callbacks(&members);

    let write = || {
        let producer = Producer::at(&bootstrap, &[("enable.idempotence", "true")]);
        let numbers = (0..).take_while(|_| !is_over.load(Relaxed));
        numbers
            .map(|n| producer.send_values("steady", n % 3, &[n.to_string()]).len())
            .sum::<usize>()
    };
    let written = thread::scope(|scope| {
        let writer = scope.spawn(write);
        let rolled = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for id in 1..=3 {
                cluster.node(id).stop();
                group.assert_delivers(&members);
                cluster.node(id).restart();
                // The manual's rolling restart waits for this, as clients reconnect only to a leader.
                cluster.await_balance(id, "steady", 3);
            }
        }));
        is_over.store(true, Relaxed);
        rolled.map(|()| writer.join().unwrap()).unwrap()
    });

    let mut stored = Vec::from_iter(
        values(&Admin::at(&bootstrap).read_all("steady"))
            .iter()
            .map(|it| it.parse::<usize>().unwrap()),
    );
    stored.sort_unstable();
    assert_eq!(stored, Vec::from_iter(0..written));
    assert_eq!(final_callbacks(&members), before);
    // librdkafka reports a lost connection as an error, although it calls that informational.
    let errors = members.iter().flat_map(|member| member.error_messages());
    assert_eq!(Vec::from_iter(errors.filter(|it| !it.contains("BrokerTransportFailure"))), [""; 0]);
}
