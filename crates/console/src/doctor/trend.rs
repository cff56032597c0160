//! Estimates how fast lag changes, and when the group will catch up or lose records to retention.

use std::time::Duration;

use clattering_broker::{Backlog, ProgressSample};
use clattering_protocol::Count;

use super::Context;
use super::context::{Entry, position};
use crate::words;

/// Rates are averages over at most this time.
pub(super) const WINDOW: Duration = Duration::from_secs(60);
/// A shorter time gives no rate.
const MIN_SPAN: Duration = Duration::from_secs(1);
/// A consumer that reads commits well within this time, and a busy producer writes within it.
const ACTIVE_WITHIN: Duration = Duration::from_secs(15);
/// Two rates count as different once one exceeds the other by this factor.
pub(super) const RATE_MARGIN: f64 = 1.1;

/// This is the lag of some partitions, with the rates that change it, in offsets a second.
#[derive(Clone, Copy, Default)]
pub(super) struct Trend {
    pub lag: i64,
    pub written: f64,
    pub read: f64,
}

/// Retention can begin to delete a partition's unread records after this time.
pub(super) struct Loss {
    pub after: Duration,
    setting: &'static str,
    partition: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    GoesOn,
    Stopped,
}

/// Returns a partition's samples, without those of commits that were refused or undone.
pub(super) fn samples<'a>(
    context: &'a Context<'_>,
    (key, it): Entry<'a>,
) -> impl DoubleEndedIterator<Item = &'a ProgressSample> + Clone {
    let all = context.progress.get(key).map_or(&[][..], |progress| &progress.samples);
    all.iter().filter(move |sample| it.commit.is_some_and(|commit| sample.commit <= commit.offset))
}

fn rate(offsets: i64, span: Duration) -> Option<f64> {
    (span >= MIN_SPAN).then(|| offsets.max(0) as f64 / span.as_secs_f64())
}

impl Trend {
    pub fn of(context: &Context<'_>, partitions: &[Entry<'_>], reading: Reading) -> Self {
        let each = partitions.iter().map(|entry| Self::of_one(context, *entry, reading));
        each.fold(Self::default(), |sum, it| Self {
            lag: sum.lag.saturating_add(it.lag),
            written: sum.written + it.written,
            read: sum.read + it.read,
        })
    }

    fn of_one(context: &Context<'_>, entry @ (key, it): Entry<'_>, reading: Reading) -> Self {
        let Some(log) = it.log else { return Self::default() };
        let (now, end) = (context.report.now, log.high_watermark);
        let lag = match context.report.share {
            Some(_) => it.lag().unwrap_or(0),
            None => end.0.saturating_sub(position(it).0).max(0),
        };
        let mut recent = samples(context, entry).filter(|sample| now - sample.at <= WINDOW);
        let (first, last) = (recent.clone().next(), recent.next_back());
        // Without a sample, the unread records themselves show how fast they came.
        let by_backlog = || {
            let quiet = context.progress.get(key)?.quiet_for.filter(|it| *it < ACTIVE_WITHIN)?;
            rate(lag, it.backlog.age().filter(|age| *age >= quiet + MIN_SPAN)?)
        };
        let written = first.and_then(|first| rate(end.0 - first.end.0, now - first.at));
        // The time since the last commit would make a consumer seem slower than it is.
        let read = first.zip(last).and_then(|(first, last)| {
            let until = if now - last.at < ACTIVE_WITHIN { last.at } else { now };
            rate(last.commit.0 - first.commit.0, until - first.at)
        });
        Self {
            lag,
            written: written.or_else(by_backlog).unwrap_or(0.0),
            read: read.filter(|_| reading == Reading::GoesOn).unwrap_or(0.0),
        }
    }

    pub fn time_to_catch_up(self) -> Option<Duration> {
        let is_gaining = self.read > self.written * RATE_MARGIN;
        seconds(self.lag as f64 / (self.read - self.written)).filter(|_| is_gaining)
    }

    fn describe(self) -> String {
        let Self { lag, written, read } = self;
        let change = match self.time_to_catch_up() {
            Some(time) => format!("and the group will catch up in about {}", words::duration(time)),
            None if written > read * RATE_MARGIN => {
                format!("and grows by {}", words::rate(written - read))
            }
            None => "and is steady".into(),
        };
        format!("The lag is {}, {change}.", Count(lag, "record"))
    }
}

fn seconds(count: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(count).ok()
}

/// Returns the earliest loss among the partitions, at today's rates.
pub(super) fn first_loss(
    context: &Context<'_>,
    partitions: &[Entry<'_>],
    reading: Reading,
) -> Option<Loss> {
    let losses = partitions.iter().filter_map(|entry| loss(context, *entry, reading));
    losses.min_by_key(|it| it.after)
}

fn loss(context: &Context<'_>, entry @ (key, it): Entry<'_>, reading: Reading) -> Option<Loss> {
    let (log, Trend { lag, written, read }) =
        (context.progress.get(key)?, Trend::of_one(context, entry, reading));
    let by_age = || {
        let Backlog::Waiting(age) = it.backlog else { return None };
        // The oldest unread record ages with the clock, less the time's worth that the group reads.
        let aging = if read > 0.0 { 1.0 - read * age.as_secs_f64() / lag as f64 } else { 1.0 };
        let left = log.retention_age?.saturating_sub(age);
        seconds(left.as_secs_f64() / aging).filter(|_| aging > 0.0)
    };
    let by_size = || {
        let record_bytes =
            log.bytes as f64 / (it.log?.high_watermark.0 - it.log?.log_start.0) as f64;
        let room = log.retention_bytes? as f64 / record_bytes - lag as f64;
        if room <= 0.0 { Some(Duration::ZERO) } else { seconds(room / (written - read)) }
    };
    let limits = [(by_age(), "retention.ms"), (by_size(), "retention.bytes")];
    let (after, setting) = limits.into_iter().filter_map(|(at, name)| Some((at?, name))).min()?;
    (lag > 0 && it.backlog != Backlog::None).then(|| Loss {
        after,
        setting,
        partition: words::partition(key),
    })
}

/// Describes the lag of some partitions, its trend, and the risk from retention.
pub(super) fn outlook(context: &Context<'_>, partitions: &[Entry<'_>], reading: Reading) -> String {
    let trend = Trend::of(context, partitions, reading);
    let is_in_time = |loss: &Loss| trend.time_to_catch_up().is_some_and(|time| time < loss.after);
    let risk = match first_loss(context, partitions, reading).filter(|it| !is_in_time(it)) {
        Some(Loss { after, setting, partition }) => {
            let when = match after < MIN_SPAN {
                true => "at any moment".into(),
                false => format!("in about {}", words::duration(after)),
            };
            format!("Retention can delete unread records of {partition} {when} ({setting}).")
        }
        None => "At this rate, retention deletes no unread record.".into(),
    };
    format!("{} {risk}", trend.describe())
}
