//! The command line and HTTP show the whole cluster from any node.

use clattering_records::TopicId;
use clattering_tests::{Admin, Broker, Cli, Member, Process, clattering, wait_for, wait_until};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};

#[test]
fn every_node_tells_of_every_group() {
    let cluster = Broker::builder().topic("t", 3).arg("--faults").start_cluster();
    let (bootstrap, groups) = (cluster.bootstrap(), ["a", "b", "c"]);
    cluster.nodes[0].cli().feed("produce t --partition 0", "one\ntwo\n");
    let admin = Admin::at(&bootstrap);
    groups.iter().for_each(|group| admin.commit(group, "t", 1));
    let _member = Member::builder(&bootstrap, "busy").subscribe(&["t"]);
    admin.wait_for_stable("busy", 1);

    for node in &cluster.nodes {
        let (http, cli) = (node.http(), node.cli());
        let listed = http.json("GET /api/groups", "");
        assert_eq!(
            Vec::from_iter(listed["groups"].as_array().unwrap().iter().map(|it| &it["group"])),
            ["a", "b", "busy", "c"]
        );
        for group in groups {
            let lag = format!(
                r#"kafka_consumergroup_lag{{consumergroup="{group}",partition="0",topic="t"}} 1"#
            );
            wait_until(
                &lag,
                || http.send("GET /metrics", &[], "").1,
                |metrics| metrics.contains(&lag),
            );
        }
        assert!(http.send("GET /metrics", &[], "").1.contains("\nkafka_brokers 3\n"));
        assert!(cli.run("groups why busy").concat().contains("joined"));
        assert_eq!(cli.json("groups list")["groups"].as_array().unwrap().len(), 4);
        assert_eq!(cli.json("cluster nodes")["nodes"][2]["address"], cluster.nodes[2].address());
        assert_eq!(http.send("GET /api/groups/nobody", &[], "").0, 404);
        http.json("POST /api/groups/busy/force-rebalance", "");
    }
}

#[test]
fn the_metrics_count_the_syncs_of_the_raft_logs_and_show_each_replicas_lag() {
    let cluster = Broker::builder().topic("t", 1).start_cluster();
    let scrape = || {
        String::from_iter(cluster.nodes.iter().map(|it| it.http().send("GET /metrics", &[], "").1))
    };
    let syncs = || -> u64 {
        let (metrics, name) = (scrape(), "clattering_disk_sync_duration_seconds_count ");
        metrics.lines().filter_map(|line| line.strip_prefix(name)?.parse::<u64>().ok()).sum()
    };
    let before = syncs();
    (0..10).for_each(|_| _ = cluster.nodes[0].cli().feed("produce t", "v\n"));
    // A majority has synced each write.
    assert!(syncs() >= before + 20, "{before} syncs before, and {} after", syncs());
    for node in 1..=3 {
        let line = format!("\nclattering_replica_lag_entries{{node=\"{node}\",shard=\"1\"}} 0\n");
        wait_until(&line, scrape, |metrics| metrics.matches(&line).count() == 1);
    }
}

/// librdkafka ignores a leader whose epoch is lower than one that it has seen under that name.
#[test]
fn a_topic_that_is_created_again_stays_in_its_shards() {
    let broker = Broker::builder().start();
    let ids = [(); 2].map(|()| {
        broker.cli().run("topics create t");
        let id = broker.cli().json("topics describe t")["id"].take();
        broker.cli().run("topics delete t");
        TopicId::parse(id.as_str().unwrap()).unwrap().0.as_u128()
    });
    assert!(ids[0] != ids[1] && ids[0] as u32 == ids[1] as u32, "{ids:x?}");
}

#[test]
fn a_local_cluster_outlives_one_of_its_processes_and_ends_with_its_parent() {
    let (mut command, scratch) = (clattering(), tempfile::TempDir::new().unwrap());
    command.args(
        "cluster --brokers 3 --ephemeral --listen 127.0.0.1:0 --http off --topic t:3".split(' '),
    );
    let mut parent = Process::spawn("the cluster", command.env("TMPDIR", scratch.path()));
    let ready = parent.wait_for_line("ready ");
    let list = |key| {
        Vec::from_iter(ready.split(' ').find_map(|it| it.strip_prefix(key)).unwrap().split(','))
    };
    let pids =
        Vec::from_iter(list("pids=").iter().map(|it| Pid::from_raw(it.parse().unwrap()).unwrap()));
    assert_eq!(list("bootstrap="), list("brokers=")[..1]);

    let mut producer = Cli(list("brokers=").join(",")).spawn("produce t");
    let consumer = Cli(list("bootstrap=")[0].into()).spawn("consume t --from-beginning");
    producer.send_line("before");
    consumer.wait_for_line("before");
    kill_process(pids[0], Signal::KILL).unwrap();
    producer.send_line("after");
    consumer.wait_for_line("after");

    assert!(parent.terminate().success());
    wait_for("the nodes to end", || pids.iter().any(|pid| test_kill_process(*pid).is_ok()), false);
}
