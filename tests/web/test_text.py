"""Clients' text stays text: in the page, in a terminal and in the log."""

import os
import pty
import subprocess

import pytest
from conftest import TIMEOUT, until
from playwright.sync_api import expect

HOSTILE = "<b id=x>\"q'</b>/%#?\x1b[31m\x9b\u202e\nend"
SHOWN = "<b id=x>\"q'</b>/%#?\\u{1b}[31m\\u{9b}\\u{202e}\\nend"
RAW = HOSTILE.encode() + b"\xff"


@pytest.fixture
def hostile(broker):
    broker.write("t", key=RAW, value=RAW, headers=[(HOSTILE, RAW)])
    for _ in range(2):
        broker.join("t", HOSTILE, HOSTILE)
    until(
        lambda: (
            [(it["state"], it["member_count"]) for it in broker.get("api/groups")["groups"]]
            == [("Stable", 2)]
        )
    )
    return broker


def assert_is_harmless(text):
    assert "\\u{1b}[31m" in text or "\\u001b[31m" in text
    assert not any(it in text for it in ["\x1b", "\x9b", "\u202e", "\nend"])


def on_a_terminal(command):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(command, stdout=theirs)
    os.close(theirs)
    output = b""
    try:
        while chunk := os.read(ours, 4096):
            output += chunk
    except OSError:  # Linux's way to end a terminal's output.
        pass
    os.close(ours)
    assert process.wait(TIMEOUT) in (0, 3)
    return output.decode()


def test_in_the_page(hostile, page):
    page.goto(hostile.url)
    page.get_by_role("link", name=SHOWN).click()
    expect(page.locator("h1")).to_have_text(SHOWN)
    expect(page.locator(".member h3")).to_contain_text([SHOWN, SHOWN])
    for part in [".timeline", ".finding"]:
        expect(page.locator(part)).to_contain_text("<b id=x>")
    assert page.locator("b").count() == 0
    assert_is_harmless(page.locator("body").inner_text() + page.title())
    page.goto(hostile.url + "#/topics/t")
    expect(page.locator(".data")).to_have_text([SHOWN + "\\xff"] * 3)
    assert page.locator("b").count() == 0


def test_in_a_terminal_and_the_log(hostile):
    consume = ["consume", "t", "--from-beginning", "-n", "1"]
    commands = [["groups", it, HOSTILE] for it in ["describe", "why", "doctor"]]
    for arguments in [["groups", "list"], consume, *commands]:
        for form in [[], ["--json"]]:
            assert_is_harmless(on_a_terminal(hostile.command(*arguments, *form)))
    assert on_a_terminal(hostile.command(*consume)) == SHOWN + "\\xff\r\n"
    assert subprocess.check_output(hostile.command(*consume)) == RAW + b"\n"
    assert_is_harmless(hostile.log.read_text())


def test_in_an_error(broker):
    for arguments in [["groups", "describe"], ["groups", "why"], ["topics", "create"], ["consume"]]:
        failed = subprocess.run(
            broker.command(*arguments, HOSTILE), capture_output=True, text=True, check=False
        )
        assert failed.returncode == 1
        assert_is_harmless(failed.stderr)
