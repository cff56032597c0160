//! The output of a script. A field that has its default value is left out.

use std::collections::HashMap;
use std::sync::LazyLock;

use bytes::Buf;
use clattering_coordinator::{BatchNumber, EncodedRecord, Response};
use clattering_protocol::messages::describe_groups_response::DescribedGroup;
use clattering_protocol::messages::offset_fetch_response::OffsetFetchResponseGroup;
use clattering_protocol::messages::{
    JoinGroupResponse, LeaveGroupResponse, ListGroupsResponse, OffsetCommitResponse,
};
use clattering_protocol::{ErrorCode, StrBytes};
use regex::{Captures, Regex};

/// Numbers the UUIDs of member ids in order of appearance, and folds long runs of a letter.
#[derive(Default)]
pub struct Aliases(HashMap<String, usize>);

impl Aliases {
    pub fn shorten(&mut self, line: &str) -> String {
        static UUID: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap());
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
        _ => format!("group {}", string(key)),
    };
    if record.value.is_some() { name } else { format!("delete {name}") }
}

pub fn reply(client: &str, response: &Response, after: Option<BatchNumber>) -> Vec<String> {
    let (api, summary, details) = match response {
        Response::Join(response) => ("join", join(response), Vec::new()),
        Response::Sync(response) => {
            let assignment = field("assignment", &lossy(&response.assignment));
            ("sync", code(response.error_code) + &assignment, Vec::new())
        }
        Response::Heartbeat(response) => ("heartbeat", code(response.error_code), Vec::new()),
        Response::Leave(response) => ("leave", leave(response), Vec::new()),
        Response::Commit(response) => ("commit", commit(response), Vec::new()),
        Response::FetchOffsets(group) => ("offsets", code(group.error_code), offsets(group)),
        Response::Describe(group) => ("describe", describe(group), members(group)),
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
            lossy(&member.metadata)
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
            + &field("metadata", &lossy(&member.member_metadata))
            + &field("assignment", &lossy(&member.member_assignment))
    });
    lines.collect()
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

fn code(error_code: i16) -> String {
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
