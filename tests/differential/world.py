"""One case's view of a broker: its own names, its connections, and the transcript of its replies."""

import time
import uuid
from collections import defaultdict

from normal import Normaliser
from wire import NO_ID, TIMEOUT, Connection, schemas, served, within

# Kafka gives these while it catches up with a change, and a client asks again.
PASSING_ERRORS = {6, 14, 15, 16, 51}
BRIEF_SECONDS = 10
# The version from which each of these APIs names topics by id.
FIRST_BY_ID = {"OffsetCommit": 10, "OffsetFetch": 10, "TxnOffsetCommit": 6}
UNKNOWN_ID = uuid.UUID(int=77)


def error_codes(value):
    if isinstance(value, dict):
        own = [it for name, it in value.items() if name.endswith("ErrorCode")]
        return own + error_codes(list(value.values()))
    return [code for it in value for code in error_codes(it)] if isinstance(value, list) else []


def is_clean(reply):
    return not any(error_codes(reply))


def telling_versions(api):
    """The oldest, the first flexible, the newest, and the last by name of an offsets API."""
    versions = served()[api]
    flexible = [it for it in versions if within(schemas()[f"{api}Request"]["flexibleVersions"], it)]
    by_name = [FIRST_BY_ID[api] - 1] if api in FIRST_BY_ID else []
    return sorted({versions[0], *flexible[:1], *by_name, versions[-1]})


class World:
    def __init__(self, address, prefix, versions=(), user=None):
        """`versions` gives the version of some APIs. The others go at their newest.

        With a `user`, the line "user" logs in as that, "stranger" as nobody, the rest as admin.
        """
        self.user, self.granted = user, 0
        self.address, self.prefix, self.versions = address, prefix, dict(versions)
        self.normalise, self.transcript = Normaliser(prefix), []
        self.connections, self.topic_ids = {}, defaultdict(lambda: NO_ID)

    def close(self):
        for connection in self.connections.values():
            connection.socket.close()

    def name(self, name):
        return f"{self.prefix}-{name}"

    def version(self, api):
        return self.versions.get(api, served()[api][-1])

    def with_topic_ids(self, fields):
        """Gives each topic of a request its id, unless it has one."""
        if "Groups" in fields:
            return fields | {"Groups": [self.with_topic_ids(it) for it in fields["Groups"]]}
        topics, ids = fields.get("Topics", []), self.topic_ids
        topics = topics and [{"TopicId": ids.get(it["Name"], UNKNOWN_ID)} | it for it in topics]
        return fields | {"Topics": topics}

    def start(self, request, line="main", version=None):
        """Sends a request, and returns a function that waits for its reply."""
        api, fields = request
        version = self.version(api) if version is None else version
        if line not in self.connections:
            self.connections[line] = Connection(self.address)
            if self.user and line != "stranger":
                self.connections[line].log_in(self.user if line == "user" else "admin")
        if version >= FIRST_BY_ID.get(api, version + 1):
            fields = self.with_topic_ids(fields)
        self.connections[line].send(api, version, fields)

        def finish():
            reply = self.connections[line].receive(api, version)
            if reply is None:
                self.connections.pop(line).socket.close()
            return reply

        return finish

    def until(self, request, condition, version=None, line="main"):
        deadline = time.monotonic() + TIMEOUT
        while not condition(reply := self.start(request, line, version)()):
            assert time.monotonic() < deadline, f"gave up on {request}: {reply}"
            time.sleep(0.01)
        return reply

    def do(self, request):
        """For setting up: at the newest version, with no error and no note."""
        reply = self.until(request, is_final, served()[request[0]][-1])
        assert reply is not None and is_clean(reply), f"{request} gave {reply}"
        return reply

    def ask(self, request, until=None):
        """Notes the reply. `until` waits for what Kafka does in the background."""
        return self.note(request[0], self.until(request, until or is_final))

    def ask_as_user(self, request, until=None):
        return self.note(request[0], self.until(request, until or is_final, line="user"))

    def note(self, api, reply):
        self.transcript.append([api, "closed" if reply is None else self.normalise(reply)])
        return reply

    def ask_briefly(self, request, until=bool):
        """For what Kafka never does. Notes only whether it came about."""
        deadline, finish = time.monotonic() + BRIEF_SECONDS, self.start(request)
        self.connections["main"].socket.settimeout(BRIEF_SECONDS)
        try:
            while not until(finish()) and time.monotonic() < deadline:
                time.sleep(0.05)
                finish = self.start(request)
        except TimeoutError:
            pass
        self.note(request[0], {"InTime": time.monotonic() < deadline})

    def ask_own(self, request, items, name):
        """For a listing, of which only this case's items are noted."""
        reply = self.until(request, is_final)
        own = [it for it in reply[items] if it[name].startswith(self.prefix)]
        return self.note(request[0], reply | {items: own})


def is_final(reply):
    return not PASSING_ERRORS.intersection(error_codes(reply))
