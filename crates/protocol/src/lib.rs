//! Kafka framing, API versions and guarded decoding.

pub use kafka_protocol::ResponseError as ErrorCode;
pub use kafka_protocol::messages;
pub use kafka_protocol::protocol::{Decodable, Encodable, Request, StrBytes};
