//! Kafka framing, API versions and guarded decoding. An implementation detail of `clattering`.
//!
//! Bytes from a client reach `kafka-protocol` only through this crate, because its decoders
//! allocate whatever a count in the input asks for.

mod apis;
pub mod consumer;
mod error;
mod frame;
mod guard;
mod lossy_utf8;
mod produce;
mod scan;
pub mod scram;
mod splice;
mod text;

pub use apis::ServedApi;
pub use error::{DecodeError, EncodeError, error_name};
pub use frame::{Frame, FrameBuffer, encode_response};
pub use guard::decode;
pub use kafka_protocol::ResponseError as ErrorCode;
pub use kafka_protocol::messages;
pub use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
pub use splice::{encode_fetch_response, encode_share_fetch_response};
pub use text::{Count, Printable, Quoted, is_hidden, owned};

/// The name that our command line gives in ApiVersions. Only it is sent the tags below.
pub const COMMAND_LINE_SOFTWARE: &str = "clattering";
/// A tagged field of the ApiVersions response, far above Kafka's own: where HTTP is bound.
pub const HTTP_ADDRESS_TAG: i32 = 9644;
/// Another such field: a message that says that the node has no majority. It is absent otherwise.
pub const NO_MAJORITY_TAG: i32 = 9645;
/// A tagged field of a paused group in the responses that list and describe groups: its paused
/// partitions, encoded as a consumer's assignment. It is sent only if the request has the tag too.
pub const PAUSE_TAG: i32 = 9646;
/// A tagged field that makes a Produce request an import, and that its response repeats. Each
/// partition then has the tag too, in place of its records. There it holds the offset at which the
/// log should start, as 8 bytes, and then batches that have their offsets. A broker that does not
/// know the tag finds no records, and so stores nothing.
pub const IMPORT_TAG: i32 = 9650;
