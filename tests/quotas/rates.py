"""Runs Java's and librdkafka's producers and consumers under quotas, with their default settings.

Each client moves two minutes' worth of its quota, and must take that long to within a tenth. Meanwhile a
client without a quota times single writes, as it did before the others began.
"""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Consumer, Producer

QUOTA = 100_000
SECONDS = 120
RECORD = b"x" * 1000
RECORDS = QUOTA * SECONDS // len(RECORD)


def produce(bootstrap: str, client_id: str, topic: str) -> float:
    """Writes as fast as a queue of 100 records allows, and returns the seconds."""
    producer, began = (
        Producer({"bootstrap.servers": bootstrap, "client.id": client_id}),
        time.time(),
    )
    failures: list[object] = []
    for _ in range(RECORDS):
        while len(producer) >= 100:
            producer.poll(0.1)
        producer.produce(topic, RECORD, on_delivery=lambda error, _: failures.append(error))
    assert producer.flush(2 * SECONDS) == 0 and not any(failures), set(failures)
    return time.time() - began


def consume(bootstrap: str, client_id: str) -> float:
    settings = {"client.id": client_id, "group.id": client_id, "auto.offset.reset": "earliest"}
    consumer = Consumer({"bootstrap.servers": bootstrap, **settings})
    consumer.subscribe(["filled"])
    began, left = time.time(), RECORDS
    while left:
        assert time.time() - began < 2 * SECONDS
        left -= len(consumer.consume(min(left, 1000), 0.1))
    seconds = time.time() - began
    consumer.close()
    return seconds


def java(command: list[str], rate: str) -> float:
    """Runs one of Kafka's tools, in whose last line `rate` finds the records a second."""
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    found = re.search(rate, done.stdout.strip().splitlines()[-1])
    assert found, done.stdout
    return RECORDS / float(found[1])


def median_write_ms(bootstrap: str, goes_on: Callable[[], bool]) -> float:
    producer, times = Producer({"bootstrap.servers": bootstrap, "linger.ms": 0}), []
    while goes_on():
        began = time.perf_counter()
        producer.produce("free", RECORD)
        assert producer.flush(SECONDS) == 0
        times.append((time.perf_counter() - began) * 1000)
        time.sleep(0.02)
    return statistics.median(times)


def measure(binary: str, kafka: str, bootstrap: str) -> bool:
    produce(bootstrap, "filler", "filled")
    end = time.time() + 5
    alone = median_write_ms(bootstrap, lambda: time.time() < end)
    for client_id in ["java", "librdkafka"]:
        rates = [f"producer_byte_rate={QUOTA}", f"consumer_byte_rate={QUOTA}"]
        command = [binary, "quotas", "set", "--for-client-id", client_id, *rates, "-b", bootstrap]
        subprocess.run(command, check=True)
    flags = (
        f"--bootstrap-server {bootstrap} --num-records {RECORDS} --command-property client.id=java"
    )
    producing = f"producer-perf-test --topic a --record-size {len(RECORD)} --throughput {RECORDS // SECONDS * 2}"
    consuming = f"consumer-perf-test --topic filled --timeout {SECONDS}000"
    with ThreadPoolExecutor() as pool:
        runs = {
            "Java's producer": pool.submit(
                java, [kafka, *f"{producing} {flags}".split()], r"([\d.]+) records/sec"
            ),
            "Java's consumer": pool.submit(
                java, [kafka, *f"{consuming} {flags}".split()], r"([\d.]+)$"
            ),
            "librdkafka's producer": pool.submit(produce, bootstrap, "librdkafka", "b"),
            "librdkafka's consumer": pool.submit(consume, bootstrap, "librdkafka"),
        }
        beside = median_write_ms(bootstrap, lambda: not all(it.done() for it in runs.values()))
    shares = {name: SECONDS / run.result() for name, run in runs.items()}
    for name, share in shares.items():
        print(f"{name} got {share:.3f} of its quota.")
    print(f"A write without a quota took {alone:.2f} ms alone, and {beside:.2f} ms beside them.")
    return all(0.9 <= share <= 1.1 for share in shares.values())


def main(binary: str, kafka: str) -> int:
    flags = ["--ephemeral", "--listen", "127.0.0.1:0", "--http", "off", "--log-level", "warn"]
    with subprocess.Popen([binary, *flags], stdout=subprocess.PIPE, text=True) as broker:
        try:
            assert broker.stdout
            ready = dict(it.split("=") for it in broker.stdout.readline().split()[1:])
            return 0 if measure(binary, kafka, ready["bootstrap"]) else 1
        finally:
            broker.terminate()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
