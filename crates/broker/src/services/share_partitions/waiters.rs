//! The fetches of a share-partition take turns, in the order of their arrival.
//!
//! A change wakes only the fetch whose turn it is, and that one wakes the next when it leaves. So no
//! worker starves, and one new record does not wake them all. A fetch that waits for many bytes does not
//! hold up one that waits for fewer.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use clattering_coordinator::ShareKey;
use clattering_log::{ChangeListener, Partition, Watch};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// This has a queue for each share-partition that a fetch is under way for.
#[derive(Default)]
pub(crate) struct Waiters(Mutex<HashMap<ShareKey, (Arc<Queue>, Watch)>>);

/// This is one fetch.
pub(crate) struct Waiter {
    pub min_bytes: u64,
    pub woken: Notify,
}

/// The log is locked while it wakes a queue, so nothing may lock the log while it holds this lock.
#[derive(Default)]
struct Queue(Mutex<VecDeque<Arc<Waiter>>>);

/// This is a fetch's place in one queue. The fetch leaves the queue when this is dropped.
pub(crate) struct Place<'a> {
    waiters: &'a Waiters,
    key: ShareKey,
    queue: Arc<Queue>,
    waiter: Arc<Waiter>,
}

impl Waiters {
    /// To miss no change, a fetch must join before it looks at the share-partition.
    pub(crate) fn join(
        &self,
        key: ShareKey,
        log: &Arc<Partition>,
        waiter: &Arc<Waiter>,
    ) -> Place<'_> {
        let mut queues = self.0.lock();
        let (queue, _) = queues.entry(key.clone()).or_insert_with(|| {
            let queue = Arc::<Queue>::default();
            let watch = log.watch(&queue);
            (queue, watch)
        });
        queue.0.lock().push_back(waiter.clone());
        Place { waiters: self, key, queue: queue.clone(), waiter: waiter.clone() }
    }

    pub(super) fn wake(&self, key: &ShareKey) {
        if let Some((queue, _)) = self.0.lock().get(key) {
            queue.changed();
        }
    }
}

/// Returns the fetches that ask for fewer bytes than all those before them.
fn whose_turn(queue: &VecDeque<Arc<Waiter>>) -> impl Iterator<Item = &Arc<Waiter>> {
    let mut least = u64::MAX;
    queue.iter().filter(move |waiter| {
        let has_turn = waiter.min_bytes < least;
        least = least.min(waiter.min_bytes);
        has_turn
    })
}

impl ChangeListener for Queue {
    fn changed(&self) {
        whose_turn(&self.0.lock()).for_each(|waiter| waiter.woken.notify_one());
    }
}

impl Place<'_> {
    pub(crate) fn key(&self) -> &ShareKey {
        &self.key
    }

    pub(crate) fn has_turn(&self) -> bool {
        whose_turn(&self.queue.0.lock()).any(|waiter| Arc::ptr_eq(waiter, &self.waiter))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut queues = self.waiters.0.lock();
        let had_turn = self.has_turn();
        self.queue.0.lock().retain(|waiter| !Arc::ptr_eq(waiter, &self.waiter));
        if self.queue.0.lock().is_empty() {
            queues.remove(&self.key);
        } else if had_turn {
            self.queue.changed();
        }
    }
}
