//! Draining a deleted Machine's Node, and the hooks around it.

use std::time::Duration;

use futures::future::try_join_all;
use ibmcloud_provider::lifecycle::Drain;
use ibmcloud_provider::machine::{Machine, Verdict};
use machine_api_provider_ibmcloud::cluster::Nodes;
use mock_ibmcloud::Route;
use serde_json::json;

use crate::support::*;

/// Waits for the Machine's status to say that it waits for this.
async fn held_by(world: &World, machine: &str, cause: &str) -> Machine {
    world.machine_where(machine, |machine| machine.waiting_for().is_some_and(|text| text.contains(cause))).await
}

async fn add_running(world: &World, name: &str) {
    world.add_machine(name).await;
    world.join(name).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_drain_evicts_all_but_daemon_and_mirror_pods_and_waits_for_them_to_stop() {
    let world = World::new().await;
    let _controller = world.start(&[]);
    add_running(&world, "a").await;
    let template =
        json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "none"}]}});
    let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": template});
    let daemons = world.api.create(DAEMON_SET, json!({"metadata": {"name": "daemons"}, "spec": spec})).await;
    let vanished = objects::merged(daemons.clone(), json!({"metadata": {"name": "vanished"}}));
    let finished = objects::merged(objects::owned_by(&daemons), json!({"status": {"phase": "Succeeded"}}));
    world.add_pod("daemon", "a", objects::owned_by(&daemons)).await;
    world.add_pod("mirror", "a", json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}})).await;
    world.add_pod("elsewhere", "b", json!({})).await;
    world.add_pod("finished", "a", finished).await;
    world.add_pod("orphan", "a", objects::owned_by(&vanished)).await;
    world.add_pod("scratch", "a", json!({"spec": {"volumes": [{"name": "tmp", "emptyDir": {}}]}})).await;

    world.api.delete(MACHINE, "a").await;
    world.stop_once_evicted("orphan").await;
    held_by(&world, "a", "waiting for pod openshift-machine-api/scratch to stop").await;
    assert!(world.is_cordoned("a").await);
    assert_eq!(world.cloud.count(Route::DeleteInstance), 0);

    world.stop_once_evicted("scratch").await;
    world.gone(MACHINE, "a").await;
    let mut evicted: Vec<_> =
        world.writes().into_iter().filter(|w| w.resource.starts_with("pods")).map(|w| w.name).collect();
    evicted.sort();
    assert_eq!(evicted, ["finished", "orphan", "scratch"]);
    world.event("a", "DrainSucceeded").await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_budget_that_blocks_a_drain_is_named_and_holds_up_nothing_else() {
    let world = World::new().await;
    let _controller = world.start(&["--max-concurrent-reconciles=1"]);
    add_running(&world, "a").await;
    world.add_pod("database", "a", json!({})).await;
    world.add_pod("web", "a", json!({})).await;
    world.protect("database", "quorum").await;

    world.api.delete(MACHINE, "a").await;
    let blocked = held_by(&world, "a", "pod openshift-machine-api/database (disruption budget quorum)").await;
    world.stop_once_evicted("web").await;
    add_running(&world, "b").await;

    world.api.patch_status(BUDGET, "quorum", json!({"currentHealthy": 0})).await;
    world.forget_requests();
    until("it has tried again", async || world.writes().iter().any(|write| write.code == 429)).await;
    assert_eq!(world.machine("a").await, blocked, "a drain that stays blocked writes nothing new");
    assert!(!world.is_evicted("database").await);
    assert_eq!(world.cloud.count(Route::DeleteInstance), 0);

    world.api.delete(BUDGET, "quorum").await;
    world.stop_once_evicted("database").await;
    world.gone(MACHINE, "a").await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_pods_of_an_unreachable_node_are_not_waited_for() {
    let world = World::new().await;
    let _controller = world.start(&[]);
    add_running(&world, "a").await;
    world.add_pod("slow", "a", json!({"spec": {"terminationGracePeriodSeconds": 3600}})).await;
    world.api.patch_status(NODE, "a", json!({"conditions": [{"type": "Ready", "status": "Unknown"}]})).await;

    world.api.delete(MACHINE, "a").await;

    world.gone(MACHINE, "a").await;
    assert_eq!(world.api.get(POD, "slow").await.unwrap()["metadata"]["deletionGracePeriodSeconds"], 1);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn control_plane_nodes_that_are_drained_at_once_take_turns() {
    let world = World::new().await;
    let members = [("m0", "master"), ("m1", "control-plane"), ("m2", "master")];
    for (name, role) in members {
        world.add_node(name, json!({"metadata": {"labels": {format!("node-role.kubernetes.io/{role}"): ""}}})).await;
    }
    world.add_node("cordoned-worker", json!({"spec": {"unschedulable": true}})).await;
    world.add_node("worker", json!({})).await;
    let nodes = Nodes::start(&world.connect("controller"), world.clock.clone(), |_| {});
    let done = async || {
        let drains = try_join_all(members.map(|(name, _)| nodes.drain(name))).await.unwrap();
        members
            .iter()
            .zip(drains)
            .filter(|(_, drain)| *drain == Drain::Done)
            .map(|(node, _)| node.0)
            .collect::<Vec<_>>()
    };

    let [first] = done().await[..] else { panic!("exactly one may be drained") };
    for (name, _) in members {
        assert_eq!(world.is_cordoned(name).await, name == first);
        assert!(name == first || matches!(nodes.drain(name).await, Ok(Drain::Blocked(why)) if why.contains(first)));
    }
    assert_eq!(nodes.drain("worker").await, Ok(Drain::Done));

    world.api.delete(NODE, first).await;
    assert_eq!(done().await.len(), 2, "the one that is gone, and the next");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_machine_that_is_excluded_from_draining_goes_without_an_eviction() {
    let world = World::new().await;
    let _controller = world.start(&[]);
    let excluded = json!({"metadata": {"annotations": {"machine.openshift.io/exclude-node-draining": ""}}});
    world.add_machine_with("a", excluded).await;
    world.join("a").await;
    world.add_pod("web", "a", json!({})).await;

    world.api.delete(MACHINE, "a").await;

    world.gone(MACHINE, "a").await;
    assert!(!world.is_evicted("web").await);
    world.event("a", "DrainSkipped").await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn each_hook_holds_its_step_until_it_is_removed() {
    let world = World::new().await;
    let _controller = world.start(&[]);
    let hook = json!([{"name": "backup", "owner": "operator"}]);
    let hooks = |hooks| json!({"spec": {"lifecycleHooks": hooks}});
    world.add_machine_with("a", hooks(json!({"preDrain": hook, "preTerminate": hook}))).await;
    world.join("a").await;
    world.add_pod("web", "a", json!({})).await;

    world.api.delete(MACHINE, "a").await;
    world.event("a", "DrainBlocked").await;
    held_by(&world, "a", "Drain operation currently blocked by: [{Name:backup Owner:operator}]").await;
    assert!(!world.is_cordoned("a").await && !world.is_evicted("web").await);

    world.api.patch(MACHINE, "a", hooks(json!({"preDrain": null}))).await;
    world.stop_once_evicted("web").await;
    held_by(&world, "a", "Terminate operation currently blocked by: [{Name:backup Owner:operator}]").await;
    world.event("a", "DrainSucceeded").await;
    assert_eq!(world.cloud.count(Route::DeleteInstance), 0);

    world.api.patch(MACHINE, "a", hooks(json!({"preTerminate": null}))).await;
    world.gone(MACHINE, "a").await;
    assert_eq!(world.cloud.instances(), []);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_pod_that_comes_back_and_a_finished_one_with_a_finalizer_hold_no_drain() {
    let world = World::new().await;
    let _controller = world.start(&[]);
    add_running(&world, "a").await;
    let finalizers = |list| json!({"metadata": {"finalizers": list}});
    let finished = objects::merged(finalizers(json!(["example.test/job"])), json!({"status": {"phase": "Succeeded"}}));
    world.add_pod("job", "a", finished).await;
    world.add_pod("tolerant-1", "a", json!({})).await;

    world.api.delete(MACHINE, "a").await;
    held_by(&world, "a", "waiting for pod openshift-machine-api/tolerant-1 to stop").await;
    world.add_pod("tolerant-2", "a", json!({})).await;
    world.stop_once_evicted("tolerant-1").await;

    world.gone(MACHINE, "a").await;
    assert!(world.is_evicted("job").await && !world.is_evicted("tolerant-2").await);
    world.api.patch(POD, "job", finalizers(json!(null))).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn while_a_budget_blocks_a_drain_a_new_pod_is_left_until_the_pause_is_over() {
    let world = World::new().await;
    world.add_node("a", json!({})).await;
    world.add_pod("database", "a", json!({})).await;
    world.protect("database", "quorum").await;
    let nodes = Nodes::start(&world.connect("controller"), world.clock.clone(), |_| {});
    let step_after = async |seconds| {
        world.clock.jump(Duration::from_secs(seconds));
        nodes.drain("a").await.unwrap()
    };
    // The next pause is 320 seconds.
    for pause in [0, 5, 10, 20, 40, 80, 160] {
        assert!(matches!(step_after(pause).await, Drain::Blocked(_)));
    }

    world.add_pod("installer", "a", json!({})).await;
    step_after(200).await;
    assert!(!world.is_evicted("installer").await);
    step_after(120).await;
    assert!(world.is_evicted("installer").await);

    world.api.delete(POD, "installer").await;
    world.api.delete(BUDGET, "quorum").await;
    step_after(0).await;
    assert!(world.is_evicted("database").await, "a pod that is listed does not wait for the pause");
    world.api.delete(POD, "database").await;
    assert_eq!(step_after(0).await, Drain::Done);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_machine_that_lost_its_status_has_its_node_drained_and_its_volumes_detached() {
    let world = World::new().await;
    let controller = world.start(&[]);
    add_running(&world, "a").await;
    drop(controller);
    world.add_pod("database", "a", json!({})).await;
    world.protect("database", "quorum").await;
    let volumes = json!([{"name": "kubernetes.io/csi/block^1", "devicePath": ""}]);
    world.api.patch_status(NODE, "a", json!({"volumesAttached": volumes})).await;
    world.restore("a").await;
    world.api.delete(MACHINE, "a").await;

    let _controller = world.start(&[]);
    held_by(&world, "a", "disruption budget quorum").await;
    world.api.delete(BUDGET, "quorum").await;
    world.stop_once_evicted("database").await;
    held_by(&world, "a", "Node a still has volumes attached").await;
    assert_eq!(world.cloud.count(Route::DeleteInstance), 0);

    world.api.patch_status(NODE, "a", json!({"volumesAttached": null})).await;
    world.gone(MACHINE, "a").await;
    assert_eq!((world.api.get(NODE, "a").await, world.cloud.instances()), (None, vec![]));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_node_that_has_no_provider_id_yet_is_drained_and_goes_with_its_machine() {
    let world = World::new().await;
    let _controller = world.start(BRISK);
    world.provision("a", json!({})).await;
    world.add_node("a", json!({})).await;
    world.add_pod("early", "a", json!({})).await;
    world.verdict("a", Verdict::NodeNotLinked, &[]).await;

    world.api.delete(MACHINE, "a").await;
    world.stop_once_evicted("early").await;
    world.gone(MACHINE, "a").await;
    assert_eq!((world.api.get(NODE, "a").await, world.cloud.instances()), (None, vec![]));
}
