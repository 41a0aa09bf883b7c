//! Writes a plan's changes to the state.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet};

use crate::manifests::Kind;
use crate::standalone::fleet::{Fleet, Subject};
use crate::standalone::plan::{Action, Change, import, replicas};
use crate::standalone::state::{Edit, Fault};

/// Those of `changes` that may be made. `cleared` has the additions and deletions that the guard allows.
pub(crate) fn permitted(mut changes: Vec<Change>, cleared: &BTreeMap<Subject, Vec<String>>) -> Vec<Change> {
    changes.retain(|change| match (&change.action, cleared.get(&change.subject)) {
        (Action::Grow(count), Some(adopted)) => adopted.len() <= *count,
        (action, clearance) => !action.is_guarded() || clearance.is_some(),
    });
    changes
}

/// Makes the [`permitted`] changes, and returns them.
pub(super) fn apply(
    edit: &Edit,
    fleet: &Fleet,
    changes: Vec<Change>,
    cleared: &BTreeMap<Subject, Vec<String>>,
) -> Result<Vec<Change>, Fault> {
    let mut applier = Applier { edit, fleet, sets: fleet.sets.clone(), names: HashSet::new() };
    let mut made = Vec::new();
    for mut change in permitted(changes, cleared) {
        let adopted = cleared.get(&change.subject).map_or(&[][..], Vec::as_slice);
        if matches!(change.action, Action::AddMachine(_) | Action::MoveMachine(_) | Action::Grow(_))
            && !adopted.is_empty()
        {
            change.why.text += &format!("; existing VSIs to adopt: {}", adopted.len());
        }
        applier.make(&change, adopted)?;
        made.push(change);
    }
    Ok(made)
}

struct Applier<'a> {
    edit: &'a Edit<'a>,
    fleet: &'a Fleet,
    /// With the changes made so far.
    sets: BTreeMap<MachineKey, Arc<MachineSet>>,
    /// Of the Machines added so far.
    names: HashSet<String>,
}

impl Applier<'_> {
    fn make(&mut self, Change { subject, action, why }: &Change, adopted: &[String]) -> Result<(), Fault> {
        let (edit, key, why) = (self.edit, &subject.key, &why.to_string());
        match action {
            Action::AddMachine(machine) => self.add((**machine).clone(), why),
            Action::UpdateMachine(machine) | Action::MoveMachine(machine) => {
                edit.put_machine((**machine).clone())?;
                edit.note(key, "Edited", why)
            }
            Action::AddSet(set) | Action::UpdateSet(set) => {
                self.sets.insert(key.clone(), edit.put_set((**set).clone())?.into());
                Ok(())
            }
            Action::Grow(count) => {
                let Some(set) = self.sets.get(key).cloned() else { return Ok(()) };
                let why = format!("for {subject}: {why}");
                for index in 0..*count {
                    let name = adopted.get(index).cloned().unwrap_or_else(|| self.unused_name(&key.name));
                    self.add(import::new_member(&set, &name), &why)?;
                }
                Ok(())
            }
            Action::Prune if subject.kind == Kind::MachineSet => edit.remove_set(key),
            Action::Rollout(rollout) => edit.put_rollout(key, rollout),
            Action::Retire | Action::Roll | Action::Recover(_) | Action::Recycle | Action::Prune => {
                self.fleet.machines.get(key).map_or(Ok(()), |machine| edit.delete_machine((**machine).clone(), why))
            }
            Action::Displace => edit.note(key, "Forgotten", why).and_then(|()| edit.remove_machine(key)),
            Action::Forget => edit.keep_deleted(subject, false),
        }
    }

    fn add(&mut self, machine: Machine, why: &str) -> Result<(), Fault> {
        self.names.insert(machine.name().into());
        self.edit.note(&machine.key(), "Added", why)?;
        self.edit.put_machine(machine).map(drop)
    }

    fn unused_name(&self, set: &str) -> String {
        loop {
            let name = replicas::generate_name(set);
            if !self.names.contains(&name) && self.fleet.named(Kind::Machine, &name).is_empty() {
                return name;
            }
        }
    }
}
