//! Makes an edit wait if it would delete a Machine that has joined, unprotect a VSI or take one out of a pool, so that
//! a mistake can be undone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ibmcloud_provider::machine::{Machine, MachineKey, Phase, Settings, Verdict};
use tokio::time::Instant;

use crate::manifests::{Kind, Manifests};
use crate::output::first_few;
use crate::standalone::fleet::{Fleet, set_of};
use crate::standalone::plan::{Action, Change, Plan, Terms, plan};

/// Long enough to see the warning and undo the edit, and for a checkout or a sync to finish.
pub(crate) const DEFAULT_DELETE_DELAY: Duration = Duration::from_secs(60);

/// When a plan deletes a Machine.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum When {
    Deferred,
    Now,
}

fn deletions(plan: &Plan, counts: fn(&Action) -> bool) -> BTreeMap<&MachineKey, When> {
    let deletes = |change: &&Change| counts(&change.action) && change.subject.kind == Kind::Machine;
    let lists = [(&plan.deferred, When::Deferred), (&plan.changes, When::Now)].into_iter();
    lists.flat_map(|(list, when)| list.iter().filter(deletes).map(move |change| (&change.subject.key, when))).collect()
}

/// What an edit would delete, and the manifests in force would not, or not yet.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Losses {
    pub joined: BTreeSet<MachineKey>,
    pub others: BTreeSet<MachineKey>,
    /// Machines whose VSI only a hook or a setting keeps, which the edit takes away.
    pub unprotected: BTreeSet<MachineKey>,
    /// Machines that the edit takes out of a load balancer's pool.
    pub unpooled: BTreeSet<MachineKey>,
}

fn unpooled(plan: &Plan) -> BTreeSet<MachineKey> {
    let leaves_a_pool = |machine: &Machine| {
        let listed = machine.spec.provider().spec.load_balancer_pool_members;
        machine.status.provider_status.pool_members.iter().any(|it| it.id.is_some() && !listed.contains(&it.wanted))
    };
    let leaves = |change: &&Change| matches!(&change.action, Action::UpdateMachine(new) if leaves_a_pool(new));
    plan.changes.iter().filter(leaves).map(|change| change.subject.key.clone()).collect()
}

/// The Machines from which `plan` takes the hook or the setting that keeps their VSI. `base` is what the flags set.
fn unprotected(plan: &Plan, fleet: &Fleet, base: &Settings) -> BTreeSet<MachineKey> {
    let mut edited = fleet.clone();
    for Change { subject, action, .. } in &plan.changes {
        match action {
            Action::UpdateMachine(new) => drop(edited.machines.insert(subject.key.clone(), (**new).clone().into())),
            Action::UpdateSet(new) => drop(edited.sets.insert(subject.key.clone(), (**new).clone().into())),
            _ => {}
        }
    }
    let settings = |machine: &Machine, fleet: &Fleet| {
        let of_set = set_of(machine).and_then(|set| fleet.sets.get(&set)).map(|set| &set.metadata.annotations);
        base.overridden_by(&of_set.into_iter().chain([&machine.metadata.annotations]).collect::<Vec<_>>()).0
    };
    let loses_protection = |before: &Machine, after: &Machine| match before.verdict() {
        _ if before.is_deleting() => before.spec.lifecycle_hooks != after.spec.lifecycle_hooks,
        Some(
            Verdict::Booting | Verdict::WaitingForCapacity | Verdict::ReplacementDisabled | Verdict::ReplacementHeld,
        ) => settings(before, fleet).keeps_more_than(&settings(after, &edited)),
        _ => false,
    };
    let machines = fleet.machines.iter().filter(|(key, before)| loses_protection(before, &edited.machines[key]));
    machines.map(|(key, _)| key.clone()).collect()
}

/// What `edit` loses that the manifests `in_force` do not, and all the Machines that it deletes, now or later.
pub(crate) fn weigh(
    edit: &Manifests,
    in_force: &Manifests,
    fleet: &Fleet,
    terms: &Terms,
) -> (Losses, BTreeSet<MachineKey>) {
    // A rollout's surge hides a scale-down, which its next steps would then carry out.
    let without_rollouts =
        fleet.rollouts.values().any(|it| it.is_open()).then(|| Fleet { rollouts: BTreeMap::new(), ..fleet.clone() });
    let (mut losses, mut deleted) = (Losses::default(), BTreeSet::new());
    for fleet in without_rollouts.iter().chain([fleet]) {
        let [edit, in_force] = [edit, in_force].map(|manifests| plan(manifests, fleet, terms));
        let mut found = Losses::of(&edit, &in_force, fleet, &terms.settings);
        found.joined.append(&mut losses.joined);
        found.others.append(&mut losses.others);
        losses = found;
        deleted.extend(deletions(&edit, Action::deletes).into_keys().cloned());
    }
    (losses, deleted)
}

impl Losses {
    pub(crate) fn of(edit: &Plan, in_force: &Plan, fleet: &Fleet, base: &Settings) -> Self {
        let earlier = deletions(in_force, Action::deletes);
        let new = deletions(edit, Action::deletes).into_iter().filter(|(key, when)| Some(when) > earlier.get(key));
        let (unprotected, unpooled) = (unprotected(edit, fleet, base), unpooled(edit));
        Self { unprotected, unpooled, ..Self::deleting(new.map(|(key, _)| key), fleet) }
    }

    /// What `plan` deletes beyond `known_deletions`. A scale-down picks again each round, and the fleet may have changed.
    pub(crate) fn beyond(known_deletions: &BTreeSet<MachineKey>, plan: &Plan, fleet: &Fleet) -> Self {
        // A rollout or a recovery goes on by itself, and not by an edit.
        let planned = deletions(plan, |action| matches!(action, Action::Retire | Action::Prune));
        let new = planned.into_iter().filter(|(key, when)| *when == When::Now && !known_deletions.contains(key));
        Self::deleting(new.map(|(key, _)| key), fleet)
    }

    fn deleting<'a>(keys: impl Iterator<Item = &'a MachineKey>, fleet: &Fleet) -> Self {
        let has_joined = |it: &Machine| it.has_joined() && it.status.phase != Some(Phase::Failed);
        let (joined, others) = keys.cloned().partition(|key| fleet.machines.get(key).is_some_and(|it| has_joined(it)));
        Self { joined, others, ..Self::default() }
    }

    /// The losses for which an edit waits.
    pub(crate) fn needing_delay(&self) -> BTreeSet<MachineKey> {
        &(&self.joined | &self.unprotected) | &self.unpooled
    }

    /// What the manifests do, as the rest of a sentence.
    pub(crate) fn describe(&self) -> String {
        let kinds = [
            ("delete Machines that have joined", &self.joined),
            ("take away the hook or the setting that keeps the VSI of", &self.unprotected),
            ("take Machines out of a pool", &self.unpooled),
        ];
        let found = kinds.into_iter().filter(|(_, keys)| !keys.is_empty());
        let parts = found.map(|(what, keys)| format!("{what}: {}", first_few(keys.iter().map(|key| &key.name))));
        parts.collect::<Vec<_>>().join(", and ")
    }
}

/// What becomes of an edit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    Apply,
    /// It waits for the whole delay, from now.
    Announce,
    /// It deletes nothing that was not announced, and waits for the rest of that delay.
    Wait(Duration),
}

/// The current edit's wait. It uses real time on any clock, because it is for a person to react in.
#[derive(Debug)]
pub(crate) struct DeleteDelay {
    pub length: Duration,
    announced: Option<(BTreeSet<MachineKey>, Instant)>,
}

impl DeleteDelay {
    pub(crate) fn new(length: Duration) -> Self {
        Self { length, announced: None }
    }

    pub(crate) fn decide(&mut self, losses: &Losses, now: Instant) -> Decision {
        let needing_delay = losses.needing_delay();
        if needing_delay.is_empty() || self.length.is_zero() {
            return Decision::Apply;
        }
        match &self.announced {
            // Otherwise a tool that touches the files every half minute would hold a scale-down up for ever.
            Some((machines, since)) if needing_delay.is_subset(machines) => {
                let left = self.length.saturating_sub(now.duration_since(*since));
                if left.is_zero() { Decision::Apply } else { Decision::Wait(left) }
            }
            _ => {
                self.announced = Some((&needing_delay | &losses.others, now));
                Decision::Announce
            }
        }
    }

    /// Ends the wait. True if there was one.
    pub(crate) fn end(&mut self) -> bool {
        self.announced.take().is_some()
    }
}
