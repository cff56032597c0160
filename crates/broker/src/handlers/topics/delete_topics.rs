//! DeleteTopics: deletes topics, by name or by id.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use clattering_metadata::Operation::{Delete, Describe};
use clattering_metadata::Resource::Topic;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::delete_topics_response::DeletableTopicResult;
use clattering_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use clattering_records::TopicId;
use uuid::Uuid;

use super::named;
use crate::api::{Api, Authorized, Call, ErrorForm, Gate, Rights, SelectorKind, added};
use crate::handlers::metadata_change::change_metadata;
use crate::services::faults::Selector;

impl Api for DeleteTopicsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=6;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic];
    const REFUSED_OVER_QUOTA_SINCE: i16 = 5;

    fn authorize(mut gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        let mut refused = Vec::new();
        let mut passes = |name: Option<&TopicName>, id| {
            deletion_refusal(&gate.rights, name, id).map(|it| refused.push(it)).is_none()
        };
        gate.request.topic_names.retain(|name| passes(Some(name), Uuid::nil()));
        gate.request.topics.retain(|topic| passes(topic.name.as_ref(), topic.topic_id));
        Ok(gate.amend(|reply, _| reply.responses.extend(refused)))
    }

    fn mutated_topics(&self, call: &Call<'_>) -> BTreeSet<TopicName> {
        let topics = call.topics();
        let by_id = |id| Some(topics.with_id(TopicId(id))?.wire_name.clone());
        let names =
            self.topics.iter().filter_map(|it| it.name.clone().or_else(|| by_id(it.topic_id)));
        names.chain(self.topic_names.iter().cloned()).collect()
    }

    async fn handle(call: Call<'_>, request: Self) -> DeleteTopicsResponse {
        change_metadata!(call, delete_topics(&request, call.version), responses)
    }
}

/// A client that may describe a topic is told its name, and whether it exists.
fn deletion_refusal(
    rights: &Rights,
    name: Option<&TopicName>,
    id: Uuid,
) -> Option<DeletableTopicResult> {
    let known = name.or_else(|| Some(&rights.topics.with_id(TopicId(id))?.wire_name))?;
    let (name, error) = if name.is_some() && !rights.allows_or_logs(Describe, Topic(known)) {
        (name, ErrorCode::TopicAuthorizationFailed)
    } else if rights.allows_or_logs(Delete, Topic(known)) {
        return None;
    } else if rights.topics.named(known).is_none() {
        (name, ErrorCode::UnknownTopicOrPartition)
    } else {
        (Some(known).filter(|it| rights.sees_topic(it)), ErrorCode::TopicAuthorizationFailed)
    };
    let result = DeletableTopicResult::default().with_name(name.cloned()).with_topic_id(id);
    Some(result.with_error_code(error.code()).with_error_message(Some(error.to_string().into())))
}

fn named_topics(request: &DeleteTopicsRequest) -> impl Iterator<Item = (Option<&TopicName>, Uuid)> {
    let named = request.topic_names.iter().map(|name| (Some(name), Uuid::nil()));
    named.chain(request.topics.iter().map(|topic| (topic.name.as_ref(), topic.topic_id)))
}

impl ErrorForm for DeleteTopicsRequest {
    fn is_named_by(&self, selector: &Selector) -> bool {
        named_topics(self).any(|(name, id)| selector.covers(named(name, id)))
    }

    fn refusal(&self, _: i16, code: i16) -> DeleteTopicsResponse {
        let mut reply = DeleteTopicsResponse::default();
        for (name, id) in named_topics(self) {
            let it = added(&mut reply.responses);
            (it.name, it.topic_id, it.error_code) = (name.cloned(), id, code);
        }
        reply
    }
}
