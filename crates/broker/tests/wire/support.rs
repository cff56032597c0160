//! A broker on a disk in memory, and a client that sends exactly what it is given.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant, UNIX_EPOCH};

use bytes::Bytes;
use clattering_broker::{Broker, Clock, Faults, InitialTopic, Listeners, Options};
use clattering_log::{MemoryFs, StoreOptions};
use clattering_metadata::Settings;
use clattering_protocol::messages::*;
use clattering_protocol::{Decodable, HeaderVersion, Request};
use clattering_records::Timestamp;
use kafka_protocol::protocol::encode_request_header_into_buffer;
use tokio::runtime::Runtime;

use crate::requests::*;

/// Only a hung test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const CORRELATION_ID: i32 = 7;

/// The names of the threads that have panicked. A task's panic would only close a connection.
static PANICKED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// It starts with the topic `t`, of two partitions.
pub struct TestBroker {
    pub disk: MemoryFs,
    pub faults: Arc<Faults>,
    /// How far the broker's wall clock is ahead of the machine's.
    pub clock_ahead_ms: Arc<AtomicI64>,
    settings: Settings,
    journal_bytes: u64,
    running: Option<(Broker, SocketAddr)>,
    thread_name: String,
    runtime: Runtime,
}

impl TestBroker {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(settings: &[(&str, &str)]) -> Self {
        Self::start_on(MemoryFs::default(), Self::settings(settings), 1 << 20)
    }

    /// Each partition syncs its own segment, where a test can tell it from the others.
    pub fn without_journal() -> Self {
        Self::start_on(MemoryFs::default(), Self::settings(&[]), 0)
    }

    pub fn settings(settings: &[(&str, &str)]) -> Settings {
        let quick =
            [("group.initial.rebalance.delay.ms", "0"), ("listeners", "PLAINTEXT://127.0.0.1:0")];
        Settings::new(quick.iter().chain(settings).copied()).unwrap()
    }

    pub fn start_on(disk: MemoryFs, settings: Settings, journal_bytes: u64) -> Self {
        record_panics();
        let thread_name = format!("broker-{}", fastrand::u64(..));
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).thread_name(&thread_name).enable_all().build();
        let runtime = runtime.unwrap();
        let mut broker = Self {
            disk,
            faults: Arc::default(),
            clock_ahead_ms: Arc::default(),
            settings,
            journal_bytes,
            running: None,
            thread_name,
            runtime,
        };
        broker.boot();
        broker
    }

    fn boot(&mut self) {
        let ahead = self.clock_ahead_ms.clone();
        let options = Options {
            cluster: None,
            relay: None,
            settings: self.settings.clone(),
            fs: Arc::new(self.disk.clone()),
            data_dir: "data".into(),
            cluster_id: None,
            http_address: None,
            faults: self.faults.clone(),
            clock: Clock::new(move || Timestamp(system_time_ms() + ahead.load(Relaxed))),
            seed: fastrand::u64(..),
            topics: vec![InitialTopic { name: "t".into(), partitions: Some(2) }],
            store: StoreOptions {
                max_open_files: 16,
                journal_bytes: self.journal_bytes,
                ..Default::default()
            },
            max_connections: usize::MAX,
        };
        self.running = Some(self.runtime.block_on(async {
            let listeners = Listeners::bind(&self.settings).unwrap();
            let address = listeners.addresses()[0];
            (Broker::start(listeners, options).await.unwrap(), address)
        }));
    }

    pub fn stop(&mut self) {
        self.runtime.block_on(self.running.take().unwrap().0.stop()).unwrap();
    }

    /// Starts again on what was synced.
    pub fn lose_power_and_restart(&mut self) {
        self.disk = self.disk.after_power_loss(|_| 0);
        self.running = None;
        self.boot();
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    pub fn control(&self) -> clattering_broker::Control {
        self.running.as_ref().unwrap().0.control()
    }

    pub fn address(&self) -> SocketAddr {
        self.running.as_ref().unwrap().1
    }

    pub fn connect(&self) -> Connection {
        let socket = TcpStream::connect(self.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Connection(socket)
    }

    pub fn panics(&self) -> usize {
        PANICKED.lock().unwrap().iter().filter(|name| **name == self.thread_name).count()
    }
}

impl Drop for TestBroker {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.panics() == 0, "the broker panicked");
    }
}

fn record_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICKED.lock().unwrap().extend(std::thread::current().name().map(String::from));
            report(panic);
        }));
    });
}

pub fn system_time_ms() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

pub fn encode_request<R: Request>(version: i16, request: &R) -> Bytes {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(CORRELATION_ID)
        .with_client_id(Some(text("test")));
    let mut bytes = Vec::new();
    encode_request_header_into_buffer(&mut bytes, &header).unwrap();
    request.encode(&mut bytes, version).unwrap();
    [&(bytes.len() as i32).to_be_bytes(), &bytes[..]].concat().into()
}

pub fn decode_response<R: Request>(version: i16, mut frame: Bytes) -> R::Response {
    ResponseHeader::decode(&mut frame, R::Response::header_version(version)).unwrap();
    let response = R::Response::decode(&mut frame, version).unwrap();
    assert!(frame.is_empty(), "the response has bytes after its end");
    response
}

/// Tries until `attempt` gives something.
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::park_timeout(Duration::from_millis(2));
    }
}

pub struct Connection(TcpStream);

impl Connection {
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    pub fn finish_sending(&mut self) {
        // The broker may have closed the connection already.
        let _ = self.0.shutdown(Shutdown::Write);
    }

    pub fn has_reply(&mut self) -> bool {
        self.0.set_nonblocking(true).unwrap();
        let has_reply = self.0.peek(&mut [0]).is_ok();
        self.0.set_nonblocking(false).unwrap();
        has_reply
    }

    /// `None` if the broker closed the connection.
    pub fn receive_frame(&mut self) -> Option<Bytes> {
        let mut size = [0; 4];
        match self.0.read_exact(&mut size).map_err(|error| error.kind()) {
            Err(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => return None,
            other => other.expect("no reply came"),
        }
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.0.read_exact(&mut frame).unwrap();
        Some(frame.into())
    }

    pub fn exchange(&mut self, request: &[u8]) -> Option<Bytes> {
        self.send_bytes(request);
        self.receive_frame()
    }

    pub fn send<R: Request>(&mut self, version: i16, request: &R) {
        self.send_bytes(&encode_request(version, request));
    }

    pub fn receive<R: Request>(&mut self, version: i16) -> R::Response {
        let frame = self.receive_frame().expect("the broker closed the connection");
        assert_eq!(frame[..4], CORRELATION_ID.to_be_bytes());
        decode_response::<R>(version, frame)
    }

    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        self.send(version, request);
        self.receive::<R>(version)
    }

    pub fn append(
        &mut self,
        topic: &str,
        partition: i32,
        values: &[&str],
    ) -> produce_response::PartitionProduceResponse {
        let mut reply = self.call(9, &produce(topic, partition, batch(values)));
        reply.responses[0].partition_responses.remove(0)
    }

    pub fn read(&mut self, topic: &str, partition: i32) -> Vec<String> {
        self.fetch_all(topic, partition, 0).iter().flat_map(values).collect()
    }

    /// The answers to as many fetches as it takes to reach the end.
    pub fn fetch_all(
        &mut self,
        topic: &str,
        partition: i32,
        isolation: i8,
    ) -> Vec<fetch_response::PartitionData> {
        self.fetch_from(topic, partition, 0, isolation)
    }

    pub fn fetch_from(
        &mut self,
        topic: &str,
        partition: i32,
        mut next: i64,
        isolation: i8,
    ) -> Vec<fetch_response::PartitionData> {
        let mut answers = Vec::new();
        loop {
            let request = fetch(topic, &[(partition, next)]).with_isolation_level(isolation);
            let answer = self.call(12, &request).responses[0].partitions.remove(0);
            let Some(last) = batches(&answer).last() else { return answers };
            next = last.next_offset().0;
            answers.push(answer);
        }
    }

    /// The offset after the last record of partition 0.
    pub fn end_offset(&mut self, topic: &str) -> i64 {
        self.call(6, &list_offsets(topic, -1)).topics[0].partitions[0].offset
    }

    pub fn configure(&mut self, kind: i8, resource: &str, key: &str, value: &str) {
        let result = self.call(1, &set_config(kind, resource, key, value)).responses.remove(0);
        assert_eq!((result.error_code, result.error_message), (0, None));
    }

    pub fn find_coordinator(&mut self) -> FindCoordinatorResponse {
        self.call(3, &FindCoordinatorRequest::default().with_key(text("g")))
    }

    /// Makes a stable group of one member, at generation 1, and returns the member's id.
    pub fn form_group(&mut self, group: &str) -> String {
        self.find_coordinator();
        let member = self.call(3, &join(group, "")).member_id.to_string();
        assert_eq!(self.call(3, &sync(group, &member, 1)).error_code, 0);
        member
    }

    pub fn await_rebalance(&mut self, group: &str, member: &str) {
        let request = heartbeat(group, member, 1);
        eventually("a rebalance", || (self.call(4, &request).error_code == 27).then_some(()));
    }

    pub fn try_commit(&mut self, group: &str, topic: &str, offset: i64) -> i16 {
        self.find_coordinator();
        self.call(8, &commit(group, topic, offset)).topics[0].partitions[0].error_code
    }

    pub fn commit(&mut self, group: &str, topic: &str, offset: i64) {
        assert_eq!(self.try_commit(group, topic, offset), 0);
    }

    /// Asks again, as clients do, while the coordinator is not there.
    pub fn committed(&mut self, group: &str, topic: &str) -> i64 {
        eventually("the coordinator", || {
            let reply = self.call(7, &offset_fetch(7, group, topic));
            (reply.error_code == 0).then(|| reply.topics[0].partitions[0].committed_offset)
        })
    }
}
