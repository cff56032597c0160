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

use super::{
    PartitionId, SharePartitions, check_home, is_moving_to, state_partition_in, state_partition_of,
};
use crate::services::peers::PeerRequest;
use crate::services::peers::messages::{Records, ShareRequest, decode_reply, reply};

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
                .leadership(partition)?;
            let index = state_partition_of(&topics.image, topic, partition);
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
        let request = ShareRequest::Delete { group: group.into(), topics };
        self.ask_all::<()>(request).await.map(drop)
    }

    /// Copies the share state of frozen partitions from the shard `from` to the shard `to`.
    pub(crate) async fn hand_over(
        &self,
        from: usize,
        to: usize,
        partitions: &[PartitionId],
    ) -> Result<(), ErrorCode> {
        let image = &self.catalog.topics().image;
        if image.topic(SHARE_GROUP_STATE).is_none() {
            return Ok(());
        }
        let [from, to] = [from, to]
            .map(|it| state_partition_in(image, it).ok_or(ErrorCode::CoordinatorNotAvailable));
        let partitions =
            Vec::from_iter(partitions.iter().map(|(topic, index)| (topic.0.as_u128(), *index)));
        let export = ShareRequest::ExportPartitions(partitions.clone());
        let records = self.ask_with_retries(from?, export).await?;
        self.ask_with_retries(to?, ShareRequest::Import { partitions, records }).await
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
        self.ask(0, ShareRequest::Export { to: index }).await.map(from_wire)
    }

    async fn ask_all<T: DeserializeOwned>(
        &self,
        request: ShareRequest,
    ) -> Result<Vec<T>, ErrorCode> {
        let topics = self.catalog.topics();
        let count = topics.named(SHARE_GROUP_STATE).map_or(0, |it| it.metadata.partitions);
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
        match topics.named(SHARE_GROUP_STATE).and_then(|it| it.leadership(index).ok()?.leader) {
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
                let is_home = check_home(&topics.image, (topic, partition), index);
                reply(is_home.and_then(|()| inner.set_start(now, &key, Offset(offset))))
            }
            ShareRequest::Delete { group, topics: named } => {
                let is_named = |topic| named.as_ref().is_none_or(|named| named.contains(&topic));
                // A copy that is on its way between two shards would outlive the deletion.
                let mut placed = topics.image.topics().flat_map(|it| it.placement.iter());
                if topics.image.moving_count() > 0 && placed.any(|(_, it)| it.freeze().is_some()) {
                    return reply::<()>(Err(ErrorCode::NotCoordinator));
                }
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
                    state_partition_of(&topics.image, key.topic, key.partition) == Some(to)
                });
                reply(Ok(to_wire(records)))
            }
            ShareRequest::ExportPartitions(partitions) => {
                let is_named =
                    |key: &ShareKey| partitions.contains(&(key.topic.0.as_u128(), key.partition));
                reply(Ok(to_wire(inner.export(is_named))))
            }
            ShareRequest::Import { partitions, records } => {
                // A request that is late must not replace state that is in use.
                let is_awaited = |&(topic, partition): &(u128, i32)| {
                    let topic = TopicId(Uuid::from_u128(topic));
                    is_moving_to(&topics.image, (topic, partition), index)
                };
                if !partitions.iter().all(is_awaited) {
                    return reply::<()>(Err(ErrorCode::InvalidRequest));
                }
                inner.delete(|key| partitions.contains(&(key.topic.0.as_u128(), key.partition)));
                reply(inner.import(from_wire(records)).map_err(|_| ErrorCode::CorruptMessage))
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
            // Partition 0 keeps what others have taken over, and any may have what is moving to it.
            if state_partition_of(&topics.image, key.topic, key.partition)
                .is_some_and(|it| it != index)
            {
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

fn to_wire(records: Vec<EncodedRecord>) -> Records {
    records.into_iter().map(|it| (it.key.to_vec(), it.value.map(Vec::from))).collect()
}

fn from_wire(records: Records) -> Vec<EncodedRecord> {
    let record = |(key, value): (Vec<u8>, Option<Vec<u8>>)| EncodedRecord {
        key: key.into(),
        value: value.map(Into::into),
    };
    records.into_iter().map(record).collect()
}

fn sorted(mut views: Vec<SharePartitionView>) -> Vec<SharePartitionView> {
    views.sort_by(|a, b| (&a.group, &a.topic, a.partition).cmp(&(&b.group, &b.topic, b.partition)));
    views
}
