//! Tells whether the destination's records are the source's.
//!
//! An import writes only at the end that it expects, and checks the last batch before it goes on. So
//! if anybody else has written to a partition, the last batch is theirs. The source may have deleted
//! or compacted that batch since. Then the commits of [`GROUP`] decide, which say from which topic an
//! import was to fill the partition, and how far.

use std::thread;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use clattering_client::{Client, Commit, Commits, Offsets, Partition, Position, offsets_of};
use clattering_protocol::ErrorCode;
use clattering_records::{Batch, Offset, Record};

use super::copy::{MAX_STALL, RETRY_PAUSE, SourceReader};
use super::plan::{Plan, offset_in};
use super::topics::SCHEMAS;
use super::{Clients, DESTINATION, SOURCE};

pub const GROUP: &str = "clattering-import";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Same,
    Different,
    /// One side no longer has the records.
    Unknown,
}

fn recorded(destination: &mut Client) -> anyhow::Result<Commits> {
    match destination.commits(GROUP, false) {
        Err(failure) if failure.is(ErrorCode::GroupIdNotFound) => Ok(Commits::new()),
        outcome => Ok(outcome?),
    }
}

pub fn recorded_targets(destination: &mut Client) -> anyhow::Result<Offsets> {
    Ok(offsets_of(&recorded(destination)?))
}

pub fn record_targets(destination: &mut Client, plans: &[Plan]) -> anyhow::Result<()> {
    let commit =
        |plan: &Plan| Commit { offset: plan.target, metadata: plan.source_topic.to_string() };
    for plans in plans.chunks(1000) {
        let commits = plans.iter().map(|plan| (plan.partition.clone(), commit(plan)));
        destination.set_commits(GROUP, &commits.collect())?;
    }
    Ok(())
}

/// Fails unless each partition of the destination is empty, or ends in records of the source.
pub fn check_destination(clients: &mut Clients, plans: &[Plan]) -> anyhow::Result<()> {
    let written = Vec::from_iter(plans.iter().filter(|it| it.end > Offset(0)));
    if written.is_empty() {
        return Ok(());
    }
    let recorded = recorded(&mut clients.destination).context(DESTINATION)?;
    for plan in written {
        let is_recorded = recorded.get(&plan.partition).is_some_and(|it| {
            plan.end <= it.offset && it.metadata == plan.source_topic.to_string()
        });
        let is_copy = plan.end <= plan.source_end
            && match last_batches(clients, &plan.partition, plan.end)? {
                Comparison::Same => true,
                Comparison::Different => false,
                Comparison::Unknown => is_recorded,
            };
        if !is_copy {
            return Err(other_records(plan));
        }
    }
    Ok(())
}

pub fn other_records(plan: &Plan) -> anyhow::Error {
    let advice = match plan.partition.0.as_str() {
        SCHEMAS => "merge the schemas with --from-schema-registry, or give --no-schemas",
        _ => "delete the topic there, or choose other topics with --topic",
    };
    anyhow::anyhow!(
        "{} has records in the destination that the source does not have; {advice}",
        plan.name()
    )
}

/// Fails unless each partition ends where and as it should. It also notes where each one starts now.
pub fn check_result(clients: &mut Clients, plans: &mut [Plan]) -> anyhow::Result<()> {
    let all = Vec::from_iter(plans.iter().map(|it| it.partition.clone()));
    let starts = clients.destination.offsets(&all, Position::Earliest).context(DESTINATION)?;
    let ends = clients.destination.offsets(&all, Position::Latest).context(DESTINATION)?;
    if let Some(open) = clients.destination.open_transactions(&all).context(DESTINATION)?.first() {
        let ((topic, index), offset) = (&open.partition, open.start_offset);
        bail!(
            "{topic}-{index} has a transaction open from offset {offset}; import again once the \
             source has ended it, or delete the topic first if the source has deleted its marker"
        );
    }
    for plan in plans {
        let (end, name) = (offset_in(&ends, &plan.partition)?, plan.name());
        ensure!(end == plan.target, "{name} ends at offset {end}, and not at {}", plan.target);
        if end > plan.end && last_batches(clients, &plan.partition, end)? == Comparison::Different {
            return Err(other_records(plan));
        }
        plan.start = offset_in(&starts, &plan.partition)?;
    }
    Ok(())
}

/// Compares the batches that hold the offset before `end`. If that tells nothing, the newest records that
/// the source still has before `end` may show a difference.
pub fn last_batches(
    clients: &mut Clients,
    partition: &Partition,
    end: Offset,
) -> anyhow::Result<Comparison> {
    let comparison = batches_before(clients, partition, end)?;
    if comparison == Comparison::Unknown
        && let Some(earlier) =
            end_of_records(&mut clients.source, partition, end).context(SOURCE)?
        && earlier < end
        && batches_before(clients, partition, earlier)? == Comparison::Different
    {
        return Ok(Comparison::Different);
    }
    Ok(comparison)
}

/// Returns the end of the last batch that begins before `end` and has records. It reads backwards, in
/// growing steps.
fn end_of_records(
    source: &mut Client,
    partition: &Partition,
    mut end: Offset,
) -> anyhow::Result<Option<Offset>> {
    let starts = source.offsets(std::slice::from_ref(partition), Position::Earliest)?;
    let (start, mut step, mut found) = (offset_in(&starts, partition)?, 1_i64, None);
    while found.is_none() && end > start {
        let from = Offset(end.0.saturating_sub(step)).max(start);
        let mut reader = SourceReader::new([(partition.clone(), from..end)]);
        while let Some(reads) = reader.next(source)? {
            let mut batches = reads.iter().flat_map(|it| &it.batches);
            let last = batches.rfind(|it| it.header.record_count() > 0);
            found = last.map(|it| it.header.next_offset()).or(found);
        }
        (end, step) = (from, step.saturating_mul(4));
    }
    Ok(found)
}

fn batches_before(
    clients: &mut Clients,
    partition: &Partition,
    end: Offset,
) -> anyhow::Result<Comparison> {
    let ours = batch_before(&mut clients.destination, partition, end).context(DESTINATION)?;
    let theirs = batch_before(&mut clients.source, partition, end).context(SOURCE)?;
    let Some((ours, theirs)) = ours.zip(theirs) else { return Ok(Comparison::Unknown) };
    if ours.clone().placed(ours.base_offset(), theirs.leader_epoch()) == theirs {
        return Ok(Comparison::Same);
    }
    // Compaction may have rewritten either batch, but it keeps the offsets and the producer.
    let identity = |it: &Batch| (it.base_offset(), it.next_offset(), it.producer());
    if identity(&ours) != identity(&theirs) {
        return Ok(Comparison::Different);
    }
    let theirs: Vec<Record> = theirs.records().collect::<Result<_, _>>().context(SOURCE)?;
    let mut comparison = Comparison::Unknown;
    for record in ours.records() {
        let record = record.context(DESTINATION)?;
        match theirs.binary_search_by_key(&record.offset, |it| it.offset) {
            Ok(place) if theirs[place] == record => comparison = Comparison::Same,
            Ok(_) => return Ok(Comparison::Different),
            Err(_) => {}
        }
    }
    Ok(comparison)
}

/// Returns the batch that holds the offset before `end`, if there is one and it has records.
fn batch_before(
    client: &mut Client,
    partition: &Partition,
    end: Offset,
) -> anyhow::Result<Option<Batch>> {
    let (from, started) = ([(partition.clone(), end + -1)].into(), Instant::now());
    let first = loop {
        match client.fetch_batches(&from, 1)?.remove(partition).flatten() {
            // A broker answers with nothing while a quota holds the client back.
            Some(batches) if batches.is_empty() => {
                let (topic, index) = partition;
                ensure!(started.elapsed() < MAX_STALL, "it gives no batch of {topic}-{index}");
                thread::sleep(RETRY_PAUSE);
            }
            batches => break batches.and_then(|it| it.into_iter().next()),
        }
    };
    let first = first.filter(|it| it.header.base_offset() < end && it.header.record_count() > 0);
    Ok(first.map(|it| Batch::parse(&it.bytes)).transpose()?)
}
