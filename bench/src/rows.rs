//! The rows that can be asked for, and the lines and targets that each puts in the table.

use clap::ValueEnum;

use crate::broker::Subject;
use crate::crowd::Protocol;
use crate::experiment::{Experiment, Metric};

const SMALL_CROWD: usize = 100;
const LARGE_CROWD: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Row {
    /// Ten classic members start together
    ClassicStart,
    /// A join and a leave in a KIP-848 group of ten
    JoinLeave,
    /// A join among 1,000 members on 10,000 partitions, under each protocol
    LargeGroup,
    /// Clattering's CPU per join, from 100 members to 1,000
    GroupGrowth,
    /// Clattering's disk use, memory and restart time, from one million commits to the next
    Commits,
    /// The start of a broker inside a test
    Embedded,
}

/// Where a figure comes from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub subject: Subject,
    pub experiment: Experiment,
}

/// Its target is met if Clattering's median is at most `limit` times that of `baseline`, or
/// without one, at most `limit` in the metric's unit.
pub struct Line {
    pub title: String,
    pub experiment: Experiment,
    pub metric: Metric,
    pub baseline: Option<Source>,
    pub limit: f64,
}

impl Line {
    pub fn source(&self, subject: Subject) -> Source {
        Source { subject, experiment: self.experiment }
    }

    /// The figures that the line shows.
    pub fn sources(&self) -> Vec<Source> {
        let ours = self.source(Subject::Clattering);
        match self.baseline {
            None => vec![ours],
            Some(baseline) if baseline.subject == ours.subject => vec![baseline, ours],
            Some(_) => Subject::ALL.map(|subject| self.source(subject)).into(),
        }
    }
}

/// The lines of the `chosen` rows, or of all if none is chosen.
pub fn lines(chosen: &[Row]) -> Vec<Line> {
    let rows = Row::value_variants().iter().filter(|row| chosen.is_empty() || chosen.contains(row));
    rows.flat_map(|row| row.lines()).collect()
}

impl Row {
    fn lines(self) -> Vec<Line> {
        use Experiment::{ClassicStart, JoinAndLeave};
        use Metric::{JoinTime, LeaveTime, StartTime};
        match self {
            Self::ClassicStart => {
                vec![beside_kafka("Ten classic members start", ClassicStart, StartTime, 0.1)]
            }
            Self::JoinLeave => vec![
                beside_kafka("Join, KIP-848 group of ten", JoinAndLeave, JoinTime, 0.1),
                beside_kafka("Leave, KIP-848 group of ten", JoinAndLeave, LeaveTime, 0.1),
            ],
            Self::LargeGroup => Protocol::ALL.into_iter().flat_map(large_group).collect(),
            Self::GroupGrowth => Protocol::ALL.map(group_growth).into(),
            Self::Embedded => vec![Line {
                title: "Start of an embedded broker".to_owned(),
                experiment: Experiment::EmbeddedStarts,
                metric: Metric::EmbeddedStart,
                baseline: None,
                limit: 5.0,
            }],
            Self::Commits => vec![
                levels_off("Disk use", Metric::Disk),
                levels_off("Memory", Metric::Memory),
                levels_off("Restart time", Metric::RestartTime),
            ],
        }
    }
}

fn beside_kafka(title: &str, experiment: Experiment, metric: Metric, limit: f64) -> Line {
    let baseline = Some(Source { subject: Subject::Kafka, experiment });
    Line { title: title.to_owned(), experiment, metric, baseline, limit }
}

fn large_group(protocol: Protocol) -> [Line; 2] {
    let experiment = Experiment::Crowd { members: LARGE_CROWD, protocol };
    let title = format!("Join, {LARGE_CROWD} {protocol} members");
    [
        beside_kafka(&title, experiment, Metric::JoinTime, 1.1),
        beside_kafka(&format!("{title}: broker CPU"), experiment, Metric::JoinCpu, 1.0 / 3.0),
    ]
}

/// Partitions are in proportion to members, so their sum grows as members do.
fn group_growth(protocol: Protocol) -> Line {
    let crowd = |members| Experiment::Crowd { members, protocol };
    Line {
        title: format!("CPU per join, {SMALL_CROWD} → {LARGE_CROWD} {protocol} members"),
        experiment: crowd(LARGE_CROWD),
        metric: Metric::JoinCpu,
        baseline: Some(Source { subject: Subject::Clattering, experiment: crowd(SMALL_CROWD) }),
        limit: (LARGE_CROWD / SMALL_CROWD) as f64,
    }
}

/// What grew in proportion to the commits would have a ratio near 3.
fn levels_off(title: &str, metric: Metric) -> Line {
    let million = |nth| Experiment::MillionCommits { nth };
    Line {
        title: format!("{title}, first → second million commits"),
        experiment: million(2),
        metric,
        baseline: Some(Source { subject: Subject::Clattering, experiment: million(1) }),
        limit: 1.25,
    }
}
