//! The settings and the resources that all partitions of a store share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::data_dir::directories::Directories;
use crate::data_dir::reserve::Reserve;
use crate::group_commit::{Journal, ReplayFailures};
use crate::partition::replica::case_collisions::CaseCollisions;
use crate::partition::write::inline::InlineWrites;
use crate::partition::write::writer_pool::WriterPool;
use crate::producers::count::ProducerLimit;
use crate::segment::file_cache::FileCache;
use crate::{Fs, ProducerHistory, Role};

/// Settings for a whole store.
#[derive(Clone)]
pub struct StoreOptions {
    /// Whether a write is synced before it is published and acknowledged.
    pub flush_on_ack: bool,
    /// A file of the journal is retired at this size, or earlier if it serves few partitions. With 0, each partition syncs alone.
    pub journal_bytes: u64,
    pub max_writer_threads: usize,
    /// A writer thread ends once it has been idle for this long.
    pub max_writer_idle: Duration,
    /// The most segment files kept open while nothing uses them.
    pub max_open_files: usize,
    /// A partition with this much waiting for the disk rejects further appends.
    pub max_backlog_bytes: usize,
    /// `producer.id.expiration.ms`.
    pub producer_expiry: Duration,
    /// `max.producers`.
    pub max_producers: usize,
    /// This is called with the duration of each sync of written records.
    pub on_sync: Arc<dyn Fn(Duration) + Send + Sync>,
    /// This runs first on each writer thread.
    pub on_thread_start: Arc<dyn Fn() + Send + Sync>,
    /// This is true in a cluster, where the Raft log makes writes durable.
    pub is_replicated: bool,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self {
            flush_on_ack: true,
            journal_bytes: 32 << 20,
            max_writer_threads: 16,
            max_writer_idle: Duration::from_secs(10),
            // This is half of macOS's default limit on open files.
            max_open_files: 128,
            max_backlog_bytes: 256 << 20,
            producer_expiry: Duration::from_secs(24 * 60 * 60),
            max_producers: usize::MAX,
            on_sync: Arc::new(drop),
            on_thread_start: Arc::new(|| {}),
            is_replicated: false,
        }
    }
}

pub(crate) struct Shared {
    pub fs: Arc<dyn Fs>,
    pub options: StoreOptions,
    pub directories: Directories,
    pub files: FileCache,
    pub pool: Arc<WriterPool>,
    pub journal: Arc<Journal>,
    pub replay_failures: ReplayFailures,
    pub reserve: Reserve,
    pub inline_writes: InlineWrites,
    /// This is signalled when a partition of [`Role::Coordinator`] has sealed a segment.
    pub coordinator_segment_sealed: Notify,
    /// This is filled only in a cluster, and only where the file system ignores case.
    pub case_collisions: CaseCollisions,
    pub producer_limit: Arc<ProducerLimit>,
    pub producer_history: Arc<ProducerHistory>,
}

impl Shared {
    pub fn must_sync(&self, role: Role) -> bool {
        self.options.flush_on_ack || role == Role::Metadata
    }

    pub fn timed<T>(&self, sync: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let outcome = sync();
        (self.options.on_sync)(started.elapsed());
        outcome
    }
}
