"""The page can be used while its data changes, and says so when it is not up to date."""

import signal
import threading
from collections.abc import Iterator

import pytest
from confluent_kafka import Consumer, TopicPartition
from conftest import Broker
from playwright.sync_api import Locator, Page, expect

STREAMS_ID = "billing-app-6f1c2d9e-8a47-4b3c-9d21-0e5f7a8b9c10-StreamThread-1-consumer"
PARTITIONS = 30


def commit(broker: Broker, group: str, partitions: int = 1) -> None:
    consumer = Consumer({"bootstrap.servers": broker.bootstrap, "group.id": group})
    offsets = [TopicPartition("orders", it, 0) for it in range(partitions)]
    consumer.commit(offsets=offsets, asynchronous=False)
    consumer.close()


@pytest.fixture
def busy(broker: Broker) -> Iterator[Broker]:
    """The lag of the group `g` keeps growing, and the order of its worst partitions changes."""
    broker.post("api/topics", topic="orders", partitions=PARTITIONS)
    commit(broker, "g", PARTITIONS)
    stopping = threading.Event()

    def write() -> None:
        turn = 0
        while not stopping.wait(0.02):
            turn += 1
            record = {"value": f"order {turn}", "partition": turn % PARTITIONS}
            broker.post("api/topics/orders/records", records=[record] * 3)

    writer = threading.Thread(target=write)
    writer.start()
    yield broker
    stopping.set()
    writer.join()


def await_change(part: Locator) -> None:
    expect(part).not_to_have_text(part.text_content() or "")


def test_tab_gets_past_a_live_groups_partitions(busy: Broker, page: Page) -> None:
    page.goto(busy.url + "#/groups/g")
    partitions = page.get_by_role("region", name="Partitions")
    partitions.get_by_role("link").first.focus()
    seen = set()
    for row in range(25):
        if row in (5, 15):
            await_change(partitions)
        seen.add(page.locator("td:focus-within").text_content())
        page.keyboard.press("Tab")
    assert len(seen) == 25
    expect(page.get_by_role("button", name="Show more")).to_be_focused()


def test_a_slow_click_and_a_selection_outlast_refreshes(busy: Broker, page: Page) -> None:
    def selected() -> str:
        return page.evaluate("String(getSelection())")

    page.goto(busy.url + "#/groups")
    page.get_by_role("link", name="g", exact=True).hover()
    page.mouse.down()
    # A new row moves the link from under the pointer.
    commit(busy, "a")
    expect(page.locator("tbody a")).to_have_text(["a", "g"])
    page.mouse.up()
    expect(page.locator("h1")).to_have_text("g")
    partitions = page.get_by_role("region", name="Partitions")
    partitions.locator("td").first.select_text()
    before = selected()
    await_change(partitions)
    assert selected() == before and before.startswith("orders-")

    page.goto(busy.url + "#/topics/orders")
    page.locator(".data").last.select_text()
    before = selected()
    expect(page.get_by_text("The list waits while you use it.")).to_be_visible()
    assert selected() == before and before.startswith("order ")
    page.locator("h1").click()
    await_change(page.locator(".records"))
    page.locator(".place").first.hover()
    page.mouse.down()
    pressed = page.locator(".place:active").get_attribute("aria-label")
    await_change(page.locator(".title"))
    page.mouse.up()
    expect(page.locator("h1")).to_have_text(pressed or "")


def test_a_frozen_broker_and_a_deleted_group_are_reported(broker: Broker, page: Page) -> None:
    broker.post("api/topics", topic="orders", partitions=PARTITIONS)
    commit(broker, "g", PARTITIONS)
    page.goto(broker.url + "#/groups/g")
    page.get_by_role("button", name="Show more").scroll_into_view_if_needed()
    alert = page.get_by_role("alert")
    broker.process.send_signal(signal.SIGSTOP)
    try:
        expect(alert).to_contain_text("Not up to date: the broker has not answered since")
        expect(alert).to_be_in_viewport()
        # The page's timers are recorded, so that this test need not time the next refresh.
        page.evaluate("""() => {
            const original = setTimeout;
            window.delays = [];
            window.setTimeout = (work, ms) => (delays.push(ms), original(work, ms));
        }""")
    finally:
        broker.process.send_signal(signal.SIGCONT)
    expect(alert).to_be_hidden()
    assert page.evaluate("Math.max(...delays)") <= 3000

    broker.run("groups", "delete", "g")
    expect(alert).to_have_text('There is no group "g".')
    expect(page.locator("main")).to_be_hidden()


def test_names_are_shown_as_they_are_and_each_has_a_link(broker: Broker, page: Page) -> None:
    broker.post("api/topics", topic="orders")
    names = [".", "..", "a  b", "a b "]
    for name in names:
        commit(broker, name)
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(broker.url + "#/groups")
    links = page.locator("tbody a")
    expect(links).to_have_count(4)
    assert links.all_inner_texts() == names
    expect(page.get_by_role("columnheader", name="Lag")).to_be_in_viewport(ratio=1)
    page.get_by_label("Filter").fill(".")
    for at in range(2):
        expect(links).to_have_text([".", ".."])
        links.nth(at).click()
        expect(page.get_by_role("region", name="Partitions")).to_contain_text("orders-0")
        assert page.locator("h1").inner_text() == names[at]
        page.go_back()

    broker.join("orders", "g", f"❤️ नमस्ते {STREAMS_ID}")
    page.goto(broker.url + "#/groups/g")
    expect(page.locator(".timeline")).to_contain_text(f'"❤️ नमस्ते {STREAMS_ID}#')
    expect(page.locator(".owner")).to_contain_text("1-consumer#")
    for width in [375, 1000]:
        page.set_viewport_size({"width": width, "height": 3000})
        expect(page.get_by_role("columnheader", name="Behind")).to_be_in_viewport(ratio=1)
