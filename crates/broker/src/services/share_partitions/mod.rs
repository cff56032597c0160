//! The share-partitions that this node leads, and the share sessions of its clients.
//!
//! A partition's share state is stored in the partition of `__share_group_state` that is in the same
//! shard. So one node leads both, and an acknowledgement crosses the network only to be replicated.
//! When a partition moves to another shard, its share state is copied there while it is frozen.

mod admin;
mod sessions;
mod state_machine;
mod waiters;

use std::collections::BTreeSet;
use std::sync::Arc;

use clattering_coordinator::{ShareCoordinator, ShareKey, Ticket};
use clattering_metadata::{Image, PartitionPlacement, SHARE_GROUP_STATE, Topic};
use clattering_protocol::ErrorCode;
use clattering_records::{Timestamp, TopicId};

use self::sessions::Sessions;
pub(crate) use self::sessions::{
    CLOSING_EPOCH, OPENING_EPOCH, PartitionId, SessionEpoch, SessionKey, SessionOwner,
    SessionPartition, is_valid_member_id,
};
pub(crate) use self::state_machine::{DeadLetterWriter, DeadLetters};
use self::state_machine::{Hooks, Machine};
pub(crate) use self::waiters::{Place, Waiter};
use super::coordinator_driver::{Coordinator, CoordinatorLimits, Coordinators};
use super::peers::Peers;
use crate::runtime::Environment;
use crate::storage::Catalog;

pub(crate) struct SharePartitions {
    env: Arc<Environment>,
    catalog: Arc<Catalog>,
    peers: Arc<Peers>,
    coordinators: Coordinators<Machine>,
    pub sessions: Sessions,
}

/// This is the way to one of this node's share coordinators.
#[derive(Clone)]
pub(crate) struct ShareState {
    coordinator: Arc<Coordinator<Machine>>,
    env: Arc<Environment>,
    /// The coordinator is used for this partition alone, and only while it is in the coordinator's shard.
    partition: Option<PartitionId>,
}

/// Returns `__share_group_state` with a partition for each data shard.
pub(super) fn with_state_partitions(image: &Image, mut topic: Topic) -> Topic {
    let covered = BTreeSet::from_iter(topic.placement.iter().map(|(_, it)| it.shard));
    let lacking = image.shards().map(|(number, _)| number).filter(|it| !covered.contains(it));
    Arc::make_mut(&mut topic.placement.partitions).extend(lacking.map(PartitionPlacement::new));
    topic.partitions = topic.partitions.max(topic.placement.partitions.len() as i32);
    topic
}

/// Returns the partition of `__share_group_state` that has the share state of a shard's partitions.
fn state_partition_in(image: &Image, shard: usize) -> Option<i32> {
    let mut partitions = image.topic(SHARE_GROUP_STATE)?.placement.iter();
    partitions.find(|(_, it)| it.shard == shard).map(|(index, _)| index)
}

fn placement_of(image: &Image, topic: TopicId, index: i32) -> Option<&PartitionPlacement> {
    image.topic_by_id(topic)?.placement.of(index)
}

/// Returns the partition of `__share_group_state` that has a data partition's share state.
fn state_partition_of(image: &Image, topic: TopicId, index: i32) -> Option<i32> {
    match placement_of(image, topic, index) {
        Some(placement) => state_partition_in(image, placement.shard),
        None => image.topic(SHARE_GROUP_STATE).map(|_| 0),
    }
}

/// Returns whether a data partition is on its way to the shard of the state partition `home`.
fn is_moving_to(image: &Image, (topic, index): PartitionId, home: i32) -> bool {
    let moving = placement_of(image, topic, index).and_then(|it| it.moving);
    moving.is_some_and(|it| state_partition_in(image, it.to) == Some(home))
}

/// Fails unless the state partition `home` may change a data partition's share state. After a freeze,
/// the state may have been copied already, and a change would be lost.
fn check_home(image: &Image, (topic, index): PartitionId, home: i32) -> Result<(), ErrorCode> {
    let is_elsewhere = |it: &PartitionPlacement| {
        it.freeze().is_some() || state_partition_in(image, it.shard) != Some(home)
    };
    if placement_of(image, topic, index).is_some_and(is_elsewhere) {
        return Err(ErrorCode::NotCoordinator);
    }
    Ok(())
}

impl SharePartitions {
    pub(super) fn new(
        env: &Arc<Environment>,
        catalog: &Arc<Catalog>,
        limits: &Arc<CoordinatorLimits>,
        peers: &Arc<Peers>,
    ) -> Self {
        Self {
            env: env.clone(),
            catalog: catalog.clone(),
            peers: peers.clone(),
            coordinators: Coordinators::new(env, catalog, limits, Hooks::default()),
            sessions: Sessions::new(env.settings.group_share_max_share_sessions),
        }
    }

    /// Call this once, before any coordinator is loaded.
    pub(crate) fn set_dead_letter_writer(&self, writer: Arc<dyn DeadLetterWriter>) {
        self.coordinators.driver.shared.dead_letter_writer.get_or_init(|| writer);
    }

    /// Starts and retires coordinators, and drops the state of deleted and moved partitions. Calls must not overlap,
    /// and they block.
    pub(super) fn follow_topics(&self, have_topics_changed: bool) {
        self.coordinators.follow_topic();
        for coordinator in self.coordinators.all().iter().filter(|_| have_topics_changed) {
            coordinator
                .operate(|machine, _, image| machine.drop_departed(image, coordinator.index));
        }
    }

    /// Says whether `__share_group_state` has all its partitions, and this node has seen that.
    pub(super) fn has_state_topic(&self) -> bool {
        let topics = self.catalog.topics();
        let partitions = topics.named(SHARE_GROUP_STATE).map_or(0, |it| it.metadata.partitions);
        partitions as usize >= topics.leaders.data_shards().max(1) && self.coordinators.has_topic()
    }

    /// Lets the locks expire that a jump of the wall clock has made due.
    pub(crate) fn follow_clock(&self) {
        for coordinator in self.coordinators.all() {
            coordinator.operate(Machine::follow_clock);
        }
    }

    /// Returns the coordinator that has a share-partition, if it is on this node.
    pub(crate) async fn state_of(&self, key: &ShareKey) -> Result<ShareState, ErrorCode> {
        let index = state_partition_of(&self.catalog.topics().image, key.topic, key.partition);
        let state = self.state_at(index.ok_or(ErrorCode::CoordinatorNotAvailable)?).await?;
        Ok(ShareState { partition: Some((key.topic, key.partition)), ..state })
    }

    /// A single broker keeps all its share state in partition 0, and may since have become a cluster. So
    /// before another partition's first use, its coordinator takes over what belongs to its shard.
    async fn state_at(&self, index: i32) -> Result<ShareState, ErrorCode> {
        let state = self.local_state(index)?;
        if index > 0 && !state.coordinator.operate(|machine, _, _| machine.may_serve(index)) {
            state.coordinator.operate(|machine, _, _| machine.inner.check_active())?;
            let records = Box::pin(self.export_for(index)).await?;
            state.coordinator.operate(|Machine { inner, .. }, _, _| {
                inner.check_active()?;
                inner.adopt(records).map_err(|_| ErrorCode::CorruptMessage)
            })?;
        }
        Ok(state)
    }

    fn local_state(&self, index: i32) -> Result<ShareState, ErrorCode> {
        let coordinator = self.coordinators.at(index).ok_or(ErrorCode::NotCoordinator)?;
        Ok(ShareState { coordinator, env: self.env.clone(), partition: None })
    }

    pub(crate) fn waiters(&self) -> &waiters::Waiters {
        &self.coordinators.driver.shared.waiters
    }

    /// Ends a session, and takes back the records that its member holds in its partitions. The member
    /// may have opened another session while the closing request waited for the disk. That one stays.
    pub(crate) fn close_session(&self, key: &SessionKey, epoch: &SessionEpoch) {
        self.release(key, self.sessions.remove(key, epoch));
    }

    fn release(&self, session: &SessionKey, partitions: Vec<PartitionId>) {
        let topics = self.catalog.topics();
        let settings = self.env.settings.share_group(&topics.image, &session.group);
        for (topic, partition) in partitions {
            let key = ShareKey { group: session.group.clone(), topic, partition };
            // The locks are gone already if the coordinator has moved, or is being loaded.
            if let Some(index) = state_partition_of(&topics.image, topic, partition)
                && let Ok(state) = self.local_state(index)
            {
                _ = state
                    .operate(|it, now| it.release_member(now, &settings, &key, &session.member));
            }
        }
    }
}

impl ShareState {
    fn serving<'a>(
        &self,
        machine: &'a mut Machine,
        image: &Image,
    ) -> Result<&'a mut ShareCoordinator, ErrorCode> {
        let index = self.coordinator.index;
        self.partition.map_or(Ok(()), |partition| check_home(image, partition, index))?;
        machine.serving(index)
    }

    /// Lets `act` use the coordinator, and does not wait for what it writes.
    pub(crate) fn operate<T>(
        &self,
        act: impl FnOnce(&mut ShareCoordinator, Timestamp) -> T,
    ) -> Result<T, ErrorCode> {
        self.coordinator.operate(|machine, now, image| Ok(act(self.serving(machine, image)?, now)))
    }

    /// Lets `act` use the coordinator, and returns its result once the coordinator has answered the
    /// ticket and the records behind that answer are durable.
    pub(crate) async fn submit<T>(
        &self,
        act: impl FnOnce(&mut ShareCoordinator, Timestamp, Ticket) -> T,
    ) -> Result<T, ErrorCode> {
        let mut outcome = Err(ErrorCode::NotCoordinator);
        let reply = self.coordinator.submit(|machine, now, image, ticket| {
            outcome = self.serving(machine, image).map(|inner| act(inner, now, ticket));
            outcome.is_err().then_some(())
        });
        match reply.get(&self.env.tasks.stopping).await {
            Some(Ok(())) => outcome,
            _ if self.coordinator.is_led() => Err(ErrorCode::KafkaStorageError),
            _ => Err(ErrorCode::NotCoordinator),
        }
    }
}
