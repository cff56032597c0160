from asks import (
    UNKNOWN_ID,
    await_deletion,
    await_partitions,
    commit,
    creatable,
    create_partitions,
    create_topics,
    delete_topics,
    fetch,
    fetch_offsets,
    filled,
    metadata,
    topic,
)

from cases import case


@case("CreateTopics")
def creates(w):
    w.ask(
        create_topics(
            creatable(w.name("a"), 3, configs={"cleanup.policy": "compact"}),
            creatable(w.name("b"), -1, -1),
        )
    )
    await_partitions(w, w.name("a"), 3)
    w.ask(create_topics(creatable(w.name("a"))))
    w.ask(metadata(w.name("a")))


@case("CreateTopics")
def validates_only(w):
    w.ask(create_topics(creatable(w.name("new")), creatable(topic(w)), validateOnly=True))
    w.ask(metadata(w.name("new")))


@case("CreateTopics")
def bad_names(w):
    topic(w, "a.b")
    for name in ["", ".", "..", "a b", "é", "x" * 250, w.name("a_b"), "__cluster_metadata"]:
        w.ask(create_topics(creatable(name)))
    w.ask(create_topics(creatable(w.name("twice")), creatable(w.name("twice"))))


@case("CreateTopics")
def bad_counts(w):
    for partitions, replicas in [(0, 1), (-2, 1), (1, 0), (1, -2), (1, 2), (2**31 - 1, 1)]:
        w.ask(create_topics(creatable(w.name("t"), partitions, replicas)))


@case("CreateTopics")
def bad_settings(w):
    for key, value in [
        ("nonsense", "1"),
        ("retention.ms", "soon"),
        ("retention.ms", None),
        ("cleanup.policy", "never"),
        ("segment.bytes", "1"),
        ("min.insync.replicas", "0"),
    ]:
        w.ask(create_topics(creatable(w.name("t"), configs={key: value})))


@case("CreateTopics")
def assignments(w):
    def assigned(name, pairs, counts=(-1, -1)):
        return creatable(
            w.name(name),
            *counts,
            Assignments=[{"PartitionIndex": index, "BrokerIds": ids} for index, ids in pairs],
        )

    for pairs in [[(0, [7])], [(1, [1])], [(0, [1, 1])], [(0, [])], [(0, [1]), (0, [1])]]:
        w.ask(create_topics(assigned("bad", pairs)))
    w.ask(create_topics(assigned("both", [(0, [1])], (1, 1))))
    w.ask(create_topics(assigned("good", [(0, [1]), (1, [1])])))


@case("DeleteTopics")
def deletes(w):
    name = filled(w)
    w.do(commit(w.name("g"), name, 1))
    w.ask(delete_topics(name, w.name("missing"), "bad name"))
    await_deletion(w, name)
    w.ask(fetch(w, name))
    w.ask(fetch_offsets(w.name("g")), until=lambda reply: not reply["Groups"][0]["Topics"])
    w.ask(fetch(w, topic(w)))


@case("DeleteTopics")
def twice_in_one_request(w):
    name = topic(w)
    w.ask(delete_topics(name, name))


@case("DeleteTopics", since=6)
def by_id(w):
    name = topic(w)
    id = w.topic_ids[name]
    for topics in [
        [{"TopicId": UNKNOWN_ID}],
        [{}],
        [{"Name": name, "TopicId": id}],
        [{"TopicId": id}] * 2,
        [{"TopicId": id}],
    ]:
        w.ask(("DeleteTopics", {"Topics": topics, "TimeoutMs": 30_000}))


@case("CreatePartitions")
def grows(w):
    name = topic(w)
    w.ask(create_partitions(name, 9, ValidateOnly=True))
    w.ask(create_partitions(name, 3))
    w.ask(create_partitions(name, 4, [{"BrokerIds": [1]}]))
    await_partitions(w, name, 4)
    w.ask(metadata(name))


@case("CreatePartitions")
def refusals(w):
    name = topic(w)
    for count in [2, 1, -1]:
        w.ask(create_partitions(name, count))
    for assignments in [[{"BrokerIds": [7]}], [{"BrokerIds": [1]}] * 2, [{"BrokerIds": []}], []]:
        w.ask(create_partitions(name, 3, assignments))
    w.ask(create_partitions(w.name("missing"), 3))
    w.ask(
        (
            "CreatePartitions",
            {"Topics": [{"Name": name, "Count": 3, "Assignments": None}] * 2, "TimeoutMs": 30_000},
        )
    )
