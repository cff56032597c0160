"""A share group's view: who holds which records, what comes back, and what was given up."""

from collections.abc import Iterator

import pytest
from confluent_kafka import AcknowledgeType, ShareConsumer
from conftest import TIMEOUT, Broker, until
from playwright.sync_api import Page, expect

NAME = "<b id=x>ash</b>"


@pytest.fixture
def worker(broker: Broker) -> Iterator[ShareConsumer]:
    """Rejects offset 0, and holds offset 1 on its third delivery."""
    broker.run("topics", "create", "jobs")
    settings = {"bootstrap.servers": broker.bootstrap, "group.id": "g", "client.id": NAME}
    with ShareConsumer(settings | {"share.acknowledgement.mode": "explicit"}) as worker:
        worker.subscribe(["jobs"])

        def has_started() -> bool:
            worker.poll(0.05)
            return [it["lag"] for it in broker.get("api/groups")["groups"]] == [0]

        def answer(how: AcknowledgeType) -> None:
            (record,) = worker.poll(TIMEOUT)
            worker.acknowledge(record, how)
            worker.commit_sync()

        until(has_started)
        broker.write("jobs", value=b"bad")
        answer(AcknowledgeType.REJECT)
        broker.write("jobs", value=b"hard")
        answer(AcknowledgeType.RELEASE)
        answer(AcknowledgeType.RELEASE)
        assert len(worker.poll(TIMEOUT)) == 1
        yield worker


def test_the_view_shows_each_records_fate_and_pauses_the_group(
    broker: Broker, page: Page, worker: ShareConsumer
) -> None:
    page.goto(broker.url + "#/groups/g")
    in_flight = page.get_by_role("region", name="Records in flight").get_by_role("row").nth(1)
    for text in ["jobs-0 at 1", NAME, "3 of 5", "Released"]:
        expect(in_flight).to_contain_text(text)
    given_up = page.get_by_role("region", name="Given up").get_by_role("row").nth(1)
    for text in ["jobs-0 at 0", "Rejected", "No copy"]:
        expect(given_up).to_contain_text(text)
    expect(page.get_by_role("region", name="Members")).to_contain_text("holds 1 record")
    expect(page.get_by_role("region", name="Doctor")).to_contain_text("keeps coming back")
    expect(page.locator("#x")).to_have_count(0)
    actions = page.get_by_role("group", name="Actions").get_by_role("button")
    expect(actions).to_have_text(["Pause…", "Resume…"])

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    worker.acknowledge_offset("jobs", 0, 1)
    worker.commit_sync()
    for name, done, is_paused in [("Pause…", "Paused", True), ("Resume…", "Resumed", False)]:
        page.get_by_role("button", name=name, exact=True).click()
        page.get_by_role("button", name="Confirm").click()
        expect(page.get_by_text(f"{done} 1 partition.")).to_be_visible()
        assert broker.get("api/groups/g")["paused"] is is_paused
    expect(page.get_by_text("No record is in flight.")).to_be_visible()
