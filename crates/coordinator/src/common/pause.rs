//! A pause says which partitions the members of a group must not be given.
//!
//! A pause of the whole group also covers later topics, and a pause of a whole topic also covers
//! later partitions. A pause names only topics and partitions that exist, which bounds its size.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use clattering_metadata::Image;
use clattering_protocol::Quoted;
use clattering_records::{Timestamp, TopicId};

use super::scope::{Scope, describe_indexes, describe_topic};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pause {
    /// This user last changed the pause.
    pub actor: Arc<str>,
    /// This is the wall-clock time of that change.
    pub since: Timestamp,
    /// This says whether the topics that are not in `topics` are paused.
    pub(crate) by_default: bool,
    pub(crate) topics: BTreeMap<Arc<str>, TopicPause>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TopicPause {
    pub id: TopicId,
    /// This says whether the partitions that are not in `exceptions` are paused.
    pub by_default: bool,
    pub exceptions: BTreeSet<i32>,
}

impl Pause {
    /// Makes a pause that covers nothing yet.
    pub(crate) fn new(actor: Arc<str>, since: Timestamp) -> Self {
        Self { actor, since, by_default: false, topics: BTreeMap::new() }
    }

    pub fn covers(&self, topic: &str, index: i32) -> bool {
        let topic = self.topics.get(topic);
        topic.map_or(self.by_default, |it| it.by_default != it.exceptions.contains(&index))
    }

    pub fn is_whole_group(&self) -> bool {
        self.by_default && self.topics.is_empty()
    }

    /// Forgets the names of the other topics, for a viewer who may not see them.
    pub fn retain_topics(&mut self, is_visible: impl Fn(&str) -> bool) {
        self.topics.retain(|name, _| is_visible(name));
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.by_default && self.topics.is_empty()
    }

    /// Pauses or resumes `scope`, whose partitions must exist.
    pub(crate) fn set(&mut self, scope: &Scope, is_paused: bool, image: &Image) {
        if scope.is_whole_group() {
            self.by_default = is_paused;
            self.topics.clear();
        }
        for (name, indexes) in &scope.0 {
            let Some(topic) = image.topic(name) else { continue };
            let whole =
                |by_default| TopicPause { id: topic.id, by_default, exceptions: BTreeSet::new() };
            let entry = self.topics.entry(name.clone()).or_insert(whole(self.by_default));
            if entry.by_default == is_paused {
                entry.exceptions.retain(|index| !indexes.contains(index));
            } else {
                entry.exceptions.extend(indexes);
            }
            // Whoever resumes each partition of a topic does not mean to keep later ones paused.
            let has_resumed_each =
                entry.by_default && entry.exceptions.len() == topic.partitions as usize;
            if indexes.is_empty() || has_resumed_each {
                *entry = whole(is_paused);
            }
        }
        self.topics.retain(|_, it| it.by_default != self.by_default || !it.exceptions.is_empty());
    }

    /// Returns the name of a topic that the pause names, and that has been deleted since.
    pub(crate) fn deleted_topic(&self, image: &Image) -> Option<Arc<str>> {
        let deleted = self.topics.iter().find(|(_, topic)| image.topic_by_id(topic.id).is_none());
        deleted.map(|(name, _)| name.clone())
    }

    pub(crate) fn without_deleted_topics(&self, image: &Image) -> Self {
        let mut rest = self.clone();
        rest.topics.retain(|_, topic| image.topic_by_id(topic.id).is_some());
        rest
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("topics that are not listed here");
        }
        if self.by_default {
            f.write_str("the whole group")?;
            f.write_str(if self.topics.is_empty() { "" } else { " except " })?;
        }
        let topics = self.topics.iter().map(|(name, topic)| {
            if topic.by_default == self.by_default || topic.exceptions.is_empty() {
                return describe_topic(name, &topic.exceptions);
            }
            format!("topic {} (but not {})", Quoted(name), describe_indexes(&topic.exceptions))
        });
        f.write_str(&topics.collect::<Vec<_>>().join(" and "))
    }
}
