//! Shows and changes share-partitions, on whichever nodes lead them.
//!
//! Each request goes to the leader of one partition of `__share_group_state`. So an answer is whole, or
//! else an error.

use std::time::Duration;

use bytes::Bytes;
use clattering_coordinator::{EncodedRecord, ShareCoordinator, ShareKey, SharePartitionView};
use clattering_metadata::SHARE_GROUP_STATE;
use clattering_protocol::ErrorCode;
use clattering_records::{Offset, Timestamp, TopicId};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, try_join_all};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{SharePartitions, state_partition_of, state_partitions};
use crate::services::peers::PeerRequest;
use crate::services::peers::messages::{ShareRequest, decode_reply, reply};

/// A request pauses this long before it looks again for a coordinator that is moving.
const RETRY: Duration = Duration::from_millis(20);

impl SharePartitions {
    /// Returns the share-partitions of one group or of all, in the order of group, topic and partition.
    pub(crate) async fn describe(
        &self,
        group: Option<&str>,
    ) -> Result<Vec<SharePartitionView>, ErrorCode> {
        let request = ShareRequest::Describe { group: group.map(Into::into) };
        Ok(sorted(self.ask_all::<Vec<_>>(request).await?.concat()))
    }

    /// Sets start offsets, and forgets the records in flight. `__share_group_state` must exist.
    pub(crate) async fn set_start_offsets(
        &self,
        group: &str,
        offsets: &[(TopicId, i32, Offset)],
    ) -> Vec<Result<(), ErrorCode>> {
        let topics = self.catalog.topics();
        let set = async |&(topic, partition, offset): &(TopicId, i32, Offset)| {
            topics
                .with_id(topic)
                .ok_or(ErrorCode::UnknownTopicOrPartition)?
                .partition(partition)?;
            let index = state_partition_of(&topics, topic, partition);
            let (group, topic, offset) = (group.into(), topic.0.as_u128(), offset.0);
            let request = ShareRequest::SetStart { group, topic, partition, offset };
            self.ask_with_retries(index.ok_or(ErrorCode::CoordinatorNotAvailable)?, request).await
        };
        let mut pending = Vec::new();
        for it in offsets {
            pending.push(set(it));
        }
        join_all(pending).await
    }

    /// Deletes a group's state for these topics, or for all.
    pub(crate) async fn delete(
        &self,
        group: &str,
        topics: Option<&[TopicId]>,
    ) -> Result<(), ErrorCode> {
        let topics = topics.map(|ids| ids.iter().map(|id| id.0.as_u128()).collect());
        self.ask_all::<()>(ShareRequest::Delete { group: group.into(), topics }).await.map(drop)
    }

    /// Takes back all the records that a member holds, and returns their number.
    pub(crate) async fn release_member(
        &self,
        group: &str,
        member_id: &str,
    ) -> Result<u64, ErrorCode> {
        let request = ShareRequest::Release { group: group.into(), member: member_id.into() };
        Ok(self.ask_all::<u64>(request).await?.iter().sum())
    }

    /// Returns what partition 0 has of the state that belongs in the partition `index`.
    pub(super) async fn export_for(&self, index: i32) -> Result<Vec<EncodedRecord>, ErrorCode> {
        let records: Vec<(Vec<u8>, Option<Vec<u8>>)> =
            self.ask(0, ShareRequest::Export { to: index }).await?;
        let record = |(key, value): (Vec<u8>, Option<Vec<u8>>)| EncodedRecord {
            key: key.into(),
            value: value.map(Into::into),
        };
        Ok(records.into_iter().map(record).collect())
    }

    async fn ask_all<T: DeserializeOwned>(
        &self,
        request: ShareRequest,
    ) -> Result<Vec<T>, ErrorCode> {
        let topics = self.catalog.topics();
        let count = topics.named(SHARE_GROUP_STATE).map_or(0, |it| it.metadata.partitions);
        let count = count.min(state_partitions(&topics));
        try_join_all((0..count).map(|index| self.ask_with_retries(index, request.clone()))).await
    }

    /// Every request may be repeated, so this waits for a coordinator that is moving or loading.
    async fn ask_with_retries<T: DeserializeOwned>(
        &self,
        index: i32,
        request: ShareRequest,
    ) -> Result<T, ErrorCode> {
        use ErrorCode::{
            CoordinatorNotAvailable, InvalidRequest, KafkaStorageError, PolicyViolation,
        };
        let deadline = Instant::now() + self.env.settings.cluster_lease * 2;
        loop {
            match self.ask(index, request.clone()).await {
                outcome @ (Ok(_) | Err(InvalidRequest | PolicyViolation)) => return outcome,
                Err(error) if error == KafkaStorageError || Instant::now() >= deadline => {
                    return Err(CoordinatorNotAvailable);
                }
                Err(_) => {}
            }
            sleep(RETRY).await;
        }
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        index: i32,
        request: ShareRequest,
    ) -> Result<T, ErrorCode> {
        let topics = self.catalog.topics();
        let partition =
            topics.named(SHARE_GROUP_STATE).and_then(|topic| topic.partition(index).ok());
        match partition.and_then(|it| it.leadership.leader) {
            None => Err(ErrorCode::CoordinatorNotAvailable),
            Some(node) if node == self.env.id.0 => decode_reply(&self.answer(index, request).await),
            Some(node) => self.peers.ask(node, PeerRequest::Share { index, request }).await,
        }
    }

    /// Answers a request for a partition of `__share_group_state` that this node should lead.
    pub(crate) fn answer(&self, index: i32, request: ShareRequest) -> BoxFuture<'_, Bytes> {
        let answer = async move {
            let state = self.state_at(index).await?;
            let answer = state.submit(|inner, now, ticket| {
                let answer = self.apply(inner, now, index, request);
                inner.confirm_writes(ticket);
                answer
            });
            answer.await
        };
        answer.map(|outcome| outcome.unwrap_or_else(|error| reply::<()>(Err(error)))).boxed()
    }

    fn apply(
        &self,
        inner: &mut ShareCoordinator,
        now: Timestamp,
        index: i32,
        request: ShareRequest,
    ) -> Bytes {
        let topics = self.catalog.topics();
        match request {
            ShareRequest::Describe { group } => {
                reply(Ok(self.views(inner, index, group.as_deref())))
            }
            ShareRequest::SetStart { group, topic, partition, offset } => {
                let topic = TopicId(Uuid::from_u128(topic));
                let key = ShareKey { group: group.into(), topic, partition };
                reply(inner.set_start(now, &key, Offset(offset)))
            }
            ShareRequest::Delete { group, topics } => {
                let is_named = |topic| topics.as_ref().is_none_or(|named| named.contains(&topic));
                inner.delete(|key| *key.group == group && is_named(key.topic.0.as_u128()));
                reply(Ok(()))
            }
            ShareRequest::Release { group, member } => {
                let settings = self.env.settings.share_group(&topics.image, &group);
                let keys = inner.keys(Some(&group)).into_iter();
                reply(Ok(keys
                    .map(|key| inner.release_member(now, &settings, &key, &member))
                    .sum::<u64>()))
            }
            ShareRequest::Export { to } => {
                let records = inner.export(|key| {
                    state_partition_of(&topics, key.topic, key.partition) == Some(to)
                });
                let pairs =
                    records.into_iter().map(|it| (it.key.to_vec(), it.value.map(Vec::from)));
                reply(Ok(Vec::from_iter(pairs)))
            }
        }
    }

    fn views(
        &self,
        inner: &ShareCoordinator,
        index: i32,
        group: Option<&str>,
    ) -> Vec<SharePartitionView> {
        let topics = self.catalog.topics();
        let view = |key: &ShareKey| {
            // Partition 0 still has what others have adopted from it.
            if state_partition_of(&topics, key.topic, key.partition).is_some_and(|it| it != index) {
                return None;
            }
            let topic = topics.with_id(key.topic)?;
            let partition = topic.partition(key.partition).ok()?;
            let settings = self.env.settings.share_group(&topics.image, &key.group);
            let (view, epoch) = (partition.log.view(), partition.leadership.epoch);
            let log = (&*topic.metadata.name, epoch, view.log_start..view.high_watermark);
            inner.inspect(&settings, key, log)
        };
        inner.keys(group).iter().filter_map(view).collect()
    }
}

fn sorted(mut views: Vec<SharePartitionView>) -> Vec<SharePartitionView> {
    views.sort_by(|a, b| (&a.group, &a.topic, a.partition).cmp(&(&b.group, &b.topic, b.partition)));
    views
}
