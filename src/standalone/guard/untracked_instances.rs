//! Which of a VPC's VSIs are named for the manifests and unknown to the state.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ibmcloud_provider::cloud::{Instance, InstanceStatus};
use ibmcloud_provider::machine::MachineKey;

use crate::manifests::{Kind, Manifests};
use crate::standalone::fleet::{Fleet, set_of};
use crate::standalone::plan::replicas::generated_for;
use crate::standalone::plan::{Action, Change};

/// The names of VSIs, by the kind and name of what they are named for.
pub(crate) type ByOwner<'a> = BTreeMap<(Kind, &'a str), Vec<String>>;

/// Finds the owner of a VSI by its name or id.
pub(crate) struct Owners<'a> {
    /// A Machine is stored before its create is sent, and until its VSI is gone, so its name covers both.
    stored: HashSet<&'a str>,
    /// These cover a VSI that has been renamed.
    ids: HashSet<&'a str>,
    /// The manifests' Machines, each with its set if that is in the manifests too.
    written: HashMap<&'a str, Option<&'a str>>,
}

impl<'a> Owners<'a> {
    pub(crate) fn new(manifests: &'a Manifests, fleet: &'a Fleet, changes: &[Change]) -> Self {
        let sets: BTreeSet<MachineKey> = manifests.sets.iter().map(|set| set.metadata.key()).collect();
        let written = manifests.machines.iter().map(|machine| {
            (machine.name(), set_of(machine).filter(|set| sets.contains(set)).and_then(|_| machine.set_name()))
        });
        let ids = fleet.machines.values().filter_map(|machine| machine.status.provider_status.instance_id.as_deref());
        let moves = changes.iter().filter(|change| matches!(change.action, Action::MoveMachine(_)));
        let moving: HashSet<&MachineKey> = moves.map(|change| &change.subject.key).collect();
        let stored = fleet.machines.keys().filter(|key| !moving.contains(key)).map(|key| key.name.as_str());
        Self { stored: stored.collect(), ids: ids.collect(), written: written.collect() }
    }

    pub(crate) fn unknown(&self, instances: &'a [Instance]) -> ByOwner<'a> {
        let mut found = ByOwner::new();
        for Instance { id, name, status, .. } in instances {
            if *status == InstanceStatus::Deleting || self.stored.contains(&**name) || self.ids.contains(&**id) {
                continue;
            }
            let owner = match self.written.get(&**name) {
                Some(None) => Some((Kind::Machine, name.as_str())),
                Some(Some(set)) => Some((Kind::MachineSet, *set)),
                None => generated_for(name).map(|set| (Kind::MachineSet, set)),
            };
            if let Some(owner) = owner {
                found.entry(owner).or_default().push(name.clone());
            }
        }
        found
    }
}
