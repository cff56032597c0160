//! Rebalances in groups of ten librdkafka consumers with default settings, while records flow.

mod consumer;

use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use rdkafka::ClientConfig;
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::consumer::Consumer;
use crate::admin;
use crate::broker::{Broker, Subject};
use crate::experiment::{Metric, Samples, random_time};
use crate::ledger::Ledger;
use crate::traffic::Traffic;

const MEMBERS: usize = 10;
const PARTITIONS: usize = 60;
const STARTS: usize = 5;
/// A group does not wait for the one before, which may be sitting out Kafka's initial delay.
const START_SPACING: Duration = Duration::from_millis(1250);
/// Groups that run side by side, since nearly all of their time is spent waiting.
const GROUPS: usize = 3;
const ROUNDS: usize = 3;
const WARM_UP_STARTS: usize = 6;
const WARM_UP: Duration = Duration::from_secs(8);

/// Measures ten members that start together, in a new classic group each time.
pub async fn classic_start(broker: &mut Broker) -> Result<Samples> {
    let traffic = start_traffic(broker).await?;
    let unmeasured = broker.subject.warm_up(WARM_UP_STARTS);
    let mut trials = Vec::new();
    for trial in 0..unmeasured + STARTS {
        let team = Team::new(broker, &traffic, &format!("start-{trial}"), "classic").await?;
        trials.push(tokio::spawn(start_together(team)));
        sleep(START_SPACING).await;
    }
    let mut samples = Samples::new();
    for trial in trials {
        samples.push((Metric::StartTime, trial.await??.as_secs_f64()));
    }
    traffic.stop()?;
    Ok(samples.split_off(unmeasured))
}

async fn start_together(mut team: Team) -> Result<Duration> {
    let start = Instant::now();
    (0..MEMBERS).for_each(|_| team.add());
    let settled_at = team.settle().await?;
    team.disband().await?;
    Ok(settled_at - start)
}

/// Measures an eleventh member's join, and then the leave of one that brings the group back to ten.
pub async fn join_and_leave(broker: &mut Broker, mut rng: Rng) -> Result<Samples> {
    let traffic = start_traffic(broker).await?;
    let mut groups = JoinSet::new();
    for index in 0..GROUPS {
        let team = Team::new(broker, &traffic, &format!("churn-{index}"), "consumer").await?;
        groups.spawn(churn(team, broker.subject, rng.fork()));
    }
    let mut samples = Samples::new();
    while let Some(group) = groups.join_next().await {
        samples.extend(group??);
    }
    traffic.stop()?;
    Ok(samples)
}

async fn churn(mut team: Team, subject: Subject, mut rng: Rng) -> Result<Samples> {
    let warm_at = Instant::now() + subject.warm_up(WARM_UP);
    let interval = subject.heartbeat_interval();
    // Members that started together would send their heartbeats together.
    for _ in 0..MEMBERS {
        team.add();
        sleep(random_time(&mut rng, Duration::ZERO, interval * 2 / MEMBERS as u32)).await;
    }
    team.settle().await?;
    while Instant::now() < warm_at {
        round(&mut team, interval, &mut rng).await?;
    }
    let mut samples = Samples::new();
    for _ in 0..ROUNDS {
        samples.extend(round(&mut team, interval, &mut rng).await?);
    }
    team.disband().await?;
    Ok(samples)
}

async fn round(team: &mut Team, interval: Duration, rng: &mut Rng) -> Result<Samples> {
    sleep(random_time(rng, Duration::ZERO, interval)).await;
    let start = Instant::now();
    team.add();
    let join = team.settle().await? - start;

    sleep(random_time(rng, Duration::ZERO, interval)).await;
    let leaver = team.members.swap_remove(rng.usize(..team.members.len()));
    let start = leaver.close().await?;
    let leave = team.settle().await? - start;
    Ok(vec![(Metric::JoinTime, join.as_secs_f64()), (Metric::LeaveTime, leave.as_secs_f64())])
}

async fn start_traffic(broker: &mut Broker) -> Result<Traffic> {
    let topics = broker.topics(PARTITIONS).await?;
    Traffic::start(&broker.address, &topics)
}

struct Team {
    config: ClientConfig,
    topic: String,
    ledger: Ledger,
    members: Vec<Consumer>,
}

impl Team {
    async fn new(broker: &Broker, traffic: &Traffic, group: &str, protocol: &str) -> Result<Self> {
        admin::await_coordinator(&broker.address, group).await?;
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &broker.address);
        config.set("group.id", group).set("group.protocol", protocol);
        let topic = traffic.topics.names[0].to_string();
        Ok(Self { config, topic, ledger: Ledger::new(PARTITIONS), members: Vec::new() })
    }

    fn add(&mut self) {
        self.members.push(Consumer::start(&self.config, &self.topic, &self.ledger));
    }

    /// Returns when the group settled, once records have shown that it works.
    async fn settle(&self) -> Result<Instant> {
        self.ledger.flowing().await
    }

    async fn disband(self) -> Result<()> {
        let closing: JoinSet<_> = self.members.into_iter().map(Consumer::close).collect();
        closing.join_all().await.into_iter().try_for_each(|closed| closed.map(drop))
    }
}
