"""The rights that each API of share groups needs."""

from rights import climb, grant, on_group, on_topic
from shares import (
    ACCEPT,
    Worker,
    alter_offsets,
    delete_offsets,
    describe,
    describe_offsets,
    enter,
    numbered,
    queue,
)
from world import World

from cases import guarded


def stored(w: World) -> tuple[str, str]:
    name = numbered(w, 2, partitions=1)
    return queue(w, name), name


@guarded("ShareGroupHeartbeat")
def joins(w: World) -> None:
    group, name = stored(w)
    climb(w, enter(group, "a", name), on_group("Read", group), on_topic("Describe", name))


@guarded("ShareGroupDescribe")
def describes(w: World) -> None:
    group, name = stored(w)
    w.do(enter(group, "a", name))
    request = describe(group, IncludeAuthorizedOperations=True)
    climb(w, request, on_group("Describe", group), on_topic("Describe", name))


@guarded("ShareFetch")
def fetches(w: World) -> None:
    it = Worker(w, *stored(w), "user")
    it.fetch()
    grant(w, on_group("Read", it.group))
    it.fetch()
    it.fetch((0, 0, ACCEPT))
    grant(w, on_topic("Read", it.name))
    it.take()


@guarded("ShareAcknowledge")
def acknowledges(w: World) -> None:
    group, name = stored(w)
    admin = Worker(w, group, name)
    admin.take()
    for right in [on_group("Read", group), on_topic("Read", name), None]:
        reply = w.ask_as_user(admin.acknowledging((0, 0, ACCEPT)))
        admin.epoch += not reply["ErrorCode"]
        if right:
            grant(w, right)


@guarded("DescribeShareGroupOffsets")
def describes_offsets(w: World) -> None:
    group, name = stored(w)
    w.ask_as_user(describe_offsets(group, name))
    climb(w, describe_offsets(group), on_group("Describe", group))
    climb(w, describe_offsets(group, name), on_topic("Describe", name))
    w.ask_as_user(describe_offsets(group, w.name("missing")))


@guarded("AlterShareGroupOffsets")
def alters_offsets(w: World) -> None:
    group, name = stored(w)
    climb(w, alter_offsets(group, name, 1), on_group("Read", group), on_topic("Read", name))
    w.ask_as_user(alter_offsets(group, w.name("missing"), 1))


@guarded("DeleteShareGroupOffsets")
def deletes_offsets(w: World) -> None:
    group, name = stored(w)
    climb(w, delete_offsets(group, name), on_group("Delete", group), on_topic("Read", name))
    w.ask_as_user(delete_offsets(group, w.name("missing")))


@guarded("FindCoordinator", since=6)
def the_share_coordinator_is_for_brokers(w: World) -> None:
    key = f"{w.name('g')}:AAAAAAAAAAAAAAAAAAAAAQ:0"
    w.ask_as_user(("FindCoordinator", {"KeyType": 2, "CoordinatorKeys": [key]}))
