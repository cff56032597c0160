"""What each column of the matrix does, for every client alike."""

from broker import Broker
from clients import Client
from waiting import eventually, expect

PARTITIONS = 4
# Clients send a batch uncompressed if that is smaller.
PADDING = "." * 300


def name(client, purpose):
    return f"matrix.{client.row.key}.{purpose}"


def new_topic(client, broker, purpose, partitions=1):
    topic = name(client, purpose)
    broker.create_topic(topic, partitions)
    for partition in range(partitions):
        eventually("a new topic's end", lambda p=partition: broker.end_offset(topic, p), 0)
    return topic


def labels(client, member):
    return [value.removesuffix(PADDING) for value in client.received[member]]


def read(client, group, topic, mode, expected):
    """A new member reads exactly these labels, in any order of partitions, and leaves."""
    member = f"{group}.reader"
    client("join", member, group, topic, mode)
    try:
        eventually("records missing", lambda: set(expected) - set(labels(client, member)), set())
    finally:
        client("leave", member)
    expect("records read", sorted(labels(client, member)), sorted(expected))


def compress(client, broker, codec):
    topic = new_topic(client, broker, codec)
    sent = [f"{codec}-{number}" for number in range(5)]
    client("produce", topic, 0, codec, *(label + PADDING for label in sent))
    eventually("the end offset", lambda: broker.end_offset(topic), len(sent))
    expect("stored codecs", broker.stored_codecs(topic), {codec})
    read(client, topic, topic, "classic", sent)


class Group:
    """Two members of one group, from their joining until after a restart of the broker."""

    def __init__(self, client, broker, protocol):
        self.client = client
        self.broker = broker
        self.protocol = protocol
        self.name = name(client, protocol)  # Of the topic too.
        self.members = [f"{self.name}.first", f"{self.name}.second"]
        self.rounds = 0

    def settle(self, shares):
        expected = "Stable" if shares else "Empty", shares
        eventually("the group", lambda: self.broker.group(self.name, self.protocol), expected)

    def produce(self):
        """Sends one record to each partition, and returns their labels."""
        self.rounds += 1
        sent = [f"round{self.rounds}-partition{partition}" for partition in range(PARTITIONS)]
        for partition, label in enumerate(sent):
            self.client("produce", self.name, partition, "none", label)
        return sent

    def seen(self):
        return [label for member in self.members for label in labels(self.client, member)]

    def deliver(self):
        sent = self.produce()
        eventually("records missing", lambda: set(sent) - set(self.seen()), set())
        return sent

    def share(self):
        new_topic(self.client, self.broker, self.protocol, PARTITIONS)
        for count, member in enumerate(self.members, 1):
            self.client("join", member, self.name, self.name, self.protocol)
            self.settle([PARTITIONS // count] * count)
        self.first_round = self.deliver()
        counts = [len(labels(self.client, member)) for member in self.members]
        expect("records of each member", counts, [PARTITIONS // 2] * 2)

    def commit(self):
        def committed():
            return self.broker.committed(self.name, self.name, PARTITIONS)

        eventually("committed offsets", committed, [self.rounds] * PARTITIONS)

    def resume(self):
        """The same producer and members carry on, then one member alone, then a new one."""
        self.commit()
        self.settle([PARTITIONS // 2] * 2)
        self.deliver()
        self.commit()
        self.client("leave", self.members[0])
        self.settle([PARTITIONS])
        self.deliver()
        self.commit()
        self.client("leave", self.members[1])
        self.settle([])
        old = sorted(label for label in self.seen() if label in self.first_round)
        expect("records from before the restart", old, self.first_round)
        read(self.client, self.name, self.name, self.protocol, self.produce())


class ShareGroup:
    """Two workers on one partition, from their joining until after a restart of the broker."""

    def __init__(self, client: Client, broker: Broker) -> None:
        self.client = client
        self.broker = broker
        self.name = name(client, "share")  # Of the topic too.
        self.members = [f"{self.name}.first", f"{self.name}.second"]
        self.sent: list[str] = []

    def settle(self, count: int) -> None:
        expected = "Stable" if count else "Empty", [1] * count
        eventually("the group", lambda: self.broker.group(self.name, "share"), expected)

    def produce(self) -> str:
        self.sent.append(f"job{len(self.sent)}")
        self.client("produce", self.name, 0, "none", self.sent[-1])
        return self.sent[-1]

    def finish(self) -> None:
        eventually("the lag", lambda: self.broker.share_lag(self.name), 0)

    def reach_both(self) -> None:
        """Sends records until each worker has had one. All must arrive once, and be accepted."""
        first = len(self.sent)

        def reaches_both() -> bool:
            self.produce()
            new = set(self.sent[first:])
            return all(new.intersection(labels(self.client, it)) for it in self.members)

        def seen() -> list[str]:
            return sorted(label for it in self.members for label in labels(self.client, it))

        eventually("records for both workers", reaches_both)
        eventually("records missing", lambda: set(self.sent) - set(seen()), set())
        self.finish()
        expect("records read", seen(), sorted(self.sent))

    def share(self) -> None:
        new_topic(self.client, self.broker, "share")
        self.broker.set_group_config(self.name, "share.auto.offset.reset", "earliest")
        for member in self.members:
            self.client("join", member, self.name, self.name, "share")
        self.settle(2)
        self.reach_both()

    def resume(self) -> None:
        """The same workers carry on. Then a new one releases a record, and rejects it."""
        self.settle(2)
        self.reach_both()
        for member in self.members:
            self.client("leave", member)
        self.settle(0)
        member, label = f"{self.name}.refuser", self.produce()
        self.client("join", member, self.name, self.name, "share-refusing")
        eventually("deliveries", lambda: labels(self.client, member), [label] * 2)
        self.finish()
        self.client("leave", member)
        expect("deliveries", labels(self.client, member), [label] * 2)


def transact(client, broker):
    """Commits, aborts and commits: a record each time, and the offset of its source."""
    source = group = new_topic(client, broker, "source")
    target = new_topic(client, broker, "target")
    steps = [("one", "commit", 1), ("two", "abort", 1), ("two", "commit", 2)]
    for count, (label, outcome, offset) in enumerate(steps, 1):
        if client.row.has("relay"):
            if count < len(steps):  # The last step reads again what was aborted.
                broker.produce(source, label)
            client("relay", group, source, target, outcome)
        else:
            client("transact", group, target, label, outcome)
        # Each transaction has a record and a marker.
        eventually(f"the end after {outcome}", lambda: broker.end_offset(target), 2 * count)
        if client.row.has("relay"):
            eventually(f"offset after {outcome}", lambda: broker.committed(group, source), [offset])
    broker.produce(target, "last")
    read(client, target, target, "read-committed", ["one", "two", "last"])


def administer(client, broker):
    """Each change is checked by the driver, and each answer against what the driver knows."""

    def change(command, *args, look, expected):
        if client.row.has(command):
            client(command, *args)
            eventually(f"after {command}", look, expected)

    def ask(command, *args, expected):
        if client.row.has(command):
            eventually(command, lambda: client(command, *args), [str(word) for word in expected])

    def find(command, wanted):
        if client.row.has(command):
            eventually(f"{wanted} in {command}", lambda: wanted in client(command))

    def partitions():
        return broker.partitions(topic)

    topic = group = member = name(client, "admin")
    setting = "retention.ms", "123456789"
    ask("brokers", expected=broker.addresses)
    if not client.row.has("create-topic"):
        broker.create_topic(topic, 2)
    change("create-topic", topic, 2, look=partitions, expected=2)
    find("topics", topic)
    ask("partitions", topic, expected=[2])
    change("grow", topic, 3, look=partitions, expected=3)
    change(
        "set-config",
        topic,
        *setting,
        look=lambda: broker.config(topic, setting[0]),
        expected=setting[1],
    )
    ask("config", topic, setting[0], expected=[setting[1]])

    eventually("a new topic's end", lambda: broker.end_offset(topic), 0)
    for label in "abc":
        broker.produce(topic, label)
    ask("offsets", topic, expected=[0, 3])
    change("delete-records", topic, 1, look=lambda: broker.start_offset(topic), expected=1)
    ask("offsets", topic, expected=[broker.start_offset(topic), 3])

    if client.row.has("groups"):
        client("join", member, group, topic, "classic")
        try:
            eventually("committed offsets", lambda: broker.committed(group, topic), [3])
            find("groups", group)
            ask("members", group, expected=[1])
            ask("committed", group, topic, expected=[3])
        finally:
            client("leave", member)
        eventually("the group", lambda: broker.group(group, "classic"), ("Empty", []))
        change("delete-group", group, look=lambda: group in broker.groups(), expected=False)
    change("delete-topic", topic, look=partitions, expected=0)
