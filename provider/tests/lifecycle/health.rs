//! After the join: a VSI that is down, a Node that has gone, the setting `recovery`, and spot.

use ibmcloud_provider::lifecycle::Remedy;
use ibmcloud_provider::machine::names::label::INTERRUPTIBLE;
use ibmcloud_provider::machine::{Machine, Phase, Unhealthy, Verdict};
use mock_ibmcloud::{ActionType, Change, Fault, Guest, Reason as Cause, Route};
use serde_json::json;

use crate::world::*;

fn because(status: &str, code: &str) -> Change {
    Change::StatusBecause(status.into(), Cause::new(code, "In IBM's words"))
}

async fn recovering() -> World {
    let mut world = World::joined().await;
    world.set("a", "recovery", "restart");
    world
}

/// The VSI has failed, and our stop has just been sent.
async fn in_mid_try() -> World {
    let mut world = recovering().await;
    world.cloud.change("a", because("failed", "cannot_start_compute")).unwrap();
    world.advance_to_our_stop().await;
    world
}

fn as_spot(machine: &mut Machine) {
    let spec = &mut machine.spec.provider_spec.value;
    (spec["availabilityClass"], spec["profile"]) = ("spot".into(), "bxf-4x16".into());
}

impl World {
    #[track_caller]
    fn remedy(&self) -> Option<Remedy> {
        match self.reason("a", "InstanceRunning") {
            Some(Reason::NotRunning { remedy, .. }) => remedy,
            other => panic!("its VSI is not down: {other:?}"),
        }
    }

    fn spot_labels(&self) -> [bool; 2] {
        let machine = self.machine("a");
        let own = machine.metadata.labels.get(INTERRUPTIBLE).map(String::as_str);
        [own, machine.spec.node_label(INTERRUPTIBLE)].map(|label| label == Some(""))
    }
}

#[tokio::test]
async fn by_default_a_vsi_that_is_down_is_only_reported() {
    for (change, cause, remedy) in [
        (because("failed", "cannot_start_compute"), Unhealthy::InstanceFailed, Some(Remedy::Unasked)),
        (because("failed", "cannot_start_capacity"), Unhealthy::NoCapacity, Some(Remedy::Unasked)),
        (because("stopped", "stopped_by_host_failure"), Unhealthy::InstanceStopped, Some(Remedy::Unasked)),
        (because("stopped", "stopped_by_preemption"), Unhealthy::Preempted, Some(Remedy::Unasked)),
        (because("hibernating", "new_code"), Unhealthy::InstanceChanging, None),
    ] {
        let mut world = World::joined().await;
        world.cloud.change("a", change).unwrap();
        world.advance(minutes(5)).await;
        assert_eq!((world.machine("a").unhealthy(), world.remedy()), (Some(cause), remedy));
        assert_mentions(&world.waiting_for("a"), &["In IBM's words"]);
        world.assert_quiet_for(minutes(20)).await;
        assert_eq!((world.phase("a"), world.cloud.count(Route::InstanceAction)), (Some(Phase::Running), 0));

        world.cloud.change("a", Change::Status("running".into())).unwrap();
        world.advance(seconds(30)).await;
        assert_eq!(world.condition("a", "InstanceRunning"), None);
        assert_eq!(world.event_reasons("a").last().unwrap(), "Healthy");
    }
}

#[tokio::test]
async fn it_is_told_at_every_stage_and_is_no_warning_while_a_new_vsi_starts() {
    let mut world =
        World::watching(ibmcloud_provider::lifecycle::Joining::NodeLink).and_first_guest(Guest::NeverJoins).await;
    assert_eq!(world.condition("a", "InstanceRunning").unwrap().severity, "Info");
    world.advance(minutes(2)).await;
    world.cloud.change("a", Change::Stop).unwrap();
    world.advance(minutes(1)).await;

    assert_eq!(world.verdict("a"), Some(Verdict::IgnitedButNotJoined));
    assert_matches!(world.wait_reason("a"), Reason::NotRunning { cause: Unhealthy::InstanceStopped, .. });
}

#[tokio::test]
async fn a_node_that_has_gone_is_told_until_it_is_back_and_doubt_changes_nothing() {
    let mut world = World::joined().await;
    let mut nodes = Vec::new();
    world.host.script.lock().guest_evidence_fails = true;
    world.edit_guest_evidence("a", |seen| nodes = std::mem::take(&mut seen.nodes));
    world.advance(minutes(3)).await;
    assert_eq!(world.machine("a").unhealthy(), None);

    world.host.script.lock().guest_evidence_fails = false;
    world.advance(minutes(3)).await;
    assert_eq!(world.wait_reason("a"), Reason::NodeMissing("a".into()));
    world.assert_quiet_for(minutes(5)).await;

    world.register("a", nodes.remove(0));
    world.advance(seconds(1)).await;
    assert_eq!(world.machine("a").unhealthy(), None);
}

#[tokio::test]
async fn restart_brings_back_a_vsi_that_the_cloud_has_failed_or_stopped() {
    for (change, stops) in
        [(because("failed", "cannot_start_compute"), 1), (because("stopped", "stopped_by_host_failure"), 0)]
    {
        let mut world = recovering().await;
        world.cloud.change("a", change).unwrap();
        world.advance(minutes(5)).await;

        world.assert_kept("a", Verdict::Joined);
        assert_eq!((world.machine("a").unhealthy(), world.vsis("a")[0].status.as_str()), (None, "running"));
        assert_eq!([ActionType::Stop, ActionType::Start].map(|kind| world.actions(kind).len()), [stops, 1]);
        assert!(
            world
                .host
                .script
                .lock()
                .writes
                .iter()
                .skip_while(|it| !it.has_joined())
                .skip(1)
                .all(|it| it.status.phase == Some(Phase::Running))
        );
        world.assert_quiet_for(minutes(90)).await;
    }
}

#[tokio::test]
async fn it_gives_up_after_five_tries_and_deletes_nothing() {
    let mut world = recovering().await;
    world
        .cloud
        .change("a", Change::FailStarts { times: 99, reason: Cause::new("cannot_start_compute", "No") })
        .unwrap();
    world.cloud.change("a", because("failed", "cannot_start_compute")).unwrap();
    world.advance(minutes(15)).await;

    assert_eq!(world.remedy(), Some(Remedy::GaveUp));
    world.assert_quiet_for(minutes(90)).await;
    world.assert_kept("a", Verdict::Joined);
    assert_eq!(world.actions(ActionType::Start).len(), 5);
}

#[tokio::test]
async fn a_vsi_that_keeps_failing_has_five_tries_in_all_and_one_that_ran_for_an_hour_has_new_ones() {
    for (between, starts) in [(minutes(10), 5), (minutes(70), 6)] {
        let mut world = recovering().await;
        for _ in 0..6 {
            world.cloud.change("a", because("failed", "cannot_start_compute")).unwrap();
            world.advance(between).await;
        }
        assert_eq!(world.actions(ActionType::Start).len(), starts);
    }
}

#[tokio::test]
async fn it_leaves_alone_what_a_person_stopped_or_holds_and_what_a_restart_cannot_mend() {
    for (change, setting, remedy) in [
        (Change::Stop, None, Remedy::LeftStopped),
        (because("stopped", "cannot_start_compute"), None, Remedy::LeftStopped),
        (because("stopped", "stopped_for_image_creation"), None, Remedy::NoHelp),
        (because("failed", "encryption_key_deleted"), None, Remedy::NoHelp),
        (because("failed", "cannot_start"), Some(("hold-until", "2030-01-02T00:00:00Z")), Remedy::Suspended),
        (because("failed", "cannot_start"), Some(("recovry", "report")), Remedy::Suspended),
    ] {
        let mut world = recovering().await;
        setting.inspect(|(name, value)| world.set("a", name, value));
        world.cloud.change("a", change).unwrap();
        world.advance(minutes(20)).await;

        assert_eq!((world.remedy(), world.cloud.count(Route::InstanceAction)), (Some(remedy), 0));
    }
}

#[tokio::test]
async fn a_stop_after_our_unanswered_start_has_taken_effect_is_a_persons() {
    let mut world = in_mid_try().await;
    world.cloud.inject(Fault::status(Route::InstanceAction, 503)).unwrap();
    world.advance(seconds(5)).await;
    world.cloud.clear_faults();
    for change in [Change::Start, Change::Stop] {
        world.cloud.change("a", change).unwrap();
        world.skip(seconds(20));
    }
    world.advance(minutes(5)).await;

    assert_eq!((world.remedy(), world.actions(ActionType::Start)), (Some(Remedy::LeftStopped), vec![]));
}

#[tokio::test]
async fn a_try_goes_on_after_a_short_outage_and_not_after_one_in_which_a_person_may_have_acted() {
    for (outage, starts) in [(minutes(9), 1), (minutes(11), 0)] {
        let mut world = in_mid_try().await;
        world.skip(outage);
        world.advance(minutes(5)).await;

        assert_eq!(world.actions(ActionType::Start).len(), starts, "{outage:?}");
    }
}

#[tokio::test]
async fn turning_recovery_off_ends_a_try_and_a_mistyped_setting_only_pauses_it() {
    for (value, starts) in [("report", 0), ("restrat", 1)] {
        let mut world = in_mid_try().await;
        world.set("a", "recovery", value);
        world.advance(minutes(2)).await;
        assert_eq!(world.actions(ActionType::Start).len(), 0);

        world.set("a", "recovery", "restart");
        world.advance(minutes(5)).await;
        assert_eq!(world.actions(ActionType::Start).len(), starts, "{value}");
    }
}

#[tokio::test]
async fn a_vsi_that_has_vanished_is_unhealthy_too() {
    let mut world = World::joined().await;
    world.cloud.change("a", Change::Vanish).unwrap();
    world.advance(minutes(5)).await;

    assert_eq!(world.machine("a").unhealthy(), Some(Unhealthy::InstanceMissing));
}

#[tokio::test]
async fn a_stop_that_follows_only_failed_ones_of_ours_is_a_persons() {
    for status in [403, 503] {
        let mut world = recovering().await;
        world.cloud.inject(Fault::status(Route::InstanceAction, status)).unwrap();
        world.cloud.change("a", because("failed", "cannot_start_compute")).unwrap();
        world.advance(minutes(5)).await;
        world.cloud.change("a", Change::Stop).unwrap();
        world.cloud.clear_faults();
        world.advance(minutes(5)).await;

        assert_eq!((world.remedy(), world.actions(ActionType::Start)), (Some(Remedy::LeftStopped), vec![]));
    }
}

#[tokio::test]
async fn before_the_join_the_restarts_come_first_and_then_the_replacement() {
    let mut world = World::with_first_guest(Guest::Fails(Cause::new("cannot_start_network", "No"))).await;
    world.set("a", "recovery", "restart");
    world.advance(minutes(7)).await;
    world.assert_kept("a", Verdict::ReplacementHeld);

    world.advance(minutes(3)).await;
    world.assert_replaced_and_joined("a");
    assert_eq!(world.actions(ActionType::Start).len(), 5);
}

#[tokio::test]
async fn a_preempted_spot_machine_fails_joined_or_not_and_its_deletion_leaves_nothing() {
    for joins in [true, false] {
        let mut world = World::new();
        world.guests_join = joins;
        world.add_with("a", as_spot);
        world.set("a", "recovery", "restart");
        world.advance(minutes(1)).await;
        assert_eq!((world.spot_labels(), world.vsis("a")[0].availability_class.as_str()), ([true; 2], "spot"));
        assert_eq!(world.condition("a", "SpecApplied"), None);

        world.cloud.change("a", Change::Preempt).unwrap();
        world.advance(minutes(5)).await;
        assert!(world.machine("a").was_preempted());
        assert_mentions(&world.waiting_for("a"), &["stopped_by_preemption"]);
        assert_eq!(world.cloud.count(Route::InstanceAction), 0);

        world.delete("a");
        world.advance(minutes(1)).await;
        assert_eq!((world.exists("a"), world.cloud.instances().len(), world.nodes("a").len()), (false, 0, 0));
    }
}

#[tokio::test]
async fn a_spot_vsi_that_a_person_stops_is_not_preempted() {
    let mut world = World::new();
    world.add_with("a", as_spot);
    world.advance(minutes(1)).await;
    world.cloud.change("a", Change::Stop).unwrap();
    world.advance(minutes(5)).await;

    assert_eq!((world.phase("a"), world.remedy()), (Some(Phase::Running), Some(Remedy::LeftStopped)));
}

#[tokio::test]
async fn the_labels_follow_the_vsi_and_not_the_spec() {
    let mut world = World::joined().await;
    world.edit_spec("a", "availabilityClass", json!("spot"));
    world.advance(seconds(1)).await;
    assert_eq!(world.spot_labels(), [false; 2]);
    assert_matches!(world.wait_reason("a"), Reason::Drifted(fields) if fields[0].field == "availabilityClass");

    let mut world = World::new();
    world.cloud.add_guest_rule(mock_ibmcloud::GuestRule::new(Guest::Stuck).first_of_each_name());
    world.add_with("a", as_spot);
    world.advance(minutes(1)).await;
    world.edit_spec("a", "availabilityClass", json!("standard"));
    world.advance(minutes(1)).await;
    assert_eq!(world.spot_labels(), [true; 2]);
    world.advance(minutes(15)).await;
    world.assert_replaced_and_joined("a");
    assert_eq!(world.spot_labels(), [false; 2]);
}

#[tokio::test]
async fn spot_that_ibm_would_refuse_is_never_asked_for() {
    let mut world = World::new();
    world.add_with("a", |machine| machine.spec.provider_spec.value["availabilityClass"] = "spot".into());
    world.add_with("b", as_spot);
    world.edit_spec("b", "dedicatedHost", json!("host"));
    world.advance(minutes(1)).await;

    assert_error(&world.create_error("a"), ErrorKind::NeedsPerson, Some("profile"), &["is not offered as spot"]);
    assert_mentions(&world.waiting_for("b"), &["availabilityClass: cannot be spot on a dedicatedHost"]);
    assert_eq!(world.cloud.count(Route::CreateInstance), 0);
}
