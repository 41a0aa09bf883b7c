//! A set's Machines as a rollout, a recovery and a scale-down see them.

use std::time::Duration;

use ibmcloud_provider::lifecycle::Reasons;
use ibmcloud_provider::machine::names::{condition, provider_condition};
use ibmcloud_provider::machine::{Machine, MachineSet, Membership, Settings, Unhealthy, Verdict};
use ibmcloud_provider::{Time, between};

use super::planner::Terms;
use crate::standalone::fleet::Fleet;
use crate::standalone::outdated::Template;
use crate::standalone::progress::{PATIENCE, is_given_up, is_settled, time_to_settle};

/// One set, as the manifests have it, and its stored Machines.
pub(super) struct Members<'a> {
    pub set: &'a MachineSet,
    pub template: Template,
    /// Those that count as its replicas.
    pub machines: &'a [&'a Machine],
    /// Those that are being deleted, or are about to be. They may still have a VSI.
    pub leaving: &'a [&'a Machine],
    pub fleet: &'a Fleet,
    pub terms: &'a Terms,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// It has joined, is healthy, and is in its pools.
    Serving,
    /// It may get there by itself.
    Coming,
    /// It is not expected to.
    Stuck,
}

impl Members<'_> {
    pub(super) fn replicas(&self) -> usize {
        self.set.replicas() as usize
    }

    pub(super) fn outdated(&self, machine: &Machine) -> Vec<String> {
        self.template.outdates(machine, self.fleet)
    }

    /// None if one of them cannot be read, as it may be a misspelt request to keep the server.
    pub(super) fn settings(&self, machine: &Machine) -> Option<Settings> {
        let layers = [&self.set.metadata.annotations, &machine.metadata.annotations];
        let (settings, problems) = self.terms.settings.overridden_by(&layers);
        problems.is_empty().then_some(settings)
    }

    pub(super) fn is_held(&self, machine: &Machine) -> bool {
        self.settings(machine).is_none_or(|settings| settings.hold_at(self.terms.now).is_some())
    }

    pub(super) fn standing(&self, machine: &Machine) -> Standing {
        match is_settled(machine) && self.is_in_its_pools(machine) {
            true => Standing::Serving,
            false if self.is_stuck(machine) => Standing::Stuck,
            false => Standing::Coming,
        }
    }

    /// The condition alone would not do: it is absent until a pass has come to the pools. Nor would the Machine's own
    /// spec, which takes the template's pools only with this plan.
    fn is_in_its_pools(&self, machine: &Machine) -> bool {
        let members = &machine.status.provider_status.pool_members;
        let is_in =
            |wanted: &Membership| members.iter().any(|it| it.wanted == *wanted && (it.id.is_some() || it.foreign));
        self.template.spec.load_balancer_pool_members.iter().all(is_in)
    }

    /// A VSI that is replaced once has not failed yet: most of those then join.
    fn is_stuck(&self, machine: &Machine) -> bool {
        let has_lasted =
            |since: Option<Time>, long: Duration| since.is_some_and(|it| between(it, self.terms.now) >= long);
        if is_given_up(machine, &Reasons::new(), self.terms.now) {
            return true;
        }
        if machine.has_joined() {
            return machine
                .unhealthy()
                .is_some_and(|it| !matches!(it, Unhealthy::BeingRestarted | Unhealthy::InstanceChanging));
        }
        let deadline = self.settings(machine).map_or(self.terms.settings.boot_deadline, |it| it.boot_deadline);
        let create =
            machine.status.provider_status.condition(provider_condition::CREATED).filter(|it| it.status == "False");
        let began = machine.record().ok().and_then(|record| Some(record.boot_began(record.vsi.as_ref()?.created_at)));
        let judged = machine.status.condition(condition::NODE_JOINED).and_then(|it| it.last_transition_time);
        let is_kept_unjoined = match machine.verdict() {
            None | Some(Verdict::Booting | Verdict::Replacing | Verdict::WaitingForCapacity) => false,
            // Otherwise it waits for its cohort's trials, or for a restart.
            Some(Verdict::ReplacementHeld) => self.is_held(machine),
            Some(Verdict::ReplacementDisabled) => true,
            // One read that fails at the deadline must not count.
            Some(_) => has_lasted(began, deadline.saturating_add(PATIENCE)) && has_lasted(judged, PATIENCE),
        };
        is_kept_unjoined
            || has_lasted(create.and_then(|it| it.last_transition_time), PATIENCE)
            || has_lasted(machine.metadata.creation_timestamp, time_to_settle(deadline))
    }
}

/// Whether the Machine has joined and has not been given up since, whatever its health.
pub(super) fn is_joined(machine: &Machine) -> bool {
    machine.has_joined() && !machine.has_failed()
}
