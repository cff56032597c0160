//! Producers and groups that their clients abandon, for the tests of expiry.

use kafka_protocol::messages::*;

use crate::connection::Connection;
use crate::requests::*;

/// Returns the broker settings under which producers and sessions expire after `expiry_ms`.
pub fn settings(expiry_ms: i32) -> [(&'static str, i32); 10] {
    [
        ("producer.id.expiration.ms", expiry_ms),
        ("log.initial.task.delay.ms", 0),
        ("log.retention.check.interval.ms", expiry_ms / 5),
        ("offsets.retention.check.interval.ms", expiry_ms / 5),
        ("group.initial.rebalance.delay.ms", 0),
        ("group.min.session.timeout.ms", expiry_ms),
        ("group.consumer.min.session.timeout.ms", expiry_ms),
        ("group.consumer.session.timeout.ms", expiry_ms),
        ("group.consumer.min.heartbeat.interval.ms", 50),
        ("group.consumer.heartbeat.interval.ms", 100),
    ]
}

/// Starts `count` idempotent producers, each of which writes one batch to `t` and never returns.
pub fn produce_once_each(connection: &mut Connection, count: usize) {
    let ids = connection.call_all(4, (0..count).map(|_| init_producer()));
    let requests = ids.iter().map(|it| produce("t", 0, first_batch_of(it.producer_id.0)));
    assert!(connection.call_all(9, requests).iter().flat_map(error_codes).all(|code| code == 0));
}

/// Makes a group of each protocol, whose one member joins and then falls silent. The classic member
/// also commits. Returns false if its session expired before that.
pub fn abandon_two_groups(connection: &mut Connection, number: usize, expiry_ms: i32) -> bool {
    let request = consumer_join(&format!("consumer-{number}"), "m");
    assert_eq!(connection.call(1, &request).error_code, 0);
    let group = format!("classic-{number}");
    let member = connection.call(3, &join(&group, "").with_session_timeout_ms(expiry_ms)).member_id;
    let synced = connection.call(3, &sync(&group, &member, 1));
    // Version 2 can ask for a shorter retention than the one minute that the broker's setting allows.
    let request = commit(&group, "t", 1).with_retention_time_ms(i64::from(expiry_ms / 5));
    let request = request.with_member_id(member).with_generation_id_or_member_epoch(1);
    synced.error_code == 0 && connection.call(2, &request).topics[0].partitions[0].error_code == 0
}

/// Returns how many producers and how many groups the broker still has.
pub fn remembered(connection: &mut Connection) -> (usize, usize) {
    let topic = describe_producers_request::TopicRequest::default().with_name(name("t"));
    let request = DescribeProducersRequest::default()
        .with_topics(vec![topic.with_partition_indexes(vec![0])]);
    let producers = connection.call(0, &request).topics[0].partitions[0].active_producers.len();
    (producers, connection.call(4, &ListGroupsRequest::default()).groups.len())
}
