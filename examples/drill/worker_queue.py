"""Flawed: auto-commit covers the records that still wait in the worker's queue."""

from concurrent.futures import ThreadPoolExecutor

from common import INPUT, new_consumer, process, stopping

consumer = new_consumer({})
consumer.subscribe([INPUT])
with ThreadPoolExecutor(max_workers=1) as worker:
    while not stopping.is_set():
        record = consumer.poll(0.2)
        if record and not record.error():
            worker.submit(process, record)
consumer.close()
