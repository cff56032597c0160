//! Feeds the history of rebalances.

use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::{Event, GroupCoordinator, History, Progress, Request};
use clattering_metadata::Image;
use clattering_protocol::messages::GroupId;
use clattering_protocol::{Quoted, StrBytes, owned};
use clattering_records::Timestamp;

use crate::api::Call;
use crate::node::Node;

/// A client that closes is gone well within this time after its leave.
const CLOSING_TIME: Duration = Duration::from_secs(1);
const LEAVE_EPOCH: i32 = -1;

/// Takes in what a coordinator has just done. Returns the events to log: the beginnings as they
/// are, and the ends as the history tells them.
pub(crate) fn record(
    history: &mut History,
    now: Timestamp,
    image: &Image,
    coordinator: &GroupCoordinator,
    events: Vec<Event>,
) -> Vec<Event> {
    let mut told = Vec::new();
    for event in events {
        let (id, beginning) =
            (event.group_id.clone(), (event.progress == Progress::Began).then(|| event.clone()));
        told.extend(history.record(now, image, event, || coordinator.members(image, &id)));
        told.extend(beginning);
    }
    told
}

/// Forgets the groups whose end the history will never hear of: their coordinator has moved to
/// another node, or they were lost with a failed write.
pub(crate) async fn forget_strays(node: &Arc<Node>) {
    let occupied = node.groups.history.lock().occupied();
    for id in occupied {
        let forget = || node.groups.history.lock().forget(&id);
        match node.groups.shards.of(&id) {
            Some(shard) => shard.operate(node, |it, _, _| {
                if it.inner.lacks(&id) {
                    forget();
                }
            }),
            None => forget(),
        }
        tokio::task::coop::consume_budget().await;
    }
}

/// A member that overruns `max.poll.interval.ms` leaves just as one that closes, but stays
/// connected. Call this before `request` takes effect.
pub(crate) fn watch_leaver(call: &Call<'_>, request: &Request) {
    let Some((group, member_id)) = leaver(request) else { return };
    let node = call.node;
    let at_risk =
        node.groups.history.lock().poll_interval_at_risk(node.clock.steady(), group, member_id);
    let Some(interval) = at_risk else { return };
    let (group, member_id, leaving) =
        (GroupId(owned(group)), owned(member_id), call.client.leaving.clone());
    node.spawn_background(|node: Arc<_>| async move {
        leaving.run_until_cancelled(tokio::time::sleep(CLOSING_TIME)).await?;
        let cause = node.groups.history.lock().infer_poll_timeout(&group, &member_id, interval)?;
        tracing::warn!("group {}: {cause}", Quoted(&group));
        Some(())
    });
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
