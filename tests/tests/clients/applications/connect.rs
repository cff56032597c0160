//! Kafka Connect in distributed mode, with the connectors `LineSource` and `PrintSink` of
//! `tests/java`.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;

use clattering_tests::{
    Admin, Broker, Process, TIMEOUT, Tool, numbered, values, wait_for, wait_until,
};
use tempfile::TempDir;

const CLUSTER: &str = "workers";
const TOPIC: &str = "lines";
/// This is the number of the topic's partitions, and of each connector's tasks.
const PARTITIONS: i32 = 2;
const TASKS: [&str; 4] = ["sink-0", "sink-1", "source-0", "source-1"];

const SETTINGS: &str = "\
listeners=http://127.0.0.1:0
rest.advertised.host.name=127.0.0.1
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
config.storage.topic=connect-configs
config.storage.replication.factor=1
offset.storage.topic=connect-offsets
offset.storage.replication.factor=1
status.storage.topic=connect-status
status.storage.replication.factor=1
offset.flush.interval.ms=200
heartbeat.interval.ms=300
consumer.heartbeat.interval.ms=300
scheduled.rebalance.max.delay.ms=0
task.shutdown.graceful.timeout.ms=60000
";

/// The workers' settings and the source's files.
struct Files(TempDir);

impl Files {
    fn new(broker: &Broker, settings: &str) -> Self {
        let dir = TempDir::with_prefix("clattering-connect-").unwrap();
        let address = broker.address();
        let settings =
            format!("{SETTINGS}bootstrap.servers={address}\ngroup.id={CLUSTER}\n{settings}");
        fs::write(dir.path().join("worker.properties"), settings).unwrap();
        Self(dir)
    }

    fn start_worker(&self) -> Process {
        let worker = Tool::java("org.apache.kafka.connect.cli.ConnectDistributed");
        worker.arg(self.0.path().join("worker.properties")).spawn()
    }

    /// Grows each of the source's files to `count` lines, in one step.
    fn fill(&self, count: i64) {
        let draft = self.0.path().join("draft");
        for partition in 0..PARTITIONS {
            fs::write(&draft, numbered(TOPIC, partition, 0..count).join("\n")).unwrap();
            fs::rename(&draft, self.0.path().join(partition.to_string())).unwrap();
        }
    }
}

fn put(address: &str, path: &str, json: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}", json.len());
    write!(stream, "PUT {path} HTTP/1.0\r\nHost: {address}\r\n{headers}\r\n\r\n{json}")?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    Ok(response)
}

/// A worker refuses requests while it starts or rebalances, so this one is repeated.
#[track_caller]
fn create_connector(address: &str, name: &str, settings: &str) {
    let path = format!("/connectors/{name}/config");
    let json = format!(r#"{{"tasks.max": "{PARTITIONS}", {settings}}}"#);
    wait_until(
        &format!("connector {name} to be accepted"),
        || put(address, &path, &json).unwrap_or_else(|error| error.to_string()),
        |response| response.starts_with("HTTP/1.1 20"),
    );
}

fn running_tasks(worker: &Process) -> BTreeSet<String> {
    let mut running = BTreeSet::new();
    for line in worker.stdout() {
        if let Some(task) = line.strip_prefix("started ") {
            running.insert(task.to_owned());
        } else if let Some(task) = line.strip_prefix("stopped ") {
            running.remove(task);
        }
    }
    running
}

/// Waits until each task runs once, and the workers have equal shares.
#[track_caller]
fn wait_for_balance(workers: &[Process]) {
    wait_until(
        &format!("{} workers to share the tasks", workers.len()),
        || workers.iter().map(running_tasks).collect::<Vec<_>>(),
        |shares| {
            shares.iter().all(|share| share.len() == TASKS.len() / workers.len())
                && TASKS.iter().all(|task| shares.iter().any(|share| share.contains(*task)))
        },
    );
}

/// Checks that the topic holds each file's `count` lines, and that the sink got each one once.
#[track_caller]
fn expect_delivery(admin: &Admin, workers: &[Process], count: i64) {
    let mut lines: Vec<_> =
        (0..PARTITIONS).flat_map(|partition| numbered(TOPIC, partition, 0..count)).collect();
    let copied = |records: &Vec<_>| records.len() >= lines.len();
    let records = wait_until("the source's records", || admin.read_all(TOPIC), copied);
    assert_eq!(values(&records), lines);

    // Transaction markers take offsets too, so `count` is not the offset to wait for.
    wait_until(
        "the sink to commit past every record",
        || admin.committed("connect-sink", TOPIC),
        |next| records.iter().all(|record| next[record.partition as usize] > Some(record.offset)),
    );
    let received = || {
        let output = workers.iter().flat_map(Process::stdout);
        let mut received: Vec<_> =
            output.filter_map(|line| line.strip_prefix("received ").map(str::to_owned)).collect();
        received.sort();
        received
    };
    lines.sort();
    wait_for("the sink's records", received, lines);
}

fn move_data_rebalance_and_resume(settings: &str) {
    let mut broker = super::broker().topic(TOPIC, PARTITIONS).start();
    let admin = Admin::new(&broker);
    let files = Files::new(&broker, settings);
    files.fill(10);

    let mut workers = vec![files.start_worker(), files.start_worker()];
    let cluster = admin.wait_for_stable(CLUSTER, 2);
    assert_eq!(cluster.protocol_type, "connect");
    // A worker's client id names its REST address. One of the two workers must forward its request
    // to the leader.
    let rest = |index: usize| cluster.members[index].client_id.strip_prefix("connect-").unwrap();
    let directory = files.0.path();
    let source = format!(
        r#""connector.class": "LineSource", "topic": "{TOPIC}", "directory": {directory:?}"#
    );
    create_connector(rest(0), "source", &source);
    let sink = format!(r#""connector.class": "PrintSink", "topics": "{TOPIC}""#);
    create_connector(rest(1), "sink", &sink);
    wait_for_balance(&workers);
    expect_delivery(&admin, &workers, 10);
    super::assert_control_is_refused(&broker, CLUSTER, TOPIC, "Kafka Connect");

    workers[0].terminate();
    files.fill(20);
    wait_for_balance(&workers[1..]);
    expect_delivery(&admin, &workers, 20);

    workers[1].terminate();
    drop(admin);
    broker.stop();
    files.fill(30);
    broker.restart();
    workers.extend([files.start_worker(), files.start_worker()]);
    wait_for_balance(&workers[2..]);
    expect_delivery(&Admin::new(&broker), &workers, 30);
}

#[test]
fn workers_move_data_rebalance_and_resume_from_their_stored_state() {
    move_data_rebalance_and_resume("");
}

/// Under KIP-618 the source's tasks and the leader write in transactions.
#[test]
fn workers_with_exactly_once_sources_move_data_rebalance_and_resume() {
    move_data_rebalance_and_resume("exactly.once.source.support=enabled");
}
