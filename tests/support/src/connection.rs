//! A blocking connection. Its methods panic on an I/O error, unless their name starts with `try_`.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};

use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use crate::encoded::{CORRELATION_ID, decode_response, encode_request, read_frame};
use crate::requests::*;
use crate::wait::{TIMEOUT, eventually};

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn try_open(address: impl ToSocketAddrs) -> io::Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        Ok(Self(BufReader::new(socket)))
    }

    pub fn open(address: impl ToSocketAddrs) -> Self {
        Self::try_open(address).unwrap()
    }

    pub fn try_send_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.try_send_bytes(bytes).unwrap();
    }

    pub fn finish_sending(&mut self) {
        // The broker may have closed the connection already.
        let _ = self.0.get_ref().shutdown(Shutdown::Write);
    }

    /// Says at once whether a reply has begun to arrive, or the broker has closed the connection.
    pub fn has_reply(&mut self) -> bool {
        let socket = self.0.get_ref();
        socket.set_nonblocking(true).unwrap();
        let has_reply = !self.0.buffer().is_empty() || socket.peek(&mut [0]).is_ok();
        socket.set_nonblocking(false).unwrap();
        has_reply
    }

    /// Waits until the broker replies or closes the connection, and says whether it closed it.
    pub fn is_closed(&mut self) -> bool {
        match self.0.fill_buf() {
            Ok(bytes) => bytes.is_empty(),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => true,
            Err(error) => panic!("no reply came: {error}"),
        }
    }

    /// Returns `None` if the broker closed the connection.
    pub fn receive_frame(&mut self) -> Option<Bytes> {
        (!self.is_closed()).then(|| read_frame(&mut self.0).unwrap())
    }

    pub fn exchange(&mut self, request: &[u8]) -> Option<Bytes> {
        self.send_bytes(request);
        self.receive_frame()
    }

    pub fn send<R: Request>(&mut self, version: i16, request: &R) {
        self.send_bytes(&encode_request(version, request));
    }

    #[track_caller]
    pub fn receive<R: Request>(&mut self, version: i16) -> R::Response {
        let frame = self.receive_frame().expect("the broker closed the connection");
        decode_own::<R>(version, frame)
    }

    pub fn try_call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        self.try_send_bytes(&encode_request(version, request))?;
        Ok(decode_own::<R>(version, read_frame(&mut self.0)?))
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        self.try_call(version, request).expect("no reply came")
    }

    /// Pipelines the requests, a hundred at a time, and returns their replies.
    pub fn call_all<R: Request>(
        &mut self,
        version: i16,
        requests: impl Iterator<Item = R>,
    ) -> Vec<R::Response> {
        let frames: Vec<_> = requests.map(|request| encode_request(version, &request)).collect();
        let mut replies = Vec::new();
        for chunk in frames.chunks(100) {
            self.send_bytes(&chunk.concat());
            replies.extend(chunk.iter().map(|_| self.receive::<R>(version)));
        }
        replies
    }
}

/// Decodes the reply to a request that [`encode_request`] made.
fn decode_own<R: Request>(version: i16, frame: Bytes) -> R::Response {
    assert_eq!(frame[..4], CORRELATION_ID.to_be_bytes());
    decode_response::<R>(version, frame)
}

/// These are shortcuts for the requests that most tests need.
impl Connection {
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

    /// Fetches until an answer has no records, and returns every answer, that one included.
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
            let last = batches(&answer).last();
            answers.push(answer);
            let Some(last) = last else { return answers };
            next = last.next_offset().0;
        }
    }

    /// Returns the offset after the last record of partition 0.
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

    pub fn commit_error_code(&mut self, group: &str, topic: &str, offset: i64) -> i16 {
        self.find_coordinator();
        self.call(8, &commit(group, topic, offset)).topics[0].partitions[0].error_code
    }

    pub fn commit(&mut self, group: &str, topic: &str, offset: i64) {
        assert_eq!(self.commit_error_code(group, topic, offset), 0);
    }

    /// Returns the committed offset. Like a real client, it asks again while the coordinator loads.
    pub fn committed(&mut self, group: &str, topic: &str) -> i64 {
        eventually("the coordinator", || {
            let reply = self.call(7, &offset_fetch(7, group, topic));
            (reply.error_code == 0).then(|| reply.topics[0].partitions[0].committed_offset)
        })
    }
}
