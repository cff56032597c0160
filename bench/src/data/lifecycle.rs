//! A broker's start, its idling, and its restart after a kill.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clattering_test_support::AsyncConnection;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, TopicName};
use tokio::time::{sleep, timeout};

use super::load::{self, IN_FLIGHT, Payload, Shape};
use super::{GIGABYTE, SAMPLES};
use crate::admin::{self, TIMEOUT};
use crate::broker::{Broker, Subject};
use crate::samples::{MEGABYTE, Metric, Samples};

/// The pause is far below a client's backoff, so that it adds little to Kafka's time.
const RETRY_PAUSE: Duration = Duration::from_millis(2);

/// Measures the time to the first produce. A Metadata request creates the topic, as it does for a
/// real client.
pub async fn first_produce(subject: Subject) -> Result<Samples> {
    let topic = MetadataRequestTopic::default().with_name(Some(TopicName("first".into())));
    let metadata = MetadataRequest::default().with_topics(Some(vec![topic]));
    let produce = Payload::new(Shape::SMALL, 1)?.request("first", 0)?;
    let mut samples = Samples::new();
    for _ in 0..SAMPLES {
        let broker = Broker::fresh(subject)?;
        let mut connection = AsyncConnection::open(&broker.address).await?;
        loop {
            connection.call(12, &metadata).await?;
            connection.send(&produce).await?;
            match load::acknowledged(&timeout(TIMEOUT, connection.receive(&produce)).await??) {
                Err(_) if broker.started.elapsed() < TIMEOUT => sleep(RETRY_PAUSE).await,
                outcome => break outcome?,
            }
        }
        samples.push((Metric::FirstProduce, broker.started.elapsed().as_secs_f64() * 1e3));
        sleep(Duration::from_secs(1)).await;
        // Clattering has unmapped its code by now. The figure must include the code that serves.
        connection.call(12, &metadata).await?;
        connection.send(&produce).await?;
        load::acknowledged(&timeout(TIMEOUT, connection.receive(&produce)).await??)?;
        samples.push((Metric::Memory, broker.resident_bytes()? as f64 / MEGABYTE));
    }
    Ok(samples)
}

/// Measures an idle broker after every partition has been written. The samples together span the
/// first retention check.
pub async fn idle(subject: Subject) -> Result<Samples> {
    const PARTITIONS: usize = 10_000;
    /// The cleaner wakes once in this time.
    const SPAN: Duration = Duration::from_secs(15);
    let mut broker = Broker::fresh(subject)?;
    let topics = broker.topics(PARTITIONS).await?;
    load::fill(&broker.address, &topics, 1).await?;
    let mut samples = Samples::new();
    for _ in 0..SAMPLES {
        let before = broker.cpu_time()?;
        sleep(SPAN).await;
        samples
            .push((Metric::IdleCpu, (broker.cpu_time()? - before).div_duration_f64(SPAN) * 100.0));
    }
    Ok(samples)
}

/// The kill follows the last acknowledgement at once. Each sample writes the data anew, since a
/// recovery leaves less for the next one to do.
pub async fn restart(subject: Subject) -> Result<Samples> {
    const PARTITIONS: usize = 1000;
    const RECORDS_PER_BATCH: usize = 250;
    const BATCHES: usize = 10 * GIGABYTE / RECORDS_PER_BATCH / Shape::LARGE.record_bytes;
    let payload = Payload::new(Shape::LARGE, RECORDS_PER_BATCH)?;
    let records = (BATCHES * RECORDS_PER_BATCH) as i64;
    let mut samples = Samples::new();
    for _ in 0..3 {
        let mut broker = Broker::fresh(subject)?;
        let topics = broker.topics(PARTITIONS).await?;
        load::produce(
            &mut load::connect(&broker.address, 4).await?,
            &payload.requests(&topics)?,
            BATCHES,
            IN_FLIGHT,
        )
        .await?;
        let broker = broker.kill_and_restart()?;
        let deadline = Instant::now() + TIMEOUT;
        while admin::records_stored(&broker.address, &topics).await.ok() != Some(records) {
            ensure!(Instant::now() < deadline, "records are missing after the restart");
            sleep(RETRY_PAUSE).await;
        }
        samples.push((Metric::RestartTime, broker.started.elapsed().as_secs_f64()));
        load::consume(&broker.address, &topics, &payload, 0..records / PARTITIONS as i64, 4)
            .await?;
    }
    Ok(samples)
}
