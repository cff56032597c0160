//! A coordinator is one state machine and its log.
//!
//! Requests run on their connection's task, under the coordinator's lock. The coordinator's own task fires
//! timers and watches the writes. A reply is held until the records that it wrote or shows are
//! durable. If one is lost, the state machine is ahead of its log, so it is loaded anew.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::{BatchNumber, ClockOffset, EncodedRecord, Reply, Ticket};
use clattering_log::Partition;
use clattering_metadata::Image;
use clattering_records::{LeaderEpoch, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::pending::{PendingReply, WriteStatus};
use super::{Driver, StateMachine};
use crate::runtime::blocking;
use crate::storage::HostedPartition;
use crate::storage::state_log::StateLog;

/// Two loads are at least this far apart, so that a full disk does not keep the broker busy.
const RELOAD_PAUSE: Duration = Duration::from_secs(1);
/// A load can fail for a passing reason, such as a lack of file descriptors.
const FAILED_LOAD_PAUSE: Duration = Duration::from_secs(10);

pub(crate) struct Coordinator<M: StateMachine> {
    driver: Arc<Driver<M>>,
    pub index: i32,
    pub partition: Arc<Partition>,
    /// This node leads the partition in this epoch.
    pub epoch: LeaderEpoch,
    state: Mutex<State<M>>,
    /// Tells the coordinator's task of an earlier deadline, or of a write to watch.
    changed: Notify,
    retired: CancellationToken,
}

struct State<M: StateMachine> {
    machine: M,
    /// This counts the state machines that have been unloaded, so that a handle can tell if its own
    /// has.
    unloads: u64,
    log: StateLog,
    unanswered: HashMap<Ticket, oneshot::Sender<(M::Response, WriteStatus)>>,
    next_ticket: u64,
    /// These batches are not known to be durable yet. The oldest comes first.
    writes: VecDeque<(BatchNumber, WriteStatus)>,
    /// This is the last batch that no reply waits for, unless it is known to be durable.
    unawaited: Option<WriteStatus>,
    /// The coordinator's task will wake by itself at this time.
    wake_at: Option<Timestamp>,
    /// The batches that wait to share a sync must be written by this time.
    flush_at: Option<Timestamp>,
}

/// A handle leads back to the state machine that an event came from.
pub(crate) struct CoordinatorHandle<M: StateMachine> {
    coordinator: Arc<Coordinator<M>>,
    number: u64,
}

impl<M: StateMachine> CoordinatorHandle<M> {
    pub(crate) fn epoch(&self) -> LeaderEpoch {
        self.coordinator.epoch
    }

    pub(crate) fn index(&self) -> i32 {
        self.coordinator.index
    }

    /// Does nothing if the coordinator has been loaded anew since.
    pub(crate) fn operate<T>(&self, act: impl FnOnce(&mut M, Timestamp) -> T) -> Option<T> {
        self.coordinator.change(|state, now, _| {
            (state.unloads == self.number).then(|| act(&mut state.machine, now))
        })
    }
}

impl<M: StateMachine> Coordinator<M> {
    /// Loads the coordinator and starts its task. This call blocks.
    pub(super) fn start(
        driver: &Arc<Driver<M>>,
        index: i32,
        partition: &HostedPartition,
    ) -> Arc<Self> {
        let state = State {
            machine: M::new(driver),
            unloads: 0,
            log: StateLog::new(partition.log.clone(), partition.leadership.epoch),
            unanswered: HashMap::new(),
            next_ticket: 0,
            writes: VecDeque::new(),
            unawaited: None,
            wake_at: None,
            flush_at: None,
        };
        let coordinator = Arc::new(Self {
            driver: driver.clone(),
            index,
            partition: partition.log.clone(),
            epoch: partition.leadership.epoch,
            state: Mutex::new(state),
            changed: Notify::new(),
            retired: CancellationToken::new(),
        });
        let loaded = coordinator.load();
        let task = coordinator.clone().run(loaded);
        driver
            .env
            .tasks
            .spawn_background(coordinator.retired.clone().run_until_cancelled_owned(task));
        coordinator
    }

    pub(crate) fn is_led(&self) -> bool {
        self.partition.is_led_in(self.epoch)
    }

    /// Lets `handle` give the coordinator a request under a new ticket, or else answer it itself.
    pub(crate) fn submit(
        self: &Arc<Self>,
        handle: impl FnOnce(&mut M, Timestamp, &Image, Ticket) -> Option<M::Response>,
    ) -> PendingReply<M::Response> {
        let act = |state: &mut State<M>, now, image: &Image| {
            let ticket = Ticket(state.next_ticket);
            state.next_ticket += 1;
            handle(&mut state.machine, now, image, ticket).ok_or(ticket)
        };
        self.change_and_claim(act, |answered, state, replies| {
            answered.map_or_else(|ticket| state.claim_reply(ticket, replies), PendingReply::ready)
        })
    }

    pub(crate) fn operate<T>(
        self: &Arc<Self>,
        act: impl FnOnce(&mut M, Timestamp, &Image) -> T,
    ) -> T {
        self.change(|state, now, image| act(&mut state.machine, now, image))
    }

    /// Appends the records that `take` returns, as a batch that no reply waits for. Returns the last
    /// such write.
    pub(crate) fn append_unawaited(
        &self,
        take: impl FnOnce(&mut M) -> Vec<EncodedRecord>,
    ) -> WriteStatus {
        let mut state = self.state.lock();
        let records = take(&mut state.machine);
        if !records.is_empty() {
            let records = records.into_iter().map(|record| (record.key, record.value));
            let (topics, wall) = (self.driver.catalog.topics(), self.driver.env.clock.wall());
            let write = (topics.named(M::TOPIC))
                .and_then(|topic| state.log.append(wall, topic.roll(), records, None).ok());
            state.flush();
            state.unawaited = Some(write.map_or(WriteStatus::Rejected, WriteStatus::Submitted));
            self.changed.notify_one();
        }
        state.unawaited.clone().unwrap_or(WriteStatus::Durable)
    }

    pub(super) fn retire(self: &Arc<Self>) {
        self.retired.cancel();
        self.unload();
    }

    fn unload(self: &Arc<Self>) {
        self.change(|state, _, _| {
            state.machine.unload();
            state.unloads += 1;
        });
    }

    /// Lets the state machine act, and carries out what it asks for.
    fn change<T>(self: &Arc<Self>, act: impl FnOnce(&mut State<M>, Timestamp, &Image) -> T) -> T {
        self.change_and_claim(act, |outcome, _, _| outcome)
    }

    /// Works like [`change`](Self::change), but `claim` may take one of the replies before they are sent.
    fn change_and_claim<T, U>(
        self: &Arc<Self>,
        act: impl FnOnce(&mut State<M>, Timestamp, &Image) -> T,
        claim: impl FnOnce(T, &mut State<M>, &mut Vec<Reply<M::Response>>) -> U,
    ) -> U {
        let mut state = self.state.lock();
        // These are read under the lock, so that neither the time nor the topics ever go back.
        let topics = self.driver.catalog.topics();
        let (now, wall) = (self.driver.env.clock.monotonic(), self.driver.env.clock.wall());
        state.machine.set_clock_offset(ClockOffset::between(now, wall));
        let outcome = act(&mut state, now, &topics.image);
        let mut output = state.machine.drain(now, &topics.image);
        let mut needs_task = false;
        if let Some(batch) = output.batch {
            let records = output.records.into_iter().map(|record| (record.key, record.value));
            let write = topics.named(M::TOPIC).and_then(|topic| {
                state.log.append(wall, topic.roll(), records, output.transaction).ok()
            });
            // While the broker stops, the coordinator's task is no longer there to flush.
            if output.max_delay.is_zero() || self.driver.env.tasks.stopping.is_cancelled() {
                state.flush();
            } else {
                state.flush_at.get_or_insert(self.driver.env.clock.monotonic() + output.max_delay);
            }
            if !write.as_ref().is_some_and(|receipt| matches!(receipt.outcome(), Some(Ok(())))) {
                needs_task = state.writes.is_empty();
                state.writes.push_back((
                    batch,
                    write.map_or(WriteStatus::Rejected, WriteStatus::Submitted),
                ));
            }
        }
        let outcome = claim(outcome, &mut state, &mut output.replies);
        for reply in output.replies {
            if let Some(sender) = state.unanswered.remove(&reply.ticket) {
                // The client may have left.
                let _ = sender.send((reply.response, state.write(reply.after)));
            }
        }
        if let Some(deadline) = state.next_deadline() {
            needs_task |= state.wake_at.is_none_or(|wake_at| deadline < wake_at);
        }
        let awaited: Vec<_> =
            output.events.iter().map(|it| state.write(M::awaited_by(it))).collect();
        let number = state.unloads;
        drop(state);
        if needs_task {
            self.changed.notify_one();
        }
        if let Some(limit) = output.exceeded {
            tracing::warn!("refusing what would need more room, as the broker has reached {limit}");
            self.driver.limits.reached.notify_one();
        }
        for (event, awaited) in output.events.into_iter().zip(awaited) {
            M::act_on(
                event,
                awaited,
                CoordinatorHandle { coordinator: self.clone(), number },
                &self.driver,
            );
        }
        outcome
    }

    async fn run(self: Arc<Self>, mut loaded: bool) {
        let mut next_load = self.driver.env.clock.monotonic();
        loop {
            if loaded {
                self.serve_until_a_write_is_lost().await;
                self.unload();
                self.change(|state, _, _| {
                    state.machine = M::new(&self.driver);
                    state.writes.clear();
                    state.unawaited = None;
                });
            }
            self.driver.env.clock.sleep_until(Some(next_load)).await;
            let coordinator = self.clone();
            loaded = blocking(move || coordinator.load()).await;
            next_load = self.driver.env.clock.monotonic()
                + if loaded { RELOAD_PAUSE } else { FAILED_LOAD_PAUSE };
        }
    }

    async fn serve_until_a_write_is_lost(self: &Arc<Self>) {
        loop {
            let (wake_at, oldest) = {
                let mut state = self.state.lock();
                state.wake_at = state.next_deadline();
                let awaited = state.writes.front().map(|(_, write)| write);
                (state.wake_at, awaited.or(state.unawaited.as_ref()).cloned())
            };
            let write = oldest.as_ref().unwrap_or(&WriteStatus::Durable);
            tokio::select! {
                succeeded = write.succeeds(), if oldest.is_some() => {
                    if !succeeded {
                        break;
                    }
                    self.state.lock().forget_durable_writes();
                }
                () = self.driver.env.clock.sleep_until(wake_at) => {
                    self.state.lock().flush();
                    self.operate(M::advance);
                }
                () = self.changed.notified() => {}
            }
        }
        if self.is_led() {
            tracing::error!(
                "a write to {}-{} failed; reloading its coordinator",
                M::TOPIC,
                self.index
            );
        }
    }

    /// Replays the log into a new state machine, and says whether that worked. Until it has, the old
    /// one tells clients to try again. This call blocks.
    fn load(self: &Arc<Self>) -> bool {
        let mut machine = M::new(&self.driver);
        let mut log = self.state.lock().log.clone();
        if let Err(cause) = log.replay(|entry| machine.replay(entry)) {
            tracing::error!("the coordinator of {}-{} is offline: {cause}", M::TOPIC, self.index);
            return false;
        }
        self.change(|state, now, image| {
            if !self.retired.is_cancelled() {
                machine.set_clock_offset(ClockOffset::between(now, self.driver.env.clock.wall()));
                machine.loaded(now, image);
                (state.machine, state.log) = (machine, log);
            }
        });
        true
    }
}

impl<M: StateMachine> State<M> {
    fn next_deadline(&self) -> Option<Timestamp> {
        self.machine.next_deadline().into_iter().chain(self.flush_at).min()
    }

    fn flush(&mut self) {
        self.flush_at = None;
        self.log.flush();
    }

    /// Takes the reply to a new request out of `replies`, or else parks the request.
    fn claim_reply(
        &mut self,
        ticket: Ticket,
        replies: &mut Vec<Reply<M::Response>>,
    ) -> PendingReply<M::Response> {
        if let Some(place) = replies.iter().rposition(|it| it.ticket == ticket) {
            let Reply { response, after, .. } = replies.remove(place);
            return PendingReply::Given(response, self.write(after));
        }
        let (sender, reply) = oneshot::channel();
        self.unanswered.insert(ticket, sender);
        PendingReply::Parked(reply)
    }

    /// Returns the write that a reply which shows `batch` must wait for.
    fn write(&self, batch: Option<BatchNumber>) -> WriteStatus {
        let found = self.writes.binary_search_by_key(&batch, |(number, _)| Some(*number));
        found.map_or(WriteStatus::Durable, |place| self.writes[place].1.clone())
    }

    fn forget_durable_writes(&mut self) {
        let is_durable = |write: &WriteStatus| matches!(write, WriteStatus::Submitted(it) if matches!(it.outcome(), Some(Ok(()))));
        while self.writes.front().is_some_and(|(_, write)| is_durable(write)) {
            self.writes.pop_front();
        }
        self.unawaited.take_if(|write| is_durable(write));
    }
}
