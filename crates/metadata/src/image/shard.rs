//! A shard is a Raft group that replicates a set of partitions. The metadata says which nodes
//! should hold each data shard, and repeats what each shard's leader has reported.

use serde::{Deserialize, Serialize};

/// This shard holds the metadata log and nothing else. Every node is one of its voters.
pub const METADATA_SHARD: usize = 0;

/// These nodes should hold a data shard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// The preferred leader comes first.
    pub replicas: Vec<Replica>,
    /// These nodes keep their copies until the shard's leader reports that `replicas` have taken over.
    pub leaving: Vec<Replica>,
    /// This is the replication factor. There are fewer replicas only if there are too few nodes.
    pub factor: usize,
    /// A user has chosen the replicas, so they change only to drain or to replace a node.
    pub is_manual: bool,
    /// This rises whenever the set of replicas changes.
    pub version: u32,
    /// These are the directory ids of the first replicas, by node id. Each of those directories starts
    /// the Raft group with the same members. The list is emptied when the replicas first change.
    pub founders: Vec<(i32, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    pub node: i32,
    /// The node was added in this version of the shard. A node that leaves a shard deletes its votes,
    /// so if it returns, this number makes it another member of the Raft group.
    pub since: u32,
}

/// This is what a shard's leader has last reported. Nodes that do not hold the shard rely on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardState {
    pub leader: i32,
    pub epoch: i32,
    /// These are the voters, with the preferred leader first.
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
}

impl Shard {
    /// Returns the nodes that should hold the shard, with the preferred leader first.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = i32> + Clone {
        self.replicas.iter().map(|it| it.node)
    }

    pub fn has_replica_on(&self, node: i32) -> bool {
        self.nodes().any(|it| it == node)
    }

    /// Returns the node's replica, which may be leaving.
    pub fn held_by(&self, node: i32) -> Option<Replica> {
        self.replicas.iter().chain(&self.leaving).copied().find(|it| it.node == node)
    }

    /// Returns the shard with `nodes` as its replicas. The nodes that it had besides are leaving.
    pub(crate) fn moved_to(&self, nodes: &[i32]) -> Self {
        let is_same_set =
            nodes.len() == self.replicas.len() && nodes.iter().all(|&it| self.has_replica_on(it));
        let version = self.version + u32::from(!is_same_set);
        let replica = |&node| self.held_by(node).unwrap_or(Replica { node, since: version });
        let earlier = self.replicas.iter().chain(&self.leaving);
        Self {
            replicas: nodes.iter().map(replica).collect(),
            leaving: earlier.copied().filter(|it| !nodes.contains(&it.node)).collect(),
            founders: if is_same_set { self.founders.clone() } else { Vec::new() },
            version,
            ..*self
        }
    }
}
