//! What a producer sends is what a consumer gets.

use std::fs;

use clattering_tests::{Admin, Broker, Producer, delivered, numbered, values, wait_for};
use rdkafka::Offset;
use rdkafka::admin::{NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::{Header, OwnedHeaders, Timestamp};
use rdkafka::producer::FutureRecord;

/// The codecs, in the order of their numbers in a batch's attributes.
const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

/// Returns the codec of a partition's first stored batch. A client that doubts a broker's support
/// for a codec silently sends uncompressed batches.
fn stored_codec(broker: &Broker, topic: &str) -> &'static str {
    const LOW_ATTRIBUTES_BYTE: usize = 22;
    let segment = fs::read(&broker.segments(topic, 0)[0]).unwrap();
    CODECS[usize::from(segment[LOW_ATTRIBUTES_BYTE] & 0b111)]
}

#[test]
fn every_codec_is_stored_as_sent_and_read_back() {
    let broker = CODECS.iter().fold(Broker::builder(), |broker, codec| broker.topic(codec, 1));
    let broker = broker.durable().start();
    let admin = Admin::new(&broker);
    let sent: Vec<_> = (0..200).map(|index| format!("record {index} ").repeat(100)).collect();

    for codec in CODECS {
        Producer::with(&broker, &[("compression.type", codec)]).send_values(codec, 0, &sent);
        assert_eq!(values(&admin.read_all(codec)), sent, "{codec}");
        assert_eq!(stored_codec(&broker, codec), codec);
    }
}

#[test]
fn headers_keep_their_order_repeats_and_nulls() {
    let broker = Broker::builder().topic("t", 1).start();
    let sent = [("trace", Some("1")), ("null", None), ("trace", Some("2")), ("ключ", Some(""))];
    let headers = sent
        .iter()
        .fold(OwnedHeaders::new(), |headers, &(key, value)| headers.insert(Header { key, value }));
    Producer::new(&broker).send(FutureRecord::to("t").payload("value").headers(headers));

    let records = Admin::new(&broker).read_all("t");
    let headers = records[0].headers.iter().map(|(key, value)| (key.as_str(), value.as_deref()));
    assert_eq!(Vec::from_iter(headers), sent);
}

#[test]
fn null_and_empty_keys_and_values_stay_distinct() {
    let broker = Broker::builder().topic("t", 1).start();
    let producer = Producer::new(&broker);
    let texts = [None, Some(""), Some("text")];
    let sent: Vec<_> = texts.iter().flat_map(|key| texts.map(|value| (*key, value))).collect();
    for &(key, payload) in &sent {
        producer.send(FutureRecord { key, payload, ..FutureRecord::to("t") });
    }

    let records = Admin::new(&broker).read_all("t");
    let read = records.iter().map(|record| (record.key.as_deref(), record.value.as_deref()));
    assert_eq!(Vec::from_iter(read), sent);
}

#[test]
fn records_arrive_in_order_at_every_level_of_acks() {
    let levels = ["0", "1", "all"];
    let broker = Broker::builder().durable().topic("t", 3).start();
    let admin = Admin::new(&broker);
    let mut sent = Vec::new();

    for (partition, acks) in (0..).zip(levels) {
        let producer = Producer::with(&broker, &[("acks", acks), ("batch.num.messages", "7")]);
        let values = numbered("t", partition, 0..100);
        let offsets = producer.send_values("t", partition, &values);
        if acks == "0" {
            wait_for("the watermarks", || admin.watermarks("t", partition), (0, 100));
        } else {
            assert_eq!(offsets, Vec::from_iter(0..100), "acks={acks}");
        }
        sent.extend(values);
    }
    assert_eq!(values(&admin.read_all("t")), sent);
}

#[test]
fn an_idempotent_producers_pipelined_batches_land_once_and_in_order() {
    let broker = Broker::builder().durable().topic("t", 1).start();
    let settings = [("enable.idempotence", "true"), ("batch.num.messages", "5")];
    Producer::with(&broker, &settings).fill("t", 0, 0..500);
    assert_eq!(values(&Admin::new(&broker).read_all("t")), numbered("t", 0, 0..500));
}

#[test]
fn an_idempotent_producer_outlives_the_recreation_of_its_topic() {
    let mut broker = Broker::builder().durable().topic("t", 1).start();
    let producer = Producer::with(&broker, &[("enable.idempotence", "true")]);
    producer.fill("t", 0, 0..3);
    for restarts in [false, true] {
        let admin = Admin::new(&broker);
        admin.delete_topic("t").unwrap();
        admin.create_topic(&NewTopic::new("t", 1, TopicReplication::Fixed(1))).unwrap();
        if restarts {
            broker.stop();
            broker.restart();
        }
        producer.fill("t", 0, 0..3);
    }
}

#[test]
fn an_idempotent_producer_outlives_the_loss_of_all_data() {
    let mut broker = Broker::builder().durable().topic("t", 1).start();
    let producer = Producer::with(&broker, &[("enable.idempotence", "true")]);
    producer.fill("t", 0, 0..3);
    broker.stop();
    broker.wipe();
    broker.restart();
    producer.fill("t", 0, 0..3);
}

#[test]
fn the_first_record_creates_its_topic() {
    let broker = Broker::builder().set("num.partitions", "2").start();
    Producer::new(&broker).fill("new", 1, 0..1);
    assert_eq!(Admin::new(&broker).partition_count("new"), Some(2));
}

#[test]
fn an_oversized_record_is_refused_and_takes_no_offset() {
    let broker = Broker::builder().topic("t", 1).set("message.max.bytes", "1000").start();
    let producer = Producer::new(&broker);

    let pending = producer.queue(FutureRecord::to("t").payload(&"x".repeat(1000)));
    let (error, _) = pollster::block_on(pending).unwrap().unwrap_err();
    assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::MessageSizeTooLarge));
    producer.fill("t", 0, 0..1);
}

#[test]
fn a_time_finds_the_first_record_at_or_after_it() {
    let broker = Broker::builder().topic("t", 1).set("log.retention.ms", "-1").start();
    let admin = Admin::new(&broker);
    // Batches fill up before `linger.ms` ends, so some answers lie inside a compressed batch.
    let settings =
        [("compression.type", "lz4"), ("batch.num.messages", "3"), ("linger.ms", "1000")];
    let producer = Producer::with(&broker, &settings);
    let value = "compressible ".repeat(20);
    let times = [1000, 2000, 3000, 5000, 4000, 6000];
    let pending =
        times.map(|time| producer.queue(FutureRecord::to("t").payload(&*value).timestamp(time)));
    assert_eq!(pending.map(|future| delivered(future).offset), [0, 1, 2, 3, 4, 5]);

    let read: Vec<_> = admin.read_all("t").iter().map(|record| record.timestamp).collect();
    assert_eq!(read, times.map(Timestamp::CreateTime));
    for (time, offset) in [(0, 0), (1000, 0), (1001, 1), (3000, 2), (4000, 3), (5001, 5)] {
        assert_eq!(admin.offset_for_time("t", 0, time), Offset::Offset(offset), "time {time}");
    }
    assert_eq!(admin.offset_for_time("t", 0, 6001), Offset::End);
}
