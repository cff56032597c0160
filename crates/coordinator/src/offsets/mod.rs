//! Committed offsets, which belong to a group whatever its members do.
//!
//! An offset is for one incarnation of a topic. Once that is deleted, the offset is never shown
//! again, even if a new topic has taken the name.

mod commit;
mod fetch;
mod pending;
mod removal;
mod repeats;

use clattering_metadata::Topic;
use clattering_records::TopicId;

use crate::record::CommittedOffset;

pub(crate) use self::commit::{commit, commit_error, fail_commit};
pub(crate) use self::fetch::{fail_fetch, fetch, nothing_committed};
pub(crate) use self::pending::PendingOffsets;
pub(crate) use self::removal::{delete_group, delete_offsets, drop_deleted_topics, expire};
pub(crate) use self::repeats::Repeats;

/// Whether an offset that is stored under `topic`'s name is for this incarnation of it.
fn belongs_to(committed: &CommittedOffset, topic: &Topic) -> bool {
    committed.topic_id == topic.id || committed.topic_id == TopicId::NONE
}
