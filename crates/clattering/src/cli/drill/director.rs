//! Runs a drill from its start to its end, on one thread.
//!
//! Whenever the director waits, it answers the broker's observations and does its chores: it feeds the
//! input, reads the output, restarts copies, and ends the sessions and transactions of dead copies.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clattering_broker::{GroupReport, Observation};
use clattering_protocol::{Count, Quoted};

use super::DrillArgs;
use super::broker::DrillBroker;
use super::copies::{Copies, State};
use super::evidence::{CopyId, Event, EventKind, Evidence, Exit, Stream};
use super::observation::{MemberView, Tracker};
use super::plan::{BlowKind, Plan};
use super::workload::{Pace, Workload};
use crate::cli::platform::stop_flag;

pub(super) const USUAL_PACE: Pace =
    Pace::Backlog { work: Duration::from_millis(500), max_rate: 60 };
const CHORE_INTERVAL: Duration = Duration::from_millis(100);
/// Copies that hold records which a commit has passed get this long after the last sign of work.
const QUIET_TIME: Duration = Duration::from_secs(2);
/// This stands for `max.poll.interval.ms` and a liveness probe, which would take minutes.
const HANG_TIME: Duration = Duration::from_secs(20);
const MAX_EXITS: usize = 100;

/// Why a drill ends early.
#[derive(Debug, thiserror::Error)]
pub(super) enum Halt {
    #[error("the drill was interrupted")]
    Interrupted,
    #[error("the application never started: it exited with code {0} before it joined the group")]
    NeverStarted(i32),
    #[error("the application never joined the group {} within {seconds} s{hint}", Quoted(group))]
    NeverJoined { group: String, seconds: u64, hint: String },
    #[error("--skip leaves no blow that applies to a share group")]
    NoBlow,
    #[error("the application has exited {MAX_EXITS} times")]
    CrashLoop,
    #[error("the drill waited {0} s in vain for {1}")]
    TimedOut(u64, String),
    #[error("the drill could not go on: {0:#}")]
    Failed(#[from] anyhow::Error),
}

/// A blow that waits for its moment.
pub(super) struct Armed {
    pub kind: BlowKind,
    pub since: Duration,
    pub commits_seen: u32,
}

/// The copies come before the broker, so that they are dropped first.
pub(super) struct Director<'a> {
    pub args: &'a DrillArgs,
    pub plan: &'a mut Plan,
    pub copies: Copies<'a>,
    pub broker: DrillBroker,
    pub workload: Workload<'a>,
    pub tracker: Tracker<'a>,
    pub armed: Option<Armed>,
    /// These produce requests are being delayed, each until its time.
    pub delayed: Vec<(Duration, CopyId, Observation)>,
    /// The next fetch of each of these copies gets an error that makes it refresh its metadata.
    pub stale_copies: Vec<CopyId>,
    exits: Vec<Exit>,
    /// This is the consumer group as of the last chores.
    group: Option<GroupReport>,
    is_output_held_back: bool,
    started: Instant,
    next_chores: Duration,
    stop: Arc<AtomicBool>,
}

impl<'a> Director<'a> {
    pub fn start(args: &'a DrillArgs, plan: &'a mut Plan) -> anyhow::Result<Self> {
        let (stop, broker) = (stop_flag()?, DrillBroker::start(args)?);
        Ok(Self {
            args,
            plan,
            copies: Copies::new(args, broker.addresses.clone()),
            broker,
            workload: Workload::new(args),
            tracker: Tracker::new(args),
            armed: None,
            delayed: Vec::new(),
            stale_copies: Vec::new(),
            exits: Vec::new(),
            group: None,
            is_output_held_back: false,
            started: Instant::now(),
            next_chores: Duration::ZERO,
            stop,
        })
    }

    pub fn run(mut self) -> Evidence {
        let dealt = self.warm_up().and_then(|()| self.deal_all());
        self.armed = None;
        // Even if a blow could not be dealt, those before it may have lost records.
        let can_finish =
            matches!(dealt, Ok(()) | Err(Halt::TimedOut(..))) && self.workload.processed > 0;
        let finished = can_finish.then(|| self.finish());
        let was_cut_short = !matches!(finished, Some(Ok(())));
        let trouble = dealt.err().or(finished.and_then(Result::err));
        let witness = self.exits.last().map(|exit| exit.copy).or(self.copies.running().next());
        let witness = witness.filter(|_| !matches!(trouble, None | Some(Halt::Interrupted)));
        for exit in &mut self.exits {
            exit.last_output = self.copies.last_output(exit.copy);
        }
        Evidence {
            duration: self.now(),
            last_output: witness.map(|copy| self.copies.last_output(copy)).unwrap_or_default(),
            records: self.workload.records,
            events: self.tracker.events,
            committed: self.tracker.committed,
            uses_transactions: self.tracker.uses_transactions,
            is_share_group: self.tracker.is_share_group,
            exits: self.exits,
            trouble: trouble.map(|halt| halt.to_string()),
            was_cut_short,
        }
    }

    fn warm_up(&mut self) -> Result<(), Halt> {
        let (copies, blows) = (self.args.copies, Count(self.plan.blows.len(), "blow"));
        let copies = format!("{copies} {}", if copies == 1 { "copy" } else { "copies" });
        self.say(&format!("starting {copies} for {blows}, with --seed {}", self.plan.seed));
        self.workload.pace = USUAL_PACE;
        match self.wait("a member", |it| it.tracker.has_seen_a_member()) {
            Err(Halt::TimedOut(seconds, _)) => {
                let other = self.tracker.other_group.as_deref();
                let hint =
                    other.map(|it| format!(", but it joined {}", Quoted(it))).unwrap_or_default();
                Err(Halt::NeverJoined { group: self.args.group.clone(), seconds, hint })
            }
            outcome => outcome.and_then(|()| self.wait_for_recovery()),
        }
    }

    fn deal_all(&mut self) -> Result<(), Halt> {
        if self.plan.blows.is_empty() {
            return Err(Halt::NoBlow);
        }
        self.plan.blows.clone().into_iter().try_for_each(|kind| self.deal(kind))
    }

    /// Lets the copies finish every record that they still can, stops them, and reads the rest.
    fn finish(&mut self) -> Result<(), Halt> {
        self.say("waiting for the last records");
        self.workload.pace = Pace::Draining;
        let is_drained = |it: &Self| {
            it.workload.processed == it.workload.records.len()
                || !it.workload.has_pending(&it.tracker.committed)
                    && it.now() > it.workload.last_processed + QUIET_TIME
        };
        // A slow application may take any time over its backlog, as long as it makes progress.
        while !is_drained(self) {
            let before = self.workload.processed;
            self.wait("the last records to be processed or committed", |it| {
                it.workload.processed > before || is_drained(it)
            })?;
        }
        // A copy that still holds records gets the chance to finish them as it shuts down.
        let is_done = self.workload.processed == self.workload.records.len();
        let state = if is_done { State::Killed } else { State::Leaving(self.now()) };
        (self.workload.pace, self.copies.wanted) = (Pace::Stopped, 0);
        for (copy, before) in Vec::from_iter(self.copies.states()) {
            match before {
                State::Running => self.copies.set_state(copy, state),
                State::Frozen => self.copies.set_state(copy, State::Killed),
                _ => {}
            }
        }
        self.wait("the copies to shut down", |it| it.copies.have_ended())?;
        self.read_output()?;
        self.wait("the last transactions to end", |it| !it.is_output_held_back)?;
        self.read_output()?;
        if self.tracker.is_share_group {
            return Ok(self.read_start_offsets()?);
        }
        // The broker has the last word on the offsets, since an application can also move them as an
        // administrator.
        let commits = self.group.iter().flat_map(|group| &group.view.commits);
        let commits = commits.filter(|(key, _)| *key.0 == *self.args.input.topic);
        self.tracker.committed = commits.map(|(key, commit)| (key.1, commit.offset.0)).collect();
        Ok(())
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn say(&self, text: &str) {
        // With standard error closed, there is nobody to tell.
        let _ = writeln!(io::stderr(), "{:5.1} s  {text}", self.now().as_secs_f64());
    }

    pub fn record(&mut self, copy: CopyId, kind: EventKind) {
        self.tracker.events.push(Event { at: self.now(), copy, kind });
    }

    /// Keeps the drill going until `is_done`, which is asked after each round of chores.
    pub fn wait(
        &mut self,
        what: &str,
        mut is_done: impl FnMut(&mut Self) -> bool,
    ) -> Result<(), Halt> {
        let deadline = self.now() + Duration::from_secs(self.args.timeout_seconds);
        loop {
            while let Some(left) = self.next_chores.checked_sub(self.now())
                && let Ok(observation) = self.broker.observations.recv_timeout(left)
            {
                self.observe(observation)?;
            }
            self.do_chores()?;
            self.next_chores = self.now() + CHORE_INTERVAL;
            if is_done(self) {
                return Ok(());
            }
            if self.now() > deadline {
                return Err(Halt::TimedOut(self.args.timeout_seconds, what.to_owned()));
            }
        }
    }

    /// Waits until the group has settled, and has then processed a record.
    pub fn wait_for_recovery(&mut self) -> Result<(), Halt> {
        let topic = Quoted(&self.args.input.topic);
        let what = format!("every copy to join and every partition of {topic} to be read");
        self.wait(&what, |it| it.is_settled())?;
        let what = match &self.args.output {
            Some(topic) => format!("a record's id in the committed records of {}", Quoted(topic)),
            None => "a record's id on a copy's standard output".to_owned(),
        };
        let before = self.workload.processed;
        self.wait(&what, |it| it.workload.processed > before)
    }

    pub fn has_unowned_partitions(&self) -> bool {
        if self.tracker.is_share_group {
            return self.has_unassigned_share_partitions();
        }
        let Some(group) = &self.group else { return true };
        let mut input = group.partitions.iter().filter(|it| *it.0.0 == *self.args.input.topic);
        input.any(|(_, partition)| partition.owner.is_none())
    }

    /// Says whether the group's members are just the running copies, and all of them are fetching.
    pub fn is_settled(&self) -> bool {
        if self.tracker.is_share_group {
            return self.is_share_group_settled();
        }
        let Some(group) = &self.group else { return false };
        let members_of = |copy: CopyId| {
            let view = self.tracker.copies.get(&copy);
            let ids = group.view.members.iter().map(|it| it.identity.member_id.as_str());
            Vec::from_iter(ids.filter_map(|id| view?.members.get(id)))
        };
        let members = Vec::from_iter(self.copies.running().map(members_of));
        let frozen = self.copies.states().filter(|it| it.1 == State::Frozen).count();
        group.is_settled()
            && !self.has_unowned_partitions()
            && members.len() + frozen >= self.copies.wanted
            && members.iter().all(|it| !it.is_empty() && it.iter().all(|it| it.unread.is_empty()))
            && members.iter().map(Vec::len).sum::<usize>() == group.view.members.len()
    }

    pub fn read_output(&mut self) -> anyhow::Result<()> {
        let now = self.now();
        for (copy, id) in self.copies.printed_ids.try_iter() {
            self.tracker.copies.entry(copy).or_default().last_work = now;
            if self.args.output.is_none() {
                self.workload.note_sighting(id, Stream::Stdout(copy), now);
            }
        }
        self.is_output_held_back = self.workload.read_output(&self.broker, now)?;
        Ok(())
    }

    fn do_chores(&mut self) -> Result<(), Halt> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(Halt::Interrupted);
        }
        let now = self.now();
        self.delayed.retain(|(until, ..)| now < *until);
        self.reap()?;
        self.kill_hung_copy();
        self.expire_dead_copies();
        if self.tracker.is_share_group {
            self.read_start_offsets()?;
        }
        self.copies.replenish(now)?;
        self.read_output()?;
        Ok(self.workload.feed(&self.broker, &self.tracker, now)?)
    }

    fn reap(&mut self) -> Result<(), Halt> {
        for (copy, code) in self.copies.reap(self.now())? {
            self.record(copy, EventKind::Ended);
            if let Some(code) = code {
                self.say(&format!("copy {copy} exited by itself, with code {code}"));
                self.exits.push(Exit {
                    copy,
                    at: self.now(),
                    code: Some(code),
                    last_output: Vec::new(),
                });
            }
        }
        match self.exits.first().and_then(|exit| exit.code) {
            Some(code)
                if self.exits.len() > self.args.copies.into()
                    && !self.tracker.has_seen_a_member() =>
            {
                // The first exit is the one whose output has surely been read by now.

                self.exits.truncate(1);
                Err(Halt::NeverStarted(code))
            }
            _ if self.exits.len() >= MAX_EXITS => Err(Halt::CrashLoop),
            _ => Ok(()),
        }
    }

    /// Kills the copy that has done nothing for longest about its records or its new assignment. The
    /// others may only have been waiting for it, so their time starts again.
    fn kill_hung_copy(&mut self) {
        let now = self.now();
        for view in self.tracker.copies.values_mut() {
            if !self
                .group
                .as_ref()
                .is_some_and(|group| view.is_behind(group, &self.args.input.topic))
            {
                view.last_in_step = now;
            }
        }
        let busy = self.copies.running().filter_map(|copy| {
            let view = self.tracker.copies.get(&copy)?;
            let mut partitions = view.members.values().flat_map(|it| &it.partitions);
            let has_work =
                partitions.any(|it| self.workload.is_pending(*it, &self.tracker.committed));
            let last_work = if has_work { view.last_work } else { now };
            Some((last_work.min(view.last_in_step), copy))
        });
        let hung = busy.min().filter(|it| now > it.0 + HANG_TIME && self.workload.processed > 0);
        let Some((_, copy)) = hung else { return };
        self.say(&format!("copy {copy} has hung for {HANG_TIME:?}, and is killed"));
        self.copies.set_state(copy, State::Killed);
        self.exits.push(Exit { copy, at: now, code: None, last_output: Vec::new() });
        for view in self.tracker.copies.values_mut() {
            (view.last_work, view.last_in_step) = (now, now);
        }
    }

    /// Does at once what the session timeout and the transaction timeout would do to a silent copy.
    fn expire_dead_copies(&mut self) {
        let (control, group) = (&self.broker.control, &self.args.group);
        let is_share_group = self.tracker.is_share_group;
        let before =
            self.broker.block_on(async { control.group(group) }).filter(|_| !is_share_group);
        let mut silent = Vec::new();
        for (copy, view) in &mut self.tracker.copies {
            if matches!(self.copies.state(*copy), State::Running | State::Leaving(_)) {
                continue;
            }
            // Each of these calls fails only if the member or the transaction is ending already.
            for id in std::mem::take(&mut view.transactions).keys() {
                let _ = self.broker.block_on(control.fence_producer(id));
            }
            view.is_revoking = false;
            silent.extend(is_share_group.then_some(*copy));
            for member in before.iter().flat_map(|it| &it.view.members) {
                let id = member.identity.member_id.as_str();
                if let Some(known) = view.members.get_mut(id) {
                    *known = MemberView::default();
                    let _ = self.broker.block_on(async { control.evict(group, id) });
                }
            }
        }
        self.group = before;
        silent.into_iter().for_each(|copy| self.expire_share_members(copy));
    }
}
