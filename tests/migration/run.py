"""Imports from Apache Kafka with a kill half way, checks the result, and times MirrorMaker."""

import argparse
import os
import random
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from servers import KAFKA, TIMEOUT_SECONDS, clattering, kafka, mirror_maker, wait_until

PARTITIONS = {"payments": 4, "latest": 1, "trimmed": 1}
TRANSACTIONS = 20
VALUE_BYTES = 500
LATEST_WRITES = 6000
READ_BEFORE_THE_MOVE = 700

# A record's partition and offset, and a hash of its time, key, value and headers.
Record = tuple[int, int, int]


def check(holds: bool, claim: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


def output(*command: str, text: str = "") -> list[str]:
    done = subprocess.run(
        command, input=text, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout.splitlines()


def cli(address: str, arguments: str) -> list[str]:
    return [os.environ["CLATTERING_BIN"], *arguments.split(), "--bootstrap-server", address]


class Reader:
    def __init__(self, address: str, isolation: str = "read_uncommitted") -> None:
        self.consumer = Consumer(
            {
                "bootstrap.servers": address,
                "group.id": "reader",
                "isolation.level": isolation,
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "check.crcs": True,
                "fetch.wait.max.ms": 10,
                "fetch.queue.backoff.ms": 10,
                "log_level": 0,
            }
        )

    def watermarks(self, topic: str) -> list[tuple[int, int]]:
        partitions = [TopicPartition(topic, index) for index in range(PARTITIONS.get(topic, 1))]
        return [self.consumer.get_watermark_offsets(each, timeout=30) for each in partitions]

    def total(self, topic: str) -> int:
        """Returns the sum of the end offsets, which is 0 until the topic exists."""
        if topic not in self.consumer.list_topics(timeout=30).topics:
            return 0
        try:
            return sum(end for _, end in self.watermarks(topic))
        except KafkaException:
            return 0

    def records(self, topic: str) -> list[Record]:
        unfinished = set(range(PARTITIONS.get(topic, 1)))
        self.consumer.assign([TopicPartition(topic, index, -2) for index in unfinished])
        records: list[Record] = []

        def read() -> bool:
            while messages := self.consumer.consume(10_000, 0.1):
                for each in messages:
                    partition, offset, error = each.partition(), each.offset(), each.error()
                    assert partition is not None and offset is not None
                    if error is None:
                        content = (each.timestamp(), each.key(), each.value(), str(each.headers()))
                        records.append((partition, offset, hash(content)))
                    elif error.code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(partition)
                    else:
                        raise KafkaException(error)
            return not unfinished

        wait_until(f"the end of {topic}", read)
        self.consumer.unassign()
        return sorted(records)


def fill_small_topics(source: str) -> None:
    compacted = "--config cleanup.policy=compact --config min.cleanable.dirty.ratio=0.01"
    output(*cli(source, f"topics create latest {compacted} --config segment.bytes=1048576"))
    settings: dict[str, str | int] = {"bootstrap.servers": source, "batch.num.messages": 7}
    producer = Producer({**settings, "enable.idempotence": True})
    for number in range(2000):
        producer.produce("trimmed", f"{number}".encode(), headers=[("number", b"%d" % number)])
    producer.flush()
    output(*cli(source, "topics delete-records trimmed --before-offset 500 --execute"))

    producer = Producer({**settings, "transactional.id": "latest"})
    producer.init_transactions()
    for number in range(LATEST_WRITES):
        if number % 200 == 0:
            producer.begin_transaction()
        key = f"once-{number}" if number % 97 == 0 else f"key-{number % 50}"
        producer.produce("latest", None if number % 89 == 0 else bytes(1000), key.encode())
        if number % 1000 == 399:
            producer.flush()
            producer.abort_transaction()
        elif number % 200 == 199:
            producer.commit_transaction()


def fill_payments(source: str, count: int) -> None:
    output(*cli(source, f"topics create payments --partitions {PARTITIONS['payments']}"))
    producer = Producer({"bootstrap.servers": source, "transactional.id": "payments"})
    producer.init_transactions()
    for transaction in range(TRANSACTIONS):
        producer.begin_transaction()
        for number in range(count // TRANSACTIONS):
            partition = number % PARTITIONS["payments"]
            producer.produce("payments", random.randbytes(VALUE_BYTES), partition=partition)
        producer.flush()
        if transaction % 5 == 2:
            producer.abort_transaction()
        else:
            producer.commit_transaction()


def java_group_reads(address: str, count: int) -> list[int]:
    arguments = f"--bootstrap-server {address} --topic trimmed --group java --from-beginning"
    limits = f"--max-messages {count} --timeout-ms 60000"
    lines = output(KAFKA, "console-consumer", *arguments.split(), *limits.split())
    return [int(line) for line in lines if line.isdigit()]


def import_with_a_kill(source: str, destination: str, count: int) -> None:
    command, reader = cli(destination, f"import --from {source}"), Reader(destination)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        wait_until(
            "a third of the copy",
            lambda: reader.total("payments") > count // 3 or process.poll() is not None,
        )
        process.kill()
    copied = reader.total("payments")
    check(count // 3 < copied < count, f"the import was killed at {copied} of {count} records")
    print("\n".join(output(*command)))


def compare(source: str, destination: str) -> None:
    for isolation in ["read_uncommitted", "read_committed"]:
        theirs, ours = Reader(source, isolation), Reader(destination, isolation)
        for topic in PARTITIONS:
            expected = theirs.records(topic)
            check(
                bool(expected)
                and ours.records(topic) == expected
                and ours.watermarks(topic) == theirs.watermarks(topic),
                f"{topic} has the same {len(expected)} records and watermarks under {isolation}",
            )


def read_gaps_with_java(destination: str) -> None:
    expected = [offset for _, offset, _ in Reader(destination, "read_committed").records("latest")]
    arguments = f"--bootstrap-server {destination} --topic latest --partition 0 --offset earliest"
    arguments += f" --isolation-level read_committed --max-messages {len(expected)}"
    arguments += " --formatter-property print.offset=true --formatter-property print.value=false"
    lines = output(KAFKA, "console-consumer", *arguments.split(), "--timeout-ms", "60000")
    offsets = [int(line.split(":")[1]) for line in lines if line.startswith("Offset:")]
    check(offsets == expected, "a Java consumer steps over the gaps of the compacted topic")


def go_on(destination: str, read_before: list[int]) -> None:
    # Each producer has a new id, and would be taken for an imported one if it had the same.
    for number in range(2000, 2003):
        arguments = f"console-producer --bootstrap-server {destination} --topic trimmed"
        output(KAFKA, *arguments.split(), text=f"{number}\n")
    read = read_before + java_group_reads(destination, 1503 - len(read_before))
    check(
        read == list(range(500, 2003)),
        "a Java group goes on with no gap and no repeat, into the records of new Java producers",
    )


def race(source: str, work: Path, jars: Path, count: int) -> None:
    with clattering(work / "imported") as destination:
        started = time.monotonic()
        output(*cli(destination, f"import --from {source} --topic payments"))
        ours = time.monotonic() - started
    with clattering(work / "mirrored") as destination:
        reader, started = Reader(destination), time.monotonic()
        with mirror_maker(jars, work, source, destination, "payments") as process:

            def has_copied(least: int) -> bool:
                if process.poll() is not None:
                    raise SystemExit((work / "mirror-maker.log").read_text())
                time.sleep(0.1)
                return reader.total("payments") >= least

            wait_until("MirrorMaker's first record", lambda: has_copied(1))
            first = time.monotonic()
            wait_until("MirrorMaker's last record", lambda: has_copied(count))
            theirs, copying = time.monotonic() - started, time.monotonic() - first
    print(
        f"{count} records of {VALUE_BYTES} bytes: import {ours:.1f} s, MirrorMaker {theirs:.1f} s"
    )
    print(f"ratio {theirs / ours:.1f}, or {copying / ours:.1f} from MirrorMaker's first record on")
    check(theirs >= 2 * ours, "the import is at least twice as fast as MirrorMaker")


def move_out(apache: str, work: Path, jars: Path) -> None:
    with clattering(work / "left") as ours:
        output(*cli(ours, "produce leaving"), text="".join(f"{each}\n" for each in range(1000)))
        reader = Reader(apache)
        with mirror_maker(jars, work, ours, apache, "leaving"):
            wait_until("MirrorMaker's copy", lambda: reader.total("leaving") >= 1000)
        check(
            reader.records("leaving") == Reader(ours).records("leaving"),
            "MirrorMaker moves a topic from Clattering to Kafka",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mirror-maker", type=Path, required=True, help="the folder of its jars")
    parser.add_argument("--records", type=int, default=600_000, help="the large topic's size")
    args = parser.parse_args()
    count = args.records // TRANSACTIONS * TRANSACTIONS
    with TemporaryDirectory(prefix="clattering-import.") as directory:
        work = Path(directory)
        # A restart raises the source's leader epochs above the destination's.
        with kafka(work / "kafka") as source:
            output(*cli(source, "topics create trimmed"))
        with kafka(work / "kafka") as source:
            fill_small_topics(source)
            fill_payments(source, count)
            read_before = java_group_reads(source, READ_BEFORE_THE_MOVE)
            reader = Reader(source)
            wait_until("compaction", lambda: len(reader.records("latest")) < LATEST_WRITES // 4)
            with clattering(work / "killed") as destination:
                import_with_a_kill(source, destination, count)
                compare(source, destination)
                read_gaps_with_java(destination)
                go_on(destination, read_before)
            race(source, work, args.mirror_maker, count)
            move_out(source, work, args.mirror_maker)


if __name__ == "__main__":
    main()
