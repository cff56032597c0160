//! Deadlines in order. Setting, cancelling and firing one each cost O(log n).
//!
//! A timer is set at most once, and timers with the same deadline fire in the order of setting.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use clattering_protocol::StrBytes;
use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Timer {
    pub group_id: GroupId,
    pub kind: TimerKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TimerKind {
    /// Ends the wait for JoinGroup requests.
    Join,
    /// Ends the wait for SyncGroup requests.
    Sync,
    /// Ends the session of the member, or pending member, with this id.
    Session(StrBytes),
    /// Ends the wait for a consumer group's member to give up partitions.
    Revocation(StrBytes),
    /// Ends the wait for the JoinGroup of a consumer group's classic member.
    MemberJoin(StrBytes),
    /// Ends the wait for the SyncGroup of a consumer group's classic member.
    MemberSync(StrBytes),
}

impl TimerKind {
    pub fn member_id(&self) -> Option<&StrBytes> {
        match self {
            Self::Join | Self::Sync => None,
            Self::Session(id)
            | Self::Revocation(id)
            | Self::MemberJoin(id)
            | Self::MemberSync(id) => Some(id),
        }
    }
}

/// A deadline, and a serial number to break ties.
type Slot = (Timestamp, u64);

#[derive(Debug)]
pub(crate) struct Timers<T = Timer> {
    queue: BTreeMap<Slot, T>,
    slots: HashMap<T, Slot>,
    serial: u64,
}

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self { queue: BTreeMap::new(), slots: HashMap::new(), serial: 0 }
    }
}

impl<T: Clone + Eq + Hash> Timers<T> {
    /// Sets `timer`, in place of any earlier deadline that it had.
    pub fn set(&mut self, timer: T, deadline: Timestamp) {
        self.serial += 1;
        let slot = (deadline, self.serial);
        if let Some(earlier) = self.slots.insert(timer.clone(), slot) {
            self.queue.remove(&earlier);
        }
        self.queue.insert(slot, timer);
    }

    pub fn is_set(&self, timer: &T) -> bool {
        self.slots.contains_key(timer)
    }

    pub fn cancel(&mut self, timer: &T) {
        if let Some(slot) = self.slots.remove(timer) {
            self.queue.remove(&slot);
        }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.queue.first_key_value().map(|(slot, _)| slot.0)
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<T> {
        let timer = self.queue.first_entry().filter(|first| first.key().0 <= now)?.remove();
        self.slots.remove(&timer);
        Some(timer)
    }
}
