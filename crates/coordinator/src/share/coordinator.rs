//! The share coordinator holds the share-partitions of one partition of `__share_group_state`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use clattering_metadata::{Refusal, ShareGroupSettings};
use clattering_protocol::ErrorCode;
use clattering_records::{LeaderEpoch, Offset, Timestamp};

use super::partition::{Context, SharePartition};
use super::replay::Replay;
use super::{
    AcknowledgementBatch, AcquireRequest, AcquiredRange, LogBatch, NextRead, SharePartitionView,
};
use crate::common::limit::LimitUsage;
use crate::common::output::{Outbox, Output};
use crate::common::planted_bugs::plant_bug;
use crate::common::status::Status;
use crate::common::timers::Timers;
use crate::record::{DeadLetterPosition, GiveUpReason, MAX_STRING_BYTES, ShareKey, ShareRecord};
use crate::{BatchNumber, ClockOffset, EncodedRecord, Limit, RecordError, Ticket};

#[derive(Debug)]
pub enum ShareEvent {
    /// A fetch that waits for this share-partition should look again.
    Changed(ShareKey),
    /// The driver must copy these records, and then call [`ShareCoordinator::finish_dead_letters`].
    DeadLetters(DeadLetterRange),
}

/// These records have been given up, and belong in their group's dead-letter topic (KIP-1191).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetterRange {
    pub key: ShareKey,
    pub offsets: Range<Offset>,
    pub reason: GiveUpReason,
    pub delivery_count: i16,
    /// Nothing may be copied until this batch is durable.
    pub after: Option<BatchNumber>,
}

/// [`replay`](Self::replay) the partition, call [`loaded`](Self::loaded), then serve. After each call,
/// [`drain`](Self::drain) the output and look at [`next_deadline`](Self::next_deadline).
///
/// A call returns its result at once, but a client must not learn of an acknowledgement's result or of
/// a start offset until it is durable. [`confirm_writes`](Self::confirm_writes) and
/// [`confirm_start`](Self::confirm_start) give the reply to wait for.
#[derive(Debug)]
pub struct ShareCoordinator {
    status: Status,
    replay: Replay,
    partitions: BTreeMap<ShareKey, Entry>,
    timers: Timers<ShareKey>,
    outbox: Outbox<(), ShareEvent>,
    usage: LimitUsage,
    clock_offset: ClockOffset,
}

#[derive(Debug)]
struct Entry {
    partition: SharePartition,
    /// This batch has stored the offset at which the group began.
    started_in: Option<BatchNumber>,
    /// These records are being copied to the dead-letter topic.
    copying: Option<DeadLetterRange>,
    /// The coordinator's usage counts this much for the share-partition.
    bytes: usize,
}

impl ShareCoordinator {
    /// Makes a coordinator that is loading. At `max_bytes` it refuses new share-partitions.
    pub fn new(max_bytes: &Arc<Limit>) -> Self {
        Self {
            status: Status::Loading,
            replay: Replay::default(),
            partitions: BTreeMap::new(),
            timers: Timers::default(),
            outbox: Outbox::default(),
            usage: LimitUsage::of(max_bytes),
            clock_offset: ClockOffset::default(),
        }
    }

    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        assert_eq!(self.status, Status::Loading, "records are replayed only while loading");
        self.replay.apply(ShareRecord::decode(key, value)?);
        Ok(())
    }

    /// Starts to serve the share-partitions that `exists` accepts, and deletes the others.
    pub fn loaded(&mut self, exists: impl Fn(&ShareKey) -> bool) {
        assert_eq!(self.status, Status::Loading, "a coordinator is loaded once");
        self.status = Status::Active;
        self.restore();
        self.delete(|key| !exists(key));
        for key in self.keys(None) {
            self.save(&key, true);
        }
    }

    fn restore(&mut self) {
        for (key, replayed) in std::mem::take(&mut self.replay.partitions) {
            if let Some(start) = replayed.start {
                self.partitions.insert(key, Entry::new(SharePartition::restore(start, replayed)));
            }
        }
    }

    /// Stops for good.
    pub fn unload(&mut self) {
        (self.status, self.timers) = (Status::Unloaded, Timers::default());
        self.usage.set(0);
        for key in std::mem::take(&mut self.partitions).into_keys() {
            self.outbox.report(ShareEvent::Changed(key));
        }
    }

    /// Fails unless the coordinator serves. Only then may the calls that change it be made.
    pub fn check_active(&self) -> Result<(), ErrorCode> {
        self.status.check()
    }

    /// Gives a share-partition its first start offset. Does nothing if it has one.
    pub fn initialize(
        &mut self,
        now: Timestamp,
        key: &ShareKey,
        start: Offset,
    ) -> Result<(), ErrorCode> {
        if self.partitions.contains_key(key) { Ok(()) } else { self.set_start(now, key, start) }
    }

    /// Sets a share-partition's start offset, and forgets its records in flight. With a negative offset,
    /// the group starts anew at its next fetch.
    pub fn set_start(
        &mut self,
        now: Timestamp,
        key: &ShareKey,
        start: Offset,
    ) -> Result<(), ErrorCode> {
        if key.group.len() > MAX_STRING_BYTES {
            return Err(ErrorCode::InvalidRequest);
        } else if start.0 < 0 {
            self.delete(|other| other == key);
            return Ok(());
        }
        if !self.partitions.contains_key(key) && self.usage.limit.is_reached() {
            self.outbox.note_refusal(now, self.usage.limit.clone());
            return Err(ErrorCode::PolicyViolation);
        }
        let new = || Entry::new(SharePartition::new(start.0));
        self.partitions.entry(key.clone()).or_insert_with(new).partition.restart_at(start.0);
        self.save(key, true);
        let batch = self.outbox.last_batch();
        self.partitions.entry(key.clone()).and_modify(|entry| entry.started_in = batch);
        Ok(())
    }

    /// Says what a fetch should read. It first skips the records that the log no longer has.
    pub fn next_read(
        &mut self,
        now: Timestamp,
        settings: &ShareGroupSettings,
        key: &ShareKey,
        log_start: Offset,
        max_records: i32,
    ) -> NextRead {
        self.change(now, settings, key, |it, context| {
            it.next_read(log_start.0, max_records, context)
        })
        .unwrap_or(NextRead::Uninitialized)
    }

    /// Acquires records from `log`, which is what a read from the offset `from` has found.
    pub fn acquire(
        &mut self,
        now: Timestamp,
        settings: &ShareGroupSettings,
        key: &ShareKey,
        request: &AcquireRequest,
        (from, log): (Offset, &[LogBatch]),
    ) -> Vec<AcquiredRange> {
        self.change(now, settings, key, |it, context| it.acquire(request, from.0, log, context))
            .unwrap_or_default()
    }

    /// Applies all or none of the batches, which have passed [`check_acknowledgements`](crate::check_acknowledgements).
    pub fn acknowledge(
        &mut self,
        now: Timestamp,
        settings: &ShareGroupSettings,
        key: &ShareKey,
        member: &str,
        batches: &[AcknowledgementBatch],
    ) -> Result<(), Refusal> {
        let unknown = "The group has not fetched from this partition.";
        self.change(now, settings, key, |it, context| it.acknowledge(member, batches, context))
            .unwrap_or_else(|| Err(Refusal::new(ErrorCode::UnknownTopicOrPartition, unknown)))
    }

    /// Takes back the records that a member holds, and returns their number.
    pub fn release_member(
        &mut self,
        now: Timestamp,
        settings: &ShareGroupSettings,
        key: &ShareKey,
        member: &str,
    ) -> u64 {
        self.change(now, settings, key, |it, context| it.release_member(member, context))
            .unwrap_or(0)
    }

    /// Archives records that have been copied to `position`, or that cannot be copied.
    pub fn finish_dead_letters(
        &mut self,
        now: Timestamp,
        settings: &ShareGroupSettings,
        range: &DeadLetterRange,
        position: Option<DeadLetterPosition>,
    ) {
        let entry = self.partitions.get_mut(&range.key);
        let Some(entry) = entry.filter(|entry| entry.copying.as_ref() == Some(range)) else {
            return;
        };
        entry.copying = None;
        // If the start offset has been set since, these offsets may have been given up anew.
        let offsets = range.offsets.start.0..range.offsets.end.0;
        if entry.started_in <= range.after {
            self.change(now, settings, &range.key, |it, context| {
                it.finish_dead_letters(offsets, position, context);
            });
        }
        self.offer_dead_letters(&range.key);
    }

    /// Deletes the share-partitions that are `wanted`.
    pub fn delete(&mut self, wanted: impl Fn(&ShareKey) -> bool) {
        for (key, entry) in self.partitions.extract_if(.., |key, _| wanted(key)) {
            for record in entry.partition.tombstones(&key) {
                self.outbox.write(record.encode());
            }
            self.usage.set(self.usage.get() - entry.bytes);
            self.timers.cancel(&key);
            self.outbox.report(ShareEvent::Changed(key));
        }
    }

    /// Returns the share-partitions of one group, or of all.
    pub fn keys(&self, group: Option<&str>) -> Vec<ShareKey> {
        let keys = self.partitions.keys();
        keys.filter(|key| group.is_none_or(|group| *key.group == *group)).cloned().collect()
    }

    /// `log` has the topic's name, the leader's epoch, and the offsets up to the high watermark.
    pub fn inspect(
        &self,
        settings: &ShareGroupSettings,
        key: &ShareKey,
        log: (&str, LeaderEpoch, Range<Offset>),
    ) -> Option<SharePartitionView> {
        Some(self.partitions.get(key)?.partition.inspect(key, log, settings))
    }

    /// Returns the records from which another coordinator can [`adopt`](Self::adopt) share-partitions.
    pub fn export(&self, wanted: impl Fn(&ShareKey) -> bool) -> Vec<EncodedRecord> {
        let found = self.partitions.iter().filter(|(key, _)| wanted(key));
        found.flat_map(|(key, it)| it.partition.all_records(key)).map(|it| it.encode()).collect()
    }

    pub fn has_adopted(&self) -> bool {
        self.replay.has_adopted
    }

    /// Takes over what another coordinator has exported. Only the first call in the log's life counts.
    pub fn adopt(&mut self, records: Vec<EncodedRecord>) -> Result<(), RecordError> {
        if self.has_adopted() {
            return Ok(());
        }
        self.import(records)?;
        self.outbox.write(ShareRecord::Adopted.encode());
        self.replay.apply(ShareRecord::Adopted);
        Ok(())
    }

    /// Adds share-partitions that another coordinator has exported, and that this one does not have.
    pub fn import(&mut self, records: Vec<EncodedRecord>) -> Result<(), RecordError> {
        let decoded = records.iter().map(|it| ShareRecord::decode(&it.key, it.value.as_deref()));
        for record in decoded.collect::<Result<Vec<_>, _>>()? {
            self.outbox.write(record.encode());
            self.replay.apply(record);
        }
        self.restore();
        for key in self.keys(None) {
            self.save(&key, true);
        }
        Ok(())
    }

    /// Answers `ticket` with a reply that waits until all records so far are durable.
    pub fn confirm_writes(&mut self, ticket: Ticket) {
        plant_bug!("share-replies-early", return self.outbox.reply(None, ticket, ()));
        self.outbox.reply(self.outbox.last_batch(), ticket, ());
    }

    /// Answers `ticket` with a reply that waits until a share-partition's first start offset is durable.
    pub fn confirm_start(&mut self, key: &ShareKey, ticket: Ticket) {
        let after = self.partitions.get(key).and_then(|entry| entry.started_in);
        plant_bug!("share-start-not-awaited", after = None);
        self.outbox.reply(after, ticket, ());
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next_deadline()
    }

    /// Takes back the records whose locks have expired. `settings_of` is given a group's id.
    pub fn advance(&mut self, now: Timestamp, settings_of: impl Fn(&str) -> ShareGroupSettings) {
        while let Some(key) = self.timers.pop_due(now) {
            self.change(now, &settings_of(&key.group), &key, SharePartition::expire_locks);
        }
    }

    /// Lets the locks expire as if the time by which the wall clock has jumped had passed.
    pub fn follow_clock(
        &mut self,
        now: Timestamp,
        settings_of: impl Fn(&str) -> ShareGroupSettings,
    ) {
        for key in self.keys(None) {
            self.change(now, &settings_of(&key.group), &key, SharePartition::follow_clock);
        }
    }

    pub fn set_clock_offset(&mut self, offset: ClockOffset) {
        self.clock_offset = offset;
    }

    pub fn drain(&mut self) -> Output<(), ShareEvent> {
        self.outbox.drain()
    }

    /// Lets `act` change a share-partition, and then stores the change and reports what follows from it.
    fn change<T>(
        &mut self,
        now: Timestamp,
        settings: &ShareGroupSettings,
        key: &ShareKey,
        act: impl FnOnce(&mut SharePartition, Context<'_>) -> T,
    ) -> Option<T> {
        let partition = &mut self.partitions.get_mut(key)?.partition;
        let (was_full, expiry) = (partition.room(settings) <= 0, partition.first_expiry);
        let outcome =
            act(partition, Context { now, wall: self.clock_offset.to_wall(now), settings });
        let has_new_room = was_full && partition.room(settings) > 0;
        match partition.first_expiry {
            Some(first) if expiry != Some(first) => self.timers.set(key.clone(), first),
            _ => {}
        }
        self.save(key, has_new_room);
        Some(outcome)
    }

    fn save(&mut self, key: &ShareKey, wakes_fetches: bool) {
        let Some(entry) = self.partitions.get_mut(key) else { return };
        let records = entry.partition.take_changes(key);
        for record in &records {
            self.outbox.write(record.encode());
        }
        let bytes = entry.partition.bytes() + key.group.len();
        self.usage.set(self.usage.get() + bytes - std::mem::replace(&mut entry.bytes, bytes));
        if std::mem::take(&mut entry.partition.has_returned_records) || wakes_fetches {
            self.outbox.report(ShareEvent::Changed(key.clone()));
        }
        if !records.is_empty() || wakes_fetches {
            self.offer_dead_letters(key);
        }
    }

    fn offer_dead_letters(&mut self, key: &ShareKey) {
        if let Some(entry) = self.partitions.get_mut(key).filter(|entry| entry.copying.is_none())
            && let Some((offsets, reason, delivery_count)) = entry.partition.next_dead_letters()
        {
            let (key, after) = (key.clone(), self.outbox.last_batch());
            let offsets = Offset(offsets.start)..Offset(offsets.end);
            let range = DeadLetterRange { key, offsets, reason, delivery_count, after };
            self.outbox.report(ShareEvent::DeadLetters(entry.copying.insert(range).clone()));
        }
    }
}

impl Entry {
    fn new(partition: SharePartition) -> Self {
        Self { partition, started_in: None, copying: None, bytes: 0 }
    }
}
