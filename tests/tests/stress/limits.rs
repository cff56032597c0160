//! Each test exceeds one documented limit, on a broker that has 4 GB of address space.

use std::thread;
use std::time::{Duration, Instant};

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::*;
use clattering_records::{BatchBuilder, Codec};
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, encode_request};
use clattering_tests::{Broker, BrokerBuilder};

use crate::gauges::{peak_memory_mb, wait_for_log};

const POLICY_VIOLATION: i16 = 44;
const QUICK: Duration = Duration::from_secs(5);

/// Runs `exceed`, and then checks that the broker still serves.
fn capped(builder: BrokerBuilder, exceed: impl FnOnce(&Broker, &mut Connection)) {
    let builder = builder.topic("t", 1).set("group.initial.rebalance.delay.ms", "0");
    let mut broker = builder.through(&["prlimit", "--as=4000000000"]).start();
    let mut connection = Connection::open(broker.address());
    assert_eq!(connection.find_coordinator().error_code, 0);
    assert_eq!(connection.commit_error_code("early", "t", 1), 0);
    exceed(&broker, &mut connection);
    let mut connection = Connection::open(broker.address());
    assert_eq!(connection.append("t", 0, &["alive"]).error_code, 0);
    assert_eq!(connection.commit_error_code("early", "t", 2), 0);
    println!("peak {} MB", peak_memory_mb(&broker));
    broker.stop();
}

#[track_caller]
fn quickly<T>(refusal: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let outcome = refusal();
    assert!(started.elapsed() < QUICK, "the refusal took {:?}", started.elapsed());
    outcome
}

/// Returns the first bytes of a request, which give its size, API and version.
fn request_prefix(size: u32, api: ApiKey) -> Vec<u8> {
    [&size.to_be_bytes()[..], &(api as i16).to_be_bytes(), &[0, 9]].concat()
}

#[test]
fn the_size_of_a_request() {
    capped(Broker::builder(), |broker, _| {
        let many =
            DescribeGroupsRequest::default().with_groups(vec![GroupId::default(); 1_200_000]);
        for (request, complaint) in [
            (request_prefix(2_000_000_000, ApiKey::Produce), "over the limit of 104857600"),
            (request_prefix(9 << 20, ApiKey::Metadata), "over the limit of 8388608"),
            (encode_request(5, &many).to_vec(), "too many parts"),
        ] {
            let mut connection = Connection::open(broker.address());
            connection.send_bytes(&request);
            assert!(quickly(|| connection.is_closed()));
            wait_for_log(broker, complaint);
        }
    });
}

#[test]
fn the_decompressed_size() {
    let megabyte = "0".repeat(1 << 20);
    let bomb = produce("t", 0, build(BatchBuilder::new(Codec::Zstd), &[megabyte.as_str(); 300]));
    capped(Broker::builder(), |broker, _| {
        let mut connections: Vec<_> = (0..32).map(|_| Connection::open(broker.address())).collect();
        connections
            .iter_mut()
            .for_each(|connection| connection.send_bytes(&encode_request(9, &bomb)));
        for connection in &mut connections {
            let reply = quickly(|| connection.receive::<ProduceRequest>(9));
            assert!(error_codes(&reply).eq([ErrorCode::MessageTooLarge.code()]));
        }
    });
}

#[test]
fn the_budget_for_requests() {
    let unfinished = [request_prefix(100_000_000, ApiKey::Produce), vec![0; 90_000_000]].concat();
    capped(Broker::builder(), |broker, connection| {
        thread::scope(|scope| {
            let hogs = [(); 50].map(|()| {
                let (mut connection, unfinished) =
                    (Connection::open(broker.address()), &unfinished);
                scope.spawn(move || (connection.try_send_bytes(unfinished), connection))
            });
            let value = "x".repeat(1_000_000);
            while hogs.iter().filter(|hog| hog.is_finished()).count() < 10 {
                assert_eq!(quickly(|| connection.append("t", 0, &[&value]).error_code), 0);
                assert_eq!(
                    quickly(|| connection.call(12, &metadata(&["t"]))).topics[0].error_code,
                    0
                );
            }
            // Closing these connections lets the others through at once.
            hogs.into_iter().for_each(|hog| {
                drop(thread::Builder::new().spawn_scoped(scope, || drop(hog.join())))
            });
        });
        wait_for_log(broker, "queued.max.request.bytes is used up");
    });
}

#[test]
fn connections_and_their_idle_time() {
    let builder = Broker::builder().set("max.connections", "5000");
    capped(builder.set("connections.max.idle.ms", "10000"), |broker, _| {
        let mut connections: Vec<_> =
            (0..5000).map(|_| Connection::open(broker.address())).collect();
        assert!(quickly(|| connections[4999].is_closed()));
        wait_for_log(broker, "max.connections allows 5000");
        assert!(connections.iter_mut().all(Connection::is_closed));
    });
}

#[test]
fn partitions() {
    capped(Broker::builder(), |_, connection| {
        let mut create = |name: &str, count| {
            quickly(|| connection.call(7, &create_topic(name, count)).topics.remove(0))
        };
        assert_eq!(create("huge", i32::MAX).error_code, POLICY_VIOLATION);
        (0..20).for_each(|number| assert_eq!(create(&number.to_string(), 9990).error_code, 0));
        let refusal = create("last", 9990).error_message.unwrap();
        assert!(refusal.contains("max.partitions is 200000"), "{refusal:?}");
    });
}

#[test]
fn groups() {
    capped(Broker::builder(), |broker, connection| {
        let replies =
            connection.call_all(8, (1..100_000).map(|number| commit(&number.to_string(), "t", 1)));
        assert!(replies.iter().all(|it| it.topics[0].partitions[0].error_code == 0));
        assert_eq!(quickly(|| connection.commit_error_code("last", "t", 1)), POLICY_VIOLATION);
        wait_for_log(broker, "max.groups=100000");
    });
}

#[test]
fn members() {
    capped(Broker::builder().set("group.consumer.max.size", "1000"), |broker, connection| {
        let replies =
            connection.call_all(1, (0..1001).map(|number| consumer_join("g", &number.to_string())));
        let codes: Vec<_> = replies.iter().map(|it| it.error_code).collect();
        assert_eq!(codes[999..], [0, ErrorCode::GroupMaxSizeReached.code()]);

        let mut codes = (0..1000).map(|number| {
            let mut request = join(&format!("heavy-{number}"), "");
            request.protocols[0].metadata = vec![0; 7_000_000].into();
            quickly(|| connection.call(3, &request).error_code)
        });
        assert_eq!(codes.find(|code| *code != 0), Some(POLICY_VIOLATION));
        wait_for_log(broker, "max.coordinator.bytes=536870912");
    });
}

#[test]
fn transactional_ids() {
    capped(Broker::builder(), |broker, connection| {
        connection.call(3, &FindCoordinatorRequest::default().with_key(text("x")).with_key_type(1));
        let mut codes = (0..100_000).map(|number| {
            let id = text(&format!("{number:.<30000}")).into();
            let request = init_producer().with_transactional_id(Some(id));
            quickly(|| connection.call(4, &request.with_transaction_timeout_ms(1000)).error_code)
        });
        assert_eq!(codes.find(|code| *code != 0), Some(POLICY_VIOLATION));
        wait_for_log(broker, "max.coordinator.bytes=536870912");
    });
}

#[test]
fn producers() {
    capped(Broker::builder(), |broker, connection| {
        let mut accepted = 0;
        for thousand in 0..2100 {
            let mut request = produce("t", 0, first_batch_of(0));
            let template = request.topic_data[0].partition_data.remove(0);
            let batches = (0..1000).map(|it| {
                template.clone().with_records(Some(first_batch_of(thousand * 1000 + it)))
            });
            request.topic_data[0].partition_data.extend(batches);
            let reply = quickly(|| connection.call(9, &request));
            assert!(error_codes(&reply).all(|code| code == 0 || code == POLICY_VIOLATION));
            accepted += error_codes(&reply).filter(|code| *code == 0).count();
        }
        assert_eq!(accepted, 2_000_000);
        wait_for_log(broker, "max.producers");
    });
}

#[test]
fn the_size_of_a_regex() {
    capped(Broker::builder(), |_, connection| {
        for (pattern, error) in [
            ("((a{1000}){1000}){1000}".to_owned(), ErrorCode::InvalidRegularExpression),
            ("(".repeat(30_000), ErrorCode::InvalidRegularExpression),
            ("a".repeat(1_000_000), ErrorCode::InvalidRequest),
        ] {
            let request = consumer_join("g", "m").with_subscribed_topic_regex(Some(text(&pattern)));
            assert_eq!(quickly(|| connection.call(1, &request)).error_code, error.code());
        }
    });
}
