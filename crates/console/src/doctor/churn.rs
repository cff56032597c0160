//! Findings about members that leave, either for good or again and again.
//!
//! A member gets a new member id each time it returns, so these checks know it by its instance id,
//! or else by its client id and host.

use std::collections::BTreeMap;
use std::time::Duration;

use clattering_coordinator::{CauseKind, GroupKind, MemberIdentity};
use clattering_protocol::{Count, Quoted};
use clattering_records::Timestamp;

use super::{Context, Finding, members};
use crate::words;

/// Only the departures within this time are counted.
const WINDOW: Duration = Duration::from_secs(600);
/// A live client reconnects well within this time.
const RECONNECT_TIME: Duration = Duration::from_secs(2);
const MANY_TIMEOUTS: usize = 2;
const MANY_RESTARTS: usize = 3;
/// People run these clients by hand again and again, so their leaving is no sign of trouble.
pub(super) const CONSOLE_CLIENTS: [&str; 2] = ["clattering", "console-consumer"];

/// One member's time in the group, from its join to its departure.
struct Session<'a> {
    from: Timestamp,
    to: Timestamp,
    /// Why the session ended, or `None` if the member's connection just closed.
    end: Option<&'a CauseKind>,
}

pub(super) fn is_gone(context: &Context<'_>, member: &MemberIdentity) -> bool {
    context.disconnected_for(member) >= Some(RECONNECT_TIME)
}

pub(super) fn disconnected(context: &Context<'_>) -> Vec<Finding> {
    let all = context.report.view.members.iter();
    let gone: Vec<_> = all.filter(|it| is_gone(context, &it.identity)).collect();
    let longest = gone.iter().filter_map(|it| context.disconnected_for(&it.identity)).max();
    let finding = longest.map(|longest| Finding {
        kind: "member-disconnected",
        summary: format!("{} went without leaving.", Count(gone.len(), "member")),
        evidence: format!("There has been no connection from {} for up to {}.", members::named(gone), words::duration(longest)),
        remedy: format!(
            "Such a member keeps its partitions{} until its session ends. Close consumers before they \
             exit, or lower {}.",
            if context.report.share.is_some() { "" } else { ", and holds up a rebalance," },
            session_setting(context.report.view.kind)
        ),
        action: None,
    });
    finding.into_iter().collect()
}

pub(super) fn flapping(context: &Context<'_>) -> Vec<Finding> {
    let findings = sessions(context).into_iter().filter_map(|(name, mut sessions)| {
        sessions.retain(|it| context.report.now - it.to <= WINDOW);
        let timeouts = consecutive(&sessions, |it| it.end.is_some_and(CauseKind::is_timeout));
        let leaves =
            consecutive(&sessions, |it| matches!(it.end, Some(CauseKind::LeftConnected(_))));
        let crashes = consecutive(&sessions, |it| it.end.is_none());
        let (kind, verb, series) = match consecutive(&sessions, |it| it.end.is_some()) {
            _ if timeouts.len() >= MANY_TIMEOUTS => ("member-timing-out", "timing out", timeouts),
            _ if leaves.len() >= MANY_TIMEOUTS => ("member-leaving", "leaving", leaves),
            _ if crashes.len() >= MANY_RESTARTS => ("member-restarting", "restarting", crashes),
            all if all.len() >= MANY_RESTARTS => ("member-restarting", "restarting", all),
            _ => return None,
        };
        let (first, last) = (series.first()?, series.last()?);
        let [span, ago] = [first, last].map(|it| words::duration(context.report.now - it.to));
        let end =
            last.end.map_or("closed its connection without leaving".into(), CauseKind::to_string);
        Some(Finding {
            kind,
            summary: format!("{name} keeps {verb}."),
            evidence: format!(
                "It went {} times in the last {span}. The last time, {ago} ago, it {end}.",
                series.len()
            ),
            remedy: remedy(last.end, context.report.view.kind),
            action: None,
        })
    });
    findings.collect()
}

/// Returns each member's sessions in the order of their ends, except that crashes come last.
fn sessions<'a>(context: &'a Context<'_>) -> BTreeMap<String, Vec<Session<'a>>> {
    let client = |id: &str, host: &str| format!("Client {} at {host}", Quoted(id));
    let mut sessions = BTreeMap::<_, Vec<_>>::new();
    for departure in &context.past.departures {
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
        sessions.entry(name).or_default().push(Session {
            from: departure.joined,
            to: departure.at,
            end: Some(&departure.kind),
        });
    }
    // A static member never leaves, and its id starts with its instance id.
    let is_static = |id: &str| {
        let mut instances =
            context.past.departures.iter().filter_map(|it| it.member.instance_id.as_deref());
        instances.any(|instance| id.starts_with(instance))
    };
    for crash in context.vanished.iter().filter(|it| !is_static(&it.member_id)) {
        let name = client(&crash.client_id, &crash.peer.ip().to_canonical().to_string());
        sessions.entry(name).or_default().push(Session {
            from: crash.first_heard,
            to: crash.at,
            end: None,
        });
    }
    sessions
}

/// Picks sessions that each began after the previous one had ended, so that a rolling restart of
/// many members counts only once.
fn consecutive<'a, 'b>(
    sessions: &'a [Session<'b>],
    counts: fn(&&Session<'b>) -> bool,
) -> Vec<&'a Session<'b>> {
    let mut series: Vec<&Session<'_>> = Vec::new();
    for session in sessions.iter().filter(counts) {
        if series.last().is_none_or(|last| session.from >= last.to) {
            series.push(session);
        }
    }
    series
}

fn session_setting(protocol: GroupKind) -> &'static str {
    match protocol {
        GroupKind::Classic => "session.timeout.ms",
        GroupKind::Consumer => "the group's consumer.session.timeout.ms",
        GroupKind::Share => "the group's share.session.timeout.ms",
    }
}

fn remedy(end: Option<&CauseKind>, protocol: GroupKind) -> String {
    match end {
        // A share group has no static members.
        None | Some(CauseKind::Left) if protocol == GroupKind::Share => {
            "Find out why it exits. Each exit may cost the records that it holds one delivery.".into()
        }
        Some(CauseKind::SessionExpired(_)) => format!(
            "Look for crashes, long pauses and network faults, or raise {}. Raise its max.poll.interval.ms \
             if it is slow: some clients fall silent when they overrun that.",
            session_setting(protocol)
        ),
        None | Some(CauseKind::Left) => "Find out why it exits. With a group.instance.id, a restart causes no rebalance.".into(),
        Some(CauseKind::LeftConnected(_)) => "It stays connected, so it either unsubscribes or takes too long between polls. \
                    Raise its max.poll.interval.ms if its log shows the latter."
            .into(),
        Some(CauseKind::Restarted) => "Find out why it exits, and check that no two processes share its group.instance.id.".into(),
        Some(_) => "It takes too long between polls. Raise its max.poll.interval.ms, or do less for each poll \
                    (max.poll.records in Java)."
            .into(),
    }
}
