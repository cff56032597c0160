//! The routes' guards, rights and errors, and their way through a cluster.

use std::thread;

use clattering_protocol::messages::CreateAclsRequest;
use clattering_protocol::messages::create_acls_request::AclCreation;
use clattering_test_support::Connection;
use serde_json::{Value, json};

use super::*;

const ACTIONS: [(&str, &str); 4] = [
    ("POST /api/groups/g/pause", "{}"),
    ("POST /api/groups/g/resume", "{}"),
    ("POST /api/groups/g/reset-offsets", r#"{"shift_by": 1}"#),
    ("POST /api/groups/g/skip", r#"{"topic": "t", "partition": 0, "copy_to": "parked"}"#),
];

/// Returns whether the group is paused, and its commit.
fn state(broker: &Broker) -> Value {
    let group = broker.http().json("GET /api/groups/g", "");
    json!([group["paused"], group["partitions"][0]["committed_offset"]])
}

#[test]
fn another_site_cannot_trigger_an_action() {
    let broker = with_stopped_group(Broker::builder().topic("parked", 1));
    let (own, json) = (format!("http://{}", broker.http().0), ("Content-Type", "application/json"));
    let cases: [(&[_], u16); 10] = [
        (&[json, ("Origin", "http://site.example")], 403),
        (&[json, ("Origin", "null")], 403),
        (&[json, ("Sec-Fetch-Site", "cross-site")], 403),
        (&[json, ("Sec-Fetch-Site", "same-site"), ("Sec-Fetch-Dest", "document")], 403),
        (&[json, ("Origin", &own), ("Sec-Fetch-Site", "cross-site")], 403),
        (&[json, ("Host", "site.example"), ("Origin", "http://site.example")], 403),
        (&[("Content-Type", "text/plain")], 415),
        (&[("Content-Type", "text/plain; application/json")], 415),
        (&[("Content-Type", "application/x-www-form-urlencoded")], 415),
        (&[("Content-Type", "multipart/form-data; boundary=x")], 415),
    ];
    for (request, body) in ACTIONS {
        for (headers, status) in cases {
            assert_eq!(broker.http().send(request, headers, body).0, status, "{headers:?}");
        }
        assert_eq!(broker.http().send(&request.replace("POST", "GET"), &[], body).0, 405);
        assert_eq!(state(&broker), json!([false, 4]), "{request}");
    }
    let page = [
        ("Content-Type", "Application/JSON; charset=utf-8"),
        ("Origin", &own),
        ("Sec-Fetch-Site", "same-origin"),
    ];
    assert_eq!(ACTIONS.map(|(request, body)| broker.http().send(request, &page, body).0), [200; 4]);
    assert_eq!(state(&broker), json!([false, 6]));
}

#[test]
fn an_action_needs_the_rights_of_a_commit_and_a_copy_those_of_a_write() {
    const TOPIC: i8 = 2;
    const GROUP: i8 = 3;
    const READ: i8 = 3;
    const WRITE: i8 = 4;
    const DESCRIBE: i8 = 8;
    let builder = Broker::builder()
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("allow.everyone.if.no.acl.found", "true");
    let broker = with_stopped_group(builder.topic("parked", 1));
    let allow = |operation, kind, name: &'static str| {
        let acl = AclCreation::default()
            .with_resource_type(kind)
            .with_resource_name(name.into())
            .with_resource_pattern_type(3)
            .with_principal("User:ANONYMOUS".into())
            .with_host("*".into())
            .with_operation(operation)
            .with_permission_type(3);
        let request = CreateAclsRequest::default().with_creations(vec![acl]);
        assert_eq!(Connection::open(broker.address()).call(3, &request).results[0].error_code, 0);
    };
    let statuses = || ACTIONS.map(|(request, body)| broker.http().send(request, &[], body).0);

    allow(DESCRIBE, GROUP, "g");
    assert_eq!(statuses(), [403; 4]);
    allow(READ, GROUP, "g");
    allow(DESCRIBE, TOPIC, "t");
    assert_eq!(statuses(), [403; 4]);
    assert_eq!(state(&broker), json!([false, 4]));
    allow(READ, TOPIC, "t");
    allow(READ, TOPIC, "parked");
    assert_eq!(statuses(), [200, 200, 200, 403]);
    allow(WRITE, TOPIC, "parked");
    assert_eq!(statuses(), [200; 4]);
    assert_eq!(state(&broker), json!([false, 7]));
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let broker = with_stopped_group(Broker::builder());
    let cases = [
        ("g/pause", r#"{"dryrun": true}"#, 400, "unknown field `dryrun`"),
        ("g/pause", r#"{"dry_run": "yes"}"#, 400, "dry_run: invalid type"),
        ("g/pause", "[]", 400, "must be a JSON object"),
        ("g/pause", "{", 400, "EOF while parsing"),
        ("g/pause", r#"{"topics": []}"#, 400, "topics is empty"),
        ("g/pause", r#"{"topics": ["t"]}"#, 400, "an object with a topic"),
        (
            "g/pause",
            r#"{"topics": [{"topic": "t", "partitions": []}]}"#,
            400,
            "partitions is empty",
        ),
        ("g/pause", r#"{"topics": [{"topic": "t", "partitions": [-1]}]}"#, 404, "partition -1"),
        ("g/pause", r#"{"topics": [{"topic": "u"}]}"#, 404, r#"\"u\""#),
        ("g/pause", r#"{"timeout_ms": 18446744073709551615}"#, 400, "at most 600000"),
        ("nobody/pause", "", 404, "nobody"),
        ("g/reset-offsets", "", 400, "exactly one of"),
        ("g/reset-offsets", r#"{"to_latest": true, "shift_by": 1}"#, 400, "exactly one of"),
        ("g/reset-offsets", r#"{"to_offset": -1}"#, 400, "to_offset must be 0 or more"),
        ("g/skip", r#"{"topic": "t"}"#, 400, "missing field `partition`"),
        ("g/skip", r#"{"topic": "t", "partition": 0, "offset": 3}"#, 409, "3"),
        ("g/skip", r#"{"topic": "t", "partition": 0, "copy_to": "t"}"#, 400, "topic"),
        (
            "g/skip",
            r#"{"topic": "t", "partition": 0, "copy_to": "a b", "dry_run": true}"#,
            400,
            "a b",
        ),
    ];
    for (route, body, status, cause) in cases {
        let reply = broker.http().send(&format!("POST /api/groups/{route}"), &[], body);
        assert!(reply.0 == status && reply.1.contains(cause), "{route} {body} gave {reply:?}");
    }
    assert_eq!(state(&broker), json!([false, 4]));
}

#[test]
fn any_node_takes_an_action_and_waits_longer_than_for_other_relayed_requests() {
    let builder = clattering::Broker::builder().topic("t", 1);
    let cluster = builder.http().start_cluster(3).unwrap();
    let member = reader(cluster.bootstrap());
    cluster.move_coordinator("g", 1).unwrap();
    let http = clattering_tests::Http(cluster.node(2).unwrap().http_address().unwrap().to_string());

    // Other relayed requests time out after five leases, which is 4 s.
    member.stall();
    let (status, reply) = http.send("POST /api/groups/g/pause", &[], r#"{"timeout_ms": 4500}"#);
    let reply: Value = reply.parse().unwrap();
    assert_eq!((status, &reply["waiting_for"][0]["client_id"]), (504, &json!("ash")), "{reply}");

    // A pause that is waiting follows the coordinator.
    thread::scope(|scope| {
        let paused = scope.spawn(|| http.json("POST /api/groups/g/pause", ""));
        cluster.move_coordinator("g", 3).unwrap();
        member.poll_again();
        assert_eq!(paused.join().unwrap()["executed"], true);
    });
    assert!(member.owned().is_empty());
}

#[test]
fn a_shift_that_is_sent_as_the_coordinator_dies_is_applied_once() {
    let mut cluster = Broker::builder().topic("t", 1).start_cluster();
    Producer::at(&cluster.bootstrap(), &[]).fill("t", 0, 0..10);
    clattering_tests::Admin::at(&cluster.bootstrap()).commit("g", "t", 4);
    let coordinator = Connection::open(cluster.nodes[0].address()).find_coordinator().node_id.0;
    cluster.node(coordinator).kill();
    let other = cluster.node(coordinator % 3 + 1);
    other.http().json("POST /api/groups/g/reset-offsets", r#"{"shift_by": -1}"#);
    assert_eq!(state(other), json!([false, 3]));
}
