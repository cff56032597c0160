//! The recent rebalances of every group: why each began, what it waited for, and what it moved.
//!
//! It is fed the coordinators' events, lives only in memory, and forgets the oldest first.
//!
//! | Module | Part |
//! |---|---|
//! | `settled` | A group as its last rebalance left it, and what has moved since |
//! | `inference` | Causes that the protocol does not carry |
//! | `weight` | The memory that an entry keeps in use |

mod inference;
mod settled;
mod weight;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::Image;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;

use self::settled::Settled;
use crate::{
    Cause, CauseKind, ClockOffset, Event, GroupKind, MemberIdentity, MemberView, NamedPartition,
    Progress,
};

/// Of each kind of entry.
const MAX_PER_GROUP: usize = 100;
/// For the entries of all groups together.
const MAX_BYTES: usize = 8 << 20;

/// One rebalance. The two rounds of a cooperative one count as one.
#[derive(Clone, Debug)]
pub struct Rebalance {
    /// Rises with each rebalance on the broker.
    pub id: u64,
    /// When it began, on the monotonic clock and on the wall clock.
    pub began: Timestamp,
    pub began_wall: Timestamp,
    /// Its end, or its beginning while it is under way.
    pub event: Event,
    pub moved: Arc<[Move]>,
    /// For the members that it ended. Earlier moves may name them too, but are forgotten first.
    leavers_bytes: usize,
}

/// A partition that changed its owner.
#[derive(Clone, Debug)]
pub struct Move {
    pub partition: NamedPartition,
    pub from: Option<Arc<MemberIdentity>>,
    pub to: Option<Arc<MemberIdentity>>,
}

/// The end of one membership, with or without a rebalance.
#[derive(Clone, Debug)]
pub struct Departure {
    pub member: MemberIdentity,
    pub kind: CauseKind,
    /// When the rebalance that let it in began, or else an earlier one.
    pub joined: Timestamp,
    pub at: Timestamp,
    id: u64,
}

/// What is remembered of one group, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Past {
    pub rebalances: VecDeque<Rebalance>,
    pub under_way: Option<Rebalance>,
    pub departures: VecDeque<Departure>,
    /// Since when it has had members without a break.
    pub occupied_since: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub struct History {
    /// Unlike a hash table, this shrinks as groups go.
    groups: BTreeMap<GroupId, Box<Chronicle>>,
    /// The group and the size of each entry, by its id.
    entries: BTreeMap<u64, (GroupId, usize)>,
    bytes: usize,
    last_id: u64,
    /// The driver keeps this up to date.
    pub clock_offset: ClockOffset,
}

#[derive(Debug, Default)]
struct Chronicle {
    past: Past,
    settled: Settled,
    /// When the first round of a cooperative rebalance ended.
    between_rounds: Option<Timestamp>,
}

impl History {
    pub fn of(&self, group: &GroupId) -> Past {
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
            let chronicle = self.groups.entry(group.clone()).or_default();
            chronicle.settled = chronicle.settled.succeeded_by(members, now, image);
            (chronicle.past.under_way, chronicle.between_rounds) = (None, None);
            chronicle.past.occupied_since = Some(now);
        }
    }

    /// The groups that had members when it last heard of them.
    pub fn occupied(&self) -> Vec<GroupId> {
        let occupied = self.groups.iter().filter(|(_, it)| it.past.occupied_since.is_some());
        occupied.map(|(id, _)| id.clone()).collect()
    }

    /// Takes in an event, and the group's members after it. Returns the rebalance that it ends.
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
        let (event, id, bytes) = (ended.event.clone(), ended.id, weight::of_rebalance(&ended));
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
        let chronicle = self.groups.entry(event.group_id.clone()).or_default();
        let is_rejoin =
            matches!(event.cause.kind, CauseKind::MetadataChanged | CauseKind::LeaderRejoined);
        let paused = chronicle.between_rounds.take();
        if let (Some(since), Some(first), true) = (paused, &mut chronicle.past.under_way, is_rejoin)
        {
            first.event.timing.phases.push(("revoke", now - since));
            return None;
        }
        if is_rejoin {
            inference::explain_rejoin(&mut event, &chronicle.settled, &members(), image);
        }
        inference::heed_reason(&mut event.cause, &chronicle.settled);
        chronicle.past.occupied_since.get_or_insert(now);
        let (group, Cause { kind, member, .. }) = (event.group_id.clone(), event.cause.clone());
        let rebalance = Rebalance {
            id,
            began: now,
            began_wall: self.clock_offset.to_wall(now),
            event,
            moved: Arc::default(),
            leavers_bytes: 0,
        };
        let mut overtaken = chronicle.past.under_way.replace(rebalance);
        if let Some(overtaken) = &mut overtaken {
            overtaken.event.progress = Progress::Abandoned { took: now - overtaken.began };
        }
        // A restart has a note of its own.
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
            // It had gone by the start of the round, which its own successor may have caused.
            self.note_departure(
                Timestamp(now.0 - timing.total().as_millis() as i64),
                &group_id,
                member,
                kind,
            );
        }
        let chronicle = self.groups.get_mut(&group_id)?;
        let rebalance = chronicle.past.under_way.as_mut()?;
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
            let settled = chronicle.settled.succeeded_by(members(), rebalance.began, image);
            let moved = chronicle.settled.moves_to(&settled);
            if event.kind == GroupKind::Classic && settled.awaits_second_round(&moved) {
                chronicle.between_rounds = Some(now);
                return None;
            }
            chronicle.past.occupied_since.take_if(|_| settled.is_empty());
            rebalance.leavers_bytes =
                chronicle.settled.leavers(&settled).map(weight::of_leaver).sum();
            (rebalance.moved, chronicle.settled) = (moved, settled);
        }
        rebalance.event.progress = progress;
        chronicle.past.under_way.take()
    }

    /// A static member has come back under this new identity.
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
        let Chronicle { past, settled, .. } = &mut **self.groups.entry(group.clone()).or_default();
        let joined = settled
            .start_anew(&member, at)
            .unwrap_or(settled.since.or(past.occupied_since).unwrap_or(at));
        let departure = Departure { member, kind, joined, at, id };
        let bytes = weight::of_departure(&departure);
        past.departures.reserve_exact(1);
        past.departures.push_back(departure);
        let surplus = (past.departures.len() > MAX_PER_GROUP).then(|| past.departures[0].id);
        self.account(id, group, bytes, surplus);
    }

    /// The `max.poll.interval.ms` of a member that is about to leave, if it has been in the group
    /// for long enough to have overrun that.
    pub fn poll_interval_at_risk(
        &self,
        now: Timestamp,
        group: &GroupId,
        member_id: &StrBytes,
    ) -> Option<Duration> {
        self.groups.get(group)?.settled.poll_interval_at_risk(now, member_id)
    }

    /// Such a member has left and stayed connected, so it did not close. Returns the new cause.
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
        inference::blame_poll_interval(cause, interval);
        if let Some(departure) =
            past.departures.iter_mut().rfind(|it| is_its_leave(&it.member, &it.kind))
        {
            departure.kind = cause.kind.clone();
        }
        Some(cause.clone())
    }

    /// For a group that has been deleted, or is no longer served here.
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

    /// Counts a new entry, and drops the one that its group has too many, and any that do not fit.
    fn account(&mut self, id: u64, group: &GroupId, bytes: usize, surplus: Option<u64>) {
        let bytes = bytes + weight::of_group(group);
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
        // Spare room is not counted, so there must be none.
        past.rebalances.shrink_to_fit();
        past.departures.shrink_to_fit();
        if past.rebalances.is_empty() && past.departures.is_empty() && past.occupied_since.is_none()
        {
            self.groups.remove(&group);
        }
    }
}
