//! A topic, and the rules for its name.

use std::collections::BTreeMap;
use std::sync::Arc;

use clattering_records::TopicId;

/// The topic that holds groups and their committed offsets.
pub const CONSUMER_OFFSETS: &str = "__consumer_offsets";
/// The topic that holds the state of transactions.
pub const TRANSACTION_STATE: &str = "__transaction_state";
/// The log that holds every [`Change`](crate::Change). It is never a topic of the image.
pub const CLUSTER_METADATA: &str = "__cluster_metadata";

/// The settings that one topic sets for itself, by their topic-level names.
pub type Overrides = BTreeMap<String, String>;

/// A topic as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub id: TopicId,
    pub name: Arc<str>,
    /// How many partitions it has: at least one.
    pub partitions: i32,
    pub overrides: Overrides,
}

impl Topic {
    /// Whether the broker writes this topic itself.
    pub fn is_internal(&self) -> bool {
        matches!(&*self.name, CONSUMER_OFFSETS | TRANSACTION_STATE)
    }

    /// Whether `index` names one of its partitions.
    pub fn has_partition(&self, index: i32) -> bool {
        (0..self.partitions).contains(&index)
    }
}

/// What two names share when they differ only in `.` and `_`, which Kafka forbids.
pub(crate) fn collision_key(name: &str) -> String {
    name.replace('.', "_")
}
