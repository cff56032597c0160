//! Share groups on one partition, read by Kafka's own Java client (`bench/java/ShareWorkers.java`).

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clattering_test_support::AsyncConnection;
use clattering_test_support::requests::{set_config, text};
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::{DescribeShareGroupOffsetsRequest, ShareGroupDescribeRequest};
use tokio::time::sleep;

use super::load::{self, IN_FLIGHT, Payload, Shape};
use super::{Cost, SAMPLES};
use crate::admin::{self, TIMEOUT};
use crate::broker::{Broker, KAFKA_TOOLS, Subject};
use crate::samples::{Metric, Samples};

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/java/ShareWorkers.java");
const GROUP_RESOURCE: i8 = 32;
const GROUP: &str = "workers";
const WORKERS: usize = 16;
/// So many records of 100 bytes fill a batch of Java's producer.
const BATCH_RECORDS: usize = 148;
const BATCHES_PER_PASS: usize = 7000;
/// The client is a JVM too, so every broker gets these unmeasured passes.
const WARM_UP_PASSES: usize = 4;
/// Kafka computes a group's assignment at most this often.
const ASSIGNMENT_INTERVAL: Duration = Duration::from_secs(1);

pub async fn share_group(subject: Subject) -> Result<Samples> {
    let mut broker = Broker::fresh(subject)?;
    let topics = broker.topics(1).await?;
    let mut admin = AsyncConnection::open(&broker.address).await?;
    let mut java = Java::start(&broker.address, &topics.names[0])?;
    prepare_group(&broker, GROUP).await?;
    java.ask(&format!("start {GROUP} {WORKERS}"))?;
    await_assignments(&mut admin).await?;

    let requests = Payload::new(Shape::SMALL, BATCH_RECORDS)?.requests(&topics)?;
    let (mut producers, mut samples) = (load::connect(&broker.address, 1).await?, Samples::new());
    let records = (BATCHES_PER_PASS * BATCH_RECORDS) as i64;
    for pass in 1..=WARM_UP_PASSES + SAMPLES {
        java.ask("pause")?;
        load::produce(&mut producers, &requests, BATCHES_PER_PASS, IN_FLIGHT).await?;
        let total = records * pass as i64;
        let cost = Cost::of(&broker, async {
            ensure!(java.ask(&format!("receive {total}"))? == total, "a record was skipped");
            Ok(records)
        });
        let cost = cost.await?;
        await_no_lag(&mut admin).await?;
        if pass > WARM_UP_PASSES {
            samples.push((Metric::FetchRate, cost.thousands_per_second()));
            samples.push((Metric::FetchCpu, cost.cpu_nanoseconds_per_record()));
        }
    }

    java.ask("pause")?;
    let groups = Vec::from_iter((0..SAMPLES).map(|number| format!("new-{number}")));
    for group in &groups {
        prepare_group(&broker, group).await?;
    }
    for metric in [Metric::StartTime, Metric::JoinTime] {
        sleep(ASSIGNMENT_INTERVAL).await;
        for group in &groups {
            samples.push((metric, java.ask(&format!("time-first-record {group}"))? as f64 / 1e9));
        }
    }
    Ok(samples)
}

/// By default, a share group would skip the records that were written before its first fetch.
async fn prepare_group(broker: &Broker, group: &str) -> Result<()> {
    admin::await_coordinator(&broker.address, group).await?;
    let request = set_config(GROUP_RESOURCE, group, "share.auto.offset.reset", "earliest");
    let reply = AsyncConnection::open(&broker.address).await?.call(1, &request).await?;
    reply.responses.iter().try_for_each(|it| admin::check("IncrementalAlterConfigs", it.error_code))
}

async fn await_assignments(connection: &mut AsyncConnection) -> Result<()> {
    let request = ShareGroupDescribeRequest::default().with_group_ids(vec![text(GROUP).into()]);
    admin::retry("every worker's assignment", async || {
        let reply = connection.call(1, &request).await?;
        let members = reply.groups.iter().flat_map(|group| &group.members);
        Ok(members.filter(|it| !it.assignment.topic_partitions.is_empty()).count() == WORKERS)
    })
    .await
}

/// Waits until the broker counts every record as finished. The start offset would not show that,
/// because Kafka's is one write behind.
async fn await_no_lag(connection: &mut AsyncConnection) -> Result<()> {
    let group = DescribeShareGroupOffsetsRequestGroup::default()
        .with_group_id(text(GROUP).into())
        .with_topics(None);
    let request = DescribeShareGroupOffsetsRequest::default().with_groups(vec![group]);
    admin::retry("the last acknowledgements", async || {
        let reply = connection.call(1, &request).await?;
        let topics = reply.groups.iter().flat_map(|group| &group.topics);
        Ok(topics.flat_map(|topic| &topic.partitions).any(|it| it.lag == 0))
    })
    .await
}

/// The JVM that runs the workers. Dropping it kills it.
struct Java {
    process: Child,
    replies: Receiver<String>,
}

impl Java {
    fn start(address: &str, topic: &str) -> Result<Self> {
        let mut command = Command::new(KAFKA_TOOLS);
        command.args(["run-class", PROGRAM, address, topic]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(process.stdout.take().expect("it is piped")).lines();
        let (sender, replies) = mpsc::sync_channel(1);
        thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Ok(Self { process, replies })
    }

    fn ask(&mut self, command: &str) -> Result<i64> {
        writeln!(self.process.stdin.as_mut().expect("it is piped"), "{command}")?;
        let reply = self.replies.recv_timeout(TIMEOUT);
        Ok(reply.with_context(|| format!("the workers did not answer `{command}`"))?.parse()?)
    }
}

impl Drop for Java {
    fn drop(&mut self) {
        // These calls fail only if the process has ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
