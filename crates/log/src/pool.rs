//! The threads that write and sync.
//!
//! A thread starts only when work finds none idle, and the one that went idle last is woken first, as
//! its memory is still in the processor's cache. A partition is in the queue or with one thread,
//! never both, so the queue is bounded by the number of partitions.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, JoinHandle, Thread};
use std::{io, mem};

use parking_lot::{Mutex, MutexGuard};

use crate::{Partition, Role};

pub(crate) struct Pool {
    max_threads: usize,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    urgent: VecDeque<Arc<Partition>>,
    ordinary: VecDeque<Arc<Partition>>,
    threads: Vec<JoinHandle<()>>,
    idle: Vec<Thread>,
    closing: bool,
}

impl Queue {
    fn push(&mut self, partition: Arc<Partition>) {
        match partition.role() {
            Role::Data => self.ordinary.push_back(partition),
            Role::Coordinator | Role::Metadata => self.urgent.push_back(partition),
        }
    }

    fn pop(&mut self) -> Option<Arc<Partition>> {
        self.urgent.pop_front().or_else(|| self.ordinary.pop_front())
    }
}

impl Pool {
    pub fn new(max_threads: usize) -> Self {
        Self { max_threads: max_threads.max(1), queue: Mutex::default() }
    }

    /// Has the partition's queued batches written. Fails only if not even one thread can start.
    pub fn schedule(self: &Arc<Self>, partition: Arc<Partition>) -> io::Result<()> {
        let mut queue = self.queue.lock();
        let idle = queue.idle.pop();
        if idle.is_none() && queue.threads.len() < self.max_threads {
            let pool = self.clone();
            match thread::Builder::new().name("log-writer".into()).spawn(move || pool.serve()) {
                Ok(thread) => queue.threads.push(thread),
                Err(error) if queue.threads.is_empty() => return Err(error),
                Err(_) => {}
            }
        }
        queue.push(partition);
        drop(queue);
        idle.inspect(Thread::unpark);
        Ok(())
    }

    fn serve(&self) {
        let mut queue = self.queue.lock();
        loop {
            if let Some(partition) = queue.pop() {
                if MutexGuard::unlocked(&mut queue, || partition.write_round()) {
                    queue.push(partition);
                }
            } else if queue.closing {
                return;
            } else {
                queue.idle.push(thread::current());
                MutexGuard::unlocked(&mut queue, thread::park);
                // A thread can also wake for no reason.
                let me = thread::current().id();
                queue.idle.retain(|other| other.id() != me);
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
