//! `kafka-acls`.

use clattering_tests::{Broker, Tool};

use super::assert_says;

#[test]
fn an_acl_is_added_listed_enforced_and_removed() {
    let broker = Broker::builder()
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("allow.everyone.if.no.acl.found", "true")
        .topic("open", 1)
        .topic("secret-1", 1)
        .start();
    let run = |args: &str| Tool::against(&broker, args).run();
    let acl = "--allow-principal User:alice --operation Read --topic secret- --resource-pattern-type prefixed";

    run(&format!("acls --add {acl}"));
    let listed = run("acls --list --topic secret-1 --resource-pattern-type match");
    assert_says(&listed, &["name=secret-,", "patternType=PREFIXED"]);
    assert_says(&listed, &["principal=User:alice", "operation=READ", "permissionType=ALLOW"]);
    assert_eq!(run("topics --list"), ["open"]);

    run("acls --add --allow-principal User:ANONYMOUS --operation Write --topic open");
    broker.cli().feed("produce open", "needs no right to see the topic's settings");

    run(&format!("acls --remove --force {acl}"));
    assert_eq!(run("topics --list"), ["open", "secret-1"]);
}
