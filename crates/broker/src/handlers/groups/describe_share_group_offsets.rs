//! DescribeShareGroupOffsets (KIP-932): where a share group starts in each partition, and its lag.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use clattering_coordinator::{SharePartitionView, ShareTopicsAction};
use clattering_metadata::Operation::Describe;
use clattering_metadata::Refusal;
use clattering_metadata::Resource::Topic;
use clattering_protocol::messages::describe_share_group_offsets_request::{
    DescribeShareGroupOffsetsRequestGroup as AskedGroup,
    DescribeShareGroupOffsetsRequestTopic as AskedTopic,
};
use clattering_protocol::messages::describe_share_group_offsets_response::{
    DescribeShareGroupOffsetsResponseGroup as GroupResult,
    DescribeShareGroupOffsetsResponsePartition as PartitionResult,
    DescribeShareGroupOffsetsResponseTopic as TopicResult,
};
use clattering_protocol::messages::{
    DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse, GroupId,
};
use clattering_protocol::{Encodable, ErrorCode};

use super::forward::MAX_GATHERED_BYTES;
use super::share_topics::{TOPIC_DENIED, share_topics};
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_item, topic_denied};
use crate::services::faults::RequestPart;

by_item!(DescribeShareGroupOffsetsRequest: groups => groups,
    |asked, result| RequestPart::group(&asked.group_id),
    result.group_id = asked.group_id.clone());

impl Api for DescribeShareGroupOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    /// A topic that the client may not describe is left out, and is refused if the client named it.
    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        let mut gate = gate.require_of_each(Describe)?;
        let refused = gate.request.groups.iter_mut().map(|group| {
            let denied = group.topics.iter_mut().flat_map(|topics| {
                topics.extract_if(.., |it| {
                    !gate.rights.allows_or_logs(Describe, Topic(&it.topic_name))
                })
            });
            let refused = denied.map(|topic| {
                let failed = without_state(0)
                    .with_error_code(topic_denied())
                    .with_error_message(Some(TOPIC_DENIED.into()));
                let each =
                    topic.partitions.iter().map(|it| failed.clone().with_partition_index(*it));
                TopicResult::default()
                    .with_partitions(each.collect())
                    .with_topic_name(topic.topic_name)
            });
            refused.collect::<Vec<_>>()
        });
        let refused: Vec<_> = refused.collect();
        Ok(gate.amend(|reply, rights| {
            for (group, refused) in reply.groups.iter_mut().zip(refused) {
                group.topics.retain(|topic| rights.allows(Describe, Topic(&topic.topic_name)));
                group.topics.extend(refused.into_iter().filter(|_| group.error_code == 0));
            }
        }))
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeShareGroupOffsetsResponse {
        let (mut response, mut bytes) = (DescribeShareGroupOffsetsResponse::default(), 0);
        for AskedGroup { group_id, topics, .. } in request.groups {
            let outcome = if bytes < MAX_GATHERED_BYTES {
                describe(&call, &group_id, topics).await
            } else {
                Err(Refusal::new(ErrorCode::MessageTooLarge, "The response is full."))
            };
            let result = GroupResult::default().with_group_id(group_id);
            let result = match outcome {
                Ok(topics) => result.with_topics(topics),
                Err(refusal) => result
                    .with_error_code(refusal.code.code())
                    .with_error_message(Some(refusal.message.into())),
            };
            bytes += size_of::<GroupResult>() + result.compute_size(call.version).unwrap_or(0);
            response.groups.push(result);
        }
        response
    }
}

/// As in Kafka, an unknown group, topic or partition is no error: it has no start offset.
async fn describe(
    call: &Call<'_>,
    group_id: &GroupId,
    asked: Option<Vec<AskedTopic>>,
) -> Result<Vec<TopicResult>, Refusal> {
    let asked = match asked {
        Some(asked) => asked,
        None => {
            let topics = share_topics(call, group_id, ShareTopicsAction::List).await?;
            let all = topics.into_values().map(|topic| {
                let indexes = Vec::from_iter(topic.partitions);
                AskedTopic::default().with_topic_name(topic.name).with_partitions(indexes)
            });
            all.collect()
        }
    };
    if asked.is_empty() {
        return Ok(Vec::new());
    }
    let views = call.services.share_partitions.describe(Some(group_id)).await;
    let views = views.map_err(|code| Refusal::new(code, "A partition's leader did not answer."))?;
    let views: HashMap<_, _> = views.iter().map(|it| ((&*it.topic, it.partition), it)).collect();
    let topics = call.topics();
    let results = asked.into_iter().map(|AskedTopic { topic_name, partitions, .. }| {
        let results =
            partitions.into_iter().map(|index| match views.get(&(&**topic_name, index)) {
                Some(SharePartitionView { start_offset, leader_epoch, lag, .. }) => {
                    without_state(index)
                        .with_start_offset(*start_offset)
                        .with_leader_epoch(*leader_epoch)
                        .with_lag(*lag)
                }
                None => without_state(index),
            });
        TopicResult::default()
            .with_topic_id(topics.image.topic(&topic_name).map(|it| it.id.0).unwrap_or_default())
            .with_partitions(results.collect())
            .with_topic_name(topic_name)
    });
    let mut results: Vec<_> = results.collect();
    results.sort_by_key(|it| it.topic_id.is_nil());
    Ok(results)
}

fn without_state(index: i32) -> PartitionResult {
    PartitionResult::default().with_partition_index(index).with_start_offset(-1).with_lag(-1)
}
