//! The fleet as it would be after a plan, without a state to write to.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::SubsecRound as _;
use ibmcloud_provider::Time;
use ibmcloud_provider::machine::{Machine, MachineKey};

use super::change::{Action, Change, Why};
use super::import;
use crate::manifests::Kind;
use crate::standalone::fleet::{Fleet, Subject};

/// A fleet after a plan's changes.
#[derive(Debug)]
pub(crate) struct ProjectedFleet {
    pub fleet: Fleet,
    /// Each Machine that would be added, changed or deleted.
    pub edits: BTreeMap<MachineKey, PlannedEdit>,
}

/// Why a Machine of a [`ProjectedFleet`] is not as it is stored.
#[derive(Debug)]
pub(crate) struct PlannedEdit {
    pub why: Why,
    /// How many Machines it stands for: a set's new ones are alike, and get their names only when they are added.
    pub count: usize,
}

impl ProjectedFleet {
    /// Makes `changes` to a copy of `fleet`. `adopted` has the names of the VSIs that each addition takes over.
    pub(crate) fn of(fleet: &Fleet, changes: &[Change], adopted: &BTreeMap<Subject, Vec<String>>, now: Time) -> Self {
        let (mut this, now) = (Self { fleet: fleet.clone(), edits: BTreeMap::new() }, now.trunc_subsecs(0));
        for Change { subject, action, why } in changes {
            let key = &subject.key;
            match action {
                Action::AddMachine(machine) | Action::UpdateMachine(machine) | Action::MoveMachine(machine) => {
                    this.put((**machine).clone(), why, 1, now);
                }
                Action::AddSet(set) | Action::UpdateSet(set) => {
                    this.fleet.sets.insert(key.clone(), Arc::new((**set).clone()));
                }
                Action::Grow(count) => {
                    let Some(set) = this.fleet.sets.get(key).cloned() else { continue };
                    let (names, why) =
                        (adopted.get(subject).map_or(&[][..], Vec::as_slice), Why::from(format!("for {subject}")));
                    names.iter().for_each(|name| this.put(import::new_member(&set, name), &why, 1, now));
                    if *count > names.len() {
                        let unnamed = import::new_member(&set, &format!("{}-xxxxx", key.name));
                        this.put(unnamed, &why, count - names.len(), now);
                    }
                }
                Action::Prune if subject.kind == Kind::MachineSet => drop(this.fleet.sets.remove(key)),
                Action::Rollout(rollout) => {
                    drop(this.fleet.rollouts.insert(key.clone(), Arc::new((**rollout).clone())))
                }
                Action::Retire | Action::Roll | Action::Recover(_) | Action::Recycle | Action::Prune => {
                    let Some(mut machine) = fleet.machines.get(key).map(|stored| (**stored).clone()) else { continue };
                    machine.metadata.deletion_timestamp.get_or_insert(now);
                    this.put(machine, why, 1, now);
                }
                Action::Displace => drop(this.fleet.machines.remove(key)),
                Action::Forget => {}
            }
        }
        this
    }

    fn put(&mut self, mut machine: Machine, why: &Why, count: usize, now: Time) {
        machine.metadata.creation_timestamp.get_or_insert(now);
        self.edits.insert(machine.key(), PlannedEdit { why: why.clone(), count });
        self.fleet.machines.insert(machine.key(), machine.into());
    }
}
