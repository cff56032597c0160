"""Flawed: to avoid an old backlog at its start, it jumps to the end in every rebalance."""

from common import INPUT, MANUAL_COMMITS, new_consumer, process, stopping
from confluent_kafka import OFFSET_END, Consumer, TopicPartition


def start_at_the_end(consumer: Consumer, partitions: list[TopicPartition]) -> None:
    consumer.assign([TopicPartition(it.topic, it.partition, OFFSET_END) for it in partitions])


consumer = new_consumer(MANUAL_COMMITS)
consumer.subscribe([INPUT], on_assign=start_at_the_end)
while not stopping.is_set():
    record = consumer.poll(0.2)
    if record and not record.error():
        process(record)
        consumer.commit(message=record, asynchronous=False)
consumer.close()
