"""Flawed: in a share group, it accepts a batch, and then processes it."""

from common import INPUT, new_share_consumer, process, stopping

consumer = new_share_consumer()
consumer.subscribe([INPUT])
while not stopping.is_set():
    batch = [record for record in consumer.poll(0.2) if not record.error()]
    consumer.commit_sync()
    for record in batch:
        process(record)
consumer.close()
