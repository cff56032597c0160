"""Replies without their ids, times and addresses, and the fields in which two of them differ."""

import json
import re
import uuid

from batches import unpack
from wire import NO_ID

# Whatever the cases choose for a time is far below this.
FIRST_REAL_TIME = 10**12
ADDRESSES = {"Host", "Port", "LogDir"}
ORDERED = {"Batches", "Synonyms", "RecordErrors"}
GENERATED = {"ClusterId", "TotalBytes", "UsableBytes", "FinalizedFeaturesEpoch"}
GENERATED_ID = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![\w$-])[\w-]{21}[AQgw](?![\w-])"
)


class Normaliser:
    """Ids are numbered as they appear, so that which of them are equal still shows."""

    def __init__(self, prefix):
        self.prefix, self.ids = prefix, {}

    def id(self, value):
        return f"<id {self.ids.setdefault(str(value), len(self.ids) + 1)}>"

    def place(self, item):
        """Items that differ only in their ids go by the numbers that those have been given."""
        numbers = [self.ids.get(str(it), 0) for it in item.values() if isinstance(it, uuid.UUID)]
        return Blind(self.prefix).key(item), numbers

    def text(self, text):
        def replace(found):
            return (
                found[0]
                if re.fullmatch(r"[A-Za-z][a-z]+([A-Z][a-z]+)*", found[0])
                else self.id(found[0])
            )

        return GENERATED_ID.sub(replace, text.replace(self.prefix, "$"))

    def __call__(self, value, name=""):
        match value:
            case dict():
                return {key: self(it, key) for key, it in value.items()}
            case list() if name in ORDERED:
                return [self(it) for it in value]
            case list() if value and isinstance(value[0], dict):
                # Kafka lists many things in the order of a hash table, which follows their ids.
                return [self(it, name) for it in sorted(value, key=self.place)]
            case list():
                return sorted(self(it, name) for it in value)
            case bytes() if name == "Records":
                return self(unpack(value), "Batches")
            case bytes():
                return value.replace(self.prefix.encode(), b"$").hex()
            case uuid.UUID():
                return "none" if value == NO_ID else self.id(value)
            case _ if name in ADDRESSES | GENERATED and value not in (None, "", -1):
                return f"<{name}>"
            case str() if name.endswith("Message"):
                return re.sub(r"\d{4,}", "<number>", Blind(self.prefix).text(value))
            case str():
                return self.text(value)
            case int() if name == "ProducerId" and value >= 0 or name == "SessionId" and value:
                return self.id(value)
            case int() if "Time" in name and value > FIRST_REAL_TIME:
                return "<time>"
        return value


class Blind(Normaliser):
    """Shows all ids alike."""

    def id(self, value):
        return "<id>"

    def key(self, item):
        names = [
            it
            for it in item
            if re.search("Name|Key|Id|Index|Topic$|Partition$", it)
            and not isinstance(item[it], list)
        ]
        return json.dumps([self({it: item[it] for it in names}), self(item)])


def compare(kafka, ours, path=""):
    """Yields the path and both values of each field that differs."""
    if isinstance(kafka, dict) and isinstance(ours, dict):
        for name in kafka | ours:
            yield from compare(
                kafka.get(name, "<absent>"), ours.get(name, "<absent>"), f"{path}.{name}"
            )
    elif isinstance(kafka, list) and isinstance(ours, list) and len(kafka) == len(ours):
        for left, right in zip(kafka, ours, strict=True):
            yield from compare(left, right, path)
    elif kafka != ours:
        yield path, kafka, ours
