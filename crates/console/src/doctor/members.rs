//! Findings about a group's members and their subscriptions.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use clattering_broker::Control;
use clattering_coordinator::{CauseKind, Departure, GroupKind, MemberView};
use clattering_protocol::{Count, Quoted};

use super::{Finding, Patient};
use crate::words;

/// How far back departures count.
const WINDOW: Duration = Duration::from_secs(600);
const MANY_TIMEOUTS: usize = 2;
const MANY_RESTARTS: usize = 3;

fn named<'a>(members: impl IntoIterator<Item = &'a MemberView>) -> String {
    words::list(members.into_iter().map(|member| words::member(&member.identity)))
}

pub(super) fn missing_topics(Patient { broker, id, report, .. }: &Patient<'_>) -> Vec<Finding> {
    let members = &report.view.members;
    let subscribed: BTreeSet<_> = members.iter().flat_map(|member| member.topics.iter()).collect();
    let missing = subscribed.iter().filter(|topic| broker.topic(topic).is_err());
    let findings = missing.take(super::MAX_FINDINGS).map(|topic| {
        let subscribers = members.iter().filter(|it| it.topics.contains(*topic));
        missing_topic(topic, format!("Subscribed by {}.", named(subscribers)))
    });
    findings
        .chain(unspoken_topics(broker, id, |topic| subscribed.iter().any(|it| &***it == topic)))
        .collect()
}

/// Missing topics that no subscription names.
pub(super) fn unspoken_topics(
    broker: &Control,
    id: &str,
    is_named: impl Fn(&str) -> bool,
) -> Vec<Finding> {
    let missed: BTreeMap<_, _> =
        broker.missed_topics(id).into_iter().filter(|(topic, _)| !is_named(topic)).collect();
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
    }
}

pub(super) fn unlike_subscriptions(Patient { report, .. }: &Patient<'_>) -> Vec<Finding> {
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
    }]
}

pub(super) fn idle(Patient { report, .. }: &Patient<'_>) -> Vec<Finding> {
    let members = &report.view.members;
    let partitions = report.partitions.values().filter(|it| it.is_subscribed).count();
    let has_topic = |member: &MemberView| {
        member.topics.iter().any(|it| report.partitions.contains_key(&(it.clone(), 0)))
    };
    let idle: Vec<_> =
        members.iter().filter(|it| it.partitions.is_empty() && has_topic(it)).collect();
    if idle.is_empty() || !report.is_settled() {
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
        GroupKind::Consumer => {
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
    }]
}

/// Members that come back only to go again. Each gets a new member id, so they are known by their
/// instance id, or else by their client id and host.
pub(super) fn unsteady(Patient { report, past, .. }: &Patient<'_>) -> Vec<Finding> {
    let mut clients = BTreeMap::<_, Vec<_>>::new();
    for departure in past.departures.iter().filter(|it| report.now - it.at <= WINDOW) {
        let member = &departure.member;
        let name = match &member.instance_id {
            Some(instance_id) => format!("Instance {}", Quoted(instance_id)),
            None => format!("Client {} at {}", Quoted(&member.client_id), words::host(member)),
        };
        clients.entry(name).or_default().push(departure);
    }
    let findings = clients.into_iter().filter_map(|(name, departures)| {
        let timeouts = succession(departures.iter().copied().filter(|it| it.kind.is_timeout()));
        let (kind, verb, series) = match succession(departures.into_iter()) {
            _ if timeouts.len() >= MANY_TIMEOUTS => ("member-timing-out", "timing out", timeouts),
            all if all.len() >= MANY_RESTARTS => ("member-restarting", "restarting", all),
            _ => return None,
        };
        let (first, last) = (series.first()?, series.last()?);
        let [span, ago] = [first, last].map(|it| words::duration(report.now - it.at));
        Some(Finding {
            kind,
            summary: format!("{name} keeps {verb}."),
            evidence: format!(
                "It went {} times in the last {span}. The last time, {ago} ago, it {}.",
                series.len(),
                last.kind
            ),
            remedy: remedy(last, report.view.kind).into(),
        })
    });
    findings.collect()
}

/// Each of these joined after the one before it had gone, so a rolling restart gives only one.
fn succession<'a>(departures: impl Iterator<Item = &'a Departure>) -> Vec<&'a Departure> {
    let mut series: Vec<&Departure> = Vec::new();
    for departure in departures {
        if series.last().is_none_or(|last| departure.joined >= last.at) {
            series.push(departure);
        }
    }
    series
}

fn remedy(last: &Departure, protocol: GroupKind) -> &'static str {
    match (&last.kind, protocol) {
        (CauseKind::SessionExpired(_), GroupKind::Classic) => {
            "Look for crashes, long pauses and network faults, or raise its session.timeout.ms."
        }
        (CauseKind::SessionExpired(_), GroupKind::Consumer) => {
            "Look for crashes, long pauses and network faults, or raise the group's consumer.session.timeout.ms. \
             Raise its max.poll.interval.ms if it is slow: librdkafka falls silent when it overruns that."
        }
        (CauseKind::Left, _) => {
            "Find out why it exits. With a group.instance.id, a restart causes no rebalance."
        }
        (CauseKind::Restarted, _) => {
            "Find out why it exits, and check that no two processes share its group.instance.id."
        }
        _ => {
            "It takes too long between polls. Raise its max.poll.interval.ms, or do less for each poll (max.poll.records in Java)."
        }
    }
}
