"""How a cell fails, and how long it may take."""

import time

from confluent_kafka import KafkaException

TIMEOUT_S = 90


class Failure(Exception):
    """A cell does not pass."""


def expect(what, actual, expected):
    if actual != expected:
        raise Failure(f"{what}: {actual}, not {expected}")


def eventually(what, look, expected=True):
    """Kafka applies a change some time after it has answered, so a look may fail at first."""
    deadline = time.monotonic() + TIMEOUT_S
    while True:
        try:
            return expect(what, look(), expected)
        except (Failure, KafkaException):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.25)
