//! This module stores a rebalance.
//!
//! Moves are stored as runs of consecutive partitions, which refer to a list of members and a list
//! of topics. If not all runs fit, those stay that an explanation of the rebalance lists first.

use std::sync::Arc;
use std::time::Duration;

use clattering_records::Timestamp;
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::cause::{StoredCause, StoredCauseKind};
use super::{Decoder, Limits, StoredMember};
use crate::history::{Move, Rebalance, memory};
use crate::{Event, GroupKind, Progress, Timing};

/// A record lists at most this many moves, which bounds the memory that its runs expand to.
const MAX_MOVES: usize = 20_000;
const MAX_PHASES: usize = 32;
/// A record names at most this many of the members that a rebalance dropped, and leaves the rest
/// of its room to the moves.
const MAX_DROPPED: usize = 10;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredRebalance {
    protocol: Protocol,
    generation: i32,
    outcome: Outcome,
    took_ms: u64,
    member_count: usize,
    cause: StoredCause,
    phases: Vec<(String, u64)>,
    slowest: Option<(StoredMember, u64)>,
    dropped: Vec<(StoredMember, StoredCauseKind)>,
    dropped_count: usize,
    members: Vec<StoredMember>,
    topics: Vec<String>,
    moved: Vec<Run>,
    moved_count: usize,
}

/// This is the old owner, the new owner, the topic, the first partition and the number of partitions.
#[derive(Serialize, Deserialize)]
struct Run(Option<usize>, Option<usize>, usize, i32, usize);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Protocol {
    Classic,
    Consumer,
    Share,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Outcome {
    Unfinished,
    Stable,
    Empty,
    Abandoned,
}

fn millis(span: Duration) -> u64 {
    span.as_millis() as u64
}

/// Splits moves into runs. The runs between the same two members stay together.
pub(super) fn runs(moved: &[Move]) -> Vec<&[Move]> {
    let route = |it: &Move| [&it.from, &it.to].map(|end| end.as_ref().map(Arc::as_ptr));
    let continues = |a: &Move, b: &Move| {
        route(a) == route(b)
            && a.partition.1.checked_add(1) == Some(b.partition.1)
            && a.partition.0 == b.partition.0
    };
    let mut routes = IndexMap::<_, Vec<_>>::new();
    for run in moved[..moved.len().min(MAX_MOVES)].chunk_by(continues) {
        routes.entry(route(&run[0])).or_default().push(run);
    }
    routes.into_values().flatten().collect()
}

impl StoredRebalance {
    pub fn new(rebalance: &Rebalance, runs: &[&[Move]], limits: Limits) -> Self {
        let Event { kind, generation, progress, cause, dropped, timing, .. } = &rebalance.event;
        let (outcome, member_count) = match *progress {
            _ if rebalance.is_interrupted => (Outcome::Unfinished, 0),
            Progress::Began => (Outcome::Unfinished, 0),
            Progress::Stable { members, .. } => (Outcome::Stable, members),
            Progress::Empty { .. } => (Outcome::Empty, 0),
            Progress::Abandoned { .. } => (Outcome::Abandoned, 0),
        };
        let (mut members, mut topics) = (IndexSet::new(), IndexSet::new());
        let moved = runs.iter().take(limits.items).map(|run| {
            let Move { partition: (topic, first), from, to } = &run[0];
            let [from, to] = [from, to].map(|end| {
                end.as_ref().map(|it| members.insert_full(StoredMember::new(it, limits)).0)
            });
            Run(from, to, topics.insert_full(limits.text(topic)).0, *first, run.len())
        });
        let moved = moved.collect();
        let dropped = dropped.iter().take(limits.items.min(MAX_DROPPED));
        Self {
            protocol: match kind {
                GroupKind::Classic => Protocol::Classic,
                GroupKind::Consumer => Protocol::Consumer,
                GroupKind::Share => Protocol::Share,
            },
            generation: *generation,
            outcome,
            took_ms: millis(progress.took().unwrap_or(timing.total())),
            member_count,
            cause: StoredCause::new(cause, limits),
            phases: (timing.phases.iter().take(MAX_PHASES))
                .map(|(name, took)| (limits.text(name), millis(*took)))
                .collect(),
            slowest: (timing.slowest.as_ref())
                .map(|(member, wait)| (StoredMember::new(member, limits), millis(*wait))),
            dropped: dropped
                .map(|(it, why)| (StoredMember::new(it, limits), StoredCauseKind::new(why, limits)))
                .collect(),
            dropped_count: rebalance.dropped_count(),
            members: members.into_iter().collect(),
            topics: topics.into_iter().collect(),
            moved,
            moved_count: rebalance.moved_count(),
        }
    }

    pub fn restore(
        self,
        id: u64,
        began_wall: Timestamp,
        decoder: &mut Decoder<'_>,
    ) -> Option<Rebalance> {
        let took = Duration::from_millis(self.took_ms);
        let dropped =
            self.dropped.into_iter().map(|(it, why)| Some((it.restore(), why.restore()?)));
        let phases =
            self.phases.into_iter().map(|(name, ms)| (name.into(), Duration::from_millis(ms)));
        let event = Event {
            group_id: decoder.group.clone(),
            kind: match self.protocol {
                Protocol::Classic => GroupKind::Classic,
                Protocol::Consumer => GroupKind::Consumer,
                Protocol::Share => GroupKind::Share,
            },
            generation: self.generation,
            progress: match self.outcome {
                Outcome::Stable => Progress::Stable { members: self.member_count, took },
                Outcome::Empty => Progress::Empty { took },
                Outcome::Abandoned | Outcome::Unfinished => Progress::Abandoned { took },
            },
            cause: self.cause.restore()?,
            dropped: dropped.collect::<Option<_>>()?,
            timing: Timing {
                phases: phases.collect(),
                slowest: self.slowest.map(|(it, ms)| (it.restore(), Duration::from_millis(ms))),
            },
        };

        let mut leavers_bytes = 0;
        let members = Vec::from_iter(self.members.into_iter().map(|member| {
            let shared = decoder.members.entry(member).or_insert_with_key(|member| {
                let identity = member.clone().restore();
                leavers_bytes += memory::of_leaver(&identity);
                identity.into()
            });
            shared.clone()
        }));
        let topics = Vec::from_iter(self.topics.into_iter().map(Arc::<str>::from));
        let mut moved = Vec::new();
        for Run(from, to, topic, first, count) in self.moved {
            let owner = |end: Option<usize>| end.map_or(Some(None), |it| members.get(it).map(Some));
            let (from, to, topic) = (owner(from)?, owner(to)?, topics.get(topic)?);
            moved.extend((first..i32::MAX).take(count.min(MAX_MOVES - moved.len())).map(|index| {
                Move { partition: (topic.clone(), index), from: from.cloned(), to: to.cloned() }
            }));
        }
        moved.sort_by(|a, b| a.partition.cmp(&b.partition));
        Some(Rebalance {
            id,
            began: decoder.monotonic(began_wall.0),
            began_wall,
            is_interrupted: matches!(self.outcome, Outcome::Unfinished),
            unlisted_moves: self.moved_count.saturating_sub(moved.len()),
            unlisted_dropped: self.dropped_count.saturating_sub(event.dropped.len()),
            event,
            moved: moved.into(),
            leavers_bytes,
        })
    }
}
