//! `kill -9` under the workers of a share group, which accept, release and reject records.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use clattering_client::{
    Acknowledgement, Client, Credentials, Offsets, Partition, Position, ShareConsumer,
};
use clattering_tests::{Broker, BrokerBuilder, Producer, numbered, wait_for, wait_until};
use fastrand::Rng;

use super::load::Place;
use super::{SHORT_BACKOFFS, TOPIC};

const GROUP: &str = "workers";
/// There are more workers than partitions, so that workers share each partition.
const PARTITIONS: i32 = 3;
const WORKERS: u64 = 6;
const KILLS: usize = 50;
const CLUSTER_KILLS: usize = 12;
/// The producer waits while this many records are unfinished.
const MAX_BACKLOG: usize = 3000;

#[derive(Default)]
struct Fate {
    deliveries: usize,
    /// A worker has sent an acceptance or a rejection, which may or may not have taken effect.
    may_be_finished: bool,
    /// The broker confirmed an acceptance or a rejection then.
    finished_at: Option<Instant>,
    came_back: bool,
}

#[derive(Default)]
struct Queue {
    bootstrap: String,
    fates: Mutex<BTreeMap<Place, Fate>>,
}

#[derive(Debug, Default, PartialEq)]
struct Faults {
    came_back: Vec<Place>,
    lost: Vec<Place>,
}

/// Stops the other threads even if the test panics.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Queue {
    fn new(bootstrap: &str) -> Self {
        let queue = Self { bootstrap: bootstrap.to_owned(), ..Self::default() };
        ShareConsumer::new(queue.client(), TOPIC, GROUP).unwrap().start_at_beginning().unwrap();
        queue
    }

    fn client(&self) -> Client {
        Client::connect(&self.bootstrap, Credentials::default()).unwrap()
    }

    fn ends(&self) -> Offsets {
        self.client().offsets(&partitions(), Position::Latest).unwrap()
    }

    fn count(&self, test: impl Fn(&Fate) -> bool) -> usize {
        self.fates.lock().unwrap().values().filter(|it| test(it)).count()
    }

    #[track_caller]
    fn wait_for_progress(&self) {
        let finished = || self.count(|it| it.finished_at.is_some());
        let before = finished();
        wait_until("more finished records", finished, |now| *now >= before + 200);
    }

    /// Runs `inject` under load, lets the workers finish every record, and checks their history.
    fn run(&self, inject: impl FnOnce()) -> Faults {
        let (is_written, is_over) = (AtomicBool::new(false), AtomicBool::new(false));
        thread::scope(|scope| {
            let _over = SetOnDrop(&is_over);
            for seed in 0..WORKERS {
                let consumer = ShareConsumer::new(self.client(), TOPIC, GROUP).unwrap();
                let is_over = &is_over;
                scope.spawn(move || self.work(consumer, Rng::with_seed(seed), is_over));
            }
            let written = SetOnDrop(&is_written);
            let producer = scope.spawn(|| self.produce(&is_written));
            self.wait_for_progress();
            inject();
            self.wait_for_progress();
            drop(written);
            producer.join().unwrap();
            let starts = || self.client().start_offsets(GROUP, &partitions()).unwrap();
            wait_for("the start offsets", starts, self.ends());
        });
        let (ends, fates) = (self.ends(), self.fates.lock().unwrap());
        let all = ends.iter().flat_map(|(key, end)| (0..end.0).map(|offset| (key.1, offset)));
        Faults {
            came_back: fates.iter().filter(|it| it.1.came_back).map(|it| *it.0).collect(),
            lost: all.filter(|it| !fates.get(it).is_some_and(|it| it.may_be_finished)).collect(),
        }
    }

    fn produce(&self, is_written: &AtomicBool) {
        let settings = [&SHORT_BACKOFFS[..], &[("enable.idempotence", "true")]].concat();
        let producer = Producer::at(&self.bootstrap, &settings);
        let mut written = self.count(|_| true);
        for partition in (0..PARTITIONS).cycle().take_while(|_| !is_written.load(Relaxed)) {
            let has_room = || {
                is_written.load(Relaxed)
                    || written < self.count(|it| it.may_be_finished) + MAX_BACKLOG
            };
            wait_until("the workers to catch up", has_room, |has_room| *has_room);
            written +=
                producer.send_values(TOPIC, partition, &numbered(TOPIC, partition, 0..100)).len();
        }
    }

    fn work(&self, mut consumer: ShareConsumer, mut rng: Rng, is_over: &AtomicBool) {
        while !is_over.load(Relaxed) {
            let asked_at = Instant::now();
            let polled = consumer.poll(rng.u16(1..40)).unwrap();
            let (mut fates, mut finished) = (self.fates.lock().unwrap(), Vec::new());
            for it in &polled {
                for record in &it.records {
                    let place = (it.partition.1, record.offset.0);
                    let fate = fates.entry(place).or_default();
                    fate.deliveries += 1;
                    fate.came_back |= fate.finished_at.is_some_and(|at| at < asked_at);
                    // A record is released at most twice, which leaves it far from the delivery limit.
                    let outcome = match rng.u8(..10) {
                        0..3 if fate.deliveries <= 2 => Acknowledgement::Release,
                        3 => Acknowledgement::Reject,
                        _ => Acknowledgement::Accept,
                    };
                    consumer.acknowledge(&it.partition, record.offset, outcome);
                    if outcome != Acknowledgement::Release {
                        fate.may_be_finished = true;
                        finished.push(place);
                    }
                }
            }
            drop(fates);
            if consumer.commit().is_ok() {
                let mut fates = self.fates.lock().unwrap();
                for place in finished {
                    let fate = fates.entry(place).or_default();
                    fate.came_back |= fate.finished_at.replace(Instant::now()).is_some();
                }
            }
        }
        consumer.close().unwrap();
    }

    fn check(&self, kills: usize, mut kill: impl FnMut(&mut Rng)) {
        let mut rng = Rng::with_seed(1);
        let faults = self.run(|| {
            for _ in 0..kills {
                self.wait_for_progress();
                thread::sleep(Duration::from_micros(rng.u64(..30_000)));
                kill(&mut rng);
            }
        });
        assert_eq!(faults, Faults::default());
        let (all, unsure) = (self.count(|_| true), self.count(|it| it.finished_at.is_none()));
        let again = self.count(|it| it.deliveries > 1);
        println!("{kills} kills: {all} records, {again} redelivered, {unsure} never confirmed");
    }
}

fn partitions() -> Vec<Partition> {
    Vec::from_iter((0..PARTITIONS).map(|index| (TOPIC.to_owned(), index)))
}

/// Kills raise delivery counts, and a record at the limit would be given up by right.
fn builder() -> BrokerBuilder {
    let builder = Broker::builder().durable().topic(TOPIC, PARTITIONS);
    builder.set("group.share.delivery.count.limit", "10").set("log.cleaner.backoff.ms", "200")
}

#[test]
fn on_one_node_no_finished_record_comes_back_and_no_other_is_lost() {
    let mut broker = builder().start();
    Queue::new(broker.address()).check(KILLS, |_| {
        broker.kill();
        broker.restart();
    });
}

#[test]
fn on_three_nodes_no_finished_record_comes_back_and_no_other_is_lost() {
    let mut cluster = builder().start_cluster();
    let (queue, mut kills) = (Queue::new(&cluster.bootstrap()), 0);
    queue.check(CLUSTER_KILLS, |rng| {
        kills += 1;
        if kills % 4 == 0 {
            cluster.nodes.iter_mut().for_each(Broker::kill);
            cluster.nodes.iter_mut().for_each(Broker::respawn);
            return cluster.nodes.iter_mut().for_each(Broker::await_ready);
        }
        let node = cluster.node(rng.i32(1..=3));
        node.kill();
        // The node stays down until the others have taken over its partitions.
        queue.client().start_offsets(GROUP, &partitions()).unwrap();
        queue.wait_for_progress();
        node.restart();
    });
}

/// The broker's state is made wrong in both directions: it forgets the last acknowledgement in one
/// partition, and counts an unread record as finished in another.
#[test]
fn a_planted_fault_in_the_state_is_caught() {
    let broker = builder().start();
    let queue = Queue::new(broker.address());
    assert_eq!(queue.run(|| ()), Faults::default());

    Producer::new(&broker).send_values(TOPIC, 1, &numbered(TOPIC, 1, 0..1));
    let (mut starts, keys) = (queue.ends(), partitions());
    starts.get_mut(&keys[0]).unwrap().0 -= 1;
    queue.client().set_start_offsets(GROUP, &starts).unwrap();
    let (came_back, lost) = (vec![(0, starts[&keys[0]].0)], vec![(1, starts[&keys[1]].0 - 1)]);
    assert_eq!(queue.run(|| ()), Faults { came_back, lost });
}
