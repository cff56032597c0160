//! Creating, describing and deleting topics with librdkafka's admin client.

use clattering_tests::{Admin, Broker, Producer, numbered, values, wait_for};
use rdkafka::admin::{ConfigEntry, ConfigSource, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;

fn new_topic(name: &str, partitions: i32) -> NewTopic<'_> {
    NewTopic::new(name, partitions, TopicReplication::Fixed(1))
}

fn value_and_source(entry: &ConfigEntry) -> (&str, &ConfigSource) {
    (entry.value.as_deref().expect("it has a value"), &entry.source)
}

#[test]
fn a_topic_is_created_once_and_deleted_once() {
    let broker = Broker::builder().start();
    let admin = Admin::new(&broker);

    assert_eq!(admin.create_topic(&new_topic("t", 3)), Ok(()));
    wait_for("the partition count", || admin.partition_count("t"), Some(3));
    assert_eq!(admin.create_topic(&new_topic("t", 1)), Err(RDKafkaErrorCode::TopicAlreadyExists));

    assert_eq!(admin.delete_topic("t"), Ok(()));
    wait_for("the partition count", || admin.partition_count("t"), None);
    assert_eq!(admin.delete_topic("t"), Err(RDKafkaErrorCode::UnknownTopicOrPartition));
}

#[test]
fn a_topic_created_again_starts_empty() {
    let broker = Broker::builder().durable().topic("t", 1).start();
    let admin = Admin::new(&broker);
    Producer::new(&broker).fill("t", 0, 0..5);

    admin.delete_topic("t").unwrap();
    admin.create_topic(&new_topic("t", 2)).unwrap();
    wait_for("the partition count", || admin.partition_count("t"), Some(2));

    Producer::new(&broker).fill("t", 0, 0..2);
    assert_eq!(values(&admin.read_all("t")), numbered("t", 0, 0..2));
}

#[test]
fn a_bad_topic_is_refused_with_kafkas_error() {
    let broker = Broker::builder().start();
    let admin = Admin::new(&broker);
    let replicated = NewTopic::new("t", 1, TopicReplication::Fixed(3));
    let cases = [
        (new_topic("a/b", 1), RDKafkaErrorCode::InvalidTopic),
        (new_topic("t", 0), RDKafkaErrorCode::InvalidPartitions),
        (replicated, RDKafkaErrorCode::InvalidReplicationFactor),
        (new_topic("t", 1).set("no.such.setting", "1"), RDKafkaErrorCode::InvalidConfig),
        (new_topic("t", 1).set("retention.ms", "soon"), RDKafkaErrorCode::InvalidConfig),
    ];
    for (topic, error) in cases {
        assert_eq!(admin.create_topic(&topic), Err(error), "{topic:?}");
        assert_eq!(admin.partition_count(topic.name), None);
    }
}

#[test]
fn described_settings_name_their_source() {
    let broker = Broker::builder().set("message.max.bytes", "500000").start();
    let admin = Admin::new(&broker);
    admin.create_topic(&new_topic("t", 1).set("retention.ms", "3600000")).unwrap();
    wait_for("the partition count", || admin.partition_count("t"), Some(1));

    let topic = admin.configs(ResourceSpecifier::Topic("t"));
    assert_eq!(value_and_source(&topic["retention.ms"]), ("3600000", &ConfigSource::DynamicTopic));
    assert_eq!(
        value_and_source(&topic["max.message.bytes"]),
        ("500000", &ConfigSource::StaticBroker)
    );
    assert_eq!(value_and_source(&topic["cleanup.policy"]), ("delete", &ConfigSource::Default));

    let node = admin.configs(ResourceSpecifier::Broker(1));
    assert_eq!(
        value_and_source(&node["message.max.bytes"]),
        ("500000", &ConfigSource::StaticBroker)
    );
    assert_eq!(value_and_source(&node["num.partitions"]), ("1", &ConfigSource::Default));
}
