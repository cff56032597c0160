"""The pytest fixture `clattering`.

pytest imports this module in every run, so it imports the package only once a test needs a broker.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from clattering import Broker, Cluster


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "clattering(topics, settings, brokers, port, seed, users): "
        "describes the broker that the fixture `clattering` starts",
    )


@pytest.fixture
def clattering(request: pytest.FixtureRequest) -> Iterator[Broker | Cluster]:
    """A Kafka-protocol broker for this test alone. Clients connect to `clattering.bootstrap`.

    `@pytest.mark.clattering(...)` takes the arguments of `Broker.start`. With `brokers=N`, the
    fixture is a `Cluster`.
    """
    from clattering import Broker, Cluster

    options = _options(request.node)
    server = Cluster.start(**options) if "brokers" in options else Broker.start(**options)
    with server:
        yield server
        # pytest shows this only for a test that has failed.
        sys.stderr.write(server.log())


def _options(test: pytest.Item) -> dict[str, Any]:
    """Merges the markers of a module, a class and a test. The closest one wins."""
    options: dict[str, Any] = {}
    for marker in reversed(list(test.iter_markers("clattering"))):
        if marker.args:
            raise TypeError('the marker clattering takes only keywords, as in topics={"orders": 3}')
        for name, value in marker.kwargs.items():
            earlier = options.get(name)
            can_merge = isinstance(earlier, Mapping) and isinstance(value, Mapping)
            options[name] = {**options[name], **value} if can_merge else value
    return options
