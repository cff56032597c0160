//! These types go into a group coordinator and come back from it. Each request also has an error
//! form.
//!
//! Every [`Response`] made in this crate encodes at the version of its request.

pub(crate) mod offset_commit;
pub(crate) mod offset_fetch;

use std::net::IpAddr;
use std::time::Duration;

use clattering_metadata::{AclSubject, Refusal};
use clattering_protocol::messages::consumer_group_describe_response::DescribedGroup as DescribedConsumerGroup;
use clattering_protocol::messages::delete_groups_response::DeletableGroupResult;
use clattering_protocol::messages::describe_groups_response::DescribedGroup;
use clattering_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use clattering_protocol::messages::offset_fetch_response::OffsetFetchResponseGroup;
use clattering_protocol::messages::share_group_describe_response::DescribedGroup as DescribedShareGroup;
use clattering_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, GroupId, HeartbeatRequest,
    HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse,
    ListGroupsRequest, ListGroupsResponse, OffsetCommitRequest, OffsetCommitResponse,
    OffsetDeleteRequest, OffsetDeleteResponse, ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse, SyncGroupRequest, SyncGroupResponse,
};
use clattering_protocol::{ErrorCode, StrBytes};

use clattering_records::{Marker, TopicId};

use crate::{ProducerIdAndEpoch, ShareTopics, Ticket};

/// This has one bit for each ACL operation that applies to a group: READ, DELETE, DESCRIBE,
/// DESCRIBE_CONFIGS and ALTER_CONFIGS.
pub(crate) const ALL_GROUP_OPERATIONS: i32 = 1 << 3 | 1 << 6 | 1 << 8 | 1 << 10 | 1 << 11;

/// A caller says who sent a request, and at which version.
#[derive(Clone, Debug)]
pub struct Caller {
    pub ticket: Ticket,
    pub version: i16,
    /// This is empty if the request header has no client id.
    pub client_id: StrBytes,
    pub client_host: IpAddr,
    /// This is true for the first ConsumerGroupHeartbeat or ShareGroupHeartbeat on a connection,
    /// since the reply before it may have been lost.
    pub is_reconnected: bool,
    /// This estimates the connection's round-trip time. It is zero for all APIs but those two.
    pub round_trip: Duration,
    /// This is `None` if no ACLs apply to the client.
    pub subject: Option<AclSubject>,
}

/// This is a decoded request, or the part of one that concerns a single group.
#[derive(Clone, Debug)]
pub enum Request {
    Join(JoinGroupRequest),
    Sync(SyncGroupRequest),
    Heartbeat(HeartbeatRequest),
    Leave(LeaveGroupRequest),
    Commit(OffsetCommitRequest),
    /// This is one group of an OffsetFetch. The broker converts versions below 8 to this form too.
    FetchOffsets {
        group: OffsetFetchRequestGroup,
        /// If this is set, the reply refuses to show an offset that an open transaction may change
        /// (KIP-447).
        require_stable: bool,
    },
    /// This is a TxnOffsetCommit in the form of an OffsetCommit. The producer's transaction already
    /// includes this partition.
    CommitInTransaction(OffsetCommitRequest, ProducerIdAndEpoch),
    /// This writes a marker, which commits or drops the offsets of a transaction.
    EndTransaction(Marker),
    /// This is one group of a DescribeGroups.
    Describe {
        group_id: GroupId,
        include_authorized_operations: bool,
    },
    ConsumerHeartbeat(ConsumerGroupHeartbeatRequest),
    /// This is one group of a ConsumerGroupDescribe.
    DescribeConsumer {
        group_id: GroupId,
        include_authorized_operations: bool,
    },
    ShareHeartbeat(ShareGroupHeartbeatRequest),
    /// This is one group of a ShareGroupDescribe.
    DescribeShare {
        group_id: GroupId,
        include_authorized_operations: bool,
    },
    /// This is the coordinator's part in describing, altering or deleting a share group's offsets.
    ShareTopics {
        group_id: GroupId,
        action: ShareTopicsAction,
    },
    /// This is one group of a DeleteGroups. A share group's state must have been deleted before.
    Delete(GroupId),
    DeleteOffsets(OffsetDeleteRequest),
    /// This lists the groups of this coordinator only.
    List(ListGroupsRequest),
}

/// This reads or changes the list of partitions in which a share group may have state. A change is
/// refused if the group has members.
#[derive(Clone, Debug)]
pub enum ShareTopicsAction {
    /// The list is empty if there is no such share group.
    List,
    /// This creates the group if it does not exist.
    Add(Vec<(TopicId, i32)>),
    Remove(Vec<TopicId>),
}

/// Each variant but `Stored` answers the [`Request`] variant of the same name.
#[derive(Clone, Debug, PartialEq)]
pub enum Response {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
    Heartbeat(HeartbeatResponse),
    Leave(LeaveGroupResponse),
    /// This also answers `CommitInTransaction`.
    Commit(OffsetCommitResponse),
    FetchOffsets(OffsetFetchResponseGroup),
    EndTransaction(Result<(), ErrorCode>),
    Describe(DescribedGroup),
    ConsumerHeartbeat(ConsumerGroupHeartbeatResponse),
    DescribeConsumer(DescribedConsumerGroup),
    ShareHeartbeat(ShareGroupHeartbeatResponse),
    DescribeShare(DescribedShareGroup),
    /// This has the list as the action has left it.
    ShareTopics(Result<ShareTopics, Refusal>),
    Delete(DeletableGroupResult),
    DeleteOffsets(OffsetDeleteResponse),
    List(ListGroupsResponse),
    /// This answers `GroupCoordinator::confirm_writes`.
    Stored,
}

impl Request {
    /// Returns the group whose coordinator must get this request. `List` and `EndTransaction` name
    /// none.
    pub fn group_id(&self) -> Option<&GroupId> {
        match self {
            Self::Join(request) => Some(&request.group_id),
            Self::Sync(request) => Some(&request.group_id),
            Self::Heartbeat(request) => Some(&request.group_id),
            Self::Leave(request) => Some(&request.group_id),
            Self::Commit(request) | Self::CommitInTransaction(request, _) => {
                Some(&request.group_id)
            }
            Self::FetchOffsets { group, .. } => Some(&group.group_id),
            Self::ConsumerHeartbeat(request) => Some(&request.group_id),
            Self::ShareHeartbeat(request) => Some(&request.group_id),
            Self::DeleteOffsets(request) => Some(&request.group_id),
            Self::Describe { group_id, .. }
            | Self::DescribeConsumer { group_id, .. }
            | Self::DescribeShare { group_id, .. }
            | Self::ShareTopics { group_id, .. }
            | Self::Delete(group_id) => Some(group_id),
            Self::List(_) | Self::EndTransaction(_) => None,
        }
    }

    /// Returns the reply that refuses the whole request with `error`.
    pub fn error_response(&self, version: i16, error: ErrorCode) -> Response {
        match self {
            Self::Join(_) => join_error(version, StrBytes::default(), error),
            Self::Sync(_) => sync_error(error),
            // The session starts afresh after the load, so the member has nothing to do.
            Self::Heartbeat(_) if error == ErrorCode::CoordinatorLoadInProgress => {
                Response::Heartbeat(HeartbeatResponse::default())
            }
            Self::Heartbeat(_) => heartbeat_error(error),
            Self::Leave(_) => leave_error(error),
            Self::Commit(request) | Self::CommitInTransaction(request, _) => {
                Response::Commit(offset_commit::commit_error(request, error))
            }
            Self::EndTransaction(_) => Response::EndTransaction(Err(error)),
            Self::FetchOffsets { group, .. } => {
                Response::FetchOffsets(offset_fetch::nothing_committed(group))
                    .into_error(version, error)
            }
            Self::Describe { group_id, .. } => describe_error(group_id.clone(), error),
            Self::ConsumerHeartbeat(_) => consumer_heartbeat_error(error),
            Self::DescribeConsumer { group_id, .. } => {
                describe_consumer_error(group_id.clone(), error)
            }
            Self::ShareHeartbeat(_) => share_heartbeat_error(error),
            Self::DescribeShare { group_id, .. } => describe_share_error(group_id.clone(), error),
            Self::ShareTopics { .. } => share_topics_error(error),
            Self::Delete(group_id) => deleted(group_id.clone(), Err(error)),
            Self::DeleteOffsets(_) => delete_offsets_error(error),
            Self::List(_) => list_error(error),
        }
    }
}

impl Response {
    /// Returns what to send in place of this reply if the write that it waits for has failed.
    #[must_use]
    pub fn into_error(self, version: i16, error: ErrorCode) -> Self {
        match self {
            Self::Join(_) => join_error(version, StrBytes::default(), error),
            Self::Sync(_) => sync_error(error),
            Self::Heartbeat(_) => heartbeat_error(error),
            Self::Leave(_) => leave_error(error),
            Self::Commit(response) => Self::Commit(offset_commit::fail_commit(response, error)),
            Self::EndTransaction(_) => Self::EndTransaction(Err(error)),
            Self::FetchOffsets(response) => {
                Self::FetchOffsets(offset_fetch::fail_fetch(response, version, error))
            }
            Self::Describe(group) => describe_error(group.group_id, error),
            Self::ConsumerHeartbeat(_) => consumer_heartbeat_error(error),
            Self::DescribeConsumer(group) => describe_consumer_error(group.group_id, error),
            Self::ShareHeartbeat(_) => share_heartbeat_error(error),
            Self::DescribeShare(group) => describe_share_error(group.group_id, error),
            Self::ShareTopics(_) => share_topics_error(error),
            Self::Delete(result) => deleted(result.group_id, Err(error)),
            Self::DeleteOffsets(_) => delete_offsets_error(error),
            Self::List(_) => list_error(error),
            Self::Stored => Self::Stored,
        }
    }
}

pub(crate) fn error_code<T>(outcome: &Result<T, ErrorCode>) -> i16 {
    outcome.as_ref().err().map_or(0, ErrorCode::code)
}

pub(crate) fn join_error(version: i16, member_id: StrBytes, error: ErrorCode) -> Response {
    let response = JoinGroupResponse::default()
        .with_error_code(error.code())
        .with_member_id(member_id)
        .with_protocol_name(join_protocol_name(version, StrBytes::default()));
    Response::Join(response)
}

/// JoinGroup spells "no protocol" as an empty name up to version 6, and then as null.
pub(crate) fn join_protocol_name(version: i16, name: StrBytes) -> Option<StrBytes> {
    (version < 7 || !name.is_empty()).then_some(name)
}

pub(crate) fn sync_error(error: ErrorCode) -> Response {
    Response::Sync(SyncGroupResponse::default().with_error_code(error.code()))
}

fn heartbeat_error(error: ErrorCode) -> Response {
    Response::Heartbeat(HeartbeatResponse::default().with_error_code(error.code()))
}

fn leave_error(error: ErrorCode) -> Response {
    Response::Leave(LeaveGroupResponse::default().with_error_code(error.code()))
}

fn describe_error(group_id: GroupId, error: ErrorCode) -> Response {
    Response::Describe(
        DescribedGroup::default().with_group_id(group_id).with_error_code(error.code()),
    )
}

fn consumer_heartbeat_error(error: ErrorCode) -> Response {
    Response::ConsumerHeartbeat(
        ConsumerGroupHeartbeatResponse::default().with_error_code(error.code()),
    )
}

fn describe_consumer_error(group_id: GroupId, error: ErrorCode) -> Response {
    let group = DescribedConsumerGroup::default().with_group_id(group_id);
    Response::DescribeConsumer(group.with_error_code(error.code()))
}

fn share_heartbeat_error(error: ErrorCode) -> Response {
    Response::ShareHeartbeat(ShareGroupHeartbeatResponse::default().with_error_code(error.code()))
}

fn describe_share_error(group_id: GroupId, error: ErrorCode) -> Response {
    let group = DescribedShareGroup::default().with_group_id(group_id);
    Response::DescribeShare(group.with_error_code(error.code()))
}

fn share_topics_error(error: ErrorCode) -> Response {
    Response::ShareTopics(Err(Refusal::new(error, "The group's coordinator cannot serve it now.")))
}

pub(crate) fn deleted(group_id: GroupId, outcome: Result<(), ErrorCode>) -> Response {
    let result = DeletableGroupResult::default().with_group_id(group_id);
    Response::Delete(result.with_error_code(error_code(&outcome)))
}

pub(crate) fn delete_offsets_error(error: ErrorCode) -> Response {
    Response::DeleteOffsets(OffsetDeleteResponse::default().with_error_code(error.code()))
}

fn list_error(error: ErrorCode) -> Response {
    Response::List(ListGroupsResponse::default().with_error_code(error.code()))
}
