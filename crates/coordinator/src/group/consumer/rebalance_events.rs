//! This module times each rebalance of a consumer group, and reports its start and its end.

use std::time::Duration;

use clattering_records::Timestamp;

use super::ConsumerGroup;
use crate::group::context::Context;
use crate::record::{MemberAssignment, MemberState};
use crate::{Cause, Event, MemberIdentity, Progress, Timing};

#[derive(Debug)]
pub(super) struct Rebalance {
    cause: Cause,
    began: Timestamp,
    /// The target assignment was computed at this time.
    assigned: Option<Timestamp>,
    /// The last revocation was confirmed at this time.
    revoked: Option<Timestamp>,
    slowest: Option<(MemberIdentity, Duration)>,
}

impl Rebalance {
    pub fn note_target_assignment(&mut self, now: Timestamp) {
        self.assigned.get_or_insert(now);
    }

    pub fn note_step(
        &mut self,
        now: Timestamp,
        member: &MemberIdentity,
        before: &MemberAssignment,
        after: &MemberAssignment,
    ) {
        // A member that awaits partitions is not to blame for the time until they are free.
        let free =
            self.revoked.filter(|_| before.member_state == MemberState::UnreleasedPartitions);
        let wait = now - free.unwrap_or(self.began);
        if self.slowest.as_ref().is_none_or(|(_, longest)| wait > *longest) {
            self.slowest = Some((member.clone(), wait));
        }
        if before.member_state == MemberState::UnrevokedPartitions
            && after.member_state != MemberState::UnrevokedPartitions
        {
            self.revoked = Some(now);
        }
    }

    fn timing(&self, now: Timestamp) -> Timing {
        let ends = [
            ("assign", self.assigned.or(Some(now))),
            ("revoke", self.revoked),
            ("acquire", self.assigned.map(|_| now)),
        ];
        let ends = ends.into_iter().filter_map(|(name, end)| Some((name, end?)));
        Timing::new(self.began, ends, self.slowest.iter().map(|(member, wait)| (member, *wait)))
    }
}

impl ConsumerGroup {
    pub(super) fn begin_rebalance(&mut self, context: &mut Context, cause: Cause) {
        self.report(context, Progress::Began, cause.clone(), Timing::default());
        self.rebalance = Some(Rebalance {
            cause,
            began: context.now,
            assigned: None,
            revoked: None,
            slowest: None,
        });
    }

    pub(super) fn report_if_stable(&mut self, context: &mut Context) {
        let state = self.state(context);
        let (members, is_stable) = (state.members().len(), state.is_stable());
        match members {
            _ if !is_stable => {}
            0 => self.end_rebalance(context, |took| Progress::Empty { took }),
            members => self.end_rebalance(context, |took| Progress::Stable { members, took }),
        }
    }

    pub(super) fn abandon_rebalance(&mut self, context: &mut Context) {
        self.end_rebalance(context, |took| Progress::Abandoned { took });
    }

    fn end_rebalance(&mut self, context: &mut Context, outcome: impl FnOnce(Duration) -> Progress) {
        if let Some(rebalance) = self.rebalance.take() {
            let timing = rebalance.timing(context.now);
            self.report(context, outcome(context.now - rebalance.began), rebalance.cause, timing);
        }
    }

    fn report(&self, context: &mut Context, progress: Progress, cause: Cause, timing: Timing) {
        context.report(Event {
            group_id: self.id.clone(),
            kind: self.kind,
            generation: self.state(context).group_epoch().epoch,
            progress,
            cause,
            dropped: Vec::new(),
            timing,
        });
    }
}
