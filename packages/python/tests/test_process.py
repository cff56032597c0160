"""The broker's process starts, stays apart from its surroundings, and leaves nothing behind."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import pytest
from clattering import Broker, ClatteringError


def is_serving(address: str) -> bool:
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def temporary_files_in(folder: Path) -> dict[str, str]:
    return {**os.environ, **dict.fromkeys(["TMPDIR", "TMP", "TEMP"], str(folder))}


def test_the_command_is_the_binary() -> None:
    assert version("clattering") in subprocess.check_output(["clattering", "--version"], text=True)
    assert subprocess.run(["clattering", "--typo"], check=False).returncode == 2


def test_a_failed_start_raises_the_brokers_message() -> None:
    with pytest.raises(ClatteringError, match=r"did not start: .*num\.partitions"):
        Broker.start(settings={"num.partitions": "many"})


def test_a_missing_binary_is_named(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("CLATTERING_BIN", str(tmp_path / "absent"))
    with pytest.raises(ClatteringError, match="cannot run .*absent"):
        Broker.start()


def test_a_fixed_port_is_used_or_refused() -> None:
    with Broker.start() as first:
        port = int(first.bootstrap.split(":")[1])
        with pytest.raises(ClatteringError, match=str(port)):
            Broker.start(port=port)
    with Broker.start(port=port) as second:
        assert second.bootstrap == first.bootstrap


def test_the_developers_variables_stay_out(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CLATTERING_SET", "num.partitions=many")
    monkeypatch.setenv("KAFKA_SECRET", "1")
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        with Broker.start(topics=["orders"]) as broker:
            assert broker.records("orders") == []
    provider = "org.apache.kafka.common.config.provider.EnvVarConfigProvider"
    settings = {"config.providers": "env", "config.providers.env.class": provider}
    with pytest.raises(ClatteringError, match="KAFKA_SECRET"):
        Broker.start(settings={**settings, "num.partitions": "${env:KAFKA_SECRET}"})


def test_brokers_on_several_threads_are_apart() -> None:
    def use(name: str) -> list[str | None]:
        with Broker.start() as broker:
            broker.produce("orders", [name])
            return [record.value_str for record in broker.records("orders")]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(use, "abc")) == [["a"], ["b"], ["c"]]


def test_a_forgotten_broker_ends_with_the_program(tmp_path: Path) -> None:
    program = "from clattering import Broker; print(Broker.start().bootstrap)"
    command = [sys.executable, "-c", program]
    address = subprocess.check_output(command, env=temporary_files_in(tmp_path), text=True)
    assert not is_serving(address)
    assert list(tmp_path.iterdir()) == []


# Its children outlive it, in sessions of their own, until their standard input closes.
DOOMED_TEST = """
import os, subprocess, sys

def test_hangs(clattering):
    reader = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    child = subprocess.Popen(reader, close_fds=False, start_new_session=True)
    if hasattr(os, "fork"):
        forked = os.fork()
        if forked == 0:
            sys.stdin.read()
            os._exit(0)
        os.setpgid(forked, forked)
    print("serving", clattering.bootstrap, flush=True)
    sys.stdin.read()
"""


def test_a_killed_run_leaves_no_broker_and_no_data(tmp_path: Path) -> None:
    data = tmp_path / "data"
    data.mkdir()
    (tmp_path / "test_doomed.py").write_text(DOOMED_TEST)
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", "-qs"],
        cwd=tmp_path,
        env=temporary_files_in(data),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as run:
        assert run.stdout
        address = next(line for line in run.stdout if "serving" in line).split()[-1]
        assert is_serving(address) and any(data.iterdir())
        if sys.platform == "win32":
            run.kill()
        else:
            os.killpg(run.pid, signal.SIGKILL)
        wait_for(lambda: not is_serving(address) and not any(data.iterdir()))


def test_a_run_without_the_fixture_does_not_import_the_package(tmp_path: Path) -> None:
    (tmp_path / "test_other.py").write_text(
        "from sys import modules\n"
        "def test_it(): assert 'pytest_clattering' in modules and 'clattering' not in modules\n"
    )
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True)
