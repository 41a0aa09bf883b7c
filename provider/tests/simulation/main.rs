//! The real pass over a simulated cloud, store and clock. `docs/guarantees.md` says what it holds and how to replay it.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod cloud;
mod crashes;
mod fleet;
mod guests;
mod host;
mod incidents;
mod leader;
mod outside;
mod plan;
mod promises;
mod reach;
mod run;
mod store;
mod wire;
mod world;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::plan::Plan;
use crate::reach::{Reach, Seen};
use crate::run::{check_seed, run};

const LIVES: u64 = 600;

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

    let (next, reach, failures) = (AtomicU64::new(0), Mutex::new(Reach::default()), Mutex::new(BTreeMap::new()));
    let work = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|n| *n < seeds);
        for seed in taken.map(|n| first.wrapping_add(n)) {
            match check_seed(seed) {
                Ok(reached) => reach.lock().add(&reached),
                Err(report) => drop(failures.lock().insert(seed, report)),
            }
        }
    };
    std::thread::scope(|scope| (0..setting("SIMULATION_THREADS").unwrap_or(1)).for_each(|_| drop(scope.spawn(work))));

    let (reach, failures) = (reach.into_inner(), failures.into_inner());
    println!("{seeds} seeds from {first}, {} machine lives\n{reach}", reach.of(Seen::Life));
    if let Some(report) = failures.values().next() {
        let headlines: Vec<_> = failures.values().filter_map(|report| report.lines().next()).take(60).collect();
        panic!("{} seeds failed:\n{}\n\n{report}", failures.len(), headlines.join("\n"));
    }
    assert_eq!(reach.missed(), [], "these situations were never reached, so nothing is known of them");
}

#[test]
fn a_seed_replays_to_the_letter() {
    for seed in 0..10 {
        let plan = Plan::from_seed(seed);
        let (first, second, untraced) = (run(&plan, true), run(&plan, true), run(&plan, false));
        assert_eq!(first.trace, second.trace, "seed {seed}");
        assert_eq!(first.reach, untraced.reach, "seed {seed}");
    }
}
