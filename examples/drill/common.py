"""What the Python examples share. Each `NAME=VALUE` argument becomes a consumer setting."""

import os
import signal
import sys
import threading
import time
from typing import Any

from confluent_kafka import Consumer, Message, Producer, ShareConsumer

BOOTSTRAP = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
INPUT, OUTPUT = "orders", "invoices"
MANUAL_COMMITS = {"enable.auto.commit": False}

stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())


def new_consumer(settings: dict[str, Any]) -> Consumer:
    given = dict(argument.split("=", 1) for argument in sys.argv[1:])
    usual = {"group.id": "billing", "auto.offset.reset": "earliest"}
    return Consumer({**BOOTSTRAP, **usual, **settings, **given})


def new_share_consumer() -> ShareConsumer:
    return ShareConsumer({**BOOTSTRAP, "group.id": "billing"})


def new_producer(settings: dict[str, Any]) -> Producer:
    return Producer({**BOOTSTRAP, **settings})


def next_batch(consumer: Consumer) -> list[Message]:
    return [record for record in consumer.consume(20, 0.2) if not record.error()]


def work(record: Message) -> bytes:
    """Stands for the application's own work, which takes a little time."""
    time.sleep(0.02)
    return record.value() or b""


def process(record: Message) -> None:
    print("processed", work(record).decode())
