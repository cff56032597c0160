import json
import os
import re
import shutil
import subprocess
import time
import urllib.request

import pytest
from confluent_kafka import Producer
from playwright.sync_api import expect, sync_playwright

BINARY = os.environ["CLATTERING_BIN"]
TIMEOUT = 90
expect.set_options(timeout=TIMEOUT * 1000)


def until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Broker:
    """The binary, and the members that a test has started."""

    def __init__(self, log, more_flags):
        self.log = log
        flags = ["--ephemeral", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", *more_flags]
        with log.open("wb") as stderr:
            self.process = subprocess.Popen([BINARY, *flags], stdout=subprocess.PIPE, stderr=stderr)
        ready = dict(it.split("=") for it in self.process.stdout.readline().decode().split()[1:])
        self.bootstrap, self.url = ready["bootstrap"], f"http://{ready['http']}/"
        self.members = []

    def command(self, *arguments):
        return [BINARY, *arguments, "--bootstrap-server", self.bootstrap]

    def run(self, *arguments):
        subprocess.run(self.command(*arguments), check=True, capture_output=True, timeout=TIMEOUT)

    def join(self, topic, group, name):
        flags = ["--group", group, "--client-id", name, "--from-beginning"]
        command = self.command("consume", topic, *flags)
        self.members.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        return self.members[-1]

    def write(self, topic, **record):
        producer = Producer({"bootstrap.servers": self.bootstrap})
        producer.produce(topic, **record)
        assert producer.flush(TIMEOUT) == 0

    def get(self, path):
        return self.open(self.url + path)

    def post(self, path, **body):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), headers)
        return self.open(request)

    def open(self, request):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return json.load(opener.open(request))


@pytest.fixture
def broker(tmp_path, request):
    broker = Broker(tmp_path / "log", getattr(request, "param", []))
    yield broker
    for member in broker.members:
        member.kill()
        member.wait()
    broker.process.terminate()
    broker.process.wait()


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])


@pytest.fixture
def page(browser, broker):
    page, faults = browser.new_page(), []
    page.set_default_timeout(TIMEOUT * 1000)
    page.on("pageerror", lambda error: faults.append(error))
    own = re.compile(rf"http://(\w+:\w+@)?{re.escape(broker.url.removeprefix('http://'))}")
    page.on("request", lambda it: own.match(it.url) or faults.append(it.url))
    page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
    yield page
    page.close()
    assert faults == []
