//! The history remembers the recent rebalances of every group: why each began, what it waited for,
//! and which partitions it moved.
//!
//! The driver feeds it the coordinators' events. It lives only in memory, and forgets the oldest
//! entries first.
//!
//! | Module | Job |
//! |---|---|
//! | `stable_group` | Remembers a group as its last rebalance left it, and finds what has moved since |
//! | `inference` | Infers the causes that the protocol does not carry |
//! | `memory` | Estimates the memory of an entry |

mod inference;
mod memory;
mod stable_group;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::Image;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;

use self::stable_group::StableGroup;
use crate::{
    Cause, CauseKind, ClockOffset, Event, GroupKind, MemberIdentity, MemberView, NamedPartition,
    Progress,
};

/// A group keeps at most this many rebalances, and as many departures.
const MAX_PER_GROUP: usize = 100;
/// The entries of all groups together take at most this much memory.
const MAX_BYTES: usize = 8 << 20;

/// This is one rebalance. The two rounds of a cooperative rebalance count as one.
#[derive(Clone, Debug)]
pub struct Rebalance {
    /// The id rises with each rebalance on the broker.
    pub id: u64,
    /// The rebalance began at this time, on the monotonic clock and on the wall clock.
    pub began: Timestamp,
    pub began_wall: Timestamp,
    /// This is the event that ended the rebalance, or that began it if it is under way.
    pub event: Event,
    pub moved: Arc<[Move]>,
    /// This is the memory of the members that left in this rebalance. Earlier moves may name them
    /// too, but those are forgotten first.
    leavers_bytes: usize,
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
    /// The group has had members without a break since this time.
    pub non_empty_since: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub struct History {
    /// Unlike a hash table, this map shrinks as groups are removed.
    groups: BTreeMap<GroupId, Box<GroupEntry>>,
    /// This maps each entry's id to its group and its size.
    entries: BTreeMap<u64, (GroupId, usize)>,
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

    /// Returns the groups that had members at their last event.
    pub fn non_empty_groups(&self) -> Vec<GroupId> {
        let occupied = self.groups.iter().filter(|(_, it)| it.past.non_empty_since.is_some());
        occupied.map(|(id, _)| id.clone()).collect()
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
        let ended = match event.progress {
            Progress::Began => self.begin(now, image, event, members),
            _ => self.end(now, image, event, members),
        }?;
        let (event, id, bytes) = (ended.event.clone(), ended.id, memory::of_rebalance(&ended));
        let rebalances = &mut self.groups.get_mut(&event.group_id)?.past.rebalances;
        rebalances.reserve_exact(1);
        rebalances.push_back(ended);
        let surplus = (rebalances.len() > MAX_PER_GROUP).then(|| rebalances[0].id);
        self.account(id, &event.group_id, bytes, surplus);
        Some(event)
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
            first.event.timing.phases.push(("revoke", now - since));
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
        let departure = Departure { member, kind, joined, at, id };
        let bytes = memory::of_departure(&departure);
        past.departures.reserve_exact(1);
        past.departures.push_back(departure);
        let surplus = (past.departures.len() > MAX_PER_GROUP).then(|| past.departures[0].id);
        self.account(id, group, bytes, surplus);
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

    /// Marks a member's leave as a poll timeout, and returns the new cause. The caller has seen the
    /// member stay connected after leaving, so it was not closed.
    pub fn infer_poll_timeout(
        &mut self,
        group: &GroupId,
        member_id: &StrBytes,
        interval: Duration,
    ) -> Option<Cause> {
        let past = &mut self.groups.get_mut(group)?.past;
        let is_its_leave = |member: &MemberIdentity, kind: &CauseKind| {
            member.member_id == *member_id && *kind == CauseKind::Left
        };
        let mut causes =
            past.rebalances.iter_mut().chain(&mut past.under_way).map(|it| &mut it.event.cause);
        let cause = causes
            .rfind(|it| it.member.as_ref().is_some_and(|member| is_its_leave(member, &it.kind)));
        let cause = cause.filter(|cause| cause.reason.is_none())?;
        inference::mark_poll_timeout(cause, interval);
        if let Some(departure) =
            past.departures.iter_mut().rfind(|it| is_its_leave(&it.member, &it.kind))
        {
            departure.kind = cause.kind.clone();
        }
        Some(cause.clone())
    }

    /// Forgets a group that has been deleted, or that this broker no longer serves.
    pub fn forget(&mut self, group: &GroupId) {
        let past = self.groups.remove(group).unwrap_or_default().past;
        let ids =
            past.rebalances.iter().map(|it| it.id).chain(past.departures.iter().map(|it| it.id));
        ids.for_each(|id| self.drop_entry(id));
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Counts a new entry. Then it drops the entry `surplus`, and the oldest entries until all fit
    /// in `MAX_BYTES`.
    fn account(&mut self, id: u64, group: &GroupId, bytes: usize, surplus: Option<u64>) {
        let bytes = bytes + memory::of_group(group);
        self.entries.insert(id, (group.clone(), bytes));
        self.bytes += bytes;
        surplus.into_iter().for_each(|id| self.drop_entry(id));
        while let Some(&oldest) =
            self.entries.keys().find(|it| **it != id).filter(|_| self.bytes > MAX_BYTES)
        {
            self.drop_entry(oldest);
        }
    }

    fn drop_entry(&mut self, id: u64) {
        let Some((group, bytes)) = self.entries.remove(&id) else { return };
        self.bytes -= bytes;
        let Some(past) = self.groups.get_mut(&group).map(|it| &mut it.past) else { return };
        past.rebalances.retain(|it| it.id != id);
        past.departures.retain(|it| it.id != id);
        // The estimate does not count spare capacity, so there must be none.
        past.rebalances.shrink_to_fit();
        past.departures.shrink_to_fit();
        if past.rebalances.is_empty()
            && past.departures.is_empty()
            && past.non_empty_since.is_none()
        {
            self.groups.remove(&group);
        }
    }
}
