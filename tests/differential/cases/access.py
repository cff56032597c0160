"""Each API for a user who has no ACL, and then one more at a time until it has the least it needs."""

import asks
from asks import BROKER, GROUP, TOPIC, UNKNOWN_ID, Writer, creatable, create_topics, topic
from batches import batch
from rights import DENY, PREFIXED, acl, acl_filter, climb, cluster, grant, on_group, on_id, on_topic
from world import is_clean

from cases import guarded


def both(first, second, items):
    """One request with the items of two."""
    return first[0], first[1] | {it: first[1][it] + second[1][it] for it in items.split()}


def simple(api, operation, **fields):
    def needs_the_cluster(w):
        climb(w, (api, fields), cluster(operation))

    guarded(api)(needs_the_cluster)


simple("ListPartitionReassignments", "Describe", TimeoutMs=30_000, Topics=[])
simple("DescribeLogDirs", "Describe", Topics=[])
simple("DescribeAcls", "Describe", **acl_filter(principal="User:nobody"))
simple("DeleteAcls", "Alter", Filters=[acl_filter(principal="User:nobody")])
simple("CreateAcls", "Alter", Creations=[acl(on_topic("Read", "other"), "User:other")])
simple(
    "DescribeQuorum",
    "Describe",
    Topics=[{"TopicName": "__cluster_metadata", "Partitions": [{"PartitionIndex": 0}]}],
)


@guarded("ApiVersions")
def needs_nothing(w):
    climb(w, ("ApiVersions", {"ClientSoftwareName": "diff", "ClientSoftwareVersion": "1.0"}))


@guarded("SaslHandshake")
def an_unknown_mechanism(w):
    w.note("SaslHandshake", w.start(("SaslHandshake", {"Mechanism": "NONE"}), "stranger")())


@guarded("SaslAuthenticate")
def a_wrong_password(w):
    w.start(("SaslHandshake", {"Mechanism": "PLAIN"}), "stranger")()
    token = {"AuthBytes": b"\0admin\0wrong"}
    w.note("SaslAuthenticate", w.start(("SaslAuthenticate", token), "stranger")())


@guarded("Produce")
def produce(w):
    a, b = topic(w, "a"), topic(w, "b")
    each = [asks.produce(w, it, batch("v")) for it in (a, b, w.name("missing"))]
    w.ask_as_user(each[2])
    # Or else a reply that has both ids would number them in its own order.
    w.normalise(asks.topic_id(w, a))
    climb(w, both(*each[:2], "TopicData"), on_topic("Write", a), on_topic("Write", b))


@guarded("Produce")
def produce_in_a_transaction(w):
    name, writer = topic(w), Writer(w)
    w.do(writer.enlist(name))
    climb(w, writer.write(name, "v"), on_topic("Write", name), on_id("Write", writer.id))


@guarded("Produce")
def a_denial_outweighs(w):
    name = topic(w)
    request = asks.produce(w, name, batch("v"))
    climb(w, request, on_topic("All", w.prefix) | PREFIXED)
    for host in ["192.0.2.1", "192.0.2.0/24", "127.0.0.0/8"]:
        grant(w, on_topic("Write", "*") | DENY | {"Host": host})
        w.ask_as_user(request)
    w.ask_as_user(asks.metadata(name, IncludeTopicAuthorizedOperations=True))


@guarded("Fetch")
def fetch(w):
    a, b = asks.filled(w, "a"), topic(w, "b")
    w.ask_as_user(asks.fetch(w, w.name("missing")))
    request = both(asks.fetch(w, a), asks.fetch(w, b), "Topics")
    climb(w, request, on_topic("Read", a), on_topic("Read", b))
    replica = {"ReplicaState": {"ReplicaId": 2}, "ReplicaId": 2}
    w.ask_as_user(asks.fetch(w, a, **replica))


@guarded("ListOffsets")
def list_offsets(w):
    name = topic(w)
    w.ask_as_user(asks.list_offsets(w.name("missing"), -1))
    climb(w, asks.list_offsets(name, -1), on_topic("Describe", name))


@guarded("OffsetForLeaderEpoch")
def epoch_end(w):
    a, b = asks.filled(w, "a"), asks.filled(w, "b")
    topics = [{"Topic": it, "Partitions": [{"Partition": 0, "LeaderEpoch": 0}]} for it in (a, b)]
    request = "OffsetForLeaderEpoch", {"Topics": topics}
    climb(w, request, on_topic("Describe", a), cluster("ClusterAction"))


@guarded("DeleteRecords")
def delete_records(w):
    name = asks.filled(w)
    climb(w, asks.delete_records(name, 1), on_topic("Delete", name))


@guarded("DescribeProducers")
def describe_producers(w):
    name = topic(w)
    for other in ["bad name", w.name("missing")]:
        w.ask_as_user(("DescribeProducers", {"Topics": [{"Name": other, "PartitionIndexes": [0]}]}))
    request = "DescribeProducers", {"Topics": [{"Name": name, "PartitionIndexes": [0]}]}
    climb(w, request, on_topic("Describe", name), on_topic("Read", name))


@guarded("Metadata")
def metadata(w):
    a, b = topic(w, "a"), topic(w, "b")
    bits = {"IncludeTopicAuthorizedOperations": True, "IncludeClusterAuthorizedOperations": True}
    w.ask_as_user(asks.metadata(w.name("missing"), "bad name"))
    if w.version("Metadata") >= 12:
        for id in [w.topic_ids[a], UNKNOWN_ID]:
            w.ask_as_user(("Metadata", {"Topics": [{"TopicId": id, "Name": None}], **bits}))
    grant(w, on_topic("Read", a))
    w.ask_as_user(("Metadata", {"Topics": None if w.version("Metadata") else []}))
    climb(w, asks.metadata(a, b, **bits), on_topic("Describe", b), cluster("Alter"))


@guarded("Metadata")
def creation_on_demand(w):
    for name, right in [("a", on_topic("Create", w.name("a"))), ("b", cluster("Create"))]:
        request = asks.metadata(w.name(name), AllowAutoTopicCreation=True)
        grant(w, on_topic("Describe", w.name(name)))
        w.ask_as_user(request)
        grant(w, right)
        w.ask_as_user(request, until=is_clean)


@guarded("DescribeTopicPartitions")
def describe_partitions(w):
    a, b, c = (topic(w, it) for it in "abc")
    grant(w, on_topic("Describe", a), on_topic("Write", c))
    api = "DescribeTopicPartitions"
    w.ask_as_user((api, {"ResponsePartitionLimit": 2}))
    w.ask_as_user((api, {"Cursor": {"TopicName": b, "PartitionIndex": 1}}))
    named = {"Topics": [{"Name": it} for it in (a, b, c)]}
    w.ask_as_user((api, named | {"Cursor": {"TopicName": b, "PartitionIndex": 1}}))
    w.ask_as_user((api, {"Topics": [{"Name": w.name("missing")}]}))
    climb(w, (api, named), on_topic("Describe", b))


@guarded("DescribeCluster")
def describe_cluster(w):
    request = "DescribeCluster", {"IncludeClusterAuthorizedOperations": True}
    climb(w, request, cluster("Create"), cluster("Describe"))


@guarded("CreateTopics")
def create(w):
    a, b, c = (w.name(it) for it in "abc")
    w.ask_as_user(create_topics(creatable(topic(w)), creatable("bad name")))
    w.ask_as_user(create_topics(creatable(a), creatable(a)))
    grant(w, on_topic("Create", a))
    w.ask_as_user(create_topics(creatable(a), creatable(b)))
    climb(w, create_topics(creatable(c)), on_topic("DescribeConfigs", c), cluster("Create"))


@guarded("CreatePartitions")
def grow(w):
    name = topic(w)
    climb(w, asks.create_partitions(name, 3), on_topic("Alter", name))


@guarded("DeleteTopics")
def delete(w):
    name, missing = topic(w), w.name("missing")
    for right in ["Write", "Describe"]:
        w.ask_as_user(asks.delete_topics(missing))
        grant(w, on_topic(right, missing))
    climb(w, asks.delete_topics(name), on_topic("Describe", name), on_topic("Delete", name))


@guarded("DeleteTopics", since=6)
def delete_by_id(w):
    name = topic(w)
    unknown, known = (
        ("DeleteTopics", {"Topics": [{"TopicId": it}], "TimeoutMs": 30_000})
        for it in (UNKNOWN_ID, w.topic_ids[name])
    )
    w.ask_as_user(unknown)
    climb(w, known, on_topic("Describe", name), on_topic("Delete", name))


@guarded("DescribeConfigs")
def describe_configs(w):
    name, group = topic(w), w.name("g")
    for kind, resource, key, right in [
        (TOPIC, name, "retention.ms", on_topic("DescribeConfigs", name)),
        (GROUP, group, "consumer.session.timeout.ms", on_group("AlterConfigs", group)),
        (BROKER, "1", "num.partitions", cluster("DescribeConfigs")),
    ]:
        climb(w, asks.describe_configs(kind, resource, [key]), right)


def alter_configs(w):
    name, group, api = topic(w), w.name("g"), next(iter(w.versions))
    for kind, resource, key, right in [
        (TOPIC, name, "retention.ms", on_topic("AlterConfigs", name)),
        (GROUP, group, "consumer.session.timeout.ms", on_group("AlterConfigs", group)),
        (BROKER, "1", "log.retention.ms", cluster("AlterConfigs")),
    ]:
        configs = [{"Name": key, "Value": "50000"}]
        resources = [{"ResourceType": kind, "ResourceName": resource, "Configs": configs}]
        climb(w, (api, {"Resources": resources, "ValidateOnly": True}), right)


guarded("AlterConfigs")(alter_configs)
guarded("IncrementalAlterConfigs")(alter_configs)


@guarded("ListConfigResources")
def list_config_resources(w):
    climb(w, ("ListConfigResources", {"ResourceTypes": [BROKER]}), cluster("DescribeConfigs"))


@guarded("FindCoordinator")
def find_coordinator(w):
    a, b = w.name("a"), w.name("b")
    for kind, on in [(0, on_group), (1, on_id)][: 1 + min(w.version("FindCoordinator"), 1)]:
        request = "FindCoordinator", {"KeyType": kind, "Key": a, "CoordinatorKeys": [a, b]}
        climb(w, request, on("Describe", a), on("Describe", b))


@guarded("JoinGroup")
def join(w):
    group = w.name("g")
    climb(w, asks.join(group, asks.member_id(w, group)), on_group("Read", group))


@guarded("SyncGroup")
def sync(w):
    group, member = asks.completing(w)
    climb(w, asks.sync(group, member, 1, {member: b"work"}), on_group("Read", group))


@guarded("Heartbeat")
def heartbeat(w):
    group, member = asks.stable(w)
    climb(w, asks.heartbeat(group, member, 1), on_group("Describe", group), on_group("Read", group))


@guarded("LeaveGroup")
def leave(w):
    group, member = asks.stable(w)
    climb(w, asks.leave(group, member), on_group("Read", group))


@guarded("DescribeGroups")
def describe_group(w):
    group, _ = asks.stable(w)
    request = asks.describe_group(group, IncludeAuthorizedOperations=True)
    climb(w, request, on_group("Describe", group), on_group("All", group))


@guarded("ListGroups")
def list_groups(w):
    (a, _), _ = asks.stable(w, "a"), asks.stable(w, "b")
    climb(w, ("ListGroups", {}), on_group("Describe", a))
    grant(w, cluster("Describe"))
    listed = w.start(("ListGroups", {}), "user")()["Groups"]
    w.note("ListGroups", {"Groups": [it for it in listed if it["GroupId"].startswith(w.prefix)]})


@guarded("DeleteGroups")
def delete_group(w):
    group = w.name("g")
    w.do(asks.commit(group, topic(w), 1))
    climb(w, ("DeleteGroups", {"GroupsNames": [group]}), on_group("Delete", group))


@guarded("OffsetCommit")
def commit(w):
    group, a, b = w.name("g"), topic(w, "a"), topic(w, "b")
    request = both(asks.commit(group, a, 1), asks.commit(group, b, 1), "Topics")
    climb(w, request, on_group("Read", group), on_topic("Read", a), on_topic("Read", b))
    w.ask_as_user(asks.commit(group, w.name("missing"), 1))


@guarded("OffsetFetch")
def fetch_offsets(w):
    group, a, b = w.name("g"), topic(w, "a"), topic(w, "b")
    w.do(both(asks.commit(group, a, 1), asks.commit(group, b, 1), "Topics"))
    climb(w, asks.fetch_offsets(group, a), on_group("Describe", group), on_topic("Describe", a))
    w.ask_as_user(asks.fetch_offsets(group, w.name("missing")))
    if w.version("OffsetFetch") >= 2:
        w.ask_as_user(asks.fetch_offsets(group))


@guarded("OffsetDelete")
def delete_offsets(w):
    group, name = w.name("g"), topic(w)
    w.do(asks.commit(group, name, 1))
    climb(w, asks.delete_offsets(group, name), on_group("Delete", group), on_topic("Read", name))


@guarded("ConsumerGroupHeartbeat")
def enter(w):
    group, name = w.name("g"), topic(w)
    climb(w, asks.enter(group, "a", name), on_group("Read", group), on_topic("Describe", name))


@guarded("ConsumerGroupHeartbeat", since=1)
def a_regex_matches_what_may_be_described(w):
    group, a, _ = w.name("g"), topic(w, "a"), topic(w, "b")
    grant(w, on_group("Read", group), on_topic("Describe", a))
    request = asks.enter(group, "a", SubscribedTopicRegex=f"{w.prefix}-.")
    reply = w.until(request, lambda it: it["Assignment"]["TopicPartitions"], line="user")
    assigned = [it["TopicId"] == w.topic_ids[a] for it in reply["Assignment"]["TopicPartitions"]]
    w.note("ConsumerGroupHeartbeat", {"IsPermitted": assigned})


@guarded("ConsumerGroupDescribe")
def describe_consumers(w):
    group, name = asks.consumer_group(w)
    request = asks.describe_consumers(group, IncludeAuthorizedOperations=True)
    climb(w, request, on_group("Describe", group), on_topic("Describe", name))


@guarded("InitProducerId")
def init_producer(w):
    name = w.name("t")
    grant(w, on_topic("Write", name), on_topic("Write", w.prefix) | PREFIXED | DENY)
    climb(w, asks.init_producer(), on_topic("Write", "other-" + name))
    climb(w, asks.init_producer(w.name("x")), on_id("Write", w.name("x")))


@guarded("InitProducerId")
def idempotent_write(w):
    climb(w, asks.init_producer(), cluster("IdempotentWrite"))


@guarded("AddPartitionsToTxn")
def enlist(w):
    a, b, writer = topic(w, "a"), topic(w, "b"), Writer(w)
    request = both(writer.enlist(a), writer.enlist(b), "V3AndBelowTopics")
    rights = [on_id("Write", writer.id), on_topic("Write", a), on_topic("Write", b)]
    climb(w, request, *rights, cluster("ClusterAction"))


@guarded("AddOffsetsToTxn")
def add_group(w):
    group, writer = w.name("g"), Writer(w)
    climb(w, writer.add_group(group), on_id("Write", writer.id), on_group("Read", group))


@guarded("TxnOffsetCommit")
def commit_in_a_transaction(w):
    group, name, writer = w.name("g"), topic(w), Writer(w)
    w.do(writer.add_group(group))
    rights = on_id("Write", writer.id), on_group("Read", group), on_topic("Read", name)
    climb(w, writer.commit(group, name, 1), *rights)


@guarded("EndTxn")
def end(w):
    writer = Writer(w)
    w.do(writer.enlist(topic(w)))
    climb(w, writer.end(), on_id("Write", writer.id))


@guarded("WriteTxnMarkers")
def write_markers(w):
    topics = [{"Name": topic(w), "PartitionIndexes": [0]}]
    marker = {"ProducerId": Writer(w).producer, "Topics": topics}
    climb(w, ("WriteTxnMarkers", {"Markers": [marker]}), cluster("Alter"))


@guarded("DescribeTransactions")
def describe_transaction(w):
    name, writer = topic(w), Writer(w)
    w.do(writer.enlist(name))
    climb(w, writer.describe(), on_id("Describe", writer.id), on_topic("Describe", name))


@guarded("ListTransactions")
def list_transactions(w):
    writer, _ = Writer(w, "x"), Writer(w, "y")
    climb(w, ("ListTransactions", {}), on_id("Describe", writer.id))


@guarded("AlterUserScramCredentials")
def alter_credentials(w):
    climb(w, asks.alter_credentials(asks.credential(w.name("u"))), cluster("Alter"))


@guarded("DescribeUserScramCredentials")
def describe_credentials(w):
    w.do(asks.alter_credentials(asks.credential(w.name("u"))))
    w.until(asks.describe_credentials(w.name("u")), is_clean)
    climb(w, asks.describe_credentials(w.name("u")), cluster("Describe"))
