//! Replication on `openraft`. An implementation detail of `clattering`.
//!
//! Partitions are grouped into shards, and each shard is a Raft group of all the nodes. Its `wal`
//! is the Raft log, and its partitions are the state `machine`. The node that is `leading` proposes
//! what its partitions have queued, while a `keeper` sees to checkpoints, members and balance.

mod catch_up;
mod disk;
mod founding;
mod keeper;
mod leading;
mod link;
mod log_reversion;
mod machine;
mod members;
mod network;
mod node;
mod reception;
mod reconnect_wait;
mod shard;
mod step;
mod transport;
mod types;
mod wal;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use clattering_broker::{Broker, Listeners, Options, StartError};
use clattering_metadata::Address;
use tokio_util::sync::CancellationToken;

pub use self::founding::seed;
pub use self::link::new_secret;
pub use self::transport::{Duplex, Stream, Tcp, Transport};

use self::link::Links;
use self::node::Node;
use self::reception::Reception;

/// Every node holds every partition, so more would only slow writes down.
pub const MAX_NODES: usize = 9;

/// What a broker needs besides its [`Options`] to be a node of a cluster.
#[derive(Clone)]
pub struct Peering {
    /// By node id, this node's own included.
    pub peers: BTreeMap<i32, Address>,
    pub transport: Arc<dyn Transport>,
    /// How much a shard's log grows between two checkpoints.
    pub checkpoint_bytes: u64,
}

impl Peering {
    pub fn new(peers: BTreeMap<i32, Address>, transport: impl Transport + 'static) -> Self {
        Self { peers, transport: Arc::new(transport), checkpoint_bytes: 32 << 20 }
    }
}

/// Founds or joins the cluster, and returns once this node has caught up with it.
pub async fn start(
    listeners: Listeners,
    options: Options,
    peering: Peering,
) -> Result<Broker, StartError> {
    if peering.peers.len() > MAX_NODES {
        return Err(StartError::Cluster(format!("a cluster has at most {MAX_NODES} nodes")));
    }
    let stopped = CancellationToken::new();
    let guard = stopped.clone().drop_guard();
    let links = Arc::new(Links::new(&options.settings, &peering));
    let reception = Reception::open(links.clone(), stopped.clone());
    let papers = founding::establish(&options, &links, &reception).await?;
    let cluster_id = Some(papers.charter.cluster_id.clone());
    let node = Node::new(&options, papers, links, peering.checkpoint_bytes, stopped);
    reception.admit_to(&node);
    let cluster = Some(Arc::new(node::Handle(node.clone())) as _);
    let broker = tokio::select! {
        started = Broker::start(listeners, Options { cluster, cluster_id, ..options }) => started?,
        cause = founding::find_fault(&node) => return Err(StartError::Cluster(cause)),
    };
    guard.disarm();
    Ok(broker)
}
