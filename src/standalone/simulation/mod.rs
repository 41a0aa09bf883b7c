//! The real planner over a model of a set's Machines. It holds `docs/guarantees.md`, and `CONTRIBUTING.md` says how to run it.

mod cases;
mod checks;
mod guard;
mod lives;
mod storm;
mod world;

use std::collections::{BTreeMap, BTreeSet};

use self::world::World;

const SEEDS: u64 = 120;
const THREADS: u64 = 2;

macro_rules! situations {
    ($($name:ident)*) => {
        /// What the runs must reach. A check proves nothing about a situation that never comes up.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        enum Seen { $($name),* }
        const SITUATIONS: &[Seen] = &[$(Seen::$name),*];
    };
}

situations! {
    Plan Life PlanDropped PartlyCleared StoodStill Unlisted
    Began BeganForAll LimitsChanged SurgeLowered RequestWaited Percentage EditAlone
    RolledAtFloor RolledOutOfService GrewToSurge WaitedForDeletion ScaledDownInRun ScaledUpInRun PreemptedInRun
    WentOnDuringReplacement Done Cancelled Abandoned AbandonedForUserData Reverted RemovedUnjoined RemovedJoined
    HaltedByCreate HaltedBySpec HaltedByShortage HaltedByBoot HaltedByPool HaltedByHealth
    HaltedByHold HaltedOutOfService HaltedWithoutRoom HaltEnded
    RecoveredGone RecoveredFailed RecoveredInRun Braked RecoveryWaited RecoveryKept LeftStopped LeftInDoubt
}

type Reach = BTreeMap<Seen, u64>;

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {value:?}")))
}

#[test]
fn rollouts_and_recovery_break_no_promise() {
    if let Some(seed) = setting("ROLLOUT_SEED") {
        let world = storm::run(seed);
        println!("{}", world.trace.join("\n"));
        return assert_eq!(world.broken, None);
    }
    let (first, count) = (setting("ROLLOUT_FIRST_SEED").unwrap_or(0), setting("ROLLOUT_SEEDS").unwrap_or(SEEDS));
    let share = |thread| {
        let seeds = (first + thread..first + count).step_by(THREADS as usize);
        Vec::from_iter(seeds.map(|seed| (seed, storm::run(seed))).map(|(seed, it)| (seed, it.reach, it.broken)))
    };
    let runs: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || share(thread))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });

    let mut reach: Reach = SITUATIONS.iter().map(|seen| (*seen, 0)).collect();
    let mut failures = BTreeMap::<_, BTreeSet<u64>>::new();
    for (seed, reached, broken) in runs {
        reached.into_iter().for_each(|(seen, times)| *reach.entry(seen).or_default() += times);
        broken.into_iter().for_each(|promise| failures.entry(promise).or_default().extend([seed]));
    }
    println!("{count} seeds from {first}");
    reach.iter().for_each(|(seen, times)| println!("{times:>10} {seen:?}"));
    let report = failures.iter().map(|(promise, seeds)| {
        let replay = format!("ROLLOUT_SEED={} cargo test --lib rollouts_and -- --nocapture", seeds.first().unwrap());
        format!("\n{} seeds broke \"{promise}\". Replay the first with: {replay}", seeds.len())
    });
    assert!(failures.is_empty(), "{}", report.collect::<String>());
    reach.retain(|_, times| *times == 0);
    assert_eq!(reach, Reach::new(), "these situations were never reached, so nothing is known of them");
}

#[test]
fn a_seed_replays_to_the_letter() {
    let [first, second]: [World; 2] = [7, 7].map(storm::run);
    assert_eq!(first.trace, second.trace);
}
