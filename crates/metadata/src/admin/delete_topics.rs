//! This module decides DeleteTopics, by name and by id.

use std::collections::HashSet;

use clattering_protocol::messages::delete_topics_response::DeletableTopicResult;
use clattering_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::TopicId;

use super::distinct;
use crate::{Change, Image, Refusal, Settings, Topic};

/// This is the first version that has the error TOPIC_DELETION_DISABLED.
const DISABLED_ERROR_VERSION: i16 = 3;

/// A target is one item of a request. A valid one has either a name or an id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Target<'a> {
    name: Option<&'a TopicName>,
    id: TopicId,
}

/// Decides a DeleteTopics request.
pub fn delete_topics(
    image: &Image,
    settings: &Settings,
    request: &DeleteTopicsRequest,
    version: i16,
) -> (Vec<Change>, DeleteTopicsResponse) {
    let names = request.topic_names.iter().map(|it| Target { name: Some(it), id: TopicId::NONE });
    let states =
        request.topics.iter().map(|it| Target { name: it.name.as_ref(), id: TopicId(it.topic_id) });
    let targets = names.chain(states);
    let (changes, results) = if settings.delete_topic_enable {
        decide(image, targets.collect())
    } else {
        let code = match version {
            DISABLED_ERROR_VERSION.. => ErrorCode::TopicDeletionDisabled,
            _ => ErrorCode::InvalidRequest,
        };
        let disabled = |target: Target| target.result().with_error_code(code.code());
        (Vec::new(), targets.map(disabled).collect())
    };
    (changes, DeleteTopicsResponse::default().with_responses(results))
}

fn decide(image: &Image, targets: Vec<Target>) -> (Vec<Change>, Vec<DeletableTopicResult>) {
    let asked: HashSet<Target> = targets.iter().copied().collect();
    let (mut changes, mut results) = (Vec::new(), Vec::new());
    for (target, repeated) in distinct(targets, |target| *target) {
        let topic = match target.find(image, repeated) {
            Ok(topic) => topic,
            Err(refusal) => {
                results.push(refused(target.result(), refusal));
                continue;
            }
        };
        let name = TopicName(StrBytes::from_string(topic.name.to_string()));
        let result = Target { name: Some(&name), id: topic.id }.result();
        let by_name = asked.contains(&Target { name: Some(&name), id: TopicId::NONE });
        let by_id = asked.contains(&Target { name: None, id: topic.id });
        if by_name && by_id {
            // The two items share one result.
            let message = "The provided topic name maps to an ID that was already supplied.";
            results.extend(target.name.map(|_| refused(result, Refusal::invalid_request(message))));
        } else {
            changes.push(Change::TopicDeleted(topic.id));
            results.push(result);
        }
    }
    (changes, results)
}

impl Target<'_> {
    fn find(self, image: &Image, repeated: bool) -> Result<&Topic, Refusal> {
        let found = match (self.name, self.id) {
            (None, TopicId::NONE) => {
                Err(Refusal::invalid_request("Neither topic name nor id were specified."))
            }
            (Some(_), TopicId::NONE) if repeated => {
                Err(Refusal::invalid_request("Duplicate topic name."))
            }
            (Some(name), TopicId::NONE) => image.topic(name).ok_or_else(|| {
                let message = "This server does not host this topic-partition.";
                Refusal::new(ErrorCode::UnknownTopicOrPartition, message)
            }),
            (None, _) if repeated => Err(Refusal::invalid_request("Duplicate topic id.")),
            (None, id) => image.topic_by_id(id).ok_or_else(|| {
                Refusal::new(ErrorCode::UnknownTopicId, "This server does not host this topic ID.")
            }),
            (Some(_), _) => {
                Err(Refusal::invalid_request("You may not specify both topic name and topic id."))
            }
        };
        Ok(found?)
    }

    fn result(self) -> DeletableTopicResult {
        DeletableTopicResult::default().with_name(self.name.cloned()).with_topic_id(self.id.0)
    }
}

fn refused(result: DeletableTopicResult, refusal: Refusal) -> DeletableTopicResult {
    result.with_error_code(refusal.code.code()).with_error_message(Some(refusal.message.into()))
}
