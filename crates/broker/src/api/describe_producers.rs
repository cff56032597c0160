//! DescribeProducers (KIP-664): who has written to a partition, and whose transaction is open.

use clattering_log::ActiveProducer;
use clattering_metadata::{Refusal, check_topic_name};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use clattering_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};
use clattering_records::{LeaderEpoch, Offset};
use indexmap::{IndexMap, IndexSet};

use super::Call;
use crate::topics::TopicRef;

const UNKNOWN_TOPIC: &str = "This server does not host this topic-partition.";

pub(super) async fn handle(
    call: Call<'_>,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let topics = call.node.catalog.topics();
    let mut distinct = IndexMap::<_, IndexSet<i32>>::new();
    for topic in request.topics {
        distinct.entry(topic.name).or_default().extend(topic.partition_indexes);
    }
    let described = distinct.into_iter().map(|(name, indexes)| {
        let partitions = indexes.into_iter().map(|index| {
            let response = PartitionResponse::default().with_partition_index(index);
            match topics.led(&TopicRef::Name(name.clone()), index, LeaderEpoch::NONE) {
                Ok(partition) => response.with_active_producers(
                    partition.log.active_producers().iter().map(describe).collect(),
                ),
                Err(_) if topics.named(&name).is_none() => {
                    let unknown = Refusal::new(ErrorCode::UnknownTopicOrPartition, UNKNOWN_TOPIC);
                    let Refusal { code, message } =
                        check_topic_name(&name).err().unwrap_or(unknown);
                    response.with_error_code(code.code()).with_error_message(Some(message.into()))
                }
                Err(error) => response.with_error_code(error.code()),
            }
        });
        TopicResponse::default().with_partitions(partitions.collect()).with_name(name)
    });
    DescribeProducersResponse::default().with_topics(described.collect())
}

fn describe(producer: &ActiveProducer) -> ProducerState {
    ProducerState::default()
        .with_producer_id(producer.id.0.into())
        .with_producer_epoch(producer.epoch.0.into())
        .with_last_sequence(producer.last_sequence)
        .with_last_timestamp(producer.last_timestamp.0)
        .with_coordinator_epoch(producer.coordinator_epoch)
        .with_current_txn_start_offset(producer.open_since.unwrap_or(Offset::NONE).0)
}
