use clattering_metadata::{Change, delete_topics};
use clattering_protocol::messages::DeleteTopicsRequest;
use clattering_protocol::messages::delete_topics_request::DeleteTopicState;

use crate::{assert_encodes, id, image, name, settings, topic};

/// Each result reads `NAME ID CODE MESSAGE`, with `-` for null.
fn run(line: &str, request: DeleteTopicsRequest, version: i16) -> (Vec<Change>, Vec<String>) {
    let image = image([topic(1, "a", ""), topic(2, "b", "")]);
    let (changes, response) = delete_topics(&image, &settings(line), &request, version);
    assert_encodes(&response, version..=6);
    let results = response.responses.iter().map(|it| {
        let name = it.name.as_ref().map_or("-", |name| name.as_str());
        let message = it.error_message.as_deref().unwrap_or("-");
        format!("{name} {} {} {message}", it.topic_id.as_u128(), it.error_code)
    });
    (changes, results.collect())
}

fn by_name(names: &[&str]) -> DeleteTopicsRequest {
    DeleteTopicsRequest::default().with_topic_names(names.iter().copied().map(name).collect())
}

fn delete(targets: &[(Option<&str>, u128)]) -> (Vec<Change>, Vec<String>) {
    let states = targets.iter().map(|&(topic, number)| {
        DeleteTopicState::default().with_name(topic.map(name)).with_topic_id(id(number).0)
    });
    run("", DeleteTopicsRequest::default().with_topics(states.collect()), 6)
}

#[test]
fn topics_are_deleted_by_name_or_id_and_reported_with_both() {
    let (changes, results) = delete(&[(Some("a"), 0), (None, 2)]);
    assert_eq!(changes, [Change::TopicDeleted(id(1)), Change::TopicDeleted(id(2))]);
    assert_eq!(results, ["a 1 0 -", "b 2 0 -"]);
}

#[test]
fn older_versions_delete_by_name() {
    let (changes, results) = run("", by_name(&["a", "a b"]), 1);
    assert_eq!(changes, [Change::TopicDeleted(id(1))]);
    assert_eq!(results, ["a 1 0 -", "a b 0 3 This server does not host this topic-partition."]);
}

#[test]
fn a_bad_target_deletes_nothing_and_gets_one_result() {
    let cases: [(&[_], _); 6] = [
        (&[(None, 0)], "- 0 42 Neither topic name nor id were specified."),
        (&[(Some("a"), 1)], "a 1 42 You may not specify both topic name and topic id."),
        (&[(None, 9)], "- 9 100 This server does not host this topic ID."),
        (&[(Some("a"), 0); 3], "a 0 42 Duplicate topic name."),
        (&[(None, 1); 2], "- 1 42 Duplicate topic id."),
        (
            &[(Some("a"), 0), (None, 1)],
            "a 1 42 The provided topic name maps to an ID that was already supplied.",
        ),
    ];
    for (targets, result) in cases {
        assert_eq!(delete(targets), (vec![], vec![result.to_owned()]));
    }
}

#[test]
fn disabled_deletion_gives_the_error_that_the_version_knows() {
    for (version, code) in [(2, 42), (3, 73)] {
        let outcome = run("delete.topic.enable=false", by_name(&["a"]), version);
        assert_eq!(outcome, (vec![], vec![format!("a 0 {code} -")]));
    }
}
