//! The clock and the network, which carry messages between the clients and the broker, and show
//! each of them to the checks.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use clattering_coordinator::{GroupConfig, Progress};
use fastrand::Rng;

use crate::broker::{Broker, News};
use crate::calm::BlindSpots;
use crate::client::{Client, SESSION_TIMEOUT, Settings};
use crate::coverage::{Reached, State};
use crate::message::{Answer, ClientId, Millis, Question};
use crate::offsets::Offsets;
use crate::ownership::Ownership;
use crate::storm::Weather;

/// The longest that the network keeps a message.
pub const MAX_DELAY: Millis = 5_000;
const RESTART_DELAY: Millis = 500;
/// Far more than any run needs. It stops one in which time stands still.
const MAX_STEPS: u32 = 1_000_000;

pub struct World {
    pub now: Millis,
    pub random: Rng,
    pub weather: Weather,
    pub broker: Broker,
    pub clients: BTreeMap<ClientId, Client>,
    pub blind_spots: BlindSpots,
    pub reached: Reached,
    ownership: Ownership,
    offsets: Offsets,
    agenda: BTreeMap<(Millis, u64), Happening>,
    numbers: u64,
    steps: u32,
    is_tracing: bool,
}

pub enum Happening {
    Request(Question),
    Reply(Answer),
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
            weather: Weather::random(&mut random),
            broker: Broker::new(config, random.fork(), sync_time),
            random,
            clients: BTreeMap::new(),
            blind_spots: BlindSpots::default(),
            reached: Reached::default(),
            ownership: Ownership::default(),
            offsets: Offsets::default(),
            agenda: BTreeMap::new(),
            numbers: 0,
            steps: 0,
            is_tracing,
        }
    }

    pub fn run(mut self) -> Self {
        self.schedule(0, Happening::Load);
        self.storm();
        self.calm();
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

    pub fn schedule(&mut self, delay: Millis, happening: Happening) {
        let number = self.next_number();
        self.agenda.insert((self.now + delay, number), happening);
    }

    /// The clients that run, or are about to.
    pub fn headcount(&self) -> usize {
        let starting = self.agenda.values().filter(|it| matches!(it, Happening::Start(_)));
        self.clients.len() + starting.count()
    }

    pub fn send(&mut self, question: Question) {
        for delay in self.weather.delays(&mut self.random) {
            self.schedule(delay, Happening::Request(question.clone()));
        }
    }

    pub fn restart_broker(&mut self) {
        let lost = self.broker.restart(self.random.bool());
        self.trace(format_args!("the broker restarts, and loses {lost} batches"));
        self.reached.extend((lost > 0).then_some(State::RestartWithLoss));
        self.reached.extend(self.broker.log.is_compacted.then_some(State::RestartAfterCompaction));
        self.reached.note_restart();
        let downtime = self.random.i64(0..1_000);
        self.schedule(downtime, Happening::Load);
    }

    pub fn pass(&mut self, span: Millis) {
        let end = self.now + span;
        loop {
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
                let (_, happening) = self.agenda.pop_first().unwrap();
                self.happen(happening);
            } else if let Some((_, id)) = client {
                self.step_client(id, None);
            }
        }
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Request(question) => self.broker.receive(question),
            Happening::Reply(answer) => match self.clients.get(&answer.client) {
                Some(client) if client.paused_until > self.now => {
                    self.schedule(client.paused_until - self.now, Happening::Reply(answer));
                }
                Some(_) => self.step_client(answer.client, Some(&answer)),
                None => {}
            },
            Happening::Start(settings) => {
                let id = self.next_number();
                self.trace(format_args!("c{id} starts with {settings:?}"));
                self.clients.insert(id, Client::start(id, settings, self.random.fork(), self.now));
            }
            Happening::Load => {
                self.trace(format_args!("the broker has loaded"));
                self.broker.load();
                self.offsets.check(&mut self.broker);
                self.check_ownership();
            }
        }
    }

    fn step_client(&mut self, id: ClientId, answer: Option<&Answer>) {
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
                self.schedule(RESTART_DELAY, Happening::Start(client.member.settings));
            }
        } else if client.member.claims != claims_before || client.member.epoch != epoch_before {
            let (owned, epoch) = (client.member.owned(), client.member.epoch);
            self.trace(format_args!("c{id} owns {owned:?} at {epoch}"));
            self.ownership.heard(client);
            self.check_ownership();
        }
    }

    fn check_ownership(&mut self) {
        let has_rivals = self.ownership.check(&self.clients, &mut self.broker);
        self.reached.extend(has_rivals.then_some(State::RivalClaims));
    }

    fn spread_news(&mut self) {
        for news in self.broker.take_news() {
            match news {
                News::Received(serial, question) => {
                    self.trace(format_args!("  > {question}"));
                    self.ownership.received(serial, &question, &self.broker.image);
                    let is_overtaken = self.blind_spots.received(&question);
                    self.reached.extend(is_overtaken.then_some(State::OvertakenRequest));
                }
                News::Decided(question, answer) => {
                    self.trace(format_args!("  < {answer}"));
                    self.reached.extend(self.ownership.decided(&question, &answer));
                    self.reached.note_reply(&question, &answer);
                    self.offsets.decided(&question, &answer);
                    self.blind_spots.decided(&question, &answer);
                }
                News::Sent(answer) => {
                    self.offsets.sent(&answer);
                    for delay in self.weather.delays(&mut self.random) {
                        self.schedule(delay, Happening::Reply(answer.clone()));
                    }
                }
                News::Logged(serial, event) => {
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
