//! What a fleet costs in cloud calls and in writes. docs/performance.md has the times.

mod fleet;

use ibmcloud_provider::Time;
use ibmcloud_provider::machine::{Phase, Verdict};
use mock_ibmcloud::Route::{CreateInstance, DeleteInstance, GetInstance, ListInstances, Token};
use mock_ibmcloud::{Call, Change, Fault, Guest, GuestRule};

use self::fleet::Fleet;
use crate::world::{minutes, seconds};

/// Fleets, each with the number of pages that its listing has.
const FLEETS: [(usize, usize); 2] = [(100, 1), (210, 3)];

#[tokio::test]
async fn bringing_a_fleet_up_takes_one_call_a_machine_and_a_few_listings() {
    for (size, pages) in FLEETS {
        let fleet = Fleet::new();
        fleet.add_workers(size);

        fleet.run_until_all(Phase::Provisioned).await;

        let (total, [tokens, creates, listings, reads]) =
            fleet.take_calls_of([Token, CreateInstance, ListInstances, GetInstance]);
        // Three calls seek the names in the empty VPC. Then come three polls, of which the first begins with a read by id.
        assert_eq!([tokens, creates, listings, reads], [1, size, 3 + 3 * pages, 1]);
        assert_eq!(total - tokens - creates - listings - reads, 6, "one look-up for each name in the spec");
        assert_eq!(fleet.take_writes(), 8 * size, "spec and status: the intent, pending, starting, running");
    }
}

#[tokio::test]
async fn a_fleet_that_runs_costs_two_listings_a_minute() {
    for (size, pages) in FLEETS {
        let fleet = Fleet::provisioned(size).await;
        fleet.take_writes();

        fleet.advance(minutes(2)).await;

        assert_eq!((fleet.take_calls_of([ListInstances]), fleet.take_writes()), ((4 * pages, [4 * pages]), 0));
    }
}

#[tokio::test]
async fn a_settled_fleet_costs_a_listing_every_two_minutes_and_no_write() {
    for (size, pages) in FLEETS {
        let fleet = Fleet::settled(size).await;

        fleet.advance(minutes(4)).await;

        assert_eq!((fleet.take_calls_of([ListInstances]), fleet.take_writes()), ((2 * pages, [2 * pages]), 0));
    }
}

#[tokio::test]
async fn a_restart_costs_one_listing_and_no_write() {
    for (size, pages) in FLEETS {
        let fleet = Fleet::settled(size).await.restart().await;

        fleet.advance(minutes(1)).await;

        // Besides the listing: a token, the first caller's read by id, and the call that sizes the VPC.
        assert_eq!((fleet.take_calls(), fleet.take_writes()), (3 + pages, 0));
    }
}

#[tokio::test]
async fn deleting_a_fleet_takes_a_delete_and_a_404_for_each_machine() {
    for (size, _) in FLEETS {
        let fleet = Fleet::settled(size).await;
        fleet.machines().await.iter().for_each(|machine| fleet.delete(machine.name()));

        fleet.run_until(<[_]>::is_empty).await;

        assert_eq!(fleet.take_calls_of([DeleteInstance, GetInstance]), (2 * size + 1, [size, size]));
        assert_eq!(fleet.take_writes(), 5 * size, "the phase, the intent in spec and status, `deleting`, the release");
        assert!(fleet.world.cloud.instances().is_empty());
    }
}

#[tokio::test]
async fn a_vsi_deleted_from_outside_a_settled_fleet_is_noticed_within_five_minutes() {
    // However long after a listing it happens.
    for delay in [0, 60, 119] {
        let fleet = Fleet::settled(20).await;
        fleet.advance(seconds(delay)).await;
        fleet.world.cloud.change("worker-7", Change::Vanish).unwrap();

        fleet.advance(minutes(5)).await;

        assert_eq!(fleet.world.phase("worker-7"), Some(Phase::Failed));
    }
}

#[tokio::test]
async fn a_fleet_that_is_stuck_at_once_spends_three_replacements_and_then_only_listings() {
    let fleet = Fleet::new();
    fleet.world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).first_of_each_name().aged(minutes(15)));
    fleet.add_workers(100);

    fleet.advance(seconds(30)).await;

    assert_eq!(fleet.take_calls_of([CreateInstance, DeleteInstance]).1, [103, 3]);
    let machines = fleet.machines().await;
    assert_eq!(machines.iter().filter(|machine| machine.verdict() == Some(Verdict::ReplacementHeld)).count(), 97);
    fleet.take_writes();
    fleet.advance(minutes(2)).await;
    let (total, [listings]) = fleet.take_calls_of([ListInstances]);
    assert_eq!((total, listings, fleet.take_writes()), (4, 4, 0));
}

#[tokio::test]
async fn a_vsi_that_is_overdue_when_first_seen_is_not_reported_as_changing() {
    let fleet = Fleet::new();
    fleet.world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).first_of_each_name().aged(minutes(15)));
    fleet.add("a");

    fleet.advance(seconds(10)).await;

    assert_eq!(fleet.world.event_reasons("a"), ["Create", "Replacing", "Create"]);
}

#[tokio::test]
async fn a_delete_costs_a_write_of_the_state_annotation_only_once_it_has_stalled() {
    let fleet = Fleet::settled(1).await;
    let shown = || fleet.world.machine("worker-0").metadata.annotations["machine.openshift.io/instance-state"].clone();
    fleet.world.cloud.inject(Fault::stay_deleting()).unwrap();
    fleet.delete("worker-0");

    fleet.advance(minutes(1)).await;
    assert_eq!(shown(), "running");
    fleet.advance(minutes(2)).await;
    assert_eq!(shown(), "deleting");
}

#[tokio::test]
async fn a_scale_up_under_a_rate_limit_starves_neither_a_deletion_nor_an_overdue_machine() {
    const SIZE: usize = 300;
    let fleet = Fleet::new();
    let (world, cloud) = (&fleet.world, &fleet.world.cloud);
    cloud.add_guest_rule(GuestRule::new(Guest::Stuck).named("stuck").first_of_each_name());
    fleet.add("stuck");
    fleet.add("leaving");
    let deadline = world.now() + minutes(15);
    fleet.advance(seconds(10)).await;
    fleet.link("leaving");
    fleet.run_until(|_| world.now() + seconds(10) >= deadline).await;
    cloud.configure(|settings| settings.rate_limit = Some(10));
    fleet.take_calls();

    fleet.add_workers(SIZE);
    fleet.run_until(|_| cloud.count(CreateInstance) >= 50).await;
    let asked = world.now();
    fleet.delete("leaving");
    fleet.run_until(|_| !world.exists("leaving")).await;
    let released = world.now();
    fleet.run_until(|machines| machines.iter().all(|machine| machine.status.internal_ip().is_some())).await;

    // Any call may be the one that is refused, so a wait ends with the first attempt.
    let calls = cloud.calls();
    let is_for = |call: &&Call, name: &str| call.name.as_ref().is_some_and(|named| named.starts_with(name));
    let sent =
        |route, name| calls.iter().filter(move |call| call.route == route && is_for(call, name)).map(|call| call.at);
    let overtaken = |from: Time, to: Time| sent(CreateInstance, "worker").filter(|at| (from..to).contains(at)).count();
    let gone = |name| world.vsis(name)[0].gone_at.unwrap();
    assert!(overtaken(deadline, Time::MAX_UTC) > 150, "the scale-up was still under way");
    assert!(overtaken(asked, sent(DeleteInstance, "leaving").next().unwrap()) <= 10);
    assert!(overtaken(gone("leaving"), released) <= 30);
    assert!(overtaken(deadline, sent(DeleteInstance, "stuck").next().unwrap()) <= 10);
    assert!(overtaken(gone("stuck"), sent(CreateInstance, "stuck").next().unwrap()) <= 60);
    let counts = cloud.counts();
    assert!(counts.by_status[&429] * 20 < counts.total && counts.total <= SIZE * 3 / 2, "{counts:?}");
}
