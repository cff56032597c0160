//! Kafka's own configuration: the variables of its images, and its `server.properties`.
//!
//! The files in `tests/environments` are moved to free ports on loopback. `scripts/image` runs
//! them as they are.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use clattering_tests::{
    Cli, GroupMember, Member, Process, Producer, TIMEOUT, clattering, free_address, peer,
};
use rdkafka::consumer::Consumer;
use tempfile::TempDir;

const PORTS: [&str; 4] = [":9092", ":9094", ":19092", ":29092"];

fn relocated(file: &str) -> String {
    let path = format!("{}/environments/{file}", env!("CARGO_MANIFEST_DIR"));
    let mut text = fs::read_to_string(path).unwrap().replace("/tmp/", "");
    for host in ["//kafka:", "//0.0.0.0:", "//:"] {
        text = text.replace(host, "//127.0.0.1:");
    }
    let free = PORTS.map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    for (port, free) in PORTS.iter().zip(&free) {
        text = text.replace(port, &format!(":{}", free.local_addr().unwrap().port()));
    }
    text
}

fn serve(dir: &TempDir, variables: &str) -> Command {
    let mut command = clattering();
    command.current_dir(dir).env_clear().args(["--kafka-env", "--http", "off"]);
    command.envs(variables.lines().map(|line| line.split_once('=').unwrap()));
    command
}

/// Produces and consumes through each client listener that `text` advertises. Returns the number of
/// listeners and the cluster id.
fn use_each_listener(text: &str) -> (usize, String) {
    let line = text.lines().find(|line| line.to_lowercase().contains("advertised")).unwrap();
    let listeners = line.split(',').filter(|listener| !listener.contains("CONTROLLER"));
    let addresses: Vec<_> = listeners.map(|it| it.split_once("://").unwrap().1.trim()).collect();
    let mut cluster_id = None;
    for (index, address) in addresses.iter().enumerate() {
        let topic = format!("t{index}");
        Producer::at(address, &[]).fill(&topic, 0, 0..3);
        let member = Member::builder(address, &topic).subscribe(&[&topic]);
        member.wait_for_records(3);
        let metadata = member.consumer().fetch_metadata(None, TIMEOUT).unwrap();
        let told = metadata.brokers().iter().map(|it| format!("{}:{}", it.host(), it.port()));
        assert_eq!(Vec::from_iter(told), [*address]);
        cluster_id = member.consumer().client().fetch_cluster_id(TIMEOUT);
    }
    (addresses.len(), cluster_id.unwrap())
}

#[test]
fn each_images_variables_start_it_and_clients_work_through_each_listener() {
    let cases = [
        ("apache-one-listener", 1, "process.roles"),
        ("apache-two-listeners", 2, "KAFKA_HEAP_OPTS"),
        ("confluent-kraft", 2, "KAFKA_JMX_PORT"),
        ("confluent-zookeeper", 2, "zookeeper.connect"),
        ("bitnami-kraft", 2, "process.roles"),
        ("bitnami-zookeeper", 1, "zookeeper.connect"),
        ("apache-trailing-comma", 2, "process.roles"),
        ("wurstmeister-high-id", 1, "KAFKA_JMX_OPTS"),
        ("bitnami-unwritten-jaas-file", 1, "zookeeper.connect"),
    ];
    for (name, listeners, ignored) in cases {
        let (dir, text) = (TempDir::new().unwrap(), relocated(&format!("{name}.env")));
        let mut broker = Process::spawn(name, &mut serve(&dir, &text));
        broker.wait_for_line("ready ");
        let (used, cluster_id) = use_each_listener(&text);
        assert_eq!(used, listeners, "{name}");
        assert_eq!(text.contains("CLUSTER_ID="), text.contains(&cluster_id), "{name}");
        assert!(broker.terminate().success());
        assert_eq!(broker.stderr().join("\n").matches(ignored).count(), 1, "{name}");
    }
}

#[test]
fn kafkas_stock_file_starts_it_however_it_was_saved() {
    for (old, new) in [("\n", "\n"), ("\n", "\r\n"), ("=", " = "), ("\n", " \t\n")] {
        let (dir, text) =
            (TempDir::new().unwrap(), relocated("server.properties").replace(old, new));
        fs::write(dir.path().join("file"), &text).unwrap();
        let broker = Process::spawn("the broker", serve(&dir, "").args(["--config", "file"]));
        broker.wait_for_line("ready ");
        assert_eq!(use_each_listener(&text).0, 1);
        assert!(dir.path().join("kraft-combined-logs/t0-0").is_dir(), "{new:?}");
    }
}

#[test]
fn a_security_variable_that_cannot_be_honoured_stops_the_start_and_its_value_is_not_shown() {
    let variables = [
        "KAFKA_CFG_PRINCIPAL_BUILDER_CLASS=hunter2",
        "KAFKA_SSL_CLIENT_AUTHENTICATION=hunter2",
        "KAFKA_LISTENER_NAME_A_PLAIN_SASL_SERVER_CALLBACK_HANDLER_CLASS=hunter2",
    ];
    for variable in variables {
        let dir = TempDir::new().unwrap();
        let mut command = serve(&dir, variable);
        let mut broker = Process::spawn("the broker", command.args(["--listen", "127.0.0.1:0"]));
        assert_eq!(broker.wait().code(), Some(1), "{variable}");
        let said = broker.stderr().join("\n");
        assert!(said.contains("about security") && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn the_variables_are_read_only_when_asked() {
    let mut command = clattering();
    command.args(["--ephemeral", "--listen", "127.0.0.1:0", "--http", "off"]);
    let mut broker = Process::spawn("the broker", command.env("KAFKA_NUM_PARTITIONS", "many"));
    broker.wait_for_line("ready ");
    assert!(broker.terminate().success());
}

#[test]
fn three_voters_form_one_cluster() {
    let (voters, addresses) = ([1, 2, 3].map(peer), [(); 3].map(|()| free_address()));
    let dirs = [(); 3].map(|()| TempDir::new().unwrap());
    let nodes = [0, 1, 2].map(|index| {
        let (id, controller) = voters[index].split_once('@').unwrap();
        let (address, voters) = (&addresses[index], voters.join(","));
        let variables = format!(
            "CLUSTER_ID=Q2xhdHRlcmluZ0FwYWNoZQ\nKAFKA_NODE_ID={id}\n\
             KAFKA_PROCESS_ROLES=broker,controller\nKAFKA_CONTROLLER_QUORUM_VOTERS={voters}\n\
             KAFKA_LISTENERS=PLAINTEXT://{address},CONTROLLER://{controller}\n\
             KAFKA_CLUSTER_SECRET=hunter2"
        );
        Process::spawn("a node", &mut serve(&dirs[index], &variables))
    });
    nodes.iter().for_each(|node| _ = node.wait_for_line("ready "));
    Producer::at(&addresses[0], &[]).fill("t", 0, 0..3);
    let member = Member::builder(&addresses[2], "g").subscribe(&["t"]);
    let brokers = || member.consumer().fetch_metadata(None, TIMEOUT).unwrap().brokers().len();
    clattering_tests::wait_for("the brokers in Metadata", brokers, 3);
    member.wait_for_records(3);
    assert!(!nodes[0].stderr().join("\n").contains("voters"));
}

#[test]
fn variables_of_a_cluster_that_cannot_be_formed_stop_the_start() {
    let variables = "KAFKA_NODE_ID=2\nKAFKA_PROCESS_ROLES=broker\n\
        KAFKA_LISTENERS=SASL_PLAINTEXT://127.0.0.1:0\nKAFKA_SASL_ENABLED_MECHANISMS=PLAIN\n\
        KAFKA_OPTS=-Djava.security.auth.login.config=missing.conf";
    let dir = TempDir::new().unwrap();
    let mut command = serve(&dir, variables);
    let mut broker = Process::spawn("the broker", command.args(["--listen", "127.0.0.1:0"]));
    assert_eq!(broker.wait().code(), Some(1));
    assert!(broker.stderr().join("\n").contains("CLATTERING_PEERS"));
}

#[test]
fn wurstmeisters_variable_creates_topics_with_their_cleanup_policy() {
    let (dir, address) = (TempDir::new().unwrap(), free_address());
    for _start in 0..2 {
        let mut command = serve(&dir, "KAFKA_CREATE_TOPICS=a:2:3, b:1:1:compact,c");
        let mut broker = Process::spawn("the broker", command.args(["--listen", &address]));
        broker.wait_for_line("ready ");
        let cli = Cli(address.clone());
        cli.feed("produce a --partition 1", "v");
        cli.feed("produce c", "v");
        assert!(cli.run("topics describe b").concat().contains("compact"));
        assert!(broker.terminate().success());
    }
}
