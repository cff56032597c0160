"""Records, and their form in JSON."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

# A request may take 16 MiB.
_BATCH_BYTES = 8 * 1024 * 1024
_BATCH_RECORDS = 100_000

Data = str | bytes | None
"""Text is written as UTF-8, and `None` is Kafka's null."""


@dataclass(frozen=True)
class NewRecord:
    """A record for `produce`, which also takes a value or a `(key, value)` in its place."""

    value: Data = None
    _: KW_ONLY
    key: Data = None
    headers: Mapping[str, Data] | Sequence[tuple[str, Data]] = ()
    partition: int | None = None
    timestamp_ms: int | None = None


@dataclass(frozen=True)
class Record:
    """A record as it is stored."""

    partition: int
    offset: int
    timestamp_ms: int | None
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]

    @property
    def key_str(self) -> str | None:
        """The key, if the record has one that is UTF-8."""
        return _text(self.key)

    @property
    def value_str(self) -> str | None:
        """The value, if the record has one that is UTF-8."""
        return _text(self.value)


RecordLike = NewRecord | str | bytes | tuple[Data, Data]


def batches_of_json(records: Iterable[RecordLike]) -> list[list[dict[str, Any]]]:
    """Splits the records into batches that each fit a request."""
    batches: list[list[dict[str, Any]]] = [[]]
    size = 0
    for record in map(_record_to_json, records):
        if size > _BATCH_BYTES or len(batches[-1]) == _BATCH_RECORDS:
            batches.append([])
            size = 0
        batches[-1].append(record)
        size += len(json.dumps(record))
    return batches


def _record_to_json(record: RecordLike) -> dict[str, Any]:
    if isinstance(record, tuple):
        key, value = record
        record = NewRecord(value, key=key)
    elif not isinstance(record, NewRecord):
        record = NewRecord(record)
    headers = record.headers.items() if isinstance(record.headers, Mapping) else record.headers
    return {
        "key_base64": _encode(record.key),
        "value_base64": _encode(record.value),
        "headers": [{"key": name, "value_base64": _encode(value)} for name, value in headers],
        "partition": record.partition,
        "timestamp_ms": record.timestamp_ms,
    }


def record_from_json(record: Any) -> Record:
    return Record(
        partition=record["partition"],
        offset=record["offset"],
        timestamp_ms=None if record["timestamp_ms"] < 0 else record["timestamp_ms"],
        key=_decode(record["key_base64"]),
        value=_decode(record["value_base64"]),
        headers=[(it["key"], _decode(it["value_base64"])) for it in record["headers"]],
    )


def _encode(data: Data) -> str | None:
    if data is None:
        return None
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise TypeError(f"a key, a value or a header is str, bytes or None, not {data!r}")
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def _decode(text: str | None) -> bytes | None:
    return None if text is None else base64.b64decode(text)


def _text(data: bytes | None) -> str | None:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        return None
