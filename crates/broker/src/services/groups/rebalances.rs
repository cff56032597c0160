//! Feeds the history of rebalances.

use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::{Event, GroupCoordinator, History, Progress, Request};
use clattering_metadata::Image;
use clattering_protocol::messages::GroupId;
use clattering_protocol::{Quoted, StrBytes, owned};
use clattering_records::Timestamp;
use tokio_util::sync::CancellationToken;

use super::Groups;

/// A client that closes is gone well within this time after its leave.
const CLOSING_TIME: Duration = Duration::from_secs(1);
const LEAVE_EPOCH: i32 = -1;

/// Records a coordinator's events. Returns those to log: each start of a rebalance as it is, and each
/// end with the cause that the history has inferred.
pub(crate) fn record(
    history: &mut History,
    now: Timestamp,
    image: &Image,
    coordinator: &GroupCoordinator,
    events: Vec<Event>,
) -> Vec<Event> {
    let mut reported = Vec::new();
    for event in events {
        let (id, beginning) =
            (event.group_id.clone(), (event.progress == Progress::Began).then(|| event.clone()));
        reported.extend(history.record(now, image, event, || coordinator.members(image, &id)));
        reported.extend(beginning);
    }
    reported
}

impl Groups {
    /// A member that overruns `max.poll.interval.ms` leaves just as one that closes, but stays
    /// connected. So does one that unsubscribes. Call this before `request` takes effect.
    pub(crate) fn watch_leaver(self: &Arc<Self>, request: &Request, closing: &CancellationToken) {
        let Some((group, member_id)) = leaver(request) else { return };

        let now = self.env.clock.monotonic();
        let at_risk = self.history().poll_interval_at_risk(now, group, member_id);
        let Some(interval) = at_risk else { return };
        // A member whose commits were still moving was polling.
        if self.progress().last_advance(group, member_id).is_some_and(|at| now - at < interval / 2)
        {
            return;
        }
        let (group, member_id, closing) =
            (GroupId(owned(group)), owned(member_id), closing.clone());
        let groups = self.clone();
        self.env.tasks.spawn_background(async move {
            closing.run_until_cancelled(tokio::time::sleep(CLOSING_TIME)).await?;
            let cause = groups.history().mark_left_connected(&group, &member_id, interval)?;
            groups.coordinators.driver.shared.history_changed.notify_one();
            tracing::info!(
                "group {}: {cause}, and stayed connected: it unsubscribed, or did not poll for {} ms",
                Quoted(&group),
                interval.as_millis()
            );
            Some(())
        });
    }
}

fn leaver(request: &Request) -> Option<(&GroupId, &StrBytes)> {
    match request {
        Request::Leave(it) => {
            Some((&it.group_id, it.members.first().map_or(&it.member_id, |it| &it.member_id)))
        }
        Request::ConsumerHeartbeat(it) if it.member_epoch == LEAVE_EPOCH => {
            Some((&it.group_id, &it.member_id))
        }
        _ => None,
    }
}
