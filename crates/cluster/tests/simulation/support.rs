//! Steps that the tests of single situations share.

use std::ops::ControlFlow;
use std::time::Duration;

use clattering_broker::Control;
use clattering_protocol::messages::create_topics_request::CreatableTopicConfig;
use clattering_records::{Offset, Record};
use fastrand::Rng;

use crate::client::Client;
use crate::requests::{batch, create_topic, produce, text};
use crate::world::{End, NODES, World, until};

/// This is the default of `cluster.lease.ms`.
pub const LEASE: Duration = Duration::from_millis(800);

pub async fn create(world: &World, topic: &str, partitions: i32) {
    let mut request = create_topic(topic, partitions);
    let keep_all = CreatableTopicConfig::default()
        .with_name(text("retention.ms"))
        .with_value(Some(text("-1")));
    request.topics[0].configs.push(keep_all);
    Client::new(world).write(5, &request, |it| it.topics[0].error_code).await;
}

/// Writes to partition 0, and returns once the record is acknowledged.
pub async fn write(world: &World, topic: &str, value: &str) {
    let request = produce(topic, 0, batch(&[value]));
    Client::new(world)
        .write(9, &request, |it| it.responses[0].partition_responses[0].error_code)
        .await;
}

/// Returns the values in a replica of partition 0.
pub fn values(replica: &Control, topic: &str) -> Vec<String> {
    let mut values = Vec::new();
    let take = |record: Record| {
        values.push(String::from_utf8(record.value.unwrap().to_vec()).unwrap());
        ControlFlow::Continue(())
    };
    replica.read(topic, 0, Offset(0), take).unwrap();
    values
}

pub async fn await_values(world: &World, topic: &str, expected: &[&str]) {
    let have_them = || world.controls().iter().filter(|it| values(it, topic) == expected).count();
    until("every replica to have the records", || have_them() == NODES.len()).await;
}

/// Waits until every partition has its preferred leader. Returns the leader of partition 0, and
/// then its two followers.
pub async fn await_balance(world: &World, topic: &str) -> [i32; 3] {
    world.await_whole().await;
    let partitions = |control: &Control| control.topic(topic).unwrap().partitions;
    let is_balanced = |control: &Control| {
        partitions(control).iter().all(|it| it.leadership.leader == Some(it.leadership.replicas[0]))
    };
    until("the preferred leaders", || world.controls().iter().all(is_balanced)).await;
    partitions(&world.controls()[0])[0].leadership.replicas[..].try_into().unwrap()
}

pub async fn end(world: &World, node: i32, end: End) {
    world.end(node, end, &mut Rng::with_seed(0)).await;
}

/// Returns both directions between `node` and each other node.
pub fn directions_around(node: i32) -> impl Iterator<Item = (i32, i32)> {
    NODES.into_iter().filter(move |it| *it != node).flat_map(move |it| [(it, node), (node, it)])
}
