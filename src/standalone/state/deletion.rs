//! What `vsictl delete` does to the state.

use std::collections::BTreeMap;
use std::sync::Arc;

use ibmcloud_provider::machine::{LifecycleHooks, Machine};

use super::edit::Edit;
use super::error::Fault;
use crate::manifests::Kind;
use crate::standalone::fleet::{Fleet, Subject, set_of};

/// A request to delete, as it applies to one fleet.
#[derive(Debug)]
pub(crate) struct Deletion {
    pub targets: Vec<Target>,
}

/// One object that was named.
#[derive(Debug)]
pub(crate) struct Target {
    pub subject: Subject,
    /// False if it was deleted already.
    pub exists: bool,
    /// Itself, or its members.
    pub machines: Vec<Arc<Machine>>,
    pub follow_up: FollowUp,
}

/// What follows a deletion.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum FollowUp {
    ReplacedBy(Subject),
    /// It is a Machine whose set goes too.
    Nothing,
    StaysDeleted,
    Rebuilt,
}

impl Deletion {
    pub(crate) fn of(fleet: &Fleet, subjects: &[Subject], rebuild: bool) -> Self {
        let target = |subject: &Subject| {
            let machines: Vec<_> = match subject.kind {
                Kind::Machine => fleet.machines.get(&subject.key).into_iter().cloned().collect(),
                Kind::MachineSet => {
                    fleet.machines.values().filter(|it| set_of(it).as_ref() == Some(&subject.key)).cloned().collect()
                }
            };
            let owner = machines.first().filter(|_| subject.kind == Kind::Machine).and_then(|machine| set_of(machine));
            let follow_up = match owner.map(Subject::set) {
                Some(set) if fleet.contains(&set) && !subjects.contains(&set) => FollowUp::ReplacedBy(set),
                Some(_) => FollowUp::Nothing,
                None if rebuild => FollowUp::Rebuilt,
                None => FollowUp::StaysDeleted,
            };
            let exists = !machines.is_empty() || fleet.contains(subject);
            Target { subject: subject.clone(), exists, machines, follow_up }
        };
        Self { targets: subjects.iter().map(target).collect() }
    }

    /// Each Machine that goes, once, with a target that takes it.
    pub(crate) fn machines(&self) -> impl Iterator<Item = (&Machine, &Subject)> {
        let all = self
            .targets
            .iter()
            .flat_map(|target| target.machines.iter().map(|machine| (machine.key(), (&**machine, &target.subject))));
        all.collect::<BTreeMap<_, _>>().into_values()
    }

    /// Whether it takes no Machine that `shown` did not. A name can have been used again.
    pub(crate) fn is_within(&self, shown: &Self) -> bool {
        let shown: BTreeMap<_, _> = shown.machines().map(|(it, _)| (it.key(), &it.metadata.uid)).collect();
        self.machines().all(|(machine, _)| shown.get(&machine.key()) == Some(&&machine.metadata.uid))
    }

    pub(crate) fn apply(&self, edit: &Edit, remove_hooks: bool) -> Result<(), Fault> {
        for (machine, subject) in self.machines() {
            let mut machine = machine.clone();
            if remove_hooks {
                machine.spec.lifecycle_hooks = LifecycleHooks::default();
            }
            edit.delete_machine(machine, &format!("vsictl delete {subject}"))?;
        }
        for Target { subject, follow_up, .. } in &self.targets {
            if subject.kind == Kind::MachineSet {
                edit.remove_set(&subject.key)?;
            }
            if matches!(follow_up, FollowUp::StaysDeleted | FollowUp::Rebuilt) {
                edit.keep_deleted(subject, *follow_up == FollowUp::StaysDeleted)?;
            }
        }
        Ok(())
    }
}
