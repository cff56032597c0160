//! The workers, the clock and the faults. Each step is one thing that the seed chooses.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::Duration;

use clattering_coordinator::{
    AcknowledgementBatch, AcquireMode, AcquireRequest, LogBatch, NextRead, ShareKey,
    SharePartitionView, Ticket, check_acknowledgements,
};
use clattering_metadata::{Image, Settings, ShareGroupSettings};
use clattering_records::{LeaderEpoch, Offset, Timestamp, TopicId};
use fastrand::Rng;

use crate::broker::Broker;
use crate::data::{DataLog, MAX_BATCH_RECORDS};
use crate::model::{ACCEPT, Model, Promises, REJECT, RELEASE, RENEW};

const WORKERS: usize = 4;
const FAULTY_STEPS: usize = 1000;
const LOCK_MS: i64 = 400;

pub struct World {
    rng: Rng,
    is_traced: bool,
    has_faults: bool,
    now: Timestamp,
    /// The disk may be slow at first, so that a crash can lose the first start offset.
    disk_stalled_until: Timestamp,
    key: ShareKey,
    settings: ShareGroupSettings,
    data: DataLog,
    broker: Broker,
    model: Model,
    told: Promises,
    workers: [Worker; WORKERS],
    awaited: HashMap<Ticket, Awaited>,
    next_ticket: u64,
    reached: BTreeSet<&'static str>,
}

#[derive(Default)]
struct Worker {
    /// The worker believes that it holds these.
    held: BTreeSet<i64>,
    /// Its fetch has read these batches from this offset on, and has not acquired them yet.
    read: Option<(Offset, Vec<LogBatch>)>,
}

/// This is what a reply will tell its worker.
enum Awaited {
    Position { worker: usize, start: i64, offsets: Range<Offset> },
    Accepted(Vec<i64>),
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let no_settings: [(&str, &str); 0] = [];
        let settings = ShareGroupSettings {
            record_lock_duration: Duration::from_millis(LOCK_MS as u64),
            delivery_count_limit: rng.i16(2..=5),
            max_record_locks: rng.usize(10..60),
            dead_letter_topic: rng.bool().then(|| "dlq".into()),
            ..Settings::new(no_settings).unwrap().share_group(&Image::default(), "g")
        };
        let model = Model::new(settings.delivery_count_limit);
        Self {
            disk_stalled_until: Timestamp(rng.i64(-LOCK_MS..LOCK_MS)),
            rng,
            is_traced,
            has_faults: true,
            now: Timestamp(0),
            key: ShareKey { group: "g".into(), topic: TopicId::NONE, partition: 0 },
            settings,
            data: DataLog::default(),
            broker: Broker::load(Vec::new(), model.clone()),
            model,
            told: Promises::default(),
            workers: Default::default(),
            awaited: HashMap::new(),
            next_ticket: 0,
            reached: BTreeSet::new(),
        }
    }

    /// Returns the states that the run has reached.
    pub fn run(mut self) -> BTreeSet<&'static str> {
        (0..FAULTY_STEPS).for_each(|_| self.step());
        self.has_faults = false;
        let is_done =
            |world: &Self| world.view().is_some_and(|it| it.start_offset == world.data.end);
        let ends = (0..50 * FAULTY_STEPS).any(|_| {
            self.step();
            is_done(&self) && self.told.start.is_some()
        });
        assert!(ends, "the work does not end: {:#?}", self.view());
        self.model.assert_complete(
            &self.data,
            &self.told,
            self.settings.dead_letter_topic.is_some(),
        );
        self.reached
    }

    fn step(&mut self) {
        let worker = self.rng.usize(..WORKERS);
        match self.rng.u8(..if self.has_faults { 100 } else { 78 }) {
            0..16 => self.plan(worker),
            16..34 => self.acquire(worker),
            34..54 => self.acknowledge(worker),
            54..68 if self.now < self.disk_stalled_until => {}
            54..68 => self.broker.sync(self.rng.usize(1..8)),
            68..74 => self.pass_time(),
            74..78 => self.copy_dead_letters(),
            78..91 => self.data.produce(&mut self.rng),
            91 | 92 => self.close_session(worker),
            93 | 94 => self.broker.compact(self.rng.usize(..10)),
            95 => self.data.compact(&mut self.rng),
            96 => self.workers[worker].held.clear(),
            97 if self.rng.u8(..4) == 0 => self.apply_retention(),
            97 => {}
            _ => self.crash(),
        }
        self.broker.drain(&self.model);
        for ticket in self.broker.take_replies() {
            self.receive(ticket);
        }
        self.check_view();
    }

    fn trace(&self, event: std::fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{:>6} {event}", self.now.0);
        }
    }

    fn view(&self) -> Option<SharePartitionView> {
        self.view_from(self.data.start)
    }

    fn view_from(&self, log_start: i64) -> Option<SharePartitionView> {
        let log = ("t", LeaderEpoch(0), Offset(log_start)..Offset(self.data.end));
        self.broker.coordinator.inspect(&self.settings, &self.key, log)
    }

    fn check_view(&mut self) {
        let Some(view) = self.view() else { return };
        let records = (view.start_offset..view.end_offset).filter(|it| self.data.has_record(*it));
        let bound = self.settings.max_record_locks + MAX_BATCH_RECORDS as usize;
        assert!(records.count() < bound, "the state is not bounded: {view:#?}");
        let mut expiries = view.in_flight.iter().filter_map(|it| it.lock_expires_at_ms);
        assert!(expiries.all(|expiry| expiry > self.now.0), "a lock outlives its deadline");
        self.reached.extend((view.counters.over_delivery_limit > 0).then_some("delivery limit"));
    }

    fn await_reply(&mut self, awaited: Awaited) -> Ticket {
        self.next_ticket += 1;
        self.awaited.insert(Ticket(self.next_ticket), awaited);
        Ticket(self.next_ticket)
    }

    fn receive(&mut self, ticket: Ticket) {
        match self.awaited.remove(&ticket).expect("each ticket gets one reply") {
            Awaited::Accepted(offsets) => self.told.accepted.extend(offsets),
            Awaited::Position { worker, start, offsets } => {
                self.told.start.get_or_insert(start);
                if offsets.start.0 >= self.data.start {
                    let batches = self.data.read(&offsets, self.rng.usize(1..10));
                    self.workers[worker].read = Some((offsets.start, batches));
                }
            }
        }
    }

    /// The group starts at the latest offset, so that a start offset which is lost loses records.
    fn plan(&mut self, worker: usize) {
        let Self { broker: Broker { coordinator, .. }, now, settings, key, data, .. } = self;
        coordinator.initialize(*now, key, Offset(data.end)).unwrap();
        match coordinator.next_read(*now, settings, key, Offset(data.start), self.rng.i32(1..20)) {
            NextRead::Offsets(offsets) => {
                let start = self.view().unwrap().start_offset;
                let ticket = self.await_reply(Awaited::Position { worker, start, offsets });
                self.broker.coordinator.confirm_start(&self.key, ticket);
            }
            NextRead::AtLockLimit => _ = self.reached.insert("at the limit on locks"),
            NextRead::Uninitialized => unreachable!("the share-partition has been initialized"),
        }
    }

    fn acquire(&mut self, worker: usize) {
        let Some((from, batches)) = self.workers[worker].read.take() else { return };
        let request = AcquireRequest {
            member: worker.to_string().into(),
            mode: [AcquireMode::BatchOptimized, AcquireMode::RecordLimit][worker % 2],
            max_records: self.rng.i32(1..12),
            batch_size: self.rng.i32(1..12),
        };
        let Self { broker, now, settings, key, .. } = self;
        let acquired = broker.coordinator.acquire(*now, settings, key, &request, (from, &batches));
        self.trace(format_args!("{worker} acquires from {from}: {acquired:?}"));
        let offsets =
            Vec::from_iter(acquired.iter().flat_map(|it| it.first_offset..=it.last_offset));
        let is_within_limit = offsets.len() <= request.max_records as usize;
        assert!(is_within_limit || request.mode == AcquireMode::BatchOptimized, "too many records");
        for range in acquired {
            self.model.acquire((worker, self.now.0 + LOCK_MS), range, &self.data, &self.told);
        }
        let is_reply_lost = self.has_faults && self.rng.u8(..12) == 0;
        self.workers[worker].held.extend(offsets.into_iter().filter(|_| !is_reply_lost));
    }

    /// Chooses what a worker says of some of its records. Every 37th record is one that always fails.
    fn decide(&mut self, worker: usize) -> Vec<(i64, i8)> {
        let (held, rng) = (&mut self.workers[worker].held, &mut self.rng);
        let chosen = held.iter().skip(rng.usize(..=held.len()) / 2).take(rng.usize(1..12));
        let decisions = Vec::from_iter(chosen.map(|&offset| match rng.u8(..20) {
            _ if !self.has_faults => (offset, ACCEPT),
            _ if offset % 37 == 0 => (offset, RELEASE),
            0 => (offset, REJECT),
            1 => (offset, RENEW),
            2..5 => (offset, RELEASE),
            _ => (offset, ACCEPT),
        }));
        decisions.iter().filter(|it| it.1 != RENEW).for_each(|it| _ = held.remove(&it.0));
        decisions
    }

    fn acknowledge(&mut self, worker: usize) {
        let decisions = self.decide(worker);
        let Some(start) = self.view_from(0).map(|view| view.start_offset) else { return };
        let batches = Vec::from_iter(decisions.chunk_by(|a, b| a.0 + 1 == b.0).map(|run| {
            let is_uniform = run.iter().all(|it| it.1 == run[0].1);
            let types = run.iter().map(|it| it.1).take(if is_uniform { 1 } else { run.len() });
            let (first_offset, last_offset) = (run[0].0, run[run.len() - 1].0);
            AcknowledgementBatch { first_offset, last_offset, types: types.collect() }
        }));
        check_acknowledgements(&batches, true).unwrap();
        let Self { broker, now, settings, key, .. } = self;
        let outcome =
            broker.coordinator.acknowledge(*now, settings, key, &worker.to_string(), &batches);
        self.trace(format_args!("{worker} acknowledges {decisions:?}: {outcome:?}"));
        if outcome.is_err() {
            let holds =
                |it: &(i64, i8)| self.model.is_held_by(worker, it.0) && it.0 >= self.data.start;
            assert!(!decisions.iter().all(holds), "a record's holder was refused");
            self.reached.insert("refused acknowledgement");
            return;
        }
        for &(offset, kind) in decisions.iter().filter(|it| it.0 >= start) {
            self.model.acknowledge((worker, self.now.0 + LOCK_MS), offset, kind);
        }
        let accepted = decisions.iter().filter(|it| it.1 == ACCEPT).map(|it| it.0).collect();
        let ticket = self.await_reply(Awaited::Accepted(accepted));
        self.broker.coordinator.confirm_writes(ticket);
    }

    fn close_session(&mut self, worker: usize) {
        self.trace(format_args!("{worker} closes its session"));
        let Self { broker, now, settings, key, .. } = self;
        broker.coordinator.release_member(*now, settings, key, &worker.to_string());
        self.model.take_back(|(holder, _)| holder == worker);
        self.workers[worker] = Worker::default();
    }

    fn pass_time(&mut self) {
        self.now.0 += self.rng.i64(0..LOCK_MS / 2);
        if self.broker.coordinator.next_deadline().is_some_and(|deadline| deadline <= self.now) {
            self.broker.coordinator.advance(self.now, |_| self.settings.clone());
        }
        if self.model.take_back(|(_, expiry)| expiry <= self.now.0) {
            self.trace(format_args!("locks expire"));
            self.reached.insert("lock expired");
        }
    }

    fn copy_dead_letters(&mut self) {
        let Some(range) = self.broker.take_dead_letters() else { return };
        self.trace(format_args!("{:?} go to the dead-letter topic", range.offsets));
        self.told.dead_letters.extend(range.offsets.start.0..range.offsets.end.0);
        self.broker.coordinator.finish_dead_letters(self.now, &self.settings, &range, None);
        self.reached.insert("dead letter");
    }

    fn apply_retention(&mut self) {
        let Some(view) = self.view() else { return };
        self.data.delete_before(view.start_offset + self.rng.i64(-10..20));
        self.trace(format_args!("the log starts at {}", self.data.start));
        let has_passed = self.data.start > view.start_offset;
        self.reached.extend(has_passed.then_some("retention passed the start offset"));
    }

    /// The workers go on believing that they hold their records.
    fn crash(&mut self) {
        let has_lost;
        (self.model, has_lost) = self.broker.crash();
        self.awaited.clear();
        self.trace(format_args!("the broker crashes"));
        self.reached.extend(has_lost.then_some("crash that loses a write"));
    }
}
