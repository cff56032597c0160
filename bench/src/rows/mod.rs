//! The rows that can be asked for, and the lines and targets that each puts in the table.

mod line;

use clap::ValueEnum;

use self::line::Target::{AtLeast, AtMost, Unset};
use self::line::figure;
pub use self::line::{Line, Source, Target};
use crate::broker::Subject::{
    self, BareCopy, BareServer, BareSync, Clattering, Kafka, KafkaSynced, KafkaWithOurTimers,
    Unsynced,
};
use crate::data::{Growth, IN_FLIGHT, Pace, Shape, Tool};
use crate::experiment::Experiment;
use crate::large_group::Protocol;
use crate::many_groups::GROUPS;
use crate::samples::Metric;

const FEWER_MEMBERS: usize = 100;
const LARGE_GROUP_MEMBERS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Row {
    /// From the start to the first acknowledged produce, and memory then
    Start,
    /// The start of a broker inside a test
    Embedded,
    /// CPU while nothing happens, with 10,000 partitions
    Idle,
    /// CPU and memory to store and serve 1 GB, also beside a bare copy
    Copy,
    /// Saturated produces and fetches
    Throughput,
    /// One-record produces and offset commits from 64 connections, with 5 in flight on each
    Requests,
    /// The same with 1 in flight, and their CPU beside that of a bare server
    SingleRequests,
    /// From produce to consume, at half of Kafka's top rate, synced and not
    Latency,
    /// The same for one small record each millisecond
    LightLatency,
    /// Memory a minute after a load has ended
    AfterLoad,
    /// One scrape of the metrics with 20,000 groups
    Scrape,
    /// The deletion of a topic among 20,000 other groups
    TopicDeletion,
    /// Synced writes from 64 producers, to 4 partitions and to 500
    Synced,
    /// A restart after kill -9, with 10 GB in 1,000 partitions
    Restart,
    /// Ten times the partitions, connections or stored data
    Growth,
    /// Kafka's perf-test tools, and librdkafka
    Tools,
    /// A search through 1 GB beside a fetch of it, and a producer's latency meanwhile
    Search,
    /// A share group: 16 workers on one partition, and a new worker's first record
    Share,
    /// The same 16 workers, with Clattering's syncs off
    ShareUnsynced,
    /// Ten classic members start together
    ClassicStart,
    /// A join and a leave in a KIP-848 group of ten
    JoinLeave,
    /// A live rewind of a KIP-848 group of ten
    Rewind,
    /// A join among 1,000 members on 10,000 partitions, under each protocol
    LargeGroup,
    /// Clattering's CPU per join, from 100 members to 1,000
    GroupGrowth,
    /// Clattering's disk use, memory and restart time, from one million commits to the next
    Commits,
    /// Three nodes: from kill -9 of a leader to the next write
    Failover,
    /// Three nodes: saturated produces with acks=all, synced and not
    Replicated,
    /// Three nodes: memory and CPU while nothing happens, with 1,000 partitions
    IdleCluster,
}

impl Row {
    pub const QUICK: [Self; 7] = [
        Self::Start,
        Self::Copy,
        Self::SingleRequests,
        Self::LightLatency,
        Self::Scrape,
        Self::TopicDeletion,
        Self::Commits,
    ];

    /// Returns the `chosen` rows in their usual order, or all rows if none is chosen.
    pub fn selected(chosen: &[Self]) -> impl Iterator<Item = Self> {
        let all = Self::value_variants().iter().copied();
        all.filter(|row| chosen.is_empty() || chosen.contains(row))
    }

    pub fn lines(self) -> Vec<Line> {
        use Experiment as E;
        use Metric as M;
        let produces = |partitions| E::SmallProduces { partitions, window: 1 };
        match self {
            Self::Start => {
                let memory = figure("Memory, idle", Clattering, E::FirstProduce, M::Memory);
                vec![
                    figure(
                        "Start to first acknowledged produce",
                        Clattering,
                        E::FirstProduce,
                        M::FirstProduce,
                    )
                    .beside(Kafka, AtMost(0.01)),
                    memory.alone(AtMost(12.0)),
                    memory.beside(Kafka, Unset),
                ]
            }
            Self::Embedded => vec![
                figure(
                    "Start of an embedded broker",
                    Clattering,
                    E::EmbeddedStarts,
                    M::EmbeddedStart,
                )
                .alone(AtMost(5.0)),
            ],
            Self::Idle => vec![
                figure("Idle CPU, 10,000 partitions", Clattering, E::Idle, M::IdleCpu)
                    .alone(AtMost(0.1)),
            ],
            Self::Copy => {
                let cpu = figure("CPU to store and serve 1 GB", Unsynced, E::StoreAndServe, M::Cpu);
                vec![
                    cpu.beside(BareCopy, AtMost(1.3)),
                    cpu.beside(Kafka, AtMost(0.5)),
                    figure("Peak memory while moving 1 GB", Unsynced, E::StoreAndServe, M::Memory)
                        .alone(AtMost(64.0)),
                ]
            }
            Self::Throughput => Shape::ALL
                .into_iter()
                .flat_map(|it| both_ways(&it, E::Throughput(it), AtLeast(1.0), AtMost(0.5)))
                .collect(),
            Self::Requests => small_requests(IN_FLIGHT).map(|it| it.0).into(),
            Self::SingleRequests => {
                small_requests(1).into_iter().flat_map(<[Line; 3]>::from).collect()
            }
            Self::Latency => latency(Pace::HalfOfKafka),
            Self::LightLatency => latency(Pace::Light),
            Self::AfterLoad => vec![
                figure(
                    "Memory a minute after a load",
                    Clattering,
                    E::AfterLoad,
                    M::MemoryAfterLoad,
                )
                .beside_metric("Before it", M::Memory, AtMost(2.0)),
            ],
            Self::Scrape => [("CPU", M::Cpu, 300.0), ("added memory", M::Memory, 40.0)]
                .map(|(what, metric, limit)| {
                    figure(
                        format!("Scrape of 20,000 groups: {what}"),
                        Clattering,
                        E::Scrape,
                        metric,
                    )
                    .alone(AtMost(limit))
                })
                .into(),
            Self::TopicDeletion => [("CPU", M::Cpu), ("time", M::ReplyTime)]
                .map(|(what, metric)| {
                    let title = format!("Deleting a topic among 20,000 groups: {what}");
                    figure(title, Clattering, E::TopicDeletion { groups: GROUPS }, metric)
                        .beside_itself("No groups", E::TopicDeletion { groups: 0 }, AtMost(2.0))
                })
                .into(),
            Self::Synced => vec![
                figure("Synced writes", Clattering, produces(4), M::RequestRate)
                    .beside(KafkaSynced, AtLeast(3.0)),
                figure("Synced writes, 500 partitions", Clattering, produces(500), M::RequestRate)
                    .beside_itself("4 partitions", produces(4), AtLeast(0.5)),
            ],
            Self::Restart => vec![
                figure("Restart after `kill -9`, 10 GB", Unsynced, E::Restart, M::RestartTime)
                    .beside(Kafka, AtMost(0.1)),
            ],
            Self::Failover => {
                let time = figure(
                    "Cluster: writes resume after `kill -9`",
                    Clattering,
                    E::Failover,
                    M::FailoverTime,
                );
                vec![time.alone(AtMost(3.0)), time.beside(Kafka, AtMost(1.0 / 3.0))]
            }
            Self::Replicated => {
                [("unsynced", Unsynced, Kafka), ("synced", Clattering, KafkaSynced)]
                    .into_iter()
                    .flat_map(|(name, ours, theirs)| {
                        [
                            ("records", M::ProduceRate, AtLeast(1.0)),
                            ("CPU per record", M::ProduceCpu, Unset),
                        ]
                        .map(|(what, metric, target)| {
                            figure(
                                format!("Cluster: produce, {name}: {what}"),
                                ours,
                                E::ReplicatedThroughput,
                                metric,
                            )
                            .beside(theirs, target)
                        })
                    })
                    .collect()
            }
            Self::IdleCluster => vec![
                figure("Cluster: a node's idle memory", Clattering, E::IdleCluster, M::Memory)
                    .alone(AtMost(20.0)),
                figure("Cluster: a node's idle CPU", Clattering, E::IdleCluster, M::IdleCpu)
                    .alone(AtMost(1.0)),
            ],
            Self::Growth => Growth::PAIRS.into_iter().flat_map(tenfold).collect(),
            Self::Tools => Tool::ALL
                .into_iter()
                .flat_map(|it| both_ways(&it, E::Tool(it), Unset, Unset))
                .collect(),
            Self::Search => search().into(),
            Self::Share => {
                let first_record = [
                    ("Share group: first record, new group", M::StartTime),
                    ("Share group: first record, second worker", M::JoinTime),
                ];
                let first_record = first_record.map(|(title, metric)| {
                    figure(title, Clattering, E::ShareGroup, metric).beside(Kafka, AtMost(0.1))
                });
                share_workers("", Clattering).into_iter().chain(first_record).collect()
            }
            Self::ShareUnsynced => share_workers(", unsynced", Unsynced).into(),
            Self::ClassicStart => {
                figure("Ten classic members start", Clattering, E::ClassicStart, M::StartTime)
                    .beside_both_timers(0.1)
                    .into()
            }
            Self::JoinLeave => [("Join", M::JoinTime), ("Leave", M::LeaveTime)]
                .into_iter()
                .map(|(change, metric)| {
                    figure(
                        format!("{change}, KIP-848 group of ten"),
                        Clattering,
                        E::JoinAndLeave,
                        metric,
                    )
                })
                .flat_map(|figure| figure.beside_both_timers(0.1))
                .collect(),
            Self::Rewind => vec![
                figure(
                    "Live rewind, KIP-848 group of ten",
                    Clattering,
                    E::LiveRewind,
                    M::RewindTime,
                )
                .alone(AtMost(1.0)),
            ],
            Self::LargeGroup => Protocol::ALL.into_iter().flat_map(large_group).collect(),
            Self::GroupGrowth => Protocol::ALL.map(group_growth).into(),
            Self::Commits => {
                [("Disk use", M::Disk), ("Memory", M::Memory), ("Restart time", M::RestartTime)]
                    .map(levels_off)
                    .into()
            }
        }
    }
}

fn both_ways(
    name: &impl std::fmt::Display,
    experiment: Experiment,
    rate: Target,
    cpu: Target,
) -> [Line; 4] {
    let line = |title: String, metric, target| {
        figure(title, Unsynced, experiment, metric).beside(Kafka, target)
    };
    [
        line(format!("Produce, {name}: records"), Metric::ProduceRate, rate),
        line(format!("Produce, {name}: CPU per record"), Metric::ProduceCpu, cpu),
        line(format!("Fetch, {name}: records"), Metric::FetchRate, rate),
        line(format!("Fetch, {name}: CPU per record"), Metric::FetchCpu, cpu),
    ]
}

fn search() -> [Line; 4] {
    let of = |title, shape, metric| figure(title, Unsynced, Experiment::Search(shape), metric);
    let (plain, lz4) = (Shape::LARGE, Shape { is_compressed: true, ..Shape::LARGE });
    [
        of("Search through 1 GB: records", plain, Metric::SearchRate).beside_metric(
            "Fetching them",
            Metric::FetchRate,
            AtLeast(0.5),
        ),
        of("Search through 1 GB, lz4: records", lz4, Metric::SearchRate).beside_metric(
            "Fetching them",
            Metric::FetchRate,
            Unset,
        ),
        of("Peak memory with searches", plain, Metric::Memory).alone(AtMost(64.0)),
        of("p99 of a produce during a search", plain, Metric::P99DuringSearch).beside_metric(
            "No search",
            Metric::P99,
            Unset,
        ),
    ]
}

fn share_workers(remark: &str, subject: Subject) -> [Line; 2] {
    [
        ("records", Metric::FetchRate, AtLeast(2.0)),
        ("CPU per record", Metric::FetchCpu, AtMost(0.5)),
    ]
    .map(|(what, metric, target)| {
        let title = format!("Share group of 16{remark}: {what}");
        figure(title, subject, Experiment::ShareGroup, metric).beside(Kafka, target)
    })
}

/// Returns, for produces and for commits, the line of the rate and the two lines of the CPU time.
fn small_requests(window: usize) -> [(Line, Line, Line); 2] {
    [
        ("One-record produces", Experiment::SmallProduces { partitions: 4, window }),
        ("Offset commits", Experiment::SmallCommits { window }),
    ]
    .map(|(title, experiment)| {
        let title = format!("{title}, {window} in flight");
        let cpu = figure(format!("{title}: CPU each"), Unsynced, experiment, Metric::CpuPerRecord);
        (
            figure(title, Unsynced, experiment, Metric::RequestRate).beside(Kafka, AtLeast(2.0)),
            cpu.beside(Kafka, AtMost(1.0 / 3.0)),
            cpu.beside(BareServer, AtMost(1.5)),
        )
    })
}

fn latency(pace: Pace) -> Vec<Line> {
    let lines = [("unsynced", Unsynced, Kafka, 0.5), ("synced", Clattering, BareSync, 1.5)].map(
        |(name, ours, theirs, limit)| {
            [("median", Metric::P50, Unset), ("p99", Metric::P99, AtMost(limit))].map(
                |(what, metric, target)| {
                    let title = format!("Produce to consume, {pace}, {name}: {what}");
                    figure(title, ours, Experiment::Latency(pace), metric).beside(theirs, target)
                },
            )
        },
    );
    lines.into_iter().flatten().collect()
}

fn tenfold((small, large): (Growth, Growth)) -> [Line; 2] {
    [("CPU per record", Metric::CpuPerRecord, 1.3), ("Peak memory", Metric::Memory, 10.0)].map(
        |(title, metric, limit)| {
            figure(format!("{title}, {large}"), Unsynced, Experiment::Grown(large), metric)
                .beside_itself(small.to_string(), Experiment::Grown(small), AtMost(limit))
        },
    )
}

fn large_group(protocol: Protocol) -> Vec<Line> {
    let experiment = Experiment::LargeGroup { members: LARGE_GROUP_MEMBERS, protocol };
    let title = format!("Join, 1,000 {protocol} members");
    let cpu = figure(format!("{title}: CPU"), Clattering, experiment, Metric::JoinCpu);
    let time = figure(title, Clattering, experiment, Metric::JoinTime);
    let times = [time.beside(Kafka, AtMost(1.1)), time.beside(KafkaWithOurTimers, AtMost(1.0))];
    times.into_iter().chain(cpu.beside_both_timers(1.0 / 3.0)).collect()
}

/// Partitions are in proportion to members, so their sum grows as members do.
fn group_growth(protocol: Protocol) -> Line {
    let large_group = |members| Experiment::LargeGroup { members, protocol };
    figure(
        format!("Join, 1,000 {protocol} members: CPU"),
        Clattering,
        large_group(LARGE_GROUP_MEMBERS),
        Metric::JoinCpu,
    )
    .beside_itself(
        format!("{FEWER_MEMBERS} members"),
        large_group(FEWER_MEMBERS),
        AtMost((LARGE_GROUP_MEMBERS / FEWER_MEMBERS) as f64),
    )
}

/// A figure that grew in proportion to the commits would have a ratio near 3.
fn levels_off((title, metric): (&str, Metric)) -> Line {
    let million = |nth| Experiment::MillionCommits { nth };
    figure(format!("{title}, second million commits"), Clattering, million(2), metric)
        .beside_itself("First million", million(1), AtMost(1.25))
}
