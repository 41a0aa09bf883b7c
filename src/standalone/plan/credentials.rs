//! Follows a credentials Secret that the manifests have renamed.

use std::collections::{BTreeMap, HashMap};

use ibmcloud_provider::machine::{Machine, MachineKey};
use serde_json::json;

use crate::manifests::Manifests;
use crate::standalone::fleet::{Fleet, set_of};

const FIELD: &str = "credentialsSecret";

/// The Machines that are to use another credentials Secret than the stored one, each with its name.
///
/// A set's Machines cannot be edited, and without a key could be neither read nor deleted. So they take the template's
/// Secret once their own has left the manifests.
pub(crate) fn renamed(manifests: &Manifests, fleet: &Fleet) -> BTreeMap<MachineKey, String> {
    let templates: HashMap<_, _> =
        manifests.sets.iter().map(|set| (set.metadata.key(), &set.spec.template.spec)).collect();
    let own: HashMap<_, _> = manifests.machines.iter().map(|machine| (machine.key(), &machine.spec)).collect();
    let new_name = |key: &MachineKey, machine: &Machine| {
        let set = set_of(machine);
        let written = set.as_ref().map_or_else(|| own.get(key), |set| templates.get(set));
        let written = written.filter(|written| written.provider_spec != machine.spec.provider_spec)?;
        let (old, new) = (machine.spec.provider().spec.credentials_secret, written.provider().spec.credentials_secret?);
        let keeps_old =
            old.is_some_and(|old| old == new || (set.is_some() && manifests.has_secret(&key.namespace, &old)));
        (!keeps_old).then_some(new)
    };
    fleet.machines.iter().filter_map(|(key, machine)| Some((key.clone(), new_name(key, machine)?))).collect()
}

pub(crate) fn with_secret(machine: &Machine, name: &str) -> Machine {
    let mut machine = machine.clone();
    if let Some(fields) = machine.spec.provider_spec.value.as_object_mut() {
        fields.retain(|field, _| !field.eq_ignore_ascii_case(FIELD));
        fields.insert(FIELD.into(), json!({ "name": name }));
    }
    machine
}
