//! What can be measured on one broker, and the samples that come of it.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use crate::broker::Broker;
use crate::crowd::{self, Protocol};
use crate::{commits, embedded, team};

/// A broker runs its experiments in this order, so that none carries a larger one's partitions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Experiment {
    EmbeddedStarts,
    ClassicStart,
    JoinAndLeave,
    MillionCommits { nth: i64 },
    Crowd { members: usize, protocol: Protocol },
}

impl Experiment {
    pub async fn run(self, broker: &mut Broker, seed: u64) -> Result<Samples> {
        let rng = Rng::with_seed(seed);
        match self {
            Self::EmbeddedStarts => embedded::starts(),
            Self::ClassicStart => team::classic_start(broker).await,
            Self::JoinAndLeave => team::join_and_leave(broker, rng).await,
            Self::MillionCommits { nth } => commits::million(broker, nth).await,
            Self::Crowd { members, protocol } => crowd::joins(broker, members, protocol, rng).await,
        }
    }
}

impl fmt::Display for Experiment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::EmbeddedStarts => write!(formatter, "embedded brokers start"),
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
    StartTime,
    JoinTime,
    LeaveTime,
    JoinCpu,
    Disk,
    Memory,
    RestartTime,
}

impl Metric {
    pub fn unit(self) -> &'static str {
        match self {
            Self::StartTime | Self::JoinTime | Self::LeaveTime | Self::RestartTime => "s",
            Self::Disk | Self::Memory => "MB",
            Self::JoinCpu | Self::EmbeddedStart => "ms",
        }
    }
}

/// A value is in its metric's unit.
pub type Samples = Vec<(Metric, f64)>;

/// A random time from `least` up to `least + span`.
pub fn random_time(rng: &mut Rng, least: Duration, span: Duration) -> Duration {
    least + span.mul_f64(rng.f64())
}
