//! Producers and groups that their clients abandon, for the tests of expiry.

use kafka_protocol::messages::*;

use crate::connection::Connection;
use crate::requests::*;

/// With these broker settings, whatever is abandoned expires within a few seconds.
pub const SETTINGS: [(&str, &str); 8] = [
    ("producer.id.expiration.ms", "5000"),
    ("log.initial.task.delay.ms", "0"),
    ("log.retention.check.interval.ms", "1000"),
    ("offsets.retention.check.interval.ms", "1000"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.min.session.timeout.ms", "5000"),
    ("group.consumer.min.session.timeout.ms", "5000"),
    ("group.consumer.session.timeout.ms", "5000"),
];

/// Starts `count` idempotent producers, each of which writes one batch to `t` and never returns.
pub fn produce_once_each(connection: &mut Connection, count: usize) {
    let ids = connection.call_all(4, (0..count).map(|_| init_producer()));
    let requests = ids.iter().map(|it| produce("t", 0, first_batch_of(it.producer_id.0)));
    assert!(connection.call_all(9, requests).iter().flat_map(error_codes).all(|code| code == 0));
}

/// Under each protocol, a member joins each group and then falls silent. The classic members also
/// commit.
pub fn abandon_groups(connection: &mut Connection, pass: usize, count: usize) {
    for number in 0..count / 2 {
        let group = format!("classic-{pass}-{number}");
        let member = connection.call(3, &join(&group, "").with_session_timeout_ms(5000)).member_id;
        assert_eq!(connection.call(3, &sync(&group, &member, 1)).error_code, 0);
        // Version 2 can ask for a shorter retention than the one minute that the broker's setting
        // allows.
        let request = commit(&group, "t", 1).with_member_id(member).with_retention_time_ms(1000);
        let reply = connection.call(2, &request.with_generation_id_or_member_epoch(1));
        assert_eq!(reply.topics[0].partitions[0].error_code, 0);
        assert_eq!(
            connection
                .call(1, &consumer_join(&format!("consumer-{pass}-{number}"), "m"))
                .error_code,
            0
        );
    }
}

/// Returns how many producers and how many groups the broker still has.
pub fn remembered(connection: &mut Connection) -> (usize, usize) {
    let topic = describe_producers_request::TopicRequest::default().with_name(name("t"));
    let request = DescribeProducersRequest::default()
        .with_topics(vec![topic.with_partition_indexes(vec![0])]);
    let producers = connection.call(0, &request).topics[0].partitions[0].active_producers.len();
    (producers, connection.call(4, &ListGroupsRequest::default()).groups.len())
}
