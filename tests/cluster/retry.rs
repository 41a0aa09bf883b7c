//! `vsictl retry` and `vsictl console` on a cluster.

use std::time::Duration;

use chrono::Utc;
use ibmcloud_provider::machine::Verdict;
use ibmcloud_provider::machine::names::annotation;
use mock_ibmcloud::{Console, Guest, GuestRule, Scene};
use serde_json::json;

use crate::inspecting::{User, provisioned_by_go};
use crate::support::*;

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_retry_lifts_a_flags_hold_and_grants_one_vsi_within_the_approvers_window() {
    let world = World::new().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).aged(Duration::from_mins(16)));
    let _controller = world.start(&["--poll-interval=1s", "--hold-until=2999-01-01T00:00:00Z"]);
    world.add_machine("a").await;
    world.verdict("a", Verdict::ReplacementHeld, &[]).await;
    let user = User::new(&world, "admin");
    let exhausted_after = async |vsis| {
        until("there is a successor", async || world.cloud.history().len() == vsis).await;
        let id = world.cloud.instance("a").unwrap().id;
        world.verdict("a", Verdict::ReplacementExhausted, &[&id]).await
    };

    User::new(&world, "reader").run("retry a").exits(1).explains("cannot write Machine");
    user.run("retry b a").exits(1).explains("has no Machine").prints("its hold until 2999-01-01T00:00:00Z is lifted");
    exhausted_after(2).await;
    user.run("retry a").exits(0);
    let granted = exhausted_after(3).await.metadata.annotations[annotation::RETRY].clone();

    world.patch_in_etcd(
        MACHINE,
        "a",
        json!({"metadata": {"creationTimestamp": stamp(Utc::now() - Duration::from_mins(110))}}),
    );
    user.run("retry a").exits(1).explains("2 hours after").explains("delete machines.machine.openshift.io a");
    assert_eq!(world.machine("a").await.metadata.annotations[annotation::RETRY], granted);
    assert_eq!(world.cloud.history().len(), 3);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_go_providers_machine_is_not_retried_and_its_console_can_be_heard() {
    let world = World::new().await;
    provisioned_by_go(&world, "a", Guest::Plays(Scene::Dns), 16).await;
    let user = User::new(&world, "reader");

    user.run("retry a").exits(1).explains("the Go provider is in charge");
    assert_eq!(user.report("console a")["cause"], "dns");
    assert!(world.writes().is_empty());
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_hold_frees_the_console_that_the_controller_has() {
    let world = World::new().await;
    world.cloud.configure(|settings| settings.console = Console::Replay);
    world.cloud.add_guest_rule(GuestRule::new(Guest::Plays(Scene::TlsName)).aged(Duration::from_mins(1)));
    let controller = world.start(&["--poll-interval=1s"]);
    world.add_machine("a").await;
    let labels = format!(r#"name="a",namespace="{NAMESPACE}",stage="fetch",cause="tls-name""#);
    controller.shows(&format!("ibmcloud_provider_boot_diagnosis{{{labels}}} 1")).await;
    let user = User::new(&world, "admin");

    user.run("console a").exits(1).prints("The log that was stored").prints("tls-name").explains("vsictl hold a");
    user.run("hold a --for 1h").exits(0);
    until("the console is free", async || !world.cloud.instance("a").unwrap().console.open).await;
    assert_eq!(user.report("console a --for 2s")["source"], "live");
}
