"""What the broker reports about a group, and about an action on it."""

from dataclasses import dataclass
from typing import Any

from ._records import Record

TopicPartition = tuple[str, int]


@dataclass(frozen=True)
class Member:
    member_id: str
    client_id: str
    instance_id: str | None
    partitions: list[TopicPartition]


@dataclass(frozen=True)
class Group:
    """A group at one moment."""

    state: str
    """The state as Kafka spells it, such as `Stable` or `Empty`."""
    generation: int
    """The generation, or under KIP-848 the group's epoch."""
    members: list[Member]
    lag: int | None
    """The number of offsets that the group has yet to commit, or a share group to finish.

    It is `None` if the group has neither a commit nor a start offset.
    """
    paused: list[TopicPartition]
    commits: dict[TopicPartition, int]
    start_offsets: dict[TopicPartition, int]
    """A share group has these in place of commits. It has finished every record before them."""
    in_flight: int | None
    """The number of records that a share group has delivered and not finished, or else `None`."""

    def committed(self, topic: str, partition: int) -> int | None:
        """Returns the committed offset, which is the next one to read."""
        return self.commits.get((topic, partition))


@dataclass(frozen=True)
class PartitionChange:
    topic: str
    partition: int
    old_offset: int | None
    new_offset: int | None
    """This is `None` for a pause and for a resume."""


@dataclass(frozen=True)
class ActionReport:
    """What an action on a group has done, or would do after a dry run."""

    partitions: list[PartitionChange]
    evicted: list[str]
    """The ids of the members that were evicted."""
    from_earliest: list[TopicPartition]
    """The group had no commit in these partitions, and will read them from the earliest offset."""
    skipped: Record | None
    """The record that a skip steps over."""
    copy: tuple[int, int] | None
    """The partition and the offset of that record's copy."""


def group_from_json(group: Any) -> Group:
    partitions = {(it["topic"], it["partition"]): it for it in group["partitions"]}
    members = [
        Member(
            member["member_id"],
            member["client_id"],
            member["instance_id"],
            [(it["topic"], it["partition"]) for it in member["partitions"]],
        )
        for member in group["members"]
    ]
    commits = {key: it["committed_offset"] for key, it in partitions.items()}
    starts = {key: it.get("start_offset") for key, it in partitions.items()}
    return Group(
        state=group["state"],
        generation=group["generation"],
        members=members,
        lag=group["lag"],
        paused=[key for key, it in partitions.items() if it["paused"]],
        commits={key: offset for key, offset in commits.items() if offset is not None},
        start_offsets={key: offset for key, offset in starts.items() if offset is not None},
        in_flight=group.get("in_flight_count"),
    )


def report_from_json(report: Any, skipped: Record | None = None) -> ActionReport:
    copy = report.get("copy")
    return ActionReport(
        partitions=[
            PartitionChange(it["topic"], it["partition"], it["old_offset"], it["new_offset"])
            for it in report["partitions"]
        ],
        evicted=[member["member_id"] for member in report["evicted"]],
        from_earliest=[(it["topic"], it["partition"]) for it in report["from_earliest"]],
        skipped=skipped,
        copy=(copy["partition"], copy["offset"]) if copy else None,
    )
