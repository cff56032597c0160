"""Runs its own test under pytest, and prints the milliseconds that each run took."""

import sys
import time
from collections.abc import Generator

import pytest
from clattering import Broker


@pytest.mark.clattering(topics={"orders": 1})
@pytest.mark.parametrize("repetition", range(21))
def test_writes_a_record(clattering: Broker, repetition: int) -> None:
    clattering.produce("orders", ["tea"])


class Timer:
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        start = time.perf_counter()
        result = yield
        print("\nsample", (time.perf_counter() - start) * 1000)
        return result


if __name__ == "__main__":
    sys.exit(pytest.main(["-q", "-s", __file__], plugins=[Timer()]))
