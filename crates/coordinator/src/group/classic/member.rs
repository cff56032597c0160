//! A member of a classic group has an identity, an assignment, and possibly a request that waits
//! for its reply. Such a request is called parked.

use std::collections::BTreeSet;

use bytes::Bytes;
use clattering_protocol::{ErrorCode, StrBytes};

use crate::group::api::{join_error, sync_error};
use crate::group::context::Context;
use crate::group::member::JoinParams;
use crate::{Caller, MemberIdentity, NamedPartition, Ticket};

#[derive(Debug)]
pub(crate) struct Member {
    pub identity: MemberIdentity,
    pub params: JoinParams,
    /// This comes from the last generation that got as far as an assignment.
    pub assignment: Bytes,
    /// The member had these withheld partitions, and has yet to be sent an assignment without them.
    pub revoking: BTreeSet<NamedPartition>,
    /// This is true until the member has been part of a generation.
    pub is_new: bool,
    pub parked_join: Option<ParkedJoin>,
    pub parked_sync: Option<Ticket>,
}

/// This JoinGroup awaits its reply. It keeps its version, because the members of one group may use
/// different ones.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ParkedJoin {
    pub ticket: Ticket,
    pub version: i16,
}

impl Member {
    pub fn new(identity: MemberIdentity, params: JoinParams, assignment: Bytes) -> Self {
        Self {
            identity,
            params,
            assignment,
            revoking: BTreeSet::new(),
            is_new: false,
            parked_join: None,
            parked_sync: None,
        }
    }

    pub fn id(&self) -> &StrBytes {
        &self.identity.member_id
    }

    pub fn is_parked(&self) -> bool {
        self.parked_join.is_some() || self.parked_sync.is_some()
    }

    pub fn metadata(&self, protocol: Option<&StrBytes>) -> Bytes {
        protocol.and_then(|name| self.params.protocols.get(name)).cloned().unwrap_or_default()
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

impl ParkedJoin {
    pub fn of(caller: &Caller) -> Self {
        Self { ticket: caller.ticket, version: caller.version }
    }

    pub fn refuse(self, context: &mut Context, member_id: StrBytes, error: ErrorCode) {
        context.reply(self.ticket, join_error(self.version, member_id, error));
    }
}
