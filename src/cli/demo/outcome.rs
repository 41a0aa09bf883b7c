//! Whether an incident ended as it should.

use std::time::Duration;

use ibmcloud_provider::machine::Verdict;
use mock_ibmcloud::Instance;

use super::cast::Player;
use super::checks::Facts;
use super::clock::{after, between};
use super::incident::{Cue, DOMAIN, FAILURE, Incident, Part, REFUSAL};
use crate::standalone::standing;

/// How soon a Machine goes on once the cause of its wait is gone.
const PROMPTLY: Duration = Duration::from_secs(30);
/// How long held Machines get to boot by themselves after a sibling has joined.
const GRACE: Duration = Duration::from_mins(5);

/// Each thing that should hold, and the words for when it does not.
type Expectations = Vec<(bool, &'static str)>;

/// What went otherwise than it should, a line each.
pub(super) fn faults(facts: &Facts) -> Vec<String> {
    let mut faults = Vec::new();
    for player in &facts.players {
        if !player.has_arrived() {
            faults.push(format!("{} ended as {}", player.name(), standing(&player.machine)));
        } else if !player.is_spared() {
            let unmet = expectations(facts, player).into_iter().filter(|(holds, _)| !holds);
            faults.extend(unmet.map(|(_, words)| format!("{} {words}", player.name())));
        }
    }
    if facts.incident == Incident::IgnitionOutage && facts.built_in {
        faults.extend(outage(facts));
    }
    faults
}

fn expectations(facts: &Facts, player: &Player) -> Expectations {
    let vsis = facts.vsis(player.name());
    let (kept, replaced) =
        ((vsis.len() == 1, "did not keep its first VSI"), (vsis.len() == 2, "was not replaced once"));
    let booted = (vsis.last().is_some_and(|vsi| vsi.ready), "counts as joined, but its guest has not booted");
    let on_time = vsis.first().is_some_and(|vsi| {
        let due = after(vsi.created_at, player.deadline + PROMPTLY + facts.step);
        vsi.delete_accepted_at.is_some_and(|at| at <= due) || player.first(Verdict::ReplacementHeld).is_some()
    });
    let on_time = (on_time, "was not replaced at its deadline");
    let alike =
        (vsis.array_windows().all(|[old, new]| old.request == new.request), "got a successor unlike its first VSI");
    let mut all = match player.part {
        Part::Healthy => vec![kept, booted],
        Part::StuckOnce => vec![replaced, on_time, alike, booted],
        Part::StuckTwice => vec![replaced, on_time, (player.has_said("a person must act"), "did not ask for a person")],
        Part::Misnamed => {
            let named = player.first(Verdict::NodeNameMismatch).is_some() && player.has_said(DOMAIN);
            let waited = player.first(Verdict::Joined) >= facts.time_of(Cue::SetNodeDomain);
            vec![kept, booted, (named, "did not show both names"), (waited, "joined under a name that it lacked")]
        }
        Part::CutOff => vec![alike, booted],
        Part::DeleteHangs => {
            vec![replaced, on_time, booted, (player.has_said("overdue"), "did not call its deletion overdue")]
        }
        Part::DeleteRefused => vec![kept, (player.has_said(REFUSAL), "did not show why the cloud refused")],
        Part::DeleteFails => vec![kept, (player.has_said(FAILURE), "did not show why the deletion failed")],
    };
    if facts.incident == Incident::DayTwoInputs {
        all.extend(late_inputs(facts, player, vsis.first().copied()));
    }
    all
}

fn late_inputs(facts: &Facts, player: &Player, first: Option<&Instance>) -> Expectations {
    let spec = player.machine.spec.provider().spec;
    let image = spec.image.rsplit(':').next().unwrap_or_default();
    let wait = facts.time_of(Cue::FinishImage).zip(first).map(|(arrival, vsi)| between(arrival, vsi.appeared_at));
    vec![
        (spec.user_data_secret.is_none_or(|name| player.has_said(&name)), "did not name the missing Secret"),
        (player.has_said(image), "did not name the pending image"),
        // The loop cannot act between two jumps of the clock.
        (wait.is_some_and(|wait| wait <= PROMPTLY.max(facts.step * 2)), "was not created within 30s of its last input"),
    ]
}

/// The figures of the built-in fleet, which is one cohort.
fn outage(facts: &Facts) -> Vec<String> {
    let restored = facts.time_of(Cue::RestoreIgnition).unwrap_or(facts.end);
    let deletes = facts.history.iter().filter_map(|vsi| vsi.delete_accepted_at);
    let (trials, later): (Vec<_>, Vec<_>) = deletes.partition(|at| *at < restored);
    let names_source = |player: &&Player| player.has_said("Ignition source https://");
    let held = facts
        .players
        .iter()
        .filter(names_source)
        .filter(|player| player.first(Verdict::ReplacementHeld) < Some(restored));
    let first_join = facts.players.iter().filter_map(|player| player.machine.record().ok()?.joined_at).min();
    let due = after(first_join.unwrap_or(facts.end), GRACE);
    let all = [
        (trials.len() == 3, "there were not 3 trials"),
        (held.count() == 17, "there were not 17 Machines that were held and named the Ignition source"),
        (
            !later.is_empty() && later.iter().all(|at| (due..=after(due, PROMPTLY + facts.step)).contains(at)),
            "the guests that never booted were not replaced 5 minutes after the first join",
        ),
    ];
    all.into_iter().filter(|(holds, _)| !holds).map(|(_, words)| words.into()).collect()
}
