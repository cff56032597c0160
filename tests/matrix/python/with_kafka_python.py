"""kafka-python."""

import sys
from contextlib import closing
from functools import cached_property

import kafka
from kafka.admin import ConfigResource, OffsetSpec
from kafka.errors import KafkaError
from lines import Client


class KafkaPython(Client):
    def __init__(self):
        super().__init__()
        self.producers = {}

    @cached_property
    def admin(self):
        return kafka.KafkaAdminClient(bootstrap_servers=self.bootstrap)

    def version(self):
        return [kafka.__version__]

    def produce(self, topic, partition, codec, *values):
        if codec not in self.producers:
            self.producers[codec] = kafka.KafkaProducer(
                bootstrap_servers=self.bootstrap,
                compression_type=None if codec == "none" else codec,
            )
        send = self.producers[codec].send
        for future in [send(topic, value.encode(), partition=int(partition)) for value in values]:
            future.get()

    def subscribe(self, group, topic, mode):
        consumer = kafka.KafkaConsumer(
            topic,
            bootstrap_servers=self.bootstrap,
            group_id=group,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            isolation_level="read_committed" if mode == "read-committed" else "read_uncommitted",
        )
        return closing(consumer)

    def consume(self, group, topic, mode, leaving):
        with self.subscribe(group, topic, mode) as consumer:
            while not leaving.is_set():
                try:
                    if batches := consumer.poll(250):
                        yield from (record.value for batch in batches.values() for record in batch)
                        consumer.commit()
                except KafkaError as error:
                    print(repr(error), file=sys.stderr)
                    leaving.wait(1)

    def relay(self, group, source, target, outcome):
        producer = kafka.KafkaProducer(bootstrap_servers=self.bootstrap, transactional_id=group)
        with closing(producer), self.subscribe(group, source, "classic") as consumer:
            producer.init_transactions()
            record = next(consumer)
            producer.begin_transaction()
            producer.send(target, record.value).get()
            offset = kafka.OffsetAndMetadata(record.offset + 1, "", -1)
            producer.send_offsets_to_transaction(
                {kafka.TopicPartition(source, 0): offset}, consumer.group_metadata()
            )
            (producer.commit_transaction if outcome == "commit" else producer.abort_transaction)()

    def brokers(self):
        brokers = self.admin.describe_cluster()["brokers"]
        return [f"{broker['host']}:{broker['port']}" for broker in brokers]

    def create_topic(self, topic, count):
        self.admin.create_topics({topic: {"num_partitions": int(count)}})

    def topics(self):
        return self.admin.list_topics()

    def partitions(self, topic):
        return [len(self.admin.describe_topics([topic])[0]["partitions"])]

    def grow(self, topic, count):
        self.admin.create_partitions({topic: int(count)})

    def set_config(self, topic, key, value):
        self.admin.alter_configs([ConfigResource("topic", topic, {key: value})])

    def config(self, topic, key):
        configs = self.admin.describe_configs([ConfigResource("topic", topic)])
        return [configs["topic"][topic][key]["value"]]

    def delete_records(self, topic, offset):
        self.admin.delete_records({kafka.TopicPartition(topic, 0): int(offset)})

    def offsets(self, topic):
        partition = kafka.TopicPartition(topic, 0)
        return [
            self.admin.list_partition_offsets({partition: spec})[partition].offset
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        ]

    def groups(self):
        return [group["group_id"] for group in self.admin.list_groups()]

    def members(self, group):
        return [len(self.admin.describe_groups([group])[group]["members"])]

    def committed(self, group, topic):
        return [self.admin.list_group_offsets(group)[group][kafka.TopicPartition(topic, 0)].offset]

    def delete_group(self, group):
        self.admin.delete_groups([group])

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])


KafkaPython().serve()
