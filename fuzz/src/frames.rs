//! A connection's bytes, through framing and guarded decoding.

use bytes::Bytes;
use clattering_broker::APIS;
use clattering_protocol::messages::*;
use clattering_protocol::{Encodable, Frame, FrameBuffer, HeaderVersion, Request, consumer};

macro_rules! for_each_request {
    ($function:ident $arguments:tt) => {
        for_each_request!($function $arguments:
            ProduceRequest FetchRequest ListOffsetsRequest
            MetadataRequest OffsetCommitRequest OffsetFetchRequest
            FindCoordinatorRequest JoinGroupRequest HeartbeatRequest
            LeaveGroupRequest SyncGroupRequest DescribeGroupsRequest
            ListGroupsRequest SaslHandshakeRequest ApiVersionsRequest
            CreateTopicsRequest DeleteTopicsRequest DeleteRecordsRequest
            InitProducerIdRequest OffsetForLeaderEpochRequest AddPartitionsToTxnRequest
            AddOffsetsToTxnRequest EndTxnRequest WriteTxnMarkersRequest
            TxnOffsetCommitRequest DescribeAclsRequest CreateAclsRequest
            DeleteAclsRequest DescribeConfigsRequest AlterConfigsRequest
            DescribeLogDirsRequest SaslAuthenticateRequest CreatePartitionsRequest
            DeleteGroupsRequest IncrementalAlterConfigsRequest ListPartitionReassignmentsRequest
            OffsetDeleteRequest DescribeUserScramCredentialsRequest AlterUserScramCredentialsRequest
            DescribeQuorumRequest DescribeClusterRequest DescribeProducersRequest
            DescribeTransactionsRequest ListTransactionsRequest ConsumerGroupHeartbeatRequest
            ConsumerGroupDescribeRequest ListConfigResourcesRequest DescribeTopicPartitionsRequest
            ShareGroupHeartbeatRequest ShareGroupDescribeRequest ShareFetchRequest
            ShareAcknowledgeRequest
            DescribeShareGroupOffsetsRequest AlterShareGroupOffsetsRequest
            DeleteShareGroupOffsetsRequest AlterPartitionReassignmentsRequest ElectLeadersRequest
            AlterReplicaLogDirsRequest DescribeClientQuotasRequest AlterClientQuotasRequest
            CreateDelegationTokenRequest RenewDelegationTokenRequest ExpireDelegationTokenRequest
            DescribeDelegationTokenRequest UpdateFeaturesRequest UnregisterBrokerRequest
            UnregisterControllerRequest AddRaftVoterRequest RemoveRaftVoterRequest
        )
    };
    ($function:ident $arguments:tt: $($request:ident)+) => {
        [$($function::<$request> $arguments),+]
    };
}

pub fn run(input: &[u8]) {
    let mut buffer = FrameBuffer::new(APIS, 1 << 20);
    for piece in input.chunks(97) {
        buffer.room().extend_from_slice(piece);
        loop {
            match buffer.next_frame() {
                Ok(Some(frame)) => assert!(for_each_request!(decode(&frame)).contains(&true)),
                Ok(None) => break,
                Err(refusal) => return embedded(input, refusal.to_string()),
            }
        }
    }
}

/// What is no frame may still be a subscription or an assignment.
fn embedded(input: &[u8], refusal: String) {
    assert!(!refusal.is_empty());
    let bytes = Bytes::copy_from_slice(input);
    drop((consumer::subscription(&bytes), consumer::assignment(&bytes)));
}

/// Whether the frame is of this API.
fn decode<R: Request>(frame: &Frame) -> bool {
    let is_its_own = R::KEY == frame.api.key as i16;
    if is_its_own && frame.api.serves(frame.version) {
        drop(frame.decode::<R>().map_err(|refusal| refusal.to_string()));
    }
    is_its_own
}

pub fn seeds() -> Vec<Vec<u8>> {
    for_each_request!(empty_requests()).concat()
}

fn empty_requests<R: Request + Default>() -> Vec<Vec<u8>> {
    let api = APIS.iter().find(|api| api.key as i16 == R::KEY).expect("it is served");
    let frame = |version| {
        let header =
            RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        let mut body = Vec::new();
        header.encode(&mut body, <R as HeaderVersion>::header_version(version)).ok()?;
        R::default().encode(&mut body, version).ok()?;
        Some([&(body.len() as u32).to_be_bytes()[..], &body].concat())
    };
    (api.min_version..=api.max_version).filter_map(frame).collect()
}
