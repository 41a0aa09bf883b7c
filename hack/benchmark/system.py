"""Child processes, JSON over HTTP, and waiting."""

import http.client
import json
import os
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

REPOSITORY = Path(__file__).resolve().parents[2]

Json = dict[str, Any]


class Failure(Exception):
    """A case cannot be measured."""


class Process:
    """A child, which ends with the benchmark however that ends."""

    def __init__(self, command: Sequence[str | Path], log: Path, environment: Mapping[str, str]) -> None:
        self.log = log
        with log.open("ab") as output:
            self.child = subprocess.Popen(
                ["setpriv", "--pdeathsig", "TERM", "--", *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **environment},
                start_new_session=True,
            )

    def last_words(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-5:])

    def check(self) -> None:
        if self.child.poll() is not None:
            raise Failure(f"{self.log.stem} exited with status {self.child.returncode}:\n{self.last_words()}")

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mebibytes(self) -> float:
        self.check()
        return int(Path(f"/proc/{self.child.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024

    def stop(self) -> None:
        self.child.terminate()
        try:
            self.child.wait(10)
        except subprocess.TimeoutExpired:
            self.child.kill()
            self.child.wait()


class Site(ExitStack):
    """The folder and the processes of one case."""

    def __init__(self, folder: Path, binaries: Mapping[str, Path], patience: float) -> None:
        super().__init__()
        folder.mkdir(parents=True)
        self.folder, self.binaries, self.patience = folder, binaries, patience
        self.processes: list[Process] = []

    def start(self, name: str, command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> Process:
        process = Process(command, self.folder / f"{name}.log", environment or {})
        self.callback(process.stop)
        self.processes.append(process)
        return process

    def stop(self, process: Process) -> None:
        self.processes.remove(process)
        process.stop()

    def wait_for(self, what: str, condition: Callable[[], object]) -> None:
        limit = time.monotonic() + self.patience
        while not condition():
            for process in self.processes:
                process.check()
            if time.monotonic() > limit:
                raise Failure(f"waited {self.patience:.0f} s in vain for {what}")
            time.sleep(0.1)


class Server:
    """A JSON API on loopback, with one connection for each thread that calls it."""

    def __init__(self, url: str, token: str = "", certificate: Path | None = None) -> None:
        self.url = urlsplit(url)
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.tls = ssl.create_default_context(cafile=certificate) if certificate else None
        self.kept = threading.local()

    def connect(self, timeout: float | None) -> http.client.HTTPConnection:
        if self.tls:
            return http.client.HTTPSConnection(self.url.netloc, timeout=timeout, context=self.tls)
        return http.client.HTTPConnection(self.url.netloc, timeout=timeout)

    def call(self, method: str, path: str, body: object = None) -> Any:
        # A server closes a connection that has long been idle.
        if time.monotonic() > getattr(self.kept, "until", 0):
            self.kept.connection = self.connect(timeout=120)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        payload = None if body is None else json.dumps(body).encode()
        self.kept.connection.request(method, self.url.path + path, payload, {**self.headers, "Content-Type": kind})
        reply = self.kept.connection.getresponse()
        text = reply.read()
        self.kept.until = time.monotonic() + 5
        if reply.status >= 300:
            raise Failure(f"{method} {path} got {reply.status}: {text[:300].decode(errors='replace')}")
        return json.loads(text or "null")

    def stream(self, path: str) -> http.client.HTTPResponse:
        connection = self.connect(timeout=None)
        connection.request("GET", self.url.path + path, headers=self.headers)
        return connection.getresponse()
