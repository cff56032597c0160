"""The requests that cases share, each as its API and its fields, and the set-ups made of them."""

import struct

from batches import TRANSACTIONAL, batch
from world import UNKNOWN_ID, is_clean

TOPIC, BROKER, BROKER_LOGGER, GROUP = 2, 4, 8, 32
LONG = 600_000


def creatable(name, partitions=1, replicas=1, configs=None, **more):
    settings = [{"Name": key, "Value": value} for key, value in (configs or {}).items()]
    return {
        "Name": name,
        "NumPartitions": partitions,
        "ReplicationFactor": replicas,
        "Configs": settings,
        **more,
    }


def create_topics(*topics, **more):
    return "CreateTopics", {"Topics": list(topics), "timeoutMs": 30_000, **more}


def topic(w, name="t", partitions=2, configs=None):
    """Creates a topic, and waits until it is served."""
    name = w.name(name)
    w.topic_ids[name] = w.do(create_topics(creatable(name, partitions, configs=configs)))["Topics"][
        0
    ]["TopicId"]
    await_partitions(w, name, partitions)
    return name


def await_partitions(w, name, count):
    w.until(list_offsets(name, -1, range(count)), is_clean, 6)

    def has_all(reply):
        topics = reply["Assignment"]["TopicPartitions"] if reply["Assignment"] else []
        return sum(len(it["Partitions"]) for it in topics) == count

    # Kafka's group coordinators are the last to hear of a topic.
    w.until(enter(f"probe-{name}", "a", name), has_all, 1)


def await_deletion(w, name):
    w.until(metadata(name), lambda reply: not is_clean(reply), 12)
    w.until(
        list_offsets(name, -1),
        lambda reply: reply["Topics"][0]["Partitions"][0]["ErrorCode"] == 3,
        6,
    )


def filled(w, name="t", **more):
    """A topic whose first partition has three batches: offsets 0–2, 3 and 4–5."""
    name = topic(w, name, **more)
    for records in [
        batch("a", "b", "c", key="k"),
        batch("d", key="k", time=5000),
        batch("e", "f", key="k", time=3000),
    ]:
        w.do(produce(w, name, records))
    return name


def metadata(*names, **more):
    return "Metadata", {
        "Topics": [{"Name": name} for name in names],
        "AllowAutoTopicCreation": False,
        **more,
    }


def topic_id(w, name):
    return w.topic_ids.get(name, UNKNOWN_ID)


def produce(w, name, records, index=0, **more):
    data = {
        "Name": name,
        "TopicId": topic_id(w, name),
        "PartitionData": [{"Index": index, "Records": records}],
    }
    return "Produce", {"Acks": -1, "TimeoutMs": 30_000, "TopicData": [data], **more}


def fetch(w, name, offset=0, indexes=(0,), each=None, **more):
    partitions = [
        {"Partition": it, "FetchOffset": offset, "PartitionMaxBytes": 1 << 20, **(each or {})}
        for it in indexes
    ]
    return "Fetch", {
        "Topics": [{"Topic": name, "TopicId": topic_id(w, name), "Partitions": partitions}],
        **more,
    }


def list_offsets(name, timestamp, indexes=(0,), epoch=-1, **more):
    partitions = [
        {"PartitionIndex": it, "Timestamp": timestamp, "CurrentLeaderEpoch": epoch}
        for it in indexes
    ]
    return "ListOffsets", {
        "ReplicaId": -1,
        "Topics": [{"Name": name, "Partitions": partitions}],
        "TimeoutMs": 30_000,
        **more,
    }


def delete_records(name, offset, index=0):
    topics = [{"Name": name, "Partitions": [{"PartitionIndex": index, "Offset": offset}]}]
    return "DeleteRecords", {"Topics": topics, "TimeoutMs": 30_000}


def delete_topics(*names):
    return "DeleteTopics", {
        "TopicNames": list(names),
        "Topics": [{"Name": it} for it in names],
        "TimeoutMs": 30_000,
    }


def create_partitions(name, count, assignments=None, **more):
    return "CreatePartitions", {
        "Topics": [{"Name": name, "Count": count, "Assignments": assignments}],
        "TimeoutMs": 30_000,
        **more,
    }


def describe_configs(kind, name, keys=None, **more):
    return "DescribeConfigs", {
        "Resources": [{"ResourceType": kind, "ResourceName": name, "ConfigurationKeys": keys}],
        **more,
    }


def edit_config(kind, name, key, value, operation=0, **more):
    configs = [{"Name": key, "ConfigOperation": operation, "Value": value}]
    return "IncrementalAlterConfigs", {
        "Resources": [{"ResourceType": kind, "ResourceName": name, "Configs": configs}],
        **more,
    }


def has_value(value):
    return lambda reply: reply["Results"][0]["Configs"][0]["Value"] == value


def subscription(*topics):
    names = b"".join(struct.pack(">h", len(it)) + it.encode() for it in topics)
    return struct.pack(">hi", 0, len(topics)) + names + struct.pack(">i", -1)


def join(group, member="", protocols=("range",), topics=(), **more):
    offered = [{"Name": name, "Metadata": subscription(*topics)} for name in protocols]
    terms = {
        "SessionTimeoutMs": LONG,
        "RebalanceTimeoutMs": LONG,
        "ProtocolType": "consumer",
        "Protocols": offered,
    }
    return "JoinGroup", {"GroupId": group, "MemberId": member, **terms, **more}


def sync(group, member, generation, assignments=None, **more):
    shares = [{"MemberId": id, "Assignment": share} for id, share in (assignments or {}).items()]
    protocol = {"ProtocolType": "consumer", "ProtocolName": "range"}
    return "SyncGroup", {
        "GroupId": group,
        "MemberId": member,
        "GenerationId": generation,
        "Assignments": shares,
        **protocol,
        **more,
    }


def heartbeat(group, member, generation, **more):
    return "Heartbeat", {"GroupId": group, "MemberId": member, "GenerationId": generation, **more}


def leave(group, member, instance=None):
    return "LeaveGroup", {
        "GroupId": group,
        "MemberId": member,
        "Members": [{"MemberId": member, "GroupInstanceId": instance}],
    }


def describe_group(group, **more):
    return "DescribeGroups", {"Groups": [group], **more}


def member_id(w, group, **more):
    return w.until(join(group, **more), lambda reply: reply["ErrorCode"] == 79, 9)["MemberId"]


def completing(w, name="g", **more):
    """A classic group at generation 1 that awaits its only member's SyncGroup."""
    group = w.name(name)
    member = "" if more.get("GroupInstanceId") else member_id(w, group, **more)
    return group, w.do(join(group, member, **more))["MemberId"]


def stable(w, name="g", **more):
    group, member = completing(w, name, **more)
    w.do(sync(group, member, 1, {member: b"work"}))
    return group, member


def preparing(w, **more):
    """A stable group that a second member then joins. Also gives a way to that one's reply."""
    group, member = stable(w, **more)
    second = w.start(join(group, member_id(w, group)), "second", 9)
    await_state(w, group, "PreparingRebalance")
    return group, member, second


def await_state(w, group, state):
    w.until(describe_group(group), lambda reply: reply["Groups"][0]["GroupState"] == state, 5)


def commit(group, name, offset, member="", generation=-1, index=0, each=None, **more):
    partitions = [{"PartitionIndex": index, "CommittedOffset": offset, **(each or {})}]
    standing = {"GroupId": group, "MemberId": member, "GenerationIdOrMemberEpoch": generation}
    return "OffsetCommit", {
        **standing,
        "Topics": [{"Name": name, "Partitions": partitions}],
        **more,
    }


def fetch_offsets(group, name=None, indexes=(0, 1), each=None, **more):
    topics = name and [{"Name": name, "PartitionIndexes": list(indexes)}]
    return "OffsetFetch", {
        "GroupId": group,
        "Topics": topics,
        "Groups": [{"GroupId": group, "Topics": topics, **(each or {})}],
        **more,
    }


def delete_offsets(group, name, index=0):
    return "OffsetDelete", {
        "GroupId": group,
        "Topics": [{"Name": name, "Partitions": [{"PartitionIndex": index}]}],
    }


def beat(group, member, epoch, **more):
    return "ConsumerGroupHeartbeat", {
        "GroupId": group,
        "MemberId": member,
        "MemberEpoch": epoch,
        **more,
    }


def enter(group, member, *topics, **more):
    terms = {
        "RebalanceTimeoutMs": LONG,
        "SubscribedTopicNames": list(topics),
        "TopicPartitions": [],
        "ServerAssignor": "range",
    }
    return beat(group, member, 0, **terms | more)


def owning(w, name, *indexes):
    return {
        "TopicPartitions": [{"TopicId": w.topic_ids[name], "Partitions": list(indexes)}]
        if indexes
        else []
    }


def consumer_group(w, name="g", **more):
    """A KIP-848 group whose member `a` has all of a new topic, at epoch 2."""
    group, topic_name = w.name(name), topic(w, f"{name}-t")
    w.do(enter(group, "a", topic_name, **more))
    return group, topic_name


def describe_consumers(group, **more):
    return "ConsumerGroupDescribe", {"GroupIds": [group], **more}


def init_producer(id=None, **more):
    return "InitProducerId", {"TransactionalId": id, "TransactionTimeoutMs": LONG, **more}


def credential(user):
    secrets = {"Salt": b"salt", "SaltedPassword": b"p" * 32}
    return {"Name": user, "Mechanism": 1, "Iterations": 4096, **secrets}


def alter_credentials(*new, deletions=()):
    doomed = [{"Name": user, "Mechanism": mechanism} for user, mechanism in deletions]
    return "AlterUserScramCredentials", {"Upsertions": list(new), "Deletions": doomed}


def describe_credentials(*users):
    return "DescribeUserScramCredentials", {"Users": [{"Name": it} for it in users]}


class Writer:
    """A transactional producer."""

    def __init__(self, w, name="x"):
        self.w, self.id, self.sequences = w, w.name(name), {}
        self.become(w.do(init_producer(self.id)))

    def become(self, reply):
        self.producer, self.epoch, self.sequences = reply["ProducerId"], reply["ProducerEpoch"], {}

    def standing(self, **more):
        return {
            "TransactionalId": self.id,
            "ProducerId": self.producer,
            "ProducerEpoch": self.epoch,
            **more,
        }

    def enlist(self, name, *indexes, verify=False, **more):
        standing, topics = (
            self.standing(**more),
            [{"Name": name, "Partitions": list(indexes or [0])}],
        )
        old = {f"V3AndBelow{key}": value for key, value in (standing | {"Topics": topics}).items()}
        return "AddPartitionsToTxn", {
            **old,
            "Transactions": [standing | {"Topics": topics, "VerifyOnly": verify}],
        }

    def add_group(self, group, **more):
        return "AddOffsetsToTxn", self.standing(GroupId=group, **more)

    def write(self, name, *values, index=0):
        sequence = self.sequences.get((name, index), 0)
        self.sequences[name, index] = sequence + len(values)
        records = batch(
            *values, flags=TRANSACTIONAL, producer=(self.producer, self.epoch, sequence)
        )
        return produce(self.w, name, records, index, TransactionalId=self.id)

    def commit(self, group, name, offset, **more):
        topics = [{"Name": name, "Partitions": [{"PartitionIndex": 0, "CommittedOffset": offset}]}]
        return "TxnOffsetCommit", self.standing(GroupId=group, Topics=topics, **more)

    def end(self, commit=True, **more):
        return "EndTxn", self.standing(Committed=commit, **more)

    def describe(self):
        return "DescribeTransactions", {"TransactionalIds": [self.id]}

    def await_end(self):
        self.w.until(
            self.describe(),
            lambda reply: (
                not reply["TransactionStates"][0]["TransactionState"].startswith("Prepare")
            ),
        )

    def finish(self, commit):
        self.become(self.w.do(self.end(commit)))
        self.await_end()
