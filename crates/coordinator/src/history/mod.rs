//! The history remembers the recent rebalances of every group: why each began, what it waited for,
//! and which partitions it moved. It also remembers who paused, resumed or moved a group.
//!
//! The driver feeds it the coordinators' events, and stores the records that it returns. It forgets
//! the oldest entries first.
//!
//! | Module | Job |
//! |---|---|
//! | `slots` | Decides which records to write, and loads the history from them |
//! | `bounds` | Forgets the oldest entries |
//! | `stored` | Encodes an entry as the value of a record |
//! | `action` | Describes what a user did to a group |
//! | `stable_group` | Remembers a group as its last rebalance left it, and finds what has moved since |
//! | `inference` | Infers the causes that the protocol does not carry |
//! | `memory` | Estimates the memory of an entry |

mod action;
mod bounds;
mod inference;
mod memory;
mod slots;
mod stable_group;
mod stored;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::Image;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;

pub use self::action::{ActionTarget, PastAction};
use self::bounds::EntryKey;
use self::slots::Slot;
pub use self::slots::{Leftovers, StoredHistory};
use self::stable_group::StableGroup;
use crate::{
    Action, Cause, CauseKind, ClockOffset, Event, GroupKind, MemberIdentity, MemberView,
    NamedPartition, Progress,
};

/// This is one rebalance. The two rounds of a cooperative rebalance count as one.
#[derive(Clone, Debug)]
pub struct Rebalance {
    /// The id rises with each rebalance of the group.
    pub id: u64,
    /// The rebalance began at this time, on the monotonic clock and on the wall clock.
    pub began: Timestamp,
    pub began_wall: Timestamp,
    /// This is the event that ended the rebalance, or that began it if it is under way.
    pub event: Event,
    pub moved: Arc<[Move]>,
    /// The coordinator stopped or moved before this rebalance ended.
    pub is_interrupted: bool,
    /// The rebalance's record had no room for this many moves, and this many dropped members.
    unlisted_moves: usize,
    unlisted_dropped: usize,
    /// This is the memory of the members that left in this rebalance. Earlier moves may name them
    /// too, but those are forgotten first.
    leavers_bytes: usize,
}

impl Rebalance {
    /// Returns how many partitions moved, which may be more than a stored rebalance lists.
    pub fn moved_count(&self) -> usize {
        self.moved.len() + self.unlisted_moves
    }

    /// Returns how many members timed out, which may be more than a stored rebalance lists.
    pub fn dropped_count(&self) -> usize {
        self.event.dropped.len() + self.unlisted_dropped
    }
}

/// A move says that a partition changed its owner.
#[derive(Clone, Debug)]
pub struct Move {
    pub partition: NamedPartition,
    pub from: Option<Arc<MemberIdentity>>,
    pub to: Option<Arc<MemberIdentity>>,
}

/// A departure is the end of one membership, with or without a rebalance.
#[derive(Clone, Debug)]
pub struct Departure {
    pub member: MemberIdentity,
    pub kind: CauseKind,
    /// The rebalance that let the member in began at this time. If that is unknown, this is an
    /// earlier time.
    pub joined: Timestamp,
    pub at: Timestamp,
    id: u64,
}

/// This is the history of one group, oldest entry first.
#[derive(Clone, Debug, Default)]
pub struct GroupHistory {
    pub rebalances: VecDeque<Rebalance>,
    pub under_way: Option<Rebalance>,
    pub departures: VecDeque<Departure>,
    pub actions: VecDeque<PastAction>,
    /// The group has had members without a break since this time.
    pub non_empty_since: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub struct History {
    /// Unlike a hash table, this map shrinks as groups are removed.
    groups: BTreeMap<GroupId, Box<GroupEntry>>,
    /// This has the size of each entry, oldest first.
    entries: BTreeMap<EntryKey, usize>,
    /// These are the records that each group has in the log.
    slots: BTreeMap<GroupId, Vec<Slot>>,
    /// The history of these groups differs from their records.
    unsaved: BTreeSet<GroupId>,
    bytes: usize,
    last_id: u64,
    /// The driver keeps this up to date.
    pub clock_offset: ClockOffset,
}

#[derive(Debug, Default)]
struct GroupEntry {
    past: GroupHistory,
    stable: StableGroup,
    /// The first round of a cooperative rebalance ended at this time.
    between_rounds: Option<Timestamp>,
}

impl History {
    pub fn of(&self, group: &GroupId) -> GroupHistory {
        self.groups.get(group).map(|it| it.past.clone()).unwrap_or_default()
    }

    /// Starts from the members that a coordinator has just loaded.
    pub fn resume(
        &mut self,
        now: Timestamp,
        image: &Image,
        group: &GroupId,
        members: Vec<MemberView>,
    ) {
        if !members.is_empty() {
            let entry = self.groups.entry(group.clone()).or_default();
            entry.stable = entry.stable.succeeded_by(members, now, image);
            (entry.past.under_way, entry.between_rounds) = (None, None);
            entry.past.non_empty_since = Some(now);
        }
    }

    /// Records an event, given the group's members after it. Returns the rebalance that the event
    /// ends, if any.
    pub fn record(
        &mut self,
        now: Timestamp,
        image: &Image,
        event: Event,
        members: impl FnOnce() -> Vec<MemberView>,
    ) -> Option<Event> {
        let group = event.group_id.clone();
        let ended = match event.progress {
            Progress::Began => self.begin(now, image, event, members),
            _ => self.end(now, image, event, members),
        };
        let rebalances = &mut self.groups.get_mut(&group)?.past.rebalances;
        self.unsaved.insert(group.clone());
        let ended = ended?;
        let (event, id) = (ended.event.clone(), ended.id);
        push_back(rebalances, ended);
        self.account(&group, id);
        Some(event)
    }

    /// Records an action that has taken effect.
    pub fn record_action(&mut self, now: Timestamp, action: &Action) {
        let id = self.next_id();
        let actions = &mut self.groups.entry(action.group_id.clone()).or_default().past.actions;
        push_back(actions, PastAction::new(id, now, action));
        self.account(&action.group_id, id);
    }

    fn begin(
        &mut self,
        now: Timestamp,
        image: &Image,
        mut event: Event,
        members: impl FnOnce() -> Vec<MemberView>,
    ) -> Option<Rebalance> {
        let id = self.next_id();
        let entry = self.groups.entry(event.group_id.clone()).or_default();
        let is_rejoin =
            matches!(event.cause.kind, CauseKind::MetadataChanged | CauseKind::LeaderRejoined);
        let paused = entry.between_rounds.take();
        if let (Some(since), Some(first), true) = (paused, &mut entry.past.under_way, is_rejoin) {
            first.event.timing.phases.push(("revoke".into(), now - since));
            return None;
        }
        if is_rejoin {
            inference::explain_rejoin(&mut event, &entry.stable, &members(), image);
        }
        inference::apply_client_reason(&mut event.cause, &entry.stable);
        entry.past.non_empty_since.get_or_insert(now);
        let (group, Cause { kind, member, .. }) = (event.group_id.clone(), event.cause.clone());
        let rebalance = Rebalance {
            id,
            began: now,
            began_wall: self.clock_offset.to_wall(now),
            event,
            moved: Arc::default(),
            is_interrupted: false,
            unlisted_moves: 0,
            unlisted_dropped: 0,
            leavers_bytes: 0,
        };
        let mut overtaken = entry.past.under_way.replace(rebalance);
        if let Some(overtaken) = &mut overtaken {
            overtaken.event.progress = Progress::Abandoned { took: now - overtaken.began };
        }
        // `note_restart` records the departure for a restart.
        if let Some(member) = member.filter(|_| kind == CauseKind::Left || kind.is_timeout()) {
            self.note_departure(now, &group, member, kind);
        }
        overtaken
    }

    fn end(
        &mut self,
        now: Timestamp,
        image: &Image,
        event: Event,
        members: impl FnOnce() -> Vec<MemberView>,
    ) -> Option<Rebalance> {
        let Event { group_id, generation, mut progress, dropped, timing, .. } = event;
        for (member, kind) in dropped.iter().cloned() {
            // The departure is dated to the start of the round. The member had gone by then, and
            // its own replacement may have started the round.
            self.note_departure(
                Timestamp(now.0 - timing.total().as_millis() as i64),
                &group_id,
                member,
                kind,
            );
        }
        let entry = self.groups.get_mut(&group_id)?;
        let rebalance = entry.past.under_way.as_mut()?;
        rebalance.event.generation = generation;
        rebalance.event.dropped.extend(dropped);
        rebalance.event.timing.append(timing);
        if let Progress::Stable { took, .. }
        | Progress::Empty { took }
        | Progress::Abandoned { took } = &mut progress
        {
            *took = rebalance.event.timing.total();
        }
        if !matches!(progress, Progress::Abandoned { .. }) {
            let stable = entry.stable.succeeded_by(members(), rebalance.began, image);
            let moved = entry.stable.moves_to(&stable);
            if event.kind == GroupKind::Classic && stable.awaits_second_round(&moved) {
                entry.between_rounds = Some(now);
                return None;
            }
            entry.past.non_empty_since.take_if(|_| stable.is_empty());
            rebalance.leavers_bytes = entry.stable.leavers(&stable).map(memory::of_leaver).sum();
            (rebalance.moved, entry.stable) = (moved, stable);
        }
        rebalance.event.progress = progress;
        entry.past.under_way.take()
    }

    /// Records that a static member has come back under this new identity.
    pub fn note_restart(&mut self, now: Timestamp, group: &GroupId, member: MemberIdentity) {
        self.note_departure(now, group, member, CauseKind::Restarted);
    }

    fn note_departure(
        &mut self,
        at: Timestamp,
        group: &GroupId,
        member: MemberIdentity,
        kind: CauseKind,
    ) {
        let id = self.next_id();
        let GroupEntry { past, stable, .. } = &mut **self.groups.entry(group.clone()).or_default();
        let joined = stable
            .restart_membership(&member, at)
            .unwrap_or(stable.since.or(past.non_empty_since).unwrap_or(at));
        push_back(&mut past.departures, Departure { member, kind, joined, at, id });
        self.account(group, id);
    }

    /// Returns the `max.poll.interval.ms` of a member that is about to leave, if it has been in the
    /// group for long enough to have exceeded that interval.
    pub fn poll_interval_at_risk(
        &self,
        now: Timestamp,
        group: &GroupId,
        member_id: &StrBytes,
    ) -> Option<Duration> {
        self.groups.get(group)?.stable.poll_interval_at_risk(now, member_id)
    }

    /// Notes that a member stayed connected after it left, and returns the new cause. Such a member
    /// has either unsubscribed or not polled for `interval`.
    pub fn mark_left_connected(
        &mut self,
        group: &GroupId,
        member_id: &StrBytes,
        interval: Duration,
    ) -> Option<Cause> {
        let past = &mut self.groups.get_mut(group)?.past;
        let is_its_leave = |member: &MemberIdentity, kind: &CauseKind| {
            member.member_id == *member_id && *kind == CauseKind::Left
        };
        let rebalance = past.rebalances.iter_mut().chain(&mut past.under_way).rfind(|it| {
            let Cause { member, kind, .. } = &it.event.cause;
            member.as_ref().is_some_and(|member| is_its_leave(member, kind))
        });
        let rebalance = rebalance.filter(|it| it.event.cause.reason.is_none())?;
        rebalance.event.cause.kind = CauseKind::LeftConnected(interval);
        let (id, cause) = (rebalance.id, rebalance.event.cause.clone());
        if let Some(departure) =
            past.departures.iter_mut().rfind(|it| is_its_leave(&it.member, &it.kind))
        {
            departure.kind = cause.kind.clone();
            let id = departure.id;
            self.note_change(group, id);
        }
        self.note_change(group, id);
        Some(cause)
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

/// The estimate of memory does not count spare capacity, so a list grows by one entry at a time.
fn push_back<T>(list: &mut VecDeque<T>, entry: T) {
    list.reserve_exact(1);
    list.push_back(entry);
}

fn push_front<T>(list: &mut VecDeque<T>, entry: T) {
    list.reserve_exact(1);
    list.push_front(entry);
}
