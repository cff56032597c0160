//! Experiments on the path of records. Each starts its own broker.

mod bare_copy;
mod bare_server;
mod bulk;
mod cluster;
mod latency;
mod lifecycle;
mod load;
mod requests;
mod search;
mod share;
mod tools;

use std::io::Write;
use std::time::Instant;

use anyhow::Result;
use tokio::time::timeout;

pub use self::bare_copy::bare_copy;
pub use self::bare_server::serve_frames;
pub use self::bulk::{Growth, grown, memory_after_load, store_and_serve, throughput};
pub use self::cluster::{failover, idle_cluster, replicated_throughput};
pub use self::latency::{Pace, latency};
pub use self::lifecycle::{first_produce, idle, restart};
pub use self::load::{IN_FLIGHT, Shape, fill};
pub use self::requests::{small_commits, small_produces};
pub use self::search::search;
pub use self::share::share_group;
pub use self::tools::{Tool, with_tool};
use crate::admin::TIMEOUT;
use crate::broker::{Broker, SCRATCH};
use crate::samples::{Metric, Samples};
use crate::turns::Turn;

const SAMPLES: usize = 5;
/// An experiment whose passes take a second or less has this many samples.
const SHORT_SAMPLES: usize = 21;
const GIGABYTE: usize = 1_000_000_000;

/// The time and the CPU that it took to move some records.
struct Cost {
    records: f64,
    seconds: f64,
    cpu_seconds: f64,
}

impl Cost {
    /// `work` returns how many records it moved.
    async fn of(broker: &Broker, work: impl Future<Output = Result<i64>>) -> Result<Self> {
        let (cpu, start) = (broker.cpu_time()?, Instant::now());
        let records = timeout(TIMEOUT, work).await?? as f64;
        let seconds = start.elapsed().as_secs_f64();
        Ok(Self { records, seconds, cpu_seconds: (broker.cpu_time()? - cpu).as_secs_f64() })
    }

    fn thousands_per_second(&self) -> f64 {
        self.records / self.seconds / 1e3
    }

    fn cpu_nanoseconds_per_record(&self) -> f64 {
        self.cpu_seconds * 1e9 / self.records
    }
}

fn both_ways(produce: &Cost, fetch: &Cost) -> Samples {
    vec![
        (Metric::ProduceRate, produce.thousands_per_second()),
        (Metric::ProduceCpu, produce.cpu_nanoseconds_per_record()),
        (Metric::FetchRate, fetch.thousands_per_second()),
        (Metric::FetchCpu, fetch.cpu_nanoseconds_per_record()),
    ]
}

/// Writes and removes a file, so that the page cache next takes memory that has just been used. A
/// virtual machine may have given its free pages back to the host, and fetching them again costs
/// several times as much as the write.
fn prime_memory(bytes: usize) -> Result<()> {
    let (mut file, block) = (tempfile::tempfile_in(SCRATCH)?, vec![0; 1 << 20]);
    Ok((0..(bytes + bytes / 4).div_ceil(block.len())).try_for_each(|_| file.write_all(&block))?)
}

/// Takes `count` samples, each in a turn of its own. One unmeasured pass comes first, and Kafka gets
/// `for_kafka` more such passes.
pub async fn sample<T>(
    turn: &mut Turn<'_>,
    server: &mut T,
    for_kafka: usize,
    count: usize,
    mut pass: impl AsyncFnMut(&mut T) -> Result<Samples>,
) -> Result<Samples> {
    for _ in 0..=turn.subject.warm_up(for_kafka) {
        pass(server).await?;
    }
    let mut samples = Samples::new();
    for _ in 0..count {
        turn.wait_for_next().await;
        samples.extend(pass(server).await?);
    }
    turn.wait_for_next().await;
    Ok(samples)
}
