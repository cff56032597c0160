//! Timers are kept in the order of their deadlines. Setting, cancelling and firing one each cost
//! O(log n).
//!
//! A timer is set at most once, and timers with the same deadline fire in the order of setting.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use clattering_records::Timestamp;

/// A slot is a deadline, and a serial number that breaks ties.
type Slot = (Timestamp, u64);

#[derive(Debug)]
pub(crate) struct Timers<T> {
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
