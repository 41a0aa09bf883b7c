//! The state of a Machine, derived here and nowhere else from what is stored on it.

use std::time::Duration;

use super::names::{condition, label};
use super::{Claim, Machine, Phase, Record, RecordError, ReplaceStage, Verdict};
use crate::{Time, later};

/// Where a Machine is in its life. The first variant that fits is its state.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MachineState {
    /// Cluster API is in charge.
    Paused,
    /// Its record cannot be read. It could get a twin or a second replacement, so nothing is done for it.
    DamagedRecord(RecordError),
    /// Someone has asked for its deletion.
    Deleting(TeardownStage),
    /// It lacks what every Machine must have.
    Invalid(Invalid),
    /// Nothing more is done for it until it is deleted.
    Failed,
    /// It names no VSI.
    Provisioning,
    /// Its VSI is being replaced, and no successor is recorded yet.
    Replacing {
        /// The VSI that may be deleted.
        old: Claim,
        /// How far that has come.
        stage: ReplaceStage,
    },
    /// Its guest has joined.
    Joined {
        /// Its VSI.
        vsi: Claim,
    },
    /// It has a VSI, whose guest has not joined.
    Booting {
        /// Its VSI.
        vsi: Claim,
        /// When the VSI is or was due to show a sign of boot, by the settings of the last pass that read it.
        deadline: Option<Time>,
        /// When its replacement stops being held back, if that is known.
        held_until: Option<Time>,
    },
}

/// What is missing from a Machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Invalid {
    /// The label that names its cluster.
    NoClusterLabel,
    /// `spec.providerSpec.value`.
    NoProviderSpec,
}

/// How far a Machine's deletion has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TeardownStage {
    /// Its Node is still to be drained.
    Draining,
    /// Its Node was drained, or skipped, at this time. The pre-terminate hooks, the VSI and the Node follow.
    Drained(Time),
    /// Our finalizer is gone.
    Released,
}

impl TeardownStage {
    fn of(machine: &Machine) -> Self {
        match machine.status.condition(condition::DRAINED).filter(|drained| drained.is_true()) {
            _ if !machine.has_finalizer() => Self::Released,
            Some(drained) => Self::Drained(drained.last_transition_time.unwrap_or(Time::MIN_UTC)),
            None => Self::Draining,
        }
    }
}

impl MachineState {
    /// `record` is the one on `machine`.
    pub(crate) fn derive(machine: &Machine, record: Result<Record, RecordError>, paused: bool) -> Self {
        let mut record = match record {
            _ if paused => return Self::Paused,
            Err(error) => return Self::DamagedRecord(error),
            Ok(record) => record,
        };
        // The time only stamps what is recovered, and has no bearing on the state.
        record.recover(machine, Time::MAX_UTC);
        match Claim::of(machine, &record) {
            _ if machine.is_deleting() => Self::Deleting(TeardownStage::of(machine)),
            _ if machine.metadata.label(label::CLUSTER).is_none() => Self::Invalid(Invalid::NoClusterLabel),
            _ if machine.spec.provider_spec.value.is_null() => Self::Invalid(Invalid::NoProviderSpec),
            _ if machine.has_failed() => Self::Failed,
            None => Self::Provisioning,
            Some(old) if record.is_replacing(&old.id) => Self::Replacing { old, stage: machine.replace_stage() },
            Some(vsi) if machine.has_joined_by(&record) => Self::Joined { vsi },
            Some(vsi) => {
                let (deadline, held_until) = match record.vsi.filter(|recorded| recorded.deadline.is_some()) {
                    Some(recorded) => (recorded.deadline, recorded.held_until),
                    None => (time_in(machine, Verdict::Booting), time_in(machine, Verdict::ReplacementHeld)),
                };
                Self::Booting { vsi, deadline, held_until }
            }
        }
    }
}

/// A record without a deadline is from a release that kept such times only in the verdict's message.
fn time_in(machine: &Machine, verdict: Verdict) -> Option<Time> {
    let message = machine.message(condition::NODE_JOINED).filter(|_| machine.verdict() == Some(verdict))?;
    message.rsplit(' ').find_map(|word| word.trim_end_matches(['.', ',', ':']).parse().ok())
}

impl Machine {
    /// The state that is stored.
    pub fn state(&self) -> MachineState {
        MachineState::derive(self, self.record(), self.status.is(condition::PAUSED, "True"))
    }

    /// OpenShift approves a node's first certificate only for two hours after its Machine was created.
    pub fn approval_window_closes(&self) -> Option<Time> {
        Some(later(self.metadata.creation_timestamp?, Duration::from_secs(2 * 3600)))
    }

    /// Whether it has been given up, even if it has since become invalid or its record damaged.
    pub fn has_failed(&self) -> bool {
        self.status.phase == Some(Phase::Failed) && !self.is_deleting()
    }

    /// Whether its guest has joined, whatever has become of the Machine since.
    pub fn has_joined(&self) -> bool {
        self.has_joined_by(&self.record().unwrap_or_default())
    }

    /// Any one of these will do, so that losing another does not make a live node look stuck.
    pub(crate) fn has_joined_by(&self, record: &Record) -> bool {
        self.status.node_ref.is_some() || record.joined_at.is_some() || self.verdict() == Some(Verdict::Joined)
    }
}
