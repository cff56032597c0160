//! This module stores a cause. A new kind of cause needs one line in each of the two matches.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Limits, StoredMember, action_kind};
use crate::{Cause, CauseKind};

#[derive(Serialize, Deserialize)]
pub(super) struct StoredCause {
    #[serde(flatten)]
    kind: StoredCauseKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    member: Option<StoredMember>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inferred_from: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredCauseKind {
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    topics: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    removed_topics: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    actor: Option<String>,
}

impl StoredCause {
    pub fn new(cause: &Cause, limits: Limits) -> Self {
        Self {
            kind: StoredCauseKind::new(&cause.kind, limits),
            member: cause.member.as_ref().map(|it| StoredMember::new(it, limits)),
            reason: cause.reason.as_ref().map(|it| limits.text(it)),
            inferred_from: cause.inferred_from.as_ref().map(|it| limits.text(it)),
        }
    }

    pub fn restore(self) -> Option<Cause> {
        Some(Cause {
            kind: self.kind.restore()?,
            member: self.member.map(StoredMember::restore),
            reason: self.reason.map(Into::into),
            inferred_from: self.inferred_from.map(Into::into),
        })
    }
}

impl StoredCauseKind {
    pub fn new(kind: &CauseKind, limits: Limits) -> Self {
        let names = |topics: &[Arc<str>]| topics.iter().map(|it| limits.text(it)).collect();
        let plain = |kind: &str| Self { kind: kind.to_owned(), ..Self::default() };
        let timed = |kind, timeout: &Duration| Self {
            timeout_ms: Some(timeout.as_millis() as u64),
            ..plain(kind)
        };
        let about =
            |kind, topic| Self { topics: names(std::slice::from_ref(topic)), ..plain(kind) };
        match kind {
            CauseKind::Joined => plain("joined"),
            CauseKind::Left => plain("left"),
            CauseKind::LeftConnected(interval) => timed("left-connected", interval),
            CauseKind::Removed => plain("removed"),
            CauseKind::SessionExpired(timeout) => timed("session-expired", timeout),
            CauseKind::SyncMissed => plain("sync-missed"),
            CauseKind::MetadataChanged => plain("metadata-changed"),
            CauseKind::Resubscribed { added, removed } => Self {
                topics: names(added),
                removed_topics: names(removed),
                ..plain("resubscribed")
            },
            CauseKind::PollOverrun(interval) => timed("poll-overrun", interval),
            CauseKind::LeaderRejoined => plain("leader-rejoined"),
            CauseKind::Restarted => plain("restarted"),
            CauseKind::RevocationMissed(timeout) => timed("revocation-missed", timeout),
            CauseKind::JoinMissed(timeout) => timed("join-missed", timeout),
            CauseKind::AssignorChanged => plain("assignor-changed"),
            CauseKind::TopicCreated(topic) => about("topic-created", topic),
            CauseKind::PartitionsAdded(topic) => about("partitions-added", topic),
            CauseKind::TopicDeleted(topic) => about("topic-deleted", topic),
            CauseKind::TopicsChanged => plain("topics-changed"),
            CauseKind::Forced => plain("forced"),
            CauseKind::Requested { action, actor } => Self {
                action: Some(action.name().to_owned()),
                actor: Some(limits.text(actor)),
                ..plain("requested")
            },
            CauseKind::ActionInterrupted => plain("action-interrupted"),
        }
    }

    pub fn restore(self) -> Option<CauseKind> {
        let names = |topics: &[String]| topics.iter().map(|it| it.as_str().into()).collect();
        let timeout = self.timeout_ms.map(Duration::from_millis);
        let topic = self.topics.first().map(|it| Arc::from(it.as_str()));
        Some(match self.kind.as_str() {
            "joined" => CauseKind::Joined,
            "left" => CauseKind::Left,
            "left-connected" => CauseKind::LeftConnected(timeout?),
            "removed" => CauseKind::Removed,
            "session-expired" => CauseKind::SessionExpired(timeout?),
            "sync-missed" => CauseKind::SyncMissed,
            "metadata-changed" => CauseKind::MetadataChanged,
            "resubscribed" => CauseKind::Resubscribed {
                added: names(&self.topics),
                removed: names(&self.removed_topics),
            },
            "poll-overrun" => CauseKind::PollOverrun(timeout?),
            "leader-rejoined" => CauseKind::LeaderRejoined,
            "restarted" => CauseKind::Restarted,
            "revocation-missed" => CauseKind::RevocationMissed(timeout?),
            "join-missed" => CauseKind::JoinMissed(timeout?),
            "assignor-changed" => CauseKind::AssignorChanged,
            "topic-created" => CauseKind::TopicCreated(topic?),
            "partitions-added" => CauseKind::PartitionsAdded(topic?),
            "topic-deleted" => CauseKind::TopicDeleted(topic?),
            "topics-changed" => CauseKind::TopicsChanged,
            "forced" => CauseKind::Forced,
            "requested" => CauseKind::Requested {
                action: action_kind(&self.action?)?,
                actor: self.actor?.into(),
            },
            "action-interrupted" => CauseKind::ActionInterrupted,
            _ => return None,
        })
    }
}
