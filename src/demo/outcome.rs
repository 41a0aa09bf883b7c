//! Whether an incident ended as it should.

use std::time::Duration;

use ibmcloud_provider::machine::Verdict;
use ibmcloud_provider::{between, later};
use mock_ibmcloud::Instance;

use super::ca;
use super::facts::Facts;
use super::incident::{Behaviour, DOMAIN, Event, FAILURE, Incident, REFUSAL};
use super::rollout::TrackedRollout;
use super::tracker::TrackedMachine;
use crate::standalone::status_line;

/// How soon a Machine goes on once the cause of its wait is gone.
const PROMPTLY: Duration = Duration::from_secs(30);
/// How soon the built-in fleet's causes are named, from a VSI's creation. Its guests print their first error at 2 minutes.
const EARLY: Duration = Duration::from_mins(4);
/// How long held Machines get to boot by themselves after a sibling has joined.
const GRACE: Duration = Duration::from_mins(5);

/// Each thing that should hold, and the message for when it does not.
type Expectations = Vec<(bool, &'static str)>;

/// What went wrong, a line each.
pub(super) fn faults(facts: &Facts) -> Vec<String> {
    let mut faults = Vec::new();
    for tracked in &facts.machines {
        if !tracked.has_reached_outcome() {
            faults.push(format!("{} ended as {}", tracked.name(), status_line(&tracked.machine)));
        } else if !tracked.is_spared() {
            let unmet = expectations(facts, tracked).into_iter().filter(|(holds, _)| !holds);
            faults.extend(unmet.map(|(_, words)| format!("{} {words}", tracked.name())));
        }
    }
    if facts.incident == Incident::IgnitionOutage && facts.built_in {
        faults.extend(outage(facts));
    }
    faults.extend(facts.rollout.iter().flat_map(|rollout| halted(facts, rollout)));
    faults
}

fn expectations(facts: &Facts, tracked: &TrackedMachine) -> Expectations {
    let vsis = facts.vsis(tracked.name());
    let (kept, replaced) =
        ((vsis.len() == 1, "did not keep its first VSI"), (vsis.len() == 2, "was not replaced once"));
    let booted = (vsis.last().is_some_and(|vsi| vsi.ready), "counts as joined, but its guest has not booted");
    let on_time = vsis.first().is_some_and(|vsi| {
        let due = later(vsi.created_at, tracked.deadline + PROMPTLY + facts.step);
        vsi.delete_accepted_at.is_some_and(|at| at <= due) || tracked.first(Verdict::ReplacementHeld).is_some()
    });
    let on_time = (on_time, "was not replaced at its deadline");
    let alike =
        (vsis.array_windows().all(|[old, new]| old.request == new.request), "got a successor unlike its first VSI");
    let mut all = match tracked.behaviour {
        Behaviour::Healthy => vec![kept, booted],
        Behaviour::StuckOnce => vec![replaced, on_time, alike, booted],
        Behaviour::StuckTwice => vec![
            replaced,
            on_time,
            (tracked.first(Verdict::ReplacementExhausted).is_some(), "did not ask for a person"),
        ],
        Behaviour::Misnamed => {
            let named = tracked.first(Verdict::NodeNameMismatch).is_some() && tracked.has_shown(DOMAIN);
            let waited = tracked.first(Verdict::Joined) >= facts.time_of(Event::SetNodeDomain);
            vec![kept, booted, (named, "did not show both names"), (waited, "joined under a name that it lacked")]
        }
        Behaviour::CutOff => vec![alike, booted],
        Behaviour::DeleteHangs => {
            vec![replaced, on_time, booted, (tracked.deletion_was_overdue, "did not call its deletion overdue")]
        }
        Behaviour::DeleteRefused => vec![kept, (tracked.has_shown(REFUSAL), "did not show why the cloud refused")],
        Behaviour::DeleteFails => vec![kept, (tracked.has_shown(FAILURE), "did not show why the deletion failed")],
        Behaviour::WrongCa => [vec![replaced, booted], mended(facts, tracked, &vsis)].concat(),
        Behaviour::BadImage => newcomer(facts, &vsis),
    };
    // Other manifests may turn the console off, or leave it no time.
    if let Some((_, cause)) = tracked.behaviour.boot_failure().filter(|_| facts.built_in) {
        let is_early = |at| vsis.first().is_some_and(|vsi| at <= later(vsi.created_at, EARLY));
        let named = tracked.diagnosed.is_some_and(|(named, at)| named == cause && is_early(at));
        all.push((named, "did not name its cause in the first minutes"));
    }
    if facts.incident == Incident::DayTwoInputs {
        all.extend(late_inputs(facts, tracked, vsis.first().copied()));
    }
    all
}

fn mended(facts: &Facts, tracked: &TrackedMachine, vsis: &[&Instance]) -> Expectations {
    let (mend, deleted) = (facts.time_of(Event::MendUserData), vsis.first().and_then(|vsi| vsi.delete_accepted_at));
    let held = tracked.first(Verdict::ReplacementHeld).is_some() && deleted >= mend;
    // In a larger fleet, all but the trials wait for a join.
    let is_prompt = !facts.built_in || deleted <= mend.map(|mend| later(mend, PROMPTLY));
    let given = vsis.iter().map(|vsi| vsi.request["user_data"].as_str().unwrap_or_default());
    vec![
        (held, "was not held until its user data was mended"),
        (is_prompt, "was not replaced within 30s of the mend"),
        (given.eq([ca::WRONG, ca::RIGHT].map(ca::user_data)), "was not given the wrong CA and then the right one"),
    ]
}

fn newcomer(facts: &Facts, vsis: &[&Instance]) -> Expectations {
    let is_soon_after =
        |event, at| facts.time_of(event).is_some_and(|it| (it..=later(it, PROMPTLY + facts.step * 2)).contains(&at));
    let created = vsis.first().is_some_and(|vsi| is_soon_after(Event::StartRollout, vsi.appeared_at));
    let deleted =
        vsis.last().and_then(|vsi| vsi.delete_accepted_at).is_some_and(|at| is_soon_after(Event::RestoreImage, at));
    vec![
        (created, "did not get its VSI when the rollout was asked for"),
        // Without the console, nothing tells that a second VSI would be no better.
        (vsis.len() == 1 || !facts.built_in, "was replaced by another VSI of the bad image"),
        (deleted, "did not lose its VSI when the old template was put back"),
    ]
}

fn halted(facts: &Facts, rollout: &TrackedRollout) -> Vec<String> {
    let is_newcomer = |name: &str| rollout.target.toll(&facts.history).given_image.contains(name);
    let all = [
        (
            rollout.halted.as_ref().is_some_and(|(name, _)| is_newcomer(name)),
            "the rollout did not halt at a Machine with the bad image",
        ),
        (rollout.has_ended(), "the old template did not end the rollout"),
    ];
    all.into_iter().filter(|(holds, _)| !holds).map(|(_, words)| words.into()).collect()
}

fn late_inputs(facts: &Facts, tracked: &TrackedMachine, first: Option<&Instance>) -> Expectations {
    let spec = tracked.machine.spec.provider().spec;
    let image = spec.image.rsplit(':').next().unwrap_or_default();
    let wait = facts.time_of(Event::FinishImage).zip(first).map(|(arrival, vsi)| between(arrival, vsi.appeared_at));
    vec![
        (spec.user_data_secret.is_none_or(|name| tracked.has_shown(&name)), "did not name the missing Secret"),
        (tracked.has_shown(image), "did not name the pending image"),
        // The loop cannot act between two jumps of the clock.
        (wait.is_some_and(|wait| wait <= PROMPTLY.max(facts.step * 2)), "was not created within 30s of its last input"),
    ]
}

/// The figures of the built-in fleet, which is one cohort.
fn outage(facts: &Facts) -> Vec<String> {
    let restored = facts.time_of(Event::RestoreIgnition).unwrap_or(facts.end);
    let deletes = facts.history.iter().filter_map(|vsi| vsi.delete_accepted_at);
    let (trials, released): (Vec<_>, Vec<_>) = deletes.partition(|at| *at < restored);
    let names_source =
        |tracked: &&TrackedMachine| tracked.ignition_source.as_ref().is_some_and(|url| tracked.has_shown(url));
    let held = facts
        .machines
        .iter()
        .filter(names_source)
        .filter(|tracked| tracked.first(Verdict::ReplacementHeld).is_some_and(|at| at < restored));
    let first_join = facts.machines.iter().filter_map(|tracked| tracked.machine.record().ok()?.joined_at).min();
    let due = later(first_join.unwrap_or(facts.end), GRACE);
    let all = [
        (trials.len() == 3, "there were not 3 trials"),
        (held.count() == 17, "there were not 17 Machines that were held and named the Ignition source"),
        (
            !released.is_empty() && released.iter().all(|at| (due..=later(due, PROMPTLY + facts.step)).contains(at)),
            "the guests that never booted were not replaced 5 minutes after the first join",
        ),
    ];
    all.into_iter().filter(|(holds, _)| !holds).map(|(_, words)| words.into()).collect()
}
