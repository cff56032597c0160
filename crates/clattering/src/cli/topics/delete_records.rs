//! `topics delete-records`.

use anyhow::ensure;
use clap::{Args, value_parser};
use clattering_client::{Client, ConfigResource, Offsets, Position};
use clattering_records::{Offset, Timestamp};
use serde_json::{Value, json};

use crate::cli::args::{self, ADD_EXECUTE, TopicName, partitions_of};
use crate::cli::output::{Report, table};

#[derive(Args)]
pub struct DeleteRecordsArgs {
    #[command(flatten)]
    topic: TopicName,

    /// Only in these partitions (0,2) [default: all]
    #[arg(long, short, value_name = "N", value_delimiter = ',')]
    partition: Vec<i32>,

    #[command(flatten)]
    end: End,

    /// Make the change, and not only show it
    #[arg(long)]
    execute: bool,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct End {
    /// The records before this offset
    #[arg(long, value_name = "OFFSET", value_parser = value_parser!(i64).range(0..))]
    before_offset: Option<i64>,
    /// The records before the first one since a time: 2026-03-01T09:30, or 7d for a week ago
    #[arg(long, value_name = "TIME", value_parser = args::time)]
    before_time: Option<Timestamp>,
    /// All the records
    #[arg(long)]
    all: bool,
}

pub fn run(client: &mut Client, args: &DeleteRecordsArgs) -> anyhow::Result<Report> {
    let partitions = partitions_of(client, &[(args.topic.get().into(), args.partition.clone())])?;
    // A user who may not read the settings gets the broker's own refusal.
    let settings = client.settings(ConfigResource::Topic(args.topic.get())).unwrap_or_default();
    let policy =
        settings.into_iter().find(|it| it.name == "cleanup.policy").and_then(|it| it.value);
    let is_refused = policy.is_some_and(|it| !it.is_empty() && !it.contains("delete"));
    ensure!(!is_refused, "the topic's cleanup.policy does not include delete");
    let old = client.offsets(&partitions, Position::Earliest)?;
    let position = args.end.before_time.map_or(Position::Latest, Position::Time);
    let mut new = Offsets::new();
    for (partition, end) in client.offsets(&partitions, position)? {
        let (start, (topic, index)) = (args.end.before_offset.map_or(end, Offset), &partition);
        ensure!(
            start <= end,
            "{topic}-{index} ends at {end}; to delete all its records, use --all"
        );
        new.insert(partition.clone(), start.max(old[&partition]));
    }
    if args.execute {
        client.delete_records(&new)?;
    }
    let partitions = Value::from_iter(new.iter().map(|(partition, start)| {
        let old = old[partition].0;
        json!({ "partition": partition.1, "old_start_offset": old, "new_start_offset": start.0 })
    }));
    let verdict = if args.execute { "The records were deleted." } else { ADD_EXECUTE };
    let rows = table(&partitions, &["partition", "old_start_offset", "new_start_offset"]);
    let json =
        json!({ "topic": args.topic.get(), "executed": args.execute, "partitions": partitions });
    Ok(Report { text: format!("{rows}\n{verdict}\n"), json })
}
