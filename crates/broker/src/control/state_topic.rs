//! A topic of one partition, from which a service outside the broker builds its state.
//!
//! Each node replays its own replica, or the leader's if it has none. A write names the offset at which it must land, so a decision
//! that was made from an outdated state is never stored. The ACLs do not apply here, because the
//! service checks its own rights.

use std::any::Any;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use clattering_metadata::{Change, Image, Overrides, Refusal, Topic, plan_topic};
use clattering_protocol::ErrorCode;
use clattering_records::{BatchBuilder, Codec, Offset, Record, TopicId, admit};

use super::records::unanswered;
use super::{Control, failure};
use crate::services::peers::queries::{Aborted, Read, State};
use crate::services::peers::{PeerRequest, Source};
use crate::storage::HostedTopic;

pub struct StateTopic {
    control: Control,
    topic: Arc<HostedTopic>,
}

/// Why [`StateTopic::append_at`] has failed.
#[derive(Debug, thiserror::Error)]
pub enum AppendError {
    /// Nothing was written.
    #[error("another write came first, or the topic or its leader has changed")]
    Overtaken,
    /// The records may or may not have been written.
    #[error("the partition's leader did not confirm the write")]
    Unconfirmed,
    #[error(transparent)]
    Refused(Refusal),
}

impl Control {
    /// Returns the one value of this type that belongs to this run of the node.
    pub fn attachment<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut all = self.services.attachments.lock();
        let found = all.iter().find_map(|it| it.clone().downcast().ok());
        found.unwrap_or_else(|| {
            let new = Arc::<T>::default();
            all.push(new.clone());
            new
        })
    }

    /// Returns the topic, if this node knows of it.
    pub fn state_topic(&self, name: &str) -> Option<StateTopic> {
        let topic = self.services.catalog.topics().named(name)?.clone();
        Some(StateTopic { control: Self { viewer: None, ..self.clone() }, topic })
    }

    /// Waits until this node knows of every topic that has been created.
    pub async fn catch_up_with_metadata(&self) -> Result<(), Refusal> {
        self.services.metadata.change(|_| (Vec::new(), ())).await.0
    }

    /// Creates the topic with these settings. If it exists and has no settings of its own, as after a
    /// client has created it by using it, it gets these.
    pub async fn set_up_state_topic(
        &self,
        name: &str,
        settings: &[(&str, &str)],
    ) -> Result<(), Refusal> {
        let (env, overrides) = (&self.services.env, Overrides::parse(settings.iter().copied())?);
        let decide = |image: &Image| {
            let topic = match image.topic(name) {
                Some(topic) if topic.overrides != Overrides::default() => {
                    return (Vec::new(), Ok(()));
                }
                Some(topic) => Ok(Topic::clone(topic)),
                None => plan_topic(image, &env.settings, name, Some(1), env.random.topic_id(name)),
            };
            match topic {
                Ok(it) => {
                    (vec![Change::Topic(Topic { overrides: overrides.clone(), ..it })], Ok(()))
                }
                Err(refusal) => (Vec::new(), Err(refusal)),
            }
        };
        let (stored, planned) = self.services.metadata.change(decide).await;
        planned.and(stored)
    }
}

impl StateTopic {
    pub fn id(&self) -> TopicId {
        self.topic.metadata.id
    }

    pub fn leader(&self) -> Option<i32> {
        self.control.services.catalog.topics().leader(self.id(), 0)
    }

    /// Returns the offsets that can be read from this node's replica, if it has one. An open
    /// transaction holds back their end.
    pub fn own_offsets(&self) -> Option<Range<Offset>> {
        let view = self.control.services.peers.own_replica((self.id(), 0))?.view();
        Some(view.log_start..view.last_stable)
    }

    /// Returns the offsets that can be read, with all that the leader has now.
    pub async fn latest_offsets(&self) -> Result<Range<Offset>, Refusal> {
        let view = self.control.latest_view(&self.topic.metadata.name, 0).await?;
        Ok(view.log_start..view.last_stable)
    }

    /// Says whether retention deletes this topic's records.
    pub fn has_retention(&self) -> bool {
        let config = &self.topic.config;
        config.deletes && (config.retention_age.is_some() || config.retention_bytes.is_some())
    }

    /// Says whether a partition other than the first has records.
    pub async fn uses_other_partitions(&self) -> Result<bool, Refusal> {
        let indexes = 1..self.topic.metadata.partitions;
        let queries = Vec::from_iter(indexes.clone().map(|it| ((self.id(), it), State::default())));
        let states = self.control.services.peers.states(Source::AnyReplica, &queries).await;
        for (index, state) in indexes.zip(states) {
            let state = state.map_err(|it| unanswered(&self.topic.metadata.name, index, &it))?;
            if state.view.high_watermark > Offset(0) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Shows `visit` the committed records at these offsets. This call blocks.
    pub fn read(
        &self,
        offsets: Range<Offset>,
        mut visit: impl FnMut(Record),
    ) -> Result<(), Refusal> {
        let until_end = |record: Record| {
            if record.offset >= offsets.end {
                return ControlFlow::Break(());
            }
            visit(record);
            ControlFlow::Continue(())
        };
        let read = Read::new(offsets.start, offsets.end, Aborted::Skip);
        self.control.read_partition(&self.topic, 0, read, until_end)
    }

    /// Appends keys and values as one batch, if the first would get `offset`. Returns once they are
    /// durable.
    pub async fn append_at(
        &self,
        offset: Offset,
        records: &[(Vec<u8>, Option<Vec<u8>>)],
    ) -> Result<(), AppendError> {
        let (name, now) = (&*self.topic.metadata.name, self.control.wall_time());
        let mut batch = BatchBuilder::new(Codec::None);
        for (key, value) in records {
            batch.push(now, Some(key), value.as_deref());
        }
        let batch = admit(batch.build().to_bytes(), &self.topic.config.rules(name, 0, true), now)
            .map_err(|cause| {
            AppendError::Refused(failure(ErrorCode::InvalidRecord, name, cause))
        })?;
        let leader = self.leader().ok_or(AppendError::Overtaken)?;
        let request = PeerRequest::append(self.id(), 0, Some(offset), &batch);
        let appended = self.control.services.peers.ask::<i64>(leader, request).await;
        appended.map(drop).map_err(|code| match code {
            ErrorCode::NotLeaderOrFollower | ErrorCode::UnknownTopicOrPartition => {
                AppendError::Overtaken
            }
            ErrorCode::NetworkException | ErrorCode::RequestTimedOut => AppendError::Unconfirmed,
            other => AppendError::Refused(failure(other, name, other)),
        })
    }
}
