"""Calls the broker's HTTP routes. `http.client` never uses a proxy."""

import base64
import http.client
import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from ._errors import ClatteringError, TimedOutError
from ._process import Process

Duration = float | timedelta
"""A number stands for seconds."""

# The broker waits up to a minute for a leader, on top of a call's own timeout.
_REPLY_TIMEOUT_SECONDS = 90


def millis(duration: Duration) -> int:
    return round(1000 * (duration.total_seconds() if isinstance(duration, timedelta) else duration))


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class Http:
    def __init__(
        self, url: str, login: tuple[str, str] | None = None, process: Process | None = None
    ) -> None:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("a broker's URL looks like http://localhost:9644")
        self._address = parts.netloc.rpartition("@")[2]
        self._is_secure = parts.scheme == "https"
        self.url = f"{parts.scheme}://{self._address}"
        self.process = process
        self._headers = {"Content-Type": "application/json"}
        if parts.username:
            login = unquote(parts.username), unquote(parts.password or "")
        if login:
            token = base64.b64encode(":".join(login).encode()).decode()
            self._headers["Authorization"] = f"Basic {token}"

    def get(self, *path: str | int, **query: Any) -> Any:
        return self._call("GET", path, given(**query), None)

    def post(self, *path: str | int, **body: Any) -> Any:
        return self._call("POST", path, {}, given(**body))

    def delete(self, *path: str | int) -> Any:
        return self._call("DELETE", path, {}, None)

    def _call(
        self,
        method: str,
        path: tuple[str | int, ...],
        query: Mapping[str, Any],
        body: Mapping[str, Any] | None,
    ) -> Any:
        target = "/api/" + "/".join(quote(str(part), safe="") for part in path)
        target += f"?{urlencode(query)}" if query else ""
        timeout = _REPLY_TIMEOUT_SECONDS + max(0, (body or {}).get("timeout_ms", 0)) / 1000
        connect = http.client.HTTPSConnection if self._is_secure else http.client.HTTPConnection
        connection = connect(self._address, timeout=timeout)
        payload = None if body is None else json.dumps(body).encode()
        try:
            # The broker may refuse a body before it has read it all. Its reply then says why.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, target, payload, self._headers)
            response = connection.getresponse()
            status, text = response.status, response.read()
        except (OSError, http.client.HTTPException) as cause:
            failure = self.process and self.process.failure()
            raise ClatteringError(failure or f"no answer from {self.url}: {cause}") from None
        finally:
            connection.close()
        try:
            reply = json.loads(text)
            if status == 200:
                return reply
            message = reply["error"]
        except (ValueError, KeyError, TypeError):
            message = f"{self.url}{target} answered {status}, and not as Clattering does"
        raise (TimedOutError if status == 504 else ClatteringError)(message, status)
