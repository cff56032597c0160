//! Every cause of a rebalance, one after another in one group.
//!
//! Two members stay throughout. After each trigger every partition has one owner and delivers, and
//! unless the protocol is eager, those two have given up only what they no longer own. And `groups why`
//! names the cause.

use clattering_tests::{Admin, Broker, Callback, Process, wait_for_shares, wait_until};
use rdkafka::admin::{NewTopic, TopicReplication};

use super::group::{
    AnyMember, Client, Clients, Group, Mark, Protocol, TOPIC, all_of, assert_no_errors, divides,
    shares,
};
use crate::insight::RebalanceWatcher;

/// Two, three and four members can share these evenly.
const ORDERS: (&str, i32) = (TOPIC, 12);
const AUDIT: (&str, i32) = ("audit", 2);
const STAYERS: usize = 2;
/// A member may be silent for this long. A healthy member must never reach this, even on a busy
/// machine.
const TIMEOUT_MS: &str = "5000";

with_each_client!(every_trigger_hands_partitions_on:
    eager = Protocol::Eager,
    cooperative = Protocol::Cooperative,
    kip_848 = Protocol::Kip848,
);

fn every_trigger_hands_partitions_on(clients: Clients, protocol: Protocol) {
    let broker = Broker::builder()
        .topic(ORDERS.0, ORDERS.1)
        .topic(AUDIT.0, AUDIT.1)
        .set("group.min.session.timeout.ms", TIMEOUT_MS)
        .set("group.consumer.min.session.timeout.ms", TIMEOUT_MS)
        .set("group.consumer.session.timeout.ms", TIMEOUT_MS)
        .start();
    let group = Group::new(&broker, protocol);
    // Before it rebalances, Java retries an automatic commit for a deleted topic for as long as
    // `max.poll.interval.ms`. It does so with Apache Kafka too.
    let members = group.join_many(clients, STAYERS, &[("enable.auto.commit", "false")]);
    let watcher = RebalanceWatcher::new(broker.cli(), broker.http());
    let mut walk = Walk { clients, protocol, admin: Admin::new(&broker), members, group, watcher };
    walk.settle(&[ORDERS]);

    for client in clients.each() {
        walk.step("a member joins", |walk| walk.member_joins(client));
        walk.step("it overruns max.poll.interval.ms", |walk| walk.member_overruns(client));
        walk.step("it polls again", Walk::member_polls_again);
        walk.step("it leaves", Walk::member_leaves);
    }
    let mut doomed = walk.step("members join from other processes", Walk::processes_join);
    walk.step("those die", |walk| walk.processes_die(&mut doomed));
    walk.step("a subscription grows", Walk::subscription_grows);
    walk.step("the other subscription follows", Walk::other_subscription_grows);
    assert_no_errors(&walk.members);
    // A cooperative librdkafka leader leaves partitions that no longer exist with their owner, and
    // a Java member that names their topic keeps them.
    if protocol != Protocol::Cooperative || clients.each().count() == 1 {
        walk.step("a named topic is deleted", Walk::named_topic_is_deleted);
    }
    walk.subscriptions_become_a_regex();
    walk.step("a new topic matches", Walk::new_topic_matches);
    walk.step("partitions are added", Walk::partitions_are_added);
    // This can hang a Java member with a `SubscriptionPattern`, with Apache Kafka too: see
    // docs/consumer-groups.md.
    if protocol != Protocol::Kip848 || clients.each().all(|it| matches!(it, Client::Librdkafka)) {
        walk.step("a matching topic is deleted", Walk::matching_topic_is_deleted);
    }

    // librdkafka reports the partitions that it can no longer fetch.
    let expected = ["UnknownPartition", "UnknownTopic"];
    for error in walk.members.iter().flat_map(|member| member.error_messages()) {
        assert!(expected.iter().any(|name| error.contains(name)), "{error}");
    }
}

struct Walk {
    clients: Clients,
    protocol: Protocol,
    admin: Admin,
    /// The members that stay throughout come first.
    members: Vec<AnyMember>,
    group: Group,
    watcher: RebalanceWatcher,
}

impl Walk {
    fn step<T>(&mut self, name: &str, trigger: impl FnOnce(&mut Self) -> T) -> T {
        eprintln!("--- {name}");
        let marks = Vec::from_iter(self.members[..STAYERS].iter().map(Mark::new));
        let outcome = trigger(self);
        if self.protocol != Protocol::Eager {
            for (mark, member) in marks.iter().zip(&self.members) {
                assert_eq!(mark.given_up(member), &mark.owned - &member.owned(), "when {name}");
            }
        }
        outcome
    }

    #[track_caller]
    fn settle(&self, topics: &[(&str, i32)]) {
        self.group.settle(&self.members, topics);
    }

    /// Under KIP-848 the broker sets the session timeout.
    fn impatient_settings(&self) -> Vec<(&'static str, &'static str)> {
        let mut settings = vec![("max.poll.interval.ms", TIMEOUT_MS)];
        if self.protocol != Protocol::Kip848 {
            settings.push(("session.timeout.ms", TIMEOUT_MS));
        }
        settings
    }

    fn member_joins(&mut self, client: Client) {
        self.members.push(self.group.join(client, &self.impatient_settings()));
        self.settle(&[ORDERS]);
        self.watcher.expect("member-joined", "joined.");
    }

    fn member_overruns(&mut self, client: Client) {
        self.members[STAYERS].stall();
        self.group.settle(&self.members[..STAYERS], &[ORDERS]);
        if matches!((client, self.protocol), (Client::Librdkafka, Protocol::Kip848)) {
            let details =
                self.watcher.expect("session-timeout", "no heartbeat")["details"].to_string();
            return assert!(details.contains("overran max.poll.interval.ms in silence"));
        }
        if matches!(client, Client::Librdkafka) || self.protocol == Protocol::Kip848 {
            // Such a member gives no reason, and so looks like one that unsubscribes.
            self.watcher.expect("member-left", "left.");
            return;
        }
        self.watcher
            .expect("poll-timeout", "did not poll within its max.poll.interval.ms of 5000.");
    }

    fn member_polls_again(&mut self) {
        let member = &self.members[STAYERS];
        let loss = Callback::Lost(member.owned());
        member.poll_again();
        wait_until("the loss", || member.callbacks(), |callbacks| callbacks.contains(&loss));
        self.settle(&[ORDERS]);
    }

    fn member_leaves(&mut self) {
        self.members.truncate(STAYERS);
        self.settle(&[ORDERS]);
        self.watcher.expect("member-left", "left.");
    }

    fn processes_join(&mut self) -> Vec<Process> {
        let spawn = |client| self.group.spawn(client, &self.impatient_settings());
        let doomed = Vec::from_iter(self.clients.each().map(spawn));
        let share = ORDERS.1 as usize / (STAYERS + doomed.len());
        wait_for_shares(&Vec::from_iter(self.members.iter().map(|member| (&**member, share))));
        self.watcher.await_handover(STAYERS + doomed.len());
        doomed
    }

    fn processes_die(&mut self, doomed: &mut [Process]) {
        doomed.iter_mut().for_each(Process::kill);
        self.settle(&[ORDERS]);
        self.watcher.expect("session-timeout", "sent no heartbeat for 5000 ms.");
    }

    /// While only one member wants the new topic, each assignor has its own idea of fairness.
    fn subscription_grows(&mut self) {
        self.members[0].subscribe(&[ORDERS.0, AUDIT.0]);
        let (all, audit) = (all_of(&[ORDERS, AUDIT]), all_of(&[AUDIT]));
        wait_until(
            "the first member to own the new topic",
            || shares(&self.members),
            |shares| divides(shares, &all) && shares[0].is_superset(&audit),
        );
        self.group.assert_delivers(&self.members);
        self.watcher.expect("subscription-changed", r#"changed its subscription, adding "audit"."#);
    }

    fn other_subscription_grows(&mut self) {
        self.members[1].subscribe(&[ORDERS.0, AUDIT.0]);
        self.settle(&[ORDERS, AUDIT]);
        self.watcher.expect("subscription-changed", r#"adding "audit"."#);
    }

    fn named_topic_is_deleted(&mut self) {
        self.admin.delete_topic(AUDIT.0).unwrap();
        self.settle(&[ORDERS]);
        self.expect_topic("topic-deleted", r#"The topic "audit" was deleted"#);
    }

    /// This change is not checked as a step, because Java leaves the group to change the kind of
    /// its subscription.
    fn subscriptions_become_a_regex(&mut self) {
        self.create_topic("orders-us", 2);
        self.members.iter().for_each(|member| member.subscribe_matching("orders.*"));
        self.settle(&[ORDERS, ("orders-us", 2)]);
    }

    fn new_topic_matches(&mut self) {
        self.create_topic("old-orders", 2);
        self.create_topic("orders-eu", 2);
        self.settle(&[ORDERS, ("orders-us", 2), ("orders-eu", 2)]);
        self.expect_topic("topic-created", r#"The topic "orders-eu" was created"#);
    }

    fn partitions_are_added(&mut self) {
        self.admin.add_partitions("orders-eu", 6).unwrap();
        self.settle(&[ORDERS, ("orders-us", 2), ("orders-eu", 6)]);
        self.expect_topic("partitions-added", r#"The topic "orders-eu" got more partitions"#);
    }

    fn matching_topic_is_deleted(&mut self) {
        self.admin.delete_topic("orders-eu").unwrap();
        self.settle(&[ORDERS, ("orders-us", 2)]);
    }

    /// Under the classic protocol, the members watch the topics themselves and do not tell the
    /// broker which change they saw.
    #[track_caller]
    fn expect_topic(&mut self, kind: &str, words: &str) {
        let cause = self.watcher.expect(kind, words)["cause"].take();
        assert_eq!(cause["inferred"], self.protocol != Protocol::Kip848);
    }

    fn create_topic(&self, name: &str, partitions: i32) {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        self.admin.create_topic(&topic).unwrap();
    }
}
