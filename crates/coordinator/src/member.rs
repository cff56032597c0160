//! What members of both kinds of group say of themselves, copied so that it pins no request frame.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use clattering_protocol::messages::JoinGroupRequest;
use clattering_protocol::{StrBytes, owned};
use indexmap::IndexMap;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::record::MAX_STRING_BYTES;
use crate::{Caller, MemberIdentity};

/// The protocol type whose metadata and assignments the coordinator can read.
pub(crate) const CONSUMER_PROTOCOL_TYPE: &str = "consumer";

/// From this version of JoinGroup on, a new member is first given its id (KIP-394).
pub(crate) const FIRST_VERSION_WITH_PENDING_MEMBERS: i16 = 4;

/// What a member states in each JoinGroup.
#[derive(Debug)]
pub(crate) struct Terms {
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
    /// Its metadata for each protocol that it supports, the favourite first.
    pub protocols: IndexMap<StrBytes, Bytes>,
}

impl Terms {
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

    /// Whether both have the same protocols and metadata, in the same order.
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

/// Kafka's `prefix-uuid`, with the prefix cut so that the id fits every message and record.
pub(crate) fn new_member_id(prefix: &str, uuid: Uuid) -> StrBytes {
    let prefix = shortened(prefix, MAX_STRING_BYTES - Hyphenated::LENGTH - 1);
    format!("{prefix}-{uuid}").into()
}

fn shortened(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// An address as Java prints it, which is how Kafka's tools expect a host.
fn java_address(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V4(address) => format!("/{address}"),
        IpAddr::V6(address) => {
            format!("/{}", address.segments().map(|segment| format!("{segment:x}")).join(":"))
        }
    }
}

/// A timeout from the wire. A negative one is over at once.
pub(crate) fn from_millis(millis: i32) -> Duration {
    Duration::from_millis(u64::try_from(millis).unwrap_or(0))
}

pub(crate) fn to_millis(timeout: Duration) -> i32 {
    i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX)
}
