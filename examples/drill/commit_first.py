"""Flawed: it commits a batch, and then processes it."""

from common import INPUT, MANUAL_COMMITS, new_consumer, next_batch, process, stopping

consumer = new_consumer(MANUAL_COMMITS)
consumer.subscribe([INPUT])
while not stopping.is_set():
    if batch := next_batch(consumer):
        consumer.commit(asynchronous=False)
        for record in batch:
            process(record)
consumer.close()
