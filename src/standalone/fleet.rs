//! The stored fleet, as it is held in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::machine::names::annotation;
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet, Metadata};
use ibmcloud_provider::{Time, stamp};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::outdated::Fingerprints;
use super::rollout::Rollout;
use crate::manifests::Kind;

/// All that the state says of what should exist. The default is the fleet of a state that has not been made yet.
#[derive(Debug, Clone, Default)]
pub(crate) struct Fleet {
    pub machines: BTreeMap<MachineKey, Arc<Machine>>,
    pub sets: BTreeMap<MachineKey, Arc<MachineSet>>,
    /// What `vsictl delete` has deleted, and the manifests may still hold.
    pub deleted: BTreeSet<Subject>,
    /// The holds that `vsictl hold` has set.
    pub holds: BTreeMap<MachineKey, Time>,
    /// The endpoints that the state was last run against.
    pub endpoints: Option<Endpoints>,
    /// The API server that it was last run with.
    pub cluster: Option<String>,
    /// The last boot check that a run named, and the flags that were last used with it.
    pub boot_watch: Option<StoredWatch>,
    /// The present or the last rollout of each set.
    pub rollouts: BTreeMap<MachineKey, Arc<Rollout>>,
    /// The user data as a loop last saw it.
    pub user_data: Fingerprints,
    /// It is empty until a loop has run, and is never printed.
    pub fingerprint_key: SecretString,
}

/// A boot check and its flags, as the state keeps them. It is stored as JSON, so a field may only be added.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredWatch {
    pub check: String,
    /// Parts of the URL are left out, as they may be secret.
    pub redacted: bool,
    pub flags: BTreeMap<String, String>,
}

/// A Machine or a MachineSet, by name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Subject {
    pub kind: Kind,
    pub key: MachineKey,
}

impl Subject {
    pub(crate) fn machine(key: MachineKey) -> Self {
        Self { kind: Kind::Machine, key }
    }

    pub(crate) fn set(key: MachineKey) -> Self {
        Self { kind: Kind::MachineSet, key }
    }
}

/// As `kubectl` names objects.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_string().to_lowercase(), self.key.name)
    }
}

/// The keys that have `name`, in any namespace.
fn keys_named<'a, T>(objects: &'a BTreeMap<MachineKey, T>, name: &'a str) -> impl Iterator<Item = &'a MachineKey> {
    let key = move |namespace: String| MachineKey { namespace, name: name.into() };
    let next_namespace =
        move |last: &&MachineKey| Some(objects.range(key(format!("{}\0", last.namespace))..).next()?.0);
    std::iter::successors(objects.keys().next(), next_namespace)
        .filter_map(move |first| Some(objects.get_key_value(&key(first.namespace.clone()))?.0))
}

/// The key of the set that owns `machine`.
pub(crate) fn set_of(machine: &Machine) -> Option<MachineKey> {
    Some(MachineKey { namespace: machine.metadata.namespace.clone(), name: machine.set_name()?.into() })
}

impl Fleet {
    pub(crate) fn contains(&self, subject: &Subject) -> bool {
        match subject.kind {
            Kind::Machine => self.machines.contains_key(&subject.key),
            Kind::MachineSet => self.sets.contains_key(&subject.key),
        }
    }

    /// What is stored of `kind` under `name`, in any namespace.
    pub(crate) fn named(&self, kind: Kind, name: &str) -> Vec<MachineKey> {
        match kind {
            Kind::Machine => keys_named(&self.machines, name).cloned().collect(),
            Kind::MachineSet => keys_named(&self.sets, name).cloned().collect(),
        }
    }

    /// Empty if there is no such set.
    pub(crate) fn set_annotations(&self, namespace: &str, name: &str) -> BTreeMap<String, String> {
        let set = self.sets.get(&MachineKey { namespace: namespace.into(), name: name.into() });
        set.map(|set| set.metadata.annotations.clone()).unwrap_or_default()
    }

    /// The Machines that count as each set's replicas.
    pub(crate) fn members(&self) -> BTreeMap<MachineKey, Vec<&Machine>> {
        self.by_set(|machine| !machine.is_deleting() && !machine.was_preempted())
    }

    /// The pre-empted Machines of each set that are still to be deleted.
    pub(crate) fn preempted(&self) -> BTreeMap<MachineKey, Vec<&Machine>> {
        self.by_set(Machine::was_preempted)
    }

    /// The Machines of each set that are not [members](Self::members).
    pub(crate) fn leaving(&self) -> BTreeMap<MachineKey, Vec<&Machine>> {
        self.by_set(|machine| machine.is_deleting() || machine.was_preempted())
    }

    fn by_set(&self, which: impl Fn(&Machine) -> bool) -> BTreeMap<MachineKey, Vec<&Machine>> {
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for machine in self.machines.values().filter(|machine| which(machine)) {
            if let Some(set) = set_of(machine) {
                members.entry(set).or_default().push(&**machine);
            }
        }
        members
    }
}

/// Compares meanings, so that quoting a number or adding an empty field changes nothing.
pub(super) fn differs_from_template(machine: &Machine, set: &MachineSet) -> bool {
    let template = &set.spec.template.spec;
    machine.spec.provider_spec != template.provider_spec && machine.spec.provider().spec != template.provider().spec
}

/// Whether the Machine has never had a VSI. A record that cannot be read may tell of one.
pub(super) fn has_no_vsi(machine: &Machine) -> bool {
    machine.spec.provider_id.is_none() && machine.record().is_ok_and(|record| record.vsi.is_none())
}

/// Sets or removes the `hold-until` annotation.
pub(super) fn set_hold(metadata: &mut Metadata, until: Option<Time>) {
    let key = annotation::HOLD_UNTIL;
    match until {
        Some(until) => metadata.annotations.insert(key.into(), stamp(until)),
        None => metadata.annotations.remove(key),
    };
}

/// The overrides under the names that an Infrastructure gives them.
pub(super) fn named_endpoints(endpoints: &Endpoints) -> [(&'static str, Option<&str>); 4] {
    let Endpoints { iam, vpc, resource_manager, global_tagging, .. } = endpoints;
    [("IAM", iam), ("VPC", vpc), ("ResourceManager", resource_manager), ("GlobalTagging", global_tagging)]
        .map(|(service, url)| (service, url.as_deref()))
}
