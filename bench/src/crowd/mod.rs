//! Joins in a large group of lightweight members, which read a default producer's records.
//!
//! Each member has two connections. Any error that a rebalance does not call for, which is how
//! an eviction shows, spoils the run.

mod classic;
mod consumer;
mod member;
mod reader;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clattering_test_support::AsyncConnection;
use fastrand::Rng;
use kafka_protocol::messages::{ApiVersionsRequest, GroupId};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::member::Member;
use self::reader::Positions;
use crate::admin::{self, Topics};
use crate::broker::Broker;
use crate::experiment::{Metric, Samples, random_time};
use crate::ledger::{Ledger, MemberId};
use crate::traffic::Traffic;

const PARTITIONS_PER_MEMBER: usize = 10;
const JOINS: usize = 7;
const WARM_UP: Duration = Duration::from_secs(20);
/// At the normal pace, since the JVM compiles much of its code again when the hurry ends.
const WARM_UP_JOINS: usize = 1;
/// Kafka's `group.consumer.assignment.interval.ms`, which a join must not run into.
const REST: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(250);
const PAUSE_SPAN: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Classic,
    Consumer,
}

impl Protocol {
    pub const ALL: [Self; 2] = [Self::Classic, Self::Consumer];
}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if *self == Self::Classic { "classic" } else { "KIP-848" })
    }
}

/// Measures single joins, one after another. The middle one finds `members` in the group.
pub async fn joins(
    broker: &mut Broker,
    members: usize,
    protocol: Protocol,
    mut rng: Rng,
) -> Result<Samples> {
    let topics = broker.topics(members * PARTITIONS_PER_MEMBER).await?;
    let name = format!("{protocol}-{members}");
    admin::await_coordinator(&broker.address, &name).await?;
    let traffic = Traffic::start(&broker.address, &topics)?;
    let mut crowd = Crowd::new(&broker.address, name, protocol, topics, rng.fork());
    let unmeasured = broker.subject.warm_up(WARM_UP_JOINS);
    crowd.add(members - JOINS / 2 - unmeasured).await?;
    crowd.group.ledger.settled().await?;
    let mut settled_at = crowd.warm_up(broker.subject.warm_up(WARM_UP)).await?;
    crowd.group.hurried.store(false, Ordering::Relaxed);
    sleep(REST).await;

    let mut samples = Samples::new();
    for join in 0..unmeasured + JOINS {
        sleep(random_time(&mut rng, PAUSE, PAUSE_SPAN)).await;
        crowd.group.ledger.confirm(settled_at)?;
        let (cpu_before, start) = (broker.cpu_time()?, Instant::now());
        crowd.add(1).await?;
        settled_at = crowd.group.ledger.settled().await?;
        let cpu = broker.cpu_time()? - cpu_before;
        if join >= unmeasured {
            samples.push((Metric::JoinCpu, cpu.as_secs_f64() * 1e3));
            samples.push((Metric::JoinTime, (settled_at - start).as_secs_f64()));
        }
    }
    sleep(PAUSE).await;
    crowd.group.ledger.confirm(settled_at)?;
    traffic.stop()?;
    crowd.read_to_the_end().await?;
    crowd.disband().await?;
    Ok(samples)
}

/// What the members share.
struct Group {
    id: GroupId,
    protocol: Protocol,
    topics: Topics,
    ledger: Ledger,
    positions: Positions,
    /// Members send heartbeats early while the group forms and warms up.
    hurried: AtomicBool,
}

struct Crowd {
    address: String,
    group: Arc<Group>,
    rng: Rng,
    /// Dropping a member's sender makes it leave.
    members: Vec<(MemberId, oneshot::Sender<()>)>,
    tasks: JoinSet<Result<()>>,
}

impl Crowd {
    fn new(address: &str, name: String, protocol: Protocol, topics: Topics, rng: Rng) -> Self {
        let ledger = Ledger::new(topics.partitions());
        let id = GroupId(name.into());
        let positions = Positions::new(topics.partitions());
        let group =
            Arc::new(Group { id, protocol, topics, ledger, positions, hurried: true.into() });
        Self { address: address.to_owned(), group, rng, members: Vec::new(), tasks: JoinSet::new() }
    }

    /// Connects in turn, so that no listen queue overflows, and then lets all join together.
    async fn add(&mut self, count: usize) -> Result<()> {
        let mut connections = Vec::new();
        for _ in 0..count {
            let mut connection = AsyncConnection::open(&self.address).await?;
            let versions = connection.call(2, &ApiVersionsRequest::default()).await?;
            admin::check("ApiVersions", versions.error_code)?;
            connections.push(connection);
        }
        for connection in connections {
            let id = self.group.ledger.enrol();
            let (stay, dismissal) = oneshot::channel();
            let member =
                Member::new(id, self.group.clone(), connection, dismissal, self.rng.fork());
            self.tasks.spawn(member.run(self.address.clone()));
            self.members.push((id, stay));
        }
        Ok(())
    }

    /// Has a member join and leave, over and over. Returns when the group last settled.
    async fn warm_up(&mut self, duration: Duration) -> Result<Instant> {
        let start = Instant::now();
        while start.elapsed() < duration {
            self.add(1).await?;
            self.group.ledger.settled().await?;
            let (newest, _) = self.members.pop().context("the group is empty")?;
            self.group.ledger.dismiss(newest);
            self.group.ledger.settled().await?;
        }
        self.group.ledger.settled().await
    }

    async fn read_to_the_end(&self) -> Result<()> {
        let stored = admin::records_stored(&self.address, &self.group.topics).await?;
        let read = || self.group.positions.records_read();
        admin::retry("the members to read every record", async || Ok(read() == stored)).await
    }

    /// A broker refuses the leave of a member that it has evicted, so this checks every member.
    async fn disband(mut self) -> Result<()> {
        self.members.clear();
        self.tasks.join_all().await.into_iter().collect()
    }
}
