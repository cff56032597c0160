//! In the consumer group protocol (KIP-848), the coordinator assigns the partitions, and no member
//! waits for the whole group.
//!
//! ```text
//!  members, subscriptions          the assignor,              each member, at its own heartbeats,
//!  or topics change                at the next heartbeat      gives up and then gains partitions
//! ------------------------> group ----------------------> target ------------------------------> member
//!                           epoch                         epoch                                  epoch
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `heartbeat` | Handles ConsumerGroupHeartbeat |
//! | `membership` | Identifies, replaces and removes members, and sets their timers |
//! | `target_assignment` | Raises the group epoch, and runs the assignor |
//! | `reconcile` | Moves one member a step towards its target assignment |
//! | `rebalance_events` | Times and reports each rebalance |
//! | `withholding` | Leaves paused partitions out of the target, and says who still owns them |
//! | `topics` | Resolves subscriptions to topics |
//! | `classic_members` | Handles JoinGroup, SyncGroup, Heartbeat and LeaveGroup during a migration |
//! | `migration`, `embedded_protocol` | Convert a classic group to a consumer group, and back |
//! | `heartbeat_interval` | Chooses the heartbeat interval and the session timeout |
//! | `offset_validation` | Decides who may commit and fetch offsets |
//! | `describe` | Describes and lists the group |
//!
//! A share group uses all of this but `heartbeat` and the modules for classic members and offsets.
//!
//! Invariants:
//! - No partition is held by two members of a consumer group.
//!   It is given only once its last holder has confirmed its
//!   loss, or has been removed.
//! - A member's epoch is at most the target epoch, which is at most the group epoch.
//! - All that matters after a restart is in [`ConsumerGroupState`], and changes only through
//!   records.
//! - A request is refused before its first record is written.
//! - A heartbeat that changes nothing costs O(log members), and does not wait for the disk.

mod classic_members;
mod embedded_protocol;
mod heartbeat;
pub(super) mod heartbeat_interval;
mod membership;
mod migration;
mod offset_validation;
mod rebalance_events;
mod reconcile;
mod target_assignment;

mod describe;
mod topics;
mod withholding;

use std::time::Duration;

use clattering_metadata::Image;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;

use self::rebalance_events::Rebalance;
use self::topics::Topics;
use crate::common::planted_bugs::plant_bug;
use crate::group::context::Context;
use crate::group::store::ConsumerGroupState;
use crate::group::timer::{Timer, TimerKind};
use crate::record::{ConsumerGroupRecord, GroupEpoch, Record, TargetEpoch};
use crate::{Cause, GroupKind};

pub(crate) use self::classic_members::{
    classic_heartbeat, classic_join, classic_leave, classic_sync,
};
pub(crate) use self::heartbeat::heartbeat;
pub(crate) use self::membership::{on_timer, remove_members};

pub(super) const JOIN_EPOCH: i32 = 0;
pub(super) const LEAVE_EPOCH: i32 = -1;
/// As in Kafka 4.4, a new group starts at this epoch, so its first member gets the next one.
const FIRST_EPOCH: i32 = 1;
/// A static member leaves with this epoch if it means to come back. Its partitions stay reserved
/// for it.
const STATIC_LEAVE_EPOCH: i32 = -2;
/// A group with a regex waits this long after a topic changes. Topics that are created together
/// then cause one rebalance, as they do in Kafka.
const REGEX_REFRESH_DELAY: Duration = Duration::from_millis(200);

/// A consumer group keeps this state beside its [`ConsumerGroupState`]. A restart may lose it.
#[derive(Debug)]
pub(crate) struct ConsumerGroup {
    id: GroupId,
    /// This is `Consumer` or `Share`.
    kind: GroupKind,
    topics: Topics,
    /// This is set until every member has reached the group epoch.
    rebalance: Option<Rebalance>,
    /// This is set if a member has a new regex, which the next heartbeat will match.
    deferred_regex: Option<Cause>,
    /// Until this time, a change of the topics alone does not raise the epoch.
    defer_topics_until: Timestamp,
    /// Until this time, the other members are not told that a member has left.
    paused_until: Timestamp,
}

impl ConsumerGroup {
    fn new(id: GroupId, kind: GroupKind) -> Self {
        Self {
            id,
            kind,
            topics: Topics::default(),
            rebalance: None,
            deferred_regex: None,
            defer_topics_until: Timestamp::NONE,
            paused_until: Timestamp::NONE,
        }
    }

    /// Makes a group without members, and writes its records.
    pub fn create(context: &mut Context, id: GroupId, kind: GroupKind) -> Self {
        let group = Self::new(id, kind);
        group.write_first_epoch(context, FIRST_EPOCH);
        group
    }

    /// Makes the group whose records are in the store. Every member gets a full session timeout.
    pub fn restore(context: &mut Context, image: &Image, id: GroupId, kind: GroupKind) -> Self {
        let group = Self::new(id, kind);
        let members: Vec<_> = group.state(context).members().cloned().collect();
        // After a repair of the log, the members' records may exist without the group's. The
        // group's record must outlast them, so it is written again.
        if !members.is_empty() && group.state(context).group_epoch() == Default::default() {
            group.write(context, ConsumerGroupRecord::GroupEpoch(Some(Default::default())));
        }
        for member in members {
            group.renew_session(context, image, &member);
            plant_bug!(
                "load-forgets-sessions",
                context.timers.cancel(&group.timer(TimerKind::Session, &member.identity.member_id))
            );
            group.update_revocation_timer(context, &member);
        }
        group
    }

    /// Writes the records of a group that is at `epoch`, and has no members yet.
    fn write_first_epoch(&self, context: &mut Context, epoch: i32) {
        let group_epoch =
            ConsumerGroupRecord::GroupEpoch(Some(GroupEpoch { epoch, topics_hash: 0 }));
        let target = ConsumerGroupRecord::TargetEpoch(Some(TargetEpoch {
            epoch,
            computed: context.wall_time(),
        }));
        self.write(context, group_epoch);
        self.write(context, target);
    }

    /// Removes the group's members, timers and records, but not its offsets.
    pub fn delete_membership(mut self, context: &mut Context) {
        self.abandon_rebalance(context);
        let members: Vec<_> = self.state(context).members().cloned().collect();
        for member in members {
            self.delete_member(context, &member.identity.member_id);
        }
        if context.store().share_topics(&self.id).is_some() {
            context.write(Record::ShareTopics(self.id.clone(), None));
        }
        self.write(context, ConsumerGroupRecord::TargetEpoch(None));
        self.write(context, ConsumerGroupRecord::GroupEpoch(None));
    }

    /// Makes the next heartbeat look at the topics again. A group with a regex first waits for
    /// `REGEX_REFRESH_DELAY`.
    pub fn topics_changed(&mut self, context: &Context) {
        let mut subscriptions = self.state(context).subscriptions.iter();
        if self.topics.is_current() && subscriptions.any(|(it, _)| !it.regex.is_empty()) {
            self.defer_topics_until = context.now + REGEX_REFRESH_DELAY;
        }
        self.topics.invalidate();
    }

    pub fn id(&self) -> &GroupId {
        &self.id
    }

    fn is_share_group(&self) -> bool {
        self.kind == GroupKind::Share
    }

    pub fn state<'a>(&self, context: &'a Context) -> &'a ConsumerGroupState {
        let (store, id) = (context.store(), &self.id);
        let state = if self.is_share_group() { store.share(id) } else { store.consumer(id) };
        state.expect("a consumer group or a share group has records")
    }

    fn write(&self, context: &mut Context, record: ConsumerGroupRecord) {
        let of_kind = if self.is_share_group() { Record::Share } else { Record::Consumer };
        context.write(of_kind(self.id.clone(), record));
    }

    fn timer(&self, kind: fn(StrBytes) -> TimerKind, member_id: &StrBytes) -> Timer {
        Timer { group_id: self.id.clone(), kind: kind(member_id.clone()) }
    }
}
