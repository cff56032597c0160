//! `groups reset-offsets`.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use clap::{Args, value_parser};
use clattering_client::{Client, Offsets, Partition, Position};
use clattering_protocol::{Count, ErrorCode, Quoted};
use clattering_records::{Offset, Timestamp};
use serde_json::{Value, json};

use crate::cli::args::{self, ArgError, GroupId};
use crate::cli::output::{Report, table};

#[derive(Args)]
pub struct ResetArgs {
    #[command(flatten)]
    group: GroupId,

    /// A topic, or some of its partitions (orders:0,2); repeat it [default: all with a commit]
    #[arg(long, value_name = "TOPIC[:PARTITIONS]", value_parser = parse_scope)]
    topic: Vec<(String, Vec<i32>)>,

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

pub fn run(client: &mut Client, args: &ResetArgs) -> anyhow::Result<Report> {
    let group = args.group.get();
    let members = match client.group(group) {
        // Offsets can be committed before a group has had its first member.
        Err(failure) if failure.is(ErrorCode::GroupIdNotFound) && !args.topic.is_empty() => 0,
        found => found?.members.len(),
    };
    ensure!(
        members == 0,
        "group {} has {}; stop them first",
        Quoted(group),
        Count(members, "member")
    );
    let old = client.committed(group, false)?;
    let partitions = scope(client, &args.topic, &old)?;
    ensure!(!partitions.is_empty(), "group {} has no commits; name a --topic", Quoted(group));
    let new = targets(client, &args.target, &partitions, &old)?;
    if args.execute {
        client.set_committed(group, &new)?;
    }
    let partitions = Value::from_iter(new.iter().map(|(key, new)| {
        json!({ "topic": key.0, "partition": key.1, "old_offset": old.get(key).map(|it| it.0), "new_offset": new.0 })
    }));
    let verdict = if args.execute {
        "The offsets were reset."
    } else {
        "Nothing was changed. Add --execute to do this."
    };
    let text = format!(
        "{}\n{verdict}\n",
        table(&partitions, &["topic", "partition", "old_offset", "new_offset"])
    );
    Ok(Report {
        json: json!({ "group": group, "executed": args.execute, "partitions": partitions }),
        text,
    })
}

fn scope(
    client: &mut Client,
    named: &[(String, Vec<i32>)],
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

fn parse_scope(text: &str) -> Result<(String, Vec<i32>), ArgError> {
    let Some((topic, list)) = text.split_once(':') else {
        return Ok((text.trim().to_owned(), Vec::new()));
    };
    let indexes =
        list.split(',').map(|index| index.trim().parse().map_err(|_| ArgError::Partitions));
    Ok((topic.trim().to_owned(), indexes.collect::<Result<_, _>>()?))
}
