//! A host in memory whose answers a test can script.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::lifecycle::{
    Drain, Event, Evidence, GuestEvidence, GuestQuery, Host, HostError, MemoryHost, Node,
};
use ibmcloud_provider::machine::Machine;
use parking_lot::Mutex;
use secrecy::SecretString;

/// What a test makes the host do, and what the host was asked.
#[derive(Default)]
pub struct Script {
    pub writes: Vec<Machine>,
    pub writes_fail: bool,
    pub guest_evidence_fails: bool,
    /// GuestEvidence that only a fresh query sees, once this many fresh queries have not.
    pub fresh_only: Option<(usize, GuestEvidence)>,
    pub drain: Option<Drain>,
    pub drained: Vec<String>,
    pub evidence_fails: bool,
}

pub struct ScriptedHost {
    pub memory: MemoryHost,
    pub script: Mutex<Script>,
}

impl Borrow<MemoryHost> for ScriptedHost {
    fn borrow(&self) -> &MemoryHost {
        &self.memory
    }
}

#[async_trait]
impl Host for ScriptedHost {
    async fn write_spec(&self, before: &Machine, after: &Machine) -> Result<Machine, HostError> {
        if self.script.lock().writes_fail {
            return Err(HostError::Unavailable("the API server does not answer".into()));
        }
        self.memory.write_spec(before, after).await.inspect(|stored| self.script.lock().writes.push(stored.clone()))
    }

    async fn write_status(&self, before: &Machine, after: &Machine) -> Result<Machine, HostError> {
        self.memory.write_status(before, after).await.inspect(|stored| self.script.lock().writes.push(stored.clone()))
    }

    async fn machines(&self) -> Result<Vec<Arc<Machine>>, HostError> {
        self.memory.machines().await
    }

    async fn set_annotations(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, String>, HostError> {
        self.memory.set_annotations(namespace, name).await
    }

    async fn secret(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError> {
        self.memory.secret(namespace, name, key).await
    }

    async fn endpoints(&self) -> Result<Endpoints, HostError> {
        self.memory.endpoints().await
    }

    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        if self.script.lock().guest_evidence_fails {
            return Err(HostError::Unavailable("the API server does not answer".into()));
        }
        match &mut self.script.lock().fresh_only {
            Some((0, guest_evidence)) if query.fresh => return Ok(guest_evidence.clone()),
            Some((misses, _)) if query.fresh => *misses -= 1,
            _ => {}
        }
        self.memory.guest_evidence(query).await
    }

    async fn drain(&self, node: &str) -> Result<Drain, HostError> {
        let mut script = self.script.lock();
        script.drained.push(node.into());
        Ok(script.drain.clone().unwrap_or(Drain::Done))
    }

    async fn delete_node(&self, node: &Node) -> Result<(), HostError> {
        self.memory.delete_node(node).await
    }

    async fn keep_evidence(&self, evidence: &Evidence) -> Result<(), HostError> {
        if self.script.lock().evidence_fails {
            return Err(HostError::Unavailable("the disk is full".into()));
        }
        self.memory.keep_evidence(evidence).await
    }

    fn record_event(&self, machine: &Machine, event: Event) {
        self.memory.record_event(machine, event);
    }
}
