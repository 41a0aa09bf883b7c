"""The two hosts, seen only from outside, so that any controller binary can be measured."""

import json
import re
import sqlite3
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException
from typing import TypeVar

from . import objects
from .cloud import Cloud
from .objects import MACHINE_API, NAMESPACE
from .system import REPOSITORY, Failure, Json, Process, Server, Site

MACHINES = f"/apis/{MACHINE_API}/namespaces/{NAMESPACE}/machines"
SETS = f"/apis/{MACHINE_API}/namespaces/{NAMESPACE}/machinesets"
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
INFRASTRUCTURES = "/apis/config.openshift.io/v1/infrastructures"

T = TypeVar("T")


def for_each(work: Callable[[T], object], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, items))


class Host(ABC):
    """A provider with a mock cloud of its own."""

    process: Process

    def __init__(self, site: Site) -> None:
        self.site, self.cloud = site, Cloud(site)
        self.settings: dict[str, str] = {}
        # On any other port, a mock guest's address is this host itself.
        self.probe_flag = f"--probe-ports={self.cloud.ssh_port}"

    @abstractmethod
    def start(self) -> None:
        """Starts the provider, and returns once it is ready for work."""

    def stop(self) -> None:
        self.site.stop(self.process)

    @abstractmethod
    def scale(self, name: str, replicas: int) -> None:
        """Gives the MachineSet of that name so many Machines."""

    @abstractmethod
    def machines(self) -> list[Json]:
        """The Machines as they are stored."""

    @abstractmethod
    def writes(self) -> Counter[str]:
        """The provider's writes so far, by what they were to, as the store has counted them."""

    @abstractmethod
    def watched_bytes(self) -> int:
        """How much each watcher of Machines has been sent so far."""

    @abstractmethod
    def add_nodes(self, count: int) -> None:
        """Before the start: gives the cluster so many Nodes that belong to no Machine."""

    @abstractmethod
    def join(self) -> None:
        """Plays kubelet and nodelink for every Machine."""


class Controller(Host):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.folder = site.folder / "api"
        script = 'source "$0/tools" && need_api_server && exec "$0/api-server" "$1"'
        self.api_server = site.start("api-server", ["bash", "-c", script, REPOSITORY / "hack", self.folder])
        site.wait_for("the API server", (self.folder / "ready").exists)
        admin = dict(re.findall(r'(server|token): "([^"]*)"', (self.folder / "admin.kubeconfig").read_text()))
        self.api = Server(admin["server"], admin["token"], self.folder / "apiserver.crt")
        for secret in self.cloud.secrets:
            self.api.call("POST", f"/api/v1/namespaces/{NAMESPACE}/secrets", secret)
        self.api.call("POST", INFRASTRUCTURES, self.cloud.infrastructure)
        self.api.call("PATCH", f"{INFRASTRUCTURES}/cluster/status", {"status": self.cloud.infrastructure["status"]})
        self.sets: dict[str, tuple[Json, int]] = {}
        self.stored: dict[str, Json] = {}
        self.received = 0
        threading.Thread(target=self.follow, daemon=True).start()

    def follow(self) -> None:
        # The server closes a watch that falls behind, even in the middle of a line.
        while self.api_server.child.poll() is None:
            time.sleep(0.1)
            with suppress(Failure, OSError, HTTPException, ValueError):
                listing = self.api.call("GET", MACHINES)
                self.stored = {machine["metadata"]["name"]: machine for machine in listing["items"]}
                for line in self.api.stream(
                    f"{MACHINES}?watch=1&resourceVersion={listing['metadata']['resourceVersion']}"
                ):
                    self.received += len(line)
                    event = json.loads(line)
                    if event["type"] == "DELETED":
                        self.stored.pop(event["object"]["metadata"]["name"], None)
                    elif event["type"] != "ERROR":
                        self.stored[event["object"]["metadata"]["name"]] = event["object"]

    def start(self) -> None:
        # A predecessor need not have released the lease.
        self.api.call("DELETE", LEASES)
        operators = ["--logtostderr=true", "--v=3", "--leader-elect=true", "--leader-elect-lease-duration=120s"]
        places = [f"--namespace={NAMESPACE}", f"--leader-elect-resource-namespace={NAMESPACE}"]
        ports = ["--health-addr=127.0.0.1:0", "--metrics-bind-address=127.0.0.1:0"]
        environment = self.cloud.environment | {"KUBECONFIG": str(self.folder / "controller.kubeconfig")}
        command = [str(self.site.binaries["controller"]), *operators, *places, *ports]
        # A controller that does not probe would refuse the flag.
        usage = subprocess.run([command[0], "--help"], capture_output=True, text=True, check=False)
        if "--probe-ports" in usage.stdout + usage.stderr:
            command.append(self.probe_flag)
        self.process = self.site.start("controller", command, environment)
        self.site.wait_for("the controller to lead", lambda: self.api.call("GET", LEASES)["items"])
        # Nothing that every provider shows says when its caches are filled.
        time.sleep(1)

    def scale(self, name: str, replicas: int) -> None:
        if name not in self.sets:
            self.sets[name] = (self.api.call("POST", SETS, objects.machine_set(name, replicas, self.settings)), 0)
        owner, present = self.sets[name]
        self.sets[name] = (owner, replicas)
        added = (objects.machine(owner, f"{name}-{index:05}") for index in range(present, replicas))
        for_each(lambda machine: self.api.call("POST", MACHINES, machine), added)
        for_each(lambda index: self.api.call("DELETE", f"{MACHINES}/{name}-{index:05}"), range(replicas, present))

    def machines(self) -> list[Json]:
        return list(self.stored.copy().values())

    def writes(self) -> Counter[str]:
        # What follows the last newline is still being written.
        requests = map(json.loads, (self.folder / "audit.log").read_text().split("\n")[:-1])
        written = (it.get("objectRef", {}) for it in requests if it["verb"] not in ("get", "list", "watch"))
        return Counter(it.get("subresource") or it.get("resource") for it in written if it.get("resource") != "leases")

    def watched_bytes(self) -> int:
        return self.received

    def add_nodes(self, count: int) -> None:
        def add(index: int) -> None:
            node = objects.node(f"other-{index}", f"ibm://account///other/{index}", f"10.0.{index >> 8}.{index & 255}")
            self.api.call("POST", "/api/v1/nodes", node)

        for_each(add, range(count))

    def join(self) -> None:
        def link(machine: Json) -> None:
            name = machine["metadata"]["name"]
            node = objects.node(name, machine["spec"]["providerID"], str(objects.address(machine)))
            reference = {
                "kind": "Node",
                "name": name,
                "uid": self.api.call("POST", "/api/v1/nodes", node)["metadata"]["uid"],
            }
            self.api.call("PATCH", f"{MACHINES}/{name}/status", {"status": {"nodeRef": reference}})

        for_each(link, self.machines())


class Standalone(Host):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.manifests, self.state = site.folder / "fleet.yaml", site.folder / "state"
        self.sets: dict[str, int] = {}
        self.stored: dict[tuple[str, str], Json] = {}

    def start(self) -> None:
        # The loop is started by the first `scale`, as its user would start it: with the manifests written.
        if self.sets:
            # By default a scale-down first waits a minute, in case it is a mistake.
            vsictl, flags = self.site.binaries["vsictl"], [self.probe_flag, "--delete-delay=0"]
            self.process = self.site.start(
                "vsictl", [vsictl, "reconcile", "-f", self.manifests, "--state", self.state, *flags]
            )

    def scale(self, name: str, replicas: int) -> None:
        is_first = not self.sets
        self.sets[name] = replicas
        sets = [objects.machine_set(*entry, self.settings) for entry in self.sets.items()]
        draft = self.manifests.with_suffix(".tmp")
        draft.write_text("\n---\n".join(map(json.dumps, [self.cloud.infrastructure, *self.cloud.secrets, *sets])))
        draft.replace(self.manifests)
        if is_first:
            self.start()
            self.site.wait_for("the state", (self.state / "state.db").exists)

    def roll(self, name: str, *flags: str) -> None:
        """Returns once the rollout is done."""
        command = [self.site.binaries["vsictl"], "rollout", name, "--state", self.state, "--wait", *flags]
        command.append(f"--timeout={self.site.patience}s")
        ended = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False)
        if ended.returncode != 0:
            raise Failure(ended.stderr)

    def database(self) -> "closing[sqlite3.Connection]":
        return closing(sqlite3.connect((self.state / "state.db").as_uri() + "?mode=ro", uri=True))

    def machines(self) -> list[Json]:
        with self.database() as database:
            rows = database.execute("SELECT name, version, object FROM machines").fetchall()
        self.stored = {
            (name, version): self.stored.get((name, version)) or json.loads(text) for name, version, text in rows
        }
        return list(self.stored.values())

    def writes(self) -> Counter[str]:
        with self.database() as database:
            return Counter(state=int(database.execute("SELECT value FROM facts WHERE name = 'revision'").fetchone()[0]))

    def watched_bytes(self) -> int:
        return 0

    def add_nodes(self, count: int) -> None:
        """There is no cluster."""

    def join(self) -> None:
        """A guest that shows a sign of boot counts as joined."""


HOSTS: dict[str, Callable[[Site], Host]] = {"controller": Controller, "standalone": Standalone}
