//! What a host reports of a guest: its Nodes, its certificate requests, its boot check and its drain.

use std::net::IpAddr;

use crate::Time;
use crate::machine::{BootSign, Machine};

/// The guest that a pass asks about.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct GuestQuery<'a> {
    /// Its Machine. Once that has joined or is deleting, only Nodes matter and no probe is needed.
    pub machine: &'a Machine,
    /// The ids of the Machine's VSIs, the present one first.
    pub instance_ids: &'a [&'a str],
    /// The present VSI's address.
    pub address: Option<IpAddr>,
    /// A server may be deleted on the answer, so no cache will do.
    pub fresh: bool,
}

impl<'a> GuestQuery<'a> {
    /// A query with these fields.
    pub fn new(machine: &'a Machine, instance_ids: &'a [&'a str], address: Option<IpAddr>, fresh: bool) -> Self {
        Self { machine, instance_ids, address, fresh }
    }

    /// The name of the Node that `nodeRef` is to or, where the status was lost, that the record knows of.
    pub fn known_node(&self) -> Option<String> {
        let recorded = || self.machine.record().ok()?.boot.filter(|sign| sign.source == BootSign::NODE);
        self.machine.status.node_ref.as_ref().map(|link| link.name.clone()).or_else(|| Some(recorded()?.node))
    }
}

/// Everything that might concern a guest. Too much does no harm: the pass picks what counts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sightings {
    /// The Nodes that carry one of the ids or the address, whose name up to the first dot is the Machine's, and the
    /// [known one](GuestQuery::known_node).
    pub nodes: Vec<Node>,
    /// The node-bootstrapper's CSRs for a name that, up to the first dot and in any letter case, is the Machine's.
    pub requests: Vec<CertificateRequest>,
    /// The host may not read CSRs, which is normal with stock permissions.
    pub requests_forbidden: bool,
    /// The result of the boot check, where there is one and the VSI has an address.
    pub probe: Option<Probe>,
}

/// A Kubernetes Node.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// Its name.
    pub name: String,
    /// Its uid.
    pub uid: String,
    /// Its `spec.providerID`.
    pub provider_id: Option<String>,
    /// Its `status.volumesAttached` is not empty.
    pub has_volumes_attached: bool,
    /// Its `creationTimestamp`.
    pub created_at: Time,
}

/// A kubelet's request for its first certificate.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CertificateRequest {
    /// The Node name that it asks for.
    pub node: String,
    /// Its `creationTimestamp`.
    pub created_at: Time,
}

/// The result of a boot check.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Probe {
    /// The guest answered.
    Passed,
    /// It did not, in this way.
    Failed(String),
    /// It did not, and neither did Machines that have joined. A host need only try those for a fresh query.
    WitnessesFailedToo(String),
}

/// How far a drain has come.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Drain {
    /// No pod is left to evict, or the Node is gone.
    Done,
    /// This host cannot drain.
    Skipped,
    /// Evicted pods are still stopping. The text names them.
    Evicting(String),
    /// A disruption budget or another Node's drain is in the way. The text names it.
    Blocked(String),
}
