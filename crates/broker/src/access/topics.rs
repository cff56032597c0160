//! What it takes to create, grow and delete topics.

use std::collections::HashSet;

use clattering_metadata::Operation::{Alter, Create, Delete, Describe, DescribeConfigs};
use clattering_metadata::Resource::{Cluster, Topic};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::delete_topics_response::DeletableTopicResult;
use clattering_protocol::messages::*;
use clattering_records::TopicId;
use uuid::Uuid;

use super::{Gate, Guarded, Rights, Verdict, needs, topic_denied};

needs!(CreatePartitionsRequest: Alter of each);

impl Guarded for CreateTopicsRequest {
    fn guard(gate: Gate<Self>) -> Verdict<Self> {
        let gate = gate.amend(|reply, rights| {
            let created = reply.topics.iter_mut().filter(|topic| topic.error_code == 0);
            for topic in created.filter(|it| !rights.may(DescribeConfigs, Topic(&it.name))) {
                (topic.num_partitions, topic.replication_factor) = (-1, -1);
                (topic.configs, topic.topic_config_error_code) = (Some(Vec::new()), topic_denied());
            }
        });
        if gate.rights.may(Create, Cluster) {
            return Ok(gate);
        }
        // The handler refuses a repeated name, whoever sends it.
        let mut seen = HashSet::new();
        let names = gate.request.topics.iter().map(|topic| topic.name.as_str());
        let repeated: HashSet<_> =
            names.filter(|name| !seen.insert(*name)).map(String::from).collect();
        gate.require_unless(Create, |it| matches!(it, Topic(name) if repeated.contains(name)))
    }
}

impl Guarded for DeleteTopicsRequest {
    fn guard(mut gate: Gate<Self>) -> Verdict<Self> {
        let mut refused = Vec::new();
        let mut passes = |name: Option<&TopicName>, id| {
            deletion_refusal(&gate.rights, name, id).map(|it| refused.push(it)).is_none()
        };
        gate.request.topic_names.retain(|name| passes(Some(name), Uuid::nil()));
        gate.request.topics.retain(|topic| passes(topic.name.as_ref(), topic.topic_id));
        Ok(gate.amend(|reply, _| reply.responses.extend(refused)))
    }
}

/// One who may describe a topic is told its name, and whether it exists.
fn deletion_refusal(
    rights: &Rights,
    name: Option<&TopicName>,
    id: Uuid,
) -> Option<DeletableTopicResult> {
    let known = name.or_else(|| Some(&rights.topics.with_id(TopicId(id))?.wire_name))?;
    let (name, error) = if name.is_some() && !rights.check(Describe, Topic(known)) {
        (name, ErrorCode::TopicAuthorizationFailed)
    } else if rights.check(Delete, Topic(known)) {
        return None;
    } else if rights.topics.named(known).is_none() {
        (name, ErrorCode::UnknownTopicOrPartition)
    } else {
        (Some(known).filter(|it| rights.sees_topic(it)), ErrorCode::TopicAuthorizationFailed)
    };
    let result = DeletableTopicResult::default().with_name(name.cloned()).with_topic_id(id);
    Some(result.with_error_code(error.code()).with_error_message(Some(error.to_string().into())))
}
