use clattering_metadata::{Change, create_topics, plan_topic};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use clattering_protocol::messages::create_topics_response::CreatableTopicResult;
use clattering_protocol::messages::{BrokerId, CreateTopicsRequest};

use crate::{assert_encodes, id, image, name, pairs, settings, text, topic};

type Outcome = (Vec<Change>, Vec<CreatableTopicResult>);

fn wanted(topic: &str, partitions: i32, factor: i16) -> CreatableTopic {
    CreatableTopic::default()
        .with_name(name(topic))
        .with_num_partitions(partitions)
        .with_replication_factor(factor)
}

fn configured(line: &str) -> CreatableTopic {
    let configs = pairs(line).map(|(key, value)| {
        let value = (value != "null").then(|| text(value));
        CreatableTopicConfig::default().with_name(text(key)).with_value(value)
    });
    wanted("t", 2, 1).with_configs(configs.collect())
}

fn assigned(replicas: &[(i32, &[i32])]) -> CreatableTopic {
    let assignments = replicas.iter().map(|(index, brokers)| {
        CreatableReplicaAssignment::default()
            .with_partition_index(*index)
            .with_broker_ids(brokers.iter().copied().map(BrokerId).collect())
    });
    wanted("t", -1, -1).with_assignments(assignments.collect())
}

/// Runs beside a topic `old.one` of two partitions. New ids count from 2.
fn run(line: &str, request: CreateTopicsRequest) -> Outcome {
    let mut ids = (2..).map(id);
    let image = image([topic(1, "old.one", "")]);
    let (changes, response) =
        create_topics(&image, &settings(line), &request, |_| ids.next().unwrap());
    assert_encodes(&response, 2..=7);
    (changes, response.topics)
}

fn create(line: &str, topics: impl Into<Vec<CreatableTopic>>) -> Outcome {
    run(line, CreateTopicsRequest::default().with_topics(topics.into()))
}

fn codes(results: &[CreatableTopicResult]) -> Vec<(&str, i16)> {
    results.iter().map(|result| (result.name.as_str(), result.error_code)).collect()
}

#[track_caller]
fn assert_refused(topic: CreatableTopic, code: i16, ending: &str) {
    let (changes, results) = create("", [topic]);
    let [result] = &results[..] else { panic!("{results:?}") };
    let message = result.error_message.as_deref().unwrap();
    assert!(result.error_code == code && message.ends_with(ending), "{result:?}");
    assert_eq!((result.num_partitions, result.replication_factor), (-1, -1));
    assert!(result.topic_id.is_nil() && result.configs == Some(vec![]) && changes.is_empty());
}

#[test]
fn a_new_topic_is_reported_with_every_setting_and_its_source() {
    let asked = configured("retention.ms=x;retention.ms= 0500 ");
    let (changes, results) = create("log.roll.hours=2", [asked]);
    assert_eq!(changes, [Change::Topic(topic(2, "t", "retention.ms=500"))]);
    let result = &results[0];
    assert_eq!((result.error_code, &result.error_message, result.topic_id), (0, &None, id(2).0));
    assert_eq!((result.num_partitions, result.replication_factor), (2, 1));
    let configs = result.configs.iter().flatten();
    let configs: Vec<_> =
        configs.map(|it| (&*it.name, it.value.as_deref().unwrap(), it.config_source)).collect();
    assert_eq!(configs.len(), 37);
    for entry in [
        ("cleanup.policy", "delete", 5),
        ("min.insync.replicas", "1", 3),
        ("retention.ms", " 0500 ", 1),
        ("segment.ms", "7200000", 4),
    ] {
        assert!(configs.contains(&entry), "{entry:?}");
    }
}

#[test]
fn minus_one_takes_the_default_and_assignments_give_the_count() {
    assert_eq!(create("num.partitions=5", [wanted("t", -1, -1)]).1[0].num_partitions, 5);
    assert_eq!(create("", [assigned(&[(1, &[1]), (0, &[1])])]).1[0].num_partitions, 2);
}

#[test]
fn validate_only_creates_nothing_and_still_reports_a_taken_name() {
    let topics = vec![wanted("t", 1, 1), wanted("old.one", 1, 1)];
    let request = CreateTopicsRequest::default().with_topics(topics).with_validate_only(true);
    let (changes, results) = run("", request);
    assert_eq!((changes, codes(&results)), (vec![], vec![("t", 0), ("old.one", 36)]));
}

#[test]
fn bad_names_are_refused() {
    for (topic, code, ending) in [
        ("", 17, "Topic name is invalid: the empty string is not allowed"),
        (".", 17, "Topic name is invalid: '.' is not allowed"),
        ("..", 17, "Topic name is invalid: '..' is not allowed"),
        (&"a".repeat(250), 17, "a' is longer than the max allowed length 249"),
        (&"é".repeat(16_383), 17, "é"),
        ("a/b", 17, "one or more characters other than ASCII alphanumerics, '.', '_' and '-'"),
        ("old.one", 36, "Topic 'old.one' already exists."),
        ("old_one", 17, "Topic 'old_one' collides with existing topic: old.one"),
        ("__cluster_metadata", 42, "Creation of internal topic __cluster_metadata is prohibited."),
    ] {
        assert_refused(wanted(topic, 1, 1), code, ending);
    }
    assert_eq!(create("", [wanted(&"a".repeat(249), 1, 1), wanted("old", 1, 1)]).0.len(), 2);
}

#[test]
fn a_repeated_name_gets_one_refusal_after_the_other_results() {
    let (changes, results) = create("", ["x", "y", "x"].map(|topic| wanted(topic, 1, 1)));
    assert_eq!((changes.len(), codes(&results)), (1, vec![("y", 0), ("x", 42)]));
    assert_eq!(results[1].error_message.as_deref(), Some("Duplicate topic name."));
}

#[test]
fn bad_counts_are_refused() {
    let non_positive = "Number of partitions was set to an invalid non-positive value.";
    let factor = "Replication factor must be larger than 0, or -1 to use the default value.";
    assert_refused(wanted("t", 0, 1), 37, non_positive);
    assert_refused(wanted("t", i32::MIN, 1), 37, non_positive);
    assert_refused(wanted("t", 0, 0), 38, factor);
    assert_refused(wanted("t", 1, -2), 38, factor);
    assert_refused(wanted("t", 1, 2), 38, "replication.factor.lenient=true to accept it.");
    assert_refused(wanted("t", 10_000, 1), 44, "excessively large batch operation.");
    assert_refused(wanted("t", 10_001, 0), 44, "large number of partitions per request.");
    assert_eq!(create("", [wanted("t", 9_999, 1)]).0.len(), 1);
}

#[test]
fn huge_counts_refuse_the_whole_request_and_cannot_cancel_out() {
    for counts in [[i32::MAX, i32::MAX, 2], [6000, 6000, 1], [i32::MAX, i32::MIN, 1]] {
        let topics = [("a", counts[0]), ("b", counts[1]), ("c", counts[2])];
        let (changes, results) = create("", topics.map(|(topic, count)| wanted(topic, count, 1)));
        assert_eq!((changes, codes(&results)), (vec![], vec![("a", 44), ("b", 44), ("c", 44)]));
    }
}

#[test]
fn max_partitions_counts_existing_topics_and_earlier_ones_of_the_request() {
    let topics = [wanted("a", 2, 1), wanted("b", 2, 1), wanted("c", 1, 1)];
    assert_eq!(codes(&create("max.partitions=5", topics).1), [("a", 0), ("b", 44), ("c", 0)]);
}

#[test]
fn a_lenient_broker_lowers_the_replication_factor() {
    let (_, results) = create("replication.factor.lenient=true", [wanted("t", 1, 3)]);
    assert_eq!((results[0].error_code, results[0].replication_factor), (0, 1));
    assert_eq!(create("default.replication.factor=3", [wanted("t", 1, -1)]).1[0].error_code, 38);
}

#[test]
fn bad_assignments_are_refused() {
    let fine = assigned(&[(0, &[1])]);
    assert_refused(fine.clone().with_num_partitions(1), 42, "numPartitions was not set to -1.");
    assert_refused(fine.with_replication_factor(1), 42, "replication factor was not set to -1.");
    assert_refused(assigned(&[(1, &[1])]), 39, "a consecutive 0-based integer sequence");
    assert_refused(assigned(&[(0, &[1]), (0, &[1])]), 39, "assignments for partition 0");
    assert_refused(assigned(&[(0, &[])]), 39, "includes an empty replica list.");
    assert_refused(assigned(&[(0, &[1, 2])]), 39, "broker 2, but no such broker is registered.");
    assert_refused(assigned(&[(0, &[1, 1, 0])]), 39, "broker 0, but no such broker is registered.");
    assert_refused(assigned(&[(0, &[1, 1])]), 39, "includes the broker 1 more than once.");
}

#[test]
fn bad_configs_are_refused() {
    for (line, ending) in [
        ("retention.ms=x;zz=1", "Unknown topic config name: zz"),
        ("x=null;segment.ms=null", "Null value not supported for topic configs: x,segment.ms"),
        ("retention.ms= x ", "value  x  for configuration retention.ms: Not a number of type LONG"),
        ("retention.ms=-2", "-2 for configuration retention.ms: Value must be at least -1"),
        ("segment.bytes=99999999999", "Not a number of type INT"),
        ("compression.lz4.level=018", "Value must be no more than 17"),
        ("compression.gzip.level=0", "Value must be between 1 and 9 or equal to -1"),
        ("compression.type=GZIP", "one of: uncompressed, zstd, lz4, snappy, gzip, producer"),
        ("cleanup.policy=Compact", "String must be one of: compact, delete"),
        ("cleanup.policy=delete,", "Configuration 'cleanup.policy' values must not be empty."),
        ("preallocate=x", "Expected value to be either true or false"),
        ("min.cleanable.dirty.ratio=2", "Value must be no more than 1"),
        ("min.cleanable.dirty.ratio=inf", "Not a number of type DOUBLE"),
        ("min.compaction.lag.ms=5;max.compaction.lag.ms=4", "(5) > max.compaction.lag.ms (4)"),
        ("remote.storage.enable=true", "Topic cannot be configured with remote log storage."),
        ("leader.replication.throttled.replicas=*,0:1", "[partitionId]:[brokerId],..."),
        (&format!("cleanup.policy={}", " ".repeat(40_000)), "is longer than 32767 bytes."),
    ] {
        assert_refused(configured(line), 40, ending);
    }
}

#[test]
fn unusual_configs_that_kafka_accepts_are_accepted() {
    let line = "cleanup.policy=;min.insync.replicas=2;leader.replication.throttled.replicas=*;\
                follower.replication.throttled.replicas=0:1, 1:1;preallocate=TRUE";
    assert_eq!(create("", [configured(line)]).1[0].error_code, 0);
}

#[test]
fn a_topic_planned_by_name_passes_the_same_checks() {
    let image = image([topic(1, "old.one", "")]);
    let plan = |line, name, count| plan_topic(&image, &settings(line), name, count, id(2));
    assert_eq!(plan("num.partitions=2", "t", None), Ok(topic(2, "t", "")));
    assert_eq!(plan("", "t", Some(20_000)).unwrap().partitions, 20_000);
    for (line, name, count, code) in [
        ("", "old.one", None, ErrorCode::TopicAlreadyExists),
        ("", "old_one", None, ErrorCode::InvalidTopicException),
        ("", "__cluster_metadata", None, ErrorCode::InvalidRequest),
        ("", "t", Some(0), ErrorCode::InvalidPartitions),
        ("", "t", Some(i32::MAX), ErrorCode::PolicyViolation),
        ("default.replication.factor=3", "t", None, ErrorCode::InvalidReplicationFactor),
    ] {
        assert_eq!(plan(line, name, count).unwrap_err().code, code);
    }
    let shown = plan("", "a\n\x1b", None).unwrap_err().to_string();
    assert!(shown.contains(r"'a\n\u{1b}'"), "{shown}");
}

#[test]
fn nothing_keeps_an_internal_topic_from_being_planned() {
    let image = image([topic(1, "__consumer.offsets", "")]);
    let settings = settings(
        "max.partitions=1;default.replication.factor=3;offsets.topic.replication.factor=3;\
         offsets.topic.num.partitions=2",
    );
    let plan = |name| plan_topic(&image, &settings, name, None, id(2)).unwrap();
    let overrides = "cleanup.policy=compact;compression.type=producer;segment.bytes=104857600";
    assert_eq!(plan("__consumer_offsets"), topic(2, "__consumer_offsets", overrides));
    let overrides = "cleanup.policy=compact;compression.type=uncompressed;min.insync.replicas=1;\
         segment.bytes=104857600;unclean.leader.election.enable=false";
    let transactions = plan("__transaction_state");
    assert_eq!(
        (transactions.partitions, transactions.overrides),
        (50, topic(2, "t", overrides).overrides)
    );
}

#[test]
fn names_that_differ_only_in_case_collide_where_the_file_system_ignores_case() {
    let names = ["Old.One", "Old_One", "new", "NEW", "__Transaction_State", "__transaction_state"];
    let request =
        CreateTopicsRequest::default().with_topics(names.map(|it| wanted(it, 1, 1)).into());
    for (ignores_case, expected) in [(false, [0; 6]), (true, [17, 0, 0, 17, 17, 0])] {
        let image = image([topic(1, "old.one", "")]).ignoring_case(ignores_case);
        let (changes, response) = create_topics(&image, &settings(""), &request, |_| id(2));
        assert_eq!(codes(&response.topics), Vec::from_iter(names.into_iter().zip(expected)));
        assert_eq!(image.needs_case_told_apart(&changes), !ignores_case);
    }
}

#[test]
fn a_topic_gets_no_partition_whose_directory_name_would_be_too_long() {
    use clattering_protocol::messages::CreatePartitionsRequest;
    use clattering_protocol::messages::create_partitions_request::CreatePartitionsTopic;

    let longest = "n".repeat(249);
    let plan = |count| plan_topic(&image([]), &settings(""), &longest, Some(count), id(1));
    assert_eq!(plan(100_001).map_err(|it| it.code).err(), Some(ErrorCode::InvalidPartitions));

    let more = CreatePartitionsTopic::default().with_name(name(&longest)).with_count(100_001);
    let request = CreatePartitionsRequest::default().with_topics(vec![more.with_assignments(None)]);
    let image = image([plan(100_000).unwrap()]);
    let (changes, response) =
        clattering_metadata::create_partitions(&image, &settings(""), &request);
    assert!(changes.is_empty());
    assert_eq!(response.results[0].error_code, ErrorCode::InvalidPartitions.code());
}
