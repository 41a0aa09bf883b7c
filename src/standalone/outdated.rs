//! Whether a Machine's VSI is what its set, or its own manifest, would build now.

use std::collections::BTreeMap;
use std::sync::Arc;

use ibmcloud_provider::boot::UserData;
use ibmcloud_provider::machine::names::secret_key::USER_DATA;
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSpec, ProviderSpec};

use super::fleet::{Fleet, has_no_vsi, set_of};
use crate::manifests::Manifests;

/// Stands for the content of the user data among the paths of fields.
const CONTENT: &str = "userData";

/// The fingerprints of user data, by `NAMESPACE/NAME` of its Secret.
pub(crate) type Fingerprints = BTreeMap<String, String>;

/// What a new VSI is built from.
#[derive(Debug, Clone)]
pub(super) struct Template {
    pub spec: ProviderSpec,
    /// The fingerprint, unless the Secret has never been seen.
    pub user_data: Option<String>,
}

impl Template {
    /// With the user data of `manifests`, if they hold it, and else with the last that `fleet` saw.
    pub(super) fn new(namespace: &str, spec: &MachineSpec, manifests: Option<&Manifests>, fleet: &Fleet) -> Self {
        let spec = spec.provider().spec;
        let user_data = spec.user_data_secret.as_ref().and_then(|name| {
            let text = manifests.and_then(|manifests| manifests.secret(namespace, name, USER_DATA).ok());
            let written = text.map(|text| UserData::fingerprint(&text, &fleet.fingerprint_key));
            written.or_else(|| fleet.user_data.get(&secret_id(namespace, &spec)?).cloned())
        });
        Self { spec, user_data }
    }

    /// The fields in which `machine` is outdated. None if it is current.
    pub(super) fn outdates(&self, machine: &Machine, fleet: &Fleet) -> Vec<String> {
        let mut fields = machine.differences(&self.spec);
        // A VSI that was adopted has no fingerprint until its Secret changes.
        let given = machine.record().ok().and_then(|record| record.user_data).or_else(|| {
            fleet.user_data.get(&secret_id(&machine.metadata.namespace, &machine.spec.provider().spec)?).cloned()
        });
        fields.extend((!has_no_vsi(machine) && self.has_other_user_data(given.as_ref())).then(|| CONTENT.into()));
        fields
    }

    /// Doubt is no difference.
    pub(super) fn has_other_user_data(&self, than: Option<&String>) -> bool {
        self.user_data.as_ref().zip(than).is_some_and(|(own, other)| own != other)
    }
}

fn secret_id(namespace: &str, spec: &ProviderSpec) -> Option<String> {
    Some(format!("{namespace}/{}", spec.user_data_secret.as_ref()?))
}

impl Fleet {
    /// The fields in which `machine` is outdated. None if it is current, or on its way out.
    pub(crate) fn outdated(&self, machine: &Machine) -> Vec<String> {
        let set = set_of(machine).and_then(|set| self.sets.get(&set));
        let spec = set.map_or(&machine.spec, |set| &set.spec.template.spec);
        match machine.is_deleting() {
            true => Vec::new(),
            false => Template::new(&machine.metadata.namespace, spec, None, self).outdates(machine, self),
        }
    }

    /// Takes in the user data of `manifests`. Returns the Machines that this has changed: a VSI whose user data is not
    /// known is taken to have what its Secret held before.
    pub(crate) fn take_user_data(&mut self, manifests: &Manifests) -> Vec<MachineKey> {
        let sets = manifests.sets.iter().chain(self.sets.values().map(|set| &**set));
        let machines = manifests.machines.iter().chain(self.machines.values().map(|machine| &**machine));
        let specs = sets.map(|set| (&set.metadata, &set.spec.template.spec));
        let mut now = Fingerprints::new();
        for (metadata, spec) in specs.chain(machines.map(|machine| (&machine.metadata, &machine.spec))) {
            if let Some(id) = secret_id(&metadata.namespace, &spec.provider().spec).filter(|id| !now.contains_key(id)) {
                now.extend(
                    Template::new(&metadata.namespace, spec, Some(manifests), self).user_data.map(|it| (id, it)),
                );
            }
        }
        let mut before = std::mem::replace(&mut self.user_data, now);
        before.retain(|id, fingerprint| self.user_data.get(id) != Some(fingerprint));
        let mut changed = Vec::new();
        for (key, machine) in self.machines.iter_mut().filter(|_| !before.is_empty()) {
            let earlier = secret_id(&key.namespace, &machine.spec.provider().spec).and_then(|id| before.get(&id));
            if earlier.is_some_and(|fingerprint| Arc::make_mut(machine).assume_user_data(fingerprint)) {
                changed.push(key.clone());
            }
        }
        changed
    }
}
