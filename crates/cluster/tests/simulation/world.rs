//! The nodes, their disks, and the ways in which they end.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clattering_broker::{Broker, Clock, Control, Listeners, Options};
use clattering_cluster::{NodeOptions, PeerOptions, StartingNode};
use clattering_log::{DiskFs, MemoryFs, Operation};
use clattering_metadata::{Address, Settings};
use clattering_records::Timestamp;
use fastrand::Rng;
use tokio::io::DuplexStream;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::network::Network;

/// These are the nodes of [`World::start`].
pub const NODES: [i32; 3] = [1, 2, 3];
/// A wait for a condition fails after this much virtual time.
pub const MAX_WAIT: Duration = Duration::from_secs(90);
/// Checkpoints are so frequent that a node that was away for seconds finds the log gone.
const CHECKPOINT_BYTES: u64 = 1000;
/// The brokers' wall clock shows this time when the world starts.
const START_TIME: Timestamp = Timestamp(1_800_000_000_000);
const SETTINGS: [(&str, &str); 8] = [
    ("listeners", "PLAINTEXT://127.0.0.1:0"),
    // The system chooses the port above, so it would differ between runs. Nothing connects to either.
    ("advertised.listeners", "PLAINTEXT://node.invalid:1"),
    ("offsets.topic.num.partitions", "2"),
    ("offsets.retention.check.interval.ms", "2000"),
    ("transaction.state.log.num.partitions", "2"),
    ("log.cleaner.backoff.ms", "1000"),
    ("log.initial.task.delay.ms", "1000"),
    ("log.retention.check.interval.ms", "2000"),
];

#[derive(Clone, Copy, Debug)]
pub enum End {
    Stop,
    Kill,
    PowerLoss,
    Wipe,
}

/// How a world begins.
#[derive(Clone)]
pub struct Setup {
    /// The first nodes have the ids from 1 to this.
    pub nodes: i32,
    /// The nodes take this many racks in turn. With 0, no node has a rack.
    pub racks: i32,
    pub checkpoint_bytes: u64,
    /// Every node gets these besides the usual settings.
    pub settings: Vec<(&'static str, &'static str)>,
}

impl Default for Setup {
    fn default() -> Self {
        let nodes = NODES.len() as i32;
        Self { nodes, racks: 0, checkpoint_bytes: CHECKPOINT_BYTES, settings: Vec::new() }
    }
}

#[derive(Clone)]
pub struct World {
    pub network: Arc<Network>,
    setup: Arc<Setup>,
    machines: Arc<Mutex<BTreeMap<i32, Machine>>>,
    rng: Arc<Mutex<Rng>>,
    started: Instant,
}

#[derive(Default)]
struct Machine {
    disk: MemoryFs,
    /// These are the nodes that there were when the disk was new. The node is never told of others.
    peers: Vec<i32>,
    /// Cancelling this kills the node. It is `None` while the node is down.
    process: Option<CancellationToken>,
    /// This is set once the broker serves.
    broker: Option<Broker>,
}

impl World {
    pub async fn start(seed: u64) -> Self {
        Self::start_with(seed, Setup::default()).await
    }

    pub async fn start_with(seed: u64, setup: Setup) -> Self {
        let peers = Vec::from_iter(1..=setup.nodes);
        let machine = |&id: &i32| (id, Machine { peers: peers.clone(), ..Machine::default() });
        let world = Self {
            network: Network::new(seed),
            setup: setup.into(),
            machines: Arc::new(Mutex::new(peers.iter().map(machine).collect())),
            rng: Arc::new(Rng::with_seed(seed).into()),
            started: Instant::now(),
        };
        world.heal();
        world.await_whole().await;
        world
    }

    /// Returns the ids of all nodes, whether they run or not.
    pub fn nodes(&self) -> Vec<i32> {
        self.machines.lock().unwrap().keys().copied().collect()
    }

    pub fn rack(&self, id: i32) -> Option<String> {
        (id - 1).checked_rem(self.setup.racks).map(|rack| format!("rack-{rack}"))
    }

    /// Starts a new node with an empty disk. It does not wait until the node has joined.
    pub fn add_node(&self, id: i32) {
        let machine = Machine { peers: [self.nodes(), vec![id]].concat(), ..Machine::default() };
        assert!(self.machines.lock().unwrap().insert(id, machine).is_none());
        self.start_node(id);
    }

    /// Forgets a node that is down and has been removed from the cluster.
    pub fn discard_node(&self, id: i32) {
        assert!(self.machines.lock().unwrap().remove(&id).unwrap().process.is_none());
        self.network.discard_node(id);
    }

    /// Repairs the network and the disks, and starts the nodes that are down.
    pub fn heal(&self) {
        self.network.cut([]);
        for id in self.nodes() {
            self.disk(id).clear_hook();
            self.start_node(id);
        }
    }

    /// Starts a node, unless it is running.
    pub fn start_node(&self, id: i32) {
        let machines = &mut *self.machines.lock().unwrap();
        let machine = machines.get_mut(&id).unwrap();
        if machine.process.is_none() {
            let dead = machine.process.insert(CancellationToken::new()).clone();
            let (disk, peers) = (machine.disk.clone(), machine.peers.clone());
            let process = self.clone().run_node(id, disk, peers, dead.clone());
            tokio::spawn(dead.run_until_cancelled_owned(process));
        }
    }

    fn settings(&self, id: i32) -> Settings {
        let (own_id, rack) = (id.to_string(), self.rack(id));
        let mut settings = BTreeMap::from(SETTINGS);
        settings.extend(self.setup.settings.iter().copied());
        settings.insert("node.id", &own_id);
        settings.extend(rack.as_deref().map(|rack| ("broker.rack", rack)));
        Settings::new(settings).unwrap()
    }

    async fn run_node(self, id: i32, disk: MemoryFs, peers: Vec<i32>, dead: CancellationToken) {
        let settings = self.settings(id);
        let listeners = Listeners::bind(&settings).unwrap();
        let (fs, seed) = (Arc::new(disk), self.rng.lock().unwrap().u64(..));
        let clock = Clock::new(move || START_TIME + self.started.elapsed());
        let options = Options {
            fs,
            seed,
            clock,
            ..Options::on_disk(settings, DiskFs::DURABLE, "data".into())
        };
        let address = |id| (id, Address { host: "node".into(), port: id as u16 });
        let peers = peers.into_iter().map(address).collect();
        let peering = PeerOptions::new(peers, self.network.transport(id, dead.clone()));
        let peering = PeerOptions { checkpoint_bytes: self.setup.checkpoint_bytes, ..peering };
        let Options { settings, fs, data_dir, cluster_id, seed, .. } = options.clone();
        let node = NodeOptions { settings, fs, data_dir, cluster_id, seed };
        let node = StartingNode::new(node, peering).await.unwrap();
        let options = Options { cluster_id: Some(node.cluster_id().to_owned()), ..options };
        let start = |it| Broker::start(listeners, Options { cluster: Some(it), ..options });
        let started = node.start_broker(start).await;
        if !dead.is_cancelled() {
            self.machines.lock().unwrap().get_mut(&id).unwrap().broker =
                Some(started.unwrap().unwrap());
        }
    }

    pub async fn end(&self, id: i32, end: End, rng: &mut Rng) {
        let broker = self.machines.lock().unwrap().get_mut(&id).unwrap().broker.take();
        if let Some(broker) = broker.filter(|_| matches!(end, End::Stop)) {
            broker.stop().await.unwrap();
        }
        let (nodes, machines) = (self.nodes(), &mut *self.machines.lock().unwrap());
        let Machine { disk, peers, process, .. } = machines.get_mut(&id).unwrap();
        process.take().unwrap().cancel();
        if matches!(end, End::Wipe) {
            *peers = nodes;
        }
        *disk = match end {
            End::Stop | End::Kill => disk.after_kill(),
            End::PowerLoss if rng.bool() => disk.after_power_loss(|_| 0),
            End::PowerLoss => disk.after_disorderly_power_loss(|bound| rng.usize(..bound)),
            End::Wipe => MemoryFs::default(),
        };
    }

    pub fn disk(&self, id: i32) -> MemoryFs {
        self.machines.lock().unwrap()[&id].disk.clone()
    }

    /// The node must be down.
    pub fn replace_disk(&self, id: i32, disk: MemoryFs) {
        self.machines.lock().unwrap().get_mut(&id).unwrap().disk = disk;
    }

    pub fn fill_disk(&self, id: i32) {
        let machine = &self.machines.lock().unwrap()[&id];
        let is_serving = machine.broker.is_some();
        machine.disk.set_hook(move |operation, _| match operation {
            Operation::Write | Operation::CreateDir if is_serving => {
                Err(ErrorKind::StorageFull.into())
            }
            _ => Ok(()),
        });
    }

    /// Makes each disk ignore the syncs that `skips` picks, until its node next goes down.
    pub fn skip_syncs(&self, skips: fn(Operation, &Path) -> bool) {
        self.machines.lock().unwrap().values().for_each(|machine| machine.disk.skip_syncs(skips));
    }

    /// Connects to a node. The token is cancelled when that node dies.
    pub fn connect(&self, id: i32) -> Option<(DuplexStream, CancellationToken)> {
        let machines = self.machines.lock().unwrap();
        let machine = machines.get(&id)?;
        Some((machine.broker.as_ref()?.connect(), machine.process.clone()?))
    }

    /// Returns the controls of the nodes that serve.
    pub fn controls(&self) -> Vec<Control> {
        let machines = self.machines.lock().unwrap();
        machines.values().filter_map(|machine| Some(machine.broker.as_ref()?.control())).collect()
    }

    /// Waits until every node serves, and sees every replica in sync.
    pub async fn await_whole(&self) {
        until("the cluster to be whole", || self.is_whole()).await;
    }

    pub fn is_whole(&self) -> bool {
        let (nodes, controls) = (self.nodes(), self.controls());
        let sees_all = |control: &Control| {
            let topics = control.topics();
            let mut leaderships =
                topics.iter().flat_map(|topic| &topic.partitions).map(|it| &it.leadership);
            let live = control.nodes().into_iter().map(|it| it.is_live.then_some(it.id));
            live.eq(nodes.iter().copied().map(Some))
                && leaderships.all(|it| {
                    it.leader.is_some()
                        && it.replicas.len() >= NODES.len()
                        && it.replicas.iter().all(|node| it.in_sync.contains(node))
                })
        };
        controls.len() == nodes.len() && controls.iter().all(sees_all)
    }
}

pub async fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + MAX_WAIT;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(50)).await;
    }
}
