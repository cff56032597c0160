//! Pauses a running group, resumes it, moves its offsets and skips a record.

use std::time::{Duration, SystemTime};

use clattering_broker::{
    ActionError, ActionOptions, Control, ControlError, ResetTarget, Scope, Skip,
};
use clattering_records::{Offset, Timestamp};

use super::{Broker, Error, ErrorKind, Record};

/// The group's history names this actor.
const ACTOR: &str = "the embedding program";

/// Something that [`Broker::apply`] does to a group while its members run.
///
/// ```
/// use clattering::{Broker, GroupAction, ResetTo};
///
/// # fn rewind(broker: &Broker) -> Result<(), clattering::Error> {
/// broker.apply(GroupAction::pause("billing").topic("orders"))?;
/// broker.apply(GroupAction::reset_offsets("billing", ResetTo::ShiftBy(-5)))?;
/// broker.apply(GroupAction::resume("billing"))?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct GroupAction {
    pub(super) group: String,
    kind: Kind,
    /// `None` stands for all partitions of the topic.
    topics: Vec<(String, Option<Vec<i32>>)>,
    offset: Option<i64>,
    copy_to: Option<String>,
    dry_run: bool,
    evict: bool,
    timeout: Duration,
}

#[derive(Clone, Debug)]
enum Kind {
    Pause,
    Resume,
    Reset(ResetTo),
    Skip { topic: String, partition: i32 },
}

/// Where [`GroupAction::reset_offsets`] moves a commit. An offset outside the partition becomes the
/// nearest one inside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResetTo {
    Earliest,
    Latest,
    Offset(i64),
    /// The first record since this time.
    Time(SystemTime),
    /// This many offsets after the member's last commit, or before it if the number is negative.
    ShiftBy(i64),
}

/// What a [`GroupAction`] has done, or would do after a dry run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ActionReport {
    pub partitions: Vec<PartitionChange>,
    /// The ids of the members that were evicted.
    pub evicted: Vec<String>,
    /// The group will read these partitions from the earliest offset, because it had no commit there
    /// and its position was unknown.
    pub from_earliest: Vec<(String, i32)>,
    /// The record that a skip steps over.
    pub skipped: Option<Record>,
    /// The partition and the offset of that record's copy.
    pub copy: Option<(i32, i64)>,
}

/// A partition that a [`GroupAction`] applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionChange {
    pub topic: String,
    pub partition: i32,
    /// The group's commit before the action, if it had one.
    pub old_offset: Option<i64>,
    /// This is `None` for a pause and for a resume.
    pub new_offset: Option<i64>,
}

impl GroupAction {
    /// Takes the partitions away from the members, until they are resumed.
    pub fn pause(group: impl Into<String>) -> Self {
        Self::new(group.into(), Kind::Pause)
    }

    pub fn resume(group: impl Into<String>) -> Self {
        Self::new(group.into(), Kind::Resume)
    }

    /// Moves the group's commits, and makes its members read on from there.
    pub fn reset_offsets(group: impl Into<String>, to: ResetTo) -> Self {
        Self::new(group.into(), Kind::Reset(to))
    }

    /// Steps over the first record after the group's commit in a partition.
    pub fn skip(group: impl Into<String>, topic: impl Into<String>, partition: i32) -> Self {
        Self::new(group.into(), Kind::Skip { topic: topic.into(), partition })
    }

    /// Limits a pause, a resume or a reset to this topic. Call it again to add another.
    pub fn topic(mut self, name: impl Into<String>) -> Self {
        self.topics.push((name.into(), None));
        self
    }

    /// Works like [`topic`](Self::topic), for some of the topic's partitions.
    pub fn partitions(
        mut self,
        topic: impl Into<String>,
        partitions: impl IntoIterator<Item = i32>,
    ) -> Self {
        self.topics.push((topic.into(), Some(partitions.into_iter().collect())));
        self
    }

    /// Makes a skip fail unless the record has this offset.
    pub fn at_offset(self, offset: i64) -> Self {
        Self { offset: Some(offset), ..self }
    }

    /// Makes a skip first copy the record to this topic.
    pub fn copy_to(self, topic: impl Into<String>) -> Self {
        Self { copy_to: Some(topic.into()), ..self }
    }

    /// Only reports what the action would do.
    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// Sets how long to wait for the members to give up their partitions. The default is 30 s.
    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Evicts the members that have not given up their partitions in time, instead of failing.
    pub fn evict(self) -> Self {
        Self { evict: true, ..self }
    }

    fn new(group: String, kind: Kind) -> Self {
        Self {
            group,
            kind,
            topics: Vec::new(),
            offset: None,
            copy_to: None,
            dry_run: false,
            evict: false,
            timeout: ActionOptions::default().timeout,
        }
    }

    /// Refuses the methods that do not go with the action's kind.
    pub(super) fn check(&self) -> Result<(), Error> {
        let is_skip = matches!(self.kind, Kind::Skip { .. });
        let mistake = if is_skip && !self.topics.is_empty() {
            "a skip has one partition, so it takes neither `topic` nor `partitions`"
        } else if !is_skip && (self.offset.is_some() || self.copy_to.is_some()) {
            "only a skip takes `at_offset` and `copy_to`"
        } else if self.topics.iter().any(|(_, it)| it.as_ref().is_some_and(Vec::is_empty)) {
            "`partitions` was given no partition; use `topic` to mean all of them"
        } else {
            return Ok(());
        };
        Err(Error::refused(mistake))
    }

    /// Says whether another coordinator can take the action over, with no risk that offsets move
    /// twice.
    #[cfg(feature = "cluster")]
    pub(super) fn can_retry_after(&self, error: &ActionError) -> bool {
        let is_idempotent = self.dry_run || matches!(self.kind, Kind::Pause | Kind::Resume);
        matches!(error, ActionError::NotCoordinator)
            || is_idempotent && matches!(error, ActionError::Unconfirmed)
    }

    pub(super) async fn perform(self, control: Control) -> Result<ActionReport, ActionError> {
        let Self { group, kind, topics, offset, copy_to, dry_run, evict, timeout } = self;
        let options = ActionOptions { actor: ACTOR.into(), dry_run, timeout, evict };
        let topics = topics.into_iter().map(|(name, indexes)| (name, indexes.unwrap_or_default()));
        let scope = Scope::from_iter(topics);
        let report = match kind {
            Kind::Pause => control.pause_group(&group, &scope, &options).await,
            Kind::Resume => control.resume_group(&group, &scope, &options).await,
            Kind::Reset(to) => control.reset_offsets(&group, &scope, to.target(), &options).await,
            Kind::Skip { topic, partition } => {
                let skip = Skip { topic, partition, expected_offset: offset.map(Offset), copy_to };
                control.skip_record(&group, &skip, &options).await
            }
        };
        report.map(ActionReport::new)
    }
}

impl ResetTo {
    fn target(self) -> ResetTarget {
        match self {
            Self::Earliest => ResetTarget::Earliest,
            Self::Latest => ResetTarget::Latest,
            Self::Offset(offset) => ResetTarget::Offset(Offset(offset)),
            Self::ShiftBy(shift) => ResetTarget::ShiftBy(shift),
            Self::Time(time) => {
                let millis = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
                ResetTarget::Time(Timestamp(millis.as_millis().try_into().unwrap_or(i64::MAX)))
            }
        }
    }
}

impl ActionReport {
    fn new(report: clattering_broker::ActionReport) -> Self {
        let partitions = Vec::from_iter(report.partitions.iter().map(|it| PartitionChange {
            topic: it.topic.to_string(),
            partition: it.partition,
            old_offset: it.old_offset.map(|offset| offset.0),
            new_offset: it.new_offset.map(|offset| offset.0),
        }));
        let copy = report.skipped.as_ref().and_then(|it| it.copy);
        let skipped = report.skipped.zip(partitions.first());
        Self {
            evicted: report.evicted.iter().map(|it| it.member_id.to_string()).collect(),
            from_earliest: report.from_earliest.iter().map(|it| (it.0.to_string(), it.1)).collect(),
            skipped: skipped.map(|(it, source)| Record::new(source.partition, it.record)),
            copy: copy.map(|(partition, offset)| (partition, offset.0)),
            partitions,
        }
    }
}

pub(super) fn failure(error: ActionError) -> Error {
    match error {
        ActionError::Refused(refusal) => Error::of(refusal),
        ActionError::Group(ControlError::NoSuchGroup(_)) => Error::not_found(error),
        ActionError::TimedOut { .. } => Error::new(ErrorKind::TimedOut, error),
        _ => Error::refused(error),
    }
}

impl Broker {
    /// Applies an action to a group that this broker coordinates. It blocks until the members have
    /// given up the partitions, so they must go on polling on other threads.
    pub fn apply(&self, action: GroupAction) -> Result<ActionReport, Error> {
        action.check()?;
        self.runtime.run(action.perform(self.control()?)).map_err(failure)
    }

    /// Works like [`apply`](Self::apply), for async tests whose clients may need this thread
    /// meanwhile. It runs on any executor.
    pub async fn apply_async(&self, action: GroupAction) -> Result<ActionReport, Error> {
        action.check()?;
        self.runtime.spawn(action.perform(self.control()?)).await.map_err(failure)
    }
}
