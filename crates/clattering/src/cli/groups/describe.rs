//! `groups list` and `groups describe`, which need only Kafka's protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::bail;
use clattering_client::{Client, Group, Position};
use clattering_protocol::{Count, Printable, Quoted};
use clattering_records::Timestamp;
use serde_json::{Value, json};

use crate::cli::output::{Report, each, progress, table};
use crate::cli::server::warn_without_majority;

/// The command spends at most this long on reading timestamps for the lag in seconds.
const LAG_LOOKUP_TIME: Duration = Duration::from_secs(1);

pub fn list(client: &mut Client) -> anyhow::Result<Report> {
    if let Some(message) = client.no_majority_warning()? {
        bail!("cannot list the groups: {}", Printable::of(&message));
    }
    let groups = client.groups()?.into_iter().map(|it| {
        let paused = it.paused.is_some();
        json!({ "group": it.id, "protocol": it.protocol, "state": it.state, "paused": paused })
    });
    let groups = groups.collect();
    Ok(Report {
        text: table_with_pauses(&groups, &["group", "protocol", "state"]),
        json: json!({ "groups": groups }),
    })
}

/// Makes a table, which has the column `PAUSED` if one of the items is paused.
fn table_with_pauses(items: &Value, fields: &[&str]) -> String {
    if each(items).all(|it| it["paused"] != true) {
        return table(items, fields);
    }
    let rows = each(items).cloned().map(|mut it| {
        it["paused"] = if it["paused"] == true { "yes" } else { "no" }.into();
        it
    });
    table(&rows.collect(), &[fields, &["paused"]].concat())
}

pub fn describe(client: &mut Client, id: &str) -> anyhow::Result<Report> {
    warn_without_majority(client)?;
    let group = client.group(id)?;
    let is_share = group.summary.protocol == "share";
    let partitions = partitions(client, &group, is_share)?;
    let lag = partitions.iter().filter_map(|it| it["lag"].as_i64()).reduce(i64::saturating_add);
    let Group { summary, assignor, members } = group;
    let mut text = format!(
        "{} {} is {} with {}",
        if is_share { "Share group" } else { "Group" },
        Quoted(id),
        summary.state,
        Count(members.len(), "member")
    );
    text += &match lag {
        Some(lag) => format!(" and a lag of {lag}.\n"),
        None if is_share => " and no start offsets.\n".into(),
        None => " and no commits.\n".into(),
    };
    text += &match summary.paused.as_ref().map(Vec::len) {
        None => String::new(),
        Some(0) => "It has a pause, which covers none of its partitions just now.\n".into(),
        Some(1) => "1 partition is paused.\n".into(),
        Some(count) => format!("{count} partitions are paused.\n"),
    };
    let members = members.into_iter().map(|it| {
        json!({
            "member_id": it.member_id,
            "client_id": it.client_id,
            "instance_id": it.instance_id,
            "host": it.host,
            "partition_count": it.partitions.len(),
        })
    });
    let (members, partitions) = (Value::from_iter(members), Value::from(partitions));
    let member_fields = ["member_id", "client_id", "instance_id", "host", "partition_count"];
    let (position, readers) = position_and_readers(is_share);
    let partition_fields =
        ["topic", "partition", position, "end_offset", "lag", "lag_seconds", readers];
    for (list, fields) in [(&partitions, &partition_fields[..]), (&members, &member_fields)] {
        if !list[0].is_null() {
            text += &format!("\n{}", table_with_pauses(list, fields));
        }
    }
    let json = json!({
        "group": id,
        "protocol": summary.protocol,
        "state": summary.state,
        "assignor": Some(assignor).filter(|it| !it.is_empty()),
        "paused": summary.paused.is_some(),
        "lag": lag,
        "members": members,
        "partitions": partitions,
    });
    Ok(Report { json, text })
}

/// Returns the fields that say how far a group has got in a partition, and who reads it.
fn position_and_readers(is_share: bool) -> (&'static str, &'static str) {
    if is_share { ("start_offset", "member_count") } else { ("committed_offset", "member_id") }
}

fn partitions(client: &mut Client, group: &Group, is_share: bool) -> anyhow::Result<Vec<Value>> {
    let (commits, share_lags) = match is_share {
        true => client.share_progress(&group.summary.id)?,
        false => (client.committed(&group.summary.id, false)?, BTreeMap::new()),
    };
    let mut owners = BTreeMap::<_, Vec<_>>::new();
    for member in &group.members {
        member.partitions.iter().for_each(|it| owners.entry(it).or_default().push(member));
    }
    // A classic member may still hold partitions of a deleted topic.
    let existing: BTreeSet<_> =
        client.topics()?.iter().flat_map(|topic| topic.all_partitions()).collect();
    let paused = BTreeSet::from_iter(group.summary.paused.iter().flatten());
    let wanted = existing
        .into_iter()
        .filter(|it| commits.contains_key(it) || owners.contains_key(it) || paused.contains(it));
    let ends = client.offsets(&Vec::from_iter(wanted), Position::Latest)?;
    let starts = client.offsets(&Vec::from_iter(ends.keys().cloned()), Position::Earliest)?;
    let deadline = Instant::now() + LAG_LOOKUP_TIME;
    let progress = progress("partitions");
    let described = progress.wrap_iter(ends.iter()).map(|(partition, end)| {
        let commit = commits.get(partition).copied();
        let mut seconds = commit.map(|_| 0.0);
        if let Some(commit) = commit.filter(|commit| commit < end) {
            let from = starts.get(partition).map_or(commit, |start| commit.max(*start));
            let now = Timestamp(jiff::Timestamp::now().as_millisecond());
            let age = |oldest: Timestamp| {
                (oldest.0 >= 0).then(|| (now - oldest).as_millis() as f64 / 1000.0)
            };
            seconds = match Instant::now() < deadline {
                true => client.next_timestamp(partition, from)?.map_or(seconds, age),
                false => None,
            };
        }
        let owners = owners.get(partition).map_or(&[][..], Vec::as_slice);
        let (lag, read_by) = match is_share {
            true => (share_lags.get(partition).copied(), json!(owners.len())),
            false => (commit.map(|it| end.0 - it.0), json!(owners.last().map(|it| &it.member_id))),
        };
        let (position, readers) = position_and_readers(is_share);
        Ok(json!({
            "topic": partition.0,
            "partition": partition.1,
            position: commit.map(|commit| commit.0),
            "end_offset": end.0,
            "lag": lag,
            "lag_seconds": seconds,
            readers: read_by,
            "paused": paused.contains(partition),
        }))
    });
    described.collect()
}
