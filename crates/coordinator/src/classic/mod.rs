//! The classic group protocol, in which the members agree on a leader and the leader assigns.
//!
//! ```text
//!         a member joins                all have joined,               the leader
//!                                       or time is up                  assigns
//! Empty ----------------> Preparing ---------------------> Completing -----------> Stable
//!   ^                      |  ^  ^                             |                     |
//!   +----------------------+  |  +-----------------------------+                     |
//!       nobody is left        +------------------------------------------------------+
//!                                   a member joins, changes, leaves or times out
//! ```
//!
//! | Module | Part |
//! |---|---|
//! | `join` | JoinGroup: who may enter, and whether that starts a round |
//! | `round` | Preparing: the barrier, its timers, and the new generation |
//! | `sync` | Completing: the leader's assignment |
//! | `session` | Heartbeats, the right to commit, and expiry |
//! | `leave` | LeaveGroup |
//! | `handover` | Taking over from a consumer group, and giving way to one |
//! | `view` | The group as it is stored, described and listed |
//!
//! Invariants:
//! - The generation rises once per completed round, as the group leaves Preparing.
//! - JoinGroup requests stay parked only while Preparing, and SyncGroup requests while Completing.
//!   Whatever takes a member's place or removes it answers them.
//! - A request costs O(log timers), unless it starts or ends a phase or stores the group.
//! - Only a Stable or Empty group is stored. A restart forgets a round in progress, and the
//!   members, which are then of the wrong generation or unknown, start another.
//! - Metadata and assignments are opaque bytes, and are passed on as they came.

mod handover;
mod join;
mod leave;
mod member;
mod roster;
mod round;
mod session;
mod sync;
mod view;

use clattering_protocol::messages::GroupId;
use clattering_protocol::{ErrorCode, StrBytes};

use self::roster::Roster;
use self::round::{InitialDelay, Rebalance};
use crate::MemberIdentity;
use crate::context::Context;
use crate::timers::{Timer, TimerKind};

pub(crate) use self::join::check_join;
pub(crate) use self::member::Member;

#[derive(Debug)]
pub(crate) struct ClassicGroup {
    id: GroupId,
    state: State,
    generation: i32,
    /// Set by the first member, and kept when the last one has gone.
    protocol_type: StrBytes,
    /// The protocol of this generation, if it has members.
    protocol: Option<StrBytes>,
    /// The leader of this generation. While Preparing, it may have gone.
    leader: Option<StrBytes>,
    roster: Roster,
}

#[derive(Debug)]
enum State {
    Empty,
    /// Collects JoinGroup requests. A group that was Empty also waits for unknown members.
    Preparing(Rebalance, Option<InitialDelay>),
    /// Waits for the leader's SyncGroup.
    Completing(Rebalance),
    Stable,
}

impl ClassicGroup {
    pub fn new(id: GroupId) -> Self {
        Self {
            id,
            state: State::Empty,
            generation: 0,
            protocol_type: StrBytes::default(),
            protocol: None,
            leader: None,
            roster: Roster::default(),
        }
    }

    pub fn pending_members(&self) -> impl Iterator<Item = &MemberIdentity> {
        self.roster.pending.values()
    }

    pub fn on_timer(&mut self, context: &mut Context, timer: TimerKind) {
        match timer {
            TimerKind::Join => self.on_join_timer(context),
            TimerKind::Sync => self.on_sync_timer(context),
            TimerKind::Session(member_id) => self.on_session_timer(context, &member_id),
            TimerKind::Revocation(_) | TimerKind::MemberJoin(_) | TimerKind::MemberSync(_) => {
                unreachable!("a consumer group's timers end with it")
            }
        }
    }

    /// Sends every parked request to look for the new coordinator.
    pub fn unload(self, context: &mut Context) {
        for mut member in self.roster.into_members() {
            member.refuse_parked(context, ErrorCode::NotCoordinator);
        }
    }

    /// Removes a member, answers what it had parked, and stops its timer. The caller must then
    /// start a round, or look at the barrier of the one in progress.
    fn remove_member(
        &mut self,
        context: &mut Context,
        member_id: &StrBytes,
        error: ErrorCode,
    ) -> Option<Member> {
        let mut member = self.roster.remove(member_id)?;
        member.refuse_parked(context, error);
        context.timers.cancel(&self.session_timer(member_id));
        Some(member)
    }

    /// The member behind a request, if it belongs to this generation.
    pub fn current_member(
        &self,
        member_id: &StrBytes,
        instance_id: Option<&StrBytes>,
        generation: i32,
    ) -> Result<&Member, ErrorCode> {
        let member = self.roster.identify(member_id, instance_id)?;
        if generation == self.generation { Ok(member) } else { Err(ErrorCode::IllegalGeneration) }
    }

    fn is_leader(&self, member_id: &StrBytes) -> bool {
        self.leader.as_ref() == Some(member_id)
    }

    fn timer(&self, kind: TimerKind) -> Timer {
        Timer { group_id: self.id.clone(), kind }
    }

    fn session_timer(&self, member_id: &StrBytes) -> Timer {
        self.timer(TimerKind::Session(member_id.clone()))
    }
}
