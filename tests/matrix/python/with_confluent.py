"""confluent-kafka-python."""

import sys
from collections.abc import Iterator
from contextlib import closing
from threading import Event

import confluent_kafka as kafka
from confluent_kafka import admin
from lines import Client

MODES = {"consumer": {"group.protocol": "consumer"}}  # Reading committed is the default.


def only(futures):
    (future,) = futures.values()
    return future.result()


class Confluent(Client):
    def __init__(self):
        super().__init__()
        self.settings = {"bootstrap.servers": self.bootstrap}
        self.producers = {}
        self.admin = admin.AdminClient(self.settings)

    def version(self):
        return [kafka.__version__, f"(librdkafka {kafka.libversion()[0]})"]

    def produce(self, topic, partition, codec, *values):
        if codec not in self.producers:
            self.producers[codec] = kafka.Producer(self.settings | {"compression.type": codec})
        errors = []
        for value in values:
            self.producers[codec].produce(
                topic, value, partition=int(partition), on_delivery=lambda e, _: errors.append(e)
            )
        self.producers[codec].flush()
        if any(errors):
            raise kafka.KafkaException(errors)

    def subscribe(self, group, topic, mode):
        settings = {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False}
        consumer = kafka.Consumer(self.settings | settings | MODES.get(mode, {}))
        consumer.subscribe([topic])
        return closing(consumer)

    def work(self, group: str, topic: str, refuses: bool, leaving: Event) -> Iterator[bytes]:
        explicit = {"share.acknowledgement.mode": "explicit"} if refuses else {}
        with kafka.ShareConsumer(self.settings | {"group.id": group} | explicit) as worker:
            worker.subscribe([topic])
            while not leaving.is_set():
                try:
                    messages = worker.poll(0.25)
                except kafka.KafkaException as error:
                    print(error, file=sys.stderr)
                    continue
                for message in messages:
                    yield message.value()
                    if refuses:
                        is_first, types = message.delivery_count() == 1, kafka.AcknowledgeType
                        worker.acknowledge(message, types.RELEASE if is_first else types.REJECT)

    def consume(self, group, topic, mode, leaving):
        if mode.startswith("share"):
            yield from self.work(group, topic, mode == "share-refusing", leaving)
            return
        with self.subscribe(group, topic, mode) as consumer:
            while not leaving.is_set():
                if (message := consumer.poll(0.25)) is None:
                    continue
                try:
                    if message.error():
                        raise kafka.KafkaException(message.error())
                    yield message.value()
                    consumer.commit(message, asynchronous=False)
                except kafka.KafkaException as error:
                    print(error, file=sys.stderr)

    def relay(self, group, source, target, outcome):
        producer = kafka.Producer(self.settings | {"transactional.id": group})
        producer.init_transactions()
        with self.subscribe(group, source, "classic") as consumer:
            message = consumer.poll()
            if message.error():
                raise kafka.KafkaException(message.error())
            producer.begin_transaction()
            producer.produce(target, message.value())
            producer.flush()
            offset = kafka.TopicPartition(source, 0, message.offset() + 1)
            producer.send_offsets_to_transaction([offset], consumer.consumer_group_metadata())
            (producer.commit_transaction if outcome == "commit" else producer.abort_transaction)()

    def brokers(self):
        return [f"{node.host}:{node.port}" for node in self.admin.describe_cluster().result().nodes]

    def create_topic(self, topic, count):
        only(self.admin.create_topics([admin.NewTopic(topic, int(count))]))

    def topics(self):
        return list(self.admin.list_topics().topics)

    def partitions(self, topic):
        return [len(only(self.admin.describe_topics(kafka.TopicCollection([topic]))).partitions)]

    def grow(self, topic, count):
        only(self.admin.create_partitions([admin.NewPartitions(topic, int(count))]))

    def set_config(self, topic, key, value):
        entry = admin.ConfigEntry(key, value, incremental_operation=admin.AlterConfigOpType.SET)
        resource = admin.ConfigResource("topic", topic, incremental_configs=[entry])
        only(self.admin.incremental_alter_configs([resource]))

    def config(self, topic, key):
        return [
            only(self.admin.describe_configs([admin.ConfigResource("topic", topic)]))[key].value
        ]

    def delete_records(self, topic, offset):
        only(self.admin.delete_records([kafka.TopicPartition(topic, 0, int(offset))]))

    def offsets(self, topic):
        return [
            only(self.admin.list_offsets({kafka.TopicPartition(topic, 0): spec})).offset
            for spec in (admin.OffsetSpec.earliest(), admin.OffsetSpec.latest())
        ]

    def groups(self):
        return [group.group_id for group in self.admin.list_consumer_groups().result().valid]

    def members(self, group):
        return [len(only(self.admin.describe_consumer_groups([group])).members)]

    def committed(self, group, topic):
        asked = kafka.ConsumerGroupTopicPartitions(group, [kafka.TopicPartition(topic, 0)])
        return [only(self.admin.list_consumer_group_offsets([asked])).topic_partitions[0].offset]

    def delete_group(self, group):
        only(self.admin.delete_consumer_groups([group]))

    def delete_topic(self, topic):
        only(self.admin.delete_topics([topic]))


Confluent().serve()
