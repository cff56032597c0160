use clattering_protocol::messages::describe_topic_partitions_request::Cursor;
use clattering_protocol::messages::metadata_request::MetadataRequestTopic;
use clattering_protocol::messages::*;
use clattering_test_support::requests::*;
use uuid::Uuid;

use crate::support::TestBroker;

#[test]
fn a_topic_is_created_only_if_the_setting_and_the_request_allow_it() {
    for (setting, request, error) in [(true, true, 0), (true, false, 3), (false, true, 3)] {
        let broker = TestBroker::start_with(&[("auto.create.topics.enable", &setting.to_string())]);
        let mut connection = broker.connect();
        let reply =
            connection.call(12, &metadata(&["new"]).with_allow_auto_topic_creation(request));
        assert_eq!(reply.topics[0].error_code, error);
        assert_eq!(connection.append("new", 0, &["first"]).error_code, error);
    }
}

#[test]
fn a_deleted_topic_is_unknown_to_the_request_that_creates_it_again() {
    for restarts in [false, true] {
        let mut broker = TestBroker::start();
        broker.connect().call(7, &create_topic("old", 1));
        assert_eq!(broker.connect().call(5, &delete_topic("old")).responses[0].error_code, 0);
        if restarts {
            broker.lose_power_and_restart();
        }
        let mut connection = broker.connect();
        let request = metadata(&["old", "new"]).with_allow_auto_topic_creation(true);
        for expected in [[3, 0], [0, 0]] {
            let topics = connection.call(12, &request).topics;
            assert_eq!([topics[0].error_code, topics[1].error_code], expected);
        }
    }
}

#[test]
fn an_empty_list_means_all_topics_only_in_v0() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    assert_eq!(connection.call(0, &metadata(&[])).topics.len(), 1);
    assert_eq!(connection.call(1, &metadata(&[])).topics.len(), 0);
    assert_eq!(connection.call(1, &metadata(&[]).with_topics(None)).topics.len(), 1);
}

#[test]
fn topics_are_found_by_id_from_v12() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let id = connection.call(12, &metadata(&["t"])).topics[0].topic_id;
    let mut by_id = |version, id| {
        let topic = MetadataRequestTopic::default().with_name(None).with_topic_id(id);
        let reply = connection.call(version, &metadata(&[]).with_topics(Some(vec![topic])));
        (reply.topics[0].error_code, reply.topics[0].name.clone())
    };
    assert_eq!(by_id(12, id), (0, Some(name("t"))));
    assert_eq!(by_id(12, Uuid::from_u128(77)), (100, None));
    assert_eq!(by_id(11, id), (42, Some(name(""))));
}

#[test]
fn every_reply_names_the_address_that_the_client_reached() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let expected = (text("127.0.0.1"), i32::from(broker.address().port()));
    let listed = connection.call(12, &metadata(&[])).brokers.remove(0);
    assert_eq!((listed.host, listed.port), expected);
    let described = connection.call(1, &DescribeClusterRequest::default()).brokers.remove(0);
    assert_eq!((described.host, described.port), expected);
    let coordinator = connection.find_coordinator();
    assert_eq!((coordinator.host, coordinator.port), expected);
}

#[test]
fn pages_of_any_size_give_each_partition_once() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.call(7, &create_topic("a", 3));
    for limit in 0..7 {
        let mut request = describe_partitions(&[]).with_response_partition_limit(limit);
        let mut seen = Vec::new();
        loop {
            let page = connection.call(0, &request);
            let before = seen.len();
            for topic in page.topics {
                let name = topic.name.unwrap().0;
                seen.extend(
                    topic.partitions.iter().map(|p| format!("{name}{}", p.partition_index)),
                );
            }
            assert!(seen.len() - before <= limit.max(1) as usize);
            let Some(next) = page.next_cursor else { break };
            let cursor = Cursor::default().with_topic_name(next.topic_name);
            request.cursor = Some(cursor.with_partition_index(next.partition_index));
        }
        assert_eq!(seen, ["a0", "a1", "a2", "t0", "t1"], "limit {limit}");
    }
}
