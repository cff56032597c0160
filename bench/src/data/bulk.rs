//! Produces batches as fast as the broker takes them, and then fetches them.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use clattering_test_support::AsyncConnection;
use tokio::time::{Instant, sleep, sleep_until};

use super::load::{self, IN_FLIGHT, Payload, Shape};
use super::{Cost, GIGABYTE, SAMPLES, both_ways, prime_memory, sample};
use crate::broker::{Broker, Subject};
use crate::samples::{MEGABYTE, Metric, Samples};
use crate::turns::Turn;

const READERS: usize = 4;
pub(super) const COPY_SAMPLES: usize = 11;

/// The traffic of one pass.
struct Plan {
    payload: Payload,
    partitions: usize,
    producers: Vec<AsyncConnection>,
    batches_per_partition: usize,
    /// The offset at which the next pass begins in each partition.
    end: i64,
}

impl Plan {
    /// `bytes` counts the records' values before compression.
    async fn new(
        broker: &Broker,
        shape: Shape,
        batch_bytes: usize,
        bytes: usize,
        partitions: usize,
        producers: usize,
    ) -> Result<Self> {
        Ok(Self {
            payload: Payload::new(shape, batch_bytes / shape.record_bytes)?,
            partitions,
            producers: load::connect(&broker.address, producers).await?,
            batches_per_partition: bytes / batch_bytes / partitions,
            end: 0,
        })
    }

    /// Returns the cost of the produces, and the cost of the fetches.
    async fn run(&mut self, broker: &mut Broker) -> Result<(Cost, Cost)> {
        let topics = broker.topics(self.partitions).await?;
        let (requests, batches) =
            (self.payload.requests(&topics)?, self.batches_per_partition * self.partitions);
        prime_memory(batches * self.payload.bytes.len())?;
        let produce = Cost::of(broker, async {
            load::produce(&mut self.producers, &requests, batches, IN_FLIGHT).await?;
            Ok(batches as i64 * self.payload.records)
        })
        .await?;
        let offsets = self.end..self.end + self.batches_per_partition as i64 * self.payload.records;
        self.end = offsets.end;
        let fetch = load::consume(
            &broker.address,
            &topics,
            &self.payload,
            offsets,
            READERS.min(self.partitions),
        );
        Ok((produce, Cost::of(broker, fetch).await?))
    }

    async fn clear(&mut self, broker: &mut Broker) -> Result<()> {
        self.end = 0;
        let topics = broker.topics(self.partitions).await?;
        broker.remove(topics).await
    }
}

pub async fn store_and_serve(turn: &mut Turn<'_>) -> Result<Samples> {
    let mut broker = Broker::fresh(turn.subject)?;
    let mut plan = Plan::new(&broker, Shape::LARGE, 1_000_000, GIGABYTE, 1, 1).await?;
    sample(turn, &mut broker, 7, COPY_SAMPLES, async |broker| {
        let (produce, fetch) = plan.run(broker).await?;
        plan.clear(broker).await?;
        Ok(vec![(Metric::Cpu, (produce.cpu_seconds + fetch.cpu_seconds) * 1e3), peak(broker)?])
    })
    .await
}

pub async fn throughput(turn: &mut Turn<'_>, shape: Shape) -> Result<Samples> {
    let mut broker = Broker::fresh(turn.subject)?;
    let mut plan = Plan::new(&broker, shape, 64_000, GIGABYTE, 4, 4).await?;
    sample(turn, &mut broker, 5, SAMPLES, async |broker| {
        let (produce, fetch) = plan.run(broker).await?;
        plan.clear(broker).await?;
        Ok(both_ways(&produce, &fetch))
    })
    .await
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Growth {
    Partitions(usize),
    Connections(usize),
    Gigabytes(usize),
}

impl Growth {
    pub const PAIRS: [(Self, Self); 3] = [
        (Self::Partitions(1000), Self::Partitions(10_000)),
        (Self::Connections(500), Self::Connections(5000)),
        (Self::Gigabytes(1), Self::Gigabytes(10)),
    ];
}

impl fmt::Display for Growth {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Partitions(count) => write!(formatter, "{count} partitions"),
            Self::Connections(count) => write!(formatter, "{count} connections"),
            Self::Gigabytes(count) => write!(formatter, "{count} GB stored"),
        }
    }
}

/// Sends the same traffic at each size, in batches as large as Java's producer makes by default. A
/// partition gets the same amount between two reads, however many partitions there are.
pub async fn grown(turn: &mut Turn<'_>, growth: Growth) -> Result<Samples> {
    const BATCH_BYTES: usize = 16_000;
    const SAMPLE_BYTES: usize = 320_000_000;
    let mut broker = Broker::fresh(turn.subject)?;
    let (partitions, producers, stored, pass_bytes) = match growth {
        Growth::Partitions(count) => (count, 4, 0, count * 2 * BATCH_BYTES),
        Growth::Connections(count) => (4, count, 0, SAMPLE_BYTES),
        Growth::Gigabytes(count) => (4, 4, count * GIGABYTE, SAMPLE_BYTES),
    };
    let mut plan =
        Plan::new(&broker, Shape::LARGE, BATCH_BYTES, pass_bytes, partitions, producers).await?;
    for _ in 0..stored.div_ceil(pass_bytes) {
        plan.run(&mut broker).await?;
    }
    sample(turn, &mut broker, 0, SAMPLES, async |broker| {
        // This sync keeps a sample from sharing the machine with the write-back of earlier ones.
        rustix::fs::sync();
        let (mut cpu, passes) = (0.0, SAMPLE_BYTES / pass_bytes);
        for _ in 0..passes {
            let (produce, fetch) = plan.run(broker).await?;
            cpu += produce.cpu_nanoseconds_per_record() + fetch.cpu_nanoseconds_per_record();
        }
        Ok(vec![(Metric::CpuPerRecord, cpu / passes as f64), peak(broker)?])
    })
    .await
}

/// Compares the memory of an idle broker before a load, and a minute after the load has ended. The
/// load leaves no state behind.
pub async fn memory_after_load(subject: Subject) -> Result<Samples> {
    const BROKERS: usize = 3;
    const CONNECTIONS: usize = 2000;
    const PAUSE: Duration = Duration::from_secs(60);
    let resident = |broker: &Broker| anyhow::Ok(broker.resident_bytes()? as f64 / MEGABYTE);
    let (mut samples, mut loaded) = (Samples::new(), Vec::new());
    for _ in 0..BROKERS {
        let mut broker = Broker::fresh(subject)?;
        // The idle figure includes the code that serves.
        sleep(Duration::from_secs(1)).await;
        let mut first = Plan::new(&broker, Shape::LARGE, 1000, 1000, 1, 1).await?;
        first.run(&mut broker).await?;
        samples.push((Metric::Memory, resident(&broker)?));
        for (batch_bytes, producers) in [(16_000, CONNECTIONS), (1_000_000, 50)] {
            let mut plan =
                Plan::new(&broker, Shape::LARGE, batch_bytes, GIGABYTE / 2, 100, producers).await?;
            plan.run(&mut broker).await?;
            plan.clear(&mut broker).await?;
        }
        eprintln!("    the peak was {:.0} MB", peak(&broker)?.1);
        loaded.push((broker, Instant::now()));
    }
    for (broker, end) in &loaded {
        sleep_until(*end + PAUSE).await;
        samples.push((Metric::MemoryAfterLoad, resident(broker)?));
    }
    Ok(samples)
}

fn peak(broker: &Broker) -> Result<(Metric, f64)> {
    Ok((Metric::Memory, broker.peak_bytes()? as f64 / MEGABYTE))
}
