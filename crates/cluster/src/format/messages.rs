//! The messages between nodes. Nodes of different versions exchange them.
//!
//! A message has a head, which is one of these types, and a tail of bytes that the head describes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    EntryHead, LogPosition, Manifest, Member, PartitionExtent, PartitionId, RaftId, StoredVote,
};

/// This precedes each request, so that a node that has taken over another node's address refuses
/// the requests that are meant for that node.
#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub cluster_id: Option<String>,
    pub node: i32,
}

/// The response to each request is a `Result`, whose error is a message for an operator.
#[derive(Serialize, Deserialize)]
pub(crate) enum PeerRequest {
    /// Asks for the [`NodeStatus`]. A node of any cluster may send it.
    Hello,
    Admit {
        id: RaftId,
        member: Member,
    },
    Remove {
        node: i32,
    },
    /// The tail is a request from one broker to another, and the response's tail is the reply.
    Broker,
    Shard {
        number: usize,
        to: Option<RaftId>,
        request: ShardRequest,
    },
    /// A broker sends this to its controllers. The response lists all brokers.
    Register(Member),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum NodeStatus {
    /// The node has no data, and was started with these peers.
    Empty(BTreeSet<i32>),
    /// The node is about to found a cluster with its data.
    Seed,
    Member(ClusterInfo),
}

/// The facts that are fixed when a cluster is founded.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ClusterInfo {
    pub cluster_id: String,
    /// The cluster was founded with so many shards, the metadata shard included.
    pub shards: usize,
    pub min_nodes: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ShardRequest {
    /// Raft's AppendEntries, whose tail holds the proposals. The response is an [`AppendResponse`].
    /// Its tail says how many requests the follower takes at a time on one connection, if that is
    /// more than one.
    Append {
        vote: StoredVote,
        previous: Option<LogPosition>,
        committed: Option<LogPosition>,
        entries: Vec<EntryHead>,
    },
    /// Raft's RequestVote. The response is a [`VoteResult`].
    Vote {
        vote: StoredVote,
        last: Option<LogPosition>,
        is_pre_vote: bool,
        /// If a leader is handing over to this candidate, this is that leader's vote.
        transfer_from: Option<StoredVote>,
    },
    Transfer {
        vote: StoredVote,
        to: RaftId,
        last: Option<LogPosition>,
    },
    /// Raft's InstallSnapshot. The response is the follower's vote once it has caught up, and
    /// `None` until then.
    Snapshot {
        vote: StoredVote,
        /// The manifest may not list the leader, which can have joined after the checkpoint.
        leader: Member,
        manifest: Manifest,
    },
    /// Asks whether the node is ready to lead, and has applied nearly this many entries.
    WouldLead {
        applied: u64,
    },
    SetPreferredLeader {
        node: i32,
    },
    /// Asks for a [`PartitionList`].
    List,
    /// Asks whether the batches from an offset on are still as they were written. If they are, the
    /// response's tail holds the first of them.
    Read {
        partition: PartitionId,
        from: i64,
    },
    /// Asks for a partition's start offset and segments. The response's tail is its checkpoint.
    PartitionDescription {
        partition: PartitionId,
    },
    /// Asks for a segment's bytes from a position on. The response's tail holds the first of them.
    Segment {
        partition: PartitionId,
        segment: SegmentId,
        position: u64,
    },
    /// Tells a follower that it has lost entries, and up to which one it had acknowledged them.
    LostEntries {
        acknowledged: LogPosition,
    },
    /// Asks how long clients may still be waiting to reconnect to the node.
    ReconnectWait,
    /// Asks for a [`PartitionList`] of these partitions alone.
    ListSome(Vec<PartitionId>),
}

/// A segment's base offset, generation and size.
pub(crate) type SegmentId = (i64, i64, u64);

#[derive(Serialize, Deserialize)]
pub(crate) enum AppendResponse {
    All,
    UpTo(Option<LogPosition>),
    Conflict,
    HigherVote(StoredVote),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct VoteResult {
    pub vote: StoredVote,
    pub is_granted: bool,
    pub last: Option<LogPosition>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PartitionList {
    pub metadata_end: i64,
    /// Only the partitions that have been written are listed.
    pub partitions: Vec<PartitionExtent>,
}
