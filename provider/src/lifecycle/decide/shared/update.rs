//! What a decision has changed so far. It holds no policy.

use super::Inputs;
use crate::Time;
use crate::lifecycle::report::{self, Decision, Reason, Reasons};
use crate::lifecycle::{Action, Need, Next};
use crate::machine::names::{annotation, condition};
use crate::machine::{Claim, Machine, MachineStatus, Phase, Record, ReplaceStage, Verdict};

/// Why a step ends early. Either is returned with `?`.
pub(crate) enum Stop {
    /// Throw the update away, and find this out.
    Find(Need),
    /// Store the update, and then do this.
    Next(Box<Next>),
}

impl From<Need> for Stop {
    fn from(need: Need) -> Self {
        Self::Find(need)
    }
}

impl From<Next> for Stop {
    fn from(next: Next) -> Self {
        Self::Next(next.into())
    }
}

impl From<Action> for Stop {
    fn from(action: Action) -> Self {
        Next::Act(action).into()
    }
}

/// The Machine and its record as they are to be stored.
pub(crate) struct Update<'a> {
    pub machine: Machine,
    pub record: Record,
    reasons: Reasons,
    stored: &'a Machine,
    now: Time,
}

impl<'a> Update<'a> {
    pub(crate) fn new(input: &Inputs<'a>, record: Record) -> Self {
        let (stored, now) = (input.machine, input.time.timestamp());
        Self { machine: stored.clone(), record, reasons: Reasons::new(), stored, now }
    }

    pub(crate) fn claim(&self) -> Option<Claim> {
        Claim::of(self.stored, &self.record)
    }

    pub(crate) fn has_joined(&self) -> bool {
        self.machine.has_joined_by(&self.record)
    }

    pub(crate) fn replacement_is_unspent(&self) -> bool {
        self.record.replacement.is_none() && self.machine.replace_stage() == ReplaceStage::Unrequested
    }

    pub(crate) fn report(&mut self, reason: Reason) {
        let kind = report::show(&reason, &mut self.machine.status, &self.stored.status, self.now);
        self.reasons.insert(kind, reason);
    }

    /// Dates the condition from now, even if it says the same as before.
    pub(crate) fn report_anew(&mut self, reason: Reason) {
        let kind = report::show(&reason, &mut self.machine.status, &MachineStatus::default(), self.now);
        self.reasons.insert(kind, reason);
    }

    pub(crate) fn clear(&mut self, kind: &str) {
        self.machine.status.conditions.retain(|condition| condition.kind != kind);
        self.machine.status.provider_status.conditions.retain(|condition| condition.kind != kind);
        self.reasons.remove(kind);
    }

    pub(crate) fn report_or_clear(&mut self, kind: &str, reason: Option<Reason>) {
        match reason {
            Some(reason) => self.report(reason),
            None => self.clear(kind),
        }
    }

    /// Gives the Machine up for good.
    pub(crate) fn fail(&mut self, reason: Reason) -> Next {
        self.report(reason);
        self.machine.metadata.annotations.insert(annotation::INSTANCE_STATE.into(), "Unknown".into());
        self.machine.status.phase = Some(Phase::Failed);
        self.machine.status.provider_status.instance_state.iter_mut().for_each(|state| *state = "Unknown".into());
        if !matches!(self.machine.verdict(), Some(Verdict::Joined | Verdict::ReplacementExhausted)) {
            self.clear(condition::NODE_JOINED);
        }
        (self.record.restart, self.record.started_at) = (None, None);
        self.clear(condition::NODE_EXISTS);
        self.clear(condition::POOL_MEMBERS_APPLIED);
        // A failed Machine still leaves its pools.
        if self.record.members.is_empty() { Next::Rest } else { Next::Reconsider }
    }

    /// `stored` is the record as it was read. One that could not be read is left as it is.
    pub(crate) fn finish(mut self, stored: Option<&Record>, next: Next) -> Decision {
        if let (Some(vsi), Some(verdict)) = (&mut self.record.vsi, self.reasons.get(condition::NODE_JOINED)) {
            vsi.held_until = match verdict {
                Reason::Kept { why, .. } | Reason::Cancelled { why, .. } => why.ends_at(),
                _ => None,
            };
        }
        if stored.is_some() {
            let (has_joined, shown) = (self.has_joined(), &mut self.machine.status.provider_status);
            let is_shown = self.record.vsi.as_ref().map(|vsi| &vsi.id) == shown.instance_id.as_ref();
            shown.diagnosis = self.record.standing_diagnosis().filter(|_| is_shown && !has_joined).cloned();
        }
        if stored.is_some_and(|stored| *stored != self.record) {
            self.machine.set_record(&self.record);
        }
        report::touch_last_updated(&mut self.machine.status, &self.stored.status, self.now);
        Decision { machine: self.machine, reasons: self.reasons, next, instance: None }
    }
}
