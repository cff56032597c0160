//! A partition's state in memory: the published log, and the queue of writes on top of it.
//!
//! No batch changes the log's state before it is written. What the pending batches change is kept
//! apart, so a rollback only has to drop that. Nothing here does I/O.

mod import;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use clattering_records::{
    Batch, LeaderEpoch, Offset, Producer, ProducerId, Timestamp, TimestampType,
};

use super::PartitionInfo;
use crate::log_state::LogState;
use crate::partition::read::publish_times::PublishTimes;
use crate::partition::shared::Shared;
use crate::partition::write::receipt::Completion;
use crate::producers::count::ProducerCount;
use crate::producers::{self, ProducerState, RecentBatch};
use crate::segment::{Tail, effective_timestamp};
use crate::{
    Append, Assignment, ChangeListener, Receipt, Rejection, ReplicatedWrite, Roll, StorageError,
    View, WriteError,
};

/// Kafka's `producer.id.expiration.check.interval.ms`.
const EXPIRY_CHECK_INTERVAL: Duration = Duration::from_secs(10 * 60);

/// Up to this size, a second copy in the journal costs less than a sync of the segment.
pub(super) const SMALL_WRITE_BYTES: usize = 64 << 10;

/// A replicated write takes no more batches once it has this size, which bounds the size of a
/// proposal.
const REPLICATED_WRITE_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Open,
    Closed,
    Deleted,
}

/// A batch that has its offsets and awaits the disk.
pub(super) struct PendingBatch {
    pub batch: Batch,
    /// The base offset of the segment that it goes in.
    pub segment: Offset,
    now: Timestamp,
}

/// The batches that share one write and one sync.
pub(super) struct PendingWrite {
    pub entries: Vec<PendingBatch>,
    /// The number of bytes that may still join this write.
    room: usize,
    /// A replicator has taken this write, and may commit it.
    is_proposed: bool,
    roll: Roll,
    completion: Arc<Completion>,
}

impl PendingWrite {
    fn holds(&self, offset: Offset) -> bool {
        self.entries.last().is_some_and(|last| offset < last.batch.next_offset())
    }
}

/// How the partition will look once all pending batches are published.
struct Unpublished {
    next_offset: Offset,
    tail: Option<Tail>,
    /// This holds only the producers that have a pending batch.
    producers: BTreeMap<ProducerId, ProducerState>,
    bytes: usize,
}

impl Unpublished {
    fn none_after(log: &LogState) -> Self {
        let next_offset = log.view().high_watermark;
        Self { next_offset, tail: log.tail(), producers: BTreeMap::new(), bytes: 0 }
    }
}

pub(super) struct State {
    pub status: Status,
    pub log: LogState,
    pub watchers: Vec<Arc<dyn ChangeListener>>,
    /// True while the writer pool or the replicator has this partition in its queue, or is writing
    /// it.
    pub scheduled: bool,
    /// The number of times that a copy of another replica has replaced the log.
    pub copies: u16,
    /// This is set only in a cluster.
    pub assignment: Option<Box<Assignment>>,
    unpublished: Unpublished,
    writing: Option<Arc<PendingWrite>>,
    /// The pending writes, oldest first. Only a replicated partition has more than one.
    queued: Vec<PendingWrite>,
    /// A proposed write of this epoch has been rolled back. It may still commit, so no other write of
    /// the epoch may take its offsets. It is [`LeaderEpoch::NONE`] until that happens.
    pub closed_epoch: LeaderEpoch,
    next_expiry_check: Timestamp,
    producer_count: ProducerCount,
    /// What a read, compaction or the scan has found.
    pub found_damage: Option<Box<StorageError>>,
    pub publish_times: Option<Box<PublishTimes>>,
}

impl State {
    pub fn new(log: LogState, mut producer_count: ProducerCount) -> Self {
        producer_count.set(log.producers.len());
        Self {
            producer_count,
            publish_times: None,
            found_damage: None,
            status: Status::Open,
            unpublished: Unpublished::none_after(&log),
            log,
            watchers: Vec::new(),
            scheduled: false,
            writing: None,
            copies: 0,
            assignment: None,
            queued: Vec::new(),
            closed_epoch: LeaderEpoch::NONE,
            next_expiry_check: Timestamp::NONE,
        }
    }

    fn check_open(&self) -> Result<(), Rejection> {
        match self.status {
            Status::Open => Ok(()),
            Status::Closed => Err(Rejection::Closed),
            Status::Deleted => Err(Rejection::Deleted),
        }
    }

    pub fn enqueue(
        &mut self,
        append: Append,
        info: &PartitionInfo,
        shared: &Shared,
    ) -> Result<Receipt, Rejection> {
        let options = &shared.options;
        self.check_open()?;
        let Append { batch, leader_epoch, now, expect_offset, roll, guard } = append;
        let actual = self.unpublished.next_offset;
        if let Some(expected) = expect_offset.filter(|&expected| expected != actual) {
            return Err(Rejection::UnexpectedOffset { expected, actual });
        }
        let batch = batch.placed(actual, leader_epoch);
        if batch.next_offset() <= actual {
            return Err(Rejection::EmptyBatch);
        }
        self.expire_producers(now, options.producer_expiry);
        if let Some(producer) = batch.producer()
            && let Some(original) =
                producers::check(self.producer(producer.id), producer, &batch, guard, || {
                    shared.producer_history.check_first_batch(
                        producer,
                        info.topic,
                        &info.name,
                        actual > Offset(0),
                        &self.log.forgotten,
                    )
                })?
        {
            return Ok(self.receipt_for_duplicate(original));
        }
        // A coordinator's batches have no sequence, and are never turned away.
        if batch
            .producer()
            .is_some_and(|it| it.base_sequence >= 0 && self.producer(it.id).is_none())
        {
            self.producer_count.check_room()?;
        }
        if self.unpublished.bytes >= options.max_backlog_bytes {
            self.expect_retry_of(&batch);
            return Err(Rejection::Backlog);
        }
        let room = if options.is_replicated { REPLICATED_WRITE_BYTES } else { usize::MAX };
        Ok(self.append(batch, now, roll, room))
    }

    pub fn expire_producers(&mut self, now: Timestamp, max_idle: Duration) {
        if now >= self.next_expiry_check {
            for id in self.log.producers.expire(now, max_idle) {
                self.log.forgotten.insert(id);
            }
            self.producer_count.set(self.log.producers.len());
            self.next_expiry_check = now + EXPIRY_CHECK_INTERVAL.min(max_idle);
        }
    }

    pub fn producer(&self, id: ProducerId) -> Option<&ProducerState> {
        self.unpublished.producers.get(&id).or_else(|| self.log.producers.get(id))
    }

    /// Some unknown producers may start anywhere. When such a first batch is turned away, the batches
    /// in flight behind it must not take its place, or its retry would be out of order.
    fn expect_retry_of(&mut self, batch: &Batch) {
        if let Some(producer) = batch.producer()
            && self.producer(producer.id).is_none()
        {
            self.log.producers.get_or_insert(producer);
            self.producer_count.set(self.log.producers.len());
        }
    }

    fn receipt_for_duplicate(&self, original: RecentBatch) -> Receipt {
        let RecentBatch { base_offset, next_offset, max_timestamp, .. } = original;
        let view = self.log.view();
        let mut pending = self.writing.as_deref().into_iter().chain(&self.queued);
        let write =
            pending.find(|write| base_offset >= view.high_watermark && write.holds(base_offset));
        Receipt {
            base_offset,
            next_offset,
            log_append_time: max_timestamp,
            log_start: view.log_start,
            completion: write.map(|write| write.completion.clone()),
        }
    }

    /// Gives the batch a segment and queues it. If that starts a new pending write, the write takes
    /// up to `room` bytes.
    fn append(&mut self, batch: Batch, now: Timestamp, roll: Roll, room: usize) -> Receipt {
        if let Some(producer) = batch.producer() {
            self.unpublished_producer(producer).record(producer, &batch, now);
        }
        let size = batch.size() as u64;
        let timestamp = effective_timestamp(&batch, now);
        let goes_on = |tail: &Tail| {
            tail.size > 0
                && tail.size + size <= roll.segment_bytes
                && if tail.has_timestamps { batch.max_timestamp() } else { timestamp }
                    - tail.first_timestamp
                    <= roll.segment_age
        };
        let fresh = Tail {
            base: batch.base_offset(),
            size: 0,
            first_timestamp: timestamp,
            has_timestamps: false,
        };
        let tail = self.unpublished.tail.filter(goes_on).unwrap_or(fresh);
        self.unpublished.tail = Some(Tail {
            size: tail.size + size,
            has_timestamps: tail.has_timestamps || batch.max_timestamp().0 >= 0,
            ..tail
        });
        self.unpublished.next_offset = batch.next_offset();
        self.unpublished.bytes += batch.size();

        if self.queued.last().is_none_or(|last| last.room == 0) {
            self.queued.reserve_exact(1);
            self.queued.push(PendingWrite {
                entries: Vec::with_capacity(1),
                room,
                is_proposed: false,
                roll,
                completion: Arc::default(),
            });
        }
        let write = self.queued.last_mut().expect("a pending write is queued");
        write.room = write.room.saturating_sub(batch.size());
        let receipt = Receipt {
            base_offset: batch.base_offset(),
            next_offset: batch.next_offset(),
            log_append_time: match batch.timestamp_type() {
                TimestampType::CreateTime => Timestamp::NONE,
                TimestampType::LogAppendTime => batch.max_timestamp(),
            },
            log_start: self.log.view().log_start,
            completion: Some(write.completion.clone()),
        };
        write.entries.push(PendingBatch { batch, segment: tail.base, now });
        receipt
    }

    fn unpublished_producer(&mut self, producer: Producer) -> &mut ProducerState {
        self.unpublished.producers.entry(producer.id).or_insert_with(|| {
            let published = self.log.producers.get(producer.id).cloned();
            published.unwrap_or_else(|| ProducerState::expecting(producer))
        })
    }

    /// Seals the last segment, and sends the batches that were queued for it to a new one. No write
    /// may be under way.
    pub fn roll(&mut self) {
        let Some(sealed) = self.log.tail() else { return };
        let base = self.log.view().high_watermark;
        self.log.enter_segment(base);
        let mut tail =
            Tail { base, size: 0, first_timestamp: Timestamp::NONE, has_timestamps: false };
        let queued = self.queued.iter_mut().flat_map(|write| &mut write.entries);
        for entry in queued.filter(|entry| entry.segment == sealed.base) {
            if tail.size == 0 {
                tail.first_timestamp = effective_timestamp(&entry.batch, entry.now);
            }
            tail.size += entry.batch.size() as u64;
            entry.segment = base;
        }
        if self.unpublished.tail.is_some_and(|unpublished| unpublished.base == sealed.base) {
            self.unpublished.tail = Some(tail);
        }
    }

    pub fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    /// Returns whether a batch has offsets but is not published yet.
    pub fn has_pending(&self) -> bool {
        self.has_queued() || self.writing.is_some()
    }

    /// Returns the leader epoch in which this node's replica takes writes, if it does now.
    pub fn led_epoch(&self) -> Option<LeaderEpoch> {
        self.assignment.as_ref()?.led_epoch()
    }

    /// Returns the epoch in which the queued batches were accepted.
    pub fn queued_epoch(&self) -> Option<LeaderEpoch> {
        Some(self.queued.first()?.entries.first()?.batch.leader_epoch())
    }

    pub fn has_unproposed(&self) -> bool {
        self.queued.last().is_some_and(|write| !write.is_proposed)
    }

    /// Returns whether the next write to propose, or else the last proposed write, goes into a segment
    /// that does not exist yet.
    pub fn next_write_starts_a_segment(&self) -> bool {
        let next = self.queued.iter().find(|write| !write.is_proposed).or(self.queued.last());
        let last = next.and_then(|write| write.entries.last());
        last.is_some_and(|last| Some(last.segment) != self.log.tail().map(|tail| tail.base))
    }

    /// Closes the oldest write that is not proposed yet and returns a copy of it, if it was accepted in
    /// `epoch`.
    pub fn propose_write(&mut self, epoch: LeaderEpoch) -> Option<ReplicatedWrite> {
        self.queued_epoch().filter(|queued| *queued == epoch)?;
        let write = self.queued.iter_mut().find(|write| !write.is_proposed)?;
        (write.room, write.is_proposed) = (0, true);
        let batches = write.entries.iter().map(|entry| entry.batch.clone()).collect();
        Some(ReplicatedWrite { batches, now: write.entries.last()?.now, roll: write.roll })
    }

    /// Makes the batches that the cluster has committed the oldest queued write. If another leader
    /// accepted them, everything that was queued here is rolled back, as its offsets are now taken.
    pub fn queue_committed(&mut self, placed: ReplicatedWrite) {
        let place = |batch: &Batch| (batch.leader_epoch(), batch.base_offset());
        let is_own = self.queued.first().is_some_and(|write| {
            write.entries.iter().map(|it| place(&it.batch)).eq(placed.batches.iter().map(place))
        });
        if !is_own {
            self.roll_back(&WriteError::NotLeader);
            for batch in placed.batches {
                self.append(batch, placed.now, placed.roll, usize::MAX);
            }
        }
    }

    /// Returns whether the pending batches are few enough for group commit, and all go into the
    /// existing last segment.
    pub fn has_small_write(&self) -> bool {
        self.has_plain_write_within(SMALL_WRITE_BYTES)
    }

    pub fn has_plain_write_within(&self, bytes: usize) -> bool {
        let base = |tail: Option<Tail>| tail.map(|tail| tail.base);
        self.unpublished.bytes <= bytes && base(self.unpublished.tail) == base(self.log.tail())
    }

    /// Hands the queued batches to a writer, who must then publish them or roll back.
    pub fn begin_write(&mut self) -> Option<Arc<PendingWrite>> {
        self.writing = self.has_queued().then(|| Arc::new(self.queued.remove(0)));
        self.writing.clone()
    }

    /// Shows the active write to readers, and completes its receipts.
    pub fn publish(&mut self) {
        let Some(write) = self.writing.take() else { return };
        let stable = self.log.view().last_stable;
        for PendingBatch { batch, segment, now } in &write.entries {
            self.log.apply(*segment, batch, *now);
            self.unpublished.bytes -= batch.size();
        }
        let View { high_watermark: published, last_stable, .. } = self.log.view();
        self.publish_times.get_or_insert_default().note(stable, last_stable);
        self.unpublished.producers.retain(|_, producer| producer.next_offset > published);
        self.producer_count.set(self.log.producers.len());
        // Watchers are woken first, because a fetch session that follows an acknowledgement must
        // know of the write.
        self.wake_watchers();
        write.completion.complete(Ok(()));
    }

    /// Fails every pending append, since each one's offsets and sequence depend on those before it.
    pub fn roll_back(&mut self, error: &WriteError) {
        self.unpublished = Unpublished::none_after(&self.log);
        let (writing, queued) = (mem::take(&mut self.writing), mem::take(&mut self.queued));
        for write in writing.as_deref().into_iter().chain(&queued) {
            write.entries.iter().for_each(|entry| self.expect_retry_of(&entry.batch));
            if let Some(first) = write.entries.first().filter(|_| write.is_proposed) {
                self.closed_epoch = first.batch.leader_epoch();
            }
            write.completion.complete(Err(error.clone()));
        }
    }

    pub fn wake_watchers(&self) {
        self.watchers.iter().for_each(|waker| waker.changed());
    }
}
