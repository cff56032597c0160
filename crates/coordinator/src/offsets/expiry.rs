//! Committed offsets expire after `offsets.retention.minutes`, and a group expires with its last offset.
//!
//! An offset does not expire while a member subscribes to its topic, or while an open transaction
//! may change it. A share group commits no offsets, and never expires.

use std::collections::BTreeSet;

use clattering_metadata::Image;
use clattering_protocol::messages::GroupId;
use clattering_records::Timestamp;

use super::delete::{delete_group, is_in_use, remove_where};
use crate::group::context::Context;
use crate::group::groups::Groups;

/// One step visits this many groups, so that it holds up no heartbeat for long.
const GROUPS_PER_STEP: usize = 256;

/// Removes the offsets whose retention is over, and then each group that has nothing left. It visits
/// some groups from `first` on, and returns the next one.
///
/// Retention counts from when a classic group lost its last member, and otherwise from the commit.
pub(crate) fn expire(
    groups: &mut Groups,
    context: &mut Context,
    image: &Image,
    first: &GroupId,
) -> Option<GroupId> {
    let (now, retention) = (context.wall_time(), context.config.offsets_retention);
    let mut ids = context.store().group_ids_from(first).cloned();
    let (visited, next) = (Vec::from_iter(ids.by_ref().take(GROUPS_PER_STEP)), ids.next());
    drop(ids);
    for id in visited {
        let subscribed = groups.get(&id).and_then(|it| it.subscribed_topics(context, image));
        let empty_since = context.store().empty_since(&id);
        let pending = context.store().pending().of_group(&id);
        let pending: BTreeSet<_> =
            pending.map(|(key, _)| (key.topic.clone(), key.partition)).collect();
        remove_where(context, &id, |name, index, committed| {
            let expiry = match committed.expire_timestamp {
                Timestamp::NONE => empty_since.unwrap_or(committed.commit_timestamp) + retention,
                chosen => chosen,
            };
            now >= expiry
                && !is_in_use(&subscribed, name)
                && !pending.contains(&(name.clone(), index))
        });
        let is_awaited = groups.classic(&id).is_some_and(|group| group.awaits_members());
        // A consumer that starts again must still find its group paused.
        let is_paused = context.store().pause(&id).is_some_and(|it| now < it.since + retention);
        if !is_awaited
            && !is_paused
            && !groups.is_share_group(&id)
            && !context.holds.contains_key(&id)
            && pending.is_empty()
            && context.store().offsets(&id).is_none_or(|offsets| offsets.is_empty())
        {
            // `delete_group` refuses a group that has members, which is what is wanted here.
            let _ = delete_group(groups, context, &id);
        }
    }
    next
}
