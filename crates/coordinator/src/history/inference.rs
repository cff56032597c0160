//! This module infers the causes of rebalances that the protocol does not carry.
//!
//! A classic member that sees a change of its topics simply joins again, and a member that
//! overruns `max.poll.interval.ms` simply leaves. Only Java's classic consumer says why.

use std::collections::BTreeSet;
use std::sync::Arc;

use clattering_metadata::Image;

use super::stable_group::StableGroup;
use crate::{Cause, CauseKind, Event, GroupKind, MemberView};

const JAVA_POLL_TIMEOUT: &str = "consumer poll timeout has expired";
/// A changed subscription is described by at most this many added topics, and as many removed ones.
const MAX_NAMED: usize = 10;

/// Finds out why a member of the group has joined again.
pub(super) fn explain_rejoin(
    event: &mut Event,
    stable: &StableGroup,
    members: &[MemberView],
    image: &Image,
) {
    let cause = &mut event.cause;
    let Some(identity) = &cause.member else { return };
    let after = members.iter().find(|member| member.identity.member_id == identity.member_id);
    let (added, removed): (Vec<_>, Vec<_>) = match stable.member(identity).zip(after) {
        Some((before, after)) => (
            after.topics.difference(&before.topics).cloned().collect(),
            before.topics.difference(&after.topics).cloned().collect(),
        ),
        None => Default::default(),
    };
    let is_same = added.is_empty() && removed.is_empty();
    let is_new =
        |topic: &Arc<str>| stable.image.topic(topic).is_none() && image.topic(topic).is_some();
    let inferred = match event.kind {
        GroupKind::Consumer | GroupKind::Share => None,
        GroupKind::Classic if is_same => {
            deleted(stable, image).or_else(|| unassigned(stable, members, image))
        }
        GroupKind::Classic if removed.is_empty() && added.iter().all(is_new) => Some((
            CauseKind::TopicCreated(added[0].clone()),
            "its subscription grew by that new topic",
        )),
        GroupKind::Classic => deleted(stable, image).filter(|_| added.is_empty()),
    };
    if let Some((kind, evidence)) = inferred {
        (cause.kind, cause.inferred_from) = (kind, Some(evidence.into()));
    } else if !is_same {
        let few = |topics: Vec<_>| topics.into_iter().take(MAX_NAMED).collect();
        cause.kind = CauseKind::Resubscribed { added: few(added), removed: few(removed) };
    }
}

fn deleted(stable: &StableGroup, image: &Image) -> Option<(CauseKind, &'static str)> {
    let (topic, _) = stable.owners.keys().find(|(topic, _)| image.topic(topic).is_none())?;
    Some((
        CauseKind::TopicDeleted(topic.clone()),
        "it rejoined while the group held partitions of that topic",
    ))
}

fn unassigned(
    stable: &StableGroup,
    members: &[MemberView],
    image: &Image,
) -> Option<(CauseKind, &'static str)> {
    let subscribed: BTreeSet<_> = members.iter().flat_map(|member| member.topics.iter()).collect();
    let kind = subscribed.into_iter().filter(|_| !stable.is_empty()).find_map(|name| {
        let is_owned = |index| stable.owners.contains_key(&(name.clone(), index));
        match (is_owned(0), is_owned(image.topic(name)?.partitions - 1)) {
            (_, true) => None,
            (true, false) => Some(CauseKind::PartitionsAdded(name.clone())),
            (false, false) => {
                stable.image.topic(name).is_none().then(|| CauseKind::TopicCreated(name.clone()))
            }
        }
    });
    Some((kind?, "it rejoined while partitions of that topic had no owner"))
}

/// Marks a leave as a poll timeout if a Java member gives that as its reason.
pub(super) fn apply_client_reason(cause: &mut Cause, stable: &StableGroup) {
    let says_so = cause.reason.as_ref().is_some_and(|reason| reason.starts_with(JAVA_POLL_TIMEOUT));
    let known = cause.member.as_ref().and_then(|member| stable.member(member));
    if let Some(known) = known.filter(|_| says_so && cause.kind == CauseKind::Left) {
        cause.kind = CauseKind::PollOverrun(known.poll_interval);
    }
}
