//! What 20,000 idle groups add to a scrape of the metrics, and to the deletion of a topic.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clattering_test_support::{AsyncConnection, Encoded};
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{GroupId, OffsetCommitRequest, OffsetFetchRequest};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::admin::{self, Topics};
use crate::broker::Broker;
use crate::data::{self, sample};
use crate::samples::{MEGABYTE, Metric, Samples};
use crate::turns::Turn;

pub const GROUPS: usize = 20_000;
const PARTITIONS: usize = 4;
/// Each partition has this many records, and the groups' commits are spread evenly over them.
const RECORDS: usize = 1000;
const COMMITS_IN_FLIGHT: usize = 500;
const SCRAPES: usize = 5;
const DELETIONS: usize = 15;
/// A broker has returned the memory of its earlier requests after this time.
const SETTLING: Duration = Duration::from_secs(20);
/// The work that follows a reply ends within this time.
const REST: Duration = Duration::from_millis(100);

/// Each scrape has a broker of its own, which has no freed memory of an earlier scrape to reuse.
pub async fn scrapes(turn: &mut Turn<'_>) -> Result<Samples> {
    let (mut brokers, mut samples) = (Vec::new(), Samples::new());
    for _ in 0..SCRAPES {
        brokers.push(with_groups(turn, GROUPS).await?);
    }
    sleep(SETTLING).await;
    for broker in brokers {
        let (resident, cpu) = (broker.resident_bytes()?, broker.cpu_time()?);
        broker.reset_peak()?;
        let mut socket =
            TcpStream::connect(broker.http_address.as_ref().context("no HTTP")?).await?;
        socket.write_all(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n").await?;
        let mut reply = String::new();
        socket.read_to_string(&mut reply).await?;
        sleep(REST).await;
        samples.push((Metric::Cpu, (broker.cpu_time()? - cpu).as_secs_f64() * 1e3));
        samples.push((Metric::Memory, (broker.peak_bytes()? - resident) as f64 / MEGABYTE));
        for name in ["kafka_consumergroup_lag{", "clattering_consumergroup_lag_seconds{"] {
            let count = reply.lines().filter(|line| line.starts_with(name)).count();
            ensure!(count == GROUPS * PARTITIONS, "the scrape has {count} lines of {name}}}");
        }
    }
    Ok(samples)
}

/// Deletes a topic in which one group has committed, among `groups` that have not.
pub async fn topic_deletions(turn: &mut Turn<'_>, groups: usize) -> Result<Samples> {
    let mut broker = with_groups(turn, groups).await?;
    let mut connection = AsyncConnection::open(&broker.address).await?;
    sample(turn, &mut broker, 0, DELETIONS, async |broker| {
        let topics = admin::create_topics(&broker.address, 1).await?;
        let commit = commit("affected", &topics, 0);
        commit_all(&mut connection, std::slice::from_ref(&commit)).await?;
        sleep(REST).await;
        let (cpu, start) = (broker.cpu_time()?, Instant::now());
        admin::delete_topics(&broker.address, &topics).await?;
        let time = start.elapsed();
        sleep(REST).await;
        let cpu = broker.cpu_time()? - cpu;
        let fetch = OffsetFetchRequest::default().with_group_id(commit.group_id).with_topics(None);
        ensure!(connection.call(7, &fetch).await?.topics.is_empty(), "a commit has stayed");
        Ok(vec![
            (Metric::Cpu, cpu.as_secs_f64() * 1e3),
            (Metric::ReplyTime, time.as_secs_f64() * 1e3),
        ])
    })
    .await
}

async fn with_groups(turn: &Turn<'_>, groups: usize) -> Result<Broker> {
    let mut broker = Broker::fresh(turn.subject)?;
    let topics = broker.topics(PARTITIONS).await?;
    data::fill(&broker.address, &topics, RECORDS).await?;
    admin::await_coordinator(&broker.address, "any").await?;
    let commits = (0..groups).map(|it| commit(&format!("group-{it}"), &topics, it % RECORDS));
    let mut connection = AsyncConnection::open(&broker.address).await?;
    for commits in Vec::from_iter(commits).chunks(COMMITS_IN_FLIGHT) {
        commit_all(&mut connection, commits).await?;
    }
    Ok(broker)
}

fn commit(group: &str, topics: &Topics, offset: usize) -> OffsetCommitRequest {
    let partitions = (0..topics.partitions() as i32).map(|index| {
        OffsetCommitRequestPartition::default()
            .with_partition_index(index)
            .with_committed_offset(offset as i64)
    });
    let topic = OffsetCommitRequestTopic::default()
        .with_name(topics.names[0].clone())
        .with_partitions(partitions.collect());
    OffsetCommitRequest::default()
        .with_group_id(GroupId(group.to_owned().into()))
        .with_topics(vec![topic])
}

async fn commit_all(
    connection: &mut AsyncConnection,
    commits: &[OffsetCommitRequest],
) -> Result<()> {
    let requests: Vec<_> =
        commits.iter().map(|it| Encoded::new(8, it, 0)).collect::<Result<_>>()?;
    for request in &requests {
        connection.send(request).await?;
    }
    for request in &requests {
        let reply = connection.receive(request).await?;
        let mut results = reply.topics.iter().flat_map(|topic| &topic.partitions);
        results.try_for_each(|it| admin::check("OffsetCommit", it.error_code))?;
    }
    Ok(())
}
