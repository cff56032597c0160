"""The scripted cases. Each function runs at the oldest, first flexible and newest version of its API."""

import importlib

from world import telling_versions

MODULES = [
    "cluster",
    "topics",
    "configs",
    "quotas",
    "fixed",
    "reassignments",
    "produce",
    "fetch",
    "classic",
    "offsets",
    "consumer",
    "transactions",
    "security",
    "access",
    "login",
    "share_groups",
    "share_delivery",
    "share_letters",
    "share_access",
]
_OPEN, _GUARDED = {}, {}


def case(api, since=0, cases=_OPEN):
    def register(function):
        for version in telling_versions(api):
            if version >= since:
                name = f"{function.__module__.split('.')[1]}/{api} v{version} {function.__name__}"
                assert name not in cases
                cases[name] = (function, {api: version})
        return function

    return register


def guarded(api, since=0):
    """A case for a broker that has login and an authorizer."""
    return case(api, since, _GUARDED)


def all_cases():
    """Those for an open broker, and those for a guarded one."""
    for module in MODULES:
        importlib.import_module(f"cases.{module}")
    return _OPEN, _GUARDED
