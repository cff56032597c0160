//! `clattering consume`: one line for each record.

mod decoder;
mod layout;
mod share;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::{Args, value_parser};
use clattering_client::{Client, Consumer, Error, Partition, PartitionRecords, Position, Source};
use clattering_records::{Filter, Offset, Record, Timestamp};

use self::layout::Layout;
use super::args::{self, GroupProtocol, TopicName, partitions_of};
use super::registry::RegistryArgs;
use super::server::Server;
use super::{output, platform};

const SESSION_TIMEOUT: Duration = Duration::from_secs(45);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(1);
/// Lines are printed once they take this much, because decoding can make records far larger.
const PRINT_BYTES: usize = 1 << 20;
/// A member that is to stop at an end waits this long for a partition, which is two of Kafka's heartbeats.
const ASSIGNMENT_WAIT: Duration = Duration::from_secs(10);
const NO_PARTITION: &str = "the group had no partition for this member";

#[derive(Args)]
pub struct ConsumeArgs {
    #[command(flatten)]
    topic: TopicName,

    /// Share the topic with this group's members, and go on from its commits
    #[arg(long, short, conflicts_with = "partition")]
    group: Option<String>,

    /// The protocol by which to join it
    #[arg(
        long,
        value_name = "PROTOCOL",
        default_value = "classic",
        ignore_case = true,
        requires = "group"
    )]
    group_protocol: GroupProtocol,

    /// Join it as a share group, whose members take records from the same partitions
    #[arg(
        long,
        requires = "group",
        conflicts_with_all = ["group_protocol", "read_uncommitted", "partition", "offset", "from_time", "to_end", "to_time"]
    )]
    share: bool,

    /// Read only this partition
    #[arg(long, short, value_name = "N")]
    partition: Option<i32>,

    #[command(flatten)]
    start: Start,

    #[command(flatten)]
    search: Search,

    /// Stop at the present end; without a start, begin at the first record
    #[arg(long, short = 'e')]
    to_end: bool,

    /// Stop at the first record since a time; without a start, begin at the first record
    #[arg(long, value_name = "TIME", value_parser = args::time, conflicts_with = "to_end")]
    to_time: Option<Timestamp>,

    /// Stop after so many records
    #[arg(long, short = 'n', value_name = "N")]
    max_messages: Option<usize>,

    /// Stop once no record has come for this long
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u64>,

    /// Also print the records of open and aborted transactions
    #[arg(long)]
    read_uncommitted: bool,

    /// Print the key and this before each value; \t is a tab
    #[arg(long, short = 'K', value_name = "TEXT", conflicts_with = "json")]
    key_separator: Option<String>,

    /// Print each record as JSON, with its partition, offset, time and headers
    #[arg(long)]
    json: bool,

    /// Print values as JSON, by their schemas in the registry, and keys too if they have one
    #[arg(long)]
    decode: bool,

    #[command(flatten)]
    registry: RegistryArgs,

    #[command(flatten)]
    server: Server,
}

#[derive(Args)]
#[group(multiple = false)]
struct Start {
    /// Start at the first record, and not after the last; a group that has started goes on where it is
    #[arg(long)]
    from_beginning: bool,
    /// Start at this offset, or the nearest that exists
    #[arg(long, short, value_parser = value_parser!(i64).range(0..), conflicts_with = "group")]
    offset: Option<i64>,
    /// Start at a time: 2026-03-01T09:30, or 10m for ten minutes ago
    #[arg(long, value_name = "TIME", value_parser = args::time, conflicts_with = "group")]
    from_time: Option<Timestamp>,
    /// Print the last so many records, and stop
    #[arg(long, value_name = "N", conflicts_with_all = ["group", "max_messages"])]
    last: Option<usize>,
}

/// A group cannot search, because it would commit the records that it passes over.
#[derive(Args)]
#[group(conflicts_with = "group")]
struct Search {
    /// Print only the records with this key
    #[arg(long)]
    key: Option<String>,
    /// Print only the records with this header; repeat it
    #[arg(long, short = 'H', value_name = "KEY[=VALUE]")]
    header: Vec<String>,
    /// Print only the records that have this text in their key, value or headers' values
    #[arg(long)]
    text: Option<String>,
}

impl Search {
    fn filter(&self) -> Filter {
        Filter::new(self.key.as_deref(), &self.header, self.text.as_deref())
    }
}

impl ConsumeArgs {
    fn has_end(&self) -> bool {
        self.to_end || self.to_time.is_some()
    }

    fn has_timed_out(&self, last_record: Instant) -> bool {
        self.timeout_ms.is_some_and(|limit| last_record.elapsed() >= Duration::from_millis(limit))
    }
}

pub fn run(args: ConsumeArgs) -> anyhow::Result<()> {
    let layout = Layout::of(&args)?;
    let source = match (&args.group, args.partition) {
        (Some(group), _) if args.share => return share::run(&args, layout, group),
        (Some(group), _) => Source::Group(args.group_protocol.join(group, SESSION_TIMEOUT)),
        (None, Some(index)) => Source::Partition(index),
        (None, None) => Source::All,
    };
    let start = match args.start {
        Start { last: Some(count), .. } => {
            return print_last(&args, layout, &mut args.server.connect()?, count);
        }
        Start { from_beginning: true, .. } => Position::Earliest,
        Start { offset: Some(offset), .. } => Position::Offset(Offset(offset)),
        Start { from_time: Some(time), .. } => Position::Time(time),
        _ if args.has_end() => Position::Earliest,
        _ => Position::Latest,
    };
    let mut client = args.server.connect()?;
    // Only a group member handles signals, because it must commit and leave before it exits.
    let stop = if args.group.is_some() { platform::stop_flag()? } else { Default::default() };
    client.stop = stop.clone();
    let mut consumer =
        Consumer::new(client, args.topic.get(), source, start, !args.read_uncommitted)?;
    if args.has_end() {
        consumer.stop_at(args.to_time)?;
    }
    let outcome = print_records(&args, layout, &mut consumer, &stop);
    match outcome.as_ref().err().and_then(anyhow::Error::downcast_ref) {
        Some(Error::Interrupted) => Ok(consumer.close()?),
        // The broker has failed, so a commit would only wait for it again.
        Some(_) => outcome,
        None => consumer.close().context("the last records may come again").and(outcome),
    }
}

fn print_last(
    args: &ConsumeArgs,
    mut layout: Layout,
    client: &mut Client,
    count: usize,
) -> anyhow::Result<()> {
    let partitions = [(args.topic.get().to_owned(), Vec::from_iter(args.partition))];
    let (partitions, is_read_committed) =
        (partitions_of(client, &partitions)?, !args.read_uncommitted);
    let ends = client.end_offsets(&partitions, args.to_time, is_read_committed)?;
    let last = client.last_records(&ends, count, &args.search.filter(), is_read_committed)?;
    print_all(&mut layout, &Vec::from_iter(last.iter().map(|it| (&it.0, &it.1))), || {}).1
}

/// Prints while it sends heartbeats, so that a slow reader of the output does not cost the member
/// its session.
fn print_with_heartbeats(text: Vec<u8>, mut keep_alive: impl FnMut()) -> anyhow::Result<()> {
    if text.is_empty() {
        return output::check_pipe();
    }
    let (done, outcome) = mpsc::channel();
    thread::Builder::new().spawn(move || done.send(output::print(text)))?;
    loop {
        match outcome.recv_timeout(KEEP_ALIVE_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => keep_alive(),
            outcome => return outcome?,
        }
    }
}

/// Lists the records of a poll, each with its partition.
fn flatten(polled: &[PartitionRecords]) -> Vec<(&Partition, &Record)> {
    polled.iter().flat_map(|it| it.records.iter().map(|record| (&it.partition, record))).collect()
}

/// Prints records up to the first failure. It returns how many it has printed, and that failure.
fn print_all(
    layout: &mut Layout,
    records: &[(&Partition, &Record)],
    mut keep_alive: impl FnMut(),
) -> (usize, anyhow::Result<()>) {
    let (mut printed, mut last_heartbeat) = (0, Instant::now());
    loop {
        let (mut text, mut end, mut outcome) = (Vec::new(), printed, Ok(()));
        while end < records.len() && text.len() < PRINT_BYTES && outcome.is_ok() {
            outcome = layout.write(&mut text, records[end].0, records[end].1);
            end += usize::from(outcome.is_ok());
            // A slow registry must not cost the member its session either.
            if last_heartbeat.elapsed() >= KEEP_ALIVE_INTERVAL {
                keep_alive();
                last_heartbeat = Instant::now();
            }
        }
        if let Err(failure) = print_with_heartbeats(text, &mut keep_alive) {
            return (printed, Err(failure));
        }
        printed = end;
        if printed == records.len() || outcome.is_err() {
            return (printed, outcome);
        }
    }
}

fn print_records(
    args: &ConsumeArgs,
    mut layout: Layout,
    consumer: &mut Consumer,
    stop: &AtomicBool,
) -> anyhow::Result<()> {
    let (mut wanted, mut last_record) = (args.max_messages.unwrap_or(usize::MAX), Instant::now());
    let (filter, mut vacant_since) = (args.search.filter(), None);
    while wanted > 0 && !stop.load(Ordering::Relaxed) && !consumer.has_ended() {
        let polled = consumer.poll()?;
        consumer.warnings.drain(..).for_each(output::warn);
        let mut records = flatten(&polled);
        records.retain(|(_, record)| filter.matches(record));
        let shown = &records[..wanted.min(records.len())];
        let (printed, outcome) = print_all(&mut layout, shown, || consumer.keep_alive());
        for rest in records[printed..].chunk_by(|one, next| one.0 == next.0) {
            consumer.put_back(rest[0].0, rest[0].1.offset);
        }
        outcome?;
        wanted -= printed;
        vacant_since = vacant_since.or(Some(Instant::now())).filter(|_| !consumer.has_partitions());
        let gets_none = vacant_since.is_some_and(|it| it.elapsed() >= ASSIGNMENT_WAIT);
        if !polled.is_empty() {
            last_record = Instant::now();
        } else if args.has_timed_out(last_record) || (args.has_end() && gets_none) {
            if !consumer.has_partitions() {
                output::warn(NO_PARTITION.into());
            }
            break;
        }
    }
    Ok(())
}
