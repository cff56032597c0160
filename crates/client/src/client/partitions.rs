//! Partitions, and the forms in which requests list them.

use std::collections::BTreeMap;

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::TopicName;
use clattering_records::Offset;

use crate::client::text;
use crate::error::check;
use crate::{Client, Result};

/// A topic's name and a partition's index.
pub type Partition = (String, i32);
pub type Offsets = BTreeMap<Partition, Offset>;

/// Groups items by topic, and makes an entry for each topic. The items must be sorted by partition.
pub(crate) fn by_topic<'a, T, U>(
    items: impl IntoIterator<Item = (&'a Partition, T)>,
    entry: impl Fn(TopicName, Vec<T>) -> U,
) -> Vec<U> {
    let mut topics: Vec<(&str, Vec<T>)> = Vec::new();
    for ((topic, _), item) in items {
        match topics.last_mut() {
            Some((last, items)) if last == topic => items.push(item),
            _ => topics.push((topic, vec![item])),
        }
    }
    topics.into_iter().map(|(name, items)| entry(text(name), items)).collect()
}

pub(crate) fn check_partition(code: i16, topic: &str, index: i32) -> Result<Partition> {
    if code != 0 {
        check(code, "partition", &format!("{topic}-{index}"))?;
    }
    Ok((topic.to_owned(), index))
}

impl Client {
    /// Groups partitions by their leader, and keeps their order within each group.
    pub(crate) fn by_leader<'a>(
        &mut self,
        partitions: impl IntoIterator<Item = &'a Partition>,
    ) -> Result<BTreeMap<i32, Vec<&'a Partition>>> {
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for partition @ (topic, index) in partitions {
            let find = |client: &Self| {
                Some(
                    client
                        .known_topics
                        .get(topic)?
                        .partitions
                        .get(usize::try_from(*index).ok()?)?
                        .leader,
                )
            };
            if find(self).is_none() {
                self.look_up(Some(topic), false)?;
            }
            match find(self) {
                Some(leader) => shares.entry(leader).or_default().push(partition),
                None => {
                    _ = check_partition(ErrorCode::UnknownTopicOrPartition.code(), topic, *index)?
                }
            }
        }
        Ok(shares)
    }
}
