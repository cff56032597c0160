//! Replication on `openraft`. An implementation detail of `clattering`.
//!
//! Partitions are grouped into shards, and each shard is a Raft group of some of the nodes. A broker
//! sees its node only as a [`Cluster`]. Each module imports only from those that follow it here:
//!
//! - `bootstrap` finds or founds the node's cluster, and `handle` implements [`Cluster`].
//! - `hand_over` passes partitions from one shard to another.
//! - `lifecycle` starts the tasks, joins the cluster, and hands shards over at a stop.
//! - `held_shards` opens and closes shards as the metadata says.
//! - `peer_server` answers the other nodes, and `catch_up` brings a late follower up to date.
//! - `controller` lets brokers find one another through separate controllers.
//! - `raft_driver` runs a shard's Raft instance, with its heartbeats and checkpoints.
//! - `membership` changes a shard's voters, `leader` runs its epochs, and `proposer` proposes its writes.
//! - `node` and `shard` hold the shared state. `shard` also has the Raft state machine.
//! - `copier` copies partitions from other nodes.
//! - `options` are what a node starts with, `network` connects it, and `storage` has the Raft log.
//! - `error` says what can fail, and `format` defines all that is stored or sent.

mod bootstrap;
mod catch_up;
mod controller;
mod copier;
mod error;
mod format;
mod hand_over;
mod handle;
mod held_shards;
mod leader;
mod lifecycle;
mod membership;
mod network;
mod node;
mod options;
mod peer_server;
mod proposer;
mod raft_driver;
mod shard;
mod storage;

use std::sync::Arc;

use clattering_replication::Cluster;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::bootstrap::Founder;
pub use self::bootstrap::seed;
pub use self::controller::Controller;
pub use self::error::StartError;
use self::handle::Handle;
use self::network::Peers;
pub use self::network::{Duplex, PeerTls, Stream, Tcp, Transport, new_secret};
use self::node::Node;
pub use self::options::{Controllers, MAX_NODES, NodeOptions, PeerOptions};
use self::peer_server::PeerServer;
use self::storage::Disk;

/// A node that knows its cluster, and whose broker has yet to start. Dropping it stops the node.
pub struct StartingNode {
    node: Arc<Node>,
    stop_on_drop: DropGuard,
}

impl StartingNode {
    /// Starts to answer the peers, and waits until this node has found or founded its cluster.
    pub async fn new(options: NodeOptions, peering: PeerOptions) -> Result<Self, StartError> {
        let PeerOptions { peers: mut addresses, transport, checkpoint_bytes, controllers } =
            peering;
        if addresses.len() > MAX_NODES {
            return Err(StartError::TooManyNodes(MAX_NODES));
        }
        let stopped = CancellationToken::new();
        let stop_on_drop = stopped.clone().drop_guard();
        let mut founder = Founder::LowestPeer;
        if let Some((controllers, own)) = controllers.zip(addresses.get(&options.settings.node_id))
        {
            let registered = controller::register(&options, own, controllers, &stopped).await;
            let registered = registered.map_err(StartError::Register)?;
            founder = Founder::FirstRegistered(registered.founder);
            addresses = registered.brokers.into_iter().chain(addresses).collect();
        }
        let peers = Arc::new(Peers::new(&options.settings, addresses, transport));
        let server = PeerServer::start(peers.clone(), stopped.clone());
        let bootstrap::NodeIdentity { cluster, raft_id } =
            bootstrap::load_identity(&options, &peers, &server, founder).await?;
        let disk = Disk::new(options.fs, options.data_dir, stopped);
        let node = Node::new(raft_id, cluster, peers, disk, options.settings, checkpoint_bytes);
        server.set_node(&node);
        Ok(Self { node, stop_on_drop })
    }

    pub fn cluster_id(&self) -> &str {
        &self.node.cluster.cluster_id
    }

    /// Calls `start`, which must start a broker with the [`Cluster`] that it is given. Once that has
    /// succeeded, the node runs until the broker stops it.
    ///
    /// A broker waits for a majority. This call ends that wait if the peers belong to another cluster.
    pub async fn start_broker<B, E, F>(
        self,
        start: impl FnOnce(Arc<dyn Cluster>) -> F,
    ) -> Result<Result<B, E>, StartError>
    where
        F: Future<Output = Result<B, E>>,
    {
        let started = tokio::select! {
            started = start(Arc::new(Handle::new(self.node.clone()))) => started,
            cause = bootstrap::watch_start(&self.node) => return Err(cause),
        };
        Ok(started.inspect(|_| _ = self.stop_on_drop.disarm()))
    }
}
