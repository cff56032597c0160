//! DescribeTopicPartitions (KIP-966): topics in the order of their names, a page at a time.

use std::collections::BTreeSet;
use std::ops::Range;

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as Partition,
    DescribeTopicPartitionsResponseTopic as Topic,
};
use clattering_protocol::messages::{
    DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName,
};

use super::brokers::Brokers;
use super::{Call, metadata, operations};
use crate::topics::HostedTopic;

pub(super) async fn handle(
    call: Call<'_>,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let topics = call.node.catalog.topics();
    let names: BTreeSet<TopicName> = if request.topics.is_empty() {
        topics.all().map(|topic| topic.wire_name.clone()).collect()
    } else {
        request.topics.iter().map(|topic| topic.name.clone()).collect()
    };
    let mut response = DescribeTopicPartitionsResponse::default();
    if let Some(cursor) = &request.cursor
        && (cursor.partition_index < 0
            || !request.topics.is_empty() && !names.contains(&cursor.topic_name))
    {
        let refuse = |name| failed(name, ErrorCode::InvalidRequest);
        response.topics = request.topics.into_iter().map(|topic| refuse(topic.name)).collect();
        return response;
    }

    let brokers = Brokers::new(&call, &topics);
    let cursor = request.cursor.unwrap_or_default();
    let page_size = call.node.settings.max_request_partition_size_limit;
    let page_size = i32::try_from(page_size).unwrap_or(i32::MAX);
    let mut room = request.response_partition_limit.min(page_size).max(1);
    for name in names.range::<TopicName, _>(&cursor.topic_name..) {
        if room == 0 {
            response.next_cursor = Some(Cursor::default().with_topic_name(name.clone()));
            break;
        }
        let Some(topic) = topics.named(name) else {
            let missing = failed(name.clone(), metadata::absence(name));
            response.topics.push(missing.with_topic_authorized_operations(operations::TOPIC));
            continue;
        };
        let count = topic.metadata.partitions;
        let first = if *name == cursor.topic_name { cursor.partition_index.min(count) } else { 0 };
        let end = count.min(first.saturating_add(room));
        room -= end - first;
        response.topics.push(describe(topic, &brokers, first..end));
        if end < count {
            response.next_cursor =
                Some(Cursor::default().with_topic_name(name.clone()).with_partition_index(end));
            break;
        }
    }
    response
}

fn describe(topic: &HostedTopic, brokers: &Brokers, indexes: Range<i32>) -> Topic {
    let page = topic.partitions().skip(indexes.start as usize).take(indexes.len());
    let partitions = page.map(|(index, partition)| {
        let leadership = brokers.leadership(&partition.lead);
        Partition::default()
            .with_partition_index(index)
            .with_leader_id(leadership.leader)
            .with_leader_epoch(partition.lead.epoch.0)
            .with_replica_nodes(leadership.replicas)
            .with_isr_nodes(leadership.in_sync)
            .with_offline_replicas(leadership.offline)
            .with_eligible_leader_replicas(Some(Vec::new()))
            .with_last_known_elr(Some(Vec::new()))
    });
    Topic::default()
        .with_name(Some(topic.wire_name.clone()))
        .with_topic_id(topic.metadata.id.0)
        .with_is_internal(topic.metadata.is_internal())
        .with_partitions(partitions.collect())
        .with_topic_authorized_operations(operations::TOPIC)
}

fn failed(name: TopicName, error: ErrorCode) -> Topic {
    Topic::default().with_name(Some(name)).with_error_code(error.code())
}
