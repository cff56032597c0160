"""Starts a broker or a cluster, or attaches to one that runs."""

import os
from collections.abc import Iterable, Mapping

from ._errors import ClatteringError
from ._http import Http
from ._node import Node
from ._process import Process
from ._server import Server, Settings, as_text

Topics = Mapping[str, int] | Iterable[str]
"""Topics with their numbers of partitions, or only their names."""


class Broker(Server, Node):
    """A broker. Use it in a `with` block, or call `close`."""

    @classmethod
    def start(
        cls,
        *,
        topics: Topics = (),
        settings: Settings | None = None,
        port: int | None = None,
        seed: str | os.PathLike[str] | None = None,
        users: Mapping[str, str] | None = None,
    ) -> "Broker":
        """Starts a broker on loopback with temporary data, and returns once it serves.

        `settings` has Kafka's names. `port` fixes the Kafka port. `seed` is a file of topics and
        records. `users` maps names to passwords, and makes every client log in.
        """
        http, bootstrap = _launch(1, topics, settings, port, seed, users)
        return cls(http, 1, bootstrap, is_alone=True)

    @classmethod
    def attach(cls, url: str, *, bootstrap: str | None = None) -> "Broker":
        """Attaches to a shared broker by its HTTP address, which may have a `USER:PASSWORD@`.

        Give `bootstrap` if this program's clients must use another address than the broker names.
        """
        http = Http(url)
        node_id = http.get("nodes")["nodes"][0]["id"]
        bootstrap = bootstrap or http.get("client-settings")["settings"]["bootstrap.servers"]
        return cls(http, node_id, bootstrap, is_alone=True)


class Cluster(Server):
    """Brokers with the ids 1, 2 and so on, each with a replica of every partition."""

    def __init__(self, http: Http, bootstrap: str) -> None:
        self.bootstrap = bootstrap
        self._http = http
        self.nodes = [
            Node(http, node_id, address, is_alone=False)
            for node_id, address in enumerate(bootstrap.split(","), start=1)
        ]

    def __repr__(self) -> str:
        return f"<Cluster at {self.bootstrap}>"

    @classmethod
    def start(
        cls,
        brokers: int = 3,
        *,
        topics: Topics = (),
        settings: Settings | None = None,
        port: int | None = None,
        seed: str | os.PathLike[str] | None = None,
        users: Mapping[str, str] | None = None,
    ) -> "Cluster":
        """Works like `Broker.start`. With a `port`, the brokers get consecutive ports."""
        return cls(*_launch(brokers, topics, settings, port, seed, users))

    def node(self, node_id: int) -> Node:
        if not 1 <= node_id <= len(self.nodes):
            raise ClatteringError(f"there is no node {node_id}")
        return self.nodes[node_id - 1]

    def stop(self) -> None:
        """Stops every broker. The data and the faults are kept."""
        self._http.post("stop")

    def restart(self) -> None:
        """Stops the brokers that run, and starts them all again."""
        self._http.post("restart")

    def start_stopped(self) -> None:
        """Starts the stopped brokers together, because each waits for a majority."""
        self._http.post("start")

    def clear_faults(self) -> None:
        """Clears the faults of every broker."""
        self._http.delete("faults")

    def leader(self, topic: str, partition: int) -> Node:
        """Waits until the partition has a leader that runs."""
        return self.node(self._http.get("topics", topic, "partitions", partition, "leader")["node"])

    def move_leader(self, topic: str, partition: int, to: int) -> None:
        """Waits until broker `to` leads. The other partitions of the same shard move too."""
        self._http.post("topics", topic, "partitions", partition, "leader", node=to)

    def coordinator(self, group: str) -> Node:
        return self.node(self._http.get("groups", group, "coordinator")["node"])

    def move_coordinator(self, group: str, to: int) -> None:
        self._http.post("groups", group, "coordinator", node=to)

    def move_transaction_coordinator(self, transactional_id: str, to: int) -> None:
        self._http.post("transactions", transactional_id, "coordinator", node=to)


def _launch(
    brokers: int,
    topics: Topics,
    settings: Settings | None,
    port: int | None,
    seed: str | os.PathLike[str] | None,
    users: Mapping[str, str] | None,
) -> tuple[Http, str]:
    """Starts the process, and returns a way to call it and its bootstrap addresses."""
    if isinstance(topics, Mapping):
        topics = [f"{name}:{partitions}" for name, partitions in topics.items()]
    logins = list((users or {}).items())
    arguments = [f"--brokers={brokers}"]
    arguments += [f"--topic={it}" for it in ([topics] if isinstance(topics, str) else topics)]
    arguments += [f"--set={name}={value}" for name, value in as_text(settings).items()]
    arguments += [f"--user={name}:{password}" for name, password in logins]
    arguments += [f"--port={port}"] if port else []
    arguments += [f"--seed={os.fspath(seed)}"] if seed else []
    process = Process(arguments)
    http = Http(process.ready["http"], logins[0] if logins else None, process)
    return http, process.ready["bootstrap"]
