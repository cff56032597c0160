//! Finds the last records of a topic.
//!
//! Offsets do not count records, because of markers, aborted transactions and compaction. So this reads
//! backwards, in growing steps, until it has enough.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use clattering_records::{Filter, Offset, Record};

use crate::client::fetch::{FetchLimits, Fetched, PARTITION_BYTES};
use crate::{Client, Offsets, Partition, Position, Result};

impl Client {
    /// Returns the last `count` records before `ends` that match, the oldest first. The records of different
    /// partitions are merged by their timestamps.
    pub fn last_records(
        &mut self,
        ends: &Offsets,
        count: usize,
        filter: &Filter,
        is_read_committed: bool,
    ) -> Result<Vec<(Partition, Record)>> {
        let limits = FetchLimits {
            wait: Duration::ZERO,
            partition_bytes: PARTITION_BYTES,
            is_read_committed,
        };
        let starts = self.offsets(&Vec::from_iter(ends.keys().cloned()), Position::Earliest)?;
        let mut newest_first = Vec::new();
        for (partition, start) in starts {
            let (mut own, mut end) = (Vec::new(), ends[&partition]);
            let mut step = i64::try_from(count).unwrap_or(i64::MAX);
            while own.len() < count && end > start {
                let from = Offset(end.0.saturating_sub(step)).max(start);
                let found =
                    self.last_in(&partition, from..end, count - own.len(), filter, limits)?;
                own.extend(found.into_iter().rev().map(|it| (partition.clone(), it)));
                (end, step) = (from, step.saturating_mul(4));
            }
            newest_first = merge(newest_first, own, count);
        }
        newest_first.reverse();
        Ok(newest_first)
    }

    fn last_in(
        &mut self,
        partition: &Partition,
        Range { start: mut from, end }: Range<Offset>,
        count: usize,
        filter: &Filter,
        limits: FetchLimits,
    ) -> Result<VecDeque<Record>> {
        let mut last = VecDeque::new();
        while from < end {
            let asked = Offsets::from([(partition.clone(), from)]);
            let next = match self.fetch(&asked, limits)?.pop() {
                Some((_, Fetched::Records { records, next })) => {
                    for record in records.iter().filter(|it| it.offset < end && filter.matches(it))
                    {
                        if last.len() == count {
                            last.pop_front();
                        }
                        last.push_back(record.detached());
                    }
                    next
                }
                // Retention has deleted these records meanwhile.
                _ => self.nearest(asked)?[partition],
            };
            if next <= from {
                break;
            }
            from = next;
        }
        Ok(last)
    }
}

/// Takes the newest `count` from two lists that have their newest record first.
fn merge<P>(one: Vec<(P, Record)>, other: Vec<(P, Record)>, count: usize) -> Vec<(P, Record)> {
    let (mut one, mut other) = (one.into_iter().peekable(), other.into_iter().peekable());
    let newest = || {
        let rival = other.peek().map(|it| it.1.timestamp);
        one.next_if(|it| Some(it.1.timestamp) > rival).or_else(|| other.next())
    };
    std::iter::from_fn(newest).take(count).collect()
}
