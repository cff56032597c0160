//! Answers what other brokers ask of this one. The cluster carries their requests here.

use std::sync::Arc;

use bytes::Bytes;
use clattering_coordinator::ProducerIdAndEpoch;
use clattering_log::{Roll, TransactionGuard};
use clattering_metadata::AclSubject;
use clattering_protocol::ErrorCode;
use clattering_records::{Marker, Offset, ProducerEpoch, ProducerId, Timestamp, TopicId};
use clattering_replication::{BrokerCallbacks, LocalBroker, METADATA_TOPIC_ID};
use futures_util::future::BoxFuture;
use uuid::Uuid;

use crate::control::Control;
use crate::services::Services;
use crate::services::peers::PeerRequest;
use crate::services::peers::messages::{from_wire, reply, to_wire};
use crate::storage::METADATA_ROLL;

pub(crate) struct PeerRequestHandler(pub Control);

impl PeerRequestHandler {
    /// Returns the handle by which a cluster reaches this broker, for as long as `self` lives.
    pub(crate) fn local_broker(self: &Arc<Self>) -> LocalBroker {
        let catalog = &self.0.services.catalog;
        LocalBroker {
            callbacks: Arc::<Self>::downgrade(self),
            store: catalog.store.clone(),
            metadata_log: catalog.metadata_log.clone(),
            metadata_end: catalog.applied.subscribe(),
        }
    }

    /// Answers once this node has applied as much of the metadata log as the sender had.
    async fn respond(&self, request: &[u8]) -> Bytes {
        let Services { env, catalog, peers, groups, transactions, .. } = &*self.0.services;
        let Ok((seen, request)) = postcard::from_bytes::<(i64, PeerRequest)>(request) else {
            return reply::<()>(Err(ErrorCode::UnsupportedVersion));
        };
        if tokio::time::timeout(
            env.settings.cluster_lease,
            catalog.wait_until_applied(Offset(seen)),
        )
        .await
        .is_err()
        {
            return reply::<()>(Err(ErrorCode::NotLeaderOrFollower));
        }
        match request {
            PeerRequest::WriteMarker { topic, index, producer, commit, epoch, last_marker } => {
                let (producer_id, producer_epoch) =
                    (ProducerId(producer.0), ProducerEpoch(producer.1));
                let marker =
                    Marker { producer_id, producer_epoch, commit, coordinator_epoch: epoch };
                let guard = TransactionGuard::after_marker(Offset(last_marker));
                reply(transactions.markers.write_marker(&topic, index, marker, Some(guard)).await)
            }
            PeerRequest::AddPartitions { id, producer, partitions, verify_only } => {
                let producer = ProducerIdAndEpoch {
                    id: ProducerId(producer.0),
                    epoch: ProducerEpoch(producer.1),
                };
                let (id, partitions) = (id.into(), from_wire(partitions));
                let missing = transactions.add_partitions(&id, producer, partitions, verify_only);
                reply(missing.await.map(to_wire))
            }
            PeerRequest::Starts { readers, span } => reply(Ok(groups.starts_of(&readers, span))),
            PeerRequest::Share { index, request } => {
                self.0.services.share_partitions.answer(index, request).await
            }
            PeerRequest::ShareStart { group, topic, index } => {
                reply(groups.own_share_start(group, TopicId(Uuid::from_u128(topic)), index))
            }
            PeerRequest::Relay { viewer, body } => {
                let viewer = viewer.map(|(principal, host, allows_if_no_acl)| {
                    Arc::new(AclSubject { principal: principal.into(), host, allows_if_no_acl })
                });
                let answer = Control { viewer, ..self.0.clone() }.answer_relayed(body).await;
                reply(answer.ok_or(ErrorCode::UnsupportedVersion))
            }
            other => peers.answer_from_storage(other).await,
        }
    }
}

impl BrokerCallbacks for PeerRequestHandler {
    fn rolling(&self, topic: TopicId) -> Option<(Timestamp, Roll)> {
        let Services { env, catalog, .. } = &*self.0.services;
        let roll = match topic {
            METADATA_TOPIC_ID => METADATA_ROLL,
            _ => catalog.topics().with_id(topic)?.roll(),
        };
        Some((env.clock.wall(), roll))
    }

    fn answer(self: Arc<Self>, request: &[u8]) -> BoxFuture<'_, Bytes> {
        Box::pin(async move { self.respond(request).await })
    }
}
