//! A share session: a member's numbered series of fetches and acknowledgements at one broker.

use std::collections::BTreeSet;
use std::time::Duration;

use clattering_protocol::StrBytes;
use clattering_protocol::messages::share_acknowledge_request::AcknowledgeTopic;
use clattering_protocol::messages::share_fetch_request::{
    FetchPartition, FetchTopic, ForgottenTopic,
};
use clattering_protocol::messages::{
    ShareAcknowledgeRequest, ShareFetchRequest, ShareFetchResponse,
};
use uuid::Uuid;

use super::held::Held;
use crate::client::partitions::check_partition;
use crate::client::{Route, text};
use crate::error::check_with;
use crate::{Client, Result};

const OPEN_EPOCH: i32 = 0;
const CLOSE_EPOCH: i32 = -1;
const MAX_BYTES: i32 = 16 << 20;
/// In this acquire mode, the broker gives a member no more records than it has asked for.
const RECORD_LIMIT: i8 = 1;

/// What every request of a member names.
pub(super) struct Identity {
    pub group: String,
    pub member_id: StrBytes,
    pub topic: String,
    pub topic_id: Uuid,
}

/// After a request has failed as a whole, the next fetch opens the session anew.
pub(super) struct Session {
    broker: i32,
    epoch: i32,
    partitions: BTreeSet<i32>,
}

impl Session {
    pub fn new(broker: i32) -> Self {
        Self { broker, epoch: OPEN_EPOCH, partitions: BTreeSet::new() }
    }

    pub fn fetch(
        &mut self,
        client: &mut Client,
        member: &Identity,
        wanted: BTreeSet<i32>,
        max_records: i32,
        wait: Duration,
    ) -> Result<ShareFetchResponse> {
        let asked = wanted.iter().map(|it| FetchPartition::default().with_partition_index(*it));
        let topic =
            FetchTopic::default().with_topic_id(member.topic_id).with_partitions(asked.collect());
        let forgotten = ForgottenTopic::default()
            .with_topic_id(member.topic_id)
            .with_partitions(self.partitions.difference(&wanted).copied().collect());
        let request = ShareFetchRequest::default()
            .with_group_id(Some(text(&member.group)))
            .with_member_id(Some(member.member_id.clone()))
            .with_share_session_epoch(self.epoch)
            .with_max_wait_ms(wait.as_millis() as i32)
            .with_min_bytes(1)
            .with_max_bytes(MAX_BYTES)
            .with_max_records(max_records)
            .with_batch_size(max_records)
            .with_share_acquire_mode(RECORD_LIMIT)
            .with_topics(vec![topic])
            .with_forgotten_topics_data(Vec::from_iter(
                Some(forgotten).filter(|it| !it.partitions.is_empty()),
            ));
        self.partitions = wanted;
        let reply = client.call(Route::Broker(self.broker), &request).and_then(|it| {
            check_with(it.error_code, &it.error_message, "group", &member.group).map(|()| it)
        });
        self.advance(reply)
    }

    /// Sends the acknowledgements of the held records, or else renews their locks.
    pub fn acknowledge(
        &mut self,
        client: &mut Client,
        member: &Identity,
        held: &Held,
        is_renewal: bool,
    ) -> Result<()> {
        let topic = AcknowledgeTopic::default()
            .with_topic_id(member.topic_id)
            .with_partitions(held.to_wire(is_renewal));
        let request = acknowledge_request(member, self.epoch)
            .with_is_renew_ack(is_renewal)
            .with_topics(vec![topic]);
        let reply = client.call(Route::Broker(self.broker), &request).and_then(|it| {
            check_with(it.error_code, &it.error_message, "group", &member.group).map(|()| it)
        });
        let reply = self.advance(reply)?;
        let mut results = reply.responses.iter().flat_map(|topic| &topic.partitions);
        results.try_for_each(|it| {
            check_partition(it.error_code, &member.topic, it.partition_index).map(drop)
        })
    }

    /// The outcome does not matter, because the broker also ends a session with its connection.
    pub fn close(&self, client: &mut Client, member: &Identity) {
        if self.is_open() {
            let _ =
                client.call(Route::Broker(self.broker), &acknowledge_request(member, CLOSE_EPOCH));
        }
    }

    pub fn is_open(&self) -> bool {
        self.epoch != OPEN_EPOCH
    }

    fn advance<T>(&mut self, reply: Result<T>) -> Result<T> {
        match reply {
            Ok(_) => self.epoch = self.epoch.checked_add(1).unwrap_or(1),
            Err(_) => *self = Self::new(self.broker),
        }
        reply
    }
}

fn acknowledge_request(member: &Identity, epoch: i32) -> ShareAcknowledgeRequest {
    ShareAcknowledgeRequest::default()
        .with_group_id(Some(text(&member.group)))
        .with_member_id(Some(member.member_id.clone()))
        .with_share_session_epoch(epoch)
}
