//! The runs must reach these states, or their passing would prove little.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::iter::Sum;

use clattering_coordinator::{CauseKind, Event, GroupKind, Progress, Request};
use clattering_protocol::{ErrorCode, StrBytes};

use crate::message::{self, ReplyMessage, RequestMessage};

macro_rules! states {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum State {
            $($(#[$doc])* $name,)*
        }

        const STATES: &[State] = &[$(State::$name,)*];
    };
}

states! {
    /// A classic group with members became a consumer group.
    Upgrade,
    Downgrade,
    ConsumerRevocation,
    CooperativeRevocation,
    RevocationMissed,
    SessionExpired,
    FencedEpoch,
    FencedInstance,
    /// A static member of the consumer protocol joined after its predecessor had left.
    StaticReturn,
    /// Two clients believed that they owned one partition.
    RivalClaims,
    StaleCommitRefused,
    /// A commit passed with an epoch that was no longer its member's.
    CommitAcrossEpochs,
    RestartWithLoss,
    RestartAfterCompaction,
    TopicsMovedTheEpoch,
    /// A request arrived after a later one of its client, or for the second time.
    OvertakenRequest,
    /// The group settled with members of both protocols.
    SettledMixed,
    PauseReturned,
    OffsetsMoved,
    /// The operator gave up a move, and the members got their partitions back.
    HoldReleased,
    /// A commit was acknowledged but not stored, because it would have undone a move.
    LateCommitDropped,
    SettledPaused,
}

/// One run has reached these states.
#[derive(Default)]
pub struct Reached {
    states: BTreeSet<State>,
    /// This is the group's kind, while it is known to have members.
    kind: Option<GroupKind>,
    /// The partitions of these instance ids are reserved for a successor.
    away: BTreeSet<StrBytes>,
}

impl Reached {
    pub fn extend(&mut self, states: impl IntoIterator<Item = State>) {
        self.states.extend(states);
    }

    pub fn note_reply(&mut self, sent: &RequestMessage, answer: &ReplyMessage) {
        match (message::error(&answer.response), &sent.request) {
            (Some(ErrorCode::FencedMemberEpoch), _) => self.extend([State::FencedEpoch]),
            (Some(ErrorCode::FencedInstanceId), _) => self.extend([State::FencedInstance]),
            (None, Request::ConsumerHeartbeat(beat)) => {
                match (&beat.instance_id, beat.member_epoch) {
                    (Some(id), -2) => drop(self.away.insert(id.clone())),
                    (Some(id), 0) if self.away.remove(id) => self.extend([State::StaticReturn]),
                    _ => {}
                }
            }
            _ => {}
        }
    }

    pub fn note_event(&mut self, event: &Event) {
        self.extend(match (self.kind, event.kind) {
            (Some(GroupKind::Classic), GroupKind::Consumer) => Some(State::Upgrade),
            (Some(GroupKind::Consumer), GroupKind::Classic) => Some(State::Downgrade),
            _ => None,
        });
        self.kind = Some(event.kind).filter(|_| !matches!(event.progress, Progress::Empty { .. }));
        if let Some(instance_id) =
            event.cause.member.as_ref().and_then(|it| it.instance_id.as_ref())
            && event.progress == Progress::Began
        {
            self.away.remove(instance_id);
        }
        self.extend(match event.cause.kind {
            CauseKind::RevocationMissed(_) => Some(State::RevocationMissed),
            CauseKind::SessionExpired(_) => Some(State::SessionExpired),
            CauseKind::TopicCreated(_)
            | CauseKind::PartitionsAdded(_)
            | CauseKind::TopicDeleted(_) => Some(State::TopicsMovedTheEpoch),
            _ => None,
        });
    }

    pub fn note_restart(&mut self) {
        self.kind = None;
    }
}

/// This counts the runs that reached each state.
#[derive(Default)]
pub struct Coverage(BTreeMap<State, u64>);

impl Coverage {
    pub fn add(&mut self, run: Reached) {
        run.states.into_iter().for_each(|state| *self.0.entry(state).or_default() += 1);
    }

    fn runs(&self, state: &State) -> u64 {
        self.0.get(state).copied().unwrap_or(0)
    }

    /// Each state must have come up in one run of fifty.
    pub fn assert_broad(&self, runs: u64) {
        let rare: Vec<_> = STATES.iter().filter(|state| self.runs(state) < runs / 50).collect();
        assert!(rare.is_empty(), "too few runs reached {rare:?}");
    }
}

impl Sum for Coverage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        for (state, runs) in parts.flat_map(|part| part.0) {
            *total.0.entry(state).or_default() += runs;
        }
        total
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        STATES.iter().try_for_each(|state| writeln!(f, "{:>8}  {state:?}", self.runs(state)))
    }
}
