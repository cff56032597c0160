//! Searches 1 GB over HTTP, beside a fetch of the same records, and times a producer meanwhile.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clattering_test_support::{AsyncConnection, Encoded};
use kafka_protocol::messages::ProduceRequest;
use serde_json::Value;

use super::load::{self, IN_FLIGHT, Payload, Shape};
use super::{Cost, GIGABYTE, SAMPLES, prime_memory, sample};
use crate::admin::TIMEOUT;
use crate::broker::Broker;
use crate::samples::{MEGABYTE, Metric, Samples};
use crate::turns::Turn;

const BATCH_BYTES: usize = 64_000;
const PARTITIONS: usize = 4;
/// No record has this text. Like the records, it has only lower-case letters, because a text with
/// other bytes is quicker to rule out.
const ABSENT_TEXT: &str = "unsoldorder";
const PRODUCE_INTERVAL: Duration = Duration::from_millis(1);

pub async fn search(turn: &mut Turn<'_>, shape: Shape) -> Result<Samples> {
    let mut broker = Broker::fresh(turn.subject)?;
    let (topics, other) = (broker.topics(PARTITIONS).await?, broker.topics(1).await?);
    let payload = Payload::new(shape, BATCH_BYTES / shape.record_bytes)?;
    let batches = GIGABYTE / BATCH_BYTES / PARTITIONS * PARTITIONS;
    let (records, stored_bytes) = (batches as i64 * payload.records, batches * payload.bytes.len());
    prime_memory(stored_bytes)?;
    let mut producers = load::connect(&broker.address, PARTITIONS).await?;
    load::produce(&mut producers, &payload.requests(&topics)?, batches, IN_FLIGHT).await?;
    rustix::fs::sync();

    let searcher = Searcher {
        address: broker.http_address.clone().context("the broker has no HTTP address")?,
        route: format!("/api/topics/{}/search", topics.names[0].as_str()),
        stored_bytes: stored_bytes as u64,
    };
    ensure!(searcher.step("text=e&limit=1")?["records"][0].is_object(), "a search finds nothing");
    let small = Payload::new(Shape::SMALL, 1)?.request(&other.names[0], 0)?;
    let mut producer = AsyncConnection::open(&broker.address).await?;
    sample(turn, &mut broker, 0, SAMPLES, async |broker| {
        let offsets = 0..records / PARTITIONS as i64;
        let fetch = load::consume(&broker.address, &topics, &payload, offsets, PARTITIONS);
        let fetch = Cost::of(broker, fetch).await?;
        let search = Cost::of(broker, async { searcher.scan_all().map(|()| records) }).await?;

        let (searcher, began) = (searcher.clone(), Instant::now());
        let searching = thread::spawn(move || searcher.scan_all());
        let during = produce_p99(&mut producer, &small, || searching.is_finished()).await?;
        searching.join().map_err(|_| anyhow!("the search failed"))??;
        let end = Instant::now() + began.elapsed();
        let alone = produce_p99(&mut producer, &small, || Instant::now() >= end).await?;
        Ok(vec![
            (Metric::FetchRate, fetch.thousands_per_second()),
            (Metric::SearchRate, search.thousands_per_second()),
            (Metric::P99, alone),
            (Metric::P99DuringSearch, during),
            (Metric::Memory, broker.peak_bytes()? as f64 / MEGABYTE),
        ])
    })
    .await
}

/// Returns milliseconds. A produce counts from when it was due, so a stall counts for each produce
/// that falls due meanwhile.
async fn produce_p99(
    producer: &mut AsyncConnection,
    request: &Encoded<ProduceRequest>,
    is_over: impl Fn() -> bool,
) -> Result<f64> {
    let (mut due, mut delays) = (Instant::now(), Vec::new());
    while delays.is_empty() || !is_over() {
        // The runtime has nothing else to do, and its own timers go by whole milliseconds.
        thread::sleep(due.saturating_duration_since(Instant::now()));
        producer.send(request).await?;
        load::acknowledged(&producer.receive(request).await?)?;
        delays.push(due.elapsed());
        due += PRODUCE_INTERVAL;
    }
    delays.sort();
    Ok(delays[delays.len() * 99 / 100].as_secs_f64() * 1e3)
}

/// A client of the search route. Its methods block.
#[derive(Clone)]
struct Searcher {
    address: String,
    route: String,
    stored_bytes: u64,
}

impl Searcher {
    fn step(&self, query: &str) -> Result<Value> {
        let mut socket = TcpStream::connect(&self.address)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.write_all(format!("GET {}?{query} HTTP/1.0\r\n\r\n", self.route).as_bytes())?;
        let mut reply = String::new();
        socket.read_to_string(&mut reply)?;
        let (head, body) = reply.split_once("\r\n\r\n").context("the reply has no head")?;
        ensure!(head.starts_with("HTTP/1.0 200"), "the search failed: {body}");
        Ok(serde_json::from_str(body)?)
    }

    /// Fails unless the search reads each stored byte once.
    fn scan_all(&self) -> Result<()> {
        let (mut query, mut scanned) = (format!("text={ABSENT_TEXT}"), 0);
        loop {
            let reply = self.step(&query)?;
            ensure!(reply["records"][0].is_null(), "the search found a text that is absent");
            scanned += reply["scanned_bytes"].as_u64().context("the reply has no size")?;
            let Some(cursor) = reply["cursor"].as_str() else { break };
            query = format!("text={ABSENT_TEXT}&cursor={cursor}");
        }
        ensure!(scanned == self.stored_bytes, "it read {scanned} of {} bytes", self.stored_bytes);
        Ok(())
    }
}
