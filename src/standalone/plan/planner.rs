//! Compares the manifests with the stored fleet, and lists the changes.

use std::collections::{BTreeMap, BTreeSet};

use ibmcloud_provider::Time;
use ibmcloud_provider::machine::{Machine, MachineKey, MachineStatus, Phase, Settings};

use super::change::{Action, Change, Why};
use super::pruning::Pruning;
use super::{credentials, import, replicas};
use crate::manifests::{Kind, Manifests};
use crate::standalone::fleet::{Fleet, Subject, has_no_vsi, set_of};

/// The changes that make the fleet what the manifests say, in the order in which they are made.
#[derive(Debug, Clone, Default)]
pub(crate) struct Plan {
    pub changes: Vec<Change>,
    /// What `--prune` deletes once all that the manifests ask for exists and has joined.
    pub deferred: Vec<Change>,
    /// What is left as it is, though the user may expect otherwise.
    pub notes: Vec<String>,
    /// The rollouts and recoveries that have stopped, and why.
    pub warnings: Vec<String>,
    /// The same fleet can give another plan later, as when a hold ends.
    pub depends_on_time: bool,
}

/// What a plan goes by, beside the manifests and the fleet.
#[derive(Debug, Clone)]
pub(crate) struct Terms {
    pub prune: bool,
    /// What the flags set.
    pub settings: Settings,
    pub now: Time,
    /// If not, each rollout stands still: the manifests may be about to change, or a status may be out of date.
    pub may_roll: bool,
    /// It stands still because the files cannot be used, which lasts until a person mends them.
    pub are_files_refused: bool,
}

impl Terms {
    /// Those under which nothing is pruned, and nothing stands still.
    pub(crate) fn new(settings: Settings, now: Time) -> Self {
        Self { prune: false, settings, now, may_roll: true, are_files_refused: false }
    }
}

/// The same as [`plan`], once the `displaced` Machines have left the fleet.
pub(crate) fn plan_displacing(manifests: &Manifests, fleet: &Fleet, terms: &Terms, displaced: &[MachineKey]) -> Plan {
    let (mut rest, why) = (fleet.clone(), "it has no VSI of its own, and makes room for one that is adopted");
    let gone = displaced.iter().filter(|key| rest.machines.remove(key).is_some());
    let changes: Vec<_> = gone
        .map(|key| Change { subject: Subject::machine(key.clone()), action: Action::Displace, why: why.into() })
        .collect();
    let plan = plan(manifests, &rest, terms);
    Plan { changes: [changes, plan.changes].concat(), ..plan }
}

/// What `manifests` mean for `fleet`, given that they have passed the preflight.
pub(crate) fn plan(manifests: &Manifests, fleet: &Fleet, terms: &Terms) -> Plan {
    let sets = manifests.sets.iter().map(|set| Subject::set(set.metadata.key()));
    let listed = sets.chain(manifests.machines.iter().map(|machine| Subject::machine(machine.key()))).collect();
    let mut planner = Planner { manifests, fleet, terms, listed, plan: Plan::default() };
    let (members, preempted, leaving) = (fleet.members(), fleet.preempted(), fleet.leaving());
    let members_of = |set: &MachineKey| members.get(set).map_or(&[][..], Vec::as_slice);
    let preempted_of = |set: &MachineKey| preempted.get(set).map_or(&[][..], Vec::as_slice);
    // Only with its owner: any other manifest would build the Machine again once it is gone.
    let marked =
        manifests.machines.iter().filter(|machine| machine.set_name().is_some() && replicas::is_marked(machine));
    let marked = marked.map(Machine::key).collect();

    for set in &manifests.sets {
        for machine in preempted_of(&set.metadata.key()) {
            planner.change(Subject::machine(machine.key()), Action::Recycle, "its spot VSI was pre-empted");
        }
        let leaving = leaving.get(&set.metadata.key()).map_or(&[][..], Vec::as_slice);
        planner.set(set, members_of(&set.metadata.key()), leaving, &marked);
    }
    for machine in &manifests.machines {
        planner.machine(machine);
    }
    planner.rename_credentials(credentials::renamed(manifests, fleet));
    let pruning = if terms.prune { Pruning::of(manifests, fleet) } else { Pruning::Never };
    for key in fleet.sets.keys() {
        planner.unless_listed(Subject::set(key.clone()), &[members_of(key), preempted_of(key)].concat(), &pruning);
    }
    for machine in fleet.machines.values().filter(|machine| machine.set_name().is_none() && !machine.is_deleting()) {
        planner.unless_listed(Subject::machine(machine.key()), &[], &pruning);
    }
    for subject in &fleet.deleted {
        planner.deleted(subject);
    }
    planner.plan
}

pub(super) struct Planner<'a> {
    pub manifests: &'a Manifests,
    pub fleet: &'a Fleet,
    pub terms: &'a Terms,
    listed: BTreeSet<Subject>,
    pub plan: Plan,
}

impl Planner<'_> {
    pub(super) fn change(&mut self, subject: Subject, action: Action, why: impl Into<Why>) {
        self.plan.changes.push(Change { subject, action, why: why.into() });
    }

    fn machine(&mut self, written: &Machine) {
        let subject = Subject::machine(written.key());
        let stored = self.fleet.machines.get(&subject.key);
        let listed_set = set_of(written).filter(|set| self.listed.contains(&Subject::set(set.clone())));
        match stored {
            Some(stored) if stored.set_name().is_none() => {
                let held = self.fleet.holds.get(&subject.key).copied();
                if let Some(merged) = import::merged_machine(written, stored, held) {
                    self.update(stored, merged, "its manifest has changed");
                }
                self.plan.notes.extend(stored.was_preempted().then(|| {
                    format!(
                        "{subject} was pre-empted and stays Failed, as it belongs to no MachineSet; \
                         `vsictl delete {subject} --rebuild` builds it again"
                    )
                }));
            }
            None if self.fleet.deleted.contains(&subject) => {}
            None if listed_set.is_none() => {
                self.change(subject, Action::AddMachine(import::new_machine(written).into()), "it is in the manifests");
            }
            _ => self.plan.notes.push(format!("{subject} belongs to a MachineSet, so its own manifest is not used")),
        }
    }

    pub(super) fn update(&mut self, stored: &Machine, mut machine: Machine, why: impl Into<Why>) {
        let mut why = why.into();
        if machine.status.phase == Some(Phase::Failed) && has_no_vsi(&machine) && !machine.is_deleting() {
            machine.status = MachineStatus::default();
            why.text.push_str("; it had failed without a VSI, and starts afresh");
        }
        let moves = machine.set_name().is_none() && has_no_vsi(&machine) && vpc_of(stored) != vpc_of(&machine);
        let action = if moves { Action::MoveMachine } else { Action::UpdateMachine };
        self.change(Subject::machine(machine.key()), action(machine.into()), why);
    }

    fn rename_credentials(&mut self, mut renamed: BTreeMap<MachineKey, String>) {
        // Each change to a Machine starts from the stored one, so a second in one plan would undo the first.
        for change in self.plan.changes.iter().filter(|change| change.subject.kind == Kind::Machine) {
            renamed.remove(&change.subject.key);
        }
        for (key, name) in renamed {
            let Some(stored) = self.fleet.machines.get(&key) else { continue };
            let why = format!("its credentials Secret has left the manifests, so it takes its set's, {name}");
            self.update(stored, credentials::with_secret(stored, &name), why);
        }
    }

    fn unless_listed(&mut self, subject: Subject, members: &[&Machine], pruning: &Pruning) {
        if self.listed.contains(&subject) {
            return;
        }
        if subject.kind == Kind::MachineSet {
            self.unlisted_set(&subject);
        }
        if *pruning == Pruning::Never {
            let note = format!("{subject} is not in the manifests and is kept; --prune or `vsictl delete` deletes it");
            return self.plan.notes.push(note);
        }
        let prune = |subject, why| Change { subject, action: Action::Prune, why };
        let mut pruned = Vec::new();
        for machine in members {
            let member = Subject::machine(machine.key());
            if self.listed.contains(&member) {
                let mut freed = (*machine).clone();
                freed.metadata.owner_references.clear();
                self.update(machine, freed, Why::about(&subject, "is pruned, and the manifests hold this Machine"));
            } else {
                pruned.push(prune(member, Why::about(&subject, "is pruned")));
            }
        }
        pruned.push(prune(subject.clone(), "it is no longer in the manifests".into()));
        let Pruning::Awaits(awaited) = pruning else { return self.plan.changes.extend(pruned) };
        self.plan.deferred.extend(pruned);
        let cause = self.fleet.deleted.contains(awaited).then(|| format!(", and {awaited} stays deleted"));
        self.plan.notes.push(format!(
            "{subject} is pruned only once every Machine in the manifests exists and has joined{}; \
             `vsictl delete` does not wait",
            cause.unwrap_or_default()
        ));
    }

    fn deleted(&mut self, subject: &Subject) {
        if self.listed.contains(subject) {
            self.plan.notes.push(format!(
                "{subject} is in the manifests and stays deleted; `vsictl delete {subject} --rebuild` builds it again"
            ));
        } else {
            self.change(subject.clone(), Action::Forget, "it was deleted, and has left the manifests");
        }
    }
}

fn vpc_of(machine: &Machine) -> [String; 3] {
    let spec = machine.spec.provider().spec;
    [spec.network_group().to_owned(), spec.region, spec.vpc]
}
