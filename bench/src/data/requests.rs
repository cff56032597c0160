//! Small requests from many connections, each of which keeps `window` of them in flight.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clattering_test_support::{AsyncConnection, Encoded};
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{GroupId, OffsetCommitRequest, OffsetFetchRequest, TopicName};
use tokio::task::JoinSet;

use super::load::{self, Payload, Shape};
use super::{Cost, SHORT_SAMPLES, prime_memory, sample};
use crate::admin;
use crate::broker::{Broker, Subject};
use crate::samples::{Metric, Samples};
use crate::turns::Turn;

pub(super) const COMMIT_VERSION: i16 = 8;
const CONNECTIONS: usize = 64;
const PASS_TIME: Duration = Duration::from_millis(400);
/// One pass writes less than this.
const PASS_BYTES: usize = 30 << 20;
const WARM_UP_PASSES: usize = 70;

/// Each connection writes to every partition in turn.
pub async fn small_produces(
    turn: &mut Turn<'_>,
    partitions: usize,
    window: usize,
) -> Result<Samples> {
    let (mut broker, stores) = (Broker::fresh(turn.subject)?, turn.subject != Subject::BareServer);
    let (topics, payload) = (broker.topics(partitions).await?, Payload::new(Shape::SMALL, 1)?);
    let (requests, mut written) = (payload.requests(&topics)?, 0);
    let produce = |first: usize, mut connection: AsyncConnection, end| {
        let requests = requests.clone();
        async move {
            let (mut count, start) = (0, first * requests.len() / CONNECTIONS);
            let turn = |number: usize| &requests[(start + number) % requests.len()];
            let mut answered = 0;
            // The loop ends only after a whole turn, so that every partition gets the same number
            // of records.
            while Instant::now() < end || count % requests.len() > 0 {
                connection.send(turn(count)).await?;
                count += 1;
                if count - answered == window {
                    load::acknowledged(&connection.receive(turn(answered)).await?)?;
                    answered += 1;
                }
            }
            for number in answered..count {
                load::acknowledged(&connection.receive(turn(number)).await?)?;
            }
            Ok(count as i64)
        }
    };
    let samples = sample(turn, &mut broker, WARM_UP_PASSES, SHORT_SAMPLES, async |broker| {
        let cost = pass(broker, produce).await?;
        written += cost.records as i64;
        Ok(figures(&cost))
    })
    .await?;
    if stores {
        load::consume(&broker.address, &topics, &payload, 0..written / partitions as i64, 1)
            .await?;
    }
    Ok(samples)
}

/// Each connection commits for a group of its own.
pub async fn small_commits(turn: &mut Turn<'_>, window: usize) -> Result<Samples> {
    let (mut broker, stores) = (Broker::fresh(turn.subject)?, turn.subject != Subject::BareServer);
    let topic = broker.topics(1).await?.names.remove(0);
    for number in (0..CONNECTIONS).filter(|_| stores) {
        admin::await_coordinator(&broker.address, &group(number)).await?;
    }
    let commit = |number, connection, end| {
        commit_until(end, window, connection, group(number), topic.clone(), stores)
    };
    sample(turn, &mut broker, WARM_UP_PASSES, SHORT_SAMPLES, async |broker| {
        Ok(figures(&pass(broker, commit).await?))
    })
    .await
}

fn group(number: usize) -> GroupId {
    GroupId(format!("group-{number}").into())
}

async fn commit_until(
    end: Instant,
    window: usize,
    mut connection: AsyncConnection,
    group: GroupId,
    topic: TopicName,
    stores: bool,
) -> Result<i64> {
    let topic = OffsetCommitRequestTopic::default()
        .with_name(topic)
        .with_partitions(vec![OffsetCommitRequestPartition::default()]);
    let mut request =
        OffsetCommitRequest::default().with_group_id(group.clone()).with_topics(vec![topic]);
    let (mut count, mut in_flight) = (0, VecDeque::new());
    loop {
        while in_flight.len() < window && Instant::now() < end {
            count += 1;
            request.topics[0].partitions[0].committed_offset = count;
            let request = Encoded::new(COMMIT_VERSION, &request, count as i32)?;
            connection.send(&request).await?;
            in_flight.push_back(request);
        }
        let Some(oldest) = in_flight.pop_front() else { break };
        let reply = connection.receive(&oldest).await?;
        let result = reply.topics.first().and_then(|topic| topic.partitions.first());
        admin::check("OffsetCommit", result.context("OffsetCommit gave no result")?.error_code)?;
    }
    if !stores {
        return Ok(count);
    }
    let reply = connection
        .call(7, &OffsetFetchRequest::default().with_group_id(group).with_topics(None))
        .await?;
    let stored = reply.topics.first().and_then(|topic| topic.partitions.first());
    ensure!(stored.is_some_and(|it| it.committed_offset == count), "the last commit is missing");
    Ok(count)
}

/// Runs a client on each connection until a deadline. Each client returns how many requests it
/// made.
async fn pass<F: Future<Output = Result<i64>> + Send + 'static>(
    broker: &Broker,
    client: impl Fn(usize, AsyncConnection, Instant) -> F,
) -> Result<Cost> {
    let connections = load::connect(&broker.address, CONNECTIONS).await?;
    prime_memory(PASS_BYTES)?;
    Cost::of(broker, async {
        let end = Instant::now() + PASS_TIME;
        let clients: JoinSet<_> = connections
            .into_iter()
            .enumerate()
            .map(|(number, it)| client(number, it, end))
            .collect();
        clients.join_all().await.into_iter().sum()
    })
    .await
}

fn figures(cost: &Cost) -> Samples {
    vec![
        (Metric::RequestRate, cost.thousands_per_second()),
        (Metric::CpuPerRecord, cost.cpu_nanoseconds_per_record()),
    ]
}
