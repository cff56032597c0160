//! A running group changes its protocol one member at a time.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use clattering_tests::{Admin, Broker, Producer, Settings, delivered, wait_for, wait_until};
use rdkafka::producer::FutureRecord;

use super::group::{
    AnyMember, Client, Clients, GROUP, Group, Protocol, TOPIC, final_callbacks, wait_for_error,
    wait_for_even_shares,
};

const PARTITIONS: i32 = 6;
const MEMBERS: usize = 3;
/// With this setting, an offset that the broker forgets shows as skipped records.
const SETTINGS: Settings = &[("auto.offset.reset", "latest")];

with_each_client!(a_migration_to_kip_848_and_back_skips_no_record: eager = Protocol::Eager);

#[test]
#[cfg(feature = "stock-tools")]
fn a_cooperative_java_group_migrates_too() {
    let java = Clients(&[Client::Java]);
    a_migration_to_kip_848_and_back_skips_no_record(java, Protocol::Cooperative);
}

/// As the group's leader, librdkafka puts user data in the assignments, which rules out an upgrade.
#[test]
fn a_cooperative_librdkafka_group_refuses_an_upgrade_and_goes_on() {
    let broker = Broker::builder().topic(TOPIC, PARTITIONS).start();
    let group = Group::new(&broker, Protocol::Cooperative);
    let mut members = Vec::new();
    // A member has user data from its second round on.
    for _ in 0..2 {
        members.push(group.join(Client::Librdkafka, &[]));
        group.settle(&members, &[(TOPIC, PARTITIONS)]);
    }
    let callbacks = final_callbacks(&members);

    let newcomer = Group::new(&broker, Protocol::Kip848).join(Client::Librdkafka, &[]);
    wait_for_error(&newcomer, "GroupIdNotFound");
    group.assert_delivers(&members);
    assert_eq!(final_callbacks(&members), callbacks);
}

fn a_migration_to_kip_848_and_back_skips_no_record(clients: Clients, classic: Protocol) {
    let broker = Broker::builder().topic(TOPIC, PARTITIONS).start();
    let admin = Admin::new(&broker);
    admin.commit(GROUP, TOPIC, 0);
    let traffic = Traffic::start(&broker);
    let (old, new) = (Group::new(&broker, classic), Group::new(&broker, Protocol::Kip848));
    let mut members = old.join_many(clients, MEMBERS, SETTINGS);
    wait_for_traffic(&members);

    let mut retired = roll(&mut members, clients, &new);
    // DescribeGroups v0 gives this state for a group that is not classic.
    assert_eq!(admin.group(GROUP).unwrap().state, "Dead");
    retired.extend(roll(&mut members, clients, &old));
    admin.wait_for_stable(GROUP, MEMBERS);

    let end = traffic.stop();
    members.append(&mut retired);
    wait_for("the records that nobody got", || missing(&members, end), []);
    // As in Kafka, an upgrade turns away the joins that are parked, and librdkafka reports that.
    let mut errors = Vec::from_iter(members.iter().flat_map(|member| member.error_messages()));
    errors.retain(|error| !error.starts_with("Message consumption error: RebalanceInProgress"));
    assert_eq!(errors, [""; 0]);
}

/// Replaces each member with one that joins through `next`, and returns the closed ones.
fn roll(members: &mut Vec<AnyMember>, clients: Clients, next: &Group) -> Vec<AnyMember> {
    let replace = |index| {
        let mut retired = members.remove(0);
        retired.close();
        members.push(next.join(clients.nth(index), SETTINGS));
        wait_for_traffic(members);
        retired
    };
    (0..MEMBERS).map(replace).collect()
}

#[track_caller]
fn wait_for_traffic(members: &[AnyMember]) {
    wait_for_even_shares(members, &[(TOPIC, PARTITIONS)]);
    for member in members {
        let before = member.record_count();
        wait_until("more records", || member.record_count(), |count| *count > before);
    }
}

/// Returns the partitions and offsets below `end` that no member has received.
fn missing(members: &[AnyMember], end: i64) -> Vec<(i32, i64)> {
    let records = members.iter().flat_map(|member| member.records());
    let received = BTreeSet::from_iter(records.map(|record| (record.partition, record.offset)));
    let sent =
        (0..PARTITIONS).flat_map(|partition| (0..end).map(move |offset| (partition, offset)));
    sent.filter(|place| !received.contains(place)).collect()
}

/// Sends one record to each partition again and again, until it is stopped or dropped.
struct Traffic {
    running: Sender<()>,
    sender: JoinHandle<i64>,
}

impl Traffic {
    const PAUSE: Duration = Duration::from_millis(20);

    fn start(broker: &Broker) -> Self {
        let producer = Producer::new(broker);
        let (running, stopped) = mpsc::channel();
        let sender = thread::spawn(move || {
            let queue = |partition| {
                producer.queue(FutureRecord::to(TOPIC).partition(partition).payload("traffic"))
            };
            let mut rounds = 0;
            while stopped.recv_timeout(Self::PAUSE) == Err(RecvTimeoutError::Timeout) {
                for delivery in Vec::from_iter((0..PARTITIONS).map(queue)) {
                    assert_eq!(delivered(delivery).offset, rounds);
                }
                rounds += 1;
            }
            rounds
        });
        Self { running, sender }
    }

    /// Returns the end offset of every partition.
    fn stop(self) -> i64 {
        drop(self.running);
        self.sender.join().expect("every record is acknowledged")
    }
}
