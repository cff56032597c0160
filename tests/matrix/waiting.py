"""How cells run side by side, how a cell fails, and how long it may take."""

import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from confluent_kafka import KafkaException

TIMEOUT_S = 90

T = TypeVar("T")


class Failure(Exception):
    """A cell does not pass."""


def expect(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise Failure(f"{what}: {actual}, not {expected}")


def eventually(what: str, look: Callable[[], object], expected: object = True) -> None:
    """Kafka applies a change some time after it has answered, so a look may fail at first."""
    deadline = time.monotonic() + TIMEOUT_S
    while True:
        try:
            return expect(what, look(), expected)
        except (Failure, KafkaException):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.25)


def note(text: str) -> None:
    sys.stderr.write(f"matrix: {text}\n")


def together(runs: Iterable[T], half: Callable[[T], None]) -> None:
    """Unlike a pool's threads, these do not hold up the exit at a signal."""
    threads = [threading.Thread(target=half, args=[run], daemon=True) for run in runs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
