//! A snapshot of the topics, with their open partitions and their leaders.

use std::sync::Arc;

use clattering_coordinator::partition_for;
use clattering_log::{Partition, PartitionName, Role, Roll, Store};
use clattering_metadata::{Change, Image, Settings, Topic, TopicConfig};
use clattering_protocol::messages::TopicName;
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::{LeaderEpoch, Offset, TopicId};
use clattering_replication::{LeaderAndIsr, ShardLeaders};
use rpds::HashTrieMapSync;
use uuid::Uuid;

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
    partitions: Vec<HostedPartition>,
}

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
    /// Opens the partitions of every topic in `image`. This call blocks.
    pub(crate) fn open(
        image: Image,
        metadata_end: Offset,
        leaders: Arc<ShardLeaders>,
        store: &Store,
        settings: &Settings,
    ) -> Self {
        store.producer_history().note_issued(image.next_producer_id());
        store.producer_history().mark_incomplete();
        let image = image.ignoring_case(store.ignores_case());
        store.open_partitions(&Vec::from_iter(image.topics().flat_map(|topic| names(topic))));
        let hosted = image
            .topics()
            .map(|topic| (topic.id, open_topic(topic, &image, &leaders, store, settings)))
            .collect();
        Self { image, metadata_end, leaders, hosted }
    }

    /// Returns the same topics under other leaders.
    pub(crate) fn led_by(&self, leaders: Arc<ShardLeaders>) -> Self {
        let hosted = self.hosted.iter().map(|(id, topic)| {
            let partitions =
                with_leaders(topic.partitions.iter().map(|it| it.log.clone()), &leaders);
            let (metadata, wire_name) = (topic.metadata.clone(), topic.wire_name.clone());
            (*id, Arc::new(HostedTopic { metadata, wire_name, config: topic.config, partitions }))
        });
        Self { hosted: hosted.collect(), leaders, ..self.clone() }
    }

    /// Takes in a change that is durable. This call blocks.
    pub(crate) fn apply(&mut self, change: Change, store: &Store, settings: &Settings) {
        let touched = match &change {
            Change::Topic(Topic { id, .. }) | Change::TopicDeleted(id) => vec![*id],
            _ if change.affects_every_topic() => self.hosted.keys().copied().collect(),
            _ => Vec::new(),
        };
        self.image.apply(change);
        store.producer_history().note_issued(self.image.next_producer_id());
        for id in touched {
            match self.image.topic_by_id(id) {
                Some(topic) => self
                    .hosted
                    .insert_mut(id, open_topic(topic, &self.image, &self.leaders, store, settings)),
                None => _ = self.hosted.remove_mut(&id),
            }
        }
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
    pub(crate) fn coordinating(&self, topic: &str, key: &str) -> Option<(i32, &LeaderAndIsr)> {
        let topic = self.named(topic)?;
        let index = partition_for(key, topic.metadata.partitions);
        Some((index, &topic.partition(index).ok()?.leadership))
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

fn names(topic: &Topic) -> impl Iterator<Item = PartitionName<'_>> {
    let role = if topic.is_internal() { Role::Coordinator } else { Role::Data };
    (0..topic.partitions).map(move |index| PartitionName {
        name: &topic.name,
        topic: topic.id,
        index,
        role,
    })
}

fn with_leaders(
    logs: impl IntoIterator<Item = Arc<Partition>>,
    leaders: &ShardLeaders,
) -> Vec<HostedPartition> {
    let lead = |log: Arc<Partition>| {
        let (topic, index) = log.id();
        HostedPartition { log, leadership: leaders.lead(topic, index).clone() }
    };
    logs.into_iter().map(lead).collect()
}

fn open_topic(
    topic: &Arc<Topic>,
    image: &Image,
    leaders: &ShardLeaders,
    store: &Store,
    settings: &Settings,
) -> Arc<HostedTopic> {
    let logs = store.open_partitions(&Vec::from_iter(names(topic)));
    let mut config = settings.topic_config(image, topic);
    if topic.is_internal() {
        // Retention would delete live state, and the loss would show only after a restart.
        (config.compacted, config.deletes) = (true, false);
    }
    Arc::new(HostedTopic {
        metadata: topic.clone(),
        wire_name: StrBytes::from(topic.name.to_string()).into(),
        config,
        partitions: with_leaders(logs, leaders),
    })
}

impl HostedTopic {
    pub(crate) fn roll(&self) -> Roll {
        let TopicConfig { segment_bytes, segment_age, .. } = self.config;
        let limit = if self.metadata.is_internal() { STATE_SEGMENT_BYTES } else { u64::MAX };
        Roll { segment_bytes: limit.min(segment_bytes as u64), segment_age }
    }

    /// Returns each partition with its index.
    pub(crate) fn partitions(&self) -> impl Iterator<Item = (i32, &HostedPartition)> {
        (0..).zip(&self.partitions)
    }

    pub(crate) fn partition(&self, index: i32) -> Result<&HostedPartition, ErrorCode> {
        let partition = usize::try_from(index).ok().and_then(|index| self.partitions.get(index));
        partition.ok_or(ErrorCode::UnknownTopicOrPartition)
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
