//! One partition.
//!
//! Its locks are taken in this order. `upkeep` is held through retention or compaction. `layout` is
//! shared by reads, and held alone for the instant in which records leave the ledger. `disk` is
//! held by whoever changes the files. `state` guards what is in memory, and is never held across
//! I/O. Appends need only the last two.

mod compact;
mod copy;
mod read;
mod replica;
mod retain;
mod scan;
mod state;
mod together;
mod upkeep;
mod write;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Weak};

use clattering_records::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, TopicId};
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tracing::error;

pub use compact::Compaction;
pub use copy::{Outline, SegmentOutline, Staged};
pub use read::{Located, ReadLimit, TimestampMatch};
pub use retain::Retention;
use state::{State, Status};
pub(crate) use together::write_together;
use upkeep::Upkeep;
use write::Disk;

use crate::census::Headcount;
use crate::directory::{self, segment_path};
use crate::error::During;
use crate::file_cache::{Loss, SegmentFile};
use crate::forgotten_producers::ForgottenProducers;
use crate::ledger::Ledger;
use crate::pool::Lane;
use crate::recovery::{Recovered, recover};
use crate::store::Shared;
use crate::{
    Aborted, ActiveProducer, Append, File, Receipt, Rejection, StorageError, TransactionGuard,
    View, WriteError, journal, producers,
};

/// What a partition holds, which decides how its writes are treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Data,
    /// Written ahead of data partitions, since groups wait for it.
    Coordinator,
    /// Written ahead of data partitions, and synced even when they are not.
    Metadata,
}

pub(crate) struct Address {
    /// Unique in the store, unlike the directory, which a later topic may take over.
    pub serial: u64,
    pub topic: TopicId,
    pub index: i32,
    pub name: Box<str>,
    pub dir: Box<Path>,
}

/// An ordered log of record batches.
pub struct Partition {
    shared: Arc<Shared>,
    address: Address,
    role: Role,
    /// Why recovery failed. The partition then serves nothing, and its files are left as they are.
    fault: Option<Box<StorageError>>,
    loss: Loss,
    /// The newest segment that has been opened, which spares the data path the cache's lock.
    last_file: Mutex<(Offset, Weak<SegmentFile>)>,
    state: Mutex<State>,
    disk: Mutex<Disk>,
    layout: RwLock<()>,
    upkeep: Mutex<Upkeep>,
    /// How many are under way.
    replays: AtomicU32,
}

impl Partition {
    pub(crate) fn open(shared: Arc<Shared>, address: Address, role: Role, on_disk: bool) -> Self {
        let name = &address.name;
        let recovered = if !directory::is_partition_name(name) {
            Err(StorageError::damaged(&address.dir, "that is no partition's name"))
        } else if on_disk {
            recover_if_ours(&shared, &address, shared.must_sync(role))
        } else {
            Ok(Recovered::default())
        };
        let fault = recovered.as_ref().err().cloned().map(Box::new);
        if let Some(fault) = &fault {
            error!("partition {name:?} is offline: {fault}");
        }
        let mut recovered = recovered.unwrap_or_default();
        recovered.ledger.forgotten.bound_by(shared.producer_history.next_id());
        let disk = Mutex::new(Disk::after(&recovered));
        let upkeep = Mutex::new(Upkeep { litter: recovered.litter });
        let headcount = Headcount::in_census(shared.census.clone());
        let state = Mutex::new(State::new(recovered.ledger, headcount));
        Self {
            shared,
            address,
            role,
            fault,
            loss: Loss::default(),
            last_file: Mutex::new((Offset::NONE, Weak::new())),
            state,
            disk,
            layout: RwLock::default(),
            upkeep,
            replays: AtomicU32::new(0),
        }
    }

    /// Applies a append in memory and queues its bytes. The order of calls is the log's order.
    pub fn submit(self: &Arc<Self>, append: Append) -> Result<Receipt, Rejection> {
        let receipt = self.submit_lazily(append);
        self.flush();
        receipt
    }

    /// The same, but the bytes may wait for the next [`submit`](Self::submit), [`flush`](Self::flush)
    /// or close, to share its sync.
    pub fn submit_lazily(self: &Arc<Self>, append: Append) -> Result<Receipt, Rejection> {
        if let Some(failure) = self.fault().or(self.loss.get()) {
            return Err(failure.clone().into());
        }
        let Some(replicator) = self.replicator() else {
            return self.state.lock().apply(append, &self.address, &self.shared);
        };
        self.check_directory_name()?;
        let mut state = self.state.lock();
        let epoch = append.leader_epoch;
        if replicator.led_epoch() != Some(epoch)
            || state.queued_epoch().is_some_and(|it| it != epoch)
        {
            return Err(Rejection::NotLeader);
        }
        let receipt = state.apply(append, &self.address, &self.shared)?;
        if state.has_queued() && !std::mem::replace(&mut state.scheduled, true) {
            replicator.schedule(self.clone());
        }
        Ok(receipt)
    }

    /// Has what is queued written. Without syncs, that may be done before this returns.
    pub fn flush(self: &Arc<Self>) {
        if self.shared.options.placement.is_some() {
            return;
        }
        if !self.shared.must_sync(self.role) && self.shared.haste.is_allowed() {
            self.write_at_once();
        }
        let mut state = self.state.lock();
        if state.has_queued() && !state.scheduled {
            let scheduled = self.shared.pool.schedule(self.clone(), self.lane(&state));
            match scheduled.during("start a thread to write", &self.address.dir) {
                Ok(()) => state.scheduled = true,
                Err(failure) => state.roll_back(&failure.into()),
            }
        }
    }

    fn lane(&self, state: &State) -> Lane {
        let options = &self.shared.options;
        let may_share =
            options.flush_on_ack && options.journal_bytes > 0 && self.role != Role::Metadata;
        if may_share && state.has_small_round() { Lane::Together } else { Lane::Alone }
    }

    /// Ends a turn with the pool, unless more has been queued meanwhile.
    fn next_lane(&self) -> Option<Lane> {
        let mut state = self.state.lock();
        state.scheduled = state.has_queued();
        state.scheduled.then(|| self.lane(&state))
    }

    /// What readers may see now.
    pub fn view(&self) -> View {
        self.state.lock().ledger.view()
    }

    /// The size of the segments.
    pub fn size_bytes(&self) -> u64 {
        self.state.lock().ledger.size_bytes()
    }

    /// Tells `waker` whenever the view changes or the topic is deleted, until the result is
    /// dropped. Watch first and look at the view afterwards, and no change is missed.
    pub fn watch(self: &Arc<Self>, waker: &Arc<impl Listener + 'static>) -> Watch {
        self.state.lock().watchers.push(waker.clone());
        Watch { partition: self.clone(), waker: waker.clone() }
    }

    pub fn is_deleted(&self) -> bool {
        self.state.lock().status == Status::Deleted
    }

    /// At least how long a `read_committed` reader could have had `offset`. `None` if that is more
    /// than half a minute, or since the start.
    pub fn readable_for(&self, offset: Offset) -> Option<std::time::Duration> {
        self.state.lock().arrivals.as_ref()?.age_of(offset)
    }

    /// Why the partition is offline, if it is. Its view is then empty, and must not be shown.
    pub fn fault(&self) -> Option<&StorageError> {
        self.fault.as_deref()
    }

    /// The epoch in which `offset` was written, or the last one to write if it lies beyond the end.
    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.state.lock().ledger.epoch_at(offset)
    }

    /// OffsetForLeaderEpoch's answer (KIP-279): the latest epoch up to `asked`, and where it ends.
    /// `current` is the leader's epoch, which may have written nothing yet.
    pub fn end_of_epoch(
        &self,
        asked: LeaderEpoch,
        current: LeaderEpoch,
    ) -> Option<(LeaderEpoch, Offset)> {
        self.state.lock().ledger.end_of_epoch(asked, current)
    }

    /// To be taken before the producer's coordinator is asked, and to go with its batch.
    pub fn transaction_guard(&self, id: ProducerId, epoch: ProducerEpoch) -> TransactionGuard {
        producers::guard(self.state.lock().producer(id), epoch)
    }

    /// Whether a batch that a coordinator writes for this producer would be taken now.
    pub fn check_transaction(
        &self,
        id: ProducerId,
        epoch: ProducerEpoch,
        guard: Option<TransactionGuard>,
    ) -> Result<(), Rejection> {
        producers::check_standing(self.state.lock().producer(id), id, epoch, guard)
    }

    pub fn active_producers(&self) -> Vec<ActiveProducer> {
        self.state.lock().ledger.producers.active()
    }

    /// The aborted transactions that overlap `offsets`, which must lie below the last stable one.
    /// A reader needs [`Located::aborted`], as this list may have shrunk since its read.
    pub fn aborted_in(&self, offsets: Range<Offset>) -> Vec<Aborted> {
        self.state.lock().ledger.transactions.aborted_in(offsets)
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

    pub(crate) fn mark_deleted(&self) {
        let mut state = self.state.lock();
        state.status = Status::Deleted;
        state.roll_back(&WriteError::Deleted);
        state.wake_watchers();
        let history = &self.shared.producer_history;
        history.note_deleted_topic(self.address.topic);
        let Ledger { producers, forgotten, .. } = &state.ledger;
        history.note_deleted_partition(&self.address.name, producers.next_batches(), forgotten);
    }

    /// Fails the pending writes and all later ones, because a panic has left the files in an unknown state.
    pub(crate) fn fail_after_panic(&self) {
        let cause = std::io::Error::other("the writer thread panicked").into();
        let path = self.address.dir.to_path_buf();
        let failure = self.loss.get_or_init(|| StorageError::Io { action: "write", path, cause });
        let mut state = self.state.lock();
        state.roll_back(&failure.clone().into());
        state.scheduled = false;
    }

    fn closed(&self, action: &'static str) -> StorageError {
        let cause = std::io::Error::other("the store is closed").into();
        StorageError::Io { action, path: self.address.dir.to_path_buf(), cause }
    }

    fn open_segment(&self, base: Offset) -> Result<Arc<SegmentFile>, StorageError> {
        if let Some(file) = self.segment_if_open(base) {
            return Ok(file);
        }
        let path = segment_path(&self.address.dir, base);
        let file = self.shared.fs.open(&path).during("open", &path)?;
        Ok(self.cache_segment(base, file, path))
    }

    fn cache_segment(&self, base: Offset, file: Box<dyn File>, path: PathBuf) -> Arc<SegmentFile> {
        let file = SegmentFile::new(file, path, self.loss.clone());
        let file = self.shared.files.insert((self.address.serial, base), file);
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
            .or_else(|| self.shared.files.get((self.address.serial, base)))
    }

    fn discard_open_files(&self) {
        self.shared.files.discard(self.address.serial, Offset(0)..Offset(i64::MAX));
    }
}

/// Another topic's directory is left where it is until this partition is first written.
fn recover_if_ours(
    shared: &Shared,
    address: &Address,
    syncs: bool,
) -> Result<Recovered, StorageError> {
    if let Some(failure) = shared.unrestored.get(&(address.topic, address.name.to_string())) {
        return Err(failure.clone());
    }
    if directory::checked_owner(&*shared.fs, &address.dir)? != Some(address.topic) {
        return Ok(Recovered::default());
    }
    journal::check_not_suspect(&*shared.fs, &address.dir)?;
    let mut recovered = recover(&*shared.fs, &address.dir, syncs)?;
    if !syncs && shared.options.placement.is_none() {
        // A power loss may have taken all the acknowledged batches of any producer.
        recovered.ledger.forgotten = ForgottenProducers::Unknown;
    }
    if recovered.beyond_checkpoint && syncs {
        shared.directories.sync(&address.dir)?;
        let end = recovered.ledger.view().high_watermark;
        directory::mark_synced(&*shared.fs, &address.dir, &mut recovered.mark, end);
    }
    Ok(recovered)
}

/// Hears of changes while their partition is locked, so it must be quick.
pub trait Listener: Send + Sync {
    fn changed(&self);
}

impl Listener for Notify {
    fn changed(&self) {
        self.notify_one();
    }
}

/// A waker's registration with one partition.
#[must_use = "dropping it ends the watch"]
pub struct Watch {
    partition: Arc<Partition>,
    waker: Arc<dyn Listener>,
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
