//! One coordinator and its log.
//!
//! Requests run on their connection's task, under the shard's lock. The shard's own task fires
//! timers and watches the writes. A reply is held until the records that it wrote or shows are
//! durable. If one is lost, the coordinator is ahead of its log, so it is loaded anew.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::{BatchNumber, ClockOffset, Ticket};
use clattering_log::{Partition, Receipt};
use clattering_metadata::Image;
use clattering_records::{LeaderEpoch, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::Coordinator;
use crate::groups;
use crate::node::{Node, blocking};
use crate::state_log::StateLog;
use crate::topics::HostedPartition;

/// The least time between two loads, so that a full disk does not keep the broker busy.
const RELOAD_PAUSE: Duration = Duration::from_secs(1);
/// A load can fail for a passing reason, such as a lack of file descriptors.
const FAILED_LOAD_PAUSE: Duration = Duration::from_secs(10);

pub(crate) struct Shard<C: Coordinator> {
    pub index: i32,
    pub partition: Arc<Partition>,
    /// In which this node leads the partition.
    pub epoch: LeaderEpoch,
    state: Mutex<State<C>>,
    /// Tells the shard's task of an earlier deadline, or of a write to watch.
    changed: Notify,
    retired: CancellationToken,
}

struct State<C: Coordinator> {
    coordinator: C,
    /// Counts the coordinators that the shard has had.
    tenure: u64,
    log: StateLog,
    unanswered: HashMap<Ticket, oneshot::Sender<(C::Response, Write)>>,
    next_ticket: u64,
    /// The batches that are not known to be durable, oldest first.
    writes: VecDeque<(BatchNumber, Write)>,
    /// When the shard's task will wake by itself.
    alarm: Option<Timestamp>,
    /// When the batches that wait for company must be written.
    flush_at: Option<Timestamp>,
}

#[derive(Clone)]
pub(crate) enum Write {
    Durable,
    Submitted(Receipt),
    Rejected,
}

impl Write {
    pub(crate) async fn succeeds(&self) -> bool {
        match self {
            Self::Durable => true,
            Self::Submitted(receipt) => receipt.durable().await.is_ok(),
            Self::Rejected => false,
        }
    }
}

/// A reply on its way.
pub(crate) struct Answer<R>(oneshot::Receiver<(R, Write)>);

impl<R> Answer<R> {
    pub(crate) fn ready(response: R) -> Self {
        let (sender, reply) = oneshot::channel();
        let _ = sender.send((response, Write::Durable));
        Self(reply)
    }

    /// The reply, as `Err` if what it shows was lost. `None` if the request is parked, and
    /// `leaving` ends the wait.
    pub(crate) async fn get(self, leaving: &CancellationToken) -> Option<Result<R, R>> {
        let (response, write) = tokio::select! {
            biased;
            Ok(reply) = self.0 => reply,
            () = leaving.cancelled() => return None,
        };
        Some(if write.succeeds().await { Ok(response) } else { Err(response) })
    }
}

/// A way back to the coordinator that an event came from.
pub(crate) struct Tenure<C: Coordinator> {
    shard: Arc<Shard<C>>,
    number: u64,
}

impl<C: Coordinator> Tenure<C> {
    pub(crate) fn epoch(&self) -> LeaderEpoch {
        self.shard.epoch
    }

    /// Does nothing if the shard has been loaded anew since.
    pub(crate) fn operate<T>(
        &self,
        node: &Arc<Node>,
        act: impl FnOnce(&mut C, Timestamp) -> T,
    ) -> Option<T> {
        self.shard.change(node, |state, now, _| {
            (state.tenure == self.number).then(|| act(&mut state.coordinator, now))
        })
    }
}

impl<C: Coordinator> Shard<C> {
    /// Loads the coordinator and starts its task. Blocks.
    pub(super) fn start(node: &Arc<Node>, index: i32, partition: &HostedPartition) -> Arc<Self> {
        let state = State {
            coordinator: C::new(node),
            tenure: 0,
            log: StateLog::new(partition.log.clone(), partition.lead.epoch),
            unanswered: HashMap::new(),
            next_ticket: 0,
            writes: VecDeque::new(),
            alarm: None,
            flush_at: None,
        };
        let shard = Arc::new(Self {
            index,
            partition: partition.log.clone(),
            epoch: partition.lead.epoch,
            state: Mutex::new(state),
            changed: Notify::new(),
            retired: CancellationToken::new(),
        });
        let loaded = shard.load(node);
        node.spawn_background(|node| {
            shard.retired.clone().run_until_cancelled_owned(shard.clone().run(node, loaded))
        });
        shard
    }

    pub(super) fn is_led(&self) -> bool {
        self.partition.is_led_in(self.epoch)
    }

    /// Lets `handle` give the coordinator a request under a new ticket, or else answer it itself.
    pub(crate) fn submit(
        self: &Arc<Self>,
        node: &Arc<Node>,
        handle: impl FnOnce(&mut C, Timestamp, &Image, Ticket) -> Option<C::Response>,
    ) -> Answer<C::Response> {
        self.change(node, |state, now, image| {
            let ticket = Ticket(state.next_ticket);
            state.next_ticket += 1;
            if let Some(response) = handle(&mut state.coordinator, now, image, ticket) {
                return Answer::ready(response);
            }
            let (sender, reply) = oneshot::channel();
            state.unanswered.insert(ticket, sender);
            Answer(reply)
        })
    }

    pub(crate) fn operate<T>(
        self: &Arc<Self>,
        node: &Arc<Node>,
        act: impl FnOnce(&mut C, Timestamp, &Image) -> T,
    ) -> T {
        self.change(node, |state, now, image| act(&mut state.coordinator, now, image))
    }

    pub(super) fn retire(self: &Arc<Self>, node: &Arc<Node>) {
        self.retired.cancel();
        self.unload(node);
    }

    fn unload(self: &Arc<Self>, node: &Arc<Node>) {
        self.change(node, |state, _, _| {
            state.coordinator.unload();
            state.tenure += 1;
        });
    }

    /// Lets the coordinator act, and carries out what it asks for.
    fn change<T>(
        self: &Arc<Self>,
        node: &Arc<Node>,
        act: impl FnOnce(&mut State<C>, Timestamp, &Image) -> T,
    ) -> T {
        let mut state = self.state.lock();
        // Read under the lock, so that neither the time nor the topics ever go back.
        let topics = node.catalog.topics();
        let (now, wall) = (node.clock.steady(), node.clock.wall());
        state.coordinator.set_clock_offset(ClockOffset::between(now, wall));
        let outcome = act(&mut state, now, &topics.image);
        let output = state.coordinator.drain(now, &topics.image);
        let mut needs_task = false;
        if let Some(batch) = output.batch {
            let records = output.records.into_iter().map(|record| (record.key, record.value));
            let write = topics.named(C::TOPIC).and_then(|topic| {
                state.log.append(wall, topic.roll(), records, output.transaction).ok()
            });
            // While the broker stops, the shard's task is no longer there to flush.
            if output.patience.is_zero() || node.stopping.is_cancelled() {
                state.flush();
            } else {
                state.flush_at.get_or_insert(node.clock.steady() + output.patience);
            }
            if !write.as_ref().is_some_and(|receipt| matches!(receipt.outcome(), Some(Ok(())))) {
                needs_task = state.writes.is_empty();
                state.writes.push_back((batch, write.map_or(Write::Rejected, Write::Submitted)));
            }
        }
        for reply in output.replies {
            if let Some(sender) = state.unanswered.remove(&reply.ticket) {
                // The client may have left.
                let _ = sender.send((reply.response, state.write(reply.after)));
            }
        }
        if let Some(deadline) = state.next_deadline() {
            needs_task |= state.alarm.is_none_or(|alarm| deadline < alarm);
        }
        let awaited: Vec<_> =
            output.events.iter().map(|it| state.write(C::awaited_by(it))).collect();
        let number = state.tenure;
        drop(state);
        if needs_task {
            self.changed.notify_one();
        }
        if let Some(limit) = output.exceeded {
            tracing::warn!("refusing what would need more room, as the broker has reached {limit}");
            node.spawn_background(groups::recount);
        }
        for (event, awaited) in output.events.into_iter().zip(awaited) {
            C::act_on(event, awaited, Tenure { shard: self.clone(), number }, node);
        }
        outcome
    }

    async fn run(self: Arc<Self>, node: Arc<Node>, mut loaded: bool) {
        let mut next_load = node.clock.steady();
        loop {
            if loaded {
                self.serve_until_a_write_is_lost(&node).await;
                self.unload(&node);
                self.change(&node, |state, _, _| {
                    state.coordinator = C::new(&node);
                    state.writes.clear();
                });
            }
            node.clock.sleep_until(Some(next_load)).await;
            let (shard, loader) = (self.clone(), node.clone());
            loaded = blocking(move || shard.load(&loader)).await;
            next_load = node.clock.steady() + if loaded { RELOAD_PAUSE } else { FAILED_LOAD_PAUSE };
        }
    }

    async fn serve_until_a_write_is_lost(self: &Arc<Self>, node: &Arc<Node>) {
        loop {
            let (alarm, oldest) = {
                let mut state = self.state.lock();
                state.alarm = state.next_deadline();
                (state.alarm, state.writes.front().map(|(_, write)| write.clone()))
            };
            let write = oldest.as_ref().unwrap_or(&Write::Durable);
            tokio::select! {
                succeeded = write.succeeds(), if oldest.is_some() => {
                    if !succeeded {
                        break;
                    }
                    self.state.lock().forget_durable_writes();
                }
                () = node.clock.sleep_until(alarm) => {
                    self.state.lock().flush();
                    self.operate(node, C::advance);
                }
                () = self.changed.notified() => {}
            }
        }
        if self.is_led() {
            tracing::error!(
                "a write to {}-{} failed; reloading its coordinator",
                C::TOPIC,
                self.index
            );
        }
    }

    /// Replays the log into a new coordinator, and says whether that worked. Until it has, the
    /// one in place tells clients to try again. Blocks.
    fn load(self: &Arc<Self>, node: &Arc<Node>) -> bool {
        let mut coordinator = C::new(node);
        let mut log = self.state.lock().log.clone();
        if let Err(cause) = log.replay(|entry| coordinator.replay(entry)) {
            tracing::error!("the coordinator of {}-{} is offline: {cause}", C::TOPIC, self.index);
            return false;
        }
        self.change(node, |state, now, image| {
            if !self.retired.is_cancelled() {
                coordinator.set_clock_offset(ClockOffset::between(now, node.clock.wall()));
                coordinator.loaded(now, image);
                (state.coordinator, state.log) = (coordinator, log);
            }
        });
        true
    }
}

impl<C: Coordinator> State<C> {
    fn next_deadline(&self) -> Option<Timestamp> {
        self.coordinator.next_deadline().into_iter().chain(self.flush_at).min()
    }

    fn flush(&mut self) {
        self.flush_at = None;
        self.log.flush();
    }

    /// What a reply that shows `batch` must wait for.
    fn write(&self, batch: Option<BatchNumber>) -> Write {
        let found = self.writes.binary_search_by_key(&batch, |(number, _)| Some(*number));
        found.map_or(Write::Durable, |place| self.writes[place].1.clone())
    }

    fn forget_durable_writes(&mut self) {
        while let Some((_, Write::Submitted(receipt))) = self.writes.front()
            && matches!(receipt.outcome(), Some(Ok(())))
        {
            self.writes.pop_front();
        }
    }
}
