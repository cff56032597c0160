//! What a test sees of a consumer and does to it, whichever client it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::MutexGuard;

use crate::{Record, wait_until};

/// Topic names with partition numbers.
pub type Partitions = BTreeSet<(String, i32)>;

pub fn partitions(list: &[(&str, i32)]) -> Partitions {
    list.iter().map(|&(topic, partition)| (topic.to_owned(), partition)).collect()
}

/// One call of a member's rebalance callback.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callback {
    Assigned(Partitions),
    Revoked(Partitions),
    /// Another member may own these partitions already.
    Lost(Partitions),
}

/// All that has happened to a member.
#[derive(Default)]
pub struct History {
    pub(crate) records: Vec<Record>,
    pub(crate) error_messages: Vec<String>,
    pub(crate) heartbeats: i64,
    callbacks: Vec<Callback>,
    owned: Partitions,
}

impl History {
    pub(crate) fn note(&mut self, callback: Callback) {
        match &callback {
            Callback::Assigned(gained) => self.owned.extend(gained.iter().cloned()),
            Callback::Revoked(gone) | Callback::Lost(gone) => self.owned = &self.owned - gone,
        }
        self.callbacks.push(callback);
    }

    /// Prints the history, for a test that is failing.
    pub(crate) fn show(&self) {
        let Self { callbacks, error_messages, .. } = self;
        eprintln!("--- a member had the callbacks {callbacks:?} and the errors {error_messages:?}");
    }
}

/// A consumer that polls by itself. Each method has taken effect when it returns.
pub trait GroupMember {
    fn history(&self) -> MutexGuard<'_, History>;

    /// Replaces its subscription.
    fn subscribe(&self, topics: &[&str]);

    /// Replaces its subscription with a regex, which the broker matches under KIP-848.
    fn subscribe_matching(&self, regex: &str);

    /// Stops polling, as an application that hangs. Heartbeats go on.
    fn stall(&self);

    fn poll_again(&self);

    /// Commits and leaves, as dropping it does, and keeps its history.
    fn close(&mut self);

    /// Waits for three more heartbeats, so that at least one was both sent after this call and
    /// answered. A test then knows that the member would have heard of any rebalance.
    #[track_caller]
    fn wait_for_heartbeats(&self) {
        let target = self.history().heartbeats + 3;
        wait_until("more heartbeats", || self.history().heartbeats, |seen| *seen >= target);
    }

    /// Returns the records received so far, in the order of their arrival.
    fn records(&self) -> Vec<Record> {
        self.history().records.clone()
    }

    fn record_count(&self) -> usize {
        self.history().records.len()
    }

    /// Waits for at least `count` records in all, and returns every one.
    #[track_caller]
    fn wait_for_records(&self, count: usize) -> Vec<Record> {
        wait_until(&format!("{count} records"), || self.record_count(), |seen| *seen >= count);
        self.records()
    }

    /// Returns the offset after the last record received, for each partition of `topic` that gave
    /// one.
    fn positions(&self, topic: &str) -> BTreeMap<i32, i64> {
        let mut positions = BTreeMap::new();
        for record in self.history().records.iter().filter(|record| record.topic == topic) {
            positions.insert(record.partition, record.offset + 1);
        }
        positions
    }

    /// Returns the partitions that the member owns now.
    fn owned(&self) -> Partitions {
        self.history().owned.clone()
    }

    fn callbacks(&self) -> Vec<Callback> {
        self.history().callbacks.clone()
    }

    /// Returns the errors that polling has reported. Each holds a name such as `FencedInstanceId`.
    fn error_messages(&self) -> Vec<String> {
        self.history().error_messages.clone()
    }
}

/// Waits until each member owns its number of partitions, and no partition has two owners.
#[track_caller]
pub fn wait_for_shares(shares: &[(&dyn GroupMember, usize)]) {
    let sizes: Vec<_> = shares.iter().map(|(_, size)| *size).collect();
    wait_until(
        &format!("disjoint assignments of sizes {sizes:?}"),
        || shares.iter().map(|(member, _)| member.owned()).collect::<Vec<_>>(),
        |owned| {
            owned.iter().map(Partitions::len).eq(sizes.iter().copied())
                && BTreeSet::from_iter(owned.iter().flatten()).len() == sizes.iter().sum::<usize>()
        },
    );
}
