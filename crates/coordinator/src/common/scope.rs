//! An action on a group applies to the whole group, to some topics or to some partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use clattering_protocol::Quoted;

/// A scope lists topics, each with some of its partitions. A topic without partitions stands for
/// the whole topic, and a scope without topics stands for the whole group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope(pub BTreeMap<Arc<str>, BTreeSet<i32>>);

impl Scope {
    pub fn is_whole_group(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, topic: &str, index: i32) -> bool {
        self.is_whole_group()
            || self.0.get(topic).is_some_and(|it| it.is_empty() || it.contains(&index))
    }

    /// Returns true if the scope gives this partition's number, and not only its topic.
    pub fn names(&self, topic: &str, index: i32) -> bool {
        self.0.get(topic).is_some_and(|it| it.contains(&index))
    }
}

/// A topic may come several times. If it comes once without partitions, the whole topic counts.
impl<T: AsRef<str>> FromIterator<(T, Vec<i32>)> for Scope {
    fn from_iter<I: IntoIterator<Item = (T, Vec<i32>)>>(topics: I) -> Self {
        let mut scope = Self::default();
        for (topic, indexes) in topics {
            let known = scope.0.entry(topic.as_ref().into());
            let known = known.or_insert_with(|| indexes.iter().copied().collect());
            if known.is_empty() || indexes.is_empty() {
                known.clear();
            } else {
                known.extend(indexes);
            }
        }
        scope
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_whole_group() {
            return f.write_str("the whole group");
        }
        let topics = self.0.iter().map(|(topic, indexes)| describe_topic(topic, indexes));
        f.write_str(&topics.collect::<Vec<_>>().join(" and "))
    }
}

pub(super) fn describe_topic(topic: &str, indexes: &BTreeSet<i32>) -> String {
    match indexes.len() {
        0 => format!("topic {}", Quoted(topic)),
        _ => format!("{} of topic {}", describe_indexes(indexes), Quoted(topic)),
    }
}

pub(super) fn describe_indexes(indexes: &BTreeSet<i32>) -> String {
    let list: Vec<_> = indexes.iter().map(i32::to_string).collect();
    format!("partition{} {}", if list.len() == 1 { "" } else { "s" }, list.join(", "))
}
