//! Rebalances in groups of ten librdkafka consumers with default settings, while records flow.

mod consumer;
mod positions;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use rdkafka::ClientConfig;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::sleep;

use self::consumer::Consumer;
use self::positions::Positions;
use crate::admin;
use crate::broker::{self, Broker, Subject};
use crate::ownership::Ownership;
use crate::samples::{Metric, Samples, random_time};
use crate::traffic::Traffic;

const MEMBERS: usize = 10;
const PARTITIONS: usize = 60;
const STARTS: usize = 5;
/// A group starts without waiting for the previous group, which may still be in Kafka's initial
/// rebalance delay.
const START_SPACING: Duration = Duration::from_millis(1250);
/// This many groups run in parallel, because they spend nearly all of their time waiting.
const GROUPS: usize = 3;
const PASSES: usize = 3;
const REWINDS: usize = 9;
/// Every partition has this many records once a member has read one.
const REWOUND_RECORDS: i64 = 2;
const WARM_UP_STARTS: usize = 6;
const WARM_UP: Duration = Duration::from_secs(8);

/// Measures ten members that start together, in a new classic group each time.
pub async fn classic_start(broker: &mut Broker) -> Result<Samples> {
    let traffic = start_traffic(broker).await?;
    let unmeasured = broker.subject.warm_up(WARM_UP_STARTS);
    let mut trials = Vec::new();
    for trial in 0..unmeasured + STARTS {
        let small_group =
            SmallGroup::new(broker, &traffic, &format!("start-{trial}"), "classic").await?;
        trials.push(tokio::spawn(start_together(small_group)));
        sleep(START_SPACING).await;
    }
    let mut samples = Samples::new();
    for trial in trials {
        samples.push((Metric::StartTime, trial.await??.as_secs_f64()));
    }
    traffic.stop()?;
    Ok(samples.split_off(unmeasured))
}

async fn start_together(mut small_group: SmallGroup) -> Result<Duration> {
    let start = Instant::now();
    (0..MEMBERS).for_each(|_| small_group.add());
    let settled_at = small_group.settle().await?;
    small_group.disband().await?;
    Ok(settled_at - start)
}

/// Measures an eleventh member's join, and then the leave of one that brings the group back to ten.
pub async fn join_and_leave(broker: &mut Broker, mut rng: Rng) -> Result<Samples> {
    let traffic = start_traffic(broker).await?;
    let mut groups = JoinSet::new();
    for index in 0..GROUPS {
        let small_group =
            SmallGroup::new(broker, &traffic, &format!("churn-{index}"), "consumer").await?;
        groups.spawn(churn(small_group, broker.subject, rng.fork()));
    }
    let mut samples = Samples::new();
    while let Some(group) = groups.join_next().await {
        samples.extend(group??);
    }
    traffic.stop()?;
    Ok(samples)
}

async fn churn(mut small_group: SmallGroup, subject: Subject, mut rng: Rng) -> Result<Samples> {
    let warm_at = Instant::now() + subject.warm_up(WARM_UP);
    let interval = subject.heartbeat_interval();
    small_group.fill(interval, &mut rng).await?;
    while Instant::now() < warm_at {
        pass(&mut small_group, interval, &mut rng).await?;
    }
    let mut samples = Samples::new();
    for _ in 0..PASSES {
        samples.extend(pass(&mut small_group, interval, &mut rng).await?);
    }
    small_group.disband().await?;
    Ok(samples)
}

async fn pass(small_group: &mut SmallGroup, interval: Duration, rng: &mut Rng) -> Result<Samples> {
    sleep(random_time(rng, Duration::ZERO, interval)).await;
    let start = Instant::now();
    small_group.add();
    let join = small_group.settle().await? - start;

    sleep(random_time(rng, Duration::ZERO, interval)).await;
    let leaver = small_group.members.swap_remove(rng.usize(..small_group.members.len()));
    let start = leaver.close().await?;
    let leave = small_group.settle().await? - start;
    Ok(vec![(Metric::JoinTime, join.as_secs_f64()), (Metric::LeaveTime, leave.as_secs_f64())])
}

/// Measures from the start of the command that rewinds a group until each of its ten members has
/// received a record for the second time.
pub async fn live_rewind(broker: &mut Broker, mut rng: Rng) -> Result<Samples> {
    let traffic = start_traffic(broker).await?;
    let interval = broker.subject.heartbeat_interval();
    let mut small_group = SmallGroup::new(broker, &traffic, "rewind", "consumer").await?;
    small_group.fill(interval, &mut rng).await?;
    let mut samples = Samples::new();
    for _ in 0..REWINDS {
        // A member that is rewound again before it has caught up would run out of earlier records.
        sleep(random_time(&mut rng, Duration::from_secs(1), interval)).await;
        let mut command = broker::binary();
        command.args(["groups", "reset-offsets", "rewind", "--live", "--execute"]);
        command.args(["--topic", &small_group.topic, "--bootstrap-server", &broker.address]);
        command.arg(format!("--shift-by=-{REWOUND_RECORDS}"));

        small_group.positions.forget_jumps();
        let start = Instant::now();
        let output = spawn_blocking(move || command.output()).await??;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let firsts = small_group.positions.await_jumps(-REWOUND_RECORDS).await?;
        ensure!(firsts.len() == MEMBERS, "only {} members were rewound", firsts.len());
        let last = firsts.into_iter().max().context("the group has no members")?;
        samples.push((Metric::RewindTime, (last - start).as_secs_f64()));
        small_group.settle().await?;
    }
    small_group.disband().await?;
    traffic.stop()?;
    Ok(samples)
}

async fn start_traffic(broker: &mut Broker) -> Result<Traffic> {
    let topics = broker.topics(PARTITIONS).await?;
    Traffic::start(&broker.address, &topics)
}

struct SmallGroup {
    config: ClientConfig,
    topic: String,
    ownership: Ownership,
    positions: Positions,
    members: Vec<Consumer>,
}

impl SmallGroup {
    async fn new(broker: &Broker, traffic: &Traffic, group: &str, protocol: &str) -> Result<Self> {
        admin::await_coordinator(&broker.address, group).await?;
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &broker.address);
        config.set("group.id", group).set("group.protocol", protocol);
        let topic = traffic.topics.names[0].to_string();
        let (ownership, positions) = (Ownership::new(PARTITIONS), Positions::default());
        Ok(Self { config, topic, ownership, positions, members: Vec::new() })
    }

    fn add(&mut self) {
        self.members.push(Consumer::start(
            &self.config,
            &self.topic,
            &self.ownership,
            &self.positions,
        ));
    }

    /// Starts ten members at random moments, so that they do not send their heartbeats together.
    async fn fill(&mut self, heartbeat_interval: Duration, rng: &mut Rng) -> Result<()> {
        for _ in 0..MEMBERS {
            self.add();
            sleep(random_time(rng, Duration::ZERO, heartbeat_interval * 2 / MEMBERS as u32)).await;
        }
        self.settle().await.map(drop)
    }

    /// Returns when the group settled, once records have shown that it works.
    async fn settle(&self) -> Result<Instant> {
        self.ownership.flowing().await
    }

    async fn disband(self) -> Result<()> {
        let closing: JoinSet<_> = self.members.into_iter().map(Consumer::close).collect();
        closing.join_all().await.into_iter().try_for_each(|closed| closed.map(drop))
    }
}
