//! A share group's progress survives the death of a leader, and a single broker's move into a cluster.

use clattering_protocol::ErrorCode;
use clattering_test_support::Connection;
use clattering_test_support::share_worker::{ACCEPT, Acquired, RELEASE, ShareWorker};
use clattering_tests::{Broker, Cluster, Process, clattering, free_address, peer, wait_until};

const PARTITIONS: i32 = 6;
const UNFINISHED: [Acquired; 3] = [(1, 1, 1), (3, 3, 2), (4, 4, 1)];

/// Leaves `UNFINISHED` of five records. Its worker holds two of them for as long as it lives.
fn work(leader: &Broker, partition: i32) -> ShareWorker {
    let mut worker =
        ShareWorker::new(leader.address(), &format!("old-{partition}"), "t", partition);
    let has_started = || {
        worker.send_fetch(0);
        worker.receive_fetch().responses.iter().all(|it| it.partitions[0].error_code == 0)
    };
    wait_until("a start offset", has_started, |has_started| *has_started);
    assert_eq!(Connection::open(leader.address()).append("t", partition, &["v"; 5]).error_code, 0);
    assert_eq!(worker.await_records(), [(0, 4, 1)]);
    for (offset, kind) in [(0, ACCEPT), (2, ACCEPT), (3, RELEASE)] {
        worker.acknowledge(offset, offset, kind);
    }
    worker
}

/// Asks node `asked`, and follows the hints in the replies until it finds the leader.
fn fetch_from_the_leader(cluster: &mut Cluster, asked: i32, partition: i32) -> Vec<Acquired> {
    let (mut address, member) =
        (cluster.node(asked).address().to_owned(), format!("new-{partition}"));
    let live = address.clone();
    let fetch = || {
        let mut worker = ShareWorker::new(
            std::mem::replace(&mut address, live.clone()),
            &member,
            "t",
            partition,
        );
        worker.send_fetch(1000);
        let reply = worker.receive_fetch();
        let data = &reply.responses[0].partitions[0];
        if let Some(leader) = reply.node_endpoints.first() {
            assert_eq!(data.error_code, ErrorCode::NotLeaderOrFollower.code());
            assert_eq!(data.current_leader.leader_id, leader.node_id.0);
            let hinted = format!("{}:{}", leader.host, leader.port);
            address = Connection::try_open(&hinted).map_or(live.clone(), |_| hinted);
        }
        let acquired = data.acquired_records.iter();
        Vec::from_iter(acquired.map(|it| (it.first_offset, it.last_offset, it.delivery_count)))
    };
    wait_until("the records", fetch, |acquired| !acquired.is_empty())
}

#[test]
fn only_the_unfinished_records_come_back_after_the_leader_is_killed() {
    let mut cluster = Broker::builder().topic("t", PARTITIONS).start_cluster();
    let leaders = cluster.await_balance(1, "t", 3);
    let led = Vec::from_iter((0..PARTITIONS).filter(|it| leaders[*it as usize] == 1));
    assert!(!led.is_empty());
    let _workers = Vec::from_iter(led.iter().map(|partition| work(cluster.node(1), *partition)));
    cluster.node(1).kill();
    for partition in led {
        assert_eq!(fetch_from_the_leader(&mut cluster, 2, partition), UNFINISHED);
    }
}

#[test]
fn a_seeded_cluster_has_the_share_state_of_its_broker_in_every_shard() {
    let mut seed = Broker::builder().durable().topic("t", PARTITIONS).start();
    let _workers = Vec::from_iter((0..PARTITIONS).map(|partition| work(&seed, partition)));
    seed.kill();
    let peers = Vec::from_iter((1..=3).map(peer));
    seed.reconfigure(|it| it.node(1, &peers));
    let mut command = clattering();
    command.args(["cluster", "seed", "--data-dir"]).arg(seed.data_dir());
    assert!(Process::spawn("the seeding", &mut command).wait().success());
    seed.respawn();
    let others = (2..=3).map(|id| Broker::builder().node(id, &peers).spawn(&free_address()));
    let mut cluster = Cluster::once_ready([seed].into_iter().chain(others).collect(), peers);
    cluster.node(1).kill();
    for partition in 0..PARTITIONS {
        assert_eq!(fetch_from_the_leader(&mut cluster, 2, partition), UNFINISHED);
    }
}
