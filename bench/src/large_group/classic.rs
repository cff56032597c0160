//! A lightweight member of a classic group: eager, with the default clients' timers.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, HeartbeatRequest, JoinGroupRequest,
    JoinGroupResponse, LeaveGroupRequest, MetadataRequest, SyncGroupRequest,
};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use super::member::{Member, REBALANCE_TIMEOUT_MS};
use crate::admin::{Topics, check};

const HEARTBEAT_INTERVAL_MS: u64 = 3000;
const SESSION_TIMEOUT_MS: i32 = 45_000;
const EMBEDDED_VERSION: i16 = 3;

pub async fn run(member: &mut Member) -> Result<()> {
    let timer = Timer { start: Instant::now(), phase_ms: member.rng.u64(..HEARTBEAT_INTERVAL_MS) };
    let mut request = join_request(member)?;
    while !member.is_dismissed() {
        let joined = member.connection.call(9, &request).await?;
        if joined.error_code == ResponseError::MemberIdRequired.code() {
            ensure!(request.member_id.is_empty(), "JoinGroup asked twice for a member id");
            request.member_id = joined.member_id;
            continue;
        }
        check("JoinGroup", joined.error_code)?;
        if let Some(partitions) = sync(member, &joined).await? {
            member.own(partitions);
            member.rest_at(joined.generation_id);
            heartbeat_until_rebalance(member, &joined, &timer).await?;
            member.own(BTreeSet::new());
        }
    }
    leave(member, request.member_id).await
}

/// The heartbeat timer keeps its phase across rebalances, so that the members' heartbeats stay
/// spread out.
struct Timer {
    start: Instant,
    phase_ms: u64,
}

impl Timer {
    fn remaining(&self) -> Duration {
        let elapsed_ms = self.start.elapsed().as_millis() as u64 + self.phase_ms;
        Duration::from_millis(HEARTBEAT_INTERVAL_MS - elapsed_ms % HEARTBEAT_INTERVAL_MS)
    }
}

/// The request offers librdkafka's two default assignors. Round robin is first, because it evens
/// out several topics.
fn join_request(member: &Member) -> Result<JoinGroupRequest> {
    let topics = member.group.topics.names.iter().map(|name| name.0.clone()).collect();
    let subscription = embed(&ConsumerProtocolSubscription::default().with_topics(topics))?;
    let protocols = ["roundrobin", "range"].map(|name| {
        JoinGroupRequestProtocol::default()
            .with_name(name.into())
            .with_metadata(subscription.clone())
    });
    Ok(JoinGroupRequest::default()
        .with_group_id(member.group.id.clone())
        .with_session_timeout_ms(SESSION_TIMEOUT_MS)
        .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
        .with_protocol_type("consumer".into())
        .with_protocols(protocols.into()))
}

/// Returns `None` if another round has begun.
async fn sync(member: &mut Member, joined: &JoinGroupResponse) -> Result<Option<BTreeSet<usize>>> {
    let mut request = SyncGroupRequest::default()
        .with_group_id(member.group.id.clone())
        .with_generation_id(joined.generation_id)
        .with_member_id(joined.member_id.clone())
        .with_protocol_type(joined.protocol_type.clone())
        .with_protocol_name(joined.protocol_name.clone());
    if joined.leader == joined.member_id {
        refresh_metadata(member).await?;
        request.assignments = assign(&member.group.topics, joined)?;
    }
    let reply = member.connection.call(5, &request).await?;
    if reply.error_code == ResponseError::RebalanceInProgress.code() {
        return Ok(None);
    }
    check("SyncGroup", reply.error_code)?;
    assigned(&member.group.topics, reply.assignment).map(Some)
}

/// A real leader asks for the partitions before it assigns them, and that costs the broker CPU.
async fn refresh_metadata(member: &mut Member) -> Result<()> {
    let names = member.group.topics.names.iter().cloned();
    let topics = names.map(|name| MetadataRequestTopic::default().with_name(Some(name)));
    let request = MetadataRequest::default().with_topics(Some(topics.collect()));
    let reply = member.connection.call(12, &request).await?;
    let partitions: usize = reply.topics.iter().map(|topic| topic.partitions.len()).sum();
    ensure!(partitions == member.group.topics.partitions(), "Metadata left out partitions");
    Ok(())
}

fn assign(topics: &Topics, joined: &JoinGroupResponse) -> Result<Vec<SyncGroupRequestAssignment>> {
    let shares = joined.members.iter().enumerate().map(|(position, assignee)| {
        let share = (position..topics.partitions()).step_by(joined.members.len());
        let by_topic = topics.names.iter().enumerate().map(|(topic, name)| {
            let partitions = topics.select(topic, share.clone());
            TopicPartition::default().with_topic(name.clone()).with_partitions(partitions)
        });
        let assignment =
            ConsumerProtocolAssignment::default().with_assigned_partitions(by_topic.collect());
        Ok(SyncGroupRequestAssignment::default()
            .with_member_id(assignee.member_id.clone())
            .with_assignment(embed(&assignment)?))
    });
    shares.collect()
}

fn assigned(topics: &Topics, mut bytes: Bytes) -> Result<BTreeSet<usize>> {
    let version = bytes.try_get_i16().context("the assignment is empty")?;
    let mut numbers = BTreeSet::new();
    for item in ConsumerProtocolAssignment::decode(&mut bytes, version)?.assigned_partitions {
        let topic = topics.names.iter().position(|name| *name == item.topic);
        let topic = topic.context("an unknown topic was assigned")?;
        numbers.extend(item.partitions.iter().map(|&partition| topics.number(topic, partition)));
    }
    Ok(numbers)
}

/// Sends heartbeats until a rebalance begins or the member is dismissed.
async fn heartbeat_until_rebalance(
    member: &mut Member,
    joined: &JoinGroupResponse,
    timer: &Timer,
) -> Result<()> {
    let request = HeartbeatRequest::default()
        .with_group_id(member.group.id.clone())
        .with_generation_id(joined.generation_id)
        .with_member_id(joined.member_id.clone());
    while member.pause(timer.remaining()).await {
        let reply = member.connection.call(4, &request).await?;
        if reply.error_code == ResponseError::RebalanceInProgress.code() {
            break;
        }
        check("Heartbeat", reply.error_code)?;
    }
    Ok(())
}

async fn leave(member: &mut Member, member_id: StrBytes) -> Result<()> {
    let request = LeaveGroupRequest::default()
        .with_group_id(member.group.id.clone())
        .with_members(vec![MemberIdentity::default().with_member_id(member_id)]);
    let reply = member.connection.call(5, &request).await?;
    check("LeaveGroup", reply.error_code)?;
    check("LeaveGroup", reply.members.first().context("LeaveGroup gave no result")?.error_code)
}

fn embed(message: &impl Encodable) -> Result<Bytes> {
    let mut bytes = EMBEDDED_VERSION.to_be_bytes().to_vec();
    message.encode(&mut bytes, EMBEDDED_VERSION)?;
    Ok(bytes.into())
}
