//! This module decides which records store the history, and loads the history from them.
//!
//! Each entry is one record of `__consumer_offsets`, whose key is the group and a slot number. A new
//! entry takes the slot of one that has been forgotten. So a group has a few hundred keys at most,
//! however often it rebalances, and compaction frees all but the last record of each.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::{BufMut, Bytes};
use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;

use super::bounds::EntryRef;
use super::stored::{self, Decoder, Entry};
use super::{History, memory};
use crate::EncodedRecord;

/// Kafka numbers its record types from 0, and skips a type that it does not know.
const ENTRY_TYPE: i16 = 10_010;
/// These types are reserved for the history. No group needs them in order to load.
const HISTORY_TYPES: RangeInclusive<i16> = ENTRY_TYPE..=10_019;

/// This is a key of a group that has a value in the log.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    number: u16,
    /// The record holds the entry with this id, unless it could not be read.
    entry: Option<u64>,
    /// The entry may have changed since the record was written.
    is_outdated: bool,
}

/// This collects the history's records while a partition is replayed.
#[derive(Debug, Default)]
pub struct StoredHistory(BTreeMap<Bytes, Bytes>);

impl StoredHistory {
    /// Takes a record and returns true, if the record belongs to the history.
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> bool {
        let Some(record_type) = key.first_chunk().map(|it| i16::from_be_bytes(*it)) else {
            return false;
        };
        if record_type == ENTRY_TYPE {
            match value {
                Some(value) => self.0.insert(key.to_vec().into(), value.to_vec().into()),
                None => self.0.remove(key),
            };
        }
        HISTORY_TYPES.contains(&record_type)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// This is what a load could not use.
#[derive(Debug, Default)]
pub struct Leftovers {
    /// These remove the records that belong to no group.
    pub tombstones: Vec<EncodedRecord>,
    /// This many records were damaged, or of an unknown kind.
    pub unreadable: usize,
}

fn key(group: &GroupId, slot: u16) -> Bytes {
    let mut key = ENTRY_TYPE.to_be_bytes().to_vec();
    key.put_i16(i16::try_from(group.len()).expect("a group id is limited to MAX_STRING_BYTES"));
    key.put_slice(group.as_bytes());
    key.put_u16(slot);
    key.into()
}

/// Returns the group that every key of `__consumer_offsets` names after its type, and the rest.
fn split_key(key: &[u8]) -> Option<(GroupId, &[u8])> {
    let (length, rest) = key.get(2..)?.split_first_chunk()?;
    let (group, rest) = rest.split_at_checked(i16::from_be_bytes(*length).try_into().ok()?)?;
    Some((GroupId(str::from_utf8(group).ok()?.to_owned().into()), rest))
}

fn tombstone(key: Bytes) -> EncodedRecord {
    EncodedRecord { key, value: None }
}

impl EncodedRecord {
    /// Returns the group that this record of `__consumer_offsets` belongs to.
    pub fn group_id(&self) -> Option<GroupId> {
        split_key(&self.key).map(|(group, _)| group)
    }
}

impl History {
    /// Loads the records of a partition, whose coordinator has the groups for which `exists` is true.
    pub fn load(
        &mut self,
        now: Timestamp,
        stored: StoredHistory,
        exists: impl Fn(&GroupId) -> bool,
    ) -> Leftovers {
        let (mut leftovers, mut groups) = (Leftovers::default(), BTreeMap::<_, Vec<_>>::new());
        for (key, value) in stored.0 {
            match split_key(&key) {
                Some((group, &[high, low])) if exists(&group) => {
                    groups.entry(group).or_default().push((u16::from_be_bytes([high, low]), value));
                }
                _ => leftovers.tombstones.push(tombstone(key)),
            }
        }
        for (group, records) in groups {
            leftovers.unreadable += self.load_group(now, &group, records);
        }
        leftovers
    }

    /// Returns how many of the records could not be read.
    fn load_group(&mut self, now: Timestamp, group: &GroupId, records: Vec<(u16, Bytes)>) -> usize {
        self.forget(group);
        let (mut slots, mut readable) = (Vec::with_capacity(records.len()), BTreeMap::new());
        for (number, value) in records {
            slots.push(Slot { number, entry: None, is_outdated: false });
            if let Some(entry) = stored::parse(&value) {
                readable.insert(entry.id, (entry, value.len(), slots.len() - 1));
            }
        }
        // The newest entry that names a member pays for its memory, since it is forgotten last.
        let mut decoder = Decoder::new(group, now, self.clock_offset);
        for (id, (entry, record_bytes, place)) in readable.into_iter().rev() {
            let Some(entry) = decoder.decode(entry) else { continue };
            slots[place].entry = Some(id);
            self.last_id = self.last_id.max(id);
            self.count(
                entry.as_ref().key(group),
                memory::of_entry(entry.as_ref()).max(record_bytes),
            );
            let past = &mut self.groups.entry(group.clone()).or_default().past;
            match entry {
                Entry::Rebalance(it) => super::push_front(&mut past.rebalances, *it),
                Entry::Departure(it) => super::push_front(&mut past.departures, it),
                Entry::Action(it) => super::push_front(&mut past.actions, it),
            }
        }
        let unreadable = slots.iter().filter(|it| it.entry.is_none()).count();
        if unreadable > 0 {
            self.unsaved.insert(group.clone());
        }
        self.slots.insert(group.clone(), slots);
        self.drop_surplus(group);
        self.make_room(None);
        unreadable
    }

    /// Returns the groups whose history differs from their records.
    pub fn unsaved_groups(&self) -> Vec<GroupId> {
        self.unsaved.iter().cloned().collect()
    }

    /// Notes that an entry has changed, so that its record is written again.
    pub(super) fn note_change(&mut self, group: &GroupId, id: u64) {
        let slots = self.slots.get_mut(group).into_iter().flatten();
        slots.filter(|it| it.entry == Some(id)).for_each(|it| it.is_outdated = true);
        self.unsaved.insert(group.clone());
    }

    /// Returns the records that bring the log up to date with a group's history. If they are lost,
    /// the driver must load the history again.
    pub fn take_records(&mut self, group: &GroupId) -> Vec<EncodedRecord> {
        self.unsaved.remove(group);
        let past = self.groups.get(group).map(|it| &it.past);
        let under_way = past.and_then(|it| it.under_way.as_ref());
        let entries = past.into_iter().flat_map(|it| it.entries());
        let mut missing: BTreeMap<_, _> =
            entries.chain(under_way.map(EntryRef::Rebalance)).map(|it| (it.id(), it)).collect();

        let (mut slots, mut free, mut writes) = (Vec::new(), Vec::new(), Vec::new());
        for slot in self.slots.remove(group).unwrap_or_default() {
            match slot.entry.and_then(|id| missing.remove(&id)) {
                Some(entry) if slot.is_outdated => writes.push((slot.number, entry)),
                Some(_) => slots.push(slot),
                None => free.push(slot.number),
            }
        }
        let taken: Vec<_> =
            slots.iter().map(|it| it.number).chain(writes.iter().map(|it| it.0)).collect();
        // New numbers are needed only once every free one is in use again.
        let reused = free.split_off(free.len().saturating_sub(missing.len()));
        let unused = (0..=u16::MAX).filter(|it| !taken.contains(it) && !reused.contains(it));
        writes.extend(reused.iter().copied().chain(unused).zip(missing.into_values()));

        let mut records: Vec<_> = free.into_iter().map(|it| tombstone(key(group, it))).collect();
        for (number, entry) in writes {
            let is_outdated = under_way.is_some_and(|it| it.id == entry.id());
            slots.push(Slot { number, entry: Some(entry.id()), is_outdated });
            let value = Some(stored::encode(entry, self.clock_offset));
            records.push(EncodedRecord { key: key(group, number), value });
        }
        if !slots.is_empty() {
            slots.shrink_to_fit();
            self.slots.insert(group.clone(), slots);
        }
        records
    }

    /// Forgets a group that has been deleted, and returns the tombstones of its records.
    pub fn delete(&mut self, group: &GroupId) -> Vec<EncodedRecord> {
        let slots = self.slots.remove(group).unwrap_or_default();
        self.forget(group);
        slots.iter().map(|it| tombstone(key(group, it.number))).collect()
    }
}
