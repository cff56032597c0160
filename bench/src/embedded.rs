//! How long an embedded broker takes to start.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use anyhow::{Result, ensure};
use clattering::Broker;

use crate::samples::{Metric, Samples};

const STARTS: usize = 101;
const TOPIC: &str = "started";
/// Metadata v0 for all topics.
const METADATA: &[u8] = b"\0\0\0\x0e\0\x03\0\0\0\0\0\0\0\0\0\0\0\0";

/// Measures the time from the call until a new connection has been told of the broker's topic.
pub fn starts() -> Result<Samples> {
    let start = |_| {
        let began = Instant::now();
        let broker = Broker::builder().topic(TOPIC, 3).start()?;
        let mut client = TcpStream::connect(broker.bootstrap())?;
        client.write_all(METADATA)?;
        let mut size = [0; 4];
        client.read_exact(&mut size)?;
        let mut reply = vec![0; u32::from_be_bytes(size) as usize];
        client.read_exact(&mut reply)?;
        let took = began.elapsed();
        ensure!(String::from_utf8_lossy(&reply).contains(TOPIC), "the topic is missing");
        Ok((Metric::EmbeddedStart, took.as_secs_f64() * 1000.0))
    };
    (0..STARTS).map(start).collect()
}
