"""Runs every client against one broker, and compares the cells with Apache Kafka's."""

import argparse
import json
import os
import re
import shutil
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import scenarios
from broker import CODECS, Broker
from clients import HERE, ROWS, Client
from confluent_kafka import KafkaException
from preparation import prepare_run
from waiting import Failure, note, together

RECORDED = HERE / "kafka.json"
# A restart must find the same three ports.
CLUSTER_PORT = 19192
# Kafka's results are of one node. In a cluster, leaders also move during the restart.
# A member that closes just as its coordinator moves cannot send its last heartbeat.
MOVED = re.compile(
    "NOT_LEADER_OR_FOLLOWER|NotLeaderOrFollower|not the correct coordinator"
    "|Heartbeat to leave group cannot be sent"
)
COLUMNS = [*CODECS[1:], "Group", "Commit", "Restart", "Admin", "Transactions", "KIP-848", "Share"]


class Run:
    """One row: a client's cells, in two halves with the broker's restart between them."""

    def __init__(self, client, broker, columns):
        self.client = client
        self.columns = [column for column in columns if client.row.has(column)]
        self.broker = broker
        self.classic = scenarios.Group(client, broker, "classic")
        self.consumer = scenarios.Group(client, broker, "consumer")
        self.workers = scenarios.ShareGroup(client, broker)
        self.version = "?"
        self.cells = {}

    def cell(self, column, scenario, *args, after=None):
        if column not in self.columns:
            return
        if after and self.cells[after] != "pass":
            self.cells[column] = self.cells[after]
            return
        try:
            scenario(*args)
            self.cells[column] = "pass"
        except (Failure, KafkaException) as failure:
            self.cells[column] = str(failure)
            note(f"{self.client.row.key}, {column}: {failure}")

    def before_restart(self):
        with suppress(Failure):  # Every cell will say so.
            self.version = " ".join(self.client("version"))
        for codec in CODECS[1:]:
            self.cell(codec, scenarios.compress, self.client, self.broker, codec)
        self.cell("Admin", scenarios.administer, self.client, self.broker)
        self.cell("Transactions", scenarios.transact, self.client, self.broker)
        self.cell("Group", self.classic.share)
        self.cell("Commit", self.classic.commit, after="Group")
        self.cell("KIP-848", self.consumer.share)
        self.cell("KIP-848", self.consumer.commit, after="KIP-848")
        self.cell("Share", self.workers.share)

    def after_restart(self):
        self.cell("Restart", self.classic.resume, after="Commit")
        self.cell("KIP-848", self.consumer.resume, after="KIP-848")
        self.cell("Share", self.workers.resume, after="Share")

    def result(self):
        outcomes = [(column, self.cells[column]) for column in self.columns]
        return {
            "version": self.version,
            "passes": " ".join(column for column, outcome in outcomes if outcome == "pass"),
            "fails": {column: outcome for column, outcome in outcomes if outcome != "pass"},
            "warnings": self.client.warnings(),
        }


def measure(rows, columns, command, port, built, work):
    broker = Broker([*command, "--data-dir", str(work / "data")], work / "broker.log", port)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, work / "data", ignore_errors=True)
        stack.callback(broker.stop)
        broker.start()
        runs = []
        for row in rows:
            client = Client(row, built, broker.bootstrap, work / f"{row.key}.log")
            stack.callback(client.end)
            runs.append(Run(client, broker, columns))
        together(runs, Run.before_restart)
        note("restarting the broker")
        broker.restart()
        together(runs, Run.after_restart)
        return {run.client.row.key: run.result() for run in runs}


def merged(old: dict, new: dict, columns: list[str]) -> dict:
    """A row's recorded result, after a run of only these columns."""
    passes = set(old["passes"].split()).difference(columns).union(new["passes"].split())
    return new | {
        "passes": " ".join(column for column in COLUMNS if column in passes),
        "fails": {c: why for c, why in old["fails"].items() if c not in columns} | new["fails"],
        "warnings": sorted({*old["warnings"], *new["warnings"]}),
    }


def markdown(rows, columns, results, recorded):
    def mark(row, column):
        if not row.has(column):
            return "–"
        if column not in results[row.key]["fails"]:
            return "✓"
        return "✗, as on Kafka" if column in recorded[row.key]["fails"] else "**✗**"

    lines = [["Client", "Version", *columns]]
    for row in rows:
        lines.append([row.title, results[row.key]["version"], *(mark(row, c) for c in columns)])
    head, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([head, "|---" * len(lines[0]) + "|", *body])


def differences(results, recorded, is_cluster):
    for key, result in results.items():
        kafka = recorded[key]
        if result["version"] != kafka["version"]:
            note(f"{key} is {result['version']}, but was {kafka['version']} against Kafka")
        for column, failure in result["fails"].items():
            if column not in kafka["fails"]:
                yield f"{key}, {column} passes against Kafka, but not here: {failure}"
        for warning in result["warnings"]:
            if warning not in kafka["warnings"] and not (is_cluster and MOVED.search(warning)):
                yield f"{key} logs this here, but not against Kafka: {warning}"


def main():
    parser = argparse.ArgumentParser(prog="scripts/matrix")
    parser.add_argument("--built", type=Path, required=True)
    parser.add_argument("--kafka", action="store_true")
    parser.add_argument("--cluster", action="store_true")
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--share-groups", action="store_true")
    parser.add_argument("clients", nargs="*")
    options = parser.parse_args()
    keys = [row.key for row in ROWS]
    if unknown := set(options.clients) - set(keys):
        sys.exit(f"matrix: unknown client {min(unknown)}; there are {', '.join(keys)}")
    columns = ["Share"] if options.share_groups else COLUMNS
    rows = [row for row in ROWS if row.key in (options.clients or keys)]
    rows = [row for row in rows if any(map(row.has, columns))]

    if options.kafka or options.record:
        command = [str(HERE.parents[1] / "scripts/kafka"), "broker", "--port", "{port}"]
    else:
        command = [os.environ["CLATTERING_BIN"], "--listen", "127.0.0.1:{port}", "--http", "off"]
        command[1:1] = ["cluster"] * options.cluster
    work = prepare_run(options.built)
    results = measure(rows, columns, command, CLUSTER_PORT * options.cluster, options.built, work)

    recorded = json.loads(RECORDED.read_text())
    if options.record:
        for key, result in results.items():
            recorded[key] = result if columns == COLUMNS else merged(recorded[key], result, columns)
        RECORDED.write_text(json.dumps(recorded, indent=2) + "\n")
    print(markdown(rows, columns, results, recorded))
    found = list(differences(results, recorded, options.cluster))
    for difference in found:
        note(difference)
    if not found and not any(result["fails"] for result in results.values()):
        shutil.rmtree(work)
    sys.exit(1 if found else 0)


if __name__ == "__main__":
    main()
