//! What the seeds cannot pin down, and the faults that they found. Each round is also held to every check.

use serde_json::{from_value, json};

use super::lives::{Life, Pool, Stage};
use super::world::{Files, Flags, World};
use crate::standalone::rollout::Amount::{Count, Percent};
use crate::standalone::rollout::{self, Amount, HaltCause, Limits, Rollout};

const NONE: [&str; 0] = [];

/// A set in service, in a pool and under `recovery: replace`.
pub(super) fn set(replicas: usize) -> World {
    World::settled(Files { replicas, has_pool: true, replaces: true, ..Files::default() })
}

/// The same once a rollout to another image is stored, and has taken no step.
pub(super) fn rolling(replicas: usize, surge: Amount, unavailable: Amount) -> World {
    let mut world = set(replicas);
    world.edit(Files { image: 1, ..world.files });
    world.request(Flags { surge: Some(surge), unavailable: Some(unavailable), all: false });
    assert_eq!(world.deletes(), NONE);
    world
}

impl World {
    /// The Machines that the next round deletes.
    fn deletes(&mut self) -> Vec<String> {
        let round = self.round(true, |_| true);
        assert_eq!(self.broken, None, "{}", self.trace.join("\n"));
        round.made.into_iter().filter(|it| it.action.deletes()).map(|it| it.subject.key.name).collect()
    }

    /// Puts a Machine in `stage`, with a VSI if that calls for one.
    pub(super) fn put(&mut self, name: &str, stage: Stage) -> &mut Life {
        let life = self.lives.get_mut(name).unwrap();
        life.enter(stage, self.now);
        life.vsi = life.vsi.or((stage != Stage::CreateFails).then_some((self.now, self.files.data)));
        life
    }
}

#[test]
fn the_surge_rounds_up_and_the_allowance_down() {
    for (replicas, share, surge, unavailable) in
        [(0, 100, 0, 0), (10, 0, 0, 0), (1, 1, 1, 0), (4, 25, 1, 1), (5, 25, 2, 1), (3, 33, 1, 0), (3, 34, 2, 1)]
    {
        let limits = Limits { max_surge: Percent(share), max_unavailable: Percent(share) };
        assert_eq!(
            (limits.surge(replicas), limits.unavailable(replicas)),
            (surge, unavailable),
            "{share}% of {replicas}"
        );
    }
}

#[test]
fn recovery_brakes_above_40_percent_and_never_for_one_machine() {
    for (replicas, unhealthy, goes) in
        [(1, 1, true), (2, 1, true), (4, 2, false), (5, 2, true), (7, 3, false), (10, 4, true)]
    {
        let mut world = set(replicas);
        world.put("m0", Stage::Gone);
        for nth in 1..unhealthy {
            world.put(&format!("m{nth}"), Stage::StoppedByPerson);
        }
        assert_eq!(world.deletes() == ["m0"], goes, "{unhealthy} of {replicas}");
    }
}

#[test]
fn a_create_or_a_pool_may_fail_for_a_minute() {
    for stage in [Stage::CreateFails, Stage::Running] {
        let mut world = rolling(1, Count(1), Count(0));
        world.deletes();
        world.put("m1", stage).pool = Some(Pool::Failing(0));
        for (now, halt) in [(59, None), (60, Some(HaltCause::Newcomer))] {
            world.now = now;
            assert_eq!((world.deletes().len(), world.halt()), (0, halt), "{stage:?} after {now}s");
        }
    }
}

#[test]
fn a_stage_of_a_newer_release_counts_as_over() {
    let mut world = rolling(2, Count(1), Count(0));
    let mut stored = json!(world.stored());
    stored["run"]["stage"] = json!("paused");
    stored["run"]["pausedBy"] = json!("someone");
    stored["halt"] = json!({ "cause": "budget", "machine": null });
    let read: Rollout = from_value(stored).unwrap();
    assert_eq!(read.run.as_ref().map(|run| run.stage), Some(rollout::Stage::Other));
    world.store(&read);
    world.run = None;

    assert_eq!((world.halt(), world.plan(true).0.len()), (Some(HaltCause::Other), 0));

    world.request(Flags::default());
    world.deletes();
    assert!(world.stored().open_run().is_some());
}

#[test]
fn a_scale_down_takes_the_machine_that_is_not_in_its_pool() {
    let mut world = set(3);
    world.put("m0", Stage::Running).pool = Some(Pool::Failing(0));
    world.edit(Files { replicas: 2, ..world.files });

    assert_eq!(world.deletes(), ["m0"]);
}

#[test]
fn a_lower_surge_deletes_nothing() {
    let mut world = rolling(3, Count(3), Count(0));
    world.deletes();
    world.put("m0", Stage::StoppedByPerson).held_until = 3600;
    world.put("m3", Stage::Exhausted);
    world.request(Flags { surge: Some(Count(1)), ..Flags::default() });

    assert_eq!([world.deletes(), world.deletes()], [NONE; 2]);

    world.edit(Files { replicas: 2, ..world.files });
    assert_eq!(world.deletes().len(), 1);
}

#[test]
fn a_cancel_costs_neither_a_held_old_machine_nor_the_newcomer_that_serves_for_it() {
    for stage in [Stage::Gone, Stage::StoppedByPerson] {
        let mut world = rolling(2, Count(1), Count(0));
        world.deletes();
        world.put("m0", stage).held_until = 3600;
        world.put("m2", Stage::Running).pool = Some(Pool::In);
        world.cancel();

        assert_eq!([world.deletes(), world.deletes()], [NONE; 2]);
        assert_eq!(world.halt(), Some(HaltCause::OutOfService));

        world.put("m0", Stage::Running);
        assert_eq!(world.deletes(), ["m2"]);
    }
}

#[test]
fn a_cancel_takes_the_newest_of_the_newcomers_that_serve() {
    let mut world = rolling(2, Count(1), Count(0));
    world.deletes();
    world.put("m2", Stage::Running).pool = Some(Pool::In);
    assert_eq!(world.deletes(), ["m0"]);
    world.lives.remove("m0");
    world.now += 60;
    world.deletes();
    world.put("m3", Stage::Running).pool = Some(Pool::In);

    world.cancel();

    assert_eq!(world.deletes(), ["m3"]);
}

#[test]
fn all_also_waits_for_a_current_machine_that_is_on_its_way_out() {
    let mut world = set(1);
    world.edit(Files { image: 1, replicas: 2, ..world.files });
    world.deletes();
    world.request(Flags::default());
    world.deletes();
    world.put("m1", Stage::Running).is_deleted = true;

    world.request(Flags { all: true, ..Flags::default() });
    world.deletes();

    assert_eq!(Vec::from_iter(world.stored().run.unwrap().old), ["m0", "m1"]);
}

#[test]
fn a_pool_that_is_added_in_mid_rollout_counts_at_once() {
    let mut world = rolling(2, Count(1), Count(0));
    world.edit(Files { has_pool: false, ..world.files });
    world.deletes();
    world.put("m2", Stage::Running);
    world.edit(Files { has_pool: true, ..world.files });

    assert_eq!(world.deletes(), NONE);
}

#[test]
fn recovery_waits_for_a_follower_that_does_not_get_into_its_pool() {
    let mut world = set(6);
    world.put("m0", Stage::Gone);
    world.put("m1", Stage::Gone);
    assert_eq!(world.deletes(), ["m0"]);
    world.lives.remove("m0");
    world.deletes();
    world.put("m6", Stage::Running).pool = Some(Pool::Failing(0));
    world.now = 3600;

    assert_eq!(world.deletes(), NONE);

    world.put("m6", Stage::Running).pool = Some(Pool::In);
    assert_eq!(world.deletes(), ["m1"]);
}

#[test]
fn an_edit_removes_no_current_newcomer_in_the_place_of_an_outdated_one() {
    let mut world = rolling(2, Count(1), Count(1));
    assert_eq!(world.deletes(), ["m0"]);
    world.lives.remove("m0");
    world.deletes();
    world.put("m3", Stage::Booting);
    world.edit(Files { data: 1, ..world.files });
    world.put("m2", Stage::Booting);

    assert_eq!(world.deletes(), ["m3"]);
}
