//! The coordinator withholds a partition from all members of a group while the partition is paused,
//! or while a hold keeps it for a move of its offset.
//!
//! A pause is a record. A hold is only in memory, so a restart or a fail-over ends it. With each
//! assignment the coordinator stores which partitions it has left out. So it can tell at any time,
//! even after a restart, whether the assignment must be made again.

use std::collections::BTreeSet;
use std::sync::Arc;

use clattering_protocol::messages::GroupId;

use crate::group::context::Context;
use crate::record::Record;
use crate::{Action, ActionKind, NamedPartition, Pause, Scope};

/// This names one hold. No other hold has the same id, even on another coordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HoldId(pub(crate) u128);

/// A hold keeps partitions from the members while their offsets move. A group has at most one.
#[derive(Debug)]
pub(crate) struct Hold {
    pub id: HoldId,
    pub kind: ActionKind,
    pub scope: Scope,
    /// This covers `scope`, and names the user who has asked for the move.
    pub pause: Pause,
}

/// This says which partitions a group's members must not be given now.
#[derive(Clone, Copy)]
pub(crate) struct Withholding<'a>([Option<&'a Pause>; 2]);

impl Withholding<'_> {
    pub fn covers(self, topic: &str, index: i32) -> bool {
        self.0.iter().flatten().any(|pause| pause.covers(topic, index))
    }

    pub fn is_empty(self) -> bool {
        self.0.iter().all(Option::is_none)
    }
}

impl Context {
    pub fn withholding(&self, id: &GroupId) -> Withholding<'_> {
        Withholding([self.store().pause(id), self.holds.get(id).map(|hold| &hold.pause)])
    }

    /// Returns true if the latest assignment lacks a partition that the members may have again.
    pub fn withholds_too_much(&self, id: &GroupId) -> bool {
        let withholding = self.withholding(id);
        let mut withheld = self.store().withheld(id).into_iter().flatten();
        withheld.any(|(topic, index)| !withholding.covers(topic, *index))
    }

    /// Stores the partitions that a new assignment leaves out.
    pub fn set_withheld(&mut self, id: &GroupId, partitions: BTreeSet<NamedPartition>) {
        let partitions = Some(partitions).filter(|it| !it.is_empty());
        if self.store().withheld(id) != partitions.as_ref() {
            self.write(Record::Withheld(id.clone(), partitions));
        }
    }

    /// Stores a group's pause, or removes it if it covers nothing.
    pub fn set_pause(&mut self, id: &GroupId, pause: Option<Pause>) {
        let pause = pause.filter(|it| !it.is_empty());
        if self.store().pause(id) != pause.as_ref() {
            self.write(Record::Pause(id.clone(), pause));
        }
    }

    /// Makes an action that happens now, and moves no offsets.
    pub fn action(&self, id: &GroupId, actor: Arc<str>, kind: ActionKind, scope: Scope) -> Action {
        let (group_id, at) = (id.clone(), self.wall_time());
        Action { group_id, at, actor, kind, scope, moves: Vec::new(), copied_to: None }
    }
}
