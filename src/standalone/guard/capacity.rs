//! Whether a set or a Machine can take over the VSIs that are named for it, without deleting any.

use std::collections::HashSet;

use ibmcloud_provider::cloud::{Instance, InstanceStatus};
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet};

use crate::standalone::fleet::{differs_from_template, has_no_vsi};

/// The ids and names of a VPC's VSIs, without those that are being deleted.
pub(super) struct Present<'a> {
    vpc_id: &'a str,
    ids: HashSet<&'a str>,
    names: HashSet<&'a str>,
}

impl<'a> Present<'a> {
    pub(super) fn new(vpc_id: &'a str, instances: &'a [Instance]) -> Self {
        let staying = || instances.iter().filter(|vsi| vsi.status != InstanceStatus::Deleting);
        Self { vpc_id, ids: staying().map(|vsi| &*vsi.id).collect(), names: staying().map(|vsi| &*vsi.name).collect() }
    }

    fn has_lost_its_vsi(&self, machine: &Machine) -> bool {
        let recorded = machine.record().ok().and_then(|record| record.vsi);
        recorded.is_some_and(|vsi| vsi.vpc_id() == self.vpc_id && !self.ids.contains(&*vsi.id))
    }

    /// Whether `machine` would have its VSI in this VPC, which is that of its set's template, and has none.
    fn lacks(&self, machine: &Machine, set: &MachineSet) -> bool {
        let awaits_one = has_no_vsi(machine) && !differs_from_template(machine, set);
        (awaits_one || self.has_lost_its_vsi(machine)) && !self.names.contains(machine.name())
    }

    /// Whether the Machine's VSI is gone and another has its name, as after a `--rebuild` that the state has missed.
    pub(super) fn has_rebuilt(&self, machine: &Machine) -> bool {
        self.has_lost_its_vsi(machine) && self.names.contains(machine.name())
    }
}

/// How many Machines are asked for, and which of them are there.
#[derive(Debug)]
pub(super) struct Capacity {
    wanted: usize,
    stored: usize,
    /// The stored ones that have no VSI, as in a state from a backup.
    vacant: Vec<MachineKey>,
}

impl Capacity {
    pub(super) const NEW_MACHINE: Self = Self { wanted: 1, stored: 0, vacant: Vec::new() };

    /// No member is displaced without `present`.
    pub(super) fn in_set(set: &MachineSet, members: &[&Machine], present: Option<&Present>) -> Self {
        let mut vacant = members.to_vec();
        vacant.retain(|machine| present.is_some_and(|present| present.lacks(machine, set)));
        // One that has never had a VSI can still get one, so it is displaced last.
        vacant.sort_by_cached_key(|machine| has_no_vsi(machine));
        let wanted = set.replicas() as usize;
        Self { wanted, stored: members.len(), vacant: vacant.into_iter().map(Machine::key).collect() }
    }

    /// The Machines that `count` VSIs displace, or else how many replicas are lacking.
    pub(super) fn fit(mut self, count: usize) -> Result<Vec<MachineKey>, usize> {
        let excess = if count == 0 { 0 } else { (self.stored + count).saturating_sub(self.wanted) };
        if excess > self.vacant.len() {
            return Err(excess - self.vacant.len());
        }
        self.vacant.truncate(excess);
        Ok(self.vacant)
    }
}
