"""The broker under test, and the driver's own view of it, which no client's word replaces."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import confluent_kafka as kafka
import wire
from confluent_kafka import admin
from confluent_kafka.cimpl import NewTopic
from waiting import Failure

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
DESCRIBERS = {
    "classic": wire.classic_group,
    "consumer": wire.consumer_group,
    "share": wire.share_group,
}
OUTAGE_S = 3  # Long enough for every client to find the port closed.

T = TypeVar("T")


def only(futures: Mapping[Any, Future[T]]) -> T:
    (future,) = futures.values()
    return future.result()


class Broker:
    def __init__(self, command: list[str], log: Path, port: int = 0) -> None:
        """In the command, {port} stands for the port to listen on."""
        self.command = command
        self.log = log
        self.port = port
        self.process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        with self.log.open("a") as errors:
            self.process = subprocess.Popen(
                [word.replace("{port}", str(self.port)) for word in self.command],
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        assert self.process.stdout
        ready = self.process.stdout.readline().split()
        if ready[:1] != ["ready"]:
            raise SystemExit(f"matrix: the broker did not start:\n{self.log.read_text()}")
        self.bootstrap = ready[1].removeprefix("bootstrap=")
        fields = dict(pair.split("=") for pair in ready[1:])
        self.addresses = fields.get("brokers", self.bootstrap).split(",")
        self.pids = [int(pid) for pid in fields.get("pids", str(self.process.pid)).split(",")]
        self.ports = [int(address.rpartition(":")[2]) for address in self.addresses]
        self.port = self.ports[0]
        settings: dict[str, Any] = {"bootstrap.servers": self.bootstrap, "log_level": 0}
        self.admin = admin.AdminClient(settings)
        self.producer = kafka.Producer(settings)

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.communicate()
            self.process = None

    def restart(self) -> None:
        self.stop()
        time.sleep(OUTAGE_S)
        self.start()

    def kill(self, port: int) -> None:
        """Kills the node with this port. A cluster starts that node again by itself, after 10 s."""
        os.kill(self.pids[self.ports.index(port)], signal.SIGKILL)

    def coordinator_port(self, group: str) -> int:
        return self.ask(wire.coordinator_port, group)

    def ask(self, request: Callable[..., T], *arguments: object) -> T:
        """In a cluster, only the leader or the coordinator answers."""
        for port in self.ports[1:]:
            with suppress(Failure):
                return request(port, *arguments)
        return request(self.port, *arguments)

    def create_topic(self, topic: str, partitions: int) -> None:
        only(self.admin.create_topics([NewTopic(topic, partitions)]))

    def produce(self, topic: str, value: str) -> None:
        self.producer.produce(topic, value, partition=0)
        self.producer.flush()

    def partitions(self, topic: str) -> int:
        found = self.admin.list_topics(timeout=10).topics.get(topic)
        return len(found.partitions) if found else 0

    def config(self, topic: str, key: str) -> object:
        # The package has this class, but its annotations do not export it.
        resource = admin.ConfigResource("topic", topic)  # type: ignore[attr-defined]
        return only(self.admin.describe_configs([resource]))[key].value

    def start_offset(self, topic: str) -> int:
        return self.ask(wire.offset, topic, 0, wire.EARLIEST)

    def end_offset(self, topic: str, partition: int = 0) -> int:
        return self.ask(wire.offset, topic, partition, wire.LATEST)

    def groups(self) -> list[str]:
        return [group.group_id for group in self.admin.list_consumer_groups().result().valid]

    def group(self, group: str, protocol: str) -> tuple[str, list[int]]:
        """A group's state, and how many partitions each member has."""
        return self.ask(DESCRIBERS[protocol], group)

    def set_group_config(self, group: str, key: str, value: str) -> None:
        self.ask(wire.set_group_config, group, key, value)

    def share_lag(self, group: str) -> int:
        return self.ask(wire.share_lag, group)

    def committed(self, group: str, topic: str, partitions: int = 1) -> list[int]:
        return self.ask(wire.committed, group, topic, partitions)

    def stored_codecs(self, topic: str) -> set[str]:
        return {CODECS[attributes & 7] for attributes in self.ask(wire.batch_attributes, topic)}
