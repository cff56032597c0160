//! Plain requests for tests to adjust, and readers for the replies.

use bytes::Bytes;
use clattering_records::{
    Batch, BatchBuilder, BatchError, Codec, Producer, ProducerEpoch, ProducerId, Timestamp, split,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

// These are the types of the resources that have settings.
pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const GROUP: i8 = 32;

pub fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

pub fn name(name: &str) -> TopicName {
    text(name).into()
}

pub fn batch(values: &[&str]) -> Bytes {
    build(BatchBuilder::new(Codec::None), values)
}

/// The records are stamped 1000, 1001 and so on.
pub fn build(mut builder: BatchBuilder, values: &[&str]) -> Bytes {
    for (time, value) in (1000..).zip(values) {
        builder.push(Timestamp(time), Some(b"key"), Some(value.as_bytes()));
    }
    builder.build().to_bytes()
}

/// Builds the first batch of the idempotent producer `id`.
pub fn first_batch_of(id: i64) -> Bytes {
    let producer = Producer { id: ProducerId(id), epoch: ProducerEpoch(0), base_sequence: 0 };
    build(BatchBuilder::new(Codec::None).producer(producer), &["once"])
}

pub fn error_codes(reply: &ProduceResponse) -> impl Iterator<Item = i16> {
    reply.responses.iter().flat_map(|it| &it.partition_responses).map(|it| it.error_code)
}

/// Returns the fetched batches. Like a real client, it leaves out a last batch that is cut short.
pub fn batches(partition: &fetch_response::PartitionData) -> impl Iterator<Item = Batch> + use<> {
    let all = split(partition.records.clone().expect("records are never null"));
    all.filter(|batch| !matches!(batch, Err(BatchError::Truncated))).map(Result::unwrap)
}

pub fn values(partition: &fetch_response::PartitionData) -> Vec<String> {
    batches(partition)
        .flat_map(|batch| batch.records())
        .map(|record| String::from_utf8(record.unwrap().value.unwrap().to_vec()).unwrap())
        .collect()
}

pub fn produce(topic: &str, partition: i32, records: Bytes) -> ProduceRequest {
    let partition = produce_request::PartitionProduceData::default()
        .with_index(partition)
        .with_records(Some(records));
    let topic = produce_request::TopicProduceData::default()
        .with_name(name(topic))
        .with_partition_data(vec![partition]);
    ProduceRequest::default().with_acks(-1).with_timeout_ms(30_000).with_topic_data(vec![topic])
}

/// Fetches each (partition, offset) without waiting.
pub fn fetch(topic: &str, positions: &[(i32, i64)]) -> FetchRequest {
    let partitions = positions.iter().map(|&(partition, offset)| {
        fetch_request::FetchPartition::default()
            .with_partition(partition)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(1 << 20)
    });
    let topic = fetch_request::FetchTopic::default()
        .with_topic(name(topic))
        .with_partitions(partitions.collect());
    FetchRequest::default().with_topics(vec![topic])
}

/// Builds a fetch that waits far longer than any test.
pub fn long_poll(topic: &str, offset: i64) -> FetchRequest {
    fetch(topic, &[(0, offset)]).with_min_bytes(1).with_max_wait_ms(3_600_000)
}

pub fn list_offsets(topic: &str, timestamp: i64) -> ListOffsetsRequest {
    let partition = list_offsets_request::ListOffsetsPartition::default().with_timestamp(timestamp);
    let topic = list_offsets_request::ListOffsetsTopic::default()
        .with_name(name(topic))
        .with_partitions(vec![partition]);
    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic])
}

pub fn epoch_end(topic: &str, epoch: i32) -> OffsetForLeaderEpochRequest {
    use offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
    let partition = OffsetForLeaderPartition::default().with_leader_epoch(epoch);
    let topic =
        OffsetForLeaderTopic::default().with_topic(name(topic)).with_partitions(vec![partition]);
    OffsetForLeaderEpochRequest::default().with_topics(vec![topic])
}

pub fn metadata(topics: &[&str]) -> MetadataRequest {
    let topic = |topic| metadata_request::MetadataRequestTopic::default().with_name(Some(topic));
    MetadataRequest::default().with_topics(Some(topics.iter().map(|n| topic(name(n))).collect()))
}

pub fn describe_partitions(topics: &[&str]) -> DescribeTopicPartitionsRequest {
    let topic = |topic| describe_topic_partitions_request::TopicRequest::default().with_name(topic);
    DescribeTopicPartitionsRequest::default()
        .with_topics(topics.iter().map(|n| topic(name(n))).collect())
}

pub fn create_topic(topic: &str, partitions: i32) -> CreateTopicsRequest {
    let topic = create_topics_request::CreatableTopic::default()
        .with_name(name(topic))
        .with_num_partitions(partitions)
        .with_replication_factor(1);
    CreateTopicsRequest::default().with_topics(vec![topic])
}

/// Without `replicas`, this cancels the partition's reassignment.
pub fn reassign(
    topic: &str,
    partition: i32,
    replicas: Option<&[i32]>,
) -> AlterPartitionReassignmentsRequest {
    use alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
    let replicas = replicas.map(|ids| ids.iter().copied().map(BrokerId).collect());
    let partition =
        ReassignablePartition::default().with_partition_index(partition).with_replicas(replicas);
    let topic =
        ReassignableTopic::default().with_name(name(topic)).with_partitions(vec![partition]);
    AlterPartitionReassignmentsRequest::default().with_topics(vec![topic])
}

/// This asks for a preferred election.
pub fn elect_leader(topic: &str, partition: i32) -> ElectLeadersRequest {
    let topic = elect_leaders_request::TopicPartitions::default()
        .with_topic(name(topic))
        .with_partitions(vec![partition]);
    ElectLeadersRequest::default().with_topic_partitions(Some(vec![topic]))
}

pub fn move_to_directory(topic: &str, partition: i32, path: &str) -> AlterReplicaLogDirsRequest {
    use alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
    let topic =
        AlterReplicaLogDirTopic::default().with_name(name(topic)).with_partitions(vec![partition]);
    let directory = AlterReplicaLogDir::default().with_path(text(path)).with_topics(vec![topic]);
    AlterReplicaLogDirsRequest::default().with_dirs(vec![directory])
}

/// This request suits versions up to 5.
pub fn delete_topic(topic: &str) -> DeleteTopicsRequest {
    DeleteTopicsRequest::default().with_topic_names(vec![name(topic)])
}

pub fn delete_records(topic: &str, before: i64) -> DeleteRecordsRequest {
    use delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
    let partition = DeleteRecordsPartition::default().with_offset(before);
    let topic =
        DeleteRecordsTopic::default().with_name(name(topic)).with_partitions(vec![partition]);
    DeleteRecordsRequest::default().with_topics(vec![topic])
}

pub fn grow_topic(topic: &str, partitions: i32) -> CreatePartitionsRequest {
    let topic = create_partitions_request::CreatePartitionsTopic::default()
        .with_name(name(topic))
        .with_count(partitions)
        .with_assignments(None);
    CreatePartitionsRequest::default().with_topics(vec![topic])
}

pub fn set_config(
    kind: i8,
    resource: &str,
    key: &str,
    value: &str,
) -> IncrementalAlterConfigsRequest {
    use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let config = AlterableConfig::default().with_name(text(key)).with_value(Some(text(value)));
    let resource = AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(resource))
        .with_configs(vec![config]);
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

pub fn init_producer() -> InitProducerIdRequest {
    InitProducerIdRequest::default().with_transactional_id(None)
}

pub fn join(group: &str, member: &str) -> JoinGroupRequest {
    let subscription = Bytes::from_static(b"\0\0\0\0\0\x01\0\x01t\xff\xff\xff\xff");
    let protocol = join_group_request::JoinGroupRequestProtocol::default()
        .with_name(text("range"))
        .with_metadata(subscription);
    JoinGroupRequest::default()
        .with_group_id(text(group).into())
        .with_member_id(text(member))
        .with_session_timeout_ms(600_000)
        .with_rebalance_timeout_ms(600_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![protocol])
}

/// Builds the leader's request, in which it assigns itself partition 0 of topic `t`.
pub fn sync(group: &str, member: &str, generation: i32) -> SyncGroupRequest {
    let owned = b"\0\0\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\0\xff\xff\xff\xff";
    let assignment = sync_group_request::SyncGroupRequestAssignment::default()
        .with_member_id(text(member))
        .with_assignment(Bytes::from_static(owned));
    SyncGroupRequest::default()
        .with_group_id(text(group).into())
        .with_member_id(text(member))
        .with_generation_id(generation)
        .with_protocol_type(Some(text("consumer")))
        .with_protocol_name(Some(text("range")))
        .with_assignments(vec![assignment])
}

pub fn heartbeat(group: &str, member: &str, generation: i32) -> HeartbeatRequest {
    HeartbeatRequest::default()
        .with_group_id(text(group).into())
        .with_member_id(text(member))
        .with_generation_id(generation)
}

/// Builds the heartbeat with which a member joins a consumer group and subscribes to topic `t`.
pub fn consumer_join(group: &str, member: &str) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(group).into())
        .with_member_id(text(member))
        .with_rebalance_timeout_ms(600_000)
        .with_subscribed_topic_names(Some(vec![name("t")]))
        .with_topic_partitions(Some(Vec::new()))
}

/// Builds a commit for partition 0 from a client that is no member of the group.
pub fn commit(group: &str, topic: &str, offset: i64) -> OffsetCommitRequest {
    use offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
    let topic =
        OffsetCommitRequestTopic::default().with_name(name(topic)).with_partitions(vec![partition]);
    OffsetCommitRequest::default().with_group_id(text(group).into()).with_topics(vec![topic])
}

/// Asks for the commit of partition 0, in the layout of that version.
pub fn offset_fetch(version: i16, group: &str, topic: &str) -> OffsetFetchRequest {
    use offset_fetch_request::*;
    let (group, topic) = (text(group).into(), name(topic));
    if version < 8 {
        let topic =
            OffsetFetchRequestTopic::default().with_name(topic).with_partition_indexes(vec![0]);
        return OffsetFetchRequest::default().with_group_id(group).with_topics(Some(vec![topic]));
    }
    let topic =
        OffsetFetchRequestTopics::default().with_name(topic).with_partition_indexes(vec![0]);
    let group =
        OffsetFetchRequestGroup::default().with_group_id(group).with_topics(Some(vec![topic]));
    OffsetFetchRequest::default().with_groups(vec![group])
}
