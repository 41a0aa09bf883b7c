//! Only one controller works at a time, ours or the Go provider.

use std::time::{Duration, Instant};

use ibmcloud_provider::machine::Phase;
use mock_ibmcloud::{Fault, Guest, GuestRule, Route};
use serde_json::{Value, json};

use crate::support::*;

const NAME: &str = "machine-api-provider-ibmcloud-leader";
const GO: &str = "go-pod_0b0e6c9e-55f0-4c55-a5ac-3c0f5d0b7f11";

impl World {
    /// The spec of the Lease, once there is one.
    pub async fn lease(&self) -> Value {
        eventually(async || self.api.get(LEASE, NAME).await.ok_or("there is no Lease".into())).await["spec"].take()
    }

    /// A candidate that looks often, and that no load on this machine can cost its lease unless `extra` says so.
    fn candidate(&self, extra: &[&str]) -> Controller {
        let namespace = format!("--leader-elect-resource-namespace={NAMESPACE}");
        self.start(&[&["--leader-elect", &namespace, "--leader-elect-retry-period=100ms"], extra].concat())
    }

    async fn until_the_lease_is_read(&self, times: usize) {
        self.forget_requests();
        let reads = || self.requests().iter().filter(|it| it.verb == "get" && it.resource == "leases").count();
        until("the Lease has been read again", async || reads() >= times).await;
    }
}

/// As client-go writes it, on a node whose clock is years behind.
fn held_by_go(seconds: u32) -> Value {
    let time = "2020-01-01T00:00:00.000000Z";
    json!({"metadata": {"name": NAME}, "spec": {
        "holderIdentity": GO, "leaseDurationSeconds": seconds, "leaseTransitions": 4, "acquireTime": time, "renewTime": time,
    }})
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn beside_the_go_provider_it_is_ready_and_idle_until_that_lease_runs_out() {
    let world = World::new().await;
    world.api.create(LEASE, held_by_go(3600)).await;
    world.add_machine("a").await;
    let controller = world.candidate(&[]);

    assert_eq!(controller.get("probes", "/healthz").await, "ok");
    assert_eq!(controller.get("probes", "/readyz").await, "ok");
    world.until_the_lease_is_read(5).await;
    assert_eq!(world.lease().await, held_by_go(3600)["spec"]);
    assert_eq!((world.writes(), world.cloud.calls().len()), (vec![], 0));

    let last_renewal = Instant::now();
    world.api.patch(LEASE, NAME, held_by_go(2)).await;
    until("the lease is taken over", async || world.lease().await["holderIdentity"] != GO).await;
    assert!(last_renewal.elapsed() >= Duration::from_secs(2), "never before the holder's own duration");
    assert_eq!(world.lease().await["leaseTransitions"], 5);
    world.machine_in("a", Phase::Provisioned).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_waiting_replica_that_stops_leaves_the_lease_alone() {
    let world = World::new().await;
    world.api.create(LEASE, held_by_go(3600)).await;
    let mut controller = world.candidate(&[]);
    controller.logs("waiting for the lease").await;

    controller.signal("TERM");

    assert!(controller.exit().await.success());
    assert_eq!(world.lease().await, held_by_go(3600)["spec"]);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_leader_that_finds_another_holder_abandons_its_passes_and_fails() {
    let world = World::new().await;
    let look_up = world.cloud.inject(Fault::hold(Route::Token)).unwrap();
    let mut controller = world.candidate(&[]);
    world.add_machine("a").await;
    until("a pass is under way", async || world.cloud.hits(look_up) > 0).await;

    world.api.patch(LEASE, NAME, held_by_go(3600)).await;

    assert_eq!(controller.exit().await.code(), Some(1));
    assert!(controller.log().contains(&format!("lost the lease {NAME} to \"{GO}\"")));
    assert_eq!(world.lease().await, held_by_go(3600)["spec"]);
    assert_eq!(world.cloud.count(Route::CreateInstance), 0);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_leader_that_was_frozen_past_its_deadline_wakes_only_to_exit() {
    let world = World::new().await;
    let mut frozen = world.candidate(&["--leader-elect-lease-duration=5s"]);
    frozen.logs("managing Machines").await;
    frozen.signal("STOP");
    let mut successor = world.candidate(&[]);
    successor.logs("acquired the lease").await;
    successor.signal("TERM");
    successor.exit().await;
    world.add_machine("a").await;
    world.forget_requests();

    frozen.signal("CONT");

    assert_eq!(frozen.exit().await.code(), Some(1));
    assert!(frozen.log().contains("not renewed within"));
    assert_eq!((world.writes(), world.cloud.calls().len()), (vec![], 0));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_leader_killed_in_mid_replacement_is_followed_with_no_second_delete_and_no_twin() {
    for fatal_call in [Fault::hold(Route::DeleteInstance), Fault::hold(Route::CreateInstance).after(1)] {
        let world = World::new().await;
        world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).first_of_each_name());
        let fatal_call = world.cloud.inject(fatal_call).unwrap();
        let mut leader = world.candidate(&["--poll-interval=1s"]);
        leader.logs("acquired the lease").await;
        let standby = world.candidate(&["--poll-interval=1s"]);
        standby.logs("waiting for the lease").await;
        world.add_machine("a").await;
        world.machine_in("a", Phase::Provisioned).await;
        world.cloud.age("a", Duration::from_mins(16)).unwrap();
        until("the cloud has acted, and not yet answered", async || world.cloud.hits(fatal_call) > 0).await;

        leader.signal("KILL");
        leader.exit().await;
        world.cloud.clear_faults();
        // Spares the test the two minutes for which the dead leader's lease would last.
        world.api.patch(LEASE, NAME, json!({"spec": {"leaseDurationSeconds": 1}})).await;

        let machine = world.join("a").await;
        let [old, new] = &world.cloud.history()[..] else { panic!("{:#?}", world.cloud.history()) };
        assert!(old.gone_at.is_some() && new.delete_accepted_at.is_none());
        assert_eq!(machine.status.provider_status.instance_id.as_ref(), Some(&new.id));
        assert_eq!([Route::CreateInstance, Route::DeleteInstance].map(|route| world.cloud.count(route)), [2, 1]);
    }
}
