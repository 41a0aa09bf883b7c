//! When the controller replaces a VSI that has shown nothing, and what it keeps of it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ibmcloud_provider::Clock as _;
use ibmcloud_provider::lifecycle::Evidence;
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Phase, Verdict};
use mock_ibmcloud::{Guest, GuestRule, Kind as Stock, Route};
use serde_json::{Value, json};

use crate::support::*;

async fn where_guests_are_stuck() -> World {
    let world = World::new().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    world
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_stuck_successor_gets_no_third_vsi_after_a_restart_and_fails_its_machine_only_if_asked() {
    let world = where_guests_are_stuck().await;
    let stuck_twice = async {
        world.provision("a", json!({})).await;
        world.clock.jump(PAST_THE_DEADLINE);
        let successor = world.successor("a").await;
        world.clock.jump(PAST_THE_DEADLINE);
        let machine = world.verdict("a", Verdict::ReplacementExhausted, &[&successor.id]).await;
        assert_eq!(machine.status.unmet(condition::NODE_JOINED).unwrap().severity, "Warning");
        assert_eq!(world.event("a", "ReplacementExhausted").await["type"], "Warning");
    };
    world.run(BRISK, stuck_twice).await;

    world.clock.jump(PAST_THE_DEADLINE);
    let giving_up = async {
        world.judged("a").await;
        assert_eq!(world.machine("a").await.status.phase, Some(Phase::Provisioned));
        world.api.patch(MACHINE, "a", setting("on-exhausted", "fail")).await;
        world.machine_in("a", Phase::Failed).await
    };
    let failed = world.run(BRISK, giving_up).await;
    assert_eq!(json!(failed.status)["errorReason"], "JoinClusterTimeoutError");
    assert_eq!(world.vsi_states(), ["gone", "running"]);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_machine_that_joins_at_minute_17_is_kept_under_its_sets_25_minute_deadline() {
    let world = where_guests_are_stuck().await;
    let set = objects::merged(objects::machine_set("slow"), setting("boot-deadline", "25m"));
    let member = objects::owned_by(&world.api.create(MACHINE_SET, set).await);
    let story = async {
        let deadline = world.provision("slow", member.clone()).await.created_at + Duration::from_mins(25);
        world.provision("stuck", member.clone()).await;
        world.provision("hasty", objects::merged(member.clone(), setting("boot-deadline", "10m"))).await;

        world.clock.jump(Duration::from_mins(17));
        world.successor("hasty").await;
        let slow = world.assert_kept("slow", Verdict::Booting, &[&stamp(deadline)]).await;
        assert_eq!(deadline_and_hold(&slow), (Some(deadline), None));
        world.cloud.ignite("slow").unwrap();
        world.join("slow").await;

        world.api.patch(MACHINE_SET, "slow", setting("boot-deadline", "soon")).await;
        world.verdict("stuck", Verdict::ReplacementDisabled, &["boot-deadline", "soon"]).await;
        world.api.patch(MACHINE_SET, "slow", setting("boot-deadline", "16m")).await;
        world.successor("stuck").await;
        world.assert_kept("slow", Verdict::Joined, &[]).await;
    };
    world.run(&[BRISK, &["--boot-deadline=12m"]].concat(), story).await;
    assert_eq!(world.deleted(), ["hasty", "stuck"]);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn no_successor_is_made_whose_deadline_would_fall_after_the_approvers_two_hours() {
    let world = where_guests_are_stuck().await;
    let story = async {
        let held = setting("hold-until", stamp(world.clock.now() + Duration::from_hours(3)));
        for name in ["in-time", "too-late"] {
            world.provision(name, held.clone()).await;
        }
        let born = world.machine("too-late").await.metadata.creation_timestamp.unwrap();

        world.clock.jump_to(born + Duration::from_mins(100));
        world.api.patch(MACHINE, "in-time", setting("hold-until", Value::Null)).await;
        world.successor("in-time").await;

        world.clock.jump_to(born + Duration::from_secs(105 * 60 + 1));
        world.api.patch(MACHINE, "too-late", setting("hold-until", Value::Null)).await;
        let closes = stamp(born + Duration::from_hours(2));
        world.assert_kept("too-late", Verdict::ApprovalWindowClosed, &[&closes]).await;
    };
    world.run(BRISK, story).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn nothing_is_deleted_until_a_successor_can_be_built_and_that_gets_the_secret_as_it_is_then() {
    let world = where_guests_are_stuck().await;
    let stub = objects::ignition_stub().replace("3.2.0", "3.4.0");
    let story = async {
        let first = world.provision("a", json!({})).await;
        world.api.delete(SECRET, "worker-user-data").await;
        world.cloud.set_status(Stock::Image, "rhcos", "pending").unwrap();
        world.clock.jump(PAST_THE_DEADLINE);
        world.assert_kept("a", Verdict::ReplacementBlocked, &["worker-user-data"]).await;

        world.put_secret("worker-user-data", "userData", &stub).await;
        world.clock.jump(Duration::from_secs(30));
        world.assert_kept("a", Verdict::ReplacementBlocked, &["rhcos", "pending"]).await;

        world.cloud.set_status(Stock::Image, "rhcos", "available").unwrap();
        world.clock.jump(Duration::from_secs(30));
        (first, world.successor("a").await)
    };
    let (first, successor) = world.run(BRISK, story).await;
    assert_eq!(json!(successor.request), objects::merged(json!(first.request), json!({"user_data": stub})));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_console_is_in_the_verdict_and_in_a_secret_that_outlives_the_machine_by_a_week() {
    let world = where_guests_are_stuck().await;
    world.cloud.configure(|settings| settings.console = mock_ibmcloud::Console::Replay);
    let listening = async {
        let stuck = world.provision("stuck", json!({})).await;
        let diagnosed = async || {
            world.clock.jump(Duration::from_secs(5));
            world.machine("stuck").await.status.provider_status.diagnosis.is_some()
        };
        until("the cause is in the status", diagnosed).await;
        let shown = json!(world.machine("stuck").await.status.provider_status)["diagnosis"].take();
        assert_eq!([&shown["stage"], &shown["cause"]], ["network", "no-network"]);
        assert_eq!([&shown["ignited"], &shown["newVsiHelps"]], [false, true]);
        assert!(shown["lines"].is_array() && shown["advice"].is_string(), "{shown}");
        stuck
    };
    let stuck = world.run(BRISK, listening).await;

    world.clock.jump(PAST_THE_DEADLINE * 2);
    let replacing = async {
        world.successor("stuck").await;
        let event = world.event("stuck", "Replacing").await;
        assert!(event["message"].as_str().unwrap().contains("network is unreachable"), "{event}");
        world.api.delete(MACHINE, "stuck").await;
        world.gone(MACHINE, "stuck").await;
    };
    world.cloud.clear_guest_rules();
    world.run(BRISK, replacing).await;

    let mut kept = world.api.list(SECRET).await;
    kept.retain(|secret| secret["type"] == "ibmcloud-provider/evidence");
    let [secret] = &kept[..] else { panic!("not one piece of evidence: {kept:?}") };
    let stored = BASE64_STANDARD.decode(secret["data"]["evidence.json"].as_str().unwrap()).unwrap();
    let evidence: Evidence = serde_json::from_slice(&stored).unwrap();
    assert_eq!(
        (&*evidence.machine, &evidence.instance_id, evidence.created_at),
        ("stuck", &stuck.id, stuck.created_at)
    );
    assert!(evidence.console.contains("Linux version") && !evidence.console.contains('\x1b'), "{evidence:?}");
    let console = world.cloud.history()[0].console;
    assert!(!console.forced && !console.got_input);

    world.clock.jump(Duration::from_hours(7 * 24));
    world.run(BRISK, world.gone(SECRET, name_of(secret))).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_controller_over_an_empty_store_deletes_nothing_and_restored_machines_get_their_vsis_back() {
    let world = World::new().await;
    let before = async {
        world.provision("a", json!({})).await;
        world.join("a").await
    };
    let backup = world.run(BRISK, before).await;
    world.api.patch(MACHINE, "a", json!({"metadata": {"finalizers": null}})).await;
    world.api.delete(MACHINE, "a").await;

    let story = async {
        world.add_machine("witness").await;
        world.join("witness").await;
        world.clock.jump(Duration::from_hours(24));
        world.judged("witness").await;
        assert_eq!(world.vsi_states(), ["running", "running"]);

        // A restore gives a new uid and no status.
        let lost = json!({"metadata": {"uid": null, "resourceVersion": null}, "status": null});
        world.api.create(MACHINE, objects::merged(json!(backup), lost)).await;
        assert!(world.api.get(NODE, "a").await.is_some());
        world.machine_in("a", Phase::Running).await
    };
    let restored = world.run(BRISK, story).await;
    assert_eq!(restored.spec.provider_id, backup.spec.provider_id);
    assert_eq!((world.cloud.count(Route::CreateInstance), world.cloud.count(Route::DeleteInstance)), (2, 0));
}
