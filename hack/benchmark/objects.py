"""The Kubernetes objects of a fleet, as large as a real cluster's."""

import base64
import hashlib
import json
from datetime import datetime, timezone

from .system import Json

NAMESPACE = "openshift-machine-api"
MACHINE_API = "machine.openshift.io/v1beta1"
CLUSTER = "bench-7xk2p"
ZONE = "us-south-1"
# User data whose CA is no certificate blocks every create. This one is good for a century, and its key is gone.
CA = b"""-----BEGIN CERTIFICATE-----
MIIBNjCB6aADAgECAhRx/WxmLVboXJt2sA2izNFKORCGjjAFBgMrZXAwEDEOMAwG
A1UEAwwFYmVuY2gwIBcNMjYxMjI5MTcyOTU0WhgPMjEyNjEyMDUxNzI5NTRaMBAx
DjAMBgNVBAMMBWJlbmNoMCowBQYDK2VwAyEAJi0VXHCbUsSt7m9+h0IYmFvOdIhe
D6ExBsAg9wEt4n2jUzBRMB0GA1UdDgQWBBQtofgcyL8EbdADPM4Wv37RGreOTzAf
BgNVHSMEGDAWgBQtofgcyL8EbdADPM4Wv37RGreOTzAPBgNVHRMBAf8EBTADAQH/
MAUGAytlcANBAFX+m7oV/9VRV+n3lT+jx5qacQ8mSg/yHtVKRgqmsKXshNpXQK+S
jyAKlnSKwN6cncvZRXJ+DYHKE9Bmxnl9MwE=
-----END CERTIFICATE-----
"""


def machine_set(name: str, replicas: int, settings: dict[str, str]) -> Json:
    # On each Machine, as a flag would stop another provider's controller, and a set may not have been read yet.
    annotations = {f"ibmcloud-provider/{setting}": value for setting, value in settings.items()}
    labels = {
        "machine.openshift.io/cluster-api-cluster": CLUSTER,
        "machine.openshift.io/cluster-api-machine-role": "worker",
        "machine.openshift.io/cluster-api-machine-type": "worker",
        "machine.openshift.io/cluster-api-machineset": name,
    }
    groups = [f"{CLUSTER}-sg-{group}" for group in ("cluster-wide", "openshift-net")]
    provider_spec = {
        "apiVersion": "ibmcloudproviderconfig.openshift.io/v1beta1",
        "kind": "IBMCloudMachineProviderSpec",
        "metadata": {},
        "region": "us-south",
        "zone": ZONE,
        "resourceGroup": CLUSTER,
        "vpc": f"{CLUSTER}-vpc",
        "image": f"{CLUSTER}-rhcos",
        "profile": "bx2-4x16",
        "bootVolume": {"encryptionKey": ""},
        "primaryNetworkInterface": {"subnet": f"{CLUSTER}-subnet-compute-{ZONE}", "securityGroups": groups},
        "credentialsSecret": {"name": "ibmcloud-credentials"},
        "userDataSecret": {"name": "worker-user-data"},
    }
    spec = {"lifecycleHooks": {}, "metadata": {}, "providerSpec": {"value": provider_spec}}
    return {
        "apiVersion": MACHINE_API,
        "kind": "MachineSet",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec},
        },
    }


def machine(owner: Json, name: str) -> Json:
    """What the MachineSet controller makes of a stored set."""
    template = owner["spec"]["template"]
    reference = {"apiVersion": MACHINE_API, "kind": "MachineSet", "controller": True, "blockOwnerDeletion": True}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    metadata = {**template["metadata"], "name": name, "ownerReferences": [reference]}
    return {"apiVersion": MACHINE_API, "kind": "Machine", "metadata": metadata, "spec": template["spec"]}


def secrets(api_key: str) -> list[Json]:
    # Ignition skips text before a certificate. It brings the bundle to the size of a real one.
    bundle = base64.b64encode(CA.rjust(1200, b"\n")).decode()
    ignition = {
        "version": "3.2.0",
        "config": {"merge": [{"source": "https://api-int.bench.test:22623/config/worker"}]},
        "security": {"tls": {"certificateAuthorities": [{"source": "data:text/plain;base64," + bundle}]}},
    }
    contents = {
        "ibmcloud-credentials": {"ibmcloud_api_key": api_key},
        "worker-user-data": {"userData": json.dumps({"ignition": ignition})},
    }
    return [
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": NAMESPACE}, "stringData": data}
        for name, data in contents.items()
    ]


def infrastructure(endpoints: dict[str, str]) -> Json:
    overrides = [{"name": name, "url": url} for name, url in endpoints.items()]
    return {
        "apiVersion": "config.openshift.io/v1",
        "kind": "Infrastructure",
        "metadata": {"name": "cluster"},
        "spec": {},
        "status": {"platformStatus": {"type": "IBMCloud", "ibmcloud": {"serviceEndpoints": overrides}}},
    }


def node(name: str, provider_id: str, address: str) -> Json:
    """A worker's Node with the kubelet's limit of 50 images: 18 KB as it is stored."""

    def digest(seed: object) -> str:
        return hashlib.sha256(f"{name}{seed}".encode()).hexdigest()

    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    conditions = [
        {"type": kind, "status": status, "reason": f"Kubelet{kind}", "message": f"kubelet has checked for {kind}"}
        | {"lastHeartbeatTime": now, "lastTransitionTime": now}
        for kind, status in states.items()
    ]
    repository = "registry.bench.test/openshift-release-dev/ocp-v4.0-art-dev"
    images = [
        {"names": [f"{repository}@sha256:{digest(index)}", f"{repository}:{digest(index)[:12]}"], "sizeBytes": 1 << 29}
        for index in range(50)
    ]
    room = {"cpu": "4", "memory": "16374624Ki", "ephemeral-storage": "104266732Ki", "pods": "250"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {f"node.bench.test/label-{index}": ZONE for index in range(20)},
            "annotations": {f"node.bench.test/annotation-{index}": digest(index) * 2 for index in range(25)},
        },
        "spec": {"providerID": provider_id},
        "status": {
            "addresses": [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}],
            "capacity": room,
            "allocatable": room,
            "conditions": conditions,
            "images": images,
            "nodeInfo": {key: digest(key)[:32] for key in ("machineID", "systemUUID", "bootID", "kernelVersion")},
        },
    }


def address(machine: Json) -> str | None:
    """The Machine's address, once it is a real one."""
    addresses = machine.get("status", {}).get("addresses") or []
    return next((it["address"] for it in addresses if it["type"] == "InternalIP" and it["address"] != "0.0.0.0"), None)


def phase(machine: Json) -> str:
    return str(machine.get("status", {}).get("phase"))


def is_provisioned(machine: Json) -> bool:
    return phase(machine) in ("Provisioned", "Running") and address(machine) is not None


def node_joined(machine: Json) -> Json:
    conditions = machine.get("status", {}).get("conditions") or []
    return next((it for it in conditions if it["type"] == "NodeJoined"), {})


def verdict(machine: Json) -> str | None:
    return node_joined(machine).get("reason")


def has_booted(machine: Json) -> bool:
    return verdict(machine) in ("IgnitedButNotJoined", "Joined")


def was_probed(machine: Json, port: int) -> bool:
    return f"port {port} " in node_joined(machine).get("message", "")


def cause(machine: Json) -> str:
    return str(machine.get("status", {}).get("providerStatus", {}).get("diagnosis", {}).get("cause", "none"))


def is_replaced(machine: Json) -> bool:
    conditions = machine.get("status", {}).get("providerStatus", {}).get("conditions") or []
    return any(it.get("reason") == "MachineReplacementCompleted" for it in conditions)
