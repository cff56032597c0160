//! OffsetCommit: stores a group's position in some partitions.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_metadata::Operation::Read;
use clattering_metadata::Resource::Group;
use clattering_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::forward::{expect_response, forward};
use crate::api::{Api, Authorized, Call, Gate, Scheduling, SelectorKind, by_partition};
use crate::services::faults::RequestPart;

by_partition!(OffsetCommitRequest: topics[name, topic_id].partitions => topics.partitions,
    |request, topic, it, result| RequestPart::partition(&topic.name, it.partition_index).with_id(topic.topic_id).of_group(&request.group_id),
    result.partition_index = it.partition_index);

impl Api for OffsetCommitRequest {
    const VERSIONS: RangeInclusive<i16> = 2..=10;
    const SCHEDULING: Scheduling = Scheduling::Pipelined;
    const SELECTORS: &[SelectorKind] =
        &[SelectorKind::Group, SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Read, |it| Group(&it.group_id))?.require_of_each(Read)
    }

    fn handle(call: Call<'_>, request: Self) -> impl Future<Output = OffsetCommitResponse> + Send {
        let response = forward(&call, Request::Commit(request));
        async { expect_response!(Commit, response.await) }
    }
}
