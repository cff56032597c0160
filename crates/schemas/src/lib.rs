//! This crate parses and compares Avro, Protobuf and JSON schemas, and converts records between
//! these formats and JSON. It does no I/O, so a schema can never name a file or a URL to read.
//!
//! | Module | Its job |
//! |---|---|
//! | `schema` | Offers one `Schema` type for the three formats. |
//! | `avro`, `protobuf`, `json` | Each implements one format. |
//! | `compatibility` | Names the compatibility levels, and describes how two schemas differ. |
//! | `frame` | Reads and writes the bytes that tie a record to its schema. |
//! | `readable` | Lays out a stored schema for people to read. |
//! | `limits` | Bounds the size and the nesting of schemas and records. |

mod avro;
mod compatibility;
mod error;
mod frame;
mod json;
pub mod limits;
mod protobuf;
mod readable;
mod schema;
mod source;

pub use compatibility::{Change, ChangeKind, Incompatibility, Level, UnknownLevel};
pub use error::{DecodeError, EncodeError, InvalidSchema};
pub use frame::{Frame, KEY_SCHEMA_HEADER, SchemaId, VALUE_SCHEMA_HEADER, unframe};
pub use readable::readable;
pub use schema::{Schema, compare};
pub use source::{Format, Source, UnknownFormat};
