//! All groups of a coordinator share one context, which has the time, the settings, the timers and
//! the output.
//!
//! [`Context::write`] is the only way for live traffic to change the [`GroupStore`], so the store
//! never holds what the log will not.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use clattering_protocol::StrBytes;
use clattering_protocol::messages::GroupId;
use clattering_records::{Marker, Timestamp, TopicId};
use uuid::Uuid;

use crate::common::output::{Outbox, Output};
use crate::common::timers::Timers;
use crate::group::first_commit_times::FirstCommitTimes;
use crate::group::timer::Timer;
use crate::group::withholding::Hold;
use crate::record::{CommittedOffset, OffsetKey, Record};
use crate::{
    Action, BatchNumber, ClockOffset, Event, GroupConfig, GroupStore, Limit, MemberIdentity,
    ProducerIdAndEpoch, Response, Ticket, TransactionPart,
};

#[derive(Debug)]
pub(crate) struct Context {
    /// This is the monotonic time. A record gets [`Self::wall_time`] instead.
    pub now: Timestamp,
    pub clock_offset: ClockOffset,
    pub config: GroupConfig,
    pub timers: Timers<Timer>,
    /// The broker's other coordinators serve this many members of consumer groups.
    pub members_elsewhere: usize,
    /// A sync takes this long, if the disk is slow.
    pub sync_time: Duration,
    random: fastrand::Rng,
    store: GroupStore,
    outbox: Outbox<Response, Event>,
    last_writes: HashMap<GroupId, LastWrites>,
    /// This replaces the entry in `last_writes` of every deleted group.
    last_deletion: Option<BatchNumber>,
    /// These static members have come back since the last drain.
    pub restarts: Vec<(GroupId, MemberIdentity)>,
    pub first_commit_times: FirstCommitTimes,
    pub holds: HashMap<GroupId, Hold>,
    /// These groups have resolved their subscriptions since the topics last changed.
    pub groups_with_cached_topics: BTreeSet<GroupId>,
    /// Users have taken these actions since the last drain.
    pub actions: Vec<Action>,
}

/// These batches last changed a group. Membership and offsets are tracked separately, so that a
/// rebalance does not wait for the sync of a commit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LastWrites {
    pub membership: Option<BatchNumber>,
    pub offsets: Option<BatchNumber>,
}

impl Context {
    pub fn new(config: GroupConfig, seed: u64) -> Self {
        Self {
            now: Timestamp::NONE,
            clock_offset: ClockOffset::default(),
            config,
            timers: Timers::default(),
            members_elsewhere: 0,
            sync_time: Duration::ZERO,
            random: fastrand::Rng::with_seed(seed),
            store: GroupStore::default(),
            outbox: Outbox::default(),
            last_writes: HashMap::new(),
            last_deletion: None,
            restarts: Vec::new(),
            first_commit_times: FirstCommitTimes::default(),
            holds: HashMap::new(),
            groups_with_cached_topics: BTreeSet::new(),
            actions: Vec::new(),
        }
    }

    pub fn wall_time(&self) -> Timestamp {
        self.clock_offset.to_wall(self.now)
    }

    pub fn store(&self) -> &GroupStore {
        &self.store
    }

    /// Applies a record that is already in the log.
    pub fn replay(&mut self, record: Record) {
        self.store.apply(record);
    }

    pub fn replay_marker(&mut self, marker: Marker) {
        self.store.end_transaction(marker.producer_id, marker.commit);
    }

    /// Applies a new record, and adds it to the open batch.
    pub fn write(&mut self, record: Record) {
        let batch = Some(self.outbox.write(record.encode()));
        let writes = self.last_writes_mut(record.group_id());
        match record {
            Record::Group(..)
            | Record::Consumer(..)
            | Record::Share(..)
            | Record::ShareTopics(..)
            | Record::Pause(..)
            | Record::Withheld(..) => {
                writes.membership = batch;
            }
            Record::Offset(..) | Record::Pending(..) => writes.offsets = batch,
        }
        if let Record::Offset(key, new) = &record {
            self.first_commit_times.note(key, self.store.offset(key), new.as_ref());
        }
        self.store.apply(record);
    }

    /// Writes an offset in a transaction. One batch holds the offsets of one producer only.
    pub fn write_pending(
        &mut self,
        producer: ProducerIdAndEpoch,
        key: OffsetKey,
        offset: CommittedOffset,
    ) {
        self.outbox.join_transaction(TransactionPart::Records(producer));
        self.write(Record::Pending(producer.id, key, offset));
    }

    /// Applies a new marker, which is a batch of its own.
    pub fn end_transaction(&mut self, marker: Marker) -> BatchNumber {
        let batch = self.outbox.join_transaction(TransactionPart::End(marker));
        for group_id in self.store.end_transaction(marker.producer_id, marker.commit) {
            match self.store.offsets(&group_id) {
                Some(_) => self.last_writes_mut(&group_id).offsets = Some(batch),
                None => self.forget_writes(&group_id),
            }
        }
        batch
    }

    fn last_writes_mut(&mut self, group_id: &GroupId) -> &mut LastWrites {
        let deleted = self.writes_of_deleted_groups();
        self.last_writes.entry(group_id.clone()).or_insert(deleted)
    }

    fn writes_of_deleted_groups(&self) -> LastWrites {
        LastWrites { membership: self.last_deletion, offsets: self.last_deletion }
    }

    pub fn last_batch(&self) -> Option<BatchNumber> {
        self.outbox.last_batch()
    }

    pub fn last_writes(&self, group_id: &GroupId) -> LastWrites {
        let deleted = self.writes_of_deleted_groups();
        self.last_writes.get(group_id).copied().unwrap_or(deleted)
    }

    /// Stops tracking the writes of a group that has just been deleted.
    pub fn forget_writes(&mut self, group_id: &GroupId) {
        self.last_writes.remove(group_id);
        self.groups_with_cached_topics.remove(group_id);
        self.last_deletion = self.last_batch();
    }

    /// Returns true if any record has been written since the last drain.
    pub fn has_written(&self) -> bool {
        self.outbox.has_written()
    }

    /// Lets the open batch wait to share a sync with others, if it has only one record.
    pub fn delay_single_record(&mut self, max_delay: Duration) {
        self.outbox.delay_single_record(max_delay);
    }

    /// Lets the open batch wait, which also delays the replies that depend on it.
    pub fn delay_batch(&mut self, max_delay: Duration) {
        self.outbox.delay_batch(max_delay);
    }

    /// Sends a reply that depends on no record.
    pub fn reply(&mut self, ticket: Ticket, response: Response) {
        self.reply_after(None, ticket, response);
    }

    /// Sends a reply that shows a group's membership, once that is durable.
    pub fn reply_when_stored(&mut self, group_id: &GroupId, ticket: Ticket, response: Response) {
        self.reply_after(self.last_writes(group_id).membership, ticket, response);
    }

    pub fn reply_after(&mut self, after: Option<BatchNumber>, ticket: Ticket, response: Response) {
        self.outbox.reply(after, ticket, response);
    }

    pub fn report(&mut self, event: Event) {
        self.outbox.report(event);
    }

    pub fn report_action(&mut self, action: Action) {
        self.actions.push(action);
    }

    pub fn note_refusal(&mut self, limit: Arc<Limit>) {
        self.outbox.note_refusal(self.now, limit);
    }

    pub fn note_restart(&mut self, group_id: &GroupId, member: &MemberIdentity) {
        self.restarts.push((group_id.clone(), member.clone()));
    }

    pub fn set_timer(&mut self, timer: Timer, delay: Duration) {
        self.timers.set(timer, self.now + delay);
    }

    pub fn random_uuid(&mut self) -> Uuid {
        uuid::Builder::from_random_bytes(self.random.u128(..).to_be_bytes()).into_uuid()
    }

    /// Returns a member id in the form that Kafka uses for a consumer group.
    pub fn random_id(&mut self) -> StrBytes {
        TopicId(self.random_uuid()).to_string().into()
    }

    pub fn drain(&mut self) -> Output<Response, Event> {
        self.restarts.clear();
        self.actions.clear();
        self.outbox.drain()
    }
}
