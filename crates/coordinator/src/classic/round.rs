//! The Preparing phase: a barrier that holds each JoinGroup until all members have sent one, or
//! until time is up, and then starts the next generation.
//!
//! The join timer is set exactly while the group is Preparing.

use std::mem;
use std::time::Duration;

use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::Timestamp;

use super::member::Member;
use super::{ClassicGroup, State};
use crate::context::Context;
use crate::member::Terms;
use crate::timers::TimerKind;
use crate::{Cause, CauseKind, Event, GroupKind, MemberIdentity, Progress, Response, Timing};

/// The shortest extension of a round that nobody has joined, so that a rebalance timeout of zero
/// cannot spin.
const MIN_EXTENSION: Duration = Duration::from_secs(1);

/// A rebalance that has begun and not ended.
#[derive(Debug)]
pub(super) struct Rebalance {
    cause: Cause,
    began: Timestamp,
    dropped: Vec<(MemberIdentity, CauseKind)>,
    /// The last member that the barrier heard of, and when.
    last_awaited: Option<(MemberIdentity, Timestamp)>,
    joined: Option<Timestamp>,
}

/// The wait of an Empty group's first member for others that start with it (KIP-134).
#[derive(Debug)]
pub(super) struct InitialDelay {
    /// What the rebalance timeout leaves for extensions.
    remaining: Duration,
    member_arrived: bool,
}

impl InitialDelay {
    pub fn note_arrival(&mut self) {
        self.member_arrived = true;
    }

    /// How much longer to wait, if a member has arrived during the last wait.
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
            .filter(|it| is_preparing || self.roster.get(&it.member_id).is_some());
        if !is_preparing {
            self.begin_round(context, cause);
        }
        if let (State::Preparing(rebalance, _), Some(member)) = (&mut self.state, awaited) {
            rebalance.last_awaited = Some((member, context.now));
        }
        self.check_barrier(context);
    }

    fn begin_round(&mut self, context: &mut Context, cause: Cause) {
        let mut wait = self.roster.rebalance_timeout();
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
        self.roster.unsynced.clear();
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

    /// Completes the round if nobody is missing. Anything that enters or leaves calls this.
    pub(super) fn check_barrier(&mut self, context: &mut Context) {
        if matches!(self.state, State::Preparing(_, None)) && self.roster.all_joined() {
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
        for member_id in self.roster.ids_where(is_late_and_dynamic) {
            self.drop_member(context, &member_id, |terms| {
                CauseKind::JoinMissed(terms.rebalance_timeout)
            });
        }
        if self.roster.joined() == 0 && !self.roster.is_empty() {
            let extension = self.roster.rebalance_timeout().max(MIN_EXTENSION);
            return context.set_timer(self.timer(TimerKind::Join), extension);
        }
        self.complete_round(context);
    }

    /// Removes a member that has run out of time, and notes it if a round was waiting for it.
    pub(super) fn drop_member(
        &mut self,
        context: &mut Context,
        member_id: &StrBytes,
        why: fn(&Terms) -> CauseKind,
    ) -> Option<Cause> {
        let member = self.remove_member(context, member_id, ErrorCode::UnknownMemberId)?;
        let kind = why(&member.terms);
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
        self.protocol = self.roster.vote();
        self.elect_leader();
        if self.roster.is_empty() {
            self.store(context);
            return self.report_end(context, &rebalance, |took| Progress::Empty { took });
        }
        rebalance.joined = Some(context.now);
        self.state = State::Completing(rebalance);
        for (member_id, join) in self.roster.start_generation() {
            let response = Response::Join(self.join_response(&member_id, join.version));
            context.reply_when_stored(&self.id, join.ticket, response);
        }
        self.start_sessions(context);
        context.set_timer(self.timer(TimerKind::Sync), self.roster.rebalance_timeout());
    }

    /// The leader stays if it has joined. Otherwise the first member that has takes over.
    fn elect_leader(&mut self) {
        let incumbent = self.leader.as_ref().and_then(|leader| self.roster.get(leader));
        let mut candidates = incumbent.into_iter().chain(self.roster.members());
        let elected = candidates.find(|member| member.parked_join.is_some());
        self.leader = elected.map(|member| member.id().clone());
    }

    /// Never negative, since that marks a commit from outside the group.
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
        let joiner = last_awaited.as_ref().map(|(member, at)| (member, *at - *began));
        let leader = self.leader.as_ref().and_then(|id| self.roster.get(id));
        let leader =
            leader.zip(*joined).map(|(leader, since)| (&leader.identity, context.now - since));
        let timing = Timing::new(*began, ends, leader.into_iter().chain(joiner));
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
