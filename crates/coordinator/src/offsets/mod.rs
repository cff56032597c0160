//! Committed offsets, which belong to a group whatever its members do.
//!
//! An offset is for one incarnation of a topic. Once that is deleted, the offset is never shown
//! again, even if a new topic has taken the name.

mod commit;
mod fetch;

use clattering_metadata::{Image, Topic};
use clattering_records::TopicId;

use crate::context::Context;
use crate::record::{CommittedOffset, OffsetKey, Record};

pub(crate) use self::commit::{commit, commit_error, fail_commit};
pub(crate) use self::fetch::{fail_fetch, fetch, nothing_committed};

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
