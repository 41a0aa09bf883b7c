//! Faults on demand.

use mock_ibmcloud::{Effect, Fault, Route};

use crate::fixture::{Reply, World, eventually, secs};

async fn statuses(world: &World, calls: usize) -> Vec<u16> {
    let mut statuses = Vec::new();
    for _ in 0..calls {
        statuses.push(world.get("vpcs").await.status);
    }
    statuses
}

#[tokio::test]
async fn a_fault_strikes_the_calls_that_it_is_told_to() {
    let world = World::new().await;
    world.cloud.inject(Fault::status(Route::Token, 500)).unwrap();
    let fault = world.cloud.inject(Fault::status(Route::AnyVpc, 503).after(1).every(2).times(2)).unwrap();
    assert_eq!(statuses(&world, 6).await, [200, 503, 200, 503, 200, 200]);
    assert_eq!(world.cloud.hits(fault), 2);

    world
        .cloud
        .inject(Fault::error(Route::CreateInstance, 429, "slow", "Slow down.").retry_after(7).named("b*"))
        .unwrap();
    world.create("a").await;
    let refused = Reply::to(world.create_request("b")).await;
    assert_eq!((refused.error(), refused.headers["retry-after"].to_str().unwrap()), ((429, "slow"), "7"));
    let call = world.cloud.calls().pop().unwrap();
    assert_eq!((call.route, call.status, call.name.as_deref()), (Route::CreateInstance, 429, Some("b")));
    world.cloud.clear_faults();
    world.create("b").await;

    world.cloud.inject(Fault::raw(Route::Any, 502, "<h1>Bad gateway</h1>")).unwrap();
    assert_eq!(world.get("vpcs").await.body, "<h1>Bad gateway</h1>");
}

#[tokio::test]
async fn a_lost_reply_takes_effect_and_a_disconnect_does_not() {
    let world = World::new().await;
    world.cloud.inject(Fault::lose_reply(Route::CreateInstance).times(1)).unwrap();
    world.cloud.inject(Fault::new(Route::CreateInstance, Effect::Disconnect).times(1)).unwrap();
    for name in ["landed", "dropped"] {
        let error = world.create_request(name).send().await.expect_err("not even a status line arrives");
        assert!(!error.is_timeout());
    }
    assert_eq!(world.get("instances").await.names("instances"), ["landed"]);
}

#[tokio::test]
async fn a_held_or_delayed_reply_comes_after_its_effect() {
    let world = World::new().await;
    let hold = world.cloud.inject(Fault::hold(Route::CreateInstance).times(1)).unwrap();
    let held = tokio::spawn(Reply::to(world.create_request("a")));
    world.cloud.reached(hold).await;
    assert_eq!(world.get("instances").await.names("instances"), ["a"]);
    assert!(!held.is_finished());
    assert_eq!(world.cloud.counts().peak_in_flight, 2);
    world.cloud.clear_fault(hold);
    assert_eq!(held.await.unwrap().status, 201);

    let delay = world.cloud.inject(Fault::delay(Route::CreateInstance, secs(3600))).unwrap();
    let late = tokio::spawn(world.create_request("b").send());
    world.cloud.reached(delay).await;
    assert_eq!(world.get("instances").await.names("instances"), ["a", "b"]);
    assert!(!late.is_finished());
}

#[tokio::test]
async fn a_call_on_its_way_lands_though_its_caller_has_gone() {
    let world = World::new().await;
    world.cloud.inject(Fault::new(Route::CreateInstance, Effect::Stall(secs(1)))).unwrap();
    world.cloud.reset_calls();
    let caller = tokio::spawn(world.create_request("a").send());
    eventually(async || world.cloud.counts().peak_in_flight == 1).await;
    caller.abort();
    eventually(async || world.cloud.instance("a").is_ok()).await;
}

#[tokio::test]
async fn listings_can_lag_behind_reads_by_id() {
    let world = World::new().await;
    world.cloud.configure(|settings| settings.list_lag = secs(30));
    let id = world.create("a").await;
    world.cloud.advance(secs(29));
    assert_eq!(world.read(&id).await.status, 200);
    assert_eq!(world.get("instances?name=a").await.body["total_count"], 0);
    world.cloud.advance(secs(1));
    assert_eq!(world.get("instances?name=a").await.names("instances"), ["a"]);
}

#[tokio::test]
async fn a_delete_can_be_refused_fall_back_or_hang() {
    let world = World::new().await;
    world.cloud.configure(|settings| settings.strict_delete = true);
    let id = world.create("a").await;
    assert_eq!(world.delete(&id).await.error(), (409, "instance_delete_conflict"));
    world.cloud.advance(secs(60));

    world.cloud.inject(Fault::delete_fails("internal_error", "A volume is stuck.").times(1)).unwrap();
    assert_eq!(world.delete(&id).await.status, 204);
    world.cloud.advance(secs(60));
    assert_eq!(world.read(&id).await.body["status_reasons"][0]["message"], "A volume is stuck.");

    let hang = world.cloud.inject(Fault::stay_deleting()).unwrap();
    assert_eq!(world.delete(&id).await.status, 204);
    world.cloud.advance(secs(3600));
    assert_eq!(world.status("a"), "deleting");
    world.cloud.clear_fault(hang);
    world.cloud.advance(secs(2));
    assert_eq!(world.read(&id).await.status, 404);
    assert!(world.cloud.history()[0].ignited_when_deleted);
}

#[tokio::test]
async fn the_rate_limit_refills_with_the_clock_and_spares_other_services() {
    let world = World::new().await;
    world.cloud.configure(|settings| settings.rate_limit = Some(3));
    assert_eq!(statuses(&world, 4).await, [200, 200, 200, 429]);
    assert_eq!(world.get("vpcs").await.headers["retry-after"], "1");
    assert_eq!(world.log_in(world.cloud.api_key()).await.status, 200);
    world.cloud.advance(secs(1) / 2);
    assert_eq!(statuses(&world, 2).await, [200, 429]);
    assert_eq!(world.cloud.counts().by_status[&429], 3);
}
