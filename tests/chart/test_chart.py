"""Checks what the Helm chart renders. `scripts/chart` runs these tests."""

import json
import socket
import struct
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
import yaml
from pods import ZONES, Manifest, Pod, address, find, wait_until

CHART = Path(__file__).parents[2] / "charts/clattering"

EVERY_OPTION: dict[str, Any] = {
    "replicaCount": 12,
    "image": {"repository": "registry.example/clattering", "tag": "1"},
    "imagePullSecrets": [{"name": "registry"}],
    "existingSecret": "mine",
    "rack": {"name": "1"},
    "httpAllowedHosts": ["kafka.example"],
    "persistence": {"storageClass": "fast"},
    "antiAffinity": "preferred",
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"key": "kafka", "operator": "Exists"}],
    "priorityClassName": "high",
    "podAnnotations": {"a": "b"},
    "podLabels": {"c": "d"},
    "extraEnv": [{"name": "CLATTERING_USER_FILE", "value": "/users/list"}],
    "extraVolumes": [{"name": "users", "secret": {"secretName": "users"}}],
    "extraVolumeMounts": [{"name": "users", "mountPath": "/users"}],
}


def template(values: dict[str, Any]) -> subprocess.CompletedProcess[str]:
    command = ["helm", "template", "shop", str(CHART), "--namespace", "prod", "--values", "-"]
    return subprocess.run(
        command, input=json.dumps(values), capture_output=True, text=True, check=False
    )


def render(values: dict[str, Any]) -> list[Manifest]:
    rendered = template(values)
    assert rendered.returncode == 0, rendered.stderr
    return list(yaml.safe_load_all(rendered.stdout))


def test_the_manifests_fit_the_schemas_of_kubernetes(tmp_path: Path) -> None:
    path = tmp_path / "manifests.yaml"
    path.write_text(yaml.safe_dump_all(render({}) + render(EVERY_OPTION)))
    subprocess.run(["kubernetes-validate", "--strict", str(path)], check=True)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicaCount": 2}, "replicaCount"),
        ({"replicas": 5}, "replicas"),
        ({"settings": {"cluster.secret": "in a ConfigMap"}}, "cluster.secret"),
    ],
)
def test_wrong_values_are_refused(values: dict[str, Any], named: str) -> None:
    rendered = template(values)
    assert rendered.returncode != 0
    assert named in rendered.stderr


def test_new_settings_restart_the_pods_and_new_nodes_do_not() -> None:
    def pod_template(values: dict[str, Any]) -> object:
        return find(render(values), "StatefulSet")["spec"]["template"]

    assert pod_template({"replicaCount": 6}) == pod_template({})
    assert pod_template({"settings": {"num.partitions": 6}}) != pod_template({})


def test_an_existing_secret_replaces_the_generated_one() -> None:
    manifests = render({"existingSecret": "mine"})
    assert "Secret" not in [it["kind"] for it in manifests]
    [container] = find(manifests, "StatefulSet")["spec"]["template"]["spec"]["containers"]
    sources = [it.get("valueFrom", {}).get("secretKeyRef") for it in container["env"]]
    assert {it["name"] for it in sources if it} == {"mine"}


def test_settings_are_written_as_a_properties_file() -> None:
    settings = {"a": 107374182400, "b": False, "c": 0.5, "d": "x\\y\nz", "listeners": "SSL://:1"}
    text = find(render({"settings": settings}), "ConfigMap")["data"]["server.properties"]
    expected = {"a=107374182400", "b=false", "c=0.5", r"d=x\\y\nz", "listeners=SSL://:1"}
    assert expected <= set(text.splitlines())


def free_ports() -> dict[str, int]:
    with ExitStack() as sockets:
        return {
            name: sockets.enter_context(socket.create_server((address(0), 0))).getsockname()[1]
            for name in ["kafka", "peers", "http", "schemaRegistry"]
        }


def string(text: str) -> bytes:
    return len(text).to_bytes(2) + text.encode()


def metadata(port: int) -> bytes:
    """Returns the first pod's reply to Metadata v1, which has each broker's address and rack."""
    request = struct.pack(">hhihi", 3, 1, 0, -1, 0)
    with socket.create_connection((address(0), port), timeout=60) as connection:
        connection.sendall(len(request).to_bytes(4) + request)
        with connection.makefile("rb") as reply:
            return reply.read(int.from_bytes(reply.read(4)))


def test_the_pods_form_a_cluster_and_a_further_pod_joins_it(tmp_path: Path) -> None:
    ports = free_ports()
    manifests = render({"ports": ports})
    pods: list[Pod] = []
    with ExitStack() as running:

        def start(manifests: list[Manifest]) -> None:
            pods.append(Pod(manifests, len(pods), tmp_path))
            running.callback(pods[-1].kill)

        start(manifests)
        wait_until(lambda: pods[0].passes("startupProbe"))
        assert pods[0].passes("livenessProbe")
        assert not pods[0].passes("readinessProbe")
        start(manifests)
        start(manifests)
        wait_until(lambda: all(pod.passes("readinessProbe") for pod in pods))

        # In a real upgrade, the chart looks the installed secret up.
        grown = render({"ports": ports, "replicaCount": 4})
        find(grown, "Secret")["data"] = find(manifests, "Secret")["data"]
        start(grown)
        wait_until(lambda: pods[3].passes("readinessProbe"))

        def nodes() -> Any:
            return json.loads(pods[0].get("http", "/api/nodes", "shop-clattering.prod.svc"))[
                "nodes"
            ]

        wait_until(lambda: [node["live"] for node in nodes()] == [True] * 4)
        domain, brokers = "shop-clattering-nodes.prod.svc.cluster.local", metadata(ports["kafka"])
        for index in range(4):
            host, rack = string(f"shop-clattering-{index}.{domain}"), string(ZONES[index % 3])
            assert index.to_bytes(4) + host + ports["kafka"].to_bytes(4) + rack in brokers
        assert f"shop-clattering-3.{domain}" in pods[1].run("cluster", "nodes")
        assert json.loads(pods[3].get("schema-registry", "/schemas/types"))
