//! Machines as the Go provider left them.

use ibmcloud_provider::machine::{Phase, Verdict};
use mock_ibmcloud::{Change, ExistingInstance, Fault, Guest, GuestRule, Route};
use serde_json::{Value, json};

use crate::replacing::stage;
use crate::world::*;

pub const ID: &str = "0717_old";

pub fn provider_id(id: &str) -> Option<String> {
    Some(format!("ibm://account///demo/{id}"))
}

impl World {
    /// Adds `a` with the finalizer and no record. It is as old as the first VSI of its name, if there is one yet.
    pub fn add_from_go(&mut self, provider_id: Option<String>, status: Value) {
        let created = self.vsis("a").first().map(|vsi| vsi.created_at);
        self.add_with("a", |machine| {
            machine.metadata.creation_timestamp = created;
            machine.metadata.finalizers.push("machine.machine.openshift.io".into());
            (machine.spec.provider_id, machine.status) = (provider_id, serde_json::from_value(status).unwrap());
        });
    }

    /// The status of a Machine whose VSI is [`ID`], at this stage of a replacement.
    pub fn go_status(&self, stage: Option<&str>) -> Value {
        let conditions = stage.map(|stage| {
            json!([{"type": "MachineReplacement", "status": "True", "reason": format!("MachineReplacement{stage}"),
                    "message": "as Go says it", "lastProbeTime": self.now(), "lastTransitionTime": self.now()}])
        });
        json!({"phase": "Provisioned", "providerStatus": {"instanceId": ID, "instanceState": "running", "conditions": conditions}})
    }
}

/// A world in which every guest is stuck, with the VSI [`ID`] at 16 minutes if it has a `status`.
async fn overdue(status: Option<&str>) -> World {
    let world = World::new();
    let start = world.now();
    world.skip(minutes(16));
    if let Some(status) = status {
        let old = ExistingInstance::new("a").id(ID).status(status).created_at(start).guest(Guest::Stuck);
        world.cloud.add_instance(old).unwrap();
    }
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    world
}

fn creates_and_deletes(world: &World) -> [usize; 2] {
    [Route::CreateInstance, Route::DeleteInstance].map(|route| world.cloud.count(route))
}

#[tokio::test]
async fn a_replacement_that_the_go_provider_began_is_finished_and_counted() {
    for (reason, status, published) in [
        (None, Some("running"), None),
        (None, Some("deleting"), None),
        (None, None, None),
        (Some("Requested"), Some("running"), None),
        (Some("Requested"), Some("running"), provider_id(ID)),
        (Some("Requested"), None, None),
        (Some("InProgress"), Some("deleting"), None),
        (Some("Failed"), None, None),
    ] {
        let mut world = overdue(status).await;
        world.add_from_go(published, world.go_status(reason));
        world.advance(minutes(20)).await;

        let (case, machine) = (format!("{reason:?} {status:?}: {}", world.waiting_for("a")), world.machine("a"));
        assert_eq!((world.cloud.count(Route::CreateInstance), world.cloud.instances().len()), (1, 1), "{case}");
        assert_eq!(
            (machine.verdict(), stage(&machine)),
            (Some(Verdict::ReplacementExhausted), Some("Completed")),
            "{case}"
        );
        assert_eq!(machine.record().unwrap().replacement.unwrap().old_vsi, ID, "{case}");
    }
}

#[tokio::test]
async fn a_delete_that_the_go_provider_never_recorded_is_recorded_at_the_first_pass() {
    let mut world = overdue(Some("deleting")).await;
    world.add_from_go(None, world.go_status(None));
    world.pass("a").await;

    assert_eq!(world.machine("a").record().unwrap().replacement.unwrap().old_vsi, ID);
}

#[tokio::test]
async fn the_go_providers_successor_is_neither_replaced_nor_rebuilt() {
    for (reason, published) in [("Completed", None), ("Completed", provider_id(ID)), ("InProgress", provider_id(ID))] {
        let mut world = overdue(Some("running")).await;
        world.add_from_go(published, world.go_status(Some(reason)));
        world.advance(minutes(5)).await;

        world.assert_kept("a", Verdict::ReplacementExhausted);
        let machine = world.machine("a");
        let told = &machine.status.provider_status.condition("MachineReplacement").unwrap().message;
        assert_eq!((stage(&machine), told == "as Go says it"), (Some("Completed"), reason == "Completed"));
    }

    let mut world = overdue(None).await;
    world.add_from_go(None, world.go_status(Some("Completed")));
    world.advance(minutes(5)).await;
    assert_eq!((world.phase("a"), creates_and_deletes(&world)), (Some(Phase::Failed), [0, 0]));
}

#[tokio::test]
async fn a_missing_provider_id_alone_starts_no_replacement() {
    let mut world = World::new();
    world.cloud.add_instance(ExistingInstance::new("a").id(ID).guest(Guest::Stuck)).unwrap();
    world.add_from_go(None, world.go_status(None));
    world.advance(minutes(5)).await;
    world.assert_kept("a", Verdict::Booting);

    let mut world = World::joined().await;
    world.cloud.change("a", Change::Vanish).unwrap();
    world.edit("a", |machine| (machine.spec.provider_id, machine.status.node_ref) = (None, None));
    world.restart().await.unwrap();
    world.advance(minutes(5)).await;
    assert_eq!((world.phase("a"), creates_and_deletes(&world)), (Some(Phase::Failed), [1, 0]));
}

#[tokio::test]
async fn the_go_providers_request_is_called_off_only_once_its_delete_can_no_longer_land() {
    let mut world = overdue(Some("running")).await;
    world.add_from_go(None, world.go_status(Some("Requested")));
    world.ask_for_certificate("a", "a");
    world.advance(minutes(4)).await;
    world.assert_kept("a", Verdict::Replacing);
    assert_matches!(world.verdict_reason("a"), Reason::Cancelling { at, why: None, .. } if at == time("00:21:00"));

    world.advance(minutes(2)).await;
    world.assert_kept("a", Verdict::AwaitingCertificateApproval);
}

#[tokio::test]
async fn an_unrecorded_delete_that_falls_back_is_still_in_doubt_though_its_stage_was_never_stored() {
    let mut world = overdue(Some("deleting")).await;
    let status = world.go_status(None);
    world.add_from_go(None, status.clone());
    world.pass("a").await;
    world.edit("a", |machine| machine.status = serde_json::from_value(status).unwrap());
    world.cloud.change("a", Change::Status("running".into())).unwrap();
    world.ask_for_certificate("a", "a");
    world.restart().await.unwrap();
    world.advance(minutes(4)).await;
    assert_matches!(world.wait_reason("a"), Reason::Cancelling { at, why: None, .. } if at == time("00:21:00"));

    world.advance(minutes(2)).await;
    assert_eq!((world.verdict("a"), creates_and_deletes(&world)), (Some(Verdict::AwaitingCertificateApproval), [0, 0]));
}

#[tokio::test]
async fn a_verdict_from_before_the_go_providers_turn_does_not_explain_its_replacement() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.advance(minutes(2)).await;
    world.cloud.inject(Fault::stay_deleting()).unwrap();
    world.cloud.change("a", Change::Delete).unwrap();
    world.edit("a", |machine| machine.spec.provider_id = None);
    world.restart().await.unwrap();
    world.pass("a").await;

    assert_eq!(world.verdict_reason("a"), Reason::Replacing { vsi: world.vsis("a").remove(0).id, finding: None });
}

#[tokio::test]
async fn a_provider_id_stays_as_it_was_written() {
    let mut world = overdue(Some("running")).await;
    world.add_from_go(provider_id(ID), world.go_status(None));
    world.link("a", "a");
    world.advance(minutes(1)).await;

    assert_eq!((world.phase("a"), world.machine("a").spec.provider_id), (Some(Phase::Running), provider_id(ID)));
}

#[tokio::test]
async fn a_spec_that_is_invalid_at_the_takeover_is_not_taken_for_what_the_vsi_was_built_from() {
    let mut world = overdue(Some("running")).await;
    world.add_from_go(provider_id(ID), world.go_status(None));
    world.link("a", "a");
    world.edit_spec("a", "image", json!(null));
    world.advance(minutes(1)).await;
    assert_eq!(world.condition("a", "SpecApplied").unwrap().reason, "InvalidSpec");

    world.edit_spec("a", "image", json!("rhcos"));
    world.advance(minutes(1)).await;
    assert_eq!(world.condition("a", "SpecApplied"), None);
}

#[tokio::test]
async fn a_vsi_that_the_go_provider_saw_running_is_not_taken_for_one_that_never_ran() {
    let mut world = overdue(Some("failed")).await;
    world.set_user_data("#cloud-config\n");
    world.add_from_go(provider_id(ID), world.go_status(None));
    world.advance(minutes(1)).await;

    world.assert_kept("a", Verdict::ReplacementDisabled);
    assert_eq!(world.keep_reason("a"), KeepReason::Disabled(Disabled::LocalUserData));
}

#[tokio::test]
async fn a_machine_with_a_trace_of_a_vsi_gets_no_new_one_and_an_empty_provider_id_is_no_trace() {
    let with_an_address = json!({"addresses": [{"type": "InternalIP", "address": "127.0.0.9"}]});
    for (provider_id, status, vsis) in
        [(Some("aws:///i-1"), json!({}), 0), (None, with_an_address, 0), (Some(""), json!({}), 1)]
    {
        let mut world = World::new();
        world.add_from_go(provider_id.map(Into::into), status);
        world.advance(minutes(1)).await;

        assert_eq!(world.vsis("a").len(), vsis, "{}", world.waiting_for("a"));
    }
}
