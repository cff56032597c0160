//! Once faults stop, the group settles within a bound, and stays as it is.
//!
//! It has settled when its members are exactly the running clients, no request is parked, and each
//! subscribed partition that is not paused has one owner, which subscribes to it and could commit it.

use std::collections::{BTreeMap, BTreeSet};

use clattering_coordinator::{Request, Response};
use clattering_protocol::StrBytes;

use crate::client::{Client, REBALANCE_TIMEOUT, SESSION_TIMEOUT};
use crate::coverage::State;
use crate::faults::NetworkFaults;
use crate::message::{self, ClientId, Millis, ReplyMessage, RequestMessage};
use crate::topics::{Partition, Partitions, partitions_of};
use crate::world::{MAX_DELAY, World};

/// Pauses, sluggish revocations, restarts and late messages have all ended by then.
const AFTERMATH: Millis = 2 * REBALANCE_TIMEOUT;
/// This counts from the end of the aftermath. It covers a dead member's session, a round that times
/// out, and as much again for a second round.
const BOUND: Millis = 2 * (SESSION_TIMEOUT + REBALANCE_TIMEOUT);
/// This outlasts any timer that may have been left running.
const REST: Millis = REBALANCE_TIMEOUT + 500;
const GLANCE: Millis = 500;
const _: () = assert!(MAX_DELAY <= AFTERMATH);

/// This holds each member's epoch and partitions.
type Settlement = BTreeMap<StrBytes, (i32, Partitions)>;

/// In these cases Kafka's protocols themselves can leave a partition without an owner, until
/// something else happens. Only after one of them may a client ask for a new assignment, once.
#[derive(Default)]
pub struct BlindSpots {
    newest_requests: BTreeMap<ClientId, u64>,
    /// An overtaken heartbeat can bring back an old subscription, or draw the one reply that has
    /// a new assignment. An overtaken SyncGroup can carry the plan of a round that a restart undid.
    overtaken: BTreeSet<ClientId>,
    /// A static classic member inherits an assignment without a round, even if it subscribes to
    /// other topics, or its predecessor owed the group a JoinGroup, or was the one to watch topics.
    has_static_heir: bool,
    /// This is the last SyncGroup with an assignment, if no static member has joined since.
    leader_sync: Option<(ClientId, u64)>,
}

impl BlindSpots {
    /// Returns whether the request is overtaken.
    pub fn received(&mut self, sent: &RequestMessage) -> bool {
        let matters = match &sent.request {
            Request::ConsumerHeartbeat(_) => true,
            Request::Sync(sync) => !sync.assignments.is_empty(),
            _ => false,
        };
        let newest = self.newest_requests.entry(sent.client).or_default();
        let is_overtaken = matters && sent.number <= *newest;
        if sent.claim.is_none() {
            *newest = sent.number.max(*newest);
        }
        match &sent.request {
            _ if is_overtaken => drop(self.overtaken.insert(sent.client)),
            Request::Sync(_) if matters => self.leader_sync = Some((sent.client, sent.number)),
            // A full request repairs it.
            Request::ConsumerHeartbeat(beat) if beat.rebalance_timeout_ms != -1 => {
                self.overtaken.remove(&sent.client);
            }
            _ => {}
        }
        is_overtaken
    }

    pub fn decided(&mut self, sent: &RequestMessage, answer: &ReplyMessage) {
        if let Request::Join(join) = &sent.request
            && join.member_id.is_empty()
            && join.group_instance_id.is_some()
            && message::error(&answer.response).is_none()
        {
            (self.has_static_heir, self.leader_sync) = (true, None);
        }
    }

    pub fn heard(&mut self, answer: &ReplyMessage) {
        if self.leader_sync == Some((answer.client, answer.number)) {
            self.has_static_heir &= message::error(&answer.response).is_some();
        }
    }
}

impl World {
    pub fn check_convergence(&mut self) {
        self.trace(format_args!("the faults stop"));
        self.network_faults = NetworkFaults::default();
        self.broker.sync_time = 2;
        self.clients.retain(|_, client| !client.is_replaced);
        self.clients.values_mut().for_each(|client| client.member.is_sluggish = false);
        let aftermath_end = self.now + AFTERMATH;
        self.pass(MAX_DELAY);

        let (mut last, mut since) = (self.settlement(), self.now);
        while last.is_err() || self.now < (since + REST).max(aftermath_end) {
            assert!(since <= aftermath_end + BOUND, "the group does not settle: {last:?}");
            if last.is_err() {
                self.look_into_blind_spots();
            }
            self.pass(GLANCE);
            let current = self.settlement();
            if current.is_err() || current != last {
                (last, since) = (current, self.now);
            }
        }
        self.check_owners_can_commit();
        let kinds: BTreeSet<_> = self.clients.values().map(Client::is_classic).collect();
        self.reached.extend((kinds.len() == 2).then_some(State::SettledMixed));
        for partition in self.operator.paused.keys().filter(|it| it.exists_in(&self.broker.image)) {
            assert!(self.broker.is_paused(partition), "the pause of {partition:?} is lost");
            self.reached.extend([State::SettledPaused]);
        }
    }

    fn look_into_blind_spots(&mut self) {
        if !self.clients.values().all(Client::is_at_rest) {
            return;
        }
        let mut suspects = std::mem::take(&mut self.blind_spots.overtaken);
        if std::mem::take(&mut self.blind_spots.has_static_heir)
            && self.consumer_members().is_none()
        {
            suspects.extend(self.clients.keys().next());
        }
        self.trace(format_args!("clients {suspects:?} ask for a fresh look"));
        let suspects = self.clients.iter_mut().filter(|(id, _)| suspects.contains(id));
        suspects.for_each(|(_, client)| client.refresh());
    }

    fn settlement(&mut self) -> Result<Settlement, String> {
        if !self.clients.values().all(Client::is_at_rest) || self.broker.has_parked_requests() {
            return Err("a rebalance is under way".into());
        }
        let members = self.consumer_members().unwrap_or_else(|| self.classic_members());
        if members != self.clients.values().map(|client| client.member.id.clone()).collect() {
            return Err(format!("its members are {members:?}"));
        }
        let (mut wanted, mut owned) = (Partitions::new(), Partitions::new());
        for client in self.clients.values() {
            let image = &self.broker.image;
            let topics = client.member.settings.subscription.topics(image);
            wanted.extend(topics.iter().flat_map(|name| partitions_of(name, image)));
            for partition in self.consumed_by(client) {
                if !topics.contains(&partition.topic) || !owned.insert(partition) {
                    return Err(format!("{} should not own {partition:?}", client.member.id));
                }
            }
        }
        wanted.retain(|partition| !self.broker.is_paused(partition));
        if owned != wanted {
            return Err(format!("{owned:?} are owned, but {wanted:?} are subscribed"));
        }
        let members = self.clients.values().map(|client| &client.member);
        Ok(members.map(|it| (it.id.clone(), (it.epoch, it.owned()))).collect())
    }

    /// A classic member knows only names, so it carries on with a topic that was made anew.
    fn consumed_by(&self, client: &Client) -> Vec<Partition> {
        let by_name = |it: &Partition| Partition::with_name(it.topic, it.index, &self.broker.image);
        let claimed = client.member.claims.keys();
        claimed.map(|it| if client.is_classic() { by_name(it) } else { *it }).collect()
    }

    fn check_owners_can_commit(&mut self) {
        for client in self.clients.values() {
            let (id, epoch) = (&client.member.id, client.member.epoch);
            for partition in self.consumed_by(client) {
                let passes = self.broker.would_accept(id, epoch, &partition);
                assert!(passes, "{id} owns {partition:?}, but cannot commit it");
            }
        }
    }

    fn consumer_members(&mut self) -> Option<BTreeSet<StrBytes>> {
        let group_id = message::group_id();
        let request = Request::DescribeConsumer { group_id, include_authorized_operations: false };
        let Response::DescribeConsumer(group) = self.broker.inspect(1, request) else {
            unreachable!("a reply is of its request's kind");
        };
        (group.error_code == 0).then(|| group.members.into_iter().map(|it| it.member_id).collect())
    }

    fn classic_members(&mut self) -> BTreeSet<StrBytes> {
        let group_id = message::group_id();
        let request = Request::Describe { group_id, include_authorized_operations: false };
        let Response::Describe(group) = self.broker.inspect(5, request) else {
            unreachable!("a reply is of its request's kind");
        };
        group.members.into_iter().map(|member| member.member_id).collect()
    }
}
