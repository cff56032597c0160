//! The groups of both kinds, and the way from a request of the classic protocol to either.
//!
//! An id names at most one group. A group without members can become one of the other kind.

use std::collections::BTreeMap;

use clattering_metadata::{Image, Refusal};
use clattering_protocol::ErrorCode;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::leave_group_request::MemberIdentity as Leaver;
use clattering_protocol::messages::leave_group_response::MemberResponse;
use clattering_protocol::messages::{
    GroupId, HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, LeaveGroupRequest,
    LeaveGroupResponse, SyncGroupRequest,
};

use crate::api::{error_code, join_error, sync_error};
use crate::classic::{self, ClassicGroup};
use crate::consumer::{self, ConsumerGroup};
use crate::context::Context;
use crate::record::MAX_STRING_BYTES;
use crate::{Caller, Response};

/// From this version on, SyncGroup must repeat the protocol type and name (KIP-559).
const FIRST_SYNC_WITH_PROTOCOL: i16 = 5;
/// Older versions of LeaveGroup name one member, and put its result at the top level (KIP-345).
const FIRST_LEAVE_WITH_BATCHES: i16 = 3;

#[derive(Debug, Default)]
pub(crate) struct Groups {
    pub classic: BTreeMap<GroupId, ClassicGroup>,
    pub consumer: BTreeMap<GroupId, ConsumerGroup>,
}

impl Groups {
    pub fn contains(&self, id: &GroupId) -> bool {
        self.classic.contains_key(id) || self.consumer.contains_key(id)
    }

    pub fn has_members(&self, context: &Context, id: &GroupId) -> bool {
        self.classic.get(id).is_some_and(|group| !group.is_empty())
            || self.consumer.get(id).is_some_and(|group| group.state(context).members().len() > 0)
    }

    pub fn find_consumer(&mut self, id: &GroupId) -> Result<&mut ConsumerGroup, Refusal> {
        let fault =
            if self.classic.contains_key(id) { "is not a consumer group" } else { "not found" };
        let refusal =
            || Refusal::new(ErrorCode::GroupIdNotFound, format!("Group {} {fault}.", **id));
        self.consumer.get_mut(id).ok_or_else(refusal)
    }

    /// Removes the group with this id, if there is one, but not its offsets.
    pub fn dissolve(&mut self, context: &mut Context, id: &GroupId) {
        if let Some(group) = self.classic.remove(id) {
            group.dissolve(context);
        }
        if let Some(group) = self.consumer.remove(id) {
            group.dissolve(context);
        }
    }

    pub fn join(
        &mut self,
        context: &mut Context,
        image: &Image,
        caller: &Caller,
        request: &JoinGroupRequest,
    ) {
        let id = &request.group_id;
        let outcome = check_group_id(id).and_then(|()| {
            classic::check_join(&context.config, request)?;
            if self.consumer.contains_key(id) && self.has_members(context, id) {
                let response = consumer::classic_join(self, context, image, caller, request)?;
                context.reply_when_stored(id, caller.ticket, response);
                return Ok(());
            }
            if request.member_id.is_empty() && !self.classic.contains_key(id) {
                self.dissolve(context, id);
                let group = ClassicGroup::create(context, id);
                self.classic.insert(group.id().clone(), group);
            }
            self.find_classic(id)?.join(context, caller, request)
        });
        if let Err(error) = outcome {
            let member_id = match error {
                ErrorCode::GroupMaxSizeReached | ErrorCode::UnknownServerError => {
                    StrBytes::default()
                }
                _ => request.member_id.clone(),
            };
            context.reply(caller.ticket, join_error(caller.version, member_id, error));
        }
    }

    pub fn sync(
        &mut self,
        context: &mut Context,
        image: &Image,
        caller: &Caller,
        request: &SyncGroupRequest,
    ) {
        let id = &request.group_id;
        let names_protocol = request.protocol_type.is_some() && request.protocol_name.is_some();
        let outcome = if caller.version >= FIRST_SYNC_WITH_PROTOCOL && !names_protocol {
            Err(ErrorCode::InconsistentGroupProtocol)
        } else if let Some(group) = self.consumer.get(id) {
            consumer::classic_sync(group, context, image, request).map(|response| {
                context.reply_when_stored(id, caller.ticket, Response::Sync(response))
            })
        } else {
            self.find_classic(id).and_then(|group| group.sync(context, caller.ticket, request))
        };
        if let Err(error) = outcome {
            context.reply(caller.ticket, sync_error(error));
        }
    }

    pub fn heartbeat(
        &mut self,
        context: &mut Context,
        image: &Image,
        caller: &Caller,
        request: &HeartbeatRequest,
    ) {
        let outcome = match self.consumer.get_mut(&request.group_id) {
            Some(group) => consumer::classic_heartbeat(group, context, image, request),
            None => {
                self.find_classic(&request.group_id).and_then(|it| it.heartbeat(context, request))
            }
        };
        let response = HeartbeatResponse::default().with_error_code(error_code(&outcome));
        context.reply(caller.ticket, Response::Heartbeat(response));
    }

    pub fn leave(
        &mut self,
        context: &mut Context,
        image: &Image,
        caller: &Caller,
        request: LeaveGroupRequest,
    ) {
        let id = &request.group_id;
        let mut response = LeaveGroupResponse::default();
        if let Err(error) = check_group_id(id) {
            response.error_code = error.code();
            return context.reply(caller.ticket, Response::Leave(response));
        }
        let is_batch = caller.version >= FIRST_LEAVE_WITH_BATCHES;
        let leavers = if is_batch {
            request.members
        } else {
            vec![Leaver::default().with_member_id(request.member_id)]
        };
        let outcomes = match self.classic.get_mut(id) {
            Some(group) => group.leave(context, &leavers),
            None => consumer::classic_leave(self, context, image, id, &leavers),
        };
        if is_batch {
            response.members = leavers.into_iter().zip(&outcomes).map(member_response).collect();
        } else {
            response.error_code = outcomes.first().map_or(0, error_code);
        }
        context.reply_when_stored(id, caller.ticket, Response::Leave(response));
    }

    /// No member belongs to a group that does not exist.
    fn find_classic(&mut self, id: &GroupId) -> Result<&mut ClassicGroup, ErrorCode> {
        check_group_id(id)?;
        self.classic.get_mut(id).ok_or(ErrorCode::UnknownMemberId)
    }
}

pub(crate) fn check_group_id(id: &GroupId) -> Result<(), ErrorCode> {
    if (1..=MAX_STRING_BYTES).contains(&id.len()) { Ok(()) } else { Err(ErrorCode::InvalidGroupId) }
}

fn member_response((leaver, outcome): (Leaver, &Result<(), ErrorCode>)) -> MemberResponse {
    MemberResponse::default()
        .with_member_id(leaver.member_id)
        .with_group_instance_id(leaver.group_instance_id)
        .with_error_code(error_code(outcome))
}
