//! The classic protocol, with the `range` assignor that Java and librdkafka offer by default.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use clattering_protocol::messages::consumer_protocol_assignment::TopicPartition;
use clattering_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use clattering_protocol::messages::join_group_response::JoinGroupResponseMember;
use clattering_protocol::messages::leave_group_request::MemberIdentity;
use clattering_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use clattering_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, HeartbeatRequest, JoinGroupRequest,
    LeaveGroupRequest, SyncGroupRequest,
};
use clattering_protocol::{ErrorCode, StrBytes, consumer};

use super::{Change, Membership, REBALANCE_TIMEOUT_MS};
use crate::client::groups::{CONSUMER_PROTOCOL_TYPE, assigned};
use crate::client::{Route, text};
use crate::consumer::TOPIC_CHECK_INTERVAL;
use crate::error::check;
use crate::{Client, Partition, Result};

const ASSIGNOR: &str = "range";
/// The interval is short, because a member learns of a rebalance only through its heartbeat.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);

impl Membership {
    pub(super) fn classic_join_or_heartbeat(
        &mut self,
        client: &mut Client,
        topic: &str,
        session_timeout: Duration,
    ) -> Result<(Change, Duration)> {
        loop {
            let must_assign = self.have_topics_changed(client)?;
            let outcome = match self.generation {
                Some(generation) if !must_assign => {
                    self.heartbeat(client, generation).map(|()| Change::None)
                }
                _ => self.join(client, topic, session_timeout).map(Change::Replaced),
            };
            use ErrorCode::{IllegalGeneration, MemberIdRequired, RebalanceInProgress};
            match outcome {
                Err(it) if it.is(ErrorCode::UnknownMemberId) => {
                    self.member_id = StrBytes::default()
                }
                Err(it)
                    if it.is(RebalanceInProgress)
                        || it.is(IllegalGeneration)
                        || it.is(MemberIdRequired) => {}
                outcome => return Ok((outcome?, HEARTBEAT_INTERVAL)),
            }
            self.generation = None;
        }
    }

    pub(super) fn heartbeat(&self, client: &mut Client, generation: i32) -> Result<()> {
        let request = HeartbeatRequest::default()
            .with_group_id(text(&self.group))
            .with_member_id(self.member_id.clone())
            .with_generation_id(generation);
        check(
            client.call(Route::CoordinatorOf(&self.group), &request)?.error_code,
            "group",
            &self.group,
        )
    }

    fn join(
        &mut self,
        client: &mut Client,
        topic: &str,
        session_timeout: Duration,
    ) -> Result<BTreeSet<Partition>> {
        (self.generation, self.assigned_counts) = (None, None);
        let subscription = ConsumerProtocolSubscription::default().with_topics(vec![text(topic)]);
        let protocol = JoinGroupRequestProtocol::default().with_name(ASSIGNOR.into());
        let request = JoinGroupRequest::default()
            .with_group_id(text(&self.group))
            .with_member_id(self.member_id.clone())
            .with_session_timeout_ms(session_timeout.as_millis() as i32)
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
            .with_protocol_type(CONSUMER_PROTOCOL_TYPE.into())
            .with_protocols(vec![protocol.with_metadata(consumer::encode(&subscription, 0))]);
        let joined = client.call(Route::CoordinatorOf(&self.group), &request)?;
        if !joined.member_id.is_empty() {
            self.member_id = joined.member_id;
        }
        check(joined.error_code, "group", &self.group)?;

        let request = SyncGroupRequest::default()
            .with_group_id(text(&self.group))
            .with_member_id(self.member_id.clone())
            .with_generation_id(joined.generation_id)
            .with_protocol_type(Some(CONSUMER_PROTOCOL_TYPE.into()))
            .with_protocol_name(Some(ASSIGNOR.into()))
            .with_assignments(self.assign_ranges(client, joined.members)?);
        let synced = client.call(Route::CoordinatorOf(&self.group), &request)?;
        check(synced.error_code, "group", &self.group)?;
        self.generation = Some(joined.generation_id);
        Ok(assigned(&synced.assignment).into_iter().collect())
    }

    /// Computes the range assignment. `members` is empty unless this member is the leader.
    fn assign_ranges(
        &mut self,
        client: &mut Client,
        mut members: Vec<JoinGroupResponseMember>,
    ) -> Result<Vec<SyncGroupRequestAssignment>> {
        members.sort_by_key(|it| {
            (it.group_instance_id.is_none(), it.group_instance_id.clone(), it.member_id.clone())
        });
        let mut subscribers = BTreeMap::<String, BTreeSet<usize>>::new();
        for (place, member) in members.iter().enumerate() {
            for topic in consumer::subscription(&member.metadata).unwrap_or_default().topics {
                subscribers.entry(topic.to_string()).or_default().insert(place);
            }
        }
        let counts = partition_counts(client, subscribers.keys())?;
        let mut shares = vec![ConsumerProtocolAssignment::default(); members.len()];
        for ((topic, count), places) in counts.iter().zip(subscribers.values()) {
            let mut indexes = 0..*count as i32;
            for (rank, place) in places.iter().enumerate() {
                let share = indexes
                    .by_ref()
                    .take(count / places.len() + usize::from(rank < count % places.len()));
                let share = TopicPartition::default()
                    .with_topic(text(topic))
                    .with_partitions(share.collect());
                shares[*place].assigned_partitions.push(share);
            }
        }
        self.assigned_counts = (!members.is_empty()).then(|| (counts, Instant::now()));
        let assignments = members.into_iter().zip(shares).map(|(member, share)| {
            let assignment = SyncGroupRequestAssignment::default().with_member_id(member.member_id);
            assignment.with_assignment(consumer::encode(&share, 0))
        });
        Ok(assignments.collect())
    }

    fn have_topics_changed(&mut self, client: &mut Client) -> Result<bool> {
        match &mut self.assigned_counts {
            Some((counts, checked)) if checked.elapsed() >= TOPIC_CHECK_INTERVAL => {
                *checked = Instant::now();
                Ok(partition_counts(client, counts.iter().map(|(topic, _)| topic))? != *counts)
            }
            _ => Ok(false),
        }
    }

    pub(super) fn classic_leave(&self, client: &mut Client) -> Result<()> {
        let leaver = MemberIdentity::default().with_member_id(self.member_id.clone());
        let leaver = leaver.with_reason(Some("the consumer is being closed".into()));
        let request = LeaveGroupRequest::default()
            .with_group_id(text(&self.group))
            .with_members(vec![leaver]);
        check(
            client.call(Route::CoordinatorOf(&self.group), &request)?.error_code,
            "group",
            &self.group,
        )
    }
}

/// Another member may subscribe to a topic that does not exist.
fn partition_counts<'a>(
    client: &mut Client,
    topics: impl Iterator<Item = &'a String>,
) -> Result<Vec<(String, usize)>> {
    let count = |topic: &String| match client.topic(topic) {
        Err(it)
            if it.is(ErrorCode::UnknownTopicOrPartition)
                || it.is(ErrorCode::InvalidTopicException) =>
        {
            Ok((topic.clone(), 0))
        }
        found => Ok((topic.clone(), found?.partitions.len())),
    };
    topics.map(count).collect()
}
