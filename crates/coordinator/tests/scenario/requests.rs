//! Builds each request from a command's options and from what its client has heard.

use bytes::Bytes;
use clattering_coordinator::{ProducerIdAndEpoch, Request};
use clattering_protocol::StrBytes;
use clattering_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use clattering_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use clattering_protocol::messages::leave_group_request::MemberIdentity;
use clattering_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use clattering_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use clattering_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use clattering_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use clattering_protocol::messages::{
    ConsumerGroupHeartbeatRequest, GroupId, HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest,
    ListGroupsRequest, OffsetCommitRequest, OffsetDeleteRequest, SyncGroupRequest,
};
use clattering_records::{ProducerEpoch, ProducerId};

use crate::arguments::{Arguments, text};
use crate::partitions::{self, Listed, parse_topic};
use crate::world::World;

/// This client sends the requests that come from no member.
const ADMIN: &str = "admin";

/// Most requests share these fields.
struct Sender {
    options: Arguments,
    group_id: GroupId,
    member_id: StrBytes,
    instance_id: Option<StrBytes>,
    generation: i32,
}

impl Sender {
    fn new(world: &mut World, name: &str, arguments: &Arguments) -> Self {
        let client = world.client(name);
        let options = arguments.over(&client.options);
        Self {
            group_id: GroupId(options.text("group").unwrap_or("g".into())),
            member_id: options.text("id").unwrap_or(client.member_id.clone()),
            instance_id: options.text("instance"),
            generation: options.parsed("generation").unwrap_or(client.generation),
            options,
        }
    }

    /// Returns the version to use, out of `oldest..=newest`. Instance ids came with `static_since`.
    fn version(&self, world: &World, oldest: i16, static_since: i16, newest: i16) -> i16 {
        let oldest = if self.instance_id.is_some() { static_since } else { oldest };
        self.options.parsed("v").unwrap_or(world.newest_version.clamp(oldest, newest))
    }
}

pub fn join(world: &mut World, name: &str, arguments: &Arguments) {
    let sender = Sender::new(world, name, arguments);
    let version = sender.version(world, 0, 5, 9);
    let Sender { options, group_id, member_id, instance_id, .. } = sender;
    let owned = owned(world, name, &options).unwrap_or_default();
    let subscription =
        options.list("topics").map(|topics| partitions::subscription(&topics, owned));
    let protocols = options.list("protocols").unwrap_or(vec!["range"]).into_iter().map(|item| {
        let (protocol, metadata) = item.split_once(':').unwrap_or((item, "topics"));
        let metadata = subscription.clone().unwrap_or(bytes(metadata));
        JoinGroupRequestProtocol::default().with_name(text(protocol)).with_metadata(metadata)
    });
    let request = JoinGroupRequest::default()
        .with_group_id(group_id)
        .with_member_id(member_id)
        .with_group_instance_id(instance_id)
        .with_session_timeout_ms(options.parsed("session").unwrap_or(10_000))
        .with_rebalance_timeout_ms(options.parsed("rebalance").unwrap_or(30_000))
        .with_protocol_type(options.text("type").unwrap_or("consumer".into()))
        .with_protocols(protocols.collect())
        .with_reason(options.text("reason"));
    world.send(name, &options, version, Request::Join(request));
}

pub fn sync(world: &mut World, name: &str, arguments: &Arguments) {
    let sender = Sender::new(world, name, arguments);
    let version = sender.version(world, 0, 3, 5);
    let Sender { options, group_id, member_id, instance_id, generation } = sender;
    let mut request = SyncGroupRequest::default()
        .with_group_id(group_id)
        .with_member_id(member_id)
        .with_group_instance_id(instance_id)
        .with_generation_id(generation);
    if version >= 5 {
        let protocol = options.text("protocol").unwrap_or(world.client(name).protocol.clone());
        request.protocol_type = options.text("type").or(Some("consumer".into()));
        request.protocol_name = Some(protocol).filter(|protocol| !protocol.is_empty());
    }
    let shares = options.get("assign").unwrap_or_default();
    let is_real = shares.contains('/');
    for item in shares.split_terminator(if is_real { ';' } else { ',' }) {
        let (owner, share) = item.split_once(':').unwrap();
        let user_data = options.has("custom").then(|| bytes("custom"));
        let share = if is_real {
            partitions::assignment(partitions::parse(share), user_data)
        } else {
            bytes(share)
        };
        let assignment = SyncGroupRequestAssignment::default()
            .with_member_id(world.client(owner).member_id.clone())
            .with_assignment(share);
        request.assignments.push(assignment);
    }
    world.send(name, &options, version, Request::Sync(request));
}

pub fn heartbeat(world: &mut World, name: &str, arguments: &Arguments) {
    let sender = Sender::new(world, name, arguments);
    let version = sender.version(world, 0, 3, 4);
    let request = HeartbeatRequest::default()
        .with_group_id(sender.group_id)
        .with_member_id(sender.member_id)
        .with_group_instance_id(sender.instance_id)
        .with_generation_id(sender.generation);
    world.send(name, &sender.options, version, Request::Heartbeat(request));
}

pub fn leave(world: &mut World, arguments: &Arguments) {
    let leavers = arguments.words.iter().map(|word| {
        let leaver = MemberIdentity::default().with_reason(arguments.text("reason"));
        if let Some(instance_id) = word.strip_prefix("instance:") {
            return leaver.with_group_instance_id(Some(text(instance_id)));
        }
        let sender = Sender::new(world, word, arguments);
        leaver.with_member_id(sender.member_id).with_group_instance_id(sender.instance_id)
    });
    let leavers: Vec<_> = leavers.collect();
    let (name, oldest) = match leavers.as_slice() {
        [only] if only.group_instance_id.is_none() => (arguments.words[0].as_str(), 0),
        _ => (ADMIN, 3),
    };
    let sender = Sender::new(world, name, arguments);
    let version = sender.version(world, oldest, 3, 5);
    let request = LeaveGroupRequest::default().with_group_id(sender.group_id);
    let request = match version {
        ..3 => request.with_member_id(sender.member_id),
        3.. => request.with_members(leavers),
    };
    world.send(name, &sender.options, version, Request::Leave(request));
}

pub fn commit(world: &mut World, arguments: &Arguments) {
    let (name, offsets) = arguments.words.split_first().unwrap();
    let sender = Sender::new(world, name, arguments);
    let version = sender.version(world, 2, 7, 9);
    let Sender { options, group_id, member_id, instance_id, generation } = sender;
    let topics = offsets.iter().map(|word| {
        let (partitions, offset) = word.split_once('=').unwrap();
        let (topic, indexes) = parse_topic(partitions);
        let partition = OffsetCommitRequestPartition::default()
            .with_committed_offset(offset.parse().unwrap())
            .with_committed_leader_epoch(options.parsed("epoch").unwrap_or(-1))
            .with_committed_metadata(options.text("metadata"));
        let partitions = indexes.iter().map(|&index| partition.clone().with_partition_index(index));
        OffsetCommitRequestTopic::default().with_name(topic).with_partitions(partitions.collect())
    });
    let request = OffsetCommitRequest::default()
        .with_group_id(group_id)
        .with_member_id(member_id)
        .with_group_instance_id(instance_id)
        .with_generation_id_or_member_epoch(generation)
        .with_retention_time_ms(options.parsed("retention").unwrap_or(-1))
        .with_topics(topics.collect());
    if options.has("transactional") {
        let producer = ProducerIdAndEpoch { id: ProducerId(1), epoch: ProducerEpoch(0) };
        return world.send(name, &options, 5, Request::CommitInTransaction(request, producer));
    }
    world.send(name, &options, version, Request::Commit(request));
}

pub fn fetch_offsets(world: &mut World, arguments: &Arguments) {
    let sender = Sender::new(world, ADMIN, arguments);
    let topics = arguments.words.iter().map(|word| {
        let (topic, indexes) = parse_topic(word);
        OffsetFetchRequestTopics::default().with_name(topic).with_partition_indexes(indexes)
    });
    let topics = (!arguments.words.is_empty()).then(|| topics.collect());
    let version = sender.version(world, if topics.is_some() { 1 } else { 2 }, 1, 9);
    let request = OffsetFetchRequestGroup::default()
        .with_group_id(sender.group_id)
        .with_member_id(arguments.text("id"))
        .with_member_epoch(sender.generation)
        .with_topics(topics);
    world.send(
        ADMIN,
        arguments,
        version,
        Request::FetchOffsets { group: request, require_stable: false },
    );
}

pub fn describe(world: &mut World, arguments: &Arguments) {
    let sender = Sender::new(world, ADMIN, arguments);
    let version = sender.version(world, 0, 0, 6);
    let include_authorized_operations = arguments.has("operations");
    let request = Request::Describe { group_id: sender.group_id, include_authorized_operations };
    world.send(ADMIN, arguments, version, request);
}

pub fn list(world: &mut World, arguments: &Arguments) {
    let version = Sender::new(world, ADMIN, arguments).version(world, 0, 0, 5);
    let filter = |key| arguments.list(key).unwrap_or_default().into_iter().map(text).collect();
    let request = ListGroupsRequest::default()
        .with_states_filter(filter("states"))
        .with_types_filter(filter("types"));
    world.send(ADMIN, arguments, version, Request::List(request));
}

pub fn enter(world: &mut World, name: &str, arguments: &Arguments) {
    world.client(name).member_id = text(name);
    let topics = if arguments.has("regex") { "topics=" } else { "topics=t" };
    let defaults =
        Arguments::parse(["generation=0", "owns=", "rebalance=30000", topics].into_iter());
    let options = arguments.over(&world.client(name).options.over(&defaults));
    beat(world, name, &options);
}

pub fn beat(world: &mut World, name: &str, arguments: &Arguments) {
    let Sender { mut options, group_id, member_id, instance_id, generation } =
        Sender::new(world, name, arguments);
    if options.has("full") {
        options =
            options.over(&Arguments::parse(["ack", "rebalance=30000", "topics=t"].into_iter()));
    }
    let owned = owned(world, name, &options).map(|topics| {
        let known = topics.into_iter().filter_map(|(name, indexes)| {
            let topic = TopicPartitions::default().with_topic_id(world.image.topic(&name)?.id.0);
            Some(topic.with_partitions(indexes))
        });
        known.collect()
    });
    let topics = options.list("topics");
    let request = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(group_id)
        .with_member_id(member_id)
        .with_member_epoch(generation)
        .with_instance_id(instance_id)
        .with_rebalance_timeout_ms(options.parsed("rebalance").unwrap_or(-1))
        .with_subscribed_topic_names(
            topics.map(|it| it.into_iter().map(|it| text(it).into()).collect()),
        )
        .with_subscribed_topic_regex(options.text("regex"))
        .with_server_assignor(options.text("assignor"))
        .with_topic_partitions(owned);
    let version = options.parsed("v").unwrap_or(1);
    world.send(name, &options, version, Request::ConsumerHeartbeat(request));
}

fn owned(world: &mut World, name: &str, options: &Arguments) -> Option<Listed> {
    let told = options.has("ack").then(|| world.client(name).told.clone());
    options.get("owns").map(partitions::parse).or(told)
}

pub fn inspect(world: &mut World, arguments: &Arguments) {
    let group_id = Sender::new(world, ADMIN, arguments).group_id;
    let include_authorized_operations = arguments.has("operations");
    let request = Request::DescribeConsumer { group_id, include_authorized_operations };
    world.send(ADMIN, arguments, world.newest_version.min(1), request);
}

pub fn delete_group(world: &mut World, arguments: &Arguments) {
    let group_id = Sender::new(world, ADMIN, arguments).group_id;
    world.send(ADMIN, arguments, world.newest_version.min(2), Request::Delete(group_id));
}

pub fn delete_offsets(world: &mut World, arguments: &Arguments) {
    let topics = arguments.words.iter().map(|word| {
        let (name, indexes) = parse_topic(word);
        let partition = |index| OffsetDeleteRequestPartition::default().with_partition_index(index);
        let partitions = indexes.into_iter().map(partition).collect();
        OffsetDeleteRequestTopic::default().with_name(name).with_partitions(partitions)
    });
    let request = OffsetDeleteRequest::default()
        .with_group_id(Sender::new(world, ADMIN, arguments).group_id)
        .with_topics(topics.collect());
    world.send(ADMIN, arguments, 0, Request::DeleteOffsets(request));
}

fn bytes(value: &str) -> Bytes {
    Bytes::copy_from_slice(value.as_bytes())
}
