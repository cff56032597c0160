//! `groups reset-offsets`.

use anyhow::{Context, ensure};
use clap::{Args, value_parser};
use clattering_client::{Client, Commits, Offsets, Partition, Position, commits_of, offsets_of};
use clattering_protocol::{Count, ErrorCode, Quoted};
use clattering_records::{Offset, Timestamp};
use serde_json::{Value, json};

use super::control::{self, Call, ControlArgs};
use crate::cli::args::{self, ADD_EXECUTE, GroupId, TopicScope, parse_scope, partitions_of};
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
    /// To where another group is; this copies its commits
    #[arg(long, value_name = "GROUP", conflicts_with = "live")]
    to_group: Option<String>,
}

pub fn run(server: &Server, args: &ResetArgs) -> anyhow::Result<Report> {
    let json = if args.live {
        reset_live(server, args)?
    } else {
        reset_stopped(&mut server.connect()?, args)?
    };
    let verdict = if args.execute { "The offsets were reset." } else { ADD_EXECUTE };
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
    let may_be_new = !args.topic.is_empty() || args.target.to_group.is_some();
    let (members, is_share) = match client.group(group) {
        // Offsets can be committed before a group has had its first member.
        Err(failure) if failure.is(ErrorCode::GroupIdNotFound) && may_be_new => (0, false),
        found => found.map(|it| (it.members.len(), it.summary.protocol == "share"))?,
    };
    let live = if is_share || args.target.to_group.is_some() {
        ""
    } else {
        "add --live to move its offsets while it runs, or "
    };
    ensure!(
        members == 0,
        "group {} has {}; {live}stop them first",
        Quoted(group),
        Count(members, "member")
    );
    let old =
        if is_share { client.share_progress(group)?.0 } else { client.committed(group, false)? };
    let new = match &args.target.to_group {
        Some(source) => commits_to_copy(client, source, &args.topic)?,
        None => {
            let mut partitions = partitions_of(client, &args.topic)?;
            partitions.extend(old.keys().filter(|_| args.topic.is_empty()).cloned());
            ensure!(
                !partitions.is_empty(),
                "group {} has no commits; name a --topic",
                Quoted(group)
            );
            commits_of(&targets(client, &args.target, &partitions, &old)?)
        }
    };
    if args.execute && is_share {
        client.set_start_offsets(group, &offsets_of(&new))?;
    } else if args.execute {
        client.set_commits(group, &new)?;
    }
    let partitions = Value::from_iter(new.iter().map(|(key, new)| {
        json!({ "topic": key.0, "partition": key.1, "old_offset": old.get(key).map(|it| it.0), "new_offset": new.offset.0 })
    }));
    Ok(json!({ "group": group, "executed": args.execute, "partitions": partitions }))
}

/// A share group's start offsets count as its commits.
fn commits_to_copy(
    client: &mut Client,
    group: &str,
    named: &[TopicScope],
) -> anyhow::Result<Commits> {
    let mut commits = match client.group(group)?.summary.protocol == "share" {
        true => commits_of(&client.share_progress(group)?.0),
        false => client.commits(group, true)?,
    };
    let wanted = partitions_of(client, named)?;
    commits.retain(|partition, _| named.is_empty() || wanted.contains(partition));
    ensure!(!commits.is_empty(), "group {} has no such commits to copy", Quoted(group));
    Ok(commits)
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
