//! The broker's tasks, and the two steps by which they stop.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) struct Tasks {
    /// The first step asks each task to finish what it has begun.
    pub stopping: CancellationToken,
    /// The second step ends each task wherever it is.
    pub stopped: CancellationToken,
    pub tracker: TaskTracker,
}

impl Tasks {
    pub(crate) fn new() -> Self {
        let stopped = CancellationToken::new();
        Self { stopping: stopped.child_token(), stopped, tracker: TaskTracker::new() }
    }

    /// Runs a task that cannot outlive the broker.
    pub(crate) fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        self.tracker.spawn(self.stopped.child_token().run_until_cancelled_owned(task));
    }

    /// Runs a task that has nothing to finish when the broker stops.
    pub(crate) fn spawn_background(&self, task: impl Future<Output: Send> + Send + 'static) {
        self.tracker.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }
}

/// Runs disk work off the reactor. It goes on to its end even if the caller stops waiting.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|failure| failure.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
