//! Changes to the metadata from any node, beginning with that node's own registration.

use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::{Change, Image, Refusal, Registration};
use clattering_protocol::ErrorCode;
use clattering_records::Offset;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Cluster, Question, follow, local_broker};
use crate::catalog::METADATA_TOPIC_ID;
use crate::node::Node;
use crate::state_log::batch_of;

/// Longer than a fail-over.
const PATIENCE_IN_LEASES: u32 = 6;
const RETRY: Duration = Duration::from_millis(20);
/// So many nodes are enough for any replication factor that a cluster is started for.
const USUAL_REPLICAS: usize = 3;

/// Joins the cluster, and tells it where clients reach this node. Returns whether a node with this id
/// has served clients before.
pub(crate) async fn enrol(
    node: &Arc<Node>,
    cluster: &dyn Cluster,
    registration: Registration,
) -> bool {
    node.spawn_background(|node| follow::run(node, cluster.leaders()));
    node.spawn_background(follow::remove_deleted_files);
    cluster.join(local_broker(node)).await;
    let id = node.id.0;
    let register = |image: &Image| {
        let change = Change::Node { id, registration: Some(registration.clone()) };
        (
            Vec::from_iter((image.node(id) != Some(&registration)).then_some(change)),
            image.node(id).is_some(),
        )
    };
    let is_returning = loop {
        match node.change_metadata(register).await {
            (Ok(()), was_registered) => break was_registered,
            (Err(_), _) => sleep(RETRY).await,
        }
    };
    let is_whole = |_: &Offset| {
        let topics = node.catalog.topics();
        topics.image.nodes().len() >= topics.roster.of_metadata().replicas.len().min(USUAL_REPLICAS)
    };
    let _ = node.catalog.in_effect.subscribe().wait_for(is_whole).await;
    is_returning
}

impl Node {
    /// [`change_metadata`](Self::change_metadata) in a cluster.
    pub(crate) async fn change_replicated<T>(
        self: &Arc<Self>,
        mut decide: impl FnMut(&Image) -> (Vec<Change>, T),
    ) -> (Result<(), Refusal>, T) {
        let deadline = Instant::now() + self.settings.cluster_lease * PATIENCE_IN_LEASES;
        let _turn = timeout_at(deadline, self.catalog.deciding.lock()).await;
        loop {
            let leader = timeout_at(deadline, self.catch_up_with_leader()).await;
            let topics = self.catalog.topics();
            let (mut changes, mut answer) = decide(&topics.image);
            if topics.image.needs_case_told_apart(&changes) && !self.all_tell_case_apart().await {
                (changes, answer) = decide(&topics.image.clone().ignoring_case(true));
            }
            let Some(leader) = leader.ok().filter(|_| Instant::now() < deadline) else {
                return (Err(no_majority("so nothing was changed")), answer);
            };
            if changes.is_empty() {
                return (Ok(()), answer);
            }
            if let Err(refusal) = check_readable(&changes) {
                return (Err(refusal), answer);
            }
            let batch = batch_of(self.clock.wall(), changes.iter().map(Change::encode), None);
            let append = Question::append(METADATA_TOPIC_ID, 0, Some(topics.metadata_end), &batch);
            match self.ask(leader, append).await {
                Ok(end) => {
                    self.spread(Offset(end)).await;
                    return (Ok(()), answer);
                }
                // Another node's change came first.
                Err(ErrorCode::NotLeaderOrFollower) => sleep(RETRY).await,
                Err(_) => return (Err(no_majority("and the change may yet take effect")), answer),
            }
        }
    }

    /// Whether every node answers that its file system tells letter case apart.
    async fn all_tell_case_apart(self: &Arc<Self>) -> bool {
        let nodes = self.catalog.topics().roster.of_metadata().replicas.clone();
        let asked = nodes.into_iter().map(|node| self.ask::<bool>(node, Question::IgnoresCase));
        let answers = timeout(self.settings.cluster_lease * 2, join_all(asked)).await;
        answers.is_ok_and(|answers| answers.iter().all(|ignores_case| *ignores_case == Ok(false)))
    }

    /// Waits until all that was stored before this call is in effect here. Returns the leader.
    async fn catch_up_with_leader(self: &Arc<Self>) -> i32 {
        loop {
            if let Some(leader) = self.catalog.topics().roster.of_metadata().leader
                && let Ok(end) = self.ask(leader, Question::MetadataEnd { as_leader: true }).await
            {
                self.catalog.reach(Offset(end)).await;
                return leader;
            }
            sleep(RETRY).await;
        }
    }

    /// Gives every live node a moment to put a change into effect, so that a client that has been
    /// answered finds it wherever it goes next.
    async fn spread(self: &Arc<Self>, end: Offset) {
        let lease = self.settings.cluster_lease;
        let _ = timeout(lease * PATIENCE_IN_LEASES, self.catalog.reach(end)).await;
        let question = || Question::MetadataEnd { as_leader: false };
        let asked = self.live_peers().into_iter().map(|peer| self.ask::<i64>(peer, question()));
        let _ = timeout(lease, join_all(asked)).await;
    }

    pub(crate) fn live_peers(&self) -> Vec<i32> {
        let topics = self.catalog.topics();
        let nodes = topics.image.nodes().map(|(id, _)| id);
        nodes.filter(|&id| id != self.id.0 && topics.roster.is_live(id)).collect()
    }
}

/// Refuses changes that could be committed but not read back, as every node would stop following the
/// metadata at such a record.
fn check_readable(changes: &[Change]) -> Result<(), Refusal> {
    changes.iter().map(Change::encode).try_for_each(|(key, value)| {
        Change::decode(&key, value.as_deref()).map(drop).map_err(|cause| {
            Refusal::new(ErrorCode::InvalidRequest, format!("The change was not stored: {cause}"))
        })
    })
}

fn no_majority(outcome: &str) -> Refusal {
    let message = format!("A majority of the cluster's nodes did not answer in time, {outcome}.");
    Refusal::new(ErrorCode::RequestTimedOut, message)
}

#[cfg(test)]
mod tests {
    use clattering_metadata::{Overrides, Topic};
    use clattering_records::TopicId;
    use uuid::Uuid;

    use super::*;

    #[test]
    fn a_change_that_could_not_be_read_back_is_refused() {
        let check = |name: &str| {
            let (id, overrides) = (TopicId(Uuid::from_u128(2)), Overrides::default());
            check_readable(&[Change::Topic(Topic {
                id,
                name: name.into(),
                partitions: 1,
                overrides,
            })])
        };
        assert!(check("orders").is_ok());
        assert_eq!(check("../orders").map_err(|it| it.code), Err(ErrorCode::InvalidRequest));
    }
}
