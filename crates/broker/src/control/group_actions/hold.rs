//! A live reset and a skip both hold partitions back while they move the offsets.

use std::sync::Arc;

use clattering_coordinator::{
    ActionKind, HoldId, MemberIdentity, OffsetMove, PartitionChange, Scope,
};

use super::{ActionError, ActionOptions};
use crate::control::Control;

/// If commits keep arriving from clients that own nothing, an action gives up after this many tries.
pub(super) const MAX_TRIES: usize = 10;

/// The members get the partitions back when this is dropped, whatever has become of the action.
pub(super) struct Hold<'a> {
    control: &'a Control,
    group: &'a str,
    scope: &'a Scope,
    id: HoldId,
}

impl<'a> Hold<'a> {
    pub async fn begin(
        control: &'a Control,
        group: &'a str,
        scope: &'a Scope,
        kind: ActionKind,
        options: &ActionOptions,
    ) -> Result<Self, ActionError> {
        control.require_feature_level()?;
        control.commit_known_starts(group).await?;
        let id = control.inspect_group(group, |it| it.hold(scope, &options.actor, kind))?;
        Ok(Self { control, group, scope, id })
    }

    /// Waits until the members have given up the partitions. Returns the partitions with the commits
    /// that the members have left, and adds to `evicted`.
    pub async fn partitions(
        &self,
        options: &ActionOptions,
        evicted: &mut Vec<MemberIdentity>,
    ) -> Result<Vec<PartitionChange>, ActionError> {
        let Self { control, group, scope, id } = *self;
        evicted.extend(control.wait_for_members(group, scope, Some(id), options).await?);
        // The group may have subscribed to another topic meanwhile.
        control.permitted_partitions(group, scope)
    }

    /// Stores the new offsets of `changes`. Returns false if a commit has changed meanwhile.
    pub async fn move_offsets(
        &self,
        changes: &[PartitionChange],
        copied_to: Option<&str>,
    ) -> Result<bool, ActionError> {
        let moves = changes.iter().filter_map(|it| {
            let partition = (it.topic.clone(), it.partition);
            Some(OffsetMove { partition, from: it.old_offset, to: it.new_offset? })
        });
        let (moves, copied_to): (Vec<_>, _) = (moves.collect(), copied_to.map(Arc::from));
        self.control
            .change_group(self.group, |it| it.move_offsets(self.id, &moves, copied_to))
            .await
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        // If this fails, the hold has already gone with its group or its coordinator.
        let _ = self.control.inspect_group(self.group, |it| {
            it.release(self.id);
            Ok(())
        });
    }
}
