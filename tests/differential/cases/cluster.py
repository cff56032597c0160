from asks import await_deletion, await_partitions, delete_topics, filled, metadata, topic
from world import UNKNOWN_ID, is_clean

from cases import case


@case("ApiVersions")
def versions_and_features(w):
    w.ask(("ApiVersions", {"ClientSoftwareName": "diff", "ClientSoftwareVersion": "1.0"}))


@case("ApiVersions", since=3)
def bad_software_name(w):
    w.ask(("ApiVersions", {"ClientSoftwareName": "a b", "ClientSoftwareVersion": "1"}))
    w.ask(("ApiVersions", {"ClientSoftwareName": "a", "ClientSoftwareVersion": ""}))


@case("ApiVersions", since=5)
def the_expected_cluster_and_node(w):
    known = w.do(metadata())
    cluster, node = known["ClusterId"], known["Brokers"][0]["NodeId"]
    software = {"ClientSoftwareName": "diff", "ClientSoftwareVersion": "1.0"}
    for expected in [
        {"ClusterId": cluster, "NodeId": node},
        {"ClusterId": cluster, "NodeId": node + 1},
        {"ClusterId": "another", "NodeId": node},
        {"ClusterId": "", "NodeId": node},
        {"ClusterId": cluster, "NodeId": -2},
        {"ClusterId": cluster},
        {"ClusterId": "another"},
        {"NodeId": node},
        {"NodeId": -2},
        {"ClusterId": "another", "NodeId": node, "ClientSoftwareName": "a b"},
    ]:
        w.ask(("ApiVersions", software | expected))


@case("Metadata")
def known_topics(w):
    name = topic(w)
    w.ask(metadata(name, name))
    w.ask(
        metadata(
            name, IncludeTopicAuthorizedOperations=True, IncludeClusterAuthorizedOperations=True
        )
    )
    w.ask_own(("Metadata", {"Topics": None if w.version("Metadata") else []}), "Topics", "Name")


@case("Metadata", since=4)
def missing_topics(w):
    w.ask(metadata())
    w.ask(metadata(w.name("missing"), "bad name", "", ".."))
    w.ask(metadata(w.name("missing"), IncludeTopicAuthorizedOperations=True))


@case("Metadata")
def creates_a_topic(w):
    w.ask(metadata(w.name("new"), AllowAutoTopicCreation=True), until=is_clean)
    await_partitions(w, w.name("new"), 1)
    w.ask(metadata("bad name", AllowAutoTopicCreation=True))


@case("Metadata")
def a_deleted_topic_is_unknown_before_it_is_created_again(w):
    name = topic(w)
    w.do(delete_topics(name))
    await_deletion(w, name)
    w.ask(metadata(name, AllowAutoTopicCreation=True))
    w.ask(metadata(name, AllowAutoTopicCreation=True), until=is_clean)


@case("Metadata", since=12)
def by_id(w):
    for id in [w.topic_ids[topic(w)], UNKNOWN_ID]:
        w.ask(("Metadata", {"Topics": [{"TopicId": id, "Name": None}]}))


@case("FindCoordinator")
def each_kind_of_key(w):
    for kind, key in [(0, w.name("g")), (1, w.name("x")), (0, "")]:
        w.ask(
            ("FindCoordinator", {"Key": key, "KeyType": kind, "CoordinatorKeys": [key, key + "2"]})
        )


@case("FindCoordinator", since=1)
def unknown_kind_of_key(w):
    w.ask(("FindCoordinator", {"Key": "k", "KeyType": 9, "CoordinatorKeys": ["k"]}))


@case("DescribeCluster")
def brokers(w):
    w.ask(("DescribeCluster", {}))
    w.ask(
        (
            "DescribeCluster",
            {"IncludeClusterAuthorizedOperations": True, "IncludeFencedBrokers": True},
        )
    )
    for kind in [2, 9]:
        w.ask(("DescribeCluster", {"EndpointType": kind}))


@case("DescribeQuorum")
def wrong_partitions(w):
    for name, index in [("other", 0), ("__cluster_metadata", 1)]:
        w.ask(
            (
                "DescribeQuorum",
                {"Topics": [{"TopicName": name, "Partitions": [{"PartitionIndex": index}]}]},
            )
        )


@case("DescribeQuorum")
def the_quorum(w):
    w.ask(("DescribeQuorum", {"Topics": [{"TopicName": "__cluster_metadata", "Partitions": [{}]}]}))


@case("DescribeLogDirs")
def sizes(w):
    name = filled(w)
    w.ask(
        (
            "DescribeLogDirs",
            {
                "Topics": [
                    {"Topic": name, "Partitions": [0, 1, 9]},
                    {"Topic": "missing", "Partitions": [0]},
                ]
            },
        )
    )
    w.ask(("DescribeLogDirs", {"Topics": []}))


@case("ListPartitionReassignments")
def none_in_progress(w):
    w.ask(("ListPartitionReassignments", {"Topics": None}))
    w.ask(
        (
            "ListPartitionReassignments",
            {"Topics": [{"Name": it, "PartitionIndexes": [0, 9]} for it in [topic(w), "missing"]]},
        )
    )


@case("DescribeTopicPartitions")
def pages(w):
    names = [topic(w, "a", 3), topic(w, "b", 2), w.name("missing")]
    request = {"Topics": [{"Name": name} for name in names]}
    w.ask(("DescribeTopicPartitions", request))
    w.ask(("DescribeTopicPartitions", {"Topics": [{"Name": "bad name"}]}))
    for limit in [2, 3]:
        w.ask(("DescribeTopicPartitions", request | {"ResponsePartitionLimit": limit}))
    for name, index in [(names[0], 2), (names[1], 0), (names[0], 9), (names[0], -1), ("other", 0)]:
        w.ask(
            (
                "DescribeTopicPartitions",
                request | {"Cursor": {"TopicName": name, "PartitionIndex": index}},
            )
        )
