//! The framing of requests and replies.

use std::io::{self, BufReader, Read};
use std::marker::PhantomData;

use anyhow::{Result, ensure};
use bytes::Bytes;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

/// [`encode_request`] gives this id to every request.
pub const CORRELATION_ID: i32 = 7;

/// A request that is encoded once, and can be sent any number of times.
pub struct Encoded<R> {
    pub bytes: Bytes,
    version: i16,
    correlation_id: i32,
    request: PhantomData<fn() -> R>,
}

impl<R: Request> Encoded<R> {
    pub fn new(version: i16, request: &R, correlation_id: i32) -> Result<Self> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(correlation_id)
            .with_client_id(Some("test".into()));
        let mut frame = vec![0; 4];
        header.encode(&mut frame, R::header_version(version))?;
        request.encode(&mut frame, version)?;
        let length = u32::try_from(frame.len() - 4)?;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        Ok(Self { bytes: frame.into(), version, correlation_id, request: PhantomData })
    }

    pub fn decode_reply(&self, mut frame: Bytes) -> Result<R::Response> {
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(self.version))?;
        ensure!(header.correlation_id == self.correlation_id, "a reply came out of order");
        R::Response::decode(&mut frame, self.version)
    }

    /// Reads and checks `count` replies to this request. This call blocks.
    pub fn check_replies(
        &self,
        socket: impl Read,
        count: u32,
        check: impl Fn(&R::Response) -> Result<()>,
    ) -> Result<()> {
        let mut socket = BufReader::new(socket);
        (0..count).try_for_each(|_| check(&self.decode_reply(read_frame(&mut socket)?)?))
    }
}

pub fn encode_request<R: Request>(version: i16, request: &R) -> Bytes {
    Encoded::new(version, request, CORRELATION_ID).unwrap().bytes
}

/// Decodes a reply whatever its correlation id, and panics if it is malformed.
pub fn decode_response<R: Request>(version: i16, mut frame: Bytes) -> R::Response {
    ResponseHeader::decode(&mut frame, R::Response::header_version(version)).unwrap();
    let response = R::Response::decode(&mut frame, version).unwrap();
    assert!(frame.is_empty(), "the response has bytes after its end");
    response
}

/// Reads one frame, and returns it without its size prefix.
pub fn read_frame(socket: &mut impl Read) -> io::Result<Bytes> {
    let mut size = [0; 4];
    socket.read_exact(&mut size)?;
    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
    socket.read_exact(&mut frame)?;
    Ok(frame.into())
}
