//! The changes for one set: its own, its size, its rollout and its recovery.

use std::collections::BTreeSet;

use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet};

use super::change::{Action, Why};
use super::members::Members;
use super::planner::Planner;
use super::{import, live_fields, recovery, replicas, rolling};
use crate::standalone::fleet::{Subject, differs_from_template, has_no_vsi};
use crate::standalone::outdated::Template;
use crate::standalone::rollout::{Halt, HaltCause, Rollout};

impl Planner<'_> {
    pub(super) fn set(
        &mut self,
        written: &MachineSet,
        machines: &[&Machine],
        leaving: &[&Machine],
        marked: &BTreeSet<MachineKey>,
    ) {
        let subject = Subject::set(written.metadata.key());
        if self.fleet.deleted.contains(&subject) {
            return;
        }
        let stored = self.fleet.sets.get(&subject.key).map(|stored| &**stored);
        let set = import::merged_set(written, stored);
        match stored {
            None => self.change(subject.clone(), Action::AddSet(set.clone().into()), "it is new in the manifests"),
            Some(stored) if *stored == set => {}
            Some(stored) => {
                let why = match stored.spec.template == set.spec.template {
                    true => "its manifest has changed",
                    false => "its template has changed, which by itself rebuilds no Machine",
                };
                self.change(subject.clone(), Action::UpdateSet(set.clone().into()), why);
            }
        }

        let (fleet, terms) = (self.fleet, self.terms);
        let template = Template::new(&subject.key.namespace, &set.spec.template.spec, Some(self.manifests), fleet);
        let going = self.resize(&subject, &Members { set: &set, template, machines, leaving, fleet, terms }, marked);
        for machine in machines.iter().filter(|machine| !going.contains(machine.name())) {
            // Otherwise a mistake in the template would leave Machines that can never be built, and count as replicas.
            if machine.waiting_for().is_some() && has_no_vsi(machine) && differs_from_template(machine, &set) {
                let mut updated = (*machine).clone();
                updated.spec.provider_spec = set.spec.template.spec.provider_spec.clone();
                self.update(machine, updated, "it has no VSI yet, so it takes its set's new template");
            } else if let Some(updated) = live_fields::followed(machine, &set).filter(|_| !machine.has_failed()) {
                self.update(machine, updated, "it takes its set's pools and fallback profiles");
            }
        }
    }

    /// Adds and deletes Machines, and returns the names of those that go. One plan deletes for one reason only, as each
    /// counts on the Machines that it leaves.
    fn resize<'m>(
        &mut self,
        subject: &Subject,
        members: &Members<'m>,
        marked: &BTreeSet<MachineKey>,
    ) -> BTreeSet<&'m str> {
        let (has, wants) = (members.machines.len(), members.replicas());
        let step = self.fleet.rollouts.get(&subject.key).filter(|stored| stored.is_open()).and_then(|stored| {
            let (rollout, step) = rolling::next(members, stored);
            self.rollout(subject, rollout);
            step
        });
        let step = step.unwrap_or(rolling::Step { grow: wants.saturating_sub(has), ..Default::default() });
        if step.grow > 0 {
            let why = match has + step.grow > wants {
                true => format!("its rollout adds {}", step.grow),
                false => format!("it has {has} of {wants} replicas"),
            };
            self.change(subject.clone(), Action::Grow(step.grow), why);
        }

        let is_spared = |machine: &Machine| step.spared.iter().any(|spared| spared.name() == machine.name());
        let candidates = members.machines.iter().copied().filter(|machine| !is_spared(machine));
        let surplus = replicas::surplus(members, candidates, has.saturating_sub(wants + step.surge), marked);
        let going: Vec<_> = if !surplus.is_empty() {
            let why = |reason| Why::about(subject, format!("is scaled down to {wants}, and this Machine {reason}"));
            surplus.into_iter().map(|(machine, reason)| (machine, Action::Retire, why(reason))).collect()
        } else if !step.remove.is_empty() {
            step.remove.into_iter().map(|(machine, why)| (machine, Action::Roll, Why::about(subject, why))).collect()
        } else {
            self.recovery(members).filter(|_| step.grow == 0).into_iter().collect()
        };
        let names = going.iter().map(|(machine, ..)| machine.name()).collect();
        going.into_iter().for_each(|(machine, action, why)| self.change(Subject::machine(machine.key()), action, why));
        names
    }

    fn recovery<'m>(&mut self, members: &Members<'m>) -> Option<(&'m Machine, Action, Why)> {
        let step = recovery::next(members)?;
        let text = step.describe(members.machines.len());
        self.plan.depends_on_time = true;
        match step {
            recovery::Step::Replace(machine, loss) => return Some((machine, Action::Recover(loss), text.into())),
            recovery::Step::Brake { .. } => self.plan.warnings.push(text),
            recovery::Step::Wait { .. } | recovery::Step::Keep(_) => self.plan.notes.push(text),
        }
        None
    }

    /// Without its manifest a set is left as it is.
    pub(super) fn unlisted_set(&mut self, subject: &Subject) {
        if let Some(stored) = self.fleet.rollouts.get(&subject.key).filter(|it| it.is_open() && self.terms.may_roll) {
            let halt = Some(Halt { cause: HaltCause::Unlisted, machine: None });
            self.rollout(subject, Rollout { halt, ..(**stored).clone() });
        }
    }

    fn rollout(&mut self, subject: &Subject, rollout: Rollout) {
        self.plan.depends_on_time = true;
        if rollout.halt.is_some() {
            self.plan.warnings.push(rollout.explain(&subject.key, self.fleet));
        }
        if self.fleet.rollouts.get(&subject.key).is_none_or(|stored| **stored != rollout) {
            let why = format!("it {}", rollout.describe(&subject.key, self.fleet));
            self.change(subject.clone(), Action::Rollout(rollout.into()), why);
        }
    }
}
