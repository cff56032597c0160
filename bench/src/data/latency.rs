//! Measures the time from when a batch is due until a consumer has it. The schedule does not wait
//! for the broker, so a stall counts for every batch that falls due meanwhile.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, anyhow};
use clattering_test_support::AsyncConnection;
use tokio::time::timeout;

use super::load::{self, IN_FLIGHT, Payload, Reader, Shape};
use super::{Cost, SAMPLES, SHORT_SAMPLES, prime_memory, sample};
use crate::admin::{self, TIMEOUT};
use crate::broker::{Broker, SCRATCH, Subject};
use crate::samples::{Metric, Samples};
use crate::statistics::{median, sorted};
use crate::turns::Turn;

/// This makes a batch of about 16 KB, as Java's producer does.
const RECORDS_PER_BATCH: usize = 16;
const TOP_RATE_BATCHES: usize = 40_000;
const TOP_RATE_WARM_UP_PASSES: usize = 10;
const WARM_UP_PASSES: usize = 5;
const PASS_TIME: Duration = Duration::from_secs(1);
/// The records of a larger pass are removed, so that no later pass shares the disk with their write-back.
const MAX_KEPT_BYTES: usize = 1 << 20;
const LIGHT_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// Batches of 16 KB come at half of Kafka's highest rate.
    HalfOfKafka,
    /// One record of 100 bytes comes each millisecond.
    Light,
}

impl fmt::Display for Pace {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::HalfOfKafka => "half of Kafka's top rate",
            Self::Light => "a record each ms",
        })
    }
}

/// When the batches of one pass are due.
#[derive(Clone, Copy)]
struct Schedule {
    start: Instant,
    interval: Duration,
}

impl Schedule {
    fn begin(interval: Duration) -> Self {
        Self { start: Instant::now() + Duration::from_millis(10), interval }
    }

    fn due(self, batch: usize) -> Instant {
        self.start + self.interval * batch as u32
    }

    /// This blocks the thread, as tokio's timers go by whole milliseconds.
    fn sleep_until_due(self, batch: usize) {
        thread::sleep(self.due(batch).saturating_duration_since(Instant::now()));
    }
}

pub async fn latency(turn: &mut Turn<'_>, pace: Pace) -> Result<Samples> {
    let mut broker = match turn.subject {
        Subject::BareSync => None,
        subject => Some(Broker::fresh(subject)?),
    };
    let (payload, interval) = match pace {
        Pace::Light => (Payload::new(Shape::SMALL, 1)?, LIGHT_INTERVAL),
        Pace::HalfOfKafka => {
            let payload = Payload::new(Shape::LARGE, RECORDS_PER_BATCH)?;
            let known = &mut turn.shared().kafka_top_rate;
            if let Some(kafka) = broker.as_mut().filter(|it| it.subject == Subject::Kafka) {
                *known = Some(top_rate(kafka, &payload).await?);
            }
            let rate = known.context("Kafka's top rate is unknown")? / 2.0;
            (payload, Duration::from_secs_f64(RECORDS_PER_BATCH as f64 / rate))
        }
    };
    if let Some(kafka) = broker.as_mut().filter(|it| it.subject.is_kafka() && pace == Pace::Light) {
        // So few requests would leave much of Kafka's code uncompiled.
        for _ in 0..TOP_RATE_WARM_UP_PASSES {
            saturate(kafka, &payload).await?;
        }
    }
    let batches = PASS_TIME.div_duration_f64(interval) as usize;
    sample(turn, &mut broker, WARM_UP_PASSES, SHORT_SAMPLES, async |broker| {
        prime_memory(batches * payload.bytes.len())?;
        let mut delays = match broker {
            Some(broker) => {
                timeout(TIMEOUT, deliver(broker, &payload, batches, interval)).await??
            }
            None => write_and_sync(&payload, batches, interval)?,
        };
        delays.sort();
        let percentile = |nth: usize| delays[delays.len() * nth / 100].as_secs_f64() * 1e3;
        Ok(vec![(Metric::P50, percentile(50)), (Metric::P99, percentile(99))])
    })
    .await
}

async fn top_rate(broker: &mut Broker, payload: &Payload) -> Result<f64> {
    let mut rates = Vec::new();
    for _ in 0..TOP_RATE_WARM_UP_PASSES + SAMPLES {
        rates.push(saturate(broker, payload).await?);
    }
    let rate = median(&sorted(rates.drain(TOP_RATE_WARM_UP_PASSES..)));
    eprintln!("    Kafka's top rate: {rate:.0} records/s");
    Ok(rate)
}

/// Returns the records that were produced and consumed in a second.
async fn saturate(broker: &mut Broker, payload: &Payload) -> Result<f64> {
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
    Ok(cost.records / cost.seconds)
}

/// Returns each batch's delay until a consumer has it.
async fn deliver(
    broker: &mut Broker,
    payload: &Payload,
    batches: usize,
    interval: Duration,
) -> Result<Vec<Duration>> {
    let topics = broker.topics(1).await?;
    let request = payload.request(&topics.names[0], 0)?;
    let mut consumer = AsyncConnection::open(&broker.address).await?;
    let first = admin::records_stored(&broker.address, &topics).await?;
    let mut reader = Reader::new(&topics.names[0], &[0], first);
    // The first batch makes the partition's files, which is no part of steady traffic.
    consumer.send(&request).await?;
    load::acknowledged(&consumer.receive(&request).await?)?;
    reader.fetch(&mut consumer, payload).await?;

    let mut socket = TcpStream::connect(&broker.address)?;
    let replies = socket.try_clone()?;
    socket.set_nodelay(true)?;
    let (schedule, bytes) = (Schedule::begin(interval), request.bytes.clone());
    let producer = thread::spawn(move || {
        (0..batches).try_for_each(|batch| {
            schedule.sleep_until_due(batch);
            socket.write_all(&bytes)
        })
    });
    let acknowledgements =
        thread::spawn(move || request.check_replies(replies, batches as u32, load::acknowledged));
    let mut delays = Vec::with_capacity(batches);
    while delays.len() < batches {
        reader.fetch(&mut consumer, payload).await?;
        let (now, position) = (Instant::now(), reader.positions().sum::<i64>());
        let read = (position - first) / payload.records - 1;
        delays.extend((delays.len()..read as usize).map(|batch| now - schedule.due(batch)));
    }
    producer.join().map_err(|_| anyhow!("the producer failed"))??;
    acknowledgements.join().map_err(|_| anyhow!("the producer failed"))??;
    if batches * payload.bytes.len() > MAX_KEPT_BYTES {
        broker.remove(topics).await?;
    }
    Ok(delays)
}

/// Appends all the batches that are due to a file, and syncs it, over and over. Returns each batch's
/// delay until the end of its sync.
fn write_and_sync(payload: &Payload, batches: usize, interval: Duration) -> Result<Vec<Duration>> {
    let mut file = tempfile::NamedTempFile::new_in(SCRATCH)?;
    file.as_file().sync_all()?;
    let (schedule, mut delays) = (Schedule::begin(interval), Vec::with_capacity(batches));
    while delays.len() < batches {
        schedule.sleep_until_due(delays.len());
        let now = Instant::now();
        let due = Vec::from_iter(
            (delays.len()..batches).map(|batch| schedule.due(batch)).take_while(|at| *at <= now),
        );
        due.iter().try_for_each(|_| file.write_all(&payload.bytes))?;
        file.as_file().sync_data()?;
        let synced = Instant::now();
        delays.extend(due.into_iter().map(|at| synced - at));
    }
    Ok(delays)
}
