//! These commands send the requests of share groups, and print their replies.
//!
//! | Command | Effect |
//! |---|---|
//! | `share-join NAME..` | ShareGroupHeartbeat at epoch 0, with `topics=t` unless others are given |
//! | `share-beat NAME..` | ShareGroupHeartbeat with only the given fields |
//! | `share-describe` | ShareGroupDescribe |
//! | `share-topics`, with `add=t/0,1` or `remove=t` | Lists or changes the partitions that may have state |

use clattering_coordinator::{Request, ShareTopics, ShareTopicsAction};
use clattering_metadata::{Image, Refusal};
use clattering_protocol::messages::share_group_describe_response::DescribedGroup;
use clattering_protocol::messages::{
    GroupId, ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse,
};

use crate::arguments::{Arguments, text};
use crate::partitions;
use crate::render::code;
use crate::world::World;

pub fn run(world: &mut World, command: &str, arguments: &Arguments) {
    let group_id = GroupId(arguments.text("group").unwrap_or("g".into()));
    let request = match command {
        "share-describe" => {
            Request::DescribeShare { group_id, include_authorized_operations: false }
        }
        "share-topics" => {
            Request::ShareTopics { group_id, action: action(&world.image, arguments) }
        }
        _ => {
            let defaults = ["generation=0", "topics=t"].into_iter();
            let defaults = Arguments::parse(defaults.filter(|_| command == "share-join"));
            let options = arguments.over(&defaults);
            return arguments.words.iter().for_each(|name| beat(world, name, &group_id, &options));
        }
    };
    world.send("admin", arguments, 1, request);
}

fn action(image: &Image, arguments: &Arguments) -> ShareTopicsAction {
    let id = |name: &str| image.topic(name).unwrap().id;
    if let Some((name, indexes)) = arguments.get("add").map(partitions::parse_topic) {
        return ShareTopicsAction::Add(indexes.into_iter().map(|it| (id(&name), it)).collect());
    }
    let removed = arguments.get("remove");
    removed.map_or(ShareTopicsAction::List, |name| ShareTopicsAction::Remove(vec![id(name)]))
}

fn beat(world: &mut World, name: &str, group_id: &GroupId, options: &Arguments) {
    let topics = options.list("topics").map(|it| it.into_iter().map(|it| text(it).into()));
    let request = ShareGroupHeartbeatRequest::default()
        .with_group_id(group_id.clone())
        .with_member_id(text(name))
        .with_member_epoch(options.parsed("generation").unwrap_or(world.client(name).generation))
        .with_rack_id(options.text("rack"))
        .with_subscribed_topic_names(topics.map(Iterator::collect));
    world.send(name, options, 1, Request::ShareHeartbeat(request));
}

pub fn show_beat(reply: &ShareGroupHeartbeatResponse, image: &Image) -> String {
    if reply.error_code != 0 {
        let message = reply.error_message.as_deref().unwrap_or("no message");
        return format!("{}: {message}", code(reply.error_code));
    }
    let assignment = reply.assignment.as_ref().map(|assignment| {
        let topics = assignment.topic_partitions.iter();
        let topics =
            topics.map(|it| (partitions::name_of(image, it.topic_id), it.partitions.clone()));
        format!(" assignment={}", partitions::show(topics))
    });
    format!("ok epoch={}{}", reply.member_epoch, assignment.unwrap_or_default())
}

pub fn show_group(group: &DescribedGroup) -> (String, Vec<String>) {
    if let Some(message) = &group.error_message {
        return (format!("{}: {message}", code(group.error_code)), Vec::new());
    }
    let members = group.members.iter().map(|member| {
        let topics = member.assignment.topic_partitions.iter();
        let has = partitions::show(topics.map(|it| (it.topic_name.clone(), it.partitions.clone())));
        format!("{} epoch={} has={has}", member.member_id, member.member_epoch)
    });
    let DescribedGroup { group_state, group_epoch, assignor_name, .. } = group;
    (format!("{group_state} epoch={group_epoch} {assignor_name}"), members.collect())
}

pub fn show_topics(outcome: &Result<ShareTopics, Refusal>) -> String {
    match outcome.clone() {
        Ok(topics) => partitions::show(
            topics.into_values().map(|it| (it.name, Vec::from_iter(it.partitions))),
        ),
        Err(refusal) => format!("{:?}: {refusal}", refusal.code),
    }
}
