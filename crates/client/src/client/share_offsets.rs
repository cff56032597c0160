//! Where a share group starts in each partition.

use std::collections::BTreeMap;

use clattering_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use clattering_protocol::messages::delete_share_group_offsets_request::DeleteShareGroupOffsetsRequestTopic;
use clattering_protocol::messages::describe_share_group_offsets_request::{
    DescribeShareGroupOffsetsRequestGroup, DescribeShareGroupOffsetsRequestTopic,
};
use clattering_protocol::messages::{
    AlterShareGroupOffsetsRequest, DeleteShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequest,
};
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::Offset;

use crate::client::partitions::{by_topic, check_partition};
use crate::client::{Route, text};
use crate::error::{check_with, only};
use crate::{Client, Error, Offsets, Partition, Result};

impl Client {
    /// Returns the group's start offset in each of the partitions that has one. The group has
    /// finished with all records before that offset.
    pub fn start_offsets(&mut self, group: &str, partitions: &[Partition]) -> Result<Offsets> {
        let topics = by_topic(partitions.iter().map(|it| (it, it.1)), |name, indexes| {
            DescribeShareGroupOffsetsRequestTopic::default()
                .with_topic_name(name)
                .with_partitions(indexes)
        });
        Ok(self.describe_share_offsets(group, Some(topics))?.0)
    }

    fn describe_share_offsets(
        &mut self,
        group: &str,
        topics: Option<Vec<DescribeShareGroupOffsetsRequestTopic>>,
    ) -> Result<(Offsets, BTreeMap<Partition, i64>)> {
        let asked = DescribeShareGroupOffsetsRequestGroup::default()
            .with_group_id(text(group))
            .with_topics(topics);
        let request = DescribeShareGroupOffsetsRequest::default().with_groups(vec![asked]);
        self.retry(|client| {
            let reply = only(client.call(Route::CoordinatorOf(group), &request)?.groups)?;
            let (mut offsets, mut lags) = (Offsets::new(), BTreeMap::new());
            if reply.error_code != ErrorCode::GroupIdNotFound.code() {
                check_with(reply.error_code, &reply.error_message, "group", group)?;
            }
            for topic in reply.topics {
                for it in topic.partitions {
                    let partition =
                        check_partition(it.error_code, &topic.topic_name, it.partition_index)?;
                    lags.extend((it.lag >= 0).then(|| (partition.clone(), it.lag)));
                    offsets.extend(
                        (it.start_offset >= 0).then_some((partition, Offset(it.start_offset))),
                    );
                }
            }
            Ok((offsets, lags))
        })
    }

    /// Returns all of a share group's start offsets, and its lag in the partitions where that is known.
    pub fn share_progress(&mut self, group: &str) -> Result<(Offsets, BTreeMap<Partition, i64>)> {
        self.describe_share_offsets(group, None)
    }

    /// Sets start offsets for a share group, which must have no members.
    pub fn set_start_offsets(&mut self, group: &str, offsets: &Offsets) -> Result<()> {
        let starts = offsets.iter().map(|(partition, offset)| {
            let start = AlterShareGroupOffsetsRequestPartition::default()
                .with_partition_index(partition.1)
                .with_start_offset(offset.0);
            (partition, start)
        });
        let topics = by_topic(starts, |name, starts| {
            AlterShareGroupOffsetsRequestTopic::default()
                .with_topic_name(name)
                .with_partitions(starts)
        });
        let request =
            AlterShareGroupOffsetsRequest::default().with_group_id(text(group)).with_topics(topics);
        self.retry(|client| {
            let reply = client.call(Route::CoordinatorOf(group), &request)?;
            check_share_group(reply.error_code, &reply.error_message, group)?;
            for topic in reply.responses {
                for it in topic.partitions {
                    check_partition(it.error_code, &topic.topic_name, it.partition_index)?;
                }
            }
            Ok(())
        })
    }

    /// Deletes a share group's start offsets in a topic. The group must have no members.
    pub fn delete_start_offsets(&mut self, group: &str, topic: &str) -> Result<()> {
        let named = DeleteShareGroupOffsetsRequestTopic::default().with_topic_name(text(topic));
        let request = DeleteShareGroupOffsetsRequest::default()
            .with_group_id(text(group))
            .with_topics(vec![named]);
        self.retry(|client| {
            let reply = client.call(Route::CoordinatorOf(group), &request)?;
            check_with(reply.error_code, &reply.error_message, "group", group)?;
            let result = only(reply.responses)?;
            check_with(result.error_code, &result.error_message, "topic", topic)
        })
    }
}

/// Checks the reply to a request that creates a missing share group. There, `GROUP_ID_NOT_FOUND`
/// means that another kind of group has the id.
pub(crate) fn check_share_group(code: i16, message: &Option<StrBytes>, group: &str) -> Result<()> {
    if code == ErrorCode::GroupIdNotFound.code() {
        return Err(Error::Invalid(format!("group \"{group}\" exists, but is not a share group")));
    }
    check_with(code, message, "group", group)
}
