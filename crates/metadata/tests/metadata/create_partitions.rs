use clattering_metadata::{Change, Topic, create_partitions};
use clattering_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use clattering_protocol::messages::{BrokerId, CreatePartitionsRequest};

use crate::{assert_encodes, image, name, settings, topic};

fn grow(topic: &str, count: i32) -> CreatePartitionsTopic {
    CreatePartitionsTopic::default().with_name(name(topic)).with_count(count).with_assignments(None)
}

fn assign(count: i32, replicas: &[&[i32]]) -> CreatePartitionsTopic {
    let assignments = replicas.iter().map(|ids| {
        CreatePartitionsAssignment::default()
            .with_broker_ids(ids.iter().copied().map(BrokerId).collect())
    });
    grow("a", count).with_assignments(Some(assignments.collect()))
}

fn request(topics: impl Into<Vec<CreatePartitionsTopic>>) -> CreatePartitionsRequest {
    CreatePartitionsRequest::default().with_topics(topics.into())
}

/// Each result reads `NAME CODE MESSAGE`, with `-` for null. Four topics have two partitions each.
fn run(line: &str, request: CreatePartitionsRequest) -> (Vec<Change>, Vec<String>) {
    let names = ["a", "b", "__consumer_offsets", "__transaction_state"];
    let image = image((1..).zip(names).map(|(id, name)| topic(id, name, "retention.ms=5")));
    let (changes, response) = create_partitions(&image, &settings(line), &request);
    assert_encodes(&response, 0..=3);
    let results = response.results.iter().map(|it| {
        format!(
            "{} {} {}",
            it.name.as_str(),
            it.error_code,
            it.error_message.as_deref().unwrap_or("-")
        )
    });
    (changes, results.collect())
}

#[test]
fn a_topic_grows_and_keeps_its_id_and_settings() {
    let grown = Change::Topic(Topic { partitions: 4, ..topic(1, "a", "retention.ms=5") });
    for wanted in [grow("a", 4), assign(4, &[&[1], &[1]])] {
        assert_eq!(run("", request([wanted])), (vec![grown.clone()], vec!["a 0 -".into()]));
    }
}

#[test]
fn validate_only_changes_nothing() {
    let (changes, results) = run("", request([grow("a", 3)]).with_validate_only(true));
    assert_eq!((changes, results), (vec![], vec!["a 0 -".into()]));
}

#[test]
fn a_bad_request_gets_kafkas_answer() {
    let manual = "a 39 The manual partition assignment includes";
    for (wanted, expected) in [
        (grow("a b", 20_000), "a b 3 -".to_owned()),
        (grow("a", 2), "a 37 Topic already has 2 partition(s).".into()),
        (grow("a", i32::MIN), "a 37 The topic a currently has 2 partition(s); -2147483648 would not be an increase.".into()),
        (grow("a", i32::MAX), "a 44 Excessively large number of additional partitions per request.".into()),
        (assign(3, &[]), "a 39 Attempted to add 1 additional partition(s), but only 0 assignment(s) were specified.".into()),
        (assign(3, &[&[]]), format!("{manual} an empty replica list.")),
        (assign(3, &[&[2]]), format!("{manual} broker 2, but no such broker is registered.")),
        (assign(3, &[&[1, 1]]), format!("{manual} the broker 1 more than once.")),
    ] {
        assert_eq!(run("", request([wanted])), (vec![], vec![expected]));
    }
}

#[test]
fn a_repeated_name_is_refused_once_and_the_rest_go_ahead() {
    let (changes, results) = run("", request([grow("b", 3), grow("a", 3), grow("a", 4)]));
    assert_eq!(results, ["a 42 Duplicate topic name.", "b 0 -"]);
    assert_eq!(changes.len(), 1);
}

#[test]
fn an_internal_topic_never_grows() {
    for name in ["__consumer_offsets", "__transaction_state"] {
        let (changes, results) = run("", request([grow(name, 3)]));
        assert!(changes.is_empty() && results[0].starts_with(&format!("{name} 42 ")));
    }
}

#[test]
fn the_bounds_hold_across_a_request() {
    assert_eq!(run("", request([grow("a", 5002), grow("b", 5002)])).0.len(), 2);
    assert_eq!(run("", request([grow("a", 10_003), grow("b", -5)])).0, []);
    let (_, results) = run("max.partitions=10", request([grow("a", 4), grow("b", 3)]));
    let full = "b 44 Unable to add 1 partition(s) to the 10 that exist: max.partitions is 10.";
    assert_eq!(results, ["a 0 -", full]);
}
