//! Every crash point of create, replace and delete, singly and in pairs.

use crate::fleet::{Guest, Start};
use crate::plan::{Plan, Script};
use crate::reach::Seen;
use crate::run::check;
use crate::wire::{Crash, Target};
use crate::world::{World, secs};

/// Runs the script with each further crash in turn, down to `depth` of them. Returns the runs at each depth.
fn explore(script: &Script, depth: usize, expect: &impl Fn(&World) -> bool) -> Vec<usize> {
    let world = check(&Plan::scripted(script.clone())).unwrap_or_else(|report| panic!("a crash broke {report}"));
    let crashes = world.reach.of(Seen::CrashBeforeWrite) + world.reach.of(Seen::CrashAfterWrite);
    assert_eq!(crashes, script.crashes.len() as u64, "a crash point was not reached: {script:?}");
    assert!(expect(&world), "the wrong VSIs came of {script:?}");
    let wanted = usize::from(world.lives[0].stored().is_some());
    assert_eq!(world.live_vsis(0).len(), wanted, "VSIs left after {script:?}");

    let mut runs = vec![0; depth + 1];
    runs[0] = 1;
    let first = script.crashes.last().map_or(1, |(write, _)| write + 1);
    for write in (first..=world.writes.len()).filter(|_| depth > 0) {
        // Late store writes are left to the storms, where their timing varies.
        let in_cloud = world.writes[write - 1] == Target::Cloud;
        for crash in Crash::ALL.into_iter().filter(|crash| in_cloud || *crash != Crash::During) {
            let mut further = script.clone();
            further.crashes.push((write, crash));
            let below = explore(&further, depth - 1, expect);
            runs.iter_mut().skip(1).zip(below).for_each(|(total, count)| *total += count);
        }
    }
    runs
}

fn crash_everywhere(story: &str, script: Script, expect: impl Fn(&World) -> bool) {
    let runs = explore(&script, 2, &expect);
    println!("{story}: {} crash points, {} pairs", runs[1], runs[2]);
    assert!(runs[1] >= 10, "{story} takes at least five writes");
}

fn joined(world: &World) -> bool {
    world.reach.of(Seen::JoinedByNodeLink) == 1
}

#[test]
fn a_create_ends_with_one_vsi_that_joins() {
    crash_everywhere("create", Script::default(), |world| world.vsis.len() == 1 && joined(world));
}

#[test]
fn a_machine_deleted_during_its_create_leaves_nothing() {
    let script = Script { delete_while_down: true, ..Script::default() };
    crash_everywhere("create, then delete", script, |world| world.vsis.len() <= 1);
}

#[test]
fn a_replacement_ends_with_one_successor_that_joins() {
    let script = Script { vsis: vec![(Start::Runs, Guest::Stuck)], from: secs(60), ..Script::default() };
    crash_everywhere("replace", script, |world| world.vsis.len() == 2 && joined(world));
}

#[test]
fn a_delete_ends_with_no_vsi_and_no_node() {
    let script = Script { from: secs(30), delete_at: Some(secs(30)), ..Script::default() };
    crash_everywhere("delete", script, |world| world.vsis.len() == 1 && world.node_of(0).is_none());
}
