//! Objects that do not parse, or hold keys that we do not know.

use super::*;

/// The API server takes this for a time.
fn odd_time() -> Value {
    json!({"lastUpdated": "2026-01-01T00:00:00,5Z"})
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_machine_or_a_set_that_does_not_parse_hides_no_other_and_is_not_taken_for_absent() {
    let world = World::new().await;
    for name in ["test-fine", "test-odd"] {
        joined_under_go(&world, name).await;
    }
    world.api.create(MACHINE_SET, objects::machine_set("w")).await;
    world.patch_in_etcd(MACHINE_SET, "w", json!({"spec": {"replicas": -1}}));
    world.api.create(HEALTH_CHECK, json!({"metadata": {"name": "eager"}, "spec": {"selector": {}}})).await;
    world.cloud.add_instance(ExistingInstance::new("test-leaked")).unwrap();
    let user = User::new(&world, "reader");
    let mut watch = user.start("watch");
    watch.until_says(1, "watching 2 Machines");
    world.api.patch_status(MACHINE, "test-odd", odd_time()).await;

    let cause = r#"status.lastUpdated ("2026-01-01T00:00:00,5Z") cannot be read"#;
    watch.until_says(1, cause);
    assert!(!watch.stop().exits(0).stdout.contains("gone"));
    user.run("status").exits(0).prints("test-fine").prints(cause).explains("machine/test-odd");
    assert_eq!(user.report("status")["items"][1]["status"]["phase"], "Running");
    user.run("explain test-odd").exits(0).prints(cause).prints("is running now");
    user.run("explain test-od").exits(1).explains("did you mean test-odd?");
    let plan = user.run("plan").exits(1).prints(cause).prints("1 unknown, 1 unchanged");
    plan.prints("MachineHealthCheck eager acts first").explains("machineset/w: its spec.replicas (-1)");
    user.run("orphans").exits(0).explains(cause);

    let damaged = json!({"metadata": {"annotations": {"ibmcloud-provider/record": "{"}}});
    world.api.patch(MACHINE, "test-fine", damaged).await;
    let found = user.report("orphans");
    assert_eq!((found["orphans"].as_array().unwrap().len(), &found["orphans"][0]["name"]), (1, &json!("test-leaked")));
    user.has_changed_nothing();
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_controller_says_on_a_machine_that_it_cannot_read_it_and_goes_on_once_it_can() {
    let world = World::new().await;
    world.add_machine_with("odd", json!({"status": odd_time()})).await;
    world.add_machine("fine").await;
    let _controller = world.start(&[]);

    world.machine_in("fine", Phase::Provisioned).await;
    assert!(world.event("odd", "Unreadable").await["message"].as_str().unwrap().contains("status.lastUpdated"));
    assert_eq!(world.cloud.count(Route::CreateInstance), 1);

    world.api.patch_status(MACHINE, "odd", json!({"lastUpdated": null})).await;
    world.machine_in("odd", Phase::Provisioned).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn an_unknown_key_stops_no_command_and_its_text_reads_back_without_steering_the_terminal() {
    let world = World::new().await;
    joined_under_go(&world, "a").await;
    let text = "1\u{9b}2\u{202e}3";
    world.api.patch(MACHINE, "a", json!({"spec": {"providerSpec": {"value": {text: text}}}})).await;
    let user = User::new(&world, "reader");

    for line in ["status -o json", "status -o yaml", "explain a -o json", "plan -o json", "orphans -o json"] {
        let printed = user.run(line).exits(0).stdout;
        assert!(!printed.contains(['\u{9b}', '\u{202e}']), "{line}");
        if line.starts_with("status") {
            let list: Value = serde_saphyr::from_str(&printed).unwrap();
            assert_eq!(list["items"][0]["spec"]["providerSpec"]["value"][text], text, "{line}");
        }
    }
}
