//! `groups reset-offsets`.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use clap::{Args, value_parser};
use clattering_client::{Client, Offsets, Partition, Position};
use clattering_protocol::{Count, ErrorCode, Quoted};
use clattering_records::{Offset, Timestamp};
use serde_json::{Value, json};

use super::control::{self, Call, ControlArgs, TopicScope, parse_scope};
use crate::cli::args::{self, GroupId};
use crate::cli::output::{Report, table};
use crate::cli::server::Server;

#[derive(Args)]
#[command(mut_arg("evict", |it| it.requires("live")))]
#[command(mut_arg("timeout_seconds", |it| it.requires("live")))]
pub struct ResetArgs {
    #[command(flatten)]
    group: GroupId,

    /// A topic, or some of its partitions (orders:0,2); repeat it [default: all with a commit]
    #[arg(long, value_name = "TOPIC[:PARTITIONS]", value_parser = parse_scope)]
    topic: Vec<TopicScope>,

    /// Kafka's way to ask for the default
    #[arg(long, conflicts_with = "topic")]
    all_topics: bool,

    #[command(flatten)]
    target: Target,

    /// Make the change, and not only show it
    #[arg(long)]
    execute: bool,

    /// Kafka's way to ask for the default
    #[arg(long, conflicts_with = "execute")]
    dry_run: bool,

    /// Do it while the group's members run
    #[arg(long)]
    live: bool,

    #[command(flatten)]
    control: ControlArgs,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Target {
    /// To the first record
    #[arg(long)]
    to_earliest: bool,
    /// To after the last record
    #[arg(long)]
    to_latest: bool,
    /// To this offset, or the nearest that exists
    #[arg(long, value_name = "OFFSET", value_parser = value_parser!(i64).range(0..))]
    to_offset: Option<i64>,
    /// To the first record since a time: 2026-03-01T09:30, or 10m for ten minutes ago
    #[arg(long, value_name = "TIME", value_parser = args::time)]
    to_time: Option<Timestamp>,
    /// Forwards by so many offsets, or back if it is negative
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    shift_by: Option<i64>,
}

pub fn run(server: &Server, args: &ResetArgs) -> anyhow::Result<Report> {
    let json = if args.live {
        reset_live(server, args)?
    } else {
        reset_stopped(&mut server.connect()?, args)?
    };
    let verdict = if args.execute { "The offsets were reset." } else { control::ADD_EXECUTE };
    let text = format!(
        "{}\n{}{verdict}\n",
        table(&json["partitions"], &["topic", "partition", "old_offset", "new_offset"]),
        control::side_effects(&json)
    );
    Ok(Report { json, text })
}

/// The broker works out the offsets, because the members commit until they give the partitions up.
fn reset_live(server: &Server, args: &ResetArgs) -> anyhow::Result<Value> {
    let mut body = match args.target {
        Target { shift_by: Some(shift), .. } => json!({ "shift_by": shift }),
        Target { to_offset: Some(offset), .. } => json!({ "to_offset": offset }),
        Target { to_time: Some(time), .. } => json!({ "to_timestamp_ms": time.0.max(0) }),
        Target { to_earliest: true, .. } => json!({ "to_earliest": true }),
        _ => json!({ "to_latest": true }),
    };
    body["topics"] = control::topics(&args.topic);
    let call =
        Call { group: args.group.get(), route: "reset-offsets", body, dry_run: !args.execute };
    args.control.send(server, call)
}

/// This needs only Kafka's protocol.
fn reset_stopped(client: &mut Client, args: &ResetArgs) -> anyhow::Result<Value> {
    let group = args.group.get();
    let (members, is_share) = match client.group(group) {
        // Offsets can be committed before a group has had its first member.
        Err(failure) if failure.is(ErrorCode::GroupIdNotFound) && !args.topic.is_empty() => {
            (0, false)
        }
        found => found.map(|it| (it.members.len(), it.summary.protocol == "share"))?,
    };
    let live = if is_share { "" } else { "add --live to move its offsets while it runs, or " };
    ensure!(
        members == 0,
        "group {} has {}; {live}stop them first",
        Quoted(group),
        Count(members, "member")
    );
    let old =
        if is_share { client.share_progress(group)?.0 } else { client.committed(group, false)? };
    let partitions = scope(client, &args.topic, &old)?;
    ensure!(!partitions.is_empty(), "group {} has no commits; name a --topic", Quoted(group));
    let new = targets(client, &args.target, &partitions, &old)?;
    if args.execute && is_share {
        client.set_start_offsets(group, &new)?;
    } else if args.execute {
        client.set_committed(group, &new)?;
    }
    let partitions = Value::from_iter(new.iter().map(|(key, new)| {
        json!({ "topic": key.0, "partition": key.1, "old_offset": old.get(key).map(|it| it.0), "new_offset": new.0 })
    }));
    Ok(json!({ "group": group, "executed": args.execute, "partitions": partitions }))
}

fn scope(
    client: &mut Client,
    named: &[TopicScope],
    commits: &Offsets,
) -> anyhow::Result<Vec<Partition>> {
    let mut partitions = BTreeSet::from_iter(commits.keys().filter(|_| named.is_empty()).cloned());
    for (topic, indexes) in named {
        partitions.extend(client.topic(topic)?.all_partitions().filter(|_| indexes.is_empty()));
        partitions.extend(indexes.iter().map(|index| (topic.clone(), *index)));
    }
    Ok(partitions.into_iter().collect())
}

fn targets(
    client: &mut Client,
    target: &Target,
    partitions: &[Partition],
    old: &Offsets,
) -> anyhow::Result<Offsets> {
    let position = match *target {
        Target { shift_by: Some(shift), .. } => {
            let shifted = partitions.iter().map(|key @ (topic, index)| {
                let commit = old
                    .get(key)
                    .with_context(|| format!("{topic}-{index} has no commit to shift"))?;
                Ok((key.clone(), *commit + shift))
            });
            return Ok(client.nearest(shifted.collect::<anyhow::Result<_>>()?)?);
        }
        Target { to_offset: Some(offset), .. } => Position::Offset(Offset(offset)),
        Target { to_time: Some(time), .. } => Position::Time(time),
        Target { to_earliest: true, .. } => Position::Earliest,
        _ => Position::Latest,
    };
    Ok(client.offsets(partitions, position)?)
}
