"""A fixture that gives each test a broker of its own."""

import json
import os
import subprocess
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pytest


@dataclass
class Broker:
    bootstrap: str
    http: str

    def call(self, method: str, path: str, **body: Any) -> Any:
        url = f"http://{self.http}{path}"
        request = urllib.request.Request(url, json.dumps(body).encode(), method=method)
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request) as reply:
            return json.load(reply)


@pytest.fixture
def broker() -> Iterator[Broker]:
    command = [os.environ.get("CLATTERING_BIN", "clattering"), "--ephemeral", "--faults"]
    command += ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--topic", "orders:1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            ready = dict(pair.split("=") for pair in process.stdout.readline().split()[1:])
            yield Broker(ready["bootstrap"], ready["http"])
        finally:
            process.terminate()
