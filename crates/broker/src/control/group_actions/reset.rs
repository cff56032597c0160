//! A live reset moves a group's offsets while its members keep running.

use clattering_coordinator::{ActionKind, ControlError, PartitionChange, Scope};
use clattering_records::{Offset, Timestamp};

use super::hold::{Hold, MAX_TRIES};
use super::{ActionError, ActionOptions, ActionReport, with_owners};
use crate::control::Control;
use crate::services::peers::Source;
use crate::services::peers::queries::FindTimestamp;

/// A target outside the partition is moved to the nearer end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetTarget {
    Earliest,
    Latest,
    Offset(Offset),
    /// This is the first record at or after the time, or else the end.
    Time(Timestamp),
    /// This counts from the commit that the member makes as it gives up the partition.
    ShiftBy(i64),
}

impl Control {
    /// Moves the offsets of `scope`. A reset of the whole group leaves out the partitions that have no
    /// commit, and so does a shift of a whole topic.
    pub async fn reset_offsets(
        &self,
        group: &str,
        scope: &Scope,
        target: ResetTarget,
        options: &ActionOptions,
    ) -> Result<ActionReport, ActionError> {
        let mut before = self.permitted_partitions(group, scope)?;
        self.inspect_group(group, |it| it.check_has_offsets())?;
        let mut report = ActionReport::default();
        if options.dry_run {
            self.assume_starts(group, &mut before).await;
            report.partitions = self.plan_reset(before, scope, target).await?;
            return Ok(report);
        }
        let hold = Hold::begin(self, group, scope, ActionKind::Reset, options).await?;
        for _ in 0..MAX_TRIES {
            let partitions = hold.partitions(options, &mut report.evicted).await?;
            let changes = self.plan_reset(partitions, scope, target).await?;
            let is_left_alone = |it: &&PartitionChange| {
                let key = (&it.topic, it.partition);
                changes.binary_search_by_key(&key, |it| (&it.topic, it.partition)).is_err()
            };
            let left_alone = before.iter().filter(is_left_alone).cloned().collect();
            report.from_earliest.extend(self.commit_other_starts(group, left_alone).await?);
            if hold.move_offsets(&changes, None).await? {
                report.partitions = with_owners(changes, &before);
                return Ok(report);
            }
        }
        Err(ControlError::Interrupted.into())
    }

    /// Fills in the new offsets, and drops the partitions that stay as they are.
    async fn plan_reset(
        &self,
        partitions: Vec<PartitionChange>,
        scope: &Scope,
        target: ResetTarget,
    ) -> Result<Vec<PartitionChange>, ActionError> {
        let needs_commit = scope.is_whole_group() || matches!(target, ResetTarget::ShiftBy(_));
        let mut changes = Vec::new();
        for change in partitions {
            if change.old_offset.is_some() || !needs_commit {
                let new_offset = Some(self.find_target(&change, target).await?);
                changes.push(PartitionChange { new_offset, ..change });
            } else if scope.names(&change.topic, change.partition) {
                return Err(ActionError::NoCommit((change.topic, change.partition)));
            }
        }
        if changes.is_empty() { Err(ActionError::NoCommits) } else { Ok(changes) }
    }

    async fn find_target(
        &self,
        change: &PartitionChange,
        target: ResetTarget,
    ) -> Result<Offset, ActionError> {
        let view = self.latest_view(&change.topic, change.partition).await?;
        let wanted = match target {
            ResetTarget::Earliest => view.log_start,
            ResetTarget::Latest => view.high_watermark,
            ResetTarget::Offset(offset) => offset,
            ResetTarget::ShiftBy(shift) => {
                Offset(change.old_offset.unwrap_or(view.log_start).0.saturating_add(shift))
            }
            ResetTarget::Time(time) => {
                let partition = (&*change.topic, change.partition);
                let found = self.query(Source::Leader, partition, FindTimestamp(time.0)).await?;
                found.map_or(view.high_watermark, |it| Offset(it.offset))
            }
        };
        Ok(wanted.min(view.high_watermark).max(view.log_start))
    }
}
