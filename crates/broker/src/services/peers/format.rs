//! Whether every node of the cluster can read the records of this node's format.
//!
//! During a rolling upgrade, any node may become a group's coordinator. A node of format 1 cannot
//! load a partition that has a pause or a history record. So no node writes those until each node
//! has confirmed format 2. That stays true, because an upgraded node's old binary refuses its directory.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{PeerRequest, Peers};

/// This is the first format that has pauses and the history of groups.
const GROUP_CONTROL_FORMAT: u32 = 2;

/// A node may still run a version that cannot read the records of pauses and of history.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "node {0} runs an older version of Clattering, or has been out of reach since this node started"
)]
pub struct OlderNode(i32);

#[derive(Default)]
pub(crate) struct ClusterFormat {
    is_confirmed: AtomicBool,
    upgraded_nodes: Mutex<BTreeSet<i32>>,
}

impl ClusterFormat {
    pub(crate) fn is_confirmed(&self) -> bool {
        self.is_confirmed.load(Relaxed)
    }

    /// A stored record of the format also shows that every node has confirmed it.
    pub(crate) fn confirm(&self) {
        self.is_confirmed.store(true, Relaxed);
    }
}

impl Peers {
    /// Succeeds if every node can read pauses and history. It asks only the nodes that have not
    /// confirmed that yet, and takes at most two leases.
    pub(crate) async fn check_format(&self) -> Result<(), OlderNode> {
        let ClusterFormat { upgraded_nodes, .. } = &*self.format;
        if self.format.is_confirmed() {
            return Ok(());
        }
        let nodes = self.catalog.topics().leaders.of_metadata().replicas.clone();
        if !nodes.contains(&self.env.id.0) {
            return Err(OlderNode(self.env.id.0));
        }
        let unknown = || nodes.iter().copied().filter(|it| !upgraded_nodes.lock().contains(it));
        let ask = |node| async move {
            let answer = self.ask::<(u32, bool)>(node, PeerRequest::Format);
            if let Ok(Ok((GROUP_CONTROL_FORMAT.., is_confirmed))) =
                timeout(self.env.settings.cluster_lease * 2, answer).await
            {
                upgraded_nodes.lock().insert(node);
                if is_confirmed {
                    self.format.confirm();
                }
            }
        };
        join_all(unknown().map(ask)).await;
        match unknown().next().filter(|_| !self.format.is_confirmed()) {
            Some(node) => Err(OlderNode(node)),
            None => {
                self.format.confirm();
                Ok(())
            }
        }
    }
}
