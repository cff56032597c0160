//! DescribeTopicPartitions (KIP-966): topics in the order of their names, a page at a time.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::Topic;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::describe_topic_partitions_request::TopicRequest;
use clattering_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as Partition,
    DescribeTopicPartitionsResponseTopic as TopicResult,
};
use clattering_protocol::messages::{
    DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName,
    describe_topic_partitions_request,
};

use super::absence;
use crate::api::{
    Api, Authorized, Call, Gate, SelectorKind, authorized_operations, by_item, topic_denied,
};
use crate::handlers::brokers::Brokers;
use crate::services::faults::RequestPart;
use crate::storage::HostedTopic;

by_item!(DescribeTopicPartitionsRequest: topics => topics,
    |it, result| RequestPart::topic(&it.name), result.name = Some(it.name.clone()));

impl Api for DescribeTopicPartitionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic];

    /// The handler is given the visible topics by name, so that no page counts or points at another.
    fn authorize(mut gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        let rights = gate.rights.clone();
        let mut names: BTreeSet<_> = gate.request.topics.iter().map(|it| it.name.clone()).collect();
        let wants_all = names.is_empty();
        let start = gate.request.cursor.clone().unwrap_or_default();
        let is_bad_cursor =
            gate.request.cursor.is_some() && !wants_all && !names.contains(&start.topic_name);
        if is_bad_cursor || start.partition_index < 0 {
            return gate.refuse(ErrorCode::InvalidRequest.code());
        }
        if wants_all {
            names.extend(rights.topics.all().map(|topic| topic.wire_name.clone()));
        }
        let (visible, mut refused): (Vec<_>, Vec<_>) =
            names.split_off(&start.topic_name).into_iter().partition(|it| rights.sees_topic(it));
        refused.retain(|_| !wants_all);
        refused.iter().take(1).for_each(|name| rights.note_denial(Describe, Topic(name)));
        gate = gate.amend(move |reply, rights| {
            reply.topics.retain(|topic| !wants_all || topic.error_code == 0);
            for topic in &mut reply.topics {
                let name = topic.name.as_ref().map_or("", |name| name);
                rights.narrow(&mut topic.topic_authorized_operations, Topic(name));
            }
            let denied = TopicResult::default().with_error_code(topic_denied());
            reply.topics.extend(refused.into_iter().map(|it| denied.clone().with_name(Some(it))));
        });
        let Some(first) = visible.first() else { return gate.reply(Default::default()) };
        if *first != start.topic_name {
            gate.request.cursor = Some(
                describe_topic_partitions_request::Cursor::default().with_topic_name(first.clone()),
            );
        }
        gate.request.topics =
            visible.into_iter().map(|it| TopicRequest::default().with_name(it)).collect();
        Ok(gate)
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeTopicPartitionsResponse {
        let topics = call.topics();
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
        let page_size = call.env.settings.max_request_partition_size_limit;
        let page_size = i32::try_from(page_size).unwrap_or(i32::MAX);
        let mut room = request.response_partition_limit.min(page_size).max(1);
        for name in names.range::<TopicName, _>(&cursor.topic_name..) {
            if room == 0 {
                response.next_cursor = Some(Cursor::default().with_topic_name(name.clone()));
                break;
            }
            let Some(topic) = topics.named(name) else {
                let missing = failed(name.clone(), absence(name));
                response
                    .topics
                    .push(missing.with_topic_authorized_operations(authorized_operations::TOPIC));
                continue;
            };
            let count = topic.metadata.partitions;
            let first =
                if *name == cursor.topic_name { cursor.partition_index.min(count) } else { 0 };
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
}

fn describe(topic: &HostedTopic, brokers: &Brokers, indexes: Range<i32>) -> TopicResult {
    let page = topic.leaderships().skip(indexes.start as usize).take(indexes.len());
    let partitions = page.map(|(index, partition)| {
        let leadership = brokers.leadership(&partition);
        Partition::default()
            .with_partition_index(index)
            .with_leader_id(leadership.leader)
            .with_leader_epoch(partition.epoch.0)
            .with_replica_nodes(leadership.replicas)
            .with_isr_nodes(leadership.in_sync)
            .with_offline_replicas(leadership.offline)
            .with_eligible_leader_replicas(Some(Vec::new()))
            .with_last_known_elr(Some(Vec::new()))
    });
    TopicResult::default()
        .with_name(Some(topic.wire_name.clone()))
        .with_topic_id(topic.metadata.id.0)
        .with_is_internal(topic.metadata.is_internal())
        .with_partitions(partitions.collect())
        .with_topic_authorized_operations(authorized_operations::TOPIC)
}

fn failed(name: TopicName, error: ErrorCode) -> TopicResult {
    TopicResult::default().with_name(Some(name)).with_error_code(error.code())
}
