"""What an ephemeral broker and the client commands must do on every operating system.

CLATTERING_BIN names the binary. Away from Windows, a clattering.exe runs under Wine.
"""

import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

BINARY = Path(os.environ["CLATTERING_BIN"]).resolve()
IS_FOR_WINDOWS = BINARY.suffix == ".exe"
IS_UNDER_WINE = IS_FOR_WINDOWS and sys.platform != "win32"
COMMAND = ["wine", str(BINARY)] if IS_UNDER_WINE else [str(BINARY)]
TIMEOUT = 60
FREE_PORTS = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
TIMERS = ["log.initial.task.delay.ms", "log.retention.check.interval.ms", "log.cleaner.backoff.ms"]
QUICK_CLEANUP = [f"--set={timer}=50" for timer in TIMERS]


def run(*arguments: str, given: str = "") -> subprocess.CompletedProcess[str]:
    command = [*COMMAND, *arguments]
    return subprocess.run(
        command, input=given, capture_output=True, text=True, timeout=TIMEOUT, check=False
    )


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)


@dataclass
class Broker:
    process: subprocess.Popen[str]
    bootstrap: str
    http: str

    def command(self, *arguments: str, given: str = "") -> str:
        ended = run(*arguments, "--bootstrap-server", self.bootstrap, given=given)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    def post(self, path: str) -> None:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        request = urllib.request.Request(f"http://{self.http}{path}", method="POST")
        opener.open(request, timeout=TIMEOUT).close()

    def produce(self, topic: str, *values: str) -> None:
        """Writes each value in a batch of its own, under one key."""
        producer = Producer({"bootstrap.servers": self.bootstrap})
        errors: list[KafkaError | None] = []
        for value in values:
            producer.produce(topic, value, "key", on_delivery=lambda error, _: errors.append(error))
            producer.flush(TIMEOUT)
        assert errors == [None] * len(values)

    def values(self, topic: str) -> list[str]:
        settings = {"group.id": "reader", "enable.partition.eof": True}
        with Consumer({"bootstrap.servers": self.bootstrap, **settings}) as consumer:
            consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
            values: list[str] = []
            while True:
                message = consumer.poll(TIMEOUT)
                assert message is not None, "the end of the partition was not reached"
                if error := message.error():
                    assert error.code() == KafkaError._PARTITION_EOF
                    return values
                values.append((message.value() or b"").decode())


@contextmanager
def fixture(*arguments: str, temp: Path | None = None) -> Iterator[Broker]:
    command, environment = [*COMMAND, "fixture", *arguments], dict(os.environ)
    if temp and IS_UNDER_WINE:
        # Wine takes TMP from its registry, and not from its caller.
        command[1:1] = ["cmd", "/c", "set", f"TMP=Z:{temp}&&"]
    elif temp:
        environment["TMP" if IS_FOR_WINDOWS else "TMPDIR"] = str(temp)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        assert process.stdin and process.stdout
        ready = dict(field.split("=") for field in process.stdout.readline().split()[1:])
        yield Broker(process, ready["bootstrap"], ready["http"])
        process.stdin.close()
        assert process.wait(TIMEOUT) == 0


def test_a_broker_stops_and_leaves_no_files_when_its_input_closes(tmp_path: Path) -> None:
    with fixture("--topic", "orders", temp=tmp_path) as broker:
        broker.produce("orders", "tea")
        assert list(tmp_path.iterdir())
    assert not list(tmp_path.iterdir())


def test_the_client_commands_write_and_read() -> None:
    with fixture() as broker:
        broker.command("topics", "create", "birds")
        broker.command("produce", "birds", given="rook\r\njay\n")
        reading = ["--group", "watchers", "--from-beginning", "--max-messages", "2"]
        assert broker.command("consume", "birds", *reading) == "rook\njay\n"
        assert "watchers" in broker.command("groups", "list")


def test_names_that_windows_reserves_can_be_deleted_and_used_again() -> None:
    names = ["con", "nul.x", "aux.", "n" * 249]
    with fixture("--topic", ",".join(names)) as broker:
        for name in names:
            broker.produce(name, "old")
            broker.command("topics", "delete", name)
            broker.command("topics", "create", name)
            broker.produce(name, "new")
        broker.post("/api/restart")
        assert [broker.values(name) for name in names] == [["new"]] * len(names)


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS's file system ignores letter case")
def test_names_may_differ_only_in_letter_case() -> None:
    with fixture("--topic", "orders,Orders") as broker:
        broker.produce("orders", "small")
        broker.produce("Orders", "capital")
        assert [broker.values("orders"), broker.values("Orders")] == [["small"], ["capital"]]


def test_retention_removes_segments_that_are_open() -> None:
    with fixture(*QUICK_CLEANUP) as broker:
        broker.command("topics", "create", "brief", "--config", "retention.ms=100")
        broker.produce("brief", "a", "b")
        wait_until(lambda: broker.values("brief") == [])


def test_compaction_replaces_segments_that_are_open() -> None:
    settings = ["cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0.01"]
    with fixture(*QUICK_CLEANUP) as broker:
        broker.command("topics", "create", "state", *(f"--config={it}" for it in settings))
        broker.produce("state", "first")

        def is_compacted() -> bool:
            broker.produce("state", "later")
            return "first" not in broker.values("state")

        wait_until(is_compacted)
        broker.post("/api/restart")
        assert set(broker.values("state")) == {"later"}


def test_a_port_that_is_in_use_is_refused() -> None:
    with fixture() as broker:
        ended = run("--ephemeral", "--listen", broker.bootstrap, "--http", "off")
        assert ended.returncode == 1
        assert broker.bootstrap in ended.stderr


def test_a_cluster_keeps_its_records_without_one_node() -> None:
    with fixture("--brokers", "3", "--topic", "orders") as broker:
        broker.produce("orders", "before")
        broker.post("/api/nodes/1/stop")
        broker.produce("orders", "during")
        broker.post("/api/start")
        assert broker.values("orders") == ["before", "during"]


@pytest.mark.skipif(not IS_FOR_WINDOWS, reason="only Windows refuses these")
@pytest.mark.parametrize(
    "arguments",
    [
        FREE_PORTS,
        ["--data-dir", "data", *FREE_PORTS],
        ["cluster", *FREE_PORTS],
        ["cluster", "seed"],
        ["check"],
        ["drill", "--group", "billing", "--input", "orders", "--", "consumer"],
    ],
    ids=" ".join,
)
def test_windows_refuses_what_is_not_ported(
    arguments: list[str], tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    ended = run(*arguments)
    assert ended.returncode == 1
    assert "on Windows" in ended.stderr
    assert not list(tmp_path.iterdir())
