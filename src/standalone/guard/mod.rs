//! Asks the cloud whether a plan is safe: that it doubles no fleet, and rests on no outdated status.

mod additions;
mod capacity;
mod deletions;
mod untracked_instances;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ibmcloud_provider::cloud::{Access, Cloud, CloudError, Connector, ErrorKind};
use ibmcloud_provider::machine::{MachineKey, ProviderId, ProviderSpec};
use secrecy::SecretString;

use crate::manifests::Manifests;
use crate::standalone::fleet::{Fleet, Subject};
use crate::standalone::plan::{Change, credentials};

pub(super) use untracked_instances::{ByOwner, Owners};

/// Read access to the cloud under the manifests' credentials.
#[derive(Clone, Copy)]
pub(crate) struct Guard<'a> {
    pub connector: &'a dyn Connector,
    pub manifests: &'a Manifests,
    /// The key for Machines whose credentials Secret is not among the manifests.
    pub api_key: Option<&'a SecretString>,
}

/// The results of the guard's checks.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// What may be added, each with the names of the VSIs that it takes over, and what may be deleted.
    pub cleared: BTreeMap<Subject, Vec<String>>,
    /// The Machines without a VSI that are displaced by adopted ones. They are forgotten and not deleted, so
    /// that a listing which missed a VSI cannot cost it.
    pub displaced: Vec<MachineKey>,
    /// Why a person has to decide.
    pub conflicts: Vec<String>,
    /// What could not be found out.
    pub failed_checks: Vec<FailedCheck>,
    /// The Machines whose status shows a VSI as running, and the cloud does not.
    pub outdated: BTreeSet<MachineKey>,
}

/// The objects whose untracked VSIs are looked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Additions,
    /// Also those of the sets that do not grow, as a state from an old backup may lack some of their VSIs. It is for
    /// the start, when no pass can be creating a VSI, and so only here are Machines without one displaced.
    AllSets,
}

/// A check that the cloud did not answer.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{task}: {error}")]
pub(crate) struct FailedCheck {
    /// What cannot be done without the answer.
    pub task: String,
    pub error: CloudError,
}

/// A namespace, a credentials Secret and a region.
type Credential = (String, Option<String>, String);

fn credential(namespace: &str, spec: &ProviderSpec) -> Credential {
    (namespace.into(), spec.credentials_secret.clone(), spec.region.clone())
}

impl Guard<'_> {
    fn cloud(&self, (namespace, secret, region): &Credential) -> Result<Arc<dyn Cloud>, CloudError> {
        let key = self.manifests.api_key(namespace, secret.as_deref(), self.api_key);
        let key = key.map_err(|error| CloudError::new(ErrorKind::Denied, error.to_string()))?;
        let mut access = Access::new(key.value, region, self.manifests.endpoints.clone());
        access.namespace.clone_from(namespace);
        self.connector.connect(&access)
    }

    /// The cloud as a Machine of `spec` in `namespace` reaches it.
    pub(super) fn cloud_of(&self, namespace: &str, spec: &ProviderSpec) -> Result<Arc<dyn Cloud>, CloudError> {
        self.cloud(&credential(namespace, spec))
    }

    /// Checks that each key works, and belongs to the account that the fleet's VSIs are in.
    pub(crate) async fn accounts(&self, fleet: &Fleet) -> Findings {
        let renamed = credentials::renamed(self.manifests, fleet);
        let mut accounts = BTreeMap::<Credential, BTreeMap<&str, &str>>::new();
        for (key, machine) in &fleet.machines {
            let (namespace, stored, region) = credential(&key.namespace, &machine.spec.provider().spec);
            let known = accounts.entry((namespace, renamed.get(key).cloned().or(stored), region));
            let id = machine.spec.provider_id.as_deref().and_then(ProviderId::parse);
            known.or_default().extend(id.map(|id| (id.account, machine.name())));
        }
        let mut findings = Findings::default();
        for (credential, known) in accounts {
            match async { self.cloud(&credential)?.account().await }.await {
                Ok(account) => {
                    findings.conflicts.extend(known.iter().find(|(old, _)| **old != account).map(|(old, machine)| {
                        format!(
                            "the API key is of account {account}, and the VSI of machine/{machine} is in account \
                             {old}. Restore the key, or give the other account a --state of its own."
                        )
                    }))
                }
                Err(error) => {
                    findings.failed_checks.push(FailedCheck { task: "cannot check the API key".into(), error })
                }
            }
        }
        findings
    }

    /// Checks `changes`, and adds to `findings`. A failed check clears nothing, and one conflict holds everything back.
    pub(crate) async fn clear(
        &self,
        fleet: &Fleet,
        changes: &[Change],
        adopt: bool,
        scope: Scope,
        findings: &mut Findings,
    ) {
        if findings.conflicts.is_empty() {
            self.untracked_instances(fleet, changes, adopt, scope, findings).await;
            self.scale_downs(fleet, changes, findings).await;
            self.prunes(fleet, changes, findings).await;
        }
        if !findings.conflicts.is_empty() {
            findings.cleared.clear();
            findings.displaced.clear();
        }
    }
}
