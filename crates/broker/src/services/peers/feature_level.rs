//! Whether every node of the cluster can read the records of this version.
//!
//! During a rolling upgrade, any node may become a coordinator, and a node of feature level 1 cannot
//! load pauses, the history of groups or share groups. The registration that brings the last node to
//! level 2 also writes the placement. From then on, the nodes refuse a peer of level 1.

use clattering_metadata::FEATURE_LEVEL;

use super::Peers;

#[derive(Clone, Debug, thiserror::Error)]
#[error("node {0} runs an older version of Clattering")]
pub struct OlderNode(i32);

impl Peers {
    /// Succeeds if every node has registered this version's feature level.
    pub(crate) fn check_feature_level(&self) -> Result<(), OlderNode> {
        let topics = self.catalog.topics();
        if self.cluster.is_none() || topics.image.has_placement() {
            return Ok(());
        }
        let older = topics.image.nodes().find(|(_, it)| it.feature_level < FEATURE_LEVEL);
        Err(OlderNode(older.map_or(self.env.id.0, |(id, _)| id)))
    }

    /// Waits until [`check_feature_level`](Self::check_feature_level) succeeds.
    pub(crate) async fn wait_for_feature_level(&self) {
        let mut applied = self.catalog.applied.subscribe();
        while self.check_feature_level().is_err() && applied.changed().await.is_ok() {}
    }
}
