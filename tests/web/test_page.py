"""The web page, in a headless Chromium."""

from confluent_kafka.admin import AdminClient, NewPartitions
from conftest import until
from playwright.sync_api import expect


def test_members_are_seen_to_join_and_leave(broker, page):
    page.goto(broker.url)
    expect(page.locator("main")).to_contain_text("No groups yet")
    broker.run("topics", "create", "birds", "--partitions", "4")
    broker.join("birds", "watchers", "ash")
    page.get_by_role("link", name="watchers").click()
    chips = page.locator(".member", has_text="ash#").locator(".chips li")
    expect(chips).to_have_count(4)

    birch = broker.join("birds", "watchers", "birch")
    expect(page.locator(".member h3")).to_contain_text(["ash#", "birch#"])
    expect(chips).to_have_count(2)
    newest = page.locator(".timeline li").first
    expect(newest).to_contain_text('2 partitions moved from "ash#')
    expect(page.get_by_role("region", name="Doctor")).to_contain_text("Nothing is wrong.")
    expect(page.get_by_role("img", name="Lag over the last")).to_be_visible()

    birch.terminate()
    expect(page.locator(".member")).to_have_count(1)
    expect(chips).to_have_count(4)
    expect(newest).to_contain_text("left.")

    for name in ["cedar", "elm", "fir", "oak"]:
        broker.join("birds", "watchers", name)
    expect(page.locator(".finding")).to_contain_text("1 of 5 members is idle.")
    broker.process.terminate()
    expect(page.get_by_role("alert")).to_contain_text("the broker does not answer")


def test_records_can_be_browsed_by_keyboard_alone(broker, page):
    page.goto(broker.url + "#/topics")
    expect(page.locator("main")).to_contain_text("No topics of your own yet")
    for number in range(30):
        broker.write("birds", value=f"no. {number}")
    expect(page.get_by_role("row", name="birds")).to_contain_text("30")
    for _ in range(3):
        page.keyboard.press("Tab")
    broker.write("birds", value="no. 30")
    expect(page.get_by_role("row", name="birds")).to_contain_text("31")
    page.keyboard.press("Enter")
    first = page.get_by_role("region", name="Records").locator("tbody tr").first
    expect(first).to_contain_text("no. 30")
    for key in ["Tab"] * 7 + ["Enter"]:
        page.keyboard.press(key)
    expect(first).to_contain_text("no. 0")


def test_the_theme_follows_the_system_until_it_is_chosen(broker, page):
    page.emulate_media(color_scheme="dark")
    page.goto(broker.url)
    expect(page.locator("html")).to_have_css("background-color", "rgb(17, 21, 28)")
    # A press that is dragged away is no click.
    page.get_by_role("button", name="Light").hover()
    page.mouse.down()
    page.mouse.move(5, 300, steps=3)
    page.mouse.up()
    page.get_by_role("button", name="Light").click()
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", "rgb(244, 246, 249)")


def test_ten_thousand_partitions_make_a_small_page_that_fits_a_phone(broker, page):
    broker.run("topics", "create", "wide", "--partitions", "5000")
    admin = AdminClient({"bootstrap.servers": broker.bootstrap})
    admin.create_partitions([NewPartitions("wide", 10_000)])["wide"].result()
    broker.join("wide", "g", "ash")
    until(lambda: broker.get("api/groups")["groups"])
    page.set_viewport_size({"width": 360, "height": 700})
    for view, text in [("groups/g", "wide 0–9999"), ("topics/wide", "Show more of 10,000")]:
        page.goto(f"{broker.url}#/{view}")
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("*").count() < 1000
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
