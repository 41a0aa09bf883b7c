//! One run: a storm, a calm in which the fleet must settle, a pass that must do nothing, and the deletion of it all.

use std::fmt::Write as _;

use ibmcloud_provider::machine::Verdict;
use tokio::time::sleep;

use crate::outside::Outage;
use crate::plan::Plan;
use crate::promises::GOES_ON_WITHIN;
use crate::reach::Seen;
use crate::world::{WORLD, World, secs, world};

/// Long enough for every Machine of a cohort to get its trial, one deadline after another.
const PATIENCE: u64 = 4 * 3600;
const TRACE_LINES: usize = 40;

/// Runs a plan. A broken promise runs it again, to say what led there.
pub fn check(plan: &Plan) -> Result<World, String> {
    let world = run(plan, false);
    let Some(promise) = &world.broken else { return Ok(world) };
    let again = run(plan, true);
    assert_eq!(again.broken, world.broken, "the run does not replay: {plan:?}");
    let about_culprit = |(machine, _): &&(Option<usize>, String)| machine.is_none() || *machine == again.culprit;
    let lines: Vec<_> = again.trace.iter().flatten().filter(about_culprit).collect();
    let mut report = format!("{promise}\n{plan:?}\n");
    lines
        .iter()
        .skip(lines.len().saturating_sub(TRACE_LINES))
        .for_each(|(_, line)| writeln!(report, "{line}").unwrap());
    Err(report)
}

pub fn run(plan: &Plan, traced: bool) -> World {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        WORLD.set(Some(World::new(plan.clone(), traced)));
        story(plan).await;
        world(World::depose);
    });
    drop(runtime);
    WORLD.take().unwrap()
}

async fn story(plan: &Plan) {
    world(World::set_the_stage);
    world(World::elect);
    if plan.script.is_none() {
        sleep(plan.storm).await;
        calm().await;
    }
    settle().await;
    if plan.script.is_none() {
        remedy().await;
    }

    one_more_pass(World::fill_caches).await;
    if plan.script.is_some() {
        return world(|w| w.count_ending(0));
    }
    one_more_pass(|w| {
        w.depose();
        w.elect();
    })
    .await;

    world(|w| (0..w.lives.len()).for_each(|m| w.count_ending(m)));
    if plan.upkeep.restarts {
        lose_vsis().await;
    }
    world(|w| (0..w.lives.len()).for_each(|m| w.delete_machine(m)));
    settle().await;
}

/// Ends the storm. Half a minute later, no Machine may still wait for something that the storm did.
async fn calm() {
    world(World::end_the_storm);
    let waiting: Vec<usize> = world(|w| (0..w.lives.len()).filter(|m| w.blames_the_storm(*m)).collect());
    world(|w| w.punctual = !waiting.is_empty());
    sleep(GOES_ON_WITHIN).await;
    world(|w| {
        w.punctual = false;
        for m in waiting {
            w.count(Seen::WentOnAfterCause);
            let shown = w.lives[m].stored().and_then(|machine| machine.waiting_for().map(String::from));
            w.note(m, format_args!("waits for: {}", shown.unwrap_or_default()));
            w.require(
                !w.blames_the_storm(m),
                m,
                "6 never stuck: a Machine still waits 30 seconds after the cause has gone",
            );
        }
    });
}

/// A person comes to the settled fleet. Half a minute after a mend, no Machine may still be held for its cause.
async fn remedy() {
    let held: Vec<usize> = world(|w| (0..w.lives.len()).filter(|m| w.is_held_for_lasting_cause(*m)).collect());
    let mends = !held.is_empty() && world(|w| w.rng.bool());
    if mends {
        world(|w| {
            w.punctual = true;
            w.fill_caches();
        });
        sleep(world(|w| w.takes(0, 30))).await;
        world(World::mend_secret);
        sleep(GOES_ON_WITHIN).await;
        world(|w| {
            w.punctual = false;
            for m in held {
                w.count(Seen::WentOnAfterMend);
                w.require(
                    !w.is_held_for_lasting_cause(m),
                    m,
                    "6 never stuck: a Machine is held 30 seconds after a mend",
                );
            }
        });
    }
    let retries = world(|w| {
        let is_kept = |m: &usize| {
            let verdict = w.lives[*m].stored().and_then(|machine| machine.verdict());
            matches!(verdict, Some(Verdict::ReplacementExhausted | Verdict::ReplacementHeld))
        };
        let mut kept: Vec<usize> = (0..w.lives.len()).filter(is_kept).collect();
        kept.retain(|_| w.rng.u8(..4) == 0);
        for m in kept.iter().copied() {
            w.retry(m);
            // The storm seldom lasts until a third VSI, which an old record must not lose either.
            if w.plan.mishaps_after_retry {
                w.lives[m].backup = w.lives[m].backup.clone().filter(|_| w.rng.bool());
                w.lives[m].backup = w.lives[m].backup.clone().or(w.lives[m].stored().cloned());
                for _ in 0..2 {
                    let time = w.takes(0, 300);
                    w.after(time, move |w| w.mishap(m));
                }
            }
        }
        !kept.is_empty()
    });
    if mends || retries {
        settle().await;
    }
}

/// A storm seldom lasts until a VSI that has joined is lost. Some now are, are then out of sight, and are then stopped.
async fn lose_vsis() {
    let failed = world(World::lose_joined_vsis);
    settle().await;
    if !failed.is_empty() {
        world(|w| w.outage(Outage::Cloud, secs(200)));
        sleep(secs(200)).await;
        settle().await;
        world(|w| failed.into_iter().for_each(|v| w.switch_power(v)));
        settle().await;
    }
}

async fn settle() {
    let unsettled = |w: &World| (0..w.lives.len()).find_map(|m| Some((m, w.unsettled(m)?)));
    for _ in 0..PATIENCE / 10 {
        world(|w| (0..w.lives.len()).for_each(|m| w.end_clashes(m)));
        sleep(secs(10)).await;
        if world(|w| w.broken.is_some() || (w.scheduled == 0 && unsettled(w).is_none())) {
            return;
        }
    }
    world(|w| {
        let (m, why) = unsettled(w).unwrap_or((0, "the world keeps moving"));
        w.require(false, m, &format!("convergence: {why}"));
    });
}

async fn one_more_pass(cause: impl FnOnce(&mut World)) {
    let before: Vec<_> = world(|w| w.lives.iter().map(|life| (life.passes, life.stored().cloned())).collect());
    world(cause);
    // A pass may wait for a silent guest, and then for its neighbours.
    for _ in 0..10 {
        sleep(secs(1)).await;
        if world(|w| w.lives.iter().all(|life| !life.pass.running)) {
            break;
        }
    }
    world(|w| {
        for (m, (passes, machine)) in before.into_iter().enumerate().filter(|(_, (_, machine))| machine.is_some()) {
            let life = &w.lives[m];
            let quiet = life.passes > passes && life.pass.effects == 0 && life.stored() == machine.as_ref();
            w.require(quiet, m, "7 quiet: one more pass over a settled Machine wrote something");
        }
    });
}
