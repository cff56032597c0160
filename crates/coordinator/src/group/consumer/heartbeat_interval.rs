//! This module chooses how often members send heartbeats. Waiting for heartbeats is most of the
//! time that a rebalance takes.
//!
//! An interval that the operator has set is used as it is. Otherwise it is as short as a fixed
//! budget of heartbeats for the whole broker, the speed of its disk and the member's round trip allow.

use std::time::Duration;

use clattering_metadata::Image;
use clattering_protocol::messages::GroupId;

use crate::group::context::Context;
use crate::record::MemberState;

const MIN_INTERVAL: Duration = Duration::from_millis(250);
/// This is Kafka's default interval.
const MAX_INTERVAL: Duration = Duration::from_secs(5);
const HEARTBEATS_PER_SECOND: u32 = 4000;
/// A member that waits for partitions sends heartbeats this many times as often.
const WAITING_SPEEDUP: u32 = 5;
const SYNCS_PER_INTERVAL: u32 = 50;
/// librdkafka gives up on a heartbeat after one interval. The heartbeat may be queued behind a
/// commit, and each of the two may have to wait for a sync that is under way before its own.
const SYNCS_PER_HEARTBEAT: u32 = 5;
/// A reply must arrive well within the interval: librdkafka times out otherwise, and Java spins.
const ROUND_TRIPS_PER_HEARTBEAT: u32 = 3;
const MIN_HEARTBEATS_PER_SESSION: u32 = 3;
/// The reply to a repeated subscription is held for this long. Applications make such calls in
/// bursts, and librdkafka can get stuck if a revocation arrives just before its own unsubscribe.
pub(super) const RESUBSCRIPTION_PAUSE: Duration = Duration::from_millis(20);
/// The other members are not told of a leave for this long. A process often ends its consumers one
/// after another, and librdkafka hangs if one that was not closed is destroyed with a new
/// assignment pending.
const PAUSE_AFTER_LEAVE: Duration = Duration::from_millis(100);

pub(super) fn session_timeout(context: &Context, image: &Image, group_id: &GroupId) -> Duration {
    if context.store().share(group_id).is_some() {
        return context.config.settings.share_group(image, group_id).session_timeout;
    }
    image.group_config(group_id).session_timeout.unwrap_or(context.config.consumer_session_timeout)
}

fn configured_interval(context: &Context, image: &Image, group_id: &GroupId) -> Option<Duration> {
    if context.store().share(group_id).is_some() {
        return context.config.settings.share_group(image, group_id).heartbeat_interval;
    }
    image.group_config(group_id).heartbeat_interval.or(context.config.consumer_heartbeat_interval)
}

/// With a configured interval there is no pause, because it would cost a member a whole interval.
pub(super) fn pause_after_leave(context: &Context, image: &Image, group_id: &GroupId) -> Duration {
    configured_interval(context, image, group_id).map_or(PAUSE_AFTER_LEAVE, |_| Duration::ZERO)
}

pub(crate) fn heartbeat_interval(
    context: &Context,
    image: &Image,
    group_id: &GroupId,
    member_state: MemberState,
    round_trip: Duration,
) -> Duration {
    if let Some(interval) = configured_interval(context, image, group_id) {
        return interval;
    }
    let members = context.members_elsewhere + context.store().consumer_members();
    let affordable = Duration::from_secs(members as u64) / HEARTBEATS_PER_SECOND;
    let safe = session_timeout(context, image, group_id) / MIN_HEARTBEATS_PER_SESSION;
    let interval = affordable.clamp(MIN_INTERVAL, MAX_INTERVAL).min(safe);
    // While offsets move, members are about to get their partitions back.
    let is_waiting =
        member_state == MemberState::UnreleasedPartitions || context.holds.contains_key(group_id);
    let interval = if is_waiting { interval / WAITING_SPEEDUP } else { interval };
    let reply_time = context.sync_time * SYNCS_PER_HEARTBEAT
        + (round_trip * ROUND_TRIPS_PER_HEARTBEAT).min(MAX_INTERVAL);
    interval.max(reply_time.min(safe)).max(Duration::from_millis(1))
}

/// Returns how long a record may wait for its sync, if it only moves a member to the new epoch.
///
/// After a join to a large group, nearly every member writes such a record at its next heartbeat,
/// and a sync for each would be most of the broker's work. No partition waits for them.
pub(crate) fn max_sync_delay(interval: Duration) -> Duration {
    interval.min(MAX_INTERVAL) / SYNCS_PER_INTERVAL
}
