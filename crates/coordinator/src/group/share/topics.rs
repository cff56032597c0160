//! A share group remembers the partitions that it has subscribed to, or has been given a start
//! offset in. The admin APIs of offsets work from this list. The offsets themselves are kept with
//! the share-partitions.

use clattering_metadata::{Image, Refusal, Topic};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::GroupId;

use crate::common::partition::wire_name;
use crate::group::consumer::ConsumerGroup;
use crate::group::context::Context;
use crate::group::groups::{Groups, check_group_id};
use crate::record::Record;
use crate::{Response, ShareTopic, ShareTopics, ShareTopicsAction, Ticket};

pub(crate) fn handle_topics(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    ticket: Ticket,
    id: &GroupId,
    action: ShareTopicsAction,
) {
    let outcome = act(groups, context, image, id, action).map(|()| existing(context, image, id));
    context.reply_when_stored(id, ticket, Response::ShareTopics(outcome));
}

fn act(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    id: &GroupId,
    action: ShareTopicsAction,
) -> Result<(), Refusal> {
    let group = match action {
        ShareTopicsAction::List => return Ok(()),
        _ if check_group_id(id).is_err() => {
            return Err(Refusal::new(ErrorCode::InvalidGroupId, "The group id is invalid."));
        }
        ShareTopicsAction::Add(_) => groups.find_or_create_share(context, id)?,
        ShareTopicsAction::Remove(_) => groups.find_share(id)?,
    };
    if group.state(context).members().len() > 0 {
        return Err(Refusal::new(ErrorCode::NonEmptyGroup, "The group is not empty."));
    }
    let mut topics = existing(context, image, id);
    match action {
        ShareTopicsAction::List => {}
        ShareTopicsAction::Add(partitions) => {
            for (topic, index) in partitions {
                let Some(topic) = image.topic_by_id(topic) else { continue };
                let listed = entry(&mut topics, topic);
                listed.partitions.insert(index);
                listed.added.remove(&index);
            }
        }
        ShareTopicsAction::Remove(ids) => ids.iter().for_each(|id| drop(topics.remove(id))),
    }
    store(group, context, topics);
    Ok(())
}

/// Adds all partitions of the topics that the members subscribe to.
pub(super) fn add_subscribed(group: &ConsumerGroup, context: &mut Context, image: &Image) {
    let mut topics = existing(context, image, group.id());
    for topic in group.subscribed_topics(context, image).iter().filter_map(|it| image.topic(it)) {
        let listed = entry(&mut topics, topic);
        let is_new = listed.partitions.is_empty();
        for index in 0..topic.partitions {
            if listed.partitions.insert(index) && !is_new {
                listed.added.insert(index);
            }
        }
    }
    store(group, context, topics);
}

fn entry<'a>(topics: &'a mut ShareTopics, topic: &Topic) -> &'a mut ShareTopic {
    let new = || ShareTopic { name: wire_name(topic), ..ShareTopic::default() };
    topics.entry(topic.id).or_insert_with(new)
}

/// Returns the list without deleted topics, which stay in the record until it is next written.
fn existing(context: &Context, image: &Image, id: &GroupId) -> ShareTopics {
    let mut topics = context.store().share_topics(id).cloned().unwrap_or_default();
    topics.retain(|topic, _| image.topic_by_id(*topic).is_some());
    topics
}

fn store(group: &ConsumerGroup, context: &mut Context, topics: ShareTopics) {
    let topics = Some(topics).filter(|it| !it.is_empty());
    if context.store().share_topics(group.id()) != topics.as_ref() {
        context.write(Record::ShareTopics(group.id().clone(), topics));
    }
}
