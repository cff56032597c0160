//! Since when a commit has stood. Java commits again whether it has moved on or not, so the time of
//! the last commit does not tell.

use std::collections::BTreeMap;

use clattering_records::{Offset, Timestamp};

use crate::record::{CommittedOffset, OffsetKey};

/// The first commit of each offset that has been committed again. A restart forgets it.
#[derive(Debug, Default)]
pub(crate) struct Repeats(BTreeMap<OffsetKey, (Offset, Timestamp)>);

impl Repeats {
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
