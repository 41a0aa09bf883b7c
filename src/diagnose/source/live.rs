//! A cluster's objects, from its API server.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use ibmcloud_provider::Clock;
use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::lifecycle::{Evidence, GuestEvidence, GuestQuery, Host, HostError, Priority, WorkQueue};
use ibmcloud_provider::machine::names::API_VERSION;
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use secrecy::SecretString;
use serde_json::Value;

use super::cluster::ClusterReads;
use crate::cluster::{Cluster, ClusterHost, Collection, Observer, Parsed, RecordedEvent};
use crate::controller::LEASE;
use crate::controller::autoscaler::Autoscaler;
use crate::controller::health_check::HealthCheck;
use crate::diagnose::host::{Objects, ReadOnlyHost};
use crate::manifests::{API_KEY_VARIABLE, ApiKey, read_environment_key};

#[async_trait(?Send)]
impl ClusterReads for Cluster {
    async fn machines(&self, namespace: Option<&str>) -> Result<Vec<Parsed<Machine>>, HostError> {
        Cluster::machines(self, namespace).await
    }

    async fn machine(&self, key: &MachineKey) -> Result<Option<Parsed<Machine>>, HostError> {
        self.parsed_machine(key).await
    }

    async fn machine_sets(&self, namespace: &str) -> Result<Vec<Parsed<MachineSet>>, HostError> {
        Cluster::machine_sets(self, Some(namespace)).await
    }

    async fn events(&self, namespace: &str, name: Option<&str>) -> Result<Vec<RecordedEvent>, HostError> {
        self.machine_events(namespace, name).await
    }

    async fn evidence(&self, namespace: &str) -> Result<Vec<Evidence>, HostError> {
        Cluster::evidence(self, Some(namespace)).await
    }

    async fn lease(&self, namespace: &str) -> Option<Value> {
        self.get(&Collection::new("coordination.k8s.io/v1", "leases", Some(namespace)), LEASE).await.ok()?
    }

    async fn health_checks(&self, namespace: &str) -> Result<Vec<HealthCheck>, HostError> {
        let listed = self.list(&Collection::new(API_VERSION, "machinehealthchecks", Some(namespace))).await;
        listed.map_err(|error| error.cannot("list machinehealthchecks"))
    }

    async fn autoscaler(&self) -> Autoscaler {
        Autoscaler::read(self).await.unwrap_or(Autoscaler::Unreadable)
    }

    async fn roles(&self) -> Result<(Vec<ClusterRoleBinding>, Vec<ClusterRole>), HostError> {
        let all = |plural| Collection::new("rbac.authorization.k8s.io/v1", plural, None);
        Ok((
            self.list(&all("clusterrolebindings")).await.map_err(|error| error.cannot("list ClusterRoleBindings"))?,
            self.list(&all("clusterroles")).await.map_err(|error| error.cannot("list ClusterRoles"))?,
        ))
    }

    fn host(&self, namespace: &str, clock: Arc<dyn Clock>, queue: Arc<WorkQueue>) -> ReadOnlyHost {
        let observer = Arc::new(WakeOnRemoval(queue.clone()));
        ReadOnlyHost::new(ClusterHost::start(self, Some(namespace), clock, queue, observer))
    }

    fn is_live(&self) -> bool {
        true
    }
}

#[async_trait]
impl Objects for ClusterHost {
    async fn check(&self) -> anyhow::Result<()> {
        Ok(ClusterHost::check(self).await?)
    }

    fn machine(&self, key: &MachineKey) -> Option<Parsed<Machine>> {
        ClusterHost::machine(self, key)
    }

    async fn machines(&self) -> Result<Vec<Arc<Machine>>, HostError> {
        Host::machines(self).await
    }

    async fn set_annotations(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, String>, HostError> {
        Host::set_annotations(self, namespace, name).await
    }

    async fn secret(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError> {
        Host::secret(self, namespace, name, key).await
    }

    async fn api_key(
        &self,
        namespace: &str,
        name: Option<&str>,
        fallback: Option<&SecretString>,
    ) -> Result<ApiKey, HostError> {
        // A Secret that does not exist stops the provider too, which another key must not hide.
        let (value, notice) = match (Host::api_key(self, namespace, name).await, fallback) {
            (Err(HostError::Unavailable(cause)), Some(key)) => {
                (read_environment_key(key)?, Some(format!("using {API_KEY_VARIABLE}; {cause}")))
            }
            (Err(HostError::Unavailable(cause)), None) => {
                return Err(HostError::Unavailable(format!("{API_KEY_VARIABLE} is not set, and this user {cause}")));
            }
            (read, _) => (read?, None),
        };
        Ok(ApiKey { value, notice })
    }

    async fn endpoints(&self) -> Result<Endpoints, HostError> {
        Host::endpoints(self).await
    }

    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        Host::guest_evidence(self, query).await
    }
}

/// Wakes the queue for a Machine that is removed.
struct WakeOnRemoval(Arc<WorkQueue>);

impl Observer for WakeOnRemoval {
    fn removed(&self, machine: &Machine) {
        self.0.wake(machine.key(), Priority::Normal);
    }
}
