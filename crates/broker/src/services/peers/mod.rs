//! The other brokers of a cluster. A broker alone has none, and asks only itself.
//!
//! A request to another node carries how much of the metadata log its sender has seen, and waits until
//! the receiver has applied that much. So a topic that the receiver does not know has been deleted.

mod election;
mod feature_level;
mod majority;
pub(crate) mod messages;
mod moves;
pub(crate) mod queries;
mod replicas;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clattering_log::{Append, WriteError};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::TopicName;
use clattering_records::{Batch, LeaderEpoch, Offset, ProducerEpoch, ProducerId, TopicId};
use clattering_replication::{Cluster, METADATA_TOPIC_ID};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use uuid::Uuid;

pub(crate) use self::election::Election;
pub use self::majority::NoMajority;
pub(crate) use self::messages::PeerRequest;
use self::messages::{decode_reply, encode, reply};
pub(crate) use self::replicas::{PartitionKey, Source};
use crate::runtime::Environment;
use crate::storage::{Catalog, METADATA_ROLL, TopicRef, rejection_code, write_error_code};

pub(crate) struct Peers {
    env: Arc<Environment>,
    catalog: Arc<Catalog>,
    /// This is `None` for a broker alone.
    pub cluster: Option<Arc<dyn Cluster>>,
    runtime: Handle,
}

impl Peers {
    pub(super) fn new(
        env: &Arc<Environment>,
        catalog: &Arc<Catalog>,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> Self {
        Self { env: env.clone(), catalog: catalog.clone(), cluster, runtime: Handle::current() }
    }

    /// Returns the ids of the other nodes that are alive.
    pub(crate) fn live(&self) -> Vec<i32> {
        let topics = self.catalog.topics();
        let nodes = topics.image.nodes().map(|(id, _)| id);
        nodes.filter(|&id| id != self.env.id.0 && topics.leaders.is_live(id)).collect()
    }

    pub(crate) fn copied_bytes(&self) -> u64 {
        self.cluster.as_ref().map_or(0, |cluster| cluster.copied_bytes())
    }

    /// Asks any node, which may be this one. After `NetworkException`, the node may or may not have
    /// acted.
    pub(crate) fn ask<T: DeserializeOwned>(
        &self,
        node: i32,
        request: PeerRequest,
    ) -> impl Future<Output = Result<T, ErrorCode>> {
        self.ask_with_extra_time(node, request, Duration::ZERO)
    }

    pub(crate) async fn ask_with_extra_time<T: DeserializeOwned>(
        &self,
        node: i32,
        request: PeerRequest,
        extra_time: Duration,
    ) -> Result<T, ErrorCode> {
        let seen = self.catalog.topics().metadata_end;
        let answer = match self.cluster.as_ref().filter(|_| node != self.env.id.0) {
            None => Box::pin(self.answer_from_storage(request)).await,
            Some(cluster) => cluster
                .ask(node, encode(&(seen.0, request)), extra_time)
                .await
                .map_err(|cause| {
                    tracing::debug!("node {node} did not answer: {cause}");
                    ErrorCode::NetworkException
                })?,
        };
        decode_reply(&answer)
    }

    /// Answers the requests that need only this node's partitions. Those for its coordinators and
    /// its HTTP routes are answered in `network`, and are never sent to the sender's own node.
    pub(crate) async fn answer_from_storage(&self, request: PeerRequest) -> Bytes {
        match request {
            PeerRequest::MetadataEnd { as_leader } => {
                let (log, epoch) =
                    (&self.catalog.metadata_log, self.catalog.topics().leaders.of_metadata().epoch);
                let end = (!as_leader || log.is_led_in(epoch)).then(|| log.view().high_watermark.0);
                reply(end.ok_or(ErrorCode::NotLeaderOrFollower))
            }
            PeerRequest::Append { topic, index, expect_offset, batch } => {
                let topic = TopicId(Uuid::from_u128(topic));
                reply(self.append(topic, index, expect_offset.map(Offset), batch.into()).await)
            }
            PeerRequest::LastMarker { topic, index, producer } => {
                let (topics, topic) =
                    (self.catalog.topics(), TopicRef::Name(TopicName(topic.into())));
                let led = topics.led(&topic, index, LeaderEpoch::NONE);
                reply(led.map(|it| {
                    it.log
                        .transaction_guard(ProducerId(producer), ProducerEpoch::NONE)
                        .last_marker
                        .0
                }))
            }
            PeerRequest::LogEnd { topic, index } => {
                let (topics, topic) =
                    (self.catalog.topics(), TopicRef::Name(TopicName(topic.into())));
                let led = topics.led(&topic, index, LeaderEpoch::NONE);
                reply(led.map(|it| it.log.view().high_watermark.0))
            }
            PeerRequest::Move(request) => self.answer_move(request).await,
            PeerRequest::Replicas { source, queries } => self.answer_queries(source, queries).await,
            PeerRequest::Elect { shard } => reply(self.hand_to_preferred_leader(shard).await),
            PeerRequest::CopiedBytes => reply(Ok(self.copied_bytes())),
            PeerRequest::InSync => reply(Ok(self.confirmed_in_sync())),
            PeerRequest::IgnoresCase => reply(Ok(self.catalog.store.ignores_case())),
            PeerRequest::WriteMarker { .. }
            | PeerRequest::AddPartitions { .. }
            | PeerRequest::Starts { .. }
            | PeerRequest::Share { .. }
            | PeerRequest::ShareStart { .. }
            | PeerRequest::Relay { .. } => reply::<()>(Err(ErrorCode::UnsupportedVersion)),
        }
    }

    async fn append(
        &self,
        topic: TopicId,
        index: i32,
        expect_offset: Option<Offset>,
        batch: Bytes,
    ) -> Result<i64, ErrorCode> {
        let topics = self.catalog.topics();
        let (log, roll, leadership) = match topics.with_id(topic) {
            Some(topic) => {
                let partition = topic.partition(index)?;
                (&partition.log, topic.roll(), &partition.leadership)
            }
            None if topic == METADATA_TOPIC_ID => {
                (&self.catalog.metadata_log, METADATA_ROLL, topics.leaders.of_metadata())
            }
            None => return Err(ErrorCode::UnknownTopicOrPartition),
        };
        let append = Append {
            batch: Batch::parse(&batch).map_err(|_| ErrorCode::CorruptMessage)?,
            leader_epoch: leadership.epoch,
            now: self.env.clock.wall(),
            expect_offset,
            roll,
            guard: None,
        };
        let receipt = log.submit(append).map_err(|rejection| rejection_code(&rejection))?;
        match receipt.durable().await {
            Ok(()) => Ok(receipt.next_offset.0),
            Err(WriteError::NotLeader) => Err(ErrorCode::RequestTimedOut),
            Err(other) => Err(write_error_code(&other)),
        }
    }
}
