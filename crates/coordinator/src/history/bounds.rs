//! This module keeps the history within its bounds, by forgetting the oldest entries.
//!
//! An entry counts with its memory or with the size of its record, whichever is larger. So one bound
//! holds both in memory and on disk.

use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;

use super::{Departure, GroupHistory, History, PastAction, Rebalance, memory, stored};

/// A group keeps at most this many rebalances, and as many departures and actions.
const MAX_PER_GROUP: usize = 100;
/// The entries of all groups together take at most this many bytes.
const MAX_BYTES: usize = 8 << 20;

/// This names an entry by its time, its id and its group. Ids are unique only within a group, since
/// a group brings its ids along from another node.
pub(super) type EntryKey = (Timestamp, u64, GroupId);

/// This is an entry of any kind.
#[derive(Clone, Copy)]
pub(super) enum EntryRef<'a> {
    Rebalance(&'a Rebalance),
    Departure(&'a Departure),
    Action(&'a PastAction),
}

impl EntryRef<'_> {
    pub fn id(self) -> u64 {
        match self {
            Self::Rebalance(it) => it.id,
            Self::Departure(it) => it.id,
            Self::Action(it) => it.id,
        }
    }

    pub fn key(self, group: &GroupId) -> EntryKey {
        let time = match self {
            Self::Rebalance(it) => it.began,
            Self::Departure(it) => it.at,
            Self::Action(it) => it.at,
        };
        (time, self.id(), group.clone())
    }
}

impl GroupHistory {
    /// Returns every entry but the rebalance that is under way.
    pub(super) fn entries(&self) -> impl Iterator<Item = EntryRef<'_>> {
        (self.rebalances.iter().map(EntryRef::Rebalance))
            .chain(self.departures.iter().map(EntryRef::Departure))
            .chain(self.actions.iter().map(EntryRef::Action))
    }

    /// Returns the oldest entry of a kind that the group has too many of.
    fn surplus(&self) -> Option<EntryRef<'_>> {
        let Self { rebalances, departures, actions, .. } = self;
        (rebalances.iter().nth_back(MAX_PER_GROUP).map(EntryRef::Rebalance))
            .or(departures.iter().nth_back(MAX_PER_GROUP).map(EntryRef::Departure))
            .or(actions.iter().nth_back(MAX_PER_GROUP).map(EntryRef::Action))
    }
}

impl History {
    /// Counts a group's new entry, and drops the entries that must make room for it.
    pub(super) fn account(&mut self, group: &GroupId, id: u64) {
        let Some(past) = self.groups.get(group).map(|it| &it.past) else { return };
        let Some(entry) = past.entries().find(|it| it.id() == id) else { return };
        let record_bytes = stored::encode(entry, self.clock_offset).len();
        let key = entry.key(group);
        self.count(key.clone(), memory::of_entry(entry).max(record_bytes));
        self.unsaved.insert(group.clone());
        self.drop_surplus(group);
        self.make_room(Some(&key));
    }

    pub(super) fn count(&mut self, key: EntryKey, bytes: usize) {
        let bytes = bytes + memory::of_group(&key.2);
        self.entries.insert(key, bytes);
        self.bytes += bytes;
    }

    pub(super) fn drop_surplus(&mut self, group: &GroupId) {
        while let Some(surplus) = self.groups.get(group).and_then(|it| it.past.surplus()) {
            self.drop_entry(surplus.key(group));
        }
    }

    /// Drops the oldest entries other than `spared`, until all fit in `MAX_BYTES`.
    pub(super) fn make_room(&mut self, spared: Option<&EntryKey>) {
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.entries.keys().find(|it| Some(*it) != spared)
        {
            self.drop_entry(oldest.clone());
        }
    }

    fn drop_entry(&mut self, key: EntryKey) {
        self.bytes -= self.entries.remove(&key).unwrap_or(0);
        let (_, id, group) = key;
        let Some(past) = self.groups.get_mut(&group).map(|it| &mut it.past) else { return };
        past.rebalances.retain(|it| it.id != id);
        past.departures.retain(|it| it.id != id);
        past.actions.retain(|it| it.id != id);
        // The estimate does not count spare capacity, so there must be none.
        past.rebalances.shrink_to_fit();
        past.departures.shrink_to_fit();
        past.actions.shrink_to_fit();
        if past.entries().next().is_none() && past.non_empty_since.is_none() {
            self.groups.remove(&group);
        }
        if self.groups.contains_key(&group) || self.slots.contains_key(&group) {
            self.unsaved.insert(group);
        } else {
            self.unsaved.remove(&group);
        }
    }

    /// Forgets a group that this broker no longer serves. Its records stay for the next coordinator.
    pub fn forget(&mut self, group: &GroupId) {
        for entry in self.groups.remove(group).unwrap_or_default().past.entries() {
            self.bytes -= self.entries.remove(&entry.key(group)).unwrap_or(0);
        }
        self.slots.remove(group);
        self.unsaved.remove(group);
    }
}
