"""Drills each consumer of examples/drill, and checks the verdict and the cause that it names."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples/drill"
OUTPUT = "--output invoices"
EXACTLY_ONCE = f"{OUTPUT} --expect exactly-once"
# Each case runs with these settings in turn, one for each seed.
PROTOCOLS = {
    "eager": ["", ""],
    "KIP-848": ["group.protocol=consumer"] * 2,
    "cooperative": [
        "partition.assignment.strategy=cooperative-sticky",
        "partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
    ],
    "share": ["", ""],
}
# A cooperative member keeps working during a rebalance, when its commits can fail. An example that
# exits on such a failure starts the next rebalance, so its group never settles and no drill finishes.
NOT_COOPERATIVE = ("eager", "KIP-848")
CONSUMER_GROUPS = (*NOT_COOPERATIVE, "cooperative")


@dataclass(frozen=True)
class Case:
    example: str
    # A sound example has no cause. A flawed one must be given this cause.
    cause: str | None = None
    flags: str = ""
    seeds: int = 3
    protocols: tuple[str, ...] = NOT_COOPERATIVE


CASES = [
    Case("AtLeastOnce", protocols=CONSUMER_GROUPS),
    Case("ExactlyOnce", flags=EXACTLY_ONCE),
    Case("CommitOnRevocation", "commit-on-revocation"),
    Case("OffsetsOutsideTransaction", "offsets-outside-transaction", EXACTLY_ONCE),
    Case("at_least_once.py", seeds=20, protocols=CONSUMER_GROUPS),
    Case("exactly_once.py", flags=EXACTLY_ONCE),
    Case("forward.py", flags=OUTPUT),
    Case("forward.py", "output-not-transactional", EXACTLY_ONCE),
    Case(
        "at_least_once.py auto.offset.reset=latest",
        "offset-reset-latest",
        protocols=CONSUMER_GROUPS,
    ),
    Case("commit_first.py", "commit-before-processing"),
    Case("worker_queue.py", "commit-ahead-of-workers", protocols=CONSUMER_GROUPS),
    Case("no_flush.py", "output-not-flushed", OUTPUT),
    # This example calls assign, which only an eager member may do.
    Case("seek_to_end.py", "seek-on-assignment", protocols=("eager",)),
    Case("share_worker.py", protocols=("share",)),
    Case("share_accept_first.py", "accept-before-processing", protocols=("share",)),
]


def drill(case: Case, seed: int, java: list[str], reports: Path) -> bool:
    """Runs one drill and prints its result. Returns whether the verdict was right."""
    program, *settings = case.example.split()
    protocol = case.protocols[(seed - 1) % len(case.protocols)]
    if program.endswith(".py"):
        command = [sys.executable, str(EXAMPLES / program), *PROTOCOLS[protocol][0].split()]
    else:
        command = [*java, program, *PROTOCOLS[protocol][1].split()]
    name = f"{program}-{case.cause or 'sound'}-{seed}"
    junit = reports / f"{name}.xml"
    flags = f"--group billing --input orders --seed {seed} --json {case.flags}".split()
    # The drills share the machine, so a copy may take long to start.
    flags += ["--timeout-seconds", "180"]
    done = subprocess.run(
        [
            os.environ["CLATTERING_BIN"],
            "drill",
            *flags,
            "--junit",
            junit,
            "--",
            *command,
            *settings,
        ],
        capture_output=True,
        text=True,
        check=False,
    )
    (reports / f"{name}.log").write_text(done.stderr + done.stdout)
    if not done.stdout:
        print(f"WRONG  {name}: {done.stderr}", flush=True)
        return False
    report = json.loads(done.stdout)
    causes = [finding["cause"] for finding in report["findings"]]
    has_failure = ElementTree.parse(junit).find(".//failure") is not None
    expected = (3, "failed", True) if case.cause else (0, "passed", False)
    is_right = (
        (done.returncode, report["verdict"], has_failure) == expected
        and (case.cause in causes if case.cause else not causes)
        and [blow["blow"] for blow in report["blows"]] == report["plan"]
        and report["reason"] is None
    )
    print(
        f"{'right' if is_right else 'WRONG'}  {name} ({protocol}, {report['duration_ms'] // 1000} s):",
        report["verdict"],
        *causes,
        report["reason"] or "",
        flush=True,
    )
    return is_right


def build_java(directory: Path) -> list[str]:
    """Compiles the Java examples, and returns the command that runs one of them.

    A drill starts a dozen JVMs. So one short drill first records the classes that they load, in an
    archive from which they start with much less work.
    """
    jars = Path(subprocess.check_output([ROOT / "scripts/kafka", "classpath"], text=True)).parent
    jar, archive, classes = (directory / name for name in ["examples.jar", "cds.jsa", "classes"])
    needed = [jar, *jars.glob("kafka-clients-*.jar"), *jars.glob("slf4j-api-*.jar")]
    classpath = ["-cp", os.pathsep.join(map(str, needed))]
    subprocess.run(["javac", *classpath, "-d", classes, *EXAMPLES.glob("*.java")], check=True)
    subprocess.run(["jar", "cf", jar, "-C", classes, "."], check=True)
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", *classpath]
    skipped = "join,kill-after-commit,kill-before-commit,kill-in-revocation,freeze,fail-commit"
    skipped += ",drop-commit-reply,add-partitions,restart-broker"
    flags = f"--group billing --input orders --copies 1 {OUTPUT} --skip {skipped}".split()
    recording = [*java, f"-XX:ArchiveClassesAtExit={archive}", "ExactlyOnce"]
    subprocess.run([os.environ["CLATTERING_BIN"], "drill", *flags, "--", *recording], check=True)
    return [*java, f"-XX:SharedArchiveFile={archive}"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/drills", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run the examples that contain this")
    parser.add_argument("--jobs", type=int, default=8, help="how many drills run at a time")
    parser.add_argument("--seeds", type=int, help="how many seeds each example gets")
    parser.add_argument("--reports", type=Path, default=ROOT / "target/drills")
    args = parser.parse_args()
    args.reports.mkdir(parents=True, exist_ok=True)
    cases = [case for case in CASES if args.only in case.example]
    runs = [(case, seed + 1) for case in cases for seed in range(args.seeds or case.seeds)]
    # This order spreads the Java examples, which need the most CPU, over the run.
    runs.sort(key=lambda run: run[1] / (args.seeds or run[0].seeds))
    with tempfile.TemporaryDirectory() as classes, ThreadPoolExecutor(args.jobs) as pool:
        needs_java = any(".py" not in case.example for case in cases)
        java = build_java(Path(classes)) if needs_java else []
        results = list(pool.map(lambda run: drill(run[0], run[1], java, args.reports), runs))
    print(f"{sum(results)} of {len(results)} verdicts were right; reports are in {args.reports}")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
