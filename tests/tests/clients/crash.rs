//! `kill -9` under load: every acknowledged record and commit survives, once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use clattering_tests::{
    Admin, Broker, GroupMember, Member, Producer, Record, delivered, wait_for, wait_for_shares,
    wait_until,
};
use rdkafka::producer::{DeliveryFuture, FutureRecord};

const TOPIC: &str = "load";
const GROUP: &str = "g";
const PARTITIONS: usize = 4;
const KILLS: usize = 4;
/// At least this many records are written between two kills.
const RECORDS_PER_ROUND: usize = 1500;
const COMMITS_PER_ROUND: usize = 5;
/// Each producer keeps this many records in flight, so that a kill always interrupts some.
const WINDOW: usize = 50;
/// The values are large enough for every partition to fill more than one segment.
const VALUE_BYTES: usize = 1000;

/// What the broker has acknowledged.
#[derive(Clone, Default)]
struct Acknowledged {
    /// Each record's key, by partition and offset.
    records: BTreeMap<(i32, i64), String>,
    /// Each partition's last commit.
    commits: [Option<i64>; PARTITIONS],
    commit_count: usize,
}

#[derive(Default)]
struct Load {
    acknowledged: Mutex<Acknowledged>,
    stopping: AtomicBool,
}

/// Stops the load's threads, also when the test fails.
struct StopOnDrop<'a>(&'a Load);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stopping.store(true, Ordering::Relaxed);
    }
}

impl Load {
    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    fn acknowledged(&self) -> Acknowledged {
        self.acknowledged.lock().unwrap().clone()
    }

    /// Sends keys `NAME NUMBER` to the partitions in turn. Every one must be acknowledged.
    fn produce(&self, producer: &Producer, name: &str) {
        let mut in_flight = VecDeque::new();
        for number in (0..).take_while(|_| !self.is_stopping()) {
            let key = format!("{name} {number:09}");
            let value = value_of(&key);
            let record = FutureRecord::to(TOPIC).key(&*key).payload(&*value);
            let pending = producer.queue(record.partition((number % PARTITIONS) as i32));
            in_flight.push_back((key, pending));
            if in_flight.len() == WINDOW {
                self.note_delivery(in_flight.pop_front().unwrap());
            }
        }
        in_flight.into_iter().for_each(|record| self.note_delivery(record));
    }

    fn note_delivery(&self, (key, pending): (String, DeliveryFuture)) {
        let delivery = delivered(pending);
        let place = (delivery.partition, delivery.offset);
        let earlier = self.acknowledged.lock().unwrap().records.insert(place, key);
        assert_eq!(earlier, None, "two records were acknowledged at {place:?}");
    }

    /// Commits what `member` has read, again and again. A commit may fail while the broker is down.
    fn commit(&self, member: &Member) {
        let mut last = BTreeMap::new();
        while !self.is_stopping() {
            let news = |now: &BTreeMap<i32, i64>| *now != last || self.is_stopping();
            last = wait_until("new records", || member.positions(TOPIC), news);
            for (&partition, &offset) in &last {
                if member.commit(TOPIC, partition, offset).is_ok() {
                    let mut acknowledged = self.acknowledged.lock().unwrap();
                    acknowledged.commits[partition as usize] = Some(offset);
                    acknowledged.commit_count += 1;
                }
            }
        }
    }

    #[track_caller]
    fn wait_for_progress(&self) {
        let counts = || {
            let acknowledged = self.acknowledged.lock().unwrap();
            (acknowledged.records.len(), acknowledged.commit_count)
        };
        let (records, commits) = counts();
        wait_until("more acknowledged records and commits", counts, |now| {
            now.0 >= records + RECORDS_PER_ROUND && now.1 >= commits + COMMITS_PER_ROUND
        });
    }
}

/// The threads are not scoped: a failing test must not wait for a commit to a dead broker.
fn start_load(load: &Arc<Load>, broker: &Broker, members: &[Arc<Member>]) -> Vec<JoinHandle<()>> {
    let settings = [("enable.idempotence", "true"), ("batch.num.messages", "4")];
    let producers = ["first", "second"].map(|name| {
        let (load, producer) = (Arc::clone(load), Producer::with(broker, &settings));
        thread::spawn(move || load.produce(&producer, name))
    });
    let committers = members.iter().map(|member| {
        let (load, member) = (Arc::clone(load), Arc::clone(member));
        thread::spawn(move || load.commit(&member))
    });
    committers.chain(producers).collect()
}

fn value_of(key: &str) -> String {
    format!("{key:.<VALUE_BYTES$}")
}

/// Checks that everything acknowledged is stored, and that the log has no gap, repeat or
/// reordering. Returns the log.
fn assert_kept(broker: &Broker, acknowledged: &Acknowledged) -> Vec<Record> {
    let admin = Admin::new(broker);
    let log = admin.read_all(TOPIC);
    let mut keys = BTreeMap::new();
    let mut ends = [0; PARTITIONS];
    let mut last_keys = BTreeMap::new();
    for Record { partition, offset, key, value, .. } in &log {
        let key = key.as_deref().unwrap();
        assert_eq!(*value, Some(value_of(key)));
        assert_eq!(*offset, ends[*partition as usize], "a gap in partition {partition}");
        ends[*partition as usize] += 1;
        let (producer, _) = key.split_once(' ').unwrap();
        let previous = last_keys.insert((partition, producer), key);
        assert!(previous < Some(key), "{key} follows {previous:?} in partition {partition}");
        keys.insert((*partition, *offset), key);
    }
    for (place, key) in &acknowledged.records {
        assert_eq!(keys.get(place), Some(&&**key), "the record acknowledged at {place:?}");
    }
    for (partition, stored) in admin.committed(GROUP, TOPIC).into_iter().enumerate() {
        let possible = acknowledged.commits[partition]..=Some(ends[partition]);
        assert!(
            possible.contains(&stored),
            "commit {stored:?} of {partition} is not in {possible:?}"
        );
    }
    log
}

#[test]
fn every_acknowledged_record_and_commit_survives_kills_under_load_once() {
    let mut broker = Broker::builder()
        .durable()
        .topic(TOPIC, PARTITIONS as i32)
        .set("log.segment.bytes", "1048576")
        .start();
    let members = [(); 2].map(|()| {
        let member = Member::builder(broker.address(), GROUP).set("enable.auto.commit", "false");
        Arc::new(member.subscribe(&[TOPIC]))
    });
    wait_for_shares(&[(&*members[0], 2), (&*members[1], 2)]);

    let load = Arc::new(Load::default());
    let running = StopOnDrop(&load);
    let threads = start_load(&load, &broker, &members);
    for _ in 0..KILLS {
        load.wait_for_progress();
        broker.kill();
        let acknowledged = load.acknowledged();
        assert_kept(&broker.start_copy(), &acknowledged);
        broker.restart();
    }
    load.wait_for_progress();
    drop(running);
    wait_until("the load to end", || threads.iter().all(JoinHandle::is_finished), |ended| *ended);
    threads.into_iter().for_each(|thread| thread.join().unwrap());

    let acknowledged = load.acknowledged();
    let log = assert_kept(&broker, &acknowledged);
    assert_eq!(log.len(), acknowledged.records.len(), "the log holds only what was acknowledged");
    assert!(broker.segments(TOPIC, 0).len() > 1, "the load fills a segment");

    let consumed = || members.iter().flat_map(|member| member.records()).collect::<Vec<_>>();
    wait_for("the number of consumed records", || consumed().len(), log.len());
    let mut consumed = consumed();
    consumed.sort_by_key(|record| record.partition);
    assert_eq!(consumed.iter().zip(&log).find(|(consumed, stored)| consumed != stored), None);
}
