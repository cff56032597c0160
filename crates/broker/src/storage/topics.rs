//! A snapshot of the topics, with their leaders and the partitions that this node holds.

use std::collections::BTreeSet;
use std::sync::Arc;

use clattering_coordinator::partition_for;
use clattering_log::{Partition, Roll};
use clattering_metadata::{Change, Image, Topic, TopicConfig};
use clattering_protocol::messages::TopicName;
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::{LeaderEpoch, Offset, TopicId};
use clattering_replication::{LeaderAndIsr, ShardLeaders};
use rpds::HashTrieMapSync;
use uuid::Uuid;

use super::replicas::Replicas;

/// A log that the broker replays at each start has segments of at most this size. The last segment is
/// never compacted, so this bounds the time that a start takes.
pub(crate) const STATE_SEGMENT_BYTES: u64 = 4 << 20;

/// A snapshot is cheap to clone. A request works on one snapshot from start to end.
#[derive(Clone)]
pub(crate) struct Topics {
    pub image: Image,
    /// The image holds the metadata log up to this offset.
    pub metadata_end: Offset,
    pub leaders: Arc<ShardLeaders>,
    hosted: HashTrieMapSync<TopicId, Arc<HostedTopic>>,
}

pub(crate) struct HostedTopic {
    pub metadata: Arc<Topic>,
    pub wire_name: TopicName,
    pub config: TopicConfig,
    leaders: Arc<ShardLeaders>,
    /// This has an entry for each partition, which is `None` unless this node holds the partition.
    partitions: Vec<Option<HostedPartition>>,
}

/// This is a partition that this node holds. It may be a copy that is not finished.
#[derive(Clone)]
pub(crate) struct HostedPartition {
    pub log: Arc<Partition>,
    pub leadership: Arc<LeaderAndIsr>,
}

/// A request names a topic in one of these ways.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum TopicRef {
    Name(TopicName),
    Id(TopicId),
}

impl TopicRef {
    /// Produce and Fetch both name topics by id from version 13 on.
    pub(crate) fn in_data_request(version: i16, name: &TopicName, id: Uuid) -> Self {
        if version >= 13 { Self::Id(TopicId(id)) } else { Self::Name(name.clone()) }
    }
}

impl Topics {
    /// Opens the partitions that this node holds, and removes those that it no longer does. This call
    /// blocks.
    pub(super) fn open(image: Image, metadata_end: Offset, replicas: &Replicas<'_>) -> Self {
        let history = replicas.store.producer_history();
        history.note_issued(image.next_producer_id());
        history.mark_incomplete();
        let image = image.ignoring_case(replicas.store.ignores_case());
        replicas.hold_shards(&image, metadata_end);
        let (leaders, all) = (replicas.leaders(&image), image.topics().map(|it| it.id).collect());
        let mut topics = Self { image, metadata_end, leaders, hosted: HashTrieMapSync::default() };
        topics.open_again(all, replicas);
        topics
    }

    /// Returns the same topics under other leaders.
    pub(super) fn led_by(&self, leaders: Arc<ShardLeaders>) -> Self {
        if leaders == self.leaders {
            return self.clone();
        }
        let hosted = self.hosted.iter().map(|(id, topic)| {
            let logs = topic.partitions.iter().map(|it| Some(it.as_ref()?.log.clone()));
            (*id, HostedTopic::new(&topic.metadata, topic.config, logs, &leaders))
        });
        Self { hosted: hosted.collect(), leaders, ..self.clone() }
    }

    /// Takes in changes that are durable, and that end the metadata log at `end`. This call blocks.
    pub(super) fn apply(&mut self, changes: &[Change], end: Offset, replicas: &Replicas<'_>) {
        let (mut touched, mut touches_all) = (BTreeSet::new(), false);
        for change in changes {
            if let Change::Topic(Topic { id, .. }) | Change::TopicDeleted(id) = change {
                touched.insert(*id);
            }
            touches_all |= change.affects_every_topic();
            self.image.apply(change.clone());
        }
        self.metadata_end = end;
        replicas.store.producer_history().note_issued(self.image.next_producer_id());
        if replicas.hold_shards(&self.image, end) || touches_all {
            touched.extend(self.hosted.keys());
        }
        *self = self.led_by(replicas.leaders(&self.image));
        self.open_again(touched, replicas);
    }

    fn open_again(&mut self, ids: BTreeSet<TopicId>, replicas: &Replicas<'_>) {
        let topics = Vec::from_iter(ids.iter().filter_map(|&id| self.image.topic_by_id(id)));
        ids.iter().for_each(|id| _ = self.hosted.remove_mut(id));
        for (topic, logs) in topics.iter().zip(replicas.open(&self.image, &self.leaders, &topics)) {
            let mut config = replicas.settings.topic_config(&self.image, topic);
            if topic.is_internal() {
                // Retention would delete live state, and the loss would show only after a restart.
                (config.compacted, config.deletes) = (true, false);
            }
            self.hosted.insert_mut(topic.id, HostedTopic::new(topic, config, logs, &self.leaders));
        }
    }

    /// Returns the leader and the replicas of any partition, also of one that this node does not hold.
    pub(crate) fn leadership(&self, topic: TopicId, index: i32) -> Option<Arc<LeaderAndIsr>> {
        self.with_id(topic)?.leadership(index).ok()
    }

    pub(crate) fn leader(&self, topic: TopicId, index: i32) -> Option<i32> {
        self.leadership(topic, index)?.leader
    }

    /// Returns every topic, in the order of their names.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<HostedTopic>> {
        self.image.topics().filter_map(|topic| self.with_id(topic.id))
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Arc<HostedTopic>> {
        self.with_id(self.image.topic(name)?.id)
    }

    pub(crate) fn with_id(&self, id: TopicId) -> Option<&Arc<HostedTopic>> {
        self.hosted.get(&id)
    }

    pub(crate) fn find(&self, topic: &TopicRef) -> Result<&Arc<HostedTopic>, ErrorCode> {
        match topic {
            TopicRef::Name(name) => self.named(name).ok_or(ErrorCode::UnknownTopicOrPartition),
            TopicRef::Id(id) => self.with_id(*id).ok_or(ErrorCode::UnknownTopicId),
        }
    }

    /// Returns the partition of an internal topic that a group or a transactional id belongs to.
    pub(crate) fn coordinating(&self, topic: &str, key: &str) -> Option<(i32, Arc<LeaderAndIsr>)> {
        let topic = self.named(topic)?;
        let index = partition_for(key, topic.metadata.partitions);
        Some((index, topic.leadership(index).ok()?))
    }

    /// Returns a partition that may be read by a client that believes in `epoch`.
    pub(crate) fn led(
        &self,
        topic: &TopicRef,
        index: i32,
        epoch: LeaderEpoch,
    ) -> Result<&HostedPartition, ErrorCode> {
        let partition = self.find(topic)?.partition(index)?;
        partition.check_leader(epoch)?;
        Ok(partition)
    }
}

impl HostedTopic {
    fn new(
        topic: &Arc<Topic>,
        config: TopicConfig,
        logs: impl IntoIterator<Item = Option<Arc<Partition>>>,
        leaders: &Arc<ShardLeaders>,
    ) -> Arc<Self> {
        let host = |(index, log): (i32, Option<_>)| {
            Some(HostedPartition { log: log?, leadership: leaders.of_partition(topic, index) })
        };
        Arc::new(Self {
            metadata: topic.clone(),
            wire_name: StrBytes::from(topic.name.to_string()).into(),
            config,
            leaders: leaders.clone(),
            partitions: (0..).zip(logs).map(host).collect(),
        })
    }

    pub(crate) fn roll(&self) -> Roll {
        let TopicConfig { segment_bytes, segment_age, .. } = self.config;
        let limit = if self.metadata.is_internal() { STATE_SEGMENT_BYTES } else { u64::MAX };
        Roll { segment_bytes: limit.min(segment_bytes as u64), segment_age }
    }

    /// Returns each partition that this node holds, with its index.
    pub(crate) fn replicas(&self) -> impl Iterator<Item = (i32, &HostedPartition)> {
        (0..).zip(&self.partitions).filter_map(|(index, it)| Some((index, it.as_ref()?)))
    }

    /// Fails with `NotLeaderOrFollower` if the partition exists, but this node does not hold it.
    pub(crate) fn partition(&self, index: i32) -> Result<&HostedPartition, ErrorCode> {
        let partition = usize::try_from(index).ok().and_then(|index| self.partitions.get(index));
        partition
            .ok_or(ErrorCode::UnknownTopicOrPartition)?
            .as_ref()
            .ok_or(ErrorCode::NotLeaderOrFollower)
    }

    /// Returns the leader and the replicas of a partition, wherever it is.
    pub(crate) fn leadership(&self, index: i32) -> Result<Arc<LeaderAndIsr>, ErrorCode> {
        let exists = self.metadata.has_partition(index);
        exists
            .then(|| self.leaders.of_partition(&self.metadata, index))
            .ok_or(ErrorCode::UnknownTopicOrPartition)
    }

    /// Returns the leader and the replicas of each partition, with its index.
    pub(crate) fn leaderships(&self) -> impl Iterator<Item = (i32, Arc<LeaderAndIsr>)> {
        (0..self.metadata.partitions)
            .map(|index| (index, self.leaders.of_partition(&self.metadata, index)))
    }

    /// Returns the number of the shard that a partition is in.
    pub(crate) fn shard_of(&self, index: i32) -> usize {
        self.leaders.placement(&self.metadata, index).shard
    }
}

impl HostedPartition {
    /// Says whether this node leads it now.
    pub(crate) fn is_led(&self) -> bool {
        self.log.is_led_in(self.leadership.epoch)
    }

    /// Fences a client whose idea of the leader is not ours (KIP-320).
    pub(crate) fn check_leader(&self, believed: LeaderEpoch) -> Result<(), ErrorCode> {
        if self.log.offline_reason().is_some() {
            Err(ErrorCode::KafkaStorageError)
        } else if believed > self.leadership.epoch {
            Err(ErrorCode::UnknownLeaderEpoch)
        } else if believed < self.leadership.epoch && believed != LeaderEpoch::NONE {
            Err(ErrorCode::FencedLeaderEpoch)
        } else if !self.is_led() {
            Err(ErrorCode::NotLeaderOrFollower)
        } else {
            Ok(())
        }
    }

    /// Returns the latest epoch up to `asked`, and where it ends.
    pub(crate) fn epoch_end(&self, asked: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.log.end_of_epoch(asked, self.leadership.epoch)
    }
}
