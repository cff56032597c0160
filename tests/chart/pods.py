"""Runs a rendered StatefulSet's pods as local processes, in place of a kubelet.

Each pod gets a loopback address of its own, which replaces its host name and `0.0.0.0`.
Each volume becomes a directory.
"""

import base64
import os
import re
import subprocess
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

Manifest = dict[str, Any]

ZONES = ["zone-a", "zone-b", "zone-c"]


def find(manifests: list[Manifest], kind: str) -> Manifest:
    [found] = [it for it in manifests if it["kind"] == kind]
    return found


def address(index: int) -> str:
    return f"127.0.1.{index + 1}"


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.05)


class Pod:
    def __init__(self, manifests: list[Manifest], index: int, root: Path) -> None:
        stateful_set = find(manifests, "StatefulSet")
        metadata, spec = stateful_set["metadata"], stateful_set["spec"]
        self.manifests, self.index = manifests, index
        self.name = f"{metadata['name']}-{index}"
        self.hosts = re.compile(
            rf"{metadata['name']}-(\d+)\.{spec['serviceName']}\.{metadata['namespace']}"
            r"\.svc\.cluster\.local"
        )
        self.root = root / self.name
        [self.container] = spec["template"]["spec"]["containers"]
        self.mount(spec["template"]["spec"]["volumes"])
        variables = {it["name"]: self.value(it) for it in self.container["env"]}
        self.environment = {
            name: self.localize(value) for name, value in variables.items() if value is not None
        }
        command = [os.environ["CLATTERING_BIN"], *self.container["args"]]
        self.process = subprocess.Popen(command, env=self.environment)

    def mount(self, volumes: list[Manifest]) -> None:
        config_map = find(self.manifests, "ConfigMap")
        sources = {it["name"]: it.get("configMap") for it in volumes}
        for mount in self.container["volumeMounts"]:
            directory = self.root / mount["mountPath"].lstrip("/")
            directory.mkdir(parents=True, exist_ok=True)
            if sources.get(mount["name"]) == {"name": config_map["metadata"]["name"]}:
                for name, text in config_map["data"].items():
                    (directory / name).write_text(self.localize(text))

    def value(self, variable: Manifest) -> str | None:
        if "value" in variable:
            return str(variable["value"])
        [(source, reference)] = variable["valueFrom"].items()
        if source == "fieldRef":
            return {
                "metadata.name": self.name,
                "metadata.labels['apps.kubernetes.io/pod-index']": str(self.index),
                "metadata.labels['topology.kubernetes.io/zone']": ZONES[self.index % len(ZONES)],
            }[reference["fieldPath"]]
        holder = find(self.manifests, "Secret" if source == "secretKeyRef" else "ConfigMap")
        assert holder["metadata"]["name"] == reference["name"]
        if reference.get("optional") and reference["key"] not in holder["data"]:
            return None
        text: str = holder["data"][reference["key"]]
        return base64.b64decode(text).decode() if source == "secretKeyRef" else text

    def localize(self, text: str) -> str:
        if text.startswith("/"):
            return f"{self.root}{text}"
        own = address(self.index)
        text = self.hosts.sub(lambda host: address(int(host[1])), text)
        return text.replace("0.0.0.0:", f"{own}:").replace("://:", f"://{own}:")

    def get(self, port_name: str, path: str, host: str | None = None) -> bytes:
        [port] = [it["containerPort"] for it in self.container["ports"] if it["name"] == port_name]
        request = urllib.request.Request(
            f"http://{address(self.index)}:{port}{path}", headers={"Host": host} if host else {}
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=10) as response:
            return bytes(response.read())

    def passes(self, probe: str) -> bool:
        assert self.process.poll() is None, f"{self.name} has exited"
        target = self.container[probe]["httpGet"]
        try:
            self.get(target["port"], target["path"])
        except OSError:
            return False
        return True

    def run(self, *arguments: str) -> str:
        """Runs a command of the binary, as `kubectl exec` would."""
        command = [os.environ["CLATTERING_BIN"], *arguments]
        return subprocess.check_output(command, env=self.environment, text=True, timeout=60)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
