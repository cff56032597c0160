//! What brokers ask of one another.
//!
//! A question carries how much of the metadata log its sender has seen, and waits until that is in
//! effect. So a topic that the answering node does not know has been deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use clattering_coordinator::{Incarnation, PartitionSet};
use clattering_log::{Append, TransactionGuard, WriteError};
use clattering_metadata::Subject;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::TopicName;
use clattering_records::{Batch, LeaderEpoch, Marker, Offset, ProducerEpoch, ProducerId, TopicId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::catalog::{METADATA_ROLL, METADATA_TOPIC_ID};
use crate::node::{Node, blocking};
use crate::topics::{TopicRef, rejection_code, write_error_code};
use crate::{Control, transactions};

type Partitions = BTreeMap<String, BTreeSet<i32>>;

/// Nodes of different versions exchange these, so a new kind goes last.
#[derive(Serialize, Deserialize)]
pub(crate) enum Question {
    /// Gives the end of the node's metadata log.
    MetadataEnd { as_leader: bool },
    /// Gives the offset after the batch, which has been checked.
    Append { topic: u128, index: i32, expect_offset: Option<i64>, batch: Vec<u8> },
    /// Gives the offset of the producer's last marker.
    LastMarker { topic: String, index: i32, producer: i64 },
    /// Writes a marker, unless one has come for its producer since `last_marker`.
    Mark {
        topic: String,
        index: i32,
        producer: (i64, i16),
        commit: bool,
        epoch: i32,
        last_marker: i64,
    },
    /// Gives the partitions that are not in the transaction.
    Enlist { id: String, producer: (i64, i16), partitions: Partitions, verify_only: bool },
    /// For the node's [`Relay`](crate::Relay).
    Relay { viewer: Option<(String, IpAddr, bool)>, body: Vec<u8> },
    /// Gives the nodes that are in sync with the metadata log, if the node leads a shard.
    InSync,
    /// Says whether the node's file system ignores letter case.
    IgnoresCase,
}

impl Question {
    pub(crate) fn append(
        topic: TopicId,
        index: i32,
        expect: Option<Offset>,
        batch: &Batch,
    ) -> Self {
        let (expect_offset, batch) = (expect.map(|it| it.0), batch.to_bytes().into());
        Self::Append { topic: topic.0.as_u128(), index, expect_offset, batch }
    }

    pub(crate) fn mark(topic: String, index: i32, marker: Marker, last_marker: i64) -> Self {
        Self::Mark {
            topic,
            index,
            producer: (marker.producer_id.0, marker.producer_epoch.0),
            commit: marker.commit,
            epoch: marker.coordinator_epoch,
            last_marker,
        }
    }

    pub(crate) fn relay(viewer: Option<&Subject>, body: Vec<u8>) -> Self {
        let viewer = viewer.map(|it| (it.principal.to_string(), it.host, it.may_use_unlisted));
        Self::Relay { viewer, body }
    }
}

impl Node {
    /// Asks any node, this one too. `NetworkException` leaves open whether it acted.
    pub(crate) async fn ask<T: DeserializeOwned>(
        self: &Arc<Self>,
        node: i32,
        question: Question,
    ) -> Result<T, ErrorCode> {
        let seen = self.catalog.topics().metadata_end;
        let answer = match self.cluster.as_ref().filter(|_| node != self.id.0) {
            None => Box::pin(respond(self, seen, question)).await,
            Some(cluster) => {
                cluster.ask(node, encode(&(seen.0, question))).await.map_err(|cause| {
                    tracing::debug!("node {node} did not answer: {cause}");
                    ErrorCode::NetworkException
                })?
            }
        };
        let outcome = postcard::from_bytes::<Result<T, i16>>(&answer).unwrap_or(Err(-1));
        outcome
            .map_err(|code| ErrorCode::try_from_code(code).unwrap_or(ErrorCode::UnknownServerError))
    }

    /// [`transactions::enlist`], at the coordinator on `node`.
    pub(crate) async fn enlist_at(
        self: &Arc<Self>,
        node: i32,
        id: &str,
        producer: Incarnation,
        partitions: PartitionSet,
        verify_only: bool,
    ) -> Result<PartitionSet, ErrorCode> {
        let (producer, partitions) = ((producer.id.0, producer.epoch.0), to_wire(partitions));
        let question = Question::Enlist { id: id.into(), producer, partitions, verify_only };
        self.ask(node, question).await.map(from_wire)
    }
}

pub(super) async fn answer(node: &Arc<Node>, question: &[u8]) -> Bytes {
    let Ok((seen, question)) = postcard::from_bytes::<(i64, Question)>(question) else {
        return reply::<()>(Err(ErrorCode::UnsupportedVersion));
    };
    respond(node, Offset(seen), question).await
}

/// Once as much of the metadata is in effect as the asker has `seen`.
async fn respond(node: &Arc<Node>, seen: Offset, question: Question) -> Bytes {
    let reached = tokio::time::timeout(node.settings.cluster_lease, node.catalog.reach(seen));
    if reached.await.is_err() {
        return reply::<()>(Err(ErrorCode::NotLeaderOrFollower));
    }
    match question {
        Question::MetadataEnd { as_leader } => {
            let (log, epoch) =
                (&node.catalog.metadata_log, node.catalog.topics().roster.of_metadata().epoch);
            let end = (!as_leader || log.is_led_in(epoch)).then(|| log.view().high_watermark.0);
            reply(end.ok_or(ErrorCode::NotLeaderOrFollower))
        }
        Question::Append { topic, index, expect_offset, batch } => {
            let topic = TopicId(Uuid::from_u128(topic));
            reply(append(node, topic, index, expect_offset.map(Offset), batch.into()).await)
        }
        Question::LastMarker { topic, index, producer } => {
            let (topics, topic) = (node.catalog.topics(), TopicRef::Name(TopicName(topic.into())));
            let led = topics.led(&topic, index, LeaderEpoch::NONE);
            reply(led.map(|it| {
                it.log.transaction_guard(ProducerId(producer), ProducerEpoch::NONE).last_marker.0
            }))
        }
        Question::Mark { topic, index, producer, commit, epoch, last_marker } => {
            let (producer_id, producer_epoch) = (ProducerId(producer.0), ProducerEpoch(producer.1));
            let marker = Marker { producer_id, producer_epoch, commit, coordinator_epoch: epoch };
            let guard = TransactionGuard::after_marker(Offset(last_marker));
            reply(transactions::write_marker(node, &topic, index, marker, Some(guard)).await)
        }
        Question::Enlist { id, producer, partitions, verify_only } => {
            let producer =
                Incarnation { id: ProducerId(producer.0), epoch: ProducerEpoch(producer.1) };
            let (id, partitions) = (id.into(), from_wire(partitions));
            let missing = transactions::enlist(node, &id, producer, partitions, verify_only);
            reply(missing.await.map(to_wire))
        }
        Question::InSync => reply(Ok(node.confirmed_in_sync())),
        Question::IgnoresCase => reply(Ok(node.catalog.store.ignores_case())),
        Question::Relay { viewer, body } => {
            let viewer = viewer.map(|(principal, host, may_use_unlisted)| {
                Arc::new(Subject { principal: principal.into(), host, may_use_unlisted })
            });
            let (relay, control) = (node.relay, Control { node: node.clone(), viewer });
            let answer = blocking(move || relay.map(|relay| relay(&control, &body))).await;
            reply(answer.ok_or(ErrorCode::UnsupportedVersion))
        }
    }
}

async fn append(
    node: &Node,
    topic: TopicId,
    index: i32,
    expect_offset: Option<Offset>,
    batch: Bytes,
) -> Result<i64, ErrorCode> {
    let topics = node.catalog.topics();
    let (log, roll) = match topics.with_id(topic) {
        Some(topic) => (&topic.partition(index)?.log, topic.roll()),
        None if topic == METADATA_TOPIC_ID => (&node.catalog.metadata_log, METADATA_ROLL),
        None => return Err(ErrorCode::UnknownTopicOrPartition),
    };
    let append = Append {
        batch: Batch::parse(&batch).map_err(|_| ErrorCode::CorruptMessage)?,
        leader_epoch: topics.roster.lead(topic, index).epoch,
        now: node.clock.wall(),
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

fn reply<T: Serialize>(outcome: Result<T, ErrorCode>) -> Bytes {
    encode(&outcome.map_err(|error| error.code()))
}

fn encode(value: &impl Serialize) -> Bytes {
    postcard::to_stdvec(value).expect("these types have a form").into()
}

fn to_wire(partitions: PartitionSet) -> Partitions {
    partitions.into_iter().map(|(topic, indexes)| (topic.to_string(), indexes)).collect()
}

fn from_wire(partitions: Partitions) -> PartitionSet {
    partitions.into_iter().map(|(topic, indexes)| (TopicName(topic.into()), indexes)).collect()
}
