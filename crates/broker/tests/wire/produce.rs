use bytes::Bytes;
use clattering_protocol::{ErrorCode, IMPORT_TAG};
use clattering_records::{BatchBuilder, Codec, Producer, ProducerEpoch, ProducerId};
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, eventually};

use crate::support::TestBroker;

#[test]
fn a_refused_batch_gets_kafkas_error_and_no_offset() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.find_coordinator();
    let mut damaged = batch(&["a"]).to_vec();
    *damaged.last_mut().unwrap() ^= 1;
    let mut no_records = produce("t", 0, batch(&["a"]));
    no_records.topic_data[0].partition_data[0].records = None;
    let zstd = build(BatchBuilder::new(Codec::Zstd), &["a"]);
    let cases = [
        (produce("t", 0, damaged.into()), ErrorCode::CorruptMessage),
        (produce("t", 0, batch(&[&"x".repeat(1_048_588)])), ErrorCode::MessageTooLarge),
        (produce("t", 0, batch(&["a"])).with_acks(2), ErrorCode::InvalidRequiredAcks),
        (produce("t", 2, batch(&["a"])), ErrorCode::UnknownTopicOrPartition),
        (produce("t", -1, batch(&["a"])), ErrorCode::UnknownTopicOrPartition),
        (produce("__consumer_offsets", 0, batch(&["a"])), ErrorCode::InvalidTopicException),
        (produce("t", 0, zstd), ErrorCode::UnsupportedCompressionType),
        (no_records, ErrorCode::InvalidRecord),
    ];
    for (request, error) in cases {
        let reply = &connection.call(6, &request).responses[0].partition_responses[0];
        assert_eq!((reply.error_code, reply.base_offset), (error.code(), -1), "{error}");
    }
    assert!(connection.read("t", 0).is_empty());
}

#[test]
fn a_repeated_batch_gets_its_first_offset_even_after_a_power_loss() {
    let mut broker = TestBroker::start();
    let id = ProducerId(broker.connect().call(4, &init_producer()).producer_id.0);
    let send = |broker: &TestBroker, base_sequence, value| {
        let producer = Producer { id, epoch: ProducerEpoch(0), base_sequence };
        let request =
            produce("t", 0, build(BatchBuilder::new(Codec::None).producer(producer), &[value]));
        let reply = &broker.connect().call(9, &request).responses[0].partition_responses[0];
        (reply.error_code, reply.base_offset)
    };
    assert_eq!(send(&broker, 0, "a"), (0, 0));
    assert_eq!(send(&broker, 1, "b"), (0, 1));
    broker.lose_power_and_restart();
    assert_eq!(send(&broker, 0, "a"), (0, 0));
    assert_eq!(send(&broker, 3, "d"), (ErrorCode::OutOfOrderSequenceNumber.code(), -1));
    assert_eq!(broker.connect().read("t", 0), ["a", "b"]);
}

#[test]
fn a_batch_is_not_taken_for_a_retry_of_an_imported_batch_with_the_same_producer_id() {
    let mut broker = TestBroker::start();
    let id = ProducerId(broker.connect().call(4, &init_producer()).producer_id.0);
    let batch_in = |epoch, value| {
        let producer = Producer { id, epoch: ProducerEpoch(epoch), base_sequence: 0 };
        build(BatchBuilder::new(Codec::None).producer(producer), &[value])
    };
    let mut import =
        produce("t", 0, Bytes::new()).with_unknown_tagged_field(IMPORT_TAG, Bytes::new());
    let field = [&0_i64.to_be_bytes(), &batch_in(0, "theirs")[..]].concat();
    import.topic_data[0].partition_data[0].unknown_tagged_fields.insert(IMPORT_TAG, field.into());
    assert!(error_codes(&broker.connect().call(9, &import)).eq([0]));
    broker.lose_power_and_restart();

    let send = |epoch| {
        let reply = broker.connect().call(9, &produce("t", 0, batch_in(epoch, "ours")));
        let reply = &reply.responses[0].partition_responses[0];
        (reply.error_code, reply.base_offset)
    };
    assert_eq!(send(0), (ErrorCode::OutOfOrderSequenceNumber.code(), -1));
    assert_eq!([send(1), send(1)], [(0, 1); 2]);
    assert_eq!(broker.connect().read("t", 0), ["theirs", "ours"]);
}

#[test]
fn a_producer_id_is_never_given_twice() {
    let mut broker = TestBroker::start();
    let mut ids = Vec::new();
    for _ in 0..3 {
        let mut connection = broker.connect();
        ids.extend((0..1100).map(|_| connection.call(4, &init_producer()).producer_id.0));
        broker.lose_power_and_restart();
    }
    assert_eq!(ids[0], 0);
    assert!(ids.is_sorted_by(|earlier, later| earlier < later));
}

#[test]
fn a_topic_made_again_under_its_old_name_starts_empty() {
    let mut broker = TestBroker::start();
    let longest = "x".repeat(249);
    let mut connection = broker.connect();
    for value in ["old", "new"] {
        connection.call(5, &delete_topic(&longest));
        assert_eq!(connection.call(7, &create_topic(&longest, 1)).topics[0].error_code, 0);
        assert_eq!(connection.append(&longest, 0, &[value]).base_offset, 0);
    }
    broker.lose_power_and_restart();
    assert_eq!(broker.connect().read(&longest, 0), ["new"]);
}

#[test]
fn an_altered_limit_holds_for_the_next_write() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    let value = "x".repeat(500);
    connection.configure(BROKER, "", "message.max.bytes", "100");
    assert_eq!(connection.append("t", 0, &[&value]).error_code, ErrorCode::MessageTooLarge.code());
    connection.configure(TOPIC, "t", "max.message.bytes", "1000");
    assert_eq!(connection.append("t", 0, &[&value]).error_code, 0);
}

const STORED: i16 = 0;
const OUT_OF_ORDER: i16 = 45;

fn new_producer(broker: &TestBroker) -> ProducerId {
    ProducerId(broker.connect().call(4, &init_producer()).producer_id.0)
}

/// Sends a batch of one record, whose value is its sequence, and returns the error code.
fn send_sequence(broker: &TestBroker, id: ProducerId, base_sequence: i32) -> i16 {
    send_sequence_on(&mut broker.connect(), id, base_sequence)
}

fn send_sequence_on(connection: &mut Connection, id: ProducerId, base_sequence: i32) -> i16 {
    let producer = Producer { id, epoch: ProducerEpoch(0), base_sequence };
    let builder = BatchBuilder::new(Codec::None).producer(producer);
    let request = produce("t", 0, build(builder, &[&base_sequence.to_string()]));
    connection.call(9, &request).responses[0].partition_responses[0].error_code
}

fn recreate_topic(broker: &TestBroker) {
    let mut connection = broker.connect();
    assert_eq!(connection.call(5, &delete_topic("t")).responses[0].error_code, 0);
    assert_eq!(connection.call(7, &create_topic("t", 1)).topics[0].error_code, 0);
}

#[test]
fn a_first_batch_is_not_overtaken() {
    let mut broker = TestBroker::start();
    let from_before_the_restart = new_producer(&broker);
    broker.lose_power_and_restart();
    let is_kept_in_order = |id| {
        let codes = [1, 0, 1].map(|sequence| send_sequence(&broker, id, sequence));
        assert_eq!(codes, [OUT_OF_ORDER, STORED, STORED]);
    };
    is_kept_in_order(from_before_the_restart);
    // The partition has been written now.
    is_kept_in_order(new_producer(&broker));
    assert_eq!(broker.connect().read("t", 0), ["0", "1", "0", "1"]);

    let from_before_the_deletion = new_producer(&broker);
    recreate_topic(&broker);
    is_kept_in_order(from_before_the_deletion);
}

#[test]
fn a_first_batch_in_a_recreated_topic_continues_the_old_sequence() {
    let mut broker = TestBroker::start();
    let id = new_producer(&broker);
    assert_eq!(send_sequence(&broker, id, 0), STORED);
    recreate_topic(&broker);
    recreate_topic(&broker);
    let codes = [2, 1, 2].map(|sequence| send_sequence(&broker, id, sequence));
    assert_eq!(codes, [OUT_OF_ORDER, STORED, STORED]);

    recreate_topic(&broker);
    broker.lose_power_and_restart();
    assert_eq!(send_sequence(&broker, id, 3), STORED);
}

#[test]
fn a_first_batch_after_the_producer_has_expired_may_have_any_sequence() {
    let broker = TestBroker::start_with(&[("producer.id.expiration.ms", "1")]);
    let id = new_producer(&broker);
    assert_eq!(send_sequence(&broker, id, 0), STORED);
    eventually("the expiry", || (send_sequence(&broker, id, 7) == STORED).then_some(()));
}

#[test]
fn a_first_batch_that_may_have_any_sequence_is_not_overtaken_either() {
    let mut broker = TestBroker::start();
    let id = new_producer(&broker);
    assert_eq!(send_sequence(&broker, id, 0), STORED);
    recreate_topic(&broker);
    broker.lose_power_and_restart();
    assert_eq!(broker.connect().call(5, &delete_topic("t")).responses[0].error_code, 0);

    let mut connection = broker.connect();
    assert_eq!(send_sequence_on(&mut connection, id, 1), ErrorCode::UnknownTopicOrPartition.code());
    assert_eq!(broker.connect().call(7, &create_topic("t", 1)).topics[0].error_code, 0);
    let codes = [2, 1, 2].map(|sequence| send_sequence_on(&mut connection, id, sequence));
    assert_eq!(codes, [OUT_OF_ORDER, STORED, STORED]);
    assert_eq!(connection.read("t", 0), ["1", "2"]);
}
