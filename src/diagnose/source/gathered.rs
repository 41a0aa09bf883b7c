//! A must-gather as a source.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::lifecycle::{Evidence, GuestEvidence, GuestQuery, HostError, WorkQueue};
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet};
use ibmcloud_provider::{Clock, Time, between, stamp};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use secrecy::SecretString;
use serde_json::Value;

use super::ClusterSource;
use super::cluster::ClusterReads;
use crate::cluster::{Parsed, RecordedEvent};
use crate::controller::autoscaler::Autoscaler;
use crate::controller::health_check::HealthCheck;
use crate::diagnose::gather::{self, Gather};
use crate::diagnose::host::{Objects, ReadOnlyHost};
use crate::manifests::ApiKey;
use crate::output;

/// The source's clock stands at the time of gathering.
pub(super) fn open(path: &Path, namespace: &str) -> anyhow::Result<ClusterSource> {
    let gather = gather::read(path, namespace)?;
    let at = stamp(gather.at);
    output::note(match gather.is_stamped {
        true => format!("as of {at}, when it was gathered"),
        false => format!("as of {at}, the newest time in the objects: the gather has no timestamp file"),
    });
    gather.warnings.iter().for_each(output::warning);
    let clock = Arc::new(Stopped(gather.at));
    Ok(ClusterSource::new(Gathered(Arc::new(gather)), namespace, clock))
}

/// It holds only the namespace that it was opened for.
#[derive(Clone)]
struct Gathered(Arc<Gather>);

fn unavailable<T>(cause: &str) -> Result<T, HostError> {
    Err(HostError::Unavailable(cause.into()))
}

const NO_SECRETS: &str = "a must-gather has no Secret's contents";
const NO_CLOUD: &str = "IBM Cloud is not asked about a must-gather";

#[async_trait(?Send)]
impl ClusterReads for Gathered {
    async fn machines(&self, _: Option<&str>) -> Result<Vec<Parsed<Machine>>, HostError> {
        Ok(self.0.machines.values().cloned().collect())
    }

    async fn machine(&self, key: &MachineKey) -> Result<Option<Parsed<Machine>>, HostError> {
        Ok(Objects::machine(self, key))
    }

    async fn machine_sets(&self, _: &str) -> Result<Vec<Parsed<MachineSet>>, HostError> {
        Ok(self.0.sets.values().cloned().collect())
    }

    async fn events(&self, _: &str, name: Option<&str>) -> Result<Vec<RecordedEvent>, HostError> {
        let wanted = self.0.events.iter().filter(|(machine, _)| name.is_none_or(|name| name == *machine));
        let mut events: Vec<_> = wanted.flat_map(|(_, events)| events).cloned().collect();
        events.sort_by_key(|event| event.at);
        Ok(events)
    }

    async fn evidence(&self, _: &str) -> Result<Vec<Evidence>, HostError> {
        unavailable(NO_SECRETS)
    }

    async fn lease(&self, _: &str) -> Option<Value> {
        self.0.lease.clone()
    }

    async fn health_checks(&self, _: &str) -> Result<Vec<HealthCheck>, HostError> {
        Ok(self.0.health_checks.clone())
    }

    async fn autoscaler(&self) -> Autoscaler {
        // It is gathered with another operator than the Machines, so its absence shows nothing.
        self.0.autoscaler.as_ref().map_or(Autoscaler::Unreadable, Autoscaler::of)
    }

    async fn roles(&self) -> Result<(Vec<ClusterRoleBinding>, Vec<ClusterRole>), HostError> {
        unavailable("a must-gather has only some of the ClusterRoles")
    }

    fn host(&self, _: &str, _: Arc<dyn Clock>, _: Arc<WorkQueue>) -> ReadOnlyHost {
        ReadOnlyHost::new(self.clone())
    }

    fn is_live(&self) -> bool {
        false
    }
}

#[async_trait]
impl Objects for Gathered {
    async fn check(&self) -> anyhow::Result<()> {
        Ok(())
    }

    fn machine(&self, key: &MachineKey) -> Option<Parsed<Machine>> {
        self.0.machines.get(&key.name).cloned()
    }

    async fn machines(&self) -> Result<Vec<Arc<Machine>>, HostError> {
        Ok(self.0.machines.values().map(|machine| machine.known().clone()).collect())
    }

    async fn set_annotations(&self, _: &str, name: &str) -> Result<BTreeMap<String, String>, HostError> {
        Ok(self.0.sets.get(name).map(|set| set.known().metadata.annotations.clone()).unwrap_or_default())
    }

    async fn secret(&self, _: &str, _: &str, _: &str) -> Result<SecretString, HostError> {
        unavailable(NO_SECRETS)
    }

    async fn api_key(&self, _: &str, _: Option<&str>, _: Option<&SecretString>) -> Result<ApiKey, HostError> {
        unavailable(NO_CLOUD)
    }

    async fn endpoints(&self) -> Result<Endpoints, HostError> {
        unavailable(NO_CLOUD)
    }

    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        self.0.guests.evidence(query)
    }
}

/// A clock that stands still.
struct Stopped(Time);

#[async_trait]
impl Clock for Stopped {
    fn now(&self) -> Time {
        self.0
    }

    async fn sleep_until(&self, time: Time) {
        tokio::time::sleep(between(self.0, time)).await;
    }
}
