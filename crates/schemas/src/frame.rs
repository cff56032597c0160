//! A serializer names a record's schema in a few bytes, which go either before the payload or
//! into a header. The first of them, the magic byte, is 0 before an id and 1 before a GUID.

use std::borrow::Cow;
use std::fmt;

use crate::error::DecodeError;

/// The header that names the schema of a record's key.
pub const KEY_SCHEMA_HEADER: &str = "__key_schema_id";
/// The header that names the schema of a record's value.
pub const VALUE_SCHEMA_HEADER: &str = "__value_schema_id";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Id(i32),
    Guid([u8; 16]),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Guid(bytes) => bytes.iter().enumerate().try_for_each(|(index, byte)| {
                write!(f, "{}{byte:02x}", if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" })
            }),
        }
    }
}

/// A key, a value or a header that begins with a schema's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub schema: SchemaId,
    /// The bytes after the id. In a header these are only Protobuf's message indexes, and
    /// `Schema::decode` needs them followed by the record's key or value.
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let frame = match bytes {
            [0, rest @ ..] => rest.split_first_chunk().map(|(id, payload)| Self {
                schema: SchemaId::Id(i32::from_be_bytes(*id)),
                payload,
            }),
            [1, rest @ ..] => rest
                .split_first_chunk()
                .map(|(guid, payload)| Self { schema: SchemaId::Guid(*guid), payload }),
            _ => None,
        };
        frame.ok_or(DecodeError::NoSchemaId)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        match self.schema {
            SchemaId::Id(id) => [&[0], &id.to_be_bytes()[..], self.payload].concat(),
            SchemaId::Guid(guid) => [&[1], &guid[..], self.payload].concat(),
        }
    }
}

/// Returns the schema of a key or a value, and the bytes for `Schema::decode`. `header` is the
/// value of the header that names that schema, if the record has such a header.
pub fn unframe<'a>(
    header: Option<&[u8]>,
    bytes: &'a [u8],
) -> Result<(SchemaId, Cow<'a, [u8]>), DecodeError> {
    let (id, payload) = match header {
        Some(header) => {
            Frame::parse(header).map(|it| (it.schema, [it.payload, bytes].concat().into()))?
        }
        None => Frame::parse(bytes).map(|it| (it.schema, it.payload.into()))?,
    };
    match id {
        // Ids start at 1. A small binary number begins with these bytes too.
        SchemaId::Id(..=0) => Err(DecodeError::NoSchemaId),
        _ => Ok((id, payload)),
    }
}
