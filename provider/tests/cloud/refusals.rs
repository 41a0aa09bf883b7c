//! Creates that the cloud refuses again and again.

use mock_ibmcloud::{Fault, Kind, Resource, Route};
use serde_json::json;

use crate::world::{World, assert_says, secs, spec};

fn bad_field() -> Fault {
    Fault::error(Route::CreateInstance, 400, "bad_field", "The key is not authorized.")
}

/// Tries to create a hundred VSIs, and returns how many requests were sent and how many succeeded.
async fn round(world: &World) -> (usize, usize) {
    world.advance(secs(15));
    world.mock.reset_calls();
    let mut created = 0;
    for i in 0..100 {
        match world.create(&format!("w-{i}")).await {
            Ok(_) => created += 1,
            Err(error) => assert_says(&error, "The key is not authorized (bad_field)"),
        }
    }
    (world.mock.count(Route::CreateInstance), created)
}

#[tokio::test]
async fn a_refused_create_is_repeated_with_fresh_look_ups() {
    let world = World::new();
    world.mock.inject(bad_field().times(1)).unwrap();
    world.create("a").await.unwrap_err();
    world.mock.remove(Kind::Image, "rhcos").unwrap();
    world.mock.stock(Resource::new(Kind::Image, "rhcos").in_group("rg")).unwrap();
    world.create("a").await.unwrap();
}

#[tokio::test]
async fn a_refused_fleet_sends_few_repeats_and_all_go_through_once_the_cause_is_gone() {
    let world = World::new();
    world.mock.inject(bad_field()).unwrap();
    assert_eq!(round(&world).await, (100, 0));
    assert_eq!(round(&world).await, (16, 0));
    assert_eq!(world.mock.count(Route::ListSubnets), 1);

    world.mock.clear_faults();
    assert_eq!(round(&world).await, (100, 100));
}

#[tokio::test]
async fn the_refusals_of_others_hold_up_no_new_or_edited_request_and_no_repeat_for_ever() {
    let world = World::new();
    world.mock.inject(bad_field().times(100)).unwrap();
    round(&world).await;
    world.create("new").await.unwrap();
    world.create_from("w-98", &spec(json!({"profile": "bx2-2x8"}))).await.unwrap();
    world.create("w-99").await.unwrap_err();

    world.advance(secs(295));
    world.mock.inject(bad_field().times(16)).unwrap();
    for i in 0..16 {
        world.create(&format!("w-{i}")).await.unwrap_err();
    }
    world.create("w-99").await.unwrap_err();
    world.advance(secs(5));
    world.create("w-99").await.unwrap();
}
