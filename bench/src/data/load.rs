//! A load generator that costs little: it sends one encoded batch over and over, and checks the
//! checksum and the offset of each batch that it reads back.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clattering_records::{BatchBuilder, BatchError, Codec, Timestamp, split};
use clattering_test_support::{AsyncConnection, Encoded};
use fastrand::Rng;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{FetchRequest, ProduceRequest, ProduceResponse, TopicName};
use tokio::task::JoinSet;

use crate::admin::{self, Topics};

/// This is the default of Java's producer.
pub const IN_FLIGHT: usize = 5;
pub const PRODUCE_VERSION: i16 = 11;
/// These are the defaults of Java's consumer.
const PARTITION_FETCH_BYTES: i32 = 1 << 20;
const FETCH_BYTES: i32 = 50 << 20;
const FETCH_WAIT_MS: i32 = 500;
/// How many partitions a reader asks for at once.
const FETCH_WIDTH: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub record_bytes: usize,
    pub is_compressed: bool,
}

impl Shape {
    pub const SMALL: Self = Self { record_bytes: 100, is_compressed: false };
    pub const LARGE: Self = Self { record_bytes: 1000, is_compressed: false };
    pub const ALL: [Self; 4] = [
        Self::SMALL,
        Self::LARGE,
        Self { is_compressed: true, ..Self::SMALL },
        Self { is_compressed: true, ..Self::LARGE },
    ];
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} B{}", self.record_bytes, if self.is_compressed { " lz4" } else { "" })
    }
}

/// The batch that an experiment sends.
#[derive(Clone)]
pub struct Payload {
    pub bytes: Bytes,
    pub records: i64,
    /// The batch's records, as they are stored.
    body: Bytes,
}

impl Payload {
    /// The values are made of 500 random words, which lz4 compresses to about half.
    pub fn new(shape: Shape, records: usize) -> Result<Self> {
        let mut rng = Rng::with_seed(1);
        let words: Vec<Vec<u8>> = (0..500)
            .map(|_| (0..rng.usize(4..12)).map(|_| rng.lowercase() as u8).collect())
            .collect();
        let now = Timestamp(SystemTime::UNIX_EPOCH.elapsed()?.as_millis().try_into()?);
        let mut builder =
            BatchBuilder::new(if shape.is_compressed { Codec::Lz4 } else { Codec::None });
        let mut text =
            std::iter::repeat_with(|| &words[rng.usize(..words.len())]).flatten().copied();
        for _ in 0..records {
            let value: Vec<u8> = text.by_ref().take(shape.record_bytes).collect();
            builder.push(now, None, Some(&value));
        }
        let batch = builder.build();
        Ok(Self {
            bytes: batch.to_bytes(),
            records: records.try_into()?,
            body: batch.body().clone(),
        })
    }

    pub fn request(&self, topic: &str, partition: i32) -> Result<Encoded<ProduceRequest>> {
        let data = PartitionProduceData::default()
            .with_index(partition)
            .with_records(Some(self.bytes.clone()));
        let topic = TopicProduceData::default()
            .with_name(TopicName(topic.to_owned().into()))
            .with_partition_data(vec![data]);
        let request = ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(60_000)
            .with_topic_data(vec![topic]);
        Encoded::new(PRODUCE_VERSION, &request, partition)
    }

    /// Encodes one request for each partition.
    pub fn requests(&self, topics: &Topics) -> Result<Requests> {
        let places = (0..topics.partitions()).map(|number| topics.place(number));
        places.map(|(topic, partition)| self.request(topic, partition)).collect()
    }
}

pub type Requests = Arc<[Encoded<ProduceRequest>]>;

pub fn acknowledged(reply: &ProduceResponse) -> Result<()> {
    let partition = reply.responses.first().and_then(|topic| topic.partition_responses.first());
    admin::check("Produce", partition.context("Produce gave no result")?.error_code)
}

pub async fn connect(address: &str, count: usize) -> Result<Vec<AsyncConnection>> {
    let mut connections = Vec::new();
    for _ in 0..count {
        connections.push(AsyncConnection::open(address).await?);
    }
    Ok(connections)
}

/// Sends `batches` in all, to each partition in turn, with `window` in flight on each connection.
pub async fn produce(
    connections: &mut Vec<AsyncConnection>,
    requests: &Requests,
    batches: usize,
    window: usize,
) -> Result<()> {
    let (mut producers, count) = (JoinSet::new(), connections.len());
    for (first, mut connection) in connections.drain(..).enumerate() {
        let requests = requests.clone();
        producers.spawn(async move {
            let mut in_flight = VecDeque::new();
            for request in
                (first..batches).step_by(count).map(|turn| &requests[turn % requests.len()])
            {
                if in_flight.len() == window
                    && let Some(oldest) = in_flight.pop_front()
                {
                    acknowledged(&connection.receive(oldest).await?)?;
                }
                connection.send(request).await?;
                in_flight.push_back(request);
            }
            for request in in_flight {
                acknowledged(&connection.receive(request).await?)?;
            }
            Ok(connection)
        });
    }
    *connections = producers.join_all().await.into_iter().collect::<Result<_>>()?;
    Ok(())
}

/// Writes `records` small records to each partition, each in a batch of its own.
pub async fn fill(address: &str, topics: &Topics, records: usize) -> Result<()> {
    let requests = Payload::new(Shape::SMALL, 1)?.requests(topics)?;
    produce(&mut connect(address, 16).await?, &requests, records * requests.len(), IN_FLIGHT).await
}

/// Reads `offsets` of every partition, over `readers` connections that share the partitions.
/// Returns the number of records.
pub async fn consume(
    address: &str,
    topics: &Topics,
    payload: &Payload,
    offsets: Range<i64>,
    readers: usize,
) -> Result<i64> {
    let mut consumers = JoinSet::new();
    for (first, mut connection) in connect(address, readers).await?.into_iter().enumerate() {
        let (topics, payload, offsets) = (topics.clone(), payload.clone(), offsets.clone());
        consumers.spawn(async move {
            for (topic, name) in topics.names.iter().enumerate() {
                let own = topics.select(topic, (first..topics.partitions()).step_by(readers));
                for partitions in own.chunks(FETCH_WIDTH) {
                    let mut reader = Reader::new(name, partitions, offsets.start);
                    while reader.positions().any(|next| next < offsets.end) {
                        reader.fetch(&mut connection, &payload).await?;
                    }
                    ensure!(
                        reader.positions().all(|next| next == offsets.end),
                        "more was read than written"
                    );
                }
            }
            Ok(())
        });
    }
    consumers.join_all().await.into_iter().collect::<Result<()>>()?;
    Ok((offsets.end - offsets.start) * topics.partitions() as i64)
}

/// Follows some partitions of a topic.
pub struct Reader(FetchRequest);

impl Reader {
    pub fn new(topic: &TopicName, partitions: &[i32], start: i64) -> Self {
        let asked = FetchPartition::default()
            .with_fetch_offset(start)
            .with_partition_max_bytes(PARTITION_FETCH_BYTES);
        let asked = partitions.iter().map(|&partition| asked.clone().with_partition(partition));
        let topic =
            FetchTopic::default().with_topic(topic.clone()).with_partitions(asked.collect());
        Self(
            FetchRequest::default()
                .with_max_wait_ms(FETCH_WAIT_MS)
                .with_min_bytes(1)
                .with_max_bytes(FETCH_BYTES)
                .with_topics(vec![topic]),
        )
    }

    pub fn positions(&self) -> impl Iterator<Item = i64> {
        self.0.topics[0].partitions.iter().map(|asked| asked.fetch_offset)
    }

    pub async fn fetch(
        &mut self,
        connection: &mut AsyncConnection,
        payload: &Payload,
    ) -> Result<()> {
        let reply = connection.call(12, &self.0).await?;
        admin::check("Fetch", reply.error_code)?;
        for data in reply.responses.into_iter().flat_map(|topic| topic.partitions) {
            admin::check("Fetch", data.error_code)?;
            let asked = self.0.topics[0]
                .partitions
                .iter_mut()
                .find(|it| it.partition == data.partition_index);
            let next = &mut asked.context("Fetch gave another partition")?.fetch_offset;
            // A reply may end inside a batch.
            let whole = split(data.records.unwrap_or_default())
                .take_while(|batch| !matches!(batch, Err(BatchError::Truncated)));
            for batch in whole {
                let batch = batch?;
                ensure!(batch.base_offset().0 == *next, "offset {next} is missing");
                // The batch's checksum is valid, so comparing its two ends is enough to recognise
                // it.
                let (body, sent) = (batch.body(), &payload.body);
                ensure!(
                    body.len() == sent.len()
                        && body.last_chunk::<32>() == sent.last_chunk()
                        && body.first_chunk::<32>() == sent.first_chunk(),
                    "another batch is at offset {next}"
                );
                *next = batch.next_offset().0;
            }
        }
        Ok(())
    }
}
