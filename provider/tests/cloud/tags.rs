use std::collections::BTreeSet;

use ibmcloud_provider::cloud::ErrorKind;
use mock_ibmcloud::{Change, Fault, Route};

use crate::world::{World, assert_says, secs};

fn set(tags: &[&str]) -> BTreeSet<String> {
    tags.iter().map(|tag| tag.to_string()).collect()
}

#[tokio::test]
async fn retagging_leaves_other_peoples_tags_alone() {
    let world = World::new();
    let (cloud, crn) = (world.cloud(), world.create("a").await.unwrap().crn);
    world.mock.change("a", Change::Tag("team:theirs".into())).unwrap();

    cloud.retag(&crn, &set(&["team:a", "env:dev"]), &set(&[])).await.unwrap();
    cloud.retag(&crn, &set(&["team:b"]), &set(&["team:a"])).await.unwrap();

    assert_eq!(cloud.tags(&crn).await.unwrap(), set(&["env:dev", "team:b", "team:theirs"]));
    assert_eq!((world.mock.count(Route::AttachTags), world.mock.count(Route::DetachTags)), (2, 1));
}

#[tokio::test]
async fn tags_are_read_from_every_page() {
    let world = World::new();
    let (cloud, crn) = (world.cloud(), world.create("a").await.unwrap().crn);
    let many = (0..250).map(|i| format!("tag:{i}")).collect();
    cloud.retag(&crn, &many, &set(&[])).await.unwrap();
    assert_eq!(cloud.tags(&crn).await.unwrap(), many);
}

#[tokio::test]
async fn a_failure_is_reported_even_inside_a_success_and_is_not_retried() {
    let world = World::new();
    let crn = world.create("a").await.unwrap().crn;
    for fault in
        [Fault::tag_error(Route::AttachTags, "not yet"), Fault::error(Route::AttachTags, 503, "busy", "not yet")]
    {
        world.mock.reset_calls();
        world.mock.inject(fault.times(1)).unwrap();
        let error = world.cloud().retag(&crn, &set(&["a"]), &set(&[])).await.unwrap_err();
        assert_says(&error, "not yet");
        assert_eq!((error.kind, world.calls()), (ErrorKind::RetryLater, 1));
    }
}

#[tokio::test]
async fn a_bad_tagging_endpoint_stops_only_tagging() {
    let mut world = World::new();
    world.access.endpoints.global_tagging = Some("not a URL".into());
    let crn = world.create("a").await.unwrap().crn;
    assert_says(&world.cloud().tags(&crn).await.unwrap_err(), "the GlobalTagging endpoint is not a URL");
}

#[tokio::test]
async fn a_missing_permission_costs_one_token_however_often_it_is_met() {
    let world = World::new();
    let (cloud, crn) = (world.cloud(), world.create("a").await.unwrap().crn);
    world.mock.configure(|settings| settings.tagging_allowed = false);
    for _ in 0..40 {
        let error = cloud.retag(&crn, &set(&["a"]), &set(&[])).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Denied);
        assert_says(&error, "lacks the permission. Tagging needs the Editor role on the VSI (GST605E)");
        world.advance(secs(15));
    }
    assert_eq!((world.mock.count(Route::Token), world.mock.count(Route::AttachTags)), (2, 41));

    world.mock.configure(|settings| settings.tagging_allowed = true);
    cloud.retag(&crn, &set(&["a"]), &set(&[])).await.unwrap();
}

#[tokio::test]
async fn a_missing_permission_keeps_no_other_service_from_a_new_token() {
    let world = World::new();
    let crn = world.create("a").await.unwrap().crn;
    world.mock.configure(|settings| settings.tagging_allowed = false);
    world.cloud().tags(&crn).await.unwrap_err();
    world.mock.expire_tokens();
    world.cloud().read_vpc(&world.vpc).await.unwrap();
}
