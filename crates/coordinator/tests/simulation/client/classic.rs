//! This client is a member of the classic protocol.
//!
//! An eager one gives up everything before it rejoins. A cooperative one keeps its partitions,
//! gives up those that its next assignment lacks, and then rejoins.

use bytes::Bytes;
use clattering_coordinator::{Request, Response};
use clattering_metadata::Image;
use clattering_protocol::messages::consumer_protocol_subscription::TopicPartition;
use clattering_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use clattering_protocol::messages::join_group_response::JoinGroupResponseMember;
use clattering_protocol::messages::leave_group_request::MemberIdentity;
use clattering_protocol::messages::{
    ConsumerProtocolSubscription, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse,
    LeaveGroupRequest, SyncGroupRequest,
};
use clattering_protocol::{ErrorCode, StrBytes, consumer};

use super::leader::{self, Plan};
use super::{Member, Protocol, REBALANCE_TIMEOUT, REQUEST_TIMEOUT, SESSION_TIMEOUT};
use crate::coverage::State;
use crate::message::{self, Millis, ReplyMessage};
use crate::topics::{self, Partition, Partitions, wire_name};

const SYNC_VERSION: i16 = 5;
const HEARTBEAT_VERSION: i16 = 4;
const LEAVE_VERSION: i16 = 5;
const SUBSCRIPTION_VERSION: i16 = 3;
const PROTOCOL_TYPE: &str = "consumer";
const PROTOCOL: &str = "simulated";
const HEARTBEAT_INTERVAL: Millis = 500;
/// This timeout is for the requests that the coordinator may park.
const ROUND_TIMEOUT: Millis = REBALANCE_TIMEOUT + REQUEST_TIMEOUT;

pub struct Classic {
    is_cooperative: bool,
    join_version: i16,
    step: Step,
    must_rejoin: bool,
    /// These are the topics of the member's last JoinGroup.
    topics: Vec<&'static str>,
    /// This is the generation of the member's last assignment.
    assigned_in: i32,
    /// This is what the member last assigned, if it is the leader.
    plan: Option<Plan>,
    /// This is the member's user data. A change makes any member's JoinGroup start a round.
    refreshes: u8,
}

enum Step {
    Join,
    Sync(Box<JoinGroupResponse>),
    Consume,
}

impl Classic {
    pub fn new(is_cooperative: bool, join_version: i16) -> Self {
        Self {
            is_cooperative,
            join_version,
            step: Step::Join,
            must_rejoin: false,
            topics: Vec::new(),
            assigned_in: -1,
            plan: None,
            refreshes: 0,
        }
    }

    fn join(&mut self, member: &mut Member, image: &Image) {
        (self.step, self.must_rejoin, self.plan) = (Step::Join, false, None);
        self.topics = member.settings.subscription.topics(image);
        let owned = member.owned();
        let protocol = JoinGroupRequestProtocol::default()
            .with_name(PROTOCOL.into())
            .with_metadata(self.metadata(&owned));
        let request = JoinGroupRequest::default()
            .with_group_id(message::group_id())
            .with_session_timeout_ms(SESSION_TIMEOUT as i32)
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT as i32)
            .with_member_id(member.id.clone())
            .with_group_instance_id(member.settings.instance_id.clone())
            .with_protocol_type(PROTOCOL_TYPE.into())
            .with_protocols(vec![protocol]);
        member.ask(self.join_version, Request::Join(request), ROUND_TIMEOUT).listed = Some(owned);
    }

    fn metadata(&self, owned: &Partitions) -> Bytes {
        let owned = topics::by_topic(owned, |it| wire_name(it.topic)).into_iter();
        let owned =
            owned.map(|(name, it)| TopicPartition::default().with_topic(name).with_partitions(it));
        let subscription = ConsumerProtocolSubscription::default()
            .with_topics(self.topics.iter().map(|&name| name.into()).collect())
            .with_user_data(Some(vec![self.refreshes].into()))
            .with_owned_partitions(owned.collect())
            .with_generation_id(self.assigned_in);
        consumer::encode(&subscription, SUBSCRIPTION_VERSION)
    }

    fn sync(&mut self, member: &mut Member, members: &[JoinGroupResponseMember], image: &Image) {
        let request = SyncGroupRequest::default()
            .with_group_id(message::group_id())
            .with_generation_id(member.epoch)
            .with_member_id(member.id.clone())
            .with_group_instance_id(member.settings.instance_id.clone())
            .with_protocol_type(Some(PROTOCOL_TYPE.into()))
            .with_protocol_name(Some(PROTOCOL.into()))
            .with_assignments(leader::assign(members, image));
        member.ask(SYNC_VERSION, Request::Sync(request), ROUND_TIMEOUT);
    }

    /// Heartbeats go on while the application gives up partitions.
    fn consume(&mut self, member: &mut Member, image: &Image) {
        self.must_rejoin |= self.topics != member.settings.subscription.topics(image)
            || self.plan.as_ref().is_some_and(|plan| plan.is_outdated(image));
        if self.must_rejoin && member.revocation.is_none() {
            if self.is_cooperative || member.claims.is_empty() {
                return self.join(member, image);
            }
            member.begin_revocation(member.owned());
        }
        let request = HeartbeatRequest::default()
            .with_group_id(message::group_id())
            .with_generation_id(member.epoch)
            .with_member_id(member.id.clone())
            .with_group_instance_id(member.settings.instance_id.clone());
        member.ask(HEARTBEAT_VERSION, Request::Heartbeat(request), REQUEST_TIMEOUT);
    }

    fn take_assignment(
        &mut self,
        member: &mut Member,
        assigned: &Partitions,
        answer: &ReplyMessage,
    ) {
        let Step::Sync(round) = std::mem::replace(&mut self.step, Step::Consume) else {
            unreachable!("a reply is of its request's kind");
        };
        self.assigned_in = member.epoch;
        member.claims.retain(|owned, _| !assigned.iter().any(|it| it.has_name_of(owned)));
        if !member.claims.is_empty() {
            let generation = Some(member.epoch).filter(|_| !round.leader.is_empty());
            member.claims.values_mut().for_each(|claim| claim.revoking_in = generation);
            member.reached.push(State::CooperativeRevocation);
            member.begin_revocation(member.owned());
            self.must_rejoin = true;
        }
        assigned.iter().for_each(|partition| member.claim(*partition, answer.serial));
    }

    fn recover(&mut self, member: &mut Member, error: ErrorCode) {
        match error {
            ErrorCode::NotCoordinator | ErrorCode::CoordinatorLoadInProgress => {
                self.give_up(member)
            }
            ErrorCode::RebalanceInProgress => {
                self.must_rejoin = true;
                self.give_up(member);
            }
            ErrorCode::IllegalGeneration | ErrorCode::UnknownMemberId => {
                if error == ErrorCode::UnknownMemberId {
                    member.id = StrBytes::default();
                }
                member.lose_partitions();
                (self.step, self.assigned_in) = (Step::Join, -1);
            }
            ErrorCode::FencedInstanceId => member.has_failed = true,
            other => panic!("{} did not expect {other:?}", member.id),
        }
    }
}

impl Protocol for Classic {
    fn ask(&mut self, member: &mut Member, image: &Image) {
        match &self.step {
            Step::Join => self.join(member, image),
            Step::Sync(round) => {
                self.plan = (round.leader == member.id).then(|| Plan::new(&round.members, image));
                let members =
                    if round.skip_assignment { Vec::new() } else { round.members.clone() };
                self.sync(member, &members, image);
            }
            Step::Consume => self.consume(member, image),
        }
    }

    fn hear(&mut self, member: &mut Member, answer: &ReplyMessage) {
        match (&answer.response, message::error(&answer.response)) {
            (Response::Join(reply), Some(ErrorCode::MemberIdRequired)) => {
                member.id = reply.member_id.clone();
                member.next_request = member.now;
            }
            (_, Some(error)) => self.recover(member, error),
            (Response::Join(reply), None) => {
                (member.id, member.epoch) = (reply.member_id.clone(), reply.generation_id);
                self.step = Step::Sync(Box::new(reply.clone()));
                member.next_request = member.now;
            }
            (Response::Sync(reply), None) => {
                let assigned = assigned_by_name(&reply.assignment, &answer.image);
                self.take_assignment(member, &assigned, answer);
            }
            (_, None) => member.next_request = member.now + HEARTBEAT_INTERVAL,
        }
    }

    fn give_up(&mut self, _: &mut Member) {
        if let Step::Sync(_) = self.step {
            self.step = Step::Join;
        }
    }

    fn revoked(&mut self, _: &mut Member) {
        self.must_rejoin = true;
    }

    /// A static member sends no LeaveGroup.
    fn leave(&mut self, member: &mut Member) {
        if member.settings.instance_id.is_none() {
            let leaver = MemberIdentity::default().with_member_id(member.id.clone());
            let request = LeaveGroupRequest::default().with_group_id(message::group_id());
            member.post(LEAVE_VERSION, Request::Leave(request.with_members(vec![leaver])));
        }
    }

    fn refresh(&mut self) {
        self.refreshes += 1;
        self.must_rejoin = true;
    }

    fn is_consuming(&self) -> bool {
        matches!(self.step, Step::Consume)
    }
}

pub fn assigned_by_name(assignment: &Bytes, image: &Image) -> Partitions {
    if assignment.is_empty() {
        return Partitions::new();
    }
    let topics = consumer::assignment(assignment).unwrap().assigned_partitions;
    let partitions = topics.iter().flat_map(|it| {
        it.partitions.iter().map(|&index| Partition::with_name(&it.topic, index, image))
    });
    partitions.collect()
}
