//! Keeps the leader epochs of a topic that is created again from falling. Its partitions may be in other
//! shards than before.

use crate::{Change, Image};

pub(super) fn keep_rising(image: &Image, changes: &mut Vec<Change>) {
    let epoch_of = |shard| image.shard_state(shard).map_or(0, |it| it.epoch);
    let mut highest = image.deleted_epoch();
    for change in changes.iter_mut() {
        match change {
            Change::Topic(topic) => {
                let existing = image.topic_by_id(topic.id).map_or(0, |it| it.partitions);
                for index in existing..topic.partitions {
                    if let Some(it) = topic.placement.of_mut(index) {
                        it.epoch_offset = (image.deleted_epoch() - epoch_of(it.shard)).max(0);
                    }
                }
            }
            Change::TopicDeleted(id) => {
                let partitions =
                    image.topic_by_id(*id).into_iter().flat_map(|it| it.placement.iter());
                let epochs = partitions.map(|(_, it)| epoch_of(it.shard) + it.epoch_offset);
                highest = epochs.fold(highest, i32::max);
            }
            _ => {}
        }
    }
    changes.extend((highest > image.deleted_epoch()).then_some(Change::DeletedEpoch(highest)));
}
