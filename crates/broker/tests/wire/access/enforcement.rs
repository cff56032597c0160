//! What a client without an ACL gets.

use clattering_broker::Operation::{All, Describe, Write};
use clattering_broker::Resource::{Cluster, Group, Topic, TransactionalId};
use clattering_test_support::eventually;
use clattering_test_support::requests::*;

use super::*;
use crate::samples::{Target, sample};
use crate::versions::every_version;

/// The match has no default arm, so that a new API fails here until it is listed.
fn refusal(api: ApiKey, version: i16) -> i16 {
    use ApiKey::*;
    match (api, version) {
        (ApiVersions | SaslHandshake | SaslAuthenticate | DescribeCluster, _) => 0,
        (ListGroups | ListTransactions, _) => 0,
        (CreateDelegationToken | RenewDelegationToken, _) => 0,
        (ExpireDelegationToken | DescribeDelegationToken, _) => 0,
        (AddPartitionsToTxn, 4..) => 31,
        (Produce | Fetch | ListOffsets | Metadata | OffsetForLeaderEpoch | DeleteRecords, _) => 29,
        (CreateTopics | DeleteTopics | CreatePartitions | DescribeTopicPartitions, _) => 29,
        (DescribeProducers | DescribeConfigs | AlterConfigs | IncrementalAlterConfigs, _) => 29,
        (FindCoordinator | JoinGroup | SyncGroup | Heartbeat | LeaveGroup, _) => 30,
        (OffsetCommit | OffsetFetch | OffsetDelete | DescribeGroups | DeleteGroups, _) => 30,
        (ConsumerGroupHeartbeat | ConsumerGroupDescribe, _) => 30,
        (ShareGroupHeartbeat | ShareGroupDescribe | ShareFetch | ShareAcknowledge, _) => 30,
        (DescribeShareGroupOffsets | AlterShareGroupOffsets | DeleteShareGroupOffsets, _) => 30,
        (DescribeAcls | CreateAcls | DeleteAcls | DescribeLogDirs | DescribeQuorum, _) => 31,
        (DescribeUserScramCredentials | AlterUserScramCredentials | WriteTxnMarkers, _) => 31,
        (ListConfigResources | ListPartitionReassignments | InitProducerId, _) => 31,
        (AlterPartitionReassignments | ElectLeaders | AlterReplicaLogDirs, _) => 31,
        (DescribeClientQuotas | AlterClientQuotas | UpdateFeatures, _) => 31,
        (UnregisterBroker | UnregisterController | AddRaftVoter | RemoveRaftVoter, _) => 31,
        (AddPartitionsToTxn | AddOffsetsToTxn | EndTxn | TxnOffsetCommit, _) => 53,
        (DescribeTransactions, _) => 53,
        _ => panic!("{api:?} is served, so it needs a refusal"),
    }
}

#[test]
fn every_version_is_refused_and_writes_nothing() {
    let broker = guarded_broker("");
    let mut connection = broker.connect();
    let target = Target::create(&mut connection, "x");
    let everything = [Topic("*"), Group("*"), TransactionalId("*"), Cluster];
    create(&mut connection, everything.map(|it| denial(All, it)));
    crate::history::await_first_records(&broker);
    let (report, writes) = std::sync::mpsc::channel();
    broker.disk.set_hook(move |operation, path| {
        if operation == clattering_log::Operation::Write {
            let _ = report.send(path.to_owned());
        }
        Ok(())
    });
    let mut wrong = Vec::new();
    for (api, version) in every_version() {
        let sample = sample(api, version, &target);
        let error = (sample.error_in)(connection.exchange(&sample.request).unwrap());
        // These refusals come without an item, so the sample finds no error code in them.
        let is_bare = matches!(
            (api, version),
            (ApiKey::DescribeLogDirs, _) | (ApiKey::AddPartitionsToTxn, 4..)
        );
        if error != Some(refusal(api, version)) && !(is_bare && error.is_none()) {
            wrong.push((api, version, error));
        }
    }
    assert_eq!(wrong, []);
    assert_eq!(writes.try_recv().ok(), None);
}

#[test]
fn every_version_passes_the_gate_when_it_is_allowed() {
    let broker = guarded_broker("");
    let mut connection = broker.connect();
    let everything = [Topic("*"), Group("*"), TransactionalId("*"), Cluster];
    create(&mut connection, everything.map(|it| acl(All, it)));
    for (api, version) in every_version() {
        let target = Target::create(&mut connection, &format!("{api:?}-v{version}"));
        let sample = sample(api, version, &target);
        let reply = connection.exchange(&sample.request);
        assert_eq!(reply.and_then(sample.error_in), Some(0), "{api:?} v{version}");
    }
}

#[test]
fn only_the_allowed_part_of_a_produce_is_written() {
    let broker = guarded_broker("");
    let mut connection = broker.connect();
    connection.call(7, &create_topic("u", 1));
    create(&mut connection, [acl(Write, Topic("t")), acl(Describe, Topic("u"))]);
    let mut request = produce("t", 0, batch(&["v"]));
    request.topic_data.extend(produce("u", 0, batch(&["v"])).topic_data);
    let reply = connection.call(9, &request);
    let errors: Vec<_> =
        reply.responses.iter().map(|it| it.partition_responses[0].error_code).collect();
    assert_eq!(errors, [0, 29]);
    assert_eq!(["t", "u"].map(|it| connection.end_offset(it)), [1, 0]);
}

/// Sends a heartbeat for the only member of `g`, and returns how many topics its target assignment
/// has.
fn topics_of_member(connection: &mut Connection) -> usize {
    let request = consumer_join("g", "a")
        .with_subscribed_topic_names(Some(Vec::new()))
        .with_subscribed_topic_regex(Some(text("t|u")));
    connection.call(1, &request).assignment.unwrap().topic_partitions.len()
}

#[test]
fn a_regex_follows_what_its_member_may_describe() {
    let mut broker = guarded_broker("");
    let mut connection = broker.connect();
    connection.call(7, &create_topic("u", 1));
    connection.form_group("other");
    create(&mut connection, [denial(Describe, Topic("u"))]);
    assert_eq!(topics_of_member(&mut connection), 1);

    broker.lose_power_and_restart();
    let mut connection = broker.connect();
    // Another member's heartbeat makes the broker match the stored regex again.
    assert_eq!(
        connection
            .call(1, &consumer_join("g", "b").with_subscribed_topic_names(Some(Vec::new())))
            .error_code,
        0
    );
    let describe = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text("g").into()]);
    assert_eq!(connection.call(1, &describe).groups[0].error_code, 0, "it has a hidden topic");

    connection.call(3, &delete_acls(ME));
    eventually("the second topic", || (topics_of_member(&mut connection) == 2).then_some(()));
}
