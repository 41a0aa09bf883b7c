//! The built controller is killed, or loses its API server, at the worst moments.

use std::time::Duration;

use ibmcloud_provider::machine::Phase;
use mock_ibmcloud::{Fault, Guest, GuestRule, Route};

use crate::common::{assert_two_vsis_came_and_went, awaits_unanswered_create};
use crate::support::objects::tagged;
use crate::support::*;

const BRISK: &str = "--poll-interval=1s";
const OVERDUE: Duration = Duration::from_mins(16);

/// Runs a controller until the cloud has carried out a call to `route`, and kills it before the answer.
async fn kill_at(world: &World, route: Route) {
    let held = world.cloud.inject(Fault::hold(route)).unwrap();
    let mut controller = world.start(&[BRISK]);
    until(&format!("{route:?} is called"), async || world.cloud.hits(held) > 0).await;
    controller.signal("KILL");
    controller.exit().await;
    world.cloud.clear_faults();
}

fn start_through(world: &World, kubeconfig: &tempfile::NamedTempFile) -> Controller {
    world.start(&[BRISK, &format!("--kubeconfig={}", kubeconfig.path().display())])
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn killed_at_every_cloud_write_of_a_life_it_makes_two_vsis_and_leaves_none() {
    let world = World::new().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).first_of_each_name());
    world.add_machine_with("a", tagged("blue")).await;

    kill_at(&world, Route::CreateInstance).await;
    kill_at(&world, Route::AttachTags).await;
    world.cloud.age("a", OVERDUE).unwrap();
    kill_at(&world, Route::DeleteInstance).await;
    kill_at(&world, Route::CreateInstance).await;
    kill_at(&world, Route::AttachTags).await;
    world.api.patch(MACHINE, "a", tagged("green")).await;
    kill_at(&world, Route::DetachTags).await;

    let controller = world.start(&[BRISK]);
    let (machine, successor) = (world.join("a").await, world.cloud.instance("a").unwrap());
    assert_eq!(machine.status.provider_status.instance_id, Some(successor.id));
    assert!(successor.tags.contains("green") && !successor.tags.contains("blue"), "{:?}", successor.tags);
    drop(controller);

    world.api.delete(MACHINE, "a").await;
    kill_at(&world, Route::DeleteInstance).await;
    let _controller = world.start(&[BRISK]);
    world.gone(MACHINE, "a").await;
    assert_eq!(world.api.get(NODE, "a").await, None);
    assert_two_vsis_came_and_went(&world.cloud);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_machine_deleted_after_a_crash_waits_for_its_unlisted_vsi_and_takes_it_along() {
    let (world, lag) = (World::new().await, Duration::from_mins(4));
    world.cloud.configure(|settings| settings.list_lag = lag);
    world.add_machine("a").await;
    kill_at(&world, Route::CreateInstance).await;
    world.api.delete(MACHINE, "a").await;

    let _controller = world.start(&[BRISK]);
    world.machine_where("a", awaits_unanswered_create).await;
    world.clock.jump(lag);

    world.gone(MACHINE, "a").await;
    assert_eq!(world.vsi_states(), ["gone"]);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn without_the_api_server_at_the_start_or_after_a_create_it_waits_and_makes_one_vsi() {
    let world = World::new().await;
    let relay = world.relay().await;
    let held = world.cloud.inject(Fault::hold(Route::CreateInstance)).unwrap();
    world.add_machine("a").await;

    relay.cut();
    let controller = start_through(&world, &relay.kubeconfig);
    controller.logs("cannot watch").await;
    assert_eq!(world.cloud.calls(), []);
    relay.mend();

    until("the VSI is created", async || world.cloud.hits(held) > 0).await;
    relay.cut();
    world.cloud.clear_faults();
    controller.logs("cannot write the Machine").await;
    relay.mend();

    world.join("a").await;
    assert_eq!(world.cloud.count(Route::CreateInstance), 1);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_deadline_that_passes_without_the_api_server_spares_the_node_that_registered_meanwhile() {
    let world = World::new().await;
    let relay = world.relay().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).named("stuck").first_of_each_name());
    // A console would be another sign of boot.
    world.cloud.configure(|settings| settings.console = mock_ibmcloud::Console::Forbidden);
    let controller = start_through(&world, &relay.kubeconfig);
    for name in ["stuck", "booted"] {
        world.add_machine(name).await;
        world.machine_in(name, Phase::Provisioned).await;
    }

    relay.cut();
    controller.logs("cannot watch").await;
    let node = world.register("booted").await;
    for name in ["stuck", "booted"] {
        world.cloud.age(name, OVERDUE).unwrap();
    }
    for name in ["stuck", "booted"] {
        controller.logs(&format!("the pass failed, and is repeated machine={NAMESPACE}/{name}")).await;
    }
    assert_eq!(world.cloud.count(Route::DeleteInstance), 0);
    relay.mend();

    until("the stuck VSI has a successor", async || world.cloud.history().len() == 3).await;
    world.join("stuck").await;
    world.link("booted", &node).await;
    world.machine_in("booted", Phase::Running).await;
    assert_eq!(world.vsi_states(), ["gone", "running", "running"]);
}
