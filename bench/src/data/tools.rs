//! Stock clients at full speed, with their default settings. They use most of the machine, so the
//! broker's CPU says more than their rate does.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::{Cost, SAMPLES, both_ways, prime_memory, sample};
use crate::admin::{self, TIMEOUT};
use crate::broker::{Broker, KAFKA_TOOLS};
use crate::samples::Samples;
use crate::turns::Turn;

const PARTITIONS: usize = 4;
const RECORDS: i64 = 500_000;
const RECORD_BYTES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    PerfTest,
    Librdkafka,
}

impl Tool {
    pub const ALL: [Self; 2] = [Self::PerfTest, Self::Librdkafka];
}

impl fmt::Display for Tool {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::PerfTest => "Kafka's perf-test",
            Self::Librdkafka => "librdkafka",
        })
    }
}

/// A client takes a broker's address and a topic.
type Client = fn(&str, &str) -> Result<()>;

pub async fn with_tool(turn: &mut Turn<'_>, tool: Tool) -> Result<Samples> {
    let (produce, consume): (Client, Client) = match tool {
        Tool::PerfTest => (producer_perf_test, consumer_perf_test),
        Tool::Librdkafka => (librdkafka_producer, librdkafka_consumer),
    };
    let mut broker = Broker::fresh(turn.subject)?;
    sample(turn, &mut broker, 2, SAMPLES, async |broker| {
        let topics = broker.topics(PARTITIONS).await?;
        let (address, topic) = (&broker.address, &topics.names[0]);
        prime_memory(RECORDS as usize * RECORD_BYTES)?;
        let produce = Cost::of(broker, async { produce(address, topic).map(|()| RECORDS) }).await?;
        ensure!(admin::records_stored(address, &topics).await? == RECORDS, "records are missing");
        let fetch = Cost::of(broker, async { consume(address, topic).map(|()| RECORDS) }).await?;
        broker.remove(topics).await?;
        Ok(both_ways(&produce, &fetch))
    })
    .await
}

fn perf_test(tool: &str, address: &str, topic: &str, more: &[&str]) -> Result<String> {
    let mut command = Command::new(KAFKA_TOOLS);
    command.args([
        tool,
        "--bootstrap-server",
        address,
        "--topic",
        topic,
        "--num-records",
        &RECORDS.to_string(),
    ]);
    let output = command.args(more).output()?;
    ensure!(output.status.success(), "{tool}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn producer_perf_test(address: &str, topic: &str) -> Result<()> {
    perf_test(
        "producer-perf-test",
        address,
        topic,
        &["--throughput", "-1", "--record-size", &RECORD_BYTES.to_string()],
    )
    .map(drop)
}

/// The tool uses KIP-848, under which Kafka does not make the first member wait.
fn consumer_perf_test(address: &str, topic: &str) -> Result<()> {
    let report = perf_test(
        "consumer-perf-test",
        address,
        topic,
        &["--command-property", "group.protocol=consumer"],
    )?;
    let read = report.lines().last().and_then(|figures| figures.split(", ").nth(4));
    ensure!(read == Some(&RECORDS.to_string()), "not every record was read:\n{report}");
    Ok(())
}

fn librdkafka_producer(address: &str, topic: &str) -> Result<()> {
    let producer: BaseProducer = ClientConfig::new().set("bootstrap.servers", address).create()?;
    let value = [b'v'; RECORD_BYTES];
    for _ in 0..RECORDS {
        while let Err((cause, _)) =
            producer.send(BaseRecord::<(), _>::to(topic).payload(&value[..]))
        {
            ensure!(cause.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull), cause);
            producer.poll(Duration::from_millis(1));
        }
    }
    Ok(producer.flush(TIMEOUT)?)
}

/// Without a short backoff, the consumer pauses for a second whenever its queue is full.
fn librdkafka_consumer(address: &str, topic: &str) -> Result<()> {
    let settings = [
        ("bootstrap.servers", address),
        ("group.id", "unused"),
        ("enable.auto.commit", "false"),
        ("fetch.queue.backoff.ms", "10"),
    ];
    let consumer: BaseConsumer =
        ClientConfig::from_iter(settings.map(|(key, value)| (key.to_owned(), value.to_owned())))
            .create()?;
    let (mut assignment, mut next) = (TopicPartitionList::new(), [0; PARTITIONS]);
    (0..PARTITIONS as i32)
        .try_for_each(|index| assignment.add_partition_offset(topic, index, Offset::Offset(0)))?;
    consumer.assign(&assignment)?;
    for _ in 0..RECORDS {
        let record = consumer.poll(TIMEOUT).context("no record came")??;
        let next = &mut next[record.partition() as usize];
        ensure!(
            record.offset() == *next && record.payload() == Some(&[b'v'; RECORD_BYTES]),
            "offset {next} is wrong"
        );
        *next += 1;
    }
    Ok(())
}
