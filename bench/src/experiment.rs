//! What can be measured, and the samples that come of it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use crate::broker::{Broker, Subject};
use crate::crowd::{self, Protocol};
use crate::data::{self, Growth, Shape, Tool};
use crate::report::Results;
use crate::{commits, embedded, team};

/// A subject runs its experiments in this order, so that none carries a larger one's partitions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Experiment {
    EmbeddedStarts,
    FirstProduce,
    Idle,
    StoreAndServe,
    Throughput(Shape),
    SmallProduces { partitions: usize, window: usize },
    SmallCommits { window: usize },
    Latency,
    Restart,
    Grown(Growth),
    Tool(Tool),
    Failover,
    ReplicatedThroughput,
    IdleCluster,
    ClassicStart,
    JoinAndLeave,
    MillionCommits { nth: i64 },
    Crowd { members: usize, protocol: Protocol },
}

/// Where one subject's experiments run. Those on groups share a broker, and the others start their own.
pub struct Stage {
    subject: Subject,
    files: PathBuf,
    seed: u64,
    shared: Option<Broker>,
}

impl Stage {
    pub fn new(subject: Subject, files: &Path, seed: u64) -> Self {
        Self { subject, files: files.join(format!("{subject:?}")), seed, shared: None }
    }

    fn broker(&mut self) -> Result<&mut Broker> {
        let broker =
            self.shared.take().map_or_else(|| Broker::start(self.subject, &self.files), Ok)?;
        Ok(self.shared.insert(broker))
    }
}

impl Experiment {
    pub async fn run(self, stage: &mut Stage, earlier: &Results) -> Result<Samples> {
        let (subject, rng) = (stage.subject, Rng::with_seed(stage.seed));
        match self {
            Self::EmbeddedStarts => embedded::starts(),
            Self::FirstProduce => data::first_produce(subject).await,
            Self::Idle => data::idle(subject).await,
            Self::StoreAndServe if subject == Subject::BareCopy => data::bare_copy(),
            Self::StoreAndServe => data::store_and_serve(subject).await,
            Self::Throughput(shape) => data::throughput(subject, shape).await,
            Self::SmallProduces { partitions, window } => {
                data::small_produces(subject, partitions, window).await
            }
            Self::SmallCommits { window } => data::small_commits(subject, window).await,
            Self::Latency => {
                data::latency(subject, earlier.median(Subject::Kafka, self, Metric::TopRate)).await
            }
            Self::Restart => data::restart(subject).await,
            Self::Grown(growth) => data::grown(subject, growth).await,
            Self::Tool(tool) => data::with_tool(subject, tool).await,
            Self::Failover => data::failover(subject).await,
            Self::ReplicatedThroughput => data::replicated_throughput(subject).await,
            Self::IdleCluster => data::idle_cluster(subject).await,
            Self::ClassicStart => team::classic_start(stage.broker()?).await,
            Self::JoinAndLeave => team::join_and_leave(stage.broker()?, rng).await,
            Self::MillionCommits { nth } => commits::million(stage.broker()?, nth).await,
            Self::Crowd { members, protocol } => {
                crowd::joins(stage.broker()?, members, protocol, rng).await
            }
        }
    }
}

impl fmt::Display for Experiment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::EmbeddedStarts => write!(formatter, "embedded brokers start"),
            Self::FirstProduce => write!(formatter, "starts, each with one produce"),
            Self::Idle => write!(formatter, "idling with many partitions"),
            Self::StoreAndServe => write!(formatter, "1 GB in and out"),
            Self::Throughput(shape) => write!(formatter, "throughput, {shape}"),
            Self::SmallProduces { partitions, window } => {
                write!(
                    formatter,
                    "one-record produces to {partitions} partitions, {window} in flight"
                )
            }
            Self::SmallCommits { window } => {
                write!(formatter, "commits of one offset, {window} in flight")
            }
            Self::Latency => write!(formatter, "latency at a fixed rate"),
            Self::Restart => write!(formatter, "restarts after kill -9"),
            Self::Grown(growth) => write!(formatter, "records with {growth:?}"),
            Self::Tool(tool) => write!(formatter, "{tool}"),
            Self::Failover => write!(formatter, "kills of a cluster's leaders"),
            Self::ReplicatedThroughput => write!(formatter, "throughput of a cluster"),
            Self::IdleCluster => write!(formatter, "an idle cluster"),
            Self::ClassicStart => write!(formatter, "ten classic members start together"),
            Self::JoinAndLeave => write!(formatter, "joins and leaves in KIP-848 groups of ten"),
            Self::MillionCommits { nth } => write!(formatter, "offset commits, million {nth}"),
            Self::Crowd { members, protocol } => {
                write!(formatter, "joins among {members} {protocol} members")
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    EmbeddedStart,
    FirstProduce,
    StartTime,
    JoinTime,
    LeaveTime,
    JoinCpu,
    Disk,
    Memory,
    RestartTime,
    FailoverTime,
    IdleCpu,
    Cpu,
    CpuPerRecord,
    ProduceRate,
    ProduceCpu,
    FetchRate,
    FetchCpu,
    RequestRate,
    TopRate,
    P99,
}

impl Metric {
    pub fn unit(self) -> &'static str {
        match self {
            Self::StartTime
            | Self::JoinTime
            | Self::LeaveTime
            | Self::RestartTime
            | Self::FailoverTime => "s",
            Self::Disk | Self::Memory => "MB",
            Self::JoinCpu | Self::EmbeddedStart | Self::FirstProduce | Self::Cpu | Self::P99 => {
                "ms"
            }
            Self::IdleCpu => "%",
            Self::CpuPerRecord | Self::ProduceCpu | Self::FetchCpu => "ns",
            Self::ProduceRate | Self::FetchRate | Self::RequestRate | Self::TopRate => "k/s",
        }
    }
}

/// A value is in its metric's unit.
pub type Samples = Vec<(Metric, f64)>;

pub const MEGABYTE: f64 = 1e6;

/// A random time from `least` up to `least + span`.
pub fn random_time(rng: &mut Rng, least: Duration, span: Duration) -> Duration {
    least + span.mul_f64(rng.f64())
}
