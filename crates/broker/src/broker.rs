//! Starting and stopping a broker.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clattering_log::{
    DataDir, DataDirError, DiskFs, Fs, Identity, Mode, StorageError, Store, StoreOptions,
};
use clattering_metadata::{Address, FEATURE_LEVEL, Refusal, Registration, Settings};
use clattering_protocol::{ErrorCode, Quoted};
use clattering_records::Offset;
use clattering_replication::Cluster;
use tokio::io::DuplexStream;

use crate::control::{Control, NewTopic, Relay, Seed, SeedError, SeedMark};
use crate::network::{self, Listeners, PeerRequestHandler};
use crate::runtime::{Clock, Environment, Metrics, Random, SlowSyncs, Tasks, blocking};
use crate::services::Services;
use crate::services::faults::Faults;
use crate::storage::Catalog;
use crate::storage::state_log::LoadError;

/// A stop waits this long for clients to take the replies that they are owed.
const STOP_GRACE: Duration = Duration::from_secs(1);
const LOCAL_BUFFER_BYTES: usize = 64 << 10;

/// This is all that a broker takes from its surroundings, apart from its listeners.
#[derive(Clone)]
pub struct Options {
    pub settings: Settings,
    pub fs: Arc<dyn Fs>,
    pub data_dir: PathBuf,
    /// With `None`, the broker takes the id of the data directory, or makes a new one.
    pub cluster_id: Option<String>,
    /// This is `None` for a broker alone.
    pub cluster: Option<Arc<dyn Cluster>>,
    pub relay: Option<Relay>,
    pub faults: Arc<Faults>,
    /// The broker tells our command line that HTTP is bound here.
    pub http_address: Option<SocketAddr>,
    pub clock: Clock,
    /// Every id comes from this seed, so it must differ between runs.
    pub seed: u64,
    pub topics: Vec<InitialTopic>,
    /// `settings` override those of these options that they also decide.
    pub store: StoreOptions,
    /// The limit on open files has room for this many connections.
    pub max_connections: usize,
}

impl Options {
    /// Makes options with the system's clock, a random seed, and no topics or faults.
    pub fn on_disk(settings: Settings, fs: DiskFs, data_dir: PathBuf) -> Self {
        Self {
            settings,
            fs: fs.into_fs(),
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

    /// Returns a copy that has a seed of its own.
    pub fn for_another_run(&mut self) -> Self {
        self.seed = fastrand::Rng::with_seed(self.seed).u64(..);
        self.clone()
    }
}

/// This is a topic that is created at the start unless it exists.
#[derive(Clone, Debug)]
pub struct InitialTopic {
    pub name: String,
    /// With `None`, the topic gets `num.partitions`.
    pub partitions: Option<i32>,
    pub configs: Vec<(String, String)>,
}

impl InitialTopic {
    /// Describes a topic without settings of its own.
    pub fn new(name: &str, partitions: Option<i32>) -> Self {
        Self { name: name.into(), partitions, configs: Vec::new() }
    }
}

/// This is why a broker did not start. Each displays as one line.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("cannot load the topics: {0}")]
    Metadata(LoadError),
    #[error("cannot create the topic {}: {refusal}", Quoted(name))]
    Topic { name: String, refusal: Refusal },
    #[error(transparent)]
    Seed(#[from] SeedError),
}

/// Dropping a broker ends its tasks at once. [`Broker::stop`] is the orderly way.
pub struct Broker {
    services: Arc<Services>,
    /// The cluster has only a weak reference to this.
    peer_requests: Arc<PeerRequestHandler>,
}

impl Broker {
    /// Recovers the data directory, then serves on `listeners`. In a cluster it waits for a majority,
    /// and until it has caught up.
    pub async fn start(listeners: Listeners, options: Options) -> Result<Self, StartError> {
        Self::start_seeded(listeners, options, None).await
    }

    /// Works like [`start`](Self::start). If the data directory is new, it applies `seed` before it
    /// serves any client.
    pub(crate) async fn start_seeded(
        listeners: Listeners,
        mut options: Options,
        seed: Option<&Seed>,
    ) -> Result<Self, StartError> {
        let mark = SeedMark { fs: options.fs.clone(), directory: options.data_dir.clone() };
        let topics = std::mem::take(&mut options.topics);
        let (relay, max_connections) = (options.relay, options.max_connections);
        let address = listeners.first_advertised();
        let services = Arc::new(blocking(move || recover(options, address)).await?);
        let control = Control::new(services.clone(), relay);
        let broker = Self { services, peer_requests: Arc::new(PeerRequestHandler(control)) };
        let (services, mut is_returning) = (&broker.services, false);
        let placement = services.peers.cluster.as_deref().map(|it| services.start_placement(it));
        if let Some(cluster) = &services.peers.cluster {
            let (listeners, rack) = (
                listeners.advertised(&cluster.own_host()),
                services.env.settings.broker_rack.clone(),
            );
            is_returning = services
                .metadata
                .join_cluster(
                    &**cluster,
                    broker.peer_requests.local_broker(),
                    Registration {
                        listeners,
                        rack,
                        feature_level: FEATURE_LEVEL,
                        directory_id: cluster.directory_id(),
                    },
                )
                .await;
        }
        let is_new = services.catalog.metadata_log.view().high_watermark == Offset(0);
        if seed.is_some() {
            let mark = mark.clone();
            blocking(move || if is_new { mark.set() } else { mark.check() }).await?;
        }
        for topic in topics {
            broker.create(topic).await?;
        }
        if let Some(seed) = seed.filter(|_| is_new) {
            broker.control().apply_seed(seed).await?;
            blocking(move || mark.clear()).await?;
        }
        let Services { env, groups, .. } = &**services;
        env.tasks.spawn_background(groups.clone().expire_offsets());
        env.tasks.spawn_background(groups.clone().store_history());
        env.tasks.spawn_background(groups.clone().recount_at_limits());
        env.tasks.spawn_background(groups.clone().sample_remote_progress());
        services.maintenance().start();
        listeners.serve(services, max_connections);
        if let Some(cluster) = &services.peers.cluster {
            cluster.catch_up(is_returning).await;
        }
        if let Some(placement) = placement.filter(|_| !is_returning) {
            placement.wait_until_balanced().await;
        }
        Ok(broker)
    }

    /// Opens a connection that needs no socket, for a simulation.
    pub fn connect(&self) -> DuplexStream {
        let (client, server) = tokio::io::duplex(LOCAL_BUFFER_BYTES);
        self.services.env.tasks.spawn(network::serve_local(self.services.clone(), server));
        client
    }

    pub fn control(&self) -> Control {
        self.peer_requests.0.clone()
    }

    async fn create(
        &self,
        InitialTopic { name, partitions, configs }: InitialTopic,
    ) -> Result<(), StartError> {
        let topic = NewTopic { name: name.clone(), partitions, configs };
        let outcome = loop {
            // Unlike a request, a topic without settings may have more than 10,000 partitions.
            let outcome = if topic.configs.is_empty() {
                self.services.metadata.create_topic(&name, partitions).await
            } else {
                self.control().create_topic_with(&topic).await
            };
            match outcome.as_ref().map_err(|refusal| refusal.code) {
                Err(ErrorCode::RequestTimedOut) => {}
                Err(ErrorCode::TopicAlreadyExists) => break Ok(()),
                _ => break outcome,
            }
        };
        outcome.map_err(|refusal| StartError::Topic { name: name.clone(), refusal })?;
        let found =
            self.services.catalog.topics().named(&name).map(|topic| topic.metadata.partitions);
        if let (Some(found), Some(wanted)) = (found, partitions)
            && found != wanted
        {
            tracing::warn!("topic {} keeps its {found} partitions, not {wanted}", Quoted(&name));
        }
        Ok(())
    }

    /// Answers the requests that have begun, then leaves the data directory clean and unlocked.
    pub async fn stop(self) -> Result<(), StorageError> {
        let services = &self.services;
        if let Some(cluster) = &services.peers.cluster {
            services.groups.flush_history().await;
            cluster.hand_over().await;
        }
        services.env.tasks.stopping.cancel();
        // The coordinators' tasks end now, so they can no longer flush their partitions.
        services.groups.coordinators.all().iter().for_each(|it| it.partition.flush());
        services.env.tasks.tracker.close();
        if tokio::time::timeout(STOP_GRACE, services.env.tasks.tracker.wait()).await.is_err() {
            services.env.tasks.stopped.cancel();
            services.env.tasks.tracker.wait().await;
        }
        services.groups.flush_history().await;
        if let Some(cluster) = &services.peers.cluster {
            cluster.stop().await;
        }
        services.catalog.close().await
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.services.env.tasks.stopped.cancel();
        self.services.peers.cluster.iter().for_each(|cluster| drop(cluster.stop()));
    }
}

/// Opens the data directory, and builds the services on it. This call blocks.
fn recover(options: Options, address: Option<Address>) -> Result<Services, StartError> {
    let Options { settings, fs, data_dir, cluster_id, faults, http_address, clock, seed, .. } =
        options;
    let (random, metrics) = (Random::new(seed), Metrics::new());
    let cluster = options.cluster;
    let mode = if cluster.is_some() { Mode::Cluster } else { Mode::Single };
    let identity = Identity { mode, node_id: settings.node_id, cluster_id };
    let data_dir = DataDir::open(fs, &data_dir, &identity, || {
        random.topic_id(&random.seed().to_string()).to_string()
    })?;
    let cluster_id = data_dir.cluster_id().to_owned().into();
    let path = std::path::absolute(data_dir.path()).unwrap_or_else(|_| data_dir.path().to_owned());
    let slow_syncs = Arc::<SlowSyncs>::default();
    let (syncs, slow) = (metrics.syncs.clone(), slow_syncs.clone());
    let store_options = StoreOptions {
        flush_on_ack: settings.log_flush_on_ack,
        max_producers: settings.max_producers,
        producer_expiry: settings.producer_id_expiration,
        on_sync: Arc::new(move |took| {
            syncs.observe(took.as_secs_f64());
            slow.note(took);
        }),
        is_replicated: cluster.is_some(),
        ..options.store
    };
    let store = Store::open(data_dir, store_options)?;

    let catalog = Catalog::load(store, &settings, cluster.clone()).map_err(StartError::Metadata)?;
    let env = Environment {
        id: settings.node_id.into(),
        cluster_id,
        address,
        rack: settings.broker_rack.clone().map(Into::into),
        settings: settings.into(),
        data_dir: path,
        http_address,
        clock,
        random,
        metrics,
        slow_syncs,
        tasks: Tasks::new(),
    };
    Ok(Services::load(Arc::new(env), Arc::new(catalog), cluster, faults))
}
