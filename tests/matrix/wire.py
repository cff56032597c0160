"""The few requests that the driver sends by hand.

No library shows a batch's header. librdkafka 2.16 can crash when asked about groups as Kafka
starts, and can keep missing a new topic's leader.
"""

import io
import socket
import struct

from waiting import Failure

FETCH, LIST_OFFSETS, OFFSET_FETCH, DESCRIBE_GROUPS, CONSUMER_GROUP_DESCRIBE = 1, 2, 9, 15, 69
FIND_COORDINATOR, INCREMENTAL_ALTER_CONFIGS = 10, 44
SHARE_GROUP_DESCRIBE, DESCRIBE_SHARE_GROUP_OFFSETS = 77, 90
GROUP_RESOURCE = 32
EARLIEST, LATEST = -2, -1


def string(text: str) -> bytes:
    return struct.pack(">h", len(text)) + text.encode()


def compact(text: str) -> bytes:
    return bytes([len(text) + 1]) + text.encode()


class Reply(io.BytesIO):
    def take(self, layout: str) -> int:
        """Reads one value, and skips the padding that the layout has around it."""
        return int(struct.unpack(f">{layout}", self.read(struct.calcsize(f">{layout}")))[0])

    def sized(self, layout: str = "h") -> bytes:
        return self.read(max(self.take(layout), 0))

    def count(self) -> int:
        """A compact length. Those here all fit one byte."""
        return max(self.take("b") - 1, 0)

    def compact(self) -> bytes:
        return self.read(self.count())

    def assignment(self) -> int:
        """How many partitions it has."""
        share = 0
        for _ in range(self.count()):
            self.read(16), self.compact()  # The topic's id and name.
            partitions = self.count()
            self.read(4 * partitions + 1)
            share += partitions
        self.read(1)
        return share

    def no_error(self, what: str) -> None:
        if code := self.take("h"):
            raise Failure(f"the driver's own {what} got error {code}")


def ask(port: int, key: int, version: int, body: bytes) -> Reply:
    request = struct.pack(">hhi", key, version, 0) + string("matrix") + body
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            connection.sendall(struct.pack(">i", len(request)) + request)
            with connection.makefile("rb") as stream:
                (size,) = struct.unpack(">i", stream.read(4))
                return Reply(stream.read(size)[4:])
    except (OSError, struct.error) as error:
        raise Failure(f"the driver's own request with key {key}: {error}") from error


def batch_attributes(port: int, topic: str) -> list[int]:
    """Those of each batch in partition 0. Version 10 is the first that may return zstd."""
    limit = 1 << 20
    body = struct.pack(">iiiibii", -1, 0, 0, limit, 0, 0, -1)  # No wait, and no session.
    body += struct.pack(">i", 1) + string(topic)
    body += struct.pack(">iiiqqii", 1, 0, -1, 0, -1, limit, 0)  # Partition 0 from offset 0.
    reply = ask(port, FETCH, 10, body)
    reply.read(14 + len(string(topic)) + 8)
    reply.no_error("Fetch")
    reply.read(16 * max(reply.take("24xi"), 0))  # Aborted transactions.
    size = reply.take("i")
    end = reply.tell() + size
    attributes = []
    while reply.tell() < end:
        attributes.append(Reply(reply.sized("8xi")).take("9xh"))
    return attributes


def offset(port: int, topic: str, partition: int, which: int) -> int:
    body = struct.pack(">ii", -1, 1) + string(topic) + struct.pack(">iiq", 1, partition, which)
    reply = ask(port, LIST_OFFSETS, 1, body)
    reply.read(4 + len(string(topic)) + 8)
    reply.no_error("ListOffsets")
    return reply.take("8xq")


def committed(port: int, group: str, topic: str, partitions: int) -> list[int]:
    body = string(group) + struct.pack(">i", 1) + string(topic)
    body += struct.pack(f">{1 + partitions}i", partitions, *range(partitions))
    reply = ask(port, OFFSET_FETCH, 1, body)
    reply.read(4 + len(string(topic)))
    offsets = {}
    for _ in range(reply.take("i")):
        partition = reply.take("i")
        offsets[partition] = reply.take("q")
        reply.sized()  # Metadata.
        reply.no_error("OffsetFetch")
    return [offsets[partition] for partition in sorted(offsets)]


def coordinator_port(port: int, group: str) -> int:
    reply = ask(port, FIND_COORDINATOR, 0, string(group))
    reply.no_error("FindCoordinator")
    reply.read(4), reply.sized()  # The node's id and host.
    return reply.take("i")


def classic_group(port: int, group: str) -> tuple[str, list[int]]:
    """Its state, and how many partitions of its one topic each member has."""
    reply = ask(port, DESCRIBE_GROUPS, 0, struct.pack(">i", 1) + string(group))
    reply.read(4)
    reply.no_error("DescribeGroups")
    _, state, _, _ = (reply.sized() for _ in range(4))
    shares = []
    for _ in range(reply.take("i")):
        *_, assignment = (reply.sized(layout) for layout in "hhhii")
        topics = Reply(assignment)
        if assignment and topics.take("2xi"):
            topics.sized()
            shares.append(topics.take("i"))
        else:
            shares.append(0)
    return state.decode(), shares


def consumer_group(port: int, group: str) -> tuple[str, list[int]]:
    """The same under KIP-848. No reply here has a tagged field."""
    body = bytes([0, 2]) + compact(group) + bytes(2)
    reply = ask(port, CONSUMER_GROUP_DESCRIBE, 0, body)
    reply.read(6)
    reply.no_error("ConsumerGroupDescribe")
    _, _, state = (reply.compact() for _ in range(3))
    reply.read(8), reply.compact()  # The epochs and the assignor.
    shares = []
    for _ in range(reply.count()):
        reply.compact(), reply.compact(), reply.compact()  # Member, instance and rack ids.
        reply.read(4), reply.compact(), reply.compact()  # Epoch, client id and host.
        for _ in range(reply.count() + 1):  # The subscribed topics, and the pattern.
            reply.compact()
        shares.append(reply.assignment())
        reply.assignment(), reply.read(1)  # The target.
    return state.decode(), shares


def share_group(port: int, group: str) -> tuple[str, list[int]]:
    """The same for a share group."""
    reply = ask(port, SHARE_GROUP_DESCRIBE, 1, bytes([0, 2]) + compact(group) + bytes(2))
    reply.read(6)
    reply.no_error("ShareGroupDescribe")
    _, _, state = (reply.compact() for _ in range(3))
    reply.read(8), reply.compact()  # The epochs and the assignor.
    shares = []
    for _ in range(reply.count()):
        reply.compact(), reply.compact()  # Member and rack ids.
        reply.read(4), reply.compact(), reply.compact()  # Epoch, client id and host.
        for _ in range(reply.count()):  # The subscribed topics.
            reply.compact()
        shares.append(reply.assignment())
        reply.read(1)
    return state.decode(), shares


def share_lag(port: int, group: str) -> int:
    """That of a share group which reads one partition."""
    reply = ask(port, DESCRIBE_SHARE_GROUP_OFFSETS, 1, bytes([0, 2]) + compact(group) + bytes(3))
    reply.read(6), reply.compact()
    if not reply.count():
        raise Failure("the share group has no offsets")
    reply.compact()
    return reply.take("33xq")  # After the topic's id, the partition, its start and its epoch.


def set_group_config(port: int, group: str, key: str, value: str) -> None:
    body = struct.pack(">ib", 1, GROUP_RESOURCE) + string(group)
    body += struct.pack(">i", 1) + string(key) + bytes(1) + string(value) + bytes(1)
    reply = ask(port, INCREMENTAL_ALTER_CONFIGS, 0, body)
    reply.read(8)
    reply.no_error("IncrementalAlterConfigs")
