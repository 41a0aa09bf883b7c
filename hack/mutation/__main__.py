"""Forces each guard of the engine and the actuator true and then false, and runs the tests.

A mutant is tried only on the tests in which that guard has the other value, the quickest first. There is one build
for all of them: with one build each, as cargo-mutants makes, a run would take hours on two cores.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .guards import SWITCH, Guard, instrument

WORK = Path("target/mutants").resolve()
TREE = WORK / "tree"
# Apart from the usual one, where cargo would take the copy's build for the checkout's.
BUILD = WORK.with_name("mutants-build")
MUTATED = ["lifecycle/**/*.rs", "actuator/*.rs", "machine/claim.rs", "machine/recovery.rs", "machine/state.rs"]
SUITES = ["--lib", "--test", "lifecycle", "--test", "simulation"]


@dataclass(frozen=True)
class Test:
    command: list[str]
    seconds: float
    reached: set[str]


def prepare() -> list[Guard]:
    shutil.rmtree(WORK, ignore_errors=True)
    for name in subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], text=True).splitlines():
        if Path(name).exists():
            (TREE / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(name, TREE / name)
    guards: list[Guard] = []
    root = TREE / "provider/src"
    sources = [path for pattern in MUTATED for path in root.glob(pattern)]
    for path in sorted(path for path in sources if "tests" not in (path.stem, path.parent.name)):
        path.write_bytes(instrument(str(path.relative_to(TREE)), path.read_bytes(), guards))
    (root / "lib.rs").write_text((root / "lib.rs").read_text() + SWITCH)
    return guards


def build() -> list[list[str]]:
    """The command of each test."""
    cargo = ["cargo", "test", "--locked", "--profile=soak", "--no-run", "-p", "ibmcloud-provider", *SUITES]
    options = ["--target-dir", str(BUILD), "--message-format", "json-render-diagnostics"]
    messages = subprocess.check_output(cargo + options, cwd=TREE, text=True).splitlines()
    commands = []
    for built in filter(None, (json.loads(message).get("executable") for message in messages)):
        # A copy, so that other builds can go on meanwhile.
        binary = str(shutil.copy(built, WORK))
        listing = subprocess.check_output([binary, "--list", "--format", "terse"], text=True)
        commands += [[binary, "--exact", line.removesuffix(": test")] for line in listing.splitlines()]
    return commands


def passes(command: list[str], limit: float, **variables: str) -> bool:
    environment = os.environ | variables | {"RUST_BACKTRACE": "0"}
    try:
        subprocess.run(command, cwd=TREE / "provider", env=environment, capture_output=True, timeout=limit, check=True)
    except (subprocess.TimeoutExpired, subprocess.CalledProcessError):
        return False
    return True


def trace(number: int, command: list[str]) -> Test:
    path, began = WORK / f"trace-{number}", time.monotonic()
    path.touch()
    if not passes(command, 600, GUARD_TRACE=str(path)):
        sys.exit(f"{command[-1]} fails without any mutant")
    return Test(command, time.monotonic() - began, set(path.read_text().split()))


def is_caught(guard: int, value: str, tests: list[Test]) -> bool:
    other = f"{guard}:{'true' if value == 'false' else 'false'}"
    affected = (test for test in tests if other in test.reached)
    # A test that takes ten times as long as before has hung, which is a way of going red.
    return not all(passes(test.command, 20 + test.seconds * 10, MUTANT=f"{guard}:{value}") for test in affected)


def main() -> None:
    parser = argparse.ArgumentParser(prog="hack/mutants", description=__doc__)
    parser.add_argument("--again", type=Path, metavar="FILE", help="try only the survivors that an earlier run printed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many tests run at once")
    arguments = parser.parse_args()

    guards = prepare()
    mutants = [
        (number, value, f"{guard.path}:{guard.line}", f"{'skipped' if guard.is_statement else value}: {guard.text}")
        for number, guard in enumerate(guards)
        for value in (["false"] if guard.is_statement else ["true", "false"])
    ]
    if arguments.again:
        # Lines move as the code changes, so a mutant is known by its file and its text.
        earlier = {(line.split(":")[0], line.partition(" ")[2]) for line in arguments.again.read_text().splitlines()}
        mutants = [mutant for mutant in mutants if (guards[mutant[0]].path, mutant[3]) in earlier]
    commands, survivors = build(), 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        tests = sorted(pool.map(trace, range(len(commands)), commands), key=lambda test: test.seconds)
        results = pool.map(lambda mutant: is_caught(mutant[0], mutant[1], tests), mutants)
        for (_, _, place, change), caught in zip(mutants, results, strict=True):
            if not caught:
                survivors += 1
                print(place, change, flush=True)
    print(f"{len(mutants) - survivors} of {len(mutants)} mutants caught by {len(tests)} tests", file=sys.stderr)


main()
