//! What the connections and tasks of one broker share.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clattering_coordinator::Limit;
use clattering_metadata::{CONSUMER_OFFSETS, Refusal, Settings};
use clattering_protocol::messages::BrokerId;
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::{TopicId, partition_for_key};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::Denials;
use crate::admission::Admission;
use crate::budget::Budget;
use crate::catalog::Catalog;
use crate::cluster::Headroom;
use crate::groups::Groups;
use crate::meters::Meters;
use crate::producer_ids::ProducerIds;
use crate::slow_syncs::SlowSyncs;
use crate::transactions::Transactions;
use crate::{Clock, Cluster, Faults, Relay};

pub(crate) struct Node {
    pub id: BrokerId,
    pub cluster_id: StrBytes,
    /// `None` for one node alone.
    pub cluster: Option<Arc<dyn Cluster>>,
    pub headroom: Headroom,
    pub denials: Denials,
    pub producer_ids: ProducerIds,
    pub relay: Option<Relay>,
    pub rack: Option<StrBytes>,
    pub settings: Settings,
    pub data_dir: PathBuf,
    pub http_address: Option<SocketAddr>,
    pub clock: Clock,
    pub random: Random,
    pub faults: Arc<Faults>,
    pub meters: Meters,
    pub slow_syncs: Arc<SlowSyncs>,
    pub admission: Admission,
    pub budget: Arc<Budget>,
    /// Checking a password is slow on purpose, and anyone can ask for it.
    pub password_checks: Arc<Semaphore>,
    /// A permit for each partition that a fetch session may hold.
    pub session_room: Arc<Semaphore>,
    pub catalog: Catalog,
    pub max_groups: Arc<Limit>,
    pub max_coordinator_bytes: Arc<Limit>,
    pub groups: Groups,
    pub transactions: Transactions,
    /// Asks each task to finish what it has begun.
    pub stopping: CancellationToken,
    /// Ends each task wherever it is.
    pub stopped: CancellationToken,
    pub tasks: TaskTracker,
}

impl Node {
    /// Lets the coordinators catch up with the catalog. Calls must not overlap. Blocks.
    pub(crate) fn follow_topics(self: &Arc<Self>, concerns_groups: bool) {
        // Groups first: a transaction that is being ended may have a marker for them.
        self.groups.follow_topics(self, concerns_groups);
        self.transactions.follow_topic(self);
    }

    /// Creates `__consumer_offsets` or `__transaction_state`, unless its coordinators are there.
    pub(crate) async fn host_internal_topic(self: &Arc<Self>, name: &str) -> Result<(), Refusal> {
        let is_hosted = if name == CONSUMER_OFFSETS {
            self.groups.shards.are_hosted()
        } else {
            self.transactions.are_hosted()
        };
        if is_hosted {
            return Ok(());
        }
        let created = self.ensure_topic(name, None).await;
        created.map_err(|refusal| Refusal { code: ErrorCode::CoordinatorNotAvailable, ..refusal })
    }

    /// Room for the largest fetch, whose first batch may come on top of its limit.
    pub(crate) fn max_response_bytes(&self) -> usize {
        self.settings.fetch_max_bytes.saturating_add(self.settings.socket_request_max_bytes)
    }

    /// Runs a task that cannot outlive the broker.
    pub(crate) fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        self.tasks.spawn(self.stopped.child_token().run_until_cancelled_owned(task));
    }

    /// Runs a task that has nothing to finish when the broker stops.
    pub(crate) fn spawn_background<F: Future<Output: Send> + Send + 'static>(
        self: &Arc<Self>,
        task: impl FnOnce(Arc<Self>) -> F,
    ) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(task(self.clone())));
    }
}

/// The broker's only source of chance.
pub(crate) struct Random(Mutex<fastrand::Rng>);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Mutex::new(fastrand::Rng::with_seed(seed)))
    }

    pub(crate) fn seed(&self) -> u64 {
        self.0.lock().u64(..)
    }

    /// Like Kafka's, these ids never start with a hyphen, which a tool would take for a flag.
    ///
    /// The last 32 bits, which choose a topic's shards, come from its name. So a topic that is created
    /// again never has lower leader epochs, which librdkafka would take for stale.
    pub(crate) fn topic_id(&self, name: &str) -> TopicId {
        let tail = partition_for_key(name.as_bytes(), i32::MAX) as u128;
        loop {
            let bytes = (self.0.lock().u128(..) << 32 | tail).to_be_bytes();
            let id = TopicId(uuid::Builder::from_random_bytes(bytes).into_uuid());
            if !id.to_string().starts_with('-') {
                return id;
            }
        }
    }
}

/// The size of the volume that holds `dir`, and the bytes that it has left. Blocks.
pub(crate) fn measure_volume(dir: &Path) -> Option<[u64; 2]> {
    let volume = rustix::fs::statvfs(dir).ok()?;
    Some([volume.f_blocks, volume.f_bavail].map(|blocks| blocks.saturating_mul(volume.f_frsize)))
}

/// Runs disk work off the reactor. It goes on to its end even if the caller stops waiting.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|failure| failure.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
