//! Findings about members that go: for good, or only to come back and go again.
//!
//! Each return gets a new member id, so a member is known by its instance id, or else by its client
//! id and host.

use std::collections::BTreeMap;
use std::time::Duration;

use clattering_coordinator::{CauseKind, GroupKind};
use clattering_protocol::{Count, Quoted};
use clattering_records::Timestamp;

use super::{Finding, Patient, members};
use crate::words;

/// How far back departures count.
const WINDOW: Duration = Duration::from_secs(600);
/// A live client is back well within this time.
const RECONNECT_TIME: Duration = Duration::from_secs(2);
const MANY_TIMEOUTS: usize = 2;
const MANY_RESTARTS: usize = 3;
/// These are run by hand, again and again.
const CONSOLE_CLIENTS: [&str; 2] = ["clattering", "console-consumer"];

/// One stay in the group.
struct Stay<'a> {
    from: Timestamp,
    to: Timestamp,
    /// `None` if its connection just closed.
    end: Option<&'a CauseKind>,
}

pub(super) fn disconnected(patient: &Patient<'_>) -> Vec<Finding> {
    let all = patient.report.view.members.iter();
    let gone: Vec<_> = all.filter(|it| patient.absence(it) >= Some(RECONNECT_TIME)).collect();
    let longest = gone.iter().filter_map(|it| patient.absence(it)).max();
    let finding = longest.map(|longest| Finding {
        kind: "member-disconnected",
        summary: format!("{} went without leaving.", Count(gone.len(), "member")),
        evidence: format!("There has been no connection from {} for up to {}.", members::named(gone), words::duration(longest)),
        remedy: format!(
            "Such a member keeps its partitions, and holds up a rebalance, until its session ends. Close \
             consumers before they exit, or lower {}.",
            session_setting(patient.report.view.kind)
        ),
    });
    finding.into_iter().collect()
}

pub(super) fn unsteady(patient: &Patient<'_>) -> Vec<Finding> {
    let findings = stays(patient).into_iter().filter_map(|(name, mut stays)| {
        stays.retain(|it| patient.report.now - it.to <= WINDOW);
        let timeouts = succession(&stays, |it| it.end.is_some_and(CauseKind::is_timeout));
        let crashes = succession(&stays, |it| it.end.is_none());
        let (kind, verb, series) = match succession(&stays, |it| it.end.is_some()) {
            _ if timeouts.len() >= MANY_TIMEOUTS => ("member-timing-out", "timing out", timeouts),
            _ if crashes.len() >= MANY_RESTARTS => ("member-restarting", "restarting", crashes),
            all if all.len() >= MANY_RESTARTS => ("member-restarting", "restarting", all),
            _ => return None,
        };
        let (first, last) = (series.first()?, series.last()?);
        let [span, ago] = [first, last].map(|it| words::duration(patient.report.now - it.to));
        let end =
            last.end.map_or("closed its connection without leaving".into(), CauseKind::to_string);
        Some(Finding {
            kind,
            summary: format!("{name} keeps {verb}."),
            evidence: format!(
                "It went {} times in the last {span}. The last time, {ago} ago, it {end}.",
                series.len()
            ),
            remedy: remedy(last.end, patient.report.view.kind),
        })
    });
    findings.collect()
}

/// Those of each member, in the order of their ends, apart from the crashes, which come last.
fn stays<'a>(patient: &'a Patient<'_>) -> BTreeMap<String, Vec<Stay<'a>>> {
    let client = |id: &str, host: &str| format!("Client {} at {host}", Quoted(id));
    let mut stays = BTreeMap::<_, Vec<_>>::new();
    for departure in &patient.past.departures {
        let member = &departure.member;
        let name = match &member.instance_id {
            Some(instance_id) => format!("Instance {}", Quoted(instance_id)),
            None if departure.kind == CauseKind::Left
                && CONSOLE_CLIENTS.contains(&&*member.client_id) =>
            {
                continue;
            }
            None => client(&member.client_id, words::host(member)),
        };
        stays.entry(name).or_default().push(Stay {
            from: departure.joined,
            to: departure.at,
            end: Some(&departure.kind),
        });
    }
    // A static member never leaves, and its id starts with its instance id.
    let is_static = |id: &str| {
        let mut instances =
            patient.past.departures.iter().filter_map(|it| it.member.instance_id.as_deref());
        instances.any(|instance| id.starts_with(instance))
    };
    for crash in patient.vanished.iter().filter(|it| !is_static(&it.member_id)) {
        let name = client(&crash.client_id, &crash.peer.ip().to_canonical().to_string());
        stays.entry(name).or_default().push(Stay {
            from: crash.first_heard,
            to: crash.at,
            end: None,
        });
    }
    stays
}

/// Each of these began after the one before it had ended, so a rolling restart gives only one.
fn succession<'a, 'b>(stays: &'a [Stay<'b>], counts: fn(&&Stay<'b>) -> bool) -> Vec<&'a Stay<'b>> {
    let mut series: Vec<&Stay<'_>> = Vec::new();
    for stay in stays.iter().filter(counts) {
        if series.last().is_none_or(|last| stay.from >= last.to) {
            series.push(stay);
        }
    }
    series
}

fn session_setting(protocol: GroupKind) -> &'static str {
    match protocol {
        GroupKind::Classic => "session.timeout.ms",
        GroupKind::Consumer => "the group's consumer.session.timeout.ms",
    }
}

fn remedy(end: Option<&CauseKind>, protocol: GroupKind) -> String {
    match end {
        Some(CauseKind::SessionExpired(_)) => format!(
            "Look for crashes, long pauses and network faults, or raise {}. Raise its max.poll.interval.ms \
             if it is slow: some clients fall silent when they overrun that.",
            session_setting(protocol)
        ),
        None | Some(CauseKind::Left) => "Find out why it exits. With a group.instance.id, a restart causes no rebalance.".into(),
        Some(CauseKind::Restarted) => "Find out why it exits, and check that no two processes share its group.instance.id.".into(),
        Some(_) => "It takes too long between polls. Raise its max.poll.interval.ms, or do less for each poll \
                    (max.poll.records in Java)."
            .into(),
    }
}
