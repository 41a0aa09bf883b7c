//! Brings a backup's fleet into line with a survey of the cloud. Nothing here does I/O.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use ibmcloud_provider::Time;
use ibmcloud_provider::cloud::{Instance, InstanceStatus};
use ibmcloud_provider::machine::{LifecycleHooks, Machine, MachineKey, MachineSet, MachineState};

use super::step::Step;
use super::survey::{Survey, Vpc};
use crate::manifests::{Kind, Manifests};
use crate::standalone::fleet::{Fleet, Subject, set_hold, set_of};
use crate::standalone::guard::{ByOwner, Owners};
use crate::standalone::plan::import;
use crate::standalone::preflight::{Permits, preflight};

/// The fleet that is to be stored, and how it differs from the backup's.
pub(super) struct Aligned {
    pub fleet: Fleet,
    pub steps: Vec<(Subject, Step)>,
}

struct Aligner<'a> {
    manifests: &'a Manifests,
    survey: &'a Survey,
    /// The VSIs by id, with those that are being deleted.
    vsis: HashMap<&'a str, &'a Instance>,
    fleet: Fleet,
    steps: Vec<(Subject, Step)>,
}

/// `present` is the fleet of the state that is replaced. An error says why `manifests` do not fit the Machines that are left.
pub(super) fn align(
    manifests: &Manifests,
    backup: &Fleet,
    present: &Fleet,
    survey: &Survey,
    now: Time,
) -> Result<Aligned, Vec<String>> {
    let vsis = survey.instances().map(|vsi| (&*vsi.id, vsi)).collect();
    let mut aligner = Aligner { manifests, survey, vsis, fleet: backup.clone(), steps: Vec::new() };
    let vacant = aligner.take_vacant();
    aligner.forget_empty_sets();
    let conflicts =
        preflight(manifests, &aligner.fleet, Permits { adopt: true, accept_endpoints: true, ..Permits::default() });
    if !conflicts.is_empty() {
        return Err(conflicts);
    }
    aligner.adopt(backup, &vacant);
    aligner.claim_pool_members();
    aligner.let_go(vacant, now);
    aligner.make_room();
    aligner.keep_holds(present, now);
    aligner.drop_rollouts();
    aligner.steps.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(Aligned { fleet: aligner.fleet, steps: aligner.steps })
}

impl<'a> Aligner<'a> {
    fn vsi_of(&self, machine: &Machine) -> Option<&'a Instance> {
        self.vsis.get(&*machine.record().ok()?.vsi?.id).copied()
    }

    /// Takes out the Machines that have no VSI to keep, and spares the VSIs of the others.
    fn take_vacant(&mut self) -> Vec<Arc<Machine>> {
        let mut vacant = Vec::new();
        for (key, mut machine) in std::mem::take(&mut self.fleet.machines) {
            match self.vsi_of(&machine).filter(|vsi| vsi.status != InstanceStatus::Deleting) {
                // It may tell of a VSI, and the loop does nothing for such a Machine.
                _ if machine.record().is_err() => {}
                None => {
                    vacant.push(machine);
                    continue;
                }
                Some(_) if machine.is_deleting() => {}
                Some(vsi) => {
                    if !machine.has_joined() && !machine.has_failed() {
                        self.steps.push((Subject::machine(key.clone()), Step::Spared));
                    }
                    Arc::make_mut(&mut machine).spare(vsi);
                }
            }
            self.fleet.machines.insert(key, machine);
        }
        vacant
    }

    /// Those that have left the manifests, and have no VSI by any name.
    fn forget_empty_sets(&mut self) {
        let listed: HashSet<_> = self.manifests.sets.iter().map(|set| set.metadata.key()).collect();
        let owners: HashSet<_> = self.fleet.machines.values().filter_map(|machine| set_of(machine)).collect();
        self.fleet.sets.retain(|key, _| listed.contains(key) || owners.contains(key));
    }

    /// Gives a Machine to each unknown VSI that is named for one, or for a set, of the manifests or the backup.
    fn adopt(&mut self, backup: &Fleet, vacant: &[Arc<Machine>]) {
        let (manifests, survey, known) = (self.manifests, self.survey, self.fleet.clone());
        let owners = Owners::new(manifests, &known, &[]);
        let mut unknown = HashMap::<&str, ByOwner>::new();
        let mut named_for = |kind, key: &MachineKey, spec| {
            let (id, vpc) = survey.vpc_of(&key.namespace, spec)?;
            let unknown = unknown.entry(id).or_insert_with(|| owners.unknown(&vpc.instances));
            Some((vpc, unknown.get(&(kind, key.name.as_str()))?.clone()))
        };
        let mut taken: HashSet<String> = known.machines.keys().map(|key| key.name.clone()).collect();
        taken.extend(known.machines.values().filter_map(|machine| Some(self.vsi_of(machine)?.name.clone())));

        // A hand-written Machine is rebuilt from its manifest, and a set's keeps its spec through a replacement.
        for written in &manifests.machines {
            if let Some((vpc, _)) = named_for(Kind::Machine, &written.key(), &written.spec) {
                self.adopt_namesake(import::new_machine(written), vpc, &mut taken);
            }
        }
        for old in vacant {
            let Some((_, vpc)) = survey.vpc_of(&old.metadata.namespace, &old.spec) else { continue };
            let mut machine = import::new_machine(old);
            machine.metadata.owner_references.clone_from(&old.metadata.owner_references);
            if self.adopt_namesake(machine, vpc, &mut taken)
                && let Some(set) = set_of(old).and_then(|set| backup.sets.get(&set))
            {
                self.store_set(set);
            }
        }
        let stored = |set: &MachineSet| backup.sets.get(&set.metadata.key()).map(|set| &**set);
        let written = manifests.sets.iter().map(|set| (import::merged_set(set, stored(set)), set));
        for (set, source) in written.chain(backup.sets.values().map(|set| ((**set).clone(), &**set))) {
            let found = named_for(Kind::MachineSet, &set.metadata.key(), &source.spec.template.spec);
            let Some((vpc, names)) = found else { continue };
            for name in names {
                if self.adopt_namesake(import::new_member(&set, &name), vpc, &mut taken) {
                    self.store_set(&set);
                }
            }
        }
        let emptied = backup.sets.keys().filter(|key| !self.fleet.sets.contains_key(key));
        self.steps.extend(emptied.map(|key| (Subject::set(key.clone()), Step::EmptySet)));
    }

    /// Stores the new `machine` if `vpc` has a VSI of its name, and that name is not `taken`.
    fn adopt_namesake(&mut self, mut machine: Machine, vpc: &Vpc, taken: &mut HashSet<String>) -> bool {
        let fits = |vsi: &&Instance| vsi.name == machine.name() && vsi.status != InstanceStatus::Deleting;
        let Some(vsi) = vpc.instances.iter().find(fits).filter(|vsi| taken.insert(vsi.name.clone())) else {
            return false;
        };
        machine.adopt(vsi, &vpc.account);
        // A scale-down goes by age.
        machine.metadata.creation_timestamp = Some(vsi.created_at);
        let subject = Subject::machine(machine.key());
        self.revive(&subject);
        self.steps.push((subject, Step::Adopted { vsi: vsi.id.clone() }));
        self.fleet.machines.insert(machine.key(), machine.into());
        true
    }

    /// One that is stored already is the loop's to update.
    fn store_set(&mut self, set: &MachineSet) {
        self.revive(&Subject::set(set.metadata.key()));
        self.fleet.sets.entry(set.metadata.key()).or_insert_with(|| set.clone().into());
    }

    fn revive(&mut self, subject: &Subject) {
        if self.fleet.deleted.remove(subject) {
            self.steps.push((subject.clone(), Step::Revived));
        }
    }

    /// A member that was added since the backup would count as someone else's, and stay behind when its VSI goes.
    fn claim_pool_members(&mut self) {
        let sets = self.manifests.sets.iter().map(|set| (Subject::set(set.metadata.key()), &set.spec.template.spec));
        let machines = self.manifests.machines.iter().map(|machine| (Subject::machine(machine.key()), &machine.spec));
        let written: BTreeMap<_, _> = sets.chain(machines).collect();
        for (key, mut machine) in self.fleet.machines.clone() {
            let Some(vsi) = self.vsi_of(&machine) else { continue };
            let owner = set_of(&machine).map_or_else(|| Subject::machine(key.clone()), Subject::set);
            let specs = written.get(&owner).copied().into_iter().chain([&machine.spec]);
            for wanted in specs.flat_map(|spec| spec.provider().spec.load_balancer_pool_members).collect::<Vec<_>>() {
                if let Some((pool, listed)) = self.survey.pool(&vsi.vpc_id, &wanted)
                    && Arc::make_mut(&mut machine).claim_member(vsi, &wanted, pool, listed)
                {
                    self.steps.push((Subject::machine(key.clone()), Step::InPool(wanted)));
                }
            }
            self.fleet.machines.insert(key, machine);
        }
    }

    /// Forgets the `vacant` Machines, apart from those that may have left something for the loop to remove.
    fn let_go(&mut self, vacant: Vec<Arc<Machine>>, now: Time) {
        let members = self.fleet.machines.values().flat_map(|machine| machine.pool_members());
        // An address is used again, and a member that was left behind then serves another VSI.
        let taken: HashSet<String> = members.filter_map(|member| member.id).collect();
        let written: HashSet<_> = self.manifests.machines.iter().map(Machine::key).collect();
        for old in vacant {
            let (key, subject) = (old.key(), Subject::machine(old.key()));
            let has_members = self.survey.may_have_member_of(&old, &taken);
            let mut left = old.pool_members();
            left.retain(|member| has_members && member.id.as_ref().is_some_and(|id| !taken.contains(id)));
            if let Some(successor) = self.fleet.machines.get_mut(&key) {
                left.extend(successor.pool_members());
                Arc::make_mut(successor).set_pool_members(left);
                continue;
            }
            let had_vsi = old.record().is_ok_and(|record| record.vsi.is_some());
            // Nothing but a person brings such a Machine back, whether it was deleted since or has lost its VSI.
            let was_to_stay = had_vsi && !old.is_deleting() && !matches!(old.state(), MachineState::Replacing { .. });
            if was_to_stay && old.set_name().is_none() && written.contains(&key) {
                self.fleet.deleted.insert(subject.clone());
            }
            // The loop takes a deleted Machine's namesake for its own, so none may be in the way.
            let is_name_free = self.fleet.named(Kind::Machine, &key.name).is_empty();
            let has_remains = has_members || self.vsi_of(&old).is_some() || self.fleet.cluster.is_some();
            if had_vsi && has_remains && is_name_free {
                let mut machine = Arc::unwrap_or_clone(old);
                machine.set_pool_members(left);
                machine.metadata.deletion_timestamp.get_or_insert(now);
                machine.spec.lifecycle_hooks = LifecycleHooks::default();
                self.fleet.machines.insert(key, machine.into());
                self.steps.push((subject, Step::Leaving));
            } else {
                self.steps.push((subject, Step::Forgotten { had_vsi }));
            }
        }
    }

    /// One that was cancelled since the backup must not resume.
    fn drop_rollouts(&mut self) {
        let open = std::mem::take(&mut self.fleet.rollouts).into_iter().filter(|(_, rollout)| rollout.is_open());
        self.steps.extend(open.map(|(set, _)| (Subject::set(set), Step::RolloutDropped)));
    }

    /// Each Machine gets the longer of its holds in the backup and in the `present` state.
    fn keep_holds(&mut self, present: &Fleet, now: Time) {
        for (key, machine) in &mut self.fleet.machines {
            let old = self.fleet.holds.get(key).copied();
            let Some(until) = old.max(present.holds.get(key).copied()).filter(|until| *until > now) else { continue };
            // A Machine without a uid has just been adopted, and does not show the backup's hold.
            if old != Some(until) || machine.metadata.uid.is_none() {
                set_hold(&mut Arc::make_mut(machine).metadata, Some(until));
                self.fleet.holds.insert(key.clone(), until);
                self.steps.push((Subject::machine(key.clone()), Step::Held(until)));
            }
        }
    }

    /// A set whose manifest gives no `replicas` keeps its stored size, which must not be the backup's if it has grown.
    fn make_room(&mut self) {
        let sized = self.manifests.sets.iter().filter(|set| set.spec.replicas.is_some());
        let sized: HashSet<_> = sized.map(|set| set.metadata.key()).collect();
        let counts: Vec<_> = self.fleet.members().into_iter().map(|(key, members)| (key, members.len())).collect();
        for (key, count) in counts.into_iter().filter(|(key, _)| !sized.contains(key)) {
            let count = u32::try_from(count).unwrap_or(u32::MAX);
            if let Some(set) = self.fleet.sets.get_mut(&key).filter(|set| set.replicas() < count) {
                Arc::make_mut(set).spec.replicas = Some(count);
                self.steps.push((Subject::set(key), Step::Resized(count)));
            }
        }
    }
}
