//! A standalone state and its manifests as a source.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{bail, ensure};
use async_trait::async_trait;
use ibmcloud_provider::Time;
use ibmcloud_provider::cloud::{Endpoints, IbmCloud};
use ibmcloud_provider::lifecycle::{GuestEvidence, GuestQuery, HostError, Options};
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet, Settings};
use secrecy::SecretString;

use super::Source;
use super::target::Target;
use crate::cluster::Parsed;
use crate::diagnose::host::{Objects, ReadOnlyHost};
use crate::diagnose::inspector::Inspector;
use crate::diagnose::samples::Samples;
use crate::diagnose::stored_machine::{Manager, StoredMachine, unknown};
use crate::manifests::{ApiKey, Manifests};
use crate::standalone::{BootCheck, BootWatch, Fleet, Guests, Permits, Prospect, State, Terms, peers, settings_from};

pub(super) struct StandaloneSource<'a> {
    /// Opened read-only.
    pub state: State,
    pub target: &'a Target,
}

#[async_trait(?Send)]
impl Source for StandaloneSource<'_> {
    fn now(&self) -> Time {
        self.target.clock.now()
    }

    async fn all_machines(&self) -> anyhow::Result<Vec<Parsed<Machine>>> {
        Ok(self.state.fleet()?.machines.into_values().map(Parsed::Whole).collect())
    }

    async fn sets(&self) -> anyhow::Result<Vec<Arc<MachineSet>>> {
        Ok(self.state.fleet()?.sets.into_values().collect())
    }

    async fn stored_machine(&self, name: &str, _: Option<Samples>) -> anyhow::Result<StoredMachine> {
        let mut fleet = self.state.fleet()?;
        fleet.machines.retain(|key, _| self.target.includes(&key.namespace));
        let stored = fleet.machines.keys().filter(|key| key.name == name);
        let mut namespaces: Vec<String> = stored.map(|key| key.namespace.clone()).collect();
        if namespaces.is_empty() {
            namespaces.extend(self.state.namespaces_of(name)?.into_iter().filter(|found| self.target.includes(found)));
        }
        let key = match namespaces.as_slice() {
            [namespace] => MachineKey { namespace: namespace.clone(), name: name.into() },
            [] => return Err(unknown("the state", name, fleet.machines.keys().map(|key| key.name.as_str()))),
            _ => bail!("there is a Machine called {name} in each of {}; choose one with -n", namespaces.join(", ")),
        };
        let (watch, now) = (fleet.boot_watch.as_ref(), self.now());
        let settings = watch.and_then(|watch| settings_from(&watch.flags).ok()).unwrap_or_default();
        let terms = Terms::new(settings, now);
        Ok(StoredMachine {
            prospect: fleet.machines.get(&key).and_then(|machine| Prospect::of(machine, &fleet, &terms)),
            events: self.state.events(&key)?,
            evidence: self.state.evidence(&key, self.now())?,
            ..bare(fleet.machines.remove(&key), key, self.state.has_loop())
        })
    }

    async fn stored_fleet(&self, _: Option<Samples>) -> anyhow::Result<Vec<StoredMachine>> {
        let (machines, has_loop) = (self.state.fleet()?.machines.into_iter(), self.state.has_loop());
        let meant = machines.filter(|(key, _)| self.target.includes(&key.namespace));
        Ok(meant.map(|(key, machine)| bare(Some(machine), key, has_loop)).collect())
    }

    fn inspector(&self, settings: Settings) -> anyhow::Result<Inspector> {
        let check = self.target.boot_check.clone().unwrap_or_default();
        self.inspector_with(&check, self.target.guests(&check)?, settings)
    }

    /// Under another boot check than the loop's, a stuck machine could pass for one that has joined.
    async fn judge(&self, flags: &BTreeMap<String, String>) -> anyhow::Result<Inspector> {
        ensure!(!self.target.paths.is_empty(), "it takes the manifests, which -f names");
        let fleet = self.state.fleet()?;
        let watch = BootWatch::choose(self.target.boot_check.clone(), flags.clone(), &fleet)?;
        let guests = self.target.guests(&watch.check)?;
        if let Some(mismatch) = guests.cluster_mismatch(&fleet, Permits::default()) {
            bail!(mismatch);
        }
        guests.check().await?;
        self.inspector_with(&watch.check, guests, watch.settings()?)
    }
}

/// A Machine without its history.
fn bare(machine: Option<Arc<Machine>>, key: MachineKey, has_loop: bool) -> StoredMachine {
    let not_running = (!has_loop).then(|| "no `vsictl reconcile` is running on this state".into());
    let (unreadable, events, evidence, watched_record, has_listened, heard, gaps) = Default::default();
    let manager = Manager::Standalone;
    StoredMachine {
        key,
        machine,
        unreadable,
        manager,
        not_running,
        prospect: None,
        events,
        evidence,
        watched_record,
        has_listened,
        heard,
        gaps,
    }
}

impl StandaloneSource<'_> {
    fn inspector_with(&self, check: &BootCheck, guests: Guests, settings: Settings) -> anyhow::Result<Inspector> {
        let target = self.target;
        let objects = FleetObjects { fleet: self.state.fleet()?, manifests: target.manifests()?, guests };
        let mut options = Options::new(check.joining());
        (options.settings, options.fingerprint_key) = (settings, objects.fleet.fingerprint_key.clone());
        let connector = IbmCloud::new(target.clock.clone())?;
        Ok(Inspector::new(ReadOnlyHost::new(objects), connector, options, target.clock.clone()))
    }
}

/// A stored or a projected fleet. It is judged against the fleet's endpoints, not the manifests'.
pub(crate) struct FleetObjects {
    pub fleet: Fleet,
    pub manifests: Manifests,
    pub guests: Guests,
}

#[async_trait]
impl Objects for FleetObjects {
    async fn check(&self) -> anyhow::Result<()> {
        self.guests.check().await
    }

    fn machine(&self, key: &MachineKey) -> Option<Parsed<Machine>> {
        self.fleet.machines.get(key).cloned().map(Parsed::Whole)
    }

    async fn machines(&self) -> Result<Vec<Arc<Machine>>, HostError> {
        Ok(self.fleet.machines.values().cloned().collect())
    }

    async fn set_annotations(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, String>, HostError> {
        Ok(self.fleet.set_annotations(namespace, name))
    }

    async fn secret(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError> {
        self.manifests.secret(namespace, name, key)
    }

    async fn api_key(
        &self,
        namespace: &str,
        name: Option<&str>,
        fallback: Option<&SecretString>,
    ) -> Result<ApiKey, HostError> {
        self.manifests.api_key(namespace, name, fallback)
    }

    async fn endpoints(&self) -> Result<Endpoints, HostError> {
        self.fleet.endpoints.clone().ok_or_else(|| HostError::Missing("the state names no endpoints yet".into()))
    }

    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        // A probe is always waited for, as there is no later pass to pick up its result.
        let peers = if query.fresh { peers(&self.fleet, query.machine) } else { Vec::new() };
        self.guests.guest_evidence(query, Some(peers)).await
    }
}
