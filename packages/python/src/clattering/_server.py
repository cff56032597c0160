"""The calls that a single broker and a cluster have in common."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar

from ._groups import ActionReport, Group, group_from_json, report_from_json
from ._http import Duration, Http, given, millis
from ._records import Record, RecordLike, batches_of_json, record_from_json

Settings = Mapping[str, str | int | float | bool]
Partitions = str | Iterable[str] | Mapping[str, Iterable[int] | None]
"""A topic, several topics, or topics with their partitions, as in `{"orders": [0, 2]}`."""

_Self = TypeVar("_Self", bound="Server")


class Server:
    bootstrap: str
    """The addresses for a client's `bootstrap.servers`."""
    _http: Http

    @property
    def url(self) -> str:
        """The address of the web page and the HTTP routes, which `attach` takes."""
        return self._http.url

    @property
    def schema_registry_url(self) -> str:
        """The address for a `SchemaRegistryClient`'s `url`."""
        return self._http.url

    def close(self) -> None:
        """Ends the process and removes its data. A broker that you attached to keeps running."""
        if self._http.process:
            self._http.process.close()

    def __enter__(self: _Self) -> _Self:  # noqa: PYI019 (Python 3.10 has no typing.Self.)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def log(self) -> str:
        """Returns the latest warnings of a broker that you started."""
        return self._http.process.log() if self._http.process else ""

    def reset(self) -> None:
        """Goes back to the starting state, and closes every client's connection."""
        self._http.post("reset")

    def advance_clock(self, by: Duration) -> None:
        """Moves the broker's clock ahead, and returns once all that is due has happened."""
        self._http.post("clock", "advance", ms=millis(by))

    def now_ms(self) -> int:
        """Returns the broker's time, for a producer's timestamps after `advance_clock`."""
        return int(self._http.get("clock")["now_ms"])

    def client_settings(self) -> dict[str, Any]:
        """Returns the address and short retry delays, under librdkafka's names."""
        return self._settings()

    def consumer_settings(
        self, group: str, protocol: Literal["classic", "consumer"] = "classic"
    ) -> dict[str, Any]:
        """Adds the settings of a member that starts at the earliest offset, with short timers."""
        return self._settings(group=group, protocol=protocol)

    def _settings(self, **query: str) -> dict[str, Any]:
        settings = self._http.get("client-settings", **query)["settings"]
        return {**settings, "bootstrap.servers": self.bootstrap}

    def create_topic(self, name: str, partitions: int = 1, configs: Settings | None = None) -> None:
        """Creates a topic. The call fails if the topic exists."""
        self._http.post("topics", topic=name, partitions=partitions, configs=as_text(configs))

    def produce(self, topic: str, records: Iterable[RecordLike]) -> None:
        """Writes records as a producer would, except that no fault applies.

        Each is a value, a `(key, value)` or a `NewRecord`.
        """
        if isinstance(records, str | bytes | Mapping):
            raise TypeError('produce takes a list of records, as in ["tea", ("alice", "jam")]')
        for batch in batches_of_json(records):
            self._http.post("topics", topic, "records", records=batch)

    def records(self, topic: str) -> list[Record]:
        """Returns what a `read_committed` consumer would get now, by partition and offset."""
        records: list[Record] = []
        position: dict[str, int] | None = {}
        while position is not None:
            page = self._http.get("topics", topic, "records", **position)
            records += map(record_from_json, page["records"])
            position = page["next"]
        return records

    def group(self, group: str) -> Group:
        return group_from_json(self._http.get("groups", group))

    def wait_until_stable(self, group: str, members: int, *, timeout: Duration = 30) -> None:
        """Waits until the group has exactly this many members, and no rebalance is under way.

        A share group must also have a start offset in each of its partitions.
        """
        limit = millis(timeout)
        self._http.post("groups", group, "wait", until="stable", members=members, timeout_ms=limit)

    def wait_until_caught_up(self, group: str, *, timeout: Duration = 30) -> None:
        """Waits until the group has committed past every record of its topics.

        A share group must have finished every record, and have none in flight.
        """
        self._http.post("groups", group, "wait", until="caught_up", timeout_ms=millis(timeout))

    def evict(self, group: str, member: str) -> None:
        """Removes each member whose member id, instance id or client id is `member`."""
        self._http.post("groups", group, "evict", member=member)

    def force_rebalance(self, group: str) -> None:
        """Makes a classic group rejoin, or raises a KIP-848 group's epoch."""
        self._http.post("groups", group, "force-rebalance")

    def pause(
        self,
        group: str,
        topics: Partitions | None = None,
        *,
        dry_run: bool = False,
        evict: bool = False,
        timeout: Duration = 30,
    ) -> ActionReport:
        """Takes the partitions away from the members, until they are resumed.

        With `evict`, members that have not given them up at the timeout are removed.
        """
        reply = self._act(group, "pause", dry_run, evict, timeout, topics=_selection(topics))
        return report_from_json(reply)

    def resume(
        self, group: str, topics: Partitions | None = None, *, dry_run: bool = False
    ) -> ActionReport:
        return report_from_json(
            self._http.post("groups", group, "resume", topics=_selection(topics), dry_run=dry_run)
        )

    def reset_offsets(
        self,
        group: str,
        topics: Partitions | None = None,
        *,
        to: Literal["earliest", "latest"] | int | None = None,
        to_timestamp_ms: int | None = None,
        shift_by: int | None = None,
        dry_run: bool = False,
        evict: bool = False,
        timeout: Duration = 30,
    ) -> ActionReport:
        """Moves the group's commits, and makes its members read on from there.

        Give exactly one of `to`, `to_timestamp_ms` and `shift_by`.
        """
        if [to, to_timestamp_ms, shift_by].count(None) != 2:
            raise TypeError("give exactly one of to, to_timestamp_ms and shift_by")
        fields = given(
            topics=_selection(topics), to_timestamp_ms=to_timestamp_ms, shift_by=shift_by
        )
        fields |= {f"to_{to}": True} if isinstance(to, str) else {"to_offset": to}
        reply = self._act(group, "reset-offsets", dry_run, evict, timeout, **fields)
        return report_from_json(reply)

    def skip(
        self,
        group: str,
        topic: str,
        partition: int,
        *,
        at_offset: int | None = None,
        copy_to: str | None = None,
        dry_run: bool = False,
        evict: bool = False,
        timeout: Duration = 30,
    ) -> ActionReport:
        """Steps over the first record after the group's commit, and can copy it to a topic."""
        fields = given(topic=topic, partition=partition, offset=at_offset, copy_to=copy_to)
        reply = self._act(group, "skip", dry_run, evict, timeout, **fields)
        # The reply has the record only in a form for display.
        position = (partition, reply["record"]["offset"])
        page = self._http.get("topics", topic, "records", partition=partition, offset=position[1])
        found = [it for it in page["records"] if (it["partition"], it["offset"]) == position]
        return report_from_json(reply, record_from_json(found[0]) if found else None)

    def _act(
        self, group: str, action: str, dry_run: bool, evict: bool, timeout: Duration, **fields: Any
    ) -> Any:
        fields |= {"dry_run": dry_run, "evict": evict, "timeout_ms": millis(timeout)}
        return self._http.post("groups", group, action, **fields)


def as_text(settings: Settings | None) -> dict[str, str]:
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in (settings or {}).items()
    }


def _selection(topics: Partitions | None) -> list[dict[str, Any]] | None:
    if topics is None:
        return None
    if not isinstance(topics, Mapping):
        topics = dict.fromkeys([topics] if isinstance(topics, str) else topics)
    return [
        given(topic=topic, partitions=None if partitions is None else list(partitions))
        for topic, partitions in topics.items()
    ]
