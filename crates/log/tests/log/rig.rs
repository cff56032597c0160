//! A store on a disk in memory, and the means to disturb that disk.

use std::io::{self, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clattering_log::*;
use clattering_records::*;
use uuid::Uuid;

pub const TOPIC: TopicId = topic_id(1);
pub const SINGLE: Identity = Identity { mode: Mode::Single, node_id: 1, cluster_id: None };
pub const EVERYTHING: ReadLimit = ReadLimit { max_bytes: usize::MAX, at_least_one: false };

pub const fn topic_id(number: u128) -> TopicId {
    TopicId(Uuid::from_u128(number))
}

pub fn open_store(fs: &MemoryFs, options: StoreOptions) -> Store {
    let dir = DataDir::open(Arc::new(fs.clone()), Path::new("/data"), &SINGLE, || "id".into());
    Store::open(dir.unwrap(), options).unwrap()
}

/// Each write syncs its own segment, where a test can watch it.
pub fn without_journal() -> StoreOptions {
    StoreOptions { journal_bytes: 0, ..StoreOptions::default() }
}

pub fn without_flush() -> StoreOptions {
    StoreOptions { flush_on_ack: false, ..StoreOptions::default() }
}

/// Partition `t-0` of a store.
pub struct Rig {
    pub fs: MemoryFs,
    pub store: Store,
    pub partition: Arc<Partition>,
    pub segment_bytes: u64,
}

impl Rig {
    pub fn new() -> Self {
        Self::on(MemoryFs::default())
    }

    pub fn on(fs: MemoryFs) -> Self {
        Self::with(fs, without_journal())
    }

    pub fn with(fs: MemoryFs, options: StoreOptions) -> Self {
        let store = open_store(&fs, options);
        let partition = store.open_partition("t", TOPIC, 0, Role::Data);
        Self { fs, store, partition, segment_bytes: 1 << 30 }
    }

    pub fn submit(&self, batch: Batch) -> Result<Receipt, Rejection> {
        self.partition.submit(append(batch, self.segment_bytes))
    }

    /// Appends, waits, and returns the base offset.
    pub fn write(&self, batch: Batch) -> i64 {
        let receipt = self.submit(batch).unwrap();
        receipt.wait().unwrap();
        receipt.base_offset.0
    }

    pub fn values(&self) -> Vec<String> {
        values(&self.partition)
    }

    /// Closes the store and returns its disk.
    pub fn stop(self) -> MemoryFs {
        self.store.close().unwrap();
        self.fs
    }

    /// Starts again on only what was synced.
    pub fn after_power_loss(&self) -> Self {
        Self::on(self.fs.after_power_loss(|_| 0))
    }
}

pub fn append(batch: Batch, segment_bytes: u64) -> Append {
    let (leader_epoch, now) = (LeaderEpoch(0), Timestamp(0));
    Append {
        batch,
        leader_epoch,
        now,
        expect_offset: None,
        roll: Roll { segment_bytes, segment_age: Duration::MAX },
        guard: None,
    }
}

pub fn values(partition: &Partition) -> Vec<String> {
    let records = partition.replay().flat_map(|batch| batch.unwrap().records());
    records
        .map(|record| String::from_utf8(record.unwrap().value.unwrap().into()).unwrap())
        .collect()
}

pub fn batch(value: &str) -> Batch {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(Timestamp(1), None, Some(value.as_bytes()));
    builder.build()
}

/// A batch of producer 7.
pub fn sequenced(epoch: i16, base_sequence: i32, records: usize) -> Batch {
    let producer = Producer { id: ProducerId(7), epoch: ProducerEpoch(epoch), base_sequence };
    let mut builder = BatchBuilder::new(Codec::None).producer(producer);
    (0..records).for_each(|_| builder.push(Timestamp(1), None, Some(b"v")));
    builder.build()
}

pub fn segment(base: i64) -> PathBuf {
    format!("/data/t-0/{base:020}.log").into()
}

pub fn is_segment(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "log")
}

pub fn names(fs: &MemoryFs, dir: &str) -> Vec<String> {
    fs.list(Path::new(dir)).unwrap()
}

pub fn read_file(fs: &MemoryFs, path: impl AsRef<Path>) -> Vec<u8> {
    let file = fs.open(path.as_ref()).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(&mut bytes, 0).unwrap();
    bytes
}

pub fn write_file(fs: &MemoryFs, path: impl AsRef<Path>, bytes: &[u8]) {
    fs.create(path.as_ref()).unwrap().write_at(&mut [IoSlice::new(bytes)], 0).unwrap();
}

/// Fails the given operations until the hook is cleared.
pub fn fail(fs: &MemoryFs, failing: &'static [Operation]) {
    fs.set_hook(|operation, _| match failing.contains(&operation) {
        true => Err(io::ErrorKind::StorageFull.into()),
        false => Ok(()),
    });
}

/// Collects the segments that `wanted` is done to.
pub fn trace(fs: &MemoryFs, wanted: Operation) -> impl Fn() -> Vec<PathBuf> + use<> {
    let paths = Arc::new(Mutex::new(Vec::new()));
    let seen = paths.clone();
    fs.set_hook(move |operation, path| {
        if operation == wanted && is_segment(path) {
            seen.lock().unwrap().push(path.to_owned());
        }
        Ok(())
    });
    move || paths.lock().unwrap().clone()
}

/// Holds each sync of a segment until the test decides on it. Dropping it lets all through.
pub struct SyncGate {
    arrivals: Receiver<PathBuf>,
    verdicts: Sender<io::Result<()>>,
}

impl SyncGate {
    pub fn on(fs: &MemoryFs) -> Self {
        let ((arrive, arrivals), (verdicts, verdict)) = (channel(), channel());
        let verdict = Mutex::new(verdict);
        fs.set_hook(move |operation, path| {
            if operation == Operation::Sync && is_segment(path) && arrive.send(path.into()).is_ok()
            {
                return verdict.lock().unwrap().recv().unwrap_or(Ok(()));
            }
            Ok(())
        });
        Self { arrivals, verdicts }
    }

    /// Waits until a sync is being held.
    pub fn arrival(&self) -> PathBuf {
        self.arrivals.recv().unwrap()
    }

    pub fn pass(&self) {
        self.verdicts.send(Ok(())).unwrap();
    }

    pub fn fail(self) {
        self.verdicts.send(Err(io::Error::other("the disk failed"))).unwrap();
    }
}

pub const KEEP_ALL: Retention = Retention { max_age: None, max_bytes: None };
/// Cleans whatever is dirty, the last segment included once the clock has passed its first batch.
pub const EAGER: Compaction = Compaction {
    delete_retention: Duration::from_millis(100),
    min_lag: Duration::ZERO,
    max_lag: Duration::ZERO,
    min_dirty_ratio: 0.0,
    segment_bytes: 1 << 30,
    memory_bytes: 1 << 20,
};

/// One record, written `key=value`, or `key` alone for a tombstone.
pub fn keyed(record: &str, time: i64) -> Batch {
    with_record(BatchBuilder::new(Codec::None), record, time)
}

pub fn transactional(id: i64, base_sequence: i32, record: &str) -> Batch {
    let producer = Producer { id: ProducerId(id), epoch: ProducerEpoch(0), base_sequence };
    with_record(BatchBuilder::new(Codec::None).producer(producer).transactional(), record, 1)
}

fn with_record(mut builder: BatchBuilder, record: &str, time: i64) -> Batch {
    let mut parts = record.split('=').map(str::as_bytes);
    builder.push(Timestamp(time), parts.next(), parts.next());
    builder.build()
}

pub fn marker(id: i64, commit: bool) -> Batch {
    let (producer_id, producer_epoch) = (ProducerId(id), ProducerEpoch(0));
    Marker { producer_id, producer_epoch, commit, coordinator_epoch: 1 }.to_batch(Timestamp(1))
}

/// The base offsets of the segments on the disk.
pub fn segment_bases(fs: &MemoryFs) -> Vec<i64> {
    let names = names(fs, "/data/t-0");
    names.iter().filter_map(|name| name.strip_suffix(".log")?.parse().ok()).collect()
}

/// The log start and the high watermark.
pub fn bounds(rig: &Rig) -> (i64, i64) {
    let view = rig.partition.view();
    (view.log_start.0, view.high_watermark.0)
}

pub fn with_flip(bytes: &[u8], at: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[at] ^= 0x10;
    bytes
}
