"""The mock cloud, with 100 ms for each call and VSIs that run 5 s after their create."""

import json
from datetime import datetime

from . import objects
from .system import Json, Server, Site


def seconds(timestamp: str) -> float:
    whole, _, fraction = timestamp.rstrip("Z").partition(".")
    return datetime.fromisoformat(whole + "+00:00").timestamp() + float("0." + fraction)


class Cloud(Server):
    def __init__(self, site: Site) -> None:
        stock = site.folder / "stock.json"
        stock.write_text(json.dumps(objects.machine_set("stock", 1, {})))
        log = site.start("mock", [site.binaries["vsictl"], "mock-cloud", "-f", stock]).log
        site.wait_for("the mock", lambda: log.read_text().endswith("}\n"))
        info = json.loads(log.read_text().splitlines()[-1])
        super().__init__(info["control"] + "/")
        self.ssh_port = int(info["sshPort"])
        self.secrets = objects.secrets(info["apiKey"])
        self.infrastructure = objects.infrastructure(info["endpoints"])
        # A provider that ignores an override must end up at the mock, and never at IBM.
        proxy = {"HTTPS_PROXY": f"http://{self.url.netloc}", "NO_PROXY": "127.0.0.1"}
        self.environment = proxy | {name.lower(): value for name, value in proxy.items()}
        self.call("POST", "settings", {"latency": 0.1, "pending": 2, "starting": 3})

    def deny_consoles(self) -> None:
        """As for the stock API key, which lacks the Console Administrator role."""
        self.call("POST", "settings", {"console": "forbidden"})

    def open_consoles(self) -> int:
        return sum(vsi["console"]["open"] for vsi in self.call("GET", "instances"))

    def check_guests(self) -> None:
        """Fails if a guest could not listen on its port, which makes it look stuck."""
        self.call("GET", "guest-port")

    def counts(self) -> Json:
        return dict(self.call("GET", "counts"))

    def calls(self) -> int:
        return int(self.counts()["total"])

    def vsis(self, prefix: str = "") -> list[Json]:
        """Every VSI there ever was whose name begins so, the oldest first."""
        return [vsi for vsi in self.call("GET", "history") if vsi["name"].startswith(prefix)]

    def stagger_boots(self, count: int) -> None:
        """The next guests take from 5 to 20 s to boot, so that they do not join in step."""
        for index in range(count):
            self.call("POST", "guest-rules", {"guest": {"ignitesAfter": 5 + index * 7 % 16}, "times": 1})

    def make_stuck(self, prefix: str, overdue_after: float) -> None:
        """The first VSI of each name is born near the default deadline of 15 minutes. Its successor is stuck too."""
        rule = {"guest": "stuck", "name": prefix + "*"}
        self.call("POST", "guest-rules", rule | {"age": 900 - overdue_after, "timesPerName": 1})
        self.call("POST", "guest-rules", rule)
