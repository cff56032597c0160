"""Sends the same requests to Clattering and to Apache Kafka, and compares the replies."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue

from asks import describe_group, init_producer
from cases import all_cases
from deliberate import unlisted
from rights import revoke_all
from sequences import Sequence, versions_for
from share_sequences import ShareSequence
from wire import ROOT, served
from world import World, telling_versions

RECORDED = Path(__file__).with_name("recorded")
AT_ONCE = 4
SHOWN_PLACES = 3
# For both brokers: no waiting on timers, and no retention of the cases' old timestamps.
SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.assignor.offload.enable": "false",
    "group.consumer.heartbeat.interval.ms": 5000,
    "group.share.assignment.interval.ms": 0,
    "group.share.heartbeat.interval.ms": 5000,
    "group.share.min.record.lock.duration.ms": 1000,
    "log.initial.task.delay.ms": 86_400_000,
    "log.retention.check.interval.ms": 86_400_000,
    "group.min.session.timeout.ms": 500,
    "offsets.topic.num.partitions": 3,
    "share.coordinator.state.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
}
# The cases that run at once each have a user of their own.
USERS = [f"user{it}" for it in range(AT_ONCE)]
GUARDS = {
    "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "inter.broker.listener.name": "PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
    **{
        f"listener.name.plaintext.scram-sha-{bits}.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        )
        for bits in [256, 512]
    },
    "sasl.mechanism.inter.broker.protocol": "PLAIN",
    "listener.name.plaintext.plain.sasl.jaas.config": (
        'org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" '
        + " ".join(['password="admin"', *(f'user_{it}="{it}"' for it in ["admin", *USERS])])
        + ";"
    ),
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    # Kafka's broker reaches its controller without a login.
    "super.users": "User:admin;User:ANONYMOUS",
}


@contextmanager
def broker(is_guarded, *command):
    settings = SETTINGS | GUARDS if is_guarded else SETTINGS
    flags = [flag for name, value in settings.items() for flag in ["--set", f"{name}={value}"]]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [*command, *flags], stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        try:
            ready = process.stdout.readline()
            assert ready, f"{command} did not start: {log.seek(0) or log.read()}"
            yield dict(pair.split("=") for pair in ready.split()[1:])
        finally:
            process.terminate()
        assert "panicked" not in (log.seek(0) or log.read())


@contextmanager
def clattering(is_guarded, fault):
    flags = ["--ephemeral", "--faults", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    with broker(is_guarded, os.environ["CLATTERING_BIN"], *flags) as ready:
        if fault and not is_guarded:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.open(f"http://{ready['http']}/api/faults", fault.encode()).close()
        yield ready["bootstrap"]


@contextmanager
def kafka(is_guarded, address):
    if address and not is_guarded:
        yield address
        return
    with broker(is_guarded, ROOT / "scripts/kafka", "broker", "--port", "0") as ready:
        yield ready["bootstrap"]


def play(address, programs, is_guarded):
    """The transcript of each program. One that fails ends with its failure."""
    users = SimpleQueue()
    for user in USERS:
        users.put(user if is_guarded else None)
    w = World(address, "warm", user=is_guarded and "admin")
    for kind in [0, 1]:
        w.do(("FindCoordinator", {"KeyType": kind, "CoordinatorKeys": ["key"]}))
    for key in "abcdef":
        w.do(init_producer(key))
        w.ask(describe_group(key))
    w.close()

    def play_one(program):
        function, versions = program
        w = World(address, "z" + uuid.uuid4().hex[:11], versions, users.get())
        try:
            function(w)
        except (AssertionError, KeyError, TypeError, OSError) as failure:
            w.transcript.append(["failure", repr(failure)])
        finally:
            if w.granted:
                revoke_all(w)
            w.close()
            users.put(w.user)
        return w.transcript

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip(programs, pool.map(play_one, programs.values()), strict=True))


def save(transcripts):
    files = defaultdict(list)
    for name, transcript in transcripts.items():
        module, case = name.split("/")
        files[module] += [
            json.dumps([case, *step], separators=(",", ":")) + "\n" for step in transcript
        ]
    for module, lines in files.items():
        (RECORDED / f"{module}.jsonl").write_text("".join(lines))


def load():
    transcripts = defaultdict(list)
    for path in RECORDED.glob("*.jsonl"):
        for case, *step in map(json.loads, path.read_text().splitlines()):
            transcripts[f"{path.stem}/{case}"].append(step)
    return transcripts


def judge(theirs, ours, what):
    """Prints the differences that are not deliberate, and returns whether there is none."""
    places = defaultdict(list)
    for name, transcript in ours.items():
        for step, *difference in unlisted(name, theirs[name], transcript):
            places[json.dumps(difference)].append(f"{name} #{step}")
    for difference, where in places.items():
        path, kafka_has, we_have = (json.dumps(it)[:400] for it in json.loads(difference))
        print(
            f"{path}: Kafka {kafka_has}, Clattering {we_have}\n    {len(where)} times: {', '.join(where[:SHOWN_PLACES])}"
        )
    replies = sum(map(len, ours.values()))
    print(f"{len(ours)} {what}, {replies} replies, {len(places)} differences outside the list")
    return not places


def main():
    parser = argparse.ArgumentParser("scripts/differential", description=__doc__)
    parser.add_argument(
        "--record",
        action="store_true",
        help="run Kafka, and record its answers to the scripted cases",
    )
    parser.add_argument(
        "--random", type=int, metavar="N", help="run Kafka, and compare N random sequences"
    )
    parser.add_argument(
        "--share-groups", action="store_true", help="the sequences are of share groups' requests"
    )
    parser.add_argument(
        "--only",
        default="",
        metavar="REGEX",
        help="only the scripted cases whose names match, such as share_delivery/",
    )
    parser.add_argument("--seed", type=int, default=0, help="the first sequence's")
    parser.add_argument(
        "--kafka",
        metavar="HOST:PORT",
        help="a Kafka that runs already, with the SETTINGS in run.py",
    )
    parser.add_argument(
        "--plant", metavar="JSON", help="a fault for Clattering, which must show as a difference"
    )
    args = parser.parse_args()

    if args.random:
        seeds = range(args.seed, args.seed + args.random)
        kind = ShareSequence if args.share_groups else Sequence
        programs = {
            f"seed {it}": (lambda w, seed=it: kind(w, seed).run(), versions_for(it)) for it in seeds
        }
        suites = {False: programs}
    else:
        suites = dict(zip([False, True], all_cases(), strict=True))
        for programs in suites.values():
            covered = {pair for _, versions in programs.values() for pair in versions.items()}
            assert covered == {(api, it) for api in served() for it in telling_versions(api)}
        suites = {
            is_guarded: chosen
            for is_guarded, programs in suites.items()
            if (chosen := {name: it for name, it in programs.items() if re.search(args.only, name)})
        }
        if not suites:
            parser.error("--only matches no case")
    theirs, ours = {}, {}
    if args.random or args.record:
        for is_guarded, programs in suites.items():
            with kafka(is_guarded, args.kafka) as address:
                theirs |= play(address, programs, is_guarded)
        if not args.random:
            recorded = load() | theirs
            save({name: recorded[name] for programs in all_cases() for name in programs})
    for is_guarded, programs in suites.items():
        with clattering(is_guarded, args.plant) as address:
            ours |= play(address, programs, is_guarded)
    return (
        0
        if (judge(theirs, ours, "sequences") if args.random else judge(load(), ours, "cases"))
        else 1
    )


if __name__ == "__main__":
    sys.exit(main())
