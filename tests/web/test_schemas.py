"""The page shows subjects and their versions, and decodes records."""

import json
import subprocess

import pytest
from confluent_kafka import Producer
from conftest import TIMEOUT, Broker
from playwright.sync_api import Page, expect
from test_text import HOSTILE, SHOWN, assert_is_harmless, on_a_terminal

ITEM: dict[str, object] = {"name": "item", "type": "string"}
PRICE: dict[str, object] = {"name": "price", "type": "int", "default": 0}


def feed(broker: Broker, text: str, *arguments: str) -> None:
    subprocess.run(broker.command(*arguments), input=text.encode(), check=True, timeout=TIMEOUT)


def register(broker: Broker, subject: str, *fields: dict[str, object]) -> None:
    schema = json.dumps({"type": "record", "name": "Order", "fields": fields})
    feed(broker, schema, "schemas", "register", subject, "-", "--format", "avro")


def test_a_record_leads_to_its_version_and_to_what_changed(broker: Broker, page: Page) -> None:
    page.goto(broker.url + "#/schemas")
    expect(page.locator(".empty")).to_contain_text("No schemas yet")
    register(broker, "t-value", ITEM)
    feed(broker, '{"item": "tea"}', "produce", "t", "--subject", "t-value", "--key", "ann")
    broker.write("t", value=b"\0\0\0\0\x09tea")
    register(broker, "t-value", ITEM, PRICE)
    expect(page.locator("td")).to_have_text(["t-value", "Avro", "2", "2"])

    page.goto(broker.url + "#/topics/t")
    expect(page.locator(".data")).to_have_text(["\\0\\0\\0\\0\\ttea", "ann", '{"item":"tea"}'])
    expect(page.locator(".failed")).to_contain_text("Not decoded with schema 9")
    page.goto(broker.url + "#/topics/t/search?key=ann")
    expect(page.locator(".data")).to_have_text(["ann", '{"item":"tea"}'])
    page.get_by_role("link", name="Partition 0, offset 0").click()
    expect(page.locator("pre")).to_have_text(["ann", '{ "item": "tea" }'])
    page.get_by_role("link", name="t-value, version 1").click()
    expect(page.locator(".title")).to_contain_text("2 versions · compatibility BACKWARD")
    expect(page.locator(".listing")).to_contain_text('"name": "item"')
    expect(page.locator("ins, del")).to_have_count(0)

    page.get_by_label("Version").select_option("2")
    expect(page.locator(".changes .added code")).to_have_text("Order.price")
    expect(page.locator("ins")).to_contain_text(['"name": "price"'])
    assert page.url.endswith("#/schemas/t-value/2")
    page.get_by_label("Version").select_option("1")
    page.get_by_label("Compared with").select_option("2")
    expect(page.locator(".changes .removed code")).to_have_text("Order.price")
    expect(page.locator("del")).to_contain_text(['"name": "price"'])

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("subject", ["<b id=x>/%#?+&'", ":.staging:t-value"])
def test_a_schemas_text_stays_text(broker: Broker, page: Page, subject: str) -> None:
    for properties in [{}, {HOSTILE: {"type": "string"}}]:
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        feed(broker, json.dumps(schema), "schemas", "register", subject, "-", "--format", "json")
    feed(broker, json.dumps({HOSTILE: HOSTILE}), "produce", "t", "--subject", subject)

    page.goto(broker.url + "#/schemas")
    page.get_by_role("link", name=subject).click()
    expect(page.locator("h1")).to_have_text(subject)
    expect(page.locator(".changes code")).to_contain_text(SHOWN[:8])
    expect(page.locator(".listing")).to_contain_text(SHOWN[:8])
    assert page.locator("b").count() == 0
    assert_is_harmless(page.locator("body").inner_text())
    page.goto(broker.url + "#/topics/t")
    expect(page.locator(".origin")).to_have_text(f"JSON Schema: {subject}, version 2")
    assert page.locator("b").count() == 0
    assert_is_harmless(page.locator("body").inner_text())

    consume = ["consume", "t", "--decode", "--from-beginning", "-n", "1"]
    for arguments in [consume, ["schemas", "show", subject], ["schemas", "compare", subject]]:
        for form in [[], ["--json"]]:
            assert_is_harmless(on_a_terminal(broker.command(*arguments, *form)))


def test_records_that_grow_huge_do_not_keep_the_broker_busy(broker: Broker) -> None:
    nulls = '{"type": "array", "items": "null"}'
    feed(broker, nulls, "schemas", "register", "t-value", "-", "--format", "avro")
    # Each record is a list of a million nulls.
    producer = Producer({"bootstrap.servers": broker.bootstrap})
    for _ in range(500):
        producer.produce("t", b"\0\0\0\0\x01\x80\x89\x7a\0")
    assert producer.flush(TIMEOUT) == 0
    first, *_, last = broker.get("api/topics/t/partitions/0/decoded-records?limit=500")["records"]
    assert first["decoded_value"]["json_text"].startswith("[null,null,")
    assert last["decoded_value"] == {"error": "schema 1: earlier records took too long"}
