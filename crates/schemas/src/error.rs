//! This module holds the errors that the three formats share.

use crate::limits::{
    MAX_DECODED_BYTES, MAX_NESTING, MAX_REFERENCES, MAX_SCHEMA_BYTES, MAX_TOTAL_BYTES,
};

/// Why a schema is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSchema {
    #[error("the schema has {0} bytes, and the limit is {MAX_SCHEMA_BYTES}")]
    TooLarge(usize),
    #[error("the schema and its references have {0} bytes, and the limit is {MAX_TOTAL_BYTES}")]
    ReferencesTooLarge(usize),
    #[error("the schema depends on {0} other schemas, and the limit is {MAX_REFERENCES}")]
    TooManyReferences(usize),
    #[error("the schema is nested more than {MAX_NESTING} levels deep")]
    TooDeep,
    /// The schema breaks a rule of its format. The text says where, and which rule.
    #[error("{0}")]
    Malformed(String),
    #[error("in the reference {name:?}: {cause}")]
    Reference { name: String, cause: Box<InvalidSchema> },
}

/// Why a record cannot be shown as JSON.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the record does not begin with a schema id")]
    NoSchemaId,
    #[error("the record is nested more than {MAX_NESTING} levels deep")]
    TooDeep,
    #[error("the record would take more than {MAX_DECODED_BYTES} bytes as JSON")]
    TooLarge,
    /// The bytes do not fit the schema. The text says where, and how.
    #[error("the record does not fit its schema: {0}")]
    Malformed(String),
}

/// Why JSON cannot be encoded with a schema.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    #[error("the value is not JSON: {0}")]
    NotJson(String),
    #[error("the value is nested more than {MAX_NESTING} levels deep")]
    TooDeep,
    #[error("the schema has no message named {0:?}")]
    UnknownMessage(String),
    /// The value does not fit the schema. The text says where, and how.
    #[error("the value does not fit the schema: {0}")]
    Mismatch(String),
}
