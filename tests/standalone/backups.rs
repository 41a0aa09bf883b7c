//! A state that is restored from an old copy.

use std::fs;

use mock_ibmcloud::{Guest, GuestRule, Network};

use crate::support::{OVERDUE, Site, machine, set, with};

fn copy(site: &Site, from: &str, to: &str) {
    fs::create_dir(site.path(to)).unwrap();
    for file in fs::read_dir(site.path(from)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), site.path(to).join(file.file_name())).unwrap();
    }
}

/// Backs the state up, lets `meanwhile` happen, and restores it.
fn roll_back(site: &Site, meanwhile: impl FnOnce()) {
    copy(site, ".vsictl", "backup");
    meanwhile();
    site.lose_state();
    copy(site, "backup", ".vsictl");
}

#[test]
fn a_machine_whose_vsi_is_gone_makes_room_for_the_one_that_took_its_place() {
    let site = Site::new([set("workers", 2)]);
    site.settle("");
    let old = site.machine_names().remove(0);
    roll_back(&site, || {
        site.run(&format!("delete machine {old}")).exits(0);
        site.settle("");
    });

    site.try_settle("").exits(1).explains("--adopt");
    site.run("plan -f files --adopt").exits(0).prints(&format!("machine/{old} is forgotten")).prints("1 to adopt");
    site.settle("--adopt");

    assert_eq!((site.machine_names(), site.created_and_deleted()), (site.vsis(), (3, 1)));
}

#[test]
fn the_advice_to_raise_replicas_counts_the_machines_that_have_a_vsi() {
    let site = Site::new([set("workers", 3)]);
    site.settle("");
    let old = site.machine_names().remove(0);
    roll_back(&site, || {
        site.run(&format!("delete machine {old}")).exits(0);
        site.settle("");
    });
    site.declare([set("workers", 1)]);

    site.try_settle("--adopt").exits(1).explains("Raise its replicas by 2");

    site.declare([set("workers", 3)]);
    site.settle("--adopt");
    assert_eq!((site.machine_names(), site.created_and_deleted()), (site.vsis(), (4, 1)));
}

#[test]
fn a_machine_whose_vsi_is_in_another_vpc_makes_no_room() {
    let site = Site::new([set("workers", 1)]);
    site.cloud.stock(Network::new("group", "other").subnet("far", "us-south-1").security_group("wall")).unwrap();
    site.settle("");
    let interface = serde_json::json!({ "subnet": "far", "securityGroups": ["wall"] });
    let moved =
        |replicas| with(with(set("workers", replicas), "vpc", "other"), "primaryNetworkInterface", interface.clone());
    roll_back(&site, || {
        site.declare([moved(2)]);
        site.settle("");
    });
    site.declare([moved(1)]);

    site.try_settle("--adopt").exits(1).explains("Raise its replicas by 1");
}

#[test]
fn adopt_takes_over_the_vsi_of_a_machine_that_has_been_rebuilt() {
    let site = Site::new([machine("bastion"), machine("other")]);
    site.settle("");
    let other = site.machine("other");
    roll_back(&site, || {
        site.run("delete machine bastion --rebuild").exits(0);
        site.settle("");
    });

    site.settle("--adopt");

    assert_eq!(
        site.machine("bastion").status.provider_status.instance_id,
        Some(site.cloud.instance("bastion").unwrap().id)
    );
    assert_eq!((site.machine("other"), site.created_and_deleted()), (other, (3, 1)));
}

/// Two stuck workers in a state that has missed the replacement of one. Returns that one's name.
fn missed_replacement() -> (Site, String) {
    let site = Site::new([set("workers", 2)]);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).times(2));
    let mut running = site.start(&site.tcp_check());
    running.until_says(2, "Provisioned, Booting");
    running.stop();
    let replaced = site.machine_names().remove(0);
    roll_back(&site, || {
        site.cloud.age(&replaced, OVERDUE).unwrap();
        let mut running = site.start("");
        running.until_says(1, "Running, Joined");
        running.stop();
    });
    (site, replaced)
}

#[test]
fn a_machine_adopts_the_successor_that_it_has_got_since_the_backup() {
    let (site, replaced) = missed_replacement();

    site.start("").until_says(1, &format!("machine/{replaced} Running, Joined"));

    assert_eq!(site.created_and_deleted(), (3, 1));
}

#[test]
fn a_scale_down_after_a_restore_does_not_take_a_healthy_successor_for_a_missing_vsi() {
    let (site, replaced) = missed_replacement();
    site.declare([set("workers", 1)]);

    site.settle("");

    assert_eq!(site.vsis(), [replaced]);
}
