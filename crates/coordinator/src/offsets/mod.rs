//! Committed offsets belong to a group, and outlast its members.
//!
//! An offset is for one topic id. Once that topic is deleted, the offset is never shown again, even
//! if a new topic has the same name.

mod commit;
mod delete;
mod expiry;
mod fetch;
mod late_commit;

use clattering_metadata::{Image, Topic};
use clattering_protocol::messages::{GroupId, TopicName};
use clattering_records::{Offset, TopicId};
use uuid::Uuid;

use crate::Request;
use crate::common::partition::wire_name;
use crate::group::context::Context;

pub(crate) use self::commit::commit;
pub(crate) use self::delete::{delete_group, delete_offsets, drop_deleted_topics};
pub(crate) use self::expiry::expire;
pub(crate) use self::fetch::fetch;

/// From this version on, OffsetCommit and OffsetFetch name topics by id (KIP-848).
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;
/// From this version on, TxnOffsetCommit names topics by id, and has OffsetCommit's errors
/// (KIP-1319).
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

/// Returns the offset that a member would start from. A negative commit counts as none, as it does
/// for clients.
pub(crate) fn committed_offset(
    context: &Context,
    id: &GroupId,
    topic: &Topic,
    index: i32,
) -> Option<Offset> {
    let committed = context.store().offsets(id)?.get(&wire_name(topic))?.get(&index)?;
    Some(committed.offset).filter(|offset| offset.0 >= 0 && belongs_to(committed.topic_id, topic))
}

/// Returns true if an offset that is stored under `topic`'s name is for this topic, and not for a
/// deleted one of that name.
fn belongs_to(stored_id: TopicId, topic: &Topic) -> bool {
    stored_id == topic.id || stored_id == TopicId::NONE
}
