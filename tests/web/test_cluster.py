"""The page of a cluster that drains a node, and of a node that has lost the rest of its cluster."""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import BINARY
from playwright.sync_api import Page, expect


@dataclass
class Cluster:
    """The page is that of the first node."""

    url: str
    nodes: list[subprocess.Popen[str]]


@pytest.fixture
def broker(tmp_path: Path, request: pytest.FixtureRequest) -> Iterator[Cluster]:
    ids = [str(it + 1) for it in range(getattr(request, "param", 3))]
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in ids]
        peers = [f"{id}@127.0.0.1:{it.getsockname()[1]}" for id, it in enumerate(held, 1)]
    command = [BINARY, "--ephemeral", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    command += ["--topic", "birds:2", "--peers", ",".join(peers), "--node-id"]
    variables = {**os.environ, "TMPDIR": str(tmp_path)}
    nodes = [
        subprocess.Popen([*command, id], stdout=subprocess.PIPE, text=True, env=variables)
        for id in ids
    ]
    try:
        lines = [node.stdout.readline() for node in nodes if node.stdout]
        ready = dict(pair.split("=") for pair in lines[0].split()[1:])
        yield Cluster(f"http://{ready['http']}/", nodes)
    finally:
        for node in nodes:
            node.kill()
            node.wait()


def test_without_a_majority_the_page_says_what_is_not_known(broker: Cluster, page: Page) -> None:
    alert, main = page.get_by_role("alert"), page.locator("main")
    page.goto(broker.url + "#/nodes")
    states = page.locator("tbody td:nth-child(3)")
    expect(states).to_have_text(["Up", "Up", "Up"])
    expect(alert).to_be_hidden()

    for node in broker.nodes[1:]:
        node.kill()
    expect(states).to_have_text(["Up", "No answer", "No answer"])
    expect(alert).to_contain_text("no contact with a majority")

    page.get_by_role("link", name="Groups").click()
    expect(page.get_by_role("link", name="2 nodes away")).to_be_visible()
    expect(main).to_contain_text("None is known just now")
    expect(alert).to_contain_text("no contact with a majority")
    expect(main).not_to_contain_text("No groups yet")

    page.goto(broker.url + "#/topics/birds")
    partition = page.get_by_role("region", name="Partitions").locator("tbody tr").first
    expect(partition.locator("td")).to_have_text(["0", "0", "0", "0 B", "unknown", "unknown"])
    expect(alert).to_contain_text("may be out of date")


@pytest.mark.parametrize("broker", [4], indirect=True)
def test_the_page_shows_a_drain_and_the_partitions_that_it_moves(
    broker: Cluster, page: Page
) -> None:
    move = {"partition": 0, "from": [1, 2, 3], "to": [1, 2, 4], "requested": False}
    page.route("**/api/moves?topic=birds", lambda it: it.fulfill(json={"moves": [move]}))
    page.goto(broker.url + "#/topics/birds")
    moves = page.get_by_role("region", name="Moves")
    expect(moves.locator("td")).to_have_text(["0", "1, 2, 3", "1, 2, 4", "The cluster"])
    page.unroute("**/api/moves?topic=birds")
    expect(moves).to_be_hidden()

    page.goto(broker.url + "#/nodes")
    assert page.request.post(broker.url + "api/nodes/4/drain", data={}).ok
    cells = page.locator("tbody tr").nth(3).locator("td")
    expect(cells.nth(2)).to_have_text("Up drained")
    expect(cells.nth(4)).to_have_text("0")
