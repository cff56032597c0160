"""Membership of share groups, their offsets, and how they meet the other kinds of group."""

import asks
from asks import GROUP, describe_configs, edit_config, topic
from shares import (
    ACCEPT,
    CLOSE,
    alter_offsets,
    ask_offsets,
    beat,
    beside,
    delete_offsets,
    describe,
    describe_offsets,
    enter,
    numbered,
    queue,
    settle,
    worker,
)
from world import World

from cases import case

BEAT = "ShareGroupHeartbeat"


def share_group(w: World, **more) -> tuple[str, str]:
    """A group whose member `a` has both partitions of a new topic, at epoch 2."""
    name = topic(w)
    group = queue(w, name, indexes=[0, 1])
    w.do(enter(group, "a", name, **more))
    return group, name


def other_groups(w: World) -> list[str]:
    plain = w.name("plain")
    w.do(asks.commit(plain, topic(w, "plain"), 1))
    return [asks.stable(w, "classic")[0], asks.consumer_group(w, "modern")[0], plain]


@case(BEAT)
def the_first_member(w: World) -> None:
    group, name = w.name("g"), topic(w)
    first = w.ask(enter(group, "a", name))
    request = beat(group, "a", first["MemberEpoch"], SubscribedTopicNames=[name])
    w.note(BEAT, settle(w, request, 2))


@case(BEAT)
def joins_stays_and_leaves(w: World) -> None:
    name = topic(w)
    group = queue(w, name, indexes=[0, 1])
    w.ask(describe(group))
    epoch = w.ask(enter(group, "a", name))["MemberEpoch"]
    w.ask(beat(group, "a", epoch))
    w.ask(beat(group, "a", epoch, SubscribedTopicNames=[name]))
    w.ask(beat(group, "a", epoch, RackId="rack"))
    w.ask(enter(group, "a", name))
    w.ask(describe(group))
    w.ask(beat(group, "a", -1))
    w.ask(beat(group, "a", epoch))
    w.ask(describe(group))


@case(BEAT)
def members_share_a_partition(w: World) -> None:
    name = topic(w, partitions=1)
    group = queue(w, name)
    epoch = w.ask(enter(group, "a", name))["MemberEpoch"]
    w.ask(enter(group, "b", name))
    w.ask(describe(group))
    for it in [epoch, epoch, epoch + 1]:
        w.ask(beat(group, "a", it))
    w.ask(beat(group, "b", -1))
    w.ask(describe(group))
    w.ask(beat(group, "a", epoch + 1))


@case(BEAT)
def subscriptions_change(w: World) -> None:
    group, name = share_group(w)
    epoch = 2
    for names in [[name, name], [name, w.name("missing")], [w.name("missing")], [], [name]]:
        epoch = w.ask(beat(group, "a", epoch, SubscribedTopicNames=names))["MemberEpoch"]
    w.ask(describe(group))


@case(BEAT)
def bad_requests(w: World) -> None:
    group, name = w.name("g"), w.name("t")
    for more in [
        {"GroupId": ""},
        {"GroupId": " "},
        {"MemberId": ""},
        {"MemberId": "x" * 37},
        {"RackId": ""},
        {"SubscribedTopicNames": None},
        {"SubscribedTopicNames": []},
    ]:
        w.ask(enter(group, "a", name, **more))
    for epoch in [-2, 1, -1]:
        w.ask(beat(w.name("missing"), "a", epoch))


@case(BEAT)
def wrong_members_and_epochs(w: World) -> None:
    group, _ = share_group(w)
    for member, epoch in [("a", 9), ("a", 1), ("nobody", 2), ("nobody", -1), ("a", 2)]:
        w.ask(beat(group, member, epoch))


@case(BEAT)
def share_requests_for_other_groups(w: World) -> None:
    name = topic(w)
    for group in other_groups(w):
        for request in [
            describe(group),
            describe_offsets(group),
            describe_offsets(group, name),
            delete_offsets(group, name),
            alter_offsets(group, name, 0),
            beat(group, "a", 1),
            enter(group, "a", name),
        ]:
            w.ask(request)


@case(BEAT)
def other_requests_for_a_share_group(w: World) -> None:
    group, name = share_group(w)
    for _ in ["with a member", "empty"]:
        for request in [
            asks.join(group),
            asks.sync(group, "a", 2),
            asks.heartbeat(group, "a", 2),
            asks.leave(group, "a"),
            asks.enter(group, "b", name),
            asks.describe_group(group),
            asks.describe_consumers(group),
            asks.commit(group, name, 1),
            asks.fetch_offsets(group, name),
            asks.delete_offsets(group, name),
        ]:
            w.ask(request)
        w.start(beat(group, "a", -1))()


@case("ShareGroupDescribe")
def describes(w: World) -> None:
    group, _ = share_group(w, RackId="rack")
    for it in [group, w.name("missing"), ""]:
        w.ask(describe(it, IncludeAuthorizedOperations=True))


@case("ListGroups", since=5)
def lists(w: World) -> None:
    group, _ = share_group(w)
    for filters in [{"TypesFilter": ["Share"]}, {"StatesFilter": ["stable"]}]:
        w.ask_own(("ListGroups", filters), "Groups", "GroupId")
    w.do(beat(group, "a", -1))
    w.ask_own(("ListGroups", {}), "Groups", "GroupId")


@case("DeleteGroups", since=3)
def deletes(w: World) -> None:
    group, name = share_group(w)
    request = ("DeleteGroups", {"GroupsNames": [group]})
    w.ask(request)
    w.do(beat(group, "a", -1))
    for it in [request, request, describe(group), describe_offsets(group, name)]:
        w.ask(it)


@case("DescribeShareGroupOffsets")
def start_offsets_and_lag(w: World) -> None:
    a = worker(w, 3, 3)
    w.ask(describe_offsets(a.group))
    a.send(a.fetching(MaxWaitMs=10_000))
    a.send(a.acknowledging((0, 0, ACCEPT), (3, 4, ACCEPT)))
    w.ask(describe_offsets(a.group))
    w.ask(describe_offsets(a.group, a.name, [0, 1]))
    w.ask(describe_offsets(a.group, a.name, [7]))
    w.ask(describe_offsets(a.group, a.name, []))
    w.ask(describe_offsets(a.group, w.name("missing")))
    for group in [w.name("missing"), ""]:
        w.ask(describe_offsets(group))
        w.ask(describe_offsets(group, a.name))


@case("AlterShareGroupOffsets")
def moves_the_start(w: World) -> None:
    a = worker(w, 3, 3)
    w.ask(alter_offsets(a.group, a.name, 4))
    ask_offsets(a)
    a.take()
    for offset in [99, -1, -5]:
        w.ask(alter_offsets(a.group, a.name, offset, [1]))
        w.ask(describe_offsets(a.group, a.name, [1]))


@case("AlterShareGroupOffsets")
def reads_again(w: World) -> None:
    a = worker(w, 3)
    w.do(enter(a.group, a.id, a.name))
    a.take()
    a.acknowledge((0, 2, ACCEPT), ShareSessionEpoch=CLOSE)
    w.do(beat(a.group, a.id, -1))
    w.connections.pop(a.line).socket.close()
    w.ask(alter_offsets(a.group, a.name, 1))
    ask_offsets(a)
    beside(a).take()


@case("AlterShareGroupOffsets")
def refused_alterations(w: World) -> None:
    group, name = share_group(w)
    w.ask(alter_offsets(group, name, 0))
    w.ask(alter_offsets("", name, 0))
    w.do(beat(group, "a", -1))
    w.ask(alter_offsets(group, w.name("missing"), 0))
    for indexes in [[7], [0, 7], []]:
        w.ask(alter_offsets(group, name, 0, indexes))


@case("DeleteShareGroupOffsets")
def deletes_offsets(w: World) -> None:
    group, name = share_group(w)
    unread = numbered(w, name="unread")
    for it in [group, w.name("missing"), ""]:
        w.ask(delete_offsets(it, name))
    w.do(beat(group, "a", -1))
    for names in [[], [w.name("missing")], [unread], [name], [name]]:
        w.ask(delete_offsets(group, *names))
    w.ask(describe_offsets(group))
    w.ask(describe_offsets(group, name))


GROUP_SETTINGS = {
    "share.auto.offset.reset": ["none", "by_duration:-PT1H", "by_duration:PT1H", "earliest"],
    "share.delivery.count.limit": ["1", "11", "2"],
    "share.heartbeat.interval.ms": ["0", "99999", "6000"],
    "share.isolation.level": ["nonsense", "read_committed"],
    "share.partition.max.record.locks": ["99", "4001", "100"],
    "share.record.lock.duration.ms": ["999", "60001", "20000"],
    "share.renew.acknowledge.enable": ["maybe", "false"],
    "share.session.timeout.ms": ["1", "60001", "50000"],
    "errors.deadletterqueue.copy.record.enable": ["maybe", "true"],
    "errors.deadletterqueue.topic.name": ["__internal", "dlq.letters"],
}


@case("IncrementalAlterConfigs", since=1)
def settings(w: World) -> None:
    group = w.name("g")
    for key, values in GROUP_SETTINGS.items():
        w.ask(describe_configs(GROUP, group, [key]))
        for value in values:
            w.ask(edit_config(GROUP, group, key, value))
        w.ask(describe_configs(GROUP, group, [key]), until=asks.has_value(values[-1]))
