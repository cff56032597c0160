"""Each call, against a real broker and a real client."""

import json
import socket
import threading
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from queue import Queue

import pytest
from clattering import Broker, ClatteringError, Cluster, NewRecord, Record, TimedOutError
from confluent_kafka import Consumer, Producer, ShareConsumer

pytestmark = pytest.mark.clattering(topics={"orders": 1})


def values(server: Broker | Cluster, topic: str = "orders") -> list[str | None]:
    return [record.value_str for record in server.records(topic)]


def connect(address: str) -> None:
    host, port = address.split(":")
    socket.create_connection((host, int(port))).close()


@contextmanager
def member(broker: Broker, group: str) -> Iterator[Queue[bytes | None]]:
    """Runs a consumer of `orders` on a thread, and gives the values that it reads."""
    seen: Queue[bytes | None] = Queue()
    done = threading.Event()

    def poll() -> None:
        consumer = Consumer({**broker.consumer_settings(group), "client.id": "worker"})
        consumer.subscribe(["orders"])
        while not done.is_set():
            if (record := consumer.poll(0.05)) is not None and not record.error():
                seen.put(record.value())
        consumer.close()

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()


def test_records_come_back_exactly(clattering: Broker) -> None:
    clattering.create_topic("t", 2, {"retention.ms": -1})
    headers = [("h", b"\xfe"), ("h", None)]
    odd = NewRecord(b"\xff\x00", key="", headers=headers, partition=1, timestamp_ms=5)
    clattering.produce("t", [odd, NewRecord(key="käse", partition=0, timestamp_ms=6)])

    tombstone, binary = clattering.records("t")
    assert tombstone == Record(0, 0, 6, "käse".encode(), None, [])
    assert binary == Record(1, 0, 5, b"", b"\xff\x00", headers)
    assert (tombstone.key_str, binary.value_str) == ("käse", None)


def test_more_records_than_fit_a_request_come_back_whole(clattering: Broker) -> None:
    written = [f"{number:0100000}" for number in range(140)]
    clattering.produce("orders", written)
    assert values(clattering) == written


def test_a_mistake_is_named(clattering: Broker) -> None:
    with pytest.raises(ClatteringError, match="orders") as refusal:
        clattering.create_topic("orders")
    assert refusal.value.status == 409
    with pytest.raises(ClatteringError, match="Produce"):
        clattering.inject(api="Prodcue", disconnect=True)
    with pytest.raises(TypeError, match="list of records"):
        clattering.produce("orders", "tea")


@pytest.mark.clattering(topics={"audit": 2}, settings={"auto.create.topics.enable": False})
def test_markers_add_up(clattering: Broker) -> None:
    topics = Producer(clattering.client_settings()).list_topics(timeout=30).topics
    assert (len(topics["orders"].partitions), len(topics["audit"].partitions)) == (1, 2)
    assert Producer(clattering.client_settings()).list_topics("new", 30).topics["new"].error


def test_a_restart_keeps_the_address_and_the_data(clattering: Broker) -> None:
    clattering.produce("orders", ["tea"])
    clattering.stop()
    with pytest.raises(ConnectionRefusedError):
        connect(clattering.bootstrap)
    clattering.restart()
    connect(clattering.bootstrap)
    assert values(clattering) == ["tea"]


def test_a_fault_counts_its_hits(clattering: Broker) -> None:
    fault = clattering.inject(error="NOT_ENOUGH_REPLICAS", api="Produce", delay=0.001, count=2)
    producer = Producer(clattering.client_settings())
    producer.produce("orders", "tea")
    producer.flush(30)
    assert (clattering.hits(fault), values(clattering)) == (2, ["tea"])
    clattering.clear_fault(fault)
    clattering.clear_fault(fault)
    with pytest.raises(ClatteringError, match="no such fault"):
        clattering.hits(fault)


def test_a_timeout_says_what_the_broker_saw(clattering: Broker) -> None:
    with pytest.raises(TimedOutError, match='"billing" to catch up: there is no such group'):
        clattering.wait_until_caught_up("billing", timeout=0.01)


def test_a_running_group_is_controlled(clattering: Broker) -> None:
    group = "billing/eu ?#%"
    clattering.produce("orders", ["tea"])
    with member(clattering, group) as seen:
        clattering.wait_until_stable(group, 1)
        clattering.wait_until_caught_up(group)
        described = clattering.group(group)
        assert (described.state, described.committed("orders", 0)) == ("Stable", 1)
        assert described.members[0].partitions == [("orders", 0)]

        clattering.pause(group, {"orders": [0]})
        assert clattering.group(group).paused == [("orders", 0)]
        clattering.produce("orders", [b"\xff", "jam"])
        report = clattering.skip(group, "orders", 0, at_offset=1, copy_to="parked")
        assert (report.skipped, report.copy) == (clattering.records("orders")[1], (0, 0))
        clattering.resume(group, "orders")
        assert [seen.get(timeout=30), seen.get(timeout=30)] == [b"tea", b"jam"]

        plan = clattering.reset_offsets(group, to="earliest", dry_run=True)
        assert plan.partitions[0].new_offset == 0
        clattering.reset_offsets(group, to=2)
        assert seen.get(timeout=30) == b"jam"

        before = clattering.group(group)
        clattering.force_rebalance(group)
        clattering.wait_until_stable(group, 1)
        assert clattering.group(group).generation > before.generation
        clattering.evict(group, "worker")
        assert before.members[0] not in clattering.group(group).members


def test_moving_the_clock_applies_retention(clattering: Broker) -> None:
    clattering.produce("orders", ["tea"])
    before = clattering.now_ms()
    clattering.advance_clock(timedelta(days=6))
    assert timedelta(milliseconds=clattering.now_ms() - before).days == 6
    assert values(clattering) == ["tea"]
    clattering.advance_clock(timedelta(days=2))
    assert values(clattering) == []


def test_a_shared_broker_is_reset_to_its_seed(tmp_path: Path) -> None:
    seed = tmp_path / "my seed.jsonl"
    seed.write_text('{"topic": "orders", "value": "tea"}\n')
    with Broker.start(seed=seed) as owner:
        with Broker.attach(owner.url) as shared:
            assert shared.bootstrap == owner.bootstrap
            shared.produce("orders", ["jam"])
            assert values(owner) == ["tea", "jam"]
            shared.reset()
        assert values(owner) == ["tea"]


@pytest.mark.clattering(users={"ann": "p@ss word"})
def test_a_broker_with_users_needs_a_login(clattering: Broker) -> None:
    clattering.produce("orders", ["tea"])
    with pytest.raises(ClatteringError) as refusal:
        Broker.attach(clattering.url)
    assert refusal.value.status == 401
    assert values(Broker.attach(clattering.url.replace("//", "//ann:p%40ss%20word@"))) == ["tea"]


@pytest.mark.clattering(brokers=3)
def test_a_cluster_outlives_a_leader(clattering: Cluster) -> None:
    clattering.move_coordinator("billing", 3)
    assert clattering.coordinator("billing").id == 3
    clattering.move_transaction_coordinator("payments", 1)
    clattering.move_leader("orders", 0, 2)
    leader = clattering.leader("orders", 0)
    assert leader is clattering.node(2)

    fault = leader.inject(disconnect=True, api="Produce")
    assert leader.hits(fault) == 0
    with pytest.raises(ClatteringError, match="no such fault"):
        clattering.node(1).hits(fault)
    clattering.clear_faults()

    clattering.produce("orders", ["tea"])
    leader.stop()
    assert clattering.leader("orders", 0).id != 2
    clattering.start_stopped()
    connect(leader.bootstrap)
    assert values(clattering) == ["tea"]


def test_a_share_group_has_not_caught_up_while_a_record_is_in_flight(clattering: Broker) -> None:
    settings = {"group.id": "jobs", "share.acknowledgement.mode": "explicit"}
    with ShareConsumer({"bootstrap.servers": clattering.bootstrap, **settings}) as worker:
        worker.subscribe(["orders"])
        with ThreadPoolExecutor() as pool:
            stable = pool.submit(clattering.wait_until_stable, "jobs", 1)
            while not stable.done():
                worker.poll(0.05)
            stable.result()
        clattering.produce("orders", ["tea"])
        (record,) = worker.poll(30)
        with pytest.raises(TimedOutError, match="orders-0 has 1 record in flight"):
            clattering.wait_until_caught_up("jobs", timeout=0.01)
        group = clattering.group("jobs")
        assert (group.in_flight, group.start_offsets) == (1, {("orders", 0): 0})
        assert group.members[0].partitions == [("orders", 0)]
        worker.acknowledge(record)
        worker.commit_sync()
        clattering.wait_until_caught_up("jobs")


def test_the_registry_keeps_a_schema_until_a_reset(clattering: Broker) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    subjects = f"{clattering.schema_registry_url}/subjects"
    body, headers = json.dumps({"schema": '"long"'}).encode(), {"Content-Type": "application/json"}
    with opener.open(urllib.request.Request(f"{subjects}/s/versions", body, headers)) as reply:
        assert json.load(reply)["id"] == 1
    clattering.reset()
    with opener.open(subjects) as reply:
        assert json.load(reply) == []
