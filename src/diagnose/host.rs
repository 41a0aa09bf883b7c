//! A host that passes on reads and nothing else.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Once};

use async_trait::async_trait;
use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::lifecycle::{Drain, Event, Evidence, GuestEvidence, GuestQuery, Host, HostError, Node};
use ibmcloud_provider::machine::names::{annotation, secret_key};
use ibmcloud_provider::machine::{Machine, MachineKey};
use parking_lot::Mutex;
use secrecy::SecretString;

use super::inspector::vsi_id;
use super::samples::Samples;
use crate::cluster::Parsed;
use crate::manifests::{ApiKey, api_key_from_environment};
use crate::output;

/// The reads that a source answers for the engine. They mean the same as in [`Host`].
#[async_trait]
pub(crate) trait Objects: Send + Sync {
    /// Says why the Machines or the Nodes cannot be read.
    async fn check(&self) -> anyhow::Result<()>;
    fn machine(&self, key: &MachineKey) -> Option<Parsed<Machine>>;
    async fn machines(&self) -> Result<Vec<Arc<Machine>>, HostError>;
    async fn set_annotations(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, String>, HostError>;
    async fn secret(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError>;
    /// `fallback` is the key from the environment.
    async fn api_key(
        &self,
        namespace: &str,
        name: Option<&str>,
        fallback: Option<&SecretString>,
    ) -> Result<ApiKey, HostError>;
    async fn endpoints(&self) -> Result<Endpoints, HostError>;
    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError>;
}

/// A source's Machines, for the engine to preview.
pub(crate) struct ReadOnlyHost {
    pub objects: Box<dyn Objects>,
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
    pub(crate) fn new(objects: impl Objects + 'static) -> Self {
        let (objects, api_key, key_notice) = (Box::new(objects), api_key_from_environment(), Once::new());
        Self { objects, api_key, key_notice, records: Mutex::default(), samples: None, hides_requests: false }
    }

    /// None for a Machine that names no user data.
    pub(crate) async fn user_data(&self, machine: &Machine) -> Option<Result<SecretString, HostError>> {
        let name = machine.spec.provider().spec.user_data_secret?;
        Some(self.secret(&machine.metadata.namespace, &name, secret_key::USER_DATA).await)
    }

    /// Keeps the record of a previewed Machine, as signs of boot do not last and the Go provider notes none.
    pub(crate) fn remember(&self, previewed: &Machine) {
        if let Some(record) = previewed.metadata.annotations.get(annotation::RECORD) {
            self.records.lock().insert(previewed.key(), (previewed.metadata.uid.clone(), record.clone()));
        }
    }

    /// Takes up the record that an earlier run left with its samples, unless this run has one.
    pub(crate) fn resume(&self, machine: &Machine) {
        if !self.records.lock().contains_key(&machine.key())
            && let Some(record) = self.samples.as_ref().and_then(|samples| samples.record_of(&vsi_id(machine)?))
        {
            self.records.lock().insert(machine.key(), (machine.metadata.uid.clone(), record));
        }
    }

    pub(crate) fn forget(&self, key: &MachineKey) {
        self.records.lock().remove(key);
    }

    /// `machine` with the record that was remembered for it.
    pub(crate) fn recall(&self, mut machine: Arc<Machine>) -> Arc<Machine> {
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
        Ok(self.objects.machines().await?.into_iter().map(|machine| self.recall(machine)).collect())
    }

    async fn set_annotations(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, String>, HostError> {
        self.objects.set_annotations(namespace, name).await
    }

    async fn secret(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError> {
        self.objects.secret(namespace, name, key).await
    }

    async fn api_key(&self, namespace: &str, name: Option<&str>) -> Result<SecretString, HostError> {
        let key = self.objects.api_key(namespace, name, self.api_key.as_ref()).await?;
        key.notice.into_iter().for_each(|notice| self.key_notice.call_once(|| output::note(notice)));
        Ok(key.value)
    }

    async fn endpoints(&self) -> Result<Endpoints, HostError> {
        self.objects.endpoints().await
    }

    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        let mut evidence = self.objects.guest_evidence(query).await?;
        if self.hides_requests {
            (evidence.requests, evidence.requests_forbidden) = (Vec::new(), true);
        }
        Ok(evidence)
    }
}
