//! The consumer group protocol (KIP-848), in which the coordinator assigns and nobody waits for
//! the whole group.
//!
//! ```text
//!  members, subscriptions          the assignor,              each member, at its own heartbeats,
//!  or topics change                at the next heartbeat      gives up and then gains partitions
//! ------------------------> group ----------------------> target ------------------------------> member
//!                           epoch                         epoch                                  epoch
//! ```
//!
//! | Module | Part |
//! |---|---|
//! | `heartbeat` | ConsumerGroupHeartbeat: checks, joining and leaving |
//! | `membership` | Who a request is from; replacing and removing members; their timers |
//! | `epoch` | Raising the group epoch, and computing targets |
//! | `reconcile` | One member's next step towards its target |
//! | `progress` | Timing and reporting a rebalance |
//! | `topics` | From subscriptions to topics |
//! | `classic_members` | JoinGroup, SyncGroup, Heartbeat and LeaveGroup, while a group migrates |
//! | `migration`, `embedded` | Turning a classic group into a consumer group, and back |
//! | `pace` | The heartbeat interval and the session timeout |
//! | `fencing` | The right to commit and to fetch offsets |
//! | `state`, `view` | The group as it is stored, described and listed |
//!
//! Invariants:
//! - No partition is held by two members. It is given only once its last holder has confirmed its
//!   loss, or has been removed.
//! - Member epoch <= target epoch <= group epoch.
//! - All that matters after a restart is in [`ConsumerState`], and changes only through records.
//! - A request is refused before its first record is written.
//! - A heartbeat that changes nothing costs O(log members), and does not wait for the disk.

mod classic_members;
mod embedded;
mod epoch;
mod fencing;
mod heartbeat;
mod membership;
mod migration;
mod pace;
mod progress;
mod reconcile;
mod state;
mod topics;
mod view;

use std::time::Duration;

use clattering_metadata::Image;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;

use self::progress::Rebalance;
use self::topics::Topics;
use crate::Cause;
use crate::context::Context;
use crate::record::{ConsumerRecord, GroupEpoch, Record, TargetEpoch};
use crate::timers::{Timer, TimerKind};

pub(crate) use self::classic_members::{
    classic_heartbeat, classic_join, classic_leave, classic_sync,
};
pub(crate) use self::heartbeat::heartbeat;
pub(crate) use self::membership::{on_timer, remove_members};
pub(crate) use self::state::ConsumerState;

/// The member epoch of a static member that has left, and whose partitions wait for it.
const AWAY_EPOCH: i32 = -2;
/// Topics that are created together then cause one rebalance, as they do in Kafka.
const REGEX_PATIENCE: Duration = Duration::from_millis(200);

/// What a consumer group keeps beside its [`ConsumerState`]. A restart may lose it.
#[derive(Debug)]
pub(crate) struct ConsumerGroup {
    id: GroupId,
    topics: Topics,
    /// Until every member has reached the group epoch.
    rebalance: Option<Rebalance>,
    /// The subscription whose pattern the next heartbeat will match.
    unmatched: Option<Cause>,
    /// Until when a change of the topics alone raises no epoch.
    patient_until: Timestamp,
    /// Until when the other members hear nothing of a member's leave.
    paused_until: Timestamp,
}

impl ConsumerGroup {
    /// The group whose records are in the store. Every member gets a full session timeout.
    pub fn restore(context: &mut Context, image: &Image, id: GroupId) -> Self {
        let group = Self {
            id,
            topics: Topics::default(),
            rebalance: None,
            unmatched: None,
            patient_until: Timestamp::NONE,
            paused_until: Timestamp::NONE,
        };
        let members: Vec<_> = group.state(context).members().cloned().collect();
        // After a repair, members may lack their group's record. It must outlast them.
        if !members.is_empty() && group.state(context).group_epoch() == Default::default() {
            group.write(context, ConsumerRecord::GroupEpoch(Some(Default::default())));
        }
        for member in members {
            group.keep_alive(context, image, &member);
            group.watch_revocation(context, &member);
        }
        group
    }

    /// Writes the records of a group that is at `epoch`, and has no members yet.
    fn write_new(context: &mut Context, id: &GroupId, epoch: i32) {
        let group_epoch = ConsumerRecord::GroupEpoch(Some(GroupEpoch { epoch, topics_hash: 0 }));
        let target =
            ConsumerRecord::TargetEpoch(Some(TargetEpoch { epoch, computed: context.wall_time() }));
        context.write(Record::Consumer(id.clone(), group_epoch));
        context.write(Record::Consumer(id.clone(), target));
    }

    /// Removes the group's members, timers and records, but not its offsets.
    pub fn dissolve(mut self, context: &mut Context) {
        self.abandon_rebalance(context);
        let members: Vec<_> = self.state(context).members().cloned().collect();
        for member in members {
            self.erase_member(context, &member.identity.member_id);
        }
        self.write(context, ConsumerRecord::TargetEpoch(None));
        self.write(context, ConsumerRecord::GroupEpoch(None));
    }

    /// The next heartbeat will look at the topics again, or with a regex, the next after a moment.
    pub fn topics_changed(&mut self, context: &Context) {
        let mut subscriptions = self.state(context).subscriptions.iter();
        if self.topics.is_current() && subscriptions.any(|(it, _)| !it.regex.is_empty()) {
            self.patient_until = context.now + REGEX_PATIENCE;
        }
        self.topics.forget();
    }

    pub fn state<'a>(&self, context: &'a Context) -> &'a ConsumerState {
        context.store().consumer(&self.id).expect("a consumer group has records")
    }

    fn write(&self, context: &mut Context, record: ConsumerRecord) {
        context.write(Record::Consumer(self.id.clone(), record));
    }

    fn timer(&self, kind: fn(StrBytes) -> TimerKind, member_id: &StrBytes) -> Timer {
        Timer { group_id: self.id.clone(), kind: kind(member_id.clone()) }
    }
}
