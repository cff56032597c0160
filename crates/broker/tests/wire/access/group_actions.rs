//! An action on a group needs the rights of a commit, and a copy needs those of a producer.

use clattering_broker::Operation::*;
use clattering_broker::Resource::{Cluster, Group, Topic};
use clattering_broker::{
    ActionError, ActionOptions, HttpClient, HttpSecurity, ResetTarget, Scope, Skip,
};
use clattering_protocol::ErrorCode::{self, GroupAuthorizationFailed, TopicAuthorizationFailed};

use super::*;
use crate::group_actions::first_partition;

/// Returns the errors of a pause, a resume, a reset and a skip with a copy, under these denials. A
/// preview must get the same ones.
fn refusals(scope: &Scope, denials: &[(Operation, Resource<'_>)]) -> [Option<ErrorCode>; 4] {
    let broker = guarded_broker("");
    let mut connection = broker.connect();
    connection.append("t", 0, &["a", "b"]);
    broker.block_on(broker.control().create_topic("other", None)).unwrap();
    connection.commit("g", "t", 0);
    connection.commit("g", "other", 0);
    let acls =
        denials.iter().flat_map(|&(it, resource)| [acl(All, resource), denial(it, resource)]);
    create(&mut connection, acls);

    let security = HttpSecurity::new(&TestBroker::settings(&[]), None).unwrap();
    let client = HttpClient::without_tls([127, 0, 0, 1].into());
    let control = broker.block_on(broker.control().visit(&security, &client, None)).unwrap();
    let skip = Skip { topic: "t".into(), copy_to: Some("parked".into()), ..Skip::default() };
    let [previewed, done] = [true, false].map(|dry_run| {
        let options = ActionOptions { dry_run, ..ActionOptions::default() };
        let outcomes = [
            broker.block_on(control.pause_group("g", scope, &options)),
            broker.block_on(control.resume_group("g", scope, &options)),
            broker.block_on(control.reset_offsets("g", scope, ResetTarget::Earliest, &options)),
            broker.block_on(control.skip_record("g", &skip, &options)),
        ];
        outcomes.map(|outcome| match outcome.err()? {
            ActionError::Refused(refusal) => Some(refusal.code),
            other => panic!("{other}"),
        })
    });
    assert_eq!(previewed, done);
    let commits = broker.control().group("g").unwrap().view.commits;
    assert_eq!(commits[&("t".into(), 0)].offset.0, i64::from(done[3].is_none()));
    done
}

#[test]
fn an_action_needs_read_on_the_group_and_on_each_of_its_topics() {
    let (group, topic) = (Some(GroupAuthorizationFailed), Some(TopicAuthorizationFailed));
    let (all, first) = (Scope::default(), first_partition());
    assert_eq!(refusals(&all, &[(Delete, Group("g")), (Write, Topic("t"))]), [None; 4]);
    assert_eq!(refusals(&all, &[(Read, Group("g"))]), [group; 4]);
    assert_eq!(refusals(&first, &[(Read, Topic("t"))]), [topic; 4]);
    assert_eq!(refusals(&first, &[(All, Topic("other"))]), [None; 4]);
    assert_eq!(refusals(&all, &[(All, Topic("other"))]), [topic, topic, topic, None]);
}

#[test]
fn a_copy_needs_write_on_its_topic_and_create_if_that_is_missing() {
    let only_skip = [None, None, None, Some(TopicAuthorizationFailed)];
    let scope = first_partition();
    assert_eq!(refusals(&scope, &[(Write, Topic("parked"))]), only_skip);
    assert_eq!(refusals(&scope, &[(Create, Topic("parked"))]), [None; 4]);
    assert_eq!(refusals(&scope, &[(Create, Topic("parked")), (Create, Cluster)]), only_skip);
}

#[test]
fn a_pause_does_not_name_a_topic_that_the_viewer_may_not_describe() {
    let broker = guarded_broker("");
    let mut connection = broker.connect();
    connection.commit("g", "t", 0);
    let (scope, options) = (first_partition(), ActionOptions::default());
    broker.block_on(broker.control().pause_group("g", &scope, &options)).unwrap();
    let security = HttpSecurity::new(&TestBroker::settings(&[]), None).unwrap();
    let client = HttpClient::without_tls([127, 0, 0, 1].into());
    let control = broker.block_on(broker.control().visit(&security, &client, None)).unwrap();
    let shown = || control.group("g").unwrap().view.pause.unwrap().to_string();
    assert!(shown().contains("topic \"t\""), "{}", shown());
    create(&mut connection, [denial(All, Topic("t"))]);
    assert_eq!(shown(), "topics that are not listed here");
}
