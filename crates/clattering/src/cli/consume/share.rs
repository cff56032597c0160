//! `clattering consume --share`: the same lines, from a member of a share group.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::Context;
use clattering_client::{Acknowledgement, Error, PartitionRecords, ShareConsumer};

use super::{ConsumeArgs, Layout, NO_PARTITION, print_with_heartbeats};
use crate::cli::{output, platform};

/// Java's share consumer takes as many records at a time.
const MAX_POLL_RECORDS: usize = 500;

pub fn run(args: &ConsumeArgs, group: &str) -> anyhow::Result<()> {
    let (mut client, stop) = (args.server.connect()?, platform::stop_flag()?);
    client.stop = stop.clone();
    let mut consumer = ShareConsumer::new(client, args.topic.get(), group)?;
    if args.start.from_beginning {
        consumer.start_at_beginning()?;
    }
    let outcome = print_records(args, &mut consumer, &stop);
    match outcome.as_ref().err().and_then(anyhow::Error::downcast_ref) {
        // The broker is out of reach, so a goodbye would only wait for it again.
        Some(Error::Connection { .. }) => outcome,
        Some(_) => outcome.and(consumer.close().map_err(Into::into)),
        None => consumer.close().context("the last records may come again").and(outcome),
    }
}

fn print_records(
    args: &ConsumeArgs,
    consumer: &mut ShareConsumer,
    stop: &AtomicBool,
) -> anyhow::Result<()> {
    let layout = Layout::of(args);
    let (mut wanted, mut last_record) = (args.max_messages.unwrap_or(usize::MAX), Instant::now());
    while wanted > 0 && !stop.load(Ordering::Relaxed) {
        let polled = consumer.poll(wanted.min(MAX_POLL_RECORDS) as u16)?;
        consumer.warnings.drain(..).for_each(output::warn);
        let all = polled.iter().flat_map(|PartitionRecords { partition, records }| {
            records.iter().map(move |record| (partition, record))
        });
        let (shown, mut text) = (Vec::from_iter(all.take(wanted)), Vec::new());
        shown.iter().try_for_each(|(partition, it)| layout.write(&mut text, partition, it))?;
        print_with_heartbeats(text, || consumer.keep_alive())?;
        for (partition, record) in &shown {
            consumer.acknowledge(partition, record.offset, Acknowledgement::Accept);
        }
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
