//! Writes the input records, and notes when each is processed.
//!
//! Most flaws lose only the records that a copy has fetched and not yet processed. So the input keeps
//! a backlog in each partition, which is sized by the application's own speed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, Range, RangeInclusive};
use std::time::Duration;

use anyhow::Context;
use clattering_broker::{NewRecord, View};
use clattering_records::Offset;

use super::DrillArgs;
use super::args::ID_PLACEHOLDER;
use super::broker::DrillBroker;
use super::evidence::{Record, Sighting, Stream};
use super::observation::Tracker;

const ID_PREFIX: &str = "drill-";
const ID_DIGITS: usize = 6;
pub const ID_BYTES: usize = ID_PREFIX.len() + ID_DIGITS;
const MAX_RECORDS: usize = 10_usize.pow(ID_DIGITS as u32);

const BACKLOG: RangeInclusive<usize> = 4..=200;
/// A partition that is fetched to its end but makes no progress gets a record this often, in case
/// its backlog was skipped.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// An application that is idle for this long may be waiting for a full batch, so it gets more.
const LONG_IDLE: Duration = Duration::from_secs(8);
const RECORDS_WHEN_IDLE: usize = 20;

#[derive(Clone, Copy)]
pub enum Pace {
    /// The input has a backlog of this much work, as far as this many records a second allow.
    Backlog {
        work: Duration,
        max_rate: u32,
    },
    /// A partition gets a record only if it is stuck before records that no commit has passed.
    Draining,
    Stopped,
}

pub fn id(index: usize) -> String {
    format!("{ID_PREFIX}{index:0ID_DIGITS$}")
}

pub fn ids_in(text: &[u8]) -> impl Iterator<Item = usize> {
    text.windows(ID_BYTES).filter_map(|window| {
        let digits = window.strip_prefix(ID_PREFIX.as_bytes())?;
        digits
            .iter()
            .try_fold(0, |sum, byte| Some(sum * 10 + char::from(*byte).to_digit(10)? as usize))
    })
}

#[derive(Default)]
struct Partition {
    end: i64,
    /// This is the offset after the furthest record that was processed.
    reached: i64,
    unprocessed: BTreeSet<i64>,
    last_activity: Duration,
    next_write: Duration,
}

pub struct Workload<'a> {
    pub records: Vec<Record>,
    pub pace: Pace,
    pub processed: usize,
    pub last_processed: Duration,
    args: &'a DrillArgs,
    partitions: Vec<Partition>,
    sightings: u64,
    output_positions: BTreeMap<i32, Offset>,
    /// This is how many records were processed in the last second that had any.
    speed: usize,
    speed_sample: (Duration, usize),
}

impl<'a> Workload<'a> {
    pub fn new(args: &'a DrillArgs) -> Self {
        Self {
            records: Vec::new(),
            pace: Pace::Stopped,
            processed: 0,
            last_processed: Duration::ZERO,
            args,
            partitions: Vec::new(),
            sightings: 0,
            output_positions: BTreeMap::new(),
            speed: 0,
            speed_sample: Default::default(),
        }
    }

    pub fn count_unprocessed(&self, partition: i32, offsets: Range<i64>) -> usize {
        let partition = self.partitions.get(partition as usize);
        partition.map_or(0, |it| it.unprocessed.range(offsets).count())
    }

    /// Says whether some unprocessed record could still be read again.
    pub fn has_pending(&self, committed: &BTreeMap<i32, i64>) -> bool {
        (0..self.partitions.len() as i32).any(|index| self.is_pending(index, committed))
    }

    pub fn is_pending(&self, index: i32, committed: &BTreeMap<i32, i64>) -> bool {
        let last = self.partitions.get(index as usize).and_then(|it| it.unprocessed.last());
        last.is_some_and(|last| committed.get(&index).is_none_or(|offset| offset <= last))
    }

    /// Writes what the pace calls for. A partition that is new gets its first records at once.
    pub fn feed(
        &mut self,
        broker: &DrillBroker,
        tracker: &Tracker<'_>,
        now: Duration,
    ) -> anyhow::Result<()> {
        let logs = views(broker, &self.args.input.topic)?;
        self.partitions.resize_with(logs.len(), Default::default);
        let (since, before) = self.speed_sample;
        if now >= since + Duration::from_secs(1) {
            self.speed = Some(self.processed - before).filter(|it| *it > 0).unwrap_or(self.speed);
            self.speed_sample = (now, self.processed);
        }
        let work = if let Pace::Backlog { work, .. } = self.pace { work } else { Duration::ZERO };
        let backlog = (work * self.speed as u32).as_secs() as usize / logs.len();
        let backlog = backlog.clamp(*BACKLOG.start(), *BACKLOG.end());
        let is_idle = self.processed > 0 && now > self.last_processed + LONG_IDLE
            || self.processed == 0 && now > LONG_IDLE * 2;
        let probe = if is_idle { RECORDS_WHEN_IDLE } else { 1 };
        let mut batch = Vec::new();
        for (index, log) in (0..).zip(&logs) {
            let is_pending = self.is_pending(index, &tracker.committed);
            let partition = &mut self.partitions[index as usize];
            partition.end = log.high_watermark.0;
            let waiting = (partition.end - partition.reached) as usize;
            let is_fetched = tracker.positions.get(&index).is_some_and(|it| *it >= partition.end);
            let is_stuck = is_fetched && now > partition.last_activity + PROBE_INTERVAL;
            let count = match self.pace {
                Pace::Backlog { max_rate, .. }
                    if waiting <= backlog * 3 / 4 && now >= partition.next_write =>
                {
                    let count = backlog - waiting;
                    partition.next_write =
                        now + Duration::from_secs((count * logs.len()) as u64) / max_rate;
                    count
                }
                Pace::Backlog { .. } if is_stuck => probe,
                Pace::Draining
                    if is_stuck && is_pending && now > self.last_processed + PROBE_INTERVAL =>
                {
                    probe
                }
                _ => continue,
            };
            partition.last_activity = now;
            batch.extend((0..count).map(|_| self.next_record(index)));
        }
        anyhow::ensure!(self.records.len() <= MAX_RECORDS, "it ran out of record ids");
        Ok(broker.block_on(broker.control.append(&self.args.input.topic, batch))?)
    }

    fn next_record(&mut self, index: i32) -> NewRecord {
        let value = self.args.template.replace(ID_PLACEHOLDER, &id(self.records.len()));
        let partition = &mut self.partitions[index as usize];
        self.records.push(Record { partition: index, offset: partition.end, ..Record::default() });
        partition.unprocessed.insert(partition.end);
        partition.end += 1;
        let key = Some(format!("key-{index}").into());
        NewRecord { partition: Some(index), key, value: Some(value.into()), ..NewRecord::default() }
    }

    /// Notes that a record has been processed. An id that the drill never wrote is ignored.
    pub fn note_sighting(&mut self, index: usize, stream: Stream, now: Duration) {
        let Some(record) = self.records.get_mut(index) else { return };
        let partition = &mut self.partitions[record.partition as usize];
        record.times_processed = record.times_processed.saturating_add(1);
        (partition.last_activity, self.last_processed) = (now, now);
        if record.first.is_some() {
            record.repeated_at.get_or_insert(now);
            return;
        }
        self.sightings += 1;
        self.processed += 1;
        record.first = Some(Sighting { at: now, stream, sequence: self.sightings });
        partition.unprocessed.remove(&record.offset);
        partition.reached = partition.reached.max(record.offset + 1);
    }

    /// Reads the new committed records of `--output`. Says whether a transaction holds others back.
    pub fn read_output(&mut self, broker: &DrillBroker, now: Duration) -> anyhow::Result<bool> {
        let Some(topic) = &self.args.output else { return Ok(false) };
        let logs = views(broker, topic)?;
        for (index, log) in (0..).zip(&logs) {
            let mut next = self.output_positions.get(&index).copied().unwrap_or(Offset(0));
            broker.control.read(topic, index, next, |record| {
                next = Offset(record.offset.0 + 1);
                let headers = record.headers.iter().map(|header| &header.value);
                let parts = [&record.key, &record.value].into_iter().chain(headers).flatten();
                for id in BTreeSet::from_iter(parts.flat_map(|part| ids_in(part))) {
                    self.note_sighting(id, Stream::OutputPartition(index), now);
                }
                ControlFlow::Continue(())
            })?;
            self.output_positions.insert(index, next.max(log.last_stable));
        }
        Ok(logs.iter().any(|log| log.last_stable < log.high_watermark))
    }
}

fn views(broker: &DrillBroker, topic: &str) -> anyhow::Result<Vec<View>> {
    let partitions = broker.control.topic(topic)?.partitions;
    let views: Option<_> = partitions.iter().map(|it| Some(it.log?.view)).collect();
    views.with_context(|| format!("the topic {topic:?} has been deleted"))
}
