//! The brokers under comparison, each a process on loopback with a fresh data directory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::time::ClockId;
use nix::unistd::Pid;

use crate::wire::{self, Topics};

/// On the disk that holds the build: `/tmp` is often memory, where a sync costs nothing.
pub const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

const OUR_TIMERS: [&str; 4] = [
    "group.initial.rebalance.delay.ms=50",
    "group.consumer.heartbeat.interval.ms=250",
    "group.consumer.min.heartbeat.interval.ms=250",
    // Clattering computes a new assignment as soon as one is due.
    "group.consumer.assignment.interval.ms=0",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Clattering,
    Kafka,
    KafkaWithOurTimers,
}

impl Subject {
    pub const ALL: [Self; 3] = [Self::Clattering, Self::Kafka, Self::KafkaWithOurTimers];

    /// How much of an experiment's work is done unmeasured first, so that the JVM compiles it.
    pub fn warm_up<T: Default>(self, for_kafka: T) -> T {
        if self == Self::Clattering { T::default() } else { for_kafka }
    }

    /// The KIP-848 heartbeat interval that a small group is given.
    pub fn heartbeat_interval(self) -> Duration {
        Duration::from_millis(if self == Self::Kafka { 5000 } else { 250 })
    }

    fn command(self) -> Command {
        match self {
            Self::Clattering => clattering(),
            Self::Kafka => kafka(&[]),
            Self::KafkaWithOurTimers => kafka(&OUR_TIMERS),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Clattering => "Clattering",
            Self::Kafka => "Kafka",
            Self::KafkaWithOurTimers => "Kafka with our timers",
        })
    }
}

fn clattering() -> Command {
    let built = || Path::new(SCRATCH).with_file_name("release").join("clattering");
    let mut command = Command::new(env::var_os("CLATTERING_BIN").map_or_else(built, PathBuf::from));
    command.env_clear().args(["--listen", "127.0.0.1:0"]);
    command
}

fn kafka(settings: &[&str]) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka"));
    command.args(["broker", "--port", "0"]);
    command.args(settings.iter().flat_map(|setting| ["--set", setting]));
    command
}

/// A broker that is ready. Dropping it kills it.
pub struct Broker {
    pub subject: Subject,
    pub address: String,
    /// The process that serves. For Kafka that is the JVM, and `launcher` is the script around it.
    pid: Pid,
    launcher: Child,
    topics: BTreeMap<usize, Topics>,
}

impl Broker {
    pub fn start(subject: Subject, files: &Path) -> Result<Self> {
        fs::create_dir(files)?;
        let log_path = files.join("stderr");
        let mut command = subject.command();
        command.arg("--data-dir").arg(files.join("data"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&log_path)?);
        let mut launcher =
            command.spawn().with_context(|| format!("running {:?}", command.get_program()))?;

        let mut ready = String::new();
        BufReader::new(launcher.stdout.as_mut().expect("it is piped")).read_line(&mut ready)?;
        let log = fs::read_to_string(log_path)?;
        let address = word_after("ready bootstrap=", &ready)
            .with_context(|| format!("{subject} did not start:\n{log}"))?;
        let pid = Pid::from_raw(match subject {
            Subject::Clattering => launcher.id().try_into()?,
            _ => {
                word_after("runs as process ", &log).context("Kafka has no process id")?.parse()?
            }
        });
        let address = address.to_owned();
        Ok(Self { subject, address, pid, launcher, topics: BTreeMap::new() })
    }

    /// The CPU time of the broker's process so far: user and system, of threads living and ended.
    pub fn cpu_time(&self) -> Result<Duration> {
        // What `clock_getcpuclockid` returns on Linux. A call to it would not compile on macOS.
        let clock = ClockId::from_raw((!self.pid.as_raw() << 3 | 2) as _);
        Ok(clock.now().context("reading the broker's CPU clock")?.into())
    }

    /// Topics with this many partitions in all, which are created at the first call.
    pub async fn topics(&mut self, partitions: usize) -> Result<Topics> {
        if !self.topics.contains_key(&partitions) {
            self.topics.insert(partitions, wire::create_topics(&self.address, partitions).await?);
        }
        Ok(self.topics[&partitions].clone())
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        // A clean stop would have Kafka sync thousands of files that are about to be removed.
        if matches!(self.launcher.try_wait(), Ok(None)) {
            let _ = kill(self.pid, Signal::SIGKILL);
            let _ = self.launcher.wait();
        }
    }
}

fn word_after<'a>(marker: &str, text: &'a str) -> Option<&'a str> {
    text.split_once(marker)?.1.split_whitespace().next()
}
