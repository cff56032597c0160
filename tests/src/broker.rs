//! Runs the binary as a test's own broker on a free port. The test can stop, kill and restart it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use rdkafka::ClientConfig;
use tempfile::TempDir;

use crate::{Cli, Http, Process, Settings, binary};

#[derive(Clone, Default)]
pub struct BrokerBuilder {
    args: Vec<String>,
    durable: bool,
    launcher: Vec<String>,
}

impl BrokerBuilder {
    pub fn topic(mut self, name: &str, partitions: i32) -> Self {
        self.args.extend(["--topic".to_owned(), format!("{name}:{partitions}")]);
        self
    }

    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.args.extend(["--set".to_owned(), format!("{key}={value}")]);
        self
    }

    pub fn arg(mut self, arg: &str) -> Self {
        self.args.push(arg.to_owned());
        self
    }

    /// Gives the broker a data directory that outlives its process, in place of `--ephemeral`.
    pub fn durable(mut self) -> Self {
        self.durable = true;
        self
    }

    /// Makes the broker a node of a cluster, in place of any earlier one. Each of `peers` is
    /// `ID@HOST:PORT`.
    pub fn node(mut self, id: i32, peers: &[String]) -> Self {
        self.args.retain(|arg| !arg.starts_with("--node-id=") && !arg.starts_with("--peers="));
        self.arg(&format!("--node-id={id}")).arg(&format!("--peers={}", peers.join(","))).durable()
    }

    /// Starts the binary through another command that executes it, such as `prlimit`.
    pub fn through(mut self, launcher: &[&str]) -> Self {
        self.launcher = launcher.iter().map(|word| word.to_string()).collect();
        self
    }

    pub fn start(self) -> Broker {
        self.start_in(temp_dir())
    }

    pub fn start_in(self, dir: TempDir) -> Broker {
        let mut broker = self.spawn_in("127.0.0.1:0", dir);
        broker.await_ready();
        broker
    }

    /// Starts the broker, and does not wait until it is ready.
    pub fn spawn(self, listen: &str) -> Broker {
        self.spawn_in(listen, temp_dir())
    }

    pub fn spawn_in(self, listen: &str, dir: TempDir) -> Broker {
        let process = self.launch(listen, dir.path());
        Broker { process, earlier_runs: Vec::new(), address: listen.into(), options: self, dir }
    }

    fn launch(&self, listen: &str, dir: &Path) -> Process {
        let mut command = binary::command_through(&self.launcher);
        command.args(["--listen", listen, "--http", "127.0.0.1:0"]).args(&self.args);
        // Retention is put off, because it would delete records with old timestamps during a slow
        // test.
        if !self.args.iter().any(|arg| arg.starts_with("log.initial.task.delay.ms=")) {
            command.args(["--set", "log.initial.task.delay.ms=86400000"]);
        }
        if self.durable {
            command.arg("--data-dir").arg(dir);
        } else {
            // A killed broker cannot remove its temporary files, so they go in a directory that the
            // test removes.
            command.arg("--ephemeral").env("TMPDIR", dir);
        }
        Process::spawn("the broker", &mut command)
    }
}

/// A broker that is ready. Create it before its clients, so that they close while it still runs.
pub struct Broker {
    process: Process,
    earlier_runs: Vec<Process>,
    address: String,
    options: BrokerBuilder,
    dir: TempDir,
}

impl Broker {
    pub fn builder() -> BrokerBuilder {
        BrokerBuilder::default()
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    pub fn data_dir(&self) -> &Path {
        self.dir.path()
    }

    /// Returns the items of a node's `--peers`.
    pub fn peers(&self) -> Vec<String> {
        let lists = self.options.args.iter().filter_map(|arg| arg.strip_prefix("--peers="));
        lists.flat_map(|list| list.split(',')).map(String::from).collect()
    }

    pub fn cli(&self) -> Cli {
        Cli(self.address.clone())
    }

    pub fn http(&self) -> Http {
        let ready = self.process.wait_for_line("ready ");
        let address = ready.split(' ').find_map(|pair| pair.strip_prefix("http="));
        Http(address.expect("the ready line names it").to_owned())
    }

    /// Returns the log lines of every run so far.
    pub fn log(&self) -> Vec<String> {
        self.earlier_runs.iter().chain([&self.process]).flat_map(Process::stderr).collect()
    }

    /// Sends SIGKILL.
    #[track_caller]
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Sends SIGTERM and expects a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        let status = self.process.terminate();
        assert!(status.success(), "the broker's clean stop ended with {status}");
    }

    /// Starts a stopped or killed broker again, with the same port, options and data.
    pub fn restart(&mut self) {
        self.respawn();
        self.await_ready();
    }

    /// Works like [`restart`](Self::restart), but does not wait until the broker is ready.
    pub fn respawn(&mut self) {
        let process = self.options.launch(&self.address, self.dir.path());
        self.earlier_runs.push(std::mem::replace(&mut self.process, process));
    }

    #[track_caller]
    pub fn await_ready(&mut self) {
        let ready = self.process.wait_for_line("ready bootstrap=");
        self.address = ready.split(' ').next().expect("split yields an item").to_owned();
    }

    /// Waits for a start that must fail, and gives its message.
    #[track_caller]
    pub fn refusal(&mut self) -> String {
        assert_eq!(self.process.wait().code(), Some(1));
        self.process.stderr().pop().unwrap_or_default()
    }

    /// Changes the options of the broker's next start.
    pub fn reconfigure(&mut self, change: impl FnOnce(BrokerBuilder) -> BrokerBuilder) {
        self.options = change(self.options.clone());
    }

    /// Gives a broker that is down an empty data directory.
    pub fn wipe(&mut self) {
        self.dir = temp_dir();
    }

    /// Starts another broker on a copy of this stopped broker's data. No earlier client knows its
    /// port, so no retry can hide a loss.
    pub fn start_copy(&self) -> Broker {
        let dir = temp_dir();
        let copied =
            Command::new("cp").arg("-R").arg(self.dir.path().join(".")).arg(dir.path()).status();
        assert!(copied.expect("cp runs").success(), "could not copy the data directory");
        self.options.clone().start_in(dir)
    }

    /// Returns the segment files of one partition of a durable broker, oldest first.
    pub fn segments(&self, topic: &str, partition: i32) -> Vec<PathBuf> {
        let dir = self.dir.path().join(format!("{topic}-{partition}"));
        let entries = fs::read_dir(&dir).unwrap_or_else(|error| panic!("{dir:?}: {error}"));
        let mut segments: Vec<_> = entries
            .map(|entry| entry.expect("the directory can be read").path())
            .filter(|path| path.extension().is_some_and(|extension| extension == "log"))
            .collect();
        segments.sort();
        segments
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        // A task that panics only closes a connection, and a client's retry would hide that.
        if !thread::panicking() {
            let log = self.log();
            assert!(!log.iter().any(|line| line.contains("panicked at")), "the broker panicked");
        }
    }
}

/// Starts from librdkafka's defaults, shortens the reconnect delay, and then applies `settings`.
pub(crate) fn client_config(address: &str, settings: Settings) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", address).set("reconnect.backoff.max.ms", "200");
    for (key, value) in settings {
        config.set(*key, *value);
    }
    config
}

fn temp_dir() -> TempDir {
    TempDir::with_prefix("clattering-test-").expect("a temporary directory can be created")
}
