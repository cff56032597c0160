//! A member that gets back a partition without a commit starts again by `auto.offset.reset`. With
//! `latest`, it would miss all that has arrived meanwhile. So an action commits for the member.
//!
//! It commits the offset at which the member began, and not the one that the member has reached,
//! because the member may not have processed what it has read. It does so before the rebalance, so
//! the commit is there even if the action is interrupted. The member's own commit replaces it.

use std::net::IpAddr;
use std::time::Duration;

use clattering_coordinator::{NamedPartition, PartitionChange, Scope};
use clattering_records::{Offset, TopicId};
use futures_util::future::join_all;

use super::ActionError;
use crate::control::Control;
use crate::services::peers::messages::{Reader, ReaderStart};
use crate::services::peers::queries::State;
use crate::services::peers::{PeerRequest, Source};

/// This allows for the time that a question takes to reach another node.
const SLACK: Duration = Duration::from_secs(1);

impl Control {
    /// Commits every start that is known. It covers the whole group, because an eager member gives
    /// up all of its partitions in any rebalance.
    pub(super) async fn commit_known_starts(&self, group: &str) -> Result<(), ActionError> {
        let mut partitions = self.inspect_group(group, |it| it.partitions(&Scope::default()))?;
        partitions.retain(lacks_commit);
        self.assume_starts(group, &mut partitions).await;
        self.inspect_group(group, |it| Ok(it.commit_starts(&partitions))).map(drop)
    }

    /// Leaves none of `partitions` that had an owner without a commit. Where the start is unknown,
    /// it commits the partition's first offset, and returns those partitions.
    pub(super) async fn commit_other_starts(
        &self,
        group: &str,
        mut partitions: Vec<PartitionChange>,
    ) -> Result<Vec<NamedPartition>, ActionError> {
        partitions.retain(lacks_commit);
        self.assume_starts(group, &mut partitions).await;
        let mut unknown = partitions.clone();
        unknown.retain(|it| it.old_offset.is_none() && self.hosted(&it.topic).is_ok());
        let firsts = self.log_starts(unknown.iter().collect()).await;
        unknown.iter_mut().zip(firsts).for_each(|(it, first)| it.old_offset = Some(first));
        self.inspect_group(group, |it| {
            it.commit_starts(&partitions);
            Ok(it.commit_starts(&unknown))
        })
    }

    /// Gives each partition that lacks a commit its owner's start as `old_offset`, if that is known.
    pub(super) async fn assume_starts(&self, group: &str, partitions: &mut [PartitionChange]) {
        let lacking = partitions.iter_mut().filter(|it| lacks_commit(it));
        let (lacking, readers): (Vec<_>, Vec<_>) =
            lacking.filter_map(|it| self.reader(it).map(|reader| (it, reader))).unzip();
        if readers.is_empty() {
            return;
        }
        // Any node may have led the partition when the member began.
        let (peers, span) = (&self.services.peers, self.time_with_members(group));
        let ask = |node| {
            let request = PeerRequest::Starts { readers: readers.clone(), span };
            peers.ask::<Vec<ReaderStart>>(node, request)
        };
        let answers = join_all(peers.live().into_iter().map(ask)).await;
        let mut answers: Vec<_> = answers.into_iter().flatten().collect();
        answers.push(self.services.groups.starts_of(&readers, span));
        let firsts = self.log_starts(lacking.iter().map(|it| &**it).collect()).await;
        for (place, change) in lacking.into_iter().enumerate() {
            let seen = || answers.iter().filter_map(|it| it.get(place));
            // A fetch alone proves nothing, since a member reads on after a reconnection.
            let Some(listed) = seen().filter_map(|it| it.listed).min() else { continue };
            let start = Offset(seen().filter_map(|it| it.fetched).fold(listed, i64::min));
            change.old_offset = Some(start.max(firsts[place]));
        }
    }

    fn reader(&self, change: &PartitionChange) -> Option<Reader> {
        let owner = change.owner.as_ref()?;
        let host: IpAddr = owner.client_host.trim_start_matches('/').parse().ok()?;
        Some(Reader {
            topic: self.hosted(&change.topic).ok()?.metadata.id.0.as_u128(),
            index: change.partition,
            client_id: owner.client_id.to_string(),
            host: host.to_canonical(),
        })
    }

    /// Returns the first offset of each partition, or 0 if no replica answers. A commit of 0 misses no
    /// record, and if the partition starts later, the member does what it would do without a commit.
    async fn log_starts(&self, partitions: Vec<&PartitionChange>) -> Vec<Offset> {
        let query = |it: &PartitionChange| {
            let topic = self.hosted(&it.topic).map_or(TopicId::NONE, |it| it.metadata.id);
            ((topic, it.partition), State::default())
        };
        let queries = Vec::from_iter(partitions.into_iter().map(query));
        let states = self.services.peers.states(Source::AnyReplica, &queries).await;
        states.into_iter().map(|it| it.map_or(Offset(0), |it| it.view.log_start)).collect()
    }

    /// Returns for how long the group has had members, if this node saw the first one join.
    fn time_with_members(&self, group: &str) -> Option<Duration> {
        let past = self.group_history(group);
        let mut rebalances = past.rebalances.iter().chain(&past.under_way);
        let since = past.non_empty_since.filter(|at| rebalances.any(|it| it.began == *at))?;
        Some(self.services.env.clock.monotonic() - since + SLACK)
    }
}

fn lacks_commit(change: &PartitionChange) -> bool {
    change.owner.is_some() && change.old_offset.is_none()
}
