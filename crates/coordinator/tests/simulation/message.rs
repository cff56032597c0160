//! A message is a request or a reply in transit, with what the checks need to know about it.

use std::fmt;

use clattering_coordinator::{Request, Response};
use clattering_metadata::Image;
use clattering_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use clattering_protocol::messages::{GroupId, OffsetCommitRequest};
use clattering_protocol::{ErrorCode, StrBytes};

use crate::ownership::Claim;
use crate::topics::{Partition, Partitions, wire_name};

pub const COMMIT_VERSION: i16 = 9;

pub type Millis = i64;
/// This identifies one process. A restarted client is a new one.
pub type ClientId = u64;
/// Orders all requests and replies as the coordinator saw and made them.
pub type Serial = u64;

#[derive(Clone)]
pub struct RequestMessage {
    pub client: ClientId,
    /// This number rises with each request of the client.
    pub number: u64,
    pub version: i16,
    pub request: Request,
    /// The request lists these partitions as owned, if it has such a list.
    pub listed: Option<Partitions>,
    /// A commit is based on these claims.
    pub claim: Option<(Partition, Claim)>,
}

#[derive(Clone)]
pub struct ReplyMessage {
    pub client: ClientId,
    pub number: u64,
    pub response: Response,
    pub serial: Serial,
    /// These were the topics when the reply was made. They give its topic names their ids.
    pub image: Image,
}

pub fn group_id() -> GroupId {
    GroupId("group".into())
}

pub fn commit(
    member_id: &StrBytes,
    epoch: i32,
    partition: &Partition,
    offset: i64,
) -> OffsetCommitRequest {
    let position = OffsetCommitRequestPartition::default()
        .with_partition_index(partition.index)
        .with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default()
        .with_name(wire_name(partition.topic))
        .with_partitions(vec![position]);
    OffsetCommitRequest::default()
        .with_group_id(group_id())
        .with_member_id(member_id.clone())
        .with_generation_id_or_member_epoch(epoch)
        .with_topics(vec![topic])
}

pub fn error(response: &Response) -> Option<ErrorCode> {
    ErrorCode::try_from_code(match response {
        Response::Join(reply) => reply.error_code,
        Response::Sync(reply) => reply.error_code,
        Response::Heartbeat(reply) => reply.error_code,
        Response::Leave(reply) => reply.error_code,
        Response::ConsumerHeartbeat(reply) => reply.error_code,
        Response::Commit(reply) => reply.topics[0].partitions[0].error_code,
        other => unreachable!("no client asks for {other:?}"),
    })
}

impl fmt::Display for RequestMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c{}/{} ", self.client, self.number)?;
        match &self.request {
            Request::Join(it) => write!(f, "Join {:?}", it.member_id),
            Request::Sync(it) => write!(f, "Sync at {}", it.generation_id),
            Request::Heartbeat(it) => write!(f, "Heartbeat at {}", it.generation_id),
            Request::ConsumerHeartbeat(it) => {
                write!(f, "ConsumerHeartbeat at {}", it.member_epoch)?;
                let subscription = it.subscribed_topic_names.iter().zip(&it.subscribed_topic_regex);
                subscription.into_iter().try_for_each(|topics| write!(f, " for {topics:?}"))
            }
            Request::Commit(it) => write!(f, "Commit at {}", it.generation_id_or_member_epoch),
            other => write!(f, "{other:?}"),
        }?;
        self.listed.iter().try_for_each(|listed| write!(f, " owning {listed:?}"))?;
        self.claim.iter().try_for_each(|(partition, _)| write!(f, " of {partition:?}"))
    }
}

impl fmt::Display for ReplyMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c{}/{} ", self.client, self.number)?;
        if let Some(error) = error(&self.response) {
            return write!(f, "{error:?}");
        }
        match &self.response {
            Response::Join(it) => {
                write!(f, "{:?} at {} under {:?}", it.member_id, it.generation_id, it.leader)
            }
            Response::ConsumerHeartbeat(it) => {
                let assigned = it.assignment.as_ref().map(crate::client::assigned_by_id);
                write!(f, "epoch {} with {assigned:?}", it.member_epoch)
            }
            _ => f.write_str("ok"),
        }
    }
}
