//! This module resolves subscriptions to the topics that exist.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;

use clattering_metadata::{AclSubject, Image, Operation, Resource, Topic};
use clattering_protocol::StrBytes;
use clattering_records::TopicId;

use super::ConsumerGroupState;
use crate::CauseKind;
use crate::common::pattern;
use crate::common::planted_bugs::plant_bug;
use crate::record::Subscription;

/// A regex is matched for one client, because ACLs decide which topics that client sees.
type Query = (StrBytes, Option<AclSubject>);

fn query(subscription: &Subscription) -> Query {
    (subscription.regex.clone(), subscription.subject.clone())
}

/// This caches the topics that a group subscribes to.
#[derive(Debug, Default)]
pub(super) struct Topics {
    subscribed: BTreeMap<TopicId, Arc<Topic>>,
    /// This holds the topics that each member's regex matches.
    matches: HashMap<Query, Vec<Arc<Topic>>>,
    /// This is true if the topics have not changed since the last refresh.
    is_current: bool,
    /// This is true after the first refresh since the coordinator was loaded.
    has_refreshed: bool,
}

impl Topics {
    pub fn invalidate(&mut self) {
        self.matches.clear();
        plant_bug!("miss-topic-change", return);
        self.is_current = false;
    }

    /// Makes a new regex match nothing until the next [`invalidate`](Self::invalidate). Returns
    /// true if the regex is new.
    pub fn defer_regex(&mut self, subscription: &Subscription) -> bool {
        let query = query(subscription);
        let is_new = !subscription.regex.is_empty() && !self.matches.contains_key(&query);
        is_new.then(|| self.matches.insert(query, Vec::new())).is_some()
    }

    pub fn is_current(&self) -> bool {
        self.is_current
    }

    /// Resolves the subscriptions against the image again. Returns how the topics have changed, as
    /// the cause of a rebalance.
    pub fn refresh(&mut self, state: &ConsumerGroupState, image: &Image) -> CauseKind {
        let subscriptions = || state.subscriptions.iter().map(|(subscription, _)| subscription);
        let mut known = mem::take(&mut self.matches);
        for subscription in subscriptions() {
            self.matches.entry(query(subscription)).or_insert_with_key(|query| {
                known.remove(query).unwrap_or_else(|| matching(subscription, image))
            });
        }
        let subscribed = subscriptions().flat_map(|subscription| self.of(subscription, image));
        let subscribed = subscribed.map(|topic| (topic.id, topic.clone())).collect();
        let before = mem::replace(&mut self.subscribed, subscribed);
        self.is_current = true;
        let had_refreshed = mem::replace(&mut self.has_refreshed, true);
        self.first_change(&before).filter(|_| had_refreshed).unwrap_or(CauseKind::TopicsChanged)
    }

    fn first_change(&self, before: &BTreeMap<TopicId, Arc<Topic>>) -> Option<CauseKind> {
        let deleted = before.values().find(|topic| !self.subscribed.contains_key(&topic.id));
        deleted.map(|topic| CauseKind::TopicDeleted(topic.name.clone())).or_else(|| {
            self.subscribed.values().find_map(|topic| match before.get(&topic.id) {
                None => Some(CauseKind::TopicCreated(topic.name.clone())),
                Some(old) if old.partitions == topic.partitions => None,
                Some(_) => Some(CauseKind::PartitionsAdded(topic.name.clone())),
            })
        })
    }

    /// Returns the topics of a subscription that the last refresh saw. A topic may come twice.
    pub fn of<'a>(
        &'a self,
        subscription: &'a Subscription,
        image: &'a Image,
    ) -> impl Iterator<Item = &'a Arc<Topic>> {
        let named = subscription.names.iter().filter_map(|name| image.topic(name));
        named.chain(self.matches.get(&query(subscription)).into_iter().flatten())
    }

    pub fn partition_count(&self) -> usize {
        self.subscribed.values().map(|topic| topic.partitions as usize).sum()
    }

    /// The hash changes when a topic is created, deleted or given more partitions. It is stored, so
    /// its formula must not change.
    pub fn hash(&self) -> i64 {
        let words = self.subscribed.values().flat_map(|topic| {
            let (high, low) = topic.id.0.as_u64_pair();
            [high, low, topic.partitions.unsigned_abs().into()]
        });
        let mix = |hash: u64, word: u64| {
            (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        };
        words.fold(0, mix).cast_signed()
    }
}

pub(super) fn matching(subscription: &Subscription, image: &Image) -> Vec<Arc<Topic>> {
    let Subscription { regex: pattern, subject, .. } = subscription;
    if pattern.is_empty() {
        return Vec::new();
    }
    // A stored pattern compiled when it was accepted.
    let Ok(regex) = pattern::compile(pattern) else { return Vec::new() };
    let is_visible = |name| {
        subject
            .as_ref()
            .is_none_or(|who| image.acls().allow(who, Operation::Describe, Resource::Topic(name)))
    };
    let matches = image.topics().filter(|topic| regex.is_match(topic.name.as_bytes()));
    matches.filter(|topic| is_visible(&topic.name)).cloned().collect()
}
