//! The subscriptions and assignments that groups of protocol type `consumer` embed as bytes.

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use kafka_protocol::protocol::{Decodable, Message};

use crate::DecodeError;

pub fn subscription(bytes: &Bytes) -> Result<ConsumerProtocolSubscription, DecodeError> {
    embedded(bytes)
}

pub fn assignment(bytes: &Bytes) -> Result<ConsumerProtocolAssignment, DecodeError> {
    embedded(bytes)
}

/// These messages start with their version. Versions only add fields at the end, so one that is
/// newer than ours is read as our newest.
fn embedded<M: Decodable + Message>(bytes: &Bytes) -> Result<M, DecodeError> {
    let mut body = bytes.clone();
    let version =
        body.try_get_i16().map_err(|_| DecodeError::Malformed("it has no version".into()))?;
    crate::decode(&body, version.min(M::VERSIONS.max))
}
