//! Metadata: the brokers, and the leaders of partitions.
//!
//! Kafka creates a missing topic in the background and makes the client ask again. Here it is
//! created first, so the same reply describes it. The exception is a topic that has been deleted:
//! clients check a deletion by this request, so the reply that creates it again still calls it unknown.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::Topic;
use clattering_metadata::{Change, Image, check_topic_name, plan_topic};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::metadata_request::MetadataRequestTopic;
use clattering_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use clattering_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};
use clattering_records::TopicId;
use indexmap::IndexSet;

use super::{absence, named};
use crate::api::{
    Api, Authorized, Call, ErrorForm, Gate, Rights, SelectorKind, added, authorized_operations,
    topic_denied,
};
use crate::handlers::brokers::Brokers;
use crate::services::faults::Selector;
use crate::storage::{HostedTopic, TopicRef, Topics};

/// Bounds one batch of the metadata log. A client gets the rest when it asks again.
const MAX_CREATIONS_PER_REQUEST: usize = 10_000;
const MAX_MISSES_NOTED: usize = 4;

impl Api for MetadataRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=13;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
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
                    if !topic
                        .name
                        .as_ref()
                        .is_some_and(|it| rights.allows_or_logs(Describe, Topic(it)))
                    {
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

    async fn handle(call: Call<'_>, request: Self) -> MetadataResponse {
        let asked = request.topics.filter(|topics| !topics.is_empty() || call.version > 0);
        let wanted = match asked.as_deref().map(|asked| (asked, wanted(asked, call.version))) {
            Some((asked, Err(error))) => return refuse(asked, error),
            Some((_, Ok(wanted))) => Some(wanted),
            None => None,
        };
        let may_create =
            request.allow_auto_topic_creation && call.env.settings.auto_create_topics_enable;
        let deleted = match &wanted {
            Some(wanted) if may_create => create_missing(&call, wanted).await,
            _ => HashSet::new(),
        };

        let topics = call.topics();
        let brokers = Brokers::new(&call, &topics);
        let mut described: Vec<_> = match wanted {
            Some(wanted) => wanted
                .into_iter()
                .map(|topic| look_up(&topics, &brokers, &deleted, topic))
                .collect(),
            None => topics.all().map(|topic| describe(topic, &brokers)).collect(),
        };
        // Unlike producers, consumers by default ask for no topic to be created.
        if !request.allow_auto_topic_creation {
            let missing =
                described.iter().filter(|it| it.error_code != 0).filter_map(|it| it.name.as_ref());
            missing.take(MAX_MISSES_NOTED).for_each(|name| {
                call.services.groups.recent_lookups.note_missing_topic(call.lookup_of(name))
            });
        }
        for topic in described.iter_mut().filter(|topic| topic.name.is_some()) {
            topic.topic_authorized_operations = authorized_operations::if_asked(
                request.include_topic_authorized_operations,
                authorized_operations::TOPIC,
            );
        }
        let controller = brokers.controller(&call, &topics);
        let listed = brokers.0.into_iter().map(|it| {
            let broker = MetadataResponseBroker::default().with_node_id(it.id).with_rack(it.rack);
            broker.with_host(it.host).with_port(it.port)
        });
        MetadataResponse::default()
            .with_brokers(listed.collect())
            .with_cluster_id(Some(call.env.cluster_id.clone()))
            .with_controller_id(controller)
            .with_topics(described)
            .with_cluster_authorized_operations(authorized_operations::if_asked(
                request.include_cluster_authorized_operations,
                authorized_operations::CLUSTER,
            ))
    }
}

/// Returns the distinct topics that were asked for. If any is given by id, names are ignored.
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
    let services = call.services;
    let topics = services.catalog.topics();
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
            match plan_topic(
                &image,
                &services.env.settings,
                name,
                None,
                services.env.random.topic_id(name),
            ) {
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
    if let (_, Some((name, refusal))) = services.metadata.change(decide).await {
        tracing::warn!("cannot create the topic {name:?} that a client asked for: {refusal}");
    }
    services.catalog.recently_deleted(&missing)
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

fn describe(topic: &HostedTopic, brokers: &Brokers) -> MetadataResponseTopic {
    let partitions = topic.leaderships().map(|(index, partition)| {
        let leadership = brokers.leadership(&partition);
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(leadership.error_code)
            .with_leader_id(leadership.leader)
            .with_leader_epoch(partition.epoch.0)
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

fn by_name(mut gate: Gate<'_, MetadataRequest>) -> Gate<'_, MetadataRequest> {
    let rights = &gate.rights;
    let creates = gate.request.allow_auto_topic_creation && rights.creates_on_demand();
    let is_allowed = |name: &TopicName| {
        rights.allows_or_logs(Describe, Topic(name))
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

/// The reply must still name the brokers, and may be about topics that the request does not name.
/// So it is always served, and the errors are put in afterwards.
impl ErrorForm for MetadataRequest {
    fn is_named_by(&self, selector: &Selector) -> bool {
        self.topics.as_ref().map_or(!selector.has_group(), |topics| {
            topics.iter().any(|topic| selector.touches(named(topic.name.as_ref(), topic.topic_id)))
        })
    }

    fn can_show(&self, version: i16, code: i16) -> bool {
        if code == ErrorCode::RebootstrapRequired.code() {
            return version >= 13;
        }
        version == 0 || self.topics.as_ref().is_none_or(|topics| !topics.is_empty())
    }

    /// The refusal also carries the code to `merge`.
    fn refusal(&self, _: i16, code: i16) -> MetadataResponse {
        let mut reply = MetadataResponse::default().with_error_code(code);
        for topic in self.topics.iter().flatten() {
            let it = added(&mut reply.topics);
            (it.name, it.topic_id, it.error_code) = (topic.name.clone(), topic.topic_id, code);
        }
        reply
    }

    /// A topic that fails whole is not created.
    fn divide(mut self, selector: &Selector) -> (Self, Option<Self>) {
        let topics = self.topics.iter_mut();
        let failing = topics.flat_map(|all| {
            all.extract_if(.., |it| selector.covers(named(it.name.as_ref(), it.topic_id)))
        });
        let failing = Some(failing.collect());
        (self.clone().with_topics(failing), Some(self))
    }

    fn merge(reply: &mut MetadataResponse, served: MetadataResponse, selector: &Selector) {
        let MetadataResponse { error_code: code, topics: mut refused, .. } =
            std::mem::replace(reply, served);
        if code == ErrorCode::RebootstrapRequired.code() {
            reply.error_code = code;
        }
        // At version 0, a request that is left without topics asks for all.
        refused.retain(|it| {
            it.name.is_none() || reply.topics.iter().all(|served| served.name != it.name)
        });
        reply.topics.extend(refused);
        let topics = reply.topics.iter_mut();
        for topic in topics.filter(|it| selector.touches(named(it.name.as_ref(), it.topic_id))) {
            let Some(index) = selector.partition else {
                (topic.error_code, topic.partitions) = (code, Vec::new());
                continue;
            };
            if let Some(partition) = topic.partitions.get_mut(index as usize) {
                (partition.error_code, partition.leader_id) = (code, BrokerId(-1));
            }
        }
    }
}
