//! The broker drives the coordinator: it appends the records, and holds each reply until its batch
//! is durable. It checks that each ticket gets one reply, and that replay gives the live state.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use clattering_coordinator::{
    BatchNumber, Caller, ControlError, Event, GroupConfig, GroupControl, GroupCoordinator, Reply,
    Request, Response, Ticket,
};
use clattering_metadata::{Change, Image};
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::Timestamp;
use fastrand::Rng;

use crate::log::Log;
use crate::message::{self, COMMIT_VERSION, Millis, ReplyMessage, RequestMessage, Serial};
use crate::topics::Partition;

pub struct Broker {
    pub image: Image,
    pub log: Log,
    pub now: Millis,
    /// A sync takes at most this long.
    pub sync_time: Millis,
    pub is_loaded: bool,
    config: GroupConfig,
    coordinator: GroupCoordinator,
    random: Rng,
    serial: Serial,
    unanswered: BTreeMap<Ticket, RequestMessage>,
    held: Vec<Held>,
    events: Vec<BrokerEvent>,
}

struct Held {
    after: Option<BatchNumber>,
    version: i16,
    answer: ReplyMessage,
}

/// This reports what the broker has done, in order.
pub enum BrokerEvent {
    Received(Serial, RequestMessage),
    /// The coordinator has made this reply, which a crash may yet undo.
    Decided(Box<RequestMessage>, ReplyMessage),
    Sent(ReplyMessage),
    Logged(Serial, Event),
}

impl Broker {
    /// Makes a broker that has yet to [`load`](Self::load).
    pub fn new(config: GroupConfig, mut random: Rng, sync_time: Millis) -> Self {
        // `would_accept` relies on this.
        let config = GroupConfig { offset_metadata_max_bytes: 0, ..config };
        Self {
            image: Image::default(),
            log: Log::default(),
            now: 0,
            sync_time,
            is_loaded: false,
            coordinator: GroupCoordinator::new(config.clone(), random.u64(..)),
            config,
            random,
            serial: 0,
            unanswered: BTreeMap::new(),
            held: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn take_news(&mut self) -> Vec<BrokerEvent> {
        std::mem::take(&mut self.events)
    }

    pub fn next_deadline(&self) -> Option<Millis> {
        let timer = self.coordinator.next_deadline().map(|deadline| deadline.0);
        timer.into_iter().chain(self.log.next_sync()).min()
    }

    pub fn advance(&mut self) {
        self.log.sync(self.now);
        self.coordinator.advance(Timestamp(self.now), &self.image);
        self.collect();
    }

    pub fn receive(&mut self, sent: RequestMessage) {
        let caller = self.caller(sent.version, format!("c{}", sent.client).into());
        self.events.push(BrokerEvent::Received(self.serial, sent.clone()));
        self.unanswered.insert(caller.ticket, sent.clone());
        self.coordinator.handle(Timestamp(self.now), &self.image, caller, sent.request);
        self.collect();
    }

    pub fn change_topics(&mut self, change: Change) {
        self.image.apply(change);
        self.coordinator.topics_changed(Timestamp(self.now), &self.image);
        self.collect();
    }

    /// Acts on the group as an operator does. Returns `None` if that is refused.
    pub fn control<T>(
        &mut self,
        act: impl FnOnce(&mut GroupControl<'_>) -> Result<T, ControlError>,
    ) -> Option<T> {
        if !self.is_loaded {
            return None;
        }
        let group =
            self.coordinator.control(Timestamp(self.now), &self.image, &message::group_id());
        let outcome = group.and_then(|mut group| act(&mut group));
        self.collect();
        outcome.ok()
    }

    pub fn is_paused(&self, partition: &Partition) -> bool {
        let view = self.coordinator.inspect(&self.image, &message::group_id());
        view.and_then(|it| it.pause).is_some_and(|it| it.covers(partition.topic, partition.index))
    }

    pub fn is_subscribed(&self, partition: &Partition) -> bool {
        let members = self.coordinator.members(&self.image, &message::group_id());
        members.iter().any(|member| member.topics.contains(partition.topic))
    }

    pub fn next_serial(&mut self) -> Serial {
        self.serial += 1;
        self.serial
    }

    pub fn expire(&mut self) {
        let next = self.coordinator.expire(Timestamp(self.now), &self.image, &Default::default());
        assert_eq!(next, None);
        self.collect();
    }

    /// Starts again from the log, and returns how many batches that has lost. A broker that has
    /// only failed to write tells those who wait; one that has crashed cannot.
    pub fn restart(&mut self, has_crashed: bool) -> usize {
        self.check_replay();
        self.stop();
        for Held { version, mut answer, .. } in self.held.drain(..).filter(|_| !has_crashed) {
            answer.response = answer.response.into_error(version, ErrorCode::NotCoordinator);
            self.events.push(BrokerEvent::Sent(answer));
        }
        let lost = self.log.crash(&mut self.random);
        if self.random.bool() {
            self.log.compact(&mut self.random);
        }
        self.coordinator = replay(&self.log, &self.config, &mut self.random);
        lost
    }

    pub fn load(&mut self) {
        self.is_loaded = true;
        self.coordinator.loaded(Timestamp(self.now), &self.image);
        self.collect();
    }

    pub fn stop(&mut self) {
        self.is_loaded = false;
        self.coordinator.unload();
        self.collect();
        if let Some(sent) = self.unanswered.values().next() {
            panic!("a ticket got no reply: {sent}");
        }
    }

    pub fn has_parked_requests(&self) -> bool {
        !self.unanswered.is_empty()
    }

    pub fn check_replay(&mut self) {
        let mut compacted = self.log.clone();
        compacted.compact(&mut self.random);
        for (log, kind) in [(&self.log, "the log"), (&compacted, "a compacted log")] {
            let replica = replay(log, &self.config, &mut self.random);
            let (replayed, live) = (replica.store(), self.coordinator.store());
            assert!(replayed == live, "replay differs, from {kind}:\n{replayed:?}\n{live:?}");
        }
    }

    /// Sends a request that writes nothing straight to the coordinator, without the network.
    pub fn inspect(&mut self, version: i16, request: Request) -> Response {
        let caller = self.caller(version, "inspector".into());
        self.coordinator.handle(Timestamp(self.now), &self.image, caller, request);
        let mut output = self.coordinator.drain();
        assert_eq!((output.records.len(), output.replies.len()), (0, 1));
        output.replies.remove(0).response
    }

    /// Returns true if a commit would be accepted. The probe stores nothing, because its metadata
    /// is too long, which is checked last.
    pub fn would_accept(&mut self, member_id: &StrBytes, epoch: i32, of: &Partition) -> bool {
        let mut commit = message::commit(member_id, epoch, of, 0);
        commit.topics[0].partitions[0].committed_metadata = Some("too long".into());
        let response = self.inspect(COMMIT_VERSION, Request::Commit(commit));
        message::error(&response) == Some(ErrorCode::OffsetMetadataTooLarge)
    }

    fn caller(&mut self, version: i16, client_id: StrBytes) -> Caller {
        self.serial += 1;
        let client_host = Ipv4Addr::LOCALHOST.into();
        Caller {
            is_reconnected: false,
            round_trip: Default::default(),
            subject: None,
            ticket: Ticket(self.serial),
            version,
            client_id,
            client_host,
        }
    }

    fn collect(&mut self) {
        let output = self.coordinator.drain();
        assert_eq!(output.batch.is_none(), output.records.is_empty());
        if let Some(batch) = output.batch {
            self.log.append(output.records, self.now + self.random.i64(1..=self.sync_time));
            assert_eq!(batch, self.log.last_batch(), "batches are numbered without gaps");
        }
        self.events
            .extend(output.events.into_iter().map(|event| BrokerEvent::Logged(self.serial, event)));
        output.replies.into_iter().for_each(|reply| self.hold(reply));
        let is_free = |held: &mut Held| held.after.is_none_or(|batch| self.log.is_durable(batch));
        self.events
            .extend(self.held.extract_if(.., is_free).map(|held| BrokerEvent::Sent(held.answer)));
    }

    fn hold(&mut self, Reply { ticket, response, after }: Reply) {
        let sent = self.unanswered.remove(&ticket).expect("a ticket got two replies");
        assert!(
            after <= Some(self.log.last_batch()),
            "a reply waits for a batch that is not there"
        );
        self.serial += 1;
        let RequestMessage { client, number, version, .. } = sent;
        let answer = ReplyMessage {
            client,
            number,
            response,
            serial: self.serial,
            image: self.image.clone(),
        };
        self.events.push(BrokerEvent::Decided(Box::new(sent), answer.clone()));
        self.held.push(Held { after, version, answer });
    }
}

fn replay(log: &Log, config: &GroupConfig, random: &mut Rng) -> GroupCoordinator {
    let mut coordinator = GroupCoordinator::new(config.clone(), random.u64(..));
    for record in log.records() {
        coordinator.replay(&record.key, record.value.as_deref()).unwrap();
    }
    coordinator
}
