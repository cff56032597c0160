//! The group coordinators, and the way to them.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use clattering_coordinator::{
    Assignor, BatchNumber, Caller, ClockOffset, Event, GroupConfig, GroupCoordinator, History,
    Incarnation, MigrationPolicy, Output, Progress, RecordError, Request, Response, Ticket,
};
use clattering_log::TransactionGuard;
use clattering_metadata::{CONSUMER_OFFSETS, Image};
use clattering_protocol::messages::OffsetCommitRequest;
use clattering_protocol::{Encodable, ErrorCode, StrBytes};
use clattering_records::{Marker, Timestamp};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::access;
use crate::api::Call;
use crate::driver::{Answer, Coordinator, Shard, Shards, Tenure, Write};
use crate::inquiries::Inquiries;
use crate::node::Node;
use crate::presence::Presence;
use crate::rebalances;
use crate::state_log::Entry;
use crate::topics::rejection_code;

const MAX_GATHERED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct Groups {
    pub shards: Shards<Counted>,
    /// The members of all consumer groups, which share one budget of heartbeats.
    consumer_members: Arc<AtomicUsize>,
    /// Taken after a shard's lock, if with one.
    pub history: Arc<Mutex<History>>,
    pub inquiries: Inquiries,
    pub presence: Presence,
}

pub(crate) type GroupShard = Arc<Shard<Counted>>;

impl Groups {
    /// Catches up with the catalog. Calls must not overlap. Blocks while coordinators load.
    pub(crate) fn follow_topics(&self, node: &Arc<Node>, concerns_groups: bool) {
        let started = self.shards.follow_topic(node);
        // A review visits every stored offset.
        for shard in if concerns_groups { self.shards.all().to_vec() } else { started } {
            shard.operate(node, |counted, now, image| counted.inner.topics_changed(now, image));
        }
    }

    /// Gives a request to its group's coordinator at once. The result waits for the reply.
    pub(crate) fn submit<'a>(
        &self,
        call: &Call<'a>,
        request: Request,
    ) -> impl Future<Output = Response> + use<'a> {
        self.presence.note(call, &request);
        rebalances::watch_leaver(call, &request);
        ask(call, request.group_id().and_then(|id| self.shards.of(id)), request, |_| Ok(()))
    }

    /// Answers the parts of one request in turn. A short request can name a large group many
    /// times, so once the answers fill a response, the remaining parts are refused.
    pub(crate) async fn ask_each<T: Encodable>(
        &self,
        call: &Call<'_>,
        requests: impl Iterator<Item = Request>,
        unwrap: impl Fn(Response) -> T,
    ) -> Vec<T> {
        let mut answers = Vec::new();
        let mut bytes = 0;
        for request in requests {
            let answer = unwrap(if bytes < MAX_GATHERED_BYTES {
                self.submit(call, request).await
            } else {
                request.error_response(call.version, ErrorCode::MessageTooLarge)
            });
            bytes += size_of::<T>() + answer.compute_size(call.version).unwrap_or(0);
            answers.push(answer);
        }
        answers
    }

    /// Gives a request to every coordinator that this node answers for, or else refuses it.
    pub(crate) async fn ask_all(&self, call: &Call<'_>, request: Request) -> Vec<Response> {
        let shards = match self.shards.for_listing(call.node).await {
            Ok(shards) => shards,
            Err(error) => return vec![request.error_response(call.version, error)],
        };
        let mut responses = Vec::new();
        for shard in shards {
            responses.push(ask(call, Some(shard), request.clone(), |_| Ok(())).await);
        }
        responses
    }
}

/// Commits offsets in a transaction, unless that has ended since `guard` was taken.
pub(crate) async fn commit_in_transaction(
    call: &Call<'_>,
    shard: GroupShard,
    request: OffsetCommitRequest,
    producer: Incarnation,
    guard: TransactionGuard,
) -> Response {
    let request = Request::CommitInTransaction(request, producer);
    ask(call, Some(shard), request, |shard| check_transaction(shard, producer, Some(guard))).await
}

/// Writes a marker to a partition of `__consumer_offsets`, through its coordinator.
pub(crate) fn end_transaction(
    node: &Arc<Node>,
    shard: &GroupShard,
    marker: Marker,
    guard: Option<TransactionGuard>,
) -> Answer<Response> {
    shard.submit(node, |counted, now, image, ticket| {
        let producer = Incarnation { id: marker.producer_id, epoch: marker.producer_epoch };
        if let Err(error) = check_transaction(shard, producer, guard) {
            return Some(Response::EndTransaction(Err(error)));
        }
        let client_host = Ipv4Addr::LOCALHOST.into();
        let caller = Caller {
            is_reconnected: false,
            round_trip: Duration::ZERO,
            subject: None,
            ticket,
            version: 0,
            client_id: StrBytes::default(),
            client_host,
        };
        counted.inner.handle(now, image, caller, Request::EndTransaction(marker));
        None
    })
}

/// Asks the log first, since a batch that it rejects would cost the coordinator a reload. Every
/// write to the partition holds the shard's lock, so the answer stays true.
fn check_transaction(
    shard: &GroupShard,
    producer: Incarnation,
    guard: Option<TransactionGuard>,
) -> Result<(), ErrorCode> {
    let outcome = shard.partition.check_transaction(producer.id, producer.epoch, guard);
    outcome.map_err(|rejection| match rejection_code(&rejection) {
        ErrorCode::KafkaStorageError | ErrorCode::NotLeaderOrFollower => ErrorCode::NotCoordinator,
        other => other,
    })
}

fn ask<'a, C: FnOnce(&GroupShard) -> Result<(), ErrorCode>>(
    call: &Call<'a>,
    shard: Option<GroupShard>,
    request: Request,
    check: C,
) -> impl Future<Output = Response> + use<'a, C> {
    let Call { node, client, version, .. } = *call;
    let refusal = |request: &Request| request.error_response(version, ErrorCode::NotCoordinator);
    let on_leaving =
        matches!(request, Request::Join(_) | Request::Sync(_)).then(|| refusal(&request));
    let is_heartbeat = matches!(request, Request::ConsumerHeartbeat(_));
    let is_reconnected = is_heartbeat && !client.has_sent_heartbeat.swap(true, Relaxed);
    let round_trip = is_heartbeat.then(|| client.round_trip.lock().note_heartbeat(Instant::now()));
    let caller = |ticket: Ticket| {
        let client_host = client.peer.ip().to_canonical();
        Caller {
            is_reconnected,
            round_trip: round_trip.unwrap_or_default(),
            ticket,
            version,
            client_id: call.client_id.clone(),
            client_host,
            subject: access::subject(call),
        }
    };
    let answer = match &shard {
        None => Answer::ready(refusal(&request)),
        Some(shard) => shard.submit(node, |counted, now, image, ticket| {
            if let Err(error) = check(shard) {
                return Some(request.error_response(version, error));
            }
            counted.inner.set_members_elsewhere(counted.all.load(Relaxed) - counted.own);
            if is_heartbeat {
                counted.inner.set_sync_time(node.slow_syncs.recent());
            }
            counted.inner.handle(now, image, caller(ticket), request);
            None
        }),
    };
    async move {
        match answer.get(&client.leaving).await {
            Some(Ok(response)) => {
                if let Response::ConsumerHeartbeat(reply) = &response
                    && reply.heartbeat_interval_ms > 0
                {
                    let interval = Duration::from_millis(reply.heartbeat_interval_ms as u64);
                    client.round_trip.lock().note_heartbeat_reply(Instant::now(), interval);
                }
                response
            }
            Some(Err(response)) => response.into_error(version, ErrorCode::NotCoordinator),
            None => on_leaving.expect("only JoinGroup and SyncGroup are parked"),
        }
    }
}

/// Has every coordinator bring its share of the limits up to date, in case room has come free.
pub(crate) async fn recount(node: Arc<Node>) {
    for shard in node.groups.shards.all().iter() {
        shard.operate(&node, Counted::advance);
    }
}

/// Has every coordinator remove old offsets, once per check interval.
pub(crate) async fn expire_offsets(node: Arc<Node>) {
    loop {
        tokio::time::sleep(node.settings.offsets_retention_check_interval).await;
        for shard in node.groups.shards.all().iter() {
            shard.operate(&node, |counted, now, image| counted.inner.expire(now, image));
            tokio::task::yield_now().await;
        }
        rebalances::forget_strays(&node).await;
    }
}

/// A coordinator whose members and rebalances are counted among the broker's.
pub(crate) struct Counted {
    pub inner: GroupCoordinator,
    /// True while it has replayed its partition, and so knows all of its groups.
    pub is_loaded: bool,
    clock_offset: ClockOffset,
    own: usize,
    all: Arc<AtomicUsize>,
    history: Arc<Mutex<History>>,
}

impl Coordinator for Counted {
    const TOPIC: &'static str = CONSUMER_OFFSETS;
    type Response = Response;
    type Event = Event;

    fn new(node: &Node) -> Self {
        let inner = GroupCoordinator::new(config(node), node.random.seed());
        Self {
            inner,
            is_loaded: false,
            clock_offset: ClockOffset::default(),
            own: 0,
            all: node.groups.consumer_members.clone(),
            history: node.groups.history.clone(),
        }
    }

    fn replay(&mut self, entry: Entry<'_>) -> Result<(), RecordError> {
        match entry {
            Entry::Record { key, value, transaction: None } => self.inner.replay(key, value),
            Entry::Record { key, value, transaction: Some(producer) } => {
                self.inner.replay_pending(producer, key, value)
            }
            Entry::Marker(marker) => {
                self.inner.replay_marker(marker);
                Ok(())
            }
        }
    }

    fn loaded(&mut self, now: Timestamp, image: &Image) {
        self.inner.loaded(now, image);
        self.is_loaded = true;
        for id in self.inner.group_ids() {
            self.history.lock().resume(now, image, id, self.inner.members(image, id));
        }
    }

    fn set_clock_offset(&mut self, offset: ClockOffset) {
        self.clock_offset = offset;
        self.inner.set_clock_offset(offset);
    }

    fn unload(&mut self) {
        self.inner.unload();
        self.is_loaded = false;
    }

    fn advance(&mut self, now: Timestamp, image: &Image) {
        self.inner.advance(now, image);
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        self.inner.next_deadline()
    }

    fn drain(&mut self, now: Timestamp, image: &Image) -> Output {
        let before = std::mem::replace(&mut self.own, self.inner.consumer_members());
        if before != self.own {
            self.all.fetch_add(self.own, Relaxed);
            self.all.fetch_sub(before, Relaxed);
        }
        for (group, member) in self.inner.take_restarts() {
            self.history.lock().note_restart(now, &group, member);
        }
        let mut output = self.inner.drain();
        if !output.events.is_empty() {
            let mut history = self.history.lock();
            history.clock_offset = self.clock_offset;
            output.events =
                rebalances::record(&mut history, now, image, &self.inner, output.events);
        }
        output
    }

    fn awaited_by(_: &Event) -> Option<BatchNumber> {
        None
    }

    /// A rebalance gets one line, at its end.
    fn act_on(event: Event, _: Write, _: Tenure<Self>, node: &Arc<Node>) {
        node.meters.count_rebalance(&event);
        if event.progress == Progress::Began {
            tracing::debug!("rebalance: {event}");
        } else {
            tracing::info!("rebalance: {event}");
        }
    }
}

fn config(node: &Node) -> GroupConfig {
    let settings = &node.settings;
    GroupConfig {
        min_session_timeout: settings.group_min_session_timeout,
        max_session_timeout: settings.group_max_session_timeout,
        initial_rebalance_delay: settings.group_initial_rebalance_delay,
        max_size: settings.group_max_size,
        offset_metadata_max_bytes: settings.offset_metadata_max_bytes,
        commit_max_bytes: settings.topic_defaults(&node.catalog.topics().image).max_message_bytes,
        offsets_retention: settings.offsets_retention,
        consumer_session_timeout: settings.group_consumer_session_timeout,
        consumer_heartbeat_interval: settings.group_consumer_heartbeat_interval,
        consumer_max_size: settings.group_consumer_max_size,
        assignors: settings
            .group_consumer_assignors
            .iter()
            .filter_map(|name| Assignor::named(name))
            .collect(),
        migration_policy: MigrationPolicy {
            upgrade: settings.group_consumer_may_upgrade,
            downgrade: settings.group_consumer_may_downgrade,
        },
        max_groups: node.max_groups.clone(),
        max_bytes: node.max_coordinator_bytes.clone(),
    }
}
