//! What the controller writes on MachineSets.

use std::time::Duration;

use mock_ibmcloud::{Profile, Route};
use serde_json::{Value, json};

use crate::support::*;

const CPU: &str = "machine.openshift.io/vCPU";
const CPU_COPY: &str = "capacity.cluster-autoscaler.kubernetes.io/cpu";
const WARNING: &str = "warning.ibmcloud-provider/health-check";
const PERIOD: Duration = Duration::from_secs(30);

fn profile(name: &str) -> Value {
    json!({"spec": {"template": {"spec": {"providerSpec": {"value": {"profile": name}}}}}})
}

impl World {
    async fn set_annotations_where(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(async || {
            let annotations = self.api.get(MACHINE_SET, "workers").await.unwrap()["metadata"]["annotations"].take();
            if wanted(&annotations) { Ok(annotations) } else { Err(format!("the set has {annotations}")) }
        })
        .await
    }

    /// Each round begins by reading the MachineHealthChecks, so one has ended when the next has read them.
    async fn complete_a_round(&self) {
        let reads = || self.requests().iter().filter(|request| request.resource == "machinehealthchecks").count();
        let before = reads();
        until("a round has passed", async || {
            self.clock.jump(PERIOD);
            reads() >= before + 3
        })
        .await;
    }

    async fn count_events(&self, reason: &str) -> usize {
        self.api.list(EVENT).await.iter().filter(|event| event["reason"] == reason).count()
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn capacity_comes_from_the_cloud_follows_the_profile_and_then_costs_nothing() {
    let world = World::new().await;
    world.cloud.add_profile(Profile::new("odd-2x8", 6, 24).gpu(2, 48, "nvidia"));
    world.api.create(MACHINE_SET, objects::merged(objects::machine_set("workers"), profile("odd-2x8"))).await;
    let story = async {
        let expected = json!({
            CPU: "6",
            "machine.openshift.io/memoryMb": "24576",
            "machine.openshift.io/GPU": "2",
            "capacity.cluster-autoscaler.kubernetes.io/gpu-type": "nvidia.com/gpu",
            "capacity.cluster-autoscaler.kubernetes.io/labels": "kubernetes.io/arch=amd64",
        });
        world.set_annotations_where(|annotations| *annotations == expected).await;

        // The autoscaler's operator makes its copy, and an admin then picks another profile.
        world.api.patch(MACHINE_SET, "workers", json!({"metadata": {"annotations": {CPU_COPY: "6"}}})).await;
        world.api.patch(MACHINE_SET, "workers", profile("bx2-4x16")).await;
        assert_eq!(world.set_annotations_where(|annotations| annotations[CPU] == "4").await[CPU_COPY], "4");

        world.complete_a_round().await;
        world.forget_requests();
        world.cloud.reset_calls();
        world.complete_a_round().await;
        assert_eq!((world.writes(), world.cloud.calls().len()), (vec![], 0));
    };
    world.run(&[], story).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_profile_that_cannot_be_read_is_reported_once_and_tried_until_it_can() {
    let world = World::new().await;
    world.api.create(MACHINE_SET, objects::merged(objects::machine_set("workers"), profile("new-8x32"))).await;
    let story = async {
        let event = world.event("workers", "FailedUpdate").await;
        assert!(event["message"].as_str().unwrap().contains("new-8x32"), "{event}");
        world.complete_a_round().await;
        assert!(world.cloud.count(Route::GetProfile) > 1);
        assert_eq!(world.count_events("FailedUpdate").await, 1);

        world.cloud.add_profile(Profile::new("new-8x32", 8, 32));
        world.complete_a_round().await;

        world.set_annotations_where(|annotations| annotations[CPU] == "8").await;
    };
    world.run(&[], story).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_health_check_that_acts_first_is_warned_of_once_even_across_a_restart() {
    let world = World::new().await;
    world.api.create(MACHINE_SET, objects::machine_set("workers")).await;
    let unready = json!([{"type": "Ready", "status": "False", "timeout": "300s"}]);
    let check = json!({"metadata": {"name": "hasty"}, "spec": {"selector": {}, "unhealthyConditions": unready}});
    world.api.create(HEALTH_CHECK, check).await;

    let event = world.run(&[], world.event("workers", "HealthCheckActsFirst")).await;
    assert!(event["message"].as_str().unwrap().starts_with("MachineHealthCheck hasty acts first"), "{event}");

    let after_a_restart = async {
        world.complete_a_round().await;
        assert_eq!(world.count_events("HealthCheckActsFirst").await, 1);
        world.set_annotations_where(|annotations| annotations[WARNING] == event["message"]).await;

        world.api.patch(HEALTH_CHECK, "hasty", json!({"spec": {"nodeStartupTimeout": "40m"}})).await;
        world.complete_a_round().await;
        world.set_annotations_where(|annotations| annotations[WARNING].is_null()).await;
    };
    world.run(&[], after_a_restart).await;
}
