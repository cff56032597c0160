//! Looks for evidence that one record blocks a partition.
//!
//! A commit also stands still when a member hangs, when a database is down, or while a slow member
//! works on its other partitions. Skipping a record then loses a good one. So each kind of evidence
//! here must single out one partition.

use std::collections::BTreeSet;
use std::time::Duration;

use clattering_broker::ReadStart;
use clattering_coordinator::{CauseKind, MemberIdentity};
use clattering_records::Timestamp;

use crate::doctor::context::{Entry, position};
use crate::doctor::{Context, churn, trend};
use crate::words;

/// A record must have been fetched this many times.
const MIN_FETCHES: usize = 3;
/// Fetches that are older than this say nothing about the present.
const MAX_AGE: Duration = Duration::from_secs(600);

pub(super) fn is_by(start: &ReadStart, member: &MemberIdentity) -> bool {
    start.client_id == member.client_id && start.host.to_string() == words::host(member)
}

/// Returns the recent fetches that began just where the group stands.
fn fetches<'a>(
    context: &'a Context<'_>,
    (key, it): Entry<'a>,
) -> impl Iterator<Item = &'a ReadStart> {
    let all = context.progress.get(key).into_iter().flat_map(|it| &it.read_starts);
    all.filter(move |start| {
        start.offset == position(it)
            && context.report.now - start.at <= MAX_AGE
            && it.commit.is_none_or(|commit| start.at >= commit.since)
    })
}

/// Without a commit, the owner may have begun anywhere. Another client's fetch does not say where.
pub(super) fn is_position_known(
    context: &Context<'_>,
    (key, it): Entry<'_>,
    owner: &MemberIdentity,
) -> bool {
    let mut starts = context.progress.get(key).into_iter().flat_map(|it| &it.read_starts);
    it.commit.is_some() || starts.any(|start| start.offset == position(it) && is_by(start, owner))
}

/// Returns true if the group has committed a record of this partition that was written after `time`.
/// A member that merely works through what it fetched earlier has not.
pub(super) fn has_read_newer(context: &Context<'_>, entry: Entry<'_>, time: Timestamp) -> bool {
    let end = trend::samples(context, entry).find(|sample| sample.at >= time).map(|it| it.end);
    end.is_some_and(|end| position(entry.1) > end)
}

/// Returns true if the owner keeps going back to the record, as a loop of retries does.
pub(super) fn is_retried(
    context: &Context<'_>,
    entry: Entry<'_>,
    owner: &MemberIdentity,
    since: Timestamp,
) -> bool {
    let own = fetches(context, entry).filter(|it| it.at >= since && is_by(it, owner));
    own.filter(|it| it.is_repeat).count() >= MIN_FETCHES - 1
}

/// These members each fetched the record, and then exited without a commit past it.
pub(super) struct Exits {
    /// Each member is known by its place among the group's past members.
    pub members: BTreeSet<usize>,
    pub since: Timestamp,
    fetch_count: usize,
}

impl Exits {
    /// A member that overran its poll interval does not count, since its batch may just be too big.
    pub fn of(context: &Context<'_>, entry: Entry<'_>) -> Option<Self> {
        let crashed_in = |start: &ReadStart| {
            context.vanished.iter().position(|it| {
                (it.first_heard..=it.at).contains(&start.at)
                    && it.client_id == start.client_id
                    && it.peer.ip().to_canonical() == start.host
            })
        };
        let left_in = |start: &ReadStart| {
            let place = context.past.departures.iter().position(|it| {
                matches!(it.kind, CauseKind::Left | CauseKind::Restarted)
                    && (it.joined..=it.at).contains(&start.at)
                    && is_by(start, &it.member)
                    && !churn::CONSOLE_CLIENTS.contains(&&*it.member.client_id)
            });
            Some(context.vanished.len() + place?)
        };
        let first_fetches: Vec<_> = fetches(context, entry).filter(|it| !it.is_repeat).collect();
        let exits =
            first_fetches.iter().filter_map(|it| Some((crashed_in(it).or(left_in(it))?, it.at)));
        let (members, times): (_, Vec<_>) = exits.unzip();
        let since = *times.first()?;
        let is_current = |start: &ReadStart| {
            context.report.view.members.iter().any(|it| is_by(start, &it.identity))
        };
        let is_retrying =
            first_fetches.last().is_some_and(|it| is_current(it) && Some(&it.at) > times.last());
        let mut exits = Self { members, since, fetch_count: 0 };
        exits.fetch_count = exits.members.len() + usize::from(is_retrying);
        Some(exits)
    }

    pub fn are_many(&self) -> bool {
        self.fetch_count >= MIN_FETCHES
    }
}
