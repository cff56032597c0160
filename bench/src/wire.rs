//! Raw Kafka requests, and the set-up that experiments share.

use std::io::{BufReader, Read};
use std::marker::PhantomData;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, FindCoordinatorRequest, GroupId, ListOffsetsRequest,
    OffsetFetchRequest, RequestHeader, ResponseHeader, TopicName,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

/// The limit of every wait.
pub const PATIENCE: Duration = Duration::from_secs(120);
/// Kafka refuses to create 10,000 partitions in one request.
const MAX_TOPIC_PARTITIONS: usize = 5000;
const LATEST_OFFSET: i64 = -1;
const READ_BYTES: usize = 4096;

pub struct Connection {
    stream: TcpStream,
    received: BytesMut,
    correlation_id: i32,
}

/// A request that can be sent any number of times.
pub struct Encoded<R> {
    pub bytes: Bytes,
    version: i16,
    correlation_id: i32,
    request: PhantomData<fn() -> R>,
}

impl<R: Request> Encoded<R> {
    pub fn new(request: &R, version: i16, correlation_id: i32) -> Result<Self> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(correlation_id)
            .with_client_id(Some("bench".into()));
        let mut frame = vec![0; 4];
        header.encode(&mut frame, R::header_version(version))?;
        request.encode(&mut frame, version)?;
        let length = u32::try_from(frame.len() - 4)?;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        Ok(Self { bytes: frame.into(), version, correlation_id, request: PhantomData })
    }

    fn decode_reply(&self, mut reply: Bytes) -> Result<R::Response> {
        let header = ResponseHeader::decode(&mut reply, R::Response::header_version(self.version))?;
        ensure!(header.correlation_id == self.correlation_id, "a reply came out of order");
        R::Response::decode(&mut reply, self.version)
    }

    /// Reads `count` replies to this request. Blocks.
    pub fn check_replies(
        &self,
        socket: impl Read,
        count: u32,
        check: impl Fn(&R::Response) -> Result<()>,
    ) -> Result<()> {
        let (mut socket, mut size) = (BufReader::new(socket), [0; 4]);
        (0..count).try_for_each(|_| {
            socket.read_exact(&mut size)?;
            let mut reply = vec![0; u32::from_be_bytes(size) as usize];
            socket.read_exact(&mut reply)?;
            check(&self.decode_reply(reply.into())?)
        })
    }
}

impl Connection {
    pub async fn open(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await.context("connecting")?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, received: BytesMut::new(), correlation_id: 0 })
    }

    pub async fn call<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response> {
        self.correlation_id += 1;
        let request = Encoded::new(request, version, self.correlation_id)?;
        let exchange = async {
            self.send(&request).await?;
            self.receive(&request).await
        };
        timeout(PATIENCE, exchange).await?.with_context(|| format!("no reply to API {}", R::KEY))
    }

    pub async fn send<R>(&mut self, request: &Encoded<R>) -> Result<()> {
        Ok(self.stream.write_all(&request.bytes).await?)
    }

    pub async fn receive<R: Request>(&mut self, request: &Encoded<R>) -> Result<R::Response> {
        self.fill(4).await?;
        let size = self.received.get_u32() as usize;
        self.fill(size).await?;
        request.decode_reply(self.received.split_to(size).freeze())
    }

    async fn fill(&mut self, size: usize) -> Result<()> {
        while self.received.len() < size {
            self.received.reserve((size - self.received.len()).max(READ_BYTES));
            ensure!(self.stream.read_buf(&mut self.received).await? > 0, "the broker hung up");
        }
        Ok(())
    }
}

pub fn check(api: &str, error_code: i16) -> Result<()> {
    match ResponseError::try_from_code(error_code) {
        None => Ok(()),
        Some(error) => bail!("{api} gave {error:?}"),
    }
}

/// Topics of equal size, whose partitions are numbered straight through from 0.
#[derive(Clone)]
pub struct Topics {
    pub names: Vec<TopicName>,
    pub ids: Vec<Uuid>,
    size: usize,
}

impl Topics {
    pub fn partitions(&self) -> usize {
        self.names.len() * self.size
    }

    /// The number of a partition of the topic at position `topic`.
    pub fn number(&self, topic: usize, partition: i32) -> usize {
        topic * self.size + partition as usize
    }

    /// The topic and the partition that a number stands for.
    pub fn place(&self, number: usize) -> (&str, i32) {
        (&self.names[number / self.size], (number % self.size) as i32)
    }

    /// The partitions among `numbers` of the topic at position `topic`.
    pub fn select(&self, topic: usize, numbers: impl IntoIterator<Item = usize>) -> Vec<i32> {
        let within = numbers.into_iter().filter(|number| number / self.size == topic);
        within.map(|number| (number % self.size) as i32).collect()
    }
}

/// Returns once every partition can be read, which is long after Kafka has answered the request.
pub async fn create_topics(address: &str, partitions: usize) -> Result<Topics> {
    let count = partitions.div_ceil(MAX_TOPIC_PARTITIONS);
    let mut topics = Topics { names: Vec::new(), ids: Vec::new(), size: partitions / count };
    let mut connection = Connection::open(address).await?;
    for index in 0..count {
        let name = TopicName(format!("of-{partitions}-{index}").into());
        let topic = CreatableTopic::default()
            .with_name(name.clone())
            .with_num_partitions(topics.size.try_into()?)
            .with_replication_factor(1);
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        let reply = connection.call(&request, 7).await?;
        let created = reply.topics.first().context("CreateTopics gave no result")?;
        check("CreateTopics", created.error_code)?;
        topics.names.push(name);
        topics.ids.push(created.topic_id);
    }

    let request = end_offsets(&topics);
    retry("the new partitions", async || {
        let reply = connection.call(&request, 7).await?;
        let partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
        Ok(partitions.filter(|partition| partition.error_code == 0).count() == topics.partitions())
    })
    .await?;
    Ok(topics)
}

pub async fn delete_topics(address: &str, topics: &Topics) -> Result<()> {
    let request = DeleteTopicsRequest::default()
        .with_topic_names(topics.names.clone())
        .with_timeout_ms(60_000);
    let reply = Connection::open(address).await?.call(&request, 5).await?;
    reply.responses.iter().try_for_each(|topic| check("DeleteTopics", topic.error_code))
}

/// The sum of the partitions' end offsets.
pub async fn records_stored(address: &str, topics: &Topics) -> Result<i64> {
    let reply = Connection::open(address).await?.call(&end_offsets(topics), 7).await?;
    let ends = reply.topics.iter().flat_map(|topic| &topic.partitions);
    ends.map(|end| check("ListOffsets", end.error_code).map(|()| end.offset)).sum()
}

fn end_offsets(topics: &Topics) -> ListOffsetsRequest {
    let end = ListOffsetsPartition::default().with_timestamp(LATEST_OFFSET);
    let ends = (0..topics.size as i32).map(|index| end.clone().with_partition_index(index));
    let topic = ListOffsetsTopic::default().with_partitions(ends.collect());
    let topics = topics.names.iter().map(|name| topic.clone().with_name(name.clone()));
    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics.collect())
}

/// Waits until the group's coordinator serves, so that no measurement includes the creation or the
/// loading of `__consumer_offsets`.
pub async fn await_coordinator(address: &str, group: &str) -> Result<()> {
    let group = StrBytes::from(group.to_owned());
    let find = FindCoordinatorRequest::default().with_key(group.clone());
    let fetch = OffsetFetchRequest::default().with_group_id(GroupId(group)).with_topics(None);
    let mut connection = Connection::open(address).await?;
    retry("the coordinator", async || {
        Ok(connection.call(&find, 3).await?.error_code == 0
            && connection.call(&fetch, 7).await?.error_code == 0)
    })
    .await
}

pub async fn retry(what: &str, mut is_ready: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !is_ready().await? {
        ensure!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
