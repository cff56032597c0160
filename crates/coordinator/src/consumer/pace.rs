//! How often members send heartbeats, which is most of the time that a rebalance takes.
//!
//! An interval that the operator has set is used as it is. Otherwise it is as short as a fixed
//! budget of heartbeats for the whole broker, the speed of its disk and the member's round trip allow.

use std::time::Duration;

use clattering_metadata::Image;
use clattering_protocol::messages::GroupId;

use crate::context::Context;
use crate::record::Phase;

const SHORTEST: Duration = Duration::from_millis(250);
/// Kafka's default.
const LONGEST: Duration = Duration::from_secs(5);
const HEARTBEATS_PER_SECOND: u32 = 1000;
/// A member that awaits partitions asks this many times as often.
const WAITING_HASTE: u32 = 5;
const SYNCS_PER_INTERVAL: u32 = 50;
/// librdkafka gives up on a heartbeat after one interval. It may be behind a commit, and each of the
/// two may find a sync under way.
const SYNCS_PER_HEARTBEAT: u32 = 5;
/// A reply must arrive well within the interval: librdkafka times out otherwise, and Java spins.
const ROUND_TRIPS_PER_HEARTBEAT: u32 = 3;
const MIN_HEARTBEATS_PER_SESSION: u32 = 3;
/// How long the answer to a renewed subscription is held. Applications make such calls in bursts,
/// and librdkafka can lose its way if a revocation arrives just before its own unsubscribe.
pub(super) const RESUBSCRIPTION_PAUSE: Duration = Duration::from_millis(20);
/// How long the other members hear nothing of a leave. A process often ends its consumers one after
/// another, and librdkafka hangs if one that was not closed is destroyed with a new assignment pending.
const PAUSE_AFTER_LEAVE: Duration = Duration::from_millis(100);

pub(super) fn session_timeout(context: &Context, image: &Image, group_id: &GroupId) -> Duration {
    image.group_config(group_id).session_timeout.unwrap_or(context.config.consumer_session_timeout)
}

fn configured_interval(context: &Context, image: &Image, group_id: &GroupId) -> Option<Duration> {
    image.group_config(group_id).heartbeat_interval.or(context.config.consumer_heartbeat_interval)
}

/// There is none under a configured interval, as a member would lose a whole interval to it.
pub(super) fn pause_after_leave(context: &Context, image: &Image, group_id: &GroupId) -> Duration {
    configured_interval(context, image, group_id).map_or(PAUSE_AFTER_LEAVE, |_| Duration::ZERO)
}

pub(super) fn heartbeat_interval(
    context: &Context,
    image: &Image,
    group_id: &GroupId,
    phase: Phase,
    round_trip: Duration,
) -> Duration {
    if let Some(interval) = configured_interval(context, image, group_id) {
        return interval;
    }
    let members = context.members_elsewhere + context.store().consumer_members();
    let affordable = Duration::from_secs(members as u64) / HEARTBEATS_PER_SECOND;
    let safe = session_timeout(context, image, group_id) / MIN_HEARTBEATS_PER_SESSION;
    let interval = affordable.clamp(SHORTEST, LONGEST).min(safe);
    let interval = if phase == Phase::Waiting { interval / WAITING_HASTE } else { interval };
    let reply_time = context.sync_time * SYNCS_PER_HEARTBEAT
        + (round_trip * ROUND_TRIPS_PER_HEARTBEAT).min(LONGEST);
    interval.max(reply_time.min(safe)).max(Duration::from_millis(1))
}

/// How long the record of a member that only moves to the new epoch may wait for its sync.
///
/// After a join to a large group, nearly every member writes such a record at its next heartbeat,
/// and a sync for each would be most of the broker's work. No partition waits for them.
pub(super) fn patience(interval: Duration) -> Duration {
    interval.min(LONGEST) / SYNCS_PER_INTERVAL
}
