//! `groups delete` and `groups delete-offsets`.

use anyhow::ensure;
use clap::Args;
use clattering_client::{Client, Partition};
use clattering_protocol::{Count, ErrorCode, Quoted};
use serde_json::{Value, json};

use crate::cli::args::{GroupId, TopicScope, parse_scope};
use crate::cli::output::Report;

#[derive(Args)]
pub struct DeleteArgs {
    #[command(flatten)]
    group: GroupId,

    /// Succeed if there is no such group
    #[arg(long)]
    if_exists: bool,
}

#[derive(Args)]
pub struct DeleteOffsetsArgs {
    #[command(flatten)]
    group: GroupId,

    /// A topic, or some of its partitions (orders:0,2)
    #[arg(long, value_name = "TOPIC[:PARTITIONS]", value_parser = parse_scope)]
    topic: TopicScope,

    /// Succeed if the group does not exist, or has no offset there
    #[arg(long)]
    if_exists: bool,
}

pub fn group(client: &mut Client, args: &DeleteArgs) -> anyhow::Result<Report> {
    let id = args.group.get();
    let (has_changed, text) = match client.delete_group(id) {
        Err(failure) if args.if_exists && failure.is(ErrorCode::GroupIdNotFound) => {
            (false, format!("Group {} does not exist.\n", Quoted(id)))
        }
        outcome => outcome.map(|()| (true, format!("Deleted group {}.\n", Quoted(id))))?,
    };
    Ok(Report { json: json!({ "group": id, "changed": has_changed }), text })
}

pub fn offsets(client: &mut Client, args: &DeleteOffsetsArgs) -> anyhow::Result<Report> {
    let (id, (topic, indexes)) = (args.group.get(), &args.topic);
    let is_share = match client.group(id) {
        Err(failure) if args.if_exists && failure.is(ErrorCode::GroupIdNotFound) => false,
        found => found?.summary.protocol == "share",
    };
    ensure!(
        !is_share || indexes.is_empty(),
        "a share group's offsets are deleted for a whole topic"
    );
    let all = if is_share { client.share_progress(id)?.0 } else { client.committed(id, false)? };
    let is_named =
        |it: &Partition| it.0 == *topic && (indexes.is_empty() || indexes.contains(&it.1));
    let partitions = Vec::from_iter(all.into_keys().filter(is_named));
    let (group, name) = (Quoted(id), Quoted(topic));
    if partitions.is_empty() {
        ensure!(args.if_exists, "group {group} has no such offset in topic {name}");
    } else if is_share {
        client.delete_start_offsets(id, topic)?;
    } else {
        client.delete_commits(id, &partitions)?;
    }
    let count = Count(partitions.len(), "offset");
    let indexes = Value::from_iter(partitions.iter().map(|it| it.1));
    Ok(Report {
        text: format!("Deleted {count} of group {group} in topic {name}.\n"),
        json: json!({ "group": id, "topic": topic, "partitions": indexes }),
    })
}
