//! Whether a Machine is where it should be, as its stored status tells.

use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, MachineState, Phase, Verdict};

/// Whether the Machine has joined, and nothing casts doubt on its VSI.
pub(crate) fn is_settled(machine: &Machine) -> bool {
    // The phase is the last part of a join to be written.
    machine.status.phase == Some(Phase::Running)
        && matches!(machine.state(), MachineState::Joined { .. })
        && machine.status.unmet(condition::INSTANCE_EXISTS).is_none()
        && machine.record().is_ok_and(|record| record.missing_since.is_none())
}

/// Whether the Machine has failed in a way that the provider cannot fix.
pub(super) fn is_given_up(machine: &Machine) -> bool {
    let has_lasting_cause = machine.status.provider_status.diagnosis.as_ref().is_some_and(|it| !it.new_vsi_helps);
    let is_held_for_good = matches!(machine.state(), MachineState::Booting { held_until: None, .. });
    match machine.verdict().filter(|_| !machine.is_deleting()) {
        _ if machine.has_failed() => true,
        Some(Verdict::ReplacementExhausted) => true,
        Some(Verdict::ReplacementHeld) => has_lasting_cause && is_held_for_good,
        _ => false,
    }
}

/// One line with the Machine's phase, its verdict and what it waits for.
pub(crate) fn status_line(machine: &Machine) -> String {
    let mut line = match machine.status.phase {
        _ if machine.is_deleting() => Phase::Deleting.to_string(),
        Some(phase) => phase.to_string(),
        None => "New".into(),
    };
    line.extend(machine.verdict().filter(|_| !machine.is_deleting()).map(|verdict| format!(", {verdict}")));
    line.extend(machine.waiting_for().filter(|text| !text.is_empty()).map(|text| format!(": {text}")));
    line
}
