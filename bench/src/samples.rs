//! The quantities that experiments measure.

use std::time::Duration;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    EmbeddedStart,
    FirstProduce,
    StartTime,
    JoinTime,
    LeaveTime,
    RewindTime,
    JoinCpu,
    Disk,
    Memory,
    MemoryAfterLoad,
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
    SearchRate,
    ReplyTime,
    P50,
    P99,
    P99DuringSearch,
}

impl Metric {
    pub fn unit(self) -> &'static str {
        match self {
            Self::StartTime
            | Self::JoinTime
            | Self::LeaveTime
            | Self::RewindTime
            | Self::RestartTime
            | Self::FailoverTime => "s",
            Self::Disk | Self::Memory | Self::MemoryAfterLoad => "MB",
            Self::JoinCpu
            | Self::EmbeddedStart
            | Self::FirstProduce
            | Self::Cpu
            | Self::ReplyTime
            | Self::P50
            | Self::P99
            | Self::P99DuringSearch => "ms",
            Self::IdleCpu => "%",
            Self::CpuPerRecord | Self::ProduceCpu | Self::FetchCpu => "ns",
            Self::ProduceRate | Self::FetchRate | Self::RequestRate | Self::SearchRate => "k/s",
        }
    }
}

/// A value is in its metric's unit.
pub type Samples = Vec<(Metric, f64)>;

pub const MEGABYTE: f64 = 1e6;

/// Returns a random time from `least` up to `least + span`.
pub fn random_time(rng: &mut Rng, least: Duration, span: Duration) -> Duration {
    least + span.mul_f64(rng.f64())
}
