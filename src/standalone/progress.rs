//! Whether a Machine is where it should be, and whether waiting can still bring it there.

use std::time::Duration;

use ibmcloud_provider::cloud::ErrorKind;
use ibmcloud_provider::lifecycle::{PoolWait, Reason, Reasons};
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, MachineState, Phase, Verdict};
use ibmcloud_provider::{Time, between};

use crate::health::{self, Trouble};

/// How long a create or a change to a pool may fail in a way that can pass, such as while the load balancer is busy.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

/// Long enough for a VSI and its successor to use up their deadlines.
pub(crate) fn time_to_settle(boot_deadline: Duration) -> Duration {
    boot_deadline.saturating_mul(2).saturating_add(Duration::from_secs(900))
}

/// Whether the Machine has joined, and nothing casts doubt on that or on its VSI's existence.
pub(super) fn is_surely_joined(machine: &Machine) -> bool {
    // The phase is the last part of a join to be written.
    machine.status.phase == Some(Phase::Running)
        && matches!(machine.state(), MachineState::Joined { .. })
        && machine.status.unmet(condition::INSTANCE_EXISTS).is_none()
        && machine.record().is_ok_and(|record| record.missing_since.is_none())
}

/// Whether the Machine has joined, is healthy, and is in its pools.
pub(crate) fn is_settled(machine: &Machine) -> bool {
    is_surely_joined(machine) && Trouble::of(machine).is_none()
}

/// Whether the Machine has failed in a way that the provider cannot fix. `reasons` are those of its last pass.
pub(super) fn is_given_up(machine: &Machine, reasons: &Reasons, now: Time) -> bool {
    let vsi = &machine.status.provider_status;
    let has_lasting_cause = vsi.diagnosis.as_ref().is_some_and(|it| !it.new_vsi_helps);
    let is_held_for_good = matches!(machine.state(), MachineState::Booting { held_until: None, .. });
    match (machine.verdict(), machine.waiting_on()) {
        _ if machine.is_deleting() => pools_stay_failed(machine, reasons, now),
        // It still leaves its pools.
        _ if !vsi.pool_members.is_empty() && machine.state() == MachineState::Failed => {
            pools_stay_failed(machine, reasons, now)
        }
        _ if machine.has_failed() => true,
        (_, Some(condition::NODE_EXISTS)) => true,
        (_, Some(condition::INSTANCE_RUNNING)) => stays_down(reasons),
        _ if health::boot_is_put_off(machine) => stays_down(reasons),
        (Some(Verdict::Joined), _) => pools_stay_failed(machine, reasons, now),
        (Some(Verdict::ReplacementExhausted), _) => true,
        (Some(Verdict::ReplacementHeld), _) => has_lasting_cause && is_held_for_good,
        _ => false,
    }
}

/// The status does not show whether a restart follows, and the engine's reason does.
fn stays_down(reasons: &Reasons) -> bool {
    let reason = reasons.get(condition::INSTANCE_RUNNING);
    matches!(reason, Some(Reason::NotRunning { remedy: Some(remedy), .. }) if !remedy.restarts())
}

fn pools_stay_failed(machine: &Machine, reasons: &Reasons, now: Time) -> bool {
    use ErrorKind::{Denied, FixSpec, Missing, NeedsPerson};
    let Some(failure) = health::pool_failure(machine) else { return false };
    let will_last = match reasons.get(condition::POOL_MEMBERS_APPLIED) {
        Some(Reason::ChangingPool(change)) if let PoolWait::Unreadable(error) = &change.wait => {
            matches!(error.kind, Denied | FixSpec | Missing | NeedsPerson)
        }
        _ => false,
    };
    will_last || failure.last_transition_time.is_some_and(|since| between(since, now) >= PATIENCE)
}

/// One line with the Machine's phase, its verdict, its health and what it waits for.
pub(crate) fn status_line(machine: &Machine) -> String {
    let mut line = match machine.status.phase {
        _ if machine.is_deleting() => Phase::Deleting.to_string(),
        Some(phase) => phase.to_string(),
        None => "New".into(),
    };
    line.extend(machine.verdict().filter(|_| !machine.is_deleting()).map(|verdict| format!(", {verdict}")));
    line.extend(Trouble::of(machine).map(|trouble| format!(", {trouble}")));
    line.extend(machine.waiting_for().filter(|text| !text.is_empty()).map(|text| format!(": {text}")));
    line
}
