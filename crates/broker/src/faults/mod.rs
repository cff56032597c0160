//! Faults on demand: the list of them, and which ones a request meets.
//!
//! | Module | Part |
//! |---|---|
//! | `spec` | A fault as its user writes it, and its checks |
//! | `strike` | What the faults that a request has met do to it |

mod spec;
mod strike;

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};

use clattering_protocol::messages::ApiKey;
use parking_lot::Mutex;
use serde::Serialize;

use self::spec::{Effect, Fault};
use crate::api::Call;

pub use self::spec::{ErrorName, FaultError, FaultSpec, When};
pub(crate) use self::strike::Strike;
use crate::shape::Shape;

const MAX_FAULTS: usize = 1000;

/// The faults of one broker, which outlast its restarts.
#[derive(Default)]
pub struct Faults {
    /// Spares every request the lock while the list is empty.
    is_armed: AtomicBool,
    list: Mutex<List>,
}

#[derive(Default)]
struct List {
    /// Oldest first.
    entries: Vec<(FaultStatus, Fault)>,
    last_id: u64,
}

/// A fault, and how often it has struck.
#[derive(Clone, Debug, Serialize)]
pub struct FaultStatus {
    pub id: u64,
    pub hits: u64,
    #[serde(flatten)]
    pub spec: FaultSpec,
}

impl FaultStatus {
    fn is_spent(&self) -> bool {
        self.spec.count.is_some_and(|count| self.hits >= count)
    }
}

impl Faults {
    /// When the list is full, the oldest fault that is spent makes room.
    pub fn add(&self, spec: FaultSpec) -> Result<FaultStatus, FaultError> {
        let fault = Fault::new(&spec)?;
        let mut list = self.list.lock();
        if list.entries.len() >= MAX_FAULTS {
            let spent = list.entries.iter().position(|(status, _)| status.is_spent());
            list.entries.remove(spent.ok_or(FaultError::TooMany(MAX_FAULTS))?);
        }
        list.last_id += 1;
        let status = FaultStatus { id: list.last_id, hits: 0, spec };
        list.entries.push((status.clone(), fault));
        self.is_armed.store(true, Ordering::Release);
        Ok(status)
    }

    /// Whether a fault that is not spent may strike this API.
    pub(crate) fn threaten(&self, api: ApiKey, client_id: &str) -> bool {
        let threatens = |(status, fault): &(FaultStatus, Fault)| {
            !status.is_spent()
                && !matches!(fault.effect, Effect::Versions(..))
                && fault.aims_at(api as i16, client_id)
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

    /// Counts the faults that `request` meets: every plain delay, and for each part the oldest other.
    pub(crate) fn strike<R: Shape>(&self, call: &Call<'_>, request: &R) -> Option<Strike> {
        if !self.is_armed.load(Ordering::Acquire) {
            return None;
        }
        let topics = call.node.catalog.topics();
        let mut strike: Option<Strike> = None;
        for (status, fault) in &mut self.list.lock().entries {
            let is_eligible = match fault.effect {
                Effect::Error(code) => request.can_show(call.version, code),
                Effect::Delay | Effect::Disconnect => true,
                Effect::Versions(..) => false,
            };
            let is_preempted = strike.as_ref().is_some_and(|strike| strike.preempts(fault));
            if is_eligible
                && !is_preempted
                && !status.is_spent()
                && fault.aims_at(R::KEY, &call.client_id)
            {
                let selection = fault.selection.among(&topics);
                if selection.is_everything() || request.is_named_by(&selection) {
                    status.hits += 1;
                    strike.get_or_insert_default().add(fault, selection);
                }
            }
        }
        strike
    }

    /// The versions of `api` that this client may be told of.
    pub(crate) fn versions(&self, api: ApiKey, client_id: &str) -> RangeInclusive<i16> {
        let (mut min, mut max) = (0, i16::MAX);
        if self.is_armed.load(Ordering::Acquire) {
            for (status, fault) in &mut self.list.lock().entries {
                if let Effect::Versions(least, most) = fault.effect
                    && !status.is_spent()
                    && fault.aims_at(api as i16, client_id)
                {
                    status.hits += 1;
                    (min, max) = (min.max(least), max.min(most));
                }
            }
        }
        min..=max
    }
}
