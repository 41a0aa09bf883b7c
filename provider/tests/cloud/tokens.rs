use ibmcloud_provider::cloud::{Connector, ErrorKind};
use mock_ibmcloud::{Fault, Route};
use serde_json::json;

use crate::world::{World, assert_says, passes, secs, spec};

#[tokio::test]
async fn a_thousand_callers_in_two_regions_share_one_token() {
    let world = World::new();
    let mut elsewhere = world.access.clone();
    elsewhere.region = "eu-de".into();
    elsewhere.api_key = format!(" {}\n", world.mock.api_key()).into();
    let clouds = [world.cloud(), world.ibm.connect(&elsewhere).unwrap()];

    let accounts = passes(clouds.iter().cycle().take(1000).map(|cloud| cloud.account())).await;

    assert!(accounts.into_iter().all(|account| account.unwrap() == world.mock.settings().account));
    assert_eq!(world.calls(), 1);
}

#[tokio::test]
async fn a_token_is_renewed_at_four_fifths_of_its_life() {
    let world = World::new();
    world.mock.configure(|settings| settings.token_lifetime = secs(1000));
    for (wait, tokens) in [(0, 1), (799, 1), (1, 2)] {
        world.advance(secs(wait));
        world.cloud().read_vpc(&world.vpc).await.unwrap();
        assert_eq!(world.mock.count(Route::Token), tokens);
    }
}

#[tokio::test]
async fn the_old_token_serves_while_its_renewal_hangs_or_fails() {
    let world = World::new();
    let cloud = world.cloud();
    cloud.account().await.unwrap();
    world.advance(secs(3000));

    let hold = world.mock.inject(Fault::hold(Route::Token)).unwrap();
    tokio::select! {
        _ = cloud.account() => panic!("IAM has not answered"),
        read = async { world.mock.reached(hold).await; cloud.read_vpc(&world.vpc).await } => read.unwrap(),
    }
    world.mock.clear_faults();
    world.mock.inject(Fault::status(Route::Token, 503)).unwrap();
    world.patiently(cloud.read_vpc(&world.vpc)).await.unwrap();
}

#[tokio::test]
async fn a_401_gets_one_new_token_and_one_repeat_even_for_a_create() {
    let world = World::new();
    world.create("a").await.unwrap();
    world.mock.expire_tokens();
    world.mock.reset_calls();

    world.create("b").await.unwrap();

    assert_eq!((world.mock.count(Route::Token), world.mock.count(Route::CreateInstance)), (1, 2));
}

#[tokio::test]
async fn a_service_that_refuses_every_token_does_not_flood_iam() {
    let world = World::new();
    world.mock.inject(Fault::status(Route::AnyVpc, 401)).unwrap();
    for _ in 0..20 {
        assert_eq!(world.cloud().read_vpc(&world.vpc).await.unwrap_err().kind, ErrorKind::Denied);
    }
    assert_eq!(world.mock.count(Route::Token), 2);
}

#[tokio::test]
async fn a_401_for_a_missing_role_costs_one_token_and_an_expired_one_is_still_renewed() {
    let world = World::new();
    world.mock.inject(Fault::error(Route::CreateInstance, 401, "not_authorized", "no")).unwrap();
    for _ in 0..10 {
        assert_eq!(world.create("a").await.unwrap_err().kind, ErrorKind::Denied);
        world.advance(secs(15));
    }
    assert_eq!(world.mock.count(Route::Token), 2);

    world.mock.expire_tokens();
    world.cloud().read_vpc(&world.vpc).await.unwrap();
}

#[tokio::test]
async fn a_bad_key_is_tried_once_for_everyone_and_again_a_little_later() {
    let mut world = World::new();
    world.access.api_key = "not-yet-a-key".into();

    for result in passes((0..1000).map(|_| world.create("a"))).await {
        let error = result.unwrap_err();
        assert_eq!((error.kind, error.code.as_deref()), (ErrorKind::Denied, Some("BXNIM0415E")));
    }
    assert_eq!(world.cloud().obstacles(&spec(json!({})), secs(0)).await.len(), 1);
    assert_eq!(world.calls(), 1);

    world.mock.add_api_key("not-yet-a-key");
    world.advance(secs(11));
    world.create("a").await.unwrap();
}

#[tokio::test]
async fn a_token_failure_before_a_create_leaves_no_doubt() {
    let world = World::new();
    world.create("a").await.unwrap();
    world.mock.expire_tokens();
    world.mock.inject(Fault::lose_reply(Route::Token)).unwrap();

    let error = world.patiently(world.create("b")).await.unwrap_err();

    assert_eq!(error.kind, ErrorKind::RetryLater);
    assert_says(&error, "cannot get token at http://127.0.0.1");
    assert_eq!(world.mock.instances().len(), 1);
}

#[tokio::test]
async fn another_namespace_shares_no_token_look_up_or_listing() {
    let mut world = World::new();
    let id = world.create("a").await.unwrap().id;
    world.mock.revoke_api_key(world.mock.api_key()).unwrap();
    assert!(world.instance(&id, secs(30)).await.is_ok());

    world.access.namespace = "other".into();

    assert_eq!(world.instance(&id, secs(30)).await.unwrap_err().kind, ErrorKind::Denied);
    assert_eq!(world.cloud().find_vpc(&spec(json!({}))).await.unwrap_err().kind, ErrorKind::Denied);
}

#[test]
fn a_client_that_is_long_unused_is_dropped() {
    let mut world = World::new();
    let unused = std::sync::Arc::downgrade(&world.cloud());
    world.access.api_key = "the-rotated-key".into();
    for (wait, is_kept) in [(1800, true), (1801, false)] {
        world.advance(secs(wait));
        world.cloud();
        assert_eq!(unused.upgrade().is_some(), is_kept);
    }
}

#[test]
fn an_empty_key_is_refused_without_a_call() {
    let mut world = World::new();
    world.access.api_key = "\n".into();
    assert_eq!(world.ibm.connect(&world.access).err().unwrap().kind, ErrorKind::Denied);
}
