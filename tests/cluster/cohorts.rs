//! Many machines that are stuck for one reason.

use std::time::Duration;

use futures::future::join_all;
use ibmcloud_provider::Time;
use ibmcloud_provider::machine::{Phase, Verdict};
use mock_ibmcloud::{Guest, GuestRule, Resource, Route};
use serde_json::json;

use crate::support::*;

fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}-{number:02}")).collect()
}

/// Leaves these Machines overdue, with no controller running. The VSIs age, as a jump would put their deadlines
/// after the Nodes that the API server dates.
async fn overdue(world: &World, names: &[String]) {
    for name in names {
        world.add_machine(name).await;
    }
    let provisioning = async {
        for name in names {
            world.machine_in(name, Phase::Provisioned).await;
        }
    };
    world.run(&[], provisioning).await;
    for name in names {
        world.cloud.age(name, PAST_THE_DEADLINE).unwrap();
    }
}

/// Waits for three of `names` to have successors, and returns those and the others.
async fn trials_and_held(world: &World, names: &[String]) -> (Vec<String>, Vec<String>) {
    let split = || -> (Vec<_>, Vec<_>) { names.iter().cloned().partition(|name| world.deleted().contains(name)) };
    until("three trials have begun", async || split().0.len() >= 3).await;
    join_all(split().0.iter().map(|name| world.successor(name))).await;
    split()
}

/// Waits for all of `names` to be held, with `data` in their messages. A hold for trials has no end.
async fn all_held(world: &World, names: &[String], until: Option<Time>, data: &[&str]) {
    for name in names {
        let machine = world.verdict(name, Verdict::ReplacementHeld, data).await;
        assert_eq!(deadline_and_hold(&machine).1, until, "{name}");
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn an_ignition_outage_costs_three_trials_and_the_rest_go_5_minutes_after_the_first_node_across_restarts() {
    let (world, fleet) = (World::new().await, names("worker", 20));
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    overdue(&world, &fleet).await;

    let outage = async {
        let (trials, held) = trials_and_held(&world, &fleet).await;
        all_held(&world, &held, None, &["https://api-int.test.invalid:22623", &trials[0], &trials[1], &trials[2]])
            .await;
        (trials, held)
    };
    let (trials, held) = world.run(&[], outage).await;
    let on_trial: Vec<_> = trials.iter().map(String::as_str).collect();
    world.run(&[], world.assert_kept(&held[0], Verdict::ReplacementHeld, &on_trial)).await;
    assert_eq!((trials.len(), &world.deleted()), (3, &trials));

    // The server returns while no controller runs, so the first join is noticed a minute late.
    world.cloud.clear_guest_rules();
    world.cloud.ignite(&trials[0]).unwrap();
    let node = world.register(&trials[0]).await;
    world.link(&trials[0], &node).await;
    let joined_at: Time = serde_json::from_value(node["metadata"]["creationTimestamp"].clone()).unwrap();
    let release = joined_at + Duration::from_mins(5);
    world.clock.jump(Duration::from_mins(1));
    let (by_themselves, never) = held.split_at(8);
    let recovery = async {
        world.verdict(&trials[0], Verdict::Joined, &[]).await;
        world.clock.jump(Duration::from_secs(30));
        all_held(&world, &held, Some(release), &[&stamp(release)]).await;
        for name in by_themselves {
            world.cloud.ignite(name).unwrap();
        }
        join_all(by_themselves.iter().map(|name| world.join(name))).await;
    };
    world.run(&[], recovery).await;

    world.cloud.reset_calls();
    world.clock.jump_to(release - Duration::from_secs(20));
    let release_of_the_rest = async {
        world.judged(&never[0]).await;
        world.clock.jump_to(release);
        for name in never {
            world.successor(name).await;
        }
        world.join(&never[0]).await;
    };
    world.run(&[], release_of_the_rest).await;
    assert_eq!(world.deleted(), never);
    assert!(world.cloud.calls().iter().all(|call| call.route != Route::DeleteInstance || call.at >= release));
    assert_eq!((world.cloud.instances().len(), world.cloud.history().len()), (20, 20 + 3 + 9));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_zone_that_is_cut_off_holds_no_other_and_is_not_released_by_their_joins() {
    let (world, cut_off) = (World::new().await, names("cut-off", 5));
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).in_zone("us-south-1"));
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).first_of_each_name());
    let elsewhere = ["us-south-2", "us-south-3"];
    let building = async {
        for zone in elsewhere {
            let spec = json!({"zone": zone, "primaryNetworkInterface": {"subnet": zone}});
            world.provision(zone, json!({"spec": {"providerSpec": {"value": spec}}})).await;
        }
    };
    world.cloud.stock(elsewhere.map(|zone| Resource::subnet(zone, "test-vpc", zone))).unwrap();
    world.run(BRISK, building).await;
    overdue(&world, &cut_off).await;

    let story = async {
        let (trials, held) = trials_and_held(&world, &cut_off).await;
        for name in elsewhere {
            world.cloud.age(name, PAST_THE_DEADLINE).unwrap();
        }
        world.clock.jump(Duration::from_secs(30));
        join_all(elsewhere.map(|name| world.join(name))).await;

        world.clock.jump(Duration::from_mins(6));
        for name in &held {
            let data = ["us-south-1", &trials[0], &trials[1], &trials[2]];
            let machine = world.assert_kept(name, Verdict::ReplacementHeld, &data).await;
            assert_eq!(deadline_and_hold(&machine).1, None);
        }
    };
    world.run(BRISK, story).await;
    assert_eq!(world.deleted().len(), 3 + elsewhere.len());
}
