//! Puts blows, events and causes into plain words.

use clattering_protocol::{Count, Quoted};

use super::causes::{Cause, Finding};
use super::evidence::{CopyId, Event, EventKind, Evidence, Phase, Record, covers};
use super::plan::BlowKind;
use super::workload::id;

pub struct Story {
    /// This is the cause's name, for programs.
    pub name: &'static str,
    pub title: String,
    pub lines: Vec<String>,
    pub cure: &'static str,
}

pub fn tell(finding: &Finding<'_>, evidence: &Evidence, topic: &str) -> Story {
    let (name, flaw, cure) = wording(finding.cause);
    let record = &evidence.records[finding.records[0]];
    let (id, partition) = (id(finding.records[0]), format!("{topic}-{}", record.partition));
    let (verb, fate) = match finding.is_loss {
        true => ("lost", "was never processed".to_owned()),
        false => ("repeated", format!("was processed {} times", record.times_processed)),
    };
    let opening = format!("Record {id}, at offset {} of {partition}, {fate}.", record.offset);
    let steps = finding.events.iter().map(|event| {
        let words = describe(event, &partition, record, finding.is_loss, evidence.is_share_group);
        format!("At {:.1} s, {words}.", event.at.as_secs_f64())
    });
    let title = format!("{} {verb}: {flaw}", Count(finding.records.len(), "record"));
    Story { name, title, lines: [opening].into_iter().chain(steps).collect(), cure }
}

fn describe(
    event: &Event,
    partition: &str,
    record: &Record,
    is_loss: bool,
    is_share_group: bool,
) -> String {
    let (copy, index, offset) = (event.copy, record.partition, record.offset);
    match &event.kind {
        EventKind::Reading(reading) => {
            let (member, generation) = (Quoted(&reading.member_id), reading.generation);
            let remark = match reading.committed {
                None => ", since the group had no offset there".to_owned(),
                Some(at) if at < reading.offset => {
                    format!(", although the group's offset was {at}")
                }
                Some(_) => String::new(),
            };
            format!(
                "a rebalance (generation {generation}) gave {partition} to copy {copy}, member {member}, \
                 which started at offset {}{remark}",
                reading.offset
            )
        }
        EventKind::Commit(commit) => {
            let to = commit.passed.get(&index).map_or(0, |passed| passed.end);
            let phase = match commit.phase {
                Phase::Consuming => "",
                Phase::Revoking => " as it gave up partitions",
                Phase::ShuttingDown => " as it shut down",
            };
            let remark = match (to > offset, is_loss) {
                (true, true) => ", which is past the unprocessed record",
                (true, false) => ", which is past the record",
                (false, _) => ", which does not cover the record",
            };
            format!("copy {copy} committed offset {to}{phase}{remark}")
        }
        EventKind::Acquisition(_) => format!("copy {copy} acquired the record"),
        EventKind::Acknowledgement(it) => {
            let verb = if covers(&it.rejected, index, offset) { "rejected" } else { "accepted" };
            let phase = if it.is_leaving { " as it shut down" } else { "" };
            format!("copy {copy} {verb} the record{phase}")
        }
        EventKind::Blow(kind) => describe_blow(*kind, copy, is_share_group),
        EventKind::OutputUnsent => format!("copy {copy} still had output on its way"),
        EventKind::Ended => format!("copy {copy} exited"),
    }
}

pub fn describe_blow(kind: BlowKind, copy: CopyId, is_share_group: bool) -> String {
    let (a, commit) = if is_share_group { ("an", "acknowledgement") } else { ("a", "commit") };
    match kind {
        BlowKind::Join => "the drill started one more copy".to_owned(),
        BlowKind::Leave => format!("copy {copy} got SIGTERM between a fetch and its {commit}"),
        BlowKind::KillAfterCommit => format!("copy {copy} was killed just after {a} {commit}"),
        BlowKind::KillBeforeCommit => {
            format!("copy {copy} was killed just before its {commit} took effect")
        }
        BlowKind::KillInRevocation => format!("copy {copy} was killed while it gave up partitions"),
        BlowKind::Freeze => {
            format!("copy {copy} froze between a fetch and its {commit}, and lost its session")
        }
        BlowKind::FailCommit => {
            format!("copy {copy} was removed from the group, so its {commit} failed")
        }
        BlowKind::DropCommitReply => {
            format!("{a} {commit} of copy {copy} took effect, but got no reply")
        }
        BlowKind::AddPartitions => {
            "the input topic got more partitions, with records in them".to_owned()
        }
        BlowKind::RestartBroker => format!("the broker restarted between a fetch and its {commit}"),
    }
}

/// Returns a cause's name, the flaw, and the usual cure.
fn wording(cause: Cause) -> (&'static str, &'static str, &'static str) {
    match cause {
        Cause::SeekOnAssignment => (
            "seek-on-assignment",
            "the application skips ahead when it gets a partition",
            "Do not seek to the end on assignment. Let the consumer start at the group's committed offset.",
        ),
        Cause::OffsetResetLatest => (
            "offset-reset-latest",
            "the application starts a new partition at its end",
            "Set auto.offset.reset=earliest. With the default, latest, a consumer skips what is written \
             to a new partition before the consumer notices it.",
        ),
        Cause::OutputNotFlushed => (
            "output-not-flushed",
            "the application commits while its output is still on its way",
            "Flush the producer, and check that every send has succeeded, before you commit.",
        ),
        Cause::OffsetsOutsideTransaction => (
            "offsets-outside-transaction",
            "the application commits its offsets outside its transaction",
            "Turn auto-commit off, and send the offsets to the transaction (sendOffsetsToTransaction), \
             so that they commit together with the output.",
        ),
        Cause::CommitOnRevocation => (
            "commit-on-revocation",
            "the application commits unprocessed records when it gives up partitions",
            "On revocation, finish the records that you hold first, or commit only the offsets that you \
             have processed. Auto-commit, and a commit without offsets, cover all that poll has returned.",
        ),
        Cause::CommitOnShutdown => (
            "commit-on-shutdown",
            "the application commits unprocessed records when it shuts down",
            "Finish the records that you hold before you commit or close the consumer, or commit only \
             the offsets that you have processed. With auto-commit, closing commits too.",
        ),
        Cause::CommitAheadOfWorkers => (
            "commit-ahead-of-workers",
            "the application commits records that still wait in a queue or in another thread",
            "Turn auto-commit off, and commit an offset only once all records before it are processed \
             and their output is flushed.",
        ),
        Cause::CommitBeforeProcessing => (
            "commit-before-processing",
            "the application commits records before it processes them",
            "Commit after the records are processed and their output is flushed, not before.",
        ),
        Cause::RecordDropped => (
            "record-dropped",
            "the application commits past records that it has dropped",
            "After an error or an aborted transaction, retry the records or seek back to the committed \
             offset. If the application filters records out, give the drill a --template that passes.",
        ),
        Cause::OutputNotTransactional => (
            "output-not-transactional",
            "the application's output and its commit are separate steps",
            "Write the output and the offsets in one transaction, and name its topic with --output. Or \
             make the processing idempotent, and expect at-least-once.",
        ),
        Cause::RepeatedInTransactions => (
            "repeated-in-transactions",
            "the application repeats records although it uses transactions",
            "Send the offset after the last record, with the group metadata as of its poll, and \
             read with isolation.level=read_committed. Name the output topic with --output, because a \
             transaction cannot take back what was printed.",
        ),
        Cause::AcceptBeforeProcessing => (
            "accept-before-processing",
            "the application accepts records before it has processed them",
            "Accept a record only once it is processed and its output is flushed. With implicit \
             acknowledgement, each poll and each commit accepts all the records of the last poll.",
        ),
        Cause::AcceptOnShutdown => (
            "accept-on-shutdown",
            "the application accepts unprocessed records when it shuts down",
            "Finish the records that you hold before the last commit, or release them.",
        ),
        Cause::AcceptedButDropped => (
            "accepted-but-dropped",
            "the application accepts records that it has dropped",
            "After an error, release the record. If the application filters records out, give the drill \
             a --template that passes.",
        ),
        Cause::RecordRejected => (
            "record-rejected",
            "the application rejects records",
            "Reject only a record that can never be processed, and release any other. If the application \
             checks its records, give the drill a --template that passes.",
        ),
        Cause::NeverAcknowledged => (
            "never-acknowledged",
            "the group gave records up, after the application had neither accepted nor rejected them",
            "Each release, and each lock that ends, counts towards the delivery limit. Process and accept \
             a record within that many deliveries.",
        ),
        Cause::Redelivery => (
            "redelivery",
            "a share group delivers a record again until it is acknowledged",
            "An acknowledgement cannot be part of a transaction. Make the processing idempotent, and \
             expect at-least-once.",
        ),
    }
}
