//! The [`Shape`] of every served API.

use std::collections::BTreeSet;

use bytes::Bytes;
use clattering_protocol::messages::ApiKey::{self, *};
use clattering_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use clattering_protocol::messages::add_partitions_to_txn_response::AddPartitionsToTxnTopicResult;
use clattering_protocol::messages::describe_log_dirs_response::DescribeLogDirsResult;
use clattering_protocol::messages::*;
use clattering_protocol::{ErrorCode, StrBytes};
use uuid::Uuid;

use super::{Divisible, Part, Selection, Shape, added, by_item, by_partition, whole};

/// The APIs whose requests can be chosen by topic and partition.
#[rustfmt::skip]
pub(crate) const BY_PARTITION: &[ApiKey] = &[
    Produce, Fetch, ListOffsets, Metadata, OffsetCommit, TxnOffsetCommit, DeleteRecords,
    OffsetForLeaderEpoch, DescribeProducers, AddPartitionsToTxn,
];
/// By topic, and not by partition.
#[rustfmt::skip]
pub(crate) const BY_TOPIC: &[ApiKey] = &[
    CreateTopics, DeleteTopics, CreatePartitions, DescribeTopicPartitions, DescribeConfigs,
    AlterConfigs, IncrementalAlterConfigs,
];
#[rustfmt::skip]
pub(crate) const BY_GROUP: &[ApiKey] = &[
    FindCoordinator, JoinGroup, SyncGroup, Heartbeat, LeaveGroup, ConsumerGroupHeartbeat,
    OffsetCommit, OffsetFetch, OffsetDelete, AddOffsetsToTxn, TxnOffsetCommit, DescribeGroups,
    ConsumerGroupDescribe, DeleteGroups, DescribeConfigs, AlterConfigs, IncrementalAlterConfigs,
];

whole!(ApiVersionsRequest);
whole!(DescribeAclsRequest);
whole!(DescribeClusterRequest);
// Before version 3, only a directory can have an error.
whole!(DescribeLogDirsRequest, |_version, reply| {
    let directory = DescribeLogDirsResult::default().with_error_code(reply.error_code);
    reply.with_results(vec![directory])
});
whole!(DescribeQuorumRequest);
whole!(EndTxnRequest);
whole!(InitProducerIdRequest, |_version, reply| reply.with_producer_epoch(-1));
whole!(ListConfigResourcesRequest);
whole!(ListGroupsRequest);
whole!(ListPartitionReassignmentsRequest);
whole!(ListTransactionsRequest);
whole!(SaslAuthenticateRequest);
whole!(SaslHandshakeRequest);
whole!(AddOffsetsToTxnRequest, group: group_id);
whole!(ConsumerGroupHeartbeatRequest, group: group_id);
whole!(HeartbeatRequest, group: group_id);
whole!(JoinGroupRequest, group: group_id,
    |version, reply| reply.with_protocol_name((version < 7).then(StrBytes::default)));
whole!(LeaveGroupRequest, group: group_id);
whole!(OffsetDeleteRequest, group: group_id);
whole!(SyncGroupRequest, group: group_id);

by_item!(CreateTopicsRequest: topics => topics,
    |it, result| Part::topic(&it.name), result.name = it.name.clone());
by_item!(CreatePartitionsRequest: topics => results,
    |it, result| Part::topic(&it.name), result.name = it.name.clone());
by_item!(DescribeTopicPartitionsRequest: topics => topics,
    |it, result| Part::topic(&it.name), result.name = Some(it.name.clone()));
by_item!(DescribeGroupsRequest: groups => groups,
    |id, result| Part::group(id), result.group_id = id.clone());
by_item!(ConsumerGroupDescribeRequest: group_ids => groups,
    |id, result| Part::group(id), result.group_id = id.clone());
by_item!(DeleteGroupsRequest: groups_names => results,
    |id, result| Part::group(id), result.group_id = id.clone());
by_item!(DescribeTransactionsRequest: transactional_ids => transaction_states,
    |id, result| Part::transaction(id), result.transactional_id = id.clone());
by_item!(CreateAclsRequest: creations => results, |_it, result| Part::default(), {});
by_item!(DeleteAclsRequest: filters => filter_results, |_it, result| Part::default(), {});
by_item!(DescribeConfigsRequest: resources => results,
    |it, result| resource(it.resource_type, &it.resource_name),
    (result.resource_type, result.resource_name) = (it.resource_type, it.resource_name.clone()));
by_item!(AlterConfigsRequest: resources => responses,
    |it, result| resource(it.resource_type, &it.resource_name),
    (result.resource_type, result.resource_name, result.error_message) = (it.resource_type, it.resource_name.clone(), denial(result.error_code)));
by_item!(IncrementalAlterConfigsRequest: resources => responses,
    |it, result| resource(it.resource_type, &it.resource_name),
    (result.resource_type, result.resource_name, result.error_message) = (it.resource_type, it.resource_name.clone(), denial(result.error_code)));

by_partition!(ProduceRequest: topic_data[name, topic_id].partition_data => responses.partition_responses,
    |_request, topic, it, result| Part::partition(&topic.name, it.index).with_id(topic.topic_id),
    (result.index, result.base_offset) = (it.index, -1));
by_partition!(FetchRequest: topics[topic, topic_id].partitions => responses.partitions,
    |_request, topic, it, result| Part::partition(&topic.topic, it.partition).with_id(topic.topic_id),
    (result.partition_index, result.high_watermark, result.records) = (it.partition, -1, Some(Bytes::new())),
    without max_wait_ms);
by_partition!(ListOffsetsRequest: topics[name].partitions => topics.partitions,
    |_request, topic, it, result| Part::partition(&topic.name, it.partition_index),
    result.partition_index = it.partition_index);
by_partition!(OffsetCommitRequest: topics[name, topic_id].partitions => topics.partitions,
    |request, topic, it, result| Part::partition(&topic.name, it.partition_index).with_id(topic.topic_id).of_group(&request.group_id),
    result.partition_index = it.partition_index);
by_partition!(TxnOffsetCommitRequest: topics[name, topic_id].partitions => topics.partitions,
    |request, topic, it, result| Part::partition(&topic.name, it.partition_index).with_id(topic.topic_id).of_group(&request.group_id),
    result.partition_index = it.partition_index);
by_partition!(DeleteRecordsRequest: topics[name].partitions => topics.partitions,
    |_request, topic, it, result| Part::partition(&topic.name, it.partition_index),
    (result.partition_index, result.low_watermark) = (it.partition_index, -1));
by_partition!(OffsetForLeaderEpochRequest: topics[topic].partitions => topics.partitions,
    |_request, topic, it, result| Part::partition(&topic.topic, it.partition),
    result.partition = it.partition);
by_partition!(DescribeProducersRequest: topics[name].partition_indexes => topics.partitions,
    |_request, topic, index, result| Part::partition(&topic.name, *index),
    (result.partition_index, result.error_message) = (*index, Some("The request was refused.".into())));

/// Kafka words only these two.
fn denial(code: i16) -> Option<StrBytes> {
    match ErrorCode::try_from_code(code)? {
        ErrorCode::TopicAuthorizationFailed => Some("Topic authorization failed.".into()),
        ErrorCode::GroupAuthorizationFailed => Some("Group authorization failed.".into()),
        _ => None,
    }
}

fn resource(kind: i8, name: &str) -> Part<'_> {
    const TOPIC: i8 = 2;
    const GROUP: i8 = 32;
    match kind {
        TOPIC => Part::topic(name),
        GROUP => Part::group(name),
        _ => Part::default(),
    }
}

fn named(name: Option<&TopicName>, id: Uuid) -> Part<'_> {
    name.map(|name| Part::topic(name)).unwrap_or_default().with_id(id)
}

/// The reply must still name the brokers, and may be about topics that the request does not name.
/// So it is always served, and the errors are put in afterwards.
impl Shape for MetadataRequest {
    fn is_named_by(&self, selection: &Selection) -> bool {
        self.topics.as_ref().map_or(!selection.has_group(), |topics| {
            topics.iter().any(|topic| selection.touches(named(topic.name.as_ref(), topic.topic_id)))
        })
    }

    fn can_show(&self, version: i16, code: i16) -> bool {
        if code == ErrorCode::RebootstrapRequired.code() {
            return version >= 13;
        }
        version == 0 || self.topics.as_ref().is_none_or(|topics| !topics.is_empty())
    }

    /// It also carries the code to `merge`.
    fn refusal(&self, _: i16, code: i16) -> MetadataResponse {
        let mut reply = MetadataResponse::default().with_error_code(code);
        for topic in self.topics.iter().flatten() {
            let it = added(&mut reply.topics);
            (it.name, it.topic_id, it.error_code) = (topic.name.clone(), topic.topic_id, code);
        }
        reply
    }

    /// A topic that fails whole is not created.
    fn divide(mut self, selection: &Selection) -> (Self, Option<Self>) {
        let topics = self.topics.iter_mut();
        let failing = topics.flat_map(|all| {
            all.extract_if(.., |it| selection.covers(named(it.name.as_ref(), it.topic_id)))
        });
        let failing = Some(failing.collect());
        (self.clone().with_topics(failing), Some(self))
    }

    fn merge(reply: &mut MetadataResponse, served: MetadataResponse, selection: &Selection) {
        let MetadataResponse { error_code: code, topics: mut refused, .. } =
            std::mem::replace(reply, served);
        if code == ErrorCode::RebootstrapRequired.code() {
            reply.error_code = code;
        }
        // At version 0, a request that is left without topics asks for all.
        refused.retain(|it| {
            it.name.is_none() || reply.topics.iter().all(|served| served.name != it.name)
        });
        reply.topics.extend(refused);
        let topics = reply.topics.iter_mut();
        for topic in topics.filter(|it| selection.touches(named(it.name.as_ref(), it.topic_id))) {
            let Some(index) = selection.partition else {
                (topic.error_code, topic.partitions) = (code, Vec::new());
                continue;
            };
            if let Some(partition) = topic.partitions.get_mut(index as usize) {
                (partition.error_code, partition.leader_id) = (code, BrokerId(-1));
            }
        }
    }
}

impl Shape for FindCoordinatorRequest {
    fn is_named_by(&self, selection: &Selection) -> bool {
        let mut keys = self.coordinator_keys.iter().chain([&self.key]);
        self.key_type == 0 && keys.any(|key| selection.covers(Part::group(key)))
    }

    fn refusal(&self, version: i16, code: i16) -> FindCoordinatorResponse {
        let mut reply = FindCoordinatorResponse::default();
        if version < 4 {
            return reply.with_error_code(code).with_node_id(BrokerId(-1)).with_port(-1);
        }
        for key in &self.coordinator_keys {
            let it = added(&mut reply.coordinators);
            (it.key, it.error_code, it.node_id, it.port) = (key.clone(), code, BrokerId(-1), -1);
        }
        reply
    }
}

impl Shape for OffsetFetchRequest {
    fn is_named_by(&self, selection: &Selection) -> bool {
        let mut ids = self.groups.iter().map(|group| &group.group_id).chain([&self.group_id]);
        ids.any(|id| selection.covers(Part::group(id)))
    }

    fn refusal(&self, version: i16, code: i16) -> OffsetFetchResponse {
        let mut reply = OffsetFetchResponse::default();
        for group in &self.groups {
            let result = added(&mut reply.groups);
            (result.group_id, result.error_code) = (group.group_id.clone(), code);
        }
        // Version 1 has no error but those of its partitions.
        for topic in self.topics.iter().flatten().filter(|_| version == 1) {
            let answer = added(&mut reply.topics);
            answer.name = topic.name.clone();
            for &index in &topic.partition_indexes {
                let it = added(&mut answer.partitions);
                (it.partition_index, it.committed_offset, it.error_code) = (index, -1, code);
            }
        }
        reply.with_error_code(if (2..8).contains(&version) { code } else { 0 })
    }
}

impl Shape for DeleteTopicsRequest {
    fn is_named_by(&self, selection: &Selection) -> bool {
        doomed(self).any(|(name, id)| selection.covers(named(name, id)))
    }

    fn refusal(&self, _: i16, code: i16) -> DeleteTopicsResponse {
        let mut reply = DeleteTopicsResponse::default();
        for (name, id) in doomed(self) {
            let it = added(&mut reply.responses);
            (it.name, it.topic_id, it.error_code) = (name.cloned(), id, code);
        }
        reply
    }
}

fn doomed(request: &DeleteTopicsRequest) -> impl Iterator<Item = (Option<&TopicName>, Uuid)> {
    let named = request.topic_names.iter().map(|name| (Some(name), Uuid::nil()));
    named.chain(request.topics.iter().map(|topic| (topic.name.as_ref(), topic.topic_id)))
}

impl Shape for AddPartitionsToTxnRequest {
    fn is_named_by(&self, selection: &Selection) -> bool {
        let batched = self.transactions.iter().flat_map(|transaction| &transaction.topics);
        batched.chain(&self.v3_and_below_topics).any(|topic| {
            topic.partitions.iter().any(|&it| selection.covers(Part::partition(&topic.name, it)))
        })
    }

    fn refusal(&self, _: i16, code: i16) -> AddPartitionsToTxnResponse {
        let refuse = |topic: &AddPartitionsToTxnTopic| {
            let mut answer = AddPartitionsToTxnTopicResult::default().with_name(topic.name.clone());
            for &index in &topic.partitions {
                let result = added(&mut answer.results_by_partition);
                (result.partition_index, result.partition_error_code) = (index, code);
            }
            answer
        };
        let mut reply = AddPartitionsToTxnResponse::default();
        for transaction in &self.transactions {
            let result = added(&mut reply.results_by_transaction);
            result.transactional_id = transaction.transactional_id.clone();
            result.topic_results = transaction.topics.iter().map(refuse).collect();
        }
        reply.with_results_by_topic_v3_and_below(
            self.v3_and_below_topics.iter().map(refuse).collect(),
        )
    }
}

impl Shape for WriteTxnMarkersRequest {
    fn is_named_by(&self, selection: &Selection) -> bool {
        selection.is_everything()
    }

    fn refusal(&self, _: i16, code: i16) -> WriteTxnMarkersResponse {
        let mut reply = WriteTxnMarkersResponse::default();
        for marker in &self.markers {
            let outcome = added(&mut reply.markers);
            outcome.producer_id = marker.producer_id;
            for topic in &marker.topics {
                let answer = added(&mut outcome.topics);
                answer.name = topic.name.clone();
                for &index in &topic.partition_indexes {
                    let result = added(&mut answer.partitions);
                    (result.partition_index, result.error_code) = (index, code);
                }
            }
        }
        reply
    }
}

impl Shape for DescribeUserScramCredentialsRequest {
    fn is_named_by(&self, selection: &Selection) -> bool {
        selection.is_everything()
    }

    /// As in Kafka, the results do not name their users.
    fn refusal(&self, _: i16, code: i16) -> DescribeUserScramCredentialsResponse {
        let mut reply = Self::Response::default().with_error_code(code).with_error_message(None);
        for _ in self.users.iter().flatten() {
            let result = added(&mut reply.results);
            (result.error_code, result.error_message) = (code, None);
        }
        reply
    }
}

impl Shape for AlterUserScramCredentialsRequest {
    fn is_named_by(&self, selection: &Selection) -> bool {
        selection.is_everything()
    }

    fn refusal(&self, _: i16, code: i16) -> AlterUserScramCredentialsResponse {
        let mut reply = AlterUserScramCredentialsResponse::default();
        let deleted = self.deletions.iter().map(|it| &it.name);
        for user in BTreeSet::from_iter(deleted.chain(self.upsertions.iter().map(|it| &it.name))) {
            let result = added(&mut reply.results);
            (result.user, result.error_code) = (user.clone(), code);
        }
        reply
    }
}
