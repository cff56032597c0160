//! The thread that an embedded broker runs on.
//!
//! The runtime is made and dropped on that thread, so the caller may be inside another runtime.
//! A panic in any task or thread of the broker ends the runtime, which closes every connection.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use super::panic_alarm::PanicAlarm;

const MAX_DISK_THREADS: usize = 4;

/// Dropping this ends every task, and joins every thread of the runtime.
pub(super) struct RuntimeThread {
    pub alarm: Arc<PanicAlarm>,
    handle: Handle,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl RuntimeThread {
    pub fn start() -> io::Result<Self> {
        let (announce, started) = mpsc::sync_channel(1);
        let (end, ended) = oneshot::channel();
        let alarm = Arc::<PanicAlarm>::default();
        let (for_host, for_disk) = (alarm.clone(), alarm.clone());
        let thread = thread::Builder::new().name("clattering".into()).spawn(move || {
            for_host.watch_this_thread();
            let mut builder = runtime::Builder::new_current_thread();
            builder.on_thread_start(move || for_disk.watch_this_thread());
            builder.thread_name("clattering-disk").max_blocking_threads(MAX_DISK_THREADS);
            match builder.enable_io().enable_time().build() {
                Ok(runtime) => {
                    let _ = announce.send(Ok(runtime.handle().clone()));
                    let has_panicked = runtime.block_on(async {
                        tokio::select! {
                            biased;
                            () = for_host.raised() => true,
                            _ = ended => false,
                        }
                    });
                    if has_panicked {
                        // A disk thread may be waiting for work that the panic has cut short, so it
                        // is not joined.
                        runtime.shutdown_background();
                    }
                }
                Err(cause) => _ = announce.send(Err(cause)),
            }
        })?;
        let handle = started.recv().map_err(io::Error::other)??;
        Ok(Self { alarm, handle, thread: Some((end, thread)) })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Starts `task` at once. The result can be awaited on any executor.
    pub fn spawn<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        task: F,
    ) -> impl Future<Output = T> + use<T, F> {
        let (task, alarm) = (self.handle.spawn(task), self.alarm.clone());
        async move {
            let outcome = task.await;
            alarm.check();
            outcome.expect("only a panic ends a task early")
        }
    }

    /// Blocks until `task` has ended.
    pub fn run<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> T {
        // Without `unconstrained`, a caller inside a tokio task that has used up its budget would
        // never see the result.
        pollster::block_on(tokio::task::unconstrained(self.spawn(task)))
    }
}

impl Drop for RuntimeThread {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.thread.take() {
            drop(end);
            // The panic hook has already reported a thread that failed.
            let _ = thread.join();
        }
    }
}
