//! Changes to the metadata from any node, beginning with that node's own registration.

use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::{Change, Image, Refusal, Registration, placement};
use clattering_protocol::ErrorCode;
use clattering_records::Offset;
use clattering_replication::{Cluster, LocalBroker, METADATA_TOPIC_ID};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::MetadataWriter;
use crate::services::peers::PeerRequest;
use crate::storage::state_log::batch_of;

/// This is longer than a fail-over takes.
const TIMEOUT_IN_LEASES: u32 = 6;
const RETRY: Duration = Duration::from_millis(20);
/// So many nodes are enough for any replication factor that a cluster is started for.
const USUAL_REPLICAS: usize = 3;

impl MetadataWriter {
    /// Joins the cluster, and tells it where clients reach this node. Returns whether a node with this id
    /// has served clients before.
    pub(crate) async fn join_cluster(
        self: &Arc<Self>,
        cluster: &dyn Cluster,
        broker: LocalBroker,
        registration: Registration,
    ) -> bool {
        self.env.tasks.spawn_background(self.clone().follow_metadata_log(cluster.held_shards()));
        self.env.tasks.spawn_background(self.clone().remove_deleted_files());
        cluster.join(broker).await;
        let id = self.env.id.0;
        let register = |image: &Image| {
            let change = Change::Node { id, registration: Some(registration.clone()) };
            let mut changes =
                Vec::from_iter((image.node(id) != Some(&registration)).then(|| change.clone()));
            let mut registered = image.clone();
            registered.apply(change);
            changes.extend(self.first_placement(&registered));
            (changes, image.node(id).is_some())
        };
        let is_returning = loop {
            match self.change(register).await {
                (Ok(()), was_registered) => break was_registered,
                (Err(_), _) => sleep(RETRY).await,
            }
        };
        let is_whole = |_: &Offset| {
            let topics = self.catalog.topics();
            topics.image.nodes().len()
                >= topics.leaders.of_metadata().replicas.len().min(USUAL_REPLICAS)
        };
        let _ = self.catalog.applied.subscribe().wait_for(is_whole).await;
        is_returning
    }

    /// Returns the cluster's first placement, if the time has come to write it down.
    pub(crate) fn first_placement(&self, image: &Image) -> Vec<Change> {
        let leaders = &self.catalog.topics().leaders;
        let members = leaders.of_metadata().to_state();
        members.map_or_else(Vec::new, |it| placement::write_down(image, leaders.data_shards(), it))
    }

    /// Works like [`change`](Self::change) in a cluster, but does not wait for the other nodes to apply
    /// the changes. It is for changes that no client waits for.
    pub(crate) async fn change_in_background(
        self: &Arc<Self>,
        mut decide: impl FnMut(&Image) -> Vec<Change>,
    ) -> Result<(), Refusal> {
        Box::pin(self.change_replicated(|image| (decide(image), ()), false)).await.0
    }

    /// Does the work of [`change`](Self::change) in a cluster.
    pub(super) async fn change_replicated<T>(
        self: &Arc<Self>,
        mut decide: impl FnMut(&Image) -> (Vec<Change>, T),
        waits_for_peers: bool,
    ) -> (Result<(), Refusal>, T) {
        let deadline = Instant::now() + self.env.settings.cluster_lease * TIMEOUT_IN_LEASES;
        let turn = timeout_at(deadline, self.catalog.deciding.lock()).await;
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
            placement::complete(&topics.image, &mut changes);
            if let Err(refusal) = check_readable(&changes) {
                return (Err(refusal), answer);
            }
            let batch = batch_of(self.env.clock.wall(), changes.iter().map(Change::encode), None);
            let append =
                PeerRequest::append(METADATA_TOPIC_ID, 0, Some(topics.metadata_end), &batch);
            match self.peers.ask(leader, append).await {
                Ok(end) => {
                    let time_limit = self.env.settings.cluster_lease * TIMEOUT_IN_LEASES;
                    let _ = timeout(time_limit, self.catalog.wait_until_applied(Offset(end))).await;
                    drop(turn);
                    if waits_for_peers {
                        self.wait_until_applied_everywhere().await;
                    }
                    return (Ok(()), answer);
                }
                // Another node's change came first.
                Err(ErrorCode::NotLeaderOrFollower) => sleep(RETRY).await,
                Err(_) => return (Err(no_majority("and the change may yet take effect")), answer),
            }
        }
    }

    /// Says whether every node answers that its file system tells letter case apart.
    async fn all_tell_case_apart(self: &Arc<Self>) -> bool {
        let nodes = self.catalog.topics().leaders.of_metadata().replicas.clone();
        let asked =
            nodes.into_iter().map(|node| self.peers.ask::<bool>(node, PeerRequest::IgnoresCase));
        let answers = timeout(self.env.settings.cluster_lease * 2, join_all(asked)).await;
        answers.is_ok_and(|answers| answers.iter().all(|ignores_case| *ignores_case == Ok(false)))
    }

    /// Waits until all that was stored before this call is in effect here. Returns the leader.
    async fn catch_up_with_leader(self: &Arc<Self>) -> i32 {
        loop {
            if let Some(leader) = self.catalog.topics().leaders.of_metadata().leader
                && let Ok(end) =
                    self.peers.ask(leader, PeerRequest::MetadataEnd { as_leader: true }).await
            {
                self.catalog.wait_until_applied(Offset(end)).await;
                return leader;
            }
            sleep(RETRY).await;
        }
    }

    /// Gives every live node a moment to put a change into effect, so that a client that has been
    /// answered finds it wherever it goes next.
    async fn wait_until_applied_everywhere(self: &Arc<Self>) {
        let lease = self.env.settings.cluster_lease;
        let request = || PeerRequest::MetadataEnd { as_leader: false };
        let asked =
            self.peers.live().into_iter().map(|peer| self.peers.ask::<i64>(peer, request()));
        let _ = timeout(lease, join_all(asked)).await;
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
                placement: Default::default(),
            })])
        };
        assert!(check("orders").is_ok());
        assert_eq!(check("../orders").map_err(|it| it.code), Err(ErrorCode::InvalidRequest));
    }
}
