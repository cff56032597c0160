"""Tells the deliberate differences from the others.

Each rule is named after its row in the list in docs/compatibility.md, which gives the reason.
"""

import re
from dataclasses import dataclass
from typing import Any

from normal import compare
from wire import ROOT, schemas, served

OLDEST_METADATA = {"MinVersion": 7}


@dataclass
class Difference:
    case: str
    path: str
    kafka: Any
    ours: Any
    # Kafka's replies up to and with this one.
    story: list


def wording(it):
    return it.path.endswith("Message") and isinstance(it.kafka, str) and isinstance(it.ours, str)


def unserved_apis(it):
    """Each API that is served has the versions that it has in Kafka."""
    if it.path != "ApiVersions.ApiKeys":
        return False
    kafka = {api["ApiKey"]: api for api in it.kafka}
    keys = {schemas()[f"{api}Request"]["apiKey"] for api in served()}
    return {api["ApiKey"]: api for api in it.ours} == {key: kafka[key] for key in keys}


def unserved_features(it):
    is_about_features = it.path.startswith("ApiVersions.") and it.path.endswith("Features")
    return is_about_features and all(
        one in it.kafka or one["Name"] == "metadata.version" and one | OLDEST_METADATA in it.kafka
        for one in it.ours
    )


def fixed_features(it):
    if it.path == "ApiVersions.SupportedFeatures.MinVersion":
        return (it.kafka, it.ours) == (OLDEST_METADATA["MinVersion"], 33)
    return it.case.endswith("a_downgrade") and (
        (it.kafka, it.ours) == (0, 95)
        or it.path.endswith((".ErrorMessage", ".Results"))
        and it.story[-1][1]["ErrorCode"] == 0
    )


def quota_for_host_name(it):
    return it.case.endswith("a_host_name") and (
        (it.kafka, it.ours) == (0, 42) or it.path.endswith(".ErrorMessage")
    )


def entity_named_twice(it):
    is_step = it.case.endswith("one_entity_twice") and it.path == "DescribeClientQuotas.Entries"
    return is_step and it.ours == []


def repeated_nonce(it):
    return it.case.endswith("a_repeated_nonce") and (it.kafka, it.ours) in [(58, 0), (False, True)]


def metadata_log(it):
    ends = ("LeaderEpoch", "HighWatermark", "LogEndOffset", "Listeners.Name")
    return it.path.startswith("DescribeQuorum.") and it.path.endswith(ends)


def heartbeat_interval(it):
    return it.path.endswith("Synonyms.Value") and (it.kafka, it.ours) == ("5000", "250")


def decompression_limit(it):
    return it.path.endswith("Configs.Value") and (it.kafka, it.ours) == ("2147483639", "134217728")


def partition_named_twice(it):
    return it.case.endswith("one_partition_twice") and it.path.endswith(
        (".PartitionResponses", ".Offset")
    )


def overtaken_first_batch(it):
    """Kafka takes the second batch and refuses the first. Clattering does the opposite."""
    errors, offsets = [(0, 45), (45, 0)], [(0, -1), (-1, 0)]
    return it.case.endswith("a_first_batch_that_is_overtaken") and (it.kafka, it.ours) in (
        errors if it.path.endswith(".ErrorCode") else offsets
    )


def target_without_subscription(it):
    return it.case.endswith("a_new_member_without_topics") and ".Targets." in it.path


def unanswered_produce(it):
    return it.case.endswith("null_records") and (it.kafka, it.ours) == (False, True)


def self_fenced_coordinator(it):
    return it.case.endswith("high_coordinator_epoch") and (it.kafka, it.ours) == (False, True)


def deleted_max_timestamp(it):
    """Kafka names an offset that it has said was deleted."""

    def partitions(reply):
        return reply["Topics"][0]["Partitions"]

    if not it.path.startswith("ListOffsets.") or it.path.endswith("ErrorCode"):
        return False
    starts = [
        start for api, reply in it.story if api == "DeleteRecords" for start in partitions(reply)
    ]
    return any(
        0 <= found["Offset"] < start["LowWatermark"]
        and found["PartitionIndex"] == start["PartitionIndex"]
        for found in partitions(it.story[-1][1])
        for start in starts
    )


def first_assignment(it: Difference) -> bool:
    return it.case.endswith("the_first_member") and (
        it.path.endswith("TopicPartitions") and it.kafka == [] or (it.kafka, it.ours) == (3, 2)
    )


def stale_start_offset(it: Difference) -> bool:
    """The lag must still be equal, unless Kafka has yet to store a new or a moved start."""
    if not it.path.startswith("DescribeShareGroupOffsets."):
        return False
    if it.case.endswith("where_a_new_group_starts") and it.path.endswith(("StartOffset", "Lag")):
        return it.kafka == -1 and it.story[-2][0] == "ShareFetch"
    if it.case.endswith("after_records_are_deleted") and it.path.endswith("Lag"):
        return (it.kafka, it.ours) == (9, 2)
    return it.path.endswith("StartOffset") and 0 <= it.kafka < it.ours


def negative_start_offset(it: Difference) -> bool:
    return it.case.endswith("moves_the_start") and (it.kafka, it.ours) in [(-5, -1), (5, -1)]


def failed_offsets_description(it: Difference) -> bool:
    api, reply = it.story[-1]
    if api != "DescribeShareGroupOffsets" or "Groups" not in reply:
        return False
    return reply["Groups"][0]["ErrorCode"] == -1 or it.case.endswith("the_topic_is_deleted")


def unassigned_share_fetch(it: Difference) -> bool:
    """Only the case's third request is for a share group that exists."""
    is_step = it.case.endswith("what_is_not_there") and len(it.story) == 3
    return is_step and (it.kafka, it.ours) == (-1, 0)


def no_recent_record(it: Difference) -> bool:
    return it.case.endswith("no_record_is_recent_enough") and (it.kafka, it.ours) == (78, 0)


def acquired_after_deletion(it: Difference) -> bool:
    return it.path.endswith("AcquiredRecords.FirstOffset") and (
        it.case.endswith("after_records_are_deleted") and (it.kafka, it.ours) == (6, 7)
    )


def partial_batch(it: Difference) -> bool:
    is_cut = it.path == "ShareFetch.Responses.Partitions.Records" and it.kafka != []
    return is_cut and "CutAfter" in it.kafka[-1] and it.kafka[:-1] == it.ours


RULES = [
    wording,
    unserved_apis,
    unserved_features,
    fixed_features,
    quota_for_host_name,
    entity_named_twice,
    repeated_nonce,
    metadata_log,
    heartbeat_interval,
    decompression_limit,
    partition_named_twice,
    overtaken_first_batch,
    deleted_max_timestamp,
    unanswered_produce,
    self_fenced_coordinator,
    target_without_subscription,
    first_assignment,
    stale_start_offset,
    negative_start_offset,
    failed_offsets_description,
    unassigned_share_fetch,
    no_recent_record,
    acquired_after_deletion,
    partial_batch,
]
LISTED = re.findall(r"`(\w+)`", (ROOT / "docs/compatibility.md").read_text())
assert {rule.__name__ for rule in RULES} <= set(LISTED), "each rule needs its row in the manual"


def unlisted(case, theirs, ours):
    """Yields the step, the path and both values of each difference that no rule covers."""
    if len(theirs) != len(ours) or not ours or "failure" in (theirs[-1][0], ours[-1][0]):
        yield len(ours) - 1, "the end", theirs[-1:], ours[-1:]
    for step, ((api, kafka), (_, reply)) in enumerate(zip(theirs, ours, strict=False)):
        for difference in compare(kafka, reply, api):
            if not any(rule(Difference(case, *difference, theirs[: step + 1])) for rule in RULES):
                yield step, *difference
