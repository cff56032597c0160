"""Pausing a group, moving its offsets and parking a record, from the page."""

import http.server
import threading
from collections.abc import Iterator

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from conftest import TIMEOUT, Broker, until
from playwright.sync_api import Browser, Page, expect

POISON = b"<b id=x>poison</b>"


class Worker:
    """A consumer that commits each record, and retries the poison record for ever."""

    def __init__(self, bootstrap: str) -> None:
        self.handled: list[bytes] = []
        self.stopping = threading.Event()
        settings = {"bootstrap.servers": bootstrap, "group.id": "g", "client.id": "ash"}
        settings |= {"enable.auto.commit": "false", "auto.offset.reset": "earliest"}
        settings |= {"heartbeat.interval.ms": "100", "fetch.wait.max.ms": "100"}
        self.thread = threading.Thread(target=self.run, args=[Consumer(settings)])
        self.thread.start()

    def run(self, consumer: Consumer) -> None:
        consumer.subscribe(["orders"])
        while not self.stopping.is_set():
            record = consumer.poll(0.1)
            if record is None or record.error():
                continue
            if record.value() == POISON:
                consumer.seek(TopicPartition("orders", record.partition(), record.offset()))
            else:
                self.handled.append(record.value())
                consumer.commit(record)
        consumer.close()


@pytest.fixture
def worker(broker: Broker) -> Iterator[Worker]:
    write(broker, b"tea", b"jam")
    worker = Worker(broker.bootstrap)
    try:
        until(lambda: worker.handled == [b"tea", b"jam"] and lag(broker) == 0)
        yield worker
    finally:
        worker.stopping.set()
        worker.thread.join()


def write(broker: Broker, *values: bytes) -> None:
    producer = Producer({"bootstrap.servers": broker.bootstrap})
    for value in values:
        producer.produce("orders", value, partition=0)
    assert producer.flush(TIMEOUT) == 0


def lag(broker: Broker) -> int | None:
    return broker.get("api/groups/g")["lag"]


def test_a_blocking_record_is_parked_from_the_doctors_finding(
    broker: Broker, worker: Worker, page: Page
) -> None:
    write(broker, POISON, b"bread")
    page.goto(broker.url + "?patience_seconds=1#/groups/g")
    page.get_by_role("button", name="Park the record").hover()
    # The click lasts until the refresh has drawn a new lag, which also changes the finding.
    page.mouse.down()
    write(broker, b"butter")
    expect(page.locator(".chips")).to_contain_text("lag 3")
    page.mouse.up()

    dialog = page.get_by_role("dialog")
    expect(dialog.locator("tbody td")).to_have_text(["orders-0", "2", "null", POISON.decode()])
    assert page.locator("b").count() == 0
    assert lag(broker) == 3
    dialog.get_by_role("button", name="Confirm").click()
    expect(page.locator(".status")).to_contain_text("Its copy is at offset 0 of orders.parked-0.")
    until(lambda: worker.handled == [b"tea", b"jam", b"bread", b"butter"])
    expect(page.get_by_role("region", name="Doctor")).to_contain_text("Nothing is wrong.")
    [copy] = broker.get("api/topics/orders.parked/partitions/0/records")["records"]
    assert copy["value_text"] == POISON.decode()


def test_a_group_is_paused_rewound_and_resumed_by_keyboard_alone(
    broker: Broker, worker: Worker, page: Page
) -> None:
    def press(*keys: str) -> None:
        for key in keys:
            page.keyboard.press(key)

    def confirm(outcome: str) -> None:
        expect(button).to_be_enabled()
        for _ in range(10):
            if not button.evaluate("it => it === document.activeElement"):
                press("Tab")
        press("Enter")
        expect(page.locator(".status")).to_have_text(outcome)
        expect(page.locator(".buttons > :focus")).to_contain_text("…")

    page.goto(broker.url + "#/groups/g")
    expect(page.locator(".title")).to_contain_text("Stable")
    dialog, button = page.get_by_role("dialog"), page.get_by_role("button", name="Confirm")
    press("Tab", "Enter")
    expect(dialog).to_contain_text("ash#")
    press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    assert not broker.get("api/groups/g")["paused"]
    press("Enter")
    confirm("Paused 1 partition.")
    expect(page.locator(".title")).to_contain_text("Paused: the whole group.")

    press("Tab", "Tab", "Enter", "Tab", "Tab", "-", "2", "Enter")
    expect(dialog.locator("tbody td")).to_have_text(["orders-0", "–", "2", "0"])
    # A change withdraws the preview, and a refresh leaves the field alone.
    press("Backspace", "1")
    expect(button).to_be_disabled()
    write(broker, b"bread")
    expect(page.locator(".chips")).to_contain_text("lag 1")
    expect(dialog.get_by_label("Shift")).to_be_focused()
    press("Enter")
    confirm("Moved the offsets of 1 partition.")
    assert worker.handled == [b"tea", b"jam"]

    press("Shift+Tab", "Enter")
    confirm("Resumed 1 partition.")
    until(lambda: worker.handled == [b"tea", b"jam", b"jam", b"bread"])


def test_another_sites_page_can_neither_post_nor_frame(
    broker: Broker, worker: Worker, browser: Browser
) -> None:
    route = broker.url + "api/groups/g/pause"
    html = f'<form method=post action="{route}"><button>Go</button></form>'

    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(html.encode())

    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site,
        browser.new_page() as page,
    ):
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        page.evaluate(
            "url => fetch(url, { method: 'POST', mode: 'no-cors' }).catch(() => null)", route
        )
        add_frame = """url => new Promise(onload => document.body.append(
            Object.assign(document.createElement('iframe'), { src: url, onload })))"""
        page.evaluate(add_frame, broker.url)
        assert page.frames[1].locator(".brand").count() == 0
        page.get_by_role("button").click()
        expect(page.locator("body")).to_contain_text("other web origins are refused")
        site.shutdown()
    assert not broker.get("api/groups/g")["paused"]
