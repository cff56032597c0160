//! AlterShareGroupOffsets (KIP-932): sets where a share group without members starts to read. It
//! creates the group if there is none.

use std::ops::RangeInclusive;

use clattering_coordinator::ShareTopicsAction;
use clattering_metadata::Operation::Read;
use clattering_metadata::Resource::{Group, Topic};
use clattering_metadata::{Image, Refusal};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::alter_share_group_offsets_request::AlterShareGroupOffsetsRequestTopic as AskedTopic;
use clattering_protocol::messages::alter_share_group_offsets_response::{
    AlterShareGroupOffsetsResponsePartition as PartitionResult,
    AlterShareGroupOffsetsResponseTopic as TopicResult,
};
use clattering_protocol::messages::{
    AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse,
};
use clattering_records::Offset;

use super::share_topics::{
    NO_SUCH_PARTITION, TOPIC_DENIED, denial_message, not_stored, share_topics,
};
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, top_level_error};

top_level_error!(AlterShareGroupOffsetsRequest, group: group_id, |_version, reply| {
    let message = denial_message(reply.error_code);
    reply.with_error_message(message)
});

impl Api for AlterShareGroupOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        let mut gate = gate.require(Read, |it| Group(&it.group_id))?;
        let is_denied =
            |it: &mut AskedTopic| !gate.rights.allows_or_logs(Read, Topic(&it.topic_name));
        let denial = Refusal::new(ErrorCode::TopicAuthorizationFailed, TOPIC_DENIED);
        let denied = gate.request.topics.extract_if(.., is_denied);
        let image = &gate.rights.topics.image;
        let refused = denied.map(|it| topic_result(image, &it, |_| Err(denial.clone())));
        let refused: Vec<_> = refused.collect();
        Ok(gate.amend(|reply, _| {
            if reply.error_code == 0 {
                reply.responses.splice(..0, refused);
            }
        }))
    }

    async fn handle(call: Call<'_>, request: Self) -> AlterShareGroupOffsetsResponse {
        let response = AlterShareGroupOffsetsResponse::default();
        match alter(&call, &request).await {
            Ok(results) => response.with_responses(results),
            Err(refusal) => response
                .with_error_code(refusal.code.code())
                .with_error_message(Some(refusal.message.into())),
        }
    }
}

async fn alter(
    call: &Call<'_>,
    AlterShareGroupOffsetsRequest { group_id, topics: asked, .. }: &AlterShareGroupOffsetsRequest,
) -> Result<Vec<TopicResult>, Refusal> {
    let (services, topics) = (call.services, call.topics());
    let id_of = |asked: &AskedTopic, index| {
        topics.image.topic(&asked.topic_name).filter(|it| it.has_partition(index)).map(|it| it.id)
    };
    let offsets = asked.iter().flat_map(|topic| {
        topic.partitions.iter().filter_map(move |it| {
            Some((id_of(topic, it.partition_index)?, it.partition_index, Offset(it.start_offset)))
        })
    });
    let offsets: Vec<_> = offsets.collect();

    // A node of an older release could not load the records of a share group.
    let format = services.peers.check_feature_level();
    format.map_err(|cause| Refusal::new(ErrorCode::CoordinatorNotAvailable, cause.to_string()))?;
    let _fence = services.groups.join_fences.raise(group_id);
    let partitions = offsets.iter().map(|(topic, index, _)| (*topic, *index)).collect();
    share_topics(call, group_id, ShareTopicsAction::Add(partitions)).await?;
    services.metadata.ensure_share_state_topic().await.map_err(not_stored)?;
    let outcomes = services.share_partitions.set_start_offsets(group_id, &offsets).await;

    let mut outcomes = outcomes.into_iter();
    let results = asked.iter().map(|topic| {
        topic_result(&topics.image, topic, |index| {
            match id_of(topic, index).and_then(|_| outcomes.next()) {
                Some(outcome) => outcome.map_err(not_stored),
                None => Err(Refusal::new(ErrorCode::UnknownTopicOrPartition, NO_SUCH_PARTITION)),
            }
        })
    });
    Ok(results.collect())
}

fn topic_result(
    image: &Image,
    asked: &AskedTopic,
    mut outcome: impl FnMut(i32) -> Result<(), Refusal>,
) -> TopicResult {
    let partitions = asked.partitions.iter().map(|it| {
        let result = PartitionResult::default().with_partition_index(it.partition_index);
        match outcome(it.partition_index) {
            Ok(()) => result,
            Err(refusal) => result
                .with_error_code(refusal.code.code())
                .with_error_message(Some(refusal.message.into())),
        }
    });
    TopicResult::default()
        .with_topic_name(asked.topic_name.clone())
        .with_topic_id(image.topic(&asked.topic_name).map(|it| it.id.0).unwrap_or_default())
        .with_partitions(partitions.collect())
}
