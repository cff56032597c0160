//! Kafka's own tools against a cluster.

use std::collections::BTreeSet;

use clattering_tests::{Admin, Broker, Producer, Tool, wait_for};

#[test]
fn a_replicated_topic_has_three_leaders_and_console_consumers_go_on_as_each_broker_is_killed() {
    let mut cluster = Broker::builder().start_cluster();
    let create = "topics --create --topic orders --partitions 3 --replication-factor 3";
    Tool::against(cluster.node(2), create).run();
    cluster.await_balance(3, "orders", 3);
    let described = Tool::against(cluster.node(3), "topics --describe --topic orders").run();
    let field = |line: &String, name| {
        line.split('\t').find_map(|it| it.strip_prefix(name)).unwrap().to_owned()
    };
    assert_eq!(field(&described[0], "ReplicationFactor: "), "3");
    let leaders = BTreeSet::from_iter(described[1..].iter().map(|line| field(line, "Leader: ")));
    assert_eq!(Vec::from_iter(leaders), ["1", "2", "3"]);
    for line in &described[1..] {
        assert_eq!(
            BTreeSet::from_iter(field(line, "Isr: ").split(',')),
            ["1", "2", "3"].into(),
            "{line}"
        );
    }

    let (bootstrap, consumer) =
        (cluster.bootstrap(), "console-consumer --topic orders --group g --from-beginning");
    let spawn = |tool: &str| Tool::new(&format!("{tool} --bootstrap-server {bootstrap}")).spawn();
    let (consumers, mut producer) =
        ([consumer; 3].map(spawn), spawn("console-producer --topic orders"));
    Admin::at(&bootstrap).wait_for_stable("g", 3);
    let printed = || {
        let mut lines = Vec::from_iter(consumers.iter().flat_map(|it| it.stdout()));
        lines.sort();
        lines
    };
    let (mut sent, filler) =
        (Vec::new(), Producer::at(&bootstrap, &[("enable.idempotence", "true")]));
    for id in 1..=3 {
        cluster.node(id).kill();
        for partition in 0..3 {
            sent.push(format!("{id} is down, {partition}"));
            filler.send_values("orders", partition, &sent[sent.len() - 1..]);
        }
        producer.send_line(sent.push_mut(format!("{id} is down, typed")));
        wait_for("what the consumers print", printed, sent.clone());
        cluster.node(id).restart();
    }
    assert!(consumers.iter().all(|it| it.stdout().len() >= 3));
}
