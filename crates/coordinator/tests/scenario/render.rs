//! This module prints the output of a script. A field that has its default value is left out.

use std::collections::HashMap;
use std::sync::LazyLock;

use bytes::{Buf, Bytes};
use clattering_coordinator::{BatchNumber, EncodedRecord, Response};
use clattering_metadata::Image;
use clattering_protocol::messages::describe_groups_response::DescribedGroup;
use clattering_protocol::messages::offset_fetch_response::OffsetFetchResponseGroup;
use clattering_protocol::messages::{
    ConsumerGroupHeartbeatResponse, JoinGroupResponse, LeaveGroupResponse, ListGroupsResponse,
    OffsetCommitResponse, OffsetDeleteResponse, consumer_group_describe_response,
    consumer_group_heartbeat_response,
};
use clattering_protocol::{ErrorCode, StrBytes, consumer};
use regex::{Captures, Regex};

use crate::partitions::{self, Listed};
use crate::share;

/// Numbers the UUIDs of member ids in order of appearance, and folds long runs of a letter.
#[derive(Default)]
pub struct Aliases(HashMap<String, usize>);

impl Aliases {
    pub fn shorten(&mut self, line: &str) -> String {
        static UUID: LazyLock<Regex> = LazyLock::new(|| {
            let base64 =
                "[-_a-zA-Z0-9]{8}[Q-T][-_a-zA-Z0-9][CGKOSWaeimquy26-][-_a-zA-Z0-9]{10}[AQgw]";
            Regex::new(&format!("[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}|{base64}"))
                .unwrap()
        });
        let line = UUID.replace_all(line, |found: &Captures<'_>| {
            let next = self.0.len() + 1;
            self.0.entry(found[0].into()).or_insert(next).to_string()
        });
        let letters: Vec<_> = line.chars().collect();
        let runs = letters.chunk_by(char::eq).map(|run| match run.len() {
            ..20 => run.iter().collect(),
            length => format!("{}*{length}", run[0]),
        });
        runs.collect()
    }
}

pub fn batch(number: u64, records: &[EncodedRecord]) -> String {
    format!("write {number}: {}", joined(records.iter().map(record), ", "))
}

fn record(record: &EncodedRecord) -> String {
    fn string(key: &mut &[u8]) -> String {
        let length = key.get_u16().into();
        lossy(&key.copy_to_bytes(length)).escape_debug().to_string()
    }
    let key = &mut &record.key[..];
    let name = match key.get_i16() {
        1 => format!("offset {} {}/{}", string(key), string(key), key.get_i32()),
        2 => format!("group {}", string(key)),
        3 => format!("epoch {}", string(key)),
        10_000 => format!("pause {}", string(key)),
        10_001 => format!("withheld {}", string(key)),
        6 => format!("target epoch {}", string(key)),
        11 => format!("share epoch {}", string(key)),
        12 => format!("share target epoch {}", string(key)),
        15 => format!("share topics {}", string(key)),
        kind => {
            let (_group, member) = (string(key), string(key));
            let name = match kind {
                5 | 10 => "member",
                7 | 13 => "target",
                8 | 14 => "holding",
                _ => panic!("no record has the type {kind}"),
            };
            format!("{name} {member}")
        }
    };
    if record.value.is_some() { name } else { format!("delete {name}") }
}

pub fn reply(
    client: &str,
    response: &Response,
    after: Option<BatchNumber>,
    image: &Image,
) -> Vec<String> {
    let (api, summary, details) = match response {
        Response::Join(response) => ("join", join(response), Vec::new()),
        Response::Sync(response) => {
            let assignment = field("assignment", &embedded(&response.assignment));
            ("sync", code(response.error_code) + &assignment, Vec::new())
        }
        Response::Heartbeat(response) => ("heartbeat", code(response.error_code), Vec::new()),
        Response::Leave(response) => ("leave", leave(response), Vec::new()),
        Response::Commit(response) => ("commit", commit(response), Vec::new()),
        Response::FetchOffsets(group) => ("offsets", code(group.error_code), offsets(group)),
        Response::Describe(group) => ("describe", describe(group), members(group)),
        Response::ConsumerHeartbeat(response) => ("beat", beat(response, image), Vec::new()),
        Response::DescribeConsumer(group) => ("inspect", inspect(group), inspected_members(group)),
        Response::ShareHeartbeat(reply) => ("beat", share::show_beat(reply, image), Vec::new()),
        Response::DescribeShare(group) => {
            let (summary, members) = share::show_group(group);
            ("share-describe", summary, members)
        }
        Response::ShareTopics(topics) => ("share-topics", share::show_topics(topics), Vec::new()),
        Response::Delete(result) => ("delete-group", code(result.error_code), Vec::new()),
        Response::DeleteOffsets(response) => ("delete-offsets", deletions(response), Vec::new()),
        Response::EndTransaction(outcome) => ("marker", format!("{outcome:?}"), Vec::new()),
        Response::Stored => unreachable!("no scenario confirms writes"),
        Response::List(response) => ("list", code(response.error_code), groups(response)),
    };
    let after = after.map(|batch| format!(" (after write {})", batch.0)).unwrap_or_default();
    let details = details.into_iter().map(|line| format!("  {line}"));
    [format!("{client} <- {api}: {summary}{after}")].into_iter().chain(details).collect()
}

fn join(response: &JoinGroupResponse) -> String {
    let members = response.members.iter().map(|member| {
        format!(
            "{}:{}",
            name(&member.member_id, &member.group_instance_id),
            subscribed(&member.metadata)
        )
    });
    [
        code(response.error_code),
        field("id", &response.member_id),
        number("generation", response.generation_id),
        field("protocol", response.protocol_name.as_deref().unwrap_or_default()),
        field("leader", &response.leader),
        field("members", &joined(members, ",")),
        if response.skip_assignment { " skip-assignment".into() } else { String::new() },
    ]
    .concat()
}

fn leave(response: &LeaveGroupResponse) -> String {
    let members = response.members.iter().map(|member| {
        format!(
            " {}={}",
            name(&member.member_id, &member.group_instance_id),
            code(member.error_code)
        )
    });
    code(response.error_code) + &joined(members, "")
}

fn commit(response: &OffsetCommitResponse) -> String {
    let topics = response.topics.iter().map(|topic| {
        let results = topic.partitions.iter();
        let results =
            results.map(|result| format!("{}={}", result.partition_index, code(result.error_code)));
        format!("{}/{}", topic.name.as_str(), joined(results, ","))
    });
    joined(topics, " ")
}

fn offsets(group: &OffsetFetchResponseGroup) -> Vec<String> {
    let lines = group.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|result| {
            let (topic, partition) = (topic.name.as_str(), result.partition_index);
            let error = ErrorCode::try_from_code(result.error_code);
            format!("{topic}/{partition}={}", result.committed_offset)
                + &number("epoch", result.committed_leader_epoch)
                + &field("metadata", result.metadata.as_ref().expect("metadata is never null"))
                + &error.map(|error| format!(" {error:?}")).unwrap_or_default()
        })
    });
    lines.collect()
}

fn describe(group: &DescribedGroup) -> String {
    [
        code(group.error_code),
        field("state", &group.group_state),
        field("type", &group.protocol_type),
        field("protocol", &group.protocol_data),
        number("operations", group.authorized_operations.max(-1)),
        field("message", group.error_message.as_deref().unwrap_or_default()),
    ]
    .concat()
}

fn members(group: &DescribedGroup) -> Vec<String> {
    let lines = group.members.iter().map(|member| {
        name(&member.member_id, &member.group_instance_id)
            + &field("client", &member.client_id)
            + &field("host", &member.client_host)
            + &field("metadata", &subscribed(&member.member_metadata))
            + &field("assignment", &embedded(&member.member_assignment))
    });
    lines.collect()
}

pub fn told(assignment: &consumer_group_heartbeat_response::Assignment, image: &Image) -> Listed {
    let topics = assignment.topic_partitions.iter();
    topics.map(|it| (partitions::name_of(image, it.topic_id), it.partitions.clone())).collect()
}

fn beat(response: &ConsumerGroupHeartbeatResponse, image: &Image) -> String {
    if let Some(message) = &response.error_message {
        return format!("{}: {message}", code(response.error_code));
    }
    let assignment = response.assignment.as_ref().map(|it| partitions::show(told(it, image)));
    let is_usual = [0, 250].contains(&response.heartbeat_interval_ms);
    code(response.error_code)
        + &format!(" epoch={}", response.member_epoch)
        + &field("assignment", &assignment.unwrap_or_default())
        + &number("interval", if is_usual { -1 } else { response.heartbeat_interval_ms })
}

fn inspect(group: &consumer_group_describe_response::DescribedGroup) -> String {
    if group.error_code != 0 {
        return code(group.error_code)
            + &field("message", group.error_message.as_deref().unwrap_or_default());
    }
    let (state, assignor) = (&group.group_state, &group.assignor_name);
    format!(
        "{state} epoch={} target-epoch={} {assignor}",
        group.group_epoch, group.assignment_epoch
    ) + &number("operations", group.authorized_operations.max(-1))
}

fn inspected_members(group: &consumer_group_describe_response::DescribedGroup) -> Vec<String> {
    let show = |assignment: &consumer_group_describe_response::Assignment| {
        let topics = assignment.topic_partitions.iter();
        partitions::show(topics.map(|it| (it.topic_name.clone(), it.partitions.clone())))
    };
    let lines = group.members.iter().map(|member| {
        let (has, target) = (show(&member.assignment), show(&member.target_assignment));
        name(&member.member_id, &member.instance_id)
            + &format!(" epoch={} has={has}", member.member_epoch)
            + &field("target", if target == has { "" } else { &target })
            + &field("regex", member.subscribed_topic_regex.as_deref().unwrap_or_default())
            + if member.member_type == 0 { " classic" } else { "" }
    });
    lines.collect()
}

fn deletions(response: &OffsetDeleteResponse) -> String {
    let results = response.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|result| {
            format!(
                " {}/{}={}",
                topic.name.as_str(),
                result.partition_index,
                code(result.error_code)
            )
        })
    });
    code(response.error_code) + &joined(results, "")
}

fn embedded(assignment: &Bytes) -> String {
    partitions::in_assignment(assignment).map_or_else(|| lossy(assignment), partitions::show)
}

fn subscribed(metadata: &Bytes) -> String {
    match consumer::subscription(metadata) {
        Ok(subscription) => joined(subscription.topics.iter().map(StrBytes::to_string), "+"),
        Err(_) => lossy(metadata),
    }
}

fn groups(response: &ListGroupsResponse) -> Vec<String> {
    let lines = response.groups.iter().map(|group| {
        format!("{:?} {} {}", group.group_id.as_str(), group.group_type, group.group_state)
            + &field("type", &group.protocol_type)
    });
    lines.collect()
}

fn name(member_id: &str, instance_id: &Option<StrBytes>) -> String {
    match instance_id {
        Some(instance_id) => format!("{}@{instance_id}", member_id.escape_debug()),
        None => member_id.escape_debug().to_string(),
    }
}

pub fn code(error_code: i16) -> String {
    ErrorCode::try_from_code(error_code).map_or("ok".into(), |error| format!("{error:?}"))
}

fn field(key: &str, value: &str) -> String {
    if value.is_empty() { String::new() } else { format!(" {key}={}", value.escape_debug()) }
}

fn number(key: &str, value: i32) -> String {
    if value == -1 { String::new() } else { format!(" {key}={value}") }
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn joined(items: impl Iterator<Item = String>, separator: &str) -> String {
    items.collect::<Vec<_>>().join(separator)
}
