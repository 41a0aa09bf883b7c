//! Stopping and starting a VSI: in a shortage until there is room, and a few times by the setting `recovery`.
//!
//! A try is a stop, perhaps another profile, and a start. Nothing here deletes, and a VSI that is stopped is started
//! only if the cloud says that it stopped it, or a try of ours is under way.

mod progress;

pub(super) use self::progress::note_answer;
use super::shared::{Found, Inputs, Policy, Stop, Update, health, keep};
use crate::Time;
use crate::clock::later;
use crate::cloud::{Instance, InstanceStatus};
use crate::lifecycle::report::{KeepReason, Reason, Remedy};
use crate::lifecycle::shortage::{Demand, Turn, Waiter};
use crate::lifecycle::{Action, Need, Next};
use crate::machine::{Recovery, Restart, RestartStage, Settings};

/// Returns the wait, for as long as the VSI is this module's to look after. The boot watch does not judge it meanwhile.
pub(super) fn step(input: &Inputs, policy: &Policy, out: &mut Update, found: &Found) -> Result<Option<Next>, Stop> {
    let vsi = found.vsi;
    progress::note(input, policy, out, found)?;
    let Some(mut restart) = out.record.restart.clone().filter(|it| it.stage != RestartStage::Done) else {
        health::show(out, vsi, why_not(input, policy, vsi));
        return Ok(None);
    };
    let is_paused = !restart.shortage && restart.stage != RestartStage::Starting && !may_recover(input, policy);
    let (remedy, next) = match restart.is_under_way() {
        true if is_paused => (Remedy::Suspended, Some(input.time.retry())),
        true => go_on(input, &mut restart, found)?,
        false => begin_if_due(input, policy, out, &mut restart, found)?,
    };
    let shortage = restart.shortage;
    out.record.restart = Some(restart);
    health::show(out, vsi, Some(remedy.clone()));
    if next.is_some() && !out.has_joined() && !out.record.has_sign(&vsi.id) {
        out.record.vsi.iter_mut().for_each(|recorded| recorded.deadline = None);
        let verdict = if shortage { no_room(input, out, vsi, remedy) } else { being_restarted(vsi, remedy) };
        out.report(verdict);
    }
    match next {
        Some(act @ Next::Act(_)) => Err(act.into()),
        wait => Ok(wait),
    }
}

fn no_room(input: &Inputs, out: &Update, vsi: &Instance, remedy: Remedy) -> Reason {
    let mut profiles = progress::profiles(input, out);
    // On the first way down the list, nothing is known yet of the rest.
    let untried = out.record.restart.as_ref().filter(|it| it.tries == 0 && it.is_under_way());
    let untried = untried.and_then(|it| profiles.iter().position(|profile| Some(*profile) == it.profile.as_deref()));
    profiles.truncate(untried.map_or(usize::MAX, |index| index.max(1)));
    if profiles.is_empty() {
        profiles.push(&vsi.profile);
    }
    Reason::NoRoom {
        vsi: vsi.id.clone(),
        state: vsi.state(),
        zone: vsi.zone.clone(),
        placement: input.reading.spec.placement(),
        profiles: profiles.into_iter().map(Into::into).collect(),
        remedy,
    }
}

fn being_restarted(vsi: &Instance, remedy: Remedy) -> Reason {
    Reason::Kept { finding: None, why: KeepReason::Restarting { state: vsi.state(), remedy } }
}

/// Whether the setting `recovery` acts now. Whoever holds a Machine wants to look at it as it is.
fn may_recover(input: &Inputs, policy: &Policy) -> bool {
    policy.settings.recovery != Recovery::Report && policy.problem.is_none() && keep::hold(input, policy).is_none()
}

/// Why the setting `recovery` leaves a VSI that is down as it is.
fn why_not(input: &Inputs, policy: &Policy, vsi: &Instance) -> Option<Remedy> {
    match vsi.status {
        InstanceStatus::Stopped if vsi.was_stopped_by_a_person() => Some(Remedy::LeftStopped),
        InstanceStatus::Stopped | InstanceStatus::Failed if !vsi.restart_may_help() => Some(Remedy::NoHelp),
        _ if !vsi.restart_may_help() || may_recover(input, policy) => None,
        _ if policy.settings.recovery == Recovery::Report => Some(Remedy::Unasked),
        _ => Some(Remedy::Suspended),
    }
}

/// What is done, and what follows. `None` leaves the VSI to the boot watch.
type Plan = (Remedy, Option<Next>);

fn begin_if_due(
    input: &Inputs,
    policy: &Policy,
    out: &Update,
    restart: &mut Restart,
    found: &Found,
) -> Result<Plan, Stop> {
    let (vsi, time) = (found.vsi, input.time);
    let wait = |remedy, until| Ok((remedy, Some(time.retry().no_later_than(until))));
    if !vsi.restart_may_help() {
        let remedy = if vsi.was_stopped_by_a_person() { Remedy::LeftStopped } else { Remedy::NoHelp };
        // A VSI that never found room has had no time to boot, whatever has been done to it since.
        return Ok((remedy, restart.shortage.then(|| time.retry())));
    }
    if !restart.shortage {
        let due = later(restart.at, Restart::pause(restart.tries));
        match why_not(input, policy, vsi) {
            Some(why) => return Ok((why, None)),
            None if restart.tries >= Restart::MOST_TRIES => return Ok((Remedy::GaveUp, None)),
            None if time.now < due => return wait(Remedy::Pausing { tries: restart.tries }, due),
            None => restart.tries += 1,
        }
    } else if let Some(closes) = window_closed(input, policy) {
        return wait(Remedy::TooLate { closes }, Time::MAX_UTC);
    } else if let Some(fallback) =
        progress::next_profile(input, out, restart.profile.as_deref().unwrap_or(&vsi.profile))
    {
        restart.profile = Some(fallback);
    } else {
        let awaits = Remedy::AwaitsRoom { skipped: restart.skipped.clone() };
        let demand = Demand::of(&out.machine, &input.reading.spec);
        let waiter = Waiter { machine: input.machine.key(), demand, restart: restart.clone() };
        restart.tries = match input.facts.turn.as_ref().ok_or_else(|| Need::Turn(waiter.into()))? {
            Ok(Turn::Released) => 0,
            Ok(Turn::Granted(tries)) => *tries,
            Ok(Turn::From(due)) => return wait(awaits, *due),
            Ok(Turn::Taken) | Err(_) => return wait(awaits, Time::MAX_UTC),
        };
        restart.profile = progress::profiles(input, out).first().map(|it| (*it).into());
        restart.skipped.clear();
    }
    (restart.began, restart.stops) = (Some(time.timestamp()), 0);
    go_on(input, restart, found)
}

/// A guest that starts now could come too late for its certificate. A long boot deadline is no forecast of its boot.
fn window_closed(input: &Inputs, policy: &Policy) -> Option<Time> {
    keep::too_late_to_boot(input, policy.settings.boot_deadline.min(Settings::default().boot_deadline))
}

/// Sends the request that the VSI's status calls for, unless that was sent a moment ago.
fn go_on(input: &Inputs, restart: &mut Restart, found: &Found) -> Result<Plan, Stop> {
    let (vsi, time) = (found.vsi, input.time);
    let (location, id) = (found.location.clone(), vsi.id.clone());
    // A resize that failed halfway has changed the profile and not the bandwidth.
    let is_unfinished = restart.stage == RestartStage::Resizing && restart.failure.is_some();
    let request =
        match (&vsi.status, restart.profile.clone().filter(|profile| *profile != vsi.profile || is_unfinished)) {
            _ if restart.stage == RestartStage::Starting => None,
            (InstanceStatus::Failed, _) => Some((RestartStage::Stopping, Action::Stop { location, id })),
            (InstanceStatus::Stopped, Some(profile))
                if !matches!(restart.stage, RestartStage::Unresized | RestartStage::StartSent) =>
            {
                Some((RestartStage::Resizing, Action::Resize { location, id, profile }))
            }
            (InstanceStatus::Stopped, _) => Some((RestartStage::StartSent, Action::Start { location, id })),
            _ => None,
        };
    let next = match request.filter(|(stage, _)| *stage != restart.stage || time.pause_after(restart.at).is_none()) {
        Some((stage, action)) => {
            found.require_fresh(input)?;
            restart.stops = restart.stops.saturating_add((stage == RestartStage::Stopping).into());
            restart.had_reason = stage == RestartStage::StartSent && !vsi.reasons.is_empty();
            restart.enter(stage, time.timestamp());
            Next::Act(action)
        }
        None => time.wait(time.restart_interval(restart)),
    };
    let Restart { profile, failure, skipped, .. } = restart.clone();
    Ok((Remedy::UnderWay { profile, failure, skipped }, Some(next)))
}
