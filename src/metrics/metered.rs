//! Counts what a pass does, by standing between it and its host.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::lifecycle::{Drain, Event, Evidence, GuestEvidence, GuestQuery, Host, HostError, Node};
use ibmcloud_provider::machine::Machine;
use secrecy::SecretString;

use super::Metrics;

/// The host of one pass.
pub(super) struct Metered<'a> {
    pub host: &'a dyn Host,
    pub metrics: &'a Metrics,
    pub boot_deadline: Option<Duration>,
}

impl Metered<'_> {
    fn stored(&self, before: &Machine, after: &Machine) {
        self.metrics.count_change(before, after);
        self.metrics.show(after, self.boot_deadline);
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods, reason = "a default would hide the host's own method")]
impl Host for Metered<'_> {
    async fn write_spec(&self, before: &Machine, after: &Machine) -> Result<Machine, HostError> {
        self.host.write_spec(before, after).await.inspect(|stored| self.stored(before, stored))
    }

    async fn write_status(&self, before: &Machine, after: &Machine) -> Result<Machine, HostError> {
        self.host.write_status(before, after).await.inspect(|stored| self.stored(before, stored))
    }

    fn record_event(&self, machine: &Machine, event: Event) {
        self.metrics.count_event(machine, &event.reason);
        self.host.record_event(machine, event);
    }

    async fn machines(&self) -> Result<Vec<Arc<Machine>>, HostError> {
        self.host.machines().await
    }

    async fn set_annotations(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, String>, HostError> {
        self.host.set_annotations(namespace, name).await
    }

    async fn secret(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError> {
        self.host.secret(namespace, name, key).await
    }

    async fn api_key(&self, namespace: &str, name: Option<&str>) -> Result<SecretString, HostError> {
        self.host.api_key(namespace, name).await
    }

    async fn endpoints(&self) -> Result<Endpoints, HostError> {
        self.host.endpoints().await
    }

    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        self.host.guest_evidence(query).await
    }

    async fn drain(&self, node: &str) -> Result<Drain, HostError> {
        self.host.drain(node).await
    }

    async fn delete_node(&self, node: &Node) -> Result<(), HostError> {
        self.host.delete_node(node).await
    }

    async fn keep_evidence(&self, evidence: &Evidence) -> Result<(), HostError> {
        self.host.keep_evidence(evidence).await
    }
}
