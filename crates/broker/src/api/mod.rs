//! The way from a request to its handler. Handlers translate; the core crates decide.

mod api_versions;
mod brokers;
mod delete_records;
mod describe_cluster;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod fetch;
mod find_coordinator;
mod group_admin;
mod group_forwarding;
mod init_producer_id;
mod list_offsets;
mod list_partition_reassignments;
mod metadata;
mod metadata_admin;
mod offset_fetch;
mod offset_for_leader_epoch;
mod operations;
mod produce;
mod sasl;
mod transaction_admin;
mod transaction_control;
mod txn_offset_commit;

use std::pin::Pin;
use std::sync::Arc;

use clattering_protocol::messages::ApiKey;
use clattering_protocol::{DecodeError, Frame, StrBytes, encode_response};

use crate::access::{self, Admitted, Guarded};
use crate::client::Client;
use crate::connection::{Hangup, Outgoing};
use crate::node::Node;

pub(crate) use self::fetch::{MAX_SESSION_PARTITIONS, Session, StandingFetch, is_from_a_replica};
pub(crate) use self::sasl::start_bare_token;

/// The isolation levels of Fetch and ListOffsets.
const READ_UNCOMMITTED: i8 = 0;
const READ_COMMITTED: i8 = 1;

pub type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The encoded reply to a request that has started, if it gets one.
pub(crate) type Reply<'a> = Boxed<'a, Result<Option<Outgoing>, Hangup>>;

/// How far a request has come when [`start`] returns.
pub(crate) enum Started<'a> {
    Running(Reply<'a>),
    /// Its writes are being submitted elsewhere, and no later request may start before they are.
    Submitting(Boxed<'a, Submission>),
    /// It has met a fault. It begins once those before it are answered, and none may pass it.
    Alone(Reply<'a>),
}

/// The reply to a request whose writes have their places.
pub(crate) struct Submission(pub Reply<'static>);

/// All that a handler knows besides its request.
#[derive(Clone)]
pub(crate) struct Call<'a> {
    pub node: &'a Arc<Node>,
    pub client: &'a Client,
    pub client_id: StrBytes,
    pub version: i16,
}

/// Whether this API's handler fixes the order of its write before it returns its future. The
/// next such request may then start while this one waits for the disk.
pub(crate) fn is_pipelined(api: ApiKey) -> bool {
    matches!(api, ApiKey::Produce | ApiKey::OffsetCommit)
}

/// Whether this API's reply is small, or is made only as large as the budget has room for. Such a
/// request starts even while the budget is spent, so that groups stay alive.
pub(crate) fn is_frugal(api: ApiKey) -> bool {
    use ApiKey::*;
    is_pipelined(api)
        || matches!(
            api,
            Fetch
                | Heartbeat
                | ConsumerGroupHeartbeat
                | LeaveGroup
                | ApiVersions
                | SaslHandshake
                | SaslAuthenticate
        )
}

pub(crate) fn start<'a>(
    node: &'a Arc<Node>,
    client: &'a Client,
    frame: &Frame,
) -> Result<Started<'a>, Hangup> {
    client.login.admit(frame.api.key)?;
    let call = Call { node, client, client_id: frame.client_id.clone(), version: frame.version };
    match frame.api.key {
        ApiKey::Produce => Ok(produce::start(call, frame.correlation_id, frame.decode()?)),
        ApiKey::Fetch => Ok(fetch::start(call, frame, frame.decode()?)),
        ApiKey::ListOffsets => answer(call, frame, list_offsets::handle),
        ApiKey::Metadata => answer(call, frame, metadata::handle),
        ApiKey::OffsetCommit => answer(call, frame, group_forwarding::offset_commit),
        ApiKey::OffsetFetch => answer(call, frame, offset_fetch::handle),
        ApiKey::FindCoordinator => answer(call, frame, find_coordinator::handle),
        ApiKey::JoinGroup => answer(call, frame, group_forwarding::join_group),
        ApiKey::Heartbeat => answer(call, frame, group_forwarding::heartbeat),
        ApiKey::LeaveGroup => answer(call, frame, group_forwarding::leave_group),
        ApiKey::SyncGroup => answer(call, frame, group_forwarding::sync_group),
        ApiKey::DescribeGroups => answer(call, frame, group_admin::describe_groups),
        ApiKey::ListGroups => answer(call, frame, group_admin::list_groups),
        ApiKey::ApiVersions if !frame.api.serves(frame.version) => {
            let response = api_versions::unsupported(frame.api);
            let reply = encode_response(frame.correlation_id, 0, &response, usize::MAX)?;
            Ok(Started::Running(Box::pin(async { Ok(Some(reply.into())) })))
        }
        ApiKey::ApiVersions => answer(call, frame, api_versions::handle),
        ApiKey::CreateTopics => answer(call, frame, metadata_admin::create_topics),
        ApiKey::DeleteTopics => answer(call, frame, metadata_admin::delete_topics),
        ApiKey::InitProducerId => answer(call, frame, init_producer_id::handle),
        ApiKey::OffsetForLeaderEpoch => answer(call, frame, offset_for_leader_epoch::handle),
        ApiKey::DescribeConfigs => answer(call, frame, metadata_admin::describe_configs),
        ApiKey::ListPartitionReassignments => {
            answer(call, frame, list_partition_reassignments::handle)
        }
        ApiKey::DescribeCluster => answer(call, frame, describe_cluster::handle),
        ApiKey::DescribeTopicPartitions => answer(call, frame, describe_topic_partitions::handle),
        ApiKey::DeleteGroups => answer(call, frame, group_admin::delete_groups),
        ApiKey::OffsetDelete => answer(call, frame, group_forwarding::offset_delete),
        ApiKey::ConsumerGroupHeartbeat => {
            answer(call, frame, group_forwarding::consumer_group_heartbeat)
        }
        ApiKey::ConsumerGroupDescribe => answer(call, frame, group_admin::consumer_group_describe),
        ApiKey::CreatePartitions => answer(call, frame, metadata_admin::create_partitions),
        ApiKey::AlterConfigs => answer(call, frame, metadata_admin::alter_configs),
        ApiKey::IncrementalAlterConfigs => {
            answer(call, frame, metadata_admin::incremental_alter_configs)
        }
        ApiKey::ListConfigResources => answer(call, frame, metadata_admin::list_config_resources),
        ApiKey::AddPartitionsToTxn => answer(call, frame, transaction_control::add_partitions),
        ApiKey::AddOffsetsToTxn => answer(call, frame, transaction_control::add_offsets),
        ApiKey::EndTxn => answer(call, frame, transaction_control::end),
        ApiKey::TxnOffsetCommit => answer(call, frame, txn_offset_commit::handle),
        ApiKey::WriteTxnMarkers => answer(call, frame, transaction_admin::write_markers),
        ApiKey::DescribeTransactions => answer(call, frame, transaction_admin::describe),
        ApiKey::ListTransactions => answer(call, frame, transaction_admin::list),
        ApiKey::DescribeProducers => answer(call, frame, describe_producers::handle),
        ApiKey::DeleteRecords => answer(call, frame, delete_records::handle),
        ApiKey::DescribeLogDirs => answer(call, frame, describe_log_dirs::handle),
        ApiKey::DescribeQuorum => answer(call, frame, describe_quorum::handle),
        ApiKey::SaslHandshake => answer(call, frame, sasl::handshake),
        ApiKey::SaslAuthenticate => answer(call, frame, sasl::authenticate),
        ApiKey::DescribeUserScramCredentials => {
            answer(call, frame, metadata_admin::describe_credentials)
        }
        ApiKey::AlterUserScramCredentials => answer(call, frame, metadata_admin::alter_credentials),
        ApiKey::DescribeAcls | ApiKey::CreateAcls | ApiKey::DeleteAcls
            if metadata_admin::has_unknown_acl_part(frame)? =>
        {
            Err(DecodeError::Malformed("a part of an ACL is UNKNOWN".into()).into())
        }
        ApiKey::DescribeAcls => answer(call, frame, metadata_admin::describe_acls),
        ApiKey::CreateAcls => answer(call, frame, metadata_admin::create_acls),
        ApiKey::DeleteAcls => answer(call, frame, metadata_admin::delete_acls),
        other => Err(DecodeError::UnknownApi(other as i16).into()),
    }
}

fn answer<'a, R: Guarded, F: Future<Output = R::Response> + Send + 'a>(
    call: Call<'a>,
    frame: &Frame,
    handler: impl Fn(Call<'a>, R) -> F + Send + 'a,
) -> Result<Started<'a>, Hangup> {
    let admitted = access::admit(&call, frame.decode::<R>()?);
    Ok(answer_admitted(call, frame.correlation_id, admitted, handler))
}

fn answer_admitted<'a, R: Guarded, F: Future<Output = R::Response> + Send + 'a>(
    call: Call<'a>,
    correlation_id: i32,
    admitted: Admitted<R, R::Response>,
    handler: impl Fn(Call<'a>, R) -> F + Send + 'a,
) -> Started<'a> {
    let (version, max_bytes) = (call.version, call.node.max_response_bytes());
    let encode = move |response| {
        Ok(Some(encode_response(correlation_id, version, &response, max_bytes)?.into()))
    };
    let (request, amendments) = match admitted {
        Ok(admitted) => admitted,
        Err(refusal) => return Started::Running(Box::pin(async move { encode(*refusal) })),
    };
    let encode = move |response| encode(amendments.apply(response));
    if let Some(strike) = call.node.faults.strike(&call, &request) {
        let response = strike.serve(call, request, handler);
        return Started::Alone(Box::pin(async move { encode(response.await?) }));
    }
    let response = handler(call, request);
    Started::Running(Box::pin(async move { encode(response.await) }))
}

/// Takes the expected variant out of a coordinator's response.
macro_rules! expect_response {
    ($variant:ident, $response:expr) => {
        match $response {
            clattering_coordinator::Response::$variant(response) => response,
            other => unreachable!("a {} request was answered with {other:?}", stringify!($variant)),
        }
    };
}
use expect_response;
