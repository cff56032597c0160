//! A reply on its way from a handler to the socket.

use bytes::Bytes;
use clattering_log::Extent;
use clattering_protocol::{
    DecodeError, Encodable, EncodeError, ErrorCode, HeaderVersion, encode_response,
};

use crate::services::security::LoginError;

/// Why a request ends its connection.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error(transparent)]
    Request(#[from] DecodeError),
    #[error(transparent)]
    Response(#[from] EncodeError),
    #[error(transparent)]
    Login(#[from] LoginError),
    #[error("a produce with acks=0 failed with {0}, and there is no reply to say so")]
    UnacknowledgedFailure(ErrorCode),
    #[error("a fault was injected")]
    Injected,
}

pub(crate) struct Reply<T> {
    pub response: T,
    /// For each partition of a fetch, this has the records that are still in their file.
    pub extents: Vec<Option<Extent>>,
}

impl<T> From<T> for Reply<T> {
    fn from(response: T) -> Self {
        Self { response, extents: Vec::new() }
    }
}

/// What it takes to frame a response.
#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    pub correlation_id: i32,
    pub version: i16,
    pub max_bytes: usize,
}

impl Envelope {
    pub(crate) fn encode(
        self,
        response: &(impl Encodable + HeaderVersion),
    ) -> Result<Option<Outgoing>, RequestError> {
        Ok(Some(
            encode_response(self.correlation_id, self.version, response, self.max_bytes)?.into(),
        ))
    }

    /// Encodes the reply to a fetch. The records that are still in their files go between the pieces
    /// that `encode_pieces` makes of the rest.
    pub(crate) fn encode_spliced<T: Encodable + HeaderVersion>(
        self,
        Reply { response, extents }: Reply<T>,
        encode_pieces: impl FnOnce(i32, i16, &T, &[usize], usize) -> Result<Vec<Bytes>, EncodeError>,
    ) -> Result<Option<Outgoing>, RequestError> {
        if extents.iter().all(Option::is_none) {
            return self.encode(&response);
        }
        let Self { correlation_id, version, max_bytes } = self;
        let sizes = Vec::from_iter(extents.iter().map(|it| it.as_ref().map_or(0, Extent::size)));
        let pieces = encode_pieces(correlation_id, version, &response, &sizes, max_bytes)?;
        let mut records = extents.into_iter().flatten().map(Chunk::Records);
        let chunks = pieces.into_iter().flat_map(|it| [Some(Chunk::Bytes(it)), records.next()]);
        Ok(Some(Outgoing::InChunks(chunks.flatten().collect())))
    }
}

/// Encodes a reply, or returns `None` if the request gets none.
pub(crate) type Encoder<T> = fn(Envelope, Reply<T>) -> Result<Option<Outgoing>, RequestError>;

pub(super) fn encode<T: Encodable + HeaderVersion>(
    envelope: Envelope,
    reply: Reply<T>,
) -> Result<Option<Outgoing>, RequestError> {
    envelope.encode(&reply.response)
}

/// This is one encoded reply.
pub(crate) enum Outgoing {
    Whole(Bytes),
    /// This form is only for a connection without TLS.
    InChunks(Vec<Chunk>),
}

pub(crate) enum Chunk {
    Bytes(Bytes),
    Records(Extent),
}

impl From<Bytes> for Outgoing {
    fn from(bytes: Bytes) -> Self {
        Self::Whole(bytes)
    }
}

impl Outgoing {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::InChunks(chunks) => chunks.iter().map(Chunk::size).sum(),
        }
    }
}

impl Chunk {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Records(extent) => extent.size(),
        }
    }
}
