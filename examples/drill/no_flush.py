"""Flawed: it commits while its output is still in the producer's buffer."""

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

consumer = new_consumer(MANUAL_COMMITS)
producer = new_producer({})
consumer.subscribe([INPUT])
while not stopping.is_set():
    if batch := next_batch(consumer):
        for record in batch:
            producer.produce(OUTPUT, work(record), record.key())
        producer.poll(0)
        consumer.commit(asynchronous=False)
producer.flush()
consumer.close()
