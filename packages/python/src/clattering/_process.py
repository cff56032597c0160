"""The broker's process, which removes its data and exits when its standard input closes.

Only this process holds the other end of that pipe. So the broker ends however this process does.
"""

import atexit
import os
import subprocess
import sys
import tempfile
import threading

from . import _binary
from ._errors import ClatteringError

_EXIT_TIMEOUT_SECONDS = 30
_MAX_LOG_BYTES = 64 * 1024

# The broker gets a process group of its own. If a signal to the test run's whole group killed the
# broker too, nothing would remove its data.
if sys.platform == "win32":
    _CREATION_FLAGS = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
else:
    _CREATION_FLAGS = 0


class Process:
    def __init__(self, arguments: list[str]) -> None:
        """Starts the process, and waits for its ready line."""
        binary = _binary.for_tests()
        # A file cannot fill up and block the broker, as a pipe can. It vanishes once it is closed.
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._final_log = ""
        try:
            self._child = subprocess.Popen(
                [binary, "fixture", *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=_environment(),
                start_new_session=True,
                creationflags=_CREATION_FLAGS,
            )
        except OSError as cause:
            self._log.close()
            raise ClatteringError(f"cannot run {binary}: {cause.strerror}") from None
        _running.add(self)
        assert self._child.stdout
        words = self._child.stdout.readline().decode(errors="replace").split()
        if words[:1] != ["ready"]:
            self._end()
            cause_or_code = self.log().strip() or f"it exited with {self._child.returncode}"
            raise ClatteringError(f"the broker did not start: {cause_or_code}")
        self.ready = {key: value for key, _, value in (word.partition("=") for word in words)}

    def log(self) -> str:
        if self._log.closed:
            return self._final_log
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - _MAX_LOG_BYTES))
        return self._log.read().decode(errors="replace")

    def failure(self) -> str | None:
        """Describes the exit, if the process has ended in an error."""
        code = self._child.poll()
        return f"the broker exited with {code}\n{self.log()}".strip() if code else None

    def close(self) -> None:
        if self in _running:
            self._end()
            if failure := self.failure():
                raise ClatteringError(failure)

    def _end(self) -> None:
        _running.discard(self)
        self._close_pipes()
        # A wait with a timeout would poll, and so notice the exit late.
        last_resort = threading.Timer(_EXIT_TIMEOUT_SECONDS, self._child.kill)
        last_resort.daemon = True
        last_resort.start()
        self._child.wait()
        last_resort.cancel()
        self._final_log = self.log()
        self._log.close()

    def _close_pipes(self) -> None:
        assert self._child.stdin and self._child.stdout
        self._child.stdin.close()
        self._child.stdout.close()


def _environment() -> dict[str, str]:
    """Leaves out the variables that are meant for the developer's own broker."""
    own = ("CLATTERING_", "KAFKA_")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)}


# A broker runs until it is closed, even if the program keeps nothing but its address.
_running: set[Process] = set()


@atexit.register
def _end_forgotten() -> None:
    # Python starts no thread during its shutdown, so this wait has to poll.
    for process in _running:
        process._close_pipes()
    for process in _running:
        process._child.wait(_EXIT_TIMEOUT_SECONDS)
        process._log.close()
    _running.clear()


def _disown_all() -> None:
    """Keeps a forked child, such as one of `multiprocessing`, from holding the brokers open."""
    for process in _running:
        process._close_pipes()
    _running.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_all)
