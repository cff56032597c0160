use clattering_metadata::{TopicConfig, create_topics, describe_configs};
use clattering_protocol::messages::CreateTopicsRequest;
use clattering_protocol::messages::create_topics_request::CreatableTopic;

use super::{BROKER, Broker, CLUSTER, OK, TOPIC, request};
use crate::{describe_configs as describe, id, name, settings};

fn config(broker: &Broker) -> TopicConfig {
    broker.settings.topic_config(&broker.image, broker.image.topic("t").unwrap())
}

#[test]
fn every_default_behind_a_topic_setting_takes_effect_as_it_does_at_the_start() {
    let line = "message.max.bytes=1;max.decompressed.message.bytes=2;log.segment.bytes=3000000;\
         compression.type=zstd;log.message.timestamp.type=LogAppendTime;log.cleanup.policy=compact;\
         log.message.timestamp.before.max.ms=4;log.message.timestamp.after.max.ms=5";
    for target in [BROKER, CLUSTER] {
        let mut broker = Broker::new("");
        assert_eq!(broker.alter(target, line), OK);
        assert_eq!(config(&broker), settings(line).topic_defaults(&Default::default()));
    }
}

#[test]
fn a_topic_beats_its_broker_which_beats_the_cluster_which_beats_the_start() {
    let mut broker = Broker::new("message.max.bytes=4");
    let mut synonyms = "4:message.max.bytes=4 5:message.max.bytes=1048588".to_owned();
    for (target, key, source) in [
        (CLUSTER, "message.max.bytes", 3),
        (BROKER, "message.max.bytes", 2),
        (TOPIC, "max.message.bytes", 1),
    ] {
        assert_eq!(broker.alter(target, &format!("{key}={source}")), OK);
        synonyms = format!("{source}:{key}={source} {synonyms}");
        assert_eq!(config(&broker).max_message_bytes, source);
        assert_eq!(
            broker.entry(TOPIC, "max.message.bytes"),
            format!("{source} {source} 3 {synonyms}")
        );
    }
    assert_eq!(broker.entry(CLUSTER, "message.max.bytes"), "3 3 3 3:message.max.bytes=3");
}

#[test]
fn what_another_node_id_set_does_not_count() {
    let mut broker = Broker::new("");
    broker.expect(BROKER, "message.max.bytes=1 => 0 -");
    broker.settings = settings("node.id=2");
    assert_eq!(config(&broker), broker.settings.topic_defaults(&Default::default()));
}

#[test]
fn hours_become_a_synonym_only_behind_milliseconds() {
    let mut broker = Broker::new("log.retention.hours=2");
    assert_eq!(broker.entry(TOPIC, "retention.ms"), "7200000 5 5");
    assert_eq!(broker.entry(BROKER, "log.retention.ms"), "null 5 5");
    broker.expect(CLUSTER, "log.retention.ms=7 => 0 -");
    let expected = "7 3 5 3:log.retention.ms=7 4:log.retention.hours=2 5:log.retention.hours=168";
    assert_eq!(broker.entry(TOPIC, "retention.ms"), expected);
    assert_eq!(broker.entry(BROKER, "log.retention.ms"), expected);
}

#[test]
fn a_new_topic_reports_where_each_default_comes_from() {
    let mut broker = Broker::new("log.retention.hours=2");
    broker.expect(BROKER, "message.max.bytes=3 => 0 -");
    broker.expect(CLUSTER, "+log.cleanup.policy=compact;min.insync.replicas=2 => 0 -");
    let wanted = CreatableTopic::default()
        .with_name(name("u"))
        .with_num_partitions(1)
        .with_replication_factor(1);
    let request = CreateTopicsRequest::default().with_topics(vec![wanted]);
    let (_, response) = create_topics(&broker.image, &broker.settings, &request, |_| id(2));
    let set = response.topics[0].configs.iter().flatten().filter(|it| it.config_source != 5);
    let set = set
        .map(|it| format!("{}:{}={}", it.config_source, &*it.name, it.value.as_deref().unwrap()));
    assert_eq!(
        set.collect::<Vec<_>>().join(" "),
        "3:cleanup.policy=delete,compact 2:max.message.bytes=3 3:min.insync.replicas=2 4:retention.ms=7200000"
    );
}

#[test]
fn a_bad_edit_gets_kafkas_answer() {
    Broker::new("").expect(
        BROKER,
        "num.partitions=3;log.retention.hours=1 => 42 Cannot update these configs dynamically: [log.retention.hours, num.partitions]
         -num.partitions => 0 -
         message.max.bytes=-1 => 42 Invalid value -1 for configuration message.max.bytes: Value must be at least 0
         leader.replication.throttled.rate=x => 42 Invalid value x for configuration leader.replication.throttled.rate: Not a number of type LONG
         ~message.max.bytes=1 => 40 Config value subtract is not allowed for config key: message.max.bytes
         +x=1 => 40 Unknown config name: x
         log.retention.ms=0 => 42 requirement failed: log.retention.ms must be unlimited (-1) or, greater than or equal to 1
         group.consumer.assignment.interval.ms=99999 => 42 group.consumer.assignment.interval.ms must be less than or equal to group.consumer.max.assignment.interval.ms",
    );
    Broker::new("").expect(
        CLUSTER,
        "cordoned.log.dirs= => 42 Cannot update these configs at default cluster level, broker id must be specified: [cordoned.log.dirs]",
    );
}

#[test]
fn min_insync_replicas_belongs_to_the_cluster_and_stays() {
    let mut broker = Broker::new("");
    let altered = "40 Broker-level min.insync.replicas cannot be altered while ELR is enabled.";
    let removed = "40 Cluster-level min.insync.replicas cannot be removed while ELR is enabled.";
    assert_eq!(broker.alter(BROKER, "min.insync.replicas=2"), altered);
    assert_eq!(broker.alter(CLUSTER, "-min.insync.replicas"), removed);
    assert_eq!(broker.replace(CLUSTER, "log.roll.ms=6000"), removed);
    assert_eq!(broker.replace(CLUSTER, "min.insync.replicas=2"), OK);
    assert_eq!(
        broker.entry(TOPIC, "min.insync.replicas"),
        "2 3 3 3:min.insync.replicas=2 5:min.insync.replicas=1"
    );
}

#[test]
fn security_and_listeners_cannot_be_altered_and_the_value_is_not_shown() {
    for key in [
        "ssl.keystore.password",
        "authorizer.class.name",
        "listener.name.a.ssl.key.password",
        "listener.name.a.plain.sasl.jaas.config",
        "listeners",
        "listener.security.protocol.map",
    ] {
        let verdict = Broker::new("").alter(BROKER, &format!("{key}=hunter2"));
        assert!(
            verdict.starts_with("42 ") && verdict.contains(key) && !verdict.contains("hunter2"),
            "{verdict}"
        );
    }
}

#[test]
fn settings_without_effect_are_stored_and_described() {
    let mut broker = Broker::new("");
    let (rate, limit) = ("leader.replication.throttled.rate", "listener.name.a.max.connections");
    assert_eq!(broker.alter(BROKER, &format!("{rate}=5;{limit}=6")), OK);
    assert_eq!(broker.entry(BROKER, rate), format!("5 2 5 2:{rate}=5"));
    assert_eq!(
        broker.entry(BROKER, limit),
        format!("6 2 3 2:{limit}=6 5:max.connections=2147483647")
    );
}

#[test]
fn an_unknown_name_is_kept_as_sensitive_and_its_value_is_not_stored() {
    let mut broker = Broker::new("");
    let (changes, _) = broker.send(request([(CLUSTER, "x.y=hunter2")]));
    assert_eq!(changes[0].encode().1.unwrap(), r#"{"overrides":{"x.y":""}}"#);
    for (kind, name) in [BROKER, CLUSTER] {
        assert_eq!(broker.entry((kind, name), "x.y"), "null 3 0 3:x.y=null");
        let request = describe::request([describe::resource(kind, name, &["x.y"])]);
        let response = describe_configs(&broker.image, &broker.settings, &request);
        assert!(response.results[0].configs[0].is_sensitive);
    }
}

#[test]
fn stored_settings_are_bounded_in_size() {
    let verdict = Broker::new("").alter(BROKER, &format!("{}=1", "x".repeat(20_000)));
    assert_eq!(verdict, "44 Dynamic broker configs may take at most 16384 bytes together.");
}

#[test]
fn a_ban_that_would_not_be_enforced_is_refused() {
    for line in ["max.connections.per.ip.overrides=10.0.0.1:0", "listener.name.a.max.connections=0"]
    {
        assert_ne!(Broker::new("").alter(BROKER, line), OK, "{line}");
    }
}
