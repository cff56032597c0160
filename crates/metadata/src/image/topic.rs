//! This module defines a topic, and the rules for its name.

use std::sync::Arc;

use clattering_protocol::ErrorCode;
use clattering_records::TopicId;

use crate::{Overrides, Placement, Refusal};

/// This topic holds groups and their committed offsets.
pub const CONSUMER_OFFSETS: &str = "__consumer_offsets";
/// This topic holds the state of transactions.
pub const TRANSACTION_STATE: &str = "__transaction_state";
/// This topic holds how far share groups have come in each partition.
pub const SHARE_GROUP_STATE: &str = "__share_group_state";
/// This log holds every [`Change`](crate::Change). It is never a topic of the image.
pub const CLUSTER_METADATA: &str = "__cluster_metadata";

const MAX_NAME_LENGTH: usize = 249;

/// This is a topic as the metadata log stores it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub id: TopicId,
    pub name: Arc<str>,
    /// A topic has at least one partition.
    pub partitions: i32,
    pub overrides: Overrides,
    pub placement: Placement,
}

impl Topic {
    /// Returns true if the broker writes this topic itself.
    pub fn is_internal(&self) -> bool {
        is_internal(&self.name)
    }

    /// Returns true if `index` names one of the topic's partitions.
    pub fn has_partition(&self, index: i32) -> bool {
        (0..self.partitions).contains(&index)
    }
}

/// Refuses a name that no topic may have. A name that passes is safe as a file name.
pub fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let problem = if name.is_empty() {
        "the empty string is not allowed".to_owned()
    } else if name == "." || name == ".." {
        format!("'{name}' is not allowed")
    } else if name.chars().count() > MAX_NAME_LENGTH {
        format!("the length of '{name}' is longer than the max allowed length {MAX_NAME_LENGTH}")
    } else if !name.bytes().all(is_legal) {
        format!(
            "'{name}' contains one or more characters other than ASCII alphanumerics, '.', '_' \
             and '-'"
        )
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::InvalidTopicException, format!("Topic name is invalid: {problem}")))
}

pub(crate) fn is_internal(name: &str) -> bool {
    matches!(name, CONSUMER_OFFSETS | TRANSACTION_STATE | SHARE_GROUP_STATE)
}

/// Two names have the same key if they differ only in `.` and `_`, which Kafka forbids.
pub(crate) fn collision_key(name: &str) -> String {
    name.replace('.', "_")
}
