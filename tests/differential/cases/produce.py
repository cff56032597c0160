from asks import fetch, init_producer, list_offsets, produce, topic
from batches import CONTROL, GZIP, TRANSACTIONAL, batch, lz4_batch

from cases import case


@case("Produce")
def appends(w):
    name = topic(w)
    for records, acks in [
        (batch("a", "b"), -1),
        (batch(None, key="k"), 1),
        (batch("c", "d", flags=GZIP), -1),
        (batch("e", time=-1), -1),
    ]:
        w.ask(produce(w, name, records, Acks=acks))
    w.ask(fetch(w, name))


@case("Produce")
def missing_places(w):
    name = topic(w)
    for place, index in [(w.name("missing"), 0), ("bad name", 0), (name, 2), (name, -1)]:
        w.ask(produce(w, place, batch("a"), index))
    w.topic_ids["__consumer_offsets"] = w.do(
        ("Metadata", {"Topics": [{"Name": "__consumer_offsets"}]})
    )["Topics"][0]["TopicId"]
    w.ask(produce(w, "__consumer_offsets", batch("a", key="k")))


@case("Produce")
def acks(w):
    name = topic(w)
    w.ask(produce(w, name, batch("a"), Acks=2))
    w.start(produce(w, name, batch("a"), Acks=0))
    w.ask(list_offsets(name, -1))
    w.ask(produce(w, name, batch("a"), 9, Acks=0))


@case("Produce")
def too_few_replicas(w):
    name = topic(w, configs={"min.insync.replicas": "2"})
    for acks in [-1, 1]:
        w.ask(produce(w, name, batch("a"), Acks=acks))


@case("Produce")
def bad_batches(w):
    name, good = topic(w), batch("a", "b")
    for records in [
        good[:-1] + b"\1",
        good[:-3],
        good[:10],
        b"",
        good * 2,
        batch(),
        batch("a", count=2),
        batch("a", "b", count=1),
        batch("a", base=5),
        batch("a", flags=CONTROL),
        batch("a", magic=1),
        batch("a", flags=6),
    ]:
        w.ask(produce(w, name, records))
    w.ask(list_offsets(name, -1))


@case("Produce")
def an_empty_lz4_block(w):
    name = topic(w)
    for at in range(3):
        w.ask(produce(w, name, lz4_batch("a", "b", empty_at=at)))
    w.ask(list_offsets(name, -1))


@case("Produce")
def a_topics_rules(w):
    w.ask(produce(w, topic(w, "small", configs={"max.message.bytes": "100"}), batch("x" * 200)))
    compacted = topic(w, "compacted", configs={"cleanup.policy": "compact"})
    for flags in [0, GZIP]:
        w.ask(produce(w, compacted, batch("a", "b", flags=flags)))
    w.ask(
        produce(
            w, topic(w, "recent", configs={"message.timestamp.before.max.ms": "1000"}), batch("a")
        )
    )
    w.ask(produce(w, topic(w, "any"), batch("a", time=2**50)))


@case("Produce")
def rewritten_batches(w):
    for at, (key, value, flags) in enumerate(
        [
            ("message.timestamp.type", "LogAppendTime", 0),
            ("compression.type", "gzip", 0),
            ("compression.type", "uncompressed", GZIP),
        ]
    ):
        name = topic(w, f"t{at}", configs={key: value})
        w.ask(produce(w, name, batch("a", "b", flags=flags)))
        w.ask(fetch(w, name))


@case("Produce")
def several_partitions(w):
    name = topic(w)
    api, request = produce(w, name, batch("a"))
    request["TopicData"][0]["PartitionData"] += [
        {"Index": it, "Records": batch("b")} for it in [1, 5]
    ]
    w.ask((api, request))


@case("Produce")
def one_partition_twice(w):
    name = topic(w)
    api, request = produce(w, name, batch("a"))
    request["TopicData"][0]["PartitionData"].append({"Index": 0, "Records": batch("b", "c")})
    w.ask((api, request))
    w.ask(list_offsets(name, -1))


@case("Produce")
def sequences(w):
    name, id = topic(w), w.do(init_producer())["ProducerId"]
    steps = [
        (0, 0),
        (0, 0),
        (0, 2),
        (0, 9),
        (0, 4),
        (0, 6),
        (0, 8),
        (0, 10),
        (0, 2),
        (0, 0),
        (1, 3),
        (1, 0),
        (0, 12),
        (1, -1),
    ]
    for epoch, sequence in steps:
        w.ask(produce(w, name, batch("a", "b", producer=(id, epoch, sequence))))


@case("Produce")
def a_first_batch_that_is_overtaken(w):
    name, id = topic(w), w.do(init_producer())["ProducerId"]
    for sequence in [2, 0]:
        w.ask(produce(w, name, batch("a", "b", producer=(id, 0, sequence))))


@case("Produce")
def transactional_without_a_transaction(w):
    name, id = topic(w), w.do(init_producer())["ProducerId"]
    records = batch("a", flags=TRANSACTIONAL, producer=(id, 0, 0))
    w.ask(produce(w, name, records))
    w.ask(produce(w, name, records, TransactionalId=w.name("unknown")))


@case("DescribeProducers")
def producers(w):
    name, id = topic(w), w.do(init_producer())["ProducerId"]
    w.do(produce(w, name, batch("a", "b", producer=(id, 0, 0))))
    w.ask(
        (
            "DescribeProducers",
            {
                "Topics": [
                    {"Name": it, "PartitionIndexes": [0, 1, 9]}
                    for it in [name, w.name("missing"), "bad name"]
                ]
            },
        )
    )


@case("Produce")
def nothing_to_write(w):
    name = topic(w)
    w.ask(("Produce", {"Acks": -1}))
    w.ask(("Produce", {"Acks": -1, "TopicData": [{"Name": name, "TopicId": w.topic_ids[name]}]}))


@case("Produce")
def sequences_wrap_around(w):
    # A producer of another cluster may start at any sequence in a partition that has been written.
    name, id = topic(w), 2**40
    w.do(produce(w, name, batch("a")))
    for sequence in [2**31 - 2, 1, 3]:
        w.ask(produce(w, name, batch("a", "b", "c", producer=(id, 0, sequence))))
    w.ask(produce(w, name, batch("a", producer=(id, -1, 0))))


@case("Produce")
def text_that_is_not_utf8(w):
    w.ask(produce(w, b"\xff\xfe", batch("a")))


@case("Produce")
def larger_than_a_segment(w):
    name = topic(w, configs={"segment.bytes": str(1 << 20), "max.message.bytes": str(2 << 20)})
    w.ask(produce(w, name, batch("x" * (1 << 20))))


@case("Produce", since=13)
def null_records(w):
    w.ask_briefly(produce(w, topic(w), None))
