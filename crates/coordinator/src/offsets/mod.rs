//! Committed offsets, which belong to a group whatever its members do.
//!
//! An offset is for one incarnation of a topic. Once that is deleted, the offset is never shown
//! again, even if a new topic has taken the name.

mod commit;
mod fetch;

use std::sync::Arc;

use clattering_metadata::{Image, Topic};
use clattering_protocol::ErrorCode;
use clattering_records::TopicId;
use uuid::Uuid;

use crate::context::Context;
use crate::record::{CommittedOffset, OffsetKey, Record};

pub(crate) use self::commit::{commit, commit_error, fail_commit};
pub(crate) use self::fetch::{fail_fetch, fetch, nothing_committed};

/// OffsetCommit and OffsetFetch name topics by id from this version on.
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;

fn find_topic<'a>(
    image: &'a Image,
    version: i16,
    name: &str,
    id: Uuid,
) -> Result<&'a Arc<Topic>, ErrorCode> {
    if version >= FIRST_VERSION_WITH_TOPIC_IDS {
        image.topic_by_id(TopicId(id)).ok_or(ErrorCode::UnknownTopicId)
    } else {
        image.topic(name).ok_or(ErrorCode::UnknownTopicOrPartition)
    }
}

/// Whether an offset that is stored under `topic`'s name is for this incarnation of it.
fn belongs_to(committed: &CommittedOffset, topic: &Topic) -> bool {
    committed.topic_id == topic.id || committed.topic_id == TopicId::NONE
}

pub(crate) fn drop_deleted_topics(context: &mut Context, image: &Image) {
    let mut orphans = Vec::new();
    for (group_id, group) in context.store().groups() {
        for (name, partitions) in &group.offsets {
            let topic = image.topic(name);
            for (&partition, committed) in partitions {
                if !topic.is_some_and(|topic| belongs_to(committed, topic)) {
                    let (group_id, topic) = (group_id.clone(), name.clone());
                    orphans.push(OffsetKey { group_id, topic, partition });
                }
            }
        }
    }
    for key in orphans {
        context.write(Record::Offset(key, None));
    }
}
