//! A member of a share group that keeps a share session. It sends no heartbeats after its group exists.

use std::net::ToSocketAddrs;

use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::share_fetch_response::PartitionData;
use kafka_protocol::messages::{
    FindCoordinatorRequest, ShareAcknowledgeRequest, ShareFetchRequest, ShareFetchResponse,
    ShareGroupHeartbeatRequest, share_acknowledge_request,
};
use uuid::Uuid;

use crate::requests::{metadata, name, text};
use crate::{Connection, eventually};

pub const ACCEPT: i8 = 1;
pub const RELEASE: i8 = 2;
pub const REJECT: i8 = 3;

/// This is a first offset, a last offset and a delivery count.
pub type Acquired = (i64, i64, i16);

/// A worker fetches one partition for the group `workers`. Its next fetch is `request`.
pub struct ShareWorker {
    pub connection: Connection,
    pub request: ShareFetchRequest,
}

impl ShareWorker {
    pub const GROUP: &str = "workers";

    pub fn new(address: impl ToSocketAddrs, member: &str, topic: &str, partition: i32) -> Self {
        let mut connection = Connection::open(address);
        let id = connection.call(12, &metadata(&[topic])).topics[0].topic_id;
        eventually("the share group", || create_group(&mut connection, topic));
        let request = share_fetch(Self::GROUP, member, id, partition);
        Self { connection, request }
    }

    pub fn send_fetch(&mut self, max_wait_ms: i32) {
        self.connection.send(2, &self.request.clone().with_max_wait_ms(max_wait_ms));
        self.request.share_session_epoch += 1;
    }

    pub fn receive_fetch(&mut self) -> ShareFetchResponse {
        self.connection.receive::<ShareFetchRequest>(2)
    }

    /// Returns what the reply to a fetch says of the partitions, none of which may have an error.
    pub fn receive_partitions(&mut self) -> Vec<PartitionData> {
        let reply = self.receive_fetch();
        let partitions = Vec::from_iter(reply.responses.into_iter().flat_map(|it| it.partitions));
        let mut errors = partitions.iter().map(|it| it.error_code).chain([reply.error_code]);
        assert_eq!(errors.find(|code| *code != 0), None);
        partitions
    }

    pub fn receive_acquired(&mut self) -> Vec<Acquired> {
        let ranges = self.receive_partitions().into_iter().flat_map(|it| it.acquired_records);
        ranges.map(|it| (it.first_offset, it.last_offset, it.delivery_count)).collect()
    }

    /// Fetches without waiting.
    pub fn fetch(&mut self) -> Vec<Acquired> {
        self.send_fetch(0);
        self.receive_acquired()
    }

    /// Fetches, and waits until there are records.
    pub fn await_records(&mut self) -> Vec<Acquired> {
        self.send_fetch(i32::MAX);
        self.receive_acquired()
    }

    pub fn send_acknowledgement(&mut self, first: i64, last: i64, kind: i8) {
        self.connection.send(2, &share_acknowledge(&self.request, first, last, kind));
        self.request.share_session_epoch += 1;
    }

    /// Returns the partition's error code.
    pub fn receive_acknowledgement(&mut self) -> i16 {
        self.connection.receive::<ShareAcknowledgeRequest>(2).responses[0].partitions[0].error_code
    }

    #[track_caller]
    pub fn acknowledge(&mut self, first: i64, last: i64, kind: i8) {
        self.send_acknowledgement(first, last, kind);
        assert_eq!(self.receive_acknowledgement(), 0);
    }
}

/// Opens a session with one partition, and does not wait.
pub fn share_fetch(group: &str, member: &str, id: Uuid, partition: i32) -> ShareFetchRequest {
    let partitions = vec![FetchPartition::default().with_partition_index(partition)];
    ShareFetchRequest::default()
        .with_group_id(Some(text(group).into()))
        .with_member_id(Some(text(member)))
        .with_min_bytes(1)
        .with_max_bytes(50 << 20)
        .with_max_records(500)
        .with_batch_size(500)
        .with_topics(vec![FetchTopic::default().with_topic_id(id).with_partitions(partitions)])
}

/// Acknowledges records of the first partition of `fetch`, in its session and with its epoch.
pub fn share_acknowledge(
    fetch: &ShareFetchRequest,
    first: i64,
    last: i64,
    kind: i8,
) -> ShareAcknowledgeRequest {
    use share_acknowledge_request::{AcknowledgePartition, AcknowledgeTopic, AcknowledgementBatch};
    let batch = AcknowledgementBatch::default()
        .with_first_offset(first)
        .with_last_offset(last)
        .with_acknowledge_types(vec![kind]);
    let fetched = &fetch.topics[0];
    let partition = AcknowledgePartition::default()
        .with_partition_index(fetched.partitions[0].partition_index)
        .with_acknowledgement_batches(vec![batch]);
    let topic = AcknowledgeTopic::default().with_topic_id(fetched.topic_id);
    ShareAcknowledgeRequest::default()
        .with_group_id(fetch.group_id.clone())
        .with_member_id(fetch.member_id.clone())
        .with_share_session_epoch(fetch.share_session_epoch)
        .with_topics(vec![topic.with_partitions(vec![partition])])
}

/// Lets one member join, because only a group that exists can fetch.
fn create_group(connection: &mut Connection, topic: &str) -> Option<()> {
    let group = text(ShareWorker::GROUP);
    let found = connection.call(3, &FindCoordinatorRequest::default().with_key(group.clone()));
    let mut coordinator = Connection::try_open(format!("{}:{}", found.host, found.port)).ok()?;
    let join = ShareGroupHeartbeatRequest::default()
        .with_group_id(group.into())
        .with_member_id(text("founder"))
        .with_subscribed_topic_names(Some(vec![name(topic)]));
    (coordinator.try_call(1, &join).ok()?.error_code == 0).then_some(())
}
