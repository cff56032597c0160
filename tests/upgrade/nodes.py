"""Runs the nodes of a cluster on loopback, each with a binary of its own choice."""

import json
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

TIMEOUT_S = 120


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)


def free_addresses(count: int) -> list[str]:
    """Takes ports below those that the system hands out, so they stay free while a node is down."""
    found: list[str] = []
    for port in range(19000, 20000):
        with ExitStack() as stack:
            try:
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            except OSError:
                continue
        found.append(f"127.0.0.1:{port}")
        if len(found) == count:
            return found
    raise OSError("too few ports are free")


class Node:
    def __init__(self, node_id: int, addresses: list[str], root: Path) -> None:
        self.id = node_id
        self.kafka, self.peer, self.http = addresses
        self.data, self.log = root / str(node_id), root / f"{node_id}.log"
        self.process: subprocess.Popen[bytes] | None = None

    def spawn(self, binary: str, peers: list["Node"]) -> None:
        flags = {
            "--node-id": str(self.id),
            "--peers": ",".join(f"{it.id}@{it.peer}" for it in peers),
            "--listen": self.kafka,
            "--http": self.http,
            "--data-dir": str(self.data),
            "--topic": "plain:6,payments:3",
            "--set": f"cluster.secret=for the upgrade;broker.rack=rack-{self.id}",
        }
        with self.log.open("ab") as log:
            command = [binary, *(word for pair in flags.items() for word in pair)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def stop(self) -> None:
        assert self.process
        self.process.terminate()
        assert self.process.wait(TIMEOUT_S) == 0, f"node {self.id} did not stop cleanly"

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def call(self, path: str, body: bytes | None = None) -> tuple[int, str]:
        """Returns the status and the body of an HTTP reply. The status is 0 if there is none."""
        assert self.process and self.process.poll() is None, f"node {self.id} has exited"
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://{self.http}{path}", body, headers)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(request, timeout=TIMEOUT_S) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as reply:
            return reply.code, reply.read().decode()
        except OSError:
            return 0, ""

    def is_ready(self) -> bool:
        return self.call("/ready")[0] == 200

    def leads(self) -> bool:
        status, body = self.call("/api/topics/plain")
        partitions: list[dict[str, Any]] = json.loads(body)["partitions"] if status == 200 else []
        return any(it["leader"] == self.id for it in partitions)
