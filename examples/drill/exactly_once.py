"""Sound: the output and the offsets commit in one transaction."""

import uuid

from common import INPUT, MANUAL_COMMITS, OUTPUT, new_consumer, new_producer, stopping, work
from confluent_kafka import TopicPartition

consumer = new_consumer(MANUAL_COMMITS)
# With its default strategy, librdkafka 2.16 can hang once its only broker has restarted.
producer = new_producer(
    {"transactional.id": f"billing-{uuid.uuid4()}", "metadata.recovery.strategy": "none"}
)
producer.init_transactions()
consumer.subscribe([INPUT])
# Any error ends the program. Its successor starts from the last transaction that committed.
while not stopping.is_set():
    record = consumer.poll(0.2)
    if record and not record.error():
        # The commit must name the membership under which the record was read.
        membership = consumer.consumer_group_metadata()
        producer.begin_transaction()
        producer.produce(OUTPUT, work(record), record.key())
        after = TopicPartition(INPUT, record.partition() or 0, (record.offset() or 0) + 1)
        producer.send_offsets_to_transaction([after], membership)
        producer.commit_transaction()
consumer.close()
