//! Deals each blow at the moment that is worst for the application.
//!
//! A blow is first armed. It falls at the first fitting request that the broker then sees, while that
//! request waits, so that its timing does not depend on how busy the machine is.

use std::time::Duration;

use clattering_broker::{Activity, Decision, Observation};
use clattering_protocol::{Count, ErrorCode};

use super::broker::DrillBroker;
use super::copies::State;
use super::director::{Armed, Director, Halt, USUAL_PACE};
use super::evidence::{CopyId, EventKind};
use super::observation::{MemberView, Moment};
use super::plan::BlowKind;
use super::story::describe_blow;
use super::workload::Pace;

/// Some blows hurt only a copy that is behind with its work, so even a fast one then gets a backlog.
const FAST_PACE: Pace = Pace::Backlog { work: Duration::from_secs(2), max_rate: 2400 };
/// SIGTERM waits this long for that backlog.
const BACKLOG_TIME: Duration = Duration::from_millis(500);
/// The kill after a commit looks for a commit that is this many records ahead of the work. A copy
/// could finish fewer in the moment before it dies.
const CLEAR_LEAD: usize = 10;
/// That kill settles for any commit after this many commits and this long.
const SEARCH: (u32, Duration) = (3, Duration::from_secs(2));
/// Meanwhile output is accepted this late. Only a copy that commits without a flush does not wait.
const PRODUCE_DELAY: Duration = Duration::from_millis(400);
/// Some applications commit only in a rebalance, so one is forced after this long without a commit.
const COMMIT_PATIENCE: Duration = Duration::from_secs(10);
/// The copies get this long to notice new partitions, before a rebalance makes their leader look.
const METADATA_PATIENCE: Duration = Duration::from_secs(4);

impl Director<'_> {
    /// Deals one blow, and waits until the group has recovered from it.
    pub(super) fn deal(&mut self, kind: BlowKind) -> Result<(), Halt> {
        self.armed = Some(Armed { kind, since: self.now(), commits_seen: 0 });
        if matches!(kind, BlowKind::Leave | BlowKind::KillAfterCommit | BlowKind::KillInRevocation)
        {
            self.workload.pace = FAST_PACE;
        }
        self.copies.wanted += usize::from(kind == BlowKind::KillInRevocation);
        let (mut provoked, mut leaver) = (self.now(), None);
        let cue = kind.cue(self.tracker.is_share_group);
        self.wait(&format!("{cue}, so it could not deal the blow {kind}"), |it| {
            if it.armed.is_none() {
                return true;
            }
            if kind.needs_commit() && it.now() > provoked + COMMIT_PATIENCE {
                provoked = it.now();
                it.force_rebalance();
            } else if kind == BlowKind::KillInRevocation {
                it.provoke_revocation(&mut leaver);
            }
            false
        })?;
        self.workload.pace = USUAL_PACE;
        match kind {
            BlowKind::AddPartitions => self.add_partitions()?,
            BlowKind::RestartBroker => self.broker.restart()?,
            BlowKind::Freeze => {
                self.wait_for_recovery()?;
                for (copy, _) in
                    Vec::from_iter(self.copies.states().filter(|it| it.1 == State::Frozen))
                {
                    self.say(&format!(
                        "copy {copy} wakes up, after others have taken its partitions"
                    ));
                    self.copies.set_state(copy, State::Running);
                    self.tracker.copies.entry(copy).or_default().last_work = self.now();
                }
            }
            _ => {}
        }
        self.wait_for_recovery()
    }

    /// A copy that joins takes nothing from the others if there are too few partitions. An owner then
    /// has to shut down instead. If it dies without a word, it has died while giving them up.
    fn provoke_revocation(&mut self, leaver: &mut Option<CopyId>) {
        match *leaver {
            Some(copy) if matches!(self.copies.state(copy), State::Ended(_)) => {
                self.copies.wanted -= 1;
                self.note_blow(copy, BlowKind::KillInRevocation);
            }
            None if self.is_settled() => {
                let owners = self.tracker.copies.iter_mut().filter(|(copy, view)| {
                    self.copies.state(**copy) == State::Running
                        && view.members.values().any(|it| !it.partitions.is_empty())
                });
                if let Some((copy, view)) = owners.last() {
                    (view.is_revoking, *leaver) = (true, Some(*copy));
                }
                if let Some(copy) = *leaver {
                    self.copies.set_state(copy, State::Leaving(self.now()));
                }
            }
            _ => {}
        }
    }

    /// The new partitions get records before any copy can know of them, as they would in production.
    /// Clients look for new partitions every five minutes, so an error makes them look now.
    fn add_partitions(&mut self) -> Result<(), Halt> {
        let (input, control) = (&self.args.input, &self.broker.control);
        let grown =
            control.add_partitions(&input.topic, input.partitions + self.plan.added_partitions);
        self.broker.block_on(grown).map_err(anyhow::Error::from)?;
        let now = self.now();
        self.workload.feed(&self.broker, &self.tracker, now)?;
        self.stale_copies = self.copies.running().collect();
        let mut provoked = now;
        let what =
            format!("the copies to take {}", Count(self.plan.added_partitions, "new partition"));
        self.wait(&what, |it| {
            if it.now() > provoked + METADATA_PATIENCE && it.is_stable() {
                (provoked, it.stale_copies) = (it.now(), it.copies.running().collect());
                it.force_rebalance();
            }
            !it.has_unowned_partitions()
        })
    }

    fn is_stable(&self) -> bool {
        let group = self.broker.block_on(async { self.broker.control.group(&self.args.group) });
        group.is_some_and(|it| it.view.state.as_str() == "Stable")
    }

    fn force_rebalance(&self) {
        if self.tracker.is_share_group {
            return;
        }
        // This fails only if the group is empty, and the next join then rebalances it.
        let _ =
            self.broker.block_on(async { self.broker.control.force_rebalance(&self.args.group) });
    }

    /// Answers one of the broker's observations. Dropping it lets its request go on.
    pub(super) fn observe(&mut self, observation: Observation) -> anyhow::Result<()> {
        let slot = DrillBroker::slot_of(&observation.listener);
        let Some(copy) = slot.and_then(|slot| self.copies.in_slot(slot)) else { return Ok(()) };
        if !self.tracker.has_seen_a_member()
            && matches!(&observation.activity, Activity::Share { group, .. } if *group == self.args.group)
        {
            self.switch_to_share_group()?;
        }
        let (now, state) = (self.now(), self.copies.state(copy));
        let was_revoking = self.tracker.copies.get(&copy).is_some_and(|view| view.is_revoking);
        let is_leaving = matches!(state, State::Leaving(_));
        let moment = self.tracker.note(now, copy, is_leaving, &observation.activity);
        let armed = self.armed.as_ref().map(|armed| armed.kind);
        let is_target =
            state == State::Running || is_leaving && armed == Some(BlowKind::KillInRevocation);
        match (moment, armed) {
            (Some(Moment::Producing), _) if state == State::Killed => {
                self.record(copy, EventKind::OutputUnsent);
                observation.decide(Decision::Disconnect);
            }
            (Some(Moment::Producing), Some(BlowKind::KillAfterCommit)) => {
                self.delayed.push((now + PRODUCE_DELAY, copy, observation));
            }
            (Some(Moment::Fetching), _) if self.stale_copies.contains(&copy) => {
                self.stale_copies.retain(|it| *it != copy);
                observation.decide(Decision::Refuse(ErrorCode::NotLeaderOrFollower));
            }
            (Some(moment), Some(kind))
                if is_target && self.is_due(kind, copy, &moment, was_revoking)? =>
            {
                let decision = self.strike(kind, copy);
                self.note_blow(copy, kind);
                observation.decide(decision);
            }
            _ => {}
        }
        Ok(())
    }

    fn is_due(
        &mut self,
        kind: BlowKind,
        copy: CopyId,
        moment: &Moment,
        was_revoking: bool,
    ) -> anyhow::Result<bool> {
        use BlowKind::*;
        Ok(match (kind, moment) {
            (Join | Freeze | AddPartitions | RestartBroker, Moment::Fetched)
            | (KillBeforeCommit, Moment::Committing { .. })
            | (
                FailCommit,
                Moment::Committing { ends_transaction: false } | Moment::AddingOffsets,
            )
            | (DropCommitReply, Moment::Committed(_)) => true,
            (Leave, Moment::Fetched) => {
                self.armed.as_ref().is_some_and(|armed| self.now() > armed.since + BACKLOG_TIME)
            }
            (KillInRevocation, Moment::Committed(_) | Moment::EndingRevocation) => was_revoking,
            (KillAfterCommit, Moment::Committed(passed)) => {
                self.read_output()?;
                let lead: usize = passed
                    .iter()
                    .map(|it| self.workload.count_unprocessed(it.0, it.1.clone()))
                    .sum();
                let total: i64 = passed.iter().map(|(_, it)| it.end - it.start).sum();
                let is_ahead = !was_revoking && lead >= CLEAR_LEAD.min(total as usize);
                let has_unsent = self.delayed.iter().any(|it| it.1 == copy);
                let now = self.now();
                let has_searched = self.armed.as_mut().is_some_and(|armed| {
                    armed.commits_seen += 1;
                    armed.commits_seen >= SEARCH.0 && now > armed.since + SEARCH.1
                });
                is_ahead && (self.args.output.is_none() || has_unsent) || has_searched
            }
            _ => false,
        })
    }

    /// Does what must happen while the request waits, and returns the request's fate.
    fn strike(&mut self, kind: BlowKind, copy: CopyId) -> Decision {
        match kind {
            BlowKind::Join => self.copies.wanted += 1,
            BlowKind::Leave => {
                self.copies.wanted = self.args.copies.into();
                self.copies.set_state(copy, State::Leaving(self.now()));
            }
            BlowKind::Freeze => self.copies.set_state(copy, State::Frozen),
            BlowKind::KillAfterCommit | BlowKind::KillBeforeCommit | BlowKind::KillInRevocation => {
                self.copies.wanted -= usize::from(kind == BlowKind::KillInRevocation);
                self.copies.set_state(copy, State::Killed);
                for (.., produce) in Vec::from_iter(self.delayed.extract_if(.., |it| it.1 == copy))
                {
                    produce.decide(Decision::Disconnect);
                    self.record(copy, EventKind::OutputUnsent);
                }
                return Decision::Disconnect;
            }
            // The acknowledgement then fails by itself, because the copy no longer holds the records.
            BlowKind::FailCommit if self.tracker.is_share_group => self.expire_share_members(copy),
            BlowKind::FailCommit => {
                // The member is really removed, so that the error is the truth.
                let (control, group) = (&self.broker.control, &self.args.group);
                for (id, member) in &mut self.tracker.copies.entry(copy).or_default().members {
                    *member = MemberView::default();
                    // This fails for the ids that the copy no longer uses.
                    let _ = self.broker.block_on(async { control.evict(group, id) });
                }
                return Decision::Refuse(ErrorCode::UnknownMemberId);
            }
            BlowKind::DropCommitReply => return Decision::Disconnect,
            BlowKind::AddPartitions | BlowKind::RestartBroker => {}
        }
        Decision::Proceed
    }

    fn note_blow(&mut self, copy: CopyId, kind: BlowKind) {
        self.armed = None;
        self.record(copy, EventKind::Blow(kind));
        let number = self.plan.blows.iter().take_while(|it| **it != kind).count() + 1;
        let words = describe_blow(kind, copy, self.tracker.is_share_group);
        self.say(&format!("[{number}/{}] {words}", self.plan.blows.len()));
    }
}
