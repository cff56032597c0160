"""Starts a broker and calls its routes without a package, as a test in any language can.

In Python, the wheel in packages/python does this for you.
"""

import json
import os
import subprocess
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from subprocess import PIPE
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
    command = [os.environ.get("CLATTERING_BIN", "clattering"), "fixture", "--topic", "orders:1"]
    # The broker exits when its standard input closes, at the end of this block or of this process.
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:
        assert process.stdout
        ready = dict(pair.split("=") for pair in process.stdout.readline().split()[1:])
        yield Broker(ready["bootstrap"], ready["http"])
