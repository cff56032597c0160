//! The brokers under comparison, each a process on loopback with a fresh data directory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::time::ClockId;
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::admin::{self, Topics};

/// The data goes on the disk that holds the build, because `/tmp` is often in memory, where a sync
/// costs nothing.
pub const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

pub const KAFKA_TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka");

const OUR_TIMERS: [&str; 4] = [
    "group.initial.rebalance.delay.ms=120",
    "group.consumer.heartbeat.interval.ms=250",
    "group.consumer.min.heartbeat.interval.ms=250",
    // Clattering computes a new assignment as soon as one is due.
    "group.consumer.assignment.interval.ms=0",
];

/// This setting removes a deleted topic's files before the next sample.
const PROMPT_DELETION: &str = "log.segment.delete.delay.ms=500";

/// The subjects run in this order, because the latency experiment takes its rate from Kafka's run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Kafka,
    KafkaSynced,
    KafkaWithOurTimers,
    /// This subject is no broker. It does only the copying that every broker must do.
    BareCopy,
    /// This subject is no broker. It only answers frames.
    BareServer,
    /// This subject is no broker. It only appends to a file, and syncs it.
    BareSync,
    Clattering,
    /// This subject is Clattering without syncs, which gives it Kafka's durability.
    Unsynced,
}

impl Subject {
    pub fn is_kafka(self) -> bool {
        self < Self::BareCopy
    }

    /// Returns how much of an experiment's work is done unmeasured first, so that the JVM compiles
    /// it.
    pub fn warm_up<T: Default>(self, for_kafka: T) -> T {
        if self.is_kafka() { for_kafka } else { T::default() }
    }

    /// Returns the KIP-848 heartbeat interval that a small group is given.
    pub fn heartbeat_interval(self) -> Duration {
        Duration::from_millis(if self == Self::Kafka { 5000 } else { 250 })
    }

    fn command(self) -> Result<Command> {
        let (mut command, settings) = match self {
            Self::Kafka => (kafka(), &[][..]),
            Self::KafkaSynced => (kafka(), &["log.flush.interval.messages=1"][..]),
            Self::KafkaWithOurTimers => (kafka(), &OUR_TIMERS[..]),
            Self::BareCopy | Self::BareSync => bail!("{self} has no process"),
            Self::BareServer => (Command::new(env::current_exe()?), &[][..]),
            Self::Clattering => (clattering(), &[][..]),
            Self::Unsynced => (clattering(), &["log.flush.on.ack=false"][..]),
        };
        command.args(settings.iter().flat_map(|setting| ["--set", setting]));
        Ok(command)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Kafka => "Kafka",
            Self::KafkaSynced => "Kafka, synced",
            Self::KafkaWithOurTimers => "Kafka, our timers",
            Self::BareCopy => "Bare copy",
            Self::BareServer => "Bare server",
            Self::BareSync => "Bare write and sync",
            Self::Clattering => "Clattering",
            Self::Unsynced => "Clattering, unsynced",
        })
    }
}

/// Returns a command that runs the binary under test, with an empty environment.
pub fn binary() -> Command {
    let built = || Path::new(SCRATCH).with_file_name("dist").join("clattering");
    let mut command = Command::new(env::var_os("CLATTERING_BIN").map_or_else(built, PathBuf::from));
    command.env_clear();
    command
}

fn clattering() -> Command {
    let mut command = binary();
    command.args(["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]);
    command
}

fn kafka() -> Command {
    let mut command = Command::new(KAFKA_TOOLS);
    command.args(["broker", "--port", "0", "--set", PROMPT_DELETION]);
    command
}

/// A broker that is ready. Dropping it kills it.
pub struct Broker {
    pub subject: Subject,
    pub address: String,
    /// Kafka has none.
    pub http_address: Option<String>,
    /// The process that serves. For Kafka that is the JVM, and `launcher` is the script around it.
    pid: Pid,
    launcher: Child,
    data: PathBuf,
    topics: BTreeMap<usize, Topics>,
    /// The time at which the serving process was started.
    pub started: Instant,
    own_files: Option<TempDir>,
}

impl Broker {
    /// Starts a broker whose files are removed when it is dropped.
    pub fn fresh(subject: Subject) -> Result<Self> {
        Self::on_own(subject, TempDir::with_prefix_in("broker-", SCRATCH)?)
    }

    fn on_own(subject: Subject, files: TempDir) -> Result<Self> {
        let mut broker = Self::start(subject, files.path())?;
        broker.own_files = Some(files);
        Ok(broker)
    }

    /// Kills a [`fresh`](Self::fresh) broker, and starts another on its files.
    pub fn kill_and_restart(mut self) -> Result<Self> {
        let (subject, files) =
            (self.subject, self.own_files.take().context("its files are not its own")?);
        drop(self);
        Self::on_own(subject, files)
    }

    pub fn start(subject: Subject, files: &Path) -> Result<Self> {
        Self::start_with(subject, files, &[])
    }

    pub fn start_with(subject: Subject, files: &Path, flags: &[String]) -> Result<Self> {
        fs::create_dir_all(files)?;
        let log_path = files.join("stderr");
        let mut command = subject.command()?;
        let data = files.join("data");
        command.arg("--data-dir").arg(&data).args(flags);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&log_path)?);
        let launched = Instant::now();
        let mut launcher =
            command.spawn().with_context(|| format!("running {:?}", command.get_program()))?;

        let mut ready = String::new();
        BufReader::new(launcher.stdout.as_mut().expect("it is piped")).read_line(&mut ready)?;
        let log = fs::read_to_string(log_path)?;
        let address = word_after("ready bootstrap=", &ready)
            .with_context(|| format!("{subject} did not start:\n{log}"))?;
        let (pid, started) = if subject.is_kafka() {
            let pid =
                word_after("runs as process ", &log).context("Kafka has no process id")?.parse()?;
            (pid, Instant::now() - age_of(pid)?)
        } else {
            (launcher.id().try_into()?, launched)
        };
        let (address, pid, topics) = (address.to_owned(), Pid::from_raw(pid), BTreeMap::new());
        let http_address = word_after(" http=", &ready).map(str::to_owned);
        Ok(Self {
            subject,
            address,
            http_address,
            pid,
            launcher,
            data,
            topics,
            started,
            own_files: None,
        })
    }

    /// Returns the user and system CPU time of the broker's process so far, ended threads included.
    pub fn cpu_time(&self) -> Result<Duration> {
        // `clock_getcpuclockid` returns this id on Linux. A call to it would not compile on macOS.
        let clock = ClockId::from_raw((!self.pid.as_raw() << 3 | 2) as _);
        Ok(clock.now().context("reading the broker's CPU clock")?.into())
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        self.memory("VmRSS:")
    }

    pub fn peak_bytes(&self) -> Result<u64> {
        self.memory("VmHWM:")
    }

    /// Makes [`peak_bytes`](Self::peak_bytes) start again from the current resident set.
    pub fn reset_peak(&self) -> Result<()> {
        Ok(fs::write(format!("/proc/{}/clear_refs", self.pid), "5")?)
    }

    fn memory(&self, field: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let kibibytes: u64 = word_after(field, &status).context("the broker is gone")?.parse()?;
        Ok(kibibytes << 10)
    }

    /// Deletes the topics, and waits until their files are gone.
    pub async fn remove(&mut self, topics: Topics) -> Result<()> {
        self.topics.remove(&topics.partitions());
        admin::delete_topics(&self.address, &topics).await?;
        admin::retry("the deletion", async || {
            let mut names = fs::read_dir(&self.data)?.flatten().map(|entry| entry.file_name());
            Ok(!names.any(|name| {
                topics.names.iter().any(|topic| name.to_string_lossy().starts_with(topic.as_str()))
            }))
        })
        .await
    }

    /// Gives a broker that starts on `files` the data that a `kill -9` would leave now, and
    /// returns its size.
    pub fn copy_data(&self, files: &Path) -> Result<u64> {
        kill(self.pid, Signal::SIGSTOP)?;
        waitpid(self.pid, Some(WaitPidFlag::WUNTRACED))?;
        let copied = copy_tree(&self.data, &files.join("data"));
        kill(self.pid, Signal::SIGCONT)?;
        copied
    }

    /// Returns topics with this many partitions in all, and creates them at the first call.
    pub async fn topics(&mut self, partitions: usize) -> Result<Topics> {
        if self.subject == Subject::BareServer {
            return Ok(Topics::imagined(partitions));
        }
        if !self.topics.contains_key(&partitions) {
            self.topics.insert(partitions, admin::create_topics(&self.address, partitions).await?);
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

/// Returns the age of a process, which Linux counts in hundredths of a second.
fn age_of(pid: i32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let ticks = stat.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(19));
    let ticks: f64 = ticks.context("no start time")?.parse()?;
    let uptime: f64 =
        word_after("", &fs::read_to_string("/proc/uptime")?).context("no uptime")?.parse()?;
    Ok(Duration::from_secs_f64(uptime - ticks / 100.0))
}

/// Syncs the copies, so that a restart does not pay for writing them.
fn copy_tree(from: &Path, to: &Path) -> Result<u64> {
    if from.is_file() {
        let bytes = fs::copy(from, to)?;
        File::open(to)?.sync_all()?;
        return Ok(bytes);
    }
    fs::create_dir(to)?;
    let names = fs::read_dir(from)?.map(|entry| entry.map(|entry| entry.file_name()));
    names.map(|name| name.map(|name| copy_tree(&from.join(&name), &to.join(&name)))?).sum()
}

fn word_after<'a>(marker: &str, text: &'a str) -> Option<&'a str> {
    text.split_once(marker)?.1.split_whitespace().next()
}
