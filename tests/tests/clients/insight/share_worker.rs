//! A member of the share group `g`, which reads partition 0 of `t`, and acts only when a test says so.

use clattering_protocol::messages::share_fetch_response::AcquiredRecords;
use clattering_protocol::messages::{
    MetadataRequest, ShareAcknowledgeRequest, ShareFetchRequest, ShareGroupHeartbeatRequest,
    share_acknowledge_request as acknowledge, share_fetch_request as fetch,
};
use clattering_test_support::requests::{metadata, name, text};
use clattering_test_support::{Connection, eventually};

pub const ACCEPT: i8 = 1;
pub const RELEASE: i8 = 2;
pub const REJECT: i8 = 3;
const GROUP_RESOURCE: i8 = 32;
const RECORD_LIMIT_MODE: i8 = 1;

pub struct ShareWorker {
    id: &'static str,
    _coordinator: Connection,
    leader: Connection,
    topic: fetch::FetchTopic,
    session_epoch: i32,
}

pub fn configure(address: &str, setting: &str, value: &str) {
    Connection::open(address).configure(GROUP_RESOURCE, "g", setting, value);
}

impl ShareWorker {
    pub fn join(address: &str, id: &'static str) -> Self {
        let mut any = Connection::open(address);
        let request = ShareGroupHeartbeatRequest::default()
            .with_group_id(text("g").into())
            .with_member_id(text(id))
            .with_subscribed_topic_names(Some(vec![name("t")]));
        let coordinator = eventually("the join", || {
            let found = Some(any.find_coordinator()).filter(|it| it.error_code == 0)?;
            let mut coordinator = Connection::open((&*found.host, found.port as u16));
            (coordinator.call(1, &request).error_code == 0).then_some(coordinator)
        });
        let cluster = any.call::<MetadataRequest>(12, &metadata(&["t"]));
        let topic = &cluster.topics[0];
        let leader = cluster.brokers.iter().find(|it| it.node_id == topic.partitions[0].leader_id);
        let leader = leader.map(|it| Connection::open((&*it.host, it.port as u16))).unwrap();
        let topic = fetch::FetchTopic::default()
            .with_topic_id(topic.topic_id)
            .with_partitions(vec![fetch::FetchPartition::default()]);
        Self { id, _coordinator: coordinator, leader, topic, session_epoch: 0 }
    }

    /// Acquires up to `count` records. Returns the offset and the delivery count of each.
    pub fn fetch(&mut self, count: i32) -> Vec<(i64, i16)> {
        let partitions = eventually("a fetch without an error", || {
            let request = ShareFetchRequest::default()
                .with_group_id(Some(text("g").into()))
                .with_member_id(Some(text(self.id)))
                .with_share_session_epoch(self.session_epoch)
                .with_max_bytes(1 << 20)
                .with_max_records(count)
                .with_batch_size(count)
                .with_share_acquire_mode(RECORD_LIMIT_MODE)
                .with_topics(vec![self.topic.clone()]);
            let reply = self.leader.call(2, &request);
            assert_eq!(reply.error_code, 0);
            self.session_epoch += 1;
            let partitions =
                Vec::from_iter(reply.responses.into_iter().flat_map(|it| it.partitions));
            partitions.iter().all(|it| it.error_code == 0).then_some(partitions)
        });
        let ranges = partitions.iter().flat_map(|it| &it.acquired_records);
        let each = |it: &AcquiredRecords| {
            let count = it.delivery_count;
            (it.first_offset..=it.last_offset).map(move |offset| (offset, count))
        };
        ranges.flat_map(each).collect()
    }

    /// Fetches until it gets records.
    pub fn take(&mut self, count: i32) -> Vec<(i64, i16)> {
        eventually("records", || Some(self.fetch(count)).filter(|it| !it.is_empty()))
    }

    #[track_caller]
    pub fn acknowledge(&mut self, first: i64, last: i64, kind: i8) {
        let batch = acknowledge::AcknowledgementBatch::default()
            .with_first_offset(first)
            .with_last_offset(last)
            .with_acknowledge_types(vec![kind]);
        let partition =
            acknowledge::AcknowledgePartition::default().with_acknowledgement_batches(vec![batch]);
        let topic = acknowledge::AcknowledgeTopic::default()
            .with_topic_id(self.topic.topic_id)
            .with_partitions(vec![partition]);
        let request = ShareAcknowledgeRequest::default()
            .with_group_id(Some(text("g").into()))
            .with_member_id(Some(text(self.id)))
            .with_share_session_epoch(self.session_epoch)
            .with_topics(vec![topic]);
        self.session_epoch += 1;
        assert_eq!(self.leader.call(2, &request).responses[0].partitions[0].error_code, 0);
    }
}
