//! The threads that write and sync.
//!
//! A thread starts only when work finds none idle, and the one that went idle last is woken first, as
//! its memory is still in the processor's cache. A thread that stays idle ends, which frees the memory
//! that the allocator keeps for it. A partition is in the queue or with one thread, never both, so the
//! queue is bounded by the number of partitions.
//!
//! The program's panic hook decides what a panic means. If the process lives on, the partitions that the
//! thread had in hand fail their writes, so that nobody waits for them for ever.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};
use std::{io, mem, slice};

use parking_lot::{Mutex, MutexGuard};
use tracing::warn;

use super::journaled::write_group;
use crate::group_commit::Journal;
use crate::{Partition, Role, StoreOptions};

/// Says how a partition's next write is made durable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SyncMode {
    /// The partition syncs its own segment.
    OwnSegment,
    /// The write joins a group in the journal, which one thread at a time writes.
    GroupCommit,
}

pub(crate) struct WriterPool {
    max_threads: usize,
    max_idle: Duration,
    on_thread_start: Arc<dyn Fn() + Send + Sync>,
    journal: Arc<Journal>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    urgent: VecDeque<Arc<Partition>>,
    ordinary: VecDeque<Arc<Partition>>,
    group_commit: Vec<Arc<Partition>>,
    is_journal_taken: bool,
    wants_retirement: bool,
    is_retiring: bool,
    threads: Vec<JoinHandle<()>>,
    idle: Vec<Thread>,
    /// Until a write has been scheduled, the journal is empty.
    has_scheduled: bool,
    closing: bool,
}

enum Job {
    OwnSegment(Arc<Partition>),
    GroupCommit(Vec<Arc<Partition>>),
    Retire,
}

impl Queue {
    /// Queues the partition, and returns whether that makes work for another thread.
    fn push(&mut self, partition: Arc<Partition>, sync_mode: SyncMode) -> bool {
        match (sync_mode, partition.role()) {
            (SyncMode::GroupCommit, _) => self.group_commit.push(partition),
            (SyncMode::OwnSegment, Role::Data) => self.ordinary.push_back(partition),
            (SyncMode::OwnSegment, Role::Coordinator | Role::Metadata) => {
                self.urgent.push_back(partition)
            }
        }
        sync_mode == SyncMode::OwnSegment
            || (!self.is_journal_taken && self.group_commit.len() == 1)
    }

    fn pop(&mut self) -> Option<Job> {
        if let Some(partition) = self.urgent.pop_front() {
            Some(Job::OwnSegment(partition))
        } else if !self.group_commit.is_empty() && !self.is_journal_taken {
            self.is_journal_taken = true;
            self.group_commit.sort_by_key(|partition| partition.role() == Role::Data);
            Some(Job::GroupCommit(mem::take(&mut self.group_commit)))
        } else if self.wants_retirement && !self.is_retiring {
            (self.wants_retirement, self.is_retiring) = (false, true);
            Some(Job::Retire)
        } else {
            self.ordinary.pop_front().map(Job::OwnSegment)
        }
    }

    fn has_job(&self) -> bool {
        !self.urgent.is_empty()
            || !self.ordinary.is_empty()
            || (!self.group_commit.is_empty() && !self.is_journal_taken)
            || (self.wants_retirement && !self.is_retiring)
    }
}

impl WriterPool {
    pub fn new(options: &StoreOptions, journal: Arc<Journal>) -> Self {
        Self {
            max_threads: options.max_writer_threads.max(1),
            max_idle: options.max_writer_idle,
            on_thread_start: options.on_thread_start.clone(),
            journal,
            queue: Mutex::default(),
        }
    }

    /// Queues the partition for a writer thread. Fails only if not even one thread can start.
    pub fn schedule(
        self: &Arc<Self>,
        partition: Arc<Partition>,
        sync_mode: SyncMode,
    ) -> io::Result<()> {
        let mut queue = self.queue.lock();
        queue.has_scheduled = true;
        let is_first = queue.threads.is_empty();
        if is_first {
            self.spawn(&mut queue)?;
        }
        if queue.push(partition, sync_mode) && !is_first {
            let idle = self.find_thread(&mut queue);
            drop(queue);
            idle.inspect(Thread::unpark);
        }
        Ok(())
    }

    /// Asks a writer thread to retire the journal's files, which frees their space.
    pub fn retire_journal(self: &Arc<Self>) {
        let mut queue = self.queue.lock();
        if queue.has_scheduled {
            queue.wants_retirement = true;
            self.find_thread(&mut queue).inspect(Thread::unpark);
        }
    }

    /// Returns an idle thread for the caller to wake. If there is none, it tries to start one.
    fn find_thread(self: &Arc<Self>, queue: &mut Queue) -> Option<Thread> {
        let idle = queue.idle.pop();
        if idle.is_none() && queue.threads.len() < self.max_threads && !queue.closing {
            // If no thread can start, the existing ones will get to the work.
            let _ = self.spawn(queue);
        }
        idle
    }

    fn spawn(self: &Arc<Self>, queue: &mut Queue) -> io::Result<()> {
        let pool = self.clone();
        queue
            .threads
            .push(thread::Builder::new().name("log-writer".into()).spawn(move || pool.serve())?);
        Ok(())
    }

    fn serve(self: &Arc<Self>) {
        (self.on_thread_start)();
        let (mut queue, me, mut has_idled) = (self.queue.lock(), thread::current(), false);
        loop {
            if let Some(job) = queue.pop() {
                if queue.has_job() {
                    self.find_thread(&mut queue).inspect(Thread::unpark);
                }
                self.run(job, &mut queue);
                has_idled = false;
            } else if queue.closing || has_idled {
                return queue.threads.retain(|it| it.thread().id() != me.id());
            } else {
                queue.idle.push(me.clone());
                let since = Instant::now();
                MutexGuard::unlocked(&mut queue, || thread::park_timeout(self.max_idle));
                // A thread can also wake for no reason.
                has_idled = since.elapsed() >= self.max_idle;
                queue.idle.retain(|other| other.id() != me.id());
            }
        }
    }

    fn run(&self, job: Job, queue: &mut MutexGuard<'_, Queue>) {
        match job {
            Job::OwnSegment(partition) => {
                let write =
                    || fail_on_panic(slice::from_ref(&partition), || partition.write_queued());
                if let Some(sync_mode) = MutexGuard::unlocked(queue, write) {
                    queue.push(partition, sync_mode);
                }
            }
            Job::GroupCommit(partitions) => {
                let write = || {
                    let sync_modes = fail_on_panic(&partitions, || write_group(&partitions));
                    (sync_modes, self.journal.is_due_to_retire())
                };
                let (sync_modes, is_due) = MutexGuard::unlocked(queue, write);
                queue.is_journal_taken = false;
                queue.wants_retirement |= is_due && !queue.is_retiring;
                // The last partitions may not have fitted in the group, so they go first next time.
                let newly_queued = mem::take(&mut queue.group_commit);
                for (partition, sync_mode) in partitions.into_iter().zip(sync_modes).rev() {
                    sync_mode.map(|sync_mode| queue.push(partition, sync_mode));
                }
                queue.group_commit.extend(newly_queued);
            }
            Job::Retire => {
                // The thread must outlive a panic, as it may be the only one.
                let retire = || catch_unwind(AssertUnwindSafe(|| self.journal.retire()));
                if let Ok(Err(failure)) = MutexGuard::unlocked(queue, retire) {
                    warn!("{failure}; the journal keeps its copy");
                }
                queue.is_retiring = false;
            }
        }
    }

    /// Finishes the queued work and joins the threads. Nothing may be scheduled afterwards.
    pub fn close(&self) {
        let threads = {
            let mut queue = self.queue.lock();
            queue.closing = true;
            mem::take(&mut queue.threads)
        };
        threads.iter().for_each(|thread| thread.thread().unpark());
        for thread in threads {
            // The panic hook has already reported a thread that failed.
            let _ = thread.join();
        }
    }
}

/// Runs `write`. If it panics, the pending and later writes of all the `partitions` fail.
fn fail_on_panic<T: Default>(partitions: &[Arc<Partition>], write: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(write)).unwrap_or_else(|_| {
        partitions.iter().for_each(|partition| partition.fail_after_panic());
        T::default()
    })
}
