"""The line protocol of ../README.md, for the Python clients."""

import sys
import threading
import traceback


def say(*words):
    sys.stdout.write(" ".join(map(str, words)) + "\n")
    sys.stdout.flush()


class Client:
    """Each command calls the method of its name, which returns a list of words or nothing."""

    def __init__(self):
        self.bootstrap = sys.argv[1]
        self.leavers = {}

    def consume(self, group, topic, mode, leaving):
        """Yields each value that a member reads, until the event `leaving` is set."""
        raise NotImplementedError

    def join(self, member, group, topic, mode):
        def run():
            for value in self.consume(group, topic, mode, leaving):
                say("record", member, value.decode())

        leaving = threading.Event()
        thread = threading.Thread(target=run, daemon=True)
        self.leavers[member] = leaving, thread
        thread.start()

    def leave(self, member):
        leaving, thread = self.leavers.pop(member)
        leaving.set()
        thread.join()

    def call(self, method, args):
        return method(*args)

    def serve(self):
        for line in sys.stdin:
            command, *args = line.split()
            try:
                say("ok", *self.call(getattr(self, command.replace("-", "_")), args) or [])
            except Exception as error:  # noqa: BLE001 - The driver judges it.
                traceback.print_exc()
                say("error", *repr(error).split())
