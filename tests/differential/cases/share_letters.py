"""Dead-letter topics (KIP-1191)."""

import asks
from batches import batch, records_of
from shares import ACCEPT, REJECT, RELEASE, Worker, ask_offsets, configure, queue
from world import World

from cases import case

ACKNOWLEDGE = "ShareAcknowledge"
TOPIC_NAME = "errors.deadletterqueue.topic.name"
ENABLED = {"errors.deadletterqueue.group.enable": "true"}


def letter_topic(w: World, name: str, configs: dict[str, str]) -> str:
    """Its name need not start with the case's prefix."""
    created = w.do(asks.create_topics(asks.creatable(name, 2, configs=configs)))
    w.topic_ids[name] = created["Topics"][0]["TopicId"]
    asks.await_partitions(w, name, 2)
    return name


def holding(w: World, letters: str, index: int = 0, **settings: str) -> Worker:
    """A worker that holds three records, in a group with that dead-letter topic."""
    name = asks.topic(w, partitions=index + 1)
    w.do(asks.produce(w, name, batch("a", "b", "c", key="k", headers={"own": "header"}), index))
    it = Worker(w, queue(w, name, {TOPIC_NAME: letters} | settings, [index]), name)
    it.take(indexes=[index])
    return it


def ask_letters(w: World, name: str, count: int, index: int = 0) -> None:
    """Notes only the records, since how they are batched is up to the broker."""

    def letters(reply: dict) -> list[dict]:
        return records_of(reply["Responses"][0]["Partitions"][0]["Records"])

    reply = w.until(asks.fetch(w, name, indexes=[index]), lambda it: len(letters(it)) >= count)
    w.note("Fetch", {"Letters": letters(reply)})


@case(ACKNOWLEDGE, since=2)
def rejected_records(w: World) -> None:
    letters = letter_topic(w, "dlq." + w.name("letters"), ENABLED)
    a = holding(w, letters, index=3)
    a.acknowledge((0, 2, REJECT, ACCEPT, REJECT), indexes=[3])
    ask_letters(w, letters, 2, index=1)


@case(ACKNOWLEDGE, since=2)
def copies_at_the_delivery_limit(w: World) -> None:
    letters = letter_topic(w, "dlq." + w.name("letters"), ENABLED)
    settings = {
        "errors.deadletterqueue.copy.record.enable": "true",
        "share.delivery.count.limit": "2",
    }
    a = holding(w, letters, **settings)
    a.acknowledge((0, 2, RELEASE, RELEASE, ACCEPT))
    a.take(MaxRecords=1, ShareAcquireMode=1)
    a.acknowledge((0, 0, RELEASE))
    ask_letters(w, letters, 1)
    ask_offsets(a, 1)


@case(ACKNOWLEDGE, since=2)
def topics_that_take_no_letters(w: World) -> None:
    missing = "dlq." + w.name("missing")
    a = holding(w, missing)
    disabled = letter_topic(w, "dlq." + w.name("disabled"), {})
    unprefixed = letter_topic(w, w.name("unprefixed"), ENABLED)
    for offset, name in enumerate([missing, disabled, unprefixed]):
        configure(w, a.group, {TOPIC_NAME: name})
        a.acknowledge((offset, offset, REJECT))
        ask_offsets(a, 2 - offset)
        w.ask(asks.list_offsets(name, -1))
