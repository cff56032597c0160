//! The clients that work through the faults, and the checks of every replica against what those
//! clients were told.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clattering_broker::Control;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::*;
use clattering_records::{self as records, BatchBuilder, Codec, Offset, Timestamp};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::client::Client;
use crate::requests::*;
use crate::world::{MAX_WAIT, World, until};

/// The message of [`Load::check_log_ends`] begins with this.
pub const LOST: &str = "acknowledged records are lost";
const PAUSE: Duration = Duration::from_millis(200);
const TINY_SEGMENTS: (&str, &str) = ("internal.segment.bytes", "300");
const TABLE_KEYS: i64 = 4;
/// Each transaction writes to all of these partitions.
const TRANSACTED_PARTITIONS: i32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Worker {
    /// This producer is idempotent and alone on its partition, so its nth record has offset n.
    Producer(&'static str, i32),
    Transactor {
        kip_890: bool,
    },
    Committer,
    Admin,
    Reader,
}

const WORKERS: [Worker; 9] = [
    Worker::Producer("plain", 0),
    Worker::Producer("plain", 1),
    Worker::Producer("table", 0),
    Worker::Producer("trimmed", 0),
    Worker::Transactor { kip_890: false },
    Worker::Transactor { kip_890: true },
    Worker::Committer,
    Worker::Admin,
    Worker::Reader,
];

#[derive(Default)]
struct Facts {
    /// This is how many iterations each worker has finished.
    iterations: BTreeMap<Worker, i64>,
    /// These are the records that any replica has shown to a `read_committed` reader.
    seen: BTreeSet<(i32, i64, String)>,
    is_over: bool,
}

pub struct Load {
    world: World,
    facts: Arc<Mutex<Facts>>,
    workers: JoinSet<()>,
}

impl Load {
    pub async fn start(world: &World) -> Self {
        let mut client = Client::new(world);
        let compacted =
            [TINY_SEGMENTS, ("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0.01")];
        let topics: [(_, _, &[_]); 4] = [
            ("plain", 2, &[]),
            ("table", 1, &compacted),
            ("trimmed", 1, &[TINY_SEGMENTS]),
            ("transacted", TRANSACTED_PARTITIONS, &[]),
        ];
        for (topic, partitions, settings) in topics {
            let mut request = create_topic(topic, partitions);
            request.topics[0].configs.extend(settings.iter().chain(&[("retention.ms", "-1")]).map(
                |(name, value)| {
                    create_topics_request::CreatableTopicConfig::default()
                        .with_name(text(name))
                        .with_value(Some(text(value)))
                },
            ));
            client.write(5, &request, |it| it.topics[0].error_code).await;
        }
        for kind in [0, 1] {
            client
                .write(3, &FindCoordinatorRequest::default().with_key_type(kind), |it| {
                    it.error_code
                })
                .await;
        }
        let facts = Arc::<Mutex<Facts>>::default();
        let workers =
            WORKERS.map(|worker| work(world.clone(), facts.clone(), worker)).into_iter().collect();
        Self { world: world.clone(), facts, workers }
    }

    pub async fn await_progress(&mut self) {
        let before = self.facts.lock().unwrap().iterations.clone();
        until("every client to go on", || {
            self.workers.try_join_next().into_iter().for_each(pass_on_panic);
            let iterations = &self.facts.lock().unwrap().iterations;
            WORKERS.iter().all(|worker| iterations.get(worker) > before.get(worker))
        })
        .await;
    }

    /// Checks that the leader of each producer's partition has all that has been acknowledged.
    pub async fn check_log_ends(&self) {
        let (counts, mut client) =
            (self.facts.lock().unwrap().iterations.clone(), Client::new(&self.world));
        for (worker, acknowledged) in counts {
            let Worker::Producer(topic, index) = worker else { continue };
            let mut request = list_offsets(topic, -1);
            request.topics[0].partitions[0].partition_index = index;
            let reply = client.ask(5, &request, |it| it.topics[0].partitions[0].error_code);
            let reply = timeout(MAX_WAIT, reply).await.expect("gave up waiting for a leader");
            let found = &reply.topics[0].partitions[0];
            assert_eq!(found.error_code, 0, "the end of {topic}-{index}");
            let end = found.offset;
            assert!(
                end >= acknowledged,
                "{LOST}: {topic}-{index} ends at {end}, not {acknowledged}"
            );
        }
    }

    pub async fn finish(mut self) {
        self.facts.lock().unwrap().is_over = true;
        until("the clients to finish", || {
            self.workers.try_join_next().into_iter().for_each(pass_on_panic);
            self.workers.is_empty()
        })
        .await;
        let facts = std::mem::take(&mut *self.facts.lock().unwrap());
        // The markers of the last transactions are written meanwhile.
        sleep(Duration::from_secs(3)).await;
        // A replica that has just failed is still in the ISR, so the ISR cannot say this.
        until("the replicas to catch up", || have_caught_up(&self.world.controls())).await;
        let controls = self.world.controls();
        controls.iter().for_each(|replica| check(replica, &facts));
        for worker in WORKERS {
            let Worker::Producer(topic, index) = worker else { continue };
            let count = controls.iter().filter(|it| holds(it, topic, index)).count();
            assert!(count >= 3, "{topic}-{index} has only {count} replicas");
        }
        for index in 0..TRANSACTED_PARTITIONS {
            let holders = controls.iter().filter(|it| holds(it, "transacted", index));
            let copies = Vec::from_iter(holders.map(|it| read(it, "transacted", index)));
            assert!(copies.len() >= 3, "a partition has only {} replicas", copies.len());
            assert!(copies.iter().all(|it| *it == copies[0]), "an offset has two values");
            let mut seen = facts.seen.iter().filter(|it| it.0 == index).cloned();
            assert!(
                seen.all(|(_, offset, value)| copies[0].contains(&(offset, value))),
                "a reader was shown what is not committed"
            );
        }
    }
}

pub fn pass_on_panic(ended: Result<(), tokio::task::JoinError>) {
    ended.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
}

/// Returns whether all nodes know the same topics, and the replicas of each partition have the same
/// range of offsets. It leaves out the internal topics, to which other clients may still write.
fn have_caught_up(nodes: &[Control]) -> bool {
    let (mut topic_lists, mut ranges) = (BTreeSet::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for node in nodes {
        let mut topics = node.topics();
        topics.retain(|it| !it.metadata.name.starts_with("__"));
        topic_lists.insert(Vec::from_iter(topics.iter().map(|it| it.metadata.name.to_string())));
        for topic in topics {
            for (index, partition) in topic.partitions.iter().enumerate() {
                let range = partition.log.map(|it| (it.view.log_start, it.view.high_watermark));
                if partition.leadership.replicas.contains(&node.node_id()) {
                    let key = (topic.metadata.name.to_string(), index);
                    ranges.entry(key).or_default().insert(range);
                }
            }
        }
    }
    topic_lists.len() == 1 && ranges.values().all(|it| it.len() == 1)
}

fn check(replica: &Control, Facts { iterations, .. }: &Facts) {
    let node = replica.node_id();
    for (worker, &count) in iterations {
        match *worker {
            Worker::Producer(topic, index) if !holds(replica, topic, index) => {}
            Worker::Producer(topic, index) => {
                let found = read(replica, topic, index);
                let first = match topic {
                    "table" => count - TABLE_KEYS,
                    "trimmed" => trimmed_to(count - 1),
                    _ => 0,
                };
                let promised = Vec::from_iter((first..count).map(|n| (n, n.to_string())));
                assert!(
                    found.ends_with(&promised),
                    "node {node} lacks what was acknowledged in {topic}: {found:?}"
                );
                assert!(
                    found.iter().all(|(offset, value)| offset.to_string() == *value),
                    "{topic}: {found:?}"
                );
                let is_reduced =
                    if topic == "table" { found.len() < count as usize } else { found == promised };
                assert!(is_reduced, "node {node} has too much of {topic}: {found:?}");
            }
            Worker::Transactor { kip_890 } => {
                let prefix = format!("{kip_890} ");
                let promised = Vec::from_iter(
                    (0..count).filter(|&n| commits(n)).map(|n| format!("{prefix}{n}")),
                );
                for index in held_transacted(replica) {
                    let found = read(replica, "transacted", index).into_iter().map(|it| it.1);
                    let found = Vec::from_iter(found.filter(|value| value.starts_with(&prefix)));
                    assert_eq!(found, promised, "node {node} and the acknowledged transactions");
                }
            }
            Worker::Admin => {
                let names = replica.topics().into_iter().map(|it| it.metadata.name.to_string());
                let extra = Vec::from_iter(names.filter(|name| name.starts_with("extra-")));
                assert_eq!(
                    extra,
                    [format!("extra-{}", count - 1)],
                    "node {node} and the acknowledged topics"
                );
            }
            Worker::Committer | Worker::Reader => {}
        }
    }
}

/// Returns whether a node has a whole replica of a partition. Otherwise a read would ask another node.
fn holds(replica: &Control, topic: &str, index: i32) -> bool {
    replica.topic(topic).is_ok_and(|it| it.partitions[index as usize].log.is_some())
}

fn held_transacted(replica: &Control) -> impl Iterator<Item = i32> {
    (0..TRANSACTED_PARTITIONS).filter(|&index| holds(replica, "transacted", index))
}

fn read(replica: &Control, topic: &str, index: i32) -> Vec<(i64, String)> {
    let mut found = Vec::new();
    let take = |record: records::Record| {
        found.push((record.offset.0, String::from_utf8(record.value.unwrap().to_vec()).unwrap()));
        ControlFlow::Continue(())
    };
    replica.read(topic, index, Offset(0), take).unwrap();
    found
}

fn read_transacted(replica: &Control) -> BTreeSet<(i32, i64, String)> {
    let of =
        |index| read(replica, "transacted", index).into_iter().map(move |it| (index, it.0, it.1));
    held_transacted(replica).flat_map(of).collect()
}

fn commits(iteration: i64) -> bool {
    iteration % 3 != 2
}

/// Returns where the log starts after that iteration.
fn trimmed_to(iteration: i64) -> i64 {
    iteration / 8 * 8
}

async fn work(world: World, facts: Arc<Mutex<Facts>>, worker: Worker) {
    let (mut client, id) = (Client::new(&world), text(&format!("{worker:?}")));
    let is_transactor = matches!(worker, Worker::Transactor { .. });
    let init = init_producer().with_transactional_id(is_transactor.then(|| id.clone().into()));
    let found =
        client.write(4, &init.with_transaction_timeout_ms(900_000), |it| it.error_code).await;
    let mut writer = Writer {
        client,
        id,
        producer: found.producer_id,
        epoch: found.producer_epoch,
        sequence: 0,
    };
    for iteration in (0..).take_while(|_| !facts.lock().unwrap().is_over) {
        match worker {
            Worker::Producer(topic, index) => writer.produce(topic, index, iteration).await,
            Worker::Transactor { kip_890 } => writer.transact(kip_890, iteration).await,
            Worker::Committer => {
                writer.check_commit(iteration - 1).await;
                let request = commit(&writer.id, "plain", iteration);
                writer.client.write(8, &request, |it| it.topics[0].partitions[0].error_code).await;
            }
            Worker::Admin => writer.replace_topic(iteration).await,
            Worker::Reader => {
                let (controls, seen) = (world.controls(), &mut facts.lock().unwrap().seen);
                seen.extend(
                    controls
                        .get(iteration as usize % controls.len().max(1))
                        .into_iter()
                        .flat_map(read_transacted),
                );
            }
        }
        facts.lock().unwrap().iterations.insert(worker, iteration + 1);
        sleep(if matches!(worker, Worker::Admin | Worker::Reader) { PAUSE * 5 } else { PAUSE })
            .await;
    }
}

struct Writer {
    client: Client,
    /// This is both its transactional id and its group's id.
    id: clattering_protocol::StrBytes,
    producer: ProducerId,
    epoch: i16,
    sequence: i32,
}

impl Writer {
    fn batch(&self) -> BatchBuilder {
        let (id, epoch) =
            (records::ProducerId(self.producer.0), records::ProducerEpoch(self.epoch));
        BatchBuilder::new(Codec::None).producer(records::Producer {
            id,
            epoch,
            base_sequence: self.sequence,
        })
    }

    async fn send(&mut self, version: i16, request: ProduceRequest) -> i64 {
        let reply = self
            .client
            .write(version, &request, |it| it.responses[0].partition_responses[0].error_code)
            .await;
        reply.responses[0].partition_responses[0].base_offset
    }

    async fn produce(&mut self, topic: &str, index: i32, iteration: i64) {
        let mut batch = self.batch();
        batch.push(
            Timestamp(1000),
            Some(&[(iteration % TABLE_KEYS) as u8]),
            Some(iteration.to_string().as_bytes()),
        );
        let offset = self.send(9, produce(topic, index, batch.build().to_bytes())).await;
        assert_eq!(offset, iteration, "the offset after those acknowledged in {topic}");
        self.sequence += 1;
        if topic == "trimmed" && trimmed_to(iteration) == iteration {
            self.client
                .write(2, &delete_records(topic, iteration), |it| {
                    it.topics[0].partitions[0].error_code
                })
                .await;
        }
    }

    async fn check_commit(&mut self, expected: i64) {
        let request = offset_fetch(7, &self.id, "plain").with_require_stable(true);
        let code = |it: &OffsetFetchResponse| {
            it.topics.first().map_or(0, |it| it.partitions[0].error_code).max(it.error_code)
        };
        let found =
            self.client.ask(7, &request, code).await.topics[0].partitions[0].committed_offset;
        assert_eq!(found, expected, "the commit that was acknowledged to {}", self.id);
    }

    /// Each transaction also commits the number of its iteration as an offset.
    async fn transact(&mut self, kip_890: bool, iteration: i64) {
        self.check_commit((0..iteration).rfind(|&earlier| commits(earlier)).unwrap_or(-1)).await;
        let (id, group) = (TransactionalId(self.id.clone()), GroupId(self.id.clone()));
        if !kip_890 {
            let topic = add_partitions_to_txn_request::AddPartitionsToTxnTopic::default()
                .with_name(name("transacted"));
            let add = AddPartitionsToTxnRequest::default()
                .with_v3_and_below_transactional_id(id.clone())
                .with_v3_and_below_producer_id(self.producer)
                .with_v3_and_below_producer_epoch(self.epoch)
                .with_v3_and_below_topics(vec![
                    topic.with_partitions((0..TRANSACTED_PARTITIONS).collect()),
                ]);
            self.client
                .write(3, &add, |it| {
                    it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
                })
                .await;
            let add = AddOffsetsToTxnRequest::default()
                .with_transactional_id(id.clone())
                .with_group_id(group.clone());
            self.client
                .write(
                    3,
                    &add.with_producer_id(self.producer).with_producer_epoch(self.epoch),
                    |it| it.error_code,
                )
                .await;
        }
        for index in 0..TRANSACTED_PARTITIONS {
            let batch = build(self.batch().transactional(), &[&format!("{kip_890} {iteration}")]);
            let request =
                produce("transacted", index, batch).with_transactional_id(Some(id.clone()));
            self.send(if kip_890 { 12 } else { 9 }, request).await;
        }
        let version = if kip_890 { 5 } else { 3 };
        let offset = txn_offset_commit_request::TxnOffsetCommitRequestPartition::default()
            .with_committed_offset(iteration);
        let topic = txn_offset_commit_request::TxnOffsetCommitRequestTopic::default()
            .with_name(name("plain"));
        let commit = TxnOffsetCommitRequest::default()
            .with_transactional_id(id.clone())
            .with_producer_id(self.producer)
            .with_producer_epoch(self.epoch)
            .with_group_id(group)
            .with_topics(vec![topic.with_partitions(vec![offset])]);
        self.client.write(version, &commit, |it| it.topics[0].partitions[0].error_code).await;
        let end =
            EndTxnRequest::default().with_transactional_id(id).with_committed(commits(iteration));
        let end = end.with_producer_id(self.producer).with_producer_epoch(self.epoch);
        let ended = self.client.write(version, &end, |it| it.error_code).await;
        self.sequence += 1;
        if kip_890 {
            (self.producer, self.epoch, self.sequence) =
                (ended.producer_id, ended.producer_epoch, 0);
        }
    }

    /// An attempt whose reply was lost may have done the work.
    async fn replace_topic(&mut self, iteration: i64) {
        let unless = |code: i16, done: ErrorCode| if code == done.code() { 0 } else { code };
        let create = create_topic(&format!("extra-{iteration}"), 2);
        self.client
            .write(5, &create, |it| unless(it.topics[0].error_code, ErrorCode::TopicAlreadyExists))
            .await;
        let write = produce(&format!("extra-{iteration}"), 1, batch(&["doomed"]));
        self.send(9, write).await;
        if iteration > 0 {
            let delete = delete_topic(&format!("extra-{}", iteration - 1));
            self.client
                .write(5, &delete, |it| {
                    unless(it.responses[0].error_code, ErrorCode::UnknownTopicOrPartition)
                })
                .await;
        }
    }
}
