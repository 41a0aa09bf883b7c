use std::sync::Arc;

use futures::FutureExt;
use ibmcloud_provider::cloud::{Connector, ErrorKind};
use mock_ibmcloud::{Fault, Route};
use parking_lot::Mutex;

use crate::world::{World, assert_says, passes, secs};

/// A world whose VPC endpoint has just answered 429.
async fn limited(retry_after: &str) -> World {
    let world = World::new();
    let first = world.create("first").await.unwrap();
    world.mock.inject(Fault::status(Route::DeleteInstance, 429).retry_after(retry_after).times(1)).unwrap();
    assert_eq!(world.cloud().delete(&world.vpc, &first.id).await.unwrap_err().kind, ErrorKind::RetryLater);
    world.mock.reset_calls();
    world
}

#[tokio::test]
async fn a_429_pauses_the_endpoint_as_told_but_not_for_ever() {
    for (retry_after, pause) in [
        ("7", 7),
        ("Fri, 15 Jan 2027 08:00:20 GMT", 20),
        ("Fri, 31 Dec 9999 23:59:59 GMT", 60),
        ("99999999999999999999999999", 60),
        ("-5", 1),
        ("NaN", 1),
        ("soon", 1),
    ] {
        let world = limited(retry_after).await;
        let cloud = world.cloud();
        world.advance(secs(pause - 1));
        let mut read = cloud.read_vpc(&world.vpc);
        assert!((&mut read).now_or_never().is_none());
        // Another service is not paused, and its round trip gives a read that was wrongly sent the time to arrive.
        cloud.tags(&world.mock.instance("first").unwrap().crn).await.unwrap();
        assert!((&mut read).now_or_never().is_none());
        assert_eq!(world.mock.count(Route::GetVpc), 0, "{retry_after}");

        world.advance(secs(1));
        read.await.unwrap();
    }
}

#[tokio::test]
async fn a_write_that_cannot_go_soon_is_not_sent_whoever_asks() {
    let world = limited("45").await;
    let mut other = world.access.clone();
    other.namespace = "other".into();
    let id = world.mock.instance("first").unwrap().id;

    let create = world.create("a").await.unwrap_err();
    world.advance(secs(39));
    let delete = world.ibm.connect(&other).unwrap().delete(&world.vpc, &id).await.unwrap_err();

    for error in [create, delete] {
        assert_eq!(error.kind, ErrorKind::RetryLater);
        assert_says(&error, "not sent");
    }
    assert_eq!(world.mock.count(Route::AnyVpc), 0);
}

#[tokio::test]
async fn a_delete_goes_ahead_of_waiting_creates() {
    let world = limited("1").await;
    let (cloud, id) = (world.cloud(), world.mock.instance("first").unwrap().id);
    let mut creates = Box::pin(passes(["a", "b", "c"].map(|name| world.create(name))));
    assert!((&mut creates).now_or_never().is_none());
    let mut delete = cloud.delete(&world.vpc, &id);
    assert!((&mut delete).now_or_never().is_none());

    world.advance(secs(1));

    tokio::select! { biased; _ = creates => panic!("the clock has not let them through"), done = delete => done.unwrap() }
    assert_eq!(world.mock.calls()[0].route, Route::DeleteInstance);
}

#[tokio::test]
async fn a_create_that_meets_a_short_pause_is_sent_once_more() {
    for (refusals, outcome) in [(1, Ok(())), (2, Err(ErrorKind::RetryLater))] {
        let world = World::new();
        world.mock.inject(Fault::status(Route::CreateInstance, 429).times(refusals)).unwrap();

        let created = world.patiently(world.create("a")).await;

        assert_eq!(created.map(drop).map_err(|error| error.kind), outcome);
        assert_eq!(world.mock.count(Route::CreateInstance), 2);
    }
}

#[tokio::test]
async fn a_fleet_gets_through_a_rate_limit() {
    let world = &World::new();
    world.mock.configure(|settings| settings.rate_limit = Some(10));
    let insist = |name: String| async move {
        while let Err(error) = world.create(&name).await {
            assert_eq!(error.kind, ErrorKind::RetryLater);
        }
    };

    world.patiently(passes((0..60).map(|i| insist(format!("w-{i}"))))).await;

    assert_eq!(world.mock.instances().len(), 60);
}

#[tokio::test]
async fn every_call_is_reported_with_its_route_and_outcome() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let world = World::new().with(|ibm| ibm.on_call(move |route, outcome| log.lock().push((route, outcome))));
    world.mock.inject(Fault::status(Route::DeleteInstance, 429)).unwrap();

    world.instance("a", secs(0)).await.unwrap();
    world.cloud().delete(&world.vpc, "a").await.unwrap_err();

    assert_eq!(*seen.lock(), [("get_token", "ok"), ("get_instance", "not_found"), ("delete_instance", "rate_limited")]);
}
