//! What a host can see of a guest: its Nodes, its certificate requests and its boot check.

use crate::Time;

/// Everything that might concern a guest. Too much does no harm: the pass picks what counts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GuestEvidence {
    /// The Nodes that carry one of the ids or the address, whose name up to the first dot is the Machine's, and the
    /// [known one](crate::lifecycle::GuestQuery::known_node).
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
    /// Its condition `Ready` is false or unknown. No decision goes by this.
    pub is_not_ready: bool,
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
    /// It did not, in this way, though the check reached it.
    Failed(String),
    /// Nothing came back, so the way to it may be blocked.
    Silent(String),
    /// It did not, and neither did Machines that have joined. A host need only try those for a fresh query.
    PeersFailedToo(String),
}
