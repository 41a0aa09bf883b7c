//! Keeps additions from doubling a fleet, and says which VSIs they take over.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use ibmcloud_provider::machine::{Machine, MachineSet, ProviderSpec};

use super::capacity::{Capacity, Present};
use super::untracked_instances::{ByOwner, Owners};
use super::{Credential, FailedCheck, Findings, Guard, Scope, credential};
use crate::manifests::Kind;
use crate::output::first_few;
use crate::standalone::fleet::{Fleet, Subject};
use crate::standalone::plan::{Action, Change, import};

/// The objects whose untracked VSIs are looked for in one VPC.
struct Search {
    spec: ProviderSpec,
    subjects: BTreeSet<Subject>,
}

impl Guard<'_> {
    /// Looks for VSIs that are named for what `changes` add, and that `fleet` does not know.
    pub(super) async fn untracked_instances(
        &self,
        fleet: &Fleet,
        changes: &[Change],
        adopt: bool,
        scope: Scope,
        findings: &mut Findings,
    ) {
        let names = Owners::new(self.manifests, fleet, changes);
        let added: BTreeSet<&Subject> =
            changes.iter().filter(|change| change.action.adds()).map(|change| &change.subject).collect();
        let merged = |set: &MachineSet| import::merged_set(set, fleet.sets.get(&set.metadata.key()).map(|it| &**it));
        let sets: HashMap<_, _> = self.manifests.sets.iter().map(|set| (set.metadata.key(), set)).collect();
        let members = fleet.members();
        let single = if adopt && scope == Scope::AllSets { self.single_machines(fleet) } else { BTreeMap::new() };
        for ((credential, ..), Search { spec, subjects }) in self.by_vpc(fleet, changes, scope, &single) {
            let listing = async {
                let cloud = self.cloud(&credential)?;
                let vpc_id = cloud.find_vpc(&spec).await?;
                cloud.instances(&vpc_id, Duration::ZERO).await.map(|instances| (vpc_id, instances))
            };
            let waiting: Vec<_> = subjects.iter().filter(|subject| added.contains(subject)).cloned().collect();
            match listing.await {
                Ok((vpc_id, instances)) => {
                    let present = (scope == Scope::AllSets).then(|| Present::new(&vpc_id, &instances));
                    let capacity = |Subject { kind, key }: &Subject| match (kind, sets.get(key)) {
                        (Kind::MachineSet, Some(set)) => Capacity::in_set(
                            &merged(set),
                            members.get(key).map_or(&[], Vec::as_slice),
                            present.as_ref(),
                        ),
                        _ => Capacity::NEW_MACHINE,
                    };
                    findings.check_adoption(&spec.vpc, &subjects, capacity, &names.unknown(&instances), adopt);
                    for (subject, machine) in subjects.iter().filter_map(|subject| single.get_key_value(subject)) {
                        if present.as_ref().is_some_and(|present| present.has_rebuilt(machine)) {
                            findings.displaced.push(machine.key());
                            findings.cleared.insert(subject.clone(), vec![machine.name().into()]);
                        }
                    }
                }
                Err(_) if waiting.is_empty() => {}
                Err(error) => {
                    let task = format!("cannot look for existing VSIs of {}, so nothing is added", first_few(waiting));
                    findings.failed_checks.push(FailedCheck { task, error });
                }
            }
        }
    }

    /// The stored Machines that the manifests would add again if the state lacked them.
    fn single_machines<'f>(&self, fleet: &'f Fleet) -> BTreeMap<Subject, &'f Machine> {
        let written = self.manifests.machines.iter().filter(|written| written.set_name().is_none());
        let stored = written.filter_map(|written| fleet.machines.get(&written.key()));
        let single = stored.filter(|machine| machine.set_name().is_none() && !machine.is_deleting());
        single.map(|machine| (Subject::machine(machine.key()), &**machine)).collect()
    }

    fn by_vpc(
        &self,
        fleet: &Fleet,
        changes: &[Change],
        scope: Scope,
        single: &BTreeMap<Subject, &Machine>,
    ) -> BTreeMap<(Credential, String, String), Search> {
        let sets: HashMap<_, _> =
            self.manifests.sets.iter().map(|set| (set.metadata.key(), &set.spec.template.spec)).collect();
        let additions = changes.iter().filter_map(|Change { subject, action, .. }| match action {
            Action::AddMachine(machine) | Action::MoveMachine(machine) => Some((subject.clone(), &machine.spec)),
            Action::AddSet(_) | Action::Grow(_) => Some((subject.clone(), *sets.get(&subject.key)?)),
            _ => None,
        });
        let stored = fleet.sets.keys().filter(|_| scope == Scope::AllSets);
        let stored = stored.filter_map(|key| Some((Subject::set(key.clone()), *sets.get(key)?)));
        let mut places = BTreeMap::new();
        let single = single.iter().map(|(subject, machine)| (subject.clone(), &machine.spec));
        for (subject, spec) in additions.chain(stored).chain(single) {
            let spec = spec.provider().spec;
            let place = (credential(&subject.key.namespace, &spec), spec.vpc.clone(), spec.network_group().to_owned());
            places.entry(place).or_insert_with(|| Search { spec, subjects: BTreeSet::new() }).subjects.insert(subject);
        }
        places
    }
}

impl Findings {
    fn check_adoption(
        &mut self,
        vpc: &str,
        subjects: &BTreeSet<Subject>,
        capacity: impl Fn(&Subject) -> Capacity,
        unknown: &ByOwner,
        adopt: bool,
    ) {
        let mut refused = Vec::new();
        for subject in subjects {
            let found = unknown.get(&(subject.kind, &subject.key.name)).cloned().unwrap_or_default();
            match capacity(subject).fit(found.len()) {
                _ if !adopt && !found.is_empty() => refused.extend(found),
                // Taking them all over would at once delete some.
                Err(lacking) => self.conflicts.push(format!(
                    "{subject} has room for {} of the {} VSIs that are named for it ({}). \
                     Raise its replicas by {lacking} to adopt them all, and scale it down afterwards.",
                    found.len().saturating_sub(lacking),
                    found.len(),
                    first_few(&found),
                )),
                Ok(displaced) => {
                    self.displaced.extend(displaced);
                    self.cleared.insert(subject.clone(), found);
                }
            }
        }
        if !refused.is_empty() {
            self.conflicts.push(format!(
                "VPC {vpc} has VSIs that are named for these manifests and that this state does not know: {}. \
                 Either the state was lost or is an old copy, or another vsictl or a cluster manages them. \
                 Name the right directory with --state or, if nothing else manages them, take them over: \
                 with `vsictl restore` from a backup or an old copy, or else with --adopt.",
                first_few(&refused)
            ));
        }
    }
}
