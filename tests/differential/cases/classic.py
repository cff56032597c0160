from asks import (
    await_state,
    beat,
    commit,
    completing,
    consumer_group,
    describe_group,
    heartbeat,
    join,
    leave,
    member_id,
    preparing,
    stable,
    sync,
    topic,
)

from cases import case

STATIC = {"GroupInstanceId": "one"}


@case("JoinGroup")
def first_member(w):
    group = w.name("g")
    member = w.ask(join(group, protocols=["range", "other"]))["MemberId"]
    w.ask(join(group, member, protocols=["range", "other"]))
    w.ask(describe_group(group))


@case("JoinGroup")
def refused_joins(w):
    group, _ = stable(w)
    for more in [
        {"SessionTimeoutMs": 1},
        {"SessionTimeoutMs": 2**31 - 1},
        {"ProtocolType": "other"},
        {"protocols": ["other"]},
        {"protocols": []},
        {"member": "nobody"},
    ]:
        w.ask(join(group, **more))
    for more in [{"ProtocolType": ""}, {"protocols": []}, {"member": "nobody"}]:
        w.ask(join(w.name("new"), **more))
    w.ask(join(""))


@case("JoinGroup")
def a_second_member_and_a_rejoining_leader(w):
    group, member, second = preparing(w)
    w.ask(join(group, member, topics=["changed"]))
    follower = w.note("JoinGroup", second())["MemberId"]
    w.ask(join(group, follower))
    w.do(sync(group, member, 2))
    w.ask(join(group, follower))
    w.ask(heartbeat(group, member, 2))


@case("JoinGroup", since=5)
def a_static_member_returns(w):
    group, old = stable(w, **STATIC)
    new = w.ask(join(group, **STATIC))["MemberId"]
    w.ask(join(group, old, **STATIC))
    w.ask(join(group, new, GroupInstanceId="other"))
    w.ask(sync(group, new, 1, **STATIC))
    w.ask(join(group, protocols=["other", "range"], **STATIC))


@case("SyncGroup")
def hands_out_assignments(w):
    group, leader, second = preparing(w)
    w.ask(sync(group, leader, 1))
    w.do(join(group, leader, topics=["changed"]))
    follower = second()["MemberId"]
    waiting = w.start(sync(group, follower, 2), "second")
    w.ask(sync(group, leader, 2, {follower: b"theirs", "nobody": b"lost"}))
    w.note("SyncGroup", waiting())
    w.ask(sync(group, follower, 2))


@case("SyncGroup")
def refused_syncs(w):
    group, member = completing(w, **STATIC)
    for request in [
        sync(group, member, 2),
        sync(group, "nobody", 1),
        sync(w.name("missing"), member, 1),
        sync("", member, 1),
        sync(group, "nobody", 1, **STATIC),
    ]:
        w.ask(request)
    for more in [{"ProtocolType": "other"}, {"ProtocolName": "other"}, {"ProtocolName": None}]:
        w.ask(sync(group, member, 1, **more))


@case("Heartbeat")
def in_each_state(w):
    for group, member, *_ in [completing(w, "a"), stable(w, "b"), preparing(w)]:
        for generation in [1, 0, 2]:
            w.ask(heartbeat(group, member, generation))


@case("Heartbeat")
def refused_heartbeats(w):
    group, member = stable(w, **STATIC)
    for request in [
        heartbeat(group, "nobody", 1),
        heartbeat(w.name("missing"), member, 1),
        heartbeat("", member, 1),
        heartbeat(group, "nobody", 1, **STATIC),
        heartbeat(group, member, 1, GroupInstanceId="other"),
    ]:
        w.ask(request)
    w.ask(heartbeat(consumer_group(w, "new")[0], "a", 2))


@case("LeaveGroup")
def leaves(w):
    group, member, second = preparing(w)
    w.ask(leave(group, member_id(w, group)))
    w.ask(leave(group, member))
    other = w.note("JoinGroup", second())["MemberId"]
    w.ask(leave(group, member))
    w.ask(leave(group, other))
    await_state(w, group, "Empty")
    w.ask(describe_group(group))


@case("LeaveGroup")
def refused_leaves(w):
    group, member = stable(w, **STATIC)
    for request in [
        leave(w.name("missing"), member),
        leave("", member),
        leave(group, "nobody", "one"),
        leave(group, member, "other"),
        leave(group, ""),
        leave(group, "", "one"),
    ]:
        w.ask(request)


@case("DescribeGroups")
def each_state(w):
    w.do(commit(w.name("simple"), topic(w), 1))
    for group in [completing(w, "a")[0], stable(w, "b", **STATIC)[0], w.name("simple")]:
        w.ask(describe_group(group, IncludeAuthorizedOperations=True))


@case("DescribeGroups")
def what_is_no_classic_group(w):
    for group in [w.name("missing"), consumer_group(w)[0]]:
        w.ask(describe_group(group, IncludeAuthorizedOperations=True))


@case("ListGroups")
def filters(w):
    completing(w, "a"), stable(w, "b"), consumer_group(w, "c")
    w.do(commit(w.name("d"), topic(w), 1))
    for more in [
        {},
        {"StatesFilter": ["stable", " Empty"]},
        {"StatesFilter": ["nonsense"]},
        {"TypesFilter": ["Consumer"]},
        {"TypesFilter": ["nonsense"]},
    ]:
        w.ask_own(("ListGroups", more), "Groups", "GroupId")


@case("DeleteGroups")
def deletes(w):
    w.do(commit(w.name("idle"), topic(w), 1))
    groups = [w.name("idle"), stable(w)[0], consumer_group(w, "new")[0], w.name("missing")]
    w.ask(("DeleteGroups", {"GroupsNames": [*groups, groups[0]]}))
    w.ask(describe_group(groups[0]))


@case("JoinGroup")
def a_silent_member_expires(w):
    group, member = stable(w, SessionTimeoutMs=500)
    await_state(w, group, "Empty")
    w.ask(heartbeat(group, member, 1))
    w.ask(join(group, member))
    w.ask(describe_group(group))


@case("JoinGroup", since=1)
def a_member_that_does_not_rejoin_is_dropped(w):
    group, member = stable(w, RebalanceTimeoutMs=1000)
    w.ask(join(group, member_id(w, group), RebalanceTimeoutMs=1000))
    w.ask(heartbeat(group, member, 1))


@case("JoinGroup")
def takes_over_an_empty_group_of_another_kind(w):
    group, member = stable(w)
    w.do(leave(group, member))
    await_state(w, group, "Empty")
    w.ask(join(group, member_id(w, group, ProtocolType="connect"), ProtocolType="connect"))
    modern, _ = consumer_group(w, "new")
    w.do(beat(modern, "a", -1))
    w.ask(join(modern, member_id(w, modern)))


@case("LeaveGroup", since=3)
def several_at_once(w):
    group, member = stable(w, **STATIC)
    members = [
        {"MemberId": member},
        {"MemberId": member},
        {"MemberId": "nobody", "Reason": "why not"},
    ]
    for listed in [[], members]:
        w.ask(("LeaveGroup", {"GroupId": group, "Members": listed}))


@case("DescribeGroups")
def several_groups(w):
    group, _ = stable(w)
    w.ask(("DescribeGroups", {"Groups": [group, group, w.name("missing")]}))
    w.ask(("DescribeGroups", {"Groups": []}))


@case("DescribeGroups")
def during_a_rebalance(w):
    group, member = stable(w)
    w.do(join(group, member))
    w.ask(describe_group(group))
