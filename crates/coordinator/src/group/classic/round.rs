//! In the Preparing phase, a barrier holds each JoinGroup until all members have sent one, or until
//! the rebalance timeout. Then the next generation starts.
//!
//! The join timer is set exactly while the group is Preparing.

use std::mem;
use std::time::Duration;

use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::Timestamp;

use super::member::Member;
use super::{ClassicGroup, State};
use crate::group::context::Context;
use crate::group::member::JoinParams;
use crate::group::timer::TimerKind;
use crate::{Cause, CauseKind, Event, GroupKind, MemberIdentity, Progress, Response, Timing};

/// A round that nobody has joined is extended by at least this long, so that a rebalance timeout of
/// zero cannot cause a busy loop.
const MIN_EXTENSION: Duration = Duration::from_secs(1);

/// This tracks a rebalance that has begun and has not ended.
#[derive(Debug)]
pub(super) struct Rebalance {
    cause: Cause,
    began: Timestamp,
    dropped: Vec<(MemberIdentity, CauseKind)>,
    /// This is the member that last joined or was dropped, with the time of that.
    last_awaited: Option<(MemberIdentity, Timestamp)>,
    joined: Option<Timestamp>,
}

/// The first member of an Empty group waits for others that start at about the same time (KIP-134).
#[derive(Debug)]
pub(super) struct InitialDelay {
    /// This much of the rebalance timeout is left for extensions.
    remaining: Duration,
    member_arrived: bool,
}

impl InitialDelay {
    pub fn note_arrival(&mut self) {
        self.member_arrived = true;
    }

    /// Returns how much longer to wait, if a member has arrived during the last wait.
    fn extend(&mut self, delay: Duration) -> Option<Duration> {
        let extension = delay.min(self.remaining);
        self.remaining -= extension;
        (mem::take(&mut self.member_arrived) && !extension.is_zero()).then_some(extension)
    }
}

impl ClassicGroup {
    /// Reacts to a change of the members: starts a round, or adds to the one in progress.
    pub fn rebalance(&mut self, context: &mut Context, cause: Cause) {
        let is_preparing = matches!(self.state, State::Preparing(..));
        let awaited = cause
            .member
            .clone()
            .filter(|it| is_preparing || self.members.get(&it.member_id).is_some());
        if !is_preparing {
            self.begin_round(context, cause);
        }
        if let (State::Preparing(rebalance, _), Some(member)) = (&mut self.state, awaited) {
            rebalance.last_awaited = Some((member, context.now));
        }
        self.check_barrier(context);
    }

    fn begin_round(&mut self, context: &mut Context, cause: Cause) {
        let mut wait = self.members.rebalance_timeout();
        let mut initial_delay = None;
        match &self.state {
            State::Empty => {
                let delay = context.config.initial_rebalance_delay;
                let remaining = wait.saturating_sub(delay);
                initial_delay = Some(InitialDelay { remaining, member_arrived: false });
                wait = delay;
            }
            State::Completing(rebalance) => {
                self.report_end(context, rebalance, |took| Progress::Abandoned { took });
                self.refuse_parked_syncs(context);
            }
            State::Preparing(..) | State::Stable => {}
        }
        self.members.unsynced.clear();
        context.timers.cancel(&self.timer(TimerKind::Sync));
        context.set_timer(self.timer(TimerKind::Join), wait);
        context.report(Event {
            group_id: self.id.clone(),
            kind: GroupKind::Classic,
            generation: self.next_generation(),
            progress: Progress::Began,
            cause: cause.clone(),
            dropped: Vec::new(),
            timing: Timing::default(),
        });
        let rebalance = Rebalance {
            cause,
            began: context.now,
            dropped: Vec::new(),
            last_awaited: None,
            joined: None,
        };
        self.state = State::Preparing(rebalance, initial_delay);
    }

    /// Completes the round if nobody is missing. It must be called whenever a member enters or
    /// leaves.
    pub(super) fn check_barrier(&mut self, context: &mut Context) {
        if matches!(self.state, State::Preparing(_, None)) && self.members.all_joined() {
            self.complete_round(context);
        }
    }

    pub(super) fn on_join_timer(&mut self, context: &mut Context) {
        if let State::Preparing(_, Some(initial_delay)) = &mut self.state
            && let Some(extension) = initial_delay.extend(context.config.initial_rebalance_delay)
        {
            return context.set_timer(self.timer(TimerKind::Join), extension);
        }
        // A static member that is late keeps its place for as long as its session lasts.
        let is_late_and_dynamic =
            |member: &Member| member.parked_join.is_none() && member.identity.instance_id.is_none();
        for member_id in self.members.ids_where(is_late_and_dynamic) {
            self.drop_member(context, &member_id, |params| {
                CauseKind::JoinMissed(params.rebalance_timeout)
            });
        }
        if self.members.joined() == 0 && !self.members.is_empty() {
            let extension = self.members.rebalance_timeout().max(MIN_EXTENSION);
            return context.set_timer(self.timer(TimerKind::Join), extension);
        }
        self.complete_round(context);
    }

    /// Removes a member that has run out of time, and notes it if a round was waiting for it.
    pub(super) fn drop_member(
        &mut self,
        context: &mut Context,
        member_id: &StrBytes,
        why: fn(&JoinParams) -> CauseKind,
    ) -> Option<Cause> {
        let member = self.remove_member(context, member_id, ErrorCode::UnknownMemberId)?;
        let kind = why(&member.params);
        if let State::Preparing(rebalance, _) = &mut self.state
            && !member.is_new
        {
            rebalance.dropped.push((member.identity.clone(), kind.clone()));
            rebalance.last_awaited = Some((member.identity.clone(), context.now));
        }
        Some(Cause::new(kind, member.identity, None))
    }

    fn complete_round(&mut self, context: &mut Context) {
        let State::Preparing(mut rebalance, _) = mem::replace(&mut self.state, State::Empty) else {
            unreachable!("only a Preparing group has a round to complete");
        };
        context.timers.cancel(&self.timer(TimerKind::Join));
        self.generation = self.next_generation();
        self.protocol = self.members.vote();
        self.elect_leader();
        if self.members.is_empty() {
            self.store(context);
            return self.report_end(context, &rebalance, |took| Progress::Empty { took });
        }
        rebalance.joined = Some(context.now);
        self.state = State::Completing(rebalance);
        for (member_id, join) in self.members.start_generation() {
            let response = Response::Join(self.join_response(&member_id, join.version));
            context.reply_when_stored(&self.id, join.ticket, response);
        }
        self.start_sessions(context);
        context.set_timer(self.timer(TimerKind::Sync), self.members.rebalance_timeout());
    }

    /// The leader stays if it has rejoined. Otherwise the first member that has rejoined takes
    /// over.
    fn elect_leader(&mut self) {
        let incumbent = self.leader.as_ref().and_then(|leader| self.members.get(leader));
        let mut candidates = incumbent.into_iter().chain(self.members.iter());
        let elected = candidates.find(|member| member.parked_join.is_some());
        self.leader = elected.map(|member| member.id().clone());
    }

    /// A generation is never negative, because a negative one marks a commit from outside the
    /// group.
    fn next_generation(&self) -> i32 {
        self.generation.checked_add(1).unwrap_or(1)
    }

    pub(super) fn report_end(
        &self,
        context: &mut Context,
        rebalance: &Rebalance,
        outcome: impl FnOnce(Duration) -> Progress,
    ) {
        let Rebalance { began, joined, last_awaited, .. } = rebalance;
        let ends = [("join", joined.unwrap_or(context.now))].into_iter();
        let ends = ends.chain(joined.map(|_| ("assign", context.now)));
        let last_joiner = last_awaited.as_ref().map(|(member, at)| (member, *at - *began));
        let leader = self.leader.as_ref().and_then(|id| self.members.get(id));
        let leader =
            leader.zip(*joined).map(|(leader, since)| (&leader.identity, context.now - since));
        let timing = Timing::new(*began, ends, leader.into_iter().chain(last_joiner));
        context.report(Event {
            group_id: self.id.clone(),
            kind: GroupKind::Classic,
            generation: match self.state {
                State::Preparing(..) => self.next_generation(),
                _ => self.generation,
            },
            progress: outcome(context.now - rebalance.began),
            cause: rebalance.cause.clone(),
            dropped: rebalance.dropped.clone(),
            timing,
        });
    }
}
