//! Measures joins in a large group of lightweight members, which read a default producer's records.
//!
//! Each member has two connections. An eviction shows as an error that a rebalance does not call
//! for, and any such error makes the run invalid.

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
use crate::ownership::{MemberId, Ownership};
use crate::samples::{Metric, Samples, random_time};
use crate::traffic::Traffic;

const PARTITIONS_PER_MEMBER: usize = 10;
const JOINS: usize = 7;
const WARM_UP: Duration = Duration::from_secs(20);
/// These joins run at the normal heartbeat interval, because the JVM compiles much of its code
/// again when the early heartbeats end.
const WARM_UP_JOINS: usize = 1;
/// A join must not fall within Kafka's `group.consumer.assignment.interval.ms` of the previous one.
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
    let mut large_group = LargeGroup::new(&broker.address, name, protocol, topics, rng.fork());
    let unmeasured = broker.subject.warm_up(WARM_UP_JOINS);
    large_group.add(members - JOINS / 2 - unmeasured).await?;
    large_group.group.ownership.settled().await?;
    let mut settled_at = large_group.warm_up(broker.subject.warm_up(WARM_UP)).await?;
    large_group.group.is_warming_up.store(false, Ordering::Relaxed);
    sleep(REST).await;

    let mut samples = Samples::new();
    for join in 0..unmeasured + JOINS {
        sleep(random_time(&mut rng, PAUSE, PAUSE_SPAN)).await;
        large_group.group.ownership.confirm(settled_at)?;
        let (cpu_before, start) = (broker.cpu_time()?, Instant::now());
        large_group.add(1).await?;
        settled_at = large_group.group.ownership.settled().await?;
        let cpu = broker.cpu_time()? - cpu_before;
        if join >= unmeasured {
            samples.push((Metric::JoinCpu, cpu.as_secs_f64() * 1e3));
            samples.push((Metric::JoinTime, (settled_at - start).as_secs_f64()));
        }
    }
    sleep(PAUSE).await;
    large_group.group.ownership.confirm(settled_at)?;
    traffic.stop()?;
    large_group.read_to_the_end().await?;
    large_group.disband().await?;
    Ok(samples)
}

/// What the members share.
struct Group {
    id: GroupId,
    protocol: Protocol,
    topics: Topics,
    ownership: Ownership,
    positions: Positions,
    /// Members send heartbeats early while the group forms and warms up.
    is_warming_up: AtomicBool,
}

struct LargeGroup {
    address: String,
    group: Arc<Group>,
    rng: Rng,
    /// Dropping a member's sender makes it leave.
    members: Vec<(MemberId, oneshot::Sender<()>)>,
    tasks: JoinSet<Result<()>>,
}

impl LargeGroup {
    fn new(address: &str, name: String, protocol: Protocol, topics: Topics, rng: Rng) -> Self {
        let ownership = Ownership::new(topics.partitions());
        let id = GroupId(name.into());
        let positions = Positions::new(topics.partitions());
        let group = Arc::new(Group {
            id,
            protocol,
            topics,
            ownership,
            positions,
            is_warming_up: true.into(),
        });
        Self { address: address.to_owned(), group, rng, members: Vec::new(), tasks: JoinSet::new() }
    }

    /// Connects the new members one by one, so that no listen queue overflows, and then lets them
    /// all join together.
    async fn add(&mut self, count: usize) -> Result<()> {
        let mut connections = Vec::new();
        for _ in 0..count {
            let mut connection = AsyncConnection::open(&self.address).await?;
            let versions = connection.call(2, &ApiVersionsRequest::default()).await?;
            admin::check("ApiVersions", versions.error_code)?;
            connections.push(connection);
        }
        for connection in connections {
            let id = self.group.ownership.add_member();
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
            self.group.ownership.settled().await?;
            let (newest, _) = self.members.pop().context("the group is empty")?;
            self.group.ownership.dismiss(newest);
            self.group.ownership.settled().await?;
        }
        self.group.ownership.settled().await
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
