//! Files that change, break and go missing.

use std::fs;

use ibmcloud_provider::machine::{Phase, Verdict};
use mock_ibmcloud::Route;

use crate::support::{Site, machine, objects, set, with};

#[test]
fn a_new_template_affects_new_machines_only_and_marks_the_others() {
    let site = Site::new([set("workers", 1)]);
    site.settle("");
    let old = site.machine_names().remove(0);

    site.declare([with(set("workers", 2), "image", "rhcos-next")]);
    site.settle("");

    assert_eq!(site.created_and_deleted(), (2, 0));
    let table = site.run("status").exits(0).stdout;
    let outdated: Vec<_> = table.lines().filter(|row| row.contains("outdated")).collect();
    assert!(matches!(outdated[..], [row] if row.starts_with(&old)), "{table}");
}

#[test]
fn mending_a_template_reaches_the_machines_that_it_kept_from_being_built() {
    let site = Site::new([with(set("workers", 2), "image", "rhcso")]);
    let mut running = site.start("--until-settled");
    running.until_says(2, "rhcso");

    site.declare([set("workers", 2)]);

    running.finish().exits(0);
    assert_eq!(site.created_and_deleted(), (2, 0));
}

#[test]
fn a_machine_with_an_unknown_profile_gets_its_vsi_once_its_manifest_is_fixed() {
    let site = Site::new([with(machine("bastion"), "profile", "no-such-profile")]);
    site.start("").until_says(1, "no-such-profile");
    assert_eq!(site.machine("bastion").status.phase, Some(Phase::Provisioning));

    site.declare([with(machine("bastion"), "profile", "bx2-2x8")]);

    site.settle("");
    assert_eq!(site.cloud.instance("bastion").unwrap().profile, "bx2-2x8");
}

#[test]
fn a_secret_that_arrives_later_is_picked_up() {
    let site = Site::new([machine("bastion")]);
    fs::remove_file(site.path("files/user-data.yaml")).unwrap();
    let mut running = site.start("--until-settled");
    running.until_says(1, "Secret openshift-machine-api/user-data");

    site.write("user-data.yaml", [objects::user_data()]);

    running.finish().exits(0);
}

#[test]
fn a_broken_file_at_the_start_is_named_with_its_line() {
    let site = Site::new([]);
    site.write_text("fleet.yaml", "kind: MachineSet\nmetadata:\n  name: [workers\n");

    site.try_settle("").exits(1).explains("files/fleet.yaml:");
    site.run("reconcile -f files/absent.yaml").exits(1).explains("files/absent.yaml");

    assert_eq!(site.cloud.calls().len(), 0);
}

#[test]
fn files_that_break_empty_or_vanish_under_a_pruning_loop_delete_nothing() {
    let site = Site::new([set("workers", 2)]);
    let mut running = site.start("--prune");
    running.until(|| site.count(Verdict::Joined) == 2);

    site.write_text("fleet.yaml", "kind: [MachineSet");
    running.until_says(1, "The last good manifests stay in force");
    site.write_text("fleet.yaml", "");
    running.until_says(1, "the file is empty");
    fs::remove_file(site.path("files/fleet.yaml")).unwrap();
    running.until_says(1, "--prune refuses");

    site.declare([set("workers", 3)]);
    running.until(|| site.count(Verdict::Joined) == 3);
    assert_eq!(site.created_and_deleted(), (3, 0));
}

#[test]
fn a_lost_infrastructure_file_never_leads_to_ibms_own_endpoints() {
    let site = Site::new([set("workers", 1)]);
    let mut running = site.start("--accept-endpoints");
    running.until(|| site.count(Verdict::Joined) == 1);

    fs::remove_file(site.path("files/endpoints.yaml")).unwrap();

    running.until_says(1, "IBM's public endpoint now");
    running.stop().exits(0);
    site.try_settle("").exits(1).explains("Restore the Infrastructure manifest");
    assert_eq!(site.cloud.count(Route::Unknown), 0, "nothing was sent by way of the HTTPS proxy");
}

#[test]
fn another_cloud_is_refused_and_another_road_to_the_same_one_needs_the_flag() {
    let site = Site::new([machine("bastion")]);
    site.settle("");
    let mut endpoints = site.cloud.endpoints().clone();
    endpoints.vpc = endpoints.vpc.replace("127.0.0.1", "localhost");
    site.write("endpoints.yaml", [objects::infrastructure(&endpoints)]);

    site.try_settle("").exits(1).explains("--accept-endpoints");
    site.settle("--accept-endpoints");
    site.settle("");

    assert_eq!(site.created_and_deleted(), (1, 0));
}

#[test]
fn a_key_of_another_account_is_refused() {
    let site = Site::new([set("workers", 1)]);
    site.settle("");
    site.cloud.configure(|settings| settings.account = "f".repeat(32));
    site.declare([set("workers", 0)]);

    site.try_settle("").exits(1).explains(&format!("the API key is of account {}", "f".repeat(32)));

    assert!(!site.machines()[0].is_deleting());
}

#[test]
fn a_renamed_credentials_secret_serves_the_machines_that_exist() {
    let site = Site::new([set("workers", 2), machine("bastion")]);
    site.settle("");
    site.write("credentials.yaml", [objects::secret("key", "ibmcloud_api_key", site.cloud.api_key())]);
    let renamed = |object| with(object, "credentialsSecret", serde_json::json!({ "name": "key" }));
    site.declare([set("workers", 1), machine("bastion")].map(renamed));

    site.settle("");

    assert_eq!(site.created_and_deleted(), (3, 1));
}
