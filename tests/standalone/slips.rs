//! A slip in the files or on the command line deletes nothing.

use std::fs;

use ibmcloud_provider::machine::{Machine, Verdict};
use mock_ibmcloud::{Fault, Guest, GuestRule, Route};
use rusqlite::Connection;
use serde_json::json;

use crate::support::{OVERDUE, Running, Site, machine, set};

const ANNOUNCED: &str = "delete Machines that have joined";
const CANCELLED: &str = "the deletion that was announced is cancelled";

#[test]
fn too_few_replicas_are_announced_and_undoing_the_edit_leaves_no_trace() {
    let site = Site::new([set("workers", 12)]);
    let mut running = site.start("");
    running.until(|| site.count(Verdict::Joined) == 12);

    site.declare([set("workers", 1)]);
    running.until_says(1, "and 6 more. The edit waits 1m");
    // Without the line a set keeps its size, which must not have become 1.
    let mut workers = set("workers", 0);
    workers["spec"].as_object_mut().unwrap().remove("replicas");
    site.declare([workers]);

    running.until_says(1, CANCELLED);
    running.stop();
    site.settle("");
    assert_eq!(site.created_and_deleted(), (12, 0));
}

#[test]
fn a_file_that_is_missing_for_a_while_prunes_nothing_and_broken_files_end_the_wait() {
    let site = Site::new([machine("bastion")]);
    site.write("workers.yaml", [set("workers", 2)]);
    let mut running = site.start("--prune --delete-delay 1h");
    running.until(|| site.count(Verdict::Joined) == 3);

    for (times, text) in [(1, "kind: [".into()), (2, set("workers", 2).to_string())] {
        fs::remove_file(site.path("files/workers.yaml")).unwrap();
        running.until_says(times, ANNOUNCED);
        site.write_text("workers.yaml", &text);
        running.until_says(times, CANCELLED);
    }

    assert_eq!(site.created_and_deleted(), (3, 0));
}

#[test]
fn an_edit_that_stands_is_made_after_the_delay_and_the_wait_for_the_fleet_includes_it() {
    let site = Site::new([set("workers", 2)]);
    site.settle(&site.tcp_check());
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    site.declare([set("workers", 2), machine("slow")]);
    let mut running = site.start("--until-settled --delete-delay 3s");
    running.until(|| site.count(Verdict::Booting) == 1);

    site.declare([set("workers", 1), machine("slow")]);
    running.until_says(1, ANNOUNCED);
    site.cloud.ignite("slow").unwrap();

    running.finish().exits(0);
    assert_eq!(site.created_and_deleted(), (3, 1));
}

#[test]
fn a_run_that_forgets_its_boot_check_and_flags_neither_joins_nor_replaces_nor_prunes() {
    let site = Site::new([set("old", 1)]);
    site.settle(&format!("{} --replacement disabled", site.tcp_check()));
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).aged(OVERDUE));
    site.declare([set("new", 1)]);

    let mut running = site.start("--prune");
    running.until(|| site.count(Verdict::ReplacementDisabled) == 1);
    let (check, port) = (site.tcp_check(), site.cloud.ssh_port());
    running.stop().explains(&format!("this run uses {check} --probe-ports {port} --replacement disabled"));
    site.run("plan -f files").exits(0).prints("ReplacementDisabled");
    assert_eq!(site.created_and_deleted(), (2, 0));

    site.settle("--boot-check none");
    site.settle("").explains("boots are not watched");
}

#[test]
fn a_boot_check_that_may_hold_a_secret_is_not_stored_and_must_be_named_again() {
    let site = Site::new([machine("worker")]);
    site.settle(&format!("--boot-check http://user:hunter2@{{ip}}:{}/?token=hunter2", site.port));

    site.try_settle("").exits(1).explains("Give --boot-check again");
    site.run("plan -f files").exits(1).prints("Give --boot-check again");

    assert!(!String::from_utf8_lossy(&fs::read(site.path(".vsictl/state.db")).unwrap()).contains("hunter2"));
}

#[test]
fn a_state_that_was_watched_and_names_no_check_is_not_run_without_one() {
    let site = Site::new([machine("worker")]);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    site.start(&site.tcp_check()).until_says(1, "Provisioned, Booting");
    let database = Connection::open(site.path(".vsictl/state.db")).unwrap();
    assert_eq!(database.execute("DELETE FROM facts WHERE name = 'boot-watch'", []), Ok(1));

    site.try_settle("").exits(1).explains("machine/worker has run and has not passed its boot check");

    assert_eq!(site.count(Verdict::Joined), 0);
}

#[test]
fn a_flag_that_keeps_vsis_outlasts_a_run_that_forgets_it_until_it_gets_another_value() {
    let site = Site::new([machine("first")]);
    site.settle(&site.tcp_check());
    site.settle("--replacement disabled");
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).aged(OVERDUE));
    site.declare([machine("first"), machine("stuck")]);

    let mut running = site.start(&site.tcp_check());
    running.until(|| site.count(Verdict::ReplacementDisabled) == 1);
    running.stop().explains("remembers a flag that keeps VSIs");
    assert_eq!(site.created_and_deleted(), (2, 0));

    // It is now held only because the other has just joined.
    site.start("--replacement auto").until(|| site.count(Verdict::ReplacementHeld) == 1);
}

#[test]
fn a_hook_that_is_missing_for_a_while_still_holds_its_machine() {
    let mut hooked = machine("worker");
    hooked["spec"]["lifecycleHooks"] = json!({"preTerminate": [{"name": "backup", "owner": "sre"}]});
    let site = Site::new([hooked.clone()]);
    let mut running = site.start("");
    running.until(|| site.count(Verdict::Joined) == 1);
    site.run("delete machine worker").exits(0);

    site.declare([machine("worker")]);
    running.until_says(1, "take away the hook or the setting that keeps the VSI of: worker");
    site.declare([hooked]);

    running.until_says(1, CANCELLED);
    assert_eq!(site.created_and_deleted(), (1, 0));
}

#[test]
fn a_scale_down_that_comes_to_pick_joined_machines_is_announced_after_all() {
    let oldest_first = |replicas| {
        let mut workers = set("workers", replicas);
        workers["spec"]["deletePolicy"] = "Oldest".into();
        workers
    };
    let site = Site::new([oldest_first(1)]);
    // The guest must be able to join on an old read of its VSI, while listings fail and hold the scale-down back.
    let line = format!("reconcile -f files --poll-interval 1h {}", site.tcp_check());
    let mut running = Running::spawn(&mut site.command(&line));
    running.until(|| site.count(Verdict::Joined) == 1);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    site.declare([oldest_first(2)]);
    running.until_says(1, "scale: it has 1 of 2");
    let has_address = |machine: &&Machine| machine.status.internal_ip().is_some();
    running.until(|| site.machines().iter().filter(has_address).count() == 2);

    site.cloud.inject(Fault::status(Route::ListInstances, 503)).unwrap();
    site.declare([oldest_first(1)]);
    running.until_says(2, "the edited manifests are in force");
    let newest = site.cloud.instances().into_iter().find(|vsi| !vsi.ignited).unwrap();
    site.cloud.ignite(&newest.name).unwrap();
    running.until(|| site.count(Verdict::Joined) == 2);
    site.cloud.clear_faults();

    running.until_says(1, ANNOUNCED);
    assert_eq!(site.created_and_deleted(), (2, 0));
}

#[test]
fn a_slip_in_what_steers_a_deletion_is_an_error() {
    let (mut policy, mut key, mut hooks) = (set("workers", 1), set("workers", 1), machine("worker"));
    policy["spec"]["deletePolicy"] = "oldest".into();
    key["spec"]["deletPolicy"] = "Oldest".into();
    hooks["spec"]["lifecycleHooks"] = json!({"preTerminat": []});
    for (slip, advice) in
        [(policy, "one of Random, Newest, Oldest"), (key, "mean deletePolicy"), (hooks, "mean preTerminate")]
    {
        Site::new([slip]).try_settle("").exits(1).explains(advice);
    }
}
