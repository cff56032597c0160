"""Clients that write and read numbered records, and notice any loss or repetition."""

import time
from collections import defaultdict
from threading import Event

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer
from nodes import TIMEOUT_S

PLAIN_PARTITIONS = 6
PAYMENT_PARTITIONS = 3


class Load:
    def __init__(self, bootstrap: str) -> None:
        self.common: dict[str, str | int | bool] = {"bootstrap.servers": bootstrap, "log_level": 2}
        self.stop_writing, self.stop_reading = Event(), Event()
        # These hold the acknowledged numbers and the numbers read, by topic and partition.
        self.written: dict[tuple[str, int], list[int]] = defaultdict(list)
        self.read: dict[tuple[str, int], list[int]] = defaultdict(list)
        self.failures: list[KafkaError] = []
        self.slowest_write_s = 0.0
        self.assignments = 0

    def write_plain(self) -> None:
        producer = Producer({**self.common, "enable.idempotence": True})
        number = 0
        while not self.stop_writing.is_set():
            partition = number % PLAIN_PARTITIONS
            producer.produce("plain", str(number), partition=partition, on_delivery=self.delivered)
            producer.poll(0)
            number += 1
            time.sleep(0.02)
        assert producer.flush(TIMEOUT_S) == 0

    def delivered(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self.failures.append(error)
        else:
            self.written["plain", message.partition() or 0].append(int(message.value() or b""))
            self.slowest_write_s = max(self.slowest_write_s, message.latency() or 0)

    def write_transactions(self) -> None:
        """Aborts every fourth transaction."""
        producer = Producer({**self.common, "transactional.id": "payer"})
        producer.init_transactions(TIMEOUT_S)
        number = 0
        while not self.stop_writing.wait(0.2):
            number += 1
            producer.begin_transaction()
            for partition in range(PAYMENT_PARTITIONS):
                producer.produce("payments", str(number), partition=partition)
            if number % 4 == 0:
                producer.flush(TIMEOUT_S)
                producer.abort_transaction(TIMEOUT_S)
                continue
            producer.commit_transaction(TIMEOUT_S)
            for partition in range(PAYMENT_PARTITIONS):
                self.written["payments", partition].append(number)

    def consume(self) -> None:
        """Names a rack, so that it moves to a follower once the cluster offers that."""
        settings = {"group.id": "readers", "auto.offset.reset": "earliest", "client.rack": "rack-2"}
        consumer = Consumer({**self.common, **settings})
        consumer.subscribe(["plain", "payments"], on_assign=self.assigned)
        while not self.stop_reading.is_set():
            for message in consumer.consume(1000, 0.1):
                if message.error():
                    raise KafkaException(message.error())
                key = (message.topic() or "", message.partition() or 0)
                self.read[key].append(int(message.value() or b""))
        consumer.close()

    def assigned(self, _consumer: Consumer, _partitions: object) -> None:
        self.assignments += 1

    def counts(self) -> dict[tuple[str, int], int]:
        return {key: len(numbers) for key, numbers in self.read.copy().items()}
