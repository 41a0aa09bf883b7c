//! What is kept of Nodes and CSRs, and which of them concern a guest.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::{CertificateRequest, GuestEvidence, GuestQuery, Node};
use ibmcloud_provider::machine::{Address, MachineKey, ProviderId};
use serde::Deserialize;
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::{FromDer as _, X509CertificationRequest};

use super::api::Collection;
use super::cache::{Cache, Cached, Identity};

const BOOTSTRAPPER: &str = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";

pub(super) fn all_nodes() -> Collection {
    Collection::new("v1", "nodes", None)
}

pub(super) fn client_requests() -> Collection {
    Collection::new("certificates.k8s.io/v1", "certificatesigningrequests", None)
        .with_fields("spec.signerName=kubernetes.io/kube-apiserver-client-kubelet")
}

/// A name up to its first dot, in lower case.
pub(crate) fn short_name(name: &str) -> String {
    name.split('.').next().unwrap_or_default().to_lowercase()
}

/// The fields of a Node that anything here reads. The parser skips the rest, which is most of it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NodeObject {
    pub metadata: ObjectMetadata,
    pub spec: NodeSpec,
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ObjectMetadata {
    pub name: String,
    pub uid: String,
    pub labels: BTreeMap<String, serde::de::IgnoredAny>,
    creation_timestamp: Time,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NodeSpec {
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    pub unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    addresses: Vec<Address>,
    conditions: Vec<NodeCondition>,
    #[serde(rename = "volumesAttached")]
    volumes_attached: Vec<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeCondition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}

impl NodeObject {
    /// Its kubelet has stopped reporting. One that reports `Ready=False` can still stop its pods.
    pub(super) fn is_unreachable(&self) -> bool {
        self.status.conditions.iter().any(|condition| condition.kind == "Ready" && condition.status == "Unknown")
    }
}

/// A Node without what a heartbeat changes.
#[derive(PartialEq)]
pub(crate) struct KnownNode {
    node: Node,
    addresses: Vec<String>,
}

impl KnownNode {
    pub(super) fn differs_only_in_readiness(&self, other: &Self) -> bool {
        let mut node = self.node.clone();
        node.is_not_ready = other.node.is_not_ready;
        (&node, &self.addresses) == (&other.node, &other.addresses)
    }
}

impl Cached for KnownNode {
    fn read(json: &str) -> serde_json::Result<Option<Self>> {
        let NodeObject { metadata, spec, status } = serde_json::from_str(json)?;
        let mut node = Node::default();
        (node.name, node.uid, node.created_at) = (metadata.name, metadata.uid, metadata.creation_timestamp);
        (node.provider_id, node.has_volumes_attached) = (spec.provider_id, !status.volumes_attached.is_empty());
        node.is_not_ready = status.conditions.iter().any(|it| it.kind == "Ready" && it.status != "True");
        let internal = status.addresses.into_iter().filter(|entry| entry.kind == "InternalIP");
        Ok(Some(Self { node, addresses: internal.map(|entry| entry.address).collect() }))
    }

    fn aliases(&self) -> Vec<String> {
        let id = self.node.provider_id.as_deref().filter(|id| !id.is_empty());
        // Another platform's is taken whole.
        let instance = ProviderId::instance_in(id).map(String::from).or(id.map(str::to_lowercase));
        [short_name(&self.node.name)].into_iter().chain(instance).chain(self.addresses.iter().cloned()).collect()
    }
}

#[derive(Deserialize)]
struct RequestObject {
    metadata: ObjectMetadata,
    spec: RequestSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RequestSpec {
    username: String,
    request: String,
}

impl Cached for CertificateRequest {
    fn read(json: &str) -> serde_json::Result<Option<Self>> {
        let RequestObject { metadata, spec } = serde_json::from_str(json)?;
        // A kubelet that renews its certificate asks in its own name, and that says nothing of a new VSI.
        let node = (spec.username == BOOTSTRAPPER).then(|| requested_node(&spec.request)).flatten();
        Ok(node.map(|node| {
            let mut request = Self::default();
            (request.node, request.created_at) = (node, metadata.creation_timestamp);
            request
        }))
    }

    fn aliases(&self) -> Vec<String> {
        vec![short_name(&self.node)]
    }
}

fn requested_node(encoded: &str) -> Option<String> {
    let (_, pem) = parse_x509_pem(&BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (_, request) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    let name = request.certification_request_info.subject.iter_common_name().next()?.as_str().ok()?;
    name.strip_prefix("system:node:").map(String::from)
}

/// What the caches hold about one guest, in a stable order. `requests` is `None` where CSRs are forbidden.
pub(super) fn guest_evidence(
    query: &GuestQuery<'_>,
    nodes: &Cache<KnownNode>,
    requests: Option<&Cache<CertificateRequest>>,
) -> GuestEvidence {
    let name = short_name(query.machine.name());
    let address = query.address.map(|address| address.to_string());
    let aliases = query.instance_ids.iter().copied().chain([name.as_str()]).chain(address.as_deref());
    let linked = query.known_node().and_then(|name| nodes.get(&MachineKey { namespace: String::new(), name }));

    let mut seen = GuestEvidence::default();
    seen.nodes = aliases.flat_map(|alias| nodes.find(alias)).chain(linked).map(|known| known.node.clone()).collect();
    seen.nodes.sort_by(|a, b| a.name.cmp(&b.name));
    seen.nodes.dedup();
    seen.requests = requests.into_iter().flat_map(|cache| cache.find(&name)).map(|found| (**found).clone()).collect();
    seen.requests.sort_by(|a, b| (a.created_at, &a.node).cmp(&(b.created_at, &b.node)));
    seen.requests_forbidden = requests.is_none();
    seen
}

/// Nodes and bootstrap CSRs that were saved from a cluster.
#[derive(Default)]
pub(crate) struct SavedGuests {
    nodes: Cache<KnownNode>,
    /// `None` if no CSR was saved.
    requests: Option<Cache<CertificateRequest>>,
}

impl SavedGuests {
    pub(crate) fn add_node(&mut self, name: String, node: KnownNode) {
        self.nodes.observe(&Identity { name, ..Identity::default() }, node);
    }

    /// `None` is a CSR of another kind, which still shows that CSRs were saved.
    pub(crate) fn add_request(&mut self, name: String, request: Option<CertificateRequest>) {
        let requests = self.requests.get_or_insert_default();
        if let Some(request) = request {
            requests.observe(&Identity { name, ..Identity::default() }, request);
        }
    }

    pub(crate) fn has_nodes(&self) -> bool {
        self.nodes.all().next().is_some()
    }

    pub(crate) fn has_node(&self, name: &str) -> bool {
        self.nodes.get(&MachineKey { namespace: String::new(), name: name.into() }).is_some()
    }

    pub(crate) fn has_requests(&self) -> bool {
        self.requests.is_some()
    }

    pub(crate) fn evidence(&self, query: &GuestQuery<'_>) -> GuestEvidence {
        guest_evidence(query, &self.nodes, self.requests.as_ref())
    }
}
