//! A person's `retry` grants exactly one more VSI.

use ibmcloud_provider::lifecycle::Joining;
use ibmcloud_provider::machine::Verdict;
use mock_ibmcloud::{Guest, GuestRule};

use crate::lasting_causes::held;
use crate::world::*;

/// Every VSI of `a` is stuck, and its second is overdue.
async fn exhausted() -> World {
    let mut world = World::watching(Joining::NodeLink);
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    world.add("a");
    world.advance(minutes(32)).await;
    assert_eq!((world.verdict("a"), world.vsis("a").len()), (Some(Verdict::ReplacementExhausted), 2));
    world
}

fn retry(world: &mut World) {
    let id = world.cloud.instance("a").unwrap().id;
    world.set("a", "retry", &id);
}

#[tokio::test]
async fn each_retry_of_an_exhausted_machine_gives_one_vsi() {
    let mut world = exhausted().await;
    for count in [3, 4] {
        retry(&mut world);
        world.advance(minutes(35)).await;
        assert_eq!((world.verdict("a"), world.vsis("a").len()), (Some(Verdict::ReplacementExhausted), count));
    }
    assert_eq!(world.condition("a", "SettingsValid"), None);
}

#[tokio::test]
async fn a_held_machine_spends_its_replacement_on_it() {
    let mut world = held().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    retry(&mut world);
    world.advance(minutes(35)).await;

    assert_eq!((world.verdict("a"), world.vsis("a").len()), (Some(Verdict::ReplacementExhausted), 2));
}

#[tokio::test]
async fn a_sign_of_boot_or_a_hold_outranks_it() {
    let mut world = held().await;
    world.guests_join = false;
    world.cloud.ignite("a").unwrap();
    retry(&mut world);
    world.advance(minutes(2)).await;
    world.assert_kept("a", Verdict::IgnitedButNotJoined);

    let mut world = held().await;
    world.set("a", "hold-until", "2030-01-01T01:00:00Z");
    retry(&mut world);
    world.advance(minutes(2)).await;
    world.assert_kept("a", Verdict::ReplacementHeld);
}

#[tokio::test]
async fn it_says_so_when_the_approvers_window_has_closed() {
    let mut world = exhausted().await;
    world.skip(minutes(80));
    retry(&mut world);
    world.advance(minutes(2)).await;

    assert_eq!((world.verdict("a"), world.vsis("a").len()), (Some(Verdict::ApprovalWindowClosed), 2));
}

#[tokio::test]
async fn a_value_that_names_no_vsi_is_pointed_out() {
    let mut world = held().await;
    world.set("a", "retry", "true");
    world.advance(minutes(1)).await;

    assert_mentions(&world.condition("a", "SettingsValid").unwrap().message, &["vsictl retry"]);
    assert_eq!(world.vsis("a").len(), 1);
}
