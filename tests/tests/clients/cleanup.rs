//! Retention and compaction, as a consumer sees them.

use clattering_tests::{Admin, Broker, Producer, Settings, numbered, values, wait_for};
use rdkafka::admin::{NewTopic, TopicReplication};
use rdkafka::producer::FutureRecord;

/// Starts a broker that cleans up eagerly. Its topic `t` has one partition and the given
/// `settings`.
fn broker_with_topic(settings: Settings) -> Broker {
    let broker = Broker::builder()
        .durable()
        .set("log.initial.task.delay.ms", "0")
        .set("log.retention.check.interval.ms", "50")
        .set("log.cleaner.backoff.ms", "50")
        .start();
    let mut topic = NewTopic::new("t", 1, TopicReplication::Fixed(1));
    topic.config = settings.to_vec();
    Admin::new(&broker).create_topic(&topic).unwrap();
    broker
}

#[test]
fn retention_by_time_empties_a_topic_which_keeps_its_end_offset_across_a_kill() {
    let mut broker = broker_with_topic(&[("retention.ms", "3600000")]);
    let producer = Producer::new(&broker);
    for _ in 0..10 {
        producer.send(FutureRecord::to("t").timestamp(1000).payload("long expired"));
    }
    let admin = Admin::new(&broker);
    wait_for("the watermarks", || admin.watermarks("t", 0), (10, 10));
    assert_eq!(admin.read_all("t"), []);

    broker.kill();
    broker.restart();
    let admin = Admin::new(&broker);
    assert_eq!(admin.watermarks("t", 0), (10, 10));
    Producer::new(&broker).fill("t", 0, 10..12);
    assert_eq!(values(&admin.read_all("t")), numbered("t", 0, 10..12));
}

#[test]
fn a_consumer_reads_each_keys_last_value_across_the_gaps_of_compaction() {
    let mut broker = broker_with_topic(&[
        ("cleanup.policy", "compact"),
        ("internal.segment.bytes", "1024"),
        ("min.cleanable.dirty.ratio", "0"),
        ("delete.retention.ms", "0"),
    ]);
    let producer = Producer::new(&broker);
    let send = |key: &str, value: &str| {
        let offset = producer.send(FutureRecord::to("t").key(key).payload(value)).offset;
        (offset, Some(key.to_owned()), Some(value.to_owned()))
    };
    let mut survivors = vec![send("once", "first")];
    for key in ["a", "deleted", "b"] {
        survivors.extend((0..20).map(|version| send(key, &version.to_string())).reduce(|_, it| it));
    }
    producer.send(FutureRecord::to("t").key("deleted"));
    survivors.retain(|(_, key, _)| key.as_deref() != Some("deleted"));
    // The active segment is never compacted, and this record needs nearly a whole one.
    survivors.push(send("last", &"x".repeat(900)));

    let read = |broker: &Broker| {
        let records = Admin::new(broker).read_all("t").into_iter();
        Vec::from_iter(records.map(|record| (record.offset, record.key, record.value)))
    };
    wait_for("the records", || read(&broker), &survivors[..]);
    broker.kill();
    broker.restart();
    assert_eq!(read(&broker), survivors);
    assert_eq!(Admin::new(&broker).watermarks("t", 0), (0, 63));
}

#[test]
fn nothing_is_compacted_while_the_cleaner_is_turned_off() {
    for (name, off) in [("log.cleaner.enable", "false"), ("log.cleaner.threads", "0")] {
        let builder = Broker::builder().set(name, off).set("log.cleaner.backoff.ms", "10");
        let broker = builder.start();
        let mut topic = NewTopic::new("t", 1, TopicReplication::Fixed(1));
        topic.config = vec![
            ("cleanup.policy", "compact"),
            ("internal.segment.bytes", "256"),
            ("min.cleanable.dirty.ratio", "0"),
        ];
        Admin::new(&broker).create_topic(&topic).unwrap();
        let producer = Producer::new(&broker);
        for _ in 0..100 {
            producer.send(FutureRecord::to("t").key("same").payload("v"));
        }
        assert_eq!(Admin::new(&broker).read_all("t").len(), 100, "{name}");
    }
}
