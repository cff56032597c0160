//! The count of the producers that all partitions remember, and its limit.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::Rejection;

pub(crate) struct Census {
    max: usize,
    total: AtomicUsize,
    /// That has been logged, and no producer has expired since.
    is_refusing: AtomicBool,
}

impl Census {
    pub fn new(max: usize) -> Arc<Self> {
        Arc::new(Self { max, total: AtomicUsize::new(0), is_refusing: AtomicBool::new(false) })
    }
}

/// One partition's part, until it is dropped.
pub(crate) struct Headcount {
    census: Arc<Census>,
    own: usize,
}

impl Headcount {
    pub fn in_census(census: Arc<Census>) -> Self {
        Self { census, own: 0 }
    }

    pub fn set(&mut self, own: usize) {
        let before = std::mem::replace(&mut self.own, own);
        if own != before {
            self.census.total.fetch_add(own.wrapping_sub(before), Relaxed);
            self.census.is_refusing.fetch_and(own > before, Relaxed);
        }
    }

    pub fn check_room(&self) -> Result<(), Rejection> {
        let Census { max, total, is_refusing } = &*self.census;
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

impl Drop for Headcount {
    fn drop(&mut self) {
        self.set(0);
    }
}
