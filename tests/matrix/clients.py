"""The rows of the matrix, and the driver's end of the line protocol."""

import os
import queue
import re
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from waiting import TIMEOUT_S, Failure

HERE = Path(__file__).parent
JAVA = [
    "java",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xmx512m",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showThreadName=false",
    "-Dorg.slf4j.simpleLogger.showShortLogName=true",
]


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    command: list[str]  # {built} is the folder that scripts/matrix fills.
    lacks: str = ""  # Columns and commands that the library does not have.

    def has(self, feature: str) -> bool:
        return feature not in self.lacks.split()


def java(key: str, title: str, main: str, lacks: str = "") -> Row:
    return Row(key, title, [*JAVA, "-cp", f"{{built}}/classes:{{built}}/{key}/*", main], lacks)


def python(
    key: str,
    title: str,
    program: str,
    lacks: str = "",
    interpreter: str = "{built}/python/bin/python",
) -> Row:
    return Row(key, title, [interpreter, f"{HERE}/python/with_{program}.py"], lacks)


def go(key: str, title: str, lacks: str = "") -> Row:
    return Row(key, title, ["{built}/go-client", key], lacks)


NO_GROUP_ADMIN = "groups members committed delete-group"
ROWS = [
    java("java-4", "Java", "Apache"),
    # In 3.9, KIP-848 is a preview.
    java("java-3", "Java", "Apache", "Share"),
    java("java-2", "Java", "Apache", "KIP-848 Share"),
    java(
        "spring",
        "Spring Kafka",
        "Spring",
        f"brokers topics config delete-records offsets {NO_GROUP_ADMIN}",
    ),
    Row("librdkafka", "librdkafka", ["{built}/c-client"]),
    python(
        "kcat",
        "kcat",
        "kcat",
        "KIP-848 Share relay create-topic grow set-config config delete-records delete-topic "
        + NO_GROUP_ADMIN,
    ),
    python("confluent-kafka", "confluent-kafka-python", "confluent", interpreter=sys.executable),
    python("kafka-python", "kafka-python", "kafka_python", "KIP-848 Share"),
    python("aiokafka", "aiokafka", "aiokafka", "KIP-848 Share delete-group"),
    Row("kafkajs", "KafkaJS", ["node", f"{HERE}/node/client.js"], "snappy lz4 zstd KIP-848 Share"),
    go("franz-go", "franz-go"),
    go("sarama", "Sarama", "KIP-848 Share"),
    go("kafka-go", "kafka-go", "Transactions KIP-848 Share delete-records"),
]

# What differs between two warnings of one kind, and what stands for it.
PARTICULARS = [
    (r"\[(ShareConsumer|Consumer|Producer|AdminClient) [^]]*\] ", ""),
    (r"matrix\.[\w.-]+", "NAME"),
    (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<![\w-])(?=\S*\d)[\w-]{22}(?![\w-])", "ID"),
    (r"(localhost)?/?127\.0\.0\.1", "HOST"),
    (r"(?<![A-Za-z])[-+]?\d+", "N"),
]


class Client:
    """A running client program."""

    def __init__(self, row: Row, built: Path, bootstrap: str, log: Path) -> None:
        self.row = row
        self.log = log
        # The values that each member has read.
        self.received: defaultdict[str, list[str]] = defaultdict(list)
        # Each member and value, in the order of their arrival.
        self.arrivals: list[tuple[str, str]] = []
        self.answers: queue.Queue[list[str] | None] = queue.Queue()
        self.stuck_at: str | None = None
        self.one_command = threading.Lock()
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [word.replace("{built}", str(built)) for word in row.command] + [bootstrap],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,  # So that its own children can be ended with it.
            )
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            match line.split():
                case ["record", member, value]:
                    self.received[member].append(value)
                    self.arrivals.append((member, value))
                case ["ok" | "error", *_] as answer:
                    self.answers.put(answer)
        self.answers.put(None)

    def __call__(self, command: str, *args: object) -> list[str]:
        """Sends a command, and returns the words of its answer."""
        if self.stuck_at:
            raise Failure(f"the client did not answer {self.stuck_at} earlier")
        try:
            with self.one_command:
                print(command, *args, file=self.process.stdin, flush=True)
                answer = self.answers.get(timeout=TIMEOUT_S)
        except (queue.Empty, BrokenPipeError):
            answer = None
        if answer is None:
            self.stuck_at = command
            raise Failure(f"{command}: no answer")
        if answer[0] == "error":
            raise Failure(f"{command}: {' '.join(answer[1:])}")
        return answer[1:]

    def end(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def warnings(self) -> list[str]:
        """The kinds of warning and error that a Java client has logged."""
        kinds = set()
        for line in re.findall(r"^(?:WARN|ERROR) .*", self.log.read_text(), re.MULTILINE):
            for pattern, replacement in PARTICULARS:
                line = re.sub(pattern, replacement, line)
            kinds.add(line)
        return sorted(kinds) if self.row.command[0] == "java" else []
