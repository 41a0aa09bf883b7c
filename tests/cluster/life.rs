//! A Machine's life under the built binary.

use std::time::Duration;

use ibmcloud_provider::machine::names::{FINALIZER, annotation, condition, label, provider_condition};
use ibmcloud_provider::machine::{Machine, Phase, Verdict};
use mock_ibmcloud::{ExistingInstance, Guest, GuestRule, Route};
use serde_json::json;

use crate::support::*;

/// Waits until the VSIs have been read a few more times, which takes whole passes.
async fn polls_pass(world: &World) {
    let reads = || world.cloud.count(Route::GetInstance) + world.cloud.count(Route::ListInstances);
    for _ in 0..3 {
        let before = reads();
        until("the VSIs are read again", async || reads() > before).await;
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_machine_comes_up_joins_and_goes_with_the_stock_permissions() {
    let world = World::new().await;
    let controller = world.start(&[]);

    world.add_machine("a").await;
    let machine = world.machine_in("a", Phase::Provisioned).await;
    let (vsi, account) = (world.cloud.instance("a").unwrap(), world.cloud.settings().account);
    assert_eq!(vsi.request["user_data"], objects::ignition_stub());
    assert_eq!(machine.spec.provider_id, Some(format!("ibm://{account}///test/{}", vsi.id)));
    let addresses = json!([{"type": "InternalDNS", "address": "a"}, {"type": "InternalIP", "address": vsi.address}]);
    assert_eq!(json!(machine.status.addresses), addresses);
    let labels = [label::REGION, label::ZONE, label::INSTANCE_TYPE].map(|key| machine.metadata.label(key).unwrap());
    assert_eq!(labels, ["us-south", "us-south-1", "bx2-4x16"]);
    assert_eq!(machine.metadata.annotations[annotation::INSTANCE_STATE], "running");
    assert_eq!(machine.metadata.finalizers, [FINALIZER]);
    world.verdict("a", Verdict::IgnitedButNotJoined, &[]).await;
    assert_eq!(world.event("a", "Create").await["involvedObject"]["uid"], json!(machine.metadata.uid));

    let node = world.register("a").await;
    world.machine_where("a", |machine| machine.verdict() == Some(Verdict::NodeNotLinked)).await;
    world.link("a", &node).await;
    assert_eq!(world.machine_in("a", Phase::Running).await.verdict(), Some(Verdict::Joined));

    world.api.delete(MACHINE, "a").await;
    world.gone(MACHINE, "a").await;
    assert_eq!(world.api.get(NODE, "a").await, None);
    assert_eq!(world.vsi_states(), ["gone"]);
    world.event("a", "Delete").await;
    assert!(world.requests().iter().all(|request| request.code != 403 || request.resource == CSR.plural));
    assert_eq!(controller.log().matches("CSRs may not be read").count(), 1);
    assert!(!controller.log().contains(world.cloud.api_key()));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_stuck_vsi_is_replaced_and_its_evidence_outlives_the_machine() {
    let world = World::new().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).first_of_each_name());
    let _controller = world.start(&["--poll-interval=1s"]);
    world.add_machine("a").await;
    world.machine_in("a", Phase::Provisioned).await;
    let stuck = world.cloud.instance("a").unwrap();

    world.cloud.age("a", Duration::from_mins(16)).unwrap();

    let machine = world.join("a").await;
    assert_eq!(world.vsi_states(), ["gone", "running"]);
    let replacement = machine.status.provider_status.condition(provider_condition::REPLACEMENT).unwrap();
    assert_eq!(replacement.reason, provider_condition::COMPLETED);
    world.event("a", "Replacing").await;

    world.api.delete(MACHINE, "a").await;
    world.gone(MACHINE, "a").await;
    let kept = world.connect("reader").evidence(Some(NAMESPACE)).await.unwrap();
    assert_eq!(kept.iter().map(|evidence| &evidence.instance_id).collect::<Vec<_>>(), [&stuck.id]);
    assert!(world.api.list(SECRET).await.iter().all(|secret| secret["metadata"]["ownerReferences"].is_null()));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_installers_vsi_is_adopted() {
    let world = World::new().await;
    let born = chrono::Utc::now() - Duration::from_mins(40);
    let vsi = world.cloud.add_instance(ExistingInstance::new("master-0").created_at(born)).unwrap();
    world.add_machine_with("master-0", json!({"metadata": {"labels": {label::ROLE: "master"}}})).await;
    let _controller = world.start(&[]);

    let machine = world.join("master-0").await;

    assert_eq!(machine.status.provider_status.instance_id, Some(vsi.id));
    assert_eq!(world.cloud.count(Route::CreateInstance) + world.cloud.count(Route::DeleteInstance), 0);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_rotated_key_is_used_without_a_restart() {
    let world = World::new().await;
    let _controller = world.start(&["--poll-interval=1s"]);
    world.add_machine("a").await;
    world.machine_in("a", Phase::Provisioned).await;

    world.cloud.add_api_key("rotated");
    world.cloud.revoke_api_key(world.cloud.api_key()).unwrap();
    world.cloud.expire_tokens();
    world.add_machine("b").await;
    world.machine_where("b", |machine| machine.waiting_for().is_some()).await;
    world.put_secret("ibmcloud-credentials", "ibmcloud_api_key", "rotated").await;

    world.machine_in("b", Phase::Provisioned).await;
    assert_eq!(world.vsi_states(), ["running", "running"]);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn malformed_machines_stop_no_other_and_can_be_deleted() {
    let world = World::new().await;
    let broken = json!({"spec": {"providerSpec": {"value": {"zone": ["a"], "primaryNetworkInterface": 7, "vpc": {}}}}});
    world.add_machine_with("born-broken", broken.clone()).await;
    world.add_machine_with("no-spec", json!({"spec": {"providerSpec": {"value": null}}})).await;
    world.add_machine_with("odd-status", json!({"status": {"providerStatus": {"conditions": "none"}}})).await;
    world.add_machine("broken-later").await;
    let _controller = world.start(&[]);

    world.join("broken-later").await;
    world.machine_in("odd-status", Phase::Provisioned).await;
    let problems = world.machine("born-broken").await.spec.provider().problems;
    let in_zone = problems.iter().find(|problem| problem.field == "zone").unwrap().to_string();
    world.machine_where("born-broken", |m| m.waiting_for().is_some_and(|why| why.contains(&in_zone))).await;
    world.event("no-spec", "FailedValidate").await;
    world.api.patch(MACHINE, "broken-later", broken).await;

    let names = ["born-broken", "no-spec", "odd-status", "broken-later"];
    for name in names {
        world.api.delete(MACHINE, name).await;
    }
    for name in names {
        world.gone(MACHINE, name).await;
    }
    assert_eq!(world.vsi_states(), ["gone", "gone"]);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn what_others_wrote_is_still_there_after_a_whole_life() {
    let world = World::new().await;
    let condition = json!({"type": "Audited", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let applied = "kubectl.kubernetes.io/last-applied-configuration";
    let theirs = json!({
        "metadata": {"finalizers": ["example.com/hold"], "annotations": {applied: "{}"}},
        "spec": {
            "taints": [{"key": "gpu", "effect": "NoSchedule"}],
            "providerSpec": {"value": {"vpc": null, "VPC": "test-vpc", "fromTheFuture": [1.5]}},
        },
        "status": {"conditions": [condition], "lastOperation": {"type": "Audit"}},
    });
    world.add_machine_with("a", theirs).await;
    let original = world.machine("a").await;
    let _controller = world.start(&["--poll-interval=1s"]);

    // These race with the controller's writes. One between the intent and the create would hold the deletion in doubt.
    until("the VSI is created", async || !world.cloud.instances().is_empty()).await;
    for number in 0..20 {
        world.api.patch(MACHINE, "a", json!({"metadata": {"labels": {format!("theirs-{number}"): "x"}}})).await;
    }
    let node_ref = world.join("a").await.status.node_ref;
    world.api.delete(MACHINE, "a").await;

    let left = world.machine_where("a", |machine| machine.metadata.finalizers == ["example.com/hold"]).await;
    assert_eq!((&left.spec.provider_spec, &left.spec.other), (&original.spec.provider_spec, &original.spec.other));
    assert_eq!(left.metadata.labels.keys().filter(|key| key.starts_with("theirs-")).count(), 20);
    assert_eq!(left.metadata.annotations[applied], "{}");
    assert_eq!(json!(left.status.condition("Audited")), condition);
    assert_eq!((left.status.node_ref, left.status.other), (node_ref, original.status.other));
    assert_eq!(world.vsi_states(), ["gone"]);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_settled_fleet_is_not_written_to_even_after_a_restart() {
    let world = World::new().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).named("booting"));
    let controller = world.start(&["--poll-interval=1s"]);
    world.add_machine("booting").await;
    world.add_machine("joined").await;
    world.machine_in("booting", Phase::Provisioned).await;
    world.join("joined").await;
    world.event("joined", "Joined").await;
    world.forget_requests();

    polls_pass(&world).await;
    drop(controller);
    let _controller = world.start(&["--poll-interval=1s"]);
    polls_pass(&world).await;

    assert_eq!(world.writes(), []);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_machine_that_cluster_api_manages_is_left_alone_until_it_is_handed_over() {
    let world = World::apart(&["--tech-preview"]).await;
    let _controller = world.start(&["--feature-gates=MachineAPIMigration=true"]);
    let paused = |machine: &Machine| machine.status.condition(condition::PAUSED).map(|paused| paused.is_true());
    let hand_to = async |api: &str| {
        for step in ["Migrating", api] {
            world.api.patch_status(MACHINE, "a", json!({"authoritativeAPI": step})).await;
        }
    };

    world.add_machine_with("a", json!({"spec": {"authoritativeAPI": "ClusterAPI"}})).await;
    let machine = world.machine_where("a", |machine| paused(machine) == Some(true)).await;
    assert_eq!(machine.status.authoritative_api.as_deref(), Some("ClusterAPI"));
    assert_eq!((machine.metadata.finalizers.len(), world.cloud.counts().total), (0, 0));

    hand_to("MachineAPI").await;
    assert_eq!(paused(&world.machine_in("a", Phase::Provisioned).await), Some(false));

    hand_to("ClusterAPI").await;
    world.api.delete(MACHINE, "a").await;
    world.add_machine_with("witness", json!({"spec": {"authoritativeAPI": "MachineAPI"}})).await;
    world.machine_in("witness", Phase::Provisioned).await;
    assert_eq!(paused(&world.machine("a").await), Some(true));
    assert_eq!(world.cloud.count(Route::DeleteInstance), 0);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_vsi_whose_kubelet_asks_for_a_certificate_just_before_the_deadline_is_kept() {
    let world = World::new().await;
    world.grant_csrs().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    let story = async {
        for name in ["asks", "silent"] {
            world.add_machine(name).await;
            world.machine_in(name, Phase::Provisioned).await;
        }
        world.cloud.clear_guest_rules();

        world.request_certificate("asks").await;
        world.clock.jump(Duration::from_mins(16));

        world.join("silent").await;
        world.machine_where("asks", |machine| machine.verdict() == Some(Verdict::AwaitingCertificateApproval)).await;
    };
    world.run(&[], story).await;
    assert_eq!(world.vsi_states(), ["running", "gone", "running"]);
}
