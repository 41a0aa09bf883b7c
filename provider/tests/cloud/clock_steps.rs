//! A wall clock that is set while the client runs.

use chrono::TimeDelta;
use futures::FutureExt as _;
use ibmcloud_provider::cloud::ErrorKind;
use mock_ibmcloud::{Change, Fault, Route};

use crate::world::{FRESH, World, secs};

const HOUR: TimeDelta = TimeDelta::hours(1);

#[tokio::test]
async fn no_read_is_older_than_asked_for_after_a_step() {
    // The last case brings the wall clock back to where it was at the first read.
    for (step, wait, max_age) in [(-HOUR, 0, FRESH), (HOUR, 0, FRESH), (HOUR, 0, secs(30)), (-HOUR, 3600, secs(30))] {
        let world = World::new();
        let id = world.existing(1).remove(0);
        assert!(world.instance(&id, max_age).await.unwrap().is_some());
        world.mock.change(&id, Change::Vanish).unwrap();

        world.clock.step(step);
        world.advance(secs(wait));

        assert_eq!(world.instance(&id, max_age).await.unwrap(), None, "{step} {max_age:?}");
    }
}

#[tokio::test]
async fn the_first_read_after_a_step_learns_the_new_skew() {
    for step in [-HOUR, HOUR] {
        let world = World::new();
        let id = world.existing(1).remove(0);
        world.instance(&id, secs(30)).await.unwrap();
        world.clock.step(step);
        world.instance(&id, secs(30)).await.unwrap();
        assert_eq!(world.cloud().skew(), -step);
    }
}

#[tokio::test]
async fn a_step_does_not_end_the_allowance_for_a_lagging_listing() {
    let world = World::new();
    world.mock.configure(|settings| settings.list_lag = secs(20));
    world.create("a").await.unwrap();
    world.clock.step(HOUR);
    assert_eq!(world.cloud().instances(&world.vpc, FRESH).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_token_is_renewed_in_time_after_a_step_back() {
    let world = World::new();
    world.cloud().account().await.unwrap();
    world.clock.step(-HOUR);
    world.advance(secs(3600));
    world.cloud().read_vpc(&world.vpc).await.unwrap();
    assert_eq!((world.mock.count(Route::Token), world.mock.count(Route::GetVpc)), (2, 1));
}

#[tokio::test]
async fn a_token_outlives_a_step_while_iam_is_down() {
    for step in [-HOUR, HOUR] {
        let world = World::new();
        world.cloud().account().await.unwrap();
        world.mock.inject(Fault::status(Route::Token, 503)).unwrap();
        world.clock.step(step);
        world.patiently(world.cloud().read_vpc(&world.vpc)).await.unwrap();
    }
}

#[tokio::test]
async fn a_step_neither_ends_nor_stretches_the_pause_after_a_429() {
    for step in [-HOUR, TimeDelta::seconds(-60), HOUR] {
        let world = World::new();
        let (cloud, ids) = (world.cloud(), world.existing(1));
        world.mock.inject(Fault::status(Route::DeleteInstance, 429).retry_after("20").times(1)).unwrap();
        cloud.delete(&world.vpc, &ids[0]).await.unwrap_err();
        world.clock.step(step);
        cloud.account().await.unwrap();

        let unsent = cloud.delete(&world.vpc, &ids[0]).now_or_never().unwrap();
        assert_eq!(unsent.unwrap_err().kind, ErrorKind::RetryLater);
        world.advance(secs(20));
        cloud.delete(&world.vpc, &ids[0]).await.unwrap();
    }
}
