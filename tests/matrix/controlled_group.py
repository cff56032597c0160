"""Pauses, rewinds and skips a running group, and checks what its members read.

A record's value is its offset. The group keeps a list of the offsets that each partition must have
delivered so far, in order, and every check compares that whole list with what the members printed.
So a record that is lost, repeated or read during a pause fails the next check, however late it is.
"""

import json
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import confluent_kafka as kafka
from broker import Broker
from clients import Client
from waiting import TIMEOUT_S, Failure, eventually, expect

PARTITIONS = range(4)
REWIND = 3
TRAFFIC_INTERVAL_S = 0.1
# A member that wanted to rejoin would do so within two of the default heartbeat intervals of 3 s.
OBSERVATION_S = 7
OFFSETS_PARTITIONS = 50


@dataclass(frozen=True)
class Mode:
    protocol: str
    assignor: str
    is_static: bool = False

    def __str__(self) -> str:
        return f"{self.protocol} {self.assignor}{' static' * self.is_static}"


def offsets_partition(group: str) -> int:
    """Kafka places a group by Java's hash of its id."""
    code = 0
    for letter in group:
        code = (31 * code + ord(letter)) % 2**32
    return min(code, 2**32 - code) % OFFSETS_PARTITIONS


def with_shared_coordinator(prefix: str) -> str:
    """All ids from here belong to one partition of __consumer_offsets, and so to one node."""
    return next(name for n in count() if offsets_partition(name := f"{prefix}.{n}") == 0)


class ControlledGroup:
    """Two members with default settings, on a topic that has the group's name."""

    def __init__(self, client: Client, broker: Broker, mode: Mode) -> None:
        self.client = client
        self.broker = broker
        self.mode = mode
        self.name = with_shared_coordinator(f"{client.row.key}.{str(mode).replace(' ', '.')}")
        self.parked = f"{self.name}.parked"
        self.members = [f"{self.name}.a", f"{self.name}.b"]
        self.bootstrap = ",".join(broker.addresses)
        self.producer = kafka.Producer(
            {"bootstrap.servers": self.bootstrap, "enable.idempotence": True, "log_level": 0}
        )
        self.ends = [0 for _ in PARTITIONS]
        # For each partition, the offset that the group must read next.
        self.positions = [0 for _ in PARTITIONS]
        self.expected: list[list[int]] = [[] for _ in PARTITIONS]

    def create_topics(self) -> None:
        self.broker.create_topic(self.name, len(PARTITIONS))
        self.broker.create_topic(self.parked, 1)

    def start(self) -> None:
        # The second member waits, so that the first loses no partition during its first look-up of
        # offsets. librdkafka 2.16 retries such a look-up even though the partition has gone.
        self.join(self.members[0])
        self.deliver()
        self.join(self.members[1])
        eventually("the group", self.shares, ("Stable", [2, 2]))
        assignor = str(self.groups("describe")["assignor"])
        expect("the assignor", assignor.lower().removesuffix("assigner"), self.mode.assignor)
        self.deliver()

    def pause_in_traffic(self) -> None:
        """Records flow before, during and after the pause, and each is read exactly once."""
        before = self.generation()
        with self.traffic():
            self.groups("pause")
            read_by_then = self.read()
            if self.expect_no_rebalance(owned=0) == before:
                raise Failure("the history does not show the pause's rebalance")
            expect("offsets read after the pause", self.read(), read_by_then)
            self.groups("resume")
        self.deliver()

    def pause_some(self) -> None:
        """Each member gets later records from one partition, while its other partition waits."""
        self.groups("pause", "--topic", f"{self.name}:1,2")
        self.produce([1, 2])
        self.deliver([0, 3])
        self.expect_no_rebalance(owned=2)
        self.deliver([0, 3])
        self.groups("resume", "--topic", f"{self.name}:1")
        self.deliver([0, 1, 3])
        self.groups("resume")
        self.deliver()

    def rewind(self) -> None:
        """The rewind comes straight after a read, so the members may not have committed yet."""
        self.deliver()
        self.groups("reset-offsets", "--shift-by", str(-REWIND), "--live", "--execute")
        self.positions = [position - REWIND for position in self.positions]
        self.expect_caught_up(PARTITIONS)
        self.deliver()

    def skip(self) -> None:
        """The pause holds the group at a known record, which it then never receives."""
        self.groups("pause", "--topic", f"{self.name}:2")
        self.produce([2, 2, 2])
        self.groups("skip", "--topic", f"{self.name}:2", "--to", self.parked, "--execute")
        skipped = f"2@{self.positions[2]}"
        self.positions[2] += 1
        self.deliver([0, 1, 3])
        self.groups("resume")
        self.deliver()
        expect("records parked", self.broker.end_offset(self.parked), 1)
        copy = self.command("consume", self.parked, "--from-beginning", "--max-messages", "1")
        expect("the parked record", copy["value"], skipped)

    def pause_and_replace_a_member(self) -> None:
        """A static member comes back under its instance id, and any other as a new member."""
        self.groups("pause")
        self.produce(PARTITIONS)
        self.client("leave", self.members[0])
        self.join(self.members[0])
        self.expect_no_rebalance(owned=0)
        self.expect_caught_up([])

    def outlast_the_coordinator(self) -> None:
        """Moving past what was written in the pause makes any delivery of it fail a later check."""
        self.produce(PARTITIONS)
        # KafkaJS rejoins when the coordinator fails over, and again when the killed node takes it back.
        self.expect_no_rebalance(owned=0, extra_rounds=2)
        self.groups("reset-offsets", "--to-latest", "--live", "--execute")
        self.positions = list(self.ends)
        self.produce(PARTITIONS)
        self.expect_no_rebalance(owned=0, extra_rounds=2)
        self.expect_caught_up([])
        self.groups("resume")
        self.deliver()
        self.rewind()
        self.expect_no_rebalance(owned=len(PARTITIONS), extra_rounds=2)
        self.expect_caught_up(PARTITIONS)

    def join(self, member: str) -> None:
        parts = [self.mode.protocol, self.mode.assignor] + [member[-1]] * self.mode.is_static
        self.client("join", member, self.name, self.name, ":".join(parts))

    def command(self, *words: str) -> Any:
        line = [self.broker.command[0], *words, "--json", "--bootstrap-server", self.bootstrap]
        try:
            done = subprocess.run(
                line, capture_output=True, text=True, timeout=TIMEOUT_S, check=False
            )
        except subprocess.TimeoutExpired as error:
            raise Failure(f"{' '.join(words)} did not return") from error
        if done.returncode:
            raise Failure(f"{' '.join(words)}: {done.stderr.strip()}")
        return json.loads(done.stdout)

    def groups(self, verb: str, *flags: str) -> Any:
        return self.command("groups", verb, self.name, *flags)

    def shares(self) -> tuple[str, list[int]]:
        return self.broker.group(self.name, self.mode.protocol)

    def generation(self) -> int:
        rebalances = self.groups("why")["rebalances"]
        return max((rebalance["generation"] for rebalance in rebalances), default=0)

    def expect_no_rebalance(self, owned: int, extra_rounds: int = 1) -> int:
        """The group settles with so many partitions owned, and keeps the generation returned."""

        def summary() -> tuple[str, int, int]:
            state, shares = self.shares()
            return state, len(shares), sum(shares)

        settled = "Stable", len(self.members), owned
        # A cooperative member that has given up partitions asks for one more round.
        for _ in range(1 + extra_rounds):
            eventually("the state, members and owned partitions", summary, settled)
            generation = self.generation()
            time.sleep(OBSERVATION_S)
            if summary() == settled and self.generation() == generation:
                return generation
        raise Failure(f"the group keeps rebalancing, beyond generation {generation}")

    def produce(self, partitions: Iterable[int]) -> None:
        errors: list[kafka.KafkaError | None] = []
        for partition in partitions:
            value = f"{partition}@{self.ends[partition]}"
            self.ends[partition] += 1
            self.producer.produce(
                self.name, value, partition=partition, on_delivery=lambda e, _: errors.append(e)
            )
        expect("records without an acknowledgement", self.producer.flush(TIMEOUT_S), 0)
        expect("the producer's errors", [error for error in errors if error], [])

    @contextmanager
    def traffic(self) -> Iterator[None]:
        def write() -> None:
            while not stop.wait(TRAFFIC_INTERVAL_S):
                self.produce(PARTITIONS)

        stop = threading.Event()
        writer = threading.Thread(target=write, daemon=True)
        writer.start()
        try:
            yield
        finally:
            stop.set()
            writer.join()

    def read(self) -> list[list[int]]:
        """The offsets that each partition has delivered."""
        self.client("version")  # The answer comes after every record that was printed before it.
        offsets: list[list[int]] = [[] for _ in PARTITIONS]
        for member, value in list(self.client.arrivals):
            if member in self.members:
                partition, offset = value.split("@")
                offsets[int(partition)].append(int(offset))
        return offsets

    def deliver(self, partitions: Iterable[int] = PARTITIONS) -> None:
        self.produce(partitions)
        self.expect_caught_up(partitions)

    def expect_caught_up(self, partitions: Iterable[int]) -> None:
        """These partitions deliver the rest of their records, and the others deliver nothing."""
        for partition in partitions:
            self.expected[partition] += range(self.positions[partition], self.ends[partition])
            self.positions[partition] = self.ends[partition]

        def missing() -> list[int]:
            pairs = zip(self.read(), self.expected, strict=True)
            return [max(len(expected) - len(read), 0) for read, expected in pairs]

        eventually("records missing in each partition", missing, [0 for _ in PARTITIONS])
        for partition, read in enumerate(self.read()):
            expected = self.expected[partition]
            pairs = enumerate(zip(read, expected, strict=False))
            same = next((index for index, (a, b) in pairs if a != b), len(expected))
            what = f"offsets read from partition {partition} after the first {same}"
            expect(what, read[same:][:10], expected[same:][:10])
