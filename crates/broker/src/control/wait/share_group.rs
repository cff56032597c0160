//! What it means for a share group to be stable, and to have caught up.

use clattering_coordinator::{InFlightRange, InFlightState, NamedPartition};
use clattering_protocol::{Count, Quoted};
use clattering_records::Offset;

use super::{Goal, MAX_NAMED, membership, silent_leader};
use crate::control::{Control, GroupReport, PartitionReport, ShareReport};
use crate::services::peers::Source;
use crate::services::peers::queries::{Aborted, FirstRecord, Read};

impl Control {
    /// Says why a share group has not reached the goal, or returns `None` if it has.
    pub(super) async fn unmet_share_reason(
        &self,
        report: &GroupReport,
        share: &ShareReport,
        goal: Goal,
    ) -> Option<String> {
        let obstacle = match goal {
            Goal::Stable(count) if count != report.view.members.len() || !report.is_settled() => {
                return Some(membership(report));
            }
            Goal::Stable(0) => None,
            _ if !share.is_state_known => Some(Goal::NO_SHARE_STATE.into()),
            Goal::Stable(_) => unstarted(report),
            Goal::CaughtUp => match unstarted(report) {
                None => self.unfinished(report, share).await,
                obstacle => obstacle,
            },
        };
        Some(format!("{}; {}", membership(report), obstacle?))
    }

    async fn unfinished(&self, report: &GroupReport, share: &ShareReport) -> Option<String> {
        if report.partitions.values().all(|it| it.share.is_none()) {
            return Some("it has no start offset yet".into());
        }
        let mut behind = Vec::new();
        for (key @ (topic, index), partition) in &report.partitions {
            let view = partition.share.as_ref();
            let what = match (view, view.and_then(|it| it.in_flight.first())) {
                _ if partition.log.is_none() => return Some(silent_leader(topic, *index)),
                (_, Some(first)) => Some(in_flight(partition, first, share)),
                // A first delivery is not stored, so after a restart such records are in no range.
                (Some(view), None) if partition.in_flight_count() > Some(0) => {
                    Some(format!("records to deliver from offset {}", view.start_offset))
                }
                _ => self.undelivered(key, partition, share).await,
            };
            let paused = if partition.is_paused { " is paused, and" } else { "" };
            behind.extend(what.map(|what| format!("{topic}-{index}{paused} has {what}")));
            if behind.len() == MAX_NAMED {
                break;
            }
        }
        (!behind.is_empty()).then(|| behind.join("; "))
    }

    /// Describes the records that no worker has been given yet. Transaction markers do not count.
    async fn undelivered(
        &self,
        (topic, index): &NamedPartition,
        partition: &PartitionReport,
        share: &ShareReport,
    ) -> Option<String> {
        let (log, end) = (partition.log?, partition.end()?);
        let Some(view) = &partition.share else {
            let ends = || format!("no start offset, and ends at {end}");
            return (log.log_start < end).then(ends);
        };
        let next = Offset(view.end_offset.max(view.start_offset));
        if next >= end {
            return None;
        }
        // A replica proves nothing while it lacks records, or has an open transaction.
        let aborted = if share.settings.read_committed { Aborted::Skip } else { Aborted::Include };
        let first = FirstRecord(Read::new(next, end, aborted));
        let first = self.query(Source::AnyReplica, (topic, *index), first);
        let has_record = log.last_stable < end || !matches!(first.await, Ok(None));
        let is_open = log.last_stable < log.high_watermark;
        let open = if is_open { " in an open transaction" } else { "" };
        has_record
            .then(|| format!("records to deliver from offset {next}, and ends at {end}{open}"))
    }
}

fn unstarted(report: &GroupReport) -> Option<String> {
    let names = report.unstarted().take(MAX_NAMED).map(|(topic, index)| format!("{topic}-{index}"));
    let names = Vec::from_iter(names).join(", ");
    (!names.is_empty()).then(|| format!("no member has fetched from {names} yet"))
}

fn in_flight(partition: &PartitionReport, first: &InFlightRange, share: &ShareReport) -> String {
    let state = match (first.state, &first.holder) {
        (InFlightState::Acquired, Some(holder)) => format!("is held by member {}", Quoted(holder)),
        (InFlightState::Archiving, _) => "waits for its dead letter to be written".into(),
        _ => "waits to be delivered again".into(),
    };
    format!(
        "{} in flight, of which offset {} {state} (delivery {} of {})",
        Count(partition.in_flight_count().unwrap_or_default(), "record"),
        first.first_offset,
        first.delivery_count,
        share.settings.delivery_count_limit
    )
}
