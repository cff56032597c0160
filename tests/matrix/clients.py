"""The rows of the matrix, and the driver's end of the line protocol."""

import queue
import re
import subprocess
import sys
import threading
from collections import defaultdict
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

    def has(self, feature):
        return feature not in self.lacks.split()


def java(key, title, main, lacks=""):
    return Row(key, title, [*JAVA, "-cp", f"{{built}}/classes:{{built}}/{key}/*", main], lacks)


def python(key, title, program, lacks="", interpreter="{built}/python/bin/python"):
    return Row(key, title, [interpreter, f"{HERE}/python/with_{program}.py"], lacks)


def go(key, title, lacks=""):
    return Row(key, title, ["{built}/go-client", key], lacks)


NO_GROUP_ADMIN = "groups members committed delete-group"
ROWS = [
    java("java-4", "Java", "Apache"),
    # In 3.9, KIP-848 is a preview.
    java("java-3", "Java", "Apache"),
    java("java-2", "Java", "Apache", "KIP-848"),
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
        "KIP-848 relay create-topic grow set-config config delete-records delete-topic "
        + NO_GROUP_ADMIN,
    ),
    python("confluent-kafka", "confluent-kafka-python", "confluent", interpreter=sys.executable),
    python("kafka-python", "kafka-python", "kafka_python", "KIP-848"),
    python("aiokafka", "aiokafka", "aiokafka", "KIP-848 delete-group"),
    Row("kafkajs", "KafkaJS", ["node", f"{HERE}/node/client.js"], "snappy lz4 zstd KIP-848"),
    go("franz-go", "franz-go"),
    go("sarama", "Sarama", "KIP-848"),
    go("kafka-go", "kafka-go", "Transactions KIP-848 delete-records"),
]

# What differs between two warnings of one kind, and what stands for it.
PARTICULARS = [
    (r"\[(Consumer|Producer|AdminClient) [^]]*\] ", ""),
    (r"matrix\.[\w.-]+", "NAME"),
    (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<![\w-])(?=\S*\d)[\w-]{22}(?![\w-])", "ID"),
    (r"(localhost)?/?127\.0\.0\.1", "HOST"),
    (r"(?<![A-Za-z])[-+]?\d+", "N"),
]


class Client:
    """A running client program."""

    def __init__(self, row, built, bootstrap, log):
        self.row = row
        self.log = log
        self.received = defaultdict(list)  # Values, by the member that read them.
        self.answers = queue.Queue()
        self.stuck_at = None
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

    def listen(self):
        for line in self.process.stdout:
            match line.split():
                case ["record", member, value]:
                    self.received[member].append(value)
                case ["ok" | "error", *_] as answer:
                    self.answers.put(answer)
        self.answers.put(None)

    def __call__(self, command, *args):
        """Sends a command, and returns the words of its answer."""
        if self.stuck_at:
            raise Failure(f"the client did not answer {self.stuck_at} earlier")
        try:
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

    def warnings(self):
        """The kinds of warning and error that a Java client has logged."""
        kinds = set()
        for line in re.findall(r"^(?:WARN|ERROR) .*", self.log.read_text(), re.MULTILINE):
            for pattern, replacement in PARTICULARS:
                line = re.sub(pattern, replacement, line)
            kinds.add(line)
        return sorted(kinds) if self.row.command[0] == "java" else []
