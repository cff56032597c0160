//! The subscriptions and assignments that groups of protocol type `consumer` embed as bytes.

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use kafka_protocol::protocol::{Decodable, Encodable, Message};

use crate::DecodeError;

pub fn subscription(bytes: &Bytes) -> Result<ConsumerProtocolSubscription, DecodeError> {
    embedded(bytes)
}

pub fn assignment(bytes: &Bytes) -> Result<ConsumerProtocolAssignment, DecodeError> {
    embedded(bytes)
}

/// Reads the version with which a subscription or an assignment starts.
pub fn version(mut bytes: &[u8]) -> Result<i16, DecodeError> {
    bytes.try_get_i16().map_err(|_| DecodeError::Malformed("it has no version".into()))
}

/// Writes a subscription or an assignment at `version`, or at the nearest version that we have.
pub fn encode<M: Encodable + Message>(message: &M, version: i16) -> Bytes {
    let version = version.clamp(M::VERSIONS.min, M::VERSIONS.max);
    let mut bytes = version.to_be_bytes().to_vec();
    message.encode(&mut bytes, version).expect("topic names are short, and newer fields optional");
    bytes.into()
}

/// A version only adds fields at the end, so a message that is newer than ours is read at our
/// newest version.
fn embedded<M: Decodable + Message>(bytes: &Bytes) -> Result<M, DecodeError> {
    let version = version(bytes)?.min(M::VERSIONS.max);
    crate::decode(&bytes.slice(size_of::<i16>()..), version)
}
