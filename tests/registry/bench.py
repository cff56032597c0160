"""Measures the schema registry's start and its look-ups by id. docs/performance.md has the method."""

import argparse
import os
import random
import resource
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit

from nodes import Node, Refusal, Registry, free_addresses, note, numbered_schema, running, start

STARTS = 11
ROUNDS = 3
ROUND_S = 2
CONNECTIONS = 16
# Above this share of a core, wrk may be what limits the rate.
SATURATED = 0.9

Samples = dict[str, list[float]]


def fill(url: str, count: int) -> list[int]:
    """Registers each schema under a subject of its own, and returns the ids in order."""
    registry = Registry(url)
    began = time.monotonic()
    ids = [
        registry.register(f"events-{each}-value", numbered_schema(each)) for each in range(count)
    ]
    note(f"registered {count} schemas at {url} in {time.monotonic() - began:.1f} s")
    return ids


def check(registry: Registry, ids: list[int], number: int) -> None:
    if f"Event{number}x" not in registry.get(f"/schemas/ids/{ids[number]}")["schema"]:
        raise SystemExit(f"the id {ids[number]} has the wrong schema")


def measure_start(node: Node, ids: list[int], samples: Samples) -> None:
    node.stop()
    began = time.perf_counter()
    start([node])
    samples["Start to the ready line, ms"].append((time.perf_counter() - began) * 1000)
    try:
        if ids:
            check(Registry(node.url), ids, len(ids) - 1)
        else:
            Registry(node.url).get("/schemas/ids/1")
    except Refusal as refusal:
        if ids or refusal.status != 404:
            raise
    samples["Start to the first look-up's reply, ms"].append((time.perf_counter() - began) * 1000)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_lookups(url: str, pid: int, ids: list[int], seconds: int, samples: Samples) -> None:
    script = Path(__file__).with_name("lookups.lua")
    prefix = urlsplit(url).path.rstrip("/")
    with NamedTemporaryFile("w") as paths:
        paths.writelines(f"{prefix}/schemas/ids/{id}\n" for id in random.sample(ids, len(ids)))
        paths.flush()
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=10s"]
        server_before, wrk_before = cpu_seconds(pid), children_cpu_seconds()
        output = subprocess.check_output([*command, "-s", str(script), url, "--", paths.name])
        server, wrk = cpu_seconds(pid) - server_before, children_cpu_seconds() - wrk_before
    requests, duration_us, median_us, failed = map(float, output.splitlines()[-1].split())
    if failed or not requests:
        raise SystemExit(f"look-ups failed at {url}:\n{output.decode()}")
    samples["Look-ups by id, per second"].append(requests / duration_us * 1e6)
    samples["Median latency, ms"].append(median_us / 1000)
    samples["The registry's CPU per look-up, µs"].append(server / requests * 1e6)
    samples["CPU of wrk, % of a core"].append(wrk / duration_us * 1e8)
    if wrk / duration_us * 1e6 > SATURATED:
        note(f"wrk filled a core, so the rate of {url} is only a lower bound")


def figure(values: list[float]) -> str:
    digits = 0 if min(values) >= 100 else 1 if min(values) >= 10 else 2
    low, median, high = min(values), statistics.median(values), max(values)
    return f"{median:,.{digits}f} ({low:,.{digits}f}–{high:,.{digits}f})"


def print_table(columns: dict[str, Samples], difference: bool) -> None:
    ours, other = columns.values()
    print(f"\n| Measure | {' | '.join(columns)} | {'Difference' if difference else 'Ratio'} |")
    print("|---|---|---|---|")
    for measure in ours:
        left, right = statistics.median(ours[measure]), statistics.median(other[measure])
        comparison = f"{left - right:+.1f}" if difference else f"{left / right:.3g}"
        print(f"| {measure} | {figure(ours[measure])} | {figure(other[measure])} | {comparison} |")


@contextmanager
def apicurio(jar: str) -> Iterator[tuple[str, int]]:
    """Yields the URL of its version of Confluent's API, and its process id."""
    (address,) = free_addresses(1)
    host, port = address.split(":")
    settings = [f"-Dquarkus.http.host={host}", f"-Dquarkus.http.port={port}"]
    command = ["java", *settings, "-DLOG_LEVEL=WARN", "-DREGISTRY_LOG_LEVEL=WARN", "-jar", jar]
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        try:
            url = f"http://{address}/apis/ccompat/v6"
            deadline = time.monotonic() + 300
            while not answers(url):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit("Apicurio did not start")
                time.sleep(0.2)
            yield url, process.pid
        finally:
            process.kill()


def answers(url: str) -> bool:
    try:
        Registry(url).get("/subjects")
    except (OSError, Refusal):
        return False
    return True


def compare_starts(full: Node, ids: list[int]) -> None:
    with_schemas: Samples = defaultdict(list)
    without: Samples = defaultdict(list)
    with running(1) as (empty,):
        for _ in range(STARTS):
            measure_start(full, ids, with_schemas)
            measure_start(empty, [], without)
    print_table({f"{len(ids):,} schemas": with_schemas, "No schemas": without}, difference=True)


def compare_lookups(node: Node, ids: list[int], options: argparse.Namespace) -> None:
    assert node.process
    with apicurio(options.jar) as (url, pid):
        registries = {
            "Clattering": (node.url, node.process.pid, ids),
            "Apicurio": (url, pid, fill(url, options.apicurio_schemas)),
        }
        for url, _, held in registries.values():
            for number in random.sample(range(len(held)), min(len(held), 100)):
                check(Registry(url), held, number)
        measure_lookups(*registries["Clattering"], 1, defaultdict(list))
        measure_lookups(*registries["Apicurio"], options.warm_up, defaultdict(list))
        columns: dict[str, Samples] = {name: defaultdict(list) for name in registries}
        for _ in range(ROUNDS):
            for name, registry in registries.items():
                measure_lookups(*registry, ROUND_S, columns[name])
    print_table(columns, difference=False)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/bench-registry",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("jar", help=argparse.SUPPRESS)
    parser.add_argument("--schemas", type=int, default=10_000, help="how many Clattering holds")
    parser.add_argument("--apicurio-schemas", type=int, default=500, help="how many it holds")
    parser.add_argument("--warm-up", type=int, default=30, help="seconds of load for its JIT")
    options = parser.parse_args()
    with running(1) as (node,):
        ids = fill(node.url, options.schemas)
        compare_starts(node, ids)
        compare_lookups(node, ids, options)


if __name__ == "__main__":
    main()
