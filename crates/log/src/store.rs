//! The store, which opens, deletes and closes the partitions of one data directory.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clattering_records::TopicId;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use crate::data_dir::directories::Directories;
use crate::data_dir::reserve::Reserve;
use crate::error::During;
use crate::fs::{for_each, try_all, try_all_on};
use crate::group_commit::{self, Journal};
use crate::partition::PartitionInfo;
use crate::partition::replica::case_collisions::CaseCollisions;
use crate::partition::shared::Shared;
use crate::partition::write::inline::InlineWrites;
use crate::partition::write::writer_pool::WriterPool;
use crate::producers::count::ProducerLimit;
use crate::segment::file_cache::FileCache;
use crate::{
    DataDir, Partition, ProducerHistory, ReplicatedWrite, Role, StorageError, StoreOptions,
};

#[derive(Clone, Copy)]
pub struct PartitionName<'a> {
    /// The topic's name.
    pub name: &'a str,
    pub topic: TopicId,
    pub index: i32,
    pub role: Role,
}

fn directory(partition: &PartitionName<'_>) -> String {
    format!("{}-{}", partition.name, partition.index)
}

/// The partitions of one data directory. Dropping the store closes it.
pub struct Store {
    shared: Arc<Shared>,
    topics: RwLock<HashMap<TopicId, BTreeMap<i32, Arc<Partition>>>>,
    ignores_case: bool,
    /// The deleted partitions whose directories are still to be removed.
    deleted: Mutex<Vec<Arc<Partition>>>,
    /// These directories were those of partitions that have moved to other nodes.
    moved: Mutex<Vec<PathBuf>>,
    /// This lock is held while those directories are removed or the store is closed. It is taken
    /// before `lifecycle`.
    removing: Mutex<()>,
    /// This lock is held while a partition is opened or the store is closed.
    lifecycle: Mutex<Lifecycle>,
    root: PathBuf,
}

struct Lifecycle {
    /// This is `None` once the store is closed, which releases the directory's lock.
    data_dir: Option<DataDir>,
    opened: u64,
    /// These names were found at the start, or could not be removed since. They are in lower case, as some
    /// file systems ignore case. No other directory can belong to a partition that is not open.
    stored_names: HashSet<String>,
}

impl Store {
    /// Opens the store, with no partition open and no thread running. This call blocks to replay
    /// the journal.
    pub fn open(data_dir: DataDir, mut options: StoreOptions) -> Result<Self, StorageError> {
        let (fs, root) = (data_dir.fs.clone(), data_dir.path().to_owned());
        let directories = Directories::new(fs.clone(), root.clone());
        if options.is_replicated {
            directories.finish_installs(&fs.list(&root).during("list", &root)?)?;
        }
        let names = fs.list(&root).during("list", &root)?;
        options.flush_on_ack &= fs.is_durable() && !options.is_replicated;
        let reserve = Reserve::new(fs.clone(), &root);
        let mut replay_failures = group_commit::replay(&*fs, &root, &names)?;
        if !replay_failures.is_empty() {
            replay_failures = reserve.lend(|| group_commit::replay(&*fs, &root, &names))?;
        }
        let journal =
            Arc::new(Journal::new(fs.clone(), root.clone(), options.journal_bytes, &names));
        let shared = Shared {
            directories,
            files: FileCache::new(options.max_open_files),
            pool: Arc::new(WriterPool::new(&options, journal.clone())),
            producer_limit: ProducerLimit::new(options.max_producers),
            producer_history: Arc::default(),
            inline_writes: InlineWrites::new(),
            coordinator_segment_sealed: Notify::new(),
            case_collisions: CaseCollisions::default(),
            journal,
            replay_failures,
            reserve,
            fs,
            options,
        };
        Ok(Self {
            shared: Arc::new(shared),
            topics: RwLock::default(),
            ignores_case: data_dir.ignores_case()?,
            deleted: Mutex::default(),
            removing: Mutex::default(),
            lifecycle: Mutex::new(Lifecycle {
                data_dir: Some(data_dir),
                opened: 0,
                stored_names: names.iter().map(|name| name.to_ascii_lowercase()).collect(),
            }),
            moved: Mutex::default(),
            root,
        })
    }

    /// Opens a partition, or returns it if it is open. This call blocks to recover it if its
    /// directory existed at the start; otherwise the disk is not touched.
    ///
    /// A partition that cannot be recovered is opened all the same, with a [`Partition::offline_reason`].
    pub fn open_partition(
        &self,
        name: &str,
        topic: TopicId,
        index: i32,
        role: Role,
    ) -> Arc<Partition> {
        self.open_partitions(&[PartitionName { name, topic, index, role }]).remove(0)
    }

    /// Opens several partitions, and recovers them in parallel. No partition may be named twice.
    pub fn open_partitions(&self, wanted: &[PartitionName<'_>]) -> Vec<Arc<Partition>> {
        let mut lifecycle = self.lifecycle.lock();
        let is_open = lifecycle.data_dir.is_some();
        let first_serial = lifecycle.opened;
        lifecycle.opened += wanted.len() as u64;
        let is_on_disk = |it: &PartitionName<'_>| {
            is_open && lifecycle.stored_names.contains(&directory(it).to_ascii_lowercase())
        };
        let open = |place: usize| {
            let PartitionName { topic, index, role, .. } = wanted[place];
            self.partition(topic, index).unwrap_or_else(|| {
                let (serial, name) = (first_serial + place as u64, directory(&wanted[place]));
                let info = PartitionInfo {
                    serial,
                    topic,
                    index,
                    dir: self.root.join(&name).into(),
                    name: name.into(),
                };
                let partition = Arc::new(Partition::open(
                    self.shared.clone(),
                    info,
                    role,
                    is_on_disk(&wanted[place]),
                ));
                if !is_open {
                    partition.stop_accepting();
                }
                if self.ignores_case && self.shared.options.is_replicated {
                    self.shared.case_collisions.insert(&partition.info().name, &partition);
                }
                self.shared.directories.live.lock().insert(topic);
                self.topics.write().entry(topic).or_default().insert(index, partition.clone());
                partition
            })
        };
        let needs_recovery =
            |it: &PartitionName<'_>| is_on_disk(it) && self.partition(it.topic, it.index).is_none();
        let stored: Vec<_> =
            (0..wanted.len()).filter(|&place| needs_recovery(&wanted[place])).collect();
        for_each(&stored, |&place| drop(open(place)));
        (0..wanted.len()).map(open).collect()
    }

    /// Returns the history, which the broker must tell of issued producer ids and of topics that
    /// were deleted before the start.
    pub fn producer_history(&self) -> &ProducerHistory {
        &self.shared.producer_history
    }

    /// Returns a partition if it is open.
    pub fn partition(&self, topic: TopicId, index: i32) -> Option<Arc<Partition>> {
        self.topics.read().get(&topic)?.get(&index).cloned()
    }

    /// Reports a sync that was made outside the store, along with the store's own.
    pub fn note_sync(&self, took: Duration) {
        (self.shared.options.on_sync)(took);
    }

    /// Returns all the open partitions.
    pub fn partitions(&self) -> Vec<Arc<Partition>> {
        self.topics.read().values().flat_map(BTreeMap::values).cloned().collect()
    }

    /// Writes the batches that `shard` has committed, each write to a different partition. Those
    /// that need syncs are written last and in parallel, so that their syncs overlap. This call
    /// blocks.
    pub fn commit(
        &self,
        shard: usize,
        writes: Vec<(TopicId, i32, ReplicatedWrite)>,
    ) -> Result<(), StorageError> {
        let mut slow = Vec::new();
        for (topic, index, placed) in writes {
            match self.partition(topic, index).filter(|it| it.takes_from(shard, &placed)) {
                Some(it) if it.next_write_needs_syncs() => {
                    slow.push((it, Mutex::new(Some(placed))))
                }
                Some(partition) => partition.commit(placed)?,
                // The partition has been deleted or has moved.
                None => {}
            }
        }
        try_all_on(slow.len(), &slow, |(partition, placed)| {
            placed.lock().take().map_or(Ok(()), |placed| partition.commit(placed))
        })
    }

    /// Fails the topic's pending writes, wakes its watchers and removes its files. This call
    /// blocks.
    ///
    /// Record the deletion durably first. Once this returns, even with an error, the name can be
    /// used again; [`sweep`](Self::sweep) removes whatever a crash or an error has left.
    ///
    /// In a cluster, where every write would wait for it, this only marks the topic as deleted.
    pub fn delete_topic(&self, topic: TopicId) -> Result<(), StorageError> {
        self.mark_deleted(topic);
        if self.shared.options.is_replicated { Ok(()) } else { self.remove_deleted_files() }
    }

    /// Deletes a topic, but its files stay until
    /// [`remove_deleted_files`](Self::remove_deleted_files) or the close. The name can be used
    /// again at once. This call blocks only for writes in progress.
    pub fn mark_deleted(&self, topic: TopicId) {
        let Some(partitions) = self.topics.write().remove(&topic) else { return };
        partitions.values().for_each(|partition| partition.mark_deleted());
        partitions.values().for_each(|partition| partition.release_files());
        self.shared.directories.deleted.lock().insert(topic);
        self.shared.directories.live.lock().remove(&topic);
        self.deleted.lock().extend(partitions.into_values());
    }

    /// Gives up this node's replica of a partition that other nodes hold, if there is one. The files are
    /// set aside until [`remove_deleted_files`](Self::remove_deleted_files), and the partition can be
    /// opened again at once. This call blocks.
    pub fn remove_replica(&self, name: PartitionName<'_>) -> Result<(), StorageError> {
        let (PartitionName { topic, index, .. }, name) = (name, directory(&name));
        let lifecycle = &mut *self.lifecycle.lock();
        let open = self.topics.write().get_mut(&topic).and_then(|it| it.remove(&index));
        if let Some(partition) = open {
            partition.mark_moved();
            partition.release_files();
            lifecycle.stored_names.insert(name.to_ascii_lowercase());
        }
        if lifecycle.data_dir.is_some()
            && lifecycle.stored_names.contains(&name.to_ascii_lowercase())
        {
            let aside = self.shared.directories.set_aside(&self.root.join(name), topic, index)?;
            self.moved.lock().extend(aside);
        }
        Ok(())
    }

    /// Removes the directories of the topics that have been marked as deleted, and of the replicas that
    /// have been given up. This call blocks.
    pub fn remove_deleted_files(&self) -> Result<(), StorageError> {
        let _removing = self.removing.lock();
        let moved = std::mem::take(&mut *self.moved.lock());
        if !moved.is_empty() && self.lifecycle.lock().data_dir.is_some() {
            self.shared.directories.remove_set_aside(&moved)?;
        }
        let partitions = std::mem::take(&mut *self.deleted.lock());
        // Once the store is closed, the directory is no longer this process's to change.
        if partitions.is_empty() || self.lifecycle.lock().data_dir.is_none() {
            return Ok(());
        }
        let infos = partitions.iter().map(|partition| partition.info());
        let dirs = Vec::from_iter(infos.map(|it| (&*it.dir, it.topic, it.index)));
        let outcome = self.shared.directories.remove_all(&dirs, self.shared.options.is_replicated);
        let topics = HashSet::<_>::from_iter(dirs.iter().map(|(_, topic, _)| *topic));
        self.shared.directories.deleted.lock().retain(|topic| !topics.contains(topic));
        self.shared.pool.retire_journal();
        self.shared.case_collisions.prune();
        outcome
    }

    /// Returns whether the file system takes names that differ only in letter case for the same.
    pub fn ignores_case(&self) -> bool {
        self.ignores_case
    }

    /// Lets `work` use the room that is kept for when the volume is full. It may write only to a
    /// partition of [`Role::Metadata`]. This call blocks.
    pub fn with_reserve<T>(&self, work: impl FnOnce() -> T) -> T {
        self.shared.reserve.lend(work)
    }

    /// Asks for the journal to be emptied soon, so that it keeps no copy of records that retention
    /// removes.
    pub fn retire_journal(&self) {
        self.shared.pool.retire_journal();
    }

    /// Waits until a partition of [`Role::Coordinator`] has sealed a segment, which compaction can then
    /// take. It returns at once if that has happened since the last call.
    pub async fn coordinator_segment_sealed(&self) {
        self.shared.coordinator_segment_sealed.notified().await;
    }

    /// Removes what deleted topics have left behind. Call it once every topic is open. This call
    /// blocks.
    ///
    /// A directory goes only if its `partition.metadata` names a topic that is not open and that
    /// `is_deleted`. Others are logged and kept, so that lost metadata does not cost the data too.
    pub fn sweep(&self, is_deleted: impl Fn(TopicId) -> bool) -> Result<(), StorageError> {
        let names = self.shared.fs.list(&self.root).during("list", &self.root)?;
        let sweep = |name: &String| self.shared.directories.sweep(name, &is_deleted);
        names.iter().map(sweep).fold(Ok(()), Result::and)
    }

    /// Rejects new appends, finishes the pending ones, syncs, saves checkpoints, joins the threads
    /// and unlocks the directory. This call blocks. An error means that a partition could not be
    /// left clean.
    pub fn close(&self) -> Result<(), StorageError> {
        if let Err(failure) = self.remove_deleted_files() {
            tracing::warn!("a deleted topic's files stay until the next start: {failure}");
        }
        let _no_removal = self.removing.lock();
        let mut lifecycle = self.lifecycle.lock();
        let Some(_data_dir) = lifecycle.data_dir.take() else { return Ok(()) };
        let partitions = self.partitions();
        for partition in &partitions {
            partition.stop_accepting();
            partition.flush();
        }
        self.shared.pool.close();
        try_all(&partitions, |partition| partition.close_files()).and(self.shared.journal.retire())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Err(failure) = self.close() {
            tracing::error!("{failure}");
        }
    }
}
