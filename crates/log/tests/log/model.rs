//! Seeded runs against a model that is a list of batches.

use std::sync::atomic::{AtomicU32, Ordering};

use clattering_log::*;
use clattering_records::*;
use fastrand::Rng;

use crate::rig::*;

const PRODUCERS: i64 = 3;

struct Run {
    rng: Rng,
    options: StoreOptions,
    rig: Rig,
    /// Every acknowledged batch, in its place.
    model: Vec<Batch>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let options = StoreOptions { max_open_files: rng.usize(1..5), ..without_journal() };
        Self {
            rig: Rig::with(MemoryFs::default(), options.clone()),
            rng,
            options,
            model: Vec::new(),
        }
    }

    fn step(&mut self) {
        self.rig.segment_bytes = self.rng.u64(60_000..250_000);
        match self.rng.u8(..12) {
            0..4 => self.append(),
            4 => self.append_on_a_failing_disk(),
            5 => self.repeat(),
            6 => self.restart(),
            7..10 => self.read(),
            _ => self.look_up_time(),
        }
        assert_eq!(self.rig.partition.view().high_watermark, end(&self.model));
    }

    /// The next batch of a random producer, placed after `log`.
    fn new_batch(&mut self, log: &[Batch]) -> Batch {
        let mut builder =
            BatchBuilder::new(self.rng.choice([Codec::None, Codec::None, Codec::Zstd]).unwrap());
        let id = ProducerId(self.rng.i64(-1..PRODUCERS));
        if id != ProducerId::NONE {
            let base_sequence =
                batches_of(log, id).next().map_or(0, |last| last.last_sequence() + 1);
            builder = builder.producer(Producer { id, epoch: ProducerEpoch(0), base_sequence });
        }
        for _ in 0..self.rng.usize(1..4) {
            let time = Timestamp(end(log).0 * 10 + self.rng.i64(0..300));
            let size = self.rng.choice([0, 100, 3_000, 12_000]).unwrap();
            builder.push(time, None, Some(&vec![self.rng.u8(..); size]));
        }
        builder.build().placed(end(log), LeaderEpoch(0))
    }

    fn append(&mut self) {
        let mut log = std::mem::take(&mut self.model);
        let mut receipts = Vec::new();
        for _ in 0..self.rng.usize(1..12) {
            let batch = self.new_batch(&log);
            let receipt =
                self.rig.submit(batch.clone().placed(Offset(0), LeaderEpoch(99))).unwrap();
            assert_eq!(receipt.base_offset, batch.base_offset());
            receipts.push(receipt);
            log.push(batch);
        }
        receipts.iter().for_each(|receipt| receipt.wait().unwrap());
        self.model = log;
    }

    fn append_on_a_failing_disk(&mut self) {
        let first = self.rng.u32(..6);
        let (failing, count) = (first..first + self.rng.u32(1..8), AtomicU32::new(0));
        self.rig.fs.set_hook(move |_, _| {
            match failing.contains(&count.fetch_add(1, Ordering::SeqCst)) {
                true => Err(std::io::Error::other("injected")),
                false => Ok(()),
            }
        });
        for _ in 0..4 {
            let batch = self.new_batch(&self.model.clone());
            if self.rig.submit(batch.clone()).unwrap().wait().is_ok() {
                self.model.push(batch);
            }
        }
        self.rig.fs.clear_hook();
        self.read();
        self.append();
    }

    fn repeat(&mut self) {
        let (id, age) = (ProducerId(self.rng.i64(0..PRODUCERS)), self.rng.usize(..7));
        let Some(original) = batches_of(&self.model, id).nth(age) else { return };
        match self.rig.submit(original.clone()) {
            Ok(receipt) => assert!(age < 5 && receipt.base_offset == original.base_offset()),
            Err(rejection) => {
                assert!(age >= 5 && matches!(rejection, Rejection::OutOfOrderSequence { .. }))
            }
        }
    }

    /// Stops, is killed, or loses power in the middle of a write.
    fn restart(&mut self) {
        let fs = match self.rng.u8(..3) {
            0 => {
                self.rig.store.close().unwrap();
                self.rig.fs.after_kill()
            }
            kind => {
                let batch = self.new_batch(&self.model.clone());
                let gate = SyncGate::on(&self.rig.fs);
                self.rig.submit(batch.clone()).unwrap();
                gate.arrival();
                if kind == 1 {
                    self.model.push(batch);
                    self.rig.fs.after_kill()
                } else {
                    self.rig.fs.after_power_loss(|unsynced| self.rng.usize(..unsynced.max(1)))
                }
            }
        };
        self.rig = Rig::with(fs, self.options.clone());
        let replayed: Vec<_> = self.rig.partition.replay().map(Result::unwrap).collect();
        assert!(replayed == self.model);
    }

    fn read(&mut self) {
        let from = Offset(self.rng.i64(0..=end(&self.model).0));
        let wanted: Vec<_> = self.model.iter().filter(|batch| batch.next_offset() > from).collect();
        let boundary: usize =
            wanted.iter().take(self.rng.usize(..20)).map(|batch| batch.size()).sum();
        let max_bytes = (boundary + self.rng.usize(..3)).saturating_sub(1);
        let limit = ReadLimit { max_bytes, at_least_one: self.rng.bool() };
        let in_next_segment =
            |it: &&&Batch| self.rig.fs.open(segment(it.base_offset().0).as_ref()).is_ok();
        let reachable = 1 + wanted.iter().skip(1).take_while(|it| !in_next_segment(it)).count();
        let mut expected = Vec::new();
        for batch in wanted.iter().take(reachable) {
            if expected.len() + batch.size() > max_bytes
                && !(expected.is_empty() && limit.at_least_one)
            {
                break;
            }
            expected.extend_from_slice(&batch.to_bytes());
        }
        let located = self.rig.partition.locate(from, limit).unwrap();
        assert!(located.read().unwrap() == expected, "from {from} with {limit:?}");
        let available: usize = wanted.iter().map(|batch| batch.size()).sum();
        assert_eq!(located.view.end_position - located.position, available as u64);
    }

    fn look_up_time(&mut self) {
        let records = self.model.iter().flat_map(Batch::records).map(Result::unwrap);
        let times: Vec<_> = records.map(|record| (record.offset, record.timestamp)).collect();
        let first_from = |target| times.iter().copied().find(|&(_, time)| time >= target);
        let pair =
            |found: Option<TimestampMatch>| found.map(|found| (found.offset, found.timestamp));
        for _ in 0..10 {
            let near = self.rng.choice(&times).map_or(0, |(_, time)| time.0);
            let target = Timestamp(near + self.rng.i64(0..2));
            assert_eq!(
                pair(self.rig.partition.find_timestamp(target).unwrap()),
                first_from(target)
            );
        }
        let newest = times.iter().map(|&(_, time)| time).max().and_then(first_from);
        assert_eq!(pair(self.rig.partition.find_max_timestamp().unwrap()), newest);
    }
}

fn end(log: &[Batch]) -> Offset {
    log.last().map_or(Offset(0), |last| last.next_offset())
}

/// Newest first.
fn batches_of(log: &[Batch], id: ProducerId) -> impl Iterator<Item = &Batch> {
    log.iter().rev().filter(move |batch| batch.producer().is_some_and(|producer| producer.id == id))
}

#[test]
fn the_log_behaves_as_a_list_of_batches() {
    for seed in 0..40 {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        (0..80).for_each(|_| run.step());
    }
}
