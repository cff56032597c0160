//! Disks whose syncs take virtual time.
//!
//! A slow sync holds its thread, and tokio's paused clock stands still while a disk thread is at
//! work. So while a sync is held, this module moves the clock by one step whenever no task and no
//! disk thread can run. It asks Linux's `/proc` whether a thread can run, because a thread may also
//! be waiting for a lock that a held thread has.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use clattering_log::{MemoryFs, Operation};
use tokio::runtime::{Builder, Handle};
use tokio::sync::Notify;
use tokio::time::{advance, sleep};

#[derive(Default)]
pub struct SlowSyncs {
    /// This counts the syncs that are waiting for the clock.
    held: AtomicUsize,
    /// This counts the syncs of Raft logs on the slow disks.
    log_syncs: AtomicUsize,
    /// This counts the disk threads that have been spawned, but are not in `threads` yet.
    starting: AtomicUsize,
    /// These are the `stat` files of the disk threads.
    threads: Mutex<Vec<File>>,
    idle: Notify,
}

impl SlowSyncs {
    /// Runs a test. While a sync is held, timers fire up to one `step` late.
    pub fn run<F>(step: Duration, test: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let syncs = Arc::<Self>::default();
        let [spawning, starting, parking, ticking] = [(); 4].map(|()| syncs.clone());
        let runtime = Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .thread_name_fn(move || {
                spawning.starting.fetch_add(1, Ordering::SeqCst);
                "disk".into()
            })
            .on_thread_start(move || {
                let stat = File::open("/proc/thread-self/stat").unwrap();
                starting.threads.lock().unwrap().push(stat);
                starting.starting.fetch_sub(1, Ordering::SeqCst);
            })
            .on_thread_park(move || parking.notify_when_idle())
            .build()
            .unwrap();
        runtime.spawn(async move {
            loop {
                ticking.idle.notified().await;
                advance(step).await;
            }
        });
        runtime.block_on(runtime.spawn(test(syncs))).unwrap();
    }

    /// Makes each sync of a file or a directory on `disk` take `time`.
    pub fn slow_down(self: &Arc<Self>, disk: &MemoryFs, time: Duration) {
        let (syncs, runtime) = (self.clone(), Handle::current());
        disk.set_hook(move |operation, path| {
            if matches!(operation, Operation::Sync | Operation::SyncDir) {
                let is_log = path.extension() == Some("wal".as_ref());
                syncs.log_syncs.fetch_add(is_log.into(), Ordering::SeqCst);
                syncs.held.fetch_add(1, Ordering::SeqCst);
                let ((release, released), syncs) = (mpsc::channel::<()>(), syncs.clone());
                runtime.spawn(async move {
                    sleep(time).await;
                    syncs.held.fetch_sub(1, Ordering::SeqCst);
                    drop(release);
                });
                let _ = released.recv();
            }
            Ok(())
        });
    }

    pub fn log_syncs(&self) -> usize {
        self.log_syncs.load(Ordering::SeqCst)
    }

    /// The runtime calls this when no task can run.
    fn notify_when_idle(&self) {
        if self.held.load(Ordering::SeqCst) == 0 {
            return;
        }
        let has_tasks = || Handle::current().metrics().global_queue_depth() > 0;
        while !has_tasks() && self.has_running_thread() {
            std::thread::yield_now();
        }
        if !has_tasks() {
            self.idle.notify_one();
        }
    }

    fn has_running_thread(&self) -> bool {
        let is_running = |stat: &File| {
            let mut line = [0; 64];
            // The read fails once the thread has ended.
            stat.read_at(&mut line, 0).is_ok() && !line.windows(3).any(|it| it == b") S")
        };
        self.starting.load(Ordering::SeqCst) > 0
            || self.threads.lock().unwrap().iter().any(is_running)
    }
}
