//! A killed broker's files, edited: they are served or refused, and a repair makes them usable.
//!
//! The input is a list of edits, of five bytes each: a file, a kind, a position and a value.

use std::io::IoSlice;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use clattering_log::*;
use clattering_records::*;

use crate::batches::mend_checksum;

const TOPIC: TopicId = TopicId(uuid::Uuid::from_u128(7));
const OWNER: Identity = Identity { mode: Mode::Single, node_id: 1, cluster_id: None };

static KILLED: LazyLock<(MemoryFs, Vec<PathBuf>)> = LazyLock::new(|| {
    let fs = MemoryFs::default();
    let (_store, partition) = open(&fs, StoreOptions { journal_bytes: 2000, ..Default::default() });
    for sequence in 0..11 {
        let (id, epoch) = (ProducerId(1), ProducerEpoch(0));
        let producer = Producer { id, epoch, base_sequence: sequence - sequence / 3 };
        let mut builder = BatchBuilder::new(Codec::None).producer(producer).transactional();
        builder.push(Timestamp(sequence.into()), Some(b"k"), Some(b"v"));
        let marker = Marker {
            producer_id: id,
            producer_epoch: epoch,
            commit: sequence == 5,
            coordinator_epoch: 1,
        };
        let batch = if sequence % 3 == 2 { marker.to_batch(Timestamp(1)) } else { builder.build() };
        let roll = Roll { segment_bytes: 300, segment_age: Duration::MAX };
        let (leader_epoch, now) = (LeaderEpoch(0), Timestamp(0));
        let append = Append { batch, leader_epoch, now, expect_offset: None, roll, guard: None };
        partition.submit(append).expect("it is in order").wait().expect("the disk works");
    }
    let fs = fs.after_kill();
    let list = |dir: &str| {
        Vec::from_iter(
            fs.list(dir.as_ref()).expect("it exists").iter().map(|it| Path::new(dir).join(it)),
        )
    };
    let journals =
        list("data").into_iter().filter(|it| it.extension().is_some_and(|it| it == "journal"));
    let files = journals.chain(list("data/t-0")).collect();
    (fs, files)
});

fn lock(fs: &MemoryFs) -> DataDir {
    DataDir::open(Arc::new(fs.clone()), "data".as_ref(), &OWNER, || "id".into())
        .expect("it is free")
}

fn open(fs: &MemoryFs, options: StoreOptions) -> (Store, Arc<Partition>) {
    let store = Store::open(lock(fs), options).expect("one partition does not stop a start");
    let partition = store.open_partition("t", TOPIC, 0, Role::Data);
    (store, partition)
}

pub fn run(input: &[u8]) {
    let (fs, files) = (KILLED.0.after_kill(), &KILLED.1);
    for &[file, kind, high, low, value] in input.as_chunks().0 {
        edit(
            &fs,
            &files[usize::from(file) % files.len()],
            kind,
            u16::from_be_bytes([high, low]).into(),
            value,
        );
    }
    let (_store, partition) = open(&fs.after_kill(), StoreOptions::default());
    partition.replay().for_each(drop);
    drop((
        partition.find_timestamp(Timestamp(4)),
        partition.find_max_timestamp(),
        partition.scan_from(Offset(0)),
    ));
    drop(partition.locate_committed(Offset(3), ReadLimit { max_bytes: 100, at_least_one: true }));

    let findings = check(&lock(&fs), true).map(|report| report.findings);
    // An edit with a mended checksum is a forgery, which no check can be asked to find.
    let is_forged = input.as_chunks::<5>().0.iter().any(|edit| edit[1] % 8 > 4);
    if !is_forged && findings.is_ok_and(|all| all.iter().all(|it| it.remedy != Remedy::None)) {
        let (_store, partition) = open(&fs, StoreOptions::default());
        partition.replay().for_each(|batch| drop(batch.expect("a repaired partition is readable")));
    }
}

fn edit(fs: &MemoryFs, path: &Path, kind: u8, position: usize, value: u8) -> Option<()> {
    let file = fs.open(path).ok()?;
    let mut bytes = vec![0; file.size().ok()? as usize];
    file.read_at(&mut bytes, 0).ok()?;
    let at = position % (bytes.len() + 1);
    match kind % 8 {
        0 => return fs.remove_file(path).ok(),
        1 => bytes.truncate(at),
        2 => bytes.insert(at, value),
        3 => bytes.extend_from_within(at..bytes.len().min(at + usize::from(value))),
        4 => *bytes.get_mut(at)? = value,
        _ => {
            *bytes.get_mut(at)? = value;
            let mut rest = &mut bytes[..];
            while let Some(batch) =
                BatchHeader::parse(rest).ok().and_then(|it| rest.split_off_mut(..it.size()))
            {
                mend_checksum(batch);
            }
        }
    }
    fs.create(path).ok()?.write_at(&mut [IoSlice::new(&bytes)], 0).ok()
}

pub fn seeds() -> Vec<Vec<u8>> {
    (0..12).flat_map(|file| (0..6).map(move |kind| vec![file, kind, 0, 90, 9])).collect()
}
