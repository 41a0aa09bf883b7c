//! What lies behind a verdict, where the advice depends on it.

use ibmcloud_provider::boot::Answer;
use ibmcloud_provider::lifecycle::{KeepReason, NoEvidence, Reason};
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, Record, SignSource, Verdict};

use super::advice::ends_at;
use super::upkeep;
use crate::diagnose::assessment::Assessment;
use crate::diagnose::stored_machine::Manager;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    None,
    /// A hold that ends by itself.
    TimedHold,
    LastingCause,
    OutOfReach,
    /// It is overdue with no sign of boot, and only what would be done about that is unknown.
    Stuck,
    /// The provider is to start the VSI again.
    Restarts,
    /// The sign of boot is an answer to the probe.
    Answered {
        kubelet: bool,
    },
}

impl Detail {
    /// The reason behind a verdict is not stored. A preview that agrees has it, and otherwise the record suggests it.
    pub(super) fn of(machine: &Machine, record: &Record, manager: Manager, preview: Option<&Assessment>) -> Self {
        let agreeing = preview.filter(|preview| preview.machine.verdict() == machine.verdict());
        let why = match agreeing.and_then(|preview| preview.reasons.get(condition::NODE_JOINED)) {
            Some(Reason::Kept { why, .. }) => Some(why),
            _ => None,
        };
        let is_lasting = record.diagnosis().is_some_and(|diagnosis| !diagnosis.new_vsi_helps);
        let is_unreached = !record.probe.0.is_empty() && !record.probe.shows_reach() && record.diagnosis().is_none();
        let has_answered = record.boot.as_ref().is_some_and(|sign| sign.source == SignSource::Probe);
        match (machine.verdict(), why) {
            _ if upkeep::restarts(machine, manager, preview) => Self::Restarts,
            _ if agreeing.is_some_and(|it| it.is_stuck) && manager == Manager::GoProvider => Self::Stuck,
            (Some(Verdict::ReplacementHeld), _) if ends_at(machine).is_some() => Self::TimedHold,
            (_, Some(KeepReason::LastingCause(_))) => Self::LastingCause,
            (_, Some(KeepReason::NoEvidence(NoEvidence::OutOfReach))) => Self::OutOfReach,
            (Some(Verdict::ReplacementHeld), None) if is_lasting => Self::LastingCause,
            (Some(Verdict::EvidenceUnavailable), None) if manager == Manager::Standalone && is_unreached => {
                Self::OutOfReach
            }
            (Some(Verdict::IgnitedButNotJoined), _) if has_answered => {
                Self::Answered { kubelet: record.probe.has(Answer::Tls) }
            }
            _ => Self::None,
        }
    }
}
