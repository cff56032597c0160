//! The drill's throw-away broker.
//!
//! Each running copy has a listener to itself, and a listener advertises only its own port. So the
//! listener tells whose request it is, whatever the client's id and however the copy was started.

use std::net::SocketAddr;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::Context;
use clattering_broker::{Broker, Control, InitialTopic, Listeners, Observation, Options};
use clattering_client::{Client, Credentials};
use clattering_log::DiskFs;
use clattering_metadata::Settings;
use clattering_records::Offset;
use tokio::runtime::{self, Runtime};

use super::DrillArgs;
use super::plan::MAX_ADDED_PARTITIONS;
use super::unix::GuardedDirectory;

const LISTENER_PREFIX: &str = "COPY";
/// Beyond `--copies`, there is room for two that have joined, one that leaves, and a stand-in.
const SPARE_SLOTS: usize = 4;
const SETTINGS: [(&str, &str); 5] = [
    ("group.min.session.timeout.ms", "100"),
    // librdkafka gives up on a heartbeat after one interval, so a short one fails on a busy machine.
    ("group.consumer.heartbeat.interval.ms", "2000"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("group.initial.rebalance.delay.ms", "500"),
];
const DOWNTIME: Duration = Duration::from_millis(200);

pub struct DrillBroker {
    pub control: Control,
    /// The director may send only requests that the broker does not hold back for it.
    pub client: Client,
    pub observations: Receiver<Observation>,
    /// This has the address of each slot's listener.
    pub addresses: Vec<SocketAddr>,
    running: Option<Broker>,
    options: Options,
    runtime: Runtime,
    /// This field is last, so that the directory is removed once nothing writes to it.
    _directory: GuardedDirectory,
}

impl DrillBroker {
    pub fn start(args: &DrillArgs) -> anyhow::Result<Self> {
        let slots = 0..usize::from(args.copies) + SPARE_SLOTS;
        let for_each_slot = |suffix: &str| {
            Vec::from_iter(slots.clone().map(|slot| format!("{LISTENER_PREFIX}{slot}{suffix}")))
                .join(",")
        };
        let (listeners, protocols) = (for_each_slot("://127.0.0.1:0"), for_each_slot(":PLAINTEXT"));
        let listeners =
            [("listeners", &*listeners), ("listener.security.protocol.map", &protocols)];
        let settings = Settings::new(SETTINGS.into_iter().chain(listeners))?;
        let directory = GuardedDirectory::new().context("cannot make a temporary directory")?;
        let mut options = Options::on_disk(settings, DiskFs::NEVER_SYNCED, directory.path().into());

        let (input, partitions) = (&args.input.topic, args.input.partitions);
        let output = args.output.iter().map(|name| (name, partitions + MAX_ADDED_PARTITIONS));
        options.topics = Vec::from_iter(
            output
                .chain([(input, partitions)])
                .map(|(name, count)| InitialTopic::new(name, Some(count))),
        );
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (running, addresses) = runtime.block_on(boot(&mut options))?;

        // The group starts with offsets, like one that has long been in production. So
        // `auto.offset.reset` matters only for the partitions that are added later.
        let offsets = (0..partitions).map(|index| ((input.clone(), index), Offset(0))).collect();
        let mut client = Client::connect(&addresses[0].to_string(), Credentials::default())?;
        client.set_commits(&args.group, &clattering_client::commits_of(&offsets))?;
        Ok(Self {
            control: running.control(),
            client,
            observations: options.faults.observe().context("the broker has an observer already")?,
            addresses,
            running: Some(running),
            options,
            runtime,
            _directory: directory,
        })
    }

    pub fn slot_of(listener: &str) -> Option<usize> {
        listener.strip_prefix(LISTENER_PREFIX)?.parse().ok()
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// Closes every connection, and starts again on the same ports and data.
    pub fn restart(&mut self) -> anyhow::Result<()> {
        if let Some(running) = self.running.take() {
            self.runtime.block_on(running.stop())?;
        }
        // These sockets refuse clients, and keep other programs from taking the ports.
        let placeholders = self.addresses.iter().map(|address| {
            let socket = clattering_broker::reusable_socket(*address)?;
            socket.bind(*address).map(|()| socket)
        });
        let placeholders = Result::<Vec<_>, _>::from_iter(placeholders)?;
        std::thread::sleep(DOWNTIME);
        drop(placeholders);
        let (running, _) = self.runtime.block_on(boot(&mut self.options))?;
        self.control = running.control();
        self.running = Some(running);
        Ok(())
    }
}

impl Drop for DrillBroker {
    fn drop(&mut self) {
        // The data is about to be removed, so it does not matter whether the stop is clean.
        let _ = self.running.take().map(|running| self.runtime.block_on(running.stop()));
    }
}

/// Starts the broker, and notes its ports in `options` for the next start.
async fn boot(options: &mut Options) -> anyhow::Result<(Broker, Vec<SocketAddr>)> {
    let listeners = Listeners::bind(&options.settings)?;
    let addresses = listeners.addresses();
    let running = Broker::start(listeners, options.for_another_run()).await?;
    for (listener, bound) in options.settings.listeners.iter_mut().zip(&addresses) {
        listener.address.port = bound.port();
    }
    options.topics.clear();
    Ok((running, addresses))
}
