//! Runs a state machine that has no I/O on each partition of an internal topic that this node leads.
//!
//! The driver gives the state machine requests and the time, and makes its records durable before
//! it sends the replies. Groups and transactions are two such state machines.

mod coordinator;
mod pending;

use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::{BatchNumber, ClockOffset, Limit, Output, partition_for};
use clattering_metadata::{Image, Settings};
use clattering_protocol::ErrorCode;
use clattering_records::{Timestamp, TopicId};
use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

pub(crate) use self::coordinator::{Coordinator, CoordinatorHandle};
pub(crate) use self::pending::{PendingReply, WriteStatus};
use super::peers::Peers;
use crate::runtime::Environment;
use crate::storage::Catalog;
use crate::storage::state_log::Entry;

/// A listing pauses this long before it looks again for a coordinator that is moving.
const LISTING_RETRY: Duration = Duration::from_millis(20);

/// What the driver needs of a state machine. `clattering-coordinator` documents each step.
pub(crate) trait StateMachine: Send + Sized + 'static {
    /// The internal topic that holds its records.
    const TOPIC: &'static str;
    /// What all its instances on this node share.
    type Shared: Send + Sync;
    type Response: Send;
    type Event;
    type ReplayError: std::error::Error;

    fn new(driver: &Driver<Self>) -> Self;
    fn replay(&mut self, entry: Entry<'_>) -> Result<(), Self::ReplayError>;
    fn loaded(&mut self, now: Timestamp, image: &Image);
    fn set_clock_offset(&mut self, offset: ClockOffset);
    fn unload(&mut self);
    fn advance(&mut self, now: Timestamp, image: &Image);
    fn next_deadline(&self) -> Option<Timestamp>;
    fn drain(&mut self, now: Timestamp, image: &Image) -> Output<Self::Response, Self::Event>;

    /// Returns the batch that must be durable before `event` is acted on.
    fn awaited_by(event: &Self::Event) -> Option<BatchNumber>;
    fn act_on(
        event: Self::Event,
        awaited: WriteStatus,
        source: CoordinatorHandle<Self>,
        driver: &Driver<Self>,
    );
}

/// What the coordinators of one kind use.
pub(crate) struct Driver<M: StateMachine> {
    pub env: Arc<Environment>,
    pub catalog: Arc<Catalog>,
    pub limits: Arc<CoordinatorLimits>,
    pub shared: M::Shared,
}

/// The limits that the coordinators of all kinds share.
pub(crate) struct CoordinatorLimits {
    pub max_groups: Arc<Limit>,
    pub max_bytes: Arc<Limit>,
    /// A coordinator signals this when it has refused a request at a limit.
    pub reached: Notify,
}

impl CoordinatorLimits {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            max_groups: Limit::new("max.groups", settings.max_groups),
            max_bytes: Limit::new("max.coordinator.bytes", settings.max_coordinator_bytes),
            reached: Notify::new(),
        }
    }
}

/// This is indexed by partition.
type CoordinatorList<M> = Vec<Option<Arc<Coordinator<M>>>>;

/// These are this node's coordinators of one kind.
pub(crate) struct Coordinators<M: StateMachine> {
    pub driver: Arc<Driver<M>>,
    /// The id is `None` until a client first looks for a coordinator, which creates the topic.
    hosted: RwLock<(Option<TopicId>, CoordinatorList<M>)>,
}

impl<M: StateMachine> Coordinators<M> {
    pub(super) fn new(
        env: &Arc<Environment>,
        catalog: &Arc<Catalog>,
        limits: &Arc<CoordinatorLimits>,
        shared: M::Shared,
    ) -> Self {
        let driver =
            Driver { env: env.clone(), catalog: catalog.clone(), limits: limits.clone(), shared };
        Self { driver: Arc::new(driver), hosted: RwLock::default() }
    }

    pub(crate) fn has_topic(&self) -> bool {
        self.hosted.read().0.is_some()
    }

    /// Returns the coordinators in the order of their partitions.
    pub(crate) fn all(&self) -> Vec<Arc<Coordinator<M>>> {
        self.hosted.read().1.iter().flatten().cloned().collect()
    }

    /// Returns the coordinators that this node answers for in ListGroups or ListTransactions.
    ///
    /// A client joins the lists of all brokers and takes the result for the whole. So this fails if
    /// there is a partition that neither this node serves nor another is known to lead.
    pub(crate) async fn for_listing(
        &self,
        peers: &Peers,
    ) -> Result<Vec<Arc<Coordinator<M>>>, ErrorCode> {
        let deadline = Instant::now() + self.driver.env.settings.cluster_lease;
        loop {
            peers.check_majority().await.map_err(|_| ErrorCode::CoordinatorNotAvailable)?;
            let topics = self.driver.catalog.topics();
            let own: Option<Vec<_>> = (topics.named(M::TOPIC).into_iter())
                .flat_map(|topic| topic.leaderships())
                .filter(|(_, it)| it.leader.is_none_or(|leader| leader == self.driver.env.id.0))
                .map(|(index, _)| self.at(index))
                .collect();
            match own {
                Some(coordinators) => return Ok(coordinators),
                None if Instant::now() < deadline => sleep(LISTING_RETRY).await,
                None => return Err(ErrorCode::CoordinatorLoadInProgress),
            }
        }
    }

    /// Returns the coordinator of a group or of a transactional id, if it is on this node.
    pub(crate) fn of(&self, key: &str) -> Option<Arc<Coordinator<M>>> {
        let count = i32::try_from(self.hosted.read().1.len()).unwrap_or(i32::MAX);
        self.at(partition_for(key, count))
    }

    pub(crate) fn at(&self, index: i32) -> Option<Arc<Coordinator<M>>> {
        self.hosted.read().1.get(index as usize)?.clone().filter(|it| it.is_led())
    }

    /// Starts and retires coordinators as the topic and its leaders change, and returns those that it
    /// has started. Calls must not overlap, and they block while coordinators load.
    pub(crate) fn follow_topic(&self) -> Vec<Arc<Coordinator<M>>> {
        let topics = self.driver.catalog.topics();
        let topic = topics.named(M::TOPIC);
        let id = topic.map(|topic| topic.metadata.id);
        let (earlier_id, mut coordinators) = self.hosted.read().clone();
        let own = |index| {
            topic?
                .partition(index)
                .ok()
                .filter(|partition| partition.leadership.leader == Some(self.driver.env.id.0))
        };
        let is_current = |it: &Coordinator<M>| {
            earlier_id == id
                && own(it.index).is_some_and(|partition| partition.leadership.epoch == it.epoch)
        };
        let ended = coordinators.iter_mut().filter_map(|slot| slot.take_if(|it| !is_current(it)));
        ended.for_each(|it| it.retire());
        coordinators.resize(topic.map_or(0, |topic| topic.metadata.partitions as usize), None);
        let mut started = Vec::new();
        for (index, slot) in (0..).zip(&mut coordinators).filter(|(_, slot)| slot.is_none()) {
            *slot = own(index).map(|partition| Coordinator::start(&self.driver, index, partition));
            started.extend(slot.clone());
        }
        *self.hosted.write() = (id, coordinators);
        started
    }
}
