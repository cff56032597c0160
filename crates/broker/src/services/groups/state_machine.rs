//! Fits a [`GroupCoordinator`] to the driver, and loads and feeds the history of its groups.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use clattering_coordinator::{
    Assignor, BatchNumber, ClockOffset, EncodedRecord, Event, GroupConfig, GroupCoordinator,
    History, MigrationPolicy, Output, Progress, RecordError, Response, StoredHistory,
};
use clattering_metadata::{CONSUMER_OFFSETS, Image};
use clattering_protocol::Count;
use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::progress::RecentProgress;
use super::rebalances;
use crate::services::coordinator_driver::{CoordinatorHandle, Driver, StateMachine, WriteStatus};
use crate::storage::state_log::Entry;

#[derive(Default)]
pub(crate) struct SharedByGroups {
    /// This counts the members of all consumer groups, which share one budget of heartbeats.
    consumer_members: AtomicUsize,
    /// Code that also needs a coordinator's lock takes that one first.
    pub history: Mutex<History>,
    /// Code that changes the history signals this, to have the change written.
    pub history_changed: Notify,
    pub progress: RecentProgress,
}

/// This wraps a coordinator, so that its members and rebalances are counted among the broker's.
pub(crate) struct GroupStateMachine {
    pub inner: GroupCoordinator,
    /// This is true while it has replayed its partition, and so knows all of its groups.
    pub is_loaded: bool,
    clock_offset: ClockOffset,
    /// This is its share of the count of members.
    own_members: usize,
    /// A replay collects the records of the history here.
    stored_history: StoredHistory,
    /// These remove the history that the load found of groups that do not exist.
    tombstones: Vec<EncodedRecord>,
    shared: Arc<SharedByGroups>,
}

impl GroupStateMachine {
    /// Returns how many members of consumer groups the broker's other coordinators serve.
    pub(super) fn members_elsewhere(&self) -> usize {
        self.shared.consumer_members.load(Relaxed) - self.own_members
    }

    /// Returns the records that store the history of these groups.
    pub(super) fn take_history_records(&mut self, groups: &[GroupId]) -> Vec<EncodedRecord> {
        if !self.is_loaded {
            return Vec::new();
        }
        let (mut records, mut history) =
            (std::mem::take(&mut self.tombstones), self.shared.history.lock());
        for id in groups {
            let is_gone = self.inner.is_unknown_group(id);
            records.extend(if is_gone { history.delete(id) } else { history.take_records(id) });
        }
        records
    }

    /// Adds the tombstones of a group's history to the records that delete the group, and forgets its
    /// progress.
    fn delete_history(&self, records: &mut Vec<EncodedRecord>) {
        let tombstones = records.iter().filter(|it| it.value.is_none());
        let groups: BTreeSet<_> = tombstones.filter_map(EncodedRecord::group_id).collect();
        for id in groups.iter().filter(|id| self.inner.is_unknown_group(id)) {
            records.extend(self.shared.history.lock().delete(id));
            self.shared.progress.forget(id);
        }
    }
}

impl StateMachine for GroupStateMachine {
    const TOPIC: &'static str = CONSUMER_OFFSETS;
    type Shared = Arc<SharedByGroups>;
    type ReplayError = RecordError;
    type Response = Response;
    type Event = Event;

    fn new(driver: &Driver<Self>) -> Self {
        let inner = GroupCoordinator::new(config(driver), driver.env.random.seed());
        Self {
            inner,
            is_loaded: false,
            clock_offset: ClockOffset::default(),
            own_members: 0,
            stored_history: StoredHistory::default(),
            tombstones: Vec::new(),
            shared: driver.shared.clone(),
        }
    }

    fn replay(&mut self, entry: Entry<'_>) -> Result<(), RecordError> {
        match entry {
            Entry::Record { key, value, .. } if self.stored_history.replay(key, value) => Ok(()),
            Entry::Record { key, value, transaction: None } => self.inner.replay(key, value),
            Entry::Record { key, value, transaction: Some(producer) } => {
                self.inner.replay_pending(producer, key, value)
            }
            Entry::Marker(marker) => {
                self.inner.replay_marker(marker);
                Ok(())
            }
        }
    }

    fn loaded(&mut self, now: Timestamp, image: &Image) {
        self.inner.loaded(now, image);
        self.is_loaded = true;
        let stored = std::mem::take(&mut self.stored_history);
        let mut history = self.shared.history.lock();
        history.clock_offset = self.clock_offset;
        let leftovers = history.load(now, stored, |id| !self.inner.is_unknown_group(id));
        for id in self.inner.group_ids() {
            history.resume(now, image, id, self.inner.members(image, id));
        }
        self.tombstones = leftovers.tombstones;
        if leftovers.unreadable > 0 {
            let records = Count(leftovers.unreadable, "record");
            tracing::warn!("skipped {records} of the history of groups, as damaged or unknown");
        }
    }

    fn set_clock_offset(&mut self, offset: ClockOffset) {
        self.clock_offset = offset;
        self.inner.set_clock_offset(offset);
    }

    fn unload(&mut self) {
        for id in self.inner.group_ids() {
            self.shared.history.lock().forget(id);
            self.shared.progress.forget(id);
        }
        self.inner.unload();
        self.is_loaded = false;
    }

    fn advance(&mut self, now: Timestamp, image: &Image) {
        self.inner.advance(now, image);
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        self.inner.next_deadline()
    }

    fn drain(&mut self, now: Timestamp, image: &Image) -> Output {
        let before = std::mem::replace(&mut self.own_members, self.inner.consumer_members());
        if before != self.own_members {
            self.shared.consumer_members.fetch_add(self.own_members, Relaxed);
            self.shared.consumer_members.fetch_sub(before, Relaxed);
        }
        for (group, member) in self.inner.take_restarts() {
            self.shared.history.lock().note_restart(now, &group, member);
            self.shared.history_changed.notify_one();
        }
        for action in self.inner.take_actions() {
            self.shared.history.lock().record_action(now, &action);
            self.shared.history_changed.notify_one();
        }
        let mut output = self.inner.drain();
        if !output.events.is_empty() {
            let mut history = self.shared.history.lock();
            history.clock_offset = self.clock_offset;
            output.events =
                rebalances::record(&mut history, now, image, &self.inner, output.events);
            self.shared.history_changed.notify_one();
        }
        self.delete_history(&mut output.records);
        output
    }

    fn awaited_by(_: &Event) -> Option<BatchNumber> {
        None
    }

    /// A rebalance gets one line, at its end.
    fn act_on(event: Event, _: WriteStatus, _: CoordinatorHandle<Self>, driver: &Driver<Self>) {
        driver.env.metrics.count_rebalance(&event);
        if event.progress == Progress::Began {
            tracing::debug!("rebalance: {event}");
        } else {
            tracing::info!("rebalance: {event}");
        }
    }
}

fn config(driver: &Driver<GroupStateMachine>) -> GroupConfig {
    let settings = &driver.env.settings;
    GroupConfig {
        min_session_timeout: settings.group_min_session_timeout,
        max_session_timeout: settings.group_max_session_timeout,
        initial_rebalance_delay: settings.group_initial_rebalance_delay,
        max_size: settings.group_max_size,
        offset_metadata_max_bytes: settings.offset_metadata_max_bytes,
        commit_max_bytes: settings.topic_defaults(&driver.catalog.topics().image).max_message_bytes,
        offsets_retention: settings.offsets_retention,
        consumer_session_timeout: settings.group_consumer_session_timeout,
        consumer_heartbeat_interval: settings.group_consumer_heartbeat_interval,
        consumer_max_size: settings.group_consumer_max_size,
        assignors: settings
            .group_consumer_assignors
            .iter()
            .filter_map(|name| Assignor::named(name))
            .collect(),
        migration_policy: MigrationPolicy {
            upgrade: settings.group_consumer_may_upgrade,
            downgrade: settings.group_consumer_may_downgrade,
        },
        settings: settings.clone(),
        max_groups: driver.limits.max_groups.clone(),
        max_bytes: driver.limits.max_bytes.clone(),
    }
}
