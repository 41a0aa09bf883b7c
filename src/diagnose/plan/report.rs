//! A plan as data.

use std::collections::{BTreeMap, BTreeSet};

use ibmcloud_provider::machine::MachineKey;
use serde::Serialize;

use super::step::Step;
use crate::output::first_few;
use crate::standalone::{Fleet, Subject};

/// With `-o json` this is public: a field may only be added.
#[derive(Default, Serialize)]
pub(crate) struct Report {
    /// What would keep `reconcile` from starting, or from adding Machines.
    pub stops: Vec<String>,
    pub steps: Vec<Step>,
    /// The Machines that have joined, are not outdated and need nothing.
    pub unchanged: usize,
    pub outdated: Vec<Outdated>,
    pub weaknesses: Vec<Weakness>,
    pub notes: Vec<String>,
}

/// A Machine of a standalone fleet whose VSI is not what would be built now, and stays.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outdated {
    pub namespace: String,
    pub name: String,
    pub machine_set: Option<String>,
    pub fields: Vec<String>,
}

/// Something that would weaken the boot watch in a cluster.
#[derive(Serialize)]
pub(crate) struct Weakness {
    /// `csr-access`, `console-role`, `probe`, `health-check` or `autoscaler`.
    pub topic: &'static str,
    /// False if it could not be found out.
    pub confirmed: bool,
    pub message: String,
}

impl Report {
    /// Lists and returns the outdated Machines of a projected fleet, with a note for each set, and the rollouts that are under way.
    pub(super) fn note_outdated(&mut self, fleet: &Fleet) -> BTreeSet<MachineKey> {
        let (mut groups, mut keys) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (key, machine) in &fleet.machines {
            let (fields, machine_set) = (fleet.outdated(machine), machine.set_name().map(String::from));
            if !fields.is_empty() {
                keys.insert(key.clone());
                groups.entry((machine_set.clone(), fields.join(", "))).or_default().push(Subject::machine(key.clone()));
                self.outdated.push(Outdated {
                    namespace: key.namespace.clone(),
                    name: key.name.clone(),
                    machine_set,
                    fields,
                });
            }
        }
        self.notes.extend(groups.into_iter().map(|((set, fields), machines)| {
            let command = set.map_or("delete machine NAME --rebuild".into(), |set| format!("rollout {set}"));
            format!("outdated in {fields}, and replaced only by `vsictl {command}`: {}", first_few(machines))
        }));
        // A halt is among the plan's warnings.
        let open = fleet.rollouts.iter().filter(|(_, rollout)| rollout.is_open() && rollout.halt.is_none());
        self.notes.extend(
            open.map(|(set, rollout)| format!("{}; this plan shows its next step alone", rollout.explain(set, fleet))),
        );
        keys
    }

    pub(super) fn add(&mut self, step: Option<Step>) {
        self.unchanged += usize::from(step.is_none());
        self.steps.extend(step);
    }
}
