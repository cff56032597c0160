//! DescribeProducers (KIP-664): who has written to a partition, and whose transaction is open.

use std::ops::RangeInclusive;

use clattering_log::ActiveProducer;
use clattering_metadata::Operation::Read;
use clattering_metadata::Resource::Topic;
use clattering_metadata::{Refusal, check_topic_name};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use clattering_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};
use clattering_records::{LeaderEpoch, Offset};
use indexmap::{IndexMap, IndexSet};

use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_partition};
use crate::services::faults::RequestPart;
use crate::storage::TopicRef;

const UNKNOWN_TOPIC: &str = "This server does not host this topic-partition.";

by_partition!(DescribeProducersRequest: topics[name].partition_indexes => topics.partitions,
    |_request, topic, index, result| RequestPart::partition(&topic.name, *index),
    (result.partition_index, result.error_message) = (*index, Some("The request was refused.".into())));

impl Api for DescribeProducersRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require_unless(Read, |it| matches!(it, Topic(name) if check_topic_name(name).is_err()))
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeProducersResponse {
        let topics = call.topics();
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
                        let unknown =
                            Refusal::new(ErrorCode::UnknownTopicOrPartition, UNKNOWN_TOPIC);
                        let Refusal { code, message } =
                            check_topic_name(&name).err().unwrap_or(unknown);
                        response
                            .with_error_code(code.code())
                            .with_error_message(Some(message.into()))
                    }
                    Err(error) => response.with_error_code(error.code()),
                }
            });
            TopicResponse::default().with_partitions(partitions.collect()).with_name(name)
        });
        DescribeProducersResponse::default().with_topics(described.collect())
    }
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
