//! `clattering demo --share`: a consumer group and a share group get the same records, and each has
//! one slow worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use clattering::{Broker, NewRecord};
use clattering_client::{
    Acknowledgement, Client, Consumer, Credentials, PartitionRecords, Position, ShareConsumer,
    Source,
};
use clattering_records::Offset;

use super::{DemoArgs, SESSION_TIMEOUT, TICK};
use crate::cli::output::print;
use crate::cli::platform;

const TOPIC: &str = "twigs";
const PARTITIONS: usize = 2;
const CONSUMER_GROUP: &str = "owners";
const SHARE_GROUP: &str = "sharers";
const RECORDS_PER_ROUND: usize = 60;
const SLOW: Duration = Duration::from_secs(1);
const QUICK: Duration = Duration::from_millis(20);
/// Each group has workers of these names, which need this long for a record.
const WORKERS: [(&str, Duration); 4] =
    [("ash", SLOW), ("birch", QUICK), ("cedar", QUICK), ("elm", QUICK)];

/// A worker's thread ends only with the demo, or when it fails.
struct Worker {
    progress: Arc<Progress>,
    thread: JoinHandle<anyhow::Result<()>>,
}

#[derive(Default)]
struct Progress {
    has_partitions: AtomicBool,
    processed: AtomicUsize,
}

struct Demo {
    broker: Broker,
    stop: Arc<AtomicBool>,
    owners: Vec<Worker>,
    sharers: Vec<Worker>,
}

pub fn run(args: &DemoArgs) -> anyhow::Result<()> {
    let broker = Broker::builder().topic(TOPIC, PARTITIONS as i32).http().start()?;
    let (http, bootstrap) = (broker.http_address().context("HTTP is off")?, broker.bootstrap());
    print(format!(
        "A broker is running at {bootstrap}. Two groups of {} workers read the {PARTITIONS} partitions of \"{TOPIC}\".\n\
         In each group, ash needs {SLOW:?} for a record, and the others need {QUICK:?}.\n\
         Watch the consumer group at http://{http}/#/groups/{CONSUMER_GROUP}\n\
         Watch the share group at http://{http}/#/groups/{SHARE_GROUP}\n\
         Ctrl-C ends the demo.\n",
        WORKERS.len()
    ))?;
    let (owners, sharers) = Default::default();
    let mut demo = Demo { broker, stop: platform::stop_flag()?, owners, sharers };
    demo.start_workers(args)?;
    for round in 1..=args.rounds.unwrap_or(usize::MAX) {
        if demo.stop.load(Ordering::Relaxed) {
            break;
        }
        demo.play(round)?;
        let paused = Instant::now();
        demo.wait(|_| Ok(paused.elapsed().as_secs() >= args.pause_seconds))?;
    }
    Ok(())
}

impl Demo {
    fn client(&self, name: &str) -> anyhow::Result<Client> {
        let credentials = Credentials { client_id: name.into(), ..Default::default() };
        Ok(Client::connect(self.broker.bootstrap(), credentials)?)
    }

    /// The slow workers join first, so that the one in the consumer group owns a partition.
    fn start_workers(&mut self, args: &DemoArgs) -> anyhow::Result<()> {
        for (name, work) in WORKERS {
            let source = Source::Group(args.group_protocol.join(CONSUMER_GROUP, SESSION_TIMEOUT));
            let mut owner =
                Consumer::new(self.client(name)?, TOPIC, source, Position::Earliest, true)?;
            self.owners.push(Worker::start(move |progress| own(&mut owner, work, progress)));
            let mut sharer = ShareConsumer::new(self.client(name)?, TOPIC, SHARE_GROUP)?;
            sharer.start_at_beginning()?;
            self.sharers.push(Worker::start(move |progress| share(&mut sharer, work, progress)));
            self.wait(|it| {
                Ok(it.owners[0].has_partitions() && it.sharers.iter().all(Worker::has_partitions))
            })?;
        }
        let mut client = self.client("demo")?;
        self.wait(|_| {
            let group = client.group(CONSUMER_GROUP)?;
            let owners = group.members.iter().filter(|it| it.partitions.len() == 1);
            Ok(group.members.len() == WORKERS.len() && owners.count() == PARTITIONS)
        })
    }

    /// Writes records, and compares the groups once one of them has processed them all.
    fn play(&mut self, round: usize) -> anyhow::Result<()> {
        print(format!("\n==> {RECORDS_PER_ROUND} records arrive.\n"))?;
        let written = round * RECORDS_PER_ROUND;
        let twigs = (written - RECORDS_PER_ROUND..written).map(|number| {
            NewRecord::new(format!("twig no. {number}")).partition((number % PARTITIONS) as i32)
        });
        self.broker.produce(TOPIC, twigs)?;
        let arrived = Instant::now();
        let waiting = |workers: &[Worker]| {
            written.saturating_sub(workers.iter().map(Worker::processed).sum())
        };
        self.wait(|it| Ok(waiting(&it.owners) == 0 || waiting(&it.sharers) == 0))?;
        let mut text = format!("After {:.1} s:\n", arrived.elapsed().as_secs_f64());
        for (kind, workers) in [("consumer group", &self.owners), ("share group", &self.sharers)] {
            let counts = WORKERS.iter().zip(workers);
            let counts = counts.map(|((name, _), it)| format!("{name} {}", it.processed()));
            let (waiting, counts) = (waiting(workers), Vec::from_iter(counts).join(", "));
            text += &format!("  {kind:15} {waiting:4} waiting    processed so far: {counts}\n");
        }
        if round == 1 {
            text += "In the consumer group, a partition has one owner, so half of the records wait for ash.\n\
                     In the share group, ash holds only the record that it works on, and the others take the rest.\n";
        }
        print(text)
    }

    /// Waits until `is_done` or Ctrl-C.
    fn wait(
        &mut self,
        mut is_done: impl FnMut(&Self) -> anyhow::Result<bool>,
    ) -> anyhow::Result<()> {
        while !self.stop.load(Ordering::Relaxed) && !is_done(self)? {
            for workers in [&mut self.owners, &mut self.sharers] {
                if let Some(worker) = workers.extract_if(.., |it| it.thread.is_finished()).next() {
                    let failure = worker.thread.join().ok().and_then(Result::err);
                    bail!("a worker ended by itself: {failure:?}");
                }
            }
            thread::sleep(TICK);
        }
        Ok(())
    }
}

impl Worker {
    fn start(mut step: impl FnMut(&Progress) -> anyhow::Result<()> + Send + 'static) -> Self {
        let progress = Arc::new(Progress::default());
        let shared = progress.clone();
        let thread = thread::spawn(move || {
            loop {
                step(&shared)?;
            }
        });
        Self { progress, thread }
    }

    fn has_partitions(&self) -> bool {
        self.progress.has_partitions.load(Ordering::Relaxed)
    }

    fn processed(&self) -> usize {
        self.progress.processed.load(Ordering::Relaxed)
    }
}

/// Processes one record of each partition, and polls again, so that heartbeats and commits go on.
fn own(consumer: &mut Consumer, work: Duration, progress: &Progress) -> anyhow::Result<()> {
    for PartitionRecords { partition, records } in consumer.poll()? {
        thread::sleep(work);
        consumer.put_back(&partition, Offset(records[0].offset.0 + 1));
        progress.processed.fetch_add(1, Ordering::Relaxed);
    }
    progress.has_partitions.store(consumer.has_partitions(), Ordering::Relaxed);
    Ok(())
}

fn share(consumer: &mut ShareConsumer, work: Duration, progress: &Progress) -> anyhow::Result<()> {
    for PartitionRecords { partition, records } in consumer.poll(1)? {
        thread::sleep(work);
        consumer.acknowledge(&partition, records[0].offset, Acknowledgement::Accept);
        progress.processed.fetch_add(1, Ordering::Relaxed);
    }
    progress.has_partitions.store(consumer.has_partitions(), Ordering::Relaxed);
    Ok(())
}
