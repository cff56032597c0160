"""Starts Apache Kafka, Clattering and MirrorMaker on loopback."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

KAFKA = str(Path(__file__).resolve().parents[2] / "scripts" / "kafka")
TIMEOUT_SECONDS = 300


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(0.02)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def running(command: list[str], log: Path) -> Iterator[subprocess.Popen[str]]:
    with log.open("a") as file:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=file, text=True)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def broker(command: list[str], log: Path) -> Iterator[str]:
    """Yields the address in a broker's ready line."""
    with running(command, log) as process:
        assert process.stdout
        line = process.stdout.readline()
        if not line.startswith("ready"):
            raise SystemExit(f"the broker did not start:\n{log.read_text()}")
        yield line.split("bootstrap=")[1].split()[0]


@contextmanager
def kafka(data: Path) -> Iterator[str]:
    command = [KAFKA, "broker", "--port", "0", "--data-dir", str(data)]
    command += ["--set", "log.cleaner.backoff.ms=200"]
    command += ["--set", "group.initial.rebalance.delay.ms=0"]
    command += ["--set", "offsets.topic.num.partitions=2"]
    command += ["--set", "transaction.state.log.num.partitions=2"]
    with broker(command, data.with_suffix(".log")) as address:
        yield address


@contextmanager
def clattering(data: Path) -> Iterator[str]:
    """The destination's retention and compaction run all the time."""
    command = [os.environ["CLATTERING_BIN"], "serve", "--data-dir", str(data)]
    command += ["--listen", f"127.0.0.1:{free_port()}", "--http", "off"]
    command += ["--set", "log.initial.task.delay.ms=0", "--set", "log.cleaner.backoff.ms=500"]
    command += ["--set", "log.retention.check.interval.ms=500"]
    with broker(command, data.with_suffix(".log")) as address:
        yield address


@contextmanager
def mirror_maker(
    jars: Path, work: Path, source: str, destination: str, topic: str
) -> Iterator[subprocess.Popen[str]]:
    """Runs MirrorMaker with the settings of docs/migrating.md. It opens no port."""
    settings = work / "mirror-maker.properties"
    settings.write_text(f"""
clusters = old, new
old.bootstrap.servers = {source}
new.bootstrap.servers = {destination}
old->new.enabled = true
old->new.topics = {topic}
new->old.emit.heartbeats.enabled = false
replication.policy.class = org.apache.kafka.connect.mirror.IdentityReplicationPolicy
sync.group.offsets.enabled = true
tasks.max = 4
replication.factor = 1
checkpoints.topic.replication.factor = 1
heartbeats.topic.replication.factor = 1
offset-syncs.topic.replication.factor = 1
offset.storage.replication.factor = 1
status.storage.replication.factor = 1
config.storage.replication.factor = 1
""")
    main = "org.apache.kafka.connect.mirror.MirrorMaker"
    command = ["java", "-Xmx1g", "-cp", f"{jars}/*", main, str(settings)]
    with running(command, work / "mirror-maker.log") as process:
        yield process
        process.kill()
