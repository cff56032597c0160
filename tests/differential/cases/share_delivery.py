"""Share sessions, and what becomes of the records that they acquire."""

import time

import asks
from asks import Writer, produce
from batches import GZIP, batch
from shares import (
    ACCEPT,
    CLOSE,
    GAP,
    OPEN,
    RECORD_LIMIT,
    REJECT,
    RELEASE,
    RENEW,
    RENEWING,
    Worker,
    ask_offsets,
    beside,
    configure,
    enter,
    has_records,
    numbered,
    queue,
    settle,
    worker,
)
from world import World

from cases import case

FETCH, ACKNOWLEDGE = "ShareFetch", "ShareAcknowledge"


@case(FETCH)
def acquires_and_accepts(w: World) -> None:
    a = worker(w, 3, 1, 2)
    a.take()
    ask_offsets(a)
    beside(a).fetch()
    a.fetch((0, 3, ACCEPT))
    ask_offsets(a)
    a.fetch(indexes=[])
    w.do(produce(w, a.name, batch("x", "y", flags=GZIP)))
    a.take((4, 5, ACCEPT), MaxBytes=1)
    a.fetch((6, 7, ACCEPT), ShareSessionEpoch=CLOSE)
    ask_offsets(a)


@case(FETCH)
def whole_batches(w: World) -> None:
    a = worker(w, 3, 3, 3, 3, 3, 3, 3, 3, 3)
    a.take(MaxRecords=1)
    a.take(MaxRecords=4)
    a.take(MaxBytes=1)
    a.take(MaxBytes=120)
    a.take(BatchSize=4)


@case(FETCH, since=2)
def a_limit_on_records(w: World) -> None:
    a = worker(w, 5, 5, 5)
    b = beside(a)
    a.take(MaxRecords=2, **RECORD_LIMIT)
    b.take(MaxRecords=2, **RECORD_LIMIT)
    a.acknowledge((0, 1, RELEASE, ACCEPT))
    a.take(MaxRecords=4, **RECORD_LIMIT)
    b.take(MaxRecords=1)
    b.take(MaxRecords=100, BatchSize=2, **RECORD_LIMIT)
    ask_offsets(a)


@case(FETCH)
def sessions(w: World) -> None:
    a = worker(w, 2)
    for epoch in [1, CLOSE, -2]:
        a.fetch(ShareSessionEpoch=epoch)
    a.fetch((0, 1, ACCEPT))
    a.take()
    for epoch in [2, -2]:
        a.fetch(ShareSessionEpoch=epoch)
    a.fetch()
    a.fetch(ShareSessionEpoch=OPEN)
    a.fetch((0, 0, ACCEPT))
    a.fetch(ShareSessionEpoch=CLOSE)
    a.fetch(ShareSessionEpoch=1)
    beside(a).take()


@case(FETCH)
def partitions_come_and_go(w: World) -> None:
    name = numbered(w, 2)
    a = Worker(w, queue(w, name, indexes=[0, 1]), name)
    a.fetch(indexes=[])
    a.fetch(indexes=[1])
    a.take()
    a.fetch(indexes=[], ForgottenTopicsData=[{"TopicId": w.topic_ids[name], "Partitions": [0]}])
    w.do(produce(w, name, batch("x")))
    w.do(produce(w, name, batch("y"), 1))
    a.take(indexes=[])
    beside(a).take()
    a.acknowledge((0, 1, ACCEPT))


@case(FETCH)
def a_closed_connection_releases_records(w: World) -> None:
    a = worker(w, 2)
    a.take()
    w.connections.pop(a.line).socket.close()
    beside(a).take()
    a.fetch()


@case(FETCH)
def bad_fetches(w: World) -> None:
    a = worker(w)
    for more in [
        {"GroupId": None},
        {"GroupId": ""},
        {"MemberId": None},
        {"MemberId": ""},
        {"MemberId": "x" * 37},
        {"MemberId": "x"},
        {"MaxRecords": 0},
        {"BatchSize": 0},
        {"MaxWaitMs": -1},
        {"ShareAcquireMode": 9},
    ]:
        a.fetch(**{"ShareSessionEpoch": OPEN} | more)


@case(FETCH)
def what_is_not_there(w: World) -> None:
    a = worker(w, 1)
    Worker(w, a.group, w.name("missing"), "b").fetch()
    beside(a, "c").fetch(indexes=[7])
    beside(a, "d").fetch(indexes=[1], MaxWaitMs=1000)
    Worker(w, w.name("missing"), a.name, "e").fetch(MaxWaitMs=1000)
    Worker(w, asks.stable(w, "classic")[0], a.name, "f").fetch(MaxWaitMs=1000)


@case(FETCH, since=2)
def where_a_new_group_starts(w: World) -> None:
    name = numbered(w, 2, 2, partitions=1)
    w.do(produce(w, name, batch("recent", time=int(time.time() * 1000))))
    w.do(asks.delete_records(name, 1))
    for line, reset in [("a", "earliest"), ("b", "latest"), ("c", "by_duration:PT1H")]:
        it = Worker(w, w.name(line), name, line)
        configure(w, it.group, {"share.auto.offset.reset": reset})
        settle(w, enter(it.group, it.id, name), 1)
        ask_offsets(it)
        reply = it.send(it.fetching(MaxWaitMs=500 if reset == "latest" else 10_000))
        w.note(FETCH, {"Acquired": reply["Responses"][0]["Partitions"][0]["AcquiredRecords"]})
        ask_offsets(it)


@case(FETCH, since=2)
def no_record_is_recent_enough(w: World) -> None:
    name = numbered(w, 2, partitions=1)
    it = Worker(w, w.name("g"), name)
    configure(w, it.group, {"share.auto.offset.reset": "by_duration:PT1H"})
    settle(w, enter(it.group, it.id, name), 1)
    it.fetch(MaxWaitMs=500)


@case(FETCH, since=2)
def the_delivery_limit(w: World) -> None:
    a = worker(w, 2, settings={"share.delivery.count.limit": "2"})
    a.take()
    a.acknowledge((0, 1, RELEASE))
    a.take()
    a.acknowledge((0, 1, RELEASE))
    a.fetch()
    ask_offsets(a)


@case(FETCH, since=2)
def records_that_keep_coming_back(w: World) -> None:
    a = worker(w, 8, 2)
    for _ in range(12):
        acquired = a.take()["Responses"][0]["Partitions"][0]["AcquiredRecords"]
        a.acknowledge(*[(it["FirstOffset"], it["LastOffset"], RELEASE) for it in acquired])
    ask_offsets(a)


@case(FETCH, since=2)
def the_limit_on_locks(w: World) -> None:
    a = worker(w, 60, 60, 60, 60, 60, settings={"share.partition.max.record.locks": "100"})
    b = beside(a)
    a.take()
    b.fetch()
    a.acknowledge((1, 119, ACCEPT))
    b.fetch()
    ask_offsets(a)
    a.acknowledge((0, 0, RELEASE))
    b.take()
    b.acknowledge((0, 0, ACCEPT))
    b.take(**RECORD_LIMIT)


@case(FETCH, since=2)
def a_lock_expires(w: World) -> None:
    a = worker(w, 2, settings={"share.record.lock.duration.ms": "1000"})
    a.take()
    a.acknowledge((0, 0, ACCEPT))
    beside(a).take()
    a.acknowledge((1, 1, ACCEPT))


@case(FETCH, since=2)
def renews_in_a_fetch(w: World) -> None:
    a = worker(w, 2, 2)
    a.take(MaxRecords=2)
    a.fetch((0, 1, RENEW, ACCEPT), **RENEWING)
    for name in ["MaxWaitMs", "MinBytes", "MaxBytes", "MaxRecords"]:
        a.fetch((0, 0, RENEW), **RENEWING | {name: 1})
    a.take((0, 0, RENEW))


def with_transactions(w: World, level: str) -> Worker:
    """Offsets 0–1 are aborted, 3 is committed, 5 is plain, 6 is open, and 2 and 4 are markers."""
    a, writer = worker(w, settings={"share.isolation.level": level}), Writer(w)
    for values, commit in [("ab", False), ("c", True)]:
        w.do(writer.write(a.name, *values))
        writer.finish(commit)
    w.do(produce(w, a.name, batch("d")))
    w.do(writer.write(a.name, "e"))
    a.take()
    return a


@case(FETCH, since=2)
def reads_committed(w: World) -> None:
    a = with_transactions(w, "read_committed")
    a.fetch((2, 5, GAP, ACCEPT, GAP, ACCEPT))
    ask_offsets(a)


@case(FETCH, since=2)
def reads_uncommitted(w: World) -> None:
    a = with_transactions(w, "read_uncommitted")
    a.fetch((0, 6, ACCEPT, ACCEPT, GAP, ACCEPT, GAP, ACCEPT, ACCEPT))
    ask_offsets(a)


@case(FETCH, since=2)
def after_records_are_deleted(w: World) -> None:
    a = worker(w, 3, 3, 3)
    a.take(MaxRecords=3)
    w.do(asks.delete_records(a.name, 7))
    ask_offsets(a)
    # Kafka's first fetch only finds out that the log starts later.
    if not has_records(reply := a.send(a.fetching())):
        reply = a.send(a.fetching(MaxWaitMs=10_000))
    w.note(FETCH, reply)
    a.acknowledge((0, 2, ACCEPT))
    a.acknowledge((7, 7, ACCEPT))
    ask_offsets(a)


@case(FETCH, since=2)
def after_the_topic_is_deleted(w: World) -> None:
    a = worker(w, 3)
    a.take()
    w.do(asks.delete_topics(a.name))
    asks.await_deletion(w, a.name)
    a.fetch((0, 0, ACCEPT))
    a.acknowledge((1, 1, ACCEPT))
    ask_offsets(a)


@case(ACKNOWLEDGE)
def each_type(w: World) -> None:
    a = worker(w, 4, 4)
    b = beside(a)
    a.take()
    a.acknowledge((1, 4, ACCEPT, RELEASE, REJECT, GAP), (6, 7, RELEASE))
    ask_offsets(a)
    b.take()
    a.acknowledge((0, 0, ACCEPT))
    ask_offsets(a)
    a.acknowledge(ShareSessionEpoch=CLOSE)
    b.take((2, 2, ACCEPT))
    b.acknowledge((5, 7, ACCEPT), ShareSessionEpoch=CLOSE)
    ask_offsets(a)


@case(ACKNOWLEDGE)
def records_that_are_not_held(w: World) -> None:
    a = worker(w, 2, 2, 2, 2)
    b = beside(a)
    a.take(MaxRecords=4)
    b.take(MaxRecords=2)
    a.acknowledge((0, 0, ACCEPT), (2, 2, ACCEPT))
    for acks in [
        [(0, 0, ACCEPT)],
        [(2, 2, ACCEPT)],
        [(4, 5, ACCEPT)],
        [(4, 4, ACCEPT)],
        [(6, 7, ACCEPT)],
        [(1, 1, ACCEPT), (4, 5, ACCEPT)],
        [(3, 9, ACCEPT)],
        [(0, 1, ACCEPT)],
    ]:
        a.acknowledge(*acks)
        ask_offsets(a)


@case(ACKNOWLEDGE)
def bad_acknowledgements(w: World) -> None:
    a = worker(w, 4)
    a.acknowledge((0, 0, ACCEPT))
    a.acknowledge((0, 0, ACCEPT), ShareSessionEpoch=1)
    a.acknowledge(ShareSessionEpoch=CLOSE)
    a.take()
    a.acknowledge((0, 0, ACCEPT), ShareSessionEpoch=5)
    for acks in [
        [(1, 0, ACCEPT)],
        [(0, 0)],
        [(0, 2, ACCEPT, ACCEPT)],
        [(0, 0, 5)],
        [(0, 0, -1)],
        [(0, 0, RENEW)],
        [(2, 3, ACCEPT), (0, 1, ACCEPT)],
        [(0, 2, ACCEPT), (1, 3, ACCEPT)],
        [(-2, -1, ACCEPT)],
        [],
    ]:
        a.acknowledge(*acks)
    for index in [1, 7]:
        a.acknowledge((0, 0, ACCEPT), indexes=[index])
    a.acknowledge(indexes=[])
    for more in [{"GroupId": None}, {"GroupId": ""}, {"MemberId": None}, {"MemberId": ""}]:
        a.acknowledge(**more)
    a.name = w.name("missing")
    a.acknowledge((0, 0, ACCEPT))


@case(ACKNOWLEDGE, since=2)
def renews(w: World) -> None:
    a = worker(w, 3)
    b = beside(a)
    a.take()
    b.fetch()
    a.acknowledge((0, 2, RENEW), IsRenewAck=True)
    a.acknowledge((0, 1, RENEW, ACCEPT), IsRenewAck=True)
    a.acknowledge((1, 1, RENEW), IsRenewAck=True)
    b.acknowledge((0, 0, RENEW), IsRenewAck=True)
    configure(w, a.group, {"share.renew.acknowledge.enable": "false"})
    a.acknowledge((0, 0, RENEW), IsRenewAck=True)
    a.acknowledge((0, 0, ACCEPT), IsRenewAck=True)
    ask_offsets(a)
