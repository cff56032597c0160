//! One coordinator and its log.
//!
//! Requests run on their connection's task, under the shard's lock. The shard's own task fires
//! timers and watches the writes. A reply is held until the records that it wrote or shows are
//! durable. If one is lost, the coordinator is ahead of its log, so it is loaded anew.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use clattering_coordinator::{
    BatchNumber, Caller, Event, GroupCoordinator, Progress, Request, Response, Ticket,
};
use clattering_log::Receipt;
use clattering_metadata::{CONSUMER_OFFSETS, Image};
use clattering_protocol::ErrorCode;
use clattering_records::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use crate::api::Call;
use crate::node::{Node, blocking};
use crate::state_log::StateLog;

/// The least time between two loads, so that a full disk does not keep the broker busy.
const RELOAD_PAUSE: Duration = Duration::from_secs(1);
/// A load can fail for a passing reason, such as a lack of file descriptors.
const FAILED_LOAD_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Shard {
    index: i32,
    state: Mutex<State>,
    /// Tells the shard's task of an earlier deadline, or of a write to watch.
    changed: Notify,
    retired: CancellationToken,
}

struct State {
    coordinator: GroupCoordinator,
    log: StateLog,
    unanswered: HashMap<Ticket, oneshot::Sender<(Response, Write)>>,
    next_ticket: u64,
    /// The batches that are not known to be durable, oldest first.
    writes: VecDeque<(BatchNumber, Write)>,
    /// When the shard's task will wake by itself.
    alarm: Option<Timestamp>,
    /// When the batches that wait for company must be written.
    flush_at: Option<Timestamp>,
}

#[derive(Clone)]
enum Write {
    Durable,
    Submitted(Receipt),
    Rejected,
}

impl Write {
    async fn succeeds(&self) -> bool {
        match self {
            Self::Durable => true,
            Self::Submitted(receipt) => receipt.durable().await.is_ok(),
            Self::Rejected => false,
        }
    }
}

/// A reply on its way.
pub(super) struct Answer {
    reply: oneshot::Receiver<(Response, Write)>,
    /// What a request that can be parked gets if its client leaves first.
    on_leaving: Option<Response>,
}

impl Answer {
    pub(super) fn ready(response: Response) -> Self {
        let (sender, reply) = oneshot::channel();
        let _ = sender.send((response, Write::Durable));
        Self { reply, on_leaving: None }
    }

    pub(super) async fn response(self, version: i16, leaving: &CancellationToken) -> Response {
        let (response, write) = tokio::select! {
            biased;
            Ok(reply) = self.reply => reply,
            () = leaving.cancelled() => {
                return self.on_leaving.expect("only JoinGroup and SyncGroup are parked");
            }
        };
        if write.succeeds().await {
            response
        } else {
            response.into_error(version, ErrorCode::NotCoordinator)
        }
    }
}

impl Shard {
    /// Loads the coordinator and starts its task. Blocks.
    pub(super) fn start(node: &Arc<Node>, index: i32, log: StateLog) -> Arc<Self> {
        let state = State {
            coordinator: new_coordinator(node),
            log,
            unanswered: HashMap::new(),
            next_ticket: 0,
            writes: VecDeque::new(),
            alarm: None,
            flush_at: None,
        };
        let (changed, retired) = (Notify::new(), CancellationToken::new());
        let shard = Arc::new(Self { index, state: Mutex::new(state), changed, retired });
        let loaded = shard.load(node);
        node.spawn_background(|node| {
            shard.retired.clone().run_until_cancelled_owned(shard.clone().run(node, loaded))
        });
        shard
    }

    pub(super) fn submit(&self, call: &Call<'_>, request: Request) -> Answer {
        let on_leaving = matches!(request, Request::Join(_) | Request::Sync(_))
            .then(|| request.error_response(call.version, ErrorCode::NotCoordinator));
        let (sender, reply) = oneshot::channel();
        self.operate(call.node, |state, now, image| {
            let ticket = Ticket(state.next_ticket);
            state.next_ticket += 1;
            state.unanswered.insert(ticket, sender);
            let caller = Caller {
                ticket,
                version: call.version,
                client_id: call.client_id.clone(),
                client_host: call.client.peer.ip().to_canonical(),
            };
            state.coordinator.handle(now, image, caller, request);
        });
        Answer { reply, on_leaving }
    }

    pub(super) fn topics_changed(&self, node: &Node) {
        self.operate(node, |state, now, image| state.coordinator.topics_changed(now, image));
    }

    pub(super) fn expire(&self, node: &Node) {
        self.operate(node, |state, now, image| state.coordinator.expire(now, image));
    }

    pub(super) fn retire(&self, node: &Node) {
        self.retired.cancel();
        self.operate(node, |state, _, _| state.coordinator.unload());
    }

    /// Lets the coordinator act, and carries out what it asks for.
    fn operate(&self, node: &Node, act: impl FnOnce(&mut State, Timestamp, &Image)) {
        let mut state = self.state.lock();
        let all_members = &node.groups.consumer_members;
        let members = state.coordinator.consumer_members();
        state.coordinator.set_members_elsewhere(all_members.load(Relaxed) - members);
        // Read under the lock, so that neither the time nor the topics ever go back.
        act(&mut state, node.clock.steady(), &node.catalog.topics().image);
        if state.coordinator.consumer_members() != members {
            all_members.fetch_add(state.coordinator.consumer_members(), Relaxed);
            all_members.fetch_sub(members, Relaxed);
        }
        let output = state.coordinator.drain();
        let mut needs_task = false;
        if let Some(batch) = output.batch {
            let records = output.records.into_iter().map(|record| (record.key, record.value));
            let write = state.log.append(node.clock.wall(), records);
            needs_task = state.writes.is_empty();
            // While the broker stops, the shard's task is no longer there to flush.
            if output.patience.is_zero() || node.stopping.is_cancelled() {
                state.flush();
            } else {
                state.flush_at.get_or_insert(node.clock.steady() + output.patience);
            }
            state.writes.push_back((batch, write.map_or(Write::Rejected, Write::Submitted)));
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
        drop(state);
        if needs_task {
            self.changed.notify_one();
        }
        output.events.iter().for_each(log_event);
    }

    async fn run(self: Arc<Self>, node: Arc<Node>, mut loaded: bool) {
        let mut next_load = node.clock.steady();
        loop {
            if loaded {
                self.serve_until_a_write_is_lost(&node).await;
                self.operate(&node, |state, _, _| state.coordinator.unload());
                self.operate(&node, |state, _, _| {
                    state.coordinator = new_coordinator(&node);
                    state.writes.clear();
                });
            }
            node.clock.sleep_until(Some(next_load)).await;
            let (shard, loader) = (self.clone(), node.clone());
            loaded = blocking(move || shard.load(&loader)).await;
            next_load = node.clock.steady() + if loaded { RELOAD_PAUSE } else { FAILED_LOAD_PAUSE };
        }
    }

    async fn serve_until_a_write_is_lost(&self, node: &Node) {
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
                    self.operate(node, |state, now, image| state.coordinator.advance(now, image));
                }
                () = self.changed.notified() => {}
            }
        }
        tracing::error!(
            "a write to {CONSUMER_OFFSETS}-{} failed; reloading its groups",
            self.index
        );
    }

    /// Replays the log into a new coordinator, and says whether that worked. Until it has, the
    /// one in place tells clients to try again. Blocks.
    fn load(&self, node: &Node) -> bool {
        let mut coordinator = new_coordinator(node);
        let mut log = self.state.lock().log.clone();
        if let Err(cause) = log.replay(|key, value| coordinator.replay(key, value)) {
            tracing::error!("the groups of {CONSUMER_OFFSETS}-{} are offline: {cause}", self.index);
            return false;
        }
        self.operate(node, |state, now, image| {
            if !self.retired.is_cancelled() {
                coordinator.loaded(now, image);
                (state.coordinator, state.log) = (coordinator, log);
            }
        });
        true
    }
}

impl State {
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

fn new_coordinator(node: &Node) -> GroupCoordinator {
    GroupCoordinator::new(super::config(&node.settings), node.random.seed())
}

/// A rebalance gets one line, at its end.
fn log_event(event: &Event) {
    if event.progress == Progress::Began {
        tracing::debug!("rebalance: {event}");
    } else {
        tracing::info!("rebalance: {event}");
    }
}
