//! A group of any client's members under any protocol, and the checks that its tests share.

use std::collections::BTreeSet;

#[cfg(feature = "stock-tools")]
use clattering_tests::JavaMember;
use clattering_tests::{
    Broker, Callback, GroupMember, Member, Partitions, Process, Producer, Settings, delivered,
    wait_until,
};
use rdkafka::producer::FutureRecord;

use crate::killable_member;

pub const GROUP: &str = "g";
/// The topic that members start with.
pub const TOPIC: &str = "orders";

pub type AnyMember = Box<dyn GroupMember>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// The classic protocol with the `range` strategy.
    Eager,
    /// The classic protocol with the `cooperative-sticky` strategy.
    Cooperative,
    Kip848,
}

#[derive(Clone, Copy)]
pub enum Client {
    Librdkafka,
    #[cfg(feature = "stock-tools")]
    Java,
}

/// The clients that a group's members take in turn.
#[derive(Clone, Copy)]
pub struct Clients(pub &'static [Client]);

impl Clients {
    pub fn nth(self, index: usize) -> Client {
        self.0[index % self.0.len()]
    }

    pub fn each(self) -> impl Iterator<Item = Client> {
        self.0.iter().copied()
    }
}

impl Client {
    /// A classic group sees a change of topics only through its members' metadata.
    fn settings<'a>(self, protocol: Protocol, more: Settings<'a>) -> Vec<(&'a str, &'a str)> {
        let (refresh, range, sticky) = match self {
            Self::Librdkafka => {
                ("topic.metadata.refresh.interval.ms", "range", "cooperative-sticky")
            }
            #[cfg(feature = "stock-tools")]
            Self::Java => (
                "metadata.max.age.ms",
                "org.apache.kafka.clients.consumer.RangeAssignor",
                "org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
            ),
        };
        let choice = match protocol {
            Protocol::Eager => ("partition.assignment.strategy", range),
            Protocol::Cooperative => ("partition.assignment.strategy", sticky),
            Protocol::Kip848 => ("group.protocol", "consumer"),
        };
        [&[choice, (refresh, "500")], more].concat()
    }
}

pub struct Group {
    address: String,
    protocol: Protocol,
}

impl Group {
    pub fn new(broker: &Broker, protocol: Protocol) -> Self {
        Self::at(broker.address(), protocol)
    }

    pub fn at(address: &str, protocol: Protocol) -> Self {
        Self { address: address.to_owned(), protocol }
    }

    pub fn join(&self, client: Client, settings: Settings) -> AnyMember {
        let settings = client.settings(self.protocol, settings);
        match client {
            Client::Librdkafka => Box::new(
                Member::builder(&self.address, GROUP).set_all(&settings).subscribe(&[TOPIC]),
            ),
            #[cfg(feature = "stock-tools")]
            Client::Java => Box::new(JavaMember::join(&self.address, GROUP, &settings, &[TOPIC])),
        }
    }

    pub fn join_many(&self, clients: Clients, count: usize, settings: Settings) -> Vec<AnyMember> {
        (0..count).map(|index| self.join(clients.nth(index), settings)).collect()
    }

    /// Joins from a process that the test can kill, and waits until it owns partitions.
    pub fn spawn(&self, client: Client, settings: Settings) -> Process {
        let settings = client.settings(self.protocol, settings);
        match client {
            Client::Librdkafka => killable_member::spawn(&self.address, GROUP, &settings, TOPIC),
            #[cfg(feature = "stock-tools")]
            Client::Java => JavaMember::spawn(&self.address, GROUP, &settings, TOPIC),
        }
    }

    /// Waits for even shares of `topics`, and checks that every partition delivers.
    #[track_caller]
    pub fn settle(&self, members: &[AnyMember], topics: &[(&str, i32)]) {
        wait_for_even_shares(members, topics);
        self.assert_delivers(members);
    }

    /// Sends a record to each partition that a member owns, and waits until that member has it.
    #[track_caller]
    pub fn assert_delivers(&self, members: &[AnyMember]) {
        // An older producer would not know of added partitions.
        let producer = Producer::at(&self.address, &[]);
        let mut pending = Vec::new();
        for member in members {
            for (topic, partition) in member.owned() {
                let record = FutureRecord::to(&topic).partition(partition).payload("probe");
                pending.push((member, producer.queue(record), topic));
            }
        }
        for (member, delivery, topic) in pending {
            let sent = delivered(delivery);
            wait_until(
                &format!("offset {} of {topic}-{} to arrive", sent.offset, sent.partition),
                || member.positions(&topic).get(&sent.partition).copied(),
                |position| *position > Some(sent.offset),
            );
        }
    }
}

/// Returns every partition of the topics, which are given with their numbers of partitions.
pub fn all_of(topics: &[(&str, i32)]) -> Partitions {
    let numbered = |&(topic, count): &(&str, i32)| {
        Vec::from_iter((0..count).map(|partition| (topic.to_owned(), partition)))
    };
    topics.iter().flat_map(numbered).collect()
}

pub fn shares(members: &[AnyMember]) -> Vec<Partitions> {
    members.iter().map(|member| member.owned()).collect()
}

/// Says whether each of `all` has exactly one owner, and no other partition has an owner.
pub fn divides(shares: &[Partitions], all: &Partitions) -> bool {
    let owned = Vec::from_iter(shares.iter().flatten());
    owned.len() == all.len() && BTreeSet::from_iter(owned).into_iter().eq(all)
}

#[track_caller]
pub fn wait_for_even_shares(members: &[AnyMember], topics: &[(&str, i32)]) {
    let all = all_of(topics);
    let even = all.len() / members.len()..=all.len().div_ceil(members.len());
    wait_until(
        &format!("{} members to share {topics:?} evenly", members.len()),
        || shares(members),
        |shares| divides(shares, &all) && shares.iter().all(|share| even.contains(&share.len())),
    );
}

/// Returns each member's callbacks, after it has had the chance to get more.
pub fn final_callbacks(members: &[AnyMember]) -> Vec<Vec<Callback>> {
    members.iter().for_each(|member| member.wait_for_heartbeats());
    members.iter().map(|member| member.callbacks()).collect()
}

#[track_caller]
pub fn assert_no_errors(members: &[AnyMember]) {
    let errors = Vec::from_iter(members.iter().flat_map(|member| member.error_messages()));
    assert_eq!(errors, [""; 0]);
}

#[track_caller]
pub fn wait_for_error(member: &AnyMember, name: &str) {
    let named = |errors: &Vec<String>| errors.iter().any(|error| error.contains(name));
    wait_until(&format!("the error {name}"), || member.error_messages(), named);
}

/// A point in a member's history.
pub struct Mark {
    pub owned: Partitions,
    callbacks: usize,
}

impl Mark {
    pub fn new(member: &AnyMember) -> Self {
        Self { owned: member.owned(), callbacks: member.callbacks().len() }
    }

    /// Returns the partitions that the member has had to give up since the mark, even if it got
    /// them back.
    pub fn given_up(&self, member: &AnyMember) -> Partitions {
        let gone = |callback| match callback {
            Callback::Assigned(_) => Partitions::new(),
            Callback::Revoked(gone) | Callback::Lost(gone) => gone,
        };
        member.callbacks().into_iter().skip(self.callbacks).flat_map(gone).collect()
    }
}
