//! Runs disk work for many partitions in parallel, because syncs that overlap cost little more than
//! one.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::StorageError;

const MAX_THREADS: usize = 8;
/// Fewer items are not worth a thread.
const ITEMS_PER_THREAD: usize = 4;

/// Acts on every item, and returns one of the failures.
pub(crate) fn try_all<T: Sync>(
    items: &[T],
    act: impl Fn(&T) -> Result<(), StorageError> + Sync,
) -> Result<(), StorageError> {
    try_all_on(items.len() / ITEMS_PER_THREAD, items, act)
}

/// Works like [`try_all`] on up to `threads` threads, one of which is the caller's.
pub(crate) fn try_all_on<T: Sync>(
    threads: usize,
    items: &[T],
    act: impl Fn(&T) -> Result<(), StorageError> + Sync,
) -> Result<(), StorageError> {
    let failure = OnceLock::new();
    for_each_on(threads, items, |item| drop(act(item).map_err(|cause| failure.set(cause))));
    failure.into_inner().map_or(Ok(()), Err)
}

pub(crate) fn for_each<T: Sync>(items: &[T], act: impl Fn(&T) + Sync) {
    for_each_on(items.len() / ITEMS_PER_THREAD, items, act);
}

fn for_each_on<T: Sync>(threads: usize, items: &[T], act: impl Fn(&T) + Sync) {
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            act(item);
        }
    };
    thread::scope(|scope| {
        for _ in 1..MAX_THREADS.min(threads) {
            // The other threads do the share of one that cannot start.
            let _ = thread::Builder::new().name("log-helper".into()).spawn_scoped(scope, work);
        }
        work();
    });
}
