//! Causes that the protocol does not carry.
//!
//! A classic member that sees a change of its topics simply joins again, and a member that
//! overruns `max.poll.interval.ms` simply leaves. Only Java's classic consumer says why.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::Image;

use super::settled::Settled;
use crate::{Cause, CauseKind, Event, GroupKind, MemberView};

const JAVA_POLL_TIMEOUT: &str = "consumer poll timeout has expired";
/// How many topics a changed subscription is described by.
const MAX_NAMED: usize = 10;

/// Finds out why a member of the group has joined again.
pub(super) fn explain_rejoin(
    event: &mut Event,
    settled: &Settled,
    members: &[MemberView],
    image: &Image,
) {
    let cause = &mut event.cause;
    let Some(identity) = &cause.member else { return };
    let after = members.iter().find(|member| member.identity.member_id == identity.member_id);
    let (added, removed): (Vec<_>, Vec<_>) = match settled.member(identity).zip(after) {
        Some((before, after)) => (
            after.topics.difference(&before.topics).cloned().collect(),
            before.topics.difference(&after.topics).cloned().collect(),
        ),
        None => Default::default(),
    };
    let is_same = added.is_empty() && removed.is_empty();
    let is_new =
        |topic: &Arc<str>| settled.image.topic(topic).is_none() && image.topic(topic).is_some();
    let inferred = match event.kind {
        GroupKind::Consumer => None,
        GroupKind::Classic if is_same => {
            deleted(settled, image).or_else(|| unassigned(settled, members, image))
        }
        GroupKind::Classic if removed.is_empty() && added.iter().all(is_new) => Some((
            CauseKind::TopicCreated(added[0].clone()),
            "its subscription grew by that new topic",
        )),
        GroupKind::Classic => deleted(settled, image).filter(|_| added.is_empty()),
    };
    if let Some((kind, evidence)) = inferred {
        (cause.kind, cause.inferred_from) = (kind, Some(evidence));
    } else if !is_same {
        let few = |topics: Vec<_>| topics.into_iter().take(MAX_NAMED).collect();
        cause.kind = CauseKind::Resubscribed { added: few(added), removed: few(removed) };
    }
}

fn deleted(settled: &Settled, image: &Image) -> Option<(CauseKind, &'static str)> {
    let (topic, _) = settled.owners.keys().find(|(topic, _)| image.topic(topic).is_none())?;
    Some((
        CauseKind::TopicDeleted(topic.clone()),
        "it rejoined while the group held partitions of that topic",
    ))
}

fn unassigned(
    settled: &Settled,
    members: &[MemberView],
    image: &Image,
) -> Option<(CauseKind, &'static str)> {
    let subscribed: BTreeSet<_> = members.iter().flat_map(|member| member.topics.iter()).collect();
    let kind = subscribed.into_iter().filter(|_| !settled.is_empty()).find_map(|name| {
        let is_owned = |index| settled.owners.contains_key(&(name.clone(), index));
        match (is_owned(0), is_owned(image.topic(name)?.partitions - 1)) {
            (_, true) => None,
            (true, false) => Some(CauseKind::PartitionsAdded(name.clone())),
            (false, false) => {
                settled.image.topic(name).is_none().then(|| CauseKind::TopicCreated(name.clone()))
            }
        }
    });
    Some((kind?, "it rejoined while partitions of that topic had no owner"))
}

/// Takes a Java member at its word.
pub(super) fn heed_reason(cause: &mut Cause, settled: &Settled) {
    let says_so = cause.reason.as_ref().is_some_and(|reason| reason.starts_with(JAVA_POLL_TIMEOUT));
    let known = cause.member.as_ref().and_then(|member| settled.member(member));
    if let Some(known) = known.filter(|_| says_so && cause.kind == CauseKind::Left) {
        cause.kind = CauseKind::PollOverrun(known.poll_interval);
    }
}

pub(super) fn blame_poll_interval(cause: &mut Cause, interval: Duration) {
    cause.kind = CauseKind::PollOverrun(interval);
    cause.inferred_from = Some("it had been a member for longer than that, and stayed connected");
}
