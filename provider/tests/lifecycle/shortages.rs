//! A zone without room is no stuck boot: the same VSI is started again, and nothing is spent.

use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::{Joining, Remedy};
use ibmcloud_provider::machine::{Phase, Unhealthy, Verdict};
use mock_ibmcloud::{ActionType, Change, Fault, Guest, GuestRule, Route, Shortage};
use serde_json::{Value, json};

use crate::restoring::remove_record;
use crate::world::*;

const ZONE: &str = "us-south-1";
const SIX: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

fn short_of_room(mut world: World, names: &[&str]) -> World {
    world.cloud.begin_shortage(Shortage::new(ZONE)).unwrap();
    names.iter().for_each(|name| world.add(name));
    world
}

/// `a`, with these fallbacks, in a zone that lacks the `short` profiles.
fn with_fallbacks(fallbacks: Value, short: &[&str]) -> World {
    let mut world = World::new();
    short.iter().for_each(|profile| world.cloud.begin_shortage(Shortage::new(ZONE).profile(profile)).unwrap());
    world.add_with("a", |machine| machine.spec.provider_spec.value["fallbackProfiles"] = fallbacks);
    world
}

impl World {
    /// When the VSIs were asked for this, in order.
    pub fn actions(&self, kind: ActionType) -> Vec<Time> {
        let all = self.cloud.history().into_iter().flat_map(|vsi| vsi.actions);
        let mut times: Vec<_> = all.filter(|action| action.kind == kind).map(|action| action.at).collect();
        times.sort();
        times
    }

    pub async fn advance_to_our_stop(&mut self) {
        let limit = self.now() + minutes(10);
        while self.actions(ActionType::Stop).is_empty() {
            assert!(self.now() < limit, "no stop was sent");
            self.advance(seconds(1)).await;
        }
    }

    fn instance_type(&self, name: &str) -> String {
        self.machine(name).metadata.labels["machine.openshift.io/instance-type"].clone()
    }
}

#[tokio::test]
async fn six_machines_wait_for_room_and_all_join_once_it_is_back() {
    let mut world = short_of_room(World::watching(Joining::NodeLink), &SIX);
    world.advance(minutes(40)).await;
    for name in SIX {
        world.assert_kept(name, Verdict::WaitingForCapacity);
        assert_mentions(&world.waiting_for(name), &["us-south-1 has no room for bx2-4x16"]);
    }
    let starts = world.actions(ActionType::Start);
    assert!((10..=12).contains(&starts.len()), "they share one back-off: {starts:?}");
    assert!(starts.windows(2).all(|pair| (pair[1] - pair[0]).num_seconds() >= 30), "{starts:?}");

    world.cloud.end_shortages();
    world.advance(minutes(6)).await;
    for name in SIX {
        world.assert_kept(name, Verdict::Joined);
        assert_eq!((world.machine(name).record().unwrap().replacement, world.machine(name).unhealthy()), (None, None));
    }
    assert_eq!(world.host.memory.evidence(), []);
    world.assert_quiet_for(minutes(10)).await;
}

#[tokio::test]
async fn the_pauses_double_from_15_seconds_to_5_minutes_across_restarts() {
    let mut world = short_of_room(World::new(), &["a"]);
    for _ in 0..20 {
        world.advance(minutes(1)).await;
        world.restart().await.unwrap();
    }
    let failed_starts = [world.vsis("a")[0].created_at].into_iter().chain(world.actions(ActionType::Start));
    let gaps: Vec<_> =
        failed_starts.zip(world.actions(ActionType::Stop)).map(|(start, stop)| (stop - start).num_seconds()).collect();
    let pauses = [15, 30, 60, 120, 240, 300, 300];
    // The rest is the time that a start takes to fail.
    assert!(
        gaps.len() == 7 && gaps.iter().zip(pauses).all(|(gap, pause)| (pause..pause + 5).contains(gap)),
        "{gaps:?}"
    );
}

#[tokio::test]
async fn a_try_keeps_its_turn_though_its_status_is_lost() {
    let mut world = short_of_room(World::new(), &["a", "b"]);
    world.advance_to_our_stop().await;
    let (trying, waiting) = if world.vsis("a")[0].actions.is_empty() { ("b", "a") } else { ("a", "b") };
    world.edit(trying, |machine| machine.status = Default::default());
    world.skip(minutes(1));
    world.pass(waiting).await;

    assert_eq!(world.actions(ActionType::Stop).len(), 1);
}

#[tokio::test]
async fn a_stop_that_got_no_answer_is_not_blamed_once_the_vsi_is_stopping() {
    let mut world = short_of_room(World::new(), &["a"]);
    world.cloud.inject(Fault::lose_reply(Route::InstanceAction).times(1)).unwrap();
    world.advance_to_our_stop().await;

    let shown = world.machine("a").status.provider_status;
    assert_eq!((shown.instance_state.as_deref(), shown.restart.unwrap().failure), (Some("stopping"), None));
}

#[tokio::test]
async fn another_zone_or_profile_does_not_wait_for_the_same_turn() {
    let mut world = short_of_room(World::new(), &["a"]);
    world.add_with("b", |machine| machine.spec.provider_spec.value["profile"] = "bx2-2x8".into());
    world.advance(seconds(25)).await;

    assert_eq!(world.actions(ActionType::Stop).len(), 2);
}

#[tokio::test]
async fn the_deadline_counts_from_the_start_that_succeeds_even_without_the_record() {
    for loses_record in [false, true] {
        let mut world = World::new();
        world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).first_of_each_name());
        world = short_of_room(world, &["a"]);
        world.advance(minutes(30)).await;
        world.cloud.end_shortages();
        while world.verdict("a") != Some(Verdict::Booting) {
            world.advance(seconds(5)).await;
        }
        if loses_record {
            world.edit("a", remove_record);
        }
        world.advance(minutes(14)).await;
        world.assert_kept("a", Verdict::Booting);

        world.advance(minutes(3)).await;
        world.assert_replaced_and_joined("a");
    }
}

#[tokio::test]
async fn a_successor_without_room_is_not_exhausted() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.set("a", "on-exhausted", "fail");
    world.advance(minutes(10)).await;
    world.cloud.begin_shortage(Shortage::new(ZONE)).unwrap();
    world.advance(minutes(30)).await;
    assert_eq!(world.verdict("a"), Some(Verdict::WaitingForCapacity));

    world.cloud.end_shortages();
    world.advance(minutes(6)).await;
    world.assert_replaced_and_joined("a");
}

#[tokio::test]
async fn a_replacement_is_called_off_for_a_shortage_though_a_stop_wipes_the_reason() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.cloud.configure(|settings| settings.stop_keeps_reason = false);
    world.cloud.inject(Fault::status(Route::DeleteInstance, 503)).unwrap();
    world.advance(minutes(16)).await;
    world.cloud.begin_shortage(Shortage::new(ZONE)).unwrap();
    world.cloud.change("a", Change::HostFailure).unwrap();
    world.advance(minutes(1)).await;
    world.cloud.change("a", Change::Stop).unwrap();
    world.cloud.clear_faults();
    world.advance(minutes(10)).await;

    world.assert_kept("a", Verdict::WaitingForCapacity);
}

#[tokio::test]
async fn no_start_comes_too_late_for_the_approver_and_only_it_sets_such_a_limit() {
    for (joining, verdict) in
        [(Joining::NodeLink, Verdict::ApprovalWindowClosed), (Joining::NodeAppears, Verdict::Joined)]
    {
        let mut world = short_of_room(World::with(|options| options.joining = joining), &["a"]);
        world.advance(minutes(106)).await;
        world.cloud.end_shortages();
        world.advance(minutes(10)).await;
        world.assert_kept("a", verdict);
    }
}

#[tokio::test]
async fn a_vsi_that_a_person_stops_meanwhile_is_not_started_replaced_or_called_joined() {
    for (joining, keeps_reason) in [(Joining::NodeLink, true), (Joining::Unwatched, false)] {
        let mut world = short_of_room(World::with(|options| options.joining = joining), &["a"]);
        world.cloud.configure(|settings| settings.stop_keeps_reason = keeps_reason);
        world.advance(seconds(45)).await;
        world.cloud.change("a", Change::Stop).unwrap();
        world.cloud.end_shortages();
        world.advance(minutes(30)).await;
        assert_matches!(world.verdict_reason("a"), Reason::NoRoom { remedy: Remedy::LeftStopped, .. });
        assert_eq!((world.actions(ActionType::Start).len(), world.phase("a")), (1, Some(Phase::Provisioning)));

        world.cloud.change("a", Change::Start).unwrap();
        world.advance(minutes(1)).await;
        world.assert_kept("a", Verdict::Joined);
    }
}

#[tokio::test]
async fn a_vsi_that_has_never_run_is_started_after_a_long_outage_in_mid_try() {
    let mut world = short_of_room(World::watching(Joining::NodeLink), &["a"]);
    world.advance_to_our_stop().await;
    world.cloud.end_shortages();
    world.skip(minutes(20));
    world.advance(minutes(5)).await;

    world.assert_kept("a", Verdict::Joined);
}

#[tokio::test]
async fn a_refused_or_unanswered_request_is_shown_and_sent_again() {
    for fault in [
        Fault::error(Route::InstanceAction, 403, "not_authorized", "No role"),
        Fault::lose_reply(Route::InstanceAction),
    ] {
        let mut world = short_of_room(World::new(), &["a"]);
        world.advance(seconds(10)).await;
        world.cloud.end_shortages();
        world.cloud.inject(fault).unwrap();
        world.advance(minutes(2)).await;
        if world.verdict("a") != Some(Verdict::Joined) {
            assert_mentions(&world.waiting_for("a"), &["No role"]);
            assert_eq!(world.machine("a").unhealthy(), Some(Unhealthy::BeingRestarted));
        }
        world.cloud.clear_faults();
        world.advance(minutes(1)).await;

        world.assert_kept("a", Verdict::Joined);
        assert_eq!(world.actions(ActionType::Start).len(), 1);
    }
}

#[tokio::test]
async fn fallbacks_are_tried_at_once_and_in_order_and_are_no_drift() {
    let mut world = with_fallbacks(json!(["bx2-8x32", "bx2-2x8", "cx2-4x8"]), &["bx2-4x16", "bx2-8x32"]);
    world.advance(seconds(30)).await;

    world.assert_kept("a", Verdict::Joined);
    assert_eq!((world.instance_type("a"), world.condition("a", "SpecApplied")), ("bx2-2x8".into(), None));
    assert_eq!(world.vsis("a")[0].total_volume_bandwidth, 1000, "as on a new VSI of that profile");

    world.edit_spec("a", "fallbackProfiles", json!([]));
    world.advance(seconds(1)).await;
    assert_matches!(world.wait_reason("a"), Reason::Drifted(fields) if fields[0].field == "profile");
}

#[tokio::test]
async fn after_the_last_fallback_it_pauses_and_begins_with_the_profile_again() {
    let mut world = with_fallbacks(json!(["bx2-2x8"]), &["bx2-4x16", "bx2-2x8"]);
    world.advance(minutes(10)).await;
    assert_mentions(&world.waiting_for("a"), &["no room for bx2-4x16 or bx2-2x8"]);
    assert_eq!(world.actions(ActionType::Start).len(), 11);

    world.cloud.end_shortages();
    world.advance(minutes(6)).await;
    assert_eq!((world.verdict("a"), world.instance_type("a")), (Some(Verdict::Joined), "bx2-4x16".into()));
}

#[tokio::test]
async fn a_fallback_that_the_cloud_refuses_is_skipped_and_named() {
    let mut world = with_fallbacks(json!(["bz2-4x16", "bx2-2x8"]), &["bx2-4x16"]);
    world.advance(seconds(30)).await;
    assert_eq!((world.verdict("a"), world.instance_type("a")), (Some(Verdict::Joined), "bx2-2x8".into()));

    let mut world = with_fallbacks(json!(["bx2-9x99", "bz2-4x16"]), &["bx2-4x16"]);
    world.advance(minutes(10)).await;
    assert_mentions(
        &world.waiting_for("a"),
        &["Skipped profile bx2-9x99", "was not found", "Skipped profile bz2-4x16"],
    );
    assert!(world.actions(ActionType::Start).len() <= 11);
    world.cloud.end_shortages();
    world.advance(minutes(6)).await;
    world.assert_kept("a", Verdict::Joined);
}

#[tokio::test]
async fn a_resize_that_keeps_failing_is_given_up_and_one_that_failed_halfway_is_finished() {
    let mut world = with_fallbacks(json!(["bx2-8x32"]), &["bx2-4x16"]);
    world.cloud.inject(Fault::status(Route::UpdateInstance, 409)).unwrap();
    world.advance(seconds(20)).await;
    assert_matches!(world.verdict_reason("a"), Reason::NoRoom { profiles, .. } if profiles == ["bx2-4x16"]);
    world.cloud.end_shortages();
    world.advance(minutes(3)).await;
    assert_eq!((world.verdict("a"), world.instance_type("a")), (Some(Verdict::Joined), "bx2-4x16".into()));

    let mut world = with_fallbacks(json!(["bx2-8x32"]), &["bx2-4x16"]);
    world.cloud.inject(Fault::status(Route::UpdateInstance, 503).after(1).times(1)).unwrap();
    world.advance(minutes(1)).await;
    assert_eq!((world.verdict("a"), world.vsis("a")[0].total_volume_bandwidth), (Some(Verdict::Joined), 4000));
}

#[tokio::test]
async fn a_fallback_that_is_added_to_a_waiting_machine_is_tried_at_once() {
    let mut world = with_fallbacks(json!([]), &["bx2-4x16"]);
    world.advance(minutes(10)).await;
    world.edit_spec("a", "fallbackProfiles", json!(["bx2-8x32"]));
    world.advance(seconds(20)).await;

    assert_eq!((world.verdict("a"), world.instance_type("a")), (Some(Verdict::Joined), "bx2-8x32".into()));
}

#[tokio::test]
async fn a_vsi_that_has_run_keeps_its_profile() {
    let mut world = with_fallbacks(json!(["bx2-2x8"]), &[]);
    world.guests_join = false;
    world.advance(minutes(1)).await;
    world.cloud.begin_shortage(Shortage::new(ZONE).profile("bx2-4x16")).unwrap();
    world.cloud.change("a", Change::HostFailure).unwrap();
    world.advance(minutes(20)).await;

    world.assert_kept("a", Verdict::WaitingForCapacity);
    assert_eq!(world.cloud.count(Route::UpdateInstance), 0);
}
