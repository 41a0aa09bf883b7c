//! What the cloud refuses today it may accept tomorrow, so the Machine waits.

use ibmcloud_provider::machine::{Phase, Verdict};
use mock_ibmcloud::{Fault, Guest, Kind, Resource, Route};
use serde_json::json;

use crate::world::*;

const WORDS: &str = "The root key awaits its authorization";

fn refuse(world: &World, code: &str) {
    world.cloud.inject(Fault::error(Route::CreateInstance, 400, code, WORDS)).unwrap();
}

#[track_caller]
fn assert_refused(world: &World, name: &str, code: &str) {
    let error = world.create_error(name);
    assert_eq!((error.kind, error.code.as_deref()), (ErrorKind::NeedsPerson, Some(code)));
    assert_mentions(&error.message, &[WORDS]);
}

#[tokio::test]
async fn a_refused_machine_shows_ibms_words_and_gets_its_vsi_once_the_cause_is_gone() {
    for code in ["bad_field", "validation_enum", "zone_inconsistency", "http_request_size_exceeded"] {
        let mut world = World::new();
        refuse(&world, code);
        world.add("a");
        world.advance(minutes(1)).await;
        assert_eq!((world.phase("a"), world.cloud.count(Route::CreateInstance)), (Some(Phase::Provisioning), 5));
        assert_refused(&world, "a", code);
        assert_eq!(world.event_reasons("a"), ["FailedCreate"]);

        world.cloud.clear_faults();
        world.advance(minutes(1)).await;
        world.assert_kept("a", Verdict::Joined);
    }
}

#[tokio::test]
async fn a_refused_successor_waits_too() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    refuse(&world, "bad_field");
    world.advance(minutes(20)).await;
    assert_eq!((world.verdict("a"), world.cloud.instances().len()), (Some(Verdict::Replacing), 0));
    assert_refused(&world, "a", "bad_field");

    world.cloud.clear_faults();
    world.advance(minutes(1)).await;
    world.assert_replaced_and_joined("a");
}

#[tokio::test]
async fn a_refused_machine_is_released_at_once_when_it_is_deleted() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    refuse(&world, "bad_field");
    world.advance(minutes(16)).await;
    world.add("new");
    world.advance(minutes(1)).await;

    for name in ["a", "new"] {
        assert_refused(&world, name, "bad_field");
        world.delete(name);
        world.advance(seconds(1)).await;
        assert!(!world.exists(name), "{}", world.waiting_for(name));
    }
}

#[tokio::test]
async fn a_name_that_leads_to_the_wrong_resource_can_be_mended_in_the_cloud() {
    let image = || Resource::new(Kind::Image, "rhcos").in_group("group");
    let subnet = |zone| Resource::subnet("subnet-1", "vpc", zone);
    for (kind, name, wrong, right, field, mention) in [
        (Kind::Image, "rhcos", image().architecture("s390x"), image(), "image", "is for s390x"),
        (
            Kind::Subnet,
            "subnet-1",
            subnet("us-south-2"),
            subnet("us-south-1"),
            "primaryNetworkInterface.subnet",
            "is in zone us-south-2",
        ),
    ] {
        let mut world = World::new();
        world.cloud.remove(kind, name).unwrap();
        world.cloud.stock(wrong).unwrap();
        world.add("a");
        world.advance(minutes(1)).await;
        assert_error(&world.create_error("a"), ErrorKind::NeedsPerson, Some(field), &[mention]);

        world.cloud.remove(kind, name).unwrap();
        world.cloud.stock(right).unwrap();
        world.advance(minutes(1)).await;
        world.assert_kept("a", Verdict::Joined);
    }
}

#[tokio::test]
async fn an_unknown_profile_waits_and_can_be_corrected_in_place() {
    let mut world = World::new();
    world.add_with("a", |machine| machine.spec.provider_spec.value["profile"] = json!("bx2-4x61"));
    world.advance(minutes(1)).await;
    assert_error(&world.create_error("a"), ErrorKind::Missing, Some("profile"), &["bx2-4x61", "the nearest name is"]);

    world.edit_spec("a", "profile", json!("bx2-4x16"));
    world.advance(minutes(1)).await;
    world.assert_kept("a", Verdict::Joined);
}
