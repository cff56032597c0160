//! The fetches of a lightweight member, on a connection of their own and with librdkafka's defaults.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use clattering_test_support::AsyncConnection;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use tokio::sync::watch;

use super::Group;
use crate::admin::check;

const MAX_WAIT_MS: i32 = 500;
const PARTITION_MAX_BYTES: i32 = 1 << 20;
const MAX_BYTES: i32 = 50 << 20;
/// A batch has its leader epoch, magic, CRC and attributes before its last offset delta.
const BYTES_BEFORE_DELTA: usize = 11;

/// The next offset to read in each partition. The members share it, in place of commits.
pub struct Positions(Vec<AtomicI64>);

impl Positions {
    pub fn new(partitions: usize) -> Self {
        Self((0..partitions).map(|_| AtomicI64::new(0)).collect())
    }

    pub fn records_read(&self) -> i64 {
        self.0.iter().map(|position| position.load(Relaxed)).sum()
    }

    /// Moves the position past `batches`, and skips those that the partition's former owner has
    /// read meanwhile.
    fn advance(&self, number: usize, mut batches: Bytes) -> Result<()> {
        let position = self.0.get(number).context("an unknown partition was fetched")?;
        while batches.has_remaining() {
            let (base, size) = (batches.try_get_i64()?, batches.try_get_u32()? as usize);
            ensure!((BYTES_BEFORE_DELTA..=batches.len()).contains(&size), "a batch is cut short");
            let delta = batches.split_to(size).split_off(BYTES_BEFORE_DELTA).try_get_i32()?;
            let expected = position.fetch_max(base + i64::from(delta) + 1, Relaxed);
            ensure!(base <= expected, "partition {number} went from {expected} to {base}");
        }
        Ok(())
    }
}

/// Reads whatever the member owns, until the member has left.
pub async fn run(
    group: Arc<Group>,
    address: String,
    mut owned: watch::Receiver<BTreeSet<usize>>,
) -> Result<()> {
    let mut connection = AsyncConnection::open(&address).await?;
    loop {
        let request = match owned.wait_for(|owned| !owned.is_empty()).await {
            Ok(owned) => request(&group, &owned),
            Err(_) => return Ok(()),
        };
        let reply = connection.call(16, &request).await?;
        check("Fetch", reply.error_code)?;
        for fetched in reply.responses {
            let topic = group.topics.ids.iter().position(|id| *id == fetched.topic_id);
            let topic = topic.context("an unknown topic was fetched")?;
            for data in fetched.partitions {
                check("Fetch", data.error_code)?;
                let number = group.topics.number(topic, data.partition_index);
                group.positions.advance(number, data.records.unwrap_or_default())?;
            }
        }
    }
}

fn request(group: &Group, owned: &BTreeSet<usize>) -> FetchRequest {
    let by_topic = group.topics.ids.iter().enumerate().map(|(topic, id)| {
        let partitions =
            group.topics.select(topic, owned.iter().copied()).into_iter().map(|index| {
                let position = &group.positions.0[group.topics.number(topic, index)];
                FetchPartition::default()
                    .with_partition(index)
                    .with_fetch_offset(position.load(Relaxed))
                    .with_partition_max_bytes(PARTITION_MAX_BYTES)
            });
        FetchTopic::default().with_topic_id(*id).with_partitions(partitions.collect())
    });
    FetchRequest::default()
        .with_max_wait_ms(MAX_WAIT_MS)
        .with_min_bytes(1)
        .with_max_bytes(MAX_BYTES)
        .with_isolation_level(1)
        .with_topics(by_topic.filter(|topic| !topic.partitions.is_empty()).collect())
}
