"""Has each client write every format, and read what all clients wrote. See README.md."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from nodes import Node, Registry, note, running

HERE = Path(__file__).resolve().parent
CASES = ["avro", "avro-references", "json", "json-references", "protobuf-references"]
TIMEOUT_S = 180


def commands(built: Path) -> dict[str, list[str]]:
    python = [str(built / "python/bin/python"), str(built / "python-client/client.py")]
    classes = f"{built}/classes:{built}/jars/*"
    return {
        "confluent-python": python,
        "confluent-go": [str(built / "go-client"), "confluent"],
        "confluent-javascript": ["node", str(built / "node/client.js")],
        "franz-go": [str(built / "go-client"), "franz"],
        "java": ["java", "-XX:TieredStopAtLevel=1", "-cp", classes, "Client"],
    }


def cases(client: str) -> list[str]:
    return [case for case in CASES if client != "java" or case.startswith("avro")]


def order(writer: str, case: str) -> dict[str, Any]:
    """The record that `writer` writes. For Protobuf it is in that format's JSON mapping."""
    record = {"id": f"{writer} {case}", "quantity": 3, "customer": {"name": "Zoë", "city": "東京"}}
    if case.startswith("protobuf"):
        record |= {
            "placedAt": "2024-05-06T07:08:09Z",
            "lines": {"first": {"article": "boot", "sizes": [41, 42]}},
            "note": "",
            "voucher": {"code": "SPRING"},
            "state": "STATE_PAID",
        }
    return record


def ask(command: list[str], node: Node, requests: list[dict[str, Any]]) -> list[Any]:
    """Each call starts a new process, so a reader has none of a writer's schemas in its cache."""
    process = subprocess.run(
        [*command, node.bootstrap, node.url],
        cwd=HERE / "schemas",
        input="".join(json.dumps(request) + "\n" for request in requests),
        capture_output=True,
        encoding="utf-8",
        timeout=TIMEOUT_S,
        check=False,
    )
    replies = [json.loads(line) for line in process.stdout.splitlines()]
    if process.returncode != 0 or len(replies) != len(requests):
        raise SystemExit(f"{command} failed:\n{process.stderr}")
    return replies


def stored_id(node: Node, topic: str) -> int:
    consumer = Consumer({"bootstrap.servers": node.bootstrap, "group.id": "ids"})
    consumer.assign([TopicPartition(topic, 0, 0)])
    message = consumer.poll(TIMEOUT_S)
    value = message.value() if message else None
    consumer.close()
    if not value or value[0] != 0:
        raise SystemExit(f"{topic} has no record in Confluent's framing")
    return int.from_bytes(value[1:5], "big")


def run(clients: dict[str, list[str]], nodes: list[Node]) -> list[tuple[str, object, object]]:
    """Returns each check as its title, what happened, and what should have happened."""
    checks: list[tuple[str, object, object]] = []
    topics = [NewTopic(f"{writer}-{case}", 1) for writer in clients for case in cases(writer)]
    admin = AdminClient({"bootstrap.servers": nodes[0].bootstrap})
    for future in admin.create_topics(topics).values():
        future.result()

    written = []
    for index, (writer, command) in enumerate(clients.items()):
        note(f"{writer} writes")
        requests = [
            {"case": case, "topic": f"{writer}-{case}", "write": order(writer, case)}
            for case in cases(writer)
        ]
        for case, reply in zip(cases(writer), ask(command, nodes[index % len(nodes)], requests)):
            checks.append((f"{writer} writes {case}", reply, {}))
            if reply == {}:
                written.append((writer, case))

    for index, (reader, command) in enumerate(clients.items(), 1):
        note(f"{reader} reads")
        readable = [(writer, case) for writer, case in written if case in cases(reader)]
        requests = [{"case": case, "topic": f"{writer}-{case}"} for writer, case in readable]
        replies = ask(command, nodes[index % len(nodes)], requests)
        for (writer, case), reply in zip(readable, replies):
            checks.append((f"{reader} reads {case} from {writer}", reply, order(writer, case)))

    registry = Registry(nodes[0].url)
    for case in CASES:
        if case.endswith("references"):
            writers = [writer for writer in clients if (writer, case) in written]
            ids = {writer: stored_id(nodes[0], f"{writer}-{case}") for writer in writers}
            schemas = [registry.get(f"/schemas/ids/{each}") for each in set(ids.values())]
            counts = [len(schema.get("references", [])) for schema in schemas]
            if len(schemas) > 1:
                note(json.dumps(schemas, indent=2))
            checks.append((f"{case} has one id, with one reference ({ids})", counts, [1]))
    return checks


def main() -> None:
    built, count = Path(sys.argv[1]), int(sys.argv[2])
    with running(count) as nodes:
        checks = run(commands(built), nodes)
    failures = [check for check in checks if check[1] != check[2]]
    for title, actual, expected in failures:
        print(f"FAILED {title}: {actual}, not {expected}")
    print(f"{len(checks) - len(failures)} passed, {len(failures)} failed")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
