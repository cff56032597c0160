//! The share-partitions that this node leads, and the share sessions of its clients.
//!
//! A partition's share state is stored in the partition of `__share_group_state` that is in the same
//! shard. So one node leads both, and an acknowledgement crosses the network only to be replicated.

mod admin;
mod sessions;
mod state_machine;
mod waiters;

use std::sync::Arc;

use clattering_coordinator::{ShareCoordinator, ShareKey, Ticket};
use clattering_metadata::SHARE_GROUP_STATE;
use clattering_protocol::ErrorCode;
use clattering_records::{Timestamp, TopicId};
use clattering_replication::shard_of;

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
use crate::storage::{Catalog, Topics};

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
}

/// Returns how many partitions `__share_group_state` needs, which is one for each shard that has data.
pub(super) fn state_partitions(topics: &Topics) -> i32 {
    (topics.leaders.0.len() as i32 - 1).max(1)
}

/// Returns the partition of `__share_group_state` that has a data partition's share state. This is
/// part of the stored format.
fn state_partition_of(topics: &Topics, topic: TopicId, index: i32) -> Option<i32> {
    let (state, shards) = (&topics.named(SHARE_GROUP_STATE)?.metadata, topics.leaders.0.len());
    let shard = shard_of(topic, index.max(0), shards);
    (0..state.partitions).find(|candidate| shard_of(state.id, *candidate, shards) == shard)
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

    /// Starts and retires coordinators, and drops the state of deleted topics. Calls must not overlap,
    /// and they block.
    pub(super) fn follow_topics(&self, have_topics_changed: bool) {
        self.coordinators.follow_topic();
        for coordinator in self.coordinators.all().iter().filter(|_| have_topics_changed) {
            coordinator.operate(|machine, _, image| machine.drop_deleted_topics(image));
        }
    }

    /// Says whether `__share_group_state` has all its partitions, and this node has seen that.
    pub(super) fn has_state_topic(&self) -> bool {
        let topics = self.catalog.topics();
        let partitions = topics.named(SHARE_GROUP_STATE).map_or(0, |it| it.metadata.partitions);
        partitions >= state_partitions(&topics) && self.coordinators.has_topic()
    }

    /// Lets the locks expire that a jump of the wall clock has made due.
    pub(crate) fn follow_clock(&self) {
        for coordinator in self.coordinators.all() {
            coordinator.operate(Machine::follow_clock);
        }
    }

    /// Returns the coordinator that has a share-partition, if it is on this node.
    pub(crate) async fn state_of(&self, key: &ShareKey) -> Result<ShareState, ErrorCode> {
        let index = state_partition_of(&self.catalog.topics(), key.topic, key.partition);
        self.state_at(index.ok_or(ErrorCode::CoordinatorNotAvailable)?).await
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
        Ok(ShareState { coordinator, env: self.env.clone() })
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
            if let Some(index) = state_partition_of(&topics, topic, partition)
                && let Ok(state) = self.local_state(index)
            {
                _ = state
                    .operate(|it, now| it.release_member(now, &settings, &key, &session.member));
            }
        }
    }
}

impl ShareState {
    /// Lets `act` use the coordinator, and does not wait for what it writes.
    pub(crate) fn operate<T>(
        &self,
        act: impl FnOnce(&mut ShareCoordinator, Timestamp) -> T,
    ) -> Result<T, ErrorCode> {
        let index = self.coordinator.index;
        self.coordinator.operate(|machine, now, _| Ok(act(machine.serving(index)?, now)))
    }

    /// Lets `act` use the coordinator, and returns its result once the coordinator has answered the
    /// ticket and the records behind that answer are durable.
    pub(crate) async fn submit<T>(
        &self,
        act: impl FnOnce(&mut ShareCoordinator, Timestamp, Ticket) -> T,
    ) -> Result<T, ErrorCode> {
        let (index, mut outcome) = (self.coordinator.index, Err(ErrorCode::NotCoordinator));
        let reply = self.coordinator.submit(|machine, now, _, ticket| {
            outcome = machine.serving(index).map(|inner| act(inner, now, ticket));
            outcome.is_err().then_some(())
        });
        match reply.get(&self.env.tasks.stopping).await {
            Some(Ok(())) => outcome,
            _ if self.coordinator.is_led() => Err(ErrorCode::KafkaStorageError),
            _ => Err(ErrorCode::NotCoordinator),
        }
    }
}
