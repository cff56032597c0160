//! Numbers, times, members and partitions, as they stand in a sentence.

use std::collections::BTreeMap;
use std::time::Duration;

use clattering_coordinator::{MemberIdentity, NamedPartition};
use clattering_protocol::Quoted;

/// A list spells out at most this many items.
const MAX_LISTED: usize = 5;
/// The end of a member id, which is random, tells members of one client id apart.
const ID_SUFFIX_CHARS: usize = 4;

pub(crate) fn duration(span: Duration) -> String {
    match span.as_secs() {
        0 => format!("{} ms", span.as_millis()),
        1..10 => format!("{:.1} s", span.as_secs_f64()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", (seconds as f64 / 86_400.0).round()),
    }
}

pub(crate) fn rate(per_second: f64) -> String {
    match per_second {
        ..=0.0 => "nothing".into(),
        ..1.0 => format!("{:.1} records a minute", per_second * 60.0),
        ..10.0 => format!("{per_second:.1} records a second"),
        _ => format!("{per_second:.0} records a second"),
    }
}

/// Returns a member's instance id, or else its client id and the end of its member id.
pub(crate) fn label(member: &MemberIdentity) -> String {
    if let Some(instance_id) = &member.instance_id {
        return instance_id.to_string();
    }
    let id = member.member_id.as_str();
    let start = id.char_indices().nth_back(ID_SUFFIX_CHARS - 1).map_or(0, |(at, _)| at);
    format!("{}#{}", member.client_id, &id[start..])
}

pub(crate) fn member(member: &MemberIdentity) -> String {
    Quoted(&label(member)).to_string()
}

pub(crate) fn host(member: &MemberIdentity) -> &str {
    member.client_host.trim_start_matches('/')
}

/// Formats a list as `a, b and c`, or as `a, b, c, d, e and 7 more`.
pub(crate) fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items.by_ref().take(MAX_LISTED).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("{more} more")),
    }
    match shown.pop() {
        Some(last) if !shown.is_empty() => format!("{} and {last}", shown.join(", ")),
        last => last.unwrap_or_default(),
    }
}

pub(crate) fn partition((topic, index): &NamedPartition) -> String {
    format!("{}-{index}", topic.escape_debug())
}

/// Formats sorted partitions as `orders 0–2 and 5`.
pub(crate) fn partitions<'a>(partitions: impl IntoIterator<Item = &'a NamedPartition>) -> String {
    let mut topics = BTreeMap::<&str, Vec<i32>>::new();
    partitions.into_iter().for_each(|(topic, index)| topics.entry(topic).or_default().push(*index));
    list(topics.into_iter().map(|(topic, indexes)| {
        let runs = indexes.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| match run {
            [first, .., last] => format!("{first}–{last}"),
            _ => run[0].to_string(),
        });
        format!("{} {}", topic.escape_debug(), list(runs))
    }))
}
