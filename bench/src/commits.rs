//! What offset commits leave behind: disk use, memory, and the time that a restart takes.

use std::time::Instant;

use anyhow::{Result, ensure};
use clattering_test_support::AsyncConnection;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{GroupId, OffsetCommitRequest, OffsetFetchRequest, TopicName};
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::admin;
use crate::broker::{Broker, SCRATCH};
use crate::samples::{MEGABYTE, Metric, Samples};

const GROUP: &str = "committers";
const PARTITIONS: usize = 100;
const SAMPLES: i64 = 10;
/// Each commit has a hundred partitions, so ten samples make a million offsets.
const COMMITS_PER_SAMPLE: i64 = 1000;

/// Commits the `nth` million offsets, counted from 1, to a broker that has had the earlier
/// millions.
pub async fn million(broker: &mut Broker, nth: i64) -> Result<Samples> {
    let topic = broker.topics(PARTITIONS).await?.names.remove(0);
    admin::await_coordinator(&broker.address, GROUP).await?;
    let mut samples = Samples::new();
    for sample in (nth - 1) * SAMPLES..nth * SAMPLES {
        let last = (sample + 1) * COMMITS_PER_SAMPLE;
        let mut committers = JoinSet::new();
        for partition in 0..PARTITIONS as i32 {
            committers.spawn(commit_up_to(broker.address.clone(), topic.clone(), partition, last));
        }
        committers.join_all().await.into_iter().collect::<Result<()>>()?;
        samples.push((Metric::Memory, broker.resident_bytes()? as f64 / MEGABYTE));

        let files = TempDir::with_prefix_in("restart-", SCRATCH)?;
        let disk_bytes = broker.copy_data(files.path())?;
        samples.push((Metric::Disk, disk_bytes as f64 / MEGABYTE));
        let start = Instant::now();
        let restarted = Broker::start(broker.subject, files.path())?;
        check_offsets(&restarted.address, last).await?;
        samples.push((Metric::RestartTime, start.elapsed().as_secs_f64()));
    }
    Ok(samples)
}

async fn commit_up_to(address: String, topic: TopicName, partition: i32, last: i64) -> Result<()> {
    let mut connection = AsyncConnection::open(&address).await?;
    for offset in last - COMMITS_PER_SAMPLE + 1..=last {
        let commit = OffsetCommitRequestPartition::default()
            .with_partition_index(partition)
            .with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default()
            .with_name(topic.clone())
            .with_partitions(vec![commit]);
        let request = OffsetCommitRequest::default()
            .with_group_id(GroupId(GROUP.into()))
            .with_topics(vec![topic]);
        for topic in connection.call(8, &request).await?.topics {
            topic
                .partitions
                .iter()
                .try_for_each(|it| admin::check("OffsetCommit", it.error_code))?;
        }
    }
    Ok(())
}

async fn check_offsets(address: &str, expected: i64) -> Result<()> {
    let fetch =
        OffsetFetchRequest::default().with_group_id(GroupId(GROUP.into())).with_topics(None);
    let reply = AsyncConnection::open(address).await?.call(7, &fetch).await?;
    admin::check("OffsetFetch", reply.error_code)?;
    let offsets = reply.topics.iter().flat_map(|topic| &topic.partitions);
    let kept = offsets.filter(|partition| partition.committed_offset == expected).count();
    ensure!(kept == PARTITIONS, "after a restart, only {kept} partitions have their last commit");
    Ok(())
}
