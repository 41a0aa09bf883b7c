//! The real pass over a simulated cloud, store and clock. It holds `docs/guarantees.md`, and `CONTRIBUTING.md` says how to run it.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod balancers;
mod cloud;
mod consoles;
mod crashes;
mod fleet;
mod guests;
mod health;
mod host;
mod incidents;
mod leader;
mod losses;
mod members;
mod mishaps;
mod network;
mod outside;
mod plan;
mod power;
mod promises;
mod reach;
mod remedies;
mod restarts;
mod run;
mod settled;
mod store;
mod upsets;
mod watching;
mod wire;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::plan::{Plan, Upkeep};
use crate::reach::{Reach, Seen};
use crate::run::{check, run};

const LIVES: u64 = 800;
/// The storms start last and take longest, so one thread would leave the other cores idle.
const THREADS: u64 = 2;
const PROGRESS_EVERY: u64 = 10_000;

/// The seeds that broke each check.
type Failures = BTreeMap<String, BTreeSet<u64>>;

/// How many seeds broke one check, and the story of the first.
fn report_kind(seeds: &BTreeSet<u64>) -> String {
    let (count, seed) = (seeds.len(), seeds.first().expect("a check is listed once it has failed"));
    let report = check(&Plan::from_seed(*seed)).err().expect("a failure replays");
    let replay = format!("SIMULATION_SEED={seed} cargo test --test simulation storms -- --nocapture");
    format!("\n{count} of the seeds, the first being {seed}, broke {report}Replay it with: {replay}\n")
}

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {value:?}")))
}

#[test]
fn storms_break_no_promise() {
    if let Some(seed) = setting("SIMULATION_SEED") {
        let (plan, world) = (Plan::from_seed(seed), run(&Plan::from_seed(seed), true));
        println!("{plan:?}");
        world.trace.iter().flatten().for_each(|(_, line)| println!("{line}"));
        return assert_eq!(world.broken, None);
    }
    let (first, lives) = (setting("SIMULATION_FIRST_SEED").unwrap_or(0), setting("SIMULATION_LIVES").unwrap_or(LIVES));
    let mut seeds = 0;
    let mut planned = 0;
    while planned < lives {
        planned += Plan::from_seed(first.wrapping_add(seeds)).machines as u64;
        seeds += 1;
    }

    let (next, reach, failures) = (AtomicU64::new(0), Mutex::new(Reach::default()), Mutex::new(Failures::new()));
    let work = || {
        for n in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|n| *n < seeds) {
            if n > 0 && n % PROGRESS_EVERY == 0 {
                println!("{n} of {seeds} seeds");
            }
            let seed = first.wrapping_add(n);
            let world = run(&Plan::from_seed(seed), false);
            reach.lock().add(&world.reach);
            if let Some(promise) = world.broken {
                println!("seed {seed} broke {promise}");
                failures.lock().entry(promise).or_default().insert(seed);
            }
        }
    };
    std::thread::scope(|scope| {
        (0..setting("SIMULATION_THREADS").unwrap_or(THREADS)).for_each(|_| drop(scope.spawn(work)))
    });

    let (reach, failures) = (reach.into_inner(), failures.into_inner());
    println!("{seeds} seeds from {first}, {} machine lives\n{reach}", reach.of(Seen::Life));
    assert!(failures.is_empty(), "{}", failures.values().map(report_kind).collect::<String>());
    assert_eq!(reach.missed(), [], "these situations were never reached, so nothing is known of them");
}

#[test]
fn the_engine_treats_replace_as_restart() {
    let plans = (0..).map(Plan::from_seed).filter(|plan| plan.upkeep.restarts && plan.upkeep.replaces && plan.busy);
    let mut tries = 0;
    for plan in plans.take(6) {
        let restarting = Plan { upkeep: Upkeep { replaces: false, ..plan.upkeep.clone() }, ..plan.clone() };
        let (first, second) = (run(&plan, true), run(&restarting, true));
        assert_eq!(first.trace, second.trace, "seed {}", plan.seed);
        tries += first.reach.of(Seen::RecoveryTried);
    }
    assert!(tries > 0);
}

#[test]
fn a_seed_replays_to_the_letter() {
    for seed in 0..6 {
        let plan = Plan::from_seed(seed);
        let (first, second, untraced) = (run(&plan, true), run(&plan, true), run(&plan, false));
        assert_eq!(first.trace, second.trace, "seed {seed}");
        assert_eq!(first.reach, untraced.reach, "seed {seed}");
    }
}
