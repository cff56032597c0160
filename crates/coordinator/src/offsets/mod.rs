//! Committed offsets, which belong to a group whatever its members do.
//!
//! An offset is for one incarnation of a topic. Once that is deleted, the offset is never shown
//! again, even if a new topic has taken the name.

mod commit;
mod fetch;
mod pending;
mod removal;
mod repeats;

use clattering_metadata::{Image, Topic};
use clattering_protocol::messages::TopicName;
use clattering_records::TopicId;
use uuid::Uuid;

use crate::Request;
use crate::record::CommittedOffset;

pub(crate) use self::commit::{commit, commit_error, fail_commit};
pub(crate) use self::fetch::{fail_fetch, fetch, nothing_committed};
pub(crate) use self::pending::PendingOffsets;
pub(crate) use self::removal::{delete_group, delete_offsets, drop_deleted_topics, expire};
pub(crate) use self::repeats::Repeats;

/// From this version on, OffsetCommit and OffsetFetch name topics by id (KIP-848).
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;
/// From this version on, TxnOffsetCommit does too, and has OffsetCommit's errors (KIP-1319).
pub const FIRST_TXN_COMMIT_WITH_TOPIC_IDS: i16 = 6;

/// Fills in the name of each topic that a request gives by id, since offsets are stored by name.
/// The name stays empty if no topic has the id.
pub(crate) fn resolve_topic_ids(request: &mut Request, image: &Image) {
    let resolve = |name: &mut TopicName, id: Uuid| {
        if !id.is_nil()
            && let Some(topic) = image.topic_by_id(TopicId(id))
        {
            *name = TopicName(topic.name.to_string().into());
        }
    };
    match request {
        Request::Commit(commit) | Request::CommitInTransaction(commit, _) => {
            commit.topics.iter_mut().for_each(|it| resolve(&mut it.name, it.topic_id));
        }
        Request::FetchOffsets { group, .. } => {
            group.topics.iter_mut().flatten().for_each(|it| resolve(&mut it.name, it.topic_id));
        }
        _ => {}
    }
}

/// Whether an offset that is stored under `topic`'s name is for this incarnation of it.
fn belongs_to(committed: &CommittedOffset, topic: &Topic) -> bool {
    committed.topic_id == topic.id || committed.topic_id == TopicId::NONE
}
