//! OffsetFetch. Up to version 7 it names one group, in a layout of its own.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::{Group, Topic};
use clattering_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use clattering_protocol::messages::offset_fetch_response::{
    OffsetFetchResponsePartition, OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use clattering_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};
use clattering_protocol::{ErrorCode, StrBytes};

use super::forward::{expect_response, forward, forward_each};
use crate::api::{
    Api, Authorized, Call, ErrorForm, Gate, SelectorKind, added, code_for, topic_denied,
};
use crate::services::faults::{RequestPart, Selector};

/// Hides the offsets of topics that may not be described, in either layout of the reply.
macro_rules! hide_offsets {
    ($topics:expr, $rights:ident, $are_named:expr) => {
        $topics.retain(|topic| $are_named || $rights.sees_topic(&topic.name));
        for topic in
            $topics.iter_mut().filter(|it| !$rights.allows_or_logs(Describe, Topic(&it.name)))
        {
            let unknown_id = ErrorCode::UnknownTopicId.code();
            for it in topic.partitions.iter_mut().filter(|it| it.error_code != unknown_id) {
                (it.committed_offset, it.committed_leader_epoch) = (-1, -1);
                (it.metadata, it.error_code) = (Some(StrBytes::default()), topic_denied());
            }
        }
    };
}

impl Api for OffsetFetchRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=10;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(mut gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        if gate.version < 8 {
            let are_named = gate.request.topics.is_some();
            return Ok(gate.require(Describe, |it| Group(&it.group_id))?.amend(
                move |reply, rights| {
                    hide_offsets!(reply.topics, rights, are_named);
                },
            ));
        }
        let groups = &mut gate.request.groups;
        let denied =
            groups.extract_if(.., |it| !gate.rights.allows_or_logs(Describe, Group(&it.group_id)));
        let denied = Self::default().with_groups(denied.collect());
        let refusal = denied.refusal(gate.version, code_for(Group("")));
        let named: Vec<_> = groups.iter().map(|group| group.topics.is_some()).collect();
        Ok(gate.amend(move |reply, rights| {
            for (index, group) in reply.groups.iter_mut().enumerate() {
                hide_offsets!(group.topics, rights, named.get(index) == Some(&true));
            }
            reply.groups.extend(refusal.groups);
        }))
    }

    async fn handle(call: Call<'_>, request: Self) -> OffsetFetchResponse {
        let response = OffsetFetchResponse::default();
        let unwrap = |response| expect_response!(FetchOffsets, response);
        let fetch = |group| Request::FetchOffsets { group, require_stable: request.require_stable };
        if call.version >= 8 {
            let requests = request.groups.into_iter().map(fetch);
            return response.with_groups(forward_each(&call, requests, unwrap).await);
        }
        let topics = request.topics.map(|topics| topics.into_iter().map(to_new_layout).collect());
        let group =
            OffsetFetchRequestGroup::default().with_group_id(request.group_id).with_topics(topics);
        let group = unwrap(forward(&call, fetch(group)).await);
        response
            .with_error_code(group.error_code)
            .with_topics(group.topics.into_iter().map(to_old_layout).collect())
    }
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

impl ErrorForm for OffsetFetchRequest {
    fn is_named_by(&self, selector: &Selector) -> bool {
        let mut ids = self.groups.iter().map(|group| &group.group_id).chain([&self.group_id]);
        ids.any(|id| selector.covers(RequestPart::group(id)))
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
