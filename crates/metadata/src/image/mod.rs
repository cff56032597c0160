//! An image is a snapshot of all metadata.
//!
//! It changes only through [`Image::apply`], in live traffic and in recovery alike. Clones share
//! their structure, so a clone costs O(1) and a change O(log topics).

pub mod change;
mod cluster;
pub mod node;
pub mod overrides;
pub mod placement;
pub mod quotas;
pub mod shard;
pub mod topic;
pub mod users;

use std::collections::HashSet;
use std::sync::Arc;

use clattering_records::{ProducerId, TopicId};
use rpds::{RedBlackTreeMapSync, RedBlackTreeSetSync};

use self::cluster::ClusterImage;
use crate::image::topic::{
    CLUSTER_METADATA, CONSUMER_OFFSETS, SHARE_GROUP_STATE, TRANSACTION_STATE, collision_key,
    is_internal,
};
use crate::{Acls, Change, GroupSettings, Overrides, Quotas, Topic, Users};

/// An image holds the topics, the altered settings, the users, the ACLs, the quotas and the next
/// producer id at one point of the metadata log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    by_name: RedBlackTreeMapSync<Arc<str>, Arc<Topic>>,
    by_id: RedBlackTreeMapSync<TopicId, Arc<Topic>>,
    /// Each entry is a collision key in lower case and a topic's name. A key can repeat because, as
    /// in Kafka, one request may create names that collide.
    collision_keys: RedBlackTreeSetSync<(String, Arc<str>)>,
    /// Only groups that have settings are listed.
    groups: RedBlackTreeMapSync<Arc<str>, Overrides>,
    /// The key is a node id, or `None` for the cluster's defaults. Only those that have settings
    /// are listed.
    brokers: RedBlackTreeMapSync<Option<i32>, Overrides>,
    /// This is empty unless the broker is part of a cluster.
    cluster: ClusterImage,
    users: Users,
    acls: Acls,
    quotas: Quotas,
    partition_count: i64,
    next_producer_id: i64,
    /// This comes from the file system, and is not stored.
    ignores_case: bool,
}

impl Image {
    /// Sets whether a broker's file system ignores letter case. If so, no topic can be created whose
    /// name differs from another's only in case, as the two would share their directories.
    #[must_use]
    pub fn ignoring_case(self, ignores_case: bool) -> Self {
        Self { ignores_case, ..self }
    }

    pub(crate) fn ignores_case(&self) -> bool {
        self.ignores_case
    }

    /// Returns true if `changes` create a topic whose name differs from another's only in letter
    /// case.
    pub fn needs_case_told_apart(&self, changes: &[Change]) -> bool {
        let mut new_names = HashSet::new();
        changes.iter().any(|change| match change {
            Change::Topic(Topic { name, .. }) if self.topic(name).is_none() => {
                self.name_in_other_case(name).is_some()
                    || !new_names.insert(name.to_ascii_lowercase())
            }
            _ => false,
        })
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.by_name.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.by_id.get(&id)
    }

    /// Returns every topic, in the order of their names.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.by_name.values()
    }

    /// Returns the number of partitions in all topics together.
    pub fn partition_count(&self) -> i64 {
        self.partition_count
    }

    /// Returns the first producer id that no block has claimed.
    pub fn next_producer_id(&self) -> ProducerId {
        ProducerId(self.next_producer_id)
    }

    /// Returns the group's own settings. This call allocates nothing.
    pub fn group_config(&self, group_id: &str) -> GroupSettings {
        GroupSettings::new(self.group_overrides(group_id))
    }

    pub fn acls(&self) -> &Acls {
        &self.acls
    }

    pub fn quotas(&self) -> &Quotas {
        &self.quotas
    }

    /// Applies one change. It is harmless to repeat a change, or to delete what compaction has
    /// removed.
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Topic(topic) => self.insert(Arc::new(topic)),
            Change::TopicDeleted(id) => self.remove(id),
            Change::ProducerIds { next } => self.next_producer_id = next.0,
            Change::GroupConfig { group_id, overrides } => {
                put(&mut self.groups, group_id, overrides)
            }
            Change::Credential { user, scram, verifier } => self.users.set(user, scram, verifier),
            Change::Acl { acl, exists } => self.acls.set(acl, exists),
            Change::ClientQuota { entity, rates } => self.quotas.set(entity, rates),
            Change::Node { id, registration: Some(it) } => self.cluster.nodes.insert_mut(id, it),
            Change::Node { id, registration: None } => _ = self.cluster.nodes.remove_mut(&id),
            Change::Drain { node, is_draining: true } => self.cluster.draining.insert_mut(node),
            Change::Drain { node, is_draining: false } => {
                _ = self.cluster.draining.remove_mut(&node)
            }
            Change::Shard { number, shard } => self.cluster.shards.insert_mut(number, shard),
            Change::ShardState { number, state } => self.cluster.states.insert_mut(number, state),
            Change::BalancedAt(versions) => self.cluster.balanced_at = versions,
            Change::DeletedEpoch(epoch) => self.cluster.deleted_epoch = epoch,
            Change::BrokerConfig { node_id, overrides } => {
                put(&mut self.brokers, node_id, overrides)
            }
        }
    }

    /// Returns the ids of the groups that have settings, in order.
    pub(crate) fn configured_groups(&self) -> impl ExactSizeIterator<Item = &str> {
        self.groups.keys().map(|id| &**id)
    }

    pub(crate) fn users(&self) -> &Users {
        &self.users
    }

    pub(crate) fn group_overrides(&self, group_id: &str) -> &Overrides {
        self.groups.get(group_id).unwrap_or(Overrides::none())
    }

    /// Without a `node_id`, this returns the defaults of the cluster.
    pub(crate) fn broker_overrides(&self, node_id: Option<i32>) -> &Overrides {
        self.brokers.get(&node_id).unwrap_or(Overrides::none())
    }

    /// Returns the name of a topic that equals `name` if `.` and `_` count as the same.
    pub(crate) fn colliding_name(&self, name: &str) -> Option<Arc<str>> {
        let wanted = collision_key(name);
        self.similar_names(name).find(|other| collision_key(other) == wanted).cloned()
    }

    /// Returns the name of a topic, or of a possible internal log, that differs from `name` only in
    /// letter case. It returns `None` for an internal topic, because nothing may keep that from
    /// being created.
    pub(crate) fn name_in_other_case(&self, name: &str) -> Option<&str> {
        let reserved = [CLUSTER_METADATA, CONSUMER_OFFSETS, SHARE_GROUP_STATE, TRANSACTION_STATE];
        let mut names = self.similar_names(name).map(|it| &**it).chain(reserved);
        names
            .find(|other| *other != name && other.eq_ignore_ascii_case(name))
            .filter(|_| !is_internal(name))
    }

    /// Returns the names that equal `name` if letter case is ignored, and `.` and `_` count as the
    /// same.
    fn similar_names(&self, name: &str) -> impl Iterator<Item = &Arc<str>> + use<'_> {
        let wanted = similarity_key(name);
        let from_first = self.collision_keys.range((wanted.clone(), Arc::from(""))..);
        from_first.take_while(move |(key, _)| *key == wanted).map(|(_, name)| name)
    }

    fn insert(&mut self, topic: Arc<Topic>) {
        self.remove(topic.id);
        if let Some(namesake) = self.topic(&topic.name) {
            self.remove(namesake.id);
        }
        self.partition_count += i64::from(topic.partitions);
        self.cluster.count(&topic, 1);
        self.by_name.insert_mut(topic.name.clone(), topic.clone());
        self.collision_keys.insert_mut((similarity_key(&topic.name), topic.name.clone()));
        self.by_id.insert_mut(topic.id, topic);
    }

    fn remove(&mut self, id: TopicId) {
        let Some(topic) = self.topic_by_id(id).cloned() else { return };
        self.partition_count -= i64::from(topic.partitions);
        self.cluster.count(&topic, -1);
        self.by_name.remove_mut(&topic.name);
        self.collision_keys.remove_mut(&(similarity_key(&topic.name), topic.name.clone()));
        self.by_id.remove_mut(&id);
    }
}

fn similarity_key(name: &str) -> String {
    collision_key(name).to_ascii_lowercase()
}

fn put<K: Ord>(map: &mut RedBlackTreeMapSync<K, Overrides>, key: K, overrides: Overrides) {
    if overrides.is_empty() {
        map.remove_mut(&key);
    } else {
        map.insert_mut(key, overrides);
    }
}
