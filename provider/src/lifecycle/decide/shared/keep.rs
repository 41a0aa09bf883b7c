//! The reasons to keep a VSI that is overdue and has shown no sign of boot. The first that fits is given.

use std::time::Duration;

use super::timing::{FRESH, RECENT};
use super::{Found, Inputs, Policy, Update, obstacles, probe};
use crate::Time;
use crate::boot::UserData;
use crate::clock::later;
use crate::cloud::{Instance, InstanceStatus};
use crate::lifecycle::cohort::{Admission, Candidate};
use crate::lifecycle::report::{Cohort, Disabled, KeepReason};
use crate::lifecycle::{Joining, Need};
use crate::machine::names::annotation;
use crate::machine::{Record, ReplacementMode};

/// A reason to keep the VSI, or else whether its replacement is a trial.
type Ruling = Result<bool, KeepReason>;

pub(crate) fn judge(input: &Inputs, policy: &Policy, out: &Update, found: &Found) -> Result<Ruling, Need> {
    use InstanceStatus::{Failed, Pending, Running, Starting, Stopped};
    let (vsi, record) = (found.vsi, &out.record);
    let changing =
        (!matches!(vsi.status, Pending | Starting | Running | Stopped | Failed)).then_some(KeepReason::Changing);
    let is_retried = is_retried(input, vsi);
    let exhausted = (!out.replacement_is_unspent() && !is_retried).then_some(KeepReason::Exhausted);
    if let Some(why) = changing.or(exhausted).or_else(|| disabled(input, policy, record)) {
        return Ok(Err(why));
    }
    if let Some(why) =
        local_user_data(input, policy, record, vsi)?.or(window_closed(input, policy)).or(hold(input, policy))
    {
        return Ok(Err(why));
    }
    if !is_retried {
        match (cohort(input, policy, record, vsi, false)?, lasting_cause(input, record)?) {
            // A join in the cohort shows that the cause has not lasted.
            (Ok(false), _) | (Ok(true), None) => {}
            (Err(why @ KeepReason::CohortReleased { .. }), _) | (_, Some(why)) | (Err(why), None) => {
                return Ok(Err(why));
            }
        }
    }
    if let Some(why) = blocked(input, record, vsi, RECENT.min(input.time.poll))? {
        return Ok(Err(why));
    }
    // It is judged again once it has been recorded and read by its id, so fresh looks would be wasted now.
    if !found.was_read_by_id(input) {
        return Ok(Ok(false));
    }
    // Caches have brought us this far.
    if let Some(cause) = probe::look_afresh(input, policy, out, vsi)? {
        return Ok(Err(KeepReason::NoEvidence(cause)));
    }
    let _ = input.by_id(&found.location, &vsi.id, FRESH)?;
    input.obstacles(FRESH)?;
    if is_retried { Ok(Ok(true)) } else { cohort(input, policy, record, vsi, true) }
}

fn is_retried(input: &Inputs, vsi: &Instance) -> bool {
    input.machine.metadata.annotations.get(annotation::RETRY).is_some_and(|id| id.trim() == vsi.id)
}

/// A lasting cause that has shown only since the replacement began. A retry or a join in the cohort overrules it as before.
pub(crate) fn late_cause(input: &Inputs, record: &Record, vsi: &Instance) -> Result<Option<KeepReason>, Need> {
    let is_released = is_retried(input, vsi) || record.replacement.as_ref().is_some_and(|it| !it.trial);
    if is_released { Ok(None) } else { lasting_cause(input, record) }
}

/// A cause that a successor would meet too, as it would get the same user data, image and profile.
fn lasting_cause(input: &Inputs, record: &Record) -> Result<Option<KeepReason>, Need> {
    let Some(diagnosis) = record.diagnosis().filter(|diagnosis| !diagnosis.new_vsi_helps) else { return Ok(None) };
    let (spec, built_from) = (&input.reading.spec, record.vsi.as_ref().map(|vsi| &vsi.built_from));
    let differs = |field: &str, wanted: &String| built_from.and_then(|it| it.get(field)).is_some_and(|it| it != wanted);
    let is_mended = input.fingerprint()?.zip(record.user_data.as_ref()).is_some_and(|(now, given)| now != *given)
        || differs("image", &spec.image)
        || differs("profile", &spec.profile);
    Ok((!is_mended).then(|| KeepReason::LastingCause(diagnosis.clone())))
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
    let local = input.user_data()?.as_ref().is_ok_and(UserData::is_local);
    Ok(local.then_some(KeepReason::Disabled(Disabled::LocalUserData)))
}

fn window_closed(input: &Inputs, policy: &Policy) -> Option<KeepReason> {
    too_late_to_boot(input, policy.settings.boot_deadline).map(|closes| KeepReason::ApprovalWindow { closes })
}

/// When the approver's window closes, if a boot that begins now and takes `boot` would end after that.
pub(crate) fn too_late_to_boot(input: &Inputs, boot: Duration) -> Option<Time> {
    let closes = input.machine.approval_window_closes().filter(|_| input.options.joining == Joining::NodeLink)?;
    (later(input.time.now, boot) > closes).then_some(closes)
}

pub(crate) fn hold(input: &Inputs, policy: &Policy) -> Option<KeepReason> {
    policy.settings.hold_at(input.time.now).map(|until| KeepReason::Hold { until })
}

fn cohort(input: &Inputs, policy: &Policy, record: &Record, vsi: &Instance, reserve: bool) -> Result<Ruling, Need> {
    // Without its Secret a Machine's cohort is unknown, and it is blocked anyway.
    let Ok(data) = input.user_data()? else { return Ok(Ok(true)) };
    let (spec, slots) = (&input.reading.spec, policy.settings.trial_slots);
    let cohort = Cohort::of(input.machine, spec, data.source.clone());
    let Some((_, admission)) = input.facts.admission.as_ref().filter(|(reserved, _)| *reserved || !reserve) else {
        let (machine, secret) = (input.machine.key(), spec.user_data_secret.clone());
        let (deadline, period) = (policy.boot_deadline(record, vsi.created_at), policy.settings.boot_deadline);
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
