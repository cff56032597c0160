//! DeleteShareGroupOffsets (KIP-932): makes a share group without members forget whole topics.

use std::ops::RangeInclusive;

use clattering_coordinator::ShareTopicsAction;
use clattering_metadata::Operation::{Delete, Read};
use clattering_metadata::Refusal;
use clattering_metadata::Resource::{Group, Topic};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic as TopicResult;
use clattering_protocol::messages::{
    DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse, TopicName,
};
use clattering_records::TopicId;

use super::share_topics::{
    NO_SUCH_PARTITION, TOPIC_DENIED, denial_message, not_stored, share_topics,
    topics_of_empty_group,
};
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, top_level_error};

top_level_error!(DeleteShareGroupOffsetsRequest, group: group_id, |_version, reply| {
    let message = denial_message(reply.error_code);
    reply.with_error_message(message)
});

impl Api for DeleteShareGroupOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        let mut gate = gate.require(Delete, |it| Group(&it.group_id))?;
        let denied = (gate.request.topics)
            .extract_if(.., |it| !gate.rights.allows_or_logs(Read, Topic(&it.topic_name)))
            .map(|it| refused(it.topic_name, ErrorCode::TopicAuthorizationFailed, TOPIC_DENIED));
        let denied: Vec<_> = denied.collect();
        Ok(gate.amend(|reply, _| {
            if reply.error_code == 0 {
                reply.responses.splice(..0, denied);
            }
        }))
    }

    async fn handle(call: Call<'_>, request: Self) -> DeleteShareGroupOffsetsResponse {
        let response = DeleteShareGroupOffsetsResponse::default();
        match delete(&call, request).await {
            Ok(results) => response.with_responses(results),
            Err(refusal) => response
                .with_error_code(refusal.code.code())
                .with_error_message(Some(refusal.message.into())),
        }
    }
}

/// The group lists a topic until its state is gone, so a request that has failed can be repeated.
async fn delete(
    call: &Call<'_>,
    DeleteShareGroupOffsetsRequest { group_id, topics: asked, .. }: DeleteShareGroupOffsetsRequest,
) -> Result<Vec<TopicResult>, Refusal> {
    let _fence = call.services.groups.join_fences.raise(&group_id);
    let listed = topics_of_empty_group(call, &group_id).await?;
    let (topics, unknown) = (call.topics(), ErrorCode::UnknownTopicOrPartition);
    let results = asked.into_iter().map(|it| match topics.image.topic(&it.topic_name) {
        Some(topic) if listed.contains_key(&topic.id) => {
            TopicResult::default().with_topic_name(it.topic_name).with_topic_id(topic.id.0)
        }
        Some(_) => refused(it.topic_name, unknown, "There is no offset information to delete."),
        None => refused(it.topic_name, unknown, NO_SUCH_PARTITION),
    });
    let (deleted, failed): (Vec<_>, Vec<_>) = results.partition(|it| it.error_code == 0);
    let ids: Vec<_> = deleted.iter().map(|it| TopicId(it.topic_id)).collect();
    if !ids.is_empty() {
        call.services.share_partitions.delete(&group_id, Some(&ids)).await.map_err(not_stored)?;
        share_topics(call, &group_id, ShareTopicsAction::Remove(ids)).await?;
    }
    Ok([deleted, failed].concat())
}

fn refused(name: TopicName, code: ErrorCode, message: &'static str) -> TopicResult {
    TopicResult::default()
        .with_topic_name(name)
        .with_error_code(code.code())
        .with_error_message(Some(message.into()))
}
