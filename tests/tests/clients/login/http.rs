//! HTTP, under the broker's login and ACLs.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;

const GUARDED: [&str; 10] = [
    "GET /",
    "GET /metrics",
    "GET /api/cluster",
    "GET /api/groups",
    "GET /api/groups/g",
    "GET /api/groups/g/rebalances",
    "GET /api/groups/g/doctor",
    "GET /api/topics/t",
    "GET /api/topics/t/partitions/0/records",
    "GET /api/faults",
];

fn ask(broker: &Broker, request: &str, user: &str) -> (u16, String) {
    let login = format!("Basic {}", BASE64_STANDARD.encode(user));
    broker.http().send(request, &[("Authorization", &login)], "")
}

/// Alice may do everything, and Bob nothing yet.
fn guarded_broker() -> Broker {
    let builder = with_alice(Broker::builder().topic("t", 1)).arg("--faults").arg("--user=bob:b");
    let broker =
        builder.set("authorizer.class.name", AUTHORIZER).set("super.users", "User:alice").start();
    broker.cli().feed(&format!("produce t --user {ALICE}"), "v");
    broker.cli().attempt(
        &format!("consume t --group g --from-beginning --max-messages 1 --user {ALICE}"),
        "",
    );
    broker
}

#[test]
fn all_but_health_needs_a_login_and_then_the_acls() {
    let broker = guarded_broker();
    let statuses = |user| GUARDED.map(|request| ask(&broker, request, user).0);
    assert_eq!(GUARDED.map(|request| broker.http().send(request, &[], "").0), [401; 10]);
    assert_eq!(statuses("alice:wrong"), [401; 10]);
    assert_eq!(statuses(ALICE), [200; 10]);
    assert_eq!(statuses("bob:b"), [200, 403, 200, 200, 403, 403, 403, 403, 403, 403]);
    assert_eq!(
        ["GET /api/groups", "GET /api/topics"].map(|it| ask(&broker, it, "bob:b").1),
        [r#"{"groups":[]}"#, r#"{"topics":[]}"#]
    );
    assert_eq!(["GET /health", "GET /ready"].map(|it| broker.http().send(it, &[], "").0), [200; 2]);
}

#[cfg(feature = "stock-tools")]
#[test]
fn describing_a_topic_shows_none_of_its_records() {
    let builder =
        Broker::builder().topic("t", 1).topic("u", 1).set("authorizer.class.name", AUTHORIZER);
    let broker = builder.set("allow.everyone.if.no.acl.found", "true").start();
    for acl in ["User:ANONYMOUS --operation Describe --topic t", "User:other --topic u"] {
        clattering_tests::Tool::against(&broker, &format!("acls --add --allow-principal {acl}"))
            .run();
    }
    let requests =
        ["GET /api/topics/t", "GET /api/topics/t/partitions/0/records", "GET /api/topics/u"];
    assert_eq!(requests.map(|it| broker.http().send(it, &[], "").0), [200, 403, 403]);
    let metrics = broker.http().send("GET /metrics", &[], "").1;
    assert!(metrics.contains(r#"topic="t""#) && !metrics.contains(r#"topic="u""#));
}
