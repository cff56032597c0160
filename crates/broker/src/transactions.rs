//! The transaction coordinators: the way to them, and the writing of their markers.

use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::{
    BatchNumber, ClockOffset, Ending, Incarnation, Output, PartitionSet, RecordError, Response,
    TransactionConfig, TransactionCoordinator, TransactionEvent, TransactionRequest as Request,
    TransactionResponse,
};
use clattering_log::{Append, TransactionGuard};
use clattering_metadata::{CONSUMER_OFFSETS, Image, TRANSACTION_STATE};
use clattering_protocol::{ErrorCode, Quoted, StrBytes};
use clattering_records::{Marker, ProducerId, Timestamp};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::api::{Boxed, Call};
use crate::cluster::Question;
use crate::driver::{Coordinator, Shard, Shards, Tenure, Write};
use crate::groups;
use crate::node::Node;
use crate::state_log::Entry;
use crate::topics::{rejection_code, write_error_code};

/// The pause before markers are written again doubles from the first of these to the second.
const MARKER_RETRY: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(500)];

pub(crate) type Transactions = Shards<TransactionCoordinator>;

/// Gives a request to the coordinator of its transactional id, if that is here.
pub(crate) async fn ask(
    node: &Arc<Node>,
    leaving: &CancellationToken,
    request: Request,
) -> Result<TransactionResponse, ErrorCode> {
    let id = request.transactional_id().filter(|id| !id.is_empty());
    let shard = node.transactions.of(id.ok_or(ErrorCode::InvalidRequest)?);
    ask_shard(node, leaving, &shard.ok_or(ErrorCode::NotCoordinator)?, request).await
}

pub(crate) async fn ask_shard(
    node: &Arc<Node>,
    leaving: &CancellationToken,
    shard: &Arc<Shard<TransactionCoordinator>>,
    request: Request,
) -> Result<TransactionResponse, ErrorCode> {
    let answer = shard.submit(node, |coordinator, now, _, ticket| {
        coordinator.handle(now, ticket, request);
        None
    });
    match answer.get(leaving).await {
        Some(Ok(TransactionResponse::Refused(error))) => Err(error),
        Some(Ok(response)) => Ok(response),
        Some(Err(_)) | None => Err(ErrorCode::NotCoordinator),
    }
}

/// For the requests that may need an unused producer id. Returns who the producer is now.
pub(crate) async fn renew(
    Call { node, client, .. }: &Call<'_>,
    request: impl Fn(Option<ProducerId>) -> Request,
) -> Result<Incarnation, ErrorCode> {
    let mut response = ask(node, &client.leaving, request(None)).await?;
    if response == TransactionResponse::NeedsProducerId {
        let request = request(Some(node.new_producer_id().await?));
        response = ask(node, &client.leaving, request).await?;
    }
    match response {
        TransactionResponse::Continue(producer) => Ok(producer),
        other => unreachable!("a producer was answered with {other:?}"),
    }
}

/// Adds partitions to a transaction, or checks that they are in it. Returns those that are not.
pub(crate) async fn enlist(
    node: &Arc<Node>,
    id: &StrBytes,
    producer: Incarnation,
    partitions: PartitionSet,
    verify_only: bool,
) -> Result<PartitionSet, ErrorCode> {
    let request = Request::Enlist { id: id.clone(), producer, partitions, verify_only };
    match ask(node, &node.stopping, request).await? {
        TransactionResponse::Missing(missing) => Ok(missing),
        other => unreachable!("partitions were answered with {other:?}"),
    }
}

/// The same, on whichever node the coordinator is.
pub(crate) async fn enlist_anywhere(
    node: &Arc<Node>,
    id: &StrBytes,
    producer: Incarnation,
    partitions: PartitionSet,
    verify_only: bool,
) -> Result<PartitionSet, ErrorCode> {
    let coordinator =
        node.catalog.topics().coordinating(TRANSACTION_STATE, id).and_then(|it| it.1.leader);
    match coordinator.filter(|other| *other != node.id.0) {
        Some(other) => Box::pin(node.enlist_at(other, id, producer, partitions, verify_only)).await,
        None => enlist(node, id, producer, partitions, verify_only).await,
    }
}

/// The leader of a partition and where the producer stands there, unless that is this node.
///
/// A marker that the network delays could end a later transaction. So it is written only if no
/// other has come since.
async fn guard_elsewhere(
    node: &Arc<Node>,
    (topic, index): (&str, i32),
    marker: Marker,
) -> Option<Result<(i32, i64), ErrorCode>> {
    let leader = node.catalog.topics().named(topic)?.partition(index).ok()?.lead.leader;
    let leader = leader.filter(|leader| *leader != node.id.0)?;
    let question =
        Question::LastMarker { topic: topic.into(), index, producer: marker.producer_id.0 };
    Some(node.ask(leader, question).await.map(|last_marker| (leader, last_marker)))
}

/// Starts a marker on its way.
fn send_marker(
    node: &Arc<Node>,
    (topic, index): (&str, i32),
    marker: Marker,
    elsewhere: Option<Result<(i32, i64), ErrorCode>>,
) -> Boxed<'static, Result<(), ErrorCode>> {
    let Some(elsewhere) = elsewhere else { return write_marker(node, topic, index, marker, None) };
    let (node, topic) = (node.clone(), topic.to_owned());
    Box::pin(async move {
        let (leader, last_marker) = elsewhere?;
        node.ask(leader, Question::mark(topic, index, marker, last_marker)).await
    })
}

/// Submits a marker at once. The result waits until it is durable.
pub(crate) fn write_marker(
    node: &Arc<Node>,
    topic: &str,
    index: i32,
    marker: Marker,
    guard: Option<TransactionGuard>,
) -> Boxed<'static, Result<(), ErrorCode>> {
    let submit = || -> Result<Boxed<'static, _>, ErrorCode> {
        let topics = node.catalog.topics();
        let topic = topics.named(topic).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        let partition = topic.partition(index)?;
        if &*topic.metadata.name == CONSUMER_OFFSETS {
            let shard = node.groups.shards.at(index).ok_or(ErrorCode::NotCoordinator)?;
            let (answer, stopped) =
                (groups::end_transaction(node, &shard, marker, guard), node.stopped.clone());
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
        let now = node.clock.wall();
        let append = Append {
            batch: marker.to_batch(now),
            leader_epoch: partition.lead.epoch,
            now,
            expect_offset: None,
            roll: topic.roll(),
            guard,
        };
        let receipt =
            partition.log.submit(append).map_err(|rejection| rejection_code(&rejection))?;
        Ok(Box::pin(
            async move { receipt.durable().await.map_err(|error| write_error_code(&error)) },
        ))
    };
    submit().unwrap_or_else(|error| Box::pin(async move { Err(error) }))
}

/// Writes a transaction's markers, however long that takes, and then lets it complete.
async fn finish(
    node: Arc<Node>,
    tenure: Tenure<TransactionCoordinator>,
    decision: Write,
    ending: Ending,
) -> Option<()> {
    decision.succeeds().await.then_some(())?;
    let marker = Marker {
        producer_id: ending.producer.id,
        producer_epoch: ending.producer.epoch,
        commit: ending.commit,
        coordinator_epoch: tenure.epoch().0,
    };
    let topics = ending.partitions.iter();
    let mut unmarked: Vec<_> = topics
        .flat_map(|(topic, indexes)| indexes.iter().map(|&index| (topic.as_str(), index)))
        .collect();
    let mut pause = MARKER_RETRY[0];
    loop {
        let guards = join_all(unmarked.iter().map(|&it| guard_elsewhere(&node, it, marker))).await;
        // Under the coordinator's lock: after a reload, this marker could end a later transaction.
        let writes = tenure.operate(&node, |_, _| {
            let send = |(&partition, guard)| send_marker(&node, partition, marker, guard);
            Vec::from_iter(unmarked.iter().zip(guards).map(send))
        })?;
        for (partition, outcome) in
            std::mem::take(&mut unmarked).into_iter().zip(join_all(writes).await)
        {
            // A deleted topic needs no marker. An internal one, or one that a later epoch has reached, takes none.
            use ErrorCode::{InvalidProducerEpoch, InvalidTopicException, UnknownTopicOrPartition};
            match outcome {
                Ok(())
                | Err(UnknownTopicOrPartition | InvalidTopicException | InvalidProducerEpoch) => {}
                Err(_) => unmarked.push(partition),
            }
        }
        if unmarked.is_empty() {
            return tenure
                .operate(&node, |coordinator, now| coordinator.markers_written(now, &ending.id));
        }
        tenure.operate(&node, |coordinator, _| coordinator.markers_delayed(&ending.id))?;
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(MARKER_RETRY[1]);
    }
}

impl Coordinator for TransactionCoordinator {
    const TOPIC: &'static str = TRANSACTION_STATE;
    type Response = TransactionResponse;
    type Event = TransactionEvent;

    fn new(node: &Node) -> Self {
        Self::new(TransactionConfig {
            max_timeout: node.settings.transaction_max_timeout,
            id_expiry: node.settings.transactional_id_expiration,
            max_bytes: node.max_coordinator_bytes.clone(),
        })
    }

    fn replay(&mut self, entry: Entry<'_>) -> Result<(), RecordError> {
        match entry {
            Entry::Record { key, value, .. } => self.replay(key, value),
            Entry::Marker(_) => Ok(()),
        }
    }

    fn loaded(&mut self, now: Timestamp, _: &Image) {
        self.loaded(now);
    }

    fn set_clock_offset(&mut self, offset: ClockOffset) {
        self.set_clock_offset(offset);
    }

    fn unload(&mut self) {
        self.unload();
    }

    fn advance(&mut self, now: Timestamp, _: &Image) {
        self.advance(now);
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        self.next_deadline()
    }

    fn drain(&mut self, _: Timestamp, _: &Image) -> Output<TransactionResponse, TransactionEvent> {
        self.drain()
    }

    fn awaited_by(event: &TransactionEvent) -> Option<BatchNumber> {
        match event {
            TransactionEvent::Ending(ending) => ending.after,
            TransactionEvent::TimedOut { .. } => None,
        }
    }

    fn act_on(event: TransactionEvent, decision: Write, tenure: Tenure<Self>, node: &Arc<Node>) {
        match event {
            TransactionEvent::Ending(ending) => {
                node.spawn_background(|node| finish(node, tenure, decision, ending));
            }
            TransactionEvent::TimedOut { id, timeout } => {
                let (id, timeout) = (Quoted(&id), timeout.as_millis());
                tracing::info!(
                    "aborting the transaction of {id}, which has been open for {timeout} ms"
                );
            }
        }
    }
}
