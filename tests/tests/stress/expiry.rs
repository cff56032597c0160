//! What clients abandon is forgotten, and its memory is used again.

use std::time::{Duration, Instant};

use clattering_protocol::messages::*;
use clattering_test_support::Connection;
use clattering_test_support::requests::*;
use clattering_tests::{Broker, wait_for};

use crate::gauges::memory_mb;

const PRODUCERS: usize = 100_000;
const GROUPS: usize = 10_000;
const ROUNDS: usize = 12;
/// Three times the allocator's delay before it gives freed pages back.
const READING_TIME: Duration = Duration::from_secs(3);

fn produce_once_each(connection: &mut Connection) {
    let ids = connection.call_all(4, (0..PRODUCERS).map(|_| init_producer()));
    let requests = ids.iter().map(|it| produce("t", 0, first_batch_of(it.producer_id.0)));
    assert!(connection.call_all(9, requests).iter().flat_map(error_codes).all(|code| code == 0));
}

/// Under each protocol, a member joins and is never heard of again. The classic ones commit.
fn abandon_groups(connection: &mut Connection, round: usize) {
    for number in 0..GROUPS / 2 {
        let group = format!("classic-{round}-{number}");
        let member = connection.call(3, &join(&group, "").with_session_timeout_ms(5000)).member_id;
        assert_eq!(connection.call(3, &sync(&group, &member, 1)).error_code, 0);
        // This version can ask for less than the minute that the broker's setting allows.
        let request = commit(&group, "t", 1).with_member_id(member).with_retention_time_ms(1000);
        let reply = connection.call(2, &request.with_generation_id_or_member_epoch(1));
        assert_eq!(reply.topics[0].partitions[0].error_code, 0);
        assert_eq!(
            connection
                .call(1, &consumer_join(&format!("consumer-{round}-{number}"), "m"))
                .error_code,
            0
        );
    }
}

fn remembered(connection: &mut Connection) -> (usize, usize) {
    let topic = describe_producers_request::TopicRequest::default().with_name(name("t"));
    let request = DescribeProducersRequest::default()
        .with_topics(vec![topic.with_partition_indexes(vec![0])]);
    let producers = connection.call(0, &request).topics[0].partitions[0].active_producers.len();
    (producers, connection.call(4, &ListGroupsRequest::default()).groups.len())
}

/// The lowest reading under requests that leave nothing behind. The allocator gives pages back
/// only while it is in use, so an idle broker's memory includes whatever happened to expire last.
fn memory_in_use_mb(broker: &Broker, connection: &mut Connection) -> usize {
    let (began, mut lowest) = (Instant::now(), usize::MAX);
    while began.elapsed() < READING_TIME {
        connection.call_all(4, (0..1000).map(|_| init_producer()));
        lowest = lowest.min(memory_mb(broker));
    }
    lowest
}

#[test]
fn one_shot_producers_and_abandoned_groups_expire_and_memory_levels_off() {
    let settings = [
        ("producer.id.expiration.ms", "5000"),
        ("log.initial.task.delay.ms", "0"),
        ("log.retention.check.interval.ms", "1000"),
        ("offsets.retention.check.interval.ms", "1000"),
        ("group.initial.rebalance.delay.ms", "0"),
        ("group.min.session.timeout.ms", "5000"),
        ("group.consumer.min.session.timeout.ms", "5000"),
        ("group.consumer.session.timeout.ms", "5000"),
    ];
    let builder = Broker::builder().topic("t", 1).arg("--log-level=warn");
    let broker =
        settings.iter().fold(builder, |builder, (key, value)| builder.set(key, value)).start();
    let mut connection = Connection::open(broker.address());
    assert_eq!(connection.find_coordinator().error_code, 0);
    let mut memory = Vec::new();
    for round in 0..ROUNDS {
        produce_once_each(&mut connection);
        assert!(remembered(&mut connection).0 > 1000);
        abandon_groups(&mut connection, round);
        assert!(remembered(&mut connection).1 > 1000);
        wait_for("the producers and groups", || remembered(&mut connection), (0, 0));
        memory.push(memory_in_use_mb(&broker, &mut connection));
    }
    println!("memory after each {PRODUCERS} producers and {GROUPS} groups: {memory:?} MB");
    // In the first three rounds, tables and the allocator's pages reach their working size.
    let [early, late] = [3, ROUNDS - 3].map(|first| memory[first..][..3].iter().sum::<usize>());
    assert!(late * 4 < early * 5, "memory has grown by a quarter or more");
}
