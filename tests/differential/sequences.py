"""Seeded random sequences of produce, fetch, group, offset and admin requests.

A sequence draws the same numbers against any broker, and takes ids and epochs from its replies.
"""

import random

import asks
from batches import GZIP, batch
from wire import served
from world import is_clean

STEPS = 30


def versions_for(seed):
    chance = random.Random(f"versions {seed}")
    return {api: chance.choice(versions) for api, versions in served().items()}


class Sequence:
    def __init__(self, w, seed):
        self.w, self.chance = w, random.Random(seed)
        self.topic, self.partitions = asks.topic(w), 2
        self.producer, self.sequence = w.do(asks.init_producer())["ProducerId"], 0
        self.classic, self.member, self.generation = w.name("classic"), "nobody", 0
        self.modern, self.members = w.name("modern"), {}

    def run(self):
        steps = [self.produce] * 4 + [
            self.produce_idempotently,
            self.fetch,
            self.commit,
            self.beat,
        ] * 3
        steps += [self.join, self.sync, self.enter, self.fetch_offsets, self.list_offsets] * 2
        steps += [self.heartbeat, self.leave, self.quit, self.describe, self.delete_offsets]
        steps += [self.delete_group, self.delete_records, self.grow]
        for _ in range(STEPS):
            self.chance.choice(steps)()

    def pick(self, *choices):
        return self.chance.choice(choices)

    def index(self):
        return self.pick(0, 0, 0, 0, 1, 1, 2)

    def group(self):
        return self.pick(self.classic, self.modern, self.w.name("plain"))

    def near(self, number):
        return number + self.pick(0, 0, 0, 0, 0, -1, 1)

    def records(self, **more):
        values = ["x" * self.chance.randrange(40) for _ in range(self.pick(1, 2, 5))]
        return batch(
            *values,
            key=self.pick(None, "k"),
            time=self.chance.randrange(9000),
            flags=self.pick(0, 0, GZIP),
            **more,
        ), len(values)

    def produce(self):
        self.w.ask(asks.produce(self.w, self.topic, self.records()[0], self.index()))

    def produce_idempotently(self):
        # The brokers differ on a first batch whose sequence is not 0.
        sequence = self.near(self.sequence) if self.sequence else 0
        records, count = self.records(
            producer=(self.producer, self.pick(0, 0, 0, 0, 0, 1), sequence)
        )
        if is_clean(self.w.ask(asks.produce(self.w, self.topic, records))):
            self.sequence = sequence + count

    def fetch(self):
        each = {"PartitionMaxBytes": self.pick(1, 150, 400, 1 << 20)}
        indexes, more = (
            self.pick([0], [1], [0, 1], [1, 0, 2]),
            {"MaxBytes": self.pick(200, 1 << 20), "IsolationLevel": self.pick(0, 1)},
        )
        self.w.ask(asks.fetch(self.w, self.topic, self.chance.randrange(6), indexes, each, **more))

    def list_offsets(self):
        self.w.ask(
            asks.list_offsets(
                self.topic, self.pick(-1, -2, -3, self.chance.randrange(9000)), [0, 1, 2]
            )
        )

    def delete_records(self):
        self.w.ask(asks.delete_records(self.topic, self.pick(-1, 0, 1, 3, 8), self.index()))

    def grow(self):
        """Kafka's groups hear of new partitions a moment later, so only a topic without members grows."""
        count = self.partitions + self.pick(0, 1)
        if not self.members and is_clean(self.w.ask(asks.create_partitions(self.topic, count))):
            self.partitions = count
            asks.await_partitions(self.w, self.topic, count)

    def commit(self):
        group, name = self.group(), self.pick("a", "b")
        member, number = (
            (self.member, self.generation)
            if group == self.classic
            else (name, self.members.get(name, [0])[0])
        )
        standing = self.pick(("", -1), (member, self.near(number)), (member, number))
        self.w.ask(
            asks.commit(group, self.topic, self.chance.randrange(9), *standing, self.index())
        )

    def fetch_offsets(self):
        name = self.pick(self.topic, None)
        self.w.ask(
            asks.fetch_offsets(
                self.group(), name if self.w.version("OffsetFetch") > 1 else self.topic
            )
        )

    def delete_offsets(self):
        self.w.ask(asks.delete_offsets(self.group(), self.topic, self.index()))

    def delete_group(self):
        self.w.ask(("DeleteGroups", {"GroupsNames": [self.group()]}))

    def describe(self):
        self.w.ask(self.pick(asks.describe_group, asks.describe_consumers)(self.group()))

    def join(self):
        """The classic group has one member at a time, so no request is parked."""
        terms = {"topics": self.pick([self.topic], [self.topic], [])}
        reply = self.w.ask(asks.join(self.classic, self.member, **terms))
        if reply["ErrorCode"] == 25:
            reply = self.w.ask(asks.join(self.classic, **terms))
        if reply["ErrorCode"] == 79:
            reply = self.w.ask(asks.join(self.classic, reply["MemberId"], **terms))
        self.member, self.generation = reply["MemberId"], reply["GenerationId"]

    def sync(self):
        self.w.ask(
            asks.sync(self.classic, self.member, self.near(self.generation), {self.member: b"work"})
        )

    def heartbeat(self):
        self.w.ask(asks.heartbeat(self.classic, self.member, self.near(self.generation)))

    def leave(self):
        self.w.ask(asks.leave(self.classic, self.member))

    def follow(self, name, reply):
        if is_clean(reply):
            told = reply["Assignment"] and reply["Assignment"]["TopicPartitions"]
            self.members[name] = (
                reply["MemberEpoch"],
                self.members.get(name, (0, []))[1] if told is None else told,
            )

    def enter(self):
        """Only a known member has no topics, since a new one can meet a bug of Kafka's."""
        name, topics = self.pick("a", "b"), self.pick([self.topic], [self.topic], [])
        topics = topics if name in self.members else [self.topic]
        self.follow(name, self.w.ask(asks.enter(self.modern, name, *topics)))

    def beat(self):
        name = self.pick("a", "b")
        epoch, owned = self.members.get(name, (1, []))
        more = self.pick({}, {"TopicPartitions": owned}, {"TopicPartitions": owned})
        self.follow(
            name, self.w.ask(asks.beat(self.modern, name, max(1, self.near(epoch)), **more))
        )

    def quit(self):
        name = self.pick("a", "b")
        self.w.ask(asks.beat(self.modern, name, -1))
        self.members.pop(name, None)
