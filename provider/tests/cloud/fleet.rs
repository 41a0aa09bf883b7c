use std::sync::Arc;

use ibmcloud_provider::cloud::{ErrorKind, InstanceStatus};
use mock_ibmcloud::{Change, ExistingInstance, Fault, Network, Route};
use parking_lot::Mutex;
use serde_json::json;

use crate::server::{Server, instance, reply};
use crate::world::{FRESH, World, passes, secs};

async fn bring_up(world: &World, count: usize) -> Vec<String> {
    let create = |name: String| async move {
        assert_eq!(world.named(&name, secs(30)).await.unwrap(), None);
        world.create(&name).await.unwrap().id
    };
    passes((0..count).map(|i| create(format!("w-{i}")))).await
}

async fn poll_until(world: &World, ids: &[String], wanted: &str) {
    for _ in 0..20 {
        world.advance(secs(2));
        if world.poll(ids, secs(1)).await.iter().all(|status| status == wanted) {
            return;
        }
    }
    panic!("they did not all become {wanted}");
}

#[tokio::test]
async fn a_fleet_comes_and_goes_at_little_more_than_the_calls_it_must_make() {
    for (count, up, down) in [(100, 113, 201), (1000, 1031, 2001)] {
        let world = World::new();
        world.mock.configure(|settings| settings.starting = secs(4));
        let ids = bring_up(&world, count).await;
        poll_until(&world, &ids, "running").await;
        assert!(world.calls() <= up + count / 100, "{:?}", world.mock.counts());

        world.mock.reset_calls();
        let cloud = world.cloud();
        assert!(passes(ids.iter().map(|id| cloud.delete(&world.vpc, id))).await.iter().all(Result::is_ok));
        poll_until(&world, &ids, "gone").await;
        assert_eq!(world.calls(), down, "{:?}", world.mock.counts());
    }
}

#[tokio::test]
async fn a_restart_and_each_later_round_cost_pages_and_not_machines() {
    let world = World::new();
    let ids = world.existing(450);
    assert_eq!(world.poll(&ids, secs(30)).await, ["running"; 450]);
    assert_eq!(world.calls(), 3 + 5, "a token, the first caller's own read, the total, and five pages");

    world.mock.reset_calls();
    world.advance(secs(31));
    for id in &ids {
        world.instance(id, secs(30)).await.unwrap();
    }
    assert_eq!(world.calls(), 5);
}

#[tokio::test]
async fn a_few_machines_in_a_crowded_vpc_are_read_by_id() {
    let world = World::new();
    let ids = world.existing(450);
    for _ in 0..3 {
        world.advance(secs(31));
        world.poll(&ids[..3], secs(30)).await;
    }
    assert_eq!((world.mock.count(Route::GetInstance), world.mock.count(Route::ListInstances)), (9, 1));
}

#[tokio::test]
async fn one_changing_machine_does_not_make_a_settled_fleet_be_listed() {
    let world = World::new();
    let ids = world.existing(250);
    world.poll(&ids, secs(120)).await;
    world.mock.reset_calls();
    for _ in 0..5 {
        world.advance(secs(2));
        world.poll(&ids[..1], secs(1)).await;
    }
    assert_eq!((world.mock.count(Route::GetInstance), world.calls()), (5, 5));
}

#[tokio::test]
async fn a_fresh_read_is_always_one_call_of_its_own() {
    let world = World::new();
    let ids = world.existing(10);
    world.poll(&ids, secs(30)).await;
    world.mock.change("old-0", Change::Stop).unwrap();
    world.mock.reset_calls();

    assert_eq!(world.poll(&ids[..2], FRESH).await, ["stopped", "running"]);
    assert_eq!(world.named("old-3", FRESH).await.unwrap().unwrap().id, ids[3]);
    assert_eq!(world.named("nobody", FRESH).await.unwrap(), None);
    assert_eq!(world.calls(), 4);
    assert_eq!(world.poll(&ids[..1], secs(30)).await, ["stopped"], "the older listing does not undo it");
}

#[tokio::test]
async fn a_lagging_listing_hides_no_new_vsi_and_causes_no_reads_by_id() {
    let world = World::new();
    world.mock.configure(|settings| settings.list_lag = secs(20));
    let ids = bring_up(&world, 50).await;
    assert_eq!(world.cloud().instances(&world.vpc, FRESH).await.unwrap().len(), 50);
    assert_eq!(world.named("w-7", secs(30)).await.unwrap().unwrap().id, ids[7]);

    poll_until(&world, &ids, "running").await;

    assert!(world.mock.count(Route::GetInstance) <= 1, "{:?}", world.mock.counts());
}

#[tokio::test]
async fn a_vsi_that_no_listing_ever_shows_is_read_by_id_in_the_end() {
    let world = World::new();
    world.mock.configure(|settings| settings.list_lag = secs(3600));
    let ids = bring_up(&world, 5).await;
    assert_eq!(world.named("w-0", FRESH).await.unwrap().unwrap().id, ids[0]);
    world.advance(secs(61));
    assert_eq!(world.poll(&ids, secs(1)).await, ["running"; 5]);
}

#[tokio::test]
async fn gone_is_a_404_each_time_and_never_a_gap_in_a_listing() {
    let world = World::new();
    let ids = world.existing(10);
    world.poll(&ids, secs(30)).await;
    world.mock.change("old-9", Change::Vanish).unwrap();
    world.mock.inject(Fault::raw(Route::ListInstances, 200, r#"{"instances": []}"#)).unwrap();
    world.advance(secs(31));
    assert_eq!(world.poll(&ids, secs(30)).await[8..], ["running", "gone"]);

    world.mock.reset_calls();
    assert_eq!(world.poll(&ids, secs(30)).await[8..], ["running", "gone"]);
    assert_eq!(world.calls(), 1);
}

#[tokio::test]
async fn a_stray_404_does_not_hide_a_vsi_for_good() {
    let world = World::new();
    let id = world.existing(1).remove(0);
    world.mock.inject(Fault::status(Route::GetInstance, 404).times(1)).unwrap();
    assert_eq!(world.instance(&id, FRESH).await.unwrap(), None);
    assert_eq!(world.named("old-0", FRESH).await.unwrap().unwrap().id, id);
}

#[tokio::test]
async fn a_create_whose_reply_is_lost_is_found_despite_an_older_listing() {
    let world = World::new();
    bring_up(&world, 5).await;
    world.mock.inject(Fault::lose_reply(Route::CreateInstance)).unwrap();
    assert_eq!(world.create("lost").await.unwrap_err().kind, ErrorKind::OutcomeUnknown);
    assert!(world.named("lost", secs(30)).await.unwrap().is_some());
}

#[tokio::test]
async fn a_name_is_sought_only_in_its_vpc_and_follows_a_rename() {
    let world = World::new();
    let id = world.create("a").await.unwrap().id;
    world.mock.stock(Network::new("rg", "other").subnet("theirs", "us-south-1")).unwrap();
    world.mock.add_instance(ExistingInstance::new("b").in_vpc("other")).unwrap();
    world.mock.change("a", Change::Rename("c".into())).unwrap();

    assert_eq!(world.named("a", FRESH).await.unwrap(), None);
    assert_eq!(world.named("b", FRESH).await.unwrap(), None);
    assert_eq!(world.named("c", FRESH).await.unwrap().unwrap().id, id);
}

#[tokio::test]
async fn a_deletion_that_fails_is_seen_through_the_listing() {
    let world = World::new();
    let ids = world.existing(10);
    world.poll(&ids, secs(1)).await;
    world.mock.inject(Fault::delete_fails("internal_error", "no")).unwrap();
    world.cloud().delete(&world.vpc, &ids[5]).await.unwrap();
    assert_eq!(world.poll(&ids, secs(1)).await[5], "deleting");
    world.advance(secs(3));
    assert_eq!(world.poll(&ids, secs(1)).await[5], "failed");
}

/// Three VSIs whose listing says one thing, while a read by id says another.
async fn disagreeing(by_id: &'static str, listed: &'static str) -> (World, Arc<Mutex<[&'static str; 2]>>, [String; 3]) {
    let world = World::new();
    let statuses = Arc::new(Mutex::new([by_id, listed]));
    let (vpc, shown) = (world.vpc.clone(), statuses.clone());
    let server = Server::start(move |request| {
        let [by_id, listed] = *shown.lock();
        Some(match request.strip_prefix("GET /v1/instances/") {
            Some(_) if by_id == "gone" => reply(404, &[], json!({"errors": [{"code": "not_found"}]})),
            Some(rest) => reply(200, &[], instance(&rest[..1], &vpc, by_id)),
            None if request.starts_with("DELETE") => reply(202, &[], ""),
            None => reply(200, &[], json!({"instances": (["a", "b", "c"].map(|id| instance(id, &vpc, listed)))})),
        })
    });
    (world.vpc_at(&server.await.url), statuses, ["a", "b", "c"].map(String::from))
}

#[tokio::test]
async fn a_listing_that_is_behind_does_not_turn_a_vsi_back() {
    let (world, statuses, ids) = disagreeing("running", "pending").await;
    world.poll(&ids, FRESH).await;
    world.advance(secs(2));
    assert_eq!(world.poll(&ids, secs(1)).await, ["running"; 3]);

    *statuses.lock() = ["deleting", "running"];
    world.cloud().delete(&world.vpc, "c").await.unwrap();
    world.advance(secs(2));
    assert_eq!(world.cloud().instances(&world.vpc, secs(1)).await.unwrap()[2].status, InstanceStatus::Deleting);
}

#[tokio::test]
async fn a_deleted_vsi_that_lingers_in_listings_is_still_found_to_be_gone() {
    let (world, _, ids) = disagreeing("gone", "deleting").await;
    assert_eq!(world.cloud().instances(&world.vpc, FRESH).await.unwrap().len(), 3);
    world.advance(secs(60));
    assert_eq!(world.poll(&ids, secs(1)).await, ["gone"; 3]);
    assert_eq!(world.cloud().instances(&world.vpc, FRESH).await.unwrap(), []);
    assert_eq!(world.named("a", FRESH).await.unwrap(), None);
}
