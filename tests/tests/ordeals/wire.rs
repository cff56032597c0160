//! A client that sends exactly what it is given, and never tries again.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use bytes::Bytes;
use clattering_protocol::messages::*;
use clattering_protocol::{Decodable, HeaderVersion, Request};
use clattering_records::{BatchBuilder, Codec, Producer, ProducerEpoch, ProducerId};
use clattering_tests::PATIENCE;
use kafka_protocol::protocol::encode_request_header_into_buffer;

use crate::requests::*;

pub fn frame<R: Request>(version: i16, request: &R) -> Vec<u8> {
    let header = RequestHeader::default().with_request_api_key(R::KEY);
    let mut bytes = vec![0; 4];
    encode_request_header_into_buffer(&mut bytes, &header.with_request_api_version(version))
        .unwrap();
    request.encode(&mut bytes, version).unwrap();
    let size = bytes.len() as u32 - 4;
    bytes[..4].copy_from_slice(&size.to_be_bytes());
    bytes
}

/// The first batch of an idempotent producer.
pub fn first_batch_of(id: i64) -> Bytes {
    let producer = Producer { id: ProducerId(id), epoch: ProducerEpoch(0), base_sequence: 0 };
    build(BatchBuilder::new(Codec::None).producer(producer), &["once"])
}

pub fn outcomes(reply: &ProduceResponse) -> impl Iterator<Item = i16> {
    reply.responses.iter().flat_map(|it| &it.partition_responses).map(|it| it.error_code)
}

pub struct Line(BufReader<TcpStream>);

impl Line {
    pub fn try_to(address: &str) -> io::Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(socket)))
    }

    pub fn to(address: &str) -> Self {
        Self::try_to(address).unwrap()
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    pub fn receive<R: Request>(&mut self, version: i16) -> io::Result<R::Response> {
        let mut size = [0; 4];
        self.0.read_exact(&mut size)?;
        let mut reply = vec![0; u32::from_be_bytes(size) as usize];
        self.0.read_exact(&mut reply)?;
        let mut reply = Bytes::from(reply);
        ResponseHeader::decode(&mut reply, R::Response::header_version(version)).unwrap();
        Ok(R::Response::decode(&mut reply, version).unwrap())
    }

    /// Waits for the broker's next move, and says whether that was to hang up.
    pub fn is_closed(&mut self) -> bool {
        match self.0.read(&mut [0]) {
            Ok(count) => count == 0,
            Err(error) => error.kind() == io::ErrorKind::ConnectionReset,
        }
    }

    pub fn try_call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        self.write(&frame(version, request))?;
        self.receive::<R>(version)
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        self.try_call(version, request).unwrap()
    }

    /// Sends them a hundred at a time.
    pub fn call_all<R: Request>(
        &mut self,
        version: i16,
        requests: impl Iterator<Item = R>,
    ) -> Vec<R::Response> {
        let frames: Vec<_> = requests.map(|request| frame(version, &request)).collect();
        let mut replies = Vec::new();
        for some in frames.chunks(100) {
            self.write(&some.concat()).unwrap();
            replies.extend(some.iter().map(|_| self.receive::<R>(version).unwrap()));
        }
        replies
    }

    /// The error code.
    pub fn append(&mut self, topic: &str, partition: i32, value: &str) -> i16 {
        outcomes(&self.call(9, &produce(topic, partition, batch(&[value])))).next().unwrap()
    }

    /// Every value of partition 0.
    pub fn read(&mut self, topic: &str) -> Vec<String> {
        let (mut all, mut next) = (Vec::new(), 0);
        loop {
            let answer =
                self.call(12, &fetch(topic, &[(0, next)])).responses[0].partitions.remove(0);
            assert_eq!(answer.error_code, 0, "reading {topic}");
            let Some(last) = batches(&answer).last() else { return all };
            next = last.next_offset().0;
            all.extend(values(&answer));
        }
    }

    pub fn find_coordinator(&mut self) {
        assert_eq!(
            self.call(3, &FindCoordinatorRequest::default().with_key(text("g"))).error_code,
            0
        );
    }

    /// The error code.
    pub fn commit(&mut self, group: &str, topic: &str, offset: i64) -> io::Result<i16> {
        Ok(self.try_call(8, &commit(group, topic, offset))?.topics[0].partitions[0].error_code)
    }

    /// `None` while the coordinator loads.
    pub fn committed(&mut self, group: &str, topic: &str) -> io::Result<Option<i64>> {
        let reply = self.try_call(7, &offset_fetch(7, group, topic))?;
        Ok((reply.error_code == 0).then(|| reply.topics[0].partitions[0].committed_offset))
    }
}
