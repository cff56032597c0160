"""Sound for at-least-once, but not for exactly-once: the output and the commit are two steps."""

from common import (
    INPUT,
    MANUAL_COMMITS,
    OUTPUT,
    new_consumer,
    new_producer,
    next_batch,
    stopping,
    work,
)
from confluent_kafka import KafkaError, Message


def check_delivery(error: KafkaError | None, _record: Message) -> None:
    if error:
        raise SystemExit(f"a send failed: {error}")


consumer = new_consumer(MANUAL_COMMITS)
producer = new_producer({"enable.idempotence": True})
consumer.subscribe([INPUT])
while not stopping.is_set():
    if batch := next_batch(consumer):
        for record in batch:
            producer.produce(OUTPUT, work(record), record.key(), on_delivery=check_delivery)
        producer.flush()
        # A failed commit raises, and the supervisor then starts the program again.
        consumer.commit(asynchronous=False)
consumer.close()
