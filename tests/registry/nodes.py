"""The brokers under test, and a plain HTTP client for their registry."""

import http.client
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

CONTENT_TYPE = "application/vnd.schemaregistry.v1+json"


class Refusal(Exception):
    """The registry answered with an error."""

    def __init__(self, request: str, status: int, body: bytes) -> None:
        super().__init__(f"{request}: {status} {body.decode(errors='replace')}")
        self.status = status


class Registry:
    """One connection, which opens again after a failure."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.prefix = parts.path.rstrip("/")
        self.connection = http.client.HTTPConnection(parts.netloc, timeout=30)

    def call(self, method: str, path: str, body: object = None) -> Any:
        content = None if body is None else json.dumps(body).encode()
        try:
            self.connection.request(
                method, self.prefix + path, content, {"Content-Type": CONTENT_TYPE}
            )
            reply = self.connection.getresponse()
            answer = reply.read()
        except http.client.HTTPException as error:
            self.connection.close()
            raise ConnectionError(error) from error
        except OSError:
            self.connection.close()
            raise
        if reply.status != 200:
            raise Refusal(f"{method} {path}", reply.status, answer)
        return json.loads(answer)

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def register(self, subject: str, schema: dict[str, str]) -> int:
        return int(self.call("POST", f"/subjects/{subject}/versions", schema)["id"])


def numbered_schema(number: int) -> dict[str, str]:
    """A registration's body. The formats take turns, and the text contains `Event{number}x`."""
    name = f"Event{number}x"
    fields = [f"field_{index}" for index in range(10)]
    if number % 3 == 0:
        record = [{"name": field, "type": "string"} for field in fields]
        return {"schema": json.dumps({"type": "record", "name": name, "fields": record})}
    if number % 3 == 1:
        properties = {field: {"type": "string"} for field in fields}
        text = json.dumps({"title": name, "type": "object", "properties": properties})
        return {"schemaType": "JSON", "schema": text}
    lines = "".join(f"  string {field} = {tag};\n" for tag, field in enumerate(fields, 1))
    text = f'syntax = "proto3";\n\nmessage {name} {{\n{lines}}}\n'
    return {"schemaType": "PROTOBUF", "schema": text}


def free_addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


class Node:
    """A broker that keeps its addresses and its data from one start to the next."""

    def __init__(self, data: Path, bootstrap: str, http: str, flags: list[str]) -> None:
        self.data = data
        self.log = data.with_suffix(".log")
        self.bootstrap = bootstrap
        self.url = f"http://{http}"
        self.command = [os.environ["CLATTERING_BIN"], "serve", "--data-dir", str(data)]
        self.command += ["--listen", bootstrap, "--http", http, *flags]
        self.process: subprocess.Popen[bytes] | None = None

    def spawn(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, stderr=log)

    def wait_until_ready(self) -> None:
        assert self.process and self.process.stdout
        if not self.process.stdout.readline().startswith(b"ready"):
            raise SystemExit(f"the broker did not start:\n{self.log.read_text()}")

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.communicate()
            self.process = None

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None


def start(nodes: list[Node]) -> None:
    """A node of a cluster is ready only once a majority runs, so all are spawned first."""
    for node in nodes:
        node.spawn()
    for node in nodes:
        node.wait_until_ready()


@contextmanager
def running(count: int) -> Iterator[list[Node]]:
    """One broker, or a cluster whose node ids count from 1."""
    addresses = free_addresses(3 * count)
    peers = ",".join(f"{index + 1}@{addresses[3 * index + 2]}" for index in range(count))
    with TemporaryDirectory(prefix="clattering-registry.") as directory, ExitStack() as stack:
        nodes = []
        for index in range(count):
            flags = ["--node-id", str(index + 1), "--peers", peers] if count > 1 else []
            data = Path(directory, f"node-{index + 1}")
            nodes.append(Node(data, addresses[3 * index], addresses[3 * index + 1], flags))
            stack.callback(nodes[-1].kill)
        start(nodes)
        yield nodes


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
