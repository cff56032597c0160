//! One member of a classic group. It owns its text and bytes, so it pins no request frame.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use clattering_protocol::messages::JoinGroupRequest;
use clattering_protocol::{ErrorCode, StrBytes, owned};
use indexmap::IndexMap;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::api::{join_error, sync_error};
use crate::context::Context;
use crate::record::MAX_STRING_BYTES;
use crate::{Caller, MemberIdentity, Ticket};

#[derive(Debug)]
pub(super) struct Member {
    pub identity: MemberIdentity,
    pub terms: Terms,
    pub assignment: Bytes,
    /// Has not yet been part of any generation.
    pub is_new: bool,
    pub parked_join: Option<ParkedJoin>,
    pub parked_sync: Option<Ticket>,
}

/// What a member states in each JoinGroup.
#[derive(Debug)]
pub(super) struct Terms {
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
    /// Its metadata for each protocol that it supports, the favourite first.
    pub protocols: IndexMap<StrBytes, Bytes>,
}

/// A JoinGroup that awaits its reply. Members of one group may speak different versions.
#[derive(Clone, Copy, Debug)]
pub(super) struct ParkedJoin {
    pub ticket: Ticket,
    pub version: i16,
}

impl Member {
    pub fn new(identity: MemberIdentity, terms: Terms, assignment: Bytes) -> Self {
        Self { identity, terms, assignment, is_new: false, parked_join: None, parked_sync: None }
    }

    pub fn id(&self) -> &StrBytes {
        &self.identity.member_id
    }

    pub fn is_parked(&self) -> bool {
        self.parked_join.is_some() || self.parked_sync.is_some()
    }

    pub fn metadata(&self, protocol: Option<&StrBytes>) -> Bytes {
        protocol.and_then(|name| self.terms.protocols.get(name)).cloned().unwrap_or_default()
    }

    pub fn refuse_parked(&mut self, context: &mut Context, error: ErrorCode) {
        if let Some(join) = self.parked_join.take() {
            // An unknown member must start again without its id.
            let member_id = match error {
                ErrorCode::UnknownMemberId => StrBytes::default(),
                _ => self.id().clone(),
            };
            join.refuse(context, member_id, error);
        }
        if let Some(ticket) = self.parked_sync.take() {
            context.reply(ticket, sync_error(error));
        }
    }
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

impl ParkedJoin {
    pub fn of(caller: &Caller) -> Self {
        Self { ticket: caller.ticket, version: caller.version }
    }

    pub fn refuse(self, context: &mut Context, member_id: StrBytes, error: ErrorCode) {
        context.reply(self.ticket, join_error(self.version, member_id, error));
    }
}

pub(super) fn identity(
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
pub(super) fn new_member_id(prefix: &str, uuid: Uuid) -> StrBytes {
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
pub(super) fn from_millis(millis: i32) -> Duration {
    Duration::from_millis(u64::try_from(millis).unwrap_or(0))
}

pub(super) fn to_millis(timeout: Duration) -> i32 {
    i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX)
}
