//! Fills in what reports say about the partitions' logs, for the partitions that other nodes hold
//! and for what costs a read of the disk. What no replica answers stays unknown.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Instant;

use clattering_coordinator::NamedPartition;
use clattering_metadata::{Operation, Resource};
use clattering_records::{Offset, Timestamp};
use indexmap::{IndexMap, IndexSet};

use super::{Backlog, Control, PartitionReport, TopicReport};
use crate::services::peers::queries::{Aborted, FirstRecord, FoundRecord, Query, Read, State};
use crate::services::peers::{PartitionKey, Source};

type Entry<'a> = (&'a NamedPartition, &'a mut PartitionReport);
/// This has the backlog behind each position that has been read, since many groups may stand at one.
pub(super) type KnownBacklogs = HashMap<(NamedPartition, Offset), Backlog>;

impl Control {
    /// Completes reports on topics with the logs that only other nodes hold.
    pub async fn read_remote_logs(&self, topics: &mut [TopicReport]) {
        let (mut missing, mut queries) = (Vec::new(), Vec::new());
        for TopicReport { metadata, partitions } in topics {
            for (index, report) in (0..).zip(partitions).filter(|(_, it)| it.log.is_none()) {
                queries.push(((metadata.id, index), State::default()));
                missing.push(report);
            }
        }
        let states = self.services.peers.states(Source::AnyReplica, &queries).await;
        missing.into_iter().zip(states).for_each(|(report, state)| report.log = state.ok());
    }

    /// Does the same for the partitions of groups.
    pub(super) async fn read_group_logs(&self, source: Source, partitions: Vec<Entry<'_>>) {
        let (mut missing, mut queries) = (Vec::new(), IndexSet::new());
        for (name, report) in partitions {
            if let Some(key) = report.log.is_none().then(|| self.key_of(name)).flatten() {
                let position = Some(report.position().0);
                missing.push((queries.insert_full((key, State { position })).0, report));
            }
        }
        let states = self.services.peers.states(source, &Vec::from_iter(queries)).await;
        for (place, report) in missing {
            if let Ok(state) = &states[place] {
                (report.log, report.readable_for) = (Some(state.view), state.readable_for);
            }
        }
    }

    /// Reads the first unread record of each partition, the most behind first. This node reads its
    /// own replicas until `deadline`, and blocks meanwhile.
    pub async fn date_backlog(&self, partitions: Vec<Entry<'_>>, deadline: Instant) {
        self.date_backlog_with(&mut KnownBacklogs::new(), partitions, deadline).await;
    }

    /// Works like [`date_backlog`](Self::date_backlog), but reads nothing that is `known` already.
    pub(super) async fn date_backlog_with(
        &self,
        known: &mut KnownBacklogs,
        mut partitions: Vec<Entry<'_>>,
        deadline: Instant,
    ) {
        let (peers, mut remote, mut queries) = (&self.services.peers, Vec::new(), IndexMap::new());
        partitions.sort_by_key(|(_, it)| Reverse(it.lag()));
        for (name, report) in partitions {
            let (Some(log), from) = (report.log, report.position()) else { continue };
            if from >= log.last_stable {
                report.backlog = Backlog::None;
            } else if let Some(backlog) = known.get(&(name.clone(), from)) {
                report.backlog = *backlog;
            } else if self.may(Operation::Read, Resource::Topic(&name.0))
                && let Some(key) = self.key_of(name)
            {
                let query = FirstRecord(Read::new(from, log.last_stable, Aborted::Skip));
                match peers.own_replica(key) {
                    Some(_) if Instant::now() >= deadline => {}
                    Some(own) => {
                        report.backlog = self.backlog(query.run(&own).ok());
                        known.insert((name.clone(), from), report.backlog);
                    }
                    None => remote.push((queries.insert_full((key, from), (key, query)).0, report)),
                }
            }
        }
        if !queries.is_empty() {
            let queries = Vec::from_iter(queries.into_values());
            let answers = peers.ask_others(Source::AnyReplica, &queries).await;
            for (place, report) in remote {
                report.backlog = self.backlog(answers[place].as_ref().ok().copied());
            }
        }
    }

    fn backlog(&self, answer: Option<Option<FoundRecord>>) -> Backlog {
        match answer {
            Some(None) => Backlog::None,
            Some(Some(first)) if first.timestamp >= 0 => {
                Backlog::Waiting(self.wall_time() - Timestamp(first.timestamp))
            }
            _ => Backlog::Unknown,
        }
    }

    /// Returns `None` if the topic does not exist, or if the viewer may not describe it.
    pub(super) fn key_of(&self, (topic, index): &NamedPartition) -> Option<PartitionKey> {
        Some((self.hosted(topic).ok()?.metadata.id, *index))
    }
}
