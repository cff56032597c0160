from asks import (
    await_partitions,
    beat,
    commit,
    completing,
    consumer_group,
    create_partitions,
    describe_consumers,
    describe_group,
    enter,
    heartbeat,
    join,
    leave,
    owning,
    stable,
    sync,
    topic,
)

from cases import case

BEAT = "ConsumerGroupHeartbeat"


def has_assignment(reply):
    return bool(reply["Assignment"] and reply["Assignment"]["TopicPartitions"])


@case(BEAT)
def joins_stays_and_leaves(w):
    group, name = w.name("g"), topic(w)
    w.ask(enter(group, "a", name, ServerAssignor=None))
    w.ask(beat(group, "a", 2, **owning(w, name, 0, 1)))
    w.ask(beat(group, "a", 2))
    w.ask(enter(group, "a", name))
    w.ask(beat(group, "a", -1))
    w.ask(beat(group, "a", 2))
    w.ask(describe_consumers(group))


@case(BEAT)
def a_partition_moves(w):
    group, name = consumer_group(w)
    for request in [
        enter(group, "b", name),
        beat(group, "a", 2),
        beat(group, "b", 3),
        beat(group, "a", 2, **owning(w, name, 0, 1)),
    ]:
        w.ask(request)
    w.ask(describe_consumers(group))
    for request in [
        beat(group, "a", 2, **owning(w, name, 0)),
        beat(group, "b", 3),
        beat(group, "a", 2, **owning(w, name, 0)),
    ]:
        w.ask(request)
    for index in [0, 1]:
        w.ask(commit(group, name, 1, "a", 2, index))
    w.ask(beat(group, "a", 2, **owning(w, name, 0, 1)))


@case(BEAT)
def bad_requests(w):
    group, name = w.name("g"), w.name("t")
    for more in [
        {"GroupId": " "},
        {"InstanceId": ""},
        {"RackId": ""},
        {"RebalanceTimeoutMs": -1},
        {"TopicPartitions": None},
        {"SubscribedTopicNames": None},
        {"ServerAssignor": "nonsense"},
    ]:
        w.ask(enter(group, "a", name, **more))
    for member, epoch in [("", 1), ("a", -2), ("a", -3), ("a", 1), ("a", -1)]:
        w.ask(beat(group, member, epoch))
    w.ask(enter(group, "", name))


@case(BEAT)
def wrong_members_and_epochs(w):
    group, _ = consumer_group(w)
    for member, epoch in [("a", 3), ("a", 1), ("nobody", 2), ("nobody", -1)]:
        w.ask(beat(group, member, epoch))


@case(BEAT)
def subscriptions_and_topics_change(w):
    group, name = consumer_group(w)
    w.do(create_partitions(name, 3))
    await_partitions(w, name, 3)
    w.ask(beat(group, "a", 2), until=has_assignment)
    w.ask(beat(group, "a", 3, SubscribedTopicNames=[name, name]))
    w.ask(beat(group, "a", 3, SubscribedTopicNames=[w.name("missing")]))
    w.ask(beat(group, "a", 3, **owning(w, name)))


@case(BEAT, since=1)
def bad_regex(w):
    w.ask(enter(w.name("g"), "a", SubscribedTopicRegex="("))


@case(BEAT, since=1)
def regex(w):
    topic(w, "orders"), topic(w, "orders-old")
    group = w.name("g")
    reply = w.do(enter(group, "a", SubscribedTopicRegex=w.name("ord.rs")))
    while not has_assignment(reply):
        reply = w.do(beat(group, "a", reply["MemberEpoch"]))
    w.note(BEAT, {"Assignment": reply["Assignment"]})


@case(BEAT)
def static_members(w):
    group, name = consumer_group(w, InstanceId="one")
    for request in [
        enter(group, "b", name, InstanceId="one"),
        beat(group, "b", 2, InstanceId="one"),
        beat(group, "a", 2, InstanceId="other"),
        beat(group, "a", -2, InstanceId="one"),
    ]:
        w.ask(request)
    w.ask(describe_consumers(group))
    w.ask(enter(group, "b", name, InstanceId="one"))
    w.ask(leave(group, "", "one"))
    w.ask(describe_consumers(group))


@case(BEAT)
def migration(w):
    group, name = w.name("g"), topic(w)
    _, old = completing(w, topics=[name])
    w.do(sync(group, old, 1, {old: bytes(6) + b"\xff" * 4}))
    w.ask(enter(group, "zzz", name))
    w.ask(heartbeat(group, old, 1))
    generation = w.ask(join(group, old, topics=[name]))["GenerationId"]
    w.ask(sync(group, old, generation))
    w.ask(describe_group(group))
    w.ask(beat(group, "zzz", -1))
    w.ask(describe_consumers(group))
    w.ask(heartbeat(group, old, generation))


@case(BEAT)
def groups_that_cannot_be_upgraded(w):
    for group, _ in [stable(w), completing(w, "connect", ProtocolType="connect")]:
        w.ask(enter(group, "a", w.name("t")))
        w.ask(beat(group, "a", 1))


@case("ConsumerGroupDescribe")
def describes(w):
    w.ask(
        describe_consumers(
            consumer_group(w, "new", RackId="rack")[0], IncludeAuthorizedOperations=True
        )
    )


@case("ConsumerGroupDescribe")
def what_is_no_consumer_group(w):
    for group in [stable(w)[0], w.name("missing"), ""]:
        w.ask(describe_consumers(group, IncludeAuthorizedOperations=True))


@case(BEAT)
def a_new_member_without_topics(w):
    group, name = consumer_group(w)
    w.do(enter(group, "b", name))
    w.do(beat(group, "b", -1))
    w.do(enter(group, "b"))
    members = w.do(describe_consumers(group))["Groups"][0]["Members"]
    w.note(BEAT, {"Targets": {it["MemberId"]: it["TargetAssignment"] for it in members}})
