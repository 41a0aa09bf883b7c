//! Every decision, as one pure function of what has been observed.
//!
//! A decision edits a draft of the Machine and ends in what to do once that is stored. Where it lacks a fact it returns the
//! [`Need`] with `?`, the draft is thrown away, and it starts again once the fact is known.

mod asking;
mod conditions;
mod deletion;
mod drain;
mod evidence;
mod nodes;
mod provision;
mod recover;
mod replace;
mod signs;
mod tags;
mod teardown;
mod tend;
mod timing;
mod watch;

use chrono::SubsecRound as _;

use self::conditions::State;
use super::Options;
use super::facts::{Facts, Need, Step, Then};
use crate::Time;
use crate::machine::names::{FINALIZER, annotation, condition, label};
use crate::machine::{Hook, Machine, Phase, Problem, Record, Settings, SpecReading, Verdict};

/// All that a decision may rest on.
#[derive(Clone, Copy)]
pub(super) struct Observed<'a> {
    pub machine: &'a Machine,
    pub reading: &'a SpecReading,
    pub facts: &'a Facts,
    pub options: &'a Options,
    pub now: Time,
}

type Decided = Result<Then, Need>;

struct Draft<'a> {
    seen: Observed<'a>,
    machine: Machine,
    record: Record,
    settings: Settings,
    /// Why the settings cannot be trusted.
    unreadable_settings: Option<String>,
}

pub(super) fn decide(seen: Observed<'_>) -> Step {
    let stored = seen.machine.record();
    let mut draft = Draft {
        seen,
        machine: seen.machine.clone(),
        record: stored.clone().unwrap_or_default(),
        settings: seen.options.settings.clone(),
        unreadable_settings: None,
    };
    let decided = match (draft.pause(), &stored) {
        (Some(then), _) => Ok(then),
        (None, Ok(_)) => draft.life().inspect(|_| draft.show_protection()),
        (None, Err(error)) => Ok(draft.stop_for_record(&error.to_string())),
    };
    match decided {
        Err(need) => Step::Find(need),
        Ok(then) => {
            if stored.is_ok_and(|stored| stored != draft.record) {
                draft.machine.set_record(&draft.record);
            }
            draft.touch_last_updated();
            Step::Store(Box::new(draft.machine), then)
        }
    }
}

impl Draft<'_> {
    fn life(&mut self) -> Decided {
        match (self.machine.is_deleting(), self.machine.has_finalizer()) {
            (true, false) => return Ok(Then::Rest),
            (true, true) => {
                self.show_hooks();
                return self.tear_down();
            }
            (false, _) => {}
        }
        if let Some(problem) = self.validation_problem() {
            let message = format!("machine validation failed: {problem}");
            self.set(condition::SPEC_APPLIED, State::warning("FailedValidate", message));
            return Ok(Then::Rest);
        }
        if !self.machine.has_finalizer() {
            self.machine.metadata.finalizers.push(FINALIZER.into());
            self.record.from_birth |= self.machine.status.phase.is_none();
        }
        self.note_lost_history();
        if self.machine.status.phase == Some(Phase::Failed) {
            return Ok(Then::Rest);
        }
        self.machine.status.phase.get_or_insert(Phase::Provisioning);
        self.clear(condition::SPEC_APPLIED);
        // A status that was restored from the time of a deletion would skip the next drain.
        self.clear(condition::DRAINED);
        self.show_hooks();
        self.read_settings()?;
        self.keep_alive()
    }

    /// The time as it is stored: Kubernetes keeps whole seconds.
    fn timestamp(&self) -> Time {
        self.seen.now.trunc_subsecs(0)
    }

    fn pause(&mut self) -> Option<Then> {
        if !self.seen.options.migration_gate {
            return None;
        }
        let named = |api: &Option<String>| api.clone().filter(|api| !api.is_empty());
        let Some(api) = named(&self.machine.status.authoritative_api) else {
            self.machine.status.authoritative_api = Some(named(&self.machine.spec.authoritative_api)?);
            return Some(Then::Reconsider);
        };
        let message = format!("The AuthoritativeAPI status is set to '{api}'");
        if api == "MachineAPI" {
            self.set(condition::PAUSED, State::info("AuthoritativeAPIMachineAPI", message));
            return None;
        }
        self.set(condition::PAUSED, State::holds(message).because("AuthoritativeAPINotMachineAPI"));
        Some(Then::Rest)
    }

    /// Without its record a Machine could get a twin or a second replacement, so nothing is done for it.
    fn stop_for_record(&mut self, error: &str) -> Then {
        let message = format!(
            "{error}. Nothing is done for this Machine until the release that wrote it is back, \
             or the annotation is repaired or removed."
        );
        if self.machine.is_deleting() {
            self.set(condition::INSTANCE_DELETED, State::warning("DeleteFailed", message));
        } else {
            self.set(condition::INSTANCE_EXISTS, State::unchecked(message));
        }
        Then::Rest
    }

    fn validation_problem(&self) -> Option<String> {
        if self.machine.metadata.label(label::CLUSTER).is_none() {
            return Some(format!("the label {} is missing", label::CLUSTER));
        }
        self.machine.spec.provider_spec.value.is_null().then(|| "spec.providerSpec.value is missing".into())
    }

    fn show_hooks(&mut self) {
        let state = |operation: &str, hooks: &[Hook]| {
            let listed: Vec<_> =
                hooks.iter().map(|hook| format!("{{Name:{} Owner:{}}}", hook.name, hook.owner)).collect();
            let message = format!("{operation} operation currently blocked by: [{}]", listed.join(" "));
            if hooks.is_empty() { State::holds("") } else { State::warning("HookPresent", message) }
        };
        let hooks = &self.seen.machine.spec.lifecycle_hooks;
        self.set(condition::DRAINABLE, state("Drain", &hooks.pre_drain));
        self.set(condition::TERMINABLE, state("Terminate", &hooks.pre_terminate));
    }

    fn read_settings(&mut self) -> Result<(), Need> {
        let of_set = self.set_annotations()?;
        let own = &self.seen.machine.metadata.annotations;
        let layers: Vec<_> = of_set.and_then(|read| read.as_ref().ok()).into_iter().chain([own]).collect();
        let (settings, problems) = self.settings.overridden_by(&layers);
        self.settings = settings;
        self.unreadable_settings = match of_set {
            Some(Err(error)) => Some(format!("the MachineSet's annotations cannot be read: {error}")),
            _ => (!problems.is_empty()).then(|| Problem::join(&problems)),
        };
        let trouble = self.unreadable_settings.as_ref().map(|cause| {
            State::warning("InvalidSetting", format!("{cause}. Replacement is suspended until that is put right."))
        });
        self.set_or_clear(condition::SETTINGS_VALID, trouble);
        Ok(())
    }

    /// Gives the Machine up for good.
    fn fail(&mut self, reason: Option<&str>, message: String) -> Then {
        let unknown = || String::from("Unknown");
        self.machine.metadata.annotations.insert(annotation::INSTANCE_STATE.into(), unknown());
        let status = &mut self.machine.status;
        status.phase = Some(Phase::Failed);
        status.error_reason = reason.map(Into::into);
        status.error_message = Some(message);
        status.provider_status.instance_state = status.provider_status.instance_state.as_ref().map(|_| unknown());
        if !matches!(self.machine.verdict(), Some(Verdict::Joined | Verdict::ReplacementExhausted)) {
            self.clear(condition::NODE_JOINED);
        }
        Then::Rest
    }
}
