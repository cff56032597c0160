//! Estimates a connection's round trip, so that a distant member gets a longer heartbeat interval.
//!
//! Neither the address nor TCP's own measure tells it, since a tunnel looks like loopback. But a
//! client waits for the reply to a handshake or a heartbeat before it sends the next one, so the pause
//! between such a reply and the next request is at least a round trip. The shortest pause is the estimate.

use std::time::Duration;

use tokio::time::Instant;

/// This many late heartbeats in a row mean that the network has slowed down, not the client.
const LATE_HEARTBEATS_TO_RAISE: u32 = 3;

#[derive(Default)]
pub(crate) struct RoundTrip {
    estimate: Option<Duration>,
    /// This is when the last heartbeat was answered, and the interval that the answer gave.
    last_heartbeat: Option<(Instant, Duration)>,
    /// This is how many heartbeats in a row were later than the estimate explains, and the least of
    /// their delays.
    late: Option<(u32, Duration)>,
}

impl RoundTrip {
    /// Takes in the pause between a reply that the client had to wait for and its next request.
    pub fn note_pause(&mut self, pause: Duration) {
        self.estimate = Some(self.estimate.map_or(pause, |known| known.min(pause)));
    }

    /// Takes in the arrival of a heartbeat, and returns the estimate. It is zero while none is known.
    pub fn note_heartbeat(&mut self, now: Instant) -> Duration {
        if let Some((answered, interval)) = self.last_heartbeat.take() {
            let pause = now - answered;
            self.note_delay(pause.saturating_sub(interval));
            self.estimate = self.estimate.map(|known| known.min(pause));
        }
        self.estimate.unwrap_or_default()
    }

    pub fn note_heartbeat_reply(&mut self, now: Instant, interval: Duration) {
        self.last_heartbeat = Some((now, interval));
    }

    fn note_delay(&mut self, delay: Duration) {
        let (count, least) = self.late.unwrap_or((0, delay));
        self.late =
            (delay > self.estimate.unwrap_or_default()).then(|| (count + 1, least.min(delay)));
        if let Some((_, least)) = self.late.take_if(|(count, _)| *count >= LATE_HEARTBEATS_TO_RAISE)
        {
            self.estimate = Some(least);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the estimate after each heartbeat. The heartbeats come these pauses after a reply that
    /// gave an interval of 250 ms.
    fn estimates(handshake_ms: u64, pauses_ms: &[u64]) -> Vec<u128> {
        let (mut round_trip, mut now) = (RoundTrip::default(), Instant::now());
        round_trip.note_pause(Duration::from_millis(handshake_ms));
        let estimates = pauses_ms.iter().map(|&pause| {
            round_trip.note_heartbeat_reply(now, Duration::from_millis(250));
            now += Duration::from_millis(pause);
            round_trip.note_heartbeat(now).as_millis()
        });
        estimates.collect()
    }

    #[test]
    fn a_quick_answer_corrects_a_slow_handshake() {
        assert_eq!(estimates(200, &[250, 2, 250]), [200, 2, 2]);
    }

    #[test]
    fn a_network_that_slows_down_raises_the_estimate() {
        assert_eq!(estimates(1, &[400, 420, 410]), [1, 1, 150]);
    }

    #[test]
    fn a_client_that_pauses_now_and_then_does_not() {
        assert_eq!(estimates(1, &[900, 900, 250, 900, 900]), [1; 5]);
    }
}
