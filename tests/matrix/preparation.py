"""Prepares this process for a run of the matrix."""

import os
import signal
import sys
import tempfile
from pathlib import Path

from waiting import note


def prepare_run(built: Path) -> Path:
    """Lets Node find its client and a signal clean up. Returns a new directory for the logs."""
    os.environ["NODE_PATH"] = str(built / "node/node_modules")
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda number, _: sys.exit(128 + number))

    work = Path(tempfile.mkdtemp(prefix="clattering-matrix."))
    note(f"logs go to {work}, and stay there after a failure")
    return work
