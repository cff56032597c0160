//! This module reads what members of every kind of group send about themselves. It copies the data,
//! so that no request buffer is kept in memory.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use clattering_protocol::messages::JoinGroupRequest;
use clattering_protocol::{StrBytes, owned};
use indexmap::IndexMap;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::common::clock::from_millis;
use crate::record::MAX_STRING_BYTES;
use crate::{Caller, MemberIdentity};

/// The coordinator can read the metadata and assignments of this protocol type only.
pub(crate) const CONSUMER_PROTOCOL_TYPE: &str = "consumer";
/// Kafka Streams joins as a consumer with this assignor.
pub(crate) const STREAMS_ASSIGNOR: &str = "stream";

/// From this version of JoinGroup on, a new member is first given its id (KIP-394).
pub(crate) const FIRST_VERSION_WITH_PENDING_MEMBERS: i16 = 4;

/// A member sends these parameters in each JoinGroup.
#[derive(Debug)]
pub(crate) struct JoinParams {
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
    /// This is the member's metadata for each protocol that it supports, the preferred one first.
    pub protocols: IndexMap<StrBytes, Bytes>,
}

impl JoinParams {
    pub fn of(request: &JoinGroupRequest, version: i16) -> Self {
        let rebalance_timeout_ms =
            if version == 0 { request.session_timeout_ms } else { request.rebalance_timeout_ms };
        let mut protocols = IndexMap::new();
        for protocol in &request.protocols {
            let metadata = || Bytes::copy_from_slice(&protocol.metadata);
            protocols.entry(owned(&protocol.name)).or_insert_with(metadata);
        }
        Self {
            session_timeout: from_millis(request.session_timeout_ms),
            rebalance_timeout: from_millis(rebalance_timeout_ms),
            protocols,
        }
    }

    /// Returns true if both have the same protocols and metadata, in the same order.
    pub fn has_protocols_of(&self, other: &Self) -> bool {
        self.protocols.as_slice() == other.protocols.as_slice()
    }
}

pub(crate) fn identity(
    member_id: StrBytes,
    instance_id: Option<&StrBytes>,
    caller: &Caller,
) -> MemberIdentity {
    MemberIdentity {
        member_id,
        instance_id: instance_id.map(owned),
        client_id: shortened(&caller.client_id, MAX_STRING_BYTES).to_owned().into(),
        client_host: java_address(caller.client_host).into(),
    }
}

/// Returns Kafka's `prefix-uuid`. The prefix is cut so that the id fits every message and record.
pub(crate) fn new_member_id(prefix: &str, uuid: Uuid) -> StrBytes {
    let prefix = shortened(prefix, MAX_STRING_BYTES - Hyphenated::LENGTH - 1);
    format!("{prefix}-{uuid}").into()
}

fn shortened(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// Formats an address as Java does, which is how Kafka's tools expect a host.
fn java_address(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V4(address) => format!("/{address}"),
        IpAddr::V6(address) => {
            format!("/{}", address.segments().map(|segment| format!("{segment:x}")).join(":"))
        }
    }
}
