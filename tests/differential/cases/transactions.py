from asks import (
    Writer,
    consumer_group,
    fetch,
    fetch_offsets,
    init_producer,
    list_offsets,
    produce,
    stable,
    topic,
)
from batches import batch

from cases import case


def wrong_standings(w, writer):
    return [
        {"ProducerEpoch": writer.epoch + 1},
        {"ProducerId": writer.producer + 10**6},
        {"TransactionalId": w.name("unknown")},
        {"TransactionalId": ""},
    ]


def writing(w):
    name, writer = topic(w), Writer(w)
    w.do(writer.write(name, "a", "b"))
    return name, writer


@case("InitProducerId")
def new_and_repeated(w):
    for id in [None, w.name("x"), w.name("x"), ""]:
        w.ask(init_producer(id))
    for timeout in [0, 2**31 - 1]:
        w.ask(init_producer(w.name("y"), TransactionTimeoutMs=timeout))


@case("InitProducerId")
def fences_an_open_transaction(w):
    name, writer = writing(w)
    w.ask(init_producer(writer.id))
    w.ask(writer.write(name, "late"))
    w.ask(writer.end())
    w.ask(fetch(w, name, IsolationLevel=1))


@case("InitProducerId", since=3)
def with_a_known_identity(w):
    writer = Writer(w)
    for id, epoch in [
        (writer.producer, 0),
        (writer.producer, 0),
        (writer.producer, 5),
        (writer.producer + 10**6, 1),
        (writer.producer, -1),
        (-1, 0),
    ]:
        w.ask(init_producer(writer.id, ProducerId=id, ProducerEpoch=epoch))


@case("AddPartitionsToTxn")
def enlists(w):
    name, writer = topic(w), Writer(w)
    for request in [
        writer.enlist(name, 0, 9),
        writer.enlist(w.name("missing")),
        writer.enlist(name, verify=True),
        writer.enlist(name, 0),
        writer.enlist(name, 0, 1, verify=True),
    ]:
        w.ask(request)
    w.ask(writer.describe())


@case("AddPartitionsToTxn")
def refused_partitions(w):
    name, writer = topic(w), Writer(w)
    for standing in wrong_standings(w, writer):
        w.ask(writer.enlist(name, **standing))


@case("AddOffsetsToTxn")
def adds_a_group(w):
    writer = Writer(w)
    for standing in [*wrong_standings(w, writer), {}]:
        w.ask(writer.add_group("fixed", **standing))
    w.ask(writer.describe())


@case("Produce")
def in_a_transaction(w):
    name, writer = topic(w), Writer(w)
    w.ask(writer.write(name, "unannounced", index=1))
    w.do(writer.enlist(name))
    w.ask(writer.write(name, "a"))
    w.ask(produce(w, name, batch("plain", producer=(writer.producer, writer.epoch, 1))))


@case("EndTxn")
def commits_and_aborts(w):
    for commit in [True, False]:
        name, writer = topic(w, str(commit)), Writer(w, str(commit))
        w.do(writer.write(name, "a"))
        w.ask(writer.end(commit))
        writer.await_end()
        w.ask(writer.end(commit))
        w.ask(writer.end(not commit))
        writer.await_end()
        w.ask(fetch(w, name, IsolationLevel=1))


@case("EndTxn")
def refused_ends(w):
    _, writer = writing(w)
    for standing in wrong_standings(w, writer):
        w.ask(writer.end(**standing))
    for commit in [True, False]:
        w.ask(Writer(w, f"idle-{commit}").end(commit))


@case("Fetch")
def isolation(w):
    name, writer = writing(w)
    for commit in [False, True]:
        w.do(produce(w, name, batch("plain")))
        for level in [0, 1]:
            w.ask(fetch(w, name, IsolationLevel=level))
        writer.finish(commit)
        w.do(writer.write(name, "next"))
    for offset in [0, 4, 7]:
        w.ask(fetch(w, name, offset, IsolationLevel=1))


@case("ListOffsets")
def isolation_of_offsets(w):
    name, _ = writing(w)
    for timestamp in [-1, -3, 1005]:
        for level in [0, 1]:
            w.ask(list_offsets(name, timestamp, IsolationLevel=level))


@case("TxnOffsetCommit")
def pending_offsets(w):
    name, writer, group = topic(w), Writer(w), w.name("g")
    for offset, commit in [(5, True), (9, False)]:
        w.do(writer.add_group(group))
        w.ask(writer.commit(group, name, offset))
        for is_stable in [False, True]:
            w.ask(fetch_offsets(group, name, RequireStable=is_stable))
        writer.finish(commit)
        w.ask(fetch_offsets(group, name, RequireStable=True))


@case("TxnOffsetCommit")
def refused_offsets(w):
    name, writer, group = topic(w), Writer(w), w.name("g")
    w.ask(writer.commit(group, name, 1))
    w.do(writer.add_group(group))
    w.ask(writer.commit(group, w.name("missing"), 1))
    for standing in wrong_standings(w, writer)[:3]:
        w.ask(writer.commit(group, name, 1, **standing))


@case("TxnOffsetCommit", since=3)
def offsets_of_members(w):
    (modern, name), writer = consumer_group(w, "new"), Writer(w)
    for group, member, generation in [
        (*stable(w), 1),
        (modern, "a", 2),
        (w.name("missing"), "a", 1),
    ]:
        w.do(writer.add_group(group))
        for id, number in [
            (member, generation),
            (member, generation + 1),
            (member, generation - 1),
            ("nobody", generation),
            ("", -1),
        ]:
            w.ask(writer.commit(group, name, 1, MemberId=id, GenerationIdOrMemberEpoch=number))


@case("WriteTxnMarkers")
def an_operators_abort(w):
    name, writer = writing(w)
    topics = [
        {"Name": name, "PartitionIndexes": [0, 9]},
        {"Name": w.name("missing"), "PartitionIndexes": [0]},
    ]
    for epoch in [writer.epoch + 1, writer.epoch]:
        w.ask(
            (
                "WriteTxnMarkers",
                {
                    "Markers": [
                        {"ProducerId": writer.producer, "ProducerEpoch": epoch, "Topics": topics}
                    ]
                },
            )
        )
    w.ask(fetch(w, name, IsolationLevel=1))


@case("DescribeTransactions")
def each_state(w):
    w.ask(Writer(w, "idle").describe())
    name, writer = writing(w)
    w.ask(writer.describe())
    w.ask(("DescribeProducers", {"Topics": [{"Name": name, "PartitionIndexes": [0]}]}))
    writer.finish(True)
    w.ask(("DescribeTransactions", {"TransactionalIds": [writer.id, w.name("unknown"), ""]}))


@case("ListTransactions")
def filters(w):
    _, writer = writing(w)
    Writer(w, "idle")
    for more in [
        {},
        {"StateFilters": ["Ongoing", "nonsense"]},
        {"ProducerIdFilters": [writer.producer]},
        {"DurationFilter": 10**7},
        {"TransactionalIdPattern": ".*idle"},
        {"TransactionalIdPattern": "("},
    ]:
        w.ask_own(("ListTransactions", more), "TransactionStates", "TransactionalId")


@case("WriteTxnMarkers")
def a_marker_with_a_high_coordinator_epoch(w):
    name, writer = writing(w)
    marker = {"ProducerId": writer.producer, "ProducerEpoch": writer.epoch, "CoordinatorEpoch": 5}
    topics = [{"Name": name, "PartitionIndexes": [0]}]
    w.ask(("WriteTxnMarkers", {"Markers": [marker | {"Topics": topics}]}))
    w.ask(writer.end(False))
    w.ask_briefly(writer.describe(), lambda reply: "CompleteAbort" in str(reply))


@case("WriteTxnMarkers", since=2)
def a_marker_of_the_newer_protocol_must_raise_the_epoch(w):
    name, writer = writing(w)
    topics = [{"Name": name, "PartitionIndexes": [0]}]
    for step in [0, 1, 1, 0]:
        marker = {"ProducerId": writer.producer, "ProducerEpoch": writer.epoch + step}
        marker |= {"TransactionVersion": 2, "Topics": topics}
        w.ask(("WriteTxnMarkers", {"Markers": [marker]}))
        w.ask(list_offsets(name, -1, IsolationLevel=1))
