"""Seeded random sequences of share groups' requests, by three workers on one partition."""

import random
import time

import asks
import shares
from batches import GZIP, batch
from shares import ACCEPT, CLOSE, OPEN, REJECT, RELEASE, RENEW, Acknowledgement, Worker
from world import World

STEPS = 40
# Kafka releases a closed session's records after it has answered, and no reply shows when.
RELEASE_SECONDS = 0.3


class ShareSequence:
    def __init__(self, w: World, seed: int):
        self.w, self.chance = w, random.Random(seed)
        self.topic, self.end = shares.numbered(w, partitions=1), 0
        settings = {
            "share.delivery.count.limit": self.pick("2", "3", "5"),
            "share.partition.max.record.locks": "100",
            "share.record.lock.duration.ms": "60000",
        }
        self.group = shares.queue(w, self.topic, settings)
        self.workers = [Worker(w, self.group, self.topic, line) for line in "abc"]
        # The ranges that each worker has acquired and not yet answered, and its member epoch.
        self.held: dict[Worker, list[tuple[int, int]]] = {it: [] for it in self.workers}
        self.epochs = dict.fromkeys(self.workers, 1)
        self.produce(self.workers[0])
        self.fetch(self.workers[0], wait=10_000)

    def run(self) -> None:
        steps = [self.produce] * 4 + [self.fetch] * 8 + [self.acknowledge] * 8 + [self.lag] * 2
        steps += [self.acknowledge_wildly, self.close, self.reopen]
        steps += [self.enter, self.beat, self.describe]
        for _ in range(STEPS):
            self.chance.choice(steps)(self.chance.choice(self.workers))

    def pick(self, *choices):
        return self.chance.choice(choices)

    def produce(self, _: Worker) -> None:
        count = self.pick(1, 2, 3, 5, 40)
        records = batch(*map(str, range(count)), flags=self.pick(0, 0, GZIP))
        self.w.do(asks.produce(self.w, self.topic, records))
        self.end += count

    def fetch(self, it: Worker, wait: int = 50) -> None:
        limits = {"MaxRecords": self.pick(1, 2, 4, 500), "BatchSize": self.pick(2, 500, 500)}
        reply = it.fetch(MaxWaitMs=wait, ShareAcquireMode=self.pick(0, 1), **limits)
        self.held[it] += [
            (acquired["FirstOffset"], acquired["LastOffset"])
            for topic in reply["Responses"]
            for acquired in topic["Partitions"][0]["AcquiredRecords"]
        ]

    def answer(self, first: int, last: int) -> Acknowledgement:
        types = [ACCEPT, ACCEPT, RELEASE, RELEASE, RELEASE, REJECT, RENEW]
        return first, last, *self.chance.choices(types, k=self.pick(1, 1, last - first + 1))

    def send(self, it: Worker, answer: Acknowledgement) -> None:
        it.acknowledge(answer, IsRenewAck=RENEW in answer[2:])

    def acknowledge(self, it: Worker) -> None:
        if held := self.held[it]:
            first, last = held.pop(self.chance.randrange(len(held)))
            middle = self.pick(last, self.chance.randint(first, last))
            held += [(middle + 1, last)] * (middle < last)
            self.send(it, self.answer(first, middle))

    def acknowledge_wildly(self, it: Worker) -> None:
        first = self.chance.randrange(self.end + 1)
        self.send(it, self.answer(first, first + self.pick(0, 1, 3)))

    def close(self, it: Worker) -> None:
        it.acknowledge(ShareSessionEpoch=CLOSE)
        self.held[it].clear()
        time.sleep(RELEASE_SECONDS)

    def reopen(self, it: Worker) -> None:
        it.epoch = OPEN
        self.fetch(it)

    def lag(self, it: Worker) -> None:
        shares.ask_offsets(it)

    def enter(self, it: Worker) -> None:
        self.epochs[it] = self.w.ask(shares.enter(self.group, it.line, self.topic))["MemberEpoch"]

    def beat(self, it: Worker) -> None:
        epoch = self.pick(self.epochs[it], self.epochs[it], self.epochs[it] + 1, -1)
        reply = self.w.ask(shares.beat(self.group, it.line, epoch))
        self.epochs[it] = max(reply["MemberEpoch"], self.epochs[it])

    def describe(self, _: Worker) -> None:
        self.w.ask(shares.describe(self.group))
