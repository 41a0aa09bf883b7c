//! The seam between the pass and the place where Machines live.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use secrecy::SecretString;

use super::{Event, Evidence};
use crate::Time;
use crate::cloud::Endpoints;
use crate::machine::Machine;
use crate::machine::names::secret_key;

/// Why a host could not do what it was asked.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HostError {
    /// The Machine has changed or gone since it was read.
    #[error("the Machine has changed since it was read")]
    Conflict,
    /// An input is not there, and a person has to supply it.
    #[error("{0}")]
    Missing(String),
    /// The host cannot answer now. A write may or may not have taken effect.
    #[error("{0}")]
    Unavailable(String),
}

impl HostError {
    /// The error for a Secret that does not exist.
    pub fn no_secret(namespace: &str, name: &str) -> Self {
        Self::Missing(format!("Secret {namespace}/{name} does not exist"))
    }

    /// The error for a Secret that lacks a key.
    pub fn no_secret_key(namespace: &str, name: &str, key: &str) -> Self {
        Self::Missing(format!("Secret {namespace}/{name} has no key {key}"))
    }
}

/// Stores Machines, and reports what it can see. It holds no policy, and bounds each call in time.
#[async_trait]
pub trait Host: Send + Sync {
    /// Stores the labels, annotations, finalizers and providerID of `after`, if the stored Machine is still `before`.
    ///
    /// Returns the Machine as it is then stored. A deleting Machine without finalizers is removed.
    async fn write_spec(&self, before: &Machine, after: &Machine) -> Result<Machine, HostError>;

    /// Stores the status of `after`, if the stored Machine is still `before`. Returns the Machine as it is then stored.
    async fn write_status(&self, before: &Machine, after: &Machine) -> Result<Machine, HostError>;

    /// Every Machine. A cache will do, once it has been filled.
    async fn machines(&self) -> Result<Vec<Arc<Machine>>, HostError>;

    /// The annotations of a MachineSet. None, if it does not exist.
    async fn set_annotations(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, String>, HostError>;

    /// One value of a Secret, as it was at most 10 seconds ago.
    async fn secret(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError>;

    /// The API key for a providerSpec whose `credentialsSecret` is `name`.
    async fn api_key(&self, namespace: &str, name: Option<&str>) -> Result<SecretString, HostError> {
        let name = name.ok_or_else(|| HostError::Missing("providerSpec.credentialsSecret.name is not set".into()))?;
        self.secret(namespace, name, secret_key::API_KEY).await
    }

    /// The endpoint overrides. A host that cannot tell must fail, not fall back to IBM's public endpoints.
    async fn endpoints(&self) -> Result<Endpoints, HostError>;

    /// What can be seen of a guest. An error means that a source which should answer does not.
    async fn sightings(&self, query: &GuestQuery<'_>) -> Result<Sightings, HostError>;

    /// Makes one attempt at draining a Node, without waiting for pods to go.
    async fn drain(&self, _node: &str) -> Result<Drain, HostError> {
        Ok(Drain::Skipped)
    }

    /// Deletes a Node, unless it has been replaced by another of its name. One that is gone is no error.
    async fn delete_node(&self, _node: &Node) -> Result<(), HostError> {
        Ok(())
    }

    /// Keeps evidence beyond the life of its VSI and its Machine, in place of any earlier evidence of that VSI.
    async fn keep_evidence(&self, evidence: &Evidence) -> Result<(), HostError>;

    /// Records an event, without blocking and without failing.
    fn record_event(&self, machine: &Machine, event: Event);
}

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
}

/// Everything that might concern a guest. Too much does no harm: the pass picks what counts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sightings {
    /// The Nodes that carry one of the ids or the address, are named by `nodeRef`, or whose name up to the first dot is the Machine's.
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
