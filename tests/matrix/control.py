"""Controls running groups of four client libraries, under each protocol and assignor."""

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from broker import Broker
from clients import ROWS, Client
from confluent_kafka import KafkaException
from controlled_group import ControlledGroup, Mode
from preparation import prepare_run
from waiting import Failure, eventually, expect, note, together

COLUMNS = {
    "range": Mode("classic", "range"),
    "round-robin": Mode("classic", "roundrobin"),
    "sticky": Mode("classic", "sticky"),
    "cooperative-sticky": Mode("classic", "cooperative-sticky"),
    "KIP-848 uniform": Mode("consumer", "uniform"),
    "KIP-848 range": Mode("consumer", "range"),
    "Static, range": Mode("classic", "range", is_static=True),
    "Static, cooperative-sticky": Mode("classic", "cooperative-sticky", is_static=True),
    "Static, KIP-848": Mode("consumer", "uniform", is_static=True),
}
# The columns that each library has.
CLIENTS = {
    "java-4": list(COLUMNS),
    "librdkafka": [column for column in COLUMNS if column != "sticky"],
    "franz-go": list(COLUMNS),
    "kafkajs": ["round-robin"],
}

Step = Callable[[ControlledGroup], None]
BEFORE_KILL: list[Step] = [
    ControlledGroup.start,
    ControlledGroup.pause_in_traffic,
    ControlledGroup.pause_some,
    ControlledGroup.rewind,
    ControlledGroup.skip,
    ControlledGroup.pause_and_replace_a_member,
]
AFTER_KILL: list[Step] = [ControlledGroup.outlast_the_coordinator]


class Cell:
    """One group. It passes once it has taken every step, and takes no step after a failure."""

    def __init__(self, client: Client, broker: Broker, column: str) -> None:
        self.column = column
        self.group = ControlledGroup(client, broker, COLUMNS[column])
        self.passed: list[Step] = []

    def run(self, steps: list[Step]) -> None:
        for step in steps:
            try:
                step(self.group)
            except (Failure, KafkaException) as failure:
                note(f"{self.group.name}, {step.__name__}: {failure}")
                return
            self.passed.append(step)

    def passes(self) -> bool:
        return self.passed == BEFORE_KILL + AFTER_KILL


def kill_coordinator(broker: Broker, groups: list[str]) -> None:
    port = broker.coordinator_port(groups[0])
    expect("the coordinators' ports", {broker.coordinator_port(it) for it in groups}, {port})
    note(f"killing the coordinator at port {port}")
    broker.kill(port)
    if len(broker.ports) == 1:
        broker.restart()
    else:
        eventually("a new coordinator", lambda: broker.coordinator_port(groups[0]) != port)


def table_row(client: Client, cells: list[Cell]) -> list[str]:
    marks = {
        it.column: "✓" if it.passes() else "**✗**" for it in cells if it.group.client is client
    }
    return [client.row.title, *client("version"), *(marks.get(it, "–") for it in COLUMNS)]


def measure(keys: list[str], command: list[str], built: Path, work: Path) -> bool:
    """Prints the table, and returns whether every cell passes."""
    broker = Broker([*command, "--data-dir", str(work / "data")], work / "broker.log")
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, work / "data", ignore_errors=True)
        stack.callback(broker.stop)
        broker.start()
        clients = []
        for row in (row for row in ROWS if row.key in keys):
            clients.append(Client(row, built, broker.bootstrap, work / f"{row.key}.log"))
            stack.callback(clients[-1].end)
        cells = [Cell(it, broker, column) for it in clients for column in CLIENTS[it.row.key]]
        for cell in cells:
            cell.group.create_topics()
        together(cells, lambda cell: cell.run(BEFORE_KILL))
        kill_coordinator(broker, [cell.group.name for cell in cells])
        paused = [cell for cell in cells if cell.passed == BEFORE_KILL]
        together(paused, lambda cell: cell.run(AFTER_KILL))
        head = ["Client", "Version", *COLUMNS]
        print(f"| {' | '.join(head)} |\n{'|---' * len(head)}|")
        for client in clients:
            print(f"| {' | '.join(table_row(client, cells))} |")
        return all(cell.passes() for cell in cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/matrix")
    parser.add_argument("--built", type=Path, required=True)
    parser.add_argument("--control", action="store_true")
    parser.add_argument("--cluster", action="store_true")
    parser.add_argument("clients", nargs="*")
    options = parser.parse_args()
    if unknown := set(options.clients) - set(CLIENTS):
        sys.exit(f"matrix: --control has no client {min(unknown)}; there are {', '.join(CLIENTS)}")

    command = [
        os.environ["CLATTERING_BIN"],
        "--listen",
        "127.0.0.1:{port}",
        "--http",
        "127.0.0.1:0",
    ]
    command[1:1] = ["cluster"] * options.cluster
    work = prepare_run(options.built)
    if not measure(options.clients or list(CLIENTS), command, options.built, work):
        sys.exit(1)
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
