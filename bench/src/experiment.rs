//! The experiments that can be run.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fastrand::Rng;

use crate::broker::{Broker, Subject};
use crate::data::{self, Growth, Shape, Tool};
use crate::large_group::{self, Protocol};
use crate::samples::Samples;
use crate::{commits, embedded, small_group};

/// A subject runs its experiments in this order, so that a small experiment never runs on a broker
/// that still has a larger one's partitions.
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
    Search(Shape),
    ShareGroup,
    Failover,
    ReplicatedThroughput,
    IdleCluster,
    ClassicStart,
    JoinAndLeave,
    LiveRewind,
    MillionCommits { nth: i64 },
    LargeGroup { members: usize, protocol: Protocol },
}

/// What one subject's experiments share. Those on groups use one broker, and the others start their
/// own.
pub struct Environment {
    subject: Subject,
    files: PathBuf,
    seed: u64,
    shared: Option<Broker>,
}

impl Environment {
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
    pub async fn run(
        self,
        environment: &mut Environment,
        kafka_top_rate: Option<f64>,
    ) -> Result<Samples> {
        let (subject, rng) = (environment.subject, Rng::with_seed(environment.seed));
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
            Self::Latency => data::latency(subject, kafka_top_rate).await,
            Self::Restart => data::restart(subject).await,
            Self::Grown(growth) => data::grown(subject, growth).await,
            Self::Tool(tool) => data::with_tool(subject, tool).await,
            Self::Search(shape) => data::search(subject, shape).await,
            Self::ShareGroup => data::share_group(subject).await,
            Self::Failover => data::failover(subject).await,
            Self::ReplicatedThroughput => data::replicated_throughput(subject).await,
            Self::IdleCluster => data::idle_cluster(subject).await,
            Self::ClassicStart => small_group::classic_start(environment.broker()?).await,
            Self::JoinAndLeave => small_group::join_and_leave(environment.broker()?, rng).await,
            Self::LiveRewind => small_group::live_rewind(environment.broker()?, rng).await,
            Self::MillionCommits { nth } => commits::million(environment.broker()?, nth).await,
            Self::LargeGroup { members, protocol } => {
                large_group::joins(environment.broker()?, members, protocol, rng).await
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
            Self::Search(shape) => write!(formatter, "searches through 1 GB, {shape}"),
            Self::ShareGroup => write!(formatter, "share groups on one partition"),
            Self::Failover => write!(formatter, "kills of a cluster's leaders"),
            Self::ReplicatedThroughput => write!(formatter, "throughput of a cluster"),
            Self::IdleCluster => write!(formatter, "an idle cluster"),
            Self::ClassicStart => write!(formatter, "ten classic members start together"),
            Self::JoinAndLeave => write!(formatter, "joins and leaves in KIP-848 groups of ten"),
            Self::LiveRewind => write!(formatter, "live rewinds of a KIP-848 group of ten"),
            Self::MillionCommits { nth } => write!(formatter, "offset commits, million {nth}"),
            Self::LargeGroup { members, protocol } => {
                write!(formatter, "joins among {members} {protocol} members")
            }
        }
    }
}
