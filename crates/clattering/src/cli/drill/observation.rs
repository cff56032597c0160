//! Follows each copy through the requests that the broker sees: its members, its partitions, its
//! transactions and its commits.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use clattering_broker::{Activity, GroupReport};

use super::DrillArgs;
use super::evidence::{Commit, CopyId, Event, EventKind, Phase, Ranges, Reading};

type Offsets = Vec<(i32, i64)>;

/// A moment at which a blow can fall. The request waits meanwhile.
pub enum Moment {
    Fetching,
    /// The copy is about to get input records.
    Fetched,
    Producing,
    /// The copy sends new offsets, which count only once its transaction commits.
    AddingOffsets,
    /// A commit of new offsets is about to take effect.
    Committing {
        ends_transaction: bool,
    },
    /// A commit has just moved the partitions past these offsets.
    Committed(Ranges),
    /// The copy is about to tell the broker that it has given up partitions.
    EndingRevocation,
}

#[derive(Default)]
pub struct CopyView {
    pub members: BTreeMap<String, MemberView>,
    pub is_revoking: bool,
    /// The copy last showed then that its own code runs. Its client fetches and sends heartbeats anyway.
    pub last_work: Duration,
    /// This has each open transaction by its id, with the offsets that it would commit.
    pub transactions: BTreeMap<String, Offsets>,
    /// The copy last had just the partitions that it was assigned then, and was fetching from them.
    pub last_in_step: Duration,
    is_eager: bool,
}

impl CopyView {
    /// Says whether a member has yet to give up a partition, or to start on one.
    pub fn is_behind(&self, group: &GroupReport, topic: &str) -> bool {
        group.view.members.iter().any(|member| {
            let Some(known) = self.members.get(member.identity.member_id.as_str()) else {
                return false;
            };
            let mut held = member.partitions.iter().filter(|it| *it.0 == *topic);
            !self.is_eager
                && (!known.unread.is_empty() || held.any(|it| !known.partitions.contains(&it.1)))
        })
    }
}

#[derive(Default)]
pub struct MemberView {
    pub partitions: BTreeSet<i32>,
    /// The member has not fetched from these of its partitions since it got them.
    pub unread: BTreeSet<i32>,
    generation: i32,
}

pub struct Tracker<'a> {
    pub copies: BTreeMap<CopyId, CopyView>,
    pub committed: BTreeMap<i32, i64>,
    /// This has the offset of the latest fetch from each partition.
    pub positions: BTreeMap<i32, i64>,
    pub events: Vec<Event>,
    pub uses_transactions: bool,
    pub is_share_group: bool,
    /// A copy has joined this group, which is not the drill's.
    pub other_group: Option<String>,
    pub args: &'a DrillArgs,
}

impl<'a> Tracker<'a> {
    pub fn new(args: &'a DrillArgs) -> Self {
        Self {
            copies: BTreeMap::new(),
            committed: (0..args.input.partitions).map(|index| (index, 0)).collect(),
            positions: BTreeMap::new(),
            events: Vec::new(),
            uses_transactions: false,
            is_share_group: false,
            other_group: None,
            args,
        }
    }

    pub fn has_seen_a_member(&self) -> bool {
        self.is_share_group || self.copies.values().any(|view| !view.members.is_empty())
    }

    pub fn note(
        &mut self,
        at: Duration,
        copy: CopyId,
        is_leaving: bool,
        activity: &Activity,
    ) -> Option<Moment> {
        let (our_group, topic) = (&self.args.group, self.args.input.topic.as_str());
        let of_input = |offsets: &[((Arc<str>, i32), i64)]| -> Offsets {
            offsets.iter().filter(|it| *it.0.0 == *topic).map(|it| (it.0.1, it.1)).collect()
        };
        let view = self.copies.entry(copy).or_default();
        if matches!(activity, Activity::Producing { .. } | Activity::Assigned { .. }) {
            view.last_work = at;
        }
        let phase = match (is_leaving, view.is_revoking) {
            (true, _) => Phase::ShuttingDown,
            (false, true) => Phase::Revoking,
            (false, false) => Phase::Consuming,
        };
        match activity {
            Activity::Fetching(offsets) => {
                for (partition, offset) in of_input(offsets) {
                    self.positions.insert(partition, offset);
                    for (member_id, member) in &mut view.members {
                        if member.unread.remove(&partition) {
                            let kind = EventKind::Reading(Reading {
                                partition,
                                offset,
                                committed: self.committed.get(&partition).copied(),
                                member_id: member_id.clone(),
                                generation: member.generation,
                            });
                            self.events.push(Event { at, copy, kind });
                        }
                    }
                }
                Some(Moment::Fetching)
            }
            Activity::Fetched(partitions) => {
                partitions.iter().any(|it| *it.0 == *topic).then_some(Moment::Fetched)
            }
            Activity::Producing { transactional_id: None } => Some(Moment::Producing),
            Activity::Producing { transactional_id: Some(id) }
            | Activity::ExtendingTransaction { transactional_id: id } => {
                self.uses_transactions = true;
                view.transactions.entry(id.clone()).or_default();
                None
            }
            Activity::Committing(commit) if commit.group == *our_group => {
                let moment = match &commit.transactional_id {
                    Some(id) => {
                        view.transactions.entry(id.clone()).or_default();
                        Moment::AddingOffsets
                    }
                    None => Moment::Committing { ends_transaction: false },
                };
                (!passed(&self.committed, &of_input(&commit.offsets)).is_empty()).then_some(moment)
            }
            Activity::Committed(commit) if commit.group == *our_group => {
                let offsets = of_input(&commit.offsets);
                let Some(id) = &commit.transactional_id else {
                    return self.commit(at, copy, offsets, phase, false);
                };
                view.transactions.entry(id.clone()).or_default().extend(offsets);
                None
            }
            Activity::EndingTransaction { transactional_id, commits: true } => {
                let offsets = view.transactions.get(transactional_id)?;
                let moment = Moment::Committing { ends_transaction: true };
                (!passed(&self.committed, offsets).is_empty()).then_some(moment)
            }
            Activity::EndedTransaction { transactional_id, commits } => {
                let offsets = view.transactions.remove(transactional_id).filter(|_| *commits)?;
                self.commit(at, copy, offsets, phase, true)
            }
            Activity::Joining { group, .. } | Activity::Share { group, .. }
                if group != our_group =>
            {
                self.other_group = Some(group.clone());
                None
            }
            Activity::Share { member_id, activity, .. } => {
                self.note_share((at, copy), is_leaving, member_id, activity)
            }
            Activity::Joining { member_id, is_eager, .. } => {
                view.is_eager = *is_eager;
                let member = view.members.entry(member_id.clone()).or_default();
                if *is_eager {
                    *member = MemberView::default();
                }
                mem::take(&mut view.is_revoking).then_some(Moment::EndingRevocation)
            }
            Activity::Acknowledging { group } | Activity::Leaving { group }
                if group == our_group =>
            {
                mem::take(&mut view.is_revoking).then_some(Moment::EndingRevocation)
            }
            Activity::ToldToRejoin { group } if group == our_group => {
                let has_partitions = view.members.values().any(|it| !it.partitions.is_empty());
                view.is_revoking |= view.is_eager && has_partitions;
                None
            }
            Activity::Assigned { group, member_id, generation, partitions }
                if group == our_group =>
            {
                let assigned =
                    partitions.iter().filter(|it| *it.0 == *topic).map(|it| it.1).collect();
                let member = view.members.entry(member_id.clone()).or_default();
                view.is_revoking |= !member.partitions.is_subset(&assigned);
                member.unread = &(&member.unread & &assigned) | &(&assigned - &member.partitions);
                (member.partitions, member.generation) = (assigned, *generation);
                None
            }
            _ => None,
        }
    }

    fn commit(
        &mut self,
        at: Duration,
        copy: CopyId,
        offsets: Offsets,
        phase: Phase,
        is_transactional: bool,
    ) -> Option<Moment> {
        let passed = passed(&self.committed, &offsets);
        self.committed.extend(offsets);
        if passed.is_empty() {
            return None;
        }
        self.copies.entry(copy).or_default().last_work = at;
        let kind = EventKind::Commit(Commit { passed: passed.clone(), phase, is_transactional });
        self.events.push(Event { at, copy, kind });
        Some(Moment::Committed(Vec::from_iter(passed)))
    }
}

/// Returns the offsets that a commit would move each partition past.
fn passed(committed: &BTreeMap<i32, i64>, offsets: &Offsets) -> BTreeMap<i32, Range<i64>> {
    let ranges =
        offsets.iter().map(|(index, to)| (*index, *committed.get(index).unwrap_or(&0)..*to));
    ranges.filter(|(_, range)| !range.is_empty()).collect()
}
