//! One partition: an ordered log of record batches.
//!
//! Its locks are taken in this order. `cleanup` is held through retention or compaction. `layout`
//! is shared by reads, and held exclusively for the instant in which records leave the log. `disk`
//! is held by whoever changes the files. `state` guards what is in memory, and is never held across
//! I/O. Appends need only the last two.

pub(crate) mod cleanup;
pub(crate) mod read;
pub(crate) mod replica;
pub(crate) mod shared;
mod state;
pub(crate) mod watch;
pub(crate) mod write;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Weak};

use clattering_records::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, TopicId};
use parking_lot::{Mutex, RwLock};
use tracing::error;

use self::cleanup::CleanupState;
use self::state::{State, Status};
use self::write::files::DiskState;
use crate::data_dir::layout::{self, segment_path};
use crate::error::During;
use crate::log_state::LogState;
use crate::partition::shared::Shared;
use crate::producers::count::ProducerCount;
use crate::producers::forgotten::ForgottenProducers;
use crate::recovery::{Recovered, recover};
use crate::segment::file_cache::{FatalError, SegmentFile};
use crate::{
    AbortedTransaction, ActiveProducer, File, Rejection, StorageError, TransactionGuard, View,
    WriteError, group_commit, producers,
};

/// What a partition holds, which decides how its writes are treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Data,
    /// The partition is written before data partitions, since groups wait for it.
    Coordinator,
    /// The partition is written before data partitions, and synced even when they are not.
    Metadata,
}

pub(crate) struct PartitionInfo {
    /// This number is unique in the store, unlike the directory, which a later topic may take over.
    pub serial: u64,
    pub topic: TopicId,
    pub index: i32,
    pub name: Box<str>,
    pub dir: Box<Path>,
}

/// An ordered log of record batches.
pub struct Partition {
    shared: Arc<Shared>,
    info: PartitionInfo,
    role: Role,
    /// Why recovery failed. The partition then serves nothing, and its files are left as they are.
    offline_reason: Option<Box<StorageError>>,
    fatal_error: FatalError,
    /// The newest segment that has been opened. Appends and reads find it here without the file
    /// cache's lock.
    last_file: Mutex<(Offset, Weak<SegmentFile>)>,
    state: Mutex<State>,
    disk: Mutex<DiskState>,
    layout: RwLock<()>,
    cleanup: Mutex<CleanupState>,
    /// The number of replays that are under way.
    replays: AtomicU32,
}

impl Partition {
    pub(crate) fn open(
        shared: Arc<Shared>,
        info: PartitionInfo,
        role: Role,
        on_disk: bool,
    ) -> Self {
        let name = &info.name;
        let recovered = if !layout::is_partition_name(name) {
            Err(StorageError::damaged(&info.dir, "that is no partition's name"))
        } else if on_disk {
            recover_if_ours(&shared, &info, shared.must_sync(role))
        } else {
            Ok(Recovered::default())
        };
        let offline_reason = recovered.as_ref().err().cloned().map(Box::new);
        if let Some(offline_reason) = &offline_reason {
            error!("partition {name:?} is offline: {offline_reason}");
        }
        let mut recovered = recovered.unwrap_or_default();
        recovered.log.forgotten.bound_by(shared.producer_history.next_id());
        let disk = Mutex::new(DiskState::after(&recovered));
        let cleanup = Mutex::new(CleanupState { has_obsolete_files: recovered.has_obsolete_files });
        let producer_count = ProducerCount::under(shared.producer_limit.clone());
        let state = Mutex::new(State::new(recovered.log, producer_count));
        Self {
            shared,
            info,
            role,
            offline_reason,
            fatal_error: FatalError::default(),
            last_file: Mutex::new((Offset::NONE, Weak::new())),
            state,
            disk,
            layout: RwLock::default(),
            cleanup,
            replays: AtomicU32::new(0),
        }
    }

    /// Returns what readers may see now.
    pub fn view(&self) -> View {
        self.state.lock().log.view()
    }

    /// Returns the size of the segments.
    pub fn size_bytes(&self) -> u64 {
        self.state.lock().log.size_bytes()
    }

    pub fn is_deleted(&self) -> bool {
        self.state.lock().status == Status::Deleted
    }

    /// Returns a lower bound on how long a `read_committed` reader has been able to read `offset`.
    /// Returns `None` if that is more than half a minute, or if the record is older than this
    /// process.
    pub fn readable_for(&self, offset: Offset) -> Option<std::time::Duration> {
        self.state.lock().publish_times.as_ref()?.age_of(offset)
    }

    /// Returns why the partition is offline, if it is. Its view is then empty, and must not be
    /// shown.
    pub fn offline_reason(&self) -> Option<&StorageError> {
        self.offline_reason.as_deref()
    }

    /// Returns the epoch in which `offset` was written, or the last one to write if it lies beyond
    /// the end.
    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.state.lock().log.epoch_at(offset)
    }

    /// Returns OffsetForLeaderEpoch's answer (KIP-279): the latest epoch up to `asked`, and where
    /// it ends. `current` is the leader's epoch, which may have written nothing yet.
    pub fn end_of_epoch(
        &self,
        asked: LeaderEpoch,
        current: LeaderEpoch,
    ) -> Option<(LeaderEpoch, Offset)> {
        self.state.lock().log.end_of_epoch(asked, current)
    }

    /// Returns the guard to append with the producer's batch. Take it before asking the producer's
    /// coordinator.
    pub fn transaction_guard(&self, id: ProducerId, epoch: ProducerEpoch) -> TransactionGuard {
        producers::guard(self.state.lock().producer(id), epoch)
    }

    /// Fails unless a batch that a coordinator writes for this producer would be accepted now.
    pub fn check_transaction(
        &self,
        id: ProducerId,
        epoch: ProducerEpoch,
        guard: Option<TransactionGuard>,
    ) -> Result<(), Rejection> {
        producers::check_not_fenced(self.state.lock().producer(id), id, epoch, guard)
    }

    pub fn active_producers(&self) -> Vec<ActiveProducer> {
        self.state.lock().log.producers.active()
    }

    /// Returns whether the partition knows which sequence number the producer must send next.
    pub fn knows_producer(&self, id: ProducerId) -> bool {
        self.state.lock().producer(id).is_some()
    }

    /// Returns the aborted transactions that overlap `offsets`, which must lie below the last
    /// stable one. A reader needs [`aborted`](crate::LocatedBatches::aborted), as this list may
    /// have shrunk since its read.
    pub fn aborted_in(&self, offsets: Range<Offset>) -> Vec<AbortedTransaction> {
        self.state.lock().log.transactions.aborted_in(offsets)
    }

    pub(crate) fn info(&self) -> &PartitionInfo {
        &self.info
    }

    pub(crate) fn role(&self) -> Role {
        self.role
    }

    pub(crate) fn stop_accepting(&self) {
        let mut state = self.state.lock();
        if state.status == Status::Open {
            state.status = Status::Closed;
        }
    }

    /// Ends this replica of a partition that lives on in other nodes.
    pub(crate) fn mark_moved(&self) {
        let mut state = self.state.lock();
        (state.status, state.assignment) = (Status::Deleted, None);
        state.roll_back(&WriteError::NotLeader);
        state.wake_watchers();
    }

    pub(crate) fn mark_deleted(&self) {
        let mut state = self.state.lock();
        state.status = Status::Deleted;
        state.roll_back(&WriteError::Deleted);
        state.wake_watchers();
        let history = &self.shared.producer_history;
        history.note_deleted_topic(self.info.topic);
        let LogState { producers, forgotten, .. } = &state.log;
        history.note_deleted_partition(&self.info.name, producers.next_batches(), forgotten);
    }

    /// Fails the pending writes and all later ones, because a panic has left the files in an unknown state.
    pub(crate) fn fail_after_panic(&self) {
        let cause = std::io::Error::other("the writer thread panicked").into();
        let path = self.info.dir.to_path_buf();
        let failure =
            self.fatal_error.get_or_init(|| StorageError::Io { action: "write", path, cause });
        let mut state = self.state.lock();
        state.roll_back(&failure.clone().into());
        state.scheduled = false;
    }

    fn closed(&self, action: &'static str) -> StorageError {
        let cause = std::io::Error::other("the store is closed").into();
        StorageError::Io { action, path: self.info.dir.to_path_buf(), cause }
    }

    fn open_segment(&self, base: Offset) -> Result<Arc<SegmentFile>, StorageError> {
        if let Some(file) = self.segment_if_open(base) {
            return Ok(file);
        }
        let path = segment_path(&self.info.dir, base);
        let file = self.shared.fs.open(&path).during("open", &path)?;
        Ok(self.cache_segment(base, file, path))
    }

    fn cache_segment(&self, base: Offset, file: Box<dyn File>, path: PathBuf) -> Arc<SegmentFile> {
        let file = SegmentFile::new(file, path, self.fatal_error.clone());
        let file = self.shared.files.insert((self.info.serial, base), file);
        let last = &mut *self.last_file.lock();
        if base >= last.0 || last.1.strong_count() == 0 {
            *last = (base, Arc::downgrade(&file));
        }
        file
    }

    fn segment_if_open(&self, base: Offset) -> Option<Arc<SegmentFile>> {
        let last =
            Some(&*self.last_file.lock()).filter(|it| it.0 == base).and_then(|it| it.1.upgrade());
        last.filter(|file| file.use_again())
            .or_else(|| self.shared.files.get((self.info.serial, base)))
    }

    fn discard_open_files(&self) {
        self.shared.files.discard(self.info.serial, Offset(0)..Offset(i64::MAX));
    }
}

/// Recovers the partition if its directory belongs to its topic. Another topic's directory is left
/// where it is until this partition is first written.
fn recover_if_ours(
    shared: &Shared,
    info: &PartitionInfo,
    syncs: bool,
) -> Result<Recovered, StorageError> {
    if let Some(failure) = shared.replay_failures.get(&(info.topic, info.name.to_string())) {
        return Err(failure.clone());
    }
    if layout::checked_owner(&*shared.fs, &info.dir)? != Some(info.topic) {
        return Ok(Recovered::default());
    }
    group_commit::check_not_suspect(&*shared.fs, &info.dir)?;
    let mut recovered = recover(&*shared.fs, &info.dir, syncs)?;
    if !syncs && !shared.options.is_replicated {
        // A power loss may have taken all the acknowledged batches of any producer.
        recovered.log.forgotten = ForgottenProducers::Unknown;
    }
    if recovered.beyond_checkpoint && syncs {
        shared.directories.sync(&info.dir)?;
        let end = recovered.log.view().high_watermark;
        layout::mark_synced(&*shared.fs, &info.dir, &mut recovered.mark, end);
    }
    Ok(recovered)
}
