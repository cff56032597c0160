//! Disk work on many partitions at once. Syncs that overlap cost little more than one.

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
    let (next, failure) = (AtomicUsize::new(0), OnceLock::new());
    let work = || {
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            if let Err(cause) = act(item) {
                let _ = failure.set(cause);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..MAX_THREADS.min(items.len() / ITEMS_PER_THREAD) {
            // The other threads do the share of one that cannot start.
            let _ = thread::Builder::new().name("log-helper".into()).spawn_scoped(scope, work);
        }
        work();
    });
    failure.into_inner().map_or(Ok(()), Err)
}
