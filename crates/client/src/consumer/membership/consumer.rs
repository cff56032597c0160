//! The consumer protocol (KIP-848). Each heartbeat has every field, so a lost reply does no harm.

use std::collections::BTreeSet;
use std::time::Duration;

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::ConsumerGroupHeartbeatRequest;
use clattering_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use clattering_records::TopicId;
use uuid::Uuid;

use super::{Change, Membership, REBALANCE_TIMEOUT_MS};
use crate::client::groups::of_topic;
use crate::client::{Route, text};
use crate::error::check_with;
use crate::{Client, Partition, Result};

const JOIN_EPOCH: i32 = 0;
const LEAVE_EPOCH: i32 = -1;

impl Membership {
    pub(super) fn consumer_join_or_heartbeat(
        &mut self,
        client: &mut Client,
        topic: &str,
        owned: &BTreeSet<Partition>,
    ) -> Result<(Change, Duration)> {
        if self.member_id.is_empty() {
            self.member_id = TopicId(Uuid::from_u128(fastrand::u128(..))).to_string().into();
        }
        let known = client.known_topics.get(topic).map(|known| known.id);
        let topic_id = known.map_or_else(|| client.topic(topic).map(|found| found.id), Ok)?.0;
        let indexes = owned.iter().map(|(_, index)| *index).collect();
        let held = TopicPartitions::default().with_topic_id(topic_id).with_partitions(indexes);
        let request = self
            .heartbeat_at(self.generation.unwrap_or(JOIN_EPOCH))
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
            .with_subscribed_topic_names(Some(vec![text(topic)]))
            .with_topic_partitions(Some(self.generation.map(|_| held).into_iter().collect()));
        let reply = client.call(Route::CoordinatorOf(&self.group), &request)?;
        match check_with(reply.error_code, &reply.error_message, "group", &self.group) {
            Err(it) if it.is(ErrorCode::UnknownMemberId) || it.is(ErrorCode::FencedMemberEpoch) => {
                self.generation = None;
                return Ok((Change::Replaced(BTreeSet::new()), Duration::ZERO));
            }
            outcome => outcome?,
        }
        self.generation = Some(reply.member_epoch);
        let assigned = reply.assignment.map(|assignment| {
            let ours = assignment.topic_partitions.iter().filter(|it| it.topic_id == topic_id);
            ours.flat_map(|it| of_topic(topic, &it.partitions)).collect()
        });
        let change =
            assigned.filter(|assigned| assigned != owned).map_or(Change::None, Change::Adjusted);
        Ok((change, Duration::from_millis(reply.heartbeat_interval_ms.max(1) as u64)))
    }

    pub(super) fn consumer_keep_alive(&mut self, client: &mut Client, epoch: i32) -> Result<()> {
        let reply = client.call(Route::CoordinatorOf(&self.group), &self.heartbeat_at(epoch))?;
        check_with(reply.error_code, &reply.error_message, "group", &self.group)?;
        self.generation = Some(reply.member_epoch);
        Ok(())
    }

    pub(super) fn consumer_leave(&self, client: &mut Client) -> Result<()> {
        let reply =
            client.call(Route::CoordinatorOf(&self.group), &self.heartbeat_at(LEAVE_EPOCH))?;
        check_with(reply.error_code, &reply.error_message, "group", &self.group)
    }

    fn heartbeat_at(&self, epoch: i32) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(&self.group))
            .with_member_id(self.member_id.clone())
            .with_member_epoch(epoch)
    }
}
