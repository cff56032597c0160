//! Turns the queued writes of a shard's partitions into Raft entries, for one epoch.
//!
//! An entry takes all that has been queued since the one before, so the writes of many partitions
//! share a sync. Between near nodes one entry is in flight at a time, because a second would only
//! wait for the sync of the first. Between distant nodes several are, so that a write does not wait
//! for the round trip of another.
//!
//! Each write got its offsets on top of the write before it, so no entry may commit without all
//! those before it. Therefore all entries go into the log of one Raft term, an entry is proposed only
//! once Raft has accepted the one before, and any failure ends the epoch.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Partition, ReplicatedWrite};
use clattering_records::{LeaderEpoch, TopicId};
use openraft::async_runtime::WatchReceiver;
use openraft::impls::ProgressResponder;
use openraft::raft::ClientWriteResult;
use openraft::type_config::alias::CommittedLeaderIdOf;
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::error::Error;
use crate::format::{Command, PartitionId, Proposal, RaftTypes, batch_bytes};
use crate::shard::{Raft, Shard, has_responded, matched};

/// An entry takes no further partition once it has this much.
const ENTRY_BYTES: usize = 4 << 20;
const MAX_ENTRIES_IN_FLIGHT: usize = 16;
const MAX_BYTES_IN_FLIGHT: usize = 16 << 20;
/// Nodes count as distant from this round trip on.
const DISTANT: Duration = Duration::from_millis(2);
/// Between distant nodes, a write waits for its entry for at most this fraction of a round trip.
const ENTRIES_PER_ROUND_TRIP: u32 = 8;
/// The entries in flight have at most this many writes that need syncs of their own, such as a
/// partition's first write. The shard's other writes wait for those syncs.
const MAX_SLOW_WRITES: usize = 4;
/// The followers can commit entries without the leader's disk. The leader holds such entries in
/// memory, so it waits for its disk once they take this much.
const MAX_UNWRITTEN_BYTES: usize = 32 << 20;
/// This is half of the time that clients allow for a request.
const PROPOSAL_DEADLINE: Duration = Duration::from_secs(15);

pub(crate) struct Proposer<'a> {
    shard: &'a Shard,
    raft: &'a Raft,
    epoch: i32,
    term: u64,
    in_flight: VecDeque<InFlight>,
}

/// An entry that has been proposed, and is not known to be applied.
struct InFlight {
    outcome: oneshot::Receiver<ClientWriteResult<RaftTypes>>,
    proposed_at: Instant,
    contents: Contents,
}

#[derive(Default)]
struct Contents {
    partitions: Vec<Arc<Partition>>,
    /// This has the topic of each write that needs syncs of its own.
    slow_topics: Vec<TopicId>,
    bytes: usize,
}

impl<'a> Proposer<'a> {
    /// `epoch` has begun in Raft's `term`.
    pub fn new(shard: &'a Shard, raft: &'a Raft, epoch: i32, term: u64) -> Self {
        Self { shard, raft, epoch, term, in_flight: VecDeque::new() }
    }

    /// Proposes an entry if it can, and otherwise waits for the oldest entry or for a chance to
    /// propose. Returns false if no write is queued or in flight. After a failure, the epoch must end.
    pub async fn step(&mut self) -> Result<bool, Error> {
        let (shard, next) = (self.shard, self.next_proposal_time());
        let is_due = next.is_some_and(|at| at <= Instant::now());
        if is_due && self.propose_queued().await? {
            return Ok(true);
        }
        let Some(oldest) = self.in_flight.front_mut() else { return Ok(false) };
        let chance = async {
            match next {
                Some(_) if is_due => shard.wake_leader.notified().await,
                Some(at) => sleep_until(at).await,
                None => pending().await,
            }
        };
        let since = oldest.proposed_at;
        let event = async {
            tokio::select! {
                biased;
                outcome = &mut oldest.outcome => Some(outcome),
                () = chance => None,
            }
        };
        if let Some(outcome) = while_leading(shard, self.raft, since, event).await? {
            self.check(outcome.map_err(|_| Error::ShardStopped)?)?;
            self.in_flight.pop_front();
        }
        Ok(true)
    }

    fn check(&self, outcome: ClientWriteResult<RaftTypes>) -> Result<(), Error> {
        let applied_in = outcome.map_err(Error::other)?.data;
        if applied_in == self.epoch { Ok(()) } else { Err(Error::LaterEpoch) }
    }

    /// Returns `None` if the next entry has to wait until the oldest is applied.
    fn next_proposal_time(&self) -> Option<Instant> {
        let Some(newest) = self.in_flight.back() else { return Some(Instant::now()) };
        let bytes: usize = self.in_flight.iter().map(|it| it.contents.bytes).sum();
        let has_room = self.in_flight.len() < MAX_ENTRIES_IN_FLIGHT && bytes < MAX_BYTES_IN_FLIGHT;
        let round_trip =
            self.shard.round_trips.to_majority(self.shard.raft_id, self.raft.voter_ids());
        (has_room && round_trip >= DISTANT)
            .then(|| newest.proposed_at + round_trip / ENTRIES_PER_ROUND_TRIP)
    }

    /// Proposes the writes that are queued, and returns whether there were any.
    async fn propose_queued(&mut self) -> Result<bool, Error> {
        let (shard, raft) = (self.shard, self.raft);
        if shard.scheduled.lock().is_empty() {
            return Ok(false);
        }
        let wal = shard.wal.read().clone().filter(|it| it.unwritten_bytes() > MAX_UNWRITTEN_BYTES);
        if let Some(wal) = wal {
            while_leading(shard, raft, Instant::now(), wal.flush()).await??;
        }
        self.confirm_newest().await?;
        let metadata_log = shard.broker()?.metadata_log;
        let (contents, writes, stale) = self.take_writes();
        let has_writes = !writes.is_empty();
        if has_writes {
            let proposal =
                Command::append(self.epoch, metadata_log.view().high_watermark.0, &writes);
            drop(writes);
            let (responder, outcome) = ProgressResponder::complete_only();
            self.in_flight.push_back(InFlight { outcome, proposed_at: Instant::now(), contents });
            let leader = CommittedLeaderIdOf::<RaftTypes>::new(self.term);
            raft.write(proposal).with_leader(leader).responder(responder).await?;
        }
        resign(shard, stale, Some(LeaderEpoch(self.epoch))).await;
        Ok(has_writes)
    }

    /// Fails if Raft has refused the newest entry. It does so while the lease has lapsed, and might
    /// accept the next entry a moment later.
    async fn confirm_newest(&mut self) -> Result<(), Error> {
        let Some(newest) = self.in_flight.back_mut() else { return Ok(()) };
        // Raft handles its calls in order, so it has reported a refusal by the time it answers this.
        let handled = self.raft.with_raft_state(|_| ());
        while_leading(self.shard, self.raft, newest.proposed_at, handled).await??;
        match newest.outcome.try_recv() {
            // Entries are applied in order.
            Ok(outcome) => self.check(outcome).map(|()| self.in_flight.clear()),
            Err(TryRecvError::Empty) => Ok(()),
            Err(TryRecvError::Closed) => Err(Error::ShardStopped),
        }
    }

    /// Takes at most one write from each scheduled partition. It also returns the partitions that had
    /// no write of this epoch.
    fn take_writes(&self) -> (Contents, Vec<(PartitionId, ReplicatedWrite)>, Vec<Arc<Partition>>) {
        let (shard, mut contents) = (self.shard, Contents::default());
        let (mut writes, mut slow_writes) = (Vec::new(), Vec::new());
        let (mut stale, mut deferred) = (Vec::new(), Vec::new());
        let next = || shard.scheduled.lock().pop_front();
        while contents.bytes < ENTRY_BYTES
            && let Some(partition) = next()
        {
            let (is_slow, topic) = (partition.next_write_needs_syncs(), partition.id().0);
            if is_slow && !self.has_room_for_slow_write(&contents, topic) {
                deferred.push(partition);
            } else if let Some(write) = partition.propose(shard.number, LeaderEpoch(self.epoch)) {
                contents.bytes += batch_bytes(&write);
                contents.slow_topics.extend(is_slow.then_some(topic));
                let writes = if is_slow { &mut slow_writes } else { &mut writes };
                writes.push((PartitionId::of(&partition), write));
                contents.partitions.push(partition);
            } else if self.has_in_flight(&partition) {
                // Its leader epoch has changed within the shard's epoch. Its writes must not be rolled
                // back while one of them may still commit.
                deferred.push(partition);
            } else {
                stale.push(partition);
            }
        }
        deferred.into_iter().rev().for_each(|it| shard.scheduled.lock().push_front(it));
        for partition in contents.partitions.iter().filter(|it| it.has_more_to_propose()) {
            shard.scheduled.lock().push_back(partition.clone());
        }
        // Each write is acknowledged as soon as it is applied, so the slow ones go last.
        writes.append(&mut slow_writes);
        (contents, writes, stale)
    }

    fn has_in_flight(&self, partition: &Arc<Partition>) -> bool {
        let mut all = self.in_flight.iter().flat_map(|it| &it.contents.partitions);
        all.any(|it| Arc::ptr_eq(it, partition))
    }

    /// One topic must leave room for the slow writes of other topics.
    fn has_room_for_slow_write(&self, next: &Contents, topic: TopicId) -> bool {
        let entries = self.in_flight.iter().map(|it| &it.contents).chain([next]);
        let topics = entries.flat_map(|it| &it.slow_topics);
        topics.clone().count() < MAX_SLOW_WRITES
            && topics.filter(|it| **it == topic).count() < MAX_SLOW_WRITES - 1
    }
}

/// The writes in flight are now in doubt. They fail with the other queued writes, once the epoch has
/// ended.
impl Drop for Proposer<'_> {
    fn drop(&mut self) {
        let partitions = self.in_flight.iter().flat_map(|it| &it.contents.partitions);
        partitions.for_each(|partition| partition.schedule_again());
    }
}

/// Returns the epoch in which the proposal was applied. After a failure, it may yet be applied.
pub(crate) async fn propose(shard: &Shard, raft: &Raft, proposal: Proposal) -> Result<i32, Error> {
    Ok(while_leading(shard, raft, Instant::now(), raft.client_write(proposal)).await??.data)
}

/// Waits for a part of a proposal that began at `since`, unless the lease or the proposal's time
/// runs out.
async fn while_leading<F: Future>(
    shard: &Shard,
    raft: &Raft,
    since: Instant,
    part: F,
) -> Result<F::Output, Error> {
    let lease_expiry = async {
        loop {
            sleep(shard.lease / 4).await;
            if !shard.has_lease(&raft.metrics().borrow_watched()) {
                break;
            }
        }
    };
    tokio::select! {
        biased;
        output = part => Ok(output),
        expired = timeout_at(since + PROPOSAL_DEADLINE, lease_expiry) => {
            if expired.is_err() {
                step_down(shard, raft).await;
            }
            Err(Error::ProposalTimedOut)
        }
    }
}

/// Hands the shard to the follower with the longest log. This is for a leader that a majority
/// follows but that gets nothing done, as when its disk hangs.
async fn step_down(shard: &Shard, raft: &Raft) {
    let metrics = raft.metrics().borrow_watched().clone();
    let responsive =
        raft.voter_ids().filter(|&id| id != metrics.id && has_responded(&metrics, id, shard.lease));
    if let Some(successor) = responsive.max_by_key(|&id| matched(&metrics, id)) {
        tracing::warn!(
            "giving up shard {}, where a write has taken {PROPOSAL_DEADLINE:?}",
            shard.number
        );
        shard.set_own_epoch(None);
        // This fails only if Raft has stopped, and then this node no longer leads anyway.
        let _ = raft.trigger().transfer_leader(successor).await;
    }
}

/// Fails the queued writes of `partitions`, except those that were accepted in the `current` epoch.
pub(crate) async fn resign(
    shard: &Shard,
    partitions: Vec<Arc<Partition>>,
    current: Option<LeaderEpoch>,
) {
    if !partitions.is_empty() {
        let number = shard.number;
        let resign = move || {
            partitions.iter().for_each(|partition| partition.resign(number, current));
        };
        // The partitions may have moved to a shard that still runs, so this is done even after a stop.
        let _ = shard.disk.work.spawn_blocking(resign).await;
    }
}
