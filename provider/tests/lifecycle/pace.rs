//! When a Machine is looked at again, and how old a read may be.

use std::time::Duration;

use ibmcloud_provider::lifecycle::Priority::{self, Normal, Urgent};
use ibmcloud_provider::lifecycle::{Drain, Joining};
use ibmcloud_provider::machine::{Phase, SignSource, Verdict};
use mock_ibmcloud::{Change, Fault, Guest, Kind, Route};
use serde_json::json;

use crate::world::*;

/// Makes a pass, and says how soon it asks for the next.
async fn next(world: &World) -> (Duration, Priority) {
    let outcome = world.engine().reconcile(&world.host, &world.machine("a")).await;
    ((outcome.again.unwrap() - world.now()).to_std().unwrap(), outcome.priority)
}

#[tokio::test]
async fn a_vsi_is_looked_at_quickly_while_it_should_change_and_ahead_of_creates_once_a_deadline_is_at_stake() {
    for (joining, guest, at, expected) in [
        (Joining::NodeLink, Guest::StaysPending, 1, (seconds(2), Normal)),
        (Joining::NodeLink, Guest::StaysPending, 3, (seconds(15), Urgent)),
        (Joining::NodeLink, Guest::Stuck, 3, (seconds(30), Urgent)),
        (Joining::Probe, Guest::Stuck, 3, (seconds(5), Urgent)),
        (Joining::NodeLink, Guest::Healthy, 3, (minutes(2), Normal)),
    ] {
        let mut world = World::with(|options| options.joining = joining).and_first_guest(guest.clone()).await;
        world.advance(minutes(at)).await;

        assert_eq!(next(&world).await, expected, "{joining:?}, {guest:?} at minute {at}");
    }
}

#[tokio::test]
async fn a_pass_is_repeated_a_second_after_a_conflict_and_five_after_a_failed_write() {
    let mut world = World::new();
    world.add("a");
    let stale = world.machine("a");
    world.host.script.lock().writes_fail = true;
    assert_eq!(next(&world).await, (seconds(5), Urgent));

    world.host.script.lock().writes_fail = false;
    world.set("a", "trial-slots", "2");
    let outcome = world.reconcile(&stale).await;
    assert_eq!((outcome.again, world.vsis("a").len()), (Some(world.now() + seconds(1)), 0));
}

#[tokio::test]
async fn a_new_vsi_is_gone_after_10_seconds_of_404s_if_it_ran_or_was_deleting_and_otherwise_at_5_minutes() {
    for (statuses, at_once) in [(&["starting"][..], false), (&["deleting"], true), (&["running", "pending"], true)] {
        let mut world = World::with_first_guest(Guest::StaysPending).await;
        for status in statuses {
            world.cloud.change("a", Change::Status(status.to_string())).unwrap();
            world.advance(seconds(70)).await;
        }
        world.cloud.change("a", Change::Vanish).unwrap();
        world.advance(seconds(50)).await;
        assert_eq!(world.phase("a") == Some(Phase::Failed), at_once, "{statuses:?}: {}", world.waiting_for("a"));

        world.advance(seconds(190)).await;
        assert_eq!(world.phase("a"), Some(Phase::Failed), "{statuses:?}: {}", world.waiting_for("a"));
        assert_eq!(world.event_reasons("a").last().unwrap(), "InstanceMissing");
    }
}

#[tokio::test]
async fn the_first_404_after_a_delete_that_was_not_ours_is_still_doubted() {
    let mut world = World::joined().await;
    world.cloud.change("a", Change::Delete).unwrap();
    for _ in 0..2 {
        world.restart().await.unwrap();
        world.pass("a").await;
        world.skip(minutes(1));
    }

    assert_eq!(world.phase("a"), Some(Phase::Running));
    let id = world.vsis("a").remove(0).id;
    assert_matches!(world.wait_reason("a"), Reason::Unchecked(Doubt::NotFound { vsi, .. }) if vsi == id);
}

#[tokio::test]
async fn an_attempt_that_was_stamped_by_a_clock_that_is_ahead_delays_no_other() {
    let mut world = World::joined().await;
    world.cloud.inject(Fault::status(Route::DeleteInstance, 403).times(1)).unwrap();
    world.delete("a");
    world.pass("a").await;
    let record = world.machine("a").metadata.annotations["ibmcloud-provider/record"].clone();
    world.set("a", "record", &record.replace(r#""sentAt":"2030"#, r#""sentAt":"2031"#));
    world.advance(seconds(5)).await;

    assert!(!world.exists("a"));
}

#[tokio::test]
async fn pods_that_are_leaving_are_looked_at_quickly_and_are_no_cause_for_an_event() {
    let mut world = World::joined().await;
    world.host.script.lock().drain = Some(Drain::Evicting("2 pods".into()));
    world.delete("a");

    assert_eq!(next(&world).await, (seconds(2), Urgent));
    assert_eq!(world.event_reasons("a")[2..], ["DrainProceeds"]);
}

#[tokio::test]
async fn a_verdict_that_needs_no_cloud_stays_while_the_cloud_is_away() {
    for (at, verdict) in [(2, Verdict::AwaitingCertificateApproval), (15, Verdict::Replacing)] {
        let mut world = World::with_first_guest(Guest::Stuck).await;
        world.cloud.inject(Fault::status(Route::DeleteInstance, 403)).unwrap();
        world.advance(minutes(at)).await;
        world.cloud.inject(Fault::status(Route::GetInstance, 403)).unwrap();
        world.ask_for_certificate("a", "a");
        world.advance(minutes(15)).await;

        world.assert_kept("a", verdict);
        if verdict == Verdict::Replacing {
            assert_matches!(
                world.verdict_reason("a"),
                Reason::ReplacingUnread { error, .. } if error.kind == ErrorKind::Denied
            );
        } else {
            assert_matches!(world.verdict_reason("a"), Reason::Booted { sign, .. } if sign.source == SignSource::Csr);
        }
    }
}

#[tokio::test]
async fn a_vsi_that_runs_without_an_address_is_not_provisioned_and_is_still_read_quickly() {
    let mut world = World::with_first_guest(Guest::StaysPending).await;
    let (vsi, vpc) = (world.vsis("a").remove(0), world.cloud.resource(Kind::Vpc, "vpc").unwrap());
    let reply = json!({
        "id": vsi.id, "crn": vsi.id, "name": "a", "status": "running", "created_at": vsi.created_at,
        "vpc": {"id": vpc.id}, "zone": {"name": "us-south-1"}, "profile": {"name": "bx2-4x16"},
        "primary_network_interface": {"primary_ip": {"address": "0.0.0.0"}},
    });
    world.cloud.inject(Fault::raw(Route::GetInstance, 200, &reply.to_string())).unwrap();
    world.advance(seconds(30)).await;
    world.cloud.reset_calls();
    world.advance(seconds(10)).await;

    let status = world.machine("a").status;
    assert_eq!(
        (status.phase, status.provider_status.instance_state),
        (Some(Phase::Provisioning), Some("running".into()))
    );
    assert_eq!(world.cloud.count(Route::GetInstance), 5);
}
