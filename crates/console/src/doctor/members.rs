//! Findings about a group's members and their subscriptions.

use std::collections::{BTreeMap, BTreeSet};

use clattering_broker::Control;
use clattering_coordinator::{GroupKind, MemberView};
use clattering_protocol::{Count, ErrorCode, Quoted};

use super::{Context, Finding};
use crate::words;

pub(super) fn named<'a>(members: impl IntoIterator<Item = &'a MemberView>) -> String {
    words::list(members.into_iter().map(|member| words::member(&member.identity)))
}

pub(super) fn missing_topics(
    Context { id, report, .. }: &Context<'_>,
    broker: &Control,
) -> Vec<Finding> {
    let members = &report.view.members;
    let subscribed: BTreeSet<_> = members.iter().flat_map(|member| member.topics.iter()).collect();
    let missing = subscribed.iter().filter(|topic| {
        broker.topic(topic).is_err_and(|it| it.code == ErrorCode::UnknownTopicOrPartition)
    });
    let findings = missing.take(super::MAX_FINDINGS).map(|topic| {
        let subscribers = members.iter().filter(|it| it.topics.contains(*topic));
        missing_topic(topic, format!("Subscribed by {}.", named(subscribers)))
    });
    findings
        .chain(inferred_missing_topics(broker, id, !members.is_empty(), |topic| {
            subscribed.iter().any(|it| &***it == topic)
        }))
        .collect()
}

/// Finds missing topics that a client asks for, but that no subscription names.
pub(super) fn inferred_missing_topics(
    broker: &Control,
    id: &str,
    has_members: bool,
    is_named: impl Fn(&str) -> bool,
) -> Vec<Finding> {
    let missed: BTreeMap<_, _> = broker
        .missed_topics(id, has_members)
        .into_iter()
        .filter(|(topic, _)| !is_named(topic))
        .collect();
    let findings = missed.iter().take(super::MAX_FINDINGS).map(|(topic, client_id)| {
        let evidence = format!(
            "This is inferred: client {} looked for this group and asks for that topic. librdkafka leaves a \
             missing topic out of its subscription.",
            Quoted(client_id)
        );
        missing_topic(topic, evidence)
    });
    findings.collect()
}

fn missing_topic(topic: &str, evidence: String) -> Finding {
    Finding {
        kind: "missing-topic",
        summary: format!("The subscribed topic {} does not exist.", Quoted(topic)),
        evidence,
        remedy: "Check its spelling, or create it with `clattering topics create`.".into(),
        action: None,
    }
}

pub(super) fn differing_subscriptions(Context { report, .. }: &Context<'_>) -> Vec<Finding> {
    let mut camps = BTreeMap::<_, Vec<_>>::new();
    report
        .view
        .members
        .iter()
        .for_each(|member| camps.entry(&member.topics).or_default().push(member));
    if camps.len() < 2 || !report.is_settled() {
        return Vec::new();
    }
    let described = camps.iter().map(|(topics, members)| match topics.len() {
        0 => format!("{} to nothing", named(members.iter().copied())),
        _ => {
            let topics = words::list(topics.iter().map(|topic| Quoted(topic).to_string()));
            format!("{} to {topics}", named(members.iter().copied()))
        }
    });
    vec![Finding {
        kind: "different-subscriptions",
        summary: format!("Its members have {} different subscriptions.", camps.len()),
        evidence: format!(
            "Subscribed: {}.",
            Vec::from_iter(described.take(super::MAX_FINDINGS)).join("; ")
        ),
        remedy:
            "Give each application its own group.id, so that they stop rebalancing each other. \
                 During a rolling change of the subscription this passes by itself."
                .into(),
        action: None,
    }]
}

pub(super) fn idle(context @ Context { report, .. }: &Context<'_>) -> Vec<Finding> {
    let members = &report.view.members;
    let partitions = report.partitions.values().filter(|it| it.is_subscribed).count();
    let has_topic = |member: &MemberView| {
        member.topics.iter().any(|it| report.partitions.contains_key(&(it.clone(), 0)))
    };
    let idle: Vec<_> =
        members.iter().filter(|it| it.partitions.is_empty() && has_topic(it)).collect();
    if idle.is_empty()
        || context.is_rebalancing()
        || report.partitions.values().any(|it| it.is_paused)
        || !report.is_settled()
        || members.iter().any(|it| context.disconnected_for(&it.identity).is_some())
    {
        return Vec::new();
    }
    let is_range = report.view.assignor.as_deref() == Some("range");
    let remedy = match report.view.kind {
        _ if members.len() > partitions || !is_range => {
            "A partition has one reader. Run fewer members, or add partitions with `kafka-topics --alter --partitions`."
        }
        GroupKind::Classic => {
            "The range assignor shares out each topic by itself. Set partition.assignment.strategy to a round-robin or sticky one."
        }
        GroupKind::Consumer | GroupKind::Share => {
            "The range assignor shares out each topic by itself. Set group.remote.assignor=uniform."
        }
    };
    vec![Finding {
        kind: "idle-members",
        summary: format!(
            "{} of {} {} idle.",
            idle.len(),
            Count(members.len(), "member"),
            if idle.len() == 1 { "is" } else { "are" }
        ),
        evidence: format!(
            "The group has {}, and none for {}.",
            Count(partitions, "partition"),
            named(idle)
        ),
        remedy: remedy.into(),
        action: None,
    }]
}
