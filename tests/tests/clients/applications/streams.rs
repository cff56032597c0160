//! Kafka Streams with `exactly_once_v2`, run by `tests/java/WordCount.java`.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use clattering_tests::{
    Admin, Broker, GroupMember, Member, Process, Producer, Record, Tool, wait_for, wait_until,
};
use rdkafka::producer::FutureRecord;
use tempfile::TempDir;

const APPLICATION: &str = "word-count";
const PARTITIONS: i32 = 4;
const LINE_INTERVAL: Duration = Duration::from_millis(20);

/// With no cache every update is a result, so a word's results must be 1, 2, 3 and so on.
const SETTINGS: &str = "processing.guarantee=exactly_once_v2 statestore.cache.max.bytes=0 \
    commit.interval.ms=200 consumer.session.timeout.ms=4000 consumer.heartbeat.interval.ms=300";

/// Each word's counts, in the order of their arrival.
type Counts = BTreeMap<String, Vec<u64>>;

struct Instance {
    process: Process,
    _state: TempDir,
}

impl Instance {
    fn start(broker: &Broker) -> Self {
        let state = TempDir::with_prefix("clattering-streams-").unwrap();
        let tool = Tool::java(&format!("WordCount application.id={APPLICATION} {SETTINGS}"))
            .arg(format!("bootstrap.servers={}", broker.address()))
            .arg(format!("state.dir={}", state.path().display()));
        Self { process: tool.spawn(), _state: state }
    }

    #[track_caller]
    fn wait_for_a_new_result(&self) {
        self.process.take_stdout();
        self.process.wait_for_line("counted ");
    }

    /// Makes the instance stop inside a transaction, and returns a word and a count that it has
    /// written to the log.
    #[track_caller]
    fn hold(&mut self, uncommitted: &Member) -> (String, u64) {
        self.process.send_line("hold");
        let held = self.process.wait_for_line("holding ");
        let (word, count) = held.split_once(' ').unwrap();
        let count = count.parse().unwrap();
        let written = || counts(&uncommitted.records()).remove(word).unwrap_or_default();
        wait_until(&format!("{held} to be written"), written, |seen| seen.contains(&count));
        (word.to_owned(), count)
    }
}

/// Input lines, which a thread of their own keeps producing.
struct Input {
    running: Sender<()>,
    writer: JoinHandle<Vec<String>>,
}

impl Input {
    fn start(broker: &Broker) -> Self {
        let producer = Producer::with(broker, &[("enable.idempotence", "true")]);
        let (running, stopped) = mpsc::channel();
        let writer = thread::spawn(move || {
            let mut lines = Vec::new();
            while stopped.recv_timeout(LINE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let number = lines.len() as i32;
                let line = format!("a{} b{} c{}", number % 3, number % 7, number % 11);
                let partition = number % PARTITIONS;
                producer.send(FutureRecord::to("lines").partition(partition).payload(&line));
                lines.push(line);
            }
            lines
        });
        Self { running, writer }
    }

    /// Stops the input, and returns the results that its lines must lead to.
    fn finish(self) -> Counts {
        drop(self.running);
        let lines = self.writer.join().expect("every line is acknowledged");
        let mut expected = Counts::new();
        for word in lines.iter().flat_map(|line| line.split(' ')) {
            let counts = expected.entry(word.to_owned()).or_default();
            counts.push(counts.len() as u64 + 1);
        }
        expected
    }
}

fn counts(records: &[Record]) -> Counts {
    let mut counts = Counts::new();
    for record in records {
        let count = record.value.as_ref().unwrap().parse().unwrap();
        counts.entry(record.key.clone().unwrap()).or_default().push(count);
    }
    counts
}

fn reader(broker: &Broker, isolation: &str) -> Member {
    let builder = Member::builder(broker.address(), isolation).set("isolation.level", isolation);
    builder.set("enable.auto.commit", "false").assign("counts", 0, 0)
}

/// Waits until every word's count has passed what any transaction has written so far.
#[track_caller]
fn wait_for_progress(committed: &Member, uncommitted: &Member) {
    let highest = |reader: &Member| -> BTreeMap<_, _> {
        let words = counts(&reader.records()).into_iter();
        words.map(|(word, counts)| (word, counts.into_iter().max())).collect()
    };
    let written = highest(uncommitted);
    wait_until(
        &format!("committed counts above {written:?}"),
        || highest(committed),
        |seen| written.iter().all(|(word, count)| seen.get(word) > Some(count)),
    );
}

#[test]
fn counts_are_exact_when_an_instance_and_then_the_broker_are_killed() {
    count_through_kills(super::broker().topic("lines", PARTITIONS).topic("counts", 1).start());
}

#[test]
fn counts_are_exact_when_an_instance_and_then_a_node_of_a_cluster_are_killed() {
    let mut cluster = super::broker().topic("lines", PARTITIONS).topic("counts", 1).start_cluster();
    count_through_kills(cluster.nodes.remove(0));
}

fn count_through_kills(mut broker: Broker) {
    let committed = reader(&broker, "read_committed");
    let uncommitted = reader(&broker, "read_uncommitted");
    let (mut doomed, mut survivor) = (Instance::start(&broker), Instance::start(&broker));
    Admin::new(&broker).wait_for_stable(APPLICATION, 2);
    let input = Input::start(&broker);
    doomed.wait_for_a_new_result();
    survivor.wait_for_a_new_result();
    super::assert_control_is_refused(&broker, APPLICATION, "lines", "Kafka Streams");
    wait_for_progress(&committed, &uncommitted);

    let (word, aborted_count) = doomed.hold(&uncommitted);
    doomed.process.kill();
    wait_for_progress(&committed, &uncommitted);

    survivor.hold(&uncommitted);
    broker.kill();
    broker.restart();
    survivor.process.send_line("release");
    wait_for_progress(&committed, &uncommitted);

    let expected = input.finish();
    let total: usize = expected.values().map(Vec::len).sum();
    wait_until(&format!("{total} results"), || committed.records().len(), |seen| *seen >= total);
    assert_eq!(counts(&committed.records()), expected);

    let times_written = || {
        let written = &counts(&uncommitted.records())[&word];
        written.iter().filter(|count| **count == aborted_count).count()
    };
    wait_until("the aborted result and its repeat", times_written, |times| *times >= 2);

    survivor.process.feed("");
    assert_eq!(survivor.process.wait_for_line("closing from "), "RUNNING");
    assert!(survivor.process.wait().success());
    // A new reader gets the aborted transactions from what the broker recovered.
    let admin = Admin::new(&broker);
    wait_for("all results", || counts(&admin.read_all("counts")), expected);
}
