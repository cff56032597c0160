"""The requests of share groups, and the set-ups made of them."""

import uuid

import asks
from asks import GROUP, describe_configs, edit_config, has_value, topic_id
from batches import batch
from world import World, is_clean

Request = tuple[str, dict]
# The first offset, the last, and one type for all of them or one for each.
Acknowledgement = tuple[int, ...]

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
OPEN, CLOSE = 0, -1
RECORD_LIMIT = {"ShareAcquireMode": 1}
RENEWING = {"IsRenewAck": True, "MaxWaitMs": 0, "MinBytes": 0, "MaxBytes": 0, "MaxRecords": 0}


def beat(group: str, member: str, epoch: int, **more) -> Request:
    return "ShareGroupHeartbeat", {
        "GroupId": group,
        "MemberId": member,
        "MemberEpoch": epoch,
        **more,
    }


def enter(group: str, member: str, *topics: str, **more) -> Request:
    return beat(group, member, 0, **{"SubscribedTopicNames": list(topics)} | more)


def describe(group: str, **more) -> Request:
    return "ShareGroupDescribe", {"GroupIds": [group], **more}


def describe_offsets(group: str, name: str | None = None, indexes=(0,)) -> Request:
    topics = name and [{"TopicName": name, "Partitions": list(indexes)}]
    return "DescribeShareGroupOffsets", {"Groups": [{"GroupId": group, "Topics": topics}]}


def alter_offsets(group: str, name: str, offset: int, indexes=(0,)) -> Request:
    partitions = [{"PartitionIndex": it, "StartOffset": offset} for it in indexes]
    topics = [{"TopicName": name, "Partitions": partitions}]
    return "AlterShareGroupOffsets", {"GroupId": group, "Topics": topics}


def delete_offsets(group: str, *names: str) -> Request:
    topics = [{"TopicName": it} for it in names]
    return "DeleteShareGroupOffsets", {"GroupId": group, "Topics": topics}


def configure(w: World, group: str, settings: dict[str, str]) -> None:
    for key, value in settings.items():
        w.do(edit_config(GROUP, group, key, value))
    for key, value in settings.items():
        w.until(describe_configs(GROUP, group, [key]), has_value(value), 4)


def settle(w: World, request: Request, count: int, line: str = "main") -> dict:
    """Sends heartbeats until the member has `count` partitions, and returns the reply that told it.

    Kafka assigns a partition only once it has stored the partition's state, in the background.
    """
    fields = dict(request[1])

    def has_all(reply: dict) -> bool:
        assert is_clean(reply), f"{request} gave {reply}"
        fields["MemberEpoch"] = reply["MemberEpoch"]
        topics = reply["Assignment"] and reply["Assignment"]["TopicPartitions"]
        return topics is not None and sum(len(it["Partitions"]) for it in topics) == count

    return w.until((request[0], fields), has_all, line=line)


def queue(w: World, name: str, settings: dict[str, str] | None = None, indexes=(0,)) -> str:
    """A share group without members, which starts at offset 0 of the topic."""
    group = w.name("g")
    configure(w, group, settings or {})
    w.do(alter_offsets(group, name, 0, indexes))
    return group


def numbered(w: World, *sizes: int, **more) -> str:
    """A topic whose first partition has batches of these sizes."""
    # Or else a marker, whose time is real, starts a segment, and a fetch ends there.
    name = asks.topic(w, configs={"segment.ms": str(2**62)}, **more)
    for size in sizes:
        w.do(asks.produce(w, name, batch(*map(str, range(size)))))
    return name


def has_records(reply: dict) -> bool:
    topics = reply["Responses"]
    return any(it["AcquiredRecords"] for topic in topics for it in topic["Partitions"])


class Worker:
    """A share session, on a connection of its own."""

    def __init__(self, w: World, group: str, name: str, line: str = "a"):
        self.w, self.group, self.name, self.line = w, group, name, line
        self.id, self.epoch = str(uuid.uuid5(uuid.NAMESPACE_OID, w.name(line))), OPEN

    def request(self, acks: tuple[Acknowledgement, ...], indexes) -> dict:
        batches = [
            {"FirstOffset": first, "LastOffset": last, "AcknowledgeTypes": types}
            for first, last, *types in acks
        ]
        partitions = [{"PartitionIndex": it, "AcknowledgementBatches": batches} for it in indexes]
        topic = {"TopicId": topic_id(self.w, self.name), "Partitions": partitions}
        return {
            "GroupId": self.group,
            "MemberId": self.id,
            "ShareSessionEpoch": self.epoch,
            "Topics": [topic] if partitions else [],
        }

    def fetching(self, *acks: Acknowledgement, indexes=(0,), **more) -> Request:
        limits = {"MaxWaitMs": 50, "MinBytes": 1, "MaxRecords": 500, "BatchSize": 500}
        return "ShareFetch", self.request(acks, indexes) | limits | more

    def acknowledging(self, *acks: Acknowledgement, indexes=(0,), **more) -> Request:
        return "ShareAcknowledge", self.request(acks, indexes) | more

    def send(self, request: Request) -> dict:
        """Follows the session's epoch, as a client does."""
        reply, epoch = self.w.start(request, self.line)(), request[1]["ShareSessionEpoch"]
        if reply and not reply["ErrorCode"]:
            self.epoch = epoch + 1
        return reply

    def ask(self, request: Request) -> dict:
        return self.w.note(request[0], self.send(request))

    def fetch(self, *acks: Acknowledgement, **more) -> dict:
        """For a fetch that finds nothing."""
        return self.ask(self.fetching(*acks, **more))

    def take(self, *acks: Acknowledgement, **more) -> dict:
        """For a fetch that finds records, which Kafka may need a moment to see.

        Kafka fetches while it stores the acknowledgements, so they must not change what is found.
        """
        return self.fetch(*acks, **{"MaxWaitMs": 10_000} | more)

    def acknowledge(self, *acks: Acknowledgement, **more) -> dict:
        return self.ask(self.acknowledging(*acks, **more))


def worker(w: World, *sizes: int, settings: dict[str, str] | None = None) -> Worker:
    name = numbered(w, *sizes)
    return Worker(w, queue(w, name, settings), name)


def beside(first: Worker, line: str = "b") -> Worker:
    return Worker(first.w, first.group, first.name, line)


def ask_offsets(it: Worker, lag: int | None = None) -> None:
    """With a `lag`, waits for what Kafka stores after it has answered."""

    def has_lag(reply: dict) -> bool:
        return reply["Groups"][0]["Topics"][0]["Partitions"][0]["Lag"] == lag

    it.w.ask(describe_offsets(it.group, it.name), until=None if lag is None else has_lag)
