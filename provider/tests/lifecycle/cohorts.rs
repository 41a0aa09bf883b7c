//! Many machines stuck for one reason.

use futures::future::join_all;
use ibmcloud_provider::lifecycle::Host as _;
use ibmcloud_provider::machine::{Hook, Verdict};
use mock_ibmcloud::{Fault, Guest, GuestRule, Route};
use serde_json::json;

use crate::world::*;

fn names(count: usize) -> Vec<String> {
    (0..count).map(|i| format!("m{i:02}")).collect()
}

async fn outage(count: usize) -> World {
    let mut world = World::new();
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    names(count).iter().for_each(|name| world.add(name));
    world.advance(minutes(1)).await;
    world
}

fn deletes(world: &World) -> usize {
    world.cloud.count(Route::DeleteInstance)
}

#[tokio::test]
async fn an_ignition_outage_costs_three_trials_and_the_rest_are_replaced_5_minutes_after_the_first_join() {
    let mut world = outage(20).await;
    world.advance(minutes(15)).await;
    assert_eq!(deletes(&world), 3);
    for name in &names(20)[3..] {
        world.assert_kept(name, Verdict::ReplacementHeld);
        assert_matches!(
            world.keep_reason(name),
            KeepReason::Cohort { cohort, trials, .. }
                if cohort.source.as_deref() == Some(IGNITION_SOURCE) && trials == names(3)
        );
    }
    world.assert_quiet_for(minutes(4)).await;

    // The server returns at minute 20. Some guests boot at once, some minutes later, and some never.
    world.cloud.clear_guest_rules();
    names(8).iter().for_each(|name| world.cloud.ignite(name).unwrap());
    world.advance(minutes(4)).await;
    world.restart().await.unwrap();
    names(12)[8..].iter().for_each(|name| world.cloud.ignite(name).unwrap());
    world.advance(seconds(59)).await;
    assert_eq!(deletes(&world), 3);
    world.assert_kept("m19", Verdict::ReplacementHeld);
    assert_matches!(world.keep_reason("m19"), KeepReason::CohortReleased { until, .. } if until == time("00:25:00"));

    world.advance(seconds(1)).await;
    assert_eq!(deletes(&world), 11);
    world.advance(minutes(1)).await;
    names(12)[3..].iter().for_each(|name| world.assert_kept(name, Verdict::Joined));
    names(20)[12..].iter().for_each(|name| world.assert_replaced_and_joined(name));
}

#[tokio::test]
async fn while_all_slots_are_taken_one_further_trial_starts_each_deadline_period() {
    let mut world = outage(6).await;
    for (until, expected) in [(seconds(29 * 60 - 1), 3), (seconds(1), 4), (seconds(15 * 60 - 1), 4), (seconds(1), 5)] {
        world.advance(until).await;
        assert_eq!(deletes(&world), expected, "at {}", world.now());
    }
}

#[tokio::test]
async fn deleting_a_trial_frees_its_slot() {
    let mut world = outage(5).await;
    world.advance(minutes(16)).await;
    world.edit("m00", |machine| machine.spec.lifecycle_hooks.pre_terminate.push(Hook::default()));
    world.delete("m00");
    world.advance(seconds(30)).await;

    assert_eq!(["m03", "m04"].map(|name| world.vsis(name).len()), [2, 1]);
}

#[tokio::test]
async fn concurrent_passes_do_not_overfill_the_slots() {
    let world = outage(12).await;
    world.skip(minutes(15));

    let machines = world.host.machines().await.unwrap();
    join_all(machines.iter().map(|machine| world.engine().reconcile(&world.host, machine))).await;

    assert_eq!(deletes(&world), 3);
}

#[tokio::test]
async fn a_pass_on_a_stale_copy_does_not_free_the_slot_of_its_machine() {
    let world = outage(6).await;
    world.skip(minutes(15));
    // The VSI then still runs, and the second pass comes as far as asking for a slot.
    world.cloud.inject(Fault::status(Route::DeleteInstance, 403)).unwrap();

    let machines = world.host.machines().await.unwrap();
    for machine in [&machines[0]].into_iter().chain(&machines) {
        world.engine().reconcile(&world.host, machine).await;
    }

    assert_eq!(deletes(&world), 3);
}

#[tokio::test]
async fn a_machine_whose_request_conflicts_or_is_blocked_takes_no_slot() {
    let mut world = outage(5).await;
    world.skip(minutes(15));
    let machines = world.host.machines().await.unwrap();
    world.set("m00", "trial-slots", "3");
    world.edit_spec("m01", "profile", json!("bx9-1x1"));

    world.engine().reconcile(&world.host, &machines[0]).await;
    for name in &names(5)[1..] {
        world.pass(name).await;
    }

    assert_eq!(deletes(&world), 3);
    world.assert_kept("m01", Verdict::ReplacementBlocked);
}

#[tokio::test]
async fn previews_count_each_others_trials_for_5_minutes() {
    let world = outage(4).await;
    world.skip(minutes(15));
    let would_replace = async |name| world.engine().preview(&world.host, &world.machine(name)).await.action().is_some();

    for name in ["m00", "m01", "m02", "m02"] {
        assert!(would_replace(name).await, "{name}");
    }
    world.skip(minutes(4));
    assert!(!would_replace("m03").await);
    world.skip(minutes(1));
    assert!(would_replace("m03").await);
}

#[tokio::test]
async fn the_slots_of_one_zone_are_not_anothers() {
    let mut world = outage(3).await;
    world.add_with("z", |machine| {
        let spec = &mut machine.spec.provider_spec.value;
        (spec["zone"], spec["primaryNetworkInterface"]["subnet"]) = (json!("us-south-2"), json!("subnet-2"));
    });
    world.advance(minutes(1)).await;
    world.skip(minutes(15));

    for name in ["m00", "m01", "m02", "z"] {
        world.pass(name).await;
    }

    assert_eq!(deletes(&world), 4);
}

#[tokio::test]
async fn a_trial_that_has_joined_and_a_machine_that_was_released_have_no_slot() {
    let mut world = outage(4).await;
    world.advance(minutes(15)).await;
    world.cloud.ignite("m00").unwrap();
    world.advance(minutes(1)).await;
    // Its deadline comes after that join, and before a further trial is due.
    world.add("late");
    world.set("late", "boot-deadline", "6m");
    world.advance(minutes(7)).await;

    assert_eq!(["m03", "late"].map(|name| world.vsis(name).len()), [2, 2]);
}

#[tokio::test]
async fn only_the_zone_that_is_cut_off_is_held() {
    let mut world = outage(5).await;
    world.cloud.clear_guest_rules();
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).in_zone("us-south-1"));
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).first_of_each_name());
    world.add_with("elsewhere", |machine| {
        let spec = &mut machine.spec.provider_spec.value;
        (spec["zone"], spec["primaryNetworkInterface"]["subnet"]) = (json!("us-south-2"), json!("subnet-2"));
    });
    world.advance(minutes(25)).await;

    world.assert_replaced_and_joined("elsewhere");
    world.assert_kept("m04", Verdict::ReplacementHeld);
    assert_matches!(world.keep_reason("m04"), KeepReason::Cohort { cohort, .. } if cohort.zone == "us-south-1");
}

#[tokio::test]
async fn a_join_before_the_deadline_releases_nobody() {
    let mut world = outage(5).await;
    world.cloud.ignite("m04").unwrap();
    world.advance(minutes(25)).await;

    world.assert_kept("m03", Verdict::ReplacementHeld);
    assert_matches!(world.keep_reason("m03"), KeepReason::Cohort { trials, .. } if trials == names(3));
}

#[tokio::test]
async fn a_request_whose_write_got_no_answer_keeps_its_slot() {
    let mut world = outage(4).await;
    world.skip(minutes(15));
    world.host.script.lock().writes_fail = true;
    world.pass("m00").await;
    world.host.script.lock().writes_fail = false;

    for name in &names(4)[1..] {
        world.pass(name).await;
    }

    assert_eq!(deletes(&world), 2);
}
