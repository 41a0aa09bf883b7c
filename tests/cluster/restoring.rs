//! The built controller, and Machines that have lost their record or come back from a backup.

use std::time::Duration;

use ibmcloud_provider::machine::names::{annotation, condition};
use ibmcloud_provider::machine::{Machine, Verdict};
use mock_ibmcloud::{ExistingInstance, Guest, GuestRule};
use serde_json::json;

use crate::support::*;

const DAY: Duration = Duration::from_hours(24);

/// Both the record and the status must say so, as either restores the other.
#[track_caller]
fn assert_adopted(machine: &Machine) {
    assert!(machine.record().unwrap().vsi.unwrap().adopted, "{machine:#?}");
    assert_eq!(machine.status.unmet(condition::REPLACEABLE).unwrap().reason, condition::ADOPTED);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn an_adopted_vsi_outlasts_the_loss_of_its_record_and_of_its_provider_id() {
    let world = World::new().await;
    world.cloud.add_instance(ExistingInstance::new("a").in_subnet("workers").guest(Guest::Stuck)).unwrap();
    world.cloud.age("a", 30 * DAY).unwrap();
    let _controller = world.start(BRISK);
    world.add_machine("a").await;
    assert_adopted(&world.verdict("a", Verdict::ReplacementDisabled, &[]).await);

    for spec in [json!({}), json!({"providerID": null})] {
        let loss = json!({"metadata": {"annotations": {annotation::RECORD: null}}, "spec": spec});
        world.api.patch(MACHINE, "a", loss).await;
        assert_adopted(&world.assert_kept("a", Verdict::ReplacementDisabled, &[]).await);
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_backup_from_the_boot_keeps_its_vsi_a_day_later() {
    let world = World::new().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    let controller = world.start(BRISK);
    world.provision("a", json!({})).await;
    drop(controller);
    world.cloud.age("a", DAY).unwrap();
    world.restore("a").await;

    let _controller = world.start(BRISK);
    assert_adopted(&world.assert_kept("a", Verdict::ReplacementDisabled, &[]).await);
    world.cloud.ignite("a").unwrap();
    world.join("a").await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_backup_from_before_a_replacement_adopts_the_successor_and_deletes_it_with_the_machine() {
    let world = World::new().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).times(1));
    let controller = world.start(BRISK);
    world.provision("a", json!({})).await;
    let backup = world.api.get(MACHINE, "a").await.unwrap();
    world.cloud.age("a", PAST_THE_DEADLINE).unwrap();
    let successor = world.successor("a").await;
    drop(controller);
    world.restore_from(backup).await;

    let _controller = world.start(BRISK);
    let machine = world.join("a").await;
    assert_eq!(machine.status.provider_status.instance_id, Some(successor.id));
    world.api.delete(MACHINE, "a").await;
    world.gone(MACHINE, "a").await;
    assert_eq!(world.vsi_states(), ["gone", "gone"]);
}
