//! The group coordinators of this node, and what the broker notes about their members.

mod join_fence;
mod listed_offsets;
mod member_connections;
mod progress;
mod read_starts;
mod rebalances;
mod recent_lookups;
mod share_lookup;
mod state_machine;
mod stored_history;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::{Caller, History, ProducerIdAndEpoch, Request, Response, Ticket};
use clattering_log::TransactionGuard;
use clattering_protocol::messages::GroupId;
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::{Marker, Timestamp, TopicId};
use parking_lot::MutexGuard;
use uuid::Uuid;

use self::join_fence::JoinFences;
use self::listed_offsets::ListedOffsets;
pub use self::member_connections::DisconnectedMember;
use self::member_connections::MemberConnections;
pub(crate) use self::member_connections::MemberKey;
pub use self::progress::ProgressSample;
use self::progress::RecentProgress;
pub(crate) use self::read_starts::ReadPositions;
pub use self::read_starts::ReadStart;
use self::read_starts::ReadStarts;
pub(crate) use self::recent_lookups::Lookup;
use self::recent_lookups::RecentLookups;
pub(crate) use self::share_lookup::ShareStart;
use self::state_machine::{GroupStateMachine, SharedByGroups};
use super::coordinator_driver::{
    Coordinator, CoordinatorLimits, Coordinators, PendingReply, StateMachine,
};
use super::peers::Peers;
use super::peers::messages::{Reader, ReaderStart};
use crate::runtime::Environment;
use crate::storage::{Catalog, rejection_code};

pub(crate) struct Groups {
    env: Arc<Environment>,
    peers: Arc<Peers>,
    pub coordinators: Coordinators<GroupStateMachine>,
    pub recent_lookups: RecentLookups,
    pub member_connections: MemberConnections,
    pub read_starts: Arc<ReadStarts>,
    pub listed_offsets: ListedOffsets,
    pub join_fences: JoinFences,
}

pub(crate) type CoordinatorRef = Arc<Coordinator<GroupStateMachine>>;

impl Groups {
    pub(super) fn new(
        env: &Arc<Environment>,
        catalog: &Arc<Catalog>,
        limits: &Arc<CoordinatorLimits>,
        peers: &Arc<Peers>,
    ) -> Self {
        let shared = Arc::<SharedByGroups>::default();
        Self {
            env: env.clone(),
            peers: peers.clone(),
            coordinators: Coordinators::new(env, catalog, limits, shared),
            recent_lookups: RecentLookups::default(),
            member_connections: MemberConnections::default(),
            read_starts: Arc::default(),
            listed_offsets: ListedOffsets::default(),
            join_fences: JoinFences::default(),
        }
    }

    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        self.coordinators.driver.shared.history.lock()
    }

    pub(crate) fn progress(&self) -> &RecentProgress {
        &self.coordinators.driver.shared.progress
    }

    /// Fails unless this node has loaded the group's coordinator.
    pub(crate) fn is_share_group(&self, id: &GroupId) -> Result<bool, ErrorCode> {
        let coordinator = self.coordinators.of(id).ok_or(ErrorCode::NotCoordinator)?;
        coordinator.operate(|machine, _, _| machine.inner.is_share_group(id))
    }

    /// Says where this node has seen each reader begin, within the last `span` or else at any time.
    pub(crate) fn starts_of(&self, readers: &[Reader], span: Option<Duration>) -> Vec<ReaderStart> {
        let now = self.env.clock.monotonic();
        let since = span.map_or(i64::MIN, |it| now.0.saturating_sub(it.as_millis() as i64));
        let start = |Reader { topic, index, client_id, host }: &Reader| {
            let key = (TopicId(Uuid::from_u128(*topic)), *index);
            let listed = self.listed_offsets.lowest(Timestamp(since), key, (client_id, *host));
            let fetches = self.read_starts.of(key).into_iter().filter(|it| {
                it.at.0 >= since && it.client_id.as_str() == client_id && it.host == *host
            });
            ReaderStart {
                listed: listed.map(|it| it.0),
                fetched: fetches.map(|it| it.offset.0).min(),
            }
        };
        readers.iter().map(start).collect()
    }

    /// Catches up with the catalog. Calls must not overlap, and they block while coordinators load.
    pub(super) fn follow_topics(&self, concerns_groups: bool) {
        let started = self.coordinators.follow_topic();
        for coordinator in if concerns_groups { self.coordinators.all() } else { started } {
            coordinator.operate(|machine, now, image| machine.inner.topics_changed(now, image));
        }
    }

    /// Gives a request to a coordinator. A request of a transaction is refused if that has ended
    /// since `guard` was taken.
    pub(crate) fn submit(
        &self,
        coordinator: &CoordinatorRef,
        caller: Caller,
        request: Request,
        guard: Option<TransactionGuard>,
    ) -> PendingReply<Response> {
        coordinator.submit(|machine, now, image, ticket| {
            if let Err(error) = check_transaction(coordinator, &request, guard) {
                return Some(request.error_response(caller.version, error));
            }
            if self.join_fences.stops(&request) {
                let busy = ErrorCode::CoordinatorLoadInProgress;
                return Some(request.error_response(caller.version, busy));
            }
            if let Request::Commit(commit) | Request::CommitInTransaction(commit, _) = &request
                && !machine.inner.is_unknown_group(&commit.group_id)
            {
                let topics = self.coordinators.driver.catalog.topics();
                self.progress().note(now, &self.peers, &topics, commit);
            }
            machine.inner.set_members_elsewhere(machine.members_elsewhere());
            if matches!(request, Request::ConsumerHeartbeat(_) | Request::ShareHeartbeat(_)) {
                machine.inner.set_sync_time(self.env.slow_syncs.recent());
            }
            machine.inner.handle(now, image, Caller { ticket, ..caller }, request);
            None
        })
    }

    /// Writes a marker to a partition of `__consumer_offsets`, through its coordinator.
    pub(super) fn end_transaction(
        &self,
        coordinator: &CoordinatorRef,
        marker: Marker,
        guard: Option<TransactionGuard>,
    ) -> PendingReply<Response> {
        let caller = Caller {
            is_reconnected: false,
            round_trip: Duration::ZERO,
            subject: None,
            ticket: Ticket(0),
            version: 0,
            client_id: StrBytes::default(),
            client_host: Ipv4Addr::LOCALHOST.into(),
        };
        self.submit(coordinator, caller, Request::EndTransaction(marker), guard)
    }

    /// Whenever a limit is reached, has every coordinator count its share of the limits again, in
    /// case room has come free.
    pub(crate) async fn recount_at_limits(self: Arc<Self>) {
        loop {
            self.coordinators.driver.limits.reached.notified().await;
            self.coordinators.all().iter().for_each(|it| it.operate(GroupStateMachine::advance));
        }
    }

    /// Asks other nodes for the ends of the partitions in which this node's groups have committed.
    pub(crate) async fn sample_remote_progress(self: Arc<Self>) {
        self.progress().complete_samples(&self.peers).await;
    }

    /// Has every coordinator remove expired offsets, once in each check interval.
    pub(crate) async fn expire_offsets(self: Arc<Self>) {
        loop {
            tokio::time::sleep(self.env.settings.offsets_retention_check_interval).await;
            self.expire_offsets_now().await;
        }
    }

    pub(crate) async fn expire_offsets_now(&self) {
        for coordinator in self.coordinators.all() {
            let mut next = Some(GroupId::default());
            while let Some(first) = next {
                next = coordinator.operate(|it, now, image| it.inner.expire(now, image, &first));
                tokio::task::yield_now().await;
            }
        }
        // A load leaves its tombstones for the next write, so that it succeeds on a full disk.
        self.write_history();
    }
}

/// Asks the log whether it would take a transaction's write, since a rejected batch would cost the
/// coordinator a reload. Every write to the partition holds the coordinator's lock, so the answer stays true.
fn check_transaction(
    coordinator: &CoordinatorRef,
    request: &Request,
    guard: Option<TransactionGuard>,
) -> Result<(), ErrorCode> {
    let producer = match request {
        Request::CommitInTransaction(_, producer) => *producer,
        Request::EndTransaction(it) => {
            ProducerIdAndEpoch { id: it.producer_id, epoch: it.producer_epoch }
        }
        _ => return Ok(()),
    };
    let outcome = coordinator.partition.check_transaction(producer.id, producer.epoch, guard);
    outcome.map_err(|rejection| match rejection_code(&rejection) {
        ErrorCode::KafkaStorageError | ErrorCode::NotLeaderOrFollower => ErrorCode::NotCoordinator,
        other => other,
    })
}
