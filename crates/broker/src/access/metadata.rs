//! Which topics a client is shown. A name that it may not describe is refused whether or not a
//! topic has it.

use std::collections::BTreeSet;

use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::Topic;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use clattering_protocol::messages::describe_topic_partitions_response::DescribeTopicPartitionsResponseTopic;
use clattering_protocol::messages::metadata_response::MetadataResponseTopic;
use clattering_protocol::messages::*;

use super::{Gate, Guarded, Verdict, topic_denied};

impl Guarded for MetadataRequest {
    fn guard(gate: Gate<Self>) -> Verdict<Self> {
        let gate = match gate.request.topics.as_deref() {
            None | Some([]) => gate.amend(|reply, rights| {
                reply.topics.retain(|it| it.name.as_ref().is_some_and(|it| rights.sees_topic(it)));
            }),
            Some(asked) if asked.iter().all(|it| it.name.is_some() && it.topic_id.is_nil()) => {
                by_name(gate)
            }
            // Names beside ids are not looked up, so nothing is created.
            Some(_) => gate.amend(|reply, rights| {
                for topic in reply.topics.iter_mut().filter(|topic| topic.error_code == 0) {
                    if !topic.name.as_ref().is_some_and(|it| rights.check(Describe, Topic(it))) {
                        *topic = denied(None).with_topic_id(topic.topic_id);
                    }
                }
            }),
        };
        Ok(gate.amend(|reply, rights| {
            rights.narrow_for_cluster(&mut reply.cluster_authorized_operations);
            for topic in &mut reply.topics {
                let name = topic.name.as_ref().map_or("", |name| name);
                rights.narrow(&mut topic.topic_authorized_operations, Topic(name));
            }
        }))
    }
}

fn by_name(mut gate: Gate<MetadataRequest>) -> Gate<MetadataRequest> {
    let rights = &gate.rights;
    let creates = gate.request.allow_auto_topic_creation && rights.creates_on_demand();
    let is_allowed = |name: &TopicName| {
        rights.check(Describe, Topic(name))
            && (!creates || rights.topics.named(name).is_some() || rights.may_create(name))
    };
    let asked = gate.request.topics.get_or_insert_default();
    let refused = asked.extract_if(.., |topic| !topic.name.as_ref().is_some_and(is_allowed));
    let refused: BTreeSet<_> = refused.map(|topic| topic.name).collect();
    // At version 0, a request that is left without topics asks for all.
    let is_empty = asked.is_empty();
    gate.amend(move |reply, _| {
        reply.topics.retain(|_| !is_empty);
        reply.topics.extend(refused.into_iter().map(denied));
    })
}

fn denied(name: Option<TopicName>) -> MetadataResponseTopic {
    MetadataResponseTopic::default().with_name(name).with_error_code(topic_denied())
}

/// The handler is given the visible topics by name, so that no page counts or points at another.
impl Guarded for DescribeTopicPartitionsRequest {
    fn guard(mut gate: Gate<Self>) -> Verdict<Self> {
        let rights = gate.rights.clone();
        let mut names: BTreeSet<_> = gate.request.topics.iter().map(|it| it.name.clone()).collect();
        let wants_all = names.is_empty();
        let start = gate.request.cursor.clone().unwrap_or_default();
        let is_astray =
            gate.request.cursor.is_some() && !wants_all && !names.contains(&start.topic_name);
        if is_astray || start.partition_index < 0 {
            return gate.refuse(ErrorCode::InvalidRequest.code());
        }
        if wants_all {
            names.extend(rights.topics.all().map(|topic| topic.wire_name.clone()));
        }
        let (visible, mut refused): (Vec<_>, Vec<_>) =
            names.split_off(&start.topic_name).into_iter().partition(|it| rights.sees_topic(it));
        refused.retain(|_| !wants_all);
        refused.iter().take(1).for_each(|name| rights.note_denial(Describe, Topic(name)));
        gate = gate.amend(move |reply, rights| {
            reply.topics.retain(|topic| !wants_all || topic.error_code == 0);
            for topic in &mut reply.topics {
                let name = topic.name.as_ref().map_or("", |name| name);
                rights.narrow(&mut topic.topic_authorized_operations, Topic(name));
            }
            let denied =
                DescribeTopicPartitionsResponseTopic::default().with_error_code(topic_denied());
            reply.topics.extend(refused.into_iter().map(|it| denied.clone().with_name(Some(it))));
        });
        let Some(first) = visible.first() else { return gate.reply(Default::default()) };
        if *first != start.topic_name {
            gate.request.cursor = Some(Cursor::default().with_topic_name(first.clone()));
        }
        gate.request.topics =
            visible.into_iter().map(|it| TopicRequest::default().with_name(it)).collect();
        Ok(gate)
    }
}
