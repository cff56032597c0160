//! Measures a rate as Kafka does, and works out how long a client must wait to be within its quota.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// A rate is measured over `count` windows of this `size`.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub size: Duration,
    pub count: u32,
}

impl Windows {
    pub fn span(self) -> Duration {
        self.size.saturating_mul(self.count)
    }
}

struct Sample {
    start: Instant,
    last_event: Instant,
    amount: f64,
}

/// This sums what a client has used in its latest windows. A window starts with its first event.
#[derive(Default)]
pub(super) struct SampledRate(VecDeque<Sample>);

impl SampledRate {
    pub fn record(&mut self, windows: Windows, now: Instant, amount: f64) {
        match self.0.back_mut().filter(|it| now - it.start < windows.size) {
            Some(sample) => (sample.last_event, sample.amount) = (now, sample.amount + amount),
            None => self.0.push_back(Sample { start: now, last_event: now, amount }),
        }
        if self.0.len() > windows.count as usize + 1 {
            self.0.pop_front();
        }
    }

    /// Returns the amount, and the seconds that it is spread over. Those are all windows but one at
    /// least, so a client that was quiet may use that much at once.
    fn measure(&mut self, windows: Windows, now: Instant) -> (f64, f64) {
        while self.0.pop_front_if(|it| now - it.last_event >= windows.span()).is_some() {}
        let size = windows.size.as_secs_f64();
        let elapsed = self.0.front().map_or(0.0, |it| (now - it.start).as_secs_f64());
        let missing = (f64::from(windows.count) - 1.0 - (elapsed / size).floor()).max(0.0);
        (self.0.iter().map(|it| it.amount).sum(), (elapsed + missing * size).max(0.001))
    }

    pub fn per_second(&mut self, windows: Windows, now: Instant) -> f64 {
        let (amount, seconds) = self.measure(windows, now);
        amount / seconds
    }

    /// Returns the pause after which the rate would be down to `quota`.
    pub fn throttle_time(&mut self, windows: Windows, now: Instant, quota: f64) -> Duration {
        let (amount, seconds) = self.measure(windows, now);
        bounded(amount / quota - seconds)
    }
}

/// This is for the changes of partitions, which come in rare and large bursts (KIP-599).
#[derive(Default)]
pub(super) struct TokenBucket {
    /// So many tokens were missing from the full bucket at that time.
    taken: Option<(f64, Instant)>,
}

impl TokenBucket {
    /// Takes tokens, even if that overdraws the bucket. Returns the time until it is no longer overdrawn.
    pub fn take(&mut self, windows: Windows, now: Instant, quota: f64, amount: f64) -> Duration {
        let refill = |(taken, at): (f64, Instant)| taken - (now - at).as_secs_f64() * quota;
        let taken = self.taken.map_or(0.0, refill).max(0.0) + amount;
        self.taken = Some((taken, now));
        bounded(taken / quota - windows.span().as_secs_f64())
    }
}

/// A throttle time must fit into the milliseconds of a response.
fn bounded(seconds: f64) -> Duration {
    Duration::from_millis(((seconds * 1000.0).round() as i32).max(0) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOWS: Windows = Windows { size: Duration::from_secs(1), count: 11 };

    #[test]
    fn ten_seconds_of_a_quota_may_be_used_at_once_and_the_rest_is_waited_for() {
        let (mut rate, now) = (SampledRate::default(), Instant::now());
        rate.record(WINDOWS, now, 10_000.0);
        assert_eq!(rate.throttle_time(WINDOWS, now, 1000.0), Duration::ZERO);
        rate.record(WINDOWS, now, 2500.0);
        assert_eq!(rate.throttle_time(WINDOWS, now, 1000.0), Duration::from_millis(2500));
        assert_eq!(rate.per_second(WINDOWS, now + WINDOWS.span()), 0.0);
    }

    #[test]
    fn a_client_that_obeys_gets_its_quota_whatever_the_size_of_its_requests() {
        for size in [10.0, 160.0, 1000.0, 5000.0, 50_000.0] {
            let (mut rate, start) = (SampledRate::default(), Instant::now());
            let (mut now, mut sent) = (start, 0.0);
            while now - start < Duration::from_secs(600) {
                rate.record(WINDOWS, now, size);
                sent += size;
                now += rate.throttle_time(WINDOWS, now, 1000.0) + Duration::from_millis(1);
            }
            let share = sent / (now - start).as_secs_f64() / 1000.0;
            let most = if size > 10_000.0 { 1.26 } else { 1.1 };
            assert!((0.9..=most).contains(&share), "requests of {size} get {share} of the quota");
        }
    }

    #[test]
    fn a_bucket_can_be_overdrawn_once_and_then_refills_at_its_rate() {
        let (mut bucket, now) = (TokenBucket::default(), Instant::now());
        assert_eq!(bucket.take(WINDOWS, now, 2.0, 22.0), Duration::ZERO);
        assert_eq!(bucket.take(WINDOWS, now, 2.0, 10.0), Duration::from_secs(5));
        let later = now + Duration::from_secs(3);
        assert_eq!(bucket.take(WINDOWS, later, 2.0, 0.0), Duration::from_secs(2));
    }
}
