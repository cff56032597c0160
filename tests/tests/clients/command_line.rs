//! Flags, start-up failures and signals.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use clattering_tests::{Process, clattering};
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::metadata::Metadata;
use rustix::process::Signal;
use tempfile::TempDir;

fn serve(dir: &TempDir, args: &[&str]) -> Command {
    let mut command = clattering();
    command.current_dir(dir).env("TMPDIR", dir.path()).env("CLATTERING_LISTEN", "127.0.0.1:0");
    command.env("CLATTERING_HTTP", "off").args(args);
    command
}

fn start(command: &mut Command) -> (Process, String) {
    let process = Process::spawn("the broker", command);
    let address = process.wait_for_line("ready bootstrap=");
    (process, address)
}

/// Returns the one line that a failed start prints.
fn refusal(command: &mut Command) -> String {
    let mut process = Process::spawn("the broker", command);
    assert_eq!(process.wait().code(), Some(1));
    assert_eq!((process.stdout().len(), process.stderr().len()), (0, 1));
    process.stderr().remove(0)
}

fn metadata(address: &str) -> Metadata {
    let client: BaseConsumer =
        ClientConfig::new().set("bootstrap.servers", address).create().unwrap();
    client.fetch_metadata(None, clattering_tests::TIMEOUT).unwrap()
}

fn topics(address: &str) -> Vec<(String, usize)> {
    let metadata = metadata(address);
    metadata.topics().iter().map(|topic| (topic.name().into(), topic.partitions().len())).collect()
}

fn entries(dir: &TempDir) -> Vec<String> {
    let names = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).collect()
}

#[test]
fn either_signal_stops_it_cleanly_and_the_ready_line_is_its_only_output() {
    let dir = TempDir::new().unwrap();
    for (args, signal) in [(&[][..], Signal::INT), (&["serve"][..], Signal::TERM)] {
        let (mut process, address) = start(&mut serve(&dir, args));
        let _idle_client = TcpStream::connect(&address).unwrap();
        assert!(process.end_with(signal).success());
        assert_eq!(process.stdout(), [format!("ready bootstrap={address}")]);
        assert_eq!(entries(&dir), ["clattering-data"]);
    }
}

#[test]
fn an_ephemeral_broker_leaves_nothing_behind() {
    let dir = TempDir::new().unwrap();
    let (mut process, _) = start(&mut serve(&dir, &["--ephemeral", "--topic", "t"]));
    assert_eq!(entries(&dir).len(), 1);
    assert!(process.terminate().success());
    assert!(entries(&dir).is_empty());
}

#[test]
fn a_taken_port_is_named_and_no_data_directory_is_made() {
    let dir = TempDir::new().unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let line = refusal(&mut serve(&dir, &["--listen", &address]));
    assert!(
        line.starts_with(&format!("error: cannot listen on {address}: Address already in use"))
    );
    assert!(entries(&dir).is_empty());
}

#[test]
fn a_data_directory_serves_one_process() {
    let dir = TempDir::new().unwrap();
    let _first = start(&mut serve(&dir, &["--data-dir", "shared"]));
    assert_eq!(
        refusal(&mut serve(&dir, &["--data-dir", "shared"])),
        r#"error: the data directory "shared" is in use by another process"#
    );
}

#[test]
fn each_mistake_gets_one_line_that_names_it() {
    let dir = TempDir::new().unwrap();
    let cases = [
        (["--set", "num.partiton=3"], r#""num.partiton"; the nearest is num.partitions"#),
        (["--set", "num.partitions=many"], "num.partitions"),
        (
            ["--set", "principal.builder.class=Mine"],
            r#""principal.builder.class" is about security"#,
        ),
        (["--set", "listeners=SSL://127.0.0.1:0"], "needs ssl.keystore.location"),
        (["--set", "hunter2"], "error: --set: expected KEY=VALUE"),
        (["--user", "hunter2"], "error: --user: line 1 is not NAME:PASSWORD"),
        (["--config", "missing"], r#"cannot read "missing": No such file"#),
        (["--topic", "a/b\n"], r#"cannot create the topic "a/b": Topic name is invalid"#),
        (["--advertise", "0.0.0.0:9092"], "no client can connect to 0.0.0.0:9092"),
    ];
    for (args, expected) in cases {
        let line = refusal(&mut serve(&dir, &args));
        assert!(line.contains(expected), "{args:?} gave {line:?}");
    }
}

#[test]
fn a_setting_without_effect_is_named_once() {
    let dir = TempDir::new().unwrap();
    let args = ["--set", "num.io.threads=4", "--set", "num.io.threads=8"];
    let (mut process, _) = start(&mut serve(&dir, &args));
    process.terminate();
    assert_eq!(process.stderr().join("\n").matches("num.io.threads").count(), 1);
}

#[test]
fn a_config_file_gives_the_same_result_however_it_was_saved() {
    let dir = TempDir::new().unwrap();
    let files = [
        "num.partitions=3\nlog.dirs=kept\n",
        "\u{feff}num.partitions=3\r\n\r\n# note\r\nlog.dirs=kept",
        "  Num.Partitions = 3  \nlog.dirs : kept\t\n",
    ];
    for (index, text) in files.into_iter().enumerate() {
        fs::write(dir.path().join("server.properties"), text).unwrap();
        let topic = format!("t{index}");
        let args = ["--config", "server.properties", "--topic", &topic];
        let (_process, address) = start(&mut serve(&dir, &args));
        let expected: Vec<_> = (0..=index).map(|index| (format!("t{index}"), 3)).collect();
        assert_eq!(topics(&address), expected, "{text:?}");
    }
}

#[test]
fn flags_override_variables_which_override_the_config_file() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("file"), "num.partitions=2\nlog.dirs=from-file").unwrap();
    let mut command = serve(&dir, &["--config", "file", "--data-dir", "from-flag"]);
    command.env("CLATTERING_DATA_DIR", "from-variable").env("CLATTERING_TOPIC", "a,b:1");
    let (_process, address) = start(command.env("CLATTERING_SET", "node.id=7;num.partitions=4"));
    assert_eq!(topics(&address), [("a".into(), 4), ("b".into(), 1)]);
    assert_eq!(metadata(&address).brokers()[0].id(), 7);
    assert!(dir.path().join("from-flag").is_dir() && entries(&dir).len() == 2);
}

#[test]
fn clients_are_told_the_advertised_address() {
    let dir = TempDir::new().unwrap();
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = elsewhere.local_addr().unwrap().port();
    let (_process, address) =
        start(&mut serve(&dir, &["--advertise", &format!("localhost:{port}")]));
    let metadata = metadata(&address);
    let broker = &metadata.brokers()[0];
    assert_eq!((broker.host(), broker.port()), ("localhost", port.into()));
}

#[test]
fn localhost_means_each_loopback_that_the_machine_has() {
    let dir = TempDir::new().unwrap();
    let (_process, address) = start(&mut serve(&dir, &["--listen", "localhost:0"]));
    let port = address.strip_prefix("127.0.0.1:").unwrap();
    assert_eq!(metadata(&address).brokers()[0].host(), "localhost");
    let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();
    assert_eq!(TcpStream::connect(format!("[::1]:{port}")).is_ok(), has_ipv6);
}

#[test]
fn a_flag_for_the_storage_overrules_a_variable_and_two_flags_are_refused() {
    let dir = TempDir::new().unwrap();
    let (mut process, _) = start(serve(&dir, &["--ephemeral"]).env("CLATTERING_DATA_DIR", "d"));
    assert!(process.terminate().success() && entries(&dir).is_empty());
    start(serve(&dir, &["serve", "--data-dir", "d"]).env("CLATTERING_EPHEMERAL", "yes"));
    assert_eq!(entries(&dir), ["d"]);
    assert!(refusal(&mut serve(&dir, &["--ephemeral", "--data-dir", "d"])).contains("--data-dir"));
}

#[test]
fn empty_variables_and_empty_list_items_are_left_out() {
    let dir = TempDir::new().unwrap();
    let mut command = serve(&dir, &["serve", "--topic", "a, ", "--set", "num.partitions=2;"]);
    let unset = ["ADVERTISE", "CONFIG", "DATA_DIR", "EPHEMERAL", "LOG"];
    let (_process, address) = start(command.envs(unset.map(|it| (format!("CLATTERING_{it}"), ""))));
    assert_eq!(topics(&address), [("a".into(), 2)]);
}
