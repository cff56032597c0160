//! The requests that manage share groups, and shortcuts for partition 0 of a topic.

use clattering_records::Record;
use kafka_protocol::messages::*;

use crate::requests::{batches, metadata, name, text};
use crate::share_worker::{share_acknowledge, share_fetch};
use crate::{Connection, eventually};

pub fn share_join(group: &str, member: &str, topic: &str) -> ShareGroupHeartbeatRequest {
    ShareGroupHeartbeatRequest::default()
        .with_group_id(text(group).into())
        .with_member_id(text(member))
        .with_subscribed_topic_names(Some(vec![name(topic)]))
}

/// Without a topic, the request asks for all of the group's.
pub fn describe_share_offsets(
    group: &str,
    topic: Option<&str>,
) -> DescribeShareGroupOffsetsRequest {
    use describe_share_group_offsets_request::*;
    let asked = DescribeShareGroupOffsetsRequestTopic::default().with_partitions(vec![0]);
    let group = DescribeShareGroupOffsetsRequestGroup::default()
        .with_group_id(text(group).into())
        .with_topics(topic.map(|topic| vec![asked.with_topic_name(name(topic))]));
    DescribeShareGroupOffsetsRequest::default().with_groups(vec![group])
}

pub fn alter_share_offsets(group: &str, topic: &str, start: i64) -> AlterShareGroupOffsetsRequest {
    use alter_share_group_offsets_request::*;
    let partition = AlterShareGroupOffsetsRequestPartition::default().with_start_offset(start);
    let topic = AlterShareGroupOffsetsRequestTopic::default()
        .with_topic_name(name(topic))
        .with_partitions(vec![partition]);
    AlterShareGroupOffsetsRequest::default()
        .with_group_id(text(group).into())
        .with_topics(vec![topic])
}

pub fn delete_share_offsets(group: &str, topic: &str) -> DeleteShareGroupOffsetsRequest {
    use delete_share_group_offsets_request::*;
    let topic = DeleteShareGroupOffsetsRequestTopic::default().with_topic_name(name(topic));
    DeleteShareGroupOffsetsRequest::default()
        .with_group_id(text(group).into())
        .with_topics(vec![topic])
}

impl Connection {
    /// Returns the group's start offset and its lag in partition 0.
    pub fn share_offset(&mut self, group: &str, topic: &str) -> (i64, i64) {
        let request = describe_share_offsets(group, Some(topic));
        let group = eventually("the offsets", || {
            self.call(1, &request).groups.pop().filter(|it| it.error_code == 0)
        });
        let partition = &group.topics[0].partitions[0];
        (partition.start_offset, partition.lag)
    }

    /// Acquires records of partition 0 in a new share session, and closes it with acknowledgements
    /// for the offsets from `first` on.
    pub fn acquire_and_acknowledge(&mut self, group: &str, topic: &str, first: i64, types: &[i8]) {
        let id = self.call(12, &metadata(&[topic])).topics[0].topic_id;
        let fetch = share_fetch(group, "m", id, 0);
        eventually("records", || {
            let mut partitions =
                self.call(2, &fetch).responses.into_iter().flat_map(|it| it.partitions);
            partitions.find(|it| !it.acquired_records.is_empty())
        });
        let last = first + types.len() as i64 - 1;
        let mut request = share_acknowledge(&fetch, first, last, 0).with_share_session_epoch(-1);
        request.topics[0].partitions[0].acknowledgement_batches[0].acknowledge_types = types.into();
        let reply = self.call(2, &request);
        assert_eq!((reply.error_code, reply.responses[0].partitions[0].error_code), (0, 0));
    }

    /// Waits until a partition has `count` records, and returns them.
    pub fn await_records(&mut self, topic: &str, partition: i32, count: usize) -> Vec<Record> {
        eventually("the records", || {
            let answers = self.fetch_all(topic, partition, 0);
            let records = answers.iter().flat_map(batches).flat_map(|batch| batch.records());
            Some(Vec::from_iter(records.map(Result::unwrap))).filter(|it| it.len() >= count)
        })
    }
}
