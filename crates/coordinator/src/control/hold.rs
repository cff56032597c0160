//! A live reset or a skip holds its partitions, moves their offsets, and gives them back.

use std::sync::Arc;

use clattering_metadata::Topic;
use clattering_records::{LeaderEpoch, Offset, Timestamp};

use super::{ControlError, GroupControl, PartitionChange, requested, stored_actor};
use crate::common::partition::wire_name;
use crate::group::withholding::Hold;
use crate::offsets::committed_offset;
use crate::record::{CommittedOffset, OffsetKey, Record};
use crate::{Action, ActionKind, CauseKind, HoldId, NamedPartition, OffsetMove, Pause, Scope};

impl GroupControl<'_> {
    /// Takes `scope` from the members. The caller must end the hold, with
    /// [`move_offsets`](Self::move_offsets) or with [`release`](Self::release).
    pub fn hold(
        &mut self,
        scope: &Scope,
        actor: &str,
        kind: ActionKind,
    ) -> Result<HoldId, ControlError> {
        self.check_has_offsets()?;
        self.check_scope(scope)?;
        if self.context.holds.contains_key(&self.id) {
            return Err(ControlError::Busy);
        }
        let mut pause = Pause::new(stored_actor(actor), self.context.wall_time());
        pause.set(scope, true, self.image);
        let (id, cause) =
            (HoldId(self.context.random_uuid().as_u128()), requested(kind, &pause.actor));
        self.context.holds.insert(self.id.clone(), Hold { id, kind, scope: scope.clone(), pause });
        self.reassign(cause);
        Ok(id)
    }

    /// Fails if the hold has ended.
    pub fn check_hold(&self, id: HoldId) -> Result<(), ControlError> {
        self.find_hold(id).map(drop)
    }

    fn find_hold(&self, id: HoldId) -> Result<&Hold, ControlError> {
        let hold = self.context.holds.get(&self.id);
        hold.filter(|hold| hold.id == id).ok_or(ControlError::Interrupted)
    }

    /// Ends the hold, if it is still there, and moves nothing.
    pub fn release(&mut self, id: HoldId) {
        if self.check_hold(id).is_ok() {
            self.context.holds.remove(&self.id);
            self.reassign(CauseKind::ActionInterrupted);
        }
    }

    /// Commits the new offsets in one batch, and ends the hold. The offsets that open transactions
    /// have committed for these partitions no longer count.
    ///
    /// It returns false, and changes nothing, if a commit is no longer the one that its move starts
    /// from, or if a member still owns a held partition.
    pub fn move_offsets(
        &mut self,
        id: HoldId,
        moves: &[OffsetMove],
        copied_to: Option<Arc<str>>,
    ) -> Result<bool, ControlError> {
        let Hold { kind, scope, pause, .. } = self.find_hold(id)?;
        if self.awaited(scope).has_owner {
            return Ok(false);
        }
        let action = self.context.action(&self.id, pause.actor.clone(), *kind, scope.clone());
        let mut records = Vec::new();
        for OffsetMove { partition: (name, index), from, to } in moves {
            let topic = self.image.topic(name);
            let topic = topic.filter(|it| it.has_partition(*index) && scope.covers(name, *index));
            let topic = topic.ok_or(ControlError::Interrupted)?;
            if committed_offset(self.context, &self.id, topic, *index) != *from {
                return Ok(false);
            }
            records.push(self.offset_record(topic, *index, *to, true));
        }
        records.into_iter().for_each(|record| self.context.write(record));
        self.context.holds.remove(&self.id);
        let cause = requested(action.kind, &action.actor);
        self.context.report_action(Action { moves: moves.to_vec(), copied_to, ..action });
        self.reassign(cause);
        Ok(true)
    }

    /// Commits the `old_offset` of each partition that has no commit, not even in an open
    /// transaction. Returns those partitions.
    pub fn commit_starts(&mut self, starts: &[PartitionChange]) -> Vec<NamedPartition> {
        let (image, mut committed) = (self.image, Vec::new());
        for PartitionChange { topic: name, partition: index, old_offset, .. } in starts {
            if let Some(start) = old_offset
                && !self.groups.is_share_group(&self.id)
                && let Some(topic) = image.topic(name).filter(|it| it.has_partition(*index))
                && committed_offset(self.context, &self.id, topic, *index).is_none()
                && !self.context.store().pending().contains(&self.id, &wire_name(topic), *index)
            {
                let record = self.offset_record(topic, *index, *start, false);
                self.context.write(record);
                committed.push((name.clone(), *index));
            }
        }
        committed
    }

    fn offset_record(&self, topic: &Topic, index: i32, offset: Offset, is_moved: bool) -> Record {
        let key =
            OffsetKey { group_id: self.id.clone(), topic: wire_name(topic), partition: index };
        let value = CommittedOffset {
            offset,
            leader_epoch: LeaderEpoch::NONE,
            metadata: Default::default(),
            commit_timestamp: self.context.wall_time(),
            expire_timestamp: Timestamp::NONE,
            topic_id: topic.id,
            is_moved,
        };
        Record::Offset(key, Some(value))
    }
}
