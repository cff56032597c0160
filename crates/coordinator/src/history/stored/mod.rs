//! This module defines the value of a history record: the version 0 as an int16, and a JSON object.
//!
//! The names of fields and kinds are part of the stored format. A reader ignores the fields that it
//! does not know, so a new field needs only a default. All times are wall-clock milliseconds.
//!
//! | Module | Job |
//! |---|---|
//! | `rebalance` | Stores a rebalance, with its moves as ranges of partitions |
//! | `cause` | Stores what started a rebalance, or ended a membership |

mod cause;
mod rebalance;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use clattering_protocol::messages::GroupId;
use clattering_records::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

use self::cause::StoredCauseKind;
use self::rebalance::StoredRebalance;
use super::bounds::EntryRef;
use super::{ActionTarget, Departure, PastAction, Rebalance};
use crate::{ActionKind, ClockOffset, MemberIdentity};

const VERSION: [u8; 2] = 0_i16.to_be_bytes();
/// No value is larger than this, however large its group is.
const MAX_VALUE_BYTES: usize = 8 << 10;
/// An id or a time stays exact in JavaScript, and far from overflowing.
const MAX_NUMBER: u64 = 1 << 53;

/// A value has at most this many items in a list, and this many bytes in a text.
#[derive(Clone, Copy)]
struct Limits {
    items: usize,
    text_bytes: usize,
}

impl Limits {
    const WIDEST: Self = Self { items: 256, text_bytes: 255 };

    /// Returns the limits to try after a value of this size, unless it fits. They shorten the lists
    /// first, and then the texts.
    fn narrower(self, size: usize) -> Option<Self> {
        match self {
            _ if size <= MAX_VALUE_BYTES => None,
            Self { items: 1.., .. } => Some(Self {
                items: (self.items * 3 / 4).min(self.items * MAX_VALUE_BYTES / size),
                ..self
            }),
            Self { text_bytes: 16.., .. } => Some(Self { text_bytes: self.text_bytes / 2, ..self }),
            _ => None,
        }
    }

    /// Cuts the middle out of a long text, since the end of a member id tells members apart.
    fn text(self, text: &str) -> String {
        if text.len() <= self.text_bytes {
            return text.to_owned();
        }
        let half = (self.text_bytes - '…'.len_utf8()) / 2;
        let (start, end) =
            (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
        format!("{}…{}", &text[..start], &text[end..])
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredEntry {
    pub id: u64,
    time: i64,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Body {
    Rebalance(Box<StoredRebalance>),
    Departure { member: StoredMember, cause: StoredCauseKind, joined: i64 },
    Action(StoredAction),
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct StoredMember {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    instance: Option<String>,
    client: String,
    host: String,
}

/// This is a topic, a partition, the old offset and the new offset.
type StoredTarget = (String, Option<i32>, Option<i64>, Option<i64>);

#[derive(Serialize, Deserialize)]
struct StoredAction {
    kind: String,
    actor: String,
    targets: Vec<StoredTarget>,
    target_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    copied_to: Option<String>,
}

impl StoredMember {
    fn new(member: &MemberIdentity, limits: Limits) -> Self {
        Self {
            id: limits.text(&member.member_id),
            instance: member.instance_id.as_ref().map(|it| limits.text(it)),
            client: limits.text(&member.client_id),
            host: limits.text(&member.client_host),
        }
    }

    fn restore(self) -> MemberIdentity {
        MemberIdentity {
            member_id: self.id.into(),
            instance_id: self.instance.map(Into::into),
            client_id: self.client.into(),
            client_host: self.host.into(),
        }
    }
}

impl StoredAction {
    fn new(action: &PastAction, limits: Limits) -> Self {
        let targets = action.targets.iter().take(limits.items).map(|it| {
            let [old, new] = [it.old_offset, it.new_offset].map(|offset| offset.map(|it| it.0));
            (limits.text(&it.topic), it.partition, old, new)
        });
        Self {
            kind: action.kind.name().to_owned(),
            actor: limits.text(&action.actor),
            targets: targets.collect(),
            target_count: action.target_count,
            copied_to: action.copied_to.as_ref().map(|it| limits.text(it)),
        }
    }

    fn restore(self, id: u64, at: Timestamp, at_wall: Timestamp) -> Option<PastAction> {
        let target_count = self.target_count.max(self.targets.len());
        let targets = self.targets.into_iter().map(|(topic, partition, old, new)| ActionTarget {
            topic: topic.into(),
            partition,
            old_offset: old.map(Offset),
            new_offset: new.map(Offset),
        });
        Some(PastAction {
            id,
            at,
            at_wall,
            kind: action_kind(&self.kind)?,
            actor: self.actor.into(),
            target_count,
            targets: targets.collect(),
            copied_to: self.copied_to.map(Into::into),
        })
    }
}

fn action_kind(name: &str) -> Option<ActionKind> {
    use ActionKind::{Pause, Reset, Resume, Skip};
    [Pause, Resume, Reset, Skip].into_iter().find(|it| it.name() == name)
}

/// Returns the value of an entry's record, with as much of the entry as fits in `MAX_VALUE_BYTES`.
pub(super) fn encode(entry: EntryRef<'_>, clock: ClockOffset) -> Bytes {
    let runs = match entry {
        EntryRef::Rebalance(it) => rebalance::runs(&it.moved),
        _ => Vec::new(),
    };
    let mut limits = Limits::WIDEST;
    loop {
        let (time, body) = match entry {
            EntryRef::Rebalance(it) => {
                (it.began_wall, Body::Rebalance(StoredRebalance::new(it, &runs, limits).into()))
            }
            EntryRef::Departure(it) => {
                let (member, joined) =
                    (StoredMember::new(&it.member, limits), clock.to_wall(it.joined).0);
                let cause = StoredCauseKind::new(&it.kind, limits);
                (clock.to_wall(it.at), Body::Departure { member, cause, joined })
            }
            EntryRef::Action(it) => (it.at_wall, Body::Action(StoredAction::new(it, limits))),
        };
        let mut value = VERSION.to_vec();
        serde_json::to_writer(&mut value, &StoredEntry { id: entry.id(), time: time.0, body })
            .expect("these types have a JSON form");
        match limits.narrower(value.len()) {
            Some(narrower) => limits = narrower,
            None => return value.into(),
        }
    }
}

/// Returns `None` for a value that is damaged, or of an unknown version or kind.
pub(super) fn parse(value: &[u8]) -> Option<StoredEntry> {
    let json = value.strip_prefix(&VERSION).filter(|_| value.len() <= MAX_VALUE_BYTES)?;
    serde_json::from_slice(json)
        .ok()
        .filter(|it: &StoredEntry| it.id.max(it.time.unsigned_abs()) < MAX_NUMBER)
}

/// This is an entry that has been read from its record.
pub(super) enum Entry {
    Rebalance(Box<Rebalance>),
    Departure(Departure),
    Action(PastAction),
}

impl Entry {
    pub fn as_ref(&self) -> EntryRef<'_> {
        match self {
            Self::Rebalance(it) => EntryRef::Rebalance(it),
            Self::Departure(it) => EntryRef::Departure(it),
            Self::Action(it) => EntryRef::Action(it),
        }
    }
}

/// A decoder restores the entries of one group.
pub(super) struct Decoder<'a> {
    group: &'a GroupId,
    now: Timestamp,
    clock: ClockOffset,
    /// The moves of all entries share these members, as they did before they were stored.
    members: HashMap<StoredMember, Arc<MemberIdentity>>,
}

impl<'a> Decoder<'a> {
    pub fn new(group: &'a GroupId, now: Timestamp, clock: ClockOffset) -> Self {
        Self { group, now, clock, members: HashMap::new() }
    }

    /// Returns `None` if the entry contradicts itself, or has a kind that this version does not know.
    pub fn decode(&mut self, StoredEntry { id, time, body }: StoredEntry) -> Option<Entry> {
        let (at, at_wall) = (self.monotonic(time), Timestamp(time));
        Some(match body {
            Body::Rebalance(it) => Entry::Rebalance(it.restore(id, at_wall, self)?.into()),
            Body::Departure { member, cause, joined } => {
                let (member, kind) = (member.restore(), cause.restore()?);
                Entry::Departure(Departure { member, kind, joined: self.monotonic(joined), at, id })
            }
            Body::Action(it) => Entry::Action(it.restore(id, at, at_wall)?),
        })
    }

    /// The clock of the node that wrote the record may have been ahead, but no entry lies in the future.
    fn monotonic(&self, wall: i64) -> Timestamp {
        self.clock.to_monotonic(Timestamp(wall)).min(self.now)
    }
}
