//! What a node is started with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use clattering_log::Fs;
use clattering_metadata::{Address, Settings};

use crate::network::Transport;

/// Every node votes in the metadata shard, whose leader therefore sends heartbeats to all of them.
pub const MAX_NODES: usize = 100;

/// What a node shares with its broker. Both must be given the same.
pub struct NodeOptions {
    pub settings: Settings,
    pub fs: Arc<dyn Fs>,
    pub data_dir: PathBuf,
    /// With `None`, the node takes the id of its data directory or of its peers, or a new one.
    pub cluster_id: Option<String>,
    /// The node draws its ids from this seed, so it must differ between runs.
    pub seed: u64,
}

/// How a node reaches its peers and replicates to them.
#[derive(Clone)]
pub struct PeerOptions {
    /// These are the addresses of all nodes by their ids, this node's own included.
    pub peers: BTreeMap<i32, Address>,
    pub transport: Arc<dyn Transport>,
    /// A shard takes a checkpoint whenever its log has grown by this much.
    pub checkpoint_bytes: u64,
    /// If there are separate controllers, they add the other nodes to `peers`.
    pub controllers: Option<Controllers>,
}

/// How a broker reaches its separate controllers.
#[derive(Clone)]
pub struct Controllers {
    pub addresses: BTreeMap<i32, Address>,
    pub transport: Arc<dyn Transport>,
}

impl PeerOptions {
    pub fn new(peers: BTreeMap<i32, Address>, transport: impl Transport + 'static) -> Self {
        Self {
            peers,
            transport: Arc::new(transport),
            checkpoint_bytes: 32 << 20,
            controllers: None,
        }
    }
}
