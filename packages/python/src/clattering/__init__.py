"""A Kafka-protocol broker for each of your tests. Begin with `Broker.start()`."""

from ._brokers import Broker, Cluster
from ._errors import ClatteringError, TimedOutError
from ._groups import ActionReport, Group, Member, PartitionChange
from ._node import FaultId, Node
from ._records import NewRecord, Record

__all__ = [
    "ActionReport",
    "Broker",
    "ClatteringError",
    "Cluster",
    "FaultId",
    "Group",
    "Member",
    "NewRecord",
    "Node",
    "PartitionChange",
    "Record",
    "TimedOutError",
]
