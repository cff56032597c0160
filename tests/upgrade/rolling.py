"""Upgrades three nodes one at a time under load, as docs/cluster.md describes it.

The arguments are the binary of the last release, and the new binary.
"""

import shutil
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from load import PAYMENT_PARTITIONS, PLAIN_PARTITIONS, Load
from nodes import Node, free_addresses, wait_until

PAUSE = "/api/groups/readers/pause"
RESUME = "/api/groups/readers/resume"


def await_progress(load: Load, clients: list[Future[None]]) -> None:
    """Waits until the consumer has read new records from every partition."""
    before = load.counts()

    def has_progressed() -> bool:
        for client in clients:
            assert not client.done(), f"a client has ended: {client.exception()!r}"
        ahead = [key for key, count in load.counts().items() if count > before.get(key, 0) + 2]
        return len(ahead) == PLAIN_PARTITIONS + PAYMENT_PARTITIONS

    wait_until("new records in every partition", has_progressed)


def upgrade(old: str, new: str, nodes: list[Node], load: Load, clients: list[Future[None]]) -> None:
    *members, newcomer = nodes
    for node in members:
        await_progress(load, clients)
        if node is not members[0]:
            status, reply = members[0].call(PAUSE, b"{}")
            assert status != 200 and "older version" in reply, reply
        node.stop()
        await_progress(load, clients)
        node.spawn(new, members)
        wait_until(f"node {node.id} to be ready", node.is_ready)
        wait_until(f"node {node.id} to lead", node.leads)
        print(f"Node {node.id} is upgraded.")
    await_progress(load, clients)
    assert load.assignments == 1, f"the group has rebalanced {load.assignments - 1} times"

    newcomer.spawn(old, nodes)
    wait_until("the refusal", lambda: "upgrade this node" in newcomer.log.read_text())
    newcomer.kill()
    print("A node of the release is refused:", newcomer.log.read_text().splitlines()[-1])
    newcomer.spawn(new, nodes)
    wait_until("the new node to lead", newcomer.leads)
    print("Upgraded, that node joins and takes its share.")

    for action in [PAUSE, RESUME]:
        status, reply = members[0].call(action, b"{}")
        assert status == 200, reply
    await_progress(load, clients)


def run(old: str, new: str, nodes: list[Node]) -> None:
    members = nodes[:-1]
    for node in members:
        node.spawn(old, members)
    wait_until("the old cluster", lambda: all(node.is_ready() for node in members))
    load = Load(",".join(node.kafka for node in members))
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(load.write_plain), pool.submit(load.write_transactions)]
        reader = pool.submit(load.consume)
        try:
            upgrade(old, new, nodes, load, [*writers, reader])
            load.stop_writing.set()
            for writer in writers:
                writer.result()
            total = sum(map(len, load.written.values()))
            wait_until("the last records", lambda: sum(load.counts().values()) >= total)
        finally:
            load.stop_writing.set()
            load.stop_reading.set()
        reader.result()
    assert not load.failures, load.failures[:3]
    assert load.read == load.written, "records were lost, repeated or reordered"
    print(f"All {total} records were read once, in order.")
    print(f"The slowest write took {load.slowest_write_s:.1f} s.")


def main(old: str, new: str) -> None:
    root, addresses = Path(tempfile.mkdtemp(prefix="clattering-upgrade.")), free_addresses(12)
    nodes = [Node(index + 1, addresses[3 * index :][:3], root) for index in range(4)]
    print(f"The nodes' data and logs are in {root}, and stay there after a failure.")
    try:
        run(old, new, nodes)
    finally:
        for node in nodes:
            node.kill()
    shutil.rmtree(root)


if __name__ == "__main__":
    main(*sys.argv[1:])
