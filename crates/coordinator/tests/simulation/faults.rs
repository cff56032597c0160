//! This module injects the faults and changes of a run. Each run has its own mix, so that a common
//! fault does not always hide a rare one.

use clattering_coordinator::Request;
use clattering_metadata::{Change, Topic};
use clattering_protocol::messages::LeaveGroupRequest;
use clattering_protocol::messages::leave_group_request::MemberIdentity;
use fastrand::Rng;

use crate::client::{Kind, SESSION_TIMEOUT, Settings};
use crate::message::{self, ClientId, Millis, RequestMessage};
use crate::topics::{self, NAMES, Subscription};
use crate::world::{MAX_DELAY, Step, World};

const FAULTS_END: Millis = 15_000;
const MAX_CLIENTS: usize = 5;
const MAX_PARTITIONS: i32 = 8;
const LEAVE_VERSION: i16 = 5;

/// These are the chances of each thing that can go wrong with a message.
#[derive(Debug, Default)]
pub struct NetworkFaults {
    loss: f64,
    delay: f64,
    repeat: f64,
}

impl NetworkFaults {
    pub fn random(random: &mut Rng) -> Self {
        let mut chance = || random.choice([0.0, 0.02, 0.1]).unwrap();
        Self { loss: chance(), delay: chance(), repeat: chance() }
    }

    /// Returns when each copy of a message arrives.
    pub fn delays(&self, random: &mut Rng) -> Vec<Millis> {
        let copies =
            usize::from(random.f64() >= self.loss) + usize::from(random.f64() < self.repeat);
        let delay = |copy| {
            let is_late = random.f64() < if copy == 0 { self.delay } else { 0.5 };
            random.i64(1..=if is_late { MAX_DELAY } else { 10 })
        };
        (0..copies).map(delay).collect()
    }
}

/// This decides which kinds of client the run starts.
struct Population {
    classic: f64,
    fixed: f64,
}

type Fault = fn(&mut World, &Population);

const FAULTS: [Fault; 15] = [
    World::add_client,
    World::add_client,
    |world, _| _ = world.stop_client(),
    World::restart_client,
    World::restart_client,
    World::replace_paused_client,
    |world, _| _ = world.pause_client(),
    |world, _| world.change_client(),
    |world, _| world.remove_member(),
    |world, _| world.change_topic(),
    |world, _| world.operate(),
    |world, _| world.operate(),
    |world, _| world.operate(),
    |world, _| world.strike_broker(),
    |world, _| world.strike_broker(),
];

impl World {
    pub fn inject_faults(&mut self) {
        self.trace(format_args!("{:?}", self.network_faults));
        let mut population = Population {
            classic: self.random.choice([0.0, 0.5, 0.5, 0.8, 1.0]).unwrap(),
            fixed: self.random.choice([0.0, 0.4, 1.0]).unwrap(),
        };
        let mut faults = FAULTS.to_vec();
        self.random.shuffle(&mut faults);
        faults.truncate(self.random.usize(4..=FAULTS.len()));
        let longest_lull = self.random.choice([400, 1_000, 2_500]).unwrap();

        NAMES[..3].iter().for_each(|name| self.create_topic(name));
        (0..self.random.usize(2..=4)).for_each(|_| self.add_client(&population));
        while self.now < FAULTS_END {
            let lull = self.random.i64(0..longest_lull);
            self.pass(lull);
            // The operators change their minds, and so the group migrates.
            if self.random.u8(..12) == 0 {
                population.classic = 1.0 - population.classic;
            }
            self.random.choice(&faults).unwrap()(self, &population);
        }
    }

    fn kind(&mut self, population: &Population) -> Kind {
        if self.random.f64() < population.classic {
            let join_version = self.random.choice([5, 9]).unwrap();
            Kind::Classic { is_cooperative: self.random.bool(), join_version }
        } else {
            let assignor = self.random.choice([None, None, Some("uniform"), Some("range")]);
            Kind::Consumer { assignor: assignor.unwrap() }
        }
    }

    fn pick_client(&mut self) -> Option<ClientId> {
        let ids = self.clients.iter().filter(|(_, it)| !it.is_replaced).map(|(id, _)| *id);
        self.random.choice(ids.collect::<Vec<_>>())
    }

    fn add_client(&mut self, population: &Population) {
        if self.client_count() < MAX_CLIENTS {
            let is_static = self.random.f64() < population.fixed;
            let settings = Settings {
                kind: self.kind(population),
                instance_id: is_static.then(|| format!("i{}", self.next_number()).into()),
                subscription: Subscription::random(&mut self.random),
            };
            let delay = self.random.i64(0..200);
            self.schedule(delay, Step::Start(settings));
        }
    }

    fn stop_client(&mut self) -> Option<Settings> {
        let id = self.pick_client()?;
        let client = self.clients.remove(&id)?;
        let settings = client.member.settings.clone();
        if client.paused_until > self.now || self.random.u8(..3) == 0 {
            self.trace(format_args!("c{id} crashes"));
        } else {
            self.trace(format_args!("c{id} closes"));
            client.close(self.now).into_iter().for_each(|sent| self.send(sent));
        }
        Some(settings)
    }

    fn restart_client(&mut self, population: &Population) {
        if let Some(settings) = self.stop_client() {
            self.start_successor(settings, population);
        }
    }

    /// The client's supervisor takes it for dead.
    fn replace_paused_client(&mut self, population: &Population) {
        if self.client_count() <= MAX_CLIENTS
            && let Some(id) = self.pause_client()
        {
            let client = self.clients.get_mut(&id).unwrap();
            client.is_replaced = true;
            let settings = client.member.settings.clone();
            self.start_successor(settings, population);
        }
    }

    fn start_successor(&mut self, mut settings: Settings, population: &Population) {
        settings.kind = self.kind(population);
        if self.random.u8(..5) == 0 {
            settings.subscription = Subscription::random(&mut self.random);
        }
        let longest = self.random.choice([200, 2 * SESSION_TIMEOUT]).unwrap();
        let delay = self.random.i64(0..longest);
        self.schedule(delay, Step::Start(settings));
    }

    fn pause_client(&mut self) -> Option<ClientId> {
        let id = self.pick_client()?;
        let until = self.now + self.random.i64(0..2 * SESSION_TIMEOUT);
        self.trace(format_args!("c{id} pauses until {until}"));
        self.clients.get_mut(&id)?.paused_until = until;
        Some(id)
    }

    fn change_client(&mut self) {
        let Some(id) = self.pick_client() else { return };
        let member = &mut self.clients.get_mut(&id).unwrap().member;
        if self.random.bool() {
            member.is_sluggish = true;
            self.trace(format_args!("c{id} becomes sluggish"));
        } else {
            let subscription = Subscription::random(&mut self.random);
            member.settings.subscription = subscription.clone();
            self.trace(format_args!("c{id} subscribes to {subscription:?}"));
        }
    }

    /// Removes a member, as an administrator does.
    fn remove_member(&mut self) {
        let Some(id) = self.pick_client() else { return };
        let member = &self.clients[&id].member;
        let leaver = match &member.settings.instance_id {
            Some(id) => MemberIdentity::default().with_group_instance_id(Some(id.clone())),
            None => MemberIdentity::default().with_member_id(member.id.clone()),
        };
        let request = LeaveGroupRequest::default().with_group_id(message::group_id());
        let sent = RequestMessage {
            client: self.next_number(),
            number: 1,
            version: LEAVE_VERSION,
            request: Request::Leave(request.with_members(vec![leaver])),
            listed: None,
            claim: None,
        };
        self.send(sent);
    }

    fn change_topic(&mut self) {
        let name = self.random.choice(NAMES).unwrap();
        match self.broker.image.topic(name).cloned() {
            None => self.create_topic(name),
            Some(topic) if topic.partitions < MAX_PARTITIONS && self.random.bool() => {
                self.apply(Change::Topic(Topic {
                    partitions: topic.partitions + 1,
                    ..(*topic).clone()
                }));
            }
            Some(topic) => {
                self.apply(Change::TopicDeleted(topic.id));
                if self.random.bool() {
                    self.create_topic(name);
                }
            }
        }
    }

    fn create_topic(&mut self, name: &str) {
        let creation = topics::creation(name, self.next_number(), self.random.i32(1..=5));
        self.apply(creation);
    }

    fn apply(&mut self, change: Change) {
        self.trace(format_args!("{change:?}"));
        self.broker.change_topics(change);
    }

    fn strike_broker(&mut self) {
        // A restart is at its worst just after a write.
        let deadline = self.now + 500;
        while self.broker.log.next_sync().is_none() && self.now < deadline {
            self.pass(10);
        }
        match self.random.u8(..6) {
            0 => self.broker.expire(),
            _ if self.broker.is_loaded => self.restart_broker(),
            _ => {}
        }
    }
}
