//! The thread that an embedded broker runs on.
//!
//! The runtime is made and dropped on that thread, so the caller may be inside another runtime.

use std::io;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

const MAX_DISK_THREADS: usize = 4;

/// Dropping it ends every task, and joins every thread of the runtime.
pub(super) struct Host {
    handle: Handle,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Host {
    pub fn start() -> io::Result<Self> {
        let (announce, started) = mpsc::sync_channel(1);
        let (end, ended) = oneshot::channel();
        let thread = thread::Builder::new().name("clattering".into()).spawn(move || {
            let mut builder = runtime::Builder::new_current_thread();
            builder.thread_name("clattering-disk").max_blocking_threads(MAX_DISK_THREADS);
            match builder.enable_io().enable_time().build() {
                Ok(runtime) => {
                    let _ = announce.send(Ok(runtime.handle().clone()));
                    let _ = runtime.block_on(ended);
                }
                Err(cause) => _ = announce.send(Err(cause)),
            }
        })?;
        let handle = started.recv().map_err(io::Error::other)??;
        Ok(Self { handle, thread: Some((end, thread)) })
    }

    #[cfg(feature = "cluster")]
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Starts `task` at once. The result can be awaited on any executor.
    pub fn spawn<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        task: F,
    ) -> impl Future<Output = T> + use<T, F> {
        let task = self.handle.spawn(task);
        async {
            task.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
        }
    }

    /// Blocks until `task` has ended.
    pub fn run<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> T {
        // Inside a tokio task that has used up its turn, the result would never be seen.
        pollster::block_on(tokio::task::unconstrained(self.spawn(task)))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.thread.take() {
            drop(end);
            // The panic hook has already reported a thread that failed.
            let _ = thread.join();
        }
    }
}
