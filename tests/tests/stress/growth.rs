//! A cluster grows from three nodes to six and drains back, under clients with default settings.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use clattering_tests::{
    Broker, Cluster, Process, Settings, TIMEOUT, Tool, free_address, peer, wait_for, wait_until,
};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message};
use serde_json::json;

const TOPIC: &str = "growing";
const PARTITIONS: i32 = 24;
/// So many records of 1 kB are in the topic before the cluster grows.
const OLD_RECORDS: usize = 50_000;
const PAUSE: Duration = Duration::from_millis(5);
const MAX_STALL_MS: i64 = 3000;
/// librdkafka's producer is not idempotent by default, unlike Java's.
const WRITERS: [(&str, Settings); 2] =
    [("default", &[]), ("idempotent", &[("enable.idempotence", "true")])];

/// A consumer has got a record. Its key is its producer's name and its number.
struct Read {
    key: String,
    sent_ms: i64,
    read_ms: i64,
}

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

fn config(bootstrap: &str, settings: Settings) -> ClientConfig {
    let settings = settings.iter().copied().chain([("bootstrap.servers", bootstrap)]);
    settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Sends numbered records for as long as `goes_on` says so, and returns how many it has sent.
fn produce(config: &ClientConfig, name: &str, goes_on: impl Fn(usize) -> bool) -> usize {
    let producer: ThreadedProducer<DefaultProducerContext> = config.create().unwrap();
    let send = |number| {
        let key = format!("{name} {number}");
        producer.send(BaseRecord::to(TOPIC).key(&key).payload(&[b'v'; 1000])).unwrap();
    };
    let sent = (0..).take_while(|&number| goes_on(number)).map(send).count();
    producer.flush(TIMEOUT).unwrap();
    sent
}

struct Clients {
    is_over: Arc<AtomicBool>,
    producers: Vec<(&'static str, thread::JoinHandle<usize>)>,
    java: Process,
    /// This has what each consumer has read. librdkafka's consumer ends when it is dropped.
    reads: Arc<Mutex<BTreeMap<&'static str, Vec<Read>>>>,
    sent: BTreeMap<&'static str, usize>,
}

impl Clients {
    fn start(bootstrap: &str) -> Self {
        let old = produce(&config(bootstrap, WRITERS[1].1), "old", |number| number < OLD_RECORDS);
        let is_over = Arc::<AtomicBool>::default();
        let producers = WRITERS.map(|(name, settings)| {
            let (config, is_over) = (config(bootstrap, settings), is_over.clone());
            let goes_on = move |_| {
                thread::sleep(PAUSE);
                !is_over.load(Relaxed)
            };
            (name, thread::spawn(move || produce(&config, name, goes_on)))
        });
        let reads = BTreeMap::from([("librdkafka", Vec::new()), ("java", Vec::new())]);
        let reads = Arc::new(Mutex::new(reads));
        let settings = [("group.id", "librdkafka"), ("auto.offset.reset", "earliest")];
        let consumer: BaseConsumer = config(bootstrap, &settings).create().unwrap();
        consumer.subscribe(&[TOPIC]).unwrap();
        let noted = Arc::downgrade(&reads);
        thread::spawn(move || {
            while let Some(reads) = noted.upgrade() {
                let Some(Ok(message)) = consumer.poll(PAUSE * 10) else { continue };
                let key = String::from_utf8(message.key().unwrap().into()).unwrap();
                let (sent_ms, read_ms) = (message.timestamp().to_millis().unwrap(), now_ms());
                let read = Read { key, sent_ms, read_ms };
                reads.lock().unwrap().entry("librdkafka").or_default().push(read);
            }
        });
        let java = Tool::java(&format!("SteadyClients {bootstrap} {TOPIC}")).spawn();
        Self { is_over, producers: producers.into(), java, reads, sent: [("old", old)].into() }
    }

    /// Takes in what the JVM has printed.
    fn hear_java(&mut self) {
        let reads = &mut *self.reads.lock().unwrap();
        for line in self.java.take_stdout() {
            match Vec::from_iter(line.splitn(4, ' '))[..] {
                ["sent", count] => _ = self.sent.insert("java", count.parse().unwrap()),
                ["read", sent_ms, read_ms, key] => reads.entry("java").or_default().push(Read {
                    key: key.into(),
                    sent_ms: sent_ms.parse().unwrap(),
                    read_ms: read_ms.parse().unwrap(),
                }),
                _ => panic!("the JVM has printed {line:?}"),
            }
        }
    }

    /// Waits until each consumer has read new records of each producer, and returns the time.
    fn await_progress(&mut self) -> i64 {
        let since = now_ms();
        let fewest = || {
            self.hear_java();
            let count = |reads: &Vec<Read>, name| {
                let latest = reads.iter().rev().take(2000);
                latest.filter(|it| it.sent_ms > since && it.key.starts_with(name)).count()
            };
            let reads = self.reads.lock().unwrap();
            let names = ["default", "idempotent", "java"];
            reads.values().flat_map(|it| names.map(|name| count(it, name))).min()
        };
        wait_until("every client to go on", fewest, |it| *it >= Some(200));
        now_ms()
    }

    /// Checks that each consumer has got each record once, and returns what they have read.
    fn finish(mut self) -> BTreeMap<&'static str, Vec<Read>> {
        self.is_over.store(true, Relaxed);
        self.java.send_line("stop");
        let has_stopped = || {
            self.hear_java();
            self.sent.contains_key("java")
        };
        wait_for("the end of Java's producer", has_stopped, true);
        for (name, producer) in std::mem::take(&mut self.producers) {
            self.sent.insert(name, producer.join().unwrap());
        }
        let keys = |(name, &count)| (0..count).map(move |number| format!("{name} {number}"));
        let sent = BTreeSet::from_iter(self.sent.iter().flat_map(keys));
        let lost = || {
            self.hear_java();
            let lost = |reads: &Vec<Read>| {
                let read = BTreeSet::from_iter(reads.iter().map(|it| &it.key));
                Vec::from_iter(sent.iter().filter(|it| !read.contains(it)).cloned())
            };
            Vec::from_iter(self.reads.lock().unwrap().values().flat_map(lost))
        };
        wait_until("no record to be missing", lost, Vec::is_empty);
        let reads = std::mem::take(&mut *self.reads.lock().unwrap());
        for (consumer, reads) in &reads {
            let mut seen = BTreeSet::new();
            let repeated =
                Vec::from_iter(reads.iter().map(|it| &it.key).filter(|it| !seen.insert(*it)));
            assert!(repeated.is_empty(), "{consumer} has read these twice: {repeated:?}");
        }
        println!("each consumer has read each of these records once: {:?}", self.sent);
        reads
    }
}

/// Returns how much of the topic each node has on its disk, in percent.
fn shares(cluster: &Cluster) -> Vec<u64> {
    let size = |node: &Broker, partition| {
        let files = fs::read_dir(node.data_dir().join(format!("{TOPIC}-{partition}")));
        let files = files.into_iter().flatten().flatten();
        let segments = files.filter(|it| it.path().extension() == Some("log".as_ref()));
        segments.map(|it| it.metadata().map_or(0, |it| it.len())).sum::<u64>()
    };
    let largest = |partition| cluster.nodes.iter().map(|it| size(it, partition)).max().unwrap();
    let whole: u64 = (0..PARTITIONS).map(largest).sum();
    let share = |node| (0..PARTITIONS).map(|it| size(node, it)).sum::<u64>() * 100 / whole;
    cluster.nodes.iter().map(share).collect()
}

fn await_shares(cluster: &mut Cluster, wanted: &[RangeInclusive<u64>]) {
    let http = cluster.node(1).http();
    let observe = || (http.json("GET /api/moves", "")["moves"].take(), shares(cluster));
    let (_, shares) = wait_until("the moves to end", observe, |(moves, shares)| {
        *moves == json!([]) && shares.iter().zip(wanted).all(|(share, it)| it.contains(share))
    });
    cluster.await_balance(1, TOPIC, 3);
    println!("the nodes hold {shares:?} percent of the data");
}

#[test]
fn growing_to_six_nodes_and_draining_back_loses_nothing_and_stalls_no_client() {
    let mut cluster = Broker::builder().topic(TOPIC, PARTITIONS).start_cluster();
    let mut clients = Clients::start(&cluster.bootstrap());
    // The consumers first have to catch up with the old records.
    clients.await_progress();
    let began = clients.await_progress();

    cluster.peers.extend((4..=6).map(peer));
    for id in 4..=6 {
        cluster.nodes.push(Broker::builder().node(id, &cluster.peers).spawn(&free_address()));
    }
    cluster.nodes[3..].iter_mut().for_each(Broker::await_ready);
    await_shares(&mut cluster, &vec![45..=55; 6]);
    let grown = clients.await_progress();

    let cli = cluster.node(1).cli();
    for id in 4..=6 {
        let outcome = cli.attempt(&format!("cluster drain {id}"), "");
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
    }
    await_shares(&mut cluster, &[vec![99..=100; 3], vec![0..=0; 3]].concat());
    for id in 4..=6 {
        cluster.node(id).stop();
        let remove = || cli.attempt(&format!("cluster remove {id}"), "").code;
        wait_for("the removal", remove, Some(0));
    }
    let drained = clients.await_progress();

    // The time from a record's sending to its reading includes the stalls of both of its clients.
    let (reads, mut longest) = (clients.finish(), 0);
    for (phase, times) in [("growing", began..grown), ("draining", grown..drained)] {
        let mut stalls = BTreeMap::new();
        for (consumer, reads) in &reads {
            for read in reads.iter().filter(|it| times.contains(&it.sent_ms)) {
                let producer = read.key.split_once(' ').unwrap().0;
                let stall = stalls.entry(format!("{producer} to {consumer}")).or_insert(0);
                *stall = (read.read_ms - read.sent_ms).max(*stall);
            }
        }
        println!(
            "{phase} took {} ms, with these longest stalls in ms: {stalls:?}",
            times.end - times.start
        );
        longest = stalls.into_values().fold(longest, i64::max);
    }
    assert!(longest <= MAX_STALL_MS, "a record took {longest} ms");
}
