"""Which of librdkafka's tests may run, and how to read their results."""

import re
from dataclasses import dataclass
from pathlib import Path

# With -L, these use only the broker under test and their own mocks on loopback. Do not add a number
# without reading its test: 0019, 0126 and several local tests connect to other hosts, among them a
# cloud's metadata address.
LISTED = """
0001 0002 0003 0005 0007 0008 0011 0012 0013 0014 0015 0016 0017 0018 0020 0021 0022 0026 0029 0030
0031 0033 0034 0035 0036 0038 0039 0040 0041 0042 0044 0045 0048 0049 0050 0051 0052 0053 0054 0055
0056 0057 0059 0060 0061 0063 0064 0065 0067 0069 0070 0073 0075 0076 0077 0081 0082 0083 0084 0085
0086 0088 0089 0090 0091 0092 0093 0094 0097 0098 0099 0101 0102 0103 0107 0109 0110 0111 0112 0113
0114 0115 0118 0119 0122 0123 0125 0127 0129 0130 0132 0135 0137 0140 0142
"""
# The share consumer's tests, which have no other protocol. 0190 needs a plug-in in the broker.
SHARE_ONLY = "0170 0171 0172 0173 0174 0175 0176 0177 0178 0179 0180 0181 0184 0185"
# Other tests that have parts for the share consumer.
SHARE_TOO = "0135 0142"
NUMBERS = LISTED.split() + SHARE_ONLY.split()
PROTOCOLS = {
    "classic": LISTED.split(),
    "consumer": LISTED.split(),
    "share": SHARE_TOO.split() + SHARE_ONLY.split(),
}
PASSED, FAILED, SKIPPED, UNRECORDED = "passed", "failed", "skipped", "unrecorded"
RECORDED = Path(__file__).with_name("kafka.txt")
RECORDED_HEAD = "# Apache Kafka's results as one node. `scripts/librdkafka --record` writes them."


@dataclass(frozen=True)
class Job:
    """One process of the runner, against a broker of its own."""

    number: str
    protocol: str
    scenario: str
    tests: tuple[str, ...]


@dataclass(frozen=True)
class Result:
    state: str
    reason: str = ""


def jobs_for(build, numbers, protocols):
    """Reads the runner's table of tests, so that a test which never reports is missed."""
    table = (build / "tests/test.c").read_text().partition("struct test tests[] = {")[2]
    tests = {}
    for entry in table.partition("{NULL}};")[0].split("_TEST(")[1:]:
        name = entry.partition(",")[0]
        if "TEST_F_LOCAL" not in entry:
            scenario = "noautocreate" if '"noautocreate"' in entry else "default"
            tests.setdefault(name[:4], {}).setdefault(scenario, []).append(name)
    return [
        Job(number, protocol, scenario, tuple(names))
        for number in numbers
        for protocol in protocols
        if number in PROTOCOLS[protocol]
        for scenario, names in tests[number].items()
    ]


def read_summary(job, output, status):
    """A skipped test also exits with 0, so only the summary tells it from one that passed."""
    plain = re.sub(r"\x1b\[[0-9;]*m", "", output)
    rows = re.findall(r"^\| (\w+) +\| +(\w+) \| +[\d.]+s \|(.*)$", plain, re.MULTILINE)
    states = {"PASSED": PASSED, "SKIPPED": SKIPPED}
    found = {name: Result(states.get(state, FAILED), why.strip()) for name, state, why in rows}
    failure = re.search(r'^### Test ".*" failed at .*\n(.*)', plain, re.MULTILINE)
    ended = Result(FAILED, failure[1] if failure else f"the runner ended with status {status}")
    results = {name: found.get(name, ended) for name in job.tests}
    if status != 0 and all(result.state != FAILED for result in results.values()):
        return dict.fromkeys(job.tests, ended)
    return {name: ended if result == Result(FAILED) else result for name, result in results.items()}


def read_recorded():
    """Kafka's state for each test and protocol that has one."""
    lines = RECORDED.read_text().splitlines() if RECORDED.exists() else []
    return {
        (name, protocol): state
        for name, *states in (line.split() for line in lines if not line.startswith("#"))
        for protocol, state in zip(PROTOCOLS, states, strict=True)
        if state != "-"
    }


def record(states):
    states = read_recorded() | states
    rows = [["# test", *PROTOCOLS]] + [
        [name, *(states.get((name, protocol), "-") for protocol in PROTOCOLS)]
        for name in sorted({name for name, _ in states})
    ]
    lines = [
        f"{name:48}{classic:12}{consumer:12}{share}" for name, classic, consumer, share in rows
    ]
    RECORDED.write_text("\n".join([RECORDED_HEAD, *lines, ""]))
