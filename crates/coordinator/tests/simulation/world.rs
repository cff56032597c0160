//! The world has the clock and the network. It carries messages between the clients and the broker,
//! and shows each of them to the checks.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use clattering_coordinator::{GroupConfig, Progress};
use fastrand::Rng;

use crate::broker::{Broker, BrokerEvent};
use crate::client::{Client, SESSION_TIMEOUT, Settings};
use crate::convergence::BlindSpots;
use crate::coverage::{Reached, State};
use crate::faults::NetworkFaults;
use crate::message::{ClientId, Millis, ReplyMessage, RequestMessage};
use crate::offsets::{self, Offsets};
use crate::operator::Operator;
use crate::ownership::Ownership;

/// The network delays a message by at most this long.
pub const MAX_DELAY: Millis = 5_000;
const RESTART_DELAY: Millis = 500;
/// No run needs this many steps. The bound stops a run in which time stands still.
const MAX_STEPS: u32 = 1_000_000;

pub struct World {
    pub now: Millis,
    pub random: Rng,
    pub network_faults: NetworkFaults,
    pub broker: Broker,
    pub clients: BTreeMap<ClientId, Client>,
    pub blind_spots: BlindSpots,
    pub reached: Reached,
    ownership: Ownership,
    pub offsets: Offsets,
    pub operator: Operator,
    agenda: BTreeMap<(Millis, u64), Step>,
    numbers: u64,
    steps: u32,
    is_tracing: bool,
}

pub enum Step {
    Request(Box<RequestMessage>),
    Reply(Box<ReplyMessage>),
    Start(Settings),
    Load,
}

impl World {
    pub fn new(seed: u64, is_tracing: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let config = GroupConfig {
            min_session_timeout: Duration::ZERO,
            consumer_session_timeout: Duration::from_millis(SESSION_TIMEOUT as u64),
            consumer_heartbeat_interval: (random.u8(..4) > 0).then_some(Duration::from_millis(500)),
            ..GroupConfig::default()
        };
        let sync_time = random.choice([2, 50, 400]).unwrap();
        Self {
            now: 0,
            network_faults: NetworkFaults::random(&mut random),
            broker: Broker::new(config, random.fork(), sync_time),
            random,
            clients: BTreeMap::new(),
            blind_spots: BlindSpots::default(),
            reached: Reached::default(),
            ownership: Ownership::default(),
            offsets: Offsets::default(),
            operator: Operator::default(),
            agenda: BTreeMap::new(),
            numbers: 0,
            steps: 0,
            is_tracing,
        }
    }

    pub fn run(mut self) -> Self {
        self.schedule(0, Step::Load);
        self.inject_faults();
        self.check_convergence();
        self.offsets.check(&mut self.broker);
        self.broker.check_replay();
        self.broker.stop();
        self
    }

    pub fn trace(&self, line: fmt::Arguments<'_>) {
        if self.is_tracing {
            println!("{:>6} {line}", self.now);
        }
    }

    pub fn next_number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    pub fn schedule(&mut self, delay: Millis, step: Step) {
        let number = self.next_number();
        self.agenda.insert((self.now + delay, number), step);
    }

    /// Counts the clients that run, or are about to.
    pub fn client_count(&self) -> usize {
        let starting = self.agenda.values().filter(|it| matches!(it, Step::Start(_)));
        self.clients.len() + starting.count()
    }

    pub fn send(&mut self, sent: RequestMessage) {
        for delay in self.network_faults.delays(&mut self.random) {
            self.schedule(delay, Step::Request(sent.clone().into()));
        }
    }

    pub fn restart_broker(&mut self) {
        let lost = self.broker.restart(self.random.bool());
        self.trace(format_args!("the broker restarts, and loses {lost} batches"));
        self.reached.extend((lost > 0).then_some(State::RestartWithLoss));
        self.reached.extend(self.broker.log.is_compacted.then_some(State::RestartAfterCompaction));
        self.reached.note_restart();
        self.operator.note_restart();
        let downtime = self.random.i64(0..1_000);
        self.schedule(downtime, Step::Load);
    }

    pub fn pass(&mut self, span: Millis) {
        let end = self.now + span;
        loop {
            self.spread_news();
            self.continue_action();
            self.spread_news();
            self.steps += 1;
            assert!(self.steps < MAX_STEPS, "the run does not end");
            let broker = self.broker.next_deadline().unwrap_or(Millis::MAX);
            let agenda = self.agenda.first_key_value().map_or(Millis::MAX, |(slot, _)| slot.0);
            let client = self.clients.iter().map(|(id, it)| (it.next_deadline(), *id)).min();
            let next = broker.min(agenda).min(client.map_or(Millis::MAX, |it| it.0));
            self.now = next.clamp(self.now, end);
            self.broker.now = self.now;
            if next > end {
                return;
            } else if next == broker {
                self.broker.advance();
            } else if next == agenda {
                let (_, step) = self.agenda.pop_first().unwrap();
                self.happen(step);
            } else if let Some((_, id)) = client {
                self.step_client(id, None);
            }
        }
    }

    fn happen(&mut self, step: Step) {
        match step {
            Step::Request(sent) => self.broker.receive(*sent),
            Step::Reply(answer) => match self.clients.get(&answer.client) {
                Some(client) if client.paused_until > self.now => {
                    self.schedule(client.paused_until - self.now, Step::Reply(answer));
                }
                Some(_) => self.step_client(answer.client, Some(&answer)),
                None => {}
            },
            Step::Start(settings) => {
                let id = self.next_number();
                self.trace(format_args!("c{id} starts with {settings:?}"));
                self.clients.insert(id, Client::start(id, settings, self.random.fork(), self.now));
            }
            Step::Load => {
                self.trace(format_args!("the broker has loaded"));
                self.broker.load();
                self.offsets.check(&mut self.broker);
                self.check_ownership();
            }
        }
    }

    fn step_client(&mut self, id: ClientId, answer: Option<&ReplyMessage>) {
        let client = self.clients.get_mut(&id).unwrap();
        let (claims_before, epoch_before) = (client.member.claims.clone(), client.member.epoch);
        match answer {
            Some(answer) if client.hear(self.now, answer) => self.blind_spots.heard(answer),
            Some(_) => return,
            None => client.advance(self.now, &self.broker.image),
        }
        self.reached.extend(client.member.reached.drain(..));
        std::mem::take(&mut client.member.outbox).into_iter().for_each(|it| self.send(it));

        let client = &self.clients[&id];
        if client.member.has_failed {
            self.trace(format_args!("c{id} fails"));
            if let Some(client) = self.clients.remove(&id).filter(|client| !client.is_replaced) {
                self.schedule(RESTART_DELAY, Step::Start(client.member.settings));
            }
        } else if client.member.claims != claims_before || client.member.epoch != epoch_before {
            let (owned, epoch) = (client.member.owned(), client.member.epoch);
            self.trace(format_args!("c{id} owns {owned:?} at {epoch}"));
            self.ownership.heard(client);
            self.check_ownership();
        }
    }

    pub fn check_ownership(&mut self) {
        self.ownership.check_paused(&self.operator.paused, &self.clients, &mut self.broker);
        let has_rivals = self.ownership.check(&self.clients, &mut self.broker);
        self.reached.extend(has_rivals.then_some(State::RivalClaims));
    }

    /// Only after a move may a commit be acknowledged without being stored.
    fn note_commit(&mut self, sent: &RequestMessage, answer: &ReplyMessage) {
        let Some((partition, offset)) = offsets::accepted_commit(sent, answer) else { return };
        if self.operator.moved.contains(&partition)
            && offsets::fetch(&mut self.broker).get(&partition) != Some(&offset)
        {
            return self.reached.extend([State::LateCommitDropped]);
        }
        if let Some((claimed, claim)) = self.ownership.judged_claim(sent, answer) {
            let is_late = self.operator.confirmed_moves.get(claimed) > Some(&claim.told);
            assert!(!is_late, "a stale commit was accepted after a move: {sent}, on {claim:?}");
        }
        self.offsets.accept(answer.serial, partition, offset);
    }

    fn spread_news(&mut self) {
        for events in self.broker.take_news() {
            match events {
                BrokerEvent::Received(serial, sent) => {
                    self.trace(format_args!("  > {sent}"));
                    self.ownership.received(serial, &sent, &self.broker.image);
                    let is_overtaken = self.blind_spots.received(&sent);
                    self.reached.extend(is_overtaken.then_some(State::OvertakenRequest));
                }
                BrokerEvent::Decided(sent, answer) => {
                    self.trace(format_args!("  < {answer}"));
                    self.reached.extend(self.ownership.decided(&sent, &answer));
                    self.reached.note_reply(&sent, &answer);
                    self.note_commit(&sent, &answer);
                    self.blind_spots.decided(&sent, &answer);
                }
                BrokerEvent::Sent(answer) => {
                    self.offsets.sent(&answer);
                    for delay in self.network_faults.delays(&mut self.random) {
                        self.schedule(delay, Step::Reply(answer.clone().into()));
                    }
                }
                BrokerEvent::Logged(serial, event) => {
                    self.trace(format_args!("{:?} {event}", event.kind));
                    if let Progress::Empty { .. } = event.progress {
                        self.ownership.last_empty = serial;
                    }
                    self.reached.note_event(&event);
                }
            }
        }
    }
}
