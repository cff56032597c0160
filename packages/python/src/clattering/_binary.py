"""Finds the binary, and runs it as the `clattering` command."""

import os
import signal
import subprocess
import sys
from pathlib import Path

PACKED = Path(__file__).parent / "bin" / ("clattering.exe" if os.name == "nt" else "clattering")


def for_tests() -> str:
    return os.environ.get("CLATTERING_BIN") or str(PACKED)


def main() -> None:
    # The command ignores CLATTERING_BIN, because that variable may name the command itself.
    command = [str(PACKED), *sys.argv[1:]]
    if sys.platform == "win32":
        # Windows cannot replace a process. Its console sends Ctrl-C to the binary too.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command))
    os.execv(PACKED, command)
