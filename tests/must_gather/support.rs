//! A small cluster's gather to vary, and ways to run `vsictl` on it.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write as _;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::write::GzEncoder;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

pub use crate::run::Run;

pub const RUN: &str = "must-gather.local.5421";
pub const ROOT: &str = "must-gather.local.5421/quay-io-openshift-release-dev-ocp-v4-0-art-dev-sha256-0f1e2d3c4b5a";
pub const MACHINES: &str = "namespaces/openshift-machine-api/machine.openshift.io/machines";
pub const EVENTS: &str = "namespaces/openshift-machine-api/core/events.yaml";
pub const LOGS: &str =
    "namespaces/openshift-machine-api/pods/machine-api-controllers-7d9/machine-controller/machine-controller/logs";
pub const NODES: &str = "cluster-scoped-resources/core/nodes";
pub const CSRS: &str = "cluster-scoped-resources/certificates.k8s.io/certificatesigningrequests";
/// From 10:00 to 10:08 UTC.
pub const STAMPS: &str =
    "2024-08-17 12:00:00.123456789 +0200 CEST m=+0.05\n2024-08-17 12:08:00.5 +0200 CEST m=+480.4\n";

/// A time of the day of gathering, such as `09:30`.
pub fn at(time: &str) -> String {
    format!("2024-08-17T{time}:00Z")
}

fn provider_id(name: &str) -> String {
    format!("ibm://account///demo/0717_{name}")
}

/// A worker of the Go provider whose VSI runs and has no Node.
pub fn machine(name: &str, created: &str) -> Value {
    let created = at(created);
    let spec = json!({
        "apiVersion": "ibmcloudproviderconfig.openshift.io/v1beta1", "kind": "IBMCloudMachineProviderSpec",
        "region": "us-south", "zone": "us-south-1", "vpc": "demo-vpc", "resourceGroup": "demo",
        "image": "demo-rhcos", "profile": "bx2-4x16",
        "primaryNetworkInterface": {"subnet": "demo-subnet", "securityGroups": ["demo-sg"]},
        "credentialsSecret": {"name": "ibmcloud-credentials"}, "userDataSecret": {"name": "worker-user-data"},
    });
    let condition = json!({
        "type": "MachineCreated", "status": "True", "reason": "MachineCreationSucceeded",
        "lastProbeTime": created, "lastTransitionTime": created,
    });
    json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "Machine",
        "metadata": {
            "name": name, "namespace": "openshift-machine-api", "uid": format!("uid-{name}"), "resourceVersion": "100",
            "creationTimestamp": created, "finalizers": ["machine.machine.openshift.io"],
            "labels": {
                "machine.openshift.io/cluster-api-cluster": "demo",
                "machine.openshift.io/cluster-api-machine-role": "worker",
            },
            "managedFields": [{"manager": "machine-controller-manager", "fieldsV1": {"f:spec": {".": {}}}}],
        },
        "spec": {"providerID": provider_id(name), "providerSpec": {"value": spec}},
        "status": {
            "phase": "Provisioned",
            "providerStatus": {"instanceId": format!("0717_{name}"), "instanceState": "running", "conditions": [condition]},
        },
    })
}

pub fn with_address(mut object: Value, address: &str) -> Value {
    object["status"]["addresses"] = json!([{"type": "InternalIP", "address": address}]);
    object
}

pub fn joined(name: &str) -> Value {
    let mut machine = machine(name, "06:00");
    machine["status"]["phase"] = json!("Running");
    machine["status"]["nodeRef"] = json!({"kind": "Node", "name": name, "uid": format!("node-{name}")});
    machine
}

pub fn node(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "uid": format!("node-{name}"), "creationTimestamp": at("06:05")},
        "spec": {"providerID": provider_id(name)},
        "status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": at("10:02")}]},
    })
}

pub fn csr(node: &str, created: &str) -> Value {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
    let pem = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    json!({
        "apiVersion": "certificates.k8s.io/v1",
        "kind": "CertificateSigningRequest",
        "metadata": {"name": format!("csr-{node}"), "creationTimestamp": at(created)},
        "spec": {
            "request": BASE64_STANDARD.encode(pem),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "username": "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper",
        },
    })
}

pub fn event(kind: &str, name: &str, time: &str, reason: &str, message: &str) -> Value {
    json!({
        "metadata": {"name": format!("{name}.{reason}")},
        "involvedObject": {"kind": kind, "name": name},
        "type": "Warning", "reason": reason, "message": message, "lastTimestamp": at(time),
    })
}

pub fn yaml(object: &Value) -> String {
    format!("---\n{}", serde_saphyr::to_string(object).unwrap())
}

/// These documents as the items of a list, laid out as oc does.
pub fn list(documents: impl IntoIterator<Item = String>) -> String {
    let item = |text: String| format!("- {}\n", text.trim_start_matches("---\n").trim_end().replace('\n', "\n  "));
    let items: String = documents.into_iter().map(item).collect();
    format!("---\napiVersion: v1\nitems:\n{items}kind: List\nmetadata:\n  resourceVersion: \"7\"\n")
}

/// Files by their paths.
#[derive(Clone, Default)]
pub struct Files(pub BTreeMap<String, Vec<u8>>);

/// What [`Run::verdicts`] gives for [`Files::root`].
pub const VERDICTS: [&str; 3] = ["fresh Booting -", "healthy Joined OK", "waiting AwaitingCertificateApproval -"];

impl Files {
    /// What one image gathers.
    pub fn root() -> Self {
        Self::default()
            .with("timestamp", STAMPS)
            .object(MACHINES, &joined("healthy"))
            .object(NODES, &node("healthy"))
            .object(MACHINES, &machine("fresh", "09:58"))
            .object(MACHINES, &machine("waiting", "09:50"))
            .object(CSRS, &csr("waiting", "09:55"))
    }

    pub fn with(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.0.insert(path.into(), content.into());
        self
    }

    pub fn object(self, folder: &str, object: &Value) -> Self {
        self.with(&format!("{folder}/{}.yaml", object["metadata"]["name"].as_str().unwrap()), yaml(object))
    }

    pub fn without(mut self, prefix: &str) -> Self {
        self.0.retain(|path, _| !path.starts_with(prefix));
        self
    }

    pub fn under(self, folder: &str) -> Self {
        Self(self.0.into_iter().map(|(path, content)| (format!("{folder}/{path}"), content)).collect())
    }

    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn map_text(self, change: impl Fn(&str) -> Vec<u8>) -> Self {
        Self(self.0.into_iter().map(|(path, content)| (path, change(str::from_utf8(&content).unwrap()))).collect())
    }

    /// As the root of a must-gather.
    pub fn gathered(self) -> Self {
        self.under(ROOT).with(&format!("{RUN}/timestamp"), STAMPS)
    }

    pub fn write(&self) -> TempDir {
        let folder = TempDir::new().unwrap();
        for (path, content) in &self.0 {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        folder
    }

    /// In the order of their paths.
    pub fn tar(&self) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, content) in &self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, path, content.as_slice()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    /// Runs `vsictl` on these files as a directory.
    pub fn run(&self, arguments: &str) -> Run {
        Run::on(self.write().path(), arguments)
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

impl Run {
    pub fn command(path: &Path, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vsictl"));
        command.args(arguments.split(' ')).arg("--must-gather").arg(path).env_clear();
        command
    }

    pub fn on(path: &Path, arguments: &str) -> Self {
        Self::of(&mut Self::command(path, arguments))
    }

    pub fn on_archive(bytes: &[u8], arguments: &str) -> Self {
        Self::on(&Files::default().with("case.tar.gz", bytes).write().path().join("case.tar.gz"), arguments)
    }

    /// The columns NAME, BOOT and HEALTH of `status`.
    #[track_caller]
    pub fn verdicts(&self) -> Vec<String> {
        let rows = self.exits(0).stdout.lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>());
        rows.map(|row| [row[0], row[2], row[3]].join(" ")).collect()
    }

    /// It shows the Machines of [`Files::root`], and has skipped nothing.
    #[track_caller]
    pub fn is_as_gathered(&self) -> &Self {
        assert_eq!(self.verdicts(), VERDICTS, "{}", self.stderr);
        self.never_says("warning")
    }
}
