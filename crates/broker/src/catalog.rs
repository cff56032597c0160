//! Drives the metadata: decides one change at a time, makes it durable, and only then shows it.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Partition, Role, Roll, StorageError, Store};
use clattering_metadata::{
    CLUSTER_METADATA, Change, DecodeError, Image, Refusal, Settings, plan_topic,
};
use clattering_protocol::{ErrorCode, Quoted};
use clattering_records::{Offset, TopicId};
use parking_lot::RwLock;
use tokio::sync::{Mutex, watch};

use crate::node::{Node, blocking};
use crate::state_log::{self, Entry, StateLog};
use crate::topics::{STATE_SEGMENT_BYTES, Topics};
use crate::{LoadError, ShardLeaders};

pub(crate) use clattering_replication::METADATA_TOPIC_ID;
pub(crate) const METADATA_ROLL: Roll =
    Roll { segment_bytes: STATE_SEGMENT_BYTES, segment_age: Duration::MAX };
const MAX_DELETED_NAMES: usize = 10_000;

pub(crate) struct Catalog {
    pub store: Arc<Store>,
    pub metadata_log: Arc<Partition>,
    topics: RwLock<Arc<Topics>>,
    /// Held from a change's decision until all its effects are in place.
    pub log: Arc<Mutex<StateLog>>,
    /// In a cluster, where that is held only for the effects, this is held for a decision.
    pub deciding: Mutex<()>,
    /// How much of the log has taken effect.
    pub in_effect: watch::Sender<Offset>,
    /// The names of the topics that were deleted last, oldest first.
    deleted_names: RwLock<VecDeque<Arc<str>>>,
}

fn remember_name(names: &mut VecDeque<Arc<str>>, image: &Image, id: TopicId) {
    names.extend(image.topic_by_id(id).map(|topic| topic.name.clone()));
    if names.len() > MAX_DELETED_NAMES {
        names.pop_front();
    }
}

impl Catalog {
    /// Replays the metadata log, and recovers every partition. Blocks.
    pub(crate) fn load(
        store: Store,
        settings: &Settings,
        roster: Arc<ShardLeaders>,
    ) -> Result<Self, LoadError> {
        let partition =
            store.open_partition(CLUSTER_METADATA, METADATA_TOPIC_ID, 0, Role::Metadata);
        let log = StateLog::new(partition.clone(), roster.of_metadata().epoch);
        let mut image = Image::default();
        let (mut deleted, mut deleted_names) = (HashSet::new(), VecDeque::new());
        let end = replay(&partition, Offset(0), |change| {
            if let Change::TopicDeleted(id) = change {
                deleted.insert(id);
                remember_name(&mut deleted_names, &image, id);
                store.producer_history().note_deleted_topic(id);
            }
            image.apply(change);
        })?;
        let topics = Topics::open(image, end, roster, &store, settings);
        if let Err(cause) = store.sweep(|id| deleted.contains(&id)) {
            tracing::warn!("a deleted topic's files stay until the next start: {cause}");
        }
        Ok(Self {
            store: Arc::new(store),
            metadata_log: partition,
            topics: RwLock::new(Arc::new(topics)),
            log: Arc::new(Mutex::new(log)),
            deciding: Mutex::default(),
            in_effect: watch::Sender::new(end),
            deleted_names: RwLock::new(deleted_names),
        })
    }

    pub(crate) fn topics(&self) -> Arc<Topics> {
        self.topics.read().clone()
    }

    /// Those of `names` that a recently deleted topic had.
    pub(crate) fn recently_deleted(&self, names: &[&str]) -> HashSet<Arc<str>> {
        let names: HashSet<_> = names.iter().copied().collect();
        self.deleted_names.read().iter().filter(|name| names.contains(&***name)).cloned().collect()
    }

    /// Lets the change that is under way end, then closes the store.
    pub(crate) async fn close(&self) -> Result<(), StorageError> {
        let _no_more_changes = self.log.lock().await;
        let store = self.store.clone();
        blocking(move || store.close()).await
    }

    /// Waits until the log has taken effect up to `end`.
    pub(crate) async fn reach(&self, end: Offset) {
        let _ = self.in_effect.subscribe().wait_for(|reached| *reached >= end).await;
    }

    /// Also gives the offset after them. Blocks.
    pub(crate) fn changes_from(&self, from: Offset) -> Result<(Vec<Change>, Offset), LoadError> {
        let mut changes = Vec::new();
        let end = replay(&self.metadata_log, from, |change| changes.push(change))?;
        Ok((changes, end))
    }

    /// Shows a log that has been replaced, and may lack the tombstones of deleted things. Blocks.
    pub(crate) fn reload(&self, settings: &Settings) -> Result<(), LoadError> {
        let (before, mut image) = (self.topics(), Image::default());
        let end = replay(&self.metadata_log, Offset(0), |change| image.apply(change))?;
        let after = Topics::open(image.clone(), end, before.roster.clone(), &self.store, settings);
        *self.topics.write() = Arc::new(after);
        let deleted = before.image.topics().filter(|topic| image.topic_by_id(topic.id).is_none());
        deleted.for_each(|topic| self.remove_files(&before.image, topic.id));
        Ok(())
    }

    pub(crate) fn publish_roster(&self, roster: Arc<ShardLeaders>) {
        let after = self.topics().led_by(roster);
        *self.topics.write() = Arc::new(after);
    }

    /// Shows changes that are durable, and end the log at `end`. Blocks.
    pub(crate) fn publish(&self, changes: Vec<Change>, end: Offset, settings: &Settings) {
        let before = self.topics();
        let mut after = Topics::clone(&before);
        after.metadata_end = end;
        for change in &changes {
            if let Change::TopicDeleted(id) = change {
                remember_name(&mut self.deleted_names.write(), &after.image, *id);
            }
            after.apply(change.clone(), &self.store, settings);
        }
        *self.topics.write() = Arc::new(after);
        for change in changes {
            match change {
                Change::Topic(topic) => {
                    let (name, count) = (Quoted(&topic.name), topic.partitions);
                    let verb =
                        if before.with_id(topic.id).is_some() { "changed" } else { "created" };
                    tracing::info!("{verb} topic {name}, which has {count} partition(s)");
                }
                Change::TopicDeleted(id) => self.remove_files(&before.image, id),
                _ => {}
            }
        }
    }

    fn remove_files(&self, image: &Image, id: TopicId) {
        let name = Quoted(image.topic_by_id(id).map_or("", |topic| &topic.name));
        match self.store.delete_topic(id) {
            Ok(()) => tracing::info!("deleted topic {name}"),
            Err(cause) => tracing::warn!("deleted topic {name}, but not all its files: {cause}"),
        }
    }
}

impl Node {
    /// Carries out what `decide` chooses for the current image. It also returns what `decide`
    /// wants to answer, which is true only if the outcome is `Ok`. In a cluster, it decides anew if
    /// another node's change comes first.
    pub(crate) async fn change_metadata<T>(
        self: &Arc<Self>,
        mut decide: impl FnMut(&Image) -> (Vec<Change>, T),
    ) -> (Result<(), Refusal>, T) {
        if self.cluster.is_some() {
            return Box::pin(self.change_replicated(decide)).await;
        }
        let mut log = self.catalog.log.clone().lock_owned().await;
        let (changes, answer) = decide(&self.catalog.topics().image);
        if changes.is_empty() {
            return (Ok(()), answer);
        }
        let node = self.clone();
        (blocking(move || node.commit_metadata(&mut log, changes)).await, answer)
    }

    /// Blocks.
    fn commit_metadata(
        self: &Arc<Self>,
        log: &mut StateLog,
        changes: Vec<Change>,
    ) -> Result<(), Refusal> {
        let mut write = || {
            log.forget_lost_writes();
            let records = changes.iter().map(Change::encode);
            let receipt = log.append(self.clock.wall(), METADATA_ROLL, records, None);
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
        self.catalog.publish(changes, end, &self.settings);
        if concerns_groups {
            self.follow_topics(true);
        }
        self.catalog.in_effect.send_replace(end);
        Ok(())
    }

    /// Creates a topic with the broker's defaults.
    pub(crate) async fn create_topic(
        self: &Arc<Self>,
        name: &str,
        partitions: Option<i32>,
    ) -> Result<(), Refusal> {
        let (stored, planned) = self
            .change_metadata(|image| {
                match plan_topic(
                    image,
                    &self.settings,
                    name,
                    partitions,
                    self.random.topic_id(name),
                ) {
                    Ok(topic) => (vec![Change::Topic(topic)], Ok(())),
                    Err(refusal) => (Vec::new(), Err(refusal)),
                }
            })
            .await;
        planned.and(stored)
    }

    /// The same, unless it exists.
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
}

/// ACLs do, as what a member's regex matches depends on what it may describe.
pub(crate) fn concerns_groups(change: &Change) -> bool {
    matches!(change, Change::Topic(_) | Change::TopicDeleted(_) | Change::Acl { .. })
}

/// Returns the offset after the changes that it has given to `take`. Blocks.
fn replay(
    log: &Partition,
    from: Offset,
    mut take: impl FnMut(Change),
) -> Result<Offset, LoadError> {
    state_log::replay(log, from, |entry| {
        let Entry::Record { key, value, .. } = entry else { return Ok(()) };
        take(Change::decode(key, value)?);
        Ok::<(), DecodeError>(())
    })
}

fn not_stored(cause: impl std::error::Error) -> Refusal {
    tracing::error!("a change to the metadata was not stored: {cause}");
    Refusal::new(ErrorCode::KafkaStorageError, format!("The change was not stored: {cause}"))
}
