//! Every advertised version of every API is answered, when it succeeds and when it fails.

use clattering_broker::APIS;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::{ApiKey, ApiVersionsRequest};

use crate::samples::{Target, sample};
use crate::support::TestBroker;

pub fn every_version() -> impl Iterator<Item = (ApiKey, i16)> {
    APIS.iter()
        .flat_map(|api| (api.min_version..=api.max_version).map(|version| (api.key, version)))
}

#[test]
fn every_version_succeeds() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    for (api, version) in every_version() {
        let target = Target::create(&mut connection, &format!("{api:?}-v{version}"));
        let sample = sample(api, version, &target);
        let reply = connection.exchange(&sample.request);
        assert_eq!(reply.and_then(sample.error_in), Some(0), "{api:?} v{version}");
    }
}

#[test]
fn every_version_fails_with_kafkas_error() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    Target::create(&mut connection, "unrelated");
    for (api, version) in every_version() {
        let sample = sample(api, version, &Target::invalid());
        let reply = connection.exchange(&sample.request);
        let expected = error_for_invalid_target(api, version).map_or(0, |error| error.code());
        assert_eq!(reply.and_then(sample.error_in), Some(expected), "{api:?} v{version}");
    }
}

fn error_for_invalid_target(api: ApiKey, version: i16) -> Option<ErrorCode> {
    use ApiKey::*;
    Some(match (api, version) {
        (Produce | Fetch, 13..)
        | (OffsetCommit | OffsetFetch, 10..)
        | (DeleteTopics | TxnOffsetCommit, 6..) => ErrorCode::UnknownTopicId,
        (Produce | Fetch | ListOffsets | OffsetForLeaderEpoch | OffsetCommit | DeleteTopics, _) => {
            ErrorCode::UnknownTopicOrPartition
        }
        (Metadata | DescribeTopicPartitions | CreateTopics | DescribeConfigs, _) => {
            ErrorCode::InvalidTopicException
        }
        (JoinGroup | SyncGroup | Heartbeat | LeaveGroup, _) => ErrorCode::UnknownMemberId,
        (InitProducerId, _) | (FindCoordinator, 1..) | (ApiVersions, 3..) => {
            ErrorCode::InvalidRequest
        }
        (DescribeGroups, 6..)
        | (DeleteGroups | OffsetDelete | ConsumerGroupHeartbeat | ConsumerGroupDescribe, _) => {
            ErrorCode::GroupIdNotFound
        }
        (ShareGroupHeartbeat | ShareGroupDescribe, _) => ErrorCode::GroupIdNotFound,
        (AlterShareGroupOffsets | DeleteShareGroupOffsets, _) => ErrorCode::UnknownTopicOrPartition,
        (ShareFetch, _) => ErrorCode::UnknownTopicId,
        (ShareAcknowledge, _) => ErrorCode::ShareSessionNotFound,
        (AlterReplicaLogDirs, _) => ErrorCode::LogDirNotFound,
        (CreatePartitions | AlterPartitionReassignments | ElectLeaders, _) => {
            ErrorCode::UnknownTopicOrPartition
        }
        (AlterConfigs | IncrementalAlterConfigs, _) => ErrorCode::InvalidTopicException,
        (ListConfigResources, 1..) => ErrorCode::UnsupportedVersion,
        (
            DeleteRecords | DescribeQuorum | AddPartitionsToTxn | TxnOffsetCommit | WriteTxnMarkers,
            _,
        ) => ErrorCode::UnknownTopicOrPartition,
        (AddOffsetsToTxn | EndTxn, _) => ErrorCode::InvalidProducerIdMapping,
        (DescribeProducers, _) => ErrorCode::InvalidTopicException,
        (DescribeTransactions, _) => ErrorCode::TransactionalIdNotFound,
        (ListTransactions, 2..) => ErrorCode::InvalidRegularExpression,
        (DescribeCluster, 1..) => ErrorCode::MismatchedEndpointType,
        (DescribeUserScramCredentials, _) => ErrorCode::ResourceNotFound,
        (AlterUserScramCredentials, _) => ErrorCode::UnacceptableCredential,
        (DescribeClientQuotas | AlterClientQuotas | AddRaftVoter | RemoveRaftVoter, _) => {
            ErrorCode::InvalidRequest
        }
        (UpdateFeatures, _) => ErrorCode::InvalidUpdateVersion,
        (UnregisterBroker, _) => ErrorCode::BrokerIdNotRegistered,
        (UnregisterController, _) => ErrorCode::ControllerIdNotRegistered,
        _ => return None,
    })
}

#[test]
fn every_version_says_not_coordinator_before_there_is_one() {
    use ApiKey::*;
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let target = Target { topic: "t".into(), ..Target::invalid() };
    let apis = [
        JoinGroup,
        SyncGroup,
        Heartbeat,
        LeaveGroup,
        OffsetCommit,
        DescribeGroups,
        DeleteGroups,
        OffsetDelete,
        ConsumerGroupHeartbeat,
        ConsumerGroupDescribe,
        ShareGroupHeartbeat,
        ShareGroupDescribe,
    ];
    for (api, version) in every_version()
        .filter(|&(api, version)| apis.contains(&api) || api == OffsetFetch && version >= 2)
    {
        let sample = sample(api, version, &target);
        let error = connection.exchange(&sample.request).and_then(sample.error_in);
        assert_eq!(error, Some(ErrorCode::NotCoordinator.code()), "{api:?} v{version}");
    }
}

#[test]
fn produce_is_advertised_from_v0() {
    let reply = TestBroker::start().connect().call(0, &ApiVersionsRequest::default());
    let produce = &reply.api_keys[0];
    assert_eq!((produce.api_key, produce.min_version, produce.max_version), (0, 0, 13));
}

#[test]
fn a_newer_api_versions_gets_our_range_as_v0_and_the_connection_stays() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let reply = connection.exchange(b"\0\0\0\x0d\0\x12\0\x63\0\0\0\x07\0\0???").unwrap();
    assert_eq!(&reply[..], b"\0\0\0\x07\0\x23\0\0\0\x01\0\x12\0\0\0\x05");
    assert_eq!(connection.call(0, &ApiVersionsRequest::default()).error_code, 0);
}

#[test]
fn the_manual_lists_the_served_apis() {
    let row = |api: &clattering_protocol::ServedApi| {
        format!(
            "| {:?} | {} | {}–{} |\n",
            api.key, api.key as i16, api.min_version, api.max_version
        )
    };
    let rows: String = APIS.iter().map(row).collect();
    let table = format!("| API | Key | Versions |\n|---|---|---|\n{rows}\n");
    let manual = include_str!("../../../../docs/compatibility.md").replace("\r\n", "\n");
    assert!(manual.contains(&table), "docs/compatibility.md must have this table:\n\n{table}");
}

#[test]
fn the_manual_lists_every_other_api_that_kafka_advertises() {
    let recorded = include_str!("../../../../tests/differential/recorded/cluster.jsonl");
    let reply = recorded.lines().find(|line| line.contains("versions_and_features")).unwrap();
    let keys = reply.split(r#""ApiKey":"#).skip(1).map(|it| it.split_once(',').unwrap().0);
    let mut keys: Vec<i16> = keys.map(|key| key.parse().unwrap()).collect();
    keys.retain(|key| APIS.iter().all(|api| api.key as i16 != *key));
    keys.sort_unstable();
    let row = |key: &i16| format!("| {:?} | {key} |\n", ApiKey::try_from(*key).unwrap());
    let table = format!("| API | Key |\n|---|---|\n{}\n", String::from_iter(keys.iter().map(row)));
    let manual = include_str!("../../../../docs/compatibility.md").replace("\r\n", "\n");
    assert!(manual.contains(&table), "docs/compatibility.md must have this table:\n\n{table}");
}
