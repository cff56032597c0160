//! The faults that a test has injected, and its observer. The request pipeline applies them.

mod observer;
mod selector;
mod spec;

use std::ops::RangeInclusive;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use clattering_protocol::messages::ApiKey;
use parking_lot::Mutex;
use serde::Serialize;

pub(crate) use self::selector::{RequestPart, Selector};
pub(crate) use self::spec::{Effect, Fault, choose};

pub use self::observer::{
    Activity, Decision, Observation, OffsetCommit, RecordRange, ShareActivity,
};
pub use self::spec::{ErrorName, FaultError, FaultSpec, When};

const MAX_FAULTS: usize = 1000;

/// These are the faults of one broker, which outlast its restarts.
#[derive(Default)]
pub struct Faults {
    /// This flag spares every request the lock while the list is empty.
    is_armed: AtomicBool,
    list: Mutex<List>,
    pub(crate) observer: OnceLock<Sender<Observation>>,
}

#[derive(Default)]
struct List {
    /// The oldest fault comes first.
    entries: Vec<(FaultStatus, Fault)>,
    last_id: u64,
}

/// This describes a fault, and how many requests it has matched.
#[derive(Clone, Debug, Serialize)]
pub struct FaultStatus {
    pub id: u64,
    pub hits: u64,
    #[serde(flatten)]
    pub spec: FaultSpec,
}

impl FaultStatus {
    fn is_exhausted(&self) -> bool {
        self.spec.count.is_some_and(|count| self.hits >= count)
    }
}

impl Faults {
    /// From now on, consumers' requests wait for whoever has the receiver. Returns `None` if the broker
    /// has an observer already.
    pub fn observe(&self) -> Option<Receiver<Observation>> {
        let (sender, receiver) = mpsc::channel();
        self.observer.set(sender).ok().map(|()| receiver)
    }

    /// Adds a checked fault. When the list is full, the oldest fault that is exhausted makes room.
    pub(crate) fn insert(&self, spec: FaultSpec, fault: Fault) -> Result<FaultStatus, FaultError> {
        let mut list = self.list.lock();
        if list.entries.len() >= MAX_FAULTS {
            let spent = list.entries.iter().position(|(status, _)| status.is_exhausted());
            list.entries.remove(spent.ok_or(FaultError::TooMany(MAX_FAULTS))?);
        }
        list.last_id += 1;
        let status = FaultStatus { id: list.last_id, hits: 0, spec };
        list.entries.push((status.clone(), fault));
        self.is_armed.store(true, Ordering::Release);
        Ok(status)
    }

    /// Says whether a fault that is not exhausted may match a request of this API and client.
    pub(crate) fn may_match(&self, api: ApiKey, client_id: &str) -> bool {
        let threatens = |(status, fault): &(FaultStatus, Fault)| {
            !status.is_exhausted()
                && !matches!(fault.effect, Effect::Versions(..))
                && fault.applies_to(api as i16, client_id)
        };
        self.is_armed.load(Ordering::Acquire) && self.list.lock().entries.iter().any(threatens)
    }

    pub fn list(&self) -> Vec<FaultStatus> {
        self.list.lock().entries.iter().map(|(status, _)| status.clone()).collect()
    }

    /// Removes the fault with this id, or all of them. Says whether there was any.
    pub fn clear(&self, id: Option<u64>) -> bool {
        let entries = &mut self.list.lock().entries;
        let before = entries.len();
        entries.retain(|(status, _)| id.is_some_and(|id| id != status.id));
        self.is_armed.store(!entries.is_empty(), Ordering::Release);
        entries.len() < before
    }

    /// Shows `matches` each fault that is for this API and client and is not exhausted, oldest
    /// first. A fault for which it returns true counts one more hit.
    pub(crate) fn hit(&self, api: i16, client_id: &str, mut matches: impl FnMut(&Fault) -> bool) {
        if self.is_armed.load(Ordering::Acquire) {
            for (status, fault) in &mut self.list.lock().entries {
                if !status.is_exhausted() && fault.applies_to(api, client_id) && matches(fault) {
                    status.hits += 1;
                }
            }
        }
    }

    /// Returns the versions of `api` that this client may be told of.
    pub(crate) fn versions(&self, api: ApiKey, client_id: &str) -> RangeInclusive<i16> {
        let (mut min, mut max) = (0, i16::MAX);
        self.hit(api as i16, client_id, |fault| {
            let Effect::Versions(least, most) = fault.effect else { return false };
            (min, max) = (min.max(least), max.min(most));
            true
        });
        min..=max
    }
}
