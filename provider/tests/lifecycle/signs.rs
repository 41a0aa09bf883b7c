//! Which Nodes, CSRs and probes count for a VSI, and which sign is kept.

use ibmcloud_provider::lifecycle::{Joining, Probe};
use ibmcloud_provider::machine::{Note, Verdict};
use mock_ibmcloud::{Change, Fault, Guest, GuestRule, Reason as StatusReason, Route};

use crate::world::*;

async fn stuck(joining: Joining) -> World {
    let mut world = World::with(|options| options.joining = joining).and_first_guest(Guest::Stuck).await;
    world.advance(minutes(2)).await;
    world
}

#[tokio::test]
async fn the_sign_that_shows_the_most_progress_is_kept() {
    let mut world = stuck(Joining::NodeLink).await;
    for (asks_as, verdict) in [
        ("a.corp.test", Verdict::NodeNameMismatch),
        ("a", Verdict::AwaitingCertificateApproval),
        ("a.corp.test", Verdict::AwaitingCertificateApproval),
    ] {
        world.ask_for_certificate("a", asks_as);
        world.advance(seconds(1)).await;
        assert_eq!(world.verdict("a"), Some(verdict));
    }
}

#[tokio::test]
async fn a_node_of_the_machines_name_is_not_linked_if_it_is_older_than_the_vsi_or_anothers() {
    let mut world = stuck(Joining::NodeAppears).await;
    let mut older = world.node("a", None);
    older.created_at -= minutes(10);
    world.register("a", older);
    world.advance(seconds(1)).await;
    world.assert_kept("a", Verdict::Booting);
    let stale = [Note::StaleNode("a".into(), None)];
    assert_matches!(world.verdict_reason("a"), Reason::Booting { notes, .. } if notes == stale);

    // It may be this guest's, with a wrong providerID, so the VSI is kept.
    let anothers = world.node("a", Some("0717_other"));
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.nodes = vec![anothers]);
    world.advance(minutes(20)).await;
    world.assert_kept("a", Verdict::NodeNotLinked);
    assert_eq!(world.machine("a").status.node_ref, None);
}

#[tokio::test]
async fn the_old_vsis_node_is_no_sign_of_the_successor_however_new_it_is() {
    let mut world = World::new();
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    world.add("a");
    world.advance(minutes(17)).await;
    world.register("a", world.node("a", Some(&world.vsis("a")[0].id)));
    world.advance(minutes(1)).await;

    assert_eq!((world.verdict("a"), world.nodes("a").len()), (Some(Verdict::Booting), 0));
}

#[tokio::test]
async fn only_a_node_that_is_known_to_be_anothers_is_called_stale() {
    let mut world = stuck(Joining::NodeLink).await;
    let id = world.vsis("a")[0].id.clone();
    for node in [world.node("a", Some(&id)), world.node("not-initialised-yet", None)] {
        world.register("a", node);
    }
    world.advance(seconds(1)).await;

    assert_eq!(world.verdict("a"), Some(Verdict::NodeNotLinked));
    assert_matches!(world.wait_reason("a"), Reason::Booted { notes, .. } if notes.is_empty());
}

#[tokio::test]
async fn the_time_of_a_join_is_that_of_the_linked_node_and_never_anothers() {
    let mut world = stuck(Joining::NodeLink).await;
    let (stale, unlinked) = (world.node("a", Some("0717_other")), world.node("b", None));
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.nodes = vec![unlinked, stale.clone()]);
    world.link("a", "a");
    world.advance(minutes(1)).await;

    assert_eq!(world.machine("a").record().unwrap().joined_at, None);
    assert_matches!(world.verdict_reason("a"), Reason::Joined(Join::StaleLink { node, .. }) if node == stale);
}

#[tokio::test]
async fn a_joined_machine_is_not_rewritten_when_its_node_and_then_its_link_go() {
    let mut world = World::joined().await;
    let joined = world.condition("a", "NodeJoined");
    world.guests_join = false;
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.nodes.clear());
    world.advance(minutes(1)).await;
    world.edit("a", |machine| machine.status.node_ref = None);
    world.advance(minutes(1)).await;

    assert_eq!(world.condition("a", "NodeJoined"), joined);
}

#[tokio::test]
async fn whatever_answers_a_probe_before_the_vsi_runs_is_someone_else() {
    let mut world = World::with(|options| options.joining = Joining::Probe).and_first_guest(Guest::StaysPending).await;
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.probe = Some(Probe::Passed));
    world.advance(minutes(1)).await;

    assert_eq!(world.verdict("a"), Some(Verdict::Booting));
}

#[tokio::test]
async fn a_failing_probe_is_told_only_from_the_deadline_on() {
    let mut world = stuck(Joining::Probe).await;
    world.set("a", "replacement", "disabled");
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.probe = Some(Probe::Failed("refused".into())));
    world.assert_quiet_for(minutes(12)).await;

    world.advance(minutes(2)).await;
    world.assert_kept("a", Verdict::ReplacementDisabled);
    assert_eq!(world.finding("a").notes, [Note::BootCheckFails("refused".into())]);
}

#[tokio::test]
async fn without_a_boot_check_a_vsi_that_a_person_has_stopped_has_run_and_one_that_the_cloud_stopped_has_not() {
    let by_cloud = Change::StatusBecause("stopped".into(), StatusReason::new("cannot_start", "No host"));
    for (stop, verdict) in [(Change::Stop, Verdict::Joined), (by_cloud, Verdict::Booting)] {
        let mut world = World::with(|options| options.joining = Joining::Unwatched).and_first_guest(Guest::Stuck).await;
        world.skip(minutes(1));
        world.cloud.change("a", stop).unwrap();
        world.skip(minutes(1));
        world.pass("a").await;

        world.assert_kept("a", verdict);
        if verdict == Verdict::Booting {
            assert_matches!(
                world.verdict_reason("a"),
                Reason::Booting { state: Some(state), .. } if state.contains("No host")
            );
        }
    }
}

#[tokio::test]
async fn a_sign_is_shown_while_its_vsi_gives_404s_unless_that_is_being_replaced() {
    for (at, verdict) in [(2, Verdict::AwaitingCertificateApproval), (16, Verdict::Replacing)] {
        let mut world = World::with_first_guest(Guest::Stuck).await;
        world.cloud.inject(Fault::status(Route::DeleteInstance, 403)).unwrap();
        world.advance(minutes(at)).await;
        world.cloud.change("a", Change::Vanish).unwrap();
        world.restart().await.unwrap();
        world.ask_for_certificate("a", "a");
        world.pass("a").await;

        assert_eq!(world.verdict("a"), Some(verdict));
    }
}

#[tokio::test]
async fn a_sign_of_the_old_vsi_does_not_speak_for_its_successor() {
    let mut world = World::new();
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    world.cloud.inject(Fault::status(Route::DeleteInstance, 403)).unwrap();
    world.add("a");
    world.advance(minutes(16)).await;
    world.ask_for_certificate("a", "a");
    world.advance(minutes(1)).await;
    world.cloud.change("a", Change::Vanish).unwrap();
    world.advance(minutes(2)).await;

    assert_eq!((world.vsis("a").len(), world.verdict("a")), (2, Some(Verdict::Booting)));
}

#[tokio::test]
async fn a_stopped_vsi_is_not_deleted_while_its_probe_passes() {
    let mut world = stuck(Joining::Probe).await;
    world.cloud.change("a", Change::Stop).unwrap();
    world.advance(minutes(2)).await;
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.probe = Some(Probe::Passed));
    world.advance(minutes(15)).await;
    world.assert_kept("a", Verdict::EvidenceUnavailable);
    assert_eq!(world.keep_reason("a"), KeepReason::NoEvidence(NoEvidence::PassedBeforeRunning));

    world.cloud.change("a", Change::Start).unwrap();
    world.advance(minutes(2)).await;
    world.assert_kept("a", Verdict::Joined);
}
