//! The reasons to keep a VSI that is overdue and has shown no sign of boot. The first that fits is given.

use std::time::Duration;

use super::timing::{FRESH, RECENT};
use super::{Found, Inputs, Policy, Update, obstacles};
use crate::clock::later;
use crate::cloud::{Instance, InstanceStatus};
use crate::lifecycle::cohort::{Admission, Candidate};
use crate::lifecycle::report::{Cohort, Disabled, KeepReason};
use crate::lifecycle::{Joining, Need};
use crate::machine::{Record, ReplacementMode};

/// OpenShift approves a node's first certificate only this long after its Machine was created.
const APPROVAL_WINDOW: Duration = Duration::from_secs(2 * 3600);

/// A reason to keep the VSI, or else whether its replacement is a trial.
type Ruling = Result<bool, KeepReason>;

pub(crate) fn judge(input: &Inputs, policy: &Policy, out: &Update, found: &Found) -> Result<Ruling, Need> {
    use InstanceStatus::{Failed, Pending, Running, Starting, Stopped};
    let (vsi, record) = (found.vsi, &out.record);
    let changing =
        (!matches!(vsi.status, Pending | Starting | Running | Stopped | Failed)).then_some(KeepReason::Changing);
    let exhausted = (!out.replacement_is_unspent()).then_some(KeepReason::Exhausted);
    if let Some(why) = changing.or(exhausted).or_else(|| disabled(input, policy, record)) {
        return Ok(Err(why));
    }
    if let Some(why) =
        local_user_data(input, policy, record, vsi)?.or(window_closed(input, policy)).or(hold(input, policy))
    {
        return Ok(Err(why));
    }
    if let Err(why) = cohort(input, policy, vsi, false)? {
        return Ok(Err(why));
    }
    if let Some(why) = blocked(input, record, vsi, RECENT.min(input.time.poll))? {
        return Ok(Err(why));
    }
    // Caches have brought us this far. Each fresh answer takes a cached one's place, and all is judged again.
    if input.options.joining != Joining::Unwatched {
        input.guest(record, vsi.address, true)?;
    }
    let _ = input.by_id(&found.location, &vsi.id, FRESH)?;
    input.obstacles(FRESH)?;
    cohort(input, policy, vsi, true)
}

pub(crate) fn disabled(input: &Inputs, policy: &Policy, record: &Record) -> Option<KeepReason> {
    Some(KeepReason::Disabled(match &policy.problem {
        _ if input.machine.is_control_plane() => Disabled::ControlPlane,
        _ if record.is_adopted() => Disabled::Adopted,
        Some(problem) => Disabled::InvalidSettings(problem.clone()),
        None if policy.settings.replacement == ReplacementMode::Disabled => Disabled::BySetting,
        None => return None,
    }))
}

fn local_user_data(
    input: &Inputs,
    policy: &Policy,
    record: &Record,
    vsi: &Instance,
) -> Result<Option<KeepReason>, Need> {
    let never_ran = vsi.status == InstanceStatus::Failed && record.vsi.as_ref().is_some_and(|vsi| !vsi.ran);
    if never_ran || policy.settings.replacement == ReplacementMode::Always {
        return Ok(None);
    }
    // User data that is missing or unusable blocks the successor, which is a later reason.
    let local = input.user_data()?.as_ref().is_ok_and(|data| data.source.is_none() && data.problem.is_none());
    Ok(local.then_some(KeepReason::Disabled(Disabled::LocalUserData)))
}

fn window_closed(input: &Inputs, policy: &Policy) -> Option<KeepReason> {
    let created = input.machine.metadata.creation_timestamp.filter(|_| input.options.joining == Joining::NodeLink)?;
    let closes = later(created, APPROVAL_WINDOW);
    (policy.deadline(input.time.now) > closes).then_some(KeepReason::ApprovalWindow { closes })
}

pub(crate) fn hold(input: &Inputs, policy: &Policy) -> Option<KeepReason> {
    policy.settings.hold_until.filter(|until| input.time.now < *until).map(|until| KeepReason::Hold { until })
}

fn cohort(input: &Inputs, policy: &Policy, vsi: &Instance, reserve: bool) -> Result<Ruling, Need> {
    // Without its Secret a Machine's cohort is unknown, and it is blocked anyway.
    let Ok(data) = input.user_data()? else { return Ok(Ok(true)) };
    let (spec, slots) = (&input.reading.spec, policy.settings.trial_slots);
    let cohort = Cohort::of(input.machine, spec, data.source.clone());
    let Some((_, admission)) = input.facts.admission.as_ref().filter(|(reserved, _)| *reserved || !reserve) else {
        let (machine, secret) = (input.machine.key(), spec.user_data_secret.clone());
        let (deadline, period) = (policy.deadline(vsi.created_at), policy.settings.boot_deadline);
        let candidate = Box::new(Candidate { machine, cohort, secret, deadline, period, slots });
        return Err(Need::Admission { candidate, reserve });
    };
    Ok(match admission {
        Ok(Admission::Trial) => Ok(true),
        Ok(Admission::Released(from)) if input.time.now >= *from => Ok(false),
        Ok(Admission::Released(from)) => Err(KeepReason::CohortReleased { cohort, until: *from }),
        Ok(Admission::Held { trials, next }) => {
            // Only the first trials, so that a further one does not rewrite every held Machine.
            let trials = trials.iter().take(slots.min(10) as usize).cloned().collect();
            Err(KeepReason::Cohort { cohort, trials, next: *next })
        }
        Err(error) => Err(KeepReason::CohortUnreadable(error.clone())),
    })
}

pub(crate) fn blocked(
    input: &Inputs,
    record: &Record,
    vsi: &Instance,
    max_age: Duration,
) -> Result<Option<KeepReason>, Need> {
    if vsi.suspended {
        return Ok(Some(KeepReason::Suspended));
    }
    Ok(obstacles::first(input, record, max_age, Some(vsi))?.map(KeepReason::Blocked))
}
