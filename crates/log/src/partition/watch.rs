//! Tells waiting fetches that a partition has changed.

use std::sync::Arc;

use tokio::sync::Notify;

use crate::Partition;

impl Partition {
    /// Tells `waker` whenever the view changes or the topic is deleted, until the result is
    /// dropped. To miss no change, call this before looking at the view.
    pub fn watch(self: &Arc<Self>, waker: &Arc<impl ChangeListener + 'static>) -> Watch {
        self.state.lock().watchers.push(waker.clone());
        Watch { partition: self.clone(), waker: waker.clone() }
    }
}

/// Is told when a partition changes. The partition is locked meanwhile, so the listener must be
/// quick.
pub trait ChangeListener: Send + Sync {
    fn changed(&self);
}

impl ChangeListener for Notify {
    fn changed(&self) {
        self.notify_one();
    }
}

/// A waker's registration with one partition.
#[must_use = "dropping it ends the watch"]
pub struct Watch {
    partition: Arc<Partition>,
    waker: Arc<dyn ChangeListener>,
}

impl Watch {
    pub fn partition(&self) -> &Partition {
        &self.partition
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let watchers = &mut self.partition.state.lock().watchers;
        if let Some(place) = watchers.iter().position(|waker| Arc::ptr_eq(waker, &self.waker)) {
            watchers.swap_remove(place);
        }
    }
}
