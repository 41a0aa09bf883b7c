//! VSIs that the state does not know.

use chrono::Utc;
use ibmcloud_provider::machine::Verdict;
use mock_ibmcloud::{ExistingInstance, Fault, Guest, Network, Route};
use serde_json::json;

use crate::support::{OVERDUE, Site, machine, set, with};

#[test]
fn a_lost_state_stops_the_loop_and_adopt_takes_the_fleet_over() {
    let site = Site::new([set("workers", 2), machine("bastion")]);
    site.settle("");
    site.lose_state();

    site.start("").finish().exits(1).explains("bastion").explains("--adopt");
    assert_eq!(site.machines(), []);

    site.declare([set("workers", 3), machine("bastion")]);
    site.settle("--adopt");
    assert_eq!(site.machine_names(), site.vsis());
    assert_eq!(site.created_and_deleted(), (4, 0));
}

#[test]
fn adopting_more_vsis_than_replicas_is_refused_as_it_would_delete_some() {
    let site = Site::new([set("workers", 3)]);
    site.settle("");
    site.lose_state();
    site.declare([set("workers", 1)]);

    site.try_settle("--adopt").exits(1).explains("Raise its replicas by 2");

    assert_eq!(site.created_and_deleted(), (3, 0));
}

#[test]
fn an_adopted_vsi_is_never_replaced() {
    let site = Site::new([machine("bastion")]);
    let stuck = ExistingInstance::new("bastion").guest(Guest::Stuck).created_at(Utc::now() - OVERDUE);
    site.cloud.add_instance(stuck).unwrap();

    site.start(&format!("--adopt {}", site.tcp_check())).until(|| site.count(Verdict::ReplacementDisabled) == 1);

    assert_eq!(site.created_and_deleted(), (1, 0));
}

#[test]
fn vsis_that_only_begin_like_a_sets_are_not_its_own() {
    let site = Site::new([set("pool", 1)]);
    for name in ["pool-a-x7k2p", "pool-admin", "pool"] {
        site.cloud.add_instance(ExistingInstance::new(name)).unwrap();
    }

    site.settle("--adopt");

    assert_eq!(site.created_and_deleted(), (4, 0));
}

#[test]
fn nothing_is_added_while_the_vsis_cannot_be_listed() {
    let site = Site::new([set("workers", 1)]);
    site.cloud.inject(Fault::status(Route::ListInstances, 503)).unwrap();
    let mut running = site.start("--until-settled");

    running.until_says(1, "so nothing is added");
    assert_eq!(site.machines(), []);

    site.cloud.clear_faults();
    running.finish().exits(0);
}

#[test]
fn a_second_operators_vsi_keeps_a_running_loop_from_scaling_up() {
    let site = Site::new([set("workers", 1)]);
    let mut running = site.start("");
    running.until(|| site.count(Verdict::Joined) == 1);
    site.cloud.add_instance(ExistingInstance::new("workers-zzzzz")).unwrap();

    site.declare([set("workers", 2)]);

    running.until_says(1, "does not know: workers-zzzzz");
    assert_eq!(site.machines().len(), 1);
}

#[test]
fn a_clusters_export_needs_adopt_once_and_its_machines_count_as_the_sets() {
    let (mut workers, mut member) = (set("workers", 1), machine("odd-name"));
    workers["metadata"]["uid"] = "from-a-cluster".into();
    member["metadata"]["uid"] = "from-a-cluster-too".into();
    member["metadata"]["ownerReferences"] = json!([{ "kind": "MachineSet", "name": "workers" }]);
    let site = Site::new([workers, member]);
    site.cloud.add_instance(ExistingInstance::new("odd-name")).unwrap();

    site.try_settle("").exits(1).explains("machineset/workers has a uid");
    site.settle("--adopt");
    site.settle("");

    assert_eq!(site.machine("odd-name").set_name(), Some("workers"));
    assert_eq!(site.created_and_deleted(), (1, 0));
}

#[test]
fn the_same_files_in_another_namespace_do_not_double_the_fleet() {
    let site = Site::new([set("workers", 1)]);
    site.settle("");

    site.try_settle("-n other").exits(1).explains("Restore its namespace");

    assert_eq!(site.machines().len(), 1);
}

#[test]
fn a_start_that_is_refused_changes_nothing() {
    let site = Site::new([set("workers", 2)]);
    site.settle("");
    site.cloud.add_instance(ExistingInstance::new("theirs-x7k2p")).unwrap();
    site.declare([set("workers", 1), set("theirs", 1)]);

    site.try_settle("").exits(1).explains("theirs-x7k2p");

    let mut without_replicas = set("workers", 0);
    without_replicas["spec"].as_object_mut().unwrap().remove("replicas");
    site.declare([without_replicas]);
    site.settle("");
    assert_eq!(site.created_and_deleted(), (3, 0));
}

#[test]
fn a_state_from_an_old_backup_stops_the_loop_though_nothing_is_to_be_added() {
    let site = Site::new([set("workers", 1)]);
    site.settle("");
    site.cloud.add_instance(ExistingInstance::new("workers-x7k2p")).unwrap();

    site.try_settle("").exits(1).explains("does not know: workers-x7k2p");

    site.declare([set("workers", 2)]);
    site.settle("--adopt");
    assert_eq!(site.machine_names(), site.vsis());
}

#[test]
fn adopt_covers_only_the_manifests_that_the_loop_started_with() {
    let site = Site::new([set("workers", 1)]);
    let mut running = site.start("--adopt");
    running.until(|| site.count(Verdict::Joined) == 1);
    site.cloud.add_instance(ExistingInstance::new("bastion")).unwrap();

    site.declare([set("workers", 1), machine("bastion")]);

    running.until_says(1, "does not know: bastion");
    assert_eq!(site.machines().len(), 1);
}

#[test]
fn a_machine_that_is_pointed_at_another_vpc_does_not_adopt_a_namesake_there_unasked() {
    let site = Site::new([with(machine("db"), "vpc", "other")]);
    site.cloud.add_instance(ExistingInstance::new("db")).unwrap();
    site.cloud.stock(Network::new("group", "other")).unwrap();
    site.start("").until(|| site.machines().iter().any(|machine| machine.waiting_for().is_some()));
    site.declare([machine("db")]);

    site.try_settle("").exits(1).explains("does not know: db");

    site.settle("--adopt");
    assert_eq!(site.created_and_deleted(), (1, 0));
}
