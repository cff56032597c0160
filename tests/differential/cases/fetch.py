from asks import (
    await_deletion,
    delete_records,
    delete_topics,
    fetch,
    filled,
    list_offsets,
    produce,
    topic,
)
from batches import GZIP, batch
from world import is_clean

from cases import case


@case("Fetch")
def from_each_offset(w):
    name = filled(w)
    for offset in [0, 1, 3, 5, 6, 7, -1]:
        w.ask(fetch(w, name, offset))
    w.ask(fetch(w, name, IsolationLevel=1))


@case("Fetch")
def missing_places(w):
    w.ask(fetch(w, topic(w), indexes=[1, 2, -1]))
    w.ask(fetch(w, w.name("missing")))
    w.ask(("Fetch", {}))


@case("Fetch")
def byte_limits(w):
    name = filled(w)
    w.do(produce(w, name, batch("other"), 1))
    first = len(batch("a", "b", "c", key="k"))
    for limit in [0, 1, first, first + 5, first + 65]:
        w.ask(fetch(w, name, indexes=[0, 1], each={"PartitionMaxBytes": limit}))
        w.ask(fetch(w, name, indexes=[1, 0], MaxBytes=limit))


@case("Fetch")
def waits(w):
    name = topic(w)
    w.ask(fetch(w, name, MinBytes=1, MaxWaitMs=20))
    waiting = w.start(fetch(w, name, MinBytes=1, MaxWaitMs=50_000), "reader")
    w.do(produce(w, name, batch("a")))
    w.note("Fetch", waiting())
    w.ask(fetch(w, name, MinBytes=1 << 20, MaxWaitMs=20))
    w.ask(fetch(w, name, 9, MinBytes=1, MaxWaitMs=50_000))


@case("Fetch", since=9)
def leader_epochs(w):
    name = filled(w)
    for each in [
        {"CurrentLeaderEpoch": 0},
        {"CurrentLeaderEpoch": 3},
        {"CurrentLeaderEpoch": -2},
        {"LastFetchedEpoch": 0},
        {"LastFetchedEpoch": 3},
    ]:
        w.ask(fetch(w, name, 4, each=each))
    w.ask(fetch(w, name, 9, each={"LastFetchedEpoch": 0}))


@case("Fetch", since=7)
def sessions(w):
    name = filled(w)
    w.ask(fetch(w, name, SessionId=12345, SessionEpoch=1))
    w.ask(fetch(w, name, SessionId=12345, SessionEpoch=-1))
    w.ask(("Fetch", {"SessionEpoch": 0}))
    opened = w.ask(fetch(w, name, SessionEpoch=0))
    end, epochs = opened["Responses"][0]["Partitions"][0]["HighWatermark"], iter(range(1, 99))
    topic = {key: fetch(w, name)[1]["Topics"][0][key] for key in ["Topic", "TopicId"]}

    def go_on(request=("Fetch", {}), **more):
        w.ask(
            (
                request[0],
                request[1]
                | {"SessionId": opened["SessionId"], "SessionEpoch": next(epochs)}
                | more,
            )
        )

    def forget(*indexes):
        go_on(ForgottenTopicsData=[topic | {"Partitions": list(indexes)}])

    go_on()
    go_on(fetch(w, name, end))
    w.ask(("Fetch", {"SessionId": opened["SessionId"], "SessionEpoch": 9}))
    go_on(fetch(w, name, indexes=(1, 7)))
    go_on()
    forget(7)
    w.do(produce(w, name, batch("new")))
    go_on()
    go_on(fetch(w, name, end + 1))
    go_on(fetch(w, name, end + 5))
    go_on(fetch(w, name, end + 1))
    forget(0, 1)
    go_on()


@case("ListOffsets")
def each_kind_of_timestamp(w):
    name = filled(w)
    for timestamp in [-1, -2, -3, -4, -5, -6, -9, 0, 1005, 1020, 2000, 5000, 5001]:
        w.ask(list_offsets(name, timestamp, [0, 1]))


@case("ListOffsets")
def refusals(w):
    name = topic(w)
    w.ask(list_offsets(name, -1, [2, -1]))
    w.ask(list_offsets(name, -1, [0, 0, 1]))
    w.ask(list_offsets(w.name("missing"), -1))
    for epoch in [0, 3, -2]:
        w.ask(list_offsets(name, -1, epoch=epoch))


@case("OffsetForLeaderEpoch")
def ends_of_epochs(w):
    name = filled(w)
    for place, index, epoch, current in [
        (name, 0, 0, -1),
        (name, 1, 0, -1),
        (name, 0, 3, -1),
        (name, 0, -1, -1),
        (name, 0, 0, 3),
        (name, 0, 0, -2),
        (name, 9, 0, -1),
        (w.name("missing"), 0, 0, -1),
    ]:
        partitions = [{"Partition": index, "LeaderEpoch": epoch, "CurrentLeaderEpoch": current}]
        w.ask(
            (
                "OffsetForLeaderEpoch",
                {"ReplicaId": -1, "Topics": [{"Topic": place, "Partitions": partitions}]},
            )
        )


@case("DeleteRecords")
def moves_the_start(w):
    name = filled(w)
    for offset in [1, 0, 7, -2, -1]:
        w.ask(delete_records(name, offset))
        w.ask(list_offsets(name, -2))
        w.ask(fetch(w, name, 1))


@case("DeleteRecords")
def refused_deletions(w):
    w.ask(delete_records(w.name("missing"), 0))
    w.ask(delete_records(topic(w), 0, 9))
    w.ask(delete_records(filled(w, "compacted", configs={"cleanup.policy": "compact"}), 1))
    w.ask(delete_records("__consumer_offsets", 0))


@case("Fetch")
def stops_at_the_end_of_a_segment(w):
    name = filled(w, configs={"segment.ms": "10000"})
    w.do(produce(w, name, batch("later", time=99_000)))
    for offset in [0, 5, 6]:
        w.ask(fetch(w, name, offset))


@case("Fetch")
def odd_requests(w):
    name = filled(w)
    w.ask(fetch(w, name, indexes=[0, 1, 0]))
    w.ask(fetch(w, name, each={"PartitionMaxBytes": -1}))
    for more in [
        {"MaxBytes": -1},
        {"MinBytes": -1, "MaxWaitMs": -1},
        {"ReplicaId": 7, "ReplicaState": {"ReplicaId": 7}},
        {"RackId": "rack"},
    ]:
        w.ask(fetch(w, name, **more), until=bool)


@case("Fetch")
def of_a_deleted_topic_while_waiting(w):
    name = topic(w)
    waiting = w.start(fetch(w, name, MinBytes=1, MaxWaitMs=50_000), "reader")
    w.do(delete_topics(name))
    await_deletion(w, name)
    assert not is_clean(waiting())
    w.ask(fetch(w, name))


@case("ListOffsets")
def after_records_are_deleted(w):
    name = filled(w)
    for offset in [2, 4, 6]:
        w.ask(delete_records(name, offset))
        w.ask(fetch(w, name, 3))
        for timestamp in [0, 4000, -3, -4]:
            w.ask(list_offsets(name, timestamp))


@case("ListOffsets")
def inside_compressed_and_restamped_batches(w):
    name = topic(w)
    w.do(produce(w, name, batch("a", "b", "c", flags=GZIP)))
    stamped = topic(w, "stamped", configs={"message.timestamp.type": "LogAppendTime"})
    w.do(produce(w, stamped, batch("a", "b")))
    for place, timestamp in [(name, 1005), (name, -3), (stamped, 1005), (stamped, -3)]:
        w.ask(list_offsets(place, timestamp))
