"""The scripted cases. Each function runs at the oldest, first flexible and newest version of its API."""

import importlib

from world import telling_versions

MODULES = [
    "cluster",
    "topics",
    "configs",
    "produce",
    "fetch",
    "classic",
    "offsets",
    "consumer",
    "transactions",
]
_CASES = {}


def case(api, since=0):
    def register(function):
        for version in telling_versions(api):
            if version >= since:
                name = f"{function.__module__.split('.')[1]}/{api} v{version} {function.__name__}"
                assert name not in _CASES
                _CASES[name] = (function, {api: version})
        return function

    return register


def all_cases():
    for module in MODULES:
        importlib.import_module(f"cases.{module}")
    return _CASES
