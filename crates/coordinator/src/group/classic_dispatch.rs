//! This module passes JoinGroup, SyncGroup, Heartbeat and LeaveGroup to the group that they name.
//!
//! That is usually a classic group. During a migration it is a consumer group with classic members.

use clattering_metadata::Image;
use clattering_protocol::ErrorCode;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::leave_group_request::MemberIdentity as Leaver;
use clattering_protocol::messages::leave_group_response::MemberResponse;
use clattering_protocol::messages::{
    GroupId, HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, LeaveGroupRequest,
    LeaveGroupResponse, SyncGroupRequest,
};

use crate::group::api::{error_code, join_error, sync_error};
use crate::group::classic::{self, ClassicGroup};
use crate::group::consumer;
use crate::group::context::Context;
use crate::group::groups::{Group, Groups, check_group_id};
use crate::{Caller, Response};

/// From this version on, SyncGroup must repeat the protocol type and name (KIP-559).
const FIRST_SYNC_WITH_PROTOCOL: i16 = 5;
/// Older versions of LeaveGroup name one member, and put its result at the top level (KIP-345).
const FIRST_LEAVE_WITH_BATCHES: i16 = 3;

impl Groups {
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
            if self.is_share_group(id) {
                let error = ErrorCode::InconsistentGroupProtocol;
                let response = join_error(caller.version, StrBytes::default(), error);
                context.reply(caller.ticket, response);
                return Ok(());
            }
            if self.consumer(id).is_some() && self.has_members(context, id) {
                let response = consumer::classic_join(self, context, image, caller, request)?;
                context.reply_when_stored(id, caller.ticket, response);
                return Ok(());
            }
            if request.member_id.is_empty() && self.classic(id).is_none() {
                self.delete_membership(context, id);
                let group = ClassicGroup::create(context, id);
                self.insert(group.id().clone(), Group::Classic(group.into()));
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
        } else if let Some(group) = self.consumer(id) {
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
        let outcome = match self.get_mut(&request.group_id) {
            Some(Group::Consumer(group)) => {
                consumer::classic_heartbeat(group, context, image, request)
            }
            _ => self.find_classic(&request.group_id).and_then(|it| it.heartbeat(context, request)),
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
        let outcomes = match self.get_mut(id) {
            Some(Group::Classic(group)) => group.leave(context, &leavers),
            _ => consumer::classic_leave(self, context, image, id, &leavers),
        };
        if is_batch {
            response.members = leavers.into_iter().zip(&outcomes).map(member_response).collect();
        } else {
            response.error_code = outcomes.first().map_or(0, error_code);
        }
        context.reply_when_stored(id, caller.ticket, Response::Leave(response));
    }

    /// A group that does not exist has no members, so the error is UNKNOWN_MEMBER_ID.
    fn find_classic(&mut self, id: &GroupId) -> Result<&mut ClassicGroup, ErrorCode> {
        check_group_id(id)?;
        match self.get_mut(id) {
            Some(Group::Classic(group)) => Ok(group),
            _ => Err(ErrorCode::UnknownMemberId),
        }
    }
}

fn member_response((leaver, outcome): (Leaver, &Result<(), ErrorCode>)) -> MemberResponse {
    MemberResponse::default()
        .with_member_id(leaver.member_id)
        .with_group_instance_id(leaver.group_instance_id)
        .with_error_code(error_code(outcome))
}
