//! One member of a classic group.

use bytes::Bytes;
use clattering_protocol::{ErrorCode, StrBytes};

use crate::api::{join_error, sync_error};
use crate::context::Context;
use crate::member::Terms;
use crate::{Caller, MemberIdentity, Ticket};

#[derive(Debug)]
pub(crate) struct Member {
    pub identity: MemberIdentity,
    pub terms: Terms,
    /// From the last generation that got as far as an assignment.
    pub assignment: Bytes,
    /// Has not yet been part of any generation.
    pub is_new: bool,
    pub parked_join: Option<ParkedJoin>,
    pub parked_sync: Option<Ticket>,
}

/// A JoinGroup that awaits its reply. Members of one group may speak different versions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ParkedJoin {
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

impl ParkedJoin {
    pub fn of(caller: &Caller) -> Self {
        Self { ticket: caller.ticket, version: caller.version }
    }

    pub fn refuse(self, context: &mut Context, member_id: StrBytes, error: ErrorCode) {
        context.reply(self.ticket, join_error(self.version, member_id, error));
    }
}
