"""Finding a record and opening it, and creating a topic, changing it and writing to it."""

import base64

import pytest
from confluent_kafka import Producer
from conftest import TIMEOUT, Broker
from playwright.sync_api import Page, Route, expect

AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
WITH_LOGIN = ["--user=alice:a", "--user=bob:b", "--set=super.users=User:alice"]
WITH_LOGIN += [f"--set=authorizer.class.name={AUTHORIZER}", "--topic=t"]


def test_one_order_is_found_opened_and_downloaded(broker: Broker, page: Page) -> None:
    broker.post("api/topics", topic="orders", partitions=3)
    order = '{"id":12345678901234567890,"note":"%s","items":[],"last":"a,  b"}' % ("x" * 3000)
    headers = [{"key": f"h{it}", "value": "v"} for it in range(25)]
    key = base64.b64encode(b"\xff\x00A").decode()
    records = [{"value": f"other {it}", "partition": 1} for it in range(60)]
    records += [{"key_base64": key, "value": order, "headers": headers, "partition": 2}]
    broker.post("api/topics/orders/records", records=records)

    page.goto(broker.url + "#/topics/orders")
    expect(page.locator(".place").first).to_have_text("1 / 59")
    page.get_by_label("Partition", exact=True).fill("1.5")
    expect(page.locator(".failed")).to_have_text(
        "The partition must be a whole number from 0 to 2."
    )

    page.get_by_role("link", name="Search").click()
    page.get_by_label("Text").fill("a,  b")
    page.keyboard.press("Enter")
    expect(page.locator(".progress")).to_contain_text("Finished. 1 match in")
    page.get_by_role("link", name="Partition 2, offset 0").click()
    page.reload()
    value = page.get_by_role("region", name="Value")
    lines = value.locator("pre").inner_text().splitlines()
    assert lines[1] == '  "id": 12345678901234567890,'
    assert lines[3:] == ['  "items": [],', '  "last": "a,  b"', "}"]
    expect(page.locator(".hex")).to_have_text("00000000 ff 00 41 ..A")
    expect(page.get_by_role("region", name="Headers").locator("tbody tr")).to_have_count(25)
    with page.expect_download() as download:
        value.get_by_role("button", name="Download").click()
    assert download.value.path().read_text() == order
    page.go_back()
    expect(page.get_by_label("Text")).to_have_value("a,  b")
    expect(page.locator(".place")).to_have_text(["2 / 0"])


def test_a_search_stops_at_its_limit_or_when_cancelled_and_goes_on(
    broker: Broker, page: Page
) -> None:
    broker.post("api/topics/t/records", records=[{"value": "tea"}] * 10)
    page.goto(broker.url + "#/topics/t/search?text=tea&limit=4")
    status = page.locator(".progress p")
    expect(status).to_contain_text("Stopped at the limit. 4 matches")
    expect(status).to_contain_text("40%")
    held: list[Route] = []
    page.route("**/search?*", lambda route: held.append(route), times=1)
    page.get_by_role("button", name="Continue").click()
    page.get_by_role("button", name="Cancel").click()
    expect(status).to_contain_text("Cancelled. 4 matches")
    page.unroute("**/search?*")
    page.get_by_label("Most matches").fill("50")
    page.get_by_role("button", name="Continue").click()
    expect(status).to_contain_text("Finished. 10 matches")
    expect(page.locator(".place")).to_have_text([f"0 / {it}" for it in range(10)])


def test_committed_records_are_shown_behind_aborted_ones(broker: Broker, page: Page) -> None:
    broker.post("api/topics", topic="t")
    producer = Producer({"bootstrap.servers": broker.bootstrap, "transactional.id": "x"})
    producer.init_transactions(TIMEOUT)
    for count, end in [(10, producer.commit_transaction), (30, producer.abort_transaction)]:
        producer.begin_transaction()
        for _ in range(count):
            producer.produce("t", b"v")
        assert producer.flush(TIMEOUT) == 0
        end(TIMEOUT)
    page.goto(broker.url + "#/topics/t")
    expect(page.locator(".title")).to_contain_text("42 offsets")
    expect(page.locator(".place")).to_have_text([f"0 / {9 - it}" for it in range(10)])
    page.get_by_role("button", name="Later").click()
    expect(page.locator(".empty")).to_have_text("No committed records from this offset on.")
    page.get_by_label("From offset").fill("42")
    page.get_by_role("button", name="Earlier").click()
    expect(page.locator(".place")).to_have_text([f"0 / {it}" for it in range(10)])


def log_in(page: Page, broker: Broker, login: str, view: str) -> None:
    url = broker.url.replace("//", f"//{login}@")
    page.goto(f"{url}#/{view}")


@pytest.mark.parametrize("broker", [WITH_LOGIN], indirect=True)
def test_a_user_creates_a_topic_changes_it_and_writes_to_it(broker: Broker, page: Page) -> None:
    dialog = page.get_by_role("dialog")
    log_in(page, broker, "alice:a", "topics")
    page.get_by_role("button", name="Create a topic").click()
    page.keyboard.type("t\n")
    expect(dialog.get_by_role("alert")).to_contain_text("already exists")
    dialog.get_by_label("Name").fill("prices")
    dialog.get_by_label("Settings").fill("retention.ms = 60000")
    dialog.get_by_role("button", name="Create").click()

    page.get_by_role("button", name="Write a record").click()
    for label, text in [("Key", " tea"), ("Value", "250"), ("Headers, one on each line", "a=b=c")]:
        dialog.get_by_label(label, exact=True).fill(text)
    dialog.get_by_role("button", name="Write").click()
    expect(page.locator(".data")).to_have_count(3)
    assert page.locator(".data").all_inner_texts() == [" tea", "250", "b=c"]

    page.get_by_role("link", name="Settings").click()
    row = page.get_by_role("row", name="Change retention.ms")
    expect(row).to_contain_text("60000 (60 s)This topic")
    row.get_by_role("button").click()
    dialog.get_by_role("textbox").fill("soon")
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("soon")
    dialog.get_by_label("Go back to the inherited value").check()
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog).to_contain_text('change retention.ms from "60000" to the inherited value')
    dialog.get_by_role("button", name="Confirm").click()
    expect(row).to_contain_text("604800000 (7 days)Default")
    expect(row.get_by_role("button")).to_be_focused()


@pytest.mark.parametrize("broker", [WITH_LOGIN], indirect=True)
def test_a_user_without_rights_is_told_which_are_missing(broker: Broker, page: Page) -> None:
    log_in(page, broker, "bob:b", "topics")
    page.get_by_role("button", name="Create a topic").click()
    page.keyboard.type("u\n")
    expect(page.get_by_role("alert")).to_have_text('The ACLs do not allow you Create on Topic "u".')
    log_in(page, broker, "bob:b", "topics/t/records/0/0")
    expect(page.get_by_role("alert")).to_have_text('The ACLs do not allow you Read on Topic "t".')
