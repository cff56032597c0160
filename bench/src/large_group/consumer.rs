//! A lightweight member of a KIP-848 group. It obeys the interval in each reply, acknowledges a
//! new assignment at once, and like the default clients sends only the fields that have changed.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::consumer_group_heartbeat_response::Assignment;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use uuid::Uuid;

use super::member::{Member, REBALANCE_TIMEOUT_MS};
use crate::admin::{Topics, check};

const LEAVE_EPOCH: i32 = -1;

pub async fn run(member: &mut Member) -> Result<()> {
    let bare = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(member.group.id.clone())
        .with_member_id(Uuid::from_u128(member.rng.u128(..)).to_string().into());
    let mut request = bare
        .clone()
        .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
        .with_subscribed_topic_names(Some(member.group.topics.names.clone()))
        .with_topic_partitions(Some(Vec::new()));
    // Members that send their heartbeats early fall into step, so each takes a random phase when it
    // returns to the normal interval.
    let mut phase = member.is_warming_up().then(|| member.rng.f64());
    let mut resting_at = None;
    loop {
        let reply = heartbeat(member, &request).await?;
        request = bare.clone().with_member_epoch(reply.member_epoch);
        let given = reply.assignment.map(|given| assigned(&member.group.topics, &given));
        if let Some(partitions) = given.transpose()?.filter(|given| *given != *member.owned()) {
            member.own(partitions);
            request.topic_partitions = Some(acknowledgement(member));
            resting_at = None;
            continue;
        }
        if resting_at.replace(reply.member_epoch) != Some(reply.member_epoch) {
            member.rest_at(reply.member_epoch);
        }
        let interval = Duration::from_millis(reply.heartbeat_interval_ms.try_into()?);
        let fraction = phase.take_if(|_| !member.is_warming_up()).unwrap_or(1.0);
        if !member.pause(interval.mul_f64(fraction)).await {
            break;
        }
    }
    member.own(BTreeSet::new());
    heartbeat(member, &bare.with_member_epoch(LEAVE_EPOCH)).await.map(drop)
}

async fn heartbeat(
    member: &mut Member,
    request: &ConsumerGroupHeartbeatRequest,
) -> Result<ConsumerGroupHeartbeatResponse> {
    let reply = member.connection.call(1, request).await?;
    check("ConsumerGroupHeartbeat", reply.error_code)?;
    Ok(reply)
}

fn assigned(topics: &Topics, assignment: &Assignment) -> Result<BTreeSet<usize>> {
    let mut numbers = BTreeSet::new();
    for item in &assignment.topic_partitions {
        let topic = topics.ids.iter().position(|id| *id == item.topic_id);
        let topic = topic.context("an unknown topic was assigned")?;
        numbers.extend(item.partitions.iter().map(|&partition| topics.number(topic, partition)));
    }
    Ok(numbers)
}

fn acknowledgement(member: &Member) -> Vec<TopicPartitions> {
    let topics = &member.group.topics;
    let by_topic = topics.ids.iter().enumerate().map(|(topic, id)| {
        let partitions = topics.select(topic, member.owned().iter().copied());
        TopicPartitions::default().with_topic_id(*id).with_partitions(partitions)
    });
    by_topic.filter(|item| !item.partitions.is_empty()).collect()
}
