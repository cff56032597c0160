//! Writes the markers that end a transaction, on this node or through a partition's leader.

use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::{PendingMarkers, Response, TransactionCoordinator};
use clattering_log::{Append, TransactionGuard};
use clattering_metadata::CONSUMER_OFFSETS;
use clattering_protocol::ErrorCode;
use clattering_records::Marker;
use futures_util::future::{BoxFuture, join_all};

use crate::runtime::Environment;
use crate::services::coordinator_driver::{CoordinatorHandle, WriteStatus};
use crate::services::groups::Groups;
use crate::services::peers::{PeerRequest, Peers};
use crate::storage::{Catalog, rejection_code, write_error_code};

/// The pause before markers are written again doubles from the first of these to the second.
const MARKER_RETRY: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(500)];

pub(crate) struct MarkerWriter {
    pub(super) env: Arc<Environment>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) peers: Arc<Peers>,
    pub(super) groups: Arc<Groups>,
}

impl MarkerWriter {
    /// Returns a partition's leader and the offset of the producer's last marker there, unless this
    /// node is the leader. A marker that the network delays could end a later transaction, so it is
    /// written only if no other has come since.
    async fn remote_last_marker(
        self: &Arc<Self>,
        (topic, index): (&str, i32),
        marker: Marker,
    ) -> Option<Result<(i32, i64), ErrorCode>> {
        let leader = self.catalog.topics().named(topic)?.leadership(index).ok()?.leader;
        let leader = leader.filter(|leader| *leader != self.env.id.0)?;
        let request =
            PeerRequest::LastMarker { topic: topic.into(), index, producer: marker.producer_id.0 };
        Some(self.peers.ask(leader, request).await.map(|last_marker| (leader, last_marker)))
    }

    /// Starts a marker on its way.
    fn send_marker(
        self: &Arc<Self>,
        (topic, index): (&str, i32),
        marker: Marker,
        elsewhere: Option<Result<(i32, i64), ErrorCode>>,
    ) -> BoxFuture<'static, Result<(), ErrorCode>> {
        let Some(elsewhere) = elsewhere else {
            return self.write_marker(topic, index, marker, None);
        };
        let (peers, topic) = (self.peers.clone(), topic.to_owned());
        Box::pin(async move {
            let (leader, last_marker) = elsewhere?;
            peers.ask(leader, PeerRequest::write_marker(topic, index, marker, last_marker)).await
        })
    }

    /// Submits a marker at once. The result waits until it is durable.
    pub(crate) fn write_marker(
        self: &Arc<Self>,
        topic: &str,
        index: i32,
        marker: Marker,
        guard: Option<TransactionGuard>,
    ) -> BoxFuture<'static, Result<(), ErrorCode>> {
        let submit = || -> Result<BoxFuture<'static, _>, ErrorCode> {
            let topics = self.catalog.topics();
            let topic = topics.named(topic).ok_or(ErrorCode::UnknownTopicOrPartition)?;
            let partition = topic.partition(index)?;
            if &*topic.metadata.name == CONSUMER_OFFSETS {
                let coordinator =
                    self.groups.coordinators.at(index).ok_or(ErrorCode::NotCoordinator)?;
                let (answer, stopped) = (
                    self.groups.end_transaction(&coordinator, marker, guard),
                    self.env.tasks.stopped.clone(),
                );
                return Ok(Box::pin(async move {
                    match answer.get(&stopped).await {
                        Some(Ok(Response::EndTransaction(outcome))) => outcome,
                        _ => Err(ErrorCode::NotCoordinator),
                    }
                }));
            }
            if topic.metadata.is_internal() {
                return Err(ErrorCode::InvalidTopicException);
            }
            let now = self.env.clock.wall();
            let append = Append {
                batch: marker.to_batch(now),
                leader_epoch: partition.leadership.epoch,
                now,
                expect_offset: None,
                roll: topic.roll(),
                guard,
            };
            let receipt =
                partition.log.submit(append).map_err(|rejection| rejection_code(&rejection))?;
            Ok(Box::pin(async move {
                receipt.durable().await.map_err(|error| write_error_code(&error))
            }))
        };
        submit().unwrap_or_else(|error| Box::pin(async move { Err(error) }))
    }

    /// Writes a transaction's markers, however long that takes, and then lets it complete.
    pub(super) async fn finish(
        self: Arc<Self>,
        source: CoordinatorHandle<TransactionCoordinator>,
        decision: WriteStatus,
        ending: PendingMarkers,
    ) -> Option<()> {
        decision.succeeds().await.then_some(())?;
        let marker = Marker {
            producer_id: ending.producer.id,
            producer_epoch: ending.producer.epoch,
            commit: ending.commit,
            coordinator_epoch: source.epoch().0,
        };
        let topics = ending.partitions.iter();
        let mut unmarked: Vec<_> = topics
            .flat_map(|(topic, indexes)| indexes.iter().map(|&index| (topic.as_str(), index)))
            .collect();
        let mut pause = MARKER_RETRY[0];
        loop {
            let guards =
                join_all(unmarked.iter().map(|&it| self.remote_last_marker(it, marker))).await;
            // This runs under the coordinator's lock, since after a reload the marker could end a later
            // transaction.
            let writes = source.operate(|_, _| {
                let send = |(&partition, guard)| self.send_marker(partition, marker, guard);
                Vec::from_iter(unmarked.iter().zip(guards).map(send))
            })?;
            for (partition, outcome) in
                std::mem::take(&mut unmarked).into_iter().zip(join_all(writes).await)
            {
                // A deleted topic needs no marker. An internal topic takes none, and nor does a
                // partition that has seen a later epoch.
                use ErrorCode::{
                    InvalidProducerEpoch, InvalidTopicException, UnknownTopicOrPartition,
                };
                match outcome {
                    Ok(())
                    | Err(UnknownTopicOrPartition | InvalidTopicException | InvalidProducerEpoch) =>
                        {}
                    Err(_) => unmarked.push(partition),
                }
            }
            if unmarked.is_empty() {
                return source
                    .operate(|coordinator, now| coordinator.markers_written(now, &ending.id));
            }
            source.operate(|coordinator, _| coordinator.markers_delayed(&ending.id))?;
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(MARKER_RETRY[1]);
        }
    }
}
