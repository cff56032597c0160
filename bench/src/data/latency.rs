//! Measures the time from when a batch is due until a consumer has it. The schedule does not wait
//! for the broker, so a stall counts for every batch that falls due meanwhile.

use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use clattering_test_support::AsyncConnection;
use tokio::time::timeout;

use super::load::{self, IN_FLIGHT, Payload, Reader, Shape};
use super::{Cost, prime_memory, sample};
use crate::admin::TIMEOUT;
use crate::broker::{Broker, Subject};
use crate::samples::{Metric, Samples};

/// This makes a batch of about 16 KB, as Java's producer does.
const RECORDS_PER_BATCH: usize = 16;
const TOP_RATE_BATCHES: usize = 40_000;
const PASS_TIME: Duration = Duration::from_secs(2);

/// `top_rate` is Kafka's highest rate, in thousands of records a second. Kafka's own run measures
/// it.
pub async fn latency(subject: Subject, top_rate: Option<f64>) -> Result<Samples> {
    let mut broker = Broker::fresh(subject)?;
    let payload = Payload::new(Shape::LARGE, RECORDS_PER_BATCH)?;
    let mut samples = Samples::new();
    if subject == Subject::Kafka {
        samples = sample(&mut broker, 9, async |broker| saturate(broker, &payload).await).await?;
        samples.sort_by(|a, b| a.1.total_cmp(&b.1));
    }
    let top_rate = samples
        .get(samples.len() / 2)
        .map(|it| it.1)
        .or(top_rate)
        .context("Kafka's top rate is unknown")?;
    let interval = Duration::from_secs_f64(RECORDS_PER_BATCH as f64 / (top_rate * 1e3 / 2.0));
    samples.extend(
        sample(&mut broker, 2, async |broker| {
            timeout(TIMEOUT, pace(broker, &payload, interval)).await?
        })
        .await?,
    );
    Ok(samples)
}

async fn saturate(broker: &mut Broker, payload: &Payload) -> Result<Samples> {
    let topics = broker.topics(1).await?;
    let (requests, mut producer) =
        (payload.requests(&topics)?, load::connect(&broker.address, 1).await?);
    let offsets = 0..TOP_RATE_BATCHES as i64 * payload.records;
    prime_memory(TOP_RATE_BATCHES * payload.bytes.len())?;
    let cost = Cost::of(broker, async {
        let produce = load::produce(&mut producer, &requests, TOP_RATE_BATCHES, IN_FLIGHT);
        Ok(tokio::try_join!(produce, load::consume(&broker.address, &topics, payload, offsets, 1))?
            .1)
    })
    .await?;
    broker.remove(topics).await?;
    Ok(vec![(Metric::TopRate, cost.thousands_per_second())])
}

async fn pace(broker: &mut Broker, payload: &Payload, interval: Duration) -> Result<Samples> {
    let topics = broker.topics(1).await?;
    let (request, batches) =
        (payload.request(&topics.names[0], 0)?, PASS_TIME.div_duration_f64(interval) as u32);
    let mut consumer = AsyncConnection::open(&broker.address).await?;
    let mut reader = Reader::new(&topics.names[0], &[0], 0);
    // The first batch makes the partition's files, which is no part of steady traffic.
    consumer.send(&request).await?;
    load::acknowledged(&consumer.receive(&request).await?)?;
    reader.fetch(&mut consumer, payload).await?;

    prime_memory(batches as usize * payload.bytes.len())?;
    // A thread keeps the schedule, as tokio's timers go by whole milliseconds.
    let mut socket = TcpStream::connect(&broker.address)?;
    let replies = socket.try_clone()?;
    socket.set_nodelay(true)?;
    let (start, bytes) = (Instant::now() + Duration::from_millis(10), request.bytes.clone());
    let due = move |batch: u32| start + interval * batch;
    let producer = thread::spawn(move || {
        (0..batches).try_for_each(|batch| {
            thread::sleep(due(batch).saturating_duration_since(Instant::now()));
            socket.write_all(&bytes)
        })
    });
    let acknowledgements =
        thread::spawn(move || request.check_replies(replies, batches, load::acknowledged));
    let mut delays = Vec::with_capacity(batches as usize);
    while delays.len() < batches as usize {
        reader.fetch(&mut consumer, payload).await?;
        let (now, read) = (Instant::now(), reader.positions().sum::<i64>() / payload.records - 1);
        delays.extend((delays.len() as u32..read as u32).map(|batch| now - due(batch)));
    }
    producer.join().map_err(|_| anyhow!("the producer failed"))??;
    acknowledgements.join().map_err(|_| anyhow!("the producer failed"))??;
    broker.remove(topics).await?;
    delays.sort();
    Ok(vec![(Metric::P99, delays[delays.len() * 99 / 100].as_secs_f64() * 1e3)])
}
