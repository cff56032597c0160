//! The transaction coordinators of this node, and the way to those of other nodes.

mod markers;
mod state_machine;

use std::sync::Arc;

use clattering_coordinator::{
    PartitionSet, ProducerIdAndEpoch, TransactionCoordinator, TransactionRequest,
    TransactionResponse,
};
use clattering_metadata::TRANSACTION_STATE;
use clattering_protocol::{ErrorCode, StrBytes};
use tokio_util::sync::CancellationToken;

use self::markers::MarkerWriter;
use super::coordinator_driver::{Coordinator, CoordinatorLimits, Coordinators};
use super::groups::Groups;
use super::peers::messages::{from_wire, to_wire};
use super::peers::{PeerRequest, Peers};
use crate::runtime::Environment;
use crate::storage::Catalog;

pub(crate) struct Transactions {
    pub coordinators: Coordinators<TransactionCoordinator>,
    pub markers: Arc<MarkerWriter>,
}

impl Transactions {
    pub(super) fn new(
        env: &Arc<Environment>,
        catalog: &Arc<Catalog>,
        limits: &Arc<CoordinatorLimits>,
        peers: &Arc<Peers>,
        groups: &Arc<Groups>,
    ) -> Self {
        let (peers, groups) = (peers.clone(), groups.clone());
        let markers =
            Arc::new(MarkerWriter { env: env.clone(), catalog: catalog.clone(), peers, groups });
        Self { coordinators: Coordinators::new(env, catalog, limits, markers.clone()), markers }
    }

    /// Times out the transactions, and expires the ids, that a jump of the wall clock has made due.
    pub(crate) fn follow_clock(&self) {
        for coordinator in self.coordinators.all() {
            coordinator.operate(|machine, now, _| machine.follow_clock(now));
        }
    }

    /// Says whether a transaction has been decided, and still waits for its markers.
    pub(crate) fn has_pending_markers(&self) -> bool {
        let coordinators = self.coordinators.all();
        coordinators.iter().any(|it| it.operate(|machine, _, _| machine.has_pending_markers()))
    }

    /// Gives a request to the coordinator of its transactional id, if that is on this node.
    pub(crate) async fn ask(
        &self,
        closing: &CancellationToken,
        request: TransactionRequest,
    ) -> Result<TransactionResponse, ErrorCode> {
        let id = request.transactional_id().filter(|id| !id.is_empty());
        let coordinator = self.coordinators.of(id.ok_or(ErrorCode::InvalidRequest)?);
        ask_coordinator(&coordinator.ok_or(ErrorCode::NotCoordinator)?, closing, request).await
    }

    /// Adds partitions to a transaction, or only checks that they are in it. Returns those that are not.
    pub(crate) async fn add_partitions(
        &self,
        id: &StrBytes,
        producer: ProducerIdAndEpoch,
        partitions: PartitionSet,
        verify_only: bool,
    ) -> Result<PartitionSet, ErrorCode> {
        let request =
            TransactionRequest::AddPartitions { id: id.clone(), producer, partitions, verify_only };
        match self.ask(&self.markers.env.tasks.stopping, request).await? {
            TransactionResponse::Missing(missing) => Ok(missing),
            other => unreachable!("partitions were answered with {other:?}"),
        }
    }

    /// Does [`add_partitions`](Self::add_partitions) on whichever node the coordinator is.
    pub(crate) async fn add_partitions_anywhere(
        &self,
        id: &StrBytes,
        producer: ProducerIdAndEpoch,
        partitions: PartitionSet,
        verify_only: bool,
    ) -> Result<PartitionSet, ErrorCode> {
        let MarkerWriter { env, catalog, peers, .. } = &*self.markers;
        let leader =
            catalog.topics().coordinating(TRANSACTION_STATE, id).and_then(|it| it.1.leader);
        let Some(node) = leader.filter(|node| *node != env.id.0) else {
            return self.add_partitions(id, producer, partitions, verify_only).await;
        };
        let (producer, partitions) = ((producer.id.0, producer.epoch.0), to_wire(partitions));
        let request =
            PeerRequest::AddPartitions { id: id.to_string(), producer, partitions, verify_only };
        Box::pin(peers.ask(node, request)).await.map(from_wire)
    }
}

pub(crate) async fn ask_coordinator(
    coordinator: &Arc<Coordinator<TransactionCoordinator>>,
    closing: &CancellationToken,
    request: TransactionRequest,
) -> Result<TransactionResponse, ErrorCode> {
    let reply = coordinator.submit(|machine, now, _, ticket| {
        machine.handle(now, ticket, request);
        None
    });
    match reply.get(closing).await {
        Some(Ok(TransactionResponse::Refused(error))) => Err(error),
        Some(Ok(response)) => Ok(response),
        Some(Err(_)) | None => Err(ErrorCode::NotCoordinator),
    }
}
