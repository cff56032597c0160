//! The errors of a node.

use std::io;
use std::path::PathBuf;

use clattering_log::{DataDirError, StorageError};
use clattering_replication::ClusterError;
use openraft::errors::{Fatal, RaftError};
use tokio::time::error::Elapsed;

use crate::format::RaftTypes;

/// Why a node did not start. Each variant displays as one line.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("cannot register with the controllers: {0}")]
    Register(io::Error),
    #[error("a cluster has at most {0} nodes")]
    TooManyNodes(usize),
    #[error("the data directory {0:?} is a cluster's already")]
    AlreadyInCluster(PathBuf),
    #[error("the peers belong to the cluster {found:?}, not to {given:?}")]
    WrongClusterId { found: String, given: String },
    #[error("this node's data is the seed of a cluster, but node {0} has data too")]
    SecondSeed(i32),
    #[error("this node's data belongs to the cluster {own:?}, and its peers to {theirs:?}")]
    ForeignPeers { own: String, theirs: String },
}

/// Why a running node could not do something.
///
/// A peer is sent only the message, and shows it after this node's id. So "it" means this node.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    // A request has reached the wrong node, or has come at the wrong time.
    #[error("its id is {0}")]
    WrongNode(i32),
    #[error("it belongs to another cluster")]
    WrongCluster,
    #[error("it has been replaced")]
    Replaced,
    #[error("it has no such shard")]
    UnknownShard,
    #[error("it is only a controller")]
    OnlyController,
    #[error("it is starting")]
    Starting,
    #[error("it is stopping")]
    BrokerStopping,
    #[error("the node is stopping")]
    Stopping,
    #[error("the broker is not running")]
    NoBroker,
    #[error("shard {0} is not running")]
    ShardNotRunning(usize),
    #[error("the shard has stopped")]
    ShardStopped,

    // A shard has no leader that can do the work.
    #[error("the cluster has no leader just now")]
    NoLeader,
    #[error("it does not lead the metadata")]
    NotMetadataLeader,
    #[error("others have taken its place")]
    LeaderChanged,
    #[error("no majority answers")]
    NoLease,
    #[error("a later epoch has begun")]
    LaterEpoch,
    #[error("a majority did not store it in time")]
    ProposalTimedOut,
    #[error("its successor did not take over")]
    HandOverTimedOut,
    #[error("the candidate lacks entries that it has acknowledged")]
    CandidateLacksEntries,

    // The members cannot change as asked.
    #[error("there is no node {0}")]
    UnknownNode(i32),
    #[error("node {0} is running, or was a moment ago")]
    AdmitRunningNode(i32),
    #[error("node {0} is running, or was a moment ago; stop it first")]
    RemoveRunningNode(i32),
    #[error("a cluster has at most {0} nodes")]
    TooManyNodes(usize),
    #[error("this cluster keeps at least {0} nodes; add another first")]
    TooFewNodes(usize),
    #[error("a majority did not answer in time")]
    MembershipTimedOut,

    // The leader's partitions have changed while a follower was catching up.
    #[error("a partition was deleted or has moved")]
    PartitionGone,
    #[error("a segment was removed or compacted meanwhile")]
    SegmentGone,
    #[error("it has fewer records than are needed")]
    SourceIsBehind,
    #[error("another copy of the partition is under way")]
    CopyUnderWay,

    /// A peer has refused a request with this message.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    TimedOut(#[from] Elapsed),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// This holds an error of openraft or of another library, which no caller tells apart.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub fn other(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Other(Box::new(cause))
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<RaftError<RaftTypes, E>> for Error {
    fn from(cause: RaftError<RaftTypes, E>) -> Self {
        Self::other(cause)
    }
}

impl From<Error> for ClusterError {
    fn from(cause: Error) -> Self {
        match cause {
            Error::UnknownNode(node) => Self::UnknownNode(node),
            Error::NoLeader => Self::NoLeader,
            other => Self::Failed(other.into()),
        }
    }
}

impl From<Fatal<RaftTypes>> for Error {
    fn from(cause: Fatal<RaftTypes>) -> Self {
        Self::other(cause)
    }
}
