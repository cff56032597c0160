//! Quotas: the throttle times that clients get, and what the command line, the metrics and the doctor show.
//! `scripts/quotas` measures the rates of real clients.

use std::time::{Duration, Instant};

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::{ApiVersionsRequest, ProduceRequest};
use clattering_test_support::Connection;
use clattering_test_support::requests::{batch, create_topic, fetch, metadata, produce, values};
use clattering_tests::{Broker, Member, wait_until};
use serde_json::json;

fn of_size(bytes: usize) -> ProduceRequest {
    produce("t", 0, batch(&[&"x".repeat(bytes)]))
}

#[test]
fn a_producer_over_its_quota_is_told_to_wait_and_is_made_to_wait() {
    let mut broker = Broker::builder().durable().topic("t", 1).start();
    broker.cli().run("quotas set --for-client-id * producer_byte_rate=10000");
    broker.kill();
    broker.restart();
    let listed = json!([{"user": null, "client_id": "*", "ip": null, "quota": "producer_byte_rate", "value": 10000}]);
    assert_eq!(broker.cli().json("quotas list")["quotas"], listed);

    let (connection, began) = (&mut Connection::open(broker.address()), Instant::now());
    // Ten seconds of the quota are free. The second request is behind the first on the connection.
    connection.send(9, &of_size(105_000));
    connection.send(12, &metadata(&["t"]));
    let waited = connection.receive::<ProduceRequest>(9).throttle_time_ms;
    assert!((500..520).contains(&waited), "{waited}");
    connection.receive_frame().unwrap();
    assert!(began.elapsed() >= Duration::from_millis(500));

    // Another client id has a rate of its own.
    broker.cli().feed("produce t", "small");
    let metrics = broker.http().send("GET /metrics", &[], "").1;
    let series =
        metrics.lines().filter(|it| it.starts_with("clattering_quota_throttle_seconds_total"));
    let throttled = series.map(|it| (it.contains(r#"client_id="clattering""#), it.ends_with(" 0")));
    assert_eq!(Vec::from_iter(throttled).iter().filter(|it| it.0 == it.1).count(), 2, "{metrics}");

    broker.cli().run("quotas unset --for-client-id * producer_byte_rate");
    assert_eq!(connection.call(9, &of_size(500_000)).throttle_time_ms, 0);
}

#[test]
fn the_connections_of_one_user_share_a_quota_and_a_fetch_gets_one_window_of_it() {
    let broker = Broker::builder().topic("t", 1).start();
    let connect = || Connection::open(broker.address());
    (0..3).for_each(|_| _ = connect().call(9, &of_size(6000)));
    broker.cli().run("quotas set --for-user ANONYMOUS consumer_byte_rate=1000");
    let replies = [0, 1].map(|offset| connect().call(12, &fetch("t", &[(0, offset)])));
    assert_eq!(replies.each_ref().map(|it| values(&it.responses[0].partitions[0]).len()), [1, 1]);
    assert_eq!(replies.map(|it| it.throttle_time_ms > 0), [false, true]);
}

#[test]
fn request_time_and_changes_of_partitions_are_limited() {
    let broker = Broker::builder().start();
    broker.cli().run("quotas set --for-user * controller_mutation_rate=0.01");
    let create = |version, topic| {
        let reply = Connection::open(broker.address()).call(version, &create_topic(topic, 5));
        (reply.topics[0].error_code, reply.throttle_time_ms > 400_000)
    };
    assert_eq!(create(7, "a"), (0, true));
    assert_eq!(create(7, "b"), (ErrorCode::ThrottlingQuotaExceeded.code(), true));
    assert_eq!(create(5, "b"), (0, true));

    broker.cli().run("quotas set --for-user * request_percentage=0.00000001");
    let reply = Connection::open(broker.address()).call(12, &metadata(&["a"]));
    assert_eq!(reply.throttle_time_ms, 1000);
    // This version has no place for the throttle time.
    assert_eq!(Connection::open(broker.address()).call(0, &metadata(&["a"])).topics.len(), 1);
}

#[test]
fn a_connection_over_its_addresss_quota_is_closed_unread() {
    let broker = Broker::builder().start();
    broker.cli().run("quotas set --for-ip 127.0.0.1 connection_creation_rate=1");
    let is_served = |_: &i32| {
        Connection::open(broker.address()).try_call(0, &ApiVersionsRequest::default()).is_ok()
    };
    let served = (0..1000).take_while(is_served).count();
    assert!((10..1000).contains(&served), "{served}");
}

#[test]
fn the_doctor_names_the_quota_that_another_node_enforces_on_a_lagging_member() {
    let mut cluster = Broker::builder().topic("t", 3).start_cluster();
    let cli = cluster.node(1).cli();
    cli.feed("produce t", &vec!["x".repeat(999); 600].join("\n"));
    cli.feed("produce t", &vec!["x".repeat(999); 600].join("\n"));
    cli.run("quotas set --for-client-id rdkafka consumer_byte_rate=100");
    let builder = Member::builder(&cluster.bootstrap(), "g").set("enable.auto.commit", "false");
    let _member = builder.subscribe(&["t"]);
    let findings = || cli.attempt("groups doctor g", "").stdout.join("\n");
    let told = wait_until("the finding", findings, |it| it.contains("A quota slows down"));
    assert!(
        told.contains(r#"As user "ANONYMOUS", it is over a consumer_byte_rate of 100"#),
        "{told}"
    );
}

#[test]
fn connections_over_the_brokers_rate_wait_and_are_served() {
    let broker = Broker::builder().set("max.connection.creation.rate", "0").start();
    let began = Instant::now();
    Connection::open(broker.address()).call(0, &ApiVersionsRequest::default());
    assert!(began.elapsed() >= Duration::from_secs(1));
}
