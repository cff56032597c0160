//! `kafka-configs`.

use clattering_tests::{Admin, Broker, Producer, Tool};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::Timestamp;
use rdkafka::producer::FutureRecord;

use super::assert_says;

fn configs(broker: &Broker, args: &str) -> Tool {
    Tool::against(broker, &format!("configs {args}"))
}

fn accepts(broker: &Broker, topic: &str, size: usize) -> bool {
    let (producer, value) = (Producer::new(broker), "x".repeat(size));
    let outcome = pollster::block_on(producer.queue(FutureRecord::to(topic).payload(&*value)));
    let refusal = outcome.unwrap().err().map(|(error, _)| error.rdkafka_error_code());
    refusal.inspect(|code| assert_eq!(*code, Some(RDKafkaErrorCode::MessageSizeTooLarge))).is_none()
}

#[test]
fn a_topics_settings_take_effect_outlive_a_kill_and_can_be_deleted() {
    let mut broker = Broker::builder().durable().topic("t", 1).topic("other", 1).start();
    let add = "--add-config max.message.bytes=500,message.timestamp.type=LogAppendTime";
    let altered = configs(&broker, &format!("--alter --topic t {add}")).run();
    assert_eq!(altered, ["Completed updating config for topic t."]);
    assert!(accepts(&broker, "t", 100) && !accepts(&broker, "t", 1000));
    assert!(accepts(&broker, "other", 1000));

    broker.kill();
    broker.restart();
    assert!(!accepts(&broker, "t", 1000));
    let described = configs(&broker, "--describe --topic t").run();
    assert_eq!(described.len(), 3, "{described:#?}");
    let synonyms =
        "{DYNAMIC_TOPIC_CONFIG:max.message.bytes=500, DEFAULT_CONFIG:message.max.bytes=1048588}";
    assert_says(&described, &["  max.message.bytes=500 sensitive=false", synonyms]);
    assert_says(&described, &["  message.timestamp.type=LogAppendTime "]);

    configs(&broker, "--alter --topic t --delete-config max.message.bytes").run();
    assert!(accepts(&broker, "t", 1000));
    let last = Admin::new(&broker).read_all("t").pop().unwrap();
    assert!(matches!(last.timestamp, Timestamp::LogAppendTime(_)), "{:?}", last.timestamp);
}

#[test]
fn a_brokers_own_setting_overrides_the_clusters_default() {
    let broker = Broker::builder().topic("t", 1).start();
    configs(&broker, "--alter --broker-defaults --add-config message.max.bytes=500").run();
    assert!(accepts(&broker, "t", 100) && !accepts(&broker, "t", 1000));

    let altered = configs(&broker, "--alter --broker 1 --add-config message.max.bytes=2000").run();
    assert_eq!(altered, ["Completed updating config for broker 1."]);
    assert!(accepts(&broker, "t", 1000) && !accepts(&broker, "t", 3000));

    let synonyms = "{DYNAMIC_BROKER_CONFIG:message.max.bytes=2000, \
        DYNAMIC_DEFAULT_BROKER_CONFIG:message.max.bytes=500, \
        DEFAULT_CONFIG:message.max.bytes=1048588}";
    let described = configs(&broker, "--describe --broker 1").run();
    assert_says(&described, &["  message.max.bytes=2000 sensitive=false", synonyms]);
}

#[test]
fn a_bad_value_is_refused_by_name_and_changes_nothing() {
    let broker = Broker::builder().topic("t", 1).start();
    let args = "--alter --topic t --add-config max.message.bytes=500,retention.ms=soon";
    let output = configs(&broker, args).run_to_any_end();
    assert_says(&output, &["Invalid value soon for configuration retention.ms"]);
    assert!(accepts(&broker, "t", 1000));
}

#[test]
fn a_users_quota_outlives_a_kill_and_is_described_with_the_users() {
    let mut broker = Broker::builder().durable().start();
    let add = "--add-config producer_byte_rate=1024,request_percentage=12.5";
    configs(&broker, &format!("--alter --user alice {add}")).run();
    broker.kill();
    broker.restart();
    let described = configs(&broker, "--describe --entity-type users").run();
    let parts = ["user-principal 'alice'", "producer_byte_rate=1024.0", "request_percentage=12.5"];
    assert_says(&described, &parts);
}
