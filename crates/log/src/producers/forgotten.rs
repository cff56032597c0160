//! The ids of the producers that have written to a partition, and whose state it has since dropped.
//!
//! Ids do not rise with time, because each node of a cluster gives them out from its own block. So
//! the set is kept as ranges, and not as one bound. It may hold too many ids, but never too few.

use std::ops::Range;

use clattering_records::ProducerId;

use crate::fs::checksummed_file::{Decoder, Encoder};

/// This many ranges take 1 KiB. Beyond it, the two that are closest to each other are merged.
const MAX_RANGES: usize = 64;

pub(crate) enum ForgottenProducers {
    /// The ranges are in order, and no two of them touch.
    Known(Box<[Range<i64>]>),
    /// Batches have left the log, and no checkpoint says whose they were.
    Unknown,
}

impl ForgottenProducers {
    pub fn contains(&self, id: ProducerId) -> bool {
        match self {
            Self::Known(ranges) => ranges.iter().any(|range| range.contains(&id.0)),
            Self::Unknown => true,
        }
    }

    /// Returns a number above every id in the set.
    pub fn end(&self) -> i64 {
        match self {
            Self::Known(ranges) => ranges.last().map_or(0, |range| range.end),
            Self::Unknown => i64::MAX,
        }
    }

    pub fn insert(&mut self, id: ProducerId) {
        let Self::Known(known) = self else { return };
        let place = known.partition_point(|range| range.start <= id.0);
        if known[..place].last().is_some_and(|range| range.contains(&id.0)) {
            return;
        }
        let mut ranges = std::mem::take(known).into_vec();
        ranges.insert(place, id.0..id.0.saturating_add(1));
        let gap = |pair: &[Range<i64>]| pair[1].start.saturating_sub(pair[0].end);
        while let Some((gap, left)) = ranges.windows(2).map(gap).zip(0..).min()
            && (gap == 0 || ranges.len() > MAX_RANGES)
        {
            ranges[left].end = ranges.remove(left + 1).end;
        }
        *known = ranges.into();
    }

    /// Replaces `Unknown` with all the ids below `next_id`, so that later producers are known to be new.
    pub fn bound_by(&mut self, next_id: ProducerId) {
        if matches!(self, Self::Unknown) {
            *self = Self::Known(std::iter::once(0..next_id.0).collect());
        }
    }

    /// This is the last part of a checkpoint. Release 0.1.0 does not write it, and ignores it.
    pub fn encode(&self, out: &mut Encoder) {
        if let Self::Known(ranges) = self {
            out.put_list(ranges.iter(), |out, range| out.put([range.start, range.end]));
        }
    }

    pub fn decode(input: &mut Decoder<'_>) -> Self {
        let ranges = input.take_list(|input| input.take().map(|[start, end]| start..end));
        ranges.map_or(Self::Unknown, Self::Known)
    }
}
