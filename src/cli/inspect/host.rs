//! A host that passes on reads and nothing else.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Once};

use async_trait::async_trait;
use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::lifecycle::{Drain, Event, Evidence, GuestEvidence, GuestQuery, Host, HostError, Node};
use ibmcloud_provider::machine::names::annotation;
use ibmcloud_provider::machine::{Machine, MachineKey};
use parking_lot::Mutex;
use secrecy::SecretString;

use super::Samples;
use crate::cli::output;
use crate::cluster::{ClusterHost, Parsed};
use crate::manifests::{API_KEY_VARIABLE, Manifests, api_key_from_environment, read_environment_key};
use crate::standalone::{Fleet, Guests};

enum Backing {
    Cluster(Box<ClusterHost>),
    Standalone { fleet: Box<Fleet>, manifests: Box<Manifests>, guests: Box<Guests> },
}

/// The Machines of a cluster or of a standalone fleet, for the engine to preview.
pub(in crate::cli) struct ReadOnlyHost {
    backing: Backing,
    api_key: Option<SecretString>,
    key_notice: Once,
    /// The records that previews have made, each with its Machine's uid.
    records: Mutex<HashMap<MachineKey, (Option<String>, String)>>,
    /// Where console samples go.
    pub samples: Option<Samples>,
    /// Withholds CSRs, to decide as a controller that may not read them would.
    pub hides_requests: bool,
}

impl ReadOnlyHost {
    pub(super) fn of_cluster(host: ClusterHost) -> Self {
        Self::new(Backing::Cluster(host.into()))
    }

    pub(in crate::cli) fn of_fleet(fleet: Fleet, manifests: Manifests, guests: Guests) -> Self {
        Self::new(Backing::Standalone { fleet: fleet.into(), manifests: manifests.into(), guests: guests.into() })
    }

    fn new(backing: Backing) -> Self {
        let (api_key, key_notice) = (api_key_from_environment(), Once::new());
        Self { backing, api_key, key_notice, records: Mutex::default(), samples: None, hides_requests: false }
    }

    /// Says why the Machines or the Nodes cannot be read.
    pub(in crate::cli) async fn check(&self) -> anyhow::Result<()> {
        match &self.backing {
            Backing::Cluster(host) => Ok(host.check().await?),
            Backing::Standalone { guests, .. } => guests.check().await,
        }
    }

    /// The Machine as it is stored.
    pub(in crate::cli) fn machine(&self, key: &MachineKey) -> Option<Parsed<Machine>> {
        match &self.backing {
            Backing::Cluster(host) => host.machine(key),
            Backing::Standalone { fleet, .. } => fleet.machines.get(key).cloned().map(Parsed::Whole),
        }
    }

    /// Keeps the record of a previewed Machine, as signs of boot do not last and the Go provider notes none.
    pub(in crate::cli) fn remember(&self, previewed: &Machine) {
        if let Some(record) = previewed.metadata.annotations.get(annotation::RECORD) {
            self.records.lock().insert(previewed.key(), (previewed.metadata.uid.clone(), record.clone()));
        }
    }

    pub(in crate::cli) fn forget(&self, key: &MachineKey) {
        self.records.lock().remove(key);
    }

    /// `machine` with the record that was remembered for it.
    pub(in crate::cli) fn recall(&self, mut machine: Arc<Machine>) -> Arc<Machine> {
        let records = self.records.lock();
        if let Some((_, record)) = records.get(&machine.key()).filter(|(uid, _)| *uid == machine.metadata.uid) {
            Arc::make_mut(&mut machine).metadata.annotations.insert(annotation::RECORD.into(), record.clone());
        }
        machine
    }
}

fn refuse<T>() -> Result<T, HostError> {
    Err(HostError::Unavailable("this command only reads".into()))
}

#[async_trait]
impl Host for ReadOnlyHost {
    async fn write_spec(&self, _: &Machine, _: &Machine) -> Result<Machine, HostError> {
        refuse()
    }

    async fn write_status(&self, _: &Machine, _: &Machine) -> Result<Machine, HostError> {
        refuse()
    }

    async fn drain(&self, _: &str) -> Result<Drain, HostError> {
        refuse()
    }

    async fn delete_node(&self, _: &Node) -> Result<(), HostError> {
        refuse()
    }

    fn record_event(&self, _: &Machine, _: Event) {}

    async fn keep_evidence(&self, evidence: &Evidence) -> Result<(), HostError> {
        let Some(samples) = &self.samples else { return refuse() };
        samples.keep(evidence).map_err(|error| HostError::Unavailable(format!("{error:#}")))
    }

    async fn machines(&self) -> Result<Vec<Arc<Machine>>, HostError> {
        let stored = match &self.backing {
            Backing::Cluster(host) => host.machines().await?,
            Backing::Standalone { fleet, .. } => fleet.machines.values().cloned().collect(),
        };
        Ok(stored.into_iter().map(|machine| self.recall(machine)).collect())
    }

    async fn set_annotations(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, String>, HostError> {
        match &self.backing {
            Backing::Cluster(host) => host.set_annotations(namespace, name).await,
            Backing::Standalone { fleet, .. } => {
                let set = fleet.sets.get(&MachineKey { namespace: namespace.into(), name: name.into() });
                Ok(set.map(|set| set.metadata.annotations.clone()).unwrap_or_default())
            }
        }
    }

    async fn secret(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError> {
        match &self.backing {
            Backing::Cluster(host) => host.secret(namespace, name, key).await,
            Backing::Standalone { manifests, .. } => manifests.secret(namespace, name, key),
        }
    }

    async fn api_key(&self, namespace: &str, name: Option<&str>) -> Result<SecretString, HostError> {
        let (key, notice) = match &self.backing {
            Backing::Standalone { manifests, .. } => {
                let key = manifests.api_key(namespace, name, self.api_key.as_ref())?;
                (key.value, key.notice)
            }
            // A Secret that does not exist stops the provider too, which another key must not hide.
            Backing::Cluster(host) => match (host.api_key(namespace, name).await, &self.api_key) {
                (Err(HostError::Unavailable(cause)), Some(key)) => {
                    (read_environment_key(key)?, Some(format!("using {API_KEY_VARIABLE}; {cause}")))
                }
                (Err(HostError::Unavailable(cause)), None) => {
                    return Err(HostError::Unavailable(format!("{API_KEY_VARIABLE} is not set, and vsictl {cause}")));
                }
                (read, _) => (read?, None),
            },
        };
        notice.into_iter().for_each(|notice| self.key_notice.call_once(|| output::note(notice)));
        Ok(key)
    }

    async fn endpoints(&self) -> Result<Endpoints, HostError> {
        match &self.backing {
            Backing::Cluster(host) => host.endpoints().await,
            Backing::Standalone { fleet, .. } => {
                fleet.endpoints.clone().ok_or_else(|| HostError::Missing("the state names no endpoints yet".into()))
            }
        }
    }

    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        let mut guest_evidence = match &self.backing {
            Backing::Cluster(host) => host.guest_evidence(query).await?,
            Backing::Standalone { fleet, guests, .. } => guests.guest_evidence(fleet, query).await?,
        };
        if self.hides_requests {
            (guest_evidence.requests, guest_evidence.requests_forbidden) = (Vec::new(), true);
        }
        Ok(guest_evidence)
    }
}
