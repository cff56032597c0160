//! The progress of the moves between nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use clattering_metadata::Operation::Describe;
use clattering_metadata::placement::{self, PartitionMove};
use clattering_metadata::{Refusal, Resource};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::Control;
use crate::services::peers::PeerRequest;

impl Control {
    /// Returns each topic that the viewer may describe, with its moving partitions.
    pub fn moves(&self) -> Vec<(Arc<str>, Vec<PartitionMove>)> {
        let image = &self.services.catalog.topics().image;
        let visible = image.topics().filter(|it| self.may(Describe, Resource::Topic(&it.name)));
        visible.map(|it| (it.name.clone(), placement::moves(image, it).collect())).collect()
    }

    pub fn moves_of(&self, topic: &str) -> Result<Vec<PartitionMove>, Refusal> {
        let topic = self.hosted(topic)?;
        Ok(placement::moves(&self.services.catalog.topics().image, &topic.metadata).collect())
    }

    /// Returns the bytes that moves have copied to this node since it started.
    pub fn copied_bytes(&self) -> u64 {
        self.services.peers.copied_bytes()
    }

    /// Returns [`copied_bytes`](Self::copied_bytes) of each live node that answers within a lease.
    pub async fn copied_bytes_by_node(&self) -> BTreeMap<i32, u64> {
        let (peers, lease) = (&self.services.peers, self.services.env.settings.cluster_lease);
        let ask = |node| async move {
            let answer = timeout(lease, peers.ask(node, PeerRequest::CopiedBytes)).await;
            Some((node, answer.ok()?.ok()?))
        };
        let nodes = peers.live().into_iter().chain([self.node_id()]);
        join_all(nodes.map(ask)).await.into_iter().flatten().collect()
    }
}
