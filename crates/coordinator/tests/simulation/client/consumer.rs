//! This client is a member of the consumer protocol (KIP-848).
//!
//! It sends a field only if that has changed, and all of them after any failure.

use clattering_coordinator::{Request, Response};
use clattering_metadata::Image;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::ConsumerGroupHeartbeatRequest;
use clattering_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use clattering_protocol::messages::consumer_group_heartbeat_response::Assignment;

use super::{Member, Protocol, REBALANCE_TIMEOUT, REQUEST_TIMEOUT};
use crate::coverage::State;
use crate::message::{self, Millis, ReplyMessage, Serial};
use crate::topics::{self, Partition, Partitions, Subscription, wire_name};

const VERSION: i16 = 1;

pub struct Consumer {
    assignor: Option<&'static str>,
    /// This is the last assignment that the member received, and the reply that carried it.
    assigned: Partitions,
    told: Serial,
    /// `None` makes the next request a full one.
    sent_subscription: Option<Subscription>,
    owes_acknowledgement: bool,
}

impl Consumer {
    pub fn new(assignor: Option<&'static str>) -> Self {
        Self {
            assignor,
            assigned: Partitions::new(),
            told: 0,
            sent_subscription: None,
            owes_acknowledgement: false,
        }
    }

    /// Gives up what it must, and only then takes what is new.
    fn reconcile(&mut self, member: &mut Member) {
        let surplus = &member.owned() - &self.assigned;
        if member.revocation.is_none() && !surplus.is_empty() {
            member.reached.push(State::ConsumerRevocation);
            member.begin_revocation(surplus);
        }
        for partition in &self.assigned {
            if member.revocation.is_none() || member.claims.contains_key(partition) {
                member.claim(*partition, self.told);
            }
        }
        if self.owes_acknowledgement && member.revocation.is_none() {
            member.next_request = member.now;
        }
    }

    fn recover(&mut self, member: &mut Member, error: ErrorCode) {
        self.sent_subscription = None;
        match error {
            ErrorCode::NotCoordinator | ErrorCode::CoordinatorLoadInProgress => {}
            ErrorCode::FencedMemberEpoch | ErrorCode::UnknownMemberId => {
                member.lose_partitions();
                self.assigned.clear();
            }
            ErrorCode::FencedInstanceId | ErrorCode::UnreleasedInstanceId => {
                member.has_failed = true
            }
            // The group has become a classic one, or has expired.
            ErrorCode::GroupIdNotFound if member.epoch > 0 => member.has_failed = true,
            other => panic!("{} did not expect {other:?}", member.id),
        }
    }
}

impl Protocol for Consumer {
    fn ask(&mut self, member: &mut Member, _: &Image) {
        let mut request = heartbeat(member, member.epoch);
        let subscription = &member.settings.subscription;
        let sent = self.sent_subscription.replace(subscription.clone());
        if sent.is_none() {
            request.rebalance_timeout_ms = REBALANCE_TIMEOUT as i32;
            request.server_assignor = self.assignor.map(Into::into);
        }
        if sent.as_ref() != Some(subscription) {
            let (names, pattern) = match subscription {
                Subscription::Names(names) => (names.as_slice(), ""),
                Subscription::Pattern(pattern, _) => ([].as_slice(), *pattern),
            };
            request.subscribed_topic_names = Some(names.iter().copied().map(wire_name).collect());
            request.subscribed_topic_regex = Some(pattern.into());
        }
        let acknowledges = self.owes_acknowledgement && member.revocation.is_none();
        self.owes_acknowledgement &= !acknowledges;
        let listed = (acknowledges || sent.is_none()).then(|| member.owned());
        request.topic_partitions = listed.as_ref().map(list);
        member.ask(VERSION, Request::ConsumerHeartbeat(request), REQUEST_TIMEOUT).listed = listed;
    }

    fn hear(&mut self, member: &mut Member, answer: &ReplyMessage) {
        if let Some(error) = message::error(&answer.response) {
            return self.recover(member, error);
        }
        let Response::ConsumerHeartbeat(reply) = &answer.response else {
            unreachable!("a reply is of its request's kind");
        };
        assert!(reply.member_epoch >= member.epoch.max(1), "the epoch of {} fell", member.id);
        member.epoch = reply.member_epoch;
        member.next_request = member.now + Millis::from(reply.heartbeat_interval_ms);
        if let Some(assigned) = reply.assignment.as_ref().map(assigned_by_id) {
            self.owes_acknowledgement |= assigned != self.assigned;
            (self.assigned, self.told) = (assigned, answer.serial);
        }
        self.reconcile(member);
    }

    fn give_up(&mut self, _: &mut Member) {
        self.refresh();
    }

    fn revoked(&mut self, member: &mut Member) {
        self.reconcile(member);
    }

    fn leave(&mut self, member: &mut Member) {
        let epoch = if member.settings.instance_id.is_some() { -2 } else { -1 };
        member.post(VERSION, Request::ConsumerHeartbeat(heartbeat(member, epoch)));
    }

    fn refresh(&mut self) {
        self.sent_subscription = None;
    }

    fn is_consuming(&self) -> bool {
        self.told > 0
    }
}

fn heartbeat(member: &Member, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(message::group_id())
        .with_member_id(member.id.clone())
        .with_member_epoch(epoch)
        .with_instance_id(member.settings.instance_id.clone())
}

fn list(partitions: &Partitions) -> Vec<TopicPartitions> {
    let topics = topics::by_topic(partitions, Partition::topic_id).into_iter();
    topics
        .map(|(id, it)| TopicPartitions::default().with_topic_id(id).with_partitions(it))
        .collect()
}

pub fn assigned_by_id(assignment: &Assignment) -> Partitions {
    let partitions = assignment.topic_partitions.iter().flat_map(|topic| {
        topic.partitions.iter().map(|&index| Partition::with_id(topic.topic_id, index))
    });
    partitions.collect()
}
