//! Timing and reporting the way of a group to its epoch.

use std::time::Duration;

use clattering_records::Timestamp;

use super::ConsumerGroup;
use crate::context::Context;
use crate::record::{Holding, Phase};
use crate::{Cause, Event, GroupKind, MemberIdentity, Progress, Timing};

#[derive(Debug)]
pub(super) struct Rebalance {
    cause: Cause,
    began: Timestamp,
    /// When the targets were computed.
    assigned: Option<Timestamp>,
    /// When the last loss of a partition was confirmed.
    revoked: Option<Timestamp>,
    slowest: Option<(MemberIdentity, Duration)>,
}

impl Rebalance {
    pub fn note_targets(&mut self, now: Timestamp) {
        self.assigned.get_or_insert(now);
    }

    pub fn note_step(
        &mut self,
        now: Timestamp,
        member: &MemberIdentity,
        before: &Holding,
        after: &Holding,
    ) {
        // A member that awaits partitions is not to blame for the time until they are free.
        let free = self.revoked.filter(|_| before.phase == Phase::Waiting);
        let wait = now - free.unwrap_or(self.began);
        if self.slowest.as_ref().is_none_or(|(_, longest)| wait > *longest) {
            self.slowest = Some((member.clone(), wait));
        }
        if before.phase == Phase::Revoking && after.phase != Phase::Revoking {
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

    pub(super) fn report_if_settled(&mut self, context: &mut Context) {
        let state = self.state(context);
        let (members, is_settled) = (state.members().len(), state.is_settled());
        match members {
            _ if !is_settled => {}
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
            kind: GroupKind::Consumer,
            generation: self.state(context).group_epoch().epoch,
            progress,
            cause,
            dropped: Vec::new(),
            timing,
        });
    }
}
