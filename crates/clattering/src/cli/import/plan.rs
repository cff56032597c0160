//! Decides which offsets of each partition to copy.
//!
//! A copy ends only where no transaction is open. The destination has no coordinator that could end
//! one, and a marker of our own would take an offset that the source gives to another record.

use std::collections::BTreeSet;

use anyhow::Context;
use clattering_client::{Client, Offsets, Partition, Position};
use clattering_records::{Batch, Offset, ProducerId, Timestamp, TopicId};

use super::copy::SourceReader;
use super::topics::{ChosenTopic, SCHEMAS};
use super::{Clients, DESTINATION, SOURCE, compare};
use crate::cli::output::warn;

#[derive(Clone)]
pub struct Plan {
    pub partition: Partition,
    pub source_topic: TopicId,
    /// The destination's log starts here after the import.
    pub start: Offset,
    /// The user has asked for the records from here on.
    pub wanted_start: Offset,
    /// The destination's log ends here before the import.
    pub end: Offset,
    /// The destination's log ends here after the import.
    pub target: Offset,
    pub source_start: Offset,
    pub source_end: Offset,
}

impl Plan {
    pub fn name(&self) -> String {
        format!("{}-{}", self.partition.0, self.partition.1)
    }

    pub fn new_offsets(&self) -> i64 {
        (self.target.0 - self.end.max(self.start).0).max(0)
    }

    /// Returns how many offsets must wait for the end of a transaction.
    pub fn held_back(&self) -> i64 {
        self.source_end.0 - self.target.0
    }

    /// This is told before the copy, because no later run can see it. `earlier_target` is that of the
    /// previous run.
    pub fn warn_of_deleted_records(&self, earlier_target: Option<&Offset>) {
        let (name, Self { end, source_start, .. }) = (self.name(), self);
        if (end.0 > 0 || earlier_target == Some(end)) && end < source_start {
            warn(format!(
                "the source has deleted the records of {name} from offset {end} to {source_start} \
                 before they were copied"
            ));
        }
    }

    pub fn warn_of_omissions(&self) {
        let (name, Self { start, target, source_start, .. }) = (self.name(), self);
        if self.held_back() > 0 {
            warn(format!(
                "{name} is copied only up to offset {target}, because a transaction is open from \
                 there on; import again once it has ended"
            ));
        }
        if *start > self.wanted_start {
            warn(format!(
                "{name} starts at offset {start} in the destination and at {source_start} in the \
                 source, because of retention, a deletion or an earlier --from-time"
            ));
        }
    }
}

pub fn offset_in(offsets: &Offsets, partition: &Partition) -> anyhow::Result<Offset> {
    let found = offsets.get(partition).copied();
    found.with_context(|| format!("the broker gave no offset for {}-{}", partition.0, partition.1))
}

/// Fails if the destination has records that are not the source's.
pub fn make(
    clients: &mut Clients,
    topics: &[ChosenTopic],
    from_time: Option<Timestamp>,
) -> anyhow::Result<Vec<Plan>> {
    let Clients { source, destination } = clients;
    let all = Vec::from_iter(topics.iter().flat_map(|it| it.source.all_partitions()));
    let existing =
        topics.iter().flat_map(|it| it.source.all_partitions().take(it.existing_partitions));
    let existing = Vec::from_iter(existing);
    let starts = destination.offsets(&existing, Position::Earliest).context(DESTINATION)?;
    let ends = destination.offsets(&existing, Position::Latest).context(DESTINATION)?;
    let open = destination.open_transactions(&existing).context(DESTINATION)?;

    let source_starts = source.offsets(&all, Position::Earliest).context(SOURCE)?;
    let since = from_time.map(|time| source.offsets(&all, Position::Time(time)));
    let since = since.transpose().context(SOURCE)?.unwrap_or_default();
    // The ends are read last. One that equals the last stable offset then has no open transaction.
    let stable = source.end_offsets(&all, None, true).context(SOURCE)?;
    let source_ends = source.offsets(&all, Position::Latest).context(SOURCE)?;

    let mut plans = Vec::new();
    for ChosenTopic { source: topic, .. } in topics {
        for partition in topic.all_partitions() {
            let [start, end] =
                [&starts, &ends].map(|it| it.get(&partition).copied().unwrap_or(Offset(0)));
            let source_start = offset_in(&source_starts, &partition)?;
            let source_end = offset_in(&source_ends, &partition)?.max(source_start);
            let since = since.get(&partition).filter(|_| topic.name != SCHEMAS);
            let wanted_start =
                since.map_or(source_start, |it| source_start.max(*it)).min(source_end);
            // A later time neither deletes what an earlier run has copied, nor leaves a gap after it.
            let start = if end == Offset(0) { wanted_start } else { start.max(source_start) };
            plans.push(Plan {
                partition,
                source_topic: topic.id,
                start,
                wanted_start,
                end,
                target: source_end,
                source_start,
                source_end,
            });
        }
    }
    compare::check_destination(clients, &plans)?;
    for plan in &mut plans {
        let stable = offset_in(&stable, &plan.partition)?;
        if stable < plan.source_end {
            let open = open.iter().filter(|it| it.partition == plan.partition);
            let open = open.map(|it| it.producer_id).collect();
            plan.target =
                last_end_without_transaction(&mut clients.source, plan, open).context(SOURCE)?;
        }
    }
    Ok(plans)
}

/// Reads the new batches, and returns the last offset at which none of their transactions is open.
/// The producers in `open` have a transaction open where the destination ends.
fn last_end_without_transaction(
    source: &mut Client,
    plan: &Plan,
    mut open: BTreeSet<ProducerId>,
) -> anyhow::Result<Offset> {
    // The start may lie within a batch, and so is no place at which a copy can end.
    let (mut found, from) = (plan.end, plan.end.max(plan.start));
    let mut reader = SourceReader::new([(plan.partition.clone(), from..plan.source_end)]);
    while let Some(reads) = reader.next(source)? {
        for batch in reads.into_iter().flat_map(|it| it.batches) {
            if let Some(producer) = batch.header.producer() {
                if batch.header.is_control() {
                    if Batch::parse(&batch.bytes)?.marker().is_some() {
                        open.remove(&producer.id);
                    }
                } else if batch.header.is_transactional() {
                    open.insert(producer.id);
                }
            }
            if open.is_empty() {
                found = batch.header.next_offset().min(plan.source_end);
            }
        }
    }
    Ok(found)
}
