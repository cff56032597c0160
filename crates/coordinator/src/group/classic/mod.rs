//! In the classic group protocol, the coordinator picks a leader among the members, and the leader
//! assigns the partitions.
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
//! | Module | Job |
//! |---|---|
//! | `join_group` | Decides who may enter, and whether that starts a round |
//! | `round` | Waits for all members while Preparing, and starts the new generation |
//! | `sync_group` | Passes on the leader's assignment while Completing |
//! | `heartbeat` | Renews and expires sessions, and validates commits |
//! | `leave_group` | Removes members that leave |
//! | `withholding` | Removes paused partitions from the assignment, and says who still owns them |
//! | `migration` | Converts from and to a consumer group |
//! | `member`, `members`, `record`, `describe` | Hold, store and describe the members |
//!
//! Invariants:
//! - The generation rises once per completed round, as the group leaves Preparing.
//! - JoinGroup requests stay parked only while Preparing, and SyncGroup requests while Completing.
//!   Whatever takes a member's place or removes it answers them.
//! - A request costs O(log timers), unless it starts or ends a phase or stores the group.
//! - Only a Stable or Empty group is stored. A restart forgets a round in progress, and the
//!   members, which are then of the wrong generation or unknown, start another.
//! - Metadata and assignments are opaque bytes, and are passed on as they came, unless partitions
//!   are withheld.

mod describe;
mod heartbeat;
mod join_group;
mod leave_group;
mod member;
mod members;
mod migration;
mod record;
mod round;
mod sync_group;
mod withholding;

use clattering_protocol::messages::GroupId;
use clattering_protocol::{ErrorCode, StrBytes};

use self::members::Members;
use self::round::{InitialDelay, Rebalance};
use crate::MemberIdentity;
use crate::group::context::Context;
use crate::group::timer::{Timer, TimerKind};

pub(crate) use self::join_group::check_join;
pub(crate) use self::member::Member;

#[derive(Debug)]
pub(crate) struct ClassicGroup {
    id: GroupId,
    state: State,
    generation: i32,
    /// The first member sets the protocol type. It stays when the last member has gone.
    protocol_type: StrBytes,
    /// This is the protocol of this generation, or `None` if the generation has no members.
    protocol: Option<StrBytes>,
    /// This is the leader of this generation. While the group is Preparing, the leader may have
    /// left.
    leader: Option<StrBytes>,
    members: Members,
}

#[derive(Debug)]
enum State {
    Empty,
    /// The group collects JoinGroup requests. If it was Empty, it also waits for members that it
    /// does not know yet.
    Preparing(Rebalance, Option<InitialDelay>),
    /// The group waits for the leader's SyncGroup.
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
            members: Members::default(),
        }
    }

    pub fn pending_members(&self) -> impl Iterator<Item = &MemberIdentity> {
        self.members.pending.values()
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

    /// Answers every parked request with NOT_COORDINATOR.
    pub fn unload(&mut self, context: &mut Context) {
        for mut member in std::mem::take(&mut self.members).into_members() {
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
        let mut member = self.members.remove(member_id)?;
        member.refuse_parked(context, error);
        context.timers.cancel(&self.session_timer(member_id));
        Some(member)
    }

    /// Returns the member that sent a request, if it belongs to this generation.
    pub fn current_member(
        &self,
        member_id: &StrBytes,
        instance_id: Option<&StrBytes>,
        generation: i32,
    ) -> Result<&Member, ErrorCode> {
        let member = self.members.identify(member_id, instance_id)?;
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
