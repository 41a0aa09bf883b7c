//! Creating and scaling.

use std::fs::{self, File};

use ibmcloud_provider::machine::{Phase, Verdict};
use mock_ibmcloud::{Change, Fault, Guest, GuestRule, Route};
use serde_json::json;

use crate::support::objects::SECRET_MARKER;
use crate::support::{Running, Site, machine, set, with};

#[test]
fn a_set_and_a_machine_get_one_vsi_each_and_a_second_run_changes_nothing() {
    let site = Site::new([set("workers", 3), machine("bastion")]);

    site.settle("").prints("machine/bastion Running").explains("nothing is drained");

    assert_eq!(site.vsis().len(), 4);
    assert_eq!(site.vsis(), site.machine_names());
    let machines = site.machines();
    assert!(machines.iter().all(|machine| machine.status.phase == Some(Phase::Running)));
    assert_eq!(machines.iter().filter(|machine| machine.set_name() == Some("workers")).count(), 3);

    site.settle("");
    assert_eq!(site.machines(), machines, "not even a resourceVersion moves");
    assert_eq!(site.created_and_deleted(), (4, 0));
}

#[test]
fn a_running_loop_follows_replicas_up_and_down() {
    let site = Site::new([set("workers", 1)]);
    let mut running = site.start("--delete-delay 0");
    running.until(|| site.count(Verdict::Joined) == 1);

    site.declare([set("workers", 3)]);
    running.until(|| site.count(Verdict::Joined) == 3);
    let oldest = site.cloud.instances()[0].name.clone();

    site.declare([set("workers", 1)]);
    running.until(|| site.machine_names() == [oldest.clone()]);
    assert_eq!(site.vsis(), [oldest]);
    running.stop().exits(0);
    assert_eq!(site.created_and_deleted(), (3, 2));
}

#[test]
fn scaling_down_takes_the_machine_that_has_not_joined_though_it_is_the_oldest() {
    let site = Site::new([set("workers", 1)]);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).times(1));
    let mut running = site.start(&site.tcp_check());
    running.until(|| site.count(Verdict::Booting) == 1);
    let stuck = site.machine_names().remove(0);
    site.declare([set("workers", 2)]);
    running.until(|| site.count(Verdict::Joined) == 1);
    running.stop();

    site.declare([set("workers", 1)]);
    site.settle(&site.tcp_check()).prints(&format!("machine/{stuck} delete"));

    assert_eq!(site.vsis().len(), 1);
    assert_ne!(site.vsis(), [stuck]);
}

#[test]
fn a_crash_as_the_cloud_accepts_a_create_doubles_nothing() {
    let site = Site::new([set("workers", 3)]);
    site.cloud.inject(Fault::hold(Route::CreateInstance)).unwrap();
    let mut running = site.start("");
    running.until(|| site.vsis().len() == 3);
    running.crash();
    site.cloud.clear_faults();

    site.declare([set("workers", 4)]);
    site.settle("");

    assert_eq!(site.created_and_deleted(), (4, 0), "and our own unrecorded VSIs were not taken for a stranger's");
}

#[test]
fn a_restart_does_not_call_a_fleet_settled_whose_vsi_has_vanished() {
    let site = Site::new([machine("bastion")]);
    site.settle("");
    site.cloud.change("bastion", Change::Vanish).unwrap();

    site.try_settle("--timeout 3s").exits(1).explains("machine/bastion");
}

#[test]
fn manifests_come_from_standard_input_and_the_key_from_the_environment() {
    let site = Site::new([machine("bastion")]);
    let mut command = site.command("reconcile -f - -f files/endpoints.yaml -f files/user-data.yaml --until-settled");
    command.stdin(File::open(site.path("files/fleet.yaml")).unwrap()).env("IBMCLOUD_API_KEY", site.cloud.api_key());

    Running::spawn(&mut command).finish().exits(0).explains("IBMCLOUD_API_KEY");

    assert_eq!(site.vsis(), ["bastion"]);
}

#[test]
fn a_bad_key_ends_the_wait_at_once_and_names_the_endpoint() {
    let site = Site::new([set("workers", 2)]);
    site.use_key("not-the-key");

    site.try_settle("").exits(1).explains(site.cloud.endpoints().iam.trim_start_matches("http://"));

    assert_eq!(site.machines(), []);
}

#[test]
fn a_cloud_that_does_not_answer_is_named_and_waited_for() {
    let site = Site::new([set("workers", 1)]);
    site.cloud.inject(Fault::lose_reply(Route::AnyVpc)).unwrap();
    let mut running = site.start("--until-settled");
    running.until_says(1, site.cloud.endpoints().vpc.trim_start_matches("http://").trim_end_matches("/v1"));

    site.cloud.clear_faults();

    running.finish().exits(0);
}

#[test]
fn the_timeout_names_what_each_machine_waits_for() {
    let site = Site::new([with(machine("bastion"), "image", "no-such-image")]);
    let mut running = site.start("");
    running.until_says(1, "no-such-image");
    running.stop();

    site.try_settle("--timeout 1s").exits(1).explains("has not settled in 1s").explains("no-such-image");
}

#[test]
fn no_secret_reaches_the_state_or_the_most_verbose_output() {
    let mut bastion = machine("bastion");
    bastion["metadata"]["annotations"] = json!({ "kubectl.kubernetes.io/last-applied-configuration": SECRET_MARKER });
    let site = Site::new([bastion]);
    site.stick_once("*");

    let run = site.settle(&format!("-vvv {}", site.tcp_check()));

    let files = fs::read_dir(site.path(".vsictl")).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
    let stored = String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned();
    assert!(stored.contains("bastion"));
    for text in [stored, run.stdout, run.stderr] {
        assert!(!text.contains(SECRET_MARKER) && !text.contains(site.cloud.api_key()));
    }
}
