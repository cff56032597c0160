"""confluent-kafka against faults that are injected over HTTP."""

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer


def write(broker, *values):
    producer = Producer({"bootstrap.servers": broker.bootstrap, "enable.idempotence": True})
    reports = []
    for value in values:
        producer.produce("orders", value, on_delivery=lambda e, m: reports.append(e or m.offset()))
        producer.flush(60)
    return reports


def test_an_idempotent_producer_writes_once_when_its_reply_is_dropped(broker):
    broker.call("POST", "/api/faults", api="Produce", disconnect=True, when="after", count=1)

    assert write(broker, "tea", "jam") == [0, 1]
    assert broker.call("GET", "/api/faults")["faults"][0]["hits"] == 1


def test_an_evicted_members_commit_is_refused(broker):
    write(broker, "tea")
    consumer = Consumer(
        {
            "bootstrap.servers": broker.bootstrap,
            "group.id": "billing",
            "client.id": "worker",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            # The commit must be the first request to meet the eviction.
            "heartbeat.interval.ms": 40000,
        }
    )
    consumer.subscribe(["orders"])
    record = consumer.poll(60)

    broker.call("POST", "/api/groups/billing/evict", member="worker")

    with pytest.raises(KafkaException) as refusal:
        consumer.commit(record, asynchronous=False)
    assert refusal.value.args[0].code() == KafkaError.UNKNOWN_MEMBER_ID
    consumer.close()
