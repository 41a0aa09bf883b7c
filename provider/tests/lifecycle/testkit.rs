//! The test kit, used as an outside test would use it.

use std::time::Duration;

use ibmcloud_provider::lifecycle::{Joining, KeepReason, Options, Reason};
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, MachineState, Phase, Verdict};
use ibmcloud_provider::testkit::{self, Change, Error, Fault, Guest, GuestRule, Route, TestKit, json};

use crate::world::{assert_mentions, minutes, seconds};

fn with_first_guest(mut kit: TestKit, guest: Guest) -> TestKit {
    kit.cloud.add_guest_rule(GuestRule::new(guest).first_of_each_name());
    kit.add("a");
    kit
}

/// Takes in a retry that waits on the clock, and a console.
async fn stuck_replaced_joined() {
    let mut kit = with_first_guest(TestKit::new().unwrap(), Guest::Stuck);
    kit.cloud.inject(Fault::error(Route::Token, 503, "busy", "Busy").times(2)).unwrap();

    kit.settle().await.unwrap();

    assert_eq!((kit.verdict("a"), kit.vsis("a").len()), (Some(Verdict::Joined), 2));
    let evidence = &kit.host.evidence()[0];
    assert_eq!(evidence.taken_at, evidence.created_at + seconds(900), "it was taken on time");
    assert_mentions(&evidence.console, &["attempt #1\n", "attempt #179"]);
}

#[tokio::test]
async fn it_runs_on_one_thread() {
    stuck_replaced_joined().await;
}

#[tokio::test(start_paused = true)]
async fn it_runs_while_tokios_time_is_paused() {
    stuck_replaced_joined().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn kits_run_side_by_side_in_one_task_and_in_several() {
    let spawned = tokio::spawn(stuck_replaced_joined());
    tokio::join!(stuck_replaced_joined(), stuck_replaced_joined(), spawned).2.unwrap();
}

#[tokio::test]
async fn guests_join_in_each_way() {
    use Joining::{NodeAppears, NodeLink, Probe, Unwatched};
    for (joining, vsis, linked) in
        [(NodeLink, 2, true), (NodeAppears, 2, true), (Probe, 2, false), (Unwatched, 1, false)]
    {
        let mut kit = with_first_guest(TestKit::with_options(Options::new(joining)).unwrap(), Guest::Stuck);

        kit.settle().await.unwrap();

        let seen = (kit.phase("a"), kit.vsis("a").len(), kit.machine("a").status.node_ref.is_some());
        assert_eq!(seen, (Some(Phase::Running), vsis, linked), "{joining:?}");
    }
}

#[tokio::test]
async fn a_machine_of_ones_own_lives_through_a_restart_and_is_deleted() {
    let spec = json!({
        "region": "eu-de", "zone": "eu-de-2", "vpc": "prod", "resourceGroup": "apps", "networkResourceGroup": "net",
        "image": "mine", "profile": "bx2-4x16", "sshKeys": ["ops"],
        "primaryNetworkInterface": {"subnet": "compute", "securityGroups": ["nodes"]},
        "credentialsSecret": {"name": "key"}, "userDataSecret": {"name": "stub"},
    });
    let (mut kit, machine) = (TestKit::new().unwrap(), Machine::new("elsewhere", "a", "prod", spec));
    kit.stock_for(&machine).unwrap();
    kit.insert(machine);
    kit.advance(seconds(1)).await;
    kit.restart().await.unwrap();
    kit.settle().await.unwrap();
    assert_eq!((kit.verdict("a"), &*kit.vsis("a")[0].zone), (Some(Verdict::Joined), "eu-de-2"));

    kit.delete("a");
    kit.settle().await.unwrap();

    assert_eq!((kit.exists("a"), kit.cloud.instances().len()), (false, 0));
    assert!(!kit.events("a").is_empty());
}

#[tokio::test]
async fn kept_blocked_and_failed_machines_are_at_rest() {
    let mut kit = TestKit::new().unwrap();
    kit.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).named("exhausted"));
    kit.cloud.add_guest_rule(GuestRule::new(Guest::NeverJoins).named("ignited"));
    ["exhausted", "ignited", "lost"].into_iter().for_each(|name| kit.add(name));
    let mut blocked = testkit::machine("blocked");
    blocked.spec.provider_spec.value["image"] = json!("missing");
    kit.insert(blocked);
    kit.settle().await.unwrap();

    kit.cloud.change("lost", Change::Vanish).unwrap();
    kit.settle().await.unwrap();

    let verdicts = ["exhausted", "ignited", "blocked"].map(|name| kit.verdict(name));
    assert_eq!(verdicts, [Some(Verdict::ReplacementExhausted), Some(Verdict::IgnitedButNotJoined), None]);
    assert_eq!(kit.phase("lost"), Some(Phase::Failed));
}

#[tokio::test]
async fn a_machine_that_does_not_settle_is_named_with_what_it_waits_for() {
    let mut kit = with_first_guest(TestKit::new().unwrap(), Guest::Stuck);
    kit.advance(minutes(1)).await;
    kit.cloud.clear_guest_rules();
    kit.add("healthy");
    kit.cloud.inject(Fault::error(Route::DeleteInstance, 500, "internal_error", "Out of order")).unwrap();
    let began = kit.now();

    let Err(Error::Unsettled(unsettled)) = kit.settle_within(minutes(20)).await else { panic!("it settled") };

    assert_eq!((unsettled.machines.len(), kit.now()), (1, began + minutes(20)));
    assert_mentions(&unsettled.to_string(), &["20m", "machines/a (Replacing)", "Out of order"]);
}

#[test]
#[should_panic(expected = "no Machine called \"b\": none was added")]
fn a_wrong_name_fails_the_test() {
    with_first_guest(TestKit::new().unwrap(), Guest::Healthy).verdict("b");
}

#[tokio::test]
async fn a_vsi_is_kept_while_no_successor_could_be_built() -> Result<(), Error> {
    let mut kit = TestKit::new()?;
    kit.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    kit.add("worker");
    kit.advance(Duration::from_secs(60)).await;

    kit.cloud.inject(Fault::error(Route::ListImages, 403, "not_authorized", "No"))?;
    kit.advance(Duration::from_secs(15 * 60)).await;

    assert!(matches!(kit.machine("worker").state(), MachineState::Booting { .. }));
    let reason = kit.reason("worker", condition::NODE_JOINED);
    assert!(matches!(reason, Some(Reason::Kept { why: KeepReason::Blocked(_), .. })));
    Ok(())
}

#[tokio::test]
async fn stocking_leaves_a_secret_that_the_test_has_set() -> Result<(), Error> {
    let mut kit = TestKit::new()?;
    kit.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    kit.host.set_secret(testkit::NAMESPACE, "user-data", "userData", "#!/bin/sh");
    kit.stock_for(&testkit::machine("a"))?;
    kit.add("a");

    kit.settle().await?;

    assert_eq!((kit.verdict("a"), kit.vsis("a").len()), (Some(Verdict::ReplacementDisabled), 1));
    Ok(())
}
