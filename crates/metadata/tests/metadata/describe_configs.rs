use clattering_metadata::{Image, Settings, describe_configs};
use clattering_protocol::messages::DescribeConfigsRequest;
use clattering_protocol::messages::describe_configs_request::DescribeConfigsResource;
use clattering_protocol::messages::describe_configs_response::DescribeConfigsResult;

use crate::{assert_encodes, image, settings, text, topic};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

pub fn resource(kind: i8, name: &str, keys: &[&str]) -> DescribeConfigsResource {
    DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configuration_keys(Some(keys.iter().copied().map(text).collect()))
}

pub fn request(resources: impl Into<Vec<DescribeConfigsResource>>) -> DescribeConfigsRequest {
    DescribeConfigsRequest::default().with_resources(resources.into())
}

fn sample() -> Image {
    image([topic(1, "t", "cleanup.policy=compact , delete,delete;min.cleanable.dirty.ratio=.0001")])
}

fn run(line: &str, request: DescribeConfigsRequest) -> Vec<DescribeConfigsResult> {
    let response = describe_configs(&sample(), &settings(line), &request);
    assert_encodes(&response, 1..=4);
    response.results
}

fn entry(line: &str, kind: i8, name: &str, key: &str) -> String {
    entry_in(&sample(), &settings(line), kind, name, key)
}

/// Formats one entry as `VALUE SOURCE TYPE`, then each synonym as `SOURCE:NAME=VALUE`.
pub fn entry_in(image: &Image, settings: &Settings, kind: i8, name: &str, key: &str) -> String {
    let request = request([resource(kind, name, &[key])]).with_include_synonyms(true);
    let response = describe_configs(image, settings, &request);
    assert_encodes(&response, 1..=4);
    let results = response.results;
    let [entry] = &results[0].configs[..] else { panic!("{results:?}") };
    let value = entry.value.as_deref().unwrap_or("null");
    let mut words = vec![format!("{value} {} {}", entry.config_source, entry.config_type)];
    words.extend(entry.synonyms.iter().map(|synonym| {
        format!(
            "{}:{}={}",
            synonym.source,
            &*synonym.name,
            synonym.value.as_deref().unwrap_or("null")
        )
    }));
    words.join(" ")
}

#[test]
fn a_topic_setting_comes_with_its_source_type_and_synonyms() {
    let line = "message.max.bytes=9;log.retention.hours=2;log.retention.minutes=2";
    for (key, expected) in [
        (
            "cleanup.policy",
            "compact,delete 1 7 1:cleanup.policy=compact,delete 5:log.cleanup.policy=delete",
        ),
        (
            "min.cleanable.dirty.ratio",
            "1.0E-4 1 6 1:min.cleanable.dirty.ratio=1.0E-4 5:log.cleaner.min.cleanable.ratio=0.5",
        ),
        ("max.message.bytes", "9 4 3 4:message.max.bytes=9 5:message.max.bytes=1048588"),
        ("min.insync.replicas", "1 3 3 3:min.insync.replicas=1 5:min.insync.replicas=1"),
        ("preallocate", "false 5 1 5:log.preallocate=false"),
        ("segment.ms", "604800000 5 5"),
        ("retention.ms", "120000 5 5"),
    ] {
        assert_eq!(entry(line, TOPIC, "t", key), expected);
    }
    assert_eq!(entry("log.retention.hours=-5", TOPIC, "t", "retention.ms"), "-1 5 5");
}

#[test]
fn a_broker_setting_comes_with_its_source_type_and_synonyms() {
    assert_eq!(entry("node.id=7", BROKER, "07", "broker.id"), "7 4 3 4:broker.id=7 5:broker.id=-1");
    assert_eq!(entry("", BROKER, "1", "num.partitions"), "1 5 3 5:num.partitions=1");
    assert_eq!(entry("", BROKER, "1", "log.retention.ms"), "null 5 5");
    assert_eq!(entry("", BROKER, "", "min.insync.replicas"), "1 3 3 3:min.insync.replicas=1");
}

#[test]
fn broker_settings_say_whether_they_are_read_only_or_sensitive() {
    let keys = ["num.partitions", "ssl.key.password"];
    let results = run("", request([resource(BROKER, "1", &keys)]));
    let flags: Vec<_> =
        results[0].configs.iter().map(|it| (it.read_only, it.is_sensitive)).collect();
    assert_eq!(flags, [(true, false), (false, true)]);
}

#[test]
fn keys_filter_and_no_keys_mean_all() {
    let all = resource(TOPIC, "t", &[]);
    let some = resource(TOPIC, "t", &["x", "segment.ms", "segment.ms"]);
    let resources = [all.clone().with_configuration_keys(None), all, some, resource(4, "", &[])];
    let results = run("", request(resources));
    assert_eq!(results.iter().map(|it| it.configs.len()).collect::<Vec<_>>(), [37, 37, 1, 1]);
    assert_eq!(results[0].error_message.as_deref(), Some(""));
}

#[test]
fn synonyms_and_documentation_come_only_on_request() {
    let plain = request([resource(TOPIC, "t", &["segment.bytes"])]);
    let entry = run("", plain.clone()).remove(0).configs.remove(0);
    assert_eq!((entry.synonyms, entry.documentation), (vec![], None));
    assert!(run("", plain.with_include_documentation(true))[0].configs[0].documentation.is_some());
}

#[test]
fn other_resources_get_kafkas_answer() {
    for (kind, name, code, message) in [
        (TOPIC, "none", 3, ""),
        (TOPIC, "", 17, "Topic name is invalid: the empty string is not allowed"),
        (BROKER, "2", 42, "Unexpected broker id, expected 1 or empty string, but received 2"),
        (BROKER, "x", 42, "Broker id must be an integer, but it is: x"),
        (8, "", 42, "Broker id must not be empty"),
        (8, "2", 42, "Unexpected broker id, expected 1 but received 2"),
        (16, "", 42, "Client metrics subscription name must not be empty"),
        (32, "", 42, "Group name must not be empty"),
        (32, "g", 0, ""),
    ] {
        let result = run("", request([resource(kind, name, &["x"])])).remove(0);
        assert_eq!((result.error_code, result.error_message.as_deref()), (code, Some(message)));
        assert_eq!((result.resource_type, &*result.resource_name), (kind, name));
        assert!(result.configs.is_empty());
    }
}

#[test]
fn an_unknown_resource_type_fails_the_whole_request() {
    let results = run("", request([resource(TOPIC, "t", &[]), resource(3, "x", &[])]));
    assert_eq!(results.iter().map(|it| it.error_code).collect::<Vec<_>>(), [42, 42]);
}

#[test]
fn a_request_cannot_ask_for_an_unbounded_reply() {
    let request = request(vec![resource(TOPIC, "t", &[]); 4000]);
    let results = describe_configs(&image([topic(1, "t", "")]), &settings(""), &request).results;
    assert_eq!((results.len(), results[0].error_code, results[3999].error_code), (4000, 0, 44));
    assert!(results.iter().map(|it| it.configs.len()).sum::<usize>() < 101_000);
}
