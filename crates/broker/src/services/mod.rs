//! The broker's state, and the operations on it. Nothing here knows of connections or handlers.
//!
//! Each service holds only the services that it uses, which are those above it in [`Services`].

pub(crate) mod coordinator_driver;
mod dead_letters;
pub(crate) mod faults;
pub(crate) mod groups;
pub(crate) mod maintenance;
pub(crate) mod memory_budget;
pub(crate) mod metadata;
pub(crate) mod peers;
pub(crate) mod placement;
pub(crate) mod producer_ids;
pub(crate) mod quotas;
pub(crate) mod security;
pub(crate) mod share_partitions;
pub(crate) mod transactions;

use std::any::Any;
use std::sync::Arc;

use clattering_replication::Cluster;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use self::coordinator_driver::CoordinatorLimits;
use self::dead_letters::DeadLetterTopics;
use self::faults::Faults;
use self::groups::Groups;
use self::memory_budget::Budget;
use self::metadata::MetadataWriter;
use self::peers::Peers;
use self::placement::Placement;
use self::producer_ids::ProducerIds;
use self::quotas::QuotaMeters;
use self::security::{Authenticator, DenialLog};
use self::share_partitions::SharePartitions;
use self::transactions::Transactions;
use crate::runtime::Environment;
use crate::storage::{Catalog, FreeSpaceCheck};

/// All fetch sessions together may hold this many partitions. Further sessions are declined.
const MAX_FETCH_SESSION_PARTITIONS: usize = 100_000;

pub(crate) struct Services {
    pub env: Arc<Environment>,
    pub catalog: Arc<Catalog>,
    pub peers: Arc<Peers>,
    pub share_partitions: Arc<SharePartitions>,
    pub groups: Arc<Groups>,
    pub transactions: Arc<Transactions>,
    pub metadata: Arc<MetadataWriter>,
    pub producer_ids: ProducerIds,
    pub authenticator: Authenticator,
    pub denials: DenialLog,
    pub quotas: QuotaMeters,
    pub faults: Arc<Faults>,
    pub budget: Arc<Budget>,
    pub free_space: FreeSpaceCheck,
    /// This has a permit for each partition that a fetch session may hold.
    pub fetch_session_slots: Arc<Semaphore>,
    /// This is the state of services outside the broker, which must end with this run of it.
    pub attachments: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Services {
    /// Builds the services, and loads the coordinators that this node leads. This call blocks.
    pub(crate) fn load(
        env: Arc<Environment>,
        catalog: Arc<Catalog>,
        cluster: Option<Arc<dyn Cluster>>,
        faults: Arc<Faults>,
    ) -> Self {
        let peers = Arc::new(Peers::new(&env, &catalog, cluster));
        let limits = Arc::new(CoordinatorLimits::new(&env.settings));
        let share_partitions = Arc::new(SharePartitions::new(&env, &catalog, &limits, &peers));
        let groups = Arc::new(Groups::new(&env, &catalog, &limits, &peers));
        let transactions = Arc::new(Transactions::new(&env, &catalog, &limits, &peers, &groups));
        let metadata = Arc::new(MetadataWriter::new(
            &env,
            &catalog,
            &peers,
            &share_partitions,
            &groups,
            &transactions,
        ));
        let dead_letters = DeadLetterTopics::new(&env, &catalog, &peers, &metadata);
        share_partitions.set_dead_letter_writer(Arc::new(dead_letters));
        metadata.update_coordinators(true);
        Self {
            producer_ids: ProducerIds::new(&metadata, &catalog),
            authenticator: Authenticator::new(&env, &catalog),
            denials: DenialLog::default(),
            quotas: QuotaMeters::new(&env.settings),
            budget: Budget::new(env.settings.queued_max_request_bytes),
            free_space: FreeSpaceCheck::default(),
            fetch_session_slots: Semaphore::new(MAX_FETCH_SESSION_PARTITIONS).into(),
            attachments: Mutex::default(),
            env,
            catalog,
            peers,
            share_partitions,
            groups,
            transactions,
            metadata,
            faults,
        }
    }

    /// Starts the tasks that place a cluster's replicas.
    pub(crate) fn start_placement(&self, cluster: &dyn Cluster) -> Arc<Placement> {
        let placement = Arc::new(Placement {
            env: self.env.clone(),
            catalog: self.catalog.clone(),
            peers: self.peers.clone(),
            metadata: self.metadata.clone(),
            share_partitions: self.share_partitions.clone(),
        });
        placement.start(cluster);
        placement
    }

    pub(crate) fn maintenance(&self) -> maintenance::Maintenance {
        let (env, catalog) = (self.env.clone(), self.catalog.clone());
        maintenance::Maintenance { env, catalog, cluster: self.peers.cluster.clone() }
    }
}
