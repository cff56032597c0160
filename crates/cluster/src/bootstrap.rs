//! Finds out which cluster a node belongs to, and founds one if there is none.
//!
//! A cluster is founded only if every peer says that it is empty, so wiped nodes cannot start a new
//! cluster beside the old one. One node founds it alone, and the others join as any later node
//! does.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clattering_log::{DataDir, DataDirError, During, Fs, Identity, Mode, StorageError};
use clattering_records::TopicId;
use clattering_replication::METADATA_SHARD;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, StartError};
use crate::format::{ClusterInfo, Member, NodeStatus, PeerRequest, RaftId};
use crate::network::Peers;
use crate::node::Node;
use crate::options::NodeOptions;
use crate::peer_server::PeerServer;
use crate::shard::found_shard;
use crate::storage::Disk;

const MEMBER_FILE: &str = "member";
const DATA_SHARDS_PER_NODE: usize = 2;
const USUAL_REPLICAS: usize = 3;
const POLL: Duration = Duration::from_millis(25);
/// A wait is logged once it is longer than a start usually takes.
const QUIET_WAIT: Duration = Duration::from_secs(5);

/// Which cluster a data directory belongs to, and as which Raft member.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NodeIdentity {
    pub cluster: ClusterInfo,
    pub raft_id: RaftId,
}

#[derive(Clone, Serialize, Deserialize)]
enum MemberFile {
    /// This node is to found a cluster, with whatever data it has.
    Seed,
    Member(NodeIdentity),
}

/// Which node founds the cluster, if all are empty.
#[derive(Clone, Copy)]
pub(crate) enum Founder {
    /// All nodes must have been given the same peers.
    LowestPeer,
    /// The controllers name this node. Brokers that register later are unknown to it.
    FirstRegistered(Option<i32>),
}

/// Makes the data of a stopped broker the start of a cluster, and returns its node id. This call
/// blocks.
pub fn seed(fs: Arc<dyn Fs>, path: &Path) -> Result<i32, StartError> {
    let dir = DataDir::open_existing(fs.clone(), path)?;
    if dir.mode() == Mode::Cluster {
        return Err(StartError::AlreadyInCluster(path.into()));
    }
    Disk::new(fs, path.into(), CancellationToken::new()).save(MEMBER_FILE, &MemberFile::Seed)?;
    let id = dir.node_id();
    dir.convert_for_cluster()?;
    Ok(id)
}

/// Reads this node's identity. A node that has none first joins or founds a cluster.
pub(crate) async fn load_identity(
    options: &NodeOptions,
    peers: &Arc<Peers>,
    server: &PeerServer,
    founder: Founder,
) -> Result<NodeIdentity, StartError> {
    let disk = Disk::new(options.fs.clone(), options.data_dir.clone(), CancellationToken::new());
    let cluster_id = options.cluster_id.clone();
    let dir_id = Identity { mode: Mode::Cluster, node_id: peers.own_id, cluster_id };
    let asked = dir_id.clone();
    let identity = match on_disk_thread(&disk, move |disk| read_member_file(disk, &asked)).await? {
        Some(MemberFile::Member(identity)) => identity,
        stored => {
            let is_seed = stored.is_some();
            let empty = NodeStatus::Empty(peers.addresses.keys().copied().collect());
            *server.status.lock() = Some(if is_seed { NodeStatus::Seed } else { empty });
            let (found, mut rng) =
                (discover(peers, is_seed, founder).await?, fastrand::Rng::with_seed(options.seed));
            let (raft_id, new_id) =
                (rng.u64(..), TopicId(uuid::Uuid::from_u128(rng.u128(..) >> 1)));
            let own = peers.member(peers.own_id).unwrap_or_default();
            let size = match founder {
                Founder::LowestPeer => (peers.addresses.len(), peers.addresses.len()),
                Founder::FirstRegistered(_) => (USUAL_REPLICAS, options.settings.least_brokers()),
            };
            on_disk_thread(&disk, move |disk| match found {
                Some(cluster) => join(disk, dir_id, NodeIdentity { cluster, raft_id }),
                None => found_alone(disk, &dir_id, new_id, (raft_id, own), size),
            })
            .await?
        }
    };
    peers.cluster_id.get_or_init(|| identity.cluster.cluster_id.clone());
    *server.status.lock() = Some(NodeStatus::Member(identity.cluster.clone()));
    Ok(identity)
}

async fn on_disk_thread<T: Send + 'static>(
    disk: &Disk,
    work: impl FnOnce(&Disk) -> Result<T, StartError> + Send + 'static,
) -> Result<T, StartError> {
    disk.run(|disk| Ok::<_, StorageError>(work(disk))).await.during("use", &disk.dir)?
}

/// Reads the member file. This call blocks, as do [`join`] and [`found_alone`].
fn read_member_file(disk: &Disk, dir_id: &Identity) -> Result<Option<MemberFile>, StartError> {
    match DataDir::open_existing(disk.fs.clone(), &disk.dir) {
        Err(DataDirError::Unmarked(_)) => return Ok(None),
        opened => drop(opened?),
    }
    let _locked = DataDir::open(disk.fs.clone(), &disk.dir, dir_id, String::new)?;
    let stored = disk.load(MEMBER_FILE)?;
    if stored.is_none() && disk.fs.list(&disk.of_shard(METADATA_SHARD, 0).dir).is_ok() {
        return Err(StorageError::damaged(&disk.dir.join(MEMBER_FILE), "it is missing").into());
    }
    Ok(stored)
}

fn join(disk: &Disk, dir_id: Identity, identity: NodeIdentity) -> Result<NodeIdentity, StartError> {
    let found = &identity.cluster.cluster_id;
    if let Some(given) = dir_id.cluster_id.as_ref().filter(|given| *given != found) {
        return Err(StartError::WrongClusterId { found: found.clone(), given: given.clone() });
    }
    let dir_id = Identity { cluster_id: Some(found.clone()), ..dir_id };
    let _locked = DataDir::open(disk.fs.clone(), &disk.dir, &dir_id, String::new)?;
    disk.save(MEMBER_FILE, &MemberFile::Member(identity.clone()))?;
    Ok(identity)
}

/// Founds a cluster. Each shard begins at a checkpoint, so that the other nodes are sent whatever
/// data this one has. The shards are made for `node_count` nodes, and `min_nodes` must have joined
/// before any node serves.
fn found_alone(
    disk: &Disk,
    dir_id: &Identity,
    new_id: TopicId,
    (raft_id, own): (RaftId, Member),
    (node_count, min_nodes): (usize, usize),
) -> Result<NodeIdentity, StartError> {
    let dir = DataDir::open(disk.fs.clone(), &disk.dir, dir_id, || new_id.to_string())?;
    disk.save(MEMBER_FILE, &MemberFile::Seed)?;
    // The cluster adds the shards of further nodes as it balances itself.
    let shards = 1 + DATA_SHARDS_PER_NODE * node_count.min(USUAL_REPLICAS);
    for shard in 0..shards {
        found_shard(&disk.of_shard(shard, 0), [(raft_id, own.clone())].into())?;
    }
    let cluster_id = dir.cluster_id().to_owned();
    tracing::info!("founding the cluster {cluster_id}");
    let identity = NodeIdentity {
        cluster: ClusterInfo { cluster_id, shards, min_nodes: min_nodes.min(USUAL_REPLICAS) },
        raft_id,
    };
    disk.save(MEMBER_FILE, &MemberFile::Member(identity.clone()))?;
    Ok(identity)
}

async fn statuses(peers: &Arc<Peers>) -> Vec<(i32, Result<NodeStatus, Error>)> {
    let ask =
        async |peer: Member| (peer.node, peers.ask(&peer, &PeerRequest::Hello, peers.lease).await);
    join_all(peers.others().map(ask)).await
}

/// Returns the cluster to join, or `None` if this node is to found one.
async fn discover(
    peers: &Arc<Peers>,
    is_seed: bool,
    founder: Founder,
) -> Result<Option<ClusterInfo>, StartError> {
    let (started, ids) = (Instant::now(), BTreeSet::from_iter(peers.addresses.keys().copied()));
    let (founder, may_differ) = match founder {
        Founder::LowestPeer => (ids.first().copied(), false),
        Founder::FirstRegistered(node) => (node, true),
    };
    loop {
        let mut obstacles = Vec::new();
        for (node, status) in statuses(peers).await {
            match status {
                Ok(NodeStatus::Member(_) | NodeStatus::Seed) if is_seed => {
                    return Err(StartError::SecondSeed(node));
                }
                Ok(NodeStatus::Member(cluster)) => return Ok(Some(cluster)),
                Ok(NodeStatus::Empty(theirs)) if theirs == ids || may_differ => {}
                Ok(NodeStatus::Empty(theirs)) => {
                    obstacles.push(format!("node {node} has the peers {theirs:?}"))
                }
                Ok(NodeStatus::Seed) => obstacles.push(format!("node {node} is to found it")),
                Err(cause) => obstacles.push(format!("node {node}: {cause}")),
            }
        }
        if obstacles.is_empty() && (is_seed || founder == Some(peers.own_id)) {
            return Ok(None);
        }
        if started.elapsed() > QUIET_WAIT {
            let obstacles = obstacles.join("; ");
            peers.warn_rate_limited(format_args!(
                "waiting for a cluster, or for every peer to found one ({obstacles})"
            ));
        }
        sleep(POLL.max(started.elapsed().min(QUIET_WAIT) / 10)).await;
    }
}

/// Logs what keeps a starting node waiting. It returns only if waiting is of no use.
pub(crate) async fn watch_start(node: &Node) -> StartError {
    let (peers, started, own) = (&node.peers, Instant::now(), &node.cluster.cluster_id);
    loop {
        sleep(peers.lease).await;
        let (mut foreign, mut silent) = (Vec::new(), Vec::new());
        for (peer, status) in statuses(peers).await {
            match status {
                Ok(NodeStatus::Member(cluster)) if cluster.cluster_id != *own => {
                    foreign.push(cluster.cluster_id)
                }
                Ok(_) => {}
                Err(cause) => silent.push(format!("node {peer}: {cause}")),
            }
        }
        if foreign.len() * 2 > peers.addresses.len() {
            return StartError::ForeignPeers { own: own.clone(), theirs: foreign.swap_remove(0) };
        }
        if started.elapsed() > QUIET_WAIT {
            let hint = "they all answer; a node that was removed or replaced needs an empty data directory";
            let detail = if silent.is_empty() { hint.into() } else { silent.join("; ") };
            peers.warn_rate_limited(format_args!(
                "waiting to catch up with a majority of the nodes ({detail})"
            ));
        }
    }
}
