//! Experiments on three nodes, with three replicas and `acks=all`.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clattering_test_support::AsyncConnection;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;
use kafka_protocol::messages::{CreateTopicsRequest, MetadataRequest, TopicName};
use rdkafka::ClientConfig;
use rdkafka::producer::{FutureProducer, FutureRecord};
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::load::{self, IN_FLIGHT, Payload, Reader, Requests, Shape};
use super::{SAMPLES, prime_memory};
use crate::admin::{self, TIMEOUT};
use crate::broker::{Broker, SCRATCH, Subject};
use crate::samples::{MEGABYTE, Metric, Samples};

const NODES: [i32; 3] = [1, 2, 3];
const TOPIC: &str = "replicated";

struct Cluster {
    subject: Subject,
    nodes: BTreeMap<i32, Broker>,
    peers: String,
    /// This field is last, so that the files are removed after the nodes have stopped.
    files: TempDir,
}

impl Cluster {
    async fn start(subject: Subject, partitions: i32) -> Result<Self> {
        let ports = NODES.map(|id| anyhow::Ok((id, TcpListener::bind("127.0.0.1:0")?)));
        let ports = ports.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
        let peers = ports.map(|(id, port)| Ok(format!("{id}@{}", port.local_addr()?)));
        let (peers, files) = (
            peers.collect::<Result<Vec<_>>>()?.join(","),
            TempDir::with_prefix_in("cluster-", SCRATCH)?,
        );
        let mut cluster = Self { subject, nodes: BTreeMap::new(), peers, files };
        cluster.start_missing()?;
        let topic = CreatableTopic::default().with_name(name()).with_num_partitions(partitions);
        let request =
            CreateTopicsRequest::default().with_topics(vec![topic.with_replication_factor(3)]);
        let mut connection = AsyncConnection::open(&cluster.nodes[&1].address).await?;
        admin::retry("the topic", async || {
            Ok(connection.call(7, &request).await?.topics[0].error_code == 0)
        })
        .await?;
        Ok(cluster)
    }

    /// Starts the missing nodes in parallel, because each waits for a majority.
    fn start_missing(&mut self) -> Result<()> {
        let (subject, root, peers) = (self.subject, self.files.path(), &self.peers);
        let start = |id: i32| {
            let flags = ["--node-id".into(), id.to_string(), "--peers".into(), peers.clone()];
            Ok((id, Broker::start_with(subject, &root.join(id.to_string()), &flags)?))
        };
        let started: Result<Vec<_>> = thread::scope(|scope| {
            let missing = NODES.into_iter().filter(|id| !self.nodes.contains_key(id));
            let threads = Vec::from_iter(missing.map(|id| scope.spawn(move || start(id))));
            threads.into_iter().map(|it| it.join().expect("it does not panic")).collect()
        });
        self.nodes.extend(started?);
        Ok(())
    }

    /// Returns each partition's leader, once every node knows that all replicas are in sync.
    async fn leaders(&self) -> Result<Vec<i32>> {
        let request = MetadataRequest::default().with_allow_auto_topic_creation(false);
        let request = request
            .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(name()))]));
        let mut partitions: Vec<MetadataResponsePartition> = Vec::new();
        for node in self.nodes.values() {
            let mut connection = AsyncConnection::open(&node.address).await?;
            admin::retry("full ISRs", async || {
                partitions = connection.call(12, &request).await?.topics.remove(0).partitions;
                let is_whole = |it: &MetadataResponsePartition| {
                    it.error_code == 0 && it.isr_nodes.len() == NODES.len()
                };
                Ok(!partitions.is_empty() && partitions.iter().all(is_whole))
            })
            .await?;
        }
        partitions.sort_by_key(|it| it.partition_index);
        Ok(partitions.iter().map(|it| it.leader_id.0).collect())
    }

    /// Sends `batches` batches to each partition, over up to `connections` connections to each
    /// node.
    async fn produce(&self, payload: &Payload, batches: usize, connections: usize) -> Result<()> {
        let (leaders, mut producers) = (self.leaders().await?, JoinSet::new());
        for (id, node) in &self.nodes {
            let led = (0..).zip(&leaders).filter(|(_, leader)| *leader == id);
            let requests: Requests =
                led.map(|(index, _)| payload.request(TOPIC, index)).collect::<Result<_>>()?;
            let mut connections = load::connect(&node.address, connections).await?;
            producers.spawn(async move {
                load::produce(&mut connections, &requests, batches * requests.len(), IN_FLIGHT)
                    .await
            });
        }
        producers.join_all().await.into_iter().collect()
    }

    fn cpu_time(&self) -> Result<Duration> {
        self.nodes.values().map(Broker::cpu_time).sum()
    }
}

fn name() -> TopicName {
    TopicName(TOPIC.into())
}

/// Sends batches of 16 records of 1 KB to six partitions, from four connections to each node.
pub async fn replicated_throughput(subject: Subject) -> Result<Samples> {
    const PARTITIONS: i32 = 6;
    const BATCHES: usize = 1000;
    let (cluster, payload) =
        (Cluster::start(subject, PARTITIONS).await?, Payload::new(Shape::LARGE, 16)?);
    // Kafka's leaders take a moment to be ready for writes.
    sleep(Duration::from_secs(2)).await;
    let (mut samples, warm_up, each) =
        (Samples::new(), 1 + subject.warm_up(13), payload.records * BATCHES as i64);
    for pass in 0..warm_up + SAMPLES {
        prime_memory(NODES.len() * PARTITIONS as usize * BATCHES * payload.bytes.len())?;
        let (cpu, start, records) =
            (cluster.cpu_time()?, Instant::now(), (each * i64::from(PARTITIONS)) as f64);
        cluster.produce(&payload, BATCHES, 4).await?;
        if pass >= warm_up {
            samples.push((Metric::ProduceRate, records / start.elapsed().as_secs_f64() / 1e3));
            samples.push((
                Metric::ProduceCpu,
                (cluster.cpu_time()? - cpu).as_secs_f64() * 1e9 / records,
            ));
        }
        let (first, end) = (each * pass as i64, each * (pass as i64 + 1));
        for (index, leader) in (0..).zip(cluster.leaders().await?) {
            let mut connection = AsyncConnection::open(&cluster.nodes[&leader].address).await?;
            let mut reader = Reader::new(&name(), &[index], first);
            while reader.positions().any(|next| next < end) {
                reader.fetch(&mut connection, &payload).await?;
            }
            ensure!(reader.positions().all(|next| next == end), "more was read than written");
        }
    }
    Ok(samples)
}

/// Measures the time from the kill of a partition's leader until a default librdkafka producer's
/// next write is acknowledged.
pub async fn failover(subject: Subject) -> Result<Samples> {
    let (mut cluster, mut samples) = (Cluster::start(subject, 3).await?, Samples::new());
    for pass in 0..SAMPLES {
        let index = pass % 3;
        cluster.leaders().await?;
        let bootstrap = Vec::from_iter(cluster.nodes.values().map(|node| &*node.address)).join(",");
        let producer: FutureProducer = ClientConfig::new()
            .set("bootstrap.servers", bootstrap)
            .set("log_level", "0")
            .create()?;
        let write = async || {
            let record = FutureRecord::<(), _>::to(TOPIC).partition(index as i32).payload("probe");
            producer
                .send(record, TIMEOUT)
                .await
                .map(|it| it.offset)
                .map_err(|(cause, _)| anyhow!(cause))
        };
        let before = write().await?;
        // The pause varies, so that each kill meets the timers at another phase.
        sleep(Duration::from_millis(1000 + 230 * pass as u64)).await;
        // The node that was killed last may have taken its partitions back meanwhile.
        let leaders = cluster.leaders().await?;
        let start = Instant::now();
        drop(cluster.nodes.remove(&leaders[index]).context("no node leads")?);
        ensure!(write().await? > before, "an acknowledged record was lost");
        samples.push((Metric::FailoverTime, start.elapsed().as_secs_f64()));
        cluster.start_missing()?;
    }
    Ok(samples)
}

/// Measures an idle cluster after every partition has been written. Each sample comes from the node
/// that uses the most.
pub async fn idle_cluster(subject: Subject) -> Result<Samples> {
    const SPAN: Duration = Duration::from_secs(15);
    let (cluster, mut samples) = (Cluster::start(subject, 1000).await?, Samples::new());
    cluster.produce(&Payload::new(Shape::SMALL, 1)?, 1, 4).await?;
    let cpu_times = || cluster.nodes.values().map(Broker::cpu_time).collect::<Result<Vec<_>>>();
    for _ in 0..SAMPLES {
        let before = cpu_times()?;
        sleep(SPAN).await;
        let used = cpu_times()?.into_iter().zip(before).map(|(now, before)| now - before).max();
        samples.push((Metric::IdleCpu, used.unwrap_or_default().div_duration_f64(SPAN) * 100.0));
        let memory =
            cluster.nodes.values().map(Broker::resident_bytes).collect::<Result<Vec<_>>>()?;
        samples.push((Metric::Memory, memory.into_iter().max().unwrap_or(0) as f64 / MEGABYTE));
    }
    Ok(samples)
}
