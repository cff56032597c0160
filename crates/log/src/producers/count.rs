//! Counts the producers that all partitions remember, and enforces `max.producers`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::Rejection;

pub(crate) struct ProducerLimit {
    max: usize,
    total: AtomicUsize,
    /// True once a refusal has been logged, until a producer expires.
    is_refusing: AtomicBool,
}

impl ProducerLimit {
    pub fn new(max: usize) -> Arc<Self> {
        Arc::new(Self { max, total: AtomicUsize::new(0), is_refusing: AtomicBool::new(false) })
    }
}

/// One partition's share of the count. Dropping it subtracts the share.
pub(crate) struct ProducerCount {
    producer_limit: Arc<ProducerLimit>,
    own: usize,
}

impl ProducerCount {
    pub fn under(producer_limit: Arc<ProducerLimit>) -> Self {
        Self { producer_limit, own: 0 }
    }

    pub fn set(&mut self, own: usize) {
        let before = std::mem::replace(&mut self.own, own);
        if own != before {
            self.producer_limit.total.fetch_add(own.wrapping_sub(before), Relaxed);
            self.producer_limit.is_refusing.fetch_and(own > before, Relaxed);
        }
    }

    pub fn check_room(&self) -> Result<(), Rejection> {
        let ProducerLimit { max, total, is_refusing } = &*self.producer_limit;
        if total.load(Relaxed) < *max {
            return Ok(());
        }
        let rejection = Rejection::TooManyProducers(*max);
        if !is_refusing.swap(true, Relaxed) {
            tracing::warn!("refusing new producers: {rejection}");
        }
        Err(rejection)
    }
}

impl Drop for ProducerCount {
    fn drop(&mut self) {
        self.set(0);
    }
}
