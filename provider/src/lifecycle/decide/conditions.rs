//! Writes conditions so that saying the same thing again changes nothing.

use std::fmt::Display;

use super::Draft;
use crate::machine::names::{condition, provider_condition};
use crate::machine::{Condition, MachineStatus, ProviderCondition, Verdict};
use crate::text::printable;

const MESSAGE_CHARS: usize = 1500;

/// The conditions that the Go provider does not have.
const OURS: [&str; 6] = [
    condition::REPLACEABLE,
    condition::NODE_JOINED,
    condition::INSTANCE_DELETED,
    condition::SPEC_APPLIED,
    condition::SETTINGS_VALID,
    condition::TAGS_APPLIED,
];

/// A condition without its type and time.
pub(super) struct State(Condition);

impl State {
    fn new(status: &str, reason: &str, severity: &str, message: impl Display) -> Self {
        Self(Condition {
            status: status.into(),
            reason: reason.into(),
            severity: severity.into(),
            message: printable(&message.to_string(), MESSAGE_CHARS),
            ..Condition::default()
        })
    }

    pub(super) fn holds(message: impl Display) -> Self {
        Self::new("True", "", "", message)
    }

    pub(super) fn joined_with_warning(message: impl Display) -> Self {
        Self::new("True", &Verdict::Joined.to_string(), "Warning", message)
    }

    /// False, and nothing is wrong.
    pub(super) fn info(reason: &str, message: impl Display) -> Self {
        Self::new("False", reason, "Info", message)
    }

    /// False, and a person may have to look.
    pub(super) fn warning(reason: &str, message: impl Display) -> Self {
        Self::new("False", reason, "Warning", message)
    }

    /// `InstanceExists` when the cloud could not be asked.
    pub(super) fn unchecked(cause: impl Display) -> Self {
        Self::new("Unknown", "ErrorCheckingProvider", "", format_args!("Failed to check if machine exists: {cause}"))
    }

    pub(super) fn because(self, reason: &str) -> Self {
        Self(Condition { reason: reason.into(), ..self.0 })
    }
}

/// Each failed call has its own trace id, and the same failure is no news.
fn same_message(a: &str, b: &str) -> bool {
    fn untraced(message: &str) -> impl Iterator<Item = &str> {
        let mut parts = message.split(" [trace ");
        parts.next().into_iter().chain(parts.map(|part| part.split_once(']').map_or("", |(_, rest)| rest)))
    }
    untraced(a).eq(untraced(b))
}

impl Draft<'_> {
    pub(super) fn set(&mut self, kind: &str, state: State) {
        let State(new) = &state;
        let unchanged = self.seen.machine.status.condition(kind).filter(|old| {
            (&old.status, &old.reason, &old.severity) == (&new.status, &new.reason, &new.severity)
                && same_message(&old.message, &new.message)
        });
        match unchanged {
            Some(old) => self.put(kind, old.clone()),
            None => self.renew(kind, state),
        }
    }

    /// Sets a condition as of now, even if it says the same as before.
    pub(super) fn renew(&mut self, kind: &str, State(new): State) {
        self.put(kind, Condition { kind: kind.into(), last_transition_time: Some(self.timestamp()), ..new });
    }

    fn put(&mut self, kind: &str, entry: Condition) {
        let conditions = &mut self.machine.status.conditions;
        match conditions.iter_mut().find(|condition| condition.kind == kind) {
            Some(place) => *place = entry,
            None => conditions.push(entry),
        }
        conditions.sort_by(|a, b| a.kind.cmp(&b.kind));
    }

    pub(super) fn clear(&mut self, kind: &str) {
        self.machine.status.conditions.retain(|condition| condition.kind != kind);
    }

    pub(super) fn set_or_clear(&mut self, kind: &str, state: Option<State>) {
        match state {
            Some(state) => self.set(kind, state),
            None => self.clear(kind),
        }
    }

    pub(super) fn judge(&mut self, verdict: Verdict, message: impl Display) {
        let (status, severity) = match verdict {
            Verdict::Joined => ("True", ""),
            Verdict::EvidenceUnavailable => ("Unknown", "Warning"),
            Verdict::Booting | Verdict::NodeNotLinked | Verdict::AwaitingCertificateApproval => ("False", "Info"),
            _ => ("False", "Warning"),
        };
        self.set(condition::NODE_JOINED, State::new(status, &verdict.to_string(), severity, message));
    }

    pub(super) fn set_created(&mut self, outcome: Result<(), &str>) {
        let (status, reason, message) = match outcome {
            Ok(()) => ("True", provider_condition::CREATION_SUCCEEDED, "Machine successfully created"),
            Err(cause) => ("False", provider_condition::CREATION_FAILED, cause),
        };
        self.set_provider_condition(provider_condition::CREATED, status, reason, message);
    }

    /// Moves the replacement to the stage `reason`. At that stage already, the message stays, be it the Go provider's.
    pub(super) fn set_replacement(&mut self, reason: &str, message: &str) {
        if self.replacement_stage() != Some(reason) {
            self.set_provider_condition(provider_condition::REPLACEMENT, "True", reason, message);
        }
    }

    pub(super) fn replacement_stage(&self) -> Option<&str> {
        Some(&self.machine.status.provider_status.condition(provider_condition::REPLACEMENT)?.reason)
    }

    fn set_provider_condition(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let (now, message) = (Some(self.timestamp()), printable(message, MESSAGE_CHARS));
        let old = self.seen.machine.status.provider_status.condition(kind).filter(|old| old.status == status);
        let entry = match old {
            Some(old) if old.reason == reason && same_message(&old.message, &message) => old.clone(),
            _ => ProviderCondition {
                kind: kind.into(),
                status: status.into(),
                reason: reason.into(),
                message,
                last_probe_time: now,
                last_transition_time: old.map_or(now, |old| old.last_transition_time),
            },
        };
        let conditions = &mut self.machine.status.provider_status.conditions;
        match conditions.iter_mut().find(|condition| condition.kind == kind) {
            Some(place) => *place = entry,
            None => conditions.push(entry),
        }
    }

    /// A MachineHealthCheck counts from `lastUpdated`, so our own conditions must not restart its clock.
    pub(super) fn touch_last_updated(&mut self) {
        let without_ours = |status: &MachineStatus| {
            let mut status = status.clone();
            status.conditions.retain(|condition| !OURS.contains(&condition.kind.as_str()));
            status.conditions.sort_by(|a, b| a.kind.cmp(&b.kind));
            status
        };
        let (stored, drafted) = (&self.seen.machine.status, &self.machine.status);
        if stored != drafted && without_ours(stored) != without_ours(drafted) {
            self.machine.status.last_updated = Some(self.timestamp());
        }
    }
}
