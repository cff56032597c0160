//! The experiments that can be run.

use std::fmt;

use anyhow::Result;
use fastrand::Rng;
use tempfile::TempDir;

use crate::broker::{Broker, SCRATCH, Subject};
use crate::data::{self, Growth, Pace, Shape, Tool};
use crate::large_group::{self, Protocol};
use crate::samples::Samples;
use crate::turns::Turn;
use crate::{commits, embedded, many_groups, small_group};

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
    Latency(Pace),
    AfterLoad,
    Scrape,
    TopicDeletion { groups: usize },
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

/// Returns the broker that a subject's experiments on groups share.
fn shared_broker<'a>(turn: &'a mut Turn<'_>) -> Result<&'a mut Broker> {
    let (subject, shared) = (turn.subject, turn.shared());
    let earlier = shared.broker.take().filter(|it| it.subject == subject);
    let start = || {
        let files = shared.files.push_mut(TempDir::with_prefix_in("broker-", SCRATCH)?);
        // The last broker's files are not written back during this one's samples either.
        rustix::fs::sync();
        Broker::start(subject, files.path())
    };
    let broker = earlier.map_or_else(start, Ok)?;
    Ok(shared.broker.insert(broker))
}

impl Experiment {
    /// Says whether the experiment lets the others have a turn before each of its samples.
    pub fn takes_turns(self) -> bool {
        matches!(
            self,
            Self::StoreAndServe
                | Self::Throughput(_)
                | Self::SmallProduces { .. }
                | Self::SmallCommits { .. }
                | Self::Latency(_)
                | Self::TopicDeletion { .. }
                | Self::Grown(_)
                | Self::Tool(_)
                | Self::Search(_)
        )
    }

    pub async fn run(self, turn: &mut Turn<'_>, seed: u64) -> Result<Samples> {
        let (subject, rng) = (turn.subject, Rng::with_seed(seed));
        match self {
            Self::EmbeddedStarts => embedded::starts(),
            Self::FirstProduce => data::first_produce(subject).await,
            Self::Idle => data::idle(subject).await,
            Self::StoreAndServe if subject == Subject::BareCopy => data::bare_copy(turn).await,
            Self::StoreAndServe => data::store_and_serve(turn).await,
            Self::Throughput(shape) => data::throughput(turn, shape).await,
            Self::SmallProduces { partitions, window } => {
                data::small_produces(turn, partitions, window).await
            }
            Self::SmallCommits { window } => data::small_commits(turn, window).await,
            Self::Latency(pace) => data::latency(turn, pace).await,
            Self::AfterLoad => data::memory_after_load(subject).await,
            Self::Scrape => many_groups::scrapes(turn).await,
            Self::TopicDeletion { groups } => many_groups::topic_deletions(turn, groups).await,
            Self::Restart => data::restart(subject).await,
            Self::Grown(growth) => data::grown(turn, growth).await,
            Self::Tool(tool) => data::with_tool(turn, tool).await,
            Self::Search(shape) => data::search(turn, shape).await,
            Self::ShareGroup => data::share_group(subject).await,
            Self::Failover => data::failover(subject).await,
            Self::ReplicatedThroughput => data::replicated_throughput(subject).await,
            Self::IdleCluster => data::idle_cluster(subject).await,
            Self::ClassicStart => small_group::classic_start(shared_broker(turn)?).await,
            Self::JoinAndLeave => small_group::join_and_leave(shared_broker(turn)?, rng).await,
            Self::LiveRewind => small_group::live_rewind(shared_broker(turn)?, rng).await,
            Self::MillionCommits { nth } => commits::million(shared_broker(turn)?, nth).await,
            Self::LargeGroup { members, protocol } => {
                large_group::joins(shared_broker(turn)?, members, protocol, rng).await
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
            Self::Latency(pace) => write!(formatter, "latency at {pace}"),
            Self::AfterLoad => write!(formatter, "idling before and after a load"),
            Self::Scrape => write!(formatter, "scrapes of the metrics"),
            Self::TopicDeletion { groups } => {
                write!(formatter, "deletions of a topic among {groups} groups")
            }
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
