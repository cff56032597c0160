"""The calls that concern one broker, whether it runs alone or in a cluster."""

from dataclasses import dataclass

from ._errors import ClatteringError
from ._http import Duration, Http, millis


@dataclass(frozen=True)
class FaultId:
    """Names an injected fault."""

    node: int
    number: int


class Node:
    """One broker. A fault affects only the broker in which you inject it."""

    id: int
    """The broker's `node.id`."""
    bootstrap: str
    """The address for a client's `bootstrap.servers`."""

    def __init__(self, http: Http, node_id: int, bootstrap: str, *, is_alone: bool) -> None:
        self.id = node_id
        self.bootstrap = bootstrap
        self._http = http
        self._path: tuple[str | int, ...] = () if is_alone else ("nodes", node_id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} at {self.bootstrap}>"

    def stop(self) -> None:
        """Closes every connection and refuses new ones. The data and the faults are kept."""
        self._http.post(*self._path, "stop")

    def restart(self) -> None:
        """Stops the broker if it runs, and starts it again on the same address and data."""
        self._http.post(*self._path, "restart")

    def inject(
        self,
        *,
        error: str | int | None = None,
        disconnect: bool = False,
        delay: Duration | None = None,
        min_version: int | None = None,
        max_version: int | None = None,
        after_effect: bool = False,
        api: str | None = None,
        topic: str | None = None,
        partition: int | None = None,
        group: str | None = None,
        client_id: str | None = None,
        count: int | None = None,
    ) -> FaultId:
        """Answers with a Kafka `error`, disconnects, delays, or narrows the versions of `api`.

        `api`, `topic`, `partition`, `group` and `client_id` select the requests, and `count` limits
        their number. With `after_effect`, a request takes effect before it fails.
        """
        fault = self._http.post(
            *self._path,
            "faults",
            error=error,
            disconnect=disconnect,
            delay_ms=None if delay is None else millis(delay),
            min_version=min_version,
            max_version=max_version,
            when="after" if after_effect else None,
            api=api,
            topic=topic,
            partition=partition,
            group=group,
            client_id=client_id,
            count=count,
        )
        return FaultId(self.id, fault["id"])

    def hits(self, fault: FaultId) -> int:
        """Returns how many requests the fault has applied to."""
        for each in self._http.get(*self._path, "faults")["faults"]:
            if fault == FaultId(self.id, each["id"]):
                return int(each["hits"])
        raise ClatteringError("this broker has no such fault")

    def clear_fault(self, fault: FaultId) -> None:
        """Clears a fault. The call does nothing if this broker has no such fault."""
        try:
            if fault.node == self.id:
                self._http.delete(*self._path, "faults", fault.number)
        except ClatteringError as error:
            if error.status != 404:
                raise

    def clear_faults(self) -> None:
        self._http.delete(*self._path, "faults")
