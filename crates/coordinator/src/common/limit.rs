//! A limit is a bound that all the coordinators of a broker share.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};

use clattering_records::Timestamp;

/// A flood of refusals must not flood the log.
const REPORT_INTERVAL_MS: i64 = 10_000;

/// A limit displays as its setting and its value.
#[derive(Debug)]
pub struct Limit {
    setting: &'static str,
    max: usize,
    used: AtomicUsize,
    next_report: AtomicI64,
}

impl Limit {
    pub fn new(setting: &'static str, max: usize) -> Arc<Self> {
        Arc::new(Self { setting, max, used: AtomicUsize::new(0), next_report: i64::MIN.into() })
    }

    pub fn none() -> Arc<Self> {
        Self::new("", usize::MAX)
    }

    pub(crate) fn is_reached(&self) -> bool {
        self.used.load(Relaxed) >= self.max
    }

    pub(crate) fn is_half_used(&self) -> bool {
        self.used.load(Relaxed) >= self.max / 2
    }

    /// New groups and members are refused at the limit, but existing ones may grow to twice the
    /// limit.
    pub(crate) fn is_at_hard_limit(&self) -> bool {
        self.used.load(Relaxed) / 2 >= self.max
    }

    pub(crate) fn is_due_a_report(&self, now: Timestamp) -> bool {
        let advance = |next| (now.0 >= next).then_some(now.0 + REPORT_INTERVAL_MS);
        self.next_report.fetch_update(Relaxed, Relaxed, advance).is_ok()
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.setting, self.max)
    }
}

/// This counts what one coordinator uses of a limit, and gives it back on drop.
#[derive(Debug)]
pub(crate) struct LimitUsage {
    pub limit: Arc<Limit>,
    own: usize,
}

impl LimitUsage {
    pub fn of(limit: &Arc<Limit>) -> Self {
        Self { limit: limit.clone(), own: 0 }
    }

    pub fn get(&self) -> usize {
        self.own
    }

    pub fn set(&mut self, own: usize) {
        let before = std::mem::replace(&mut self.own, own);
        if before != own {
            self.limit.used.fetch_add(own.wrapping_sub(before), Relaxed);
        }
    }
}

impl Drop for LimitUsage {
    fn drop(&mut self) {
        self.set(0);
    }
}
