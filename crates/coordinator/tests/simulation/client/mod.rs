//! A client is one consumer process, modelled on the Java client and librdkafka.
//!
//! It has one request of its group protocol in flight, gives that up after a timeout, and ignores
//! every other reply. Commits travel beside it. An error that no real client expects fails the run.

mod classic;
mod consumer;
mod leader;

use std::collections::BTreeMap;

use clattering_coordinator::Request;
use clattering_metadata::Image;
use clattering_protocol::StrBytes;
use fastrand::Rng;

use self::classic::Classic;
use self::consumer::Consumer;
use crate::coverage::State;
use crate::message::{self, COMMIT_VERSION, ClientId, Millis, ReplyMessage, RequestMessage};
use crate::ownership::Claim;
use crate::topics::{Partition, Partitions, Subscription};

pub use self::classic::assigned_by_name;
pub use self::consumer::assigned_by_id;

pub const SESSION_TIMEOUT: Millis = 3_000;
pub const REBALANCE_TIMEOUT: Millis = 4_000;
const REQUEST_TIMEOUT: Millis = 700;
const BACKOFF: Millis = 100;

/// A process is started with these settings.
#[derive(Clone, Debug)]
pub struct Settings {
    pub kind: Kind,
    pub instance_id: Option<StrBytes>,
    pub subscription: Subscription,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Consumer { assignor: Option<&'static str> },
    Classic { is_cooperative: bool, join_version: i16 },
}

pub struct Client {
    pub member: Member,
    protocol: Box<dyn Protocol>,
    pub paused_until: Millis,
    /// Another process has its instance id, so nobody restarts it.
    pub is_replaced: bool,
    next_commit: Millis,
}

/// The clients of both protocols keep this state.
pub struct Member {
    pub settings: Settings,
    pub id: StrBytes,
    pub epoch: i32,
    pub claims: BTreeMap<Partition, Claim>,
    /// Its application may take longer over a revocation than the group allows.
    pub is_sluggish: bool,
    /// It has met a fatal error.
    pub has_failed: bool,
    pub outbox: Vec<RequestMessage>,
    pub reached: Vec<State>,
    client: ClientId,
    random: Rng,
    now: Millis,
    requests: u64,
    /// This is the number of the request in flight, and the time at which it is given up.
    in_flight: Option<(u64, Millis)>,
    next_request: Millis,
    /// The application is giving up these partitions, and will have done so at this time.
    revocation: Option<(Partitions, Millis)>,
}

trait Protocol {
    /// Sends the next request.
    fn ask(&mut self, member: &mut Member, image: &Image);
    fn hear(&mut self, member: &mut Member, answer: &ReplyMessage);
    /// The request in flight may or may not have arrived.
    fn give_up(&mut self, member: &mut Member);
    fn revoked(&mut self, member: &mut Member);
    fn leave(&mut self, member: &mut Member);
    /// Makes the group take a fresh look at this member.
    fn refresh(&mut self);
    fn is_consuming(&self) -> bool;
}

impl Client {
    pub fn start(client: ClientId, settings: Settings, random: Rng, now: Millis) -> Self {
        let (id, protocol): (_, Box<dyn Protocol>) = match settings.kind {
            Kind::Consumer { assignor } => {
                (format!("c{client}"), Box::new(Consumer::new(assignor)))
            }
            Kind::Classic { is_cooperative, join_version } => {
                (String::new(), Box::new(Classic::new(is_cooperative, join_version)))
            }
        };
        let member = Member {
            settings,
            id: id.into(),
            epoch: 0,
            claims: BTreeMap::new(),
            is_sluggish: false,
            has_failed: false,
            outbox: Vec::new(),
            reached: Vec::new(),
            client,
            random,
            now,
            requests: 0,
            in_flight: None,
            next_request: now,
            revocation: None,
        };
        Self { member, protocol, paused_until: now, is_replaced: false, next_commit: now }
    }

    pub fn next_deadline(&self) -> Millis {
        let Member { in_flight, next_request, revocation, .. } = &self.member;
        let request = in_flight.map_or(*next_request, |(_, timeout)| timeout);
        let revoked = revocation.as_ref().map_or(Millis::MAX, |(_, done)| *done);
        request.min(revoked).min(self.next_commit).max(self.paused_until)
    }

    pub fn advance(&mut self, now: Millis, image: &Image) {
        let Self { member, protocol, .. } = self;
        member.now = now;
        if self.next_commit <= now {
            self.next_commit = now + member.random.i64(200..1_500);
            let partition = member.random.choice(member.claims.keys()).copied();
            partition.filter(|_| protocol.is_consuming()).inspect(|it| member.commit(it));
        }
        if let Some((partitions, _)) = member.revocation.take_if(|(_, done)| *done <= now) {
            member.release(&partitions);
            protocol.revoked(member);
            member.next_request = now;
        }
        if member.in_flight.take_if(|(_, timeout)| *timeout <= now).is_some() {
            protocol.give_up(member);
        }
        if member.in_flight.is_none() && member.next_request <= now {
            protocol.ask(member, image);
        }
    }

    /// Returns true if the client was waiting for this reply.
    pub fn hear(&mut self, now: Millis, answer: &ReplyMessage) -> bool {
        let member = &mut self.member;
        member.now = now;
        let is_awaited = member.in_flight.take_if(|(number, _)| *number == answer.number).is_some();
        if is_awaited {
            member.next_request = now + BACKOFF;
            self.protocol.hear(member, answer);
        }
        is_awaited
    }

    /// Returns its last requests.
    pub fn close(mut self, now: Millis) -> Vec<RequestMessage> {
        self.member.now = now;
        self.member.release(&self.member.owned());
        self.protocol.leave(&mut self.member);
        self.member.outbox
    }

    pub fn refresh(&mut self) {
        self.protocol.refresh();
    }

    pub fn is_classic(&self) -> bool {
        matches!(self.member.settings.kind, Kind::Classic { .. })
    }

    pub fn is_at_rest(&self) -> bool {
        self.protocol.is_consuming() && self.member.revocation.is_none()
    }
}

impl Member {
    pub fn owned(&self) -> Partitions {
        self.claims.keys().copied().collect()
    }

    fn post(&mut self, version: i16, request: Request) -> &mut RequestMessage {
        self.requests += 1;
        let (client, number) = (self.client, self.requests);
        self.outbox.push_mut(RequestMessage {
            client,
            number,
            version,
            request,
            listed: None,
            claim: None,
        })
    }

    fn ask(&mut self, version: i16, request: Request, timeout: Millis) -> &mut RequestMessage {
        self.in_flight = Some((self.requests + 1, self.now + timeout));
        self.post(version, request)
    }

    /// Offsets rise with time, and tell their committers apart.
    fn commit(&mut self, partition: &Partition) {
        let offset = self.now * 1_000_000 + self.client as i64;
        let commit = message::commit(&self.id, self.epoch, partition, offset)
            .with_group_instance_id(self.settings.instance_id.clone());
        let claim = self.claims[partition].clone();
        self.post(COMMIT_VERSION, Request::Commit(commit)).claim = Some((*partition, claim));
    }

    fn claim(&mut self, partition: Partition, told: u64) {
        let claim =
            Claim { member_id: self.id.clone(), epoch: self.epoch, told, revoking_in: None };
        self.claims.insert(partition, claim);
    }

    fn begin_revocation(&mut self, partitions: Partitions) {
        let longest = match self.random.u8(..4) {
            _ if self.is_sluggish => 2 * REBALANCE_TIMEOUT,
            0 => 800,
            _ => 30,
        };
        self.revocation = Some((partitions, self.now + self.random.i64(0..=longest)));
    }

    fn release(&mut self, partitions: &Partitions) {
        if let Some(partition) = self.random.choice(partitions) {
            self.commit(partition);
        }
        self.claims.retain(|partition, _| !partitions.contains(partition));
    }

    /// A member does this when it learns that it is out of the group.
    fn lose_partitions(&mut self) {
        self.claims.clear();
        self.revocation = None;
        self.epoch = 0;
    }
}
