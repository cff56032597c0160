//! This module remembers when each offset was first committed. The Java client commits even if its
//! position has not moved, so the time of the last commit does not show that a consumer is stuck.

use std::collections::BTreeMap;

use clattering_records::{Offset, Timestamp};

use crate::record::{CommittedOffset, OffsetKey};

/// This holds the first commit time of each offset that has been committed again. A restart forgets
/// it.
#[derive(Debug, Default)]
pub(crate) struct FirstCommitTimes(BTreeMap<OffsetKey, (Offset, Timestamp)>);

impl FirstCommitTimes {
    pub fn note(
        &mut self,
        key: &OffsetKey,
        old: Option<&CommittedOffset>,
        new: Option<&CommittedOffset>,
    ) {
        match old.filter(|old| new.is_some_and(|new| new.offset == old.offset)) {
            Some(old) => self.0.insert(key.clone(), (old.offset, self.since(key, old))),
            None => self.0.remove(key),
        };
    }

    pub fn since(&self, key: &OffsetKey, committed: &CommittedOffset) -> Timestamp {
        let first = self.0.get(key).filter(|(offset, _)| *offset == committed.offset);
        first.map_or(committed.commit_timestamp, |(_, at)| *at)
    }
}
