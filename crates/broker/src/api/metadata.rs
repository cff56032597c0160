//! Metadata: the brokers, and the leaders of partitions.
//!
//! Kafka creates a missing topic in the background and makes the client ask again. Here it is
//! created first, so the same reply describes it. The exception is a topic that has been deleted:
//! clients check a deletion by this request, so the reply that creates it again still calls it unknown.

use std::collections::HashSet;
use std::sync::Arc;

use clattering_metadata::{Change, Image, check_topic_name, plan_topic};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::metadata_request::MetadataRequestTopic;
use clattering_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use clattering_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};
use clattering_records::TopicId;
use indexmap::IndexSet;

use super::brokers::Brokers;
use super::{Call, operations};
use crate::access::Rights;
use crate::topics::{HostedTopic, TopicRef, Topics};

/// Bounds one batch of the metadata log. A client gets the rest when it asks again.
const MAX_CREATIONS_PER_REQUEST: usize = 10_000;
const MAX_MISSES_NOTED: usize = 4;

pub(super) async fn handle(call: Call<'_>, request: MetadataRequest) -> MetadataResponse {
    let asked = request.topics.filter(|topics| !topics.is_empty() || call.version > 0);
    let wanted = match asked.as_deref().map(|asked| (asked, wanted(asked, call.version))) {
        Some((asked, Err(error))) => return refuse(asked, error),
        Some((_, Ok(wanted))) => Some(wanted),
        None => None,
    };
    let may_create =
        request.allow_auto_topic_creation && call.node.settings.auto_create_topics_enable;
    let deleted = match &wanted {
        Some(wanted) if may_create => create_missing(&call, wanted).await,
        _ => HashSet::new(),
    };

    let topics = call.node.catalog.topics();
    let brokers = Brokers::new(&call, &topics);
    let mut described: Vec<_> = match wanted {
        Some(wanted) => {
            wanted.into_iter().map(|topic| look_up(&topics, &brokers, &deleted, topic)).collect()
        }
        None => topics.all().map(|topic| describe(topic, &brokers)).collect(),
    };
    // Unlike producers, consumers by default ask for no topic to be created.
    if !request.allow_auto_topic_creation {
        let missing =
            described.iter().filter(|it| it.error_code != 0).filter_map(|it| it.name.as_ref());
        missing
            .take(MAX_MISSES_NOTED)
            .for_each(|name| call.node.groups.inquiries.note_missing_topic(&call, name));
    }
    for topic in described.iter_mut().filter(|topic| topic.name.is_some()) {
        topic.topic_authorized_operations =
            operations::if_asked(request.include_topic_authorized_operations, operations::TOPIC);
    }
    let controller = brokers.controller(&call, &topics);
    let listed = brokers.0.into_iter().map(|it| {
        let broker = MetadataResponseBroker::default().with_node_id(it.id).with_rack(it.rack);
        broker.with_host(it.host).with_port(it.port)
    });
    MetadataResponse::default()
        .with_brokers(listed.collect())
        .with_cluster_id(Some(call.node.cluster_id.clone()))
        .with_controller_id(controller)
        .with_topics(described)
        .with_cluster_authorized_operations(operations::if_asked(
            request.include_cluster_authorized_operations,
            operations::CLUSTER,
        ))
}

/// The distinct topics that were asked for. If any is given by id, names are ignored.
fn wanted(asked: &[MetadataRequestTopic], version: i16) -> Result<IndexSet<TopicRef>, ErrorCode> {
    let ids = asked.iter().map(|topic| TopicId(topic.topic_id)).filter(|id| *id != TopicId::NONE);
    let ids: IndexSet<_> = ids.map(TopicRef::Id).collect();
    let names: Option<_> =
        asked.iter().map(|topic| topic.name.clone().map(TopicRef::Name)).collect();
    match (version >= 12, ids.is_empty()) {
        (true, false) => Ok(ids),
        (true, true) => names.ok_or(ErrorCode::UnknownServerError),
        (false, true) => names.ok_or(ErrorCode::InvalidRequest),
        (false, false) => Err(ErrorCode::InvalidRequest),
    }
}

fn refuse(asked: &[MetadataRequestTopic], error: ErrorCode) -> MetadataResponse {
    let topics = asked.iter().map(|topic| {
        MetadataResponseTopic::default()
            .with_name(Some(topic.name.clone().unwrap_or_default()))
            .with_topic_id(topic.topic_id)
            .with_error_code(error.code())
    });
    MetadataResponse::default().with_topics(topics.collect()).with_error_code(error.code())
}

/// A topic that cannot be created stays unknown, and the log says why. Returns the names that
/// were missing because their topic had been deleted.
async fn create_missing(call: &Call<'_>, wanted: &IndexSet<TopicRef>) -> HashSet<Arc<str>> {
    let node = call.node;
    let topics = node.catalog.topics();
    let missing = wanted.iter().filter_map(|topic| match topic {
        TopicRef::Name(name) if topics.named(name).is_none() => Some(name.as_str()),
        _ => None,
    });
    let missing = missing.filter(|name| check_topic_name(name).is_ok());
    // The gate asks nothing of a topic that exists, and it may have been deleted since.
    let rights = Rights::of(call);
    let missing = missing.filter(|name| rights.as_ref().is_none_or(|it| it.may_create(name)));
    let missing: Vec<_> = missing.take(MAX_CREATIONS_PER_REQUEST).collect();
    if missing.is_empty() {
        return HashSet::new();
    }
    let decide = |image: &Image| {
        let mut image = image.clone();
        let (mut changes, mut refused) = (Vec::new(), None);
        for &name in &missing {
            match plan_topic(&image, &node.settings, name, None, node.random.topic_id(name)) {
                Ok(topic) => {
                    changes.push(Change::Topic(topic.clone()));
                    image.apply(Change::Topic(topic));
                }
                Err(refusal) if refusal.code == ErrorCode::TopicAlreadyExists => {}
                Err(refusal) => refused = Some((name, refusal)),
            }
        }
        (changes, refused)
    };
    if let (_, Some((name, refusal))) = node.change_metadata(decide).await {
        tracing::warn!("cannot create the topic {name:?} that a client asked for: {refusal}");
    }
    node.catalog.recently_deleted(&missing)
}

fn look_up(
    topics: &Topics,
    brokers: &Brokers,
    deleted: &HashSet<Arc<str>>,
    topic: TopicRef,
) -> MetadataResponseTopic {
    let missing = MetadataResponseTopic::default();
    match (topics.find(&topic), topic) {
        (Ok(_), TopicRef::Name(name)) if deleted.contains(name.as_str()) => {
            missing.with_error_code(ErrorCode::UnknownTopicOrPartition.code()).with_name(Some(name))
        }
        (Ok(found), _) => describe(found, brokers),
        (Err(_), TopicRef::Name(name)) => {
            missing.with_error_code(absence(&name).code()).with_name(Some(name))
        }
        (Err(error), TopicRef::Id(id)) => {
            missing.with_error_code(error.code()).with_name(None).with_topic_id(id.0)
        }
    }
}

/// The error for a name that no topic has.
pub(super) fn absence(name: &TopicName) -> ErrorCode {
    check_topic_name(name)
        .map_or_else(|refusal| refusal.code, |()| ErrorCode::UnknownTopicOrPartition)
}

fn describe(topic: &HostedTopic, brokers: &Brokers) -> MetadataResponseTopic {
    let partitions = topic.partitions().map(|(index, partition)| {
        let leadership = brokers.leadership(&partition.lead);
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(leadership.error_code)
            .with_leader_id(leadership.leader)
            .with_leader_epoch(partition.lead.epoch.0)
            .with_replica_nodes(leadership.replicas)
            .with_isr_nodes(leadership.in_sync)
            .with_offline_replicas(leadership.offline)
    });
    MetadataResponseTopic::default()
        .with_name(Some(topic.wire_name.clone()))
        .with_topic_id(topic.metadata.id.0)
        .with_is_internal(topic.metadata.is_internal())
        .with_partitions(partitions.collect())
}
