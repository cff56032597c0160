//! Cuts a connection's bytes into requests, and frames responses.
//!
//! A request is judged by its first eight bytes, so nothing is buffered for one that will be
//! refused.

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{ApiKey, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request, StrBytes};

use crate::scan::Scanner;
use crate::{DecodeError, EncodeError, ServedApi, guard, produce};

const SIZE_BYTES: usize = 4;
/// The API key, its version, the correlation id and the length of the client id.
const MIN_HEADER_BYTES: usize = 10;
/// The room that is made for a read from the socket, when no request has begun.
const READ_BYTES: usize = 4096;
/// A request above this size gets a buffer of its own, which goes when the request does.
const SHARED_BUFFER_BYTES: usize = 16 << 10;
/// Such a buffer has at most this size at first, and then doubles, so that a size prefix alone
/// claims little memory.
const FIRST_BUFFER_BYTES: usize = 2 << 20;

/// One request, with its header read and its body still encoded.
#[derive(Debug)]
pub struct Frame {
    pub api: ServedApi,
    /// A version that `api` serves, unless this is ApiVersions, which answers them all.
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: StrBytes,
    body: Bytes,
    size: usize,
}

impl Frame {
    fn parse(api: ServedApi, version: i16, bytes: &Bytes) -> Result<Self, DecodeError> {
        let mut header = Scanner::new(bytes);
        let _size_key_and_version = header.take(SIZE_BYTES + 4)?;
        let correlation_id = header.i32()?;
        let client_id = header.string(false)?;
        let client_id = StrBytes::from_utf8(bytes.slice_ref(client_id))
            .unwrap_or_else(|_| String::from_utf8_lossy(client_id).into_owned().into());
        header
            .tagged_fields(api.serves(version) && api.key.request_header_version(version) >= 2)?;
        let body = bytes.slice(bytes.len() - header.remaining()..);
        Ok(Self { api, version, correlation_id, client_id, body, size: bytes.len() })
    }

    /// What any slice of it keeps in memory.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Decodes the body. Its strings and bytes are slices of the frame: copy what you keep.
    pub fn decode<R: Request>(&self) -> Result<R, DecodeError> {
        if R::KEY == ApiKey::Produce as i16 {
            produce::walk(&self.body, self.version)?;
            guard::decode_checked(&self.body, self.version)
        } else {
            guard::decode(&self.body, self.version)
        }
    }
}

/// The bytes that a connection has received and not yet taken as requests.
#[derive(Debug)]
pub struct FrameBuffer {
    apis: &'static [ServedApi],
    bytes: BytesMut,
    max_request_bytes: usize,
    /// What the first request still lacked when it was last looked at.
    missing_bytes: usize,
}

impl FrameBuffer {
    /// Makes a buffer that refuses any request which is not for one of `apis`.
    pub fn new(apis: &'static [ServedApi], max_request_bytes: usize) -> Self {
        Self { apis, bytes: BytesMut::new(), max_request_bytes, missing_bytes: 0 }
    }

    pub fn buffered_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The memory that the buffered bytes take, with the room that has been made for the rest.
    pub fn held_bytes(&self) -> usize {
        self.bytes.capacity().min(self.bytes.len() + self.missing_bytes)
    }

    /// Whether the first request has begun, and has not ended.
    pub fn is_incomplete(&self) -> bool {
        self.missing_bytes > 0
    }

    /// How much memory a large request needs before more of it can be read.
    pub fn growth(&self) -> usize {
        let (size, whole) = (self.bytes.len(), self.bytes.len() + self.missing_bytes);
        let is_full = self.bytes.capacity() == size;
        if is_full && whole > SHARED_BUFFER_BYTES {
            whole.min(FIRST_BUFFER_BYTES.max(2 * size)) - size
        } else {
            0
        }
    }

    /// Takes the memory that [`growth`](Self::growth) names.
    pub fn grow(&mut self) {
        let mut larger = BytesMut::with_capacity(self.bytes.len() + self.growth());
        larger.extend_from_slice(&self.bytes);
        self.bytes = larger;
    }

    /// Where to put received bytes.
    pub fn room(&mut self) -> &mut BytesMut {
        if self.missing_bytes > 0 {
            if self.bytes.len() + self.missing_bytes <= SHARED_BUFFER_BYTES {
                self.bytes.reserve(self.missing_bytes);
            }
        } else if !self.bytes.try_reclaim(READ_BYTES)
            && self.bytes.capacity() - self.bytes.len() < READ_BYTES / 8
        {
            // Only now: a parked request shares the buffer, and should not cost a new one.
            self.bytes.reserve(READ_BYTES);
        }
        &mut self.bytes
    }

    /// Takes a SASL token that has a size and no header, once all of it is here.
    pub fn next_token(&mut self, limit: usize) -> Result<Option<Bytes>, DecodeError> {
        self.missing_bytes = 0;
        let Ok(size) = Scanner::new(&self.bytes).i32() else { return Ok(None) };
        let size = usize::try_from(size).map_err(|_| DecodeError::ImpossibleSize(size))?;
        if size > limit {
            return Err(DecodeError::TooLarge { api: ApiKey::SaslAuthenticate, size, limit });
        }
        Ok(self.take(size).map(|token| token.slice(SIZE_BYTES..)))
    }

    /// Takes the first request, once all of it is here.
    pub fn next_frame(&mut self) -> Result<Option<Frame>, DecodeError> {
        self.next_frame_within(self.max_request_bytes)
    }

    /// The same, under a lower limit.
    pub fn next_frame_within(&mut self, limit: usize) -> Result<Option<Frame>, DecodeError> {
        self.missing_bytes = 0;
        let mut prefix = Scanner::new(&self.bytes);
        let Ok(size) = prefix.i32() else { return Ok(None) };
        let size = checked_size(size)?;
        let (Ok(key), Ok(version)) = (prefix.i16(), prefix.i16()) else { return Ok(None) };
        let api = self.apis.iter().find(|api| api.key as i16 == key);
        let api = *api.ok_or(DecodeError::UnknownApi(key))?;
        let limit = api.max_request_bytes(self.max_request_bytes.min(limit));
        if size > limit {
            return Err(DecodeError::TooLarge { api: api.key, size, limit });
        }
        if !api.serves(version) && api.key != ApiKey::ApiVersions {
            return Err(DecodeError::UnsupportedVersion { api: api.key, version });
        }
        self.take(size).map(|bytes| Frame::parse(api, version, &bytes)).transpose()
    }

    fn take(&mut self, size: usize) -> Option<Bytes> {
        self.missing_bytes = (SIZE_BYTES + size).saturating_sub(self.bytes.len());
        if self.missing_bytes > 0 {
            return None;
        }
        let taken = self.bytes.split_to(SIZE_BYTES + size).freeze();
        if size > SHARED_BUFFER_BYTES && self.bytes.is_empty() {
            self.bytes = BytesMut::new();
        }
        Some(taken)
    }
}

fn checked_size(size: i32) -> Result<usize, DecodeError> {
    match &size.to_be_bytes() {
        [0x16, 0x03, ..] => Err(DecodeError::OtherProtocol("TLS")),
        b"GET " | b"POST" | b"HEAD" | b"PUT " => Err(DecodeError::OtherProtocol("HTTP")),
        _ => usize::try_from(size)
            .ok()
            .filter(|&size| size >= MIN_HEADER_BYTES)
            .ok_or(DecodeError::ImpossibleSize(size)),
    }
}

/// A response with its size and header, ready for the socket.
///
/// Parts of a response can share their bytes, so it may be far larger encoded than in memory.
pub fn encode_response<R: Encodable + HeaderVersion>(
    correlation_id: i32,
    version: i16,
    response: &R,
    max_bytes: usize,
) -> Result<Bytes, EncodeError> {
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    let header_version = R::header_version(version);
    let size = header.compute_size(header_version).map_err(EncodeError::new)?
        + response.compute_size(version).map_err(EncodeError::new)?;
    let Some(prefix) = i32::try_from(size).ok().filter(|_| size <= max_bytes) else {
        return Err(EncodeError::new(format!(
            "its {size} bytes are over the limit of {max_bytes}"
        )));
    };
    let mut bytes = BytesMut::with_capacity(SIZE_BYTES + size);
    bytes.put_i32(prefix);
    header.encode(&mut bytes, header_version).map_err(EncodeError::new)?;
    response.encode(&mut bytes, version).map_err(EncodeError::new)?;
    Ok(bytes.freeze())
}
