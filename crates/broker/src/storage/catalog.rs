//! The metadata log, and the snapshot of the topics that it adds up to.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use clattering_log::{Partition, Role, Roll, StorageError, Store};
use clattering_metadata::{
    CLUSTER_METADATA, Change, DecodeError, Image, PartitionPlacement, Settings,
};
use clattering_protocol::Quoted;
use clattering_records::{Offset, TopicId};
use clattering_replication::{Cluster, METADATA_SHARD, METADATA_TOPIC_ID};
use parking_lot::RwLock;
use tokio::sync::{Mutex, watch};

use super::replicas::Replicas;
use super::state_log::{self, Entry, LoadError, StateLog};
use super::topics::{STATE_SEGMENT_BYTES, Topics};
use crate::runtime::blocking;

pub(crate) const METADATA_ROLL: Roll =
    Roll { segment_bytes: STATE_SEGMENT_BYTES, segment_age: Duration::MAX };
const MAX_DELETED_NAMES: usize = 10_000;

pub(crate) struct Catalog {
    pub store: Arc<Store>,
    pub metadata_log: Arc<Partition>,
    cluster: Option<Arc<dyn Cluster>>,
    topics: RwLock<Arc<Topics>>,
    /// This lock is held from a change's decision until the change has been applied.
    pub log: Arc<Mutex<StateLog>>,
    /// In a cluster, `log` is held only while changes are applied, and this lock is held for a
    /// decision.
    pub deciding: Mutex<()>,
    /// The log has been applied up to this offset.
    pub applied: watch::Sender<Offset>,
    /// These are the names of the topics that were deleted last, oldest first.
    deleted_names: RwLock<VecDeque<Arc<str>>>,
}

fn name_in(image: &Image, id: TopicId) -> Option<Arc<str>> {
    Some(image.topic_by_id(id)?.name.clone())
}

fn remember_name(names: &mut VecDeque<Arc<str>>, name: Option<Arc<str>>) {
    names.extend(name);
    if names.len() > MAX_DELETED_NAMES {
        names.pop_front();
    }
}

impl Catalog {
    /// Replays the metadata log, and recovers every partition. This call blocks.
    pub(crate) fn load(
        store: Store,
        settings: &Settings,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> Result<Self, LoadError> {
        let partition =
            store.open_partition(CLUSTER_METADATA, METADATA_TOPIC_ID, 0, Role::Metadata);
        let replicas = Replicas { store: &store, settings, cluster: cluster.as_deref() };
        replicas.assign(&partition, PartitionPlacement::new(METADATA_SHARD));
        let mut image = Image::default();
        let (mut deleted, mut deleted_names) = (HashSet::new(), VecDeque::new());
        let end = replay(&partition, Offset(0), |change| {
            if let Change::TopicDeleted(id) = change {
                deleted.insert(id);
                remember_name(&mut deleted_names, name_in(&image, id));
                store.producer_history().note_deleted_topic(id);
            }
            image.apply(change);
        })?;
        let topics = Topics::open(image, end, &replicas);
        let log = StateLog::new(partition.clone(), topics.leaders.of_metadata().epoch);
        if let Err(cause) = store.sweep(|id| deleted.contains(&id)) {
            tracing::warn!("a deleted topic's files stay until the next start: {cause}");
        }
        Ok(Self {
            store: Arc::new(store),
            metadata_log: partition,
            cluster,
            topics: RwLock::new(Arc::new(topics)),
            log: Arc::new(Mutex::new(log)),
            deciding: Mutex::default(),
            applied: watch::Sender::new(end),
            deleted_names: RwLock::new(deleted_names),
        })
    }

    pub(crate) fn topics(&self) -> Arc<Topics> {
        self.topics.read().clone()
    }

    /// Returns those of `names` that a recently deleted topic had.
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

    /// Waits until the log has been applied up to `end`.
    pub(crate) async fn wait_until_applied(&self, end: Offset) {
        let _ = self.applied.subscribe().wait_for(|reached| *reached >= end).await;
    }

    /// Returns the changes from `from` on, and the offset after them. This call blocks.
    pub(crate) fn changes_from(&self, from: Offset) -> Result<(Vec<Change>, Offset), LoadError> {
        let mut changes = Vec::new();
        let end = replay(&self.metadata_log, from, |change| changes.push(change))?;
        Ok((changes, end))
    }

    /// Applies a log that has been replaced by a copy, which may lack the tombstones of deleted things.
    /// This call blocks.
    pub(crate) fn reload(&self, settings: &Settings) -> Result<(), LoadError> {
        let (before, mut image) = (self.topics(), Image::default());
        let end = replay(&self.metadata_log, Offset(0), |change| image.apply(change))?;
        let after = Topics::open(image.clone(), end, &self.replicas(settings));
        *self.topics.write() = Arc::new(after);
        let deleted = before.image.topics().filter(|topic| image.topic_by_id(topic.id).is_none());
        deleted.for_each(|topic| self.remove_files(&before, topic.id, &topic.name));
        Ok(())
    }

    /// Every request asks this, so it takes no snapshot.
    pub(crate) fn has_quotas(&self) -> bool {
        !self.topics.read().image.quotas().is_empty()
    }

    fn replicas<'a>(&'a self, settings: &'a Settings) -> Replicas<'a> {
        Replicas { store: &self.store, settings, cluster: self.cluster.as_deref() }
    }

    /// Takes in the leaders that the cluster knows of now.
    pub(crate) fn publish_leaders(&self, settings: &Settings) {
        let before = self.topics();
        let after = before.led_by(self.replicas(settings).leaders(&before.image));
        *self.topics.write() = Arc::new(after);
    }

    /// Applies changes that are durable, and that end the log at `end`. This call blocks.
    pub(crate) fn publish(&self, changes: Vec<Change>, end: Offset, settings: &Settings) {
        let before = self.topics();
        let mut after = Topics::clone(&before);
        after.apply(&changes, end, &self.replicas(settings));
        let mut created = HashMap::new();
        for change in &changes {
            match change {
                Change::Topic(topic) => _ = created.insert(topic.id, topic.name.clone()),
                Change::TopicDeleted(id) => {
                    let name = created.remove(id).or_else(|| name_in(&before.image, *id));
                    remember_name(&mut self.deleted_names.write(), name);
                }
                _ => {}
            }
        }
        *self.topics.write() = Arc::new(after);
        // A node that catches up gets many changes of one topic together.
        let mut latest = HashMap::new();
        for change in &changes {
            let known =
                |id| latest.get(&id).copied().or_else(|| Some(&**before.image.topic_by_id(id)?));
            match change {
                Change::Topic(topic) => {
                    let (name, count) = (Quoted(&topic.name), topic.partitions);
                    match known(topic.id) {
                        None => {
                            tracing::info!("created topic {name}, which has {count} partition(s)")
                        }
                        Some(it) if (it.partitions, &it.overrides) != (count, &topic.overrides) => {
                            tracing::info!("changed topic {name}, which has {count} partition(s)");
                        }
                        Some(_) => {}
                    }
                    latest.insert(topic.id, topic);
                }
                &Change::TopicDeleted(id) => {
                    self.remove_files(&before, id, known(id).map_or("", |it| &it.name))
                }
                _ => {}
            }
        }
    }

    fn remove_files(&self, before: &Topics, id: TopicId, name: &str) {
        let (topic, name) = (before.with_id(id), Quoted(name));
        if topic.is_none_or(|it| it.replicas().count() < it.metadata.partitions as usize) {
            // This node does not know who has written to the partitions that other nodes held.
            self.store.producer_history().note_deleted_topic(id);
            self.store.producer_history().mark_incomplete();
        }
        match self.store.delete_topic(id) {
            Ok(()) => tracing::info!("deleted topic {name}"),
            Err(cause) => tracing::warn!("deleted topic {name}, but not all its files: {cause}"),
        }
    }
}

/// Returns the offset after the changes that it has given to `take`. This call blocks.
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
