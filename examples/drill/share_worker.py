"""Sound: in a share group, the next poll accepts the records that the loop has processed."""

from common import INPUT, new_share_consumer, process, stopping

consumer = new_share_consumer()
consumer.subscribe([INPUT])
while not stopping.is_set():
    for record in consumer.poll(0.2):
        if not record.error():
            process(record)
# Closing alone would release the last records, and another copy would repeat them.
consumer.commit_sync()
consumer.close()
