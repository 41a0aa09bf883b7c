//! A cause that any successor would meet saves the one replacement.

use ibmcloud_provider::boot::Cause;
use ibmcloud_provider::lifecycle::Joining;
use ibmcloud_provider::machine::Verdict;
use mock_ibmcloud::{Guest, GuestRule, Kind, Resource, Scene};
use serde_json::json;

use crate::world::*;

const WRONG_CA: Guest = Guest::Plays(Scene::TlsUnknownAuthority);

pub async fn held() -> World {
    let mut world = World::watching(Joining::NodeLink).and_first_guest(WRONG_CA).await;
    world.advance(minutes(16)).await;
    world.assert_kept("a", Verdict::ReplacementHeld);
    assert_matches!(world.keep_reason("a"), KeepReason::LastingCause(it) if it.cause == Cause::TlsUnknownAuthority);
    world
}

fn mend(world: &World) {
    world.set_user_data(&format!("{}\n", user_data()));
}

#[tokio::test]
async fn it_is_held_in_silence_and_goes_on_within_30_seconds_of_the_mend() {
    let mut world = held().await;
    world.assert_quiet_for(minutes(20)).await;

    mend(&world);
    world.advance(seconds(30)).await;
    assert!(world.vsis("a")[0].delete_accepted_at.is_some());
    world.advance(minutes(1)).await;
    world.assert_replaced_and_joined("a");
}

#[tokio::test]
async fn a_secret_that_was_mended_before_the_cause_showed_is_noticed() {
    let mut world = World::watching(Joining::NodeLink).and_first_guest(WRONG_CA).await;
    mend(&world);
    world.advance(minutes(17)).await;

    world.assert_replaced_and_joined("a");
}

#[tokio::test]
async fn a_vsi_whose_record_was_lost_is_held_and_mended_all_the_same() {
    let mut world = World::watching(Joining::NodeLink).and_first_guest(WRONG_CA).await;
    world.advance(minutes(1)).await;
    world.edit("a", |machine| drop(machine.metadata.annotations.remove("ibmcloud-provider/record")));
    world.advance(minutes(16)).await;
    world.assert_kept("a", Verdict::ReplacementHeld);

    mend(&world);
    world.advance(minutes(2)).await;
    world.assert_replaced_and_joined("a");
}

#[tokio::test]
async fn another_image_or_profile_releases_it_and_another_edit_does_not() {
    for (field, value, releases) in [
        ("image", json!("next"), true),
        ("profile", json!("bx2-8x32"), true),
        ("tags", json!([{"name": "k", "value": "v"}]), false),
    ] {
        let mut world = held().await;
        world.cloud.stock([Resource::new(Kind::Image, "next")]).unwrap();
        world.edit_spec("a", field, value);
        world.advance(minutes(2)).await;

        assert_eq!(world.vsis("a").len(), 1 + usize::from(releases), "{field}: {}", world.waiting_for("a"));
    }
}

#[tokio::test]
async fn a_secret_that_has_gone_or_is_broken_is_no_mend() {
    let mut world = held().await;
    world.host.memory.remove_secret(NAMESPACE, "user-data");
    world.advance(minutes(1)).await;
    world.assert_kept("a", Verdict::ReplacementHeld);

    world.set_user_data(r#"{"ignition":"#);
    world.advance(minutes(1)).await;
    world.assert_kept("a", Verdict::ReplacementBlocked);
}

#[tokio::test]
async fn a_join_in_its_cohort_releases_it_five_minutes_later() {
    let mut world = held().await;
    world.cloud.clear_guest_rules();
    world.cloud.add_guest_rule(GuestRule::new(Guest::Healthy));
    world.add("b");
    world.advance(minutes(5)).await;
    assert_matches!(world.keep_reason("a"), KeepReason::CohortReleased { .. });

    world.advance(minutes(2)).await;
    world.assert_replaced_and_joined("a");
}
