"""Registers schemas concurrently through every node, while nodes are killed with SIGKILL."""

import argparse
import itertools
import random
import re
import shutil
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from confluent_kafka.admin import AdminClient
from nodes import Node, Refusal, Registry, note, numbered_schema, running, start

CLIENTS = 8
SUBJECTS = 5
# This many registrations in a row have the same schema, so equal schemas race as different ones do.
REPEATS = 3
STALL_S = 60

LOST = "an acknowledged id is unknown"
CHANGED = "an acknowledged id has another schema"
SHARED = "one id has two schemas"
SPLIT = "one schema has two ids"
UNLISTED = "a subject lacks an acknowledged schema"
DIVERGED = "the nodes list different versions"
REFUSED = "a valid request got a client error"


class Registration(NamedTuple):
    subject: str
    id: int
    number: int


def number_in(text: str) -> int:
    (number,) = re.findall(r"Event(\d+)x", text)
    return int(number)


def keys_with_two_values(pairs: Iterable[tuple[int, int]]) -> dict[int, set[int]]:
    values = defaultdict(set)
    for key, value in pairs:
        values[key].add(value)
    return {key: found for key, found in values.items() if len(found) > 1}


class Run:
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.tickets = itertools.count()
        self.acknowledged: list[Registration] = []
        self.unanswered: list[int] = []
        self.violations: list[tuple[str, object]] = []
        Registry(nodes[0].url).call("PUT", "/config", {"compatibility": "NONE"})

    @contextmanager
    def clients(self) -> Iterator[None]:
        done = threading.Event()
        with ThreadPoolExecutor(CLIENTS) as pool:
            futures = [pool.submit(self.register_until, done) for _ in range(CLIENTS)]
            try:
                yield
            finally:
                done.set()
            for future in futures:
                future.result()

    def register_until(self, done: threading.Event) -> None:
        registries = [Registry(node.url) for node in self.nodes]
        while not done.is_set():
            number = next(self.tickets) // REPEATS
            subject = f"events-{random.randrange(SUBJECTS)}"
            try:
                schema_id = random.choice(registries).register(subject, numbered_schema(number))
                registration = Registration(subject, schema_id, number)
                self.acknowledged.append(registration)
                # A consumer may ask any node for the id at once.
                self.check_id(random.choice(registries), registration)
            except (OSError, Refusal) as error:
                if isinstance(error, Refusal) and error.status < 500:
                    self.violations.append((REFUSED, error))
                self.unanswered.append(number)
                done.wait(0.02)

    def wait_for_registrations(self) -> None:
        goal = len(self.acknowledged) + random.randint(3 * CLIENTS, 12 * CLIENTS)
        deadline = time.monotonic() + STALL_S
        while len(self.acknowledged) < goal:
            if time.monotonic() > deadline:
                raise SystemExit(f"the registrations stalled for {STALL_S} s")
            time.sleep(0.005)

    def leader(self) -> Node:
        admin = AdminClient({"bootstrap.servers": self.nodes[0].bootstrap, "log_level": 0})
        deadline = time.monotonic() + STALL_S
        while time.monotonic() < deadline:
            partitions = admin.list_topics("_schemas", STALL_S).topics["_schemas"].partitions
            if partitions and partitions[0].leader > 0:
                return self.nodes[int(partitions[0].leader) - 1]
            time.sleep(0.05)
        raise SystemExit("_schemas has no leader")

    def check_id(self, registry: Registry, registration: Registration) -> None:
        try:
            text = registry.get(f"/schemas/ids/{registration.id}")["schema"]
        except Refusal as refusal:
            if refusal.status != 404:
                raise
            self.violations.append((LOST, registration))
            return
        if number_in(text) != registration.number:
            self.violations.append((CHANGED, registration))

    def check_all(self) -> None:
        """The listings also hold the registrations whose replies were lost in a kill."""
        acknowledged = set(self.acknowledged)
        known = set(acknowledged)
        listings = []
        for node in self.nodes:
            registry = Registry(node.url)
            for registration in acknowledged:
                self.check_id(registry, registration)
            listing = {
                (version["subject"], version["version"]): Registration(
                    version["subject"], version["id"], number_in(version["schema"])
                )
                for subject in range(SUBJECTS)
                for version in self.versions(registry, f"events-{subject}")
            }
            self.violations += [(UNLISTED, each) for each in acknowledged - set(listing.values())]
            known.update(listing.values())
            listings.append(listing)
        if any(listing != listings[0] for listing in listings):
            self.violations.append((DIVERGED, [len(listing) for listing in listings]))
        shared = keys_with_two_values((each.id, each.number) for each in known)
        split = keys_with_two_values((each.number, each.id) for each in known)
        self.violations += [(SHARED, each) for each in shared.items()]
        self.violations += [(SPLIT, each) for each in split.items()]

    @staticmethod
    def versions(registry: Registry, subject: str) -> Iterator[dict[str, Any]]:
        for version in registry.get(f"/subjects/{subject}/versions"):
            yield registry.get(f"/subjects/{subject}/versions/{version}")

    def report(self, title: str) -> None:
        ids = len({each.id for each in self.acknowledged})
        print(
            f"{title}: {len(self.acknowledged)} acknowledged registrations, {ids} ids, "
            f"{len(self.unanswered)} failed requests, {len(self.violations)} violations"
        )
        examples = dict(self.violations)
        for kind, count in Counter(kind for kind, _ in self.violations).items():
            print(f"  {count} times {kind}, such as {examples[kind]}")


def survives(count: int, kills: int) -> bool:
    """In a cluster, the victims are in turn the leader of `_schemas`, any node, and all nodes."""
    with running(count) as nodes:
        run = Run(nodes)
        with run.clients():
            for kill in range(kills):
                run.wait_for_registrations()
                victims = [[run.leader()], [random.choice(nodes)], nodes][kill % 3]
                note(f"killing {', '.join(victim.data.name for victim in victims)}")
                for victim in victims:
                    victim.kill()
                if len(victims) < count:
                    run.wait_for_registrations()
                start(victims)
            run.wait_for_registrations()
        run.check_all()
        run.report(f"{count} node(s), {kills} kills")
        return not run.violations


def finds_planted_loss() -> bool:
    """Puts an older copy of the data in place, as a broker that loses writes would leave it."""
    with running(1) as nodes:
        (node,) = nodes
        run = Run(nodes)
        backup = node.data.with_name("backup")
        with run.clients():
            run.wait_for_registrations()
            node.kill()
            shutil.copytree(node.data, backup)
            start(nodes)
            run.wait_for_registrations()
            node.kill()
        shutil.rmtree(node.data)
        backup.rename(node.data)
        start(nodes)
        run.check_all()
        with run.clients():
            run.wait_for_registrations()
        run.check_all()
        run.report("A planted loss, which must cause violations")
        return {LOST, CHANGED, SHARED, UNLISTED} <= {kind for kind, _ in run.violations}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/registry-kills", description=__doc__)
    parser.add_argument("--kills", type=int, default=30, help="for each size (default: 30)")
    kills = parser.parse_args().kills
    results = [finds_planted_loss(), survives(1, kills), survives(3, kills)]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
