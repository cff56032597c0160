//! The offsets that groups have committed.

use std::collections::BTreeMap;

use clattering_protocol::StrBytes;
use clattering_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use clattering_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use clattering_protocol::messages::{OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest};
use clattering_records::Offset;

use crate::client::partitions::{by_topic, check_partition};
use crate::client::{Route, text};
use crate::error::check;
use crate::{Client, Offsets, Partition, Result};

/// This is a committed offset, with the text that its consumer stored beside it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub offset: Offset,
    pub metadata: String,
}

pub type Commits = BTreeMap<Partition, Commit>;

/// Makes commits that have no metadata.
pub fn commits_of(offsets: &Offsets) -> Commits {
    let commit = |&offset| Commit { offset, metadata: String::new() };
    offsets.iter().map(|(partition, offset)| (partition.clone(), commit(offset))).collect()
}

pub fn offsets_of(commits: &Commits) -> Offsets {
    commits.iter().map(|(partition, commit)| (partition.clone(), commit.offset)).collect()
}

impl Client {
    /// Works like [`commits`](Self::commits), without the metadata.
    pub fn committed(&mut self, group: &str, is_stable: bool) -> Result<Offsets> {
        Ok(offsets_of(&self.commits(group, is_stable)?))
    }

    /// Returns all of a group's commits. With `is_stable`, it waits for the offsets of open
    /// transactions.
    pub fn commits(&mut self, group: &str, is_stable: bool) -> Result<Commits> {
        let request = OffsetFetchRequest::default().with_group_id(text(group)).with_topics(None);
        let request = request.with_require_stable(is_stable);
        self.retry(|client| {
            let reply = client.call(Route::CoordinatorOf(group), &request)?;
            check(reply.error_code, "group", group)?;
            let mut commits = Commits::new();
            for topic in reply.topics {
                for it in topic.partitions {
                    let partition =
                        check_partition(it.error_code, &topic.name, it.partition_index)?;
                    let metadata = it.metadata.unwrap_or_default().to_string();
                    let commit = Commit { offset: Offset(it.committed_offset), metadata };
                    commits.extend((it.committed_offset >= 0).then_some((partition, commit)));
                }
            }
            Ok(commits)
        })
    }

    /// Commits for a group, which must have no members.
    pub fn set_commits(&mut self, group: &str, commits: &Commits) -> Result<()> {
        self.commit(group, (StrBytes::default(), -1), commits)
    }

    pub(crate) fn commit(
        &mut self,
        group: &str,
        (member_id, generation): (StrBytes, i32),
        commits: &Commits,
    ) -> Result<()> {
        let commits = commits.iter().map(|(partition, Commit { offset, metadata })| {
            let commit = OffsetCommitRequestPartition::default()
                .with_partition_index(partition.1)
                .with_committed_offset(offset.0)
                .with_committed_metadata(Some(text(metadata)));
            (partition, commit)
        });
        let request = OffsetCommitRequest::default()
            .with_group_id(text(group))
            .with_member_id(member_id)
            .with_generation_id_or_member_epoch(generation)
            .with_topics(by_topic(commits, |name, commits| {
                OffsetCommitRequestTopic::default().with_name(name).with_partitions(commits)
            }));
        self.retry(|client| {
            let topics = client.call(Route::CoordinatorOf(group), &request)?.topics;
            let mut results = topics.iter().flat_map(|topic| &topic.partitions);
            results.try_for_each(|result| check(result.error_code, "group", group))
        })
    }

    /// Deletes commits in topics to which no member of the group subscribes.
    pub fn delete_commits(&mut self, group: &str, partitions: &[Partition]) -> Result<()> {
        let indexes = partitions
            .iter()
            .map(|it| (it, OffsetDeleteRequestPartition::default().with_partition_index(it.1)));
        let topics = by_topic(indexes, |name, indexes| {
            OffsetDeleteRequestTopic::default().with_name(name).with_partitions(indexes)
        });
        let request = OffsetDeleteRequest::default().with_group_id(text(group)).with_topics(topics);
        self.retry(|client| {
            let reply = client.call(Route::CoordinatorOf(group), &request)?;
            check(reply.error_code, "group", group)?;
            for topic in reply.topics {
                for it in topic.partitions {
                    check_partition(it.error_code, &topic.name, it.partition_index)?;
                }
            }
            Ok(())
        })
    }
}
