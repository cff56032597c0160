//! All brokers of one process: one broker, one node of a cluster, or a whole cluster.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use tokio::sync::RwLock;

use super::{LocalError, LocalNode, TIMEOUT};
use crate::control::{Control, Seed};

/// It is cheap to clone. Its async methods must run on a tokio runtime.
#[derive(Clone)]
pub struct LocalNodes {
    nodes: Arc<[Arc<LocalNode>]>,
    seed: Option<Arc<Seed>>,
    /// A reset and a move of the clock take this lock alone. Starts and stops share it, since a
    /// start may wait for another node's.
    pub(super) changing: Arc<RwLock<()>>,
}

impl LocalNodes {
    /// Takes at least one node. The first start and each reset apply `seed`.
    pub fn new(nodes: impl IntoIterator<Item = Arc<LocalNode>>, seed: Option<Seed>) -> Self {
        Self {
            nodes: nodes.into_iter().collect(),
            seed: seed.map(Arc::new),
            changing: Arc::default(),
        }
    }

    pub fn all(&self) -> &[Arc<LocalNode>] {
        &self.nodes
    }

    pub fn node(&self, id: i32) -> Result<&Arc<LocalNode>, LocalError> {
        self.nodes.iter().find(|node| node.id() == id).ok_or(LocalError::NoSuchNode(id))
    }

    /// Returns the nodes' addresses, for a client's `bootstrap.servers`.
    pub fn bootstrap(&self) -> String {
        Vec::from_iter(self.nodes.iter().filter_map(|node| node.bootstrap())).join(",")
    }

    /// Returns the nodes that run. The call fails if there is none.
    pub fn running(&self) -> Result<Vec<(Arc<LocalNode>, Control)>, LocalError> {
        let running = self.nodes.iter().filter_map(|node| Some((node.clone(), node.control()?)));
        Some(Vec::from_iter(running)).filter(|it| !it.is_empty()).ok_or(LocalError::Stopped)
    }

    /// Returns the control of the first node that runs.
    pub fn control(&self) -> Option<Control> {
        self.nodes.iter().find_map(|node| node.control())
    }

    /// Returns the control of a node that has run, which knows the users and ACLs as of its stop.
    pub fn latest_control(&self) -> Option<Control> {
        self.nodes.iter().find_map(|node| node.latest_control())
    }

    /// Starts the nodes for the first time. A node of a cluster that has nodes in other processes
    /// waits for a majority without a limit.
    pub async fn launch(&self) -> Result<(), LocalError> {
        let patience = if self.is_whole() { TIMEOUT } else { Duration::MAX };
        // If one node cannot start, the others may never have a majority, so this does not wait.
        let start = |node: &Arc<LocalNode>| node.clone().start_with(self.seed.clone(), patience);
        let starts = Vec::from_iter(self.nodes.iter().map(start));
        try_join_all(starts).await?;
        let (node, control) = self.running()?.remove(0);
        match self.seed.clone().filter(|_| node.link.get().is_some()) {
            Some(seed) => {
                let applied = node.spawn(async move { control.apply_seed(&seed).await }).await?;
                applied.map_err(LocalError::start)
            }
            None => Ok(()),
        }
    }

    /// Starts the stopped nodes. They start in parallel, because each waits for a majority.
    pub async fn start(&self) -> Result<(), LocalError> {
        let _shared = self.changing.read().await;
        self.on_each(LocalNode::start).await
    }

    /// Stops the nodes in parallel. If they stopped one by one, each would first hand its
    /// partitions to the next.
    pub async fn stop(&self) -> Result<(), LocalError> {
        let _shared = self.changing.read().await;
        self.on_each(LocalNode::stop).await
    }

    pub async fn stop_node(&self, id: i32) -> Result<(), LocalError> {
        let _shared = self.changing.read().await;
        self.node(id)?.clone().stop().await
    }

    pub async fn restart_node(&self, id: i32) -> Result<(), LocalError> {
        let _shared = self.changing.read().await;
        self.node(id)?.clone().restart().await
    }

    /// Stops the nodes for good.
    pub async fn close(&self) -> Result<(), LocalError> {
        self.on_each(LocalNode::close).await
    }

    /// Removes all data and faults, sets the clock back, and starts the nodes as at first.
    pub async fn reset(&self) -> Result<(), LocalError> {
        self.check_is_disposable()?;
        let _alone = self.changing.write().await;
        match self.on_each(LocalNode::stop).await {
            // It does not matter if data that is about to be removed was not closed cleanly.
            Ok(()) | Err(LocalError::Stop(_)) => {}
            Err(other) => return Err(other),
        }
        self.on_each(LocalNode::wipe).await?;
        self.launch().await
    }

    /// Fails unless these nodes hold all of the data, and that data is temporary.
    pub fn check_is_disposable(&self) -> Result<(), LocalError> {
        if !self.nodes.iter().all(|node| node.has_temporary_data) {
            return Err(LocalError::Durable);
        }
        if self.is_whole() { Ok(()) } else { Err(LocalError::PartOfCluster) }
    }

    fn is_whole(&self) -> bool {
        self.nodes[0].link.get().is_none_or(|link| link.node_count() == self.nodes.len())
    }

    /// Acts on all nodes in parallel, and waits for all of them even if one fails.
    async fn on_each<F: Future<Output = Result<(), LocalError>>>(
        &self,
        act: impl Fn(Arc<LocalNode>) -> F,
    ) -> Result<(), LocalError> {
        let acts = Vec::from_iter(self.nodes.iter().cloned().map(act));
        join_all(acts).await.into_iter().collect()
    }
}
