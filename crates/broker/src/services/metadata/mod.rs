//! Changes the metadata: decides one change at a time, makes it durable, and only then applies it.
//!
//! In a cluster the metadata log is replicated. Every node applies its own replica (`follower`), and
//! decides changes itself, which the leader appends only if the log has not moved on (`replicated`).

mod follower;
mod replicated;

use std::sync::Arc;

use clattering_metadata::{
    CONSUMER_OFFSETS, Change, Image, Refusal, SHARE_GROUP_STATE, Topic, plan_topic,
};
use clattering_protocol::ErrorCode;

use super::groups::Groups;
use super::peers::Peers;
use super::share_partitions::{SharePartitions, with_state_partitions};
use super::transactions::Transactions;
use crate::runtime::{Environment, blocking};
use crate::storage::state_log::StateLog;
use crate::storage::{Catalog, METADATA_ROLL};

pub(crate) struct MetadataWriter {
    env: Arc<Environment>,
    catalog: Arc<Catalog>,
    peers: Arc<Peers>,
    share_partitions: Arc<SharePartitions>,
    groups: Arc<Groups>,
    transactions: Arc<Transactions>,
}

impl MetadataWriter {
    pub(super) fn new(
        env: &Arc<Environment>,
        catalog: &Arc<Catalog>,
        peers: &Arc<Peers>,
        share_partitions: &Arc<SharePartitions>,
        groups: &Arc<Groups>,
        transactions: &Arc<Transactions>,
    ) -> Self {
        let (groups, transactions) = (groups.clone(), transactions.clone());
        Self {
            env: env.clone(),
            catalog: catalog.clone(),
            peers: peers.clone(),
            share_partitions: share_partitions.clone(),
            groups,
            transactions,
        }
    }

    /// Lets the coordinators catch up with the catalog. Calls must not overlap, and they block.
    pub(super) fn update_coordinators(&self, concerns_groups: bool) {
        // Groups go first, since a transaction that is being ended may have a marker for them.
        self.groups.follow_topics(concerns_groups);
        self.transactions.coordinators.follow_topic();
        self.share_partitions.follow_topics(concerns_groups);
    }

    /// Stores and applies the changes that `decide` chooses for the current image. It also returns the
    /// answer of `decide`, which holds only if the outcome is `Ok`. In a cluster, it decides anew if
    /// another node's change comes first.
    pub(crate) async fn change<T>(
        self: &Arc<Self>,
        mut decide: impl FnMut(&Image) -> (Vec<Change>, T),
    ) -> (Result<(), Refusal>, T) {
        if self.peers.cluster.is_some() {
            return Box::pin(self.change_replicated(decide, true)).await;
        }
        let mut log = self.catalog.log.clone().lock_owned().await;
        let (changes, answer) = decide(&self.catalog.topics().image);
        if changes.is_empty() {
            return (Ok(()), answer);
        }
        let writer = self.clone();
        (blocking(move || writer.commit(&mut log, changes)).await, answer)
    }

    /// Stores the changes on a broker alone, and applies them. This call blocks.
    fn commit(self: &Arc<Self>, log: &mut StateLog, changes: Vec<Change>) -> Result<(), Refusal> {
        let mut write = || {
            log.forget_lost_writes();
            let records = changes.iter().map(Change::encode);
            let receipt = log.append(self.env.clock.wall(), METADATA_ROLL, records, None);
            log.flush();
            receipt.map_err(not_stored)?.wait().map_err(not_stored)
        };
        let frees_room = changes.iter().any(|it| matches!(it, Change::TopicDeleted(_)));
        match write() {
            Err(_) if frees_room => self.catalog.store.with_reserve(write)?,
            outcome => outcome?,
        }
        let concerns_groups = changes.iter().any(concerns_groups);
        let end = self.catalog.metadata_log.view().high_watermark;
        self.catalog.publish(changes, end, &self.env.settings);
        if concerns_groups {
            self.update_coordinators(true);
        }
        self.catalog.applied.send_replace(end);
        Ok(())
    }

    /// Creates a topic with the broker's defaults.
    pub(crate) async fn create_topic(
        self: &Arc<Self>,
        name: &str,
        partitions: Option<i32>,
    ) -> Result<(), Refusal> {
        let (stored, planned) = self
            .change(|image| {
                match plan_topic(
                    image,
                    &self.env.settings,
                    name,
                    partitions,
                    self.env.random.topic_id(name),
                ) {
                    Ok(topic) => (vec![Change::Topic(topic)], Ok(())),
                    Err(refusal) => (Vec::new(), Err(refusal)),
                }
            })
            .await;
        planned.and(stored)
    }

    /// Creates a topic with the broker's defaults, unless it exists.
    pub(crate) async fn ensure_topic(
        self: &Arc<Self>,
        name: &str,
        partitions: Option<i32>,
    ) -> Result<(), Refusal> {
        match self.create_topic(name, partitions).await {
            Err(refusal) if refusal.code == ErrorCode::TopicAlreadyExists => Ok(()),
            outcome => outcome,
        }
    }

    /// Creates `__consumer_offsets` or `__transaction_state`, unless its coordinators are there.
    pub(crate) async fn ensure_internal_topic(self: &Arc<Self>, name: &str) -> Result<(), Refusal> {
        let exists = if name == CONSUMER_OFFSETS {
            self.groups.coordinators.has_topic()
        } else {
            self.transactions.coordinators.has_topic()
        };
        if exists {
            return Ok(());
        }
        let created = self.ensure_topic(name, None).await;
        created.map_err(|refusal| Refusal { code: ErrorCode::CoordinatorNotAvailable, ..refusal })
    }

    /// Creates `__share_group_state`, or adds a partition for each shard that has none.
    pub(crate) async fn ensure_share_state_topic(self: &Arc<Self>) -> Result<(), ErrorCode> {
        if self.share_partitions.has_state_topic() {
            return Ok(());
        }
        self.peers.check_feature_level().map_err(|_| ErrorCode::CoordinatorNotAvailable)?;
        if self.peers.cluster.is_some() && !self.catalog.topics().image.has_placement() {
            return Err(ErrorCode::CoordinatorNotAvailable);
        }
        let name = SHARE_GROUP_STATE;
        let decide = |image: &Image| {
            let existing = image.topic(name).map(|it| Topic::clone(it));
            let topic = existing.clone().or_else(|| {
                plan_topic(image, &self.env.settings, name, None, self.env.random.topic_id(name))
                    .ok()
            });
            let topic = topic.map(|it| with_state_partitions(image, it));
            let topic = topic.filter(|it| Some(it) != existing.as_ref());
            (Vec::from_iter(topic.map(Change::Topic)), ())
        };
        Box::pin(self.change(decide)).await.0.map_err(|_| ErrorCode::CoordinatorNotAvailable)
    }
}

/// Says whether groups must hear of a change. ACLs count, since a member's regex matches only what it
/// may describe.
fn concerns_groups(change: &Change) -> bool {
    matches!(change, Change::Topic(_) | Change::TopicDeleted(_) | Change::Acl { .. })
}

fn not_stored(cause: impl std::error::Error) -> Refusal {
    tracing::error!("a change to the metadata was not stored: {cause}");
    Refusal::new(ErrorCode::KafkaStorageError, format!("The change was not stored: {cause}"))
}
