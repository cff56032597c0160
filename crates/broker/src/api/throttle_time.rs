//! Tells a client, in a response of any type, for how long it is throttled.

use clattering_protocol::messages::*;

pub(crate) trait ThrottleTime {
    /// This is false for the APIs of logins and of brokers among themselves, which no quota limits.
    const CAN_BE_THROTTLED: bool = false;

    fn set_throttle_time(&mut self, _milliseconds: i32) {}
}

macro_rules! responses {
    (with { $($with:ty,)+ } without { $($without:ty,)+ }) => {
        $(impl ThrottleTime for $with {
            const CAN_BE_THROTTLED: bool = true;

            fn set_throttle_time(&mut self, milliseconds: i32) {
                self.throttle_time_ms = milliseconds;
            }
        })+
        $(impl ThrottleTime for $without {})+
    };
}

responses! {
    with {
        AddOffsetsToTxnResponse, AddPartitionsToTxnResponse, AddRaftVoterResponse,
        AllocateProducerIdsResponse, AlterClientQuotasResponse, AlterConfigsResponse,
        AlterPartitionReassignmentsResponse, AlterPartitionResponse,
        AlterReplicaLogDirsResponse, AlterShareGroupOffsetsResponse,
        AlterUserScramCredentialsResponse, ApiVersionsResponse, AssignReplicasToDirsResponse,
        BrokerHeartbeatResponse, BrokerRegistrationResponse, ConsumerGroupDescribeResponse,
        ConsumerGroupHeartbeatResponse, ControllerRegistrationResponse, CreateAclsResponse,
        CreateDelegationTokenResponse, CreatePartitionsResponse, CreateTopicsResponse,
        DeleteAclsResponse, DeleteGroupsResponse, DeleteRecordsResponse,
        DeleteShareGroupOffsetsResponse, DeleteTopicsResponse, DescribeAclsResponse,
        DescribeClientQuotasResponse, DescribeClusterResponse, DescribeConfigsResponse,
        DescribeDelegationTokenResponse, DescribeGroupsResponse, DescribeLogDirsResponse,
        DescribeProducersResponse, DescribeShareGroupOffsetsResponse,
        DescribeTopicPartitionsResponse, DescribeTransactionsResponse,
        DescribeUserScramCredentialsResponse, ElectLeadersResponse, EndTxnResponse,
        ExpireDelegationTokenResponse, FetchResponse, FetchSnapshotResponse,
        FindCoordinatorResponse, GetTelemetrySubscriptionsResponse, HeartbeatResponse,
        IncrementalAlterConfigsResponse, InitProducerIdResponse, JoinGroupResponse,
        LeaveGroupResponse, ListConfigResourcesResponse, ListGroupsResponse,
        ListOffsetsResponse, ListPartitionReassignmentsResponse, ListTransactionsResponse,
        MetadataResponse, OffsetCommitResponse, OffsetDeleteResponse, OffsetFetchResponse,
        OffsetForLeaderEpochResponse, ProduceResponse, PushTelemetryResponse,
        RemoveRaftVoterResponse, RenewDelegationTokenResponse, ShareAcknowledgeResponse,
        ShareFetchResponse, ShareGroupDescribeResponse, ShareGroupHeartbeatResponse,
        StreamsGroupDescribeResponse, StreamsGroupHeartbeatResponse,
        StreamsGroupTopologyDescriptionUpdateResponse, SyncGroupResponse,
        TxnOffsetCommitResponse, UnregisterBrokerResponse, UnregisterControllerResponse,
        UpdateFeaturesResponse, UpdateRaftVoterResponse,
    }
    without {
        BeginQuorumEpochResponse, DeleteShareGroupStateResponse, DescribeQuorumResponse,
        EndQuorumEpochResponse, EnvelopeResponse, InitializeShareGroupStateResponse,
        ReadShareGroupStateResponse, ReadShareGroupStateSummaryResponse,
        SaslAuthenticateResponse, SaslHandshakeResponse, VoteResponse,
        WriteShareGroupStateResponse, WriteTxnMarkersResponse,
    }
}
