//! `clattering consume --share`: the same lines, from a member of a share group.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::Context;
use clattering_client::{Acknowledgement, Error, Partition, ShareConsumer};
use clattering_records::Record;

use super::decoder::BadRecord;
use super::{ConsumeArgs, Layout, NO_PARTITION, flatten, print_all};
use crate::cli::{output, platform};

/// Java's share consumer takes as many records at a time.
const MAX_POLL_RECORDS: usize = 500;

pub fn run(args: &ConsumeArgs, layout: Layout, group: &str) -> anyhow::Result<()> {
    let (mut client, stop) = (args.server.connect()?, platform::stop_flag()?);
    client.stop = stop.clone();
    let mut consumer = ShareConsumer::new(client, args.topic.get(), group)?;
    if args.start.from_beginning {
        consumer.start_at_beginning()?;
    }
    let outcome = print_records(args, layout, &mut consumer, &stop);
    match outcome.as_ref().err().and_then(anyhow::Error::downcast_ref) {
        // The broker is out of reach, so a goodbye would only wait for it again.
        Some(Error::Connection { .. }) => outcome,
        Some(_) => outcome.and(consumer.close().map_err(Into::into)),
        None => consumer.close().context("the last records may come again").and(outcome),
    }
}

fn print_records(
    args: &ConsumeArgs,
    mut layout: Layout,
    consumer: &mut ShareConsumer,
    stop: &AtomicBool,
) -> anyhow::Result<()> {
    let (mut wanted, mut last_record) = (args.max_messages.unwrap_or(usize::MAX), Instant::now());
    while wanted > 0 && !stop.load(Ordering::Relaxed) {
        let polled = consumer.poll(wanted.min(MAX_POLL_RECORDS) as u16)?;
        consumer.warnings.drain(..).for_each(output::warn);
        let mut shown = flatten(&polled);
        shown.truncate(wanted);
        print_and_accept(&mut layout, consumer, &shown)?;
        wanted -= shown.len();
        if !shown.is_empty() {
            last_record = Instant::now();
        } else if args.has_timed_out(last_record) {
            if !consumer.has_partitions() {
                output::warn(NO_PARTITION.into());
            }
            break;
        }
    }
    Ok(())
}

/// A record that cannot be decoded is not accepted, and ends the command. The records after it are
/// printed first, because releasing them would use up their deliveries too.
fn print_and_accept(
    layout: &mut Layout,
    consumer: &mut ShareConsumer,
    mut records: &[(&Partition, &Record)],
) -> anyhow::Result<()> {
    let mut last_failure = None;
    loop {
        let (printed, outcome) = print_all(layout, records, || consumer.keep_alive());
        for (partition, record) in &records[..printed] {
            consumer.acknowledge(partition, record.offset, Acknowledgement::Accept);
        }
        let Err(failure) = outcome else { return last_failure.map_or(Ok(()), Err) };
        if let Some(earlier) = last_failure.take() {
            output::tell(&format!("error: {earlier:#}"));
        }
        if !failure.is::<BadRecord>() {
            return Err(failure);
        }
        (last_failure, records) = (Some(failure), &records[printed + 1..]);
    }
}
