//! Finds the partitions that would share a directory on a file system that ignores letter case.
//!
//! Such topics can no longer be created there, but older data may have them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::Partition;

/// Holds partitions by their directory's name in lower case.
#[derive(Default)]
pub(crate) struct CaseCollisions(Mutex<HashMap<String, Vec<Weak<Partition>>>>);

impl CaseCollisions {
    pub fn insert(&self, name: &str, partition: &Arc<Partition>) {
        self.0.lock().entry(name.to_ascii_lowercase()).or_default().push(Arc::downgrade(partition));
    }

    /// Returns the partitions whose directory has this name in any letter case.
    pub fn of(&self, name: &str) -> Vec<Arc<Partition>> {
        let all = self.0.lock();
        all.get(&name.to_ascii_lowercase())
            .into_iter()
            .flatten()
            .filter_map(Weak::upgrade)
            .collect()
    }

    /// Drops the entries of partitions that no longer exist.
    pub fn prune(&self) {
        self.0.lock().retain(|_, partitions| {
            partitions.retain(|it| it.strong_count() > 0);
            !partitions.is_empty()
        });
    }
}
