"""Measures the release binaries on the mock cloud, and prints Markdown tables. The default run takes about 10 minutes."""

import argparse
import json
import os
import platform
import re
import resource
import shlex
import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

from .cases import CASES, Figures
from .hosts import HOSTS
from .system import REPOSITORY, Failure, Site


@dataclass
class Run:
    case: str
    host: str
    size: int
    is_baseline: bool = False
    figures: Figures = field(default_factory=dict)
    failed: bool = False

    @property
    def subject(self) -> str:
        return "baseline" if self.is_baseline else self.host

    def __str__(self) -> str:
        return f"{self.case}-{self.subject}-{self.size}"


def positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def sizes(text: str) -> list[int]:
    return sorted(set(map(positive, text.split(","))))


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return [name for name in known if name in text.split(",")]

    return parse


def program(text: str) -> Path:
    if not (os.path.isfile(text) and os.access(text, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(text).resolve()


def new_folder(text: str) -> Path:
    if os.path.lexists(text):
        raise argparse.ArgumentTypeError(f"{text} exists already")
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="hack/bench", description=__doc__)
    option = parser.add_argument
    usual = "; ".join(f"{name} {','.join(map(str, case.sizes))}" for name, case in CASES.items())
    option("--cases", type=some_of(CASES), default="fleet,limited,stuck", metavar=",".join(CASES), help="default: %(default)s")
    option("--hosts", type=some_of(HOSTS), default=list(HOSTS), metavar=",".join(HOSTS), help="default: both")
    option("--sizes", type=sizes, metavar="N,...", help=f"numbers of machines (default: {usual})")
    option("--controller", type=program, metavar="PATH", help="any provider's controller (default: built by cargo)")
    option("--baseline", type=program, metavar="PATH", help="another controller, to be measured beside that one")
    option("--vsictl", type=program, metavar="PATH", help="also serves the mock (default: built by cargo)")
    window = "how long an idle fleet is watched, and a settled one twice; less than 60 misses polls (default: 60)"
    option("--window", type=positive, default=60, metavar="SECONDS", help=window)
    option("--timeout", type=positive, default=300, metavar="SECONDS", help="for any one wait (default: 300)")
    option("--keep", type=new_folder, metavar="DIR", help="keep the logs in this new folder")
    return parser.parse_args()


def build(name: str) -> Path:
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics", "--bin", name]
    output = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, check=True).stdout
    return next(Path(path) for line in output.splitlines() if (path := json.loads(line).get("executable")))


def allow_open_files(machines: int) -> None:
    """The mock takes up to three for each guest, and inherits this limit."""
    needed, (soft, hard) = 3 * machines + 500, resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < needed:
        sys.exit(f"hack/bench: {machines} machines need {needed} open files, and `ulimit -Hn` allows {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, needed), hard))


def measure(run: Run, site: Site, window: float) -> Generator[float, None, None]:
    print(f"{run}: starting", file=sys.stderr)
    with site:
        try:
            host = HOSTS[run.host](site)
            yield from CASES[run.case].run(host, run.size, window, run.figures)
            host.cloud.check_guests()
            print(f"{run}: done", file=sys.stderr)
        except (Failure, OSError, HTTPException, sqlite3.Error) as error:
            print(f"{run}: FAILED: {error}", file=sys.stderr)
            run.failed = True


def take_turns(waiting: list[Iterator[float]]) -> None:
    """One case works at a time, so that none slows another. The next begins while the earlier ones idle."""
    idle: dict[Iterator[float], float] = {}
    while waiting or idle:
        if waiting and all(until > time.monotonic() for until in idle.values()):
            case = waiting.pop(0)
        else:
            case = min(idle, key=idle.__getitem__)
            time.sleep(max(0, idle.pop(case) - time.monotonic()))
        if (pause := next(case, None)) is not None:
            idle[case] = time.monotonic() + pause


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    processor = model[1] if model else "an unnamed processor"
    return f"{len(os.sched_getaffinity(0))} CPUs ({processor}), {memory:.0f} GiB, Linux on {platform.machine()}"


def table(runs: list[Run]) -> str:
    names = dict.fromkeys(name for run in runs for name in run.figures) or ["Result"]
    rows = [["Figure", *(f"{run.subject.capitalize()}, {run.size:,}" for run in runs)], ["---", *["--:"] * len(runs)]]
    rows += [[name, *(run.figures.get(name, "failed" if run.failed else "") for run in runs)] for name in names]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> int:
    arguments = parse_arguments()
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    runs = [
        Run(case, host, size, is_baseline)
        for case in arguments.cases
        for host in arguments.hosts
        if host in CASES[case].hosts
        for is_baseline in ([False, True] if host == "controller" and arguments.baseline else [False])
        for size in arguments.sizes or CASES[case].sizes
    ]
    if not runs:
        sys.exit("hack/bench: none of these cases runs on these hosts")
    binaries = {"vsictl": arguments.vsictl or build("vsictl")}
    if any(run.host == "controller" for run in runs):
        binaries["controller"] = arguments.controller or build("machine-controller-manager")
    allow_open_files(max(run.size for run in runs))
    began = time.monotonic()
    with ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(TemporaryDirectory(prefix="bench-")))

        def begin(run: Run) -> Iterator[float]:
            programs = binaries | {"controller": arguments.baseline} if run.is_baseline else binaries
            site = Site(folder / str(run), programs, arguments.timeout)
            return stack.enter_context(closing(measure(run, site, arguments.window)))

        take_turns([begin(run) for run in runs])

    print(f"`{shlex.join(['hack/bench', *sys.argv[1:]])}` took {time.monotonic() - began:.0f} s on {hardware()}.")
    for case in dict.fromkeys(run.case for run in runs):
        print(f"\n### {CASES[case].title}\n\n{table([run for run in runs if run.case == case])}")
    return int(any(run.failed for run in runs))


try:
    sys.exit(main())
except (OSError, subprocess.CalledProcessError) as error:
    sys.exit(f"hack/bench: {error}")
