//! Brings the record of a restart into line with the cloud's answers and the VSI's status.

use std::time::Duration;

use super::may_recover;
use crate::Time;
use crate::cloud::{CloudError, ErrorKind, Instance, InstanceStatus};
use crate::lifecycle::Action;
use crate::lifecycle::decide::shared::timing::{IN_DOUBT, USUAL_CHANGE};
use crate::lifecycle::decide::shared::{Found, Inputs, Policy, Stop, Update};
use crate::machine::{Recovery, Restart, RestartStage};

/// A VSI that fails again within this time goes on with its count of tries.
const RELAPSE: Duration = Duration::from_secs(3600);
/// After this long without a request, a person may have started the VSI and stopped it again.
const LAPSE: Duration = IN_DOUBT.saturating_mul(2);

pub(super) fn note(input: &Inputs, policy: &Policy, out: &mut Update, found: &Found) -> Result<(), Stop> {
    let (vsi, before) = (found.vsi, out.record.restart.clone());
    let restart = before.clone().and_then(|restart| follow(input, policy, out, restart, vsi));
    let restart = open(input, policy, out, restart, vsi);
    if before.is_some() && restart != before {
        // A listing can still show the status from before our last request.
        found.require_fresh(input)?;
    }
    out.record.restart = restart;
    Ok(())
}

/// Notes the answer to this pass's last request. It comes before the read of the VSI, which can fail.
pub(crate) fn note_answer(input: &Inputs, out: &mut Update) {
    let (Some(mut restart), Some((action, outcome))) = (out.record.restart.clone(), &input.facts.restarted) else {
        return;
    };
    // The VSI may find room as it is, so a resize is not repeated for long.
    let has_had_its_time =
        restart.failure.is_some() && restart.began.is_some_and(|at| input.time.elapsed(at) >= USUAL_CHANGE);
    let is_final = |error: &CloudError| {
        has_had_its_time || matches!(error.kind, ErrorKind::NeedsPerson | ErrorKind::Missing | ErrorKind::Denied)
    };
    match (action, outcome) {
        (Action::Start { .. }, Ok(())) => restart.enter(RestartStage::Starting, input.time.timestamp()),
        (_, Ok(())) => restart.failure = None,
        (Action::Resize { profile, .. }, Err(error)) if is_final(error) => {
            restart.skipped.insert(profile.clone(), error.to_string());
            // After the last, the VSI is started as it is, and the next try begins with the first again.
            match next_profile(input, out, profile) {
                Some(next) => {
                    restart.profile = Some(next);
                    restart.enter(RestartStage::Stopping, restart.at);
                }
                None => restart.enter(RestartStage::Unresized, restart.at),
            }
        }
        (_, Err(error)) => {
            let is_refused_stop = matches!(action, Action::Stop { .. }) && error.kind != ErrorKind::OutcomeUnknown;
            restart.stops = restart.stops.saturating_sub(is_refused_stop.into());
            restart.failure = Some(error.to_string());
        }
    }
    out.record.restart = Some(restart);
}

/// The restart as the VSI's status leaves it. `None` once it is over.
fn follow(input: &Inputs, policy: &Policy, out: &mut Update, mut restart: Restart, vsi: &Instance) -> Option<Restart> {
    use InstanceStatus::{Deleting, Failed, Pending, Running, Starting, Stopped, Stopping};
    let (now, age) = (input.time.timestamp(), input.time.elapsed(restart.at));
    // A VSI that we have stopped is started again all the same.
    if restart.shortage && out.has_joined() && (vsi.status == Failed || !restart.is_under_way()) {
        (restart.shortage, restart.tries, restart.profile) = (false, std::mem::take(&mut restart.earlier_tries), None);
    }
    // The spec may have been edited in mid-try, or the Machine restored.
    restart.profile.take_if(|profile| !profiles(input, out).contains(&profile.as_str()));
    let is_unasked = policy.settings.recovery == Recovery::Report && policy.problem.is_none();
    let is_first_boot = restart.shortage && out.record.vsi.as_ref().is_some_and(|recorded| !recorded.ran);
    let is_news = input.stored_status(&vsi.id).as_ref() != Some(&vsi.status);
    match (&restart.stage, &vsi.status) {
        // A delete can fall back.
        (RestartStage::Done, _) | (_, Deleting) => {}
        (_, Running) => {
            out.record.started_at = Some(now);
            return done(&restart, now).filter(|_| restart.shortage || restart.is_under_way());
        }
        // It has run between two reads, and the cloud has stopped it since.
        (_, Stopped) if vsi.shows_that_it_ran() && (restart.shortage || restart.stops > 0) => {
            out.record.started_at = Some(now);
            return done(&restart, now);
        }
        // It has had as long as a VSI gets that hangs on its first start.
        (RestartStage::Starting, Pending | Starting) if age >= policy.settings.boot_deadline => {
            out.record.started_at = Some(restart.at);
            return done(&restart, now);
        }
        (RestartStage::Starting, Pending | Starting) => {}
        (_, Starting) if restart.is_under_way() || restart.shortage => restart.enter(RestartStage::Starting, now),
        (_, Starting) => return None,
        // It went down unseen, as after a person's start or a restore, and the pause counts from then.
        (RestartStage::Waiting, _) if is_news && vsi.restart_may_help() => restart.at = now,
        // A hold only pauses the try, or our own stop would pass for a person's afterwards.
        _ if !restart.shortage && !may_recover(input, policy) && (age >= LAPSE || is_unasked) => {
            return Some(ended(restart, now));
        }
        (stage, Failed) if *stage != RestartStage::Stopping => return Some(ended(restart, now)),
        // It has failed anew, for a cause that this try is not for.
        (_, Failed) if !vsi.restart_may_help() || (restart.shortage && !vsi.found_no_room()) => {
            return Some(ended(restart, now));
        }
        // The stop got no answer and has not shown. One that shows later may be a person's, and is left alone.
        (_, Failed) if !restart.shortage && restart.failure.is_some() => restart.stops = 0,
        // No stop of ours can have landed, so this one is a person's.
        (RestartStage::Stopping, Stopping | Stopped) if restart.stops == 0 => return Some(ended(restart, now)),
        (RestartStage::Stopping, Stopping) => restart.failure = None,
        // Only a start wipes the reason, so its guest has begun to boot anew.
        (RestartStage::StartSent, Stopping | Stopped) if restart.had_reason && vsi.reasons.is_empty() => {
            out.record.started_at = Some(now);
            return Some(ended(restart, now));
        }
        (RestartStage::StartSent, _) if restart.stops == 0 && vsi.was_stopped_by_a_person() => {
            return Some(ended(restart, now));
        }
        // An accepted start can take a moment to show. After that, someone has stopped it again.
        (RestartStage::Starting, Stopped) if age >= USUAL_CHANGE => {
            out.record.started_at = Some(now);
            return Some(ended(restart, now));
        }
        (_, Stopped) if age >= LAPSE && !is_first_boot => return Some(ended(restart, now)),
        _ => {}
    }
    Some(restart)
}

/// What is kept of a restart that is over, in case the VSI fails again soon.
fn done(restart: &Restart, now: Time) -> Option<Restart> {
    let tries = restart.recoveries();
    (tries > 0).then(|| Restart { stage: RestartStage::Done, at: now, tries, ..Restart::default() })
}

fn ended(mut restart: Restart, now: Time) -> Restart {
    if restart.is_under_way() {
        restart.enter(RestartStage::Waiting, now);
    }
    restart
}

/// Begins to count for a VSI that is down, or changes the count's kind with the cause.
fn open(input: &Inputs, policy: &Policy, out: &Update, restart: Option<Restart>, vsi: &Instance) -> Option<Restart> {
    let shortage =
        vsi.found_no_room() && (vsi.restart_may_help() || vsi.was_stopped_by_a_person()) && !out.has_joined();
    let is_down = shortage || vsi.restart_may_help() || vsi.status == InstanceStatus::Failed;
    if !is_down || restart.as_ref().is_some_and(Restart::is_under_way) {
        return restart;
    }
    let is_wanted = shortage || (vsi.restart_may_help() && may_recover(input, policy));
    let is_old = |it: &Restart| it.stage == RestartStage::Done && input.time.elapsed(it.at) >= RELAPSE;
    let spent = restart.as_ref().filter(|it| !is_old(it)).map_or(0, Restart::recoveries);
    let (tries, earlier_tries) = if shortage { (0, spent) } else { (spent, 0) };
    match restart.filter(|it| it.shortage == shortage) {
        Some(restart) if restart.stage != RestartStage::Done || !is_wanted => Some(restart),
        _ => (is_wanted || spent > 0).then(|| Restart {
            shortage,
            at: input.time.timestamp(),
            tries,
            earlier_tries,
            ..Restart::default()
        }),
    }
}

/// The profiles that a try goes through. None for a VSI that may have run, as a resize wipes its instance storage.
pub(super) fn profiles<'a>(input: &Inputs<'a>, out: &Update) -> Vec<&'a str> {
    let is_new = out.record.vsi.as_ref().is_some_and(|it| !it.ran && !it.adopted && !out.record.has_sign(&it.id));
    let spec = &input.reading.spec;
    let has_fallbacks = !spec.fallback_profiles.is_empty() && input.reading.problems.is_empty();
    if is_new && !out.has_joined() && has_fallbacks { spec.profiles() } else { Vec::new() }
}

/// The profile to try at once after `tried`. The first follows one that the spec no longer lists.
pub(super) fn next_profile(input: &Inputs, out: &Update, tried: &str) -> Option<String> {
    let profiles = profiles(input, out);
    let next = profiles.iter().position(|profile| *profile == tried).map_or(0, |index| index + 1);
    profiles.get(next).map(|profile| (*profile).into())
}
