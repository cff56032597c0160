"""Reassignments and elections. A single broker has nowhere to move a replica, so most are refusals."""

from asks import metadata, topic
from rights import climb, cluster
from wire import served
from world import World

from cases import case, guarded

Request = tuple[str, dict]
PREFERRED, UNCLEAN = 0, 1


def reassign(topics: dict[str, list[tuple[int, list[int] | None]]], **more: object) -> Request:
    listed = [
        {"Name": name, "Partitions": [{"PartitionIndex": i, "Replicas": it} for i, it in targets]}
        for name, targets in topics.items()
    ]
    return "AlterPartitionReassignments", {"Topics": listed, **more}


def elect(topics: dict[str, list[int]] | None, kind: int = PREFERRED) -> Request:
    listed = None if topics is None else [{"Topic": k, "Partitions": v} for k, v in topics.items()]
    return "ElectLeaders", {"ElectionType": kind, "TopicPartitions": listed}


def move_to_directory(path: str, topics: dict[str, list[int]]) -> Request:
    listed = [{"Name": name, "Partitions": indexes} for name, indexes in topics.items()]
    return "AlterReplicaLogDirs", {"Dirs": [{"Path": path, "Topics": listed}]}


def broker_id(w: World) -> int:
    return w.do(metadata())["Brokers"][0]["NodeId"]


def log_directory(w: World) -> str:
    request = "DescribeLogDirs", {"Topics": []}
    return w.until(request, bool, served()[request[0]][-1])["Results"][0]["LogDir"]


@case("AlterPartitionReassignments")
def to_the_same_broker(w: World) -> None:
    name, broker = topic(w), broker_id(w)
    w.ask(reassign({name: [(0, [broker]), (1, [broker])]}))
    w.ask(("ListPartitionReassignments", {"Topics": None}))
    w.ask(metadata(name))


@case("AlterPartitionReassignments")
def bad_replicas(w: World) -> None:
    name, broker = topic(w), broker_id(w)
    for replicas in [[], [77], [-1], [broker, broker], [broker, 77], [77, 77], [78, 77]]:
        w.ask(reassign({name: [(0, replicas), (1, [broker])]}))


@case("AlterPartitionReassignments")
def missing_partitions(w: World) -> None:
    name, broker = topic(w), broker_id(w)
    for replicas in [[broker], [], None]:
        w.ask(reassign({name: [(2, replicas), (-1, replicas)], "missing": [(0, replicas)]}))
    w.ask(reassign({"a b": [(0, [broker])], "__cluster_metadata": [(0, [broker])]}))


@case("AlterPartitionReassignments")
def nothing_to_cancel(w: World) -> None:
    w.ask(reassign({topic(w): [(0, None)]}))


@case("AlterPartitionReassignments")
def empty_and_repeated(w: World) -> None:
    name, broker = topic(w), broker_id(w)
    w.ask(reassign({}))
    w.ask(reassign({name: [], "missing": []}))
    w.ask(reassign({name: [(0, [broker]), (0, [77]), (0, None)]}))


@case("AlterPartitionReassignments", since=1)
def a_fixed_replication_factor(w: World) -> None:
    name, broker = topic(w), broker_id(w)
    for replicas in [[broker], [broker, 77], [broker, broker], [77], [], None]:
        w.ask(reassign({name: [(0, replicas)]}, AllowReplicationFactorChange=False))


@guarded("AlterPartitionReassignments")
def reassigning_needs_the_cluster(w: World) -> None:
    request = reassign({topic(w): [(0, [broker_id(w)])]}, AllowReplicationFactorChange=False)
    climb(w, request, cluster("Describe"), cluster("Alter"))


@case("ElectLeaders")
def not_needed(w: World) -> None:
    name = topic(w)
    for kind in [PREFERRED, UNCLEAN]:
        w.ask(elect({name: [0, 1, 0]}, kind))


@case("ElectLeaders")
def every_partition(w: World) -> None:
    topic(w)
    for kind in [PREFERRED, UNCLEAN]:
        w.ask_own(elect(None, kind), "ReplicaElectionResults", "Topic")


@case("ElectLeaders")
def missing_or_no_partitions(w: World) -> None:
    name = topic(w)
    w.ask(elect({name: [2, -1], "missing": [0], "a b": [0], "__cluster_metadata": [0]}))
    w.ask(elect({name: [], "missing": []}))
    w.ask(elect({}))


@case("ElectLeaders", since=1)
def an_unknown_type(w: World) -> None:
    w.ask(elect({topic(w): [0]}, 2))
    w.ask(elect(None, -1))


@guarded("ElectLeaders")
def electing_needs_the_cluster(w: World) -> None:
    name = topic(w)
    w.ask_as_user(elect({name: [0], "missing": [0]}))
    w.ask_as_user(elect(None))
    climb(w, elect({name: []}), cluster("Describe"), cluster("Alter"))


@case("AlterReplicaLogDirs")
def to_the_same_directory(w: World) -> None:
    name, path = topic(w), log_directory(w)
    w.ask(move_to_directory(path, {name: [0, 1, 0]}))
    w.ask(move_to_directory(path, {name: []}))
    w.ask(("AlterReplicaLogDirs", {"Dirs": []}))


@case("AlterReplicaLogDirs")
def other_directories(w: World) -> None:
    name, path = topic(w), log_directory(w)
    for other in ["/nowhere", "", "any", path + "/"]:
        w.ask(move_to_directory(other, {name: [0, 2], "missing": [0]}))


@case("AlterReplicaLogDirs")
def missing_replicas(w: World) -> None:
    topics = {topic(w): [2, -1], "missing": [0], "a b": [0], "x" * 249: [0], "y" * 300: [0]}
    w.ask(move_to_directory(log_directory(w), topics))


@guarded("AlterReplicaLogDirs")
def moving_needs_the_cluster(w: World) -> None:
    request = move_to_directory(log_directory(w), {topic(w): [0]})
    climb(w, request, cluster("Describe"), cluster("Alter"))
