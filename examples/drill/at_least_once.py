"""Sound: auto-commit covers a record only once the loop has finished with it."""

from common import INPUT, new_consumer, process, stopping
from confluent_kafka import KafkaException

# By default, librdkafka may commit a record as soon as poll has returned it.
consumer = new_consumer({"enable.auto.offset.store": False})
consumer.subscribe([INPUT])
while not stopping.is_set():
    record = consumer.poll(0.2)
    if record and not record.error():
        process(record)
        try:
            consumer.store_offsets(record)
        except KafkaException as error:
            print("the partition's next owner will repeat that record:", error)
consumer.close()
