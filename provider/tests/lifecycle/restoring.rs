//! Metadata that is lost, or comes back from a backup, never costs a VSI.

use ibmcloud_provider::lifecycle::{Joining, Probe};
use ibmcloud_provider::machine::names::annotation::RECORD;
use ibmcloud_provider::machine::{Machine, MachineStatus, Phase, SignSource, Verdict};
use mock_ibmcloud::{Change, ExistingInstance, Fault, Guest, GuestRule, Route};
use serde_json::json;

use crate::takeover::{ID, provider_id};
use crate::world::*;

type Mishap = fn(&mut Machine);

pub fn remove_record(stored: &mut Machine) {
    stored.metadata.annotations.remove(RECORD);
}

/// `kubectl replace` with the manifest that the Machine was created from.
fn replace_manifest(stored: &mut Machine) {
    let manifest = machine("a");
    (stored.metadata.annotations, stored.metadata.labels) = (manifest.metadata.annotations, manifest.metadata.labels);
    (stored.metadata.finalizers, stored.spec) = (manifest.metadata.finalizers, manifest.spec);
}

pub const LOSSES: [Mishap; 2] = [remove_record, replace_manifest];

impl World {
    /// A world with one Machine, `a`, that has a uid, and whose first VSI is stuck.
    pub async fn stuck_for(time: std::time::Duration) -> Self {
        let mut world = Self::new();
        world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).first_of_each_name());
        world.add_with("a", |machine| machine.metadata.uid = Some("first".into()));
        world.advance(time).await;
        world
    }

    /// Creates `backup` anew, as Velero does.
    pub async fn restore(&mut self, mut backup: Machine) {
        (backup.metadata.uid, backup.metadata.creation_timestamp) = (Some("restored".into()), None);
        backup.status = MachineStatus::default();
        self.host.memory.insert(backup);
        self.restart().await.unwrap();
    }

    /// Puts back the metadata and the spec of `export`, and leaves the status.
    fn apply(&mut self, export: &Machine) {
        self.edit("a", |stored| (stored.metadata, stored.spec) = (export.metadata.clone(), export.spec.clone()));
    }

    pub fn live_ids(&self) -> Vec<String> {
        self.cloud.instances().into_iter().map(|vsi| vsi.id).collect()
    }
}

#[tokio::test]
async fn an_adopted_vsi_is_kept_without_its_record_whether_it_is_older_than_the_machine_or_newer() {
    for (lose, older) in LOSSES.into_iter().flat_map(|lose| [(lose, true), (lose, false)]) {
        let mut world = World::new();
        let created = if older { world.now() - minutes(30 * 24 * 60) } else { world.now() + seconds(1) };
        world.add("a");
        world.skip(seconds(1));
        world.cloud.add_instance(ExistingInstance::new("a").guest(Guest::Stuck).created_at(created)).unwrap();
        world.advance(minutes(1)).await;
        world.edit("a", lose);
        world.advance(minutes(16)).await;

        world.assert_kept("a", Verdict::ReplacementDisabled);
        assert_eq!(world.keep_reason("a"), KeepReason::Disabled(Disabled::Adopted));
        assert_eq!(world.condition("a", "Replaceable").unwrap().reason, "Adopted");
    }
}

#[tokio::test]
async fn a_sign_of_boot_that_only_the_status_still_shows_keeps_its_vsi_and_its_verdict() {
    for (lose, asks_as) in LOSSES.into_iter().zip(["a", "a.corp.test"]) {
        let mut world = World::stuck_for(minutes(1)).await;
        world.ask_for_certificate("a", asks_as);
        world.advance(seconds(1)).await;
        let verdict = world.condition("a", "NodeJoined");
        world.edit_guest_evidence("a", |guest_evidence| guest_evidence.requests.clear());
        world.edit("a", lose);
        world.advance(minutes(16)).await;

        assert_eq!((world.condition("a", "NodeJoined"), world.cloud.count(Route::DeleteInstance)), (verdict, 0));
        world.assert_quiet_for(minutes(1)).await;
    }
}

#[tokio::test]
async fn a_sign_that_a_status_without_an_id_shows_outlasts_the_record() {
    let mut world = World::stuck_for(minutes(1)).await;
    world.cloud.inject(Fault::status(Route::AnyVpc, 503)).unwrap();
    world.restore(world.machine("a")).await;
    world.ask_for_certificate("a", "a");
    world.advance(minutes(1)).await;
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.requests.clear());
    assert_eq!(world.machine("a").status.provider_status.instance_id, None);
    world.edit("a", remove_record);
    world.cloud.clear_faults();
    world.advance(minutes(16)).await;

    world.assert_kept("a", Verdict::AwaitingCertificateApproval);
}

#[tokio::test]
async fn a_sign_that_comes_and_goes_while_there_is_neither_a_record_nor_a_cloud_keeps_the_vsi() {
    let mut world = World::stuck_for(minutes(1)).await;
    world.cloud.inject(Fault::status(Route::AnyVpc, 503)).unwrap();
    world.edit("a", remove_record);
    world.restart().await.unwrap();
    world.ask_for_certificate("a", "a");
    world.advance(minutes(1)).await;
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.requests.clear());
    world.cloud.clear_faults();
    world.advance(minutes(15)).await;

    world.assert_kept("a", Verdict::AwaitingCertificateApproval);
}

#[tokio::test]
async fn a_verdict_alone_is_enough_and_the_sign_then_outlasts_the_status_too() {
    let mut world = World::new();
    world.cloud.add_instance(ExistingInstance::new("a").id(ID).guest(Guest::Stuck)).unwrap();
    let mut status = world.go_status(None);
    status["conditions"] = json!([{"type": "NodeJoined", "status": "False", "reason": "IgnitedButNotJoined"}]);
    world.add_from_go(provider_id(ID), status);
    world.advance(minutes(1)).await;
    world.edit("a", |machine| machine.status = MachineStatus::default());
    world.advance(minutes(16)).await;

    world.assert_kept("a", Verdict::IgnitedButNotJoined);
    assert_matches!(world.verdict_reason("a"), Reason::Booted { sign, .. } if sign.source == SignSource::Status);
}

#[tokio::test]
async fn a_sign_that_calls_a_replacement_off_outlasts_the_record() {
    let mut world = World::stuck_for(minutes(1)).await;
    world.cloud.inject(Fault::status(Route::DeleteInstance, 403)).unwrap();
    world.advance(minutes(15)).await;
    world.ask_for_certificate("a", "a");
    world.advance(seconds(1)).await;
    world.cloud.clear_faults();
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.requests.clear());
    world.edit("a", remove_record);
    world.advance(minutes(10)).await;

    world.assert_kept("a", Verdict::IgnitedButNotJoined);
}

#[tokio::test]
async fn a_passed_boot_check_that_calls_a_replacement_off_outlasts_the_record() {
    let mut world = World::with(|options| options.joining = Joining::Probe).and_first_guest(Guest::Stuck).await;
    world.cloud.inject(Fault::status(Route::DeleteInstance, 403)).unwrap();
    world.advance(minutes(16)).await;
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.probe = Some(Probe::Passed));
    world.advance(seconds(1)).await;
    world.cloud.clear_faults();
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.probe = None);
    world.edit("a", remove_record);
    world.advance(minutes(10)).await;

    assert_eq!((world.vsis("a").len(), world.verdict("a")), (1, Some(Verdict::IgnitedButNotJoined)));
}

#[tokio::test]
async fn a_stuck_machine_that_keeps_losing_its_record_is_replaced_exactly_once() {
    for lose in LOSSES {
        let mut world = World::new();
        world.cloud.configure(|settings| settings.deletion = seconds(20));
        world.cloud.add_guest_rule(GuestRule::new(Guest::StaysPending));
        world.add("a");
        world.advance(minutes(14) + seconds(50)).await;
        for step in [seconds(7); 10].into_iter().chain([minutes(8); 2]) {
            world.edit("a", lose);
            world.advance(step).await;
        }

        assert_eq!(world.vsis("a").iter().map(|vsi| vsi.gone_at.is_some()).collect::<Vec<_>>(), [true, false]);
        assert_eq!(world.verdict("a"), Some(Verdict::ReplacementExhausted));
    }
}

#[tokio::test]
async fn a_machine_that_loses_both_its_record_and_its_status_keeps_its_vsi() {
    let mut world = World::stuck_for(minutes(1)).await;
    world.cloud.inject(Fault::status(Route::AnyVpc, 503)).unwrap();
    world.edit("a", remove_record);
    world.edit("a", |machine| machine.status = MachineStatus::default());
    world.restart().await.unwrap();
    world.advance(minutes(1)).await;
    world.cloud.clear_faults();
    world.advance(minutes(15)).await;

    world.assert_kept("a", Verdict::ReplacementDisabled);
    assert_eq!(world.keep_reason("a"), KeepReason::Disabled(Disabled::Adopted));
}

#[tokio::test]
async fn a_replaced_manifest_and_a_false_404_are_no_replacement_by_the_go_provider() {
    let mut world = World::stuck_for(minutes(2)).await;
    world.edit("a", replace_manifest);
    world.restart().await.unwrap();
    for route in [Route::GetInstance, Route::ListInstances] {
        world.cloud.inject(Fault::status(route, 404)).unwrap();
    }
    world.pass("a").await;
    world.cloud.clear_faults();
    world.advance(minutes(1)).await;

    world.assert_kept("a", Verdict::Booting);
}

#[tokio::test]
async fn a_machine_that_is_restored_never_replaces_its_vsi_and_is_not_given_up() {
    let unchanged: Mishap = |_| {};
    for change in [unchanged, remove_record] {
        let mut world = World::stuck_for(minutes(1)).await;
        let mut backup = world.machine("a");
        change(&mut backup);
        world.skip(minutes(24 * 60));
        world.restore(backup).await;
        world.advance(minutes(1)).await;

        world.assert_kept("a", Verdict::ReplacementDisabled);
        assert_eq!(world.keep_reason("a"), KeepReason::Disabled(Disabled::Adopted));
    }

    let mut world = World::stuck_for(minutes(1)).await;
    world.guests_join = false;
    world.set("a", "on-exhausted", "fail");
    world.advance(minutes(16)).await;
    world.restore(world.machine("a")).await;
    world.advance(minutes(16)).await;
    assert_eq!((world.phase("a"), world.verdict("a")), (Some(Phase::Provisioned), Some(Verdict::ReplacementExhausted)));
}

#[tokio::test]
async fn a_go_providers_stuck_vsi_is_kept_if_it_is_older_than_its_machine() {
    let mut world = World::new();
    world.add_from_go(provider_id(ID), world.go_status(None));
    let older = ExistingInstance::new("a").id(ID).guest(Guest::Stuck).created_at(world.now() - minutes(16));
    world.cloud.add_instance(older).unwrap();
    world.advance(minutes(1)).await;

    world.assert_kept("a", Verdict::ReplacementDisabled);
    assert_eq!(world.keep_reason("a"), KeepReason::Disabled(Disabled::Adopted));
}

#[tokio::test]
async fn an_old_export_does_not_bring_back_the_replacement_or_the_old_vsi() {
    for exported_after in [minutes(1), minutes(15) + seconds(5)] {
        let mut world = World::new();
        world.cloud.configure(|settings| settings.deletion = seconds(20));
        world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
        world.add("a");
        world.advance(exported_after).await;
        let export = world.machine("a");
        world.advance(minutes(17) - exported_after).await;
        let successor = world.live_ids();
        world.cloud.change("a", Change::Rename("renamed".into())).unwrap();
        world.apply(&export);
        world.advance(minutes(16)).await;

        assert_eq!((world.verdict("a"), world.live_ids()), (Some(Verdict::ReplacementExhausted), successor));
    }
}

#[tokio::test]
async fn a_verdict_on_a_vsi_that_the_go_provider_has_replaced_does_not_speak_for_its_successor() {
    let mut world = World::stuck_for(minutes(1)).await;
    world.ask_for_certificate("a", "a");
    world.advance(minutes(1)).await;
    world.cloud.change("a", Change::Vanish).unwrap();
    world.cloud.add_instance(ExistingInstance::new("a").id(ID).guest(Guest::Stuck)).unwrap();
    let stored = serde_json::from_value(world.go_status(Some("Completed"))["providerStatus"].clone()).unwrap();
    world.edit("a", |machine| (machine.spec.provider_id, machine.status.provider_status) = (provider_id(ID), stored));
    world.advance(minutes(16)).await;

    assert_eq!((world.verdict("a"), world.condition("a", "Replaceable")), (Some(Verdict::ReplacementExhausted), None));
}

#[tokio::test]
async fn an_old_provider_id_without_a_record_does_not_outrank_the_status() {
    let mut world = World::stuck_for(minutes(1)).await;
    let mut export = world.machine("a");
    remove_record(&mut export);
    world.advance(minutes(16)).await;
    let provider_id = world.machine("a").spec.provider_id;
    world.apply(&export);
    world.advance(minutes(6)).await;

    assert_eq!((world.phase("a"), world.machine("a").spec.provider_id), (Some(Phase::Running), provider_id));
}

#[tokio::test]
async fn a_new_vsi_that_gives_404s_is_waited_for_without_its_record() {
    let mut world = World::new().and_first_guest(Guest::StaysPending).await;
    world.advance(seconds(10)).await;
    world.cloud.inject(Fault::status(Route::GetInstance, 404)).unwrap();
    world.cloud.configure(|settings| settings.list_lag = minutes(2));
    world.edit("a", remove_record);
    world.restart().await.unwrap();
    world.advance(minutes(1)).await;

    assert_matches!(world.wait_reason("a"), Reason::Unchecked(Doubt::NotFound { until, .. }) if until > world.now());
}

#[tokio::test]
async fn under_a_boot_check_a_vsi_that_nobody_watched_for_an_hour_past_its_deadline_is_kept() {
    for (away, deletes) in [(minutes(70), 1), (minutes(80), 0)] {
        let mut world = World::with(|options| options.joining = Joining::Probe).and_first_guest(Guest::Stuck).await;
        world.advance(minutes(1)).await;
        world.skip(away);
        world.restart().await.unwrap();
        world.advance(minutes(5)).await;

        assert_eq!(world.cloud.count(Route::DeleteInstance), deletes);
    }
}

#[tokio::test]
async fn a_machine_that_came_without_a_status_adopts_its_vsi_though_its_first_write_of_one_was_lost() {
    let mut world = World::stuck_for(minutes(1)).await;
    let record = json!({"version": 1, "machine": key("a").to_string(), "missingSince": world.now()});
    world.edit("a", |machine| {
        machine.metadata.annotations.insert(RECORD.into(), record.to_string());
        machine.status = MachineStatus::default();
    });
    world.advance(minutes(16)).await;

    world.assert_kept("a", Verdict::ReplacementDisabled);
    assert_eq!(world.keep_reason("a"), KeepReason::Disabled(Disabled::Adopted));
}
