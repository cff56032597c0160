//! Random histories of writes, transactions, retention and compaction, against a list of all that
//! was written. Each cleanup also meets a crash at every file operation, and some meet a failure.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use clattering_log::*;
use clattering_records::*;
use fastrand::Rng;

use crate::consumer::consume;
use crate::rig::*;

const DELETE_RETENTION: Duration = Duration::from_millis(40);
/// Producers below this id are transactional, and this one is only idempotent.
const IDEMPOTENT: i64 = 2;

#[derive(Default)]
struct Model {
    committed: BTreeMap<Offset, Record>,
    open: HashMap<i64, Vec<Record>>,
    sequences: HashMap<i64, i32>,
    start: i64,
    end: i64,
    now: i64,
}

impl Model {
    /// Checks a log whose start may have moved as far as `max_start`. Returns what it shows.
    fn check(&self, rig: &Rig, max_start: i64, fetch_bytes: usize) -> Vec<Record> {
        assert!(rig.partition.offline_reason().is_none(), "{:?}", rig.partition.offline_reason());
        let (start, end) = bounds(rig);
        assert!((self.start..=max_start).contains(&start), "the log starts at {start}");
        assert_eq!(end, self.end);
        let first_open = self.open.values().map(|records| records[0].offset.0).min();
        let stable = Offset(first_open.unwrap_or(end).max(start));
        assert_eq!(rig.partition.view().last_stable, stable);

        let shown = consume(&rig.partition, fetch_bytes);
        assert!(shown.is_sorted_by(|a, b| a.offset < b.offset));
        shown
            .iter()
            .for_each(|record| assert_eq!(Some(record), self.committed.get(&record.offset)));
        let found = last_by_key(shown.iter());
        for (key, last) in last_by_key(self.committed.range(Offset(start)..stable).map(|it| it.1)) {
            let may_be_gone =
                last.value.is_none() && Timestamp(self.now) - last.timestamp >= DELETE_RETENTION;
            if found.contains_key(&key) || !may_be_gone {
                assert_eq!(found.get(&key), Some(&last));
            }
        }
        let producers = rig.partition.active_producers();
        let sequences = producers.iter().map(|it| (it.id.0, it.last_sequence + 1));
        assert_eq!(sequences.collect::<HashMap<_, _>>(), self.sequences);
        shown
    }
}

fn last_by_key<'a>(
    records: impl Iterator<Item = &'a Record>,
) -> HashMap<Option<Bytes>, &'a Record> {
    records.map(|record| (record.key.clone(), record)).collect()
}

struct History {
    rng: Rng,
    rig: Rig,
    model: Model,
}

impl History {
    fn step(&mut self) {
        self.model.now += self.rng.i64(0..6);
        match self.rng.u8(0..40) {
            0..22 => self.write(),
            22..26 => self.end_transaction(0),
            26..30 => self.end_transaction(1),
            30..35 => self.compact(),
            35 => self.delete_records(),
            36 => self.apply_retention(),
            37 => self.rig = self.rig.after_power_loss(),
            38 => self.rig = Rig::on(self.rig.fs.after_kill()),
            _ => {
                self.rig.store.close().unwrap();
                self.rig = self.rig.after_power_loss();
            }
        }
        self.model.check(&self.rig, self.model.start, self.rng.usize(0..600));
    }

    fn append(&mut self, batch: Batch) -> Vec<Record> {
        self.rig.segment_bytes = self.rng.u64(100..600);
        let base = self.rig.write(batch.clone());
        assert_eq!(base, self.model.end);
        self.model.end += i64::from(batch.record_count());
        batch.placed(Offset(base), LeaderEpoch(0)).records().map(Result::unwrap).collect()
    }

    fn write(&mut self) {
        let (id, count) = (self.rng.i64(0..5), self.rng.i32(1..5));
        let mut builder = BatchBuilder::new(self.rng.choice(Codec::ALL).unwrap());
        if id <= IDEMPOTENT {
            let sequence = self.model.sequences.entry(id).or_default();
            let (id, epoch) = (ProducerId(id), ProducerEpoch(0));
            builder = builder.producer(Producer { id, epoch, base_sequence: *sequence });
            *sequence += count;
        }
        if id < IDEMPOTENT {
            builder = builder.transactional();
        }
        for _ in 0..count {
            let (key, value) = ([self.rng.u8(0..12)], self.rng.u32(..).to_be_bytes());
            let value = (self.rng.u8(0..4) > 0).then_some(&value[..]);
            let header = Header { key: "h".into(), value: Some(vec![self.rng.u8(..)].into()) };
            let time = Timestamp(self.model.now - self.rng.i64(0..3));
            builder.push_with_headers(time, Some(&key), value, &[header][..self.rng.usize(0..2)]);
        }
        let records = self.append(builder.build());
        if id < IDEMPOTENT {
            self.model.open.entry(id).or_default().extend(records);
        } else {
            self.model.committed.extend(records.into_iter().map(|it| (it.offset, it)));
        }
    }

    fn end_transaction(&mut self, id: i64) {
        let Some(records) = self.model.open.remove(&id) else { return };
        let commit = self.rng.bool();
        self.append(marker(id, commit));
        if commit {
            self.model.committed.extend(records.into_iter().map(|it| (it.offset, it)));
        }
    }

    fn compact(&mut self) {
        let compaction = Compaction {
            delete_retention: DELETE_RETENTION,
            max_lag: Duration::from_millis(self.rng.u64(0..30)),
            min_dirty_ratio: self.rng.f64() / 2.0,
            segment_bytes: self.rng.u64(100..1500),
            memory_bytes: self.rng.choice([400, 1 << 20]).unwrap(),
            ..EAGER
        };
        let now = Timestamp(self.model.now);
        self.disturb(self.model.start, |log| log.compact(now, compaction, &|| false).is_ok());
    }

    fn delete_records(&mut self) {
        let Model { start, end, .. } = self.model;
        let before = self.rng.i64(0..=end).min(self.rng.i64(start..=end));
        let start = start.max(before);
        self.disturb(start, |log| log.delete_records(Offset(before)).is_ok());
        assert_eq!(self.model.start, start);
    }

    fn apply_retention(&mut self) {
        let retention = Retention {
            max_age: self.rng.bool().then(|| Duration::from_millis(self.rng.u64(0..200))),
            max_bytes: self.rng.bool().then(|| self.rng.u64(0..3000)),
        };
        let now = Timestamp(self.model.now);
        let twin = Rig::on(self.rig.fs.after_kill());
        twin.partition.apply_retention(now, retention).unwrap();
        self.disturb(bounds(&twin).0, |log| log.apply_retention(now, retention).is_ok());
    }

    /// Runs `cleanup` until it succeeds, perhaps through one failure, and then restarts from the
    /// moment before each of its file operations.
    fn disturb(&mut self, max_start: i64, cleanup: impl Fn(&Arc<Partition>) -> bool) {
        let images = Arc::new(Mutex::new(Vec::new()));
        let (fs, taken, failing) = (self.rig.fs.clone(), images.clone(), self.rng.usize(0..60));
        self.rig.fs.set_hook(move |operation, _| {
            let mut taken = taken.lock().unwrap();
            let changes_disk =
                ![Operation::Open, Operation::Read, Operation::List].contains(&operation);
            taken.push(changes_disk.then(|| fs.after_kill()));
            if taken.len() - 1 == failing { Err(std::io::Error::other("injected")) } else { Ok(()) }
        });
        if !cleanup(&self.rig.partition) {
            self.model.check(&self.rig, max_start, usize::MAX);
            assert!(cleanup(&self.rig.partition), "one failure must not last");
        }
        self.rig.fs.clear_hook();
        for image in images.lock().unwrap().drain(..).flatten() {
            let torn = image.after_power_loss(|unsynced| self.rng.usize(0..=unsynced));
            self.model.check(&Rig::on(torn), max_start, usize::MAX);
            let killed = Rig::on(image);
            self.model.check(&killed, max_start, usize::MAX);
            if self.rng.u8(0..4) == 0 {
                killed.partition.apply_retention(Timestamp(self.model.now), KEEP_ALL).unwrap();
                self.model.check(&killed.after_power_loss(), max_start, usize::MAX);
            }
        }
        self.model.start = bounds(&self.rig).0;
        assert!(self.model.start <= max_start);
        self.model.check(&self.rig.after_power_loss(), self.model.start, usize::MAX);
    }

    /// With everything settled and enough time gone, only each key's last value is left.
    fn finish(mut self) {
        (0..IDEMPOTENT).for_each(|id| self.end_transaction(id));
        for _ in 0..2 {
            self.model.now += 1000;
            self.rig.partition.compact(Timestamp(self.model.now), EAGER, &|| false).unwrap();
        }
        let shown = self.model.check(&self.rig, self.model.start, 1);
        assert_eq!(shown.len(), last_by_key(shown.iter()).len());
        assert!(shown.iter().all(|record| record.value.is_some()));
        self.rig.partition.apply_retention(Timestamp(self.model.now), KEEP_ALL).unwrap();
        let files = segment_bases(&self.rig.fs).into_iter().map(segment);
        let on_disk: usize = files.map(|path| read_file(&self.rig.fs, path).len()).sum();
        assert_eq!(on_disk as u64, self.rig.partition.size_bytes());
        assert!(!names(&self.rig.fs, "/data/t-0").iter().any(|name| name.ends_with("cleaned")));
    }
}

#[test]
fn cleanup_keeps_each_keys_last_committed_value_and_every_offset_through_any_crash() {
    for seed in 0..8 {
        println!("seed {seed}");
        let model = Model { now: 10, ..Model::default() };
        let mut history = History { rng: Rng::with_seed(seed), rig: Rig::new(), model };
        (0..90).for_each(|_| history.step());
        history.finish();
    }
}
