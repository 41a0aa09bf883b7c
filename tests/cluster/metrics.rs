//! What a scrape of the built binary shows.

use mock_ibmcloud::{Fault, Route};
use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_machines_life_is_counted_and_its_series_end_with_it() {
    let world = World::new().await;
    world.cloud.inject(Fault::error(Route::CreateInstance, 400, "over_quota", "No vCPUs are left.").times(1)).unwrap();
    let set = objects::merged(
        objects::machine_set("workers"),
        json!({"metadata": {"annotations": {"ibmcloud-provider/boot-deadline": "1h"}}}),
    );
    let set = world.api.create(MACHINE_SET, set).await;
    let controller = world.start(&["--poll-interval=1s"]);
    world.add_machine_with("a", objects::owned_by(&set)).await;
    let labels = format!(r#"name="a",namespace="{NAMESPACE}""#);

    controller.shows(&format!(r#"mapi_instance_create_failed{{{labels},reason="FailedCreate"}} 1"#)).await;
    until("the VSI exists", async || world.cloud.instance("a").is_ok()).await;
    let deadline = world.cloud.instance("a").unwrap().created_at.timestamp() + 3600;
    let series = "ibmcloud_provider_boot_deadline_timestamp_seconds";
    controller.shows(&format!(r#"{series}{{{labels},reason="Booting"}} {deadline}"#)).await;

    world.join("a").await;
    controller.shows(r#"ibmcloud_provider_machines{reason="Joined"} 1"#).await;
    controller.shows(r#"mapi_machine_phase_transition_seconds_count{phase="Running"} 1"#).await;
    controller.shows("ibmcloud_provider_time_to_join_seconds_count 1").await;
    controller.shows(r#"ibmcloud_provider_cloud_calls_total{route="create_instance",outcome="ok"} 1"#).await;

    world.api.delete(MACHINE, "a").await;
    world.gone(MACHINE, "a").await;
    until("its series are gone", async || !controller.get("metrics", "/metrics").await.contains(&labels)).await;
}
