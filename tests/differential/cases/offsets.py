from asks import (
    await_deletion,
    commit,
    completing,
    consumer_group,
    delete_offsets,
    delete_topics,
    describe_group,
    fetch_offsets,
    preparing,
    stable,
    topic,
)
from wire import NO_ID

from cases import case


@case("OffsetCommit")
def without_a_member(w):
    name, group = topic(w), w.name("g")
    for offset, each in [
        (5, {"CommittedMetadata": "note", "CommittedLeaderEpoch": 3}),
        (-1, {}),
        (-7, {"CommittedMetadata": None}),
        (2**62, {}),
    ]:
        w.ask(commit(group, name, offset, each=each))
        w.ask(fetch_offsets(group, name))


@case("OffsetCommit")
def refused_commits(w):
    name, group = topic(w), w.name("g")
    w.ask(commit(group, w.name("missing"), 1))
    w.ask(commit(group, name, 1, index=2))
    w.ask(commit(group, name, 1, "member", 1))
    w.ask(describe_group(group))
    w.ask(commit(group, name, 1, each={"CommittedMetadata": "x" * 5000}))
    w.ask(commit(group, name, 1, "member", 1))
    w.ask(commit("", name, 1))


@case("OffsetCommit")
def in_each_state_of_a_classic_group(w):
    name = topic(w)
    for group, member, *_ in [completing(w, "a"), stable(w, "b"), preparing(w)]:
        for standing in [(member, 1), (member, 0), (member, -1), ("nobody", 1), ("", -1)]:
            w.ask(commit(group, name, 1, *standing))


@case("OffsetCommit", since=7)
def of_a_static_member(w):
    name, (group, member) = topic(w), stable(w, GroupInstanceId="one")
    for id, instance in [(member, "one"), ("nobody", "one"), (member, "other")]:
        w.ask(commit(group, name, 1, id, 1, GroupInstanceId=instance))


@case("OffsetCommit")
def in_a_consumer_group(w):
    group, name = consumer_group(w)
    for standing in [("a", 2), ("a", 1), ("a", 3), ("nobody", 2), ("", -1)]:
        w.ask(commit(group, name, 1, *standing))


@case("OffsetFetch")
def named_partitions(w):
    name, group = topic(w), w.name("g")
    w.ask(fetch_offsets(group, name))
    w.do(commit(group, name, 5, each={"CommittedMetadata": "note", "CommittedLeaderEpoch": 3}))
    w.ask(fetch_offsets(group, name, [0, 1, 9, 0]))
    w.ask(fetch_offsets(group, w.name("missing")))


@case("OffsetFetch", since=2)
def all_partitions(w):
    group = w.name("g")
    w.ask(fetch_offsets(group))
    for name in [topic(w, "a"), topic(w, "b")]:
        w.do(commit(group, name, 5, index=1))
    w.ask(fetch_offsets(group))


@case("OffsetFetch", since=9)
def of_a_member_and_of_several_groups(w):
    group, name = consumer_group(w)
    w.do(commit(group, name, 1, "a", 2))
    for member, epoch in [("a", 2), ("a", 1), ("a", 3), ("nobody", 2), (None, -1), (None, 2)]:
        w.ask(fetch_offsets(group, name, each={"MemberId": member, "MemberEpoch": epoch}))
    w.ask(
        (
            "OffsetFetch",
            {
                "Groups": [
                    {"GroupId": it, "Topics": None} for it in [group, w.name("missing"), group]
                ]
            },
        )
    )


@case("OffsetDelete")
def of_an_idle_group(w):
    name, group = topic(w), w.name("g")
    w.ask(delete_offsets(group, name))
    w.ask(delete_offsets("", name))
    w.do(commit(group, name, 1))
    for place, index in [(name, 1), (name, 9), (w.name("missing"), 0), (name, 0)]:
        w.ask(delete_offsets(group, place, index))
    w.ask(fetch_offsets(group))


@case("OffsetDelete")
def of_a_live_group(w):
    modern, name = consumer_group(w, "new")
    other = topic(w)
    for group in [modern, stable(w, topics=[name])[0]]:
        w.ask(delete_offsets(group, name))
        w.ask(delete_offsets(group, other))
    w.ask(delete_offsets(completing(w, "connect", ProtocolType="connect")[0], name))


@case("OffsetCommit")
def several_partitions(w):
    name, group = topic(w), w.name("g")
    api, request = commit(group, name, 1)
    request["Topics"][0]["Partitions"] += [
        {"PartitionIndex": it, "CommittedOffset": 7} for it in [1, 0, 9]
    ]
    w.ask((api, request))
    w.ask(fetch_offsets(group))
    w.ask((api, {"GroupId": group}))


@case("OffsetCommit")
def metadata_that_is_not_utf8(w):
    name, group = topic(w), w.name("g")
    for index in [0, 1]:
        w.ask(commit(group, name, 1, index=index, each={"CommittedMetadata": b"a\xff\xc3"}))
    w.ask(fetch_offsets(group, name))


@case("OffsetCommit", since=10)
def by_ids_that_no_topic_has(w):
    name, group = topic(w), w.name("g")
    w.do(commit(group, name, 1))
    old_id = w.topic_ids[name]
    w.do(delete_topics(name))
    await_deletion(w, name)
    topic(w)
    for id in [old_id, NO_ID]:
        api, request = commit(group, name, 2)
        request["Topics"] += [request["Topics"][0] | {"TopicId": id}]
        w.ask((api, request))
        api, request = fetch_offsets(group, name)
        asked = request["Groups"][0]["Topics"]
        asked += [asked[0] | {"TopicId": id}]
        w.ask((api, request))
    w.ask(fetch_offsets(group))
