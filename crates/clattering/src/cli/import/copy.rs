//! Copies batches as they are. It reads only their headers, and the destination verifies their
//! checksums.
//!
//! Each worker has a share of the partitions, and fetches on one thread while it writes on another.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clattering_client::{Client, Error, ImportWrite, Partition, Position, RawBatch};
use clattering_records::{Batch, LeaderEpoch, Offset};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::compare::{Comparison, last_batches, other_records};
use super::plan::{Plan, offset_in};
use super::{Clients, DESTINATION, SOURCE, Servers};
use crate::cli::output::{tell, warn};

const MAX_WORKERS: usize = 4;
const PARTITION_BYTES: i32 = 4 << 20;
/// A copy fails once it has made no progress for this long, which is enough for a broker's restart.
pub const MAX_STALL: Duration = Duration::from_secs(30);
pub const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Without a terminal, a line tells the progress at this interval.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// The empty batches for a gap of this many offsets take 8 MB.
const MAX_GAP: i64 = 1 << 48;

/// This is what one fetch gave for one partition.
pub struct Read {
    partition: Partition,
    pub batches: Vec<RawBatch>,
    /// The source has no other batch below this offset.
    reached: Offset,
    /// The source has deleted the records below this offset during the copy.
    new_start: Option<Offset>,
}

/// Reads a range of offsets in each of some partitions.
pub struct SourceReader {
    remaining: BTreeMap<Partition, Range<Offset>>,
}

impl SourceReader {
    pub fn new(ranges: impl IntoIterator<Item = (Partition, Range<Offset>)>) -> Self {
        Self { remaining: ranges.into_iter().filter(|(_, range)| !range.is_empty()).collect() }
    }

    /// Returns the next batches, or `None` once every range has been read.
    pub fn next(&mut self, source: &mut Client) -> anyhow::Result<Option<Vec<Read>>> {
        let started = Instant::now();
        while let Some(((topic, index), range)) = self.remaining.first_key_value() {
            ensure!(
                started.elapsed() < MAX_STALL,
                "it gives no batch of {topic}-{index} at offset {}",
                range.start
            );
            let reads = self.fetch(source)?;
            if !reads.is_empty() {
                return Ok(Some(reads));
            }
            // A broker answers with nothing while a quota holds the client back.
            thread::sleep(RETRY_PAUSE);
        }
        Ok(None)
    }

    fn fetch(&mut self, source: &mut Client) -> anyhow::Result<Vec<Read>> {
        let from = self.remaining.iter().map(|(it, range)| (it.clone(), range.start)).collect();
        let mut reads = Vec::new();
        for (partition, batches) in source.fetch_batches(&from, PARTITION_BYTES)? {
            let Some(range) = self.remaining.get_mut(&partition) else { continue };
            let (mut batches, new_start) = match batches {
                Some(batches) => (batches, None),
                None => {
                    let starts =
                        source.offsets(std::slice::from_ref(&partition), Position::Earliest)?;
                    (Vec::new(), Some(offset_in(&starts, &partition)?))
                }
            };
            let reached = batches.last().map(|it| it.header.next_offset()).or(new_start);
            let Some(reached) = reached.filter(|it| *it > range.start) else { continue };
            // An empty batch without a producer only stands for a gap.
            batches.retain(|RawBatch { header, .. }| {
                header.next_offset() > range.start
                    && header.base_offset() < range.end
                    && (header.record_count() > 0 || header.producer().is_some())
            });
            range.start = reached.min(range.end);
            reads.push(Read { partition, batches, reached: range.start, new_start });
        }
        self.remaining.retain(|_, range| !range.is_empty());
        Ok(reads)
    }
}

pub fn run(servers: Servers<'_>, plans: &[Plan]) -> anyhow::Result<()> {
    let total = plans.iter().fold(0, |sum, it| (it.new_offsets() as u64).saturating_add(sum));
    let style =
        ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} offsets, {eta} left");
    let progress = &ProgressBar::new(total)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    let has_failed = &AtomicBool::new(false);
    let count = MAX_WORKERS.min(plans.len());
    thread::scope(|scope| {
        let (sender, outcomes) = mpsc::sync_channel(count);
        for number in 0..count {
            let share = plans.iter().skip(number).step_by(count);
            let plans = share.map(|it| (it.partition.clone(), it.clone())).collect();
            let mut worker = Worker { plans, progress, has_failed, last_write: Instant::now() };
            let sender = sender.clone();
            scope.spawn(move || sender.send(worker.run(servers)).is_ok());
        }
        drop(sender);
        loop {
            match outcomes.recv_timeout(LOG_INTERVAL) {
                Ok(outcome) => {
                    outcome.inspect_err(|_| has_failed.store(true, Ordering::Relaxed))?
                }
                Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
                Err(mpsc::RecvTimeoutError::Timeout) if io::stderr().is_terminal() => {}
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    tell(&format!("copied {} of {total} offsets", progress.position()));
                }
            }
        }
    })
}

struct Worker<'a> {
    /// The `end` of each plan follows the acknowledged writes.
    plans: BTreeMap<Partition, Plan>,
    progress: &'a ProgressBar,
    /// Another worker has failed, so this one stops.
    has_failed: &'a AtomicBool,
    last_write: Instant,
}

impl Worker<'_> {
    fn run(&mut self, servers: Servers<'_>) -> anyhow::Result<()> {
        let clients = &mut servers.connect()?;
        let mut first_failure: Option<Instant> = None;
        loop {
            let Err(failure) = self.copy(clients) else { return Ok(()) };
            let since = first_failure.filter(|it| *it > self.last_write);
            let since = *first_failure.insert(since.unwrap_or_else(Instant::now));
            if !failure.downcast_ref().is_some_and(Error::is_retriable)
                || since.elapsed() > MAX_STALL
            {
                return Err(failure);
            }
            thread::sleep(RETRY_PAUSE);
            self.find_ends(clients)?;
        }
    }

    /// Finds out how much of a failed write has been stored.
    fn find_ends(&mut self, clients: &mut Clients) -> anyhow::Result<()> {
        // The leaders may have changed.
        clients.destination.topics().context(DESTINATION)?;
        let all = Vec::from_iter(self.plans.keys().cloned());
        let ends = clients.destination.offsets(&all, Position::Latest).context(DESTINATION)?;
        for (partition, plan) in &mut self.plans {
            let end = offset_in(&ends, partition)?;
            if end > plan.end {
                if end > plan.target
                    || last_batches(clients, partition, end)? == Comparison::Different
                {
                    return Err(other_records(plan));
                }
                advance(plan, end, self.progress);
            }
        }
        Ok(())
    }

    fn copy(&mut self, Clients { source, destination }: &mut Clients) -> anyhow::Result<()> {
        let ranges =
            self.plans.values().map(|it| (it.partition.clone(), it.end.max(it.start)..it.target));
        let mut reader = SourceReader::new(ranges);
        thread::scope(|scope| {
            let (sender, fetched) = mpsc::sync_channel(1);
            scope.spawn(move || {
                while let Some(reads) = reader.next(source).transpose() {
                    let is_last = reads.is_err();
                    if sender.send(reads).is_err() || is_last {
                        break;
                    }
                }
            });
            for reads in fetched {
                if self.has_failed.load(Ordering::Relaxed) {
                    return Ok(());
                }
                self.write(destination, reads.context(SOURCE)?)?;
            }
            // A partition that has no new batch may still need its start or its end moved.
            let rest =
                Vec::from_iter(self.plans.values().filter(|it| it.start > Offset(0)).map(|it| {
                    Read {
                        partition: it.partition.clone(),
                        batches: Vec::new(),
                        reached: it.target,
                        new_start: None,
                    }
                }));
            self.write(destination, rest)
        })
    }

    fn write(&mut self, destination: &mut Client, reads: Vec<Read>) -> anyhow::Result<()> {
        let (mut writes, mut ends) = (BTreeMap::new(), Vec::new());
        for Read { partition, batches, mut reached, new_start } in reads {
            let Some(plan) = self.plans.get_mut(&partition) else { continue };
            if let Some(start) = new_start {
                let name = plan.name();
                warn(format!(
                    "the source has deleted {name} up to offset {start} during the import"
                ));
                // The new start may lie within a batch, so the gap is filled when that batch comes.
                (plan.start, reached) = (start, plan.end);
            }
            let (mut write, mut end) = (ImportWrite::new(plan.start), plan.end);
            for RawBatch { header, bytes } in &batches {
                if header.base_offset() < end {
                    return Err(other_records(plan));
                }
                fill_gap(&mut write, end..header.base_offset())?;
                write.push(bytes);
                end = header.next_offset();
            }
            fill_gap(&mut write, end..reached)?;
            ends.push((partition.clone(), end.max(reached)));
            writes.insert(partition, write);
        }
        destination.import(writes).context(DESTINATION)?;
        self.last_write = Instant::now();
        for (partition, end) in ends {
            self.plans.entry(partition).and_modify(|plan| advance(plan, end, self.progress));
        }
        Ok(())
    }
}

fn advance(plan: &mut Plan, end: Offset, progress: &ProgressBar) {
    let before = plan.new_offsets();
    plan.end = end;
    progress.inc(before.abs_diff(plan.new_offsets()));
}

/// Adds empty batches for offsets that have no batch. One batch spans less than 2^31 offsets.
fn fill_gap(
    write: &mut ImportWrite,
    Range { mut start, end }: Range<Offset>,
) -> anyhow::Result<()> {
    ensure!(
        end.0.saturating_sub(start.0) <= MAX_GAP,
        "the gap from offset {start} to {end} is wider than 2^48 offsets"
    );
    while start < end {
        let offsets = i32::try_from(end.0 - start.0).unwrap_or(i32::MAX);
        let batch = Batch::empty(offsets).placed(start, LeaderEpoch::NONE);
        write.push(&batch.header().encode());
        start = batch.next_offset();
    }
    Ok(())
}
