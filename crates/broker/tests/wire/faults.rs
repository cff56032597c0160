//! How injected faults apply to each request.

use clattering_broker::{ErrorName, FaultSpec, When};
use clattering_protocol::messages::share_fetch_request::{AcknowledgementBatch, FetchPartition};
use clattering_protocol::messages::{ApiKey, ApiVersionsRequest};
use clattering_test_support::requests::*;
use clattering_test_support::share_worker::{ACCEPT, ShareWorker};
use clattering_test_support::{encode_request, eventually};

use crate::samples::{Target, sample};
use crate::support::TestBroker;
use crate::versions::every_version;

const REQUEST_TIMED_OUT: i16 = 7;
const INVALID_RECORD_STATE: i16 = 121;
const SHARE_SESSION_NOT_FOUND: i16 = 122;

fn error(api: &str, code: i16) -> FaultSpec {
    FaultSpec { api: Some(api.into()), error: Some(ErrorName::Code(code)), ..FaultSpec::default() }
}

fn once(spec: FaultSpec) -> FaultSpec {
    FaultSpec { count: Some(1), ..spec }
}

#[test]
fn every_version_can_be_made_to_fail_and_then_succeeds() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    // A ShareAcknowledge uses up its epoch even when it fails, so it has its own test below.
    for (api, version) in every_version().filter(|it| it.0 != ApiKey::ShareAcknowledge) {
        let target = Target::create(&mut connection, &format!("{api:?}-v{version}"));
        let sample = sample(api, version, &target);
        broker.faults.add(once(error(&format!("{api:?}"), REQUEST_TIMED_OUT))).unwrap();
        let [struck, spared] =
            [1, 2].map(|_| connection.exchange(&sample.request).and_then(&sample.error_in));
        assert_eq!((struck, spared), (Some(REQUEST_TIMED_OUT), Some(0)), "{api:?} v{version}");
    }
}

#[test]
fn an_error_takes_the_place_of_the_effect_unless_it_comes_after() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    for (when, end) in [(When::Before, 0), (When::After, 1)] {
        broker.faults.add(once(FaultSpec { when, ..error("Produce", 19) })).unwrap();
        assert_eq!(connection.append("t", 0, &["v"]).error_code, 19);
        assert_eq!(connection.end_offset("t"), end);
    }
}

#[test]
fn a_disconnect_comes_before_or_after_the_effect() {
    let broker = TestBroker::start();
    for (when, end) in [(When::Before, 0), (When::After, 1)] {
        broker
            .faults
            .add(once(FaultSpec { when, disconnect: true, ..FaultSpec::default() }))
            .unwrap();
        assert_eq!(
            broker.connect().exchange(&encode_request(9, &produce("t", 0, batch(&["v"])))),
            None
        );
        assert_eq!(broker.connect().end_offset("t"), end);
    }
}

#[test]
fn a_partitions_fault_spares_the_rest_of_its_request() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.append("t", 0, &["v"]);
    let fault = FaultSpec { topic: Some("t".into()), partition: Some(1), ..error("Fetch", 6) };
    broker.faults.add(fault).unwrap();
    assert_eq!(connection.read("t", 0), ["v"]);
    let reply = connection.call(12, &fetch("t", &[(0, 0), (1, 0)])).responses.remove(0);
    let outcomes =
        reply.partitions.iter().map(|it| (it.partition_index, it.error_code, values(it).len()));
    assert_eq!(Vec::from_iter(outcomes), [(1, 6, 0), (0, 0, 1)]);
    assert_eq!(broker.faults.list()[0].hits, 1);
}

#[test]
fn a_groups_fault_spares_other_groups() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    broker.faults.add(FaultSpec { group: Some("a".into()), ..error("OffsetCommit", 27) }).unwrap();
    assert_eq!(["a", "b"].map(|group| connection.commit_error_code(group, "t", 1)), [27, 0]);
}

/// Returns a worker whose session has both partitions of `t`, and whose fetches no longer name them.
fn share_worker(broker: &TestBroker) -> ShareWorker {
    let mut worker = ShareWorker::new(broker.address(), "a", "t", 0);
    worker.request.topics[0].partitions.push(FetchPartition::default().with_partition_index(1));
    assert_eq!(worker.fetch(), []);
    worker.request.topics[0].partitions.clear();
    worker
}

#[test]
fn a_share_fetchs_fault_finds_its_partition_in_the_session_and_spares_the_rest() {
    let broker = TestBroker::start();
    let mut worker = share_worker(&broker);
    (0..2).for_each(|index| drop(broker.connect().append("t", index, &["v"])));
    for (group, code) in [("other", 7), (ShareWorker::GROUP, 6)] {
        let (group, topic) = (Some(group.into()), Some("t".into()));
        let fault = FaultSpec { group, topic, partition: Some(1), ..error("ShareFetch", code) };
        broker.faults.add(once(fault)).unwrap();
    }
    worker.send_fetch(0);
    let partitions = worker.receive_fetch().responses.remove(0).partitions;
    let outcomes =
        partitions.iter().map(|it| (it.partition_index, it.error_code, it.acquired_records.len()));
    assert_eq!(Vec::from_iter(outcomes), [(0, 0, 1), (1, 6, 0)]);
    assert_eq!(worker.fetch(), [(0, 0, 1)]);

    broker.faults.add(once(error("ShareFetch", SHARE_SESSION_NOT_FOUND))).unwrap();
    worker.send_fetch(0);
    assert_eq!(worker.receive_fetch().error_code, SHARE_SESSION_NOT_FOUND);
}

#[test]
fn a_failed_acknowledgement_keeps_its_session_and_takes_effect_only_if_the_error_comes_after() {
    for api in ["ShareAcknowledge", "ShareFetch"] {
        for (when, repeated) in [(When::Before, 0), (When::After, INVALID_RECORD_STATE)] {
            let broker = TestBroker::start();
            let mut worker = share_worker(&broker);
            broker.connect().append("t", 0, &["held", "accepted"]);
            assert_eq!(worker.fetch(), [(0, 1, 1)]);
            let accept = AcknowledgementBatch::default()
                .with_first_offset(1)
                .with_last_offset(1)
                .with_acknowledge_types(vec![ACCEPT]);
            let partition = FetchPartition::default().with_acknowledgement_batches(vec![accept]);
            worker.request.topics[0].partitions.push(partition);
            let fault = FaultSpec { when, topic: Some("t".into()), ..error(api, 7) };
            broker.faults.add(once(fault)).unwrap();
            if api == "ShareFetch" {
                worker.send_fetch(0);
                let partitions = worker.receive_fetch().responses.remove(0).partitions;
                let codes = partitions.iter().map(|it| it.acknowledge_error_code);
                assert_eq!(Vec::from_iter(codes), [7, 0]);
            } else {
                worker.send_acknowledgement(1, 1, ACCEPT);
                assert_eq!(worker.receive_acknowledgement(), 7);
            }
            worker.send_acknowledgement(1, 1, ACCEPT);
            assert_eq!(worker.receive_acknowledgement(), repeated, "{api} {when:?}");
        }
    }
}

#[test]
fn a_partition_can_be_left_without_a_leader() {
    let broker = TestBroker::start();
    let fault = FaultSpec { topic: Some("t".into()), partition: Some(1), ..error("Metadata", 5) };
    broker.faults.add(fault).unwrap();
    let reply = broker.connect().call(12, &metadata(&["t"]));
    let leaders = reply.topics[0].partitions.iter().map(|it| (it.error_code, it.leader_id.0));
    assert_eq!((Vec::from_iter(leaders), reply.brokers.len()), (vec![(0, 1), (5, -1)], 1));
}

#[test]
fn counted_faults_strike_in_the_order_given_also_on_pipelined_requests() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    [19, 0, 7]
        .into_iter()
        .for_each(|code| _ = broker.faults.add(once(error("Produce", code))).unwrap());
    ["a", "b", "c", "d"].iter().for_each(|it| connection.send(9, &produce("t", 0, batch(&[it]))));
    let replies =
        [0; 4].map(|_| connection.receive::<clattering_protocol::messages::ProduceRequest>(9));
    assert_eq!(replies.map(|it| it.responses[0].partition_responses[0].error_code), [19, 0, 7, 0]);
    assert_eq!(connection.read("t", 0), ["b", "d"]);
}

#[test]
fn a_delay_holds_up_only_its_connection_and_not_a_stop() {
    let mut broker = TestBroker::start();
    let mut held = broker.connect();
    broker
        .faults
        .add(once(FaultSpec { delay_ms: Some(3_600_000), ..FaultSpec::default() }))
        .unwrap();
    held.send(9, &produce("t", 0, batch(&["v"])));
    eventually("the delay", || (broker.faults.list()[0].hits == 1).then_some(()));
    assert_eq!((broker.connect().end_offset("t"), held.has_reply()), (0, false));
    broker.stop();
    assert!(held.receive_frame().is_some());
}

#[test]
fn advertised_versions_can_be_narrowed_and_an_api_hidden() {
    let broker = TestBroker::start();
    for (api, max_version) in [("Produce", 7), ("Fetch", -1)] {
        let fault = FaultSpec {
            api: Some(api.into()),
            max_version: Some(max_version),
            ..FaultSpec::default()
        };
        broker.faults.add(fault).unwrap();
    }
    let apis = broker.connect().call(0, &ApiVersionsRequest::default()).api_keys;
    assert_eq!((apis[0].max_version, apis[1].api_key), (7, ApiKey::ListOffsets as i16));
}

#[test]
fn faults_for_different_topics_all_strike_and_the_rest_is_served() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    for (topic, code) in [("a", 29), ("b", 5), ("b", 7)] {
        broker
            .faults
            .add(once(FaultSpec { topic: Some(topic.into()), ..error("Metadata", code) }))
            .unwrap();
    }
    let mut codes = || {
        let request = metadata(&["a", "b", "new"]).with_allow_auto_topic_creation(true);
        let mut topics = connection.call(12, &request).topics;
        topics.sort_by_key(|it| it.name.clone());
        Vec::from_iter(topics.iter().map(|it| it.error_code))
    };
    assert_eq!([codes(), codes(), codes()], [[29, 5, 0], [0, 7, 0], [0, 0, 0]]);
}

#[test]
fn a_metadata_fault_is_spent_only_on_a_reply_that_can_show_it() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    [5, 129]
        .into_iter()
        .for_each(|code| _ = broker.faults.add(once(error("Metadata", code))).unwrap());
    assert_eq!(
        [12, 13].map(|version| connection.call(version, &metadata(&[])).error_code),
        [0, 129]
    );
    assert_eq!(connection.call(12, &metadata(&["t"])).topics[0].error_code, 5);
}

#[test]
fn a_delay_loses_nothing_of_a_client_that_leaves() {
    let broker = TestBroker::start();
    let delay = FaultSpec {
        api: Some("Produce".into()),
        delay_ms: Some(3_600_000),
        ..FaultSpec::default()
    };
    broker.faults.add(delay).unwrap();
    let mut hasty = broker.connect();
    (0..3).for_each(|_| hasty.send(9, &produce("t", 0, batch(&["v"])).with_acks(0)));
    drop(hasty);
    eventually("the records", || (broker.connect().end_offset("t") == 3).then_some(()));
}
