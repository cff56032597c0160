//! OffsetFetch. Up to version 7 it names one group, in a layout of its own.

use clattering_coordinator::Request;
use clattering_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use clattering_protocol::messages::offset_fetch_response::{
    OffsetFetchResponsePartition, OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use clattering_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::{Call, expect_response};

pub(super) async fn handle(call: Call<'_>, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let response = OffsetFetchResponse::default();
    let unwrap = |response| expect_response!(FetchOffsets, response);
    let fetch = |group| Request::FetchOffsets { group, require_stable: request.require_stable };
    if call.version >= 8 {
        let requests = request.groups.into_iter().map(fetch);
        return response.with_groups(call.node.groups.ask_each(&call, requests, unwrap).await);
    }
    let topics = request.topics.map(|topics| topics.into_iter().map(to_new_layout).collect());
    let group =
        OffsetFetchRequestGroup::default().with_group_id(request.group_id).with_topics(topics);
    let group = unwrap(call.node.groups.submit(&call, fetch(group)).await);
    response
        .with_error_code(group.error_code)
        .with_topics(group.topics.into_iter().map(to_old_layout).collect())
}

fn to_new_layout(topic: OffsetFetchRequestTopic) -> OffsetFetchRequestTopics {
    OffsetFetchRequestTopics::default()
        .with_name(topic.name)
        .with_partition_indexes(topic.partition_indexes)
}

fn to_old_layout(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|partition| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(partition.partition_index)
            .with_committed_offset(partition.committed_offset)
            .with_committed_leader_epoch(partition.committed_leader_epoch)
            .with_metadata(partition.metadata)
            .with_error_code(partition.error_code)
    });
    OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions.collect())
}
