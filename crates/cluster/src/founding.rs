//! Finding out which cluster a node belongs to.
//!
//! A cluster is founded only if every peer says that it is empty, so wiped nodes cannot start a new
//! one beside the old. One node founds it alone, and the others join as any later node does.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clattering_broker::{Options, StartError};
use clattering_log::{DataDir, DataDirError, During, Fs, Identity, Mode, StorageError};
use clattering_records::TopicId;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::disk::Disk;
use crate::link::Links;
use crate::machine::Manifest;
use crate::node::Node;
use crate::reception::Reception;
use crate::types::{Ballot, Member, Members, Position, RaftId};
use crate::wal::Wal;
use crate::wire::{Introduction, Request};

const PAPERS_FILE: &str = "member";
const DATA_SHARDS_PER_NODE: usize = 2;
const USUAL_REPLICAS: usize = 3;
const POLL: Duration = Duration::from_millis(25);
/// A wait is logged once it is longer than a start usually takes.
const QUIET_WAIT: Duration = Duration::from_secs(5);

/// What is fixed when a cluster is founded.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Charter {
    pub cluster_id: String,
    /// With that of the metadata.
    pub shards: usize,
    pub least_nodes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Papers {
    pub charter: Charter,
    pub raft_id: RaftId,
}

#[derive(Clone, Serialize, Deserialize)]
enum Stored {
    /// This node is to found a cluster, with what data it has.
    Seed,
    Member(Papers),
}

/// Makes the data of a stopped broker the start of a cluster. Gives its node's id. Blocks.
pub fn seed(fs: Arc<dyn Fs>, path: &Path) -> Result<i32, StartError> {
    let dir = DataDir::open_existing(fs.clone(), path)?;
    if dir.mode() == Mode::Cluster {
        return Err(StartError::Cluster(format!(
            "the data directory {path:?} is a cluster's already"
        )));
    }
    Disk::new(fs, path.into(), CancellationToken::new()).save(PAPERS_FILE, &Stored::Seed)?;
    let id = dir.node_id();
    dir.convert_for_cluster()?;
    Ok(id)
}

/// Reads this node's papers, or gets it some.
pub(crate) async fn establish(
    options: &Options,
    links: &Arc<Links>,
    reception: &Reception,
) -> Result<Papers, StartError> {
    let disk = Disk::new(options.fs.clone(), options.data_dir.clone(), CancellationToken::new());
    let cluster_id = options.cluster_id.clone();
    let identity = Identity { mode: Mode::Cluster, node_id: links.own, cluster_id };
    let asked = identity.clone();
    let papers = match on(&disk, move |disk| read(disk, &asked)).await? {
        Some(Stored::Member(papers)) => papers,
        stored => {
            let is_seed = stored.is_some();
            let empty = Introduction::Empty(links.peers.keys().copied().collect());
            *reception.introduction.lock() = Some(if is_seed { Introduction::Seed } else { empty });
            let (found, mut chance) =
                (discover(links, is_seed).await?, fastrand::Rng::with_seed(options.seed));
            let (raft_id, new_id) =
                (chance.u64(..), TopicId(uuid::Uuid::from_u128(chance.u128(..) >> 1)));
            let (own, peers) = (links.member(links.own).unwrap_or_default(), links.peers.len());
            on(&disk, move |disk| match found {
                Some(charter) => join(disk, identity, Papers { charter, raft_id }),
                None => found_alone(disk, &identity, new_id, (raft_id, own), peers),
            })
            .await?
        }
    };
    links.cluster_id.get_or_init(|| papers.charter.cluster_id.clone());
    *reception.introduction.lock() = Some(Introduction::Member(papers.charter.clone()));
    Ok(papers)
}

async fn on<T: Send + 'static>(
    disk: &Disk,
    work: impl FnOnce(&Disk) -> Result<T, StartError> + Send + 'static,
) -> Result<T, StartError> {
    disk.run(|disk| Ok::<_, StorageError>(work(disk))).await.during("use", &disk.dir)?
}

/// Blocks, as do [`join`] and [`found_alone`].
fn read(disk: &Disk, identity: &Identity) -> Result<Option<Stored>, StartError> {
    match DataDir::open_existing(disk.fs.clone(), &disk.dir) {
        Err(DataDirError::Unmarked(_)) => return Ok(None),
        opened => drop(opened?),
    }
    let _locked = DataDir::open(disk.fs.clone(), &disk.dir, identity, String::new)?;
    let stored = disk.load(PAPERS_FILE)?;
    if stored.is_none() && disk.fs.list(&disk.of_shard(0).dir).is_ok() {
        return Err(StorageError::damaged(&disk.dir.join(PAPERS_FILE), "it is missing").into());
    }
    Ok(stored)
}

fn join(disk: &Disk, identity: Identity, papers: Papers) -> Result<Papers, StartError> {
    let found = &papers.charter.cluster_id;
    if let Some(given) = identity.cluster_id.as_ref().filter(|given| *given != found) {
        return Err(StartError::Cluster(format!(
            "the peers belong to the cluster {found:?}, not to {given:?}"
        )));
    }
    let identity = Identity { cluster_id: Some(found.clone()), ..identity };
    let _locked = DataDir::open(disk.fs.clone(), &disk.dir, &identity, String::new)?;
    disk.save(PAPERS_FILE, &Stored::Member(papers.clone()))?;
    Ok(papers)
}

/// Each shard begins at a checkpoint, so that the others are sent whatever data there is.
fn found_alone(
    disk: &Disk,
    identity: &Identity,
    new_id: TopicId,
    (raft_id, own): (RaftId, Member),
    peers: usize,
) -> Result<Papers, StartError> {
    let dir = DataDir::open(disk.fs.clone(), &disk.dir, identity, || new_id.to_string())?;
    disk.save(PAPERS_FILE, &Stored::Seed)?;
    let (cluster_id, shards) = (dir.cluster_id().to_owned(), 1 + DATA_SHARDS_PER_NODE * peers);
    let first = Position { term: 1, index: 1 };
    let members = Members { voters: vec![[raft_id].into()], all: [(raft_id, own)].into() };
    let manifest = Manifest {
        applied: Some(first),
        members_since: Some(first),
        members,
        ..Manifest::default()
    };
    for disk in (0..shards).map(|shard| disk.of_shard(shard)) {
        disk.create()?;
        manifest.save(&disk, &[])?;
        Wal::found(&disk, Ballot { term: 1, candidate: raft_id, has_won: false }, first)?;
    }
    tracing::info!("founding the cluster {cluster_id}");
    let papers = Papers {
        charter: Charter { cluster_id, shards, least_nodes: peers.min(USUAL_REPLICAS) },
        raft_id,
    };
    disk.save(PAPERS_FILE, &Stored::Member(papers.clone()))?;
    Ok(papers)
}

async fn introductions(links: &Arc<Links>) -> Vec<(i32, Result<Introduction, String>)> {
    let ask =
        async |peer: Member| (peer.node, links.ask(&peer, &Request::Hello, links.lease).await);
    join_all(links.others().map(ask)).await
}

/// The cluster to join, or `None` if this node is to found one.
async fn discover(links: &Arc<Links>, is_seed: bool) -> Result<Option<Charter>, StartError> {
    let (began, ids) = (Instant::now(), BTreeSet::from_iter(links.peers.keys().copied()));
    loop {
        let mut obstacles = Vec::new();
        for (node, introduction) in introductions(links).await {
            match introduction {
                Ok(Introduction::Member(_) | Introduction::Seed) if is_seed => {
                    let message = format!(
                        "this node's data is the seed of a cluster, but node {node} has data too"
                    );
                    return Err(StartError::Cluster(message));
                }
                Ok(Introduction::Member(charter)) => return Ok(Some(charter)),
                Ok(Introduction::Empty(theirs)) if theirs == ids => {}
                Ok(Introduction::Empty(theirs)) => {
                    obstacles.push(format!("node {node} has the peers {theirs:?}"))
                }
                Ok(Introduction::Seed) => obstacles.push(format!("node {node} is to found it")),
                Err(cause) => obstacles.push(format!("node {node}: {cause}")),
            }
        }
        if obstacles.is_empty() && (is_seed || ids.first() == Some(&links.own)) {
            return Ok(None);
        }
        if began.elapsed() > QUIET_WAIT {
            let obstacles = obstacles.join("; ");
            links.warn_seldom(format_args!(
                "waiting for a cluster, or for every peer to found one ({obstacles})"
            ));
        }
        sleep(POLL.max(began.elapsed().min(QUIET_WAIT) / 10)).await;
    }
}

/// While a node starts, says what keeps it waiting. Ends only if waiting is of no use.
pub(crate) async fn find_fault(node: &Node) -> String {
    let (links, began, own) = (&node.links, Instant::now(), &node.charter.cluster_id);
    loop {
        sleep(links.lease).await;
        let (mut foreign, mut silent) = (Vec::new(), Vec::new());
        for (peer, introduction) in introductions(links).await {
            match introduction {
                Ok(Introduction::Member(charter)) if charter.cluster_id != *own => {
                    foreign.push(charter.cluster_id)
                }
                Ok(_) => {}
                Err(cause) => silent.push(format!("node {peer}: {cause}")),
            }
        }
        if foreign.len() * 2 > links.peers.len() {
            return format!(
                "this node's data belongs to the cluster {own:?}, and its peers to {:?}",
                foreign[0]
            );
        }
        if began.elapsed() > QUIET_WAIT {
            let hint = "they all answer; a node that was removed or replaced needs an empty data directory";
            let detail = if silent.is_empty() { hint.into() } else { silent.join("; ") };
            links.warn_seldom(format_args!(
                "waiting to catch up with a majority of the nodes ({detail})"
            ));
        }
    }
}
