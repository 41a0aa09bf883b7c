//! Assigns each Machine its behaviour, and records all that the loop reports of it.

use std::time::Duration;

use ibmcloud_provider::boot::{Cause, Diagnosis, UserData};
use ibmcloud_provider::machine::names::condition::{DELETION_OVERDUE, INSTANCE_DELETED};
use ibmcloud_provider::machine::names::secret_key::USER_DATA;
use ibmcloud_provider::machine::{Machine, Phase, RecordedVsi, ReplacementMode, Verdict};
use ibmcloud_provider::{Time, later};
use mock_ibmcloud::MockCloud;
use secrecy::ExposeSecret as _;

use super::incident::{BAD_IMAGE, Behaviour, Incident};
use super::inputs::{self, Inputs};
use super::rollout::TrackedRollout;
use super::wording::{self, Label};
use crate::manifests::{Kind, Manifests};
use crate::standalone::{Action, Change, Fleet, Report, is_settled};

#[derive(Debug, Clone)]
pub(crate) struct TrackedMachine {
    /// As it was last stored.
    pub machine: Machine,
    pub behaviour: Behaviour,
    pub deadline: Duration,
    /// Its manifests rule out a replacement.
    pub is_protected: bool,
    /// When that ends, if a hold is the only reason.
    pub hold_until: Option<Time>,
    /// Each distinct status that it has had.
    pub changes: Vec<StatusChange>,
    /// The first cause that its status named, and when.
    pub diagnosed: Option<(Cause, Time)>,
    /// The summary of its console that was last shown.
    told: Option<String>,
    pub deletion_was_overdue: bool,
    /// The URL that its user data fetches the config from.
    pub ignition_source: Option<String>,
    pub removed_at: Option<Time>,
}

#[derive(Debug, Clone)]
pub(crate) struct StatusChange {
    pub at: Time,
    pub verdict: Option<Verdict>,
    pub state: Label,
    pub message: String,
}

pub(super) struct Tracker {
    incident: Incident,
    manifests: Manifests,
    cloud: MockCloud,
    /// The control plane is affected only where there is nothing else.
    has_workers: bool,
    affected: usize,
    pub machines: Vec<TrackedMachine>,
    pub rollout: Option<TrackedRollout>,
    /// The changes, by the name of a Machine or set, and the warnings that have not been shown yet.
    pub updates: Vec<(String, StatusChange)>,
    pub warnings: Vec<String>,
}

impl Tracker {
    pub(super) fn new(incident: Incident, inputs: &Inputs, cloud: MockCloud) -> Self {
        let manifests = inputs.manifests.clone();
        let has_workers = manifests.sets.iter().any(|set| set.spec.replicas != Some(0))
            || manifests.machines.iter().any(|machine| !machine.is_control_plane());
        Self {
            incident,
            manifests,
            cloud,
            has_workers,
            affected: 0,
            machines: Vec::new(),
            rollout: inputs.target.clone().map(TrackedRollout::new),
            updates: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub(super) fn on_report(&mut self, report: Report<'_>) {
        match report {
            Report::Stored { after, .. } => self.update(after, false),
            Report::Removed(machine) => self.update(machine, true),
            Report::Change(change) if self.rollout.as_ref().is_some_and(|it| it.is_shown) => self.follow(change),
            // It has been shown among the changes.
            Report::Warning(text) if self.halt().is_some_and(|halt| halt == text) => {}
            Report::Warning(text) => self.warnings.push(text.into()),
            // These speak of the copy of the manifests. What was found in the user's files has been shown.
            Report::Change(_) | Report::Note(_) | Report::Diagnostic(_) => {}
        }
    }

    pub(super) fn get(&self, machine: &Machine) -> Option<&TrackedMachine> {
        self.machines.iter().find(|tracked| tracked.is(machine))
    }

    /// Records a change that the loop has made for the rollout.
    fn follow(&mut self, change: &Change) {
        let at = self.cloud.now();
        let mut halt = None;
        if let (Action::Rollout(stored), Some(rollout)) = (&change.action, &mut self.rollout) {
            rollout.update(stored, at);
            halt = self.halt();
        }
        let (state, message) = match halt {
            Some(halt) => (Label::Halted, halt),
            None => (Label::Change(change.action.verb()), change.why.to_string()),
        };
        let name = match change.subject.kind {
            Kind::Machine => change.subject.key.name.clone(),
            Kind::MachineSet => change.subject.to_string(),
        };
        self.updates.push((name, StatusChange { at, verdict: None, state, message }));
    }

    /// What the loop and `vsictl rollout --wait` say of the rollout, if it is halted.
    fn halt(&self) -> Option<String> {
        let rollout = self.rollout.as_ref().filter(|it| it.stored.halt.is_some())?;
        let present = self.machines.iter().filter(|tracked| tracked.removed_at.is_none());
        let machines = present.map(|tracked| (tracked.machine.key(), tracked.machine.clone().into())).collect();
        Some(rollout.stored.explain(&rollout.target.set, &Fleet { machines, ..Fleet::default() }))
    }

    /// The first Machine that got the bad image.
    pub(super) fn newcomer(&self) -> Option<&TrackedMachine> {
        self.machines.iter().find(|tracked| tracked.behaviour == Behaviour::BadImage)
    }

    fn update(&mut self, machine: &Machine, removed: bool) {
        // The loop reports a new Machine before its first pass, so the mock is ready before the create.
        if self.get(machine).is_none() {
            let tracked = self.track(machine);
            self.machines.push(tracked);
        }
        let at = self.cloud.now();
        let Some(tracked) = self.machines.iter_mut().find(|tracked| tracked.is(machine)) else { return };
        tracked.machine.clone_from(machine);
        tracked.removed_at = removed.then_some(at);
        tracked.deletion_was_overdue |= machine.status.with_reason(INSTANCE_DELETED, DELETION_OVERDUE).is_some();
        let fault = machine.status.provider_status.diagnosis.as_ref().filter(|diagnosis| diagnosis.is_fault());
        tracked.diagnosed = tracked.diagnosed.or(fault.map(|diagnosis| (diagnosis.cause, at)));
        let Some((state, message)) = wording::status(machine, removed) else { return };
        let message = tracked.news(message);
        // A delete that fails again and again goes round the same few messages.
        if !tracked.changes.iter().any(|old| old.state == state && old.message == message) {
            let change = StatusChange { at, verdict: machine.verdict(), state, message };
            self.updates.push((machine.name().into(), change.clone()));
            tracked.changes.push(change);
        }
    }

    fn track(&mut self, machine: &Machine) -> TrackedMachine {
        let mut behaviour = Behaviour::Healthy;
        let is_exempt = self.has_workers && machine.is_control_plane() && machine.set_name().is_none();
        // One that replaces a deleted Machine stays healthy.
        let is_late = self.machines.iter().any(|tracked| tracked.machine.is_deleting());
        if self.rollout.is_some() && machine.spec.provider().spec.image == BAD_IMAGE {
            behaviour = Behaviour::BadImage;
        } else if !is_exempt && !is_late {
            behaviour = self.incident.behaviour(self.affected);
            self.affected += 1;
        }
        if let Err(error) = behaviour.inject(&self.cloud, machine.name()) {
            self.warnings.push(error.to_string());
        }

        let (now, (settings, readable)) = (self.cloud.now(), inputs::settings(&self.manifests, machine));
        let secret = machine.spec.provider().spec.user_data_secret;
        let user_data =
            secret.and_then(|name| self.manifests.secret(&machine.metadata.namespace, &name, USER_DATA).ok());
        let ignition_source = user_data.and_then(|data| UserData::read(data.expose_secret(), now).source);
        let may_replace = match settings.replacement {
            ReplacementMode::Auto => ignition_source.is_some(),
            mode => mode == ReplacementMode::Always,
        };
        let never = !may_replace || !readable || machine.is_control_plane();
        let hold_until = settings.hold_at(now).filter(|_| !never);
        let (deadline, is_protected) = (settings.boot_deadline, never || hold_until.is_some());
        TrackedMachine {
            machine: machine.clone(),
            behaviour,
            deadline,
            is_protected,
            hold_until,
            changes: Vec::new(),
            diagnosed: None,
            told: None,
            deletion_was_overdue: false,
            ignition_source,
            removed_at: None,
        }
    }
}

impl TrackedMachine {
    fn is(&self, machine: &Machine) -> bool {
        self.name() == machine.name() && self.machine.metadata.namespace == machine.metadata.namespace
    }

    pub(super) fn name(&self) -> &str {
        self.machine.name()
    }

    /// What to show of its status `message`. A fault on the console is told once, though each later message repeats it.
    fn news(&mut self, message: String) -> String {
        let note = self.machine.record().ok().and_then(|record| record.console);
        let fault = note.filter(|note| note.diagnosis.as_ref().is_some_and(Diagnosis::is_fault));
        if let Some((vsi, note)) = self.booting().zip(fault) {
            return format!("VSI {}: {}", vsi.id, self.told.insert(note.summary));
        }
        let message = self.creation().unwrap_or(message);
        self.told.iter().fold(message, |message, told| message.replace(told, ""))
    }

    /// The message for a VSI that is booting.
    fn creation(&self) -> Option<String> {
        let vsi = self.booting()?;
        let which = if self.first(Verdict::Replacing).is_some() { "successor" } else { "VSI" };
        Some(format!("Created {which} {}; deadline {:?}.", vsi.id, later(vsi.created_at, self.deadline)))
    }

    /// Its VSI, while the deadline is ahead and the guest has shown no sign of boot.
    pub(super) fn booting(&self) -> Option<RecordedVsi> {
        let is_booting = self.machine.verdict() == Some(Verdict::Booting) && !self.machine.is_deleting();
        self.machine.record().ok()?.vsi.filter(|_| is_booting)
    }

    /// When it first had `verdict`.
    pub(super) fn first(&self, verdict: Verdict) -> Option<Time> {
        self.changes.iter().find(|change| change.verdict == Some(verdict)).map(|change| change.at)
    }

    /// Whether its status has quoted `value`, which is an input of the demo and never the engine's wording.
    pub(super) fn has_shown(&self, value: &str) -> bool {
        self.changes.iter().any(|change| change.message.contains(value))
    }

    /// Whether it is stuck, and kept because its manifests ask for that.
    pub(super) fn is_spared(&self) -> bool {
        let kept = matches!(self.machine.verdict(), Some(Verdict::ReplacementDisabled | Verdict::ReplacementHeld));
        self.is_protected && kept && self.removed_at.is_none()
    }

    /// Whether it is in the state in which its behaviour should end.
    pub(super) fn has_reached_outcome(&self) -> bool {
        match self.behaviour {
            Behaviour::DeleteRefused | Behaviour::DeleteFails | Behaviour::BadImage => self.removed_at.is_some(),
            Behaviour::Healthy | Behaviour::Misnamed => is_settled(&self.machine),
            Behaviour::StuckTwice => self.is_spared() || self.machine.verdict() == Some(Verdict::ReplacementExhausted),
            Behaviour::StuckOnce | Behaviour::CutOff | Behaviour::DeleteHangs | Behaviour::WrongCa => {
                self.is_spared() || is_settled(&self.machine)
            }
        }
    }

    /// Its phase; none once it is gone.
    pub(super) fn phase(&self) -> Option<Phase> {
        self.machine.status.phase.filter(|_| self.removed_at.is_none())
    }
}
