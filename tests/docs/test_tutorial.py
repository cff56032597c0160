"""Types the commands of docs/tutorial.md into bash, and compares their output with the page's."""

import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

BINARY = Path(os.environ["CLATTERING_BIN"]).resolve()
TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
# One step waits for a session timeout of 45 s.
TIMEOUT_SECONDS = 120
END_OF_OUTPUT = "end of output\n"

# These commands change nothing, so the test repeats them until the group has settled.
REPEATABLE = re.compile(r"clattering groups (describe|why|doctor) |sort |grep ")

# These parts of the output differ from run to run.
VARYING = [
    (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "TIME"),
    (r"127\.0\.0\.1:\d+", "ADDRESS"),
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UUID"),
    (r'#[0-9a-f]{4}"', '#ID"'),
    (r'slowest was "\w+', 'slowest was "MEMBER'),
    (r"\b(after|join|assign|at|up to) [\d.]+ m?s\b", r"\1 DURATION"),
    (r" +", " "),
    (r" \d+\.\d+ ", " SECONDS "),
]


@dataclass
class Step:
    """A command, and the output that the page shows. A last line of `...` stands for any more."""

    command: str
    output: str

    def matches(self, output: str) -> bool:
        shown, actual = normalise(self.output), normalise(output)
        if shown.endswith("...\n"):
            return actual.startswith(shown.removesuffix("...\n"))
        return actual == shown


def normalise(output: str) -> str:
    for pattern, replacement in VARYING:
        output = re.sub(pattern, replacement, output)
    return output


def read_steps() -> list[Step]:
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", TUTORIAL.read_text())
    assert all(language == "console" and text.startswith("$ ") for language, text in blocks)
    commands = re.split(r"(?m)^\$ ", "".join(text for _, text in blocks))[1:]
    return [Step(*command.split("\n", 1)) for command in commands]


class Terminal:
    """One bash process. The standard error of its commands goes to the test's report."""

    def __init__(self, shell: subprocess.Popen[bytes]) -> None:
        assert shell.stdin and shell.stdout
        self.input, self.output = shell.stdin, shell.stdout

    def type(self, command: str) -> None:
        self.input.write(f"{command}\n".encode())

    def read_until(self, ending: str) -> str:
        output = b""
        while not output.endswith(ending.encode()):
            assert select.select([self.output], [], [], TIMEOUT_SECONDS)[0], (
                f"hung after {output!r}"
            )
            more = self.output.read(4096)
            assert more, f"bash exited after {output!r}"
            output += more
        return output.decode()

    def run(self, command: str) -> str:
        self.type(f"{command}\nprintf '{END_OF_OUTPUT}'")
        return self.read_until(END_OF_OUTPUT).removesuffix(END_OF_OUTPUT)


@contextmanager
def terminal(directory: Path, **variables: str) -> Iterator[Terminal]:
    """Opens a terminal, and at the end kills everything that was started in it."""
    path = f"{directory / 'bin'}{os.pathsep}{os.environ['PATH']}"
    with subprocess.Popen(
        ["bash"],
        bufsize=0,
        cwd=directory,
        env={"PATH": path, "TMPDIR": str(directory), "LC_ALL": "C", **variables},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as shell:
        try:
            yield Terminal(shell)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def check(step: Step, shell: Terminal) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not step.matches(output := shell.run(step.command)):
        assert REPEATABLE.match(step.command) and time.monotonic() < deadline, (
            f"$ {step.command}\nprinted:\n{output}\nbut the tutorial shows:\n{step.output}"
        )
        time.sleep(0.2)


def test_each_command_prints_what_the_tutorial_shows(tmp_path: Path) -> None:
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/clattering").symlink_to(BINARY)
    start, *steps = read_steps()
    assert steps
    free_port = "127.0.0.1:0"
    with terminal(tmp_path, CLATTERING_LISTEN=free_port, CLATTERING_HTTP=free_port) as first:
        first.type(f"exec {start.command}")
        ready = first.read_until("\n")
        assert start.matches(ready), ready
        addresses = dict(pair.split("=") for pair in ready.split()[1:])
        with terminal(tmp_path, CLATTERING_BOOTSTRAP_SERVER=addresses["bootstrap"]) as second:
            for step in steps:
                check(step, second)
