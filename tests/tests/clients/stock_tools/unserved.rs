//! A feature that the broker lacks fails with a message that names the reason, and not with a
//! timeout.

use clattering_tests::{Admin, Broker, Tool, wait_until};
use tempfile::{NamedTempFile, TempDir};

use super::assert_says;

#[track_caller]
fn assert_fails(tool: Tool, parts: &[&str]) {
    let mut process = tool.spawn();
    assert_eq!(process.wait().code(), Some(1));
    assert_says(&[process.stdout(), process.stderr()].concat(), parts);
}

#[test]
fn an_application_in_a_streams_group_shuts_down() {
    let (broker, state) = (Broker::builder().topic("lines", 1).start(), TempDir::new().unwrap());
    let mut application = Tool::java("WordCount application.id=g group.protocol=streams")
        .arg(format!("bootstrap.servers={}", broker.address()))
        .arg(format!("state.dir={}", state.path().display()))
        .spawn();
    let reason = "The cluster does not support the STREAMS group protocol";
    let gives_reason = |lines: &Vec<String>| lines.iter().any(|line| line.contains(reason));
    let output = wait_until("the reason", || application.stderr(), gives_reason);
    assert_says(&output, &["The streams client is going to shut down now"]);
    application.feed("");
    application.wait();
}

#[test]
fn a_delegation_token_cannot_be_created() {
    let (broker, no_settings) = (Broker::builder().start(), NamedTempFile::new().unwrap());
    let tool = Tool::against(&broker, "delegation-tokens --create --max-life-time-period -1");
    let tool = tool.arg("--command-config").arg(no_settings.path());
    assert_fails(tool, &["Delegation Token requests are not allowed"]);
}

#[test]
fn an_acl_cannot_be_added_without_an_authorizer() {
    let broker = Broker::builder().start();
    let args = "acls --add --deny-principal User:a --operation Read --topic t";
    assert_fails(Tool::against(&broker, args), &["SecurityDisabledException"]);
}

#[test]
fn a_topic_with_tiered_storage_cannot_be_created() {
    let broker = Broker::builder().start();
    let args = "topics --create --topic t --config remote.storage.enable=true";
    assert_fails(Tool::against(&broker, args), &["Tiered Storage functionality is disabled"]);
    assert_eq!(Admin::new(&broker).partition_count("t"), None);
}
