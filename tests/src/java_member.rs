//! A Java consumer, run by `tests/java/Members.java`.
//!
//! All tests share one JVM, which exits when the test program closes its standard input. A member
//! has Java's default settings, except that it makes the changes that [`crate::Member`] makes and
//! never creates a topic. Its records carry no keys or headers.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::thread;

use rdkafka::message::Timestamp;

use crate::group_member::History;
use crate::{Callback, GroupMember, Partitions, Process, Record, Settings, Tool, wait_until};

static JVM: LazyLock<Mutex<Jvm>> = LazyLock::new(|| {
    Mutex::new(Jvm { process: Tool::java("Members").spawn(), unread: HashMap::new() })
});
static NEXT_NAME: AtomicUsize = AtomicUsize::new(0);

struct Jvm {
    process: Process,
    /// The events that each member has not read yet.
    unread: HashMap<String, Vec<String>>,
}

impl Jvm {
    fn take_events(&mut self, name: &str) -> Vec<String> {
        for line in self.process.take_stdout() {
            let (member, event) = line.split_once(' ').expect("a line has a name and an event");
            self.unread.entry(member.to_owned()).or_default().push(event.to_owned());
        }
        self.unread.remove(name).unwrap_or_default()
    }
}

pub struct JavaMember {
    name: String,
    history: Mutex<History>,
    unanswered: AtomicUsize,
    closed: bool,
}

impl JavaMember {
    pub fn join(address: &str, group: &str, settings: Settings, topics: &[&str]) -> Self {
        let member = Self {
            name: format!("member-{}", NEXT_NAME.fetch_add(1, Ordering::Relaxed)),
            history: Mutex::default(),
            unanswered: AtomicUsize::new(0),
            closed: false,
        };
        member.order(&start_command(address, group, settings));
        assert_eq!(member.error_messages(), [""; 0], "the consumer's settings are valid");
        member.subscribe(topics);
        member
    }

    /// Joins from a JVM of its own, which the test can kill, and waits until it owns partitions.
    pub fn spawn(address: &str, group: &str, settings: Settings, topic: &str) -> Process {
        let mut process = Tool::java("Members").spawn();
        process.send_line(&format!("only {}", start_command(address, group, settings)));
        process.send_line(&format!("only subscribe {topic}"));
        process.wait_for_line(&format!("only assigned {topic}:"));
        process
    }

    fn send(&self, command: &str) {
        self.unanswered.fetch_add(1, Ordering::Relaxed);
        JVM.lock().unwrap().process.send_line(&format!("{} {command}", self.name));
    }

    #[track_caller]
    fn order(&self, command: &str) {
        self.send(command);
        let unanswered = || {
            drop(self.history());
            self.unanswered.load(Ordering::Relaxed)
        };
        wait_until(&format!("a Java member to {command}"), unanswered, |count| *count == 0);
    }

    fn note(&self, history: &mut History, event: &str) {
        let (kind, details) = event.split_once(' ').unwrap_or((event, ""));
        match kind {
            "assigned" => history.note(Callback::Assigned(parse_partitions(details))),
            "revoked" => history.note(Callback::Revoked(parse_partitions(details))),
            "lost" => history.note(Callback::Lost(parse_partitions(details))),
            "record" => history.records.push(parse_record(details)),
            "heartbeats" => history.heartbeats = details.parse().expect("it is a count"),
            "error" => history.error_messages.push(details.to_owned()),
            "done" => _ = self.unanswered.fetch_sub(1, Ordering::Relaxed),
            _ => panic!("unknown event {event:?}"),
        }
    }
}

impl GroupMember for JavaMember {
    fn history(&self) -> MutexGuard<'_, History> {
        let mut history = self.history.lock().unwrap();
        let events = JVM.lock().unwrap().take_events(&self.name);
        events.iter().for_each(|event| self.note(&mut history, event));
        history
    }

    fn subscribe(&self, topics: &[&str]) {
        self.order(&format!("subscribe {}", topics.join(" ")));
    }

    fn subscribe_matching(&self, regex: &str) {
        self.order(&format!("match {regex}"));
    }

    fn stall(&self) {
        self.order("stall");
    }

    fn poll_again(&self) {
        self.order("resume");
    }

    fn close(&mut self) {
        if !std::mem::replace(&mut self.closed, true) {
            self.order("close");
        }
    }
}

impl Drop for JavaMember {
    fn drop(&mut self) {
        if thread::panicking() {
            self.history().show();
            JVM.lock().unwrap().process.show_stderr();
            // Closing waits on the broker, which a failed test may have left dead.
            self.send("close");
        } else {
            self.close();
        }
    }
}

fn start_command(address: &str, group: &str, settings: Settings) -> String {
    let mut all = vec![
        ("bootstrap.servers", address),
        ("group.id", group),
        ("reconnect.backoff.max.ms", "200"),
        ("fetch.max.wait.ms", "100"),
        ("auto.offset.reset", "earliest"),
        ("allow.auto.create.topics", "false"),
    ];
    // Under KIP-848 the broker sets the interval, and the client refuses to have one.
    if !settings.contains(&("group.protocol", "consumer")) {
        all.push(("heartbeat.interval.ms", "100"));
    }
    let pairs = all.iter().chain(settings).map(|(key, value)| format!("{key}={value}"));
    format!("start {}", Vec::from_iter(pairs).join(" "))
}

fn parse_partitions(list: &str) -> Partitions {
    let parse = |item: &str| {
        let (topic, partition) = item.split_once(':').expect("it is TOPIC:PARTITION");
        (topic.to_owned(), partition.parse().expect("it is a partition"))
    };
    list.split_whitespace().map(parse).collect()
}

fn parse_record(details: &str) -> Record {
    let [topic, partition, offset, timestamp, value] = Vec::from_iter(details.splitn(5, ' '))[..]
    else {
        panic!("{details:?} is not a record");
    };
    Record {
        topic: topic.to_owned(),
        partition: partition.parse().expect("it is a partition"),
        offset: offset.parse().expect("it is an offset"),
        timestamp: Timestamp::CreateTime(timestamp.parse().expect("it is a timestamp")),
        key: None,
        value: Some(value.to_owned()),
        headers: Vec::new(),
    }
}
