//! The ways in which a lock ends: an acknowledgement, its expiry, or the end of its member's session.

use std::ops::Range;

use clattering_metadata::Refusal;
use clattering_protocol::ErrorCode;

use super::{Context, Delivery, Lock, MAX_GIVEN_UP_RANGES, SharePartition, State, length};
use crate::common::planted_bugs::plant_bug;
use crate::record::{DeadLetterPosition, GiveUpReason, GivenUpRange};
use crate::share::acknowledgement::{AcknowledgeType, AcknowledgementBatch};
use crate::share::view::ReturnReason;

impl SharePartition {
    /// Applies all of the batches or none. Offsets below the start offset are ignored, as in Kafka.
    pub fn acknowledge(
        &mut self,
        member: &str,
        batches: &[AcknowledgementBatch],
        context: Context<'_>,
    ) -> Result<(), Refusal> {
        let start = self.start;
        let batches = || batches.iter().filter(|batch| batch.last_offset >= start);
        let mut unlocked_until = start;
        for batch in batches() {
            self.check_holder(member, batch)?;
            for (offsets, kind) in batch.ranges_from(start) {
                if offsets.start < unlocked_until {
                    return Err(not_acquired(offsets.start));
                } else if kind != AcknowledgeType::Renew {
                    unlocked_until = offsets.end;
                } else if !context.settings.renew_acknowledge_enable {
                    return Err(invalid_state(
                        "The group has share.renew.acknowledge.enable=false.",
                    ));
                }
            }
        }
        for (offsets, kind) in batches().flat_map(|batch| batch.ranges_from(start)) {
            for (offsets, delivery) in self.select(offsets, |_| true) {
                self.apply(kind, offsets, delivery, context);
            }
        }
        self.last_delivery = Some(context.wall);
        self.advance_start();
        Ok(())
    }

    /// Checks that the member holds each of the batch's offsets from the start offset on.
    fn check_holder(&self, member: &str, batch: &AcknowledgementBatch) -> Result<(), Refusal> {
        let named = batch.first_offset.max(self.start)..batch.offsets().end;
        if self.records.first_range_value().is_none_or(|(first, _)| first.start > named.start) {
            return Err(not_acquired(named.start));
        }
        if !self.records.contains_key(&batch.last_offset) {
            let message = format!("Offset {} is beyond the acquired records.", batch.last_offset);
            return Err(Refusal::new(ErrorCode::InvalidRequest, message));
        }
        plant_bug!("share-any-member-acknowledges", return Ok(()));
        if let Some(gap) = self.records.gaps(&named).next() {
            return Err(not_acquired(gap.start));
        }
        match self.within(named).find(|(_, delivery)| !delivery.is_held_by(member)) {
            Some((offsets, Delivery { state: State::Acquired(_), .. })) => {
                Err(invalid_state(format!("Another member holds offset {}.", offsets.start)))
            }
            Some((offsets, _)) => Err(not_acquired(offsets.start)),
            None => Ok(()),
        }
    }

    fn apply(
        &mut self,
        kind: AcknowledgeType,
        offsets: Range<i64>,
        delivery: Delivery,
        context: Context<'_>,
    ) {
        let count = length(&offsets) as u64;
        match (kind, delivery.state) {
            (AcknowledgeType::Gap, _) => self.set(offsets, Delivery::new(State::Archived, 0)),
            (AcknowledgeType::Accept, _) => {
                self.counters.accepted += count;
                self.set(offsets, Delivery::new(State::Acknowledged, 0));
            }
            (AcknowledgeType::Release, _) => {
                self.counters.released += count;
                self.take_back(offsets, delivery, ReturnReason::Released, context);
            }
            (AcknowledgeType::Reject, _) => {
                self.counters.rejected += count;
                self.give_up(offsets, delivery, GiveUpReason::Rejected, context);
            }
            (AcknowledgeType::Renew, State::Acquired(Lock { acquired_at, .. })) => {
                self.counters.renewed += count;
                let state = State::Acquired(Lock { acquired_at, ..self.lock(context) });
                self.records.insert(offsets, Delivery { state, ..delivery });
            }
            (AcknowledgeType::Renew, _) => {}
        }
    }

    /// Takes back all that a member holds, and returns the number of those records.
    pub fn release_member(&mut self, member: &str, context: Context<'_>) -> u64 {
        let is_held = |delivery: &Delivery| delivery.is_held_by(member);
        self.take_back_all(is_held, ReturnReason::SessionClosed, context)
    }

    pub fn expire_locks(&mut self, context: Context<'_>) {
        let deadline = |delivery: &Delivery| match delivery.state {
            State::Acquired(lock) => Some(lock.deadline),
            _ => None,
        };
        let is_due = |delivery: &Delivery| deadline(delivery).is_some_and(|it| it <= context.now);
        self.counters.lock_expired +=
            self.take_back_all(is_due, ReturnReason::LockExpired, context);
        self.first_expiry = self.records.iter().filter_map(|(_, it)| deadline(it)).min();
        plant_bug!("share-forgets-later-locks", self.first_expiry = None);
    }

    /// Brings the locks' deadlines forward by as much as the wall clock has jumped ahead.
    pub fn follow_clock(&mut self, context: Context<'_>) {
        for (offsets, mut delivery) in self.select(self.start..self.end(), |_| true) {
            if let State::Acquired(lock) = &mut delivery.state {
                lock.deadline = lock.deadline.min(context.now + (lock.expires_at - context.wall));
                self.records.insert(offsets, delivery);
            }
        }
        self.expire_locks(context);
    }

    fn take_back_all(
        &mut self,
        wanted: impl Fn(&Delivery) -> bool,
        reason: ReturnReason,
        context: Context<'_>,
    ) -> u64 {
        let mut count = 0;
        for (offsets, delivery) in self.select(self.start..self.end(), wanted) {
            count += length(&offsets) as u64;
            self.take_back(offsets, delivery, reason, context);
        }
        self.advance_start();
        count
    }

    fn take_back(
        &mut self,
        offsets: Range<i64>,
        delivery: Delivery,
        reason: ReturnReason,
        context: Context<'_>,
    ) {
        let delivery = Delivery { last_return: Some(reason), ..delivery };
        let limit = context.settings.delivery_count_limit;
        plant_bug!("share-gives-up-early", limit = limit - 1);
        if delivery.count >= limit {
            self.counters.over_delivery_limit += length(&offsets) as u64;
            return self.give_up(offsets, delivery, GiveUpReason::DeliveryLimit, context);
        }
        self.has_returned_records = true;
        self.set(offsets, Delivery { state: State::Available, ..delivery });
    }

    fn give_up(
        &mut self,
        offsets: Range<i64>,
        delivery: Delivery,
        reason: GiveUpReason,
        context: Context<'_>,
    ) {
        match context.settings.dead_letter_topic {
            Some(_) => self.set(offsets, Delivery { state: State::Archiving(reason), ..delivery }),
            None => self.archive_given_up(offsets, &delivery, reason, None, context),
        }
    }

    fn archive_given_up(
        &mut self,
        offsets: Range<i64>,
        delivery: &Delivery,
        reason: GiveUpReason,
        dead_letter: Option<DeadLetterPosition>,
        context: Context<'_>,
    ) {
        let range = GivenUpRange {
            first_offset: offsets.start,
            last_offset: offsets.end - 1,
            reason,
            delivery_count: delivery.count,
            member: delivery.member.as_deref().map(Into::into),
            at_ms: context.wall.0,
            dead_letter,
        };
        let serial = self.given_up.back().map_or(0, |(last, _)| last + 1);
        if self.given_up.len() >= MAX_GIVEN_UP_RANGES {
            self.given_up.pop_front();
        }
        self.given_up.push_back((serial, range));
        self.unsaved.given_up += 1;
        self.set(offsets, Delivery::new(State::Archived, 0));
    }

    /// Returns the first records that wait to be copied to the dead-letter topic, with their reason and
    /// their delivery count.
    pub fn next_dead_letters(&self) -> Option<(Range<i64>, GiveUpReason, i16)> {
        self.records.iter().find_map(|(offsets, delivery)| match delivery.state {
            State::Archiving(reason) => Some((offsets.clone(), reason, delivery.count)),
            _ => None,
        })
    }

    /// Archives records that have been copied to `position`, or that cannot be copied.
    pub fn finish_dead_letters(
        &mut self,
        offsets: Range<i64>,
        position: Option<DeadLetterPosition>,
        context: Context<'_>,
    ) {
        for (offsets, delivery) in self.select(offsets, |_| true) {
            if let State::Archiving(reason) = delivery.state {
                self.counters.dead_lettered +=
                    position.as_ref().map_or(0, |_| length(&offsets) as u64);
                self.archive_given_up(offsets, &delivery, reason, position.clone(), context);
            }
        }
        self.advance_start();
    }
}

fn not_acquired(offset: i64) -> Refusal {
    invalid_state(format!("Offset {offset} is not acquired. Its lock may have expired."))
}

fn invalid_state(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidRecordState, message)
}
