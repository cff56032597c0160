"""Starts a broker and librdkafka's runner for one job, and ends them."""

import itertools
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, TopicPartition
from guards import Guards, guards_for
from suite import FAILED, NUMBERS, Result, read_summary

KAFKA = Path(__file__).resolve().parents[2] / "scripts/kafka"
START_SECONDS = 180
RUN_SECONDS = 1800
# Other variables could choose other tests, change their timeouts or name other brokers.
INHERITED = ["PATH", "HOME", "XDG_CACHE_HOME", "JAVA_HOME", "TMPDIR", "TEST_DEBUG"]
# Each JVM here is short-lived. Its own warnings would go to standard output, which tests read.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:-UseG1GC -XX:+UseSerialGC -XX:-UsePerfData -Xlog:disable"
# Fewer partitions are quicker to create, and no test counts them.
QUICK_KAFKA = [
    "offsets.topic.num.partitions=1",
    "transaction.state.log.num.partitions=1",
    "share.coordinator.state.topic.num.partitions=1",
]
# As librdkafka's own scripts set up their brokers.
SETTINGS = ["num.partitions=4", "group.share.min.record.lock.duration.ms=1000"]
# Each job has its own controller ports. They lie below the ports that Linux picks for sockets, and
# nothing else listens in the tests' network namespace.
controller_ports = itertools.count(19000)

stopping = threading.Event()


class RigError(Exception):
    """Says nothing about the test, so it is neither scored nor recorded."""


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        if stopping.wait(0.1):
            raise RigError("interrupted")
        if time.monotonic() > deadline:
            return False
    return True


@contextmanager
def running(command, log, grace=0, **options):
    """A process that ends with all its children. With a grace it is first asked to."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        if grace:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(grace)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def text_of(log):
    return log.read_text(errors="replace")


def await_address(log: Path, process: subprocess.Popen[bytes]) -> str:
    ready = "ready bootstrap="
    wait_until(lambda: ready in text_of(log) or process.poll() is not None, START_SECONDS)
    if ready not in text_of(log):
        raise RigError(f"the broker did not start: {text_of(log)}")
    return text_of(log).partition(ready)[2].split()[0]


def has_coordinator(address, guards):
    """Some tests fail on a Kafka that has yet to load its offsets, which would excuse too much."""
    consumer = Consumer(
        {"bootstrap.servers": address, "group.id": "warm-up", "log_level": 0} | guards.client
    )
    try:
        consumer.committed([TopicPartition("warm-up", 0)], timeout=10)
    except KafkaException:
        return False
    finally:
        consumer.close()
    return True


class Rig:
    def __init__(self, build, logs, clattering, settings, subtests, is_cluster):
        """Without a `clattering` binary, the broker is Apache Kafka."""
        self.build = build
        self.logs = logs
        self.clattering = clattering
        self.is_cluster = False
        self.settings = settings if clattering else QUICK_KAFKA + settings
        self.environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        self.environment |= {"KAFKA_HEAP_OPTS": "-Xms256m -Xmx512m", "KAFKA_OPTS": QUICK_JVM}
        if subtests:
            self.environment["SUBTESTS"] = subtests
        if not clattering:
            self.share_classes()
        # This comes last, because a single broker archives the classes.
        self.is_cluster = is_cluster

    def share_classes(self):
        """Has one broker archive its classes for the others. A stale archive is ignored."""
        archive = self.build / "kafka.jsa"
        if not archive.exists():
            self.environment["KAFKA_OPTS"] = f"{QUICK_JVM} -XX:ArchiveClassesAtExit={archive}"
            with (
                tempfile.TemporaryDirectory(dir=self.logs) as work,
                self.broker(
                    Path(work), Path(work, "log"), "default", Guards(), grace=START_SECONDS
                ),
            ):
                pass
        self.environment["KAFKA_OPTS"] = f"{QUICK_JVM} -XX:SharedArchiveFile={archive}"

    def commands(self, guards: Guards) -> list[list[str | Path]]:
        """Returns the command of each process. Clattering runs three nodes in one process."""
        if self.clattering:
            command = [self.clattering, *["cluster"] * self.is_cluster]
            return [[*command, "--listen", "127.0.0.1:0", "--http", "off", *guards.flags]]
        command = [KAFKA, "broker", "--port", "0"]
        if not self.is_cluster:
            return [command]
        peers = ",".join(f"{node}@127.0.0.1:{next(controller_ports)}" for node in "123")
        return [[*command, "--node-id", node, "--peers", peers] for node in "123"]

    @contextmanager
    def broker(self, work, log, scenario, guards, grace=0):
        """Yields the broker's processes and its addresses. `log` is that of the first process."""
        auto_create = "true" if scenario == "default" else "false"
        settings = [*SETTINGS, f"auto.create.topics.enable={auto_create}"]
        flags = [f for it in settings + guards.broker + self.settings for f in ["--set", it]]
        environment = self.environment | {"TMPDIR": str(work)}
        with ExitStack() as stack:
            nodes = {}
            for index, command in enumerate(self.commands(guards)):
                node_log = log.with_suffix(f".{index}.log") if index else log
                command = [*command, "--data-dir", work / f"data-{index}", *flags]
                nodes[node_log] = stack.enter_context(
                    running(command, node_log, grace, env=environment)
                )
            address = ",".join(await_address(*node) for node in nodes.items())
            if not (
                self.clattering
                or wait_until(lambda: has_coordinator(address, guards), START_SECONDS)
            ):
                raise RigError("Kafka's group coordinator did not start")
            yield list(nodes.values()), address

    def furnish(self, work, address, guards):
        """What the tests expect around them. The folder is also their Kafka distribution."""
        (work / "tests").mkdir()
        conf = {"bootstrap.servers": address} | guards.client
        (work / "tests/test.conf").write_text(
            "".join(f"{key}={value}\n" for key, value in conf.items())
        )
        for name in ["src", "tests/fixtures", "tests/java"]:
            (work / name).symlink_to(self.build / name)
        # They call `make java`, but the classes are built already.
        (work / "tests/Makefile").write_text("java:\n")
        (work / "bin").mkdir()
        for tool in ["acls", "run-class", "topics"]:
            script = work / f"bin/kafka-{tool}.sh"
            script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(KAFKA))} {tool} "$@"\n')
            script.chmod(0o755)

    def run(self, job):
        """The result of each test of the job. Its logs stay if one failed."""
        # The runner takes an empty TESTS for all tests.
        if job.number not in NUMBERS:
            raise RigError(f"{job.number!r} is not a listed test")
        if stopping.is_set():
            raise RigError("interrupted")
        folder = self.logs / f"{job.number}-{job.protocol}-{job.scenario}"
        work, broker_log, test_log = folder / "work", folder / "broker.log", folder / "test.log"
        work.mkdir(parents=True)
        try:
            guards = guards_for(job.number, job.protocol, work)
            with self.broker(work, broker_log, job.scenario, guards) as (nodes, address):
                self.furnish(work, address, guards)
                environment = (
                    self.environment
                    | guards.variables
                    | {
                        "TESTS": job.number,
                        "TEST_SCENARIO": job.scenario,
                        "TEST_CONSUMER_GROUP_PROTOCOL": job.protocol.replace("share", "classic"),
                        "TEST_KAFKA_VERSION": "4.2.0",
                        "KAFKA_PATH": str(work),
                        "BROKERS": address,
                        "LD_LIBRARY_PATH": f"{self.build}/src:{self.build}/src-cpp",
                    }
                )
                # Never -l, which overrides -L, nor -Q, under which many tests pass without running.
                # A failure can end in an abort, which would lose a buffered summary.
                command = ["stdbuf", "-oL", self.build / "tests/test-runner", "-L"]
                for part in guards.parts:
                    chosen = environment | ({"SUBTESTS": part} if part else {})
                    with running(command, test_log, cwd=work / "tests", env=chosen) as runner:
                        wait_until(lambda: runner.poll() is not None, RUN_SECONDS)
                    if runner.returncode != 0:
                        break
                    if part and not re.search(rf"{part}.*: PASS", text_of(test_log)):
                        raise RigError(f"no part of {job.number} is named {part}")
                has_ended = any(node.poll() is not None for node in nodes)
                broke = has_ended or "panicked" in text_of(broker_log)
            for index, server_log in enumerate(work.glob("clattering-kafka.*/server.log")):
                server_log.replace(folder / f"kafka-{index}.log")
        finally:
            shutil.rmtree(work, ignore_errors=True)
        if broke and not self.clattering:
            raise RigError(f"Kafka ended early: see {folder}")
        if broke:
            return dict.fromkeys(job.tests, Result(FAILED, "the broker ended or panicked"))
        results = read_summary(job, text_of(test_log), runner.returncode)
        if all(result.state != FAILED for result in results.values()):
            shutil.rmtree(folder)
        return results
