use clattering_protocol::messages::*;
use clattering_test_support::requests::*;

use crate::support::TestBroker;

/// Some clients choose a version by their own setting, and others infer features from a minimum.
#[test]
fn each_api_is_advertised_over_the_whole_range_of_kafka_4_4() {
    let reply = TestBroker::start().connect().call(0, &ApiVersionsRequest::default());
    for api in reply.api_keys {
        let key = ApiKey::try_from(api.api_key).unwrap();
        let schema = key.valid_versions();
        let expected = match key {
            ApiKey::Produce => (0, schema.max),
            // Its schema has one more version, which Kafka 4.4 marks as unstable.
            ApiKey::InitProducerId => (schema.min, 5),
            _ => (schema.min, schema.max),
        };
        assert_eq!((api.min_version, api.max_version), expected, "{key:?}");
    }
}

#[test]
fn a_fetch_of_any_version_gets_empty_records_and_not_null_when_it_finds_none_or_fails() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let id = connection.call(12, &metadata(&["t"])).topics[0].topic_id;
    for version in 4..=18 {
        let mut request = fetch("t", &[(0, 0), (1, 9), (2, 0)]);
        request.topics[0].topic_id = id;
        request.topics.extend(fetch("missing", &[(0, 0)]).topics);
        let topics = connection.call(version, &request).responses;
        let partitions = topics.iter().flat_map(|topic| &topic.partitions);
        let sizes = partitions.map(|it| (it.error_code, it.records.as_ref().map(|it| it.len())));
        let unknown_topic = if version < 13 { 3 } else { 100 };
        let expected = [0, 1, 3, unknown_topic].map(|error| (error, Some(0)));
        assert_eq!(Vec::from_iter(sizes), expected, "v{version}");
    }
}
