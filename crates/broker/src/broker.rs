//! Starting and stopping a broker.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::Limit;
use clattering_log::{
    DataDir, DataDirError, DiskFs, Fs, Identity, Mode, StorageError, Store, StoreOptions,
};
use clattering_metadata::{Refusal, Registration, Settings};
use clattering_protocol::{ErrorCode, Quoted};
use tokio::io::DuplexStream;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::admission::Admission;
use crate::api::MAX_SESSION_PARTITIONS;
use crate::budget::Budget;
use crate::catalog::Catalog;
use crate::meters::Meters;
use crate::node::{Node, Random, blocking};
use crate::slow_syncs::SlowSyncs;
use crate::{
    Clock, Cluster, Control, Faults, Listeners, LoadError, Relay, ShardLeaders, cluster, groups,
    housekeeping, listener, scan,
};

/// How long a stop waits for clients to take the replies that they are owed.
const STOP_GRACE: Duration = Duration::from_secs(1);
const LOCAL_BUFFER_BYTES: usize = 64 << 10;
const PASSWORD_CHECKS_AT_ONCE: usize = 1;

/// All that a broker takes from its surroundings, apart from its listeners.
#[derive(Clone)]
pub struct Options {
    pub settings: Settings,
    pub fs: Arc<dyn Fs>,
    pub data_dir: PathBuf,
    /// `None` takes that of the data directory, or a new one.
    pub cluster_id: Option<String>,
    /// `None` for one node alone.
    pub cluster: Option<Arc<dyn Cluster>>,
    pub relay: Option<Relay>,
    pub faults: Arc<Faults>,
    /// Where HTTP is bound, for our command line to find.
    pub http_address: Option<SocketAddr>,
    pub clock: Clock,
    /// The source of every id, so it must differ between runs.
    pub seed: u64,
    pub topics: Vec<InitialTopic>,
    /// What `settings` also decide is overwritten.
    pub store: StoreOptions,
    /// How many connections the limit on open files has room for.
    pub max_connections: usize,
}

impl Options {
    /// With the system's clock and chance, and no topics or faults.
    pub fn on_disk(settings: Settings, fs: DiskFs, data_dir: PathBuf) -> Self {
        Self {
            settings,
            fs: Arc::new(fs),
            data_dir,
            cluster_id: None,
            cluster: None,
            relay: None,
            faults: Arc::default(),
            http_address: None,
            clock: Clock::system(),
            seed: RandomState::new().hash_one(()),
            topics: Vec::new(),
            store: StoreOptions::default(),
            max_connections: usize::MAX,
        }
    }

    /// The same, with a seed of its own.
    pub fn for_another_run(&mut self) -> Self {
        self.seed = fastrand::Rng::with_seed(self.seed).u64(..);
        self.clone()
    }
}

/// A topic that is created at the start unless it exists.
#[derive(Clone, Debug)]
pub struct InitialTopic {
    pub name: String,
    /// `None` takes `num.partitions`.
    pub partitions: Option<i32>,
}

/// Why a broker did not start. Each displays as one line.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("cannot load the topics: {0}")]
    Metadata(LoadError),
    #[error("{0}")]
    Cluster(String),
    #[error("cannot create the topic {}: {refusal}", Quoted(name))]
    Topic { name: String, refusal: Refusal },
}

/// A running broker. Dropping it ends its tasks at once; [`Broker::stop`] is the orderly way.
pub struct Broker {
    node: Arc<Node>,
}

impl Broker {
    /// Recovers the data directory, then serves on `listeners`. In a cluster it waits for a majority,
    /// and until it has caught up.
    pub async fn start(listeners: Listeners, mut options: Options) -> Result<Self, StartError> {
        let topics = std::mem::take(&mut options.topics);
        let broker = Self { node: blocking(move || recover(options)).await? };
        let (node, mut is_returning) = (&broker.node, false);
        if let Some(cluster) = &node.cluster {
            let (listeners, rack) =
                (listeners.advertised(&cluster.own_host()), node.settings.broker_rack.clone());
            is_returning = cluster::enrol(node, &**cluster, Registration { listeners, rack }).await;
        }
        for topic in topics {
            broker.create(topic).await?;
        }
        node.spawn_background(groups::expire_offsets);
        node.spawn_background(housekeeping::run);
        node.spawn_background(scan::run);
        listeners.serve(node);
        if let Some(cluster) = &node.cluster {
            cluster.catch_up(is_returning).await;
        }
        Ok(broker)
    }

    /// A connection that needs no socket, for a simulation.
    pub fn connect(&self) -> DuplexStream {
        let (client, server) = tokio::io::duplex(LOCAL_BUFFER_BYTES);
        self.node.spawn(listener::welcome_local(self.node.clone(), server));
        client
    }

    pub fn control(&self) -> Control {
        Control { node: self.node.clone(), viewer: None }
    }

    async fn create(
        &self,
        InitialTopic { name, partitions }: InitialTopic,
    ) -> Result<(), StartError> {
        let mut outcome = self.node.ensure_topic(&name, partitions).await;
        while outcome.as_ref().is_err_and(|refusal| refusal.code == ErrorCode::RequestTimedOut) {
            outcome = self.node.ensure_topic(&name, partitions).await;
        }
        outcome.map_err(|refusal| StartError::Topic { name: name.clone(), refusal })?;
        let found = self.node.catalog.topics().named(&name).map(|topic| topic.metadata.partitions);
        if let (Some(found), Some(wanted)) = (found, partitions)
            && found != wanted
        {
            tracing::warn!("topic {} keeps its {found} partitions, not {wanted}", Quoted(&name));
        }
        Ok(())
    }

    /// Answers the requests that have begun, then leaves the data directory clean and unlocked.
    pub async fn stop(self) -> Result<(), StorageError> {
        let node = self.node.clone();
        if let Some(cluster) = &node.cluster {
            cluster.hand_over().await;
        }
        node.stopping.cancel();
        // The tasks that would flush these end now.
        node.groups.shards.all().iter().for_each(|shard| shard.partition.flush());
        node.tasks.close();
        if tokio::time::timeout(STOP_GRACE, node.tasks.wait()).await.is_err() {
            node.stopped.cancel();
            node.tasks.wait().await;
        }
        if let Some(cluster) = &node.cluster {
            cluster.stop().await;
        }
        node.catalog.close().await
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.node.stopped.cancel();
        self.node.cluster.iter().for_each(|cluster| drop(cluster.stop()));
    }
}

/// Blocks.
fn recover(options: Options) -> Result<Arc<Node>, StartError> {
    let Options { settings, fs, data_dir, cluster_id, faults, http_address, clock, seed, .. } =
        options;
    let (random, meters) = (Random::new(seed), Meters::new());
    let (cluster, relay) = (options.cluster, options.relay);
    let mode = if cluster.is_some() { Mode::Cluster } else { Mode::Single };
    let identity = Identity { mode, node_id: settings.node_id, cluster_id };
    let data_dir = DataDir::open(fs, &data_dir, &identity, || {
        random.topic_id(&random.seed().to_string()).to_string()
    })?;
    let cluster_id = data_dir.cluster_id().to_owned().into();
    let path = std::path::absolute(data_dir.path()).unwrap_or_else(|_| data_dir.path().to_owned());
    let slow_syncs = Arc::<SlowSyncs>::default();
    let (syncs, slow) = (meters.syncs.clone(), slow_syncs.clone());
    let store_options = StoreOptions {
        flush_on_ack: settings.log_flush_on_ack,
        max_producers: settings.max_producers,
        producer_expiry: settings.producer_id_expiration,
        on_sync: Arc::new(move |took| {
            syncs.observe(took.as_secs_f64());
            slow.note(took);
        }),
        placement: cluster.as_ref().map(|it| it.placement()),
        ..options.store
    };
    let store = Store::open(data_dir, store_options)?;
    let stopped = CancellationToken::new();
    let roster = cluster.as_ref().map(|it| it.leaders().borrow().clone());
    let roster = roster.unwrap_or_else(|| Arc::new(ShardLeaders::alone(settings.node_id)));
    let node = Arc::new(Node {
        cluster,
        headroom: Default::default(),
        denials: Default::default(),
        producer_ids: Default::default(),
        relay,
        catalog: Catalog::load(store, &settings, roster).map_err(StartError::Metadata)?,
        id: settings.node_id.into(),
        cluster_id,
        rack: settings.broker_rack.clone().map(Into::into),
        max_groups: Limit::new("max.groups", settings.max_groups),
        max_coordinator_bytes: Limit::new("max.coordinator.bytes", settings.max_coordinator_bytes),
        admission: Admission::new(options.max_connections),
        budget: Budget::new(settings.queued_max_request_bytes),
        password_checks: Semaphore::new(PASSWORD_CHECKS_AT_ONCE).into(),
        session_room: Semaphore::new(MAX_SESSION_PARTITIONS).into(),
        settings,
        data_dir: path,
        http_address,
        clock,
        random,
        faults,
        meters,
        slow_syncs,
        groups: Default::default(),
        transactions: Default::default(),
        stopping: stopped.child_token(),
        stopped,
        tasks: Default::default(),
    });
    node.follow_topics(true);
    Ok(node)
}
