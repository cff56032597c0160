//! The processor in librdkafka.

use std::time::Duration;

use clattering_tests::{
    Broker, GroupMember, Member, Producer, Record, TIMEOUT, delivered, wait_until,
};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{FutureRecord, Producer as _};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::{ClientError, ID, INPUT, OUTPUT, Processor, RECORDS_PER_TRANSACTION};

const POLL_TIMEOUT: Duration = Duration::from_millis(50);

pub struct Librdkafka {
    consumer: BaseConsumer,
    producer: Producer,
}

impl Librdkafka {
    fn next_record(&self) -> Record {
        use RDKafkaErrorCode::{AllBrokersDown, BrokerTransportFailure};
        let poll = || match self.consumer.poll(POLL_TIMEOUT)? {
            Ok(message) => Some(message.into()),
            Err(KafkaError::MessageConsumption(AllBrokersDown | BrokerTransportFailure)) => None,
            Err(error) => panic!("reading {INPUT}: {error}"),
        };
        wait_until("a record to process", poll, Option::is_some).unwrap()
    }
}

impl Processor for Librdkafka {
    fn start(broker: &Broker) -> Self {
        let producer = Producer::transactional(broker, ID);
        let consumer: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", broker.address())
            .set("reconnect.backoff.max.ms", "200")
            .set("group.id", ID)
            .set("group.instance.id", ID)
            .set("isolation.level", "read_committed")
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest")
            .set("fetch.wait.max.ms", "10")
            .create()
            .unwrap();
        consumer.subscribe(&[INPUT]).unwrap();
        Self { consumer, producer }
    }

    fn process(&mut self) {
        let client = self.producer.client();
        client.begin_transaction().unwrap();
        let mut offsets = TopicPartitionList::new();
        let mut pending = Vec::new();
        for _ in 0..RECORDS_PER_TRANSACTION {
            let Record { partition, offset, value, .. } = self.next_record();
            let result = value.unwrap().to_uppercase();
            let result = FutureRecord::to(OUTPUT).partition(partition).payload(&*result);
            pending.push(self.producer.queue(result));
            if offsets.find_partition(INPUT, partition).is_none() {
                offsets.add_partition(INPUT, partition);
            }
            offsets.set_partition_offset(INPUT, partition, Offset::Offset(offset + 1)).unwrap();
        }
        let group = self.consumer.group_metadata().unwrap();
        client.send_offsets_to_transaction(&offsets, &group, TIMEOUT).unwrap();
        for result in pending {
            delivered(result);
        }
    }

    fn commit(&mut self) -> Result<(), ClientError> {
        self.producer.client().commit_transaction(TIMEOUT).map_err(ClientError::Librdkafka)
    }

    fn abort(&mut self) {
        self.producer.client().abort_transaction(TIMEOUT).unwrap();
        let committed = self.consumer.committed(TIMEOUT).unwrap();
        for mut partition in committed.elements() {
            if partition.offset() == Offset::Invalid {
                partition.set_offset(Offset::Beginning).unwrap();
            }
        }
        // Unlike a seek, this also works on a partition whose fetching has yet to start.
        self.consumer.assign(&committed).unwrap();
    }

    fn reader(broker: &Broker) -> impl GroupMember {
        let reader = Member::builder(broker.address(), "reader");
        reader.set("isolation.level", "read_committed").subscribe(&[OUTPUT])
    }
}
