//! The finding about a group that lags because a quota slows its members down.

use clattering_broker::{GroupReport, PartitionReport, ThrottledFetcher};
use clattering_protocol::Quoted;

use super::Finding;
use super::context::position;
use crate::words;

/// `fetchers` are the consumers that any node has throttled lately.
pub(super) fn lagging(report: &GroupReport, fetchers: &[ThrottledFetcher]) -> Vec<Finding> {
    let findings = report.view.members.iter().filter_map(|member| {
        let identity = &member.identity;
        let fetcher = fetchers.iter().find(|it| {
            it.client_id == *identity.client_id
                && it.address.to_string() == identity.client_host.trim_start_matches('/')
        })?;
        let owned = member.partitions.iter().filter_map(|it| report.partitions.get(it));
        // A member that is slowed down may not have got to its first commit.
        let unread = |it: &PartitionReport| Some(it.end()?.0 - position(it).0);
        let lags = owned.filter(|it| !it.is_paused).filter_map(|it| it.lag().or(unread(it)));
        let lag = lags.fold(0, i64::saturating_add);
        let ThrottledFetcher { kind, user_and_quota, throttle_time, .. } = fetcher;
        let excess = match user_and_quota {
            Some((user, quota)) => {
                format!("As user {}, it is over a {kind} of {quota}", Quoted(user))
            }
            None => format!("It is over its {kind}"),
        };
        (lag > 0).then(|| Finding {
            kind: "throttled",
            summary: format!("A quota slows down {identity}."),
            evidence: format!(
                "Its partitions have a lag of {lag}. {excess}, and was last told to wait for {}.",
                words::duration(*throttle_time)
            ),
            remedy: "Find the quota with `clattering quotas list`, and raise it with `clattering \
                     quotas set`. More members help only if they do not share that quota."
                .into(),
            action: None,
        })
    });
    findings.collect()
}
