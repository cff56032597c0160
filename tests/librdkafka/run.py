"""Runs librdkafka's integration tests, each against a fresh broker, with only loopback to reach.

It fails if Clattering does not pass a test that one node of Apache Kafka passes, or that has no
recorded result. TEST_DEBUG sets librdkafka's `debug` property.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from rig import Rig, RigError, stopping
from suite import (
    FAILED,
    NUMBERS,
    PASSED,
    PROTOCOLS,
    SHARE_ONLY,
    SKIPPED,
    UNRECORDED,
    jobs_for,
    read_recorded,
    record,
)

# The tests mostly wait, but Kafka is dear to start.
AT_ONCE = 16
KAFKAS_AT_ONCE = 2
CLUSTERS_AT_ONCE = 4
# Those that ask for three replicas, but for 0101, which needs fetching from followers.
REPLICATED = ["0098", "0103", "0107", "0111", "0135", "0142"]
# They start first, so that a run does not end with waiting for them.
SLOWEST = ["0174", "0113", "0077"]
# It fails on a delay of 50 ms, so it starts last, when the crowd has thinned.
TIMED = "0055"


def listed(number):
    if number not in NUMBERS:
        raise argparse.ArgumentTypeError(f"{number!r} is not listed in tests/librdkafka/suite.py")
    return number


def parse_arguments():
    parser = argparse.ArgumentParser("scripts/librdkafka", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("numbers", nargs="*", type=listed, metavar="NUMBER", help="such as 0012; by default all")
    add("--protocol", choices=PROTOCOLS, help="one group protocol; by default all")
    add("--jobs", type=int, metavar="N", help=f"by default {AT_ONCE}, for Kafka {KAFKAS_AT_ONCE}")
    add("--kafka", action="store_true", help="test Apache Kafka instead")
    add("--cluster", action="store_true", help="test three nodes; every test must then pass")
    add("--record", action="store_true", help="test Apache Kafka, and record its results")
    add("--missing", action="store_true", help="only the tests that have no recorded result")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a broker setting")
    add("--subtests", metavar="TEXT", help="only the parts of a test whose names hold this")
    add("--name-broker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    options.kafka |= options.record
    if options.cluster:
        options.numbers = options.numbers or REPLICATED + SHARE_ONLY.split()
        options.jobs = options.jobs or (1 if options.kafka else CLUSTERS_AT_ONCE)
    if options.jobs is None:
        options.jobs = KAFKAS_AT_ONCE if options.kafka else AT_ONCE
    if options.jobs < 1:
        parser.error("--jobs takes 1 or more")
    if options.record and (options.set or options.subtests or options.cluster):
        parser.error("--record takes none of --set, --subtests and --cluster")
    return options


def only_loopback():
    links = subprocess.check_output(["ip", "-brief", "link", "show", "up"], text=True)
    return [line.split()[0] for line in links.splitlines() if line] == ["lo"]


def run_all(rig, jobs, options):
    """Each result by its test and protocol, and whether every job gave one."""

    def timed(job):
        start = time.monotonic()
        return rig.run(job), time.monotonic() - start

    results, complete = {}, True
    with ThreadPoolExecutor(options.jobs) as pool:
        futures = {pool.submit(timed, job): job for job in jobs}
        for future in as_completed(futures):
            job = futures[future]
            try:
                found, seconds = future.result()
            except (RigError, OSError) as error:
                complete = False
                if not stopping.is_set():
                    print(f"{job.number} {job.protocol} did not run: {error}", file=sys.stderr)
                continue
            for name, result in found.items():
                results[name, job.protocol] = result
                line = f"{result.state:8}{job.protocol:9}{seconds:4.0f} s  {name}  {result.reason}"
                print(line.rstrip(), flush=True)
            if options.record:
                record({(name, job.protocol): result.state for name, result in found.items()})
    return results, complete


def tally(states):
    counts = Counter(states)
    shown = [PASSED, FAILED, SKIPPED] + [UNRECORDED] * (UNRECORDED in counts)
    return ", ".join(f"{counts[state]} {state}" for state in shown)


def print_score(results, broker, recorded):
    print()
    for protocol in PROTOCOLS:
        if keys := [key for key in results if key[1] == protocol]:
            print(f"{protocol:9}{broker:17}{tally(results[key].state for key in keys)}")
            kafka = tally(recorded.get(key, UNRECORDED) for key in keys)
            print(f"{protocol:9}{'Kafka, recorded':17}{kafka}")


def judge(results, recorded):
    """Prints the tests that did not pass, and returns whether all of them are excused."""
    missed = sorted(key for key, result in results.items() if result.state != PASSED)
    owed = [key for key in missed if recorded.get(key, PASSED) == PASSED]
    if owed:
        print("\nMust pass, and did not:")
        for key in owed:
            kafka = recorded.get(key, UNRECORDED)
            print(f"  {key[0]}, {key[1]}: {results[key].state}; Kafka: {kafka}")
    return not owed


def main():
    options = parse_arguments()
    if options.name_broker:
        print("kafka" if options.kafka else "clattering")
        return 0
    if not only_loopback():
        sys.exit("run this by scripts/librdkafka, which leaves the tests only loopback to reach")
    for number in [signal.SIGHUP, signal.SIGINT, signal.SIGTERM]:
        signal.signal(number, lambda *_: stopping.set())

    build = Path(os.environ["LIBRDKAFKA_BUILD"])
    numbers = dict.fromkeys(
        options.numbers or SLOWEST + sorted(NUMBERS, key=lambda it: it == TIMED)
    )
    jobs = jobs_for(build, numbers, [options.protocol] if options.protocol else PROTOCOLS)
    if options.missing:
        recorded = read_recorded()
        jobs = [job for job in jobs if any((t, job.protocol) not in recorded for t in job.tests)]
    if not jobs:
        sys.exit("no test is left to run")

    logs = Path(tempfile.mkdtemp(prefix="clattering-librdkafka."))
    clattering = None if options.kafka else os.environ["CLATTERING_BIN"]
    try:
        rig = Rig(build, logs, clattering, options.set, options.subtests, options.cluster)
    except RigError as error:
        logs.rmdir()
        sys.exit(str(error))
    results, complete = run_all(rig, jobs, options)

    recorded = read_recorded()
    print_score(results, "Kafka" if options.kafka else "Clattering", recorded)
    good = options.kafka or judge(results, {} if options.cluster else recorded)
    if any(logs.iterdir()):
        print(f"\nThe logs of failed tests are in {logs}")
    else:
        logs.rmdir()
    if not complete:
        print("\nSome tests did not run.")
    return 0 if good and complete else 1


if __name__ == "__main__":
    sys.exit(main())
