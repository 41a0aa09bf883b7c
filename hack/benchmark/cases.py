"""What is measured.

A case is a generator. It yields a number of seconds for which its fleet is only left alone, and other cases run meanwhile.
"""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Event

from . import objects
from .cloud import seconds
from .hosts import HOSTS, Host, Standalone
from .system import Failure, Json

WORKERS = f"{objects.CLUSTER}-worker-1"
RATE_LIMIT = 10
QUIET = 3
WRITTEN = ("machines", "status", "events", "nodes", "secrets")

Figures = dict[str, str]


@dataclass
class Usage:
    seconds: float
    calls: float = 0
    cpu: float = 0
    watched_bytes: float = 0
    written: dict[str, float] = field(default_factory=dict)

    @property
    def writes(self) -> float:
        return sum(self.written.values())

    @staticmethod
    def of(host: Host) -> "Usage":
        return Usage(time.time(), host.cloud.calls(), host.process.cpu_seconds(), host.watched_bytes(), {**host.writes()})

    def since(self, start: "Usage", per: float = 1) -> "Usage":
        return Usage(
            (self.seconds - start.seconds) / per,
            (self.calls - start.calls) / per,
            (self.cpu - start.cpu) / per,
            (self.watched_bytes - start.watched_bytes) / per,
            {kind: (count - start.written.get(kind, 0)) / per for kind, count in self.written.items()},
        )

    def itemize(self, stage: str, size: int) -> Figures:
        """What a stage of their life costs the store, for each of `size` machines."""
        figures = {f"{stage}: writes per machine": f"{self.writes / size:.1f}"}
        if self.watched_bytes:
            for kind in WRITTEN:
                figures[f"{stage}: of those, to `{kind}`"] = f"{self.written.get(kind, 0) / size:.1f}"
            figures[f"{stage}: sent to each watcher, per machine"] = f"{self.watched_bytes / size / 1000:.0f} kB"
        return figures


def idle(host: Host, duration: float) -> Generator[float, None, Usage]:
    """The usage for each minute, over exactly `duration`, however late the case is resumed."""
    start, cancelled = Usage.of(host), Event()
    with ThreadPoolExecutor(1) as timer:
        end = timer.submit(lambda: start if cancelled.wait(duration) else Usage.of(host))
        try:
            yield duration
            return end.result().since(start, per=duration / 60)
        finally:
            cancelled.set()


def wait_until_quiet(host: Host) -> None:
    """Until the provider has, for some seconds, made no cloud call and used next to no CPU."""

    def is_quiet() -> bool:
        calls, cpu = host.cloud.calls(), host.process.cpu_seconds()
        time.sleep(QUIET)
        return host.cloud.calls() == calls and host.process.cpu_seconds() - cpu < 0.05

    host.site.wait_for("the provider to come to rest", is_quiet)


def wait_for_all(host: Host, size: int, what: str, holds: Callable[[Json], bool]) -> None:
    try:
        host.site.wait_for(f"{size} Machines {what}", lambda: sum(map(holds, host.machines())) >= size)
    except Failure as failure:
        others = Counter(objects.verdict(machine) for machine in host.machines() if not holds(machine))
        raise Failure(f"{failure}\nThe verdicts of the rest: {dict(others)}") from failure


def fleet(host: Host, size: int, window: float, figures: Figures) -> Iterator[float]:
    """A fleet's whole life, with the stock API key."""
    host.cloud.deny_consoles()
    host.start()
    start = Usage(time.time())
    host.scale(WORKERS, size)
    wait_for_all(host, size, "to be Provisioned", objects.is_provisioned)
    used = Usage.of(host).since(start)
    if (created := len(host.cloud.vsis())) != size:
        raise Failure(f"{size} Machines got {created} VSIs")
    figures["From creating the Machines to all `Provisioned` with real addresses"] = f"{used.seconds:.1f} s"
    figures["Cloud calls per machine until then, tokens and polls included"] = f"{used.calls / size:.2f}"
    figures["CPU time until then"] = f"{used.cpu:.2f} s"

    # Events are sent in the background.
    wait_until_quiet(host)
    figures |= Usage.of(host).since(start).itemize("Creating", size)
    used = yield from idle(host, window)
    figures["Cloud calls a minute once every VSI runs"] = f"{used.calls:.1f}"
    start = Usage.of(host)
    host.join()
    wait_for_all(host, size, "to be Running", lambda machine: objects.phase(machine) == "Running")
    wait_until_quiet(host)
    figures |= Usage.of(host).since(start).itemize("Joining", size)
    # A Machine that has joined is read every two minutes.
    used = yield from idle(host, window * 2)
    figures["Cloud calls a minute when settled"] = f"{used.calls:.1f}"
    figures["Writes a minute when settled, the lease aside"] = f"{used.writes:g}"
    figures["CPU time a minute when settled"] = f"{used.cpu:.2f} s"

    peak = host.process.peak_mebibytes()
    start = Usage.of(host)
    host.stop()
    host.start()
    host.site.wait_for("a cloud call after the restart", lambda: host.cloud.calls() > start.calls)
    wait_until_quiet(host)
    used = Usage.of(host).since(start)
    figures["Restart over the running fleet: writes"] = f"{used.writes:g}"
    figures["Restart over the running fleet: cloud calls"] = f"{used.calls:g}"

    start = Usage.of(host)
    host.scale(WORKERS, 0)
    host.site.wait_for("the Machines to go", lambda: not host.machines())
    used = Usage.of(host).since(start)
    if left := host.cloud.call("GET", "instances"):
        raise Failure(f"{len(left)} VSIs have outlived their Machines")
    figures["Deleting the whole fleet: time"] = f"{used.seconds:.1f} s"
    figures["Deleting the whole fleet: cloud calls per machine"] = f"{used.calls / size:.2f}"
    wait_until_quiet(host)
    figures |= Usage.of(host).since(start).itemize("Deleting", size)
    figures["Peak memory, over all of this"] = f"{max(peak, host.process.peak_mebibytes()):.1f} MiB"


def stock(host: Host, size: int, window: float, figures: Figures) -> Iterator[float]:
    """A scale-up with the stock API key, until the probe has found every guest booted."""
    host.cloud.deny_consoles()
    host.start()
    start = Usage(time.time())
    host.scale(WORKERS, size)
    wait_for_all(host, size, "to show a sign of boot", objects.has_booted)
    used = Usage.of(host).since(start)
    figures["From creating the Machines to a sign of boot for each"] = f"{used.seconds:.1f} s"
    figures["Cloud calls per machine until then"] = f"{used.calls / size:.2f}"
    figures["Console tokens asked for, in all"] = str(host.cloud.counts()["byRoute"].get("consoleToken", 0))
    figures["Writes per machine until then"] = f"{used.writes / size:.1f}"
    yield 0


def booting(host: Host, size: int, window: float, figures: Figures) -> Iterator[float]:
    """Every guest retries its Ignition fetch on the console, and refuses the probe. None becomes overdue."""
    cloud = host.cloud
    host.settings["boot-deadline"] = "1h"
    cloud.call("POST", "guest-rules", {"guest": "stuck"})
    host.start()
    host.scale(WORKERS, size)
    wait_for_all(host, size, "to be Provisioned", objects.is_provisioned)
    # A refusal is in the status once the VSI is two minutes old. After that there is nothing new to write.
    wait_for_all(host, size, "to be probed", lambda machine: objects.was_probed(machine, cloud.ssh_port))

    used = yield from idle(host, window)
    if any(objects.verdict(machine) != "Booting" for machine in host.machines()):
        raise Failure("not every Machine is still booting")
    if not (consoles := cloud.open_consoles()):
        raise Failure("no console is open")
    figures["Consoles open"] = str(consoles)
    figures["Machines whose cause is named"] = str(sum(objects.cause(machine) != "none" for machine in host.machines()))
    figures["CPU time a minute while they wait"] = f"{used.cpu:.2f} s"
    figures["Cloud calls a minute while they wait"] = f"{used.calls:.1f}"
    figures["Writes a minute while they wait"] = f"{used.writes:g}"
    figures["Peak memory"] = f"{host.process.peak_mebibytes():.1f} MiB"


def limited(host: Host, size: int, window: float, figures: Figures) -> Iterator[float]:
    """A scale-up under a rate limit, during which one Machine is deleted and another becomes overdue."""
    cloud, overdue_after = host.cloud, 5 + size / RATE_LIMIT / 3
    cloud.make_stuck("stuck", overdue_after)
    cloud.deny_consoles()
    host.start()
    host.scale("leaving", 1)
    wait_for_all(host, 1, "to be Provisioned", objects.is_provisioned)
    host.scale("stuck", 1)
    wait_for_all(host, 2, "to be Provisioned", objects.is_provisioned)
    deadline = seconds(cloud.vsis("stuck")[0]["createdAt"]) + 900

    cloud.call("POST", "settings", {"rateLimit": RATE_LIMIT})
    cloud.call("DELETE", "calls")
    began = time.time()
    host.scale(WORKERS, size)
    host.site.wait_for("the scale-up", lambda: cloud.counts()["byRoute"].get("createInstance", 0) >= size // 5)
    asked = time.time()
    host.scale("leaving", 0)
    host.site.wait_for("the deletion", lambda: all("leaving" not in it["metadata"]["name"] for it in host.machines()))
    released = time.time()
    host.site.wait_for("the replacement", lambda: len(cloud.vsis("stuck")) == 2)
    wait_for_all(host, size + 1, "to be Provisioned", objects.is_provisioned)
    ended = time.time()

    calls = cloud.call("GET", "calls")
    last_create = max(seconds(vsi["appearedAt"]) for vsi in cloud.vsis(WORKERS))
    accepted = [at for call in calls if call["status"] != 429 and (at := seconds(call["at"])) <= last_create]
    (leaving,), (stuck, successor) = cloud.vsis("leaving"), cloud.vsis("stuck")
    figures["From creating the Machines to all `Provisioned`"] = f"{ended - began:.1f} s"
    figures["Calls accepted a second, up to the last create"] = f"{len(accepted) / (last_create - accepted[0]):.1f}"
    figures["Calls refused"] = f"{sum(call['status'] == 429 for call in calls) / len(calls):.1%}"
    figures["Cloud calls per machine"] = f"{len(calls) / size:.2f}"
    figures["From deleting a Machine to its VSI's delete"] = f"{seconds(leaving['deleteAcceptedAt']) - asked:.1f} s"
    figures["From deleting a Machine to its end"] = f"{released - asked:.1f} s"
    figures["From a stuck VSI's deadline to its delete"] = f"{seconds(stuck['deleteAcceptedAt']) - deadline:.1f} s"
    figures["From a stuck VSI's deadline to its successor"] = f"{seconds(successor['appearedAt']) - deadline:.1f} s"
    yield 0


def stuck(host: Host, size: int, window: float, figures: Figures) -> Iterator[float]:
    """Every machine is overdue at once, in a cluster with as many other Nodes."""
    host.cloud.make_stuck(WORKERS, 0)
    host.add_nodes(size)
    host.start()
    host.scale(WORKERS, size)
    # The default is three trial slots.
    wait_for_all(host, size - 3, "to be held", lambda machine: objects.verdict(machine) == "ReplacementHeld")
    host.site.wait_for("the trials", lambda: len(host.cloud.vsis()) >= size + min(size, 3))
    wait_for_all(host, size, "to be Provisioned", objects.is_provisioned)
    used = Usage.of(host)
    figures["CPU time per machine until all are held or on trial"] = f"{used.cpu * 1000 / size:.1f} ms"
    figures["Writes per machine until then"] = f"{used.writes / size:.1f}"

    used = yield from idle(host, window)
    figures["CPU time per machine and minute while held"] = f"{used.cpu * 1000 / size:.1f} ms"
    figures["Cloud calls a minute while held"] = f"{used.calls:.1f}"
    figures["Writes a minute while held"] = f"{used.writes:g}"
    figures["VSIs replaced"] = str(len(host.cloud.vsis()) - size)
    figures["Peak memory"] = f"{host.process.peak_mebibytes():.1f} MiB"


def replaced(host: Host, size: int, window: float, figures: Figures) -> Iterator[float]:
    """The same, but with a trial slot for each, so that all are replaced at once, as when a cohort is released."""
    host.settings["trial-slots"] = str(size)
    host.cloud.make_stuck(WORKERS, 0)
    host.add_nodes(size)
    host.start()
    start = Usage(time.time())
    host.scale(WORKERS, size)
    wait_for_all(host, size, "to have successors", objects.is_replaced)
    used = Usage.of(host).since(start)
    figures["From creating the Machines to a successor for each"] = f"{used.seconds:.1f} s"
    figures["CPU time per machine"] = f"{used.cpu * 1000 / size:.1f} ms"
    figures["Cloud calls per machine, the first create included"] = f"{used.calls / size:.2f}"
    figures |= used.itemize("Creating and replacing", size)
    figures["VSIs per machine"] = f"{len(host.cloud.vsis()) / size:g}"
    figures["Peak memory"] = f"{host.process.peak_mebibytes():.1f} MiB"
    yield 0


def rollout(host: Host, size: int, window: float, figures: Figures) -> Iterator[float]:
    """Every Machine is replaced, a tenth of them at a time, with the stock API key."""
    assert isinstance(host, Standalone)
    host.cloud.deny_consoles()
    host.scale(WORKERS, size)
    wait_for_all(host, size, "to be Running", lambda machine: objects.phase(machine) == "Running")
    host.cloud.stagger_boots(size)
    start, routes = Usage.of(host), host.cloud.counts()["byRoute"]
    host.roll(WORKERS, "--all", "--max-surge=10%")
    used = Usage.of(host).since(start)
    if (created := len(host.cloud.vsis())) != 2 * size:
        raise Failure(f"rolling {size} Machines took {created - size} VSIs")
    figures["From `vsictl rollout` to its end"] = f"{used.seconds:.1f} s"
    figures["Cloud calls per machine"] = f"{used.calls / size:.2f}"
    for route, count in host.cloud.counts()["byRoute"].items():
        figures[f"Of those, `{route}`"] = f"{(count - routes.get(route, 0)) / size:.2f}"
    figures["CPU time per machine"] = f"{used.cpu * 1000 / size:.1f} ms"
    figures["Peak memory"] = f"{host.process.peak_mebibytes():.1f} MiB"
    yield 0


@dataclass
class Case:
    title: str
    sizes: list[int]
    run: Callable[[Host, int, float, Figures], Iterator[float]]
    hosts: tuple[str, ...] = tuple(HOSTS)


CASES = {
    "fleet": Case("A fleet's life", [10, 100, 1000], fleet),
    "stock": Case("Boots without the console role", [100], stock),
    "booting": Case("Every machine booting, with the console role", [1000], booting),
    "limited": Case(f"A scale-up with the cloud limited to {RATE_LIMIT} calls a second", [300], limited),
    "stuck": Case("Every machine stuck at once", [100, 1000], stuck),
    "replaced": Case("Every machine replaced at once", [100, 1000], replaced),
    "rollout": Case("A rollout with a surge of 10%", [100, 1000], rollout, ("standalone",)),
}
