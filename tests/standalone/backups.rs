//! A state that is restored from an old copy.

use std::fs;

use mock_ibmcloud::Network;

use crate::support::{Site, set, with};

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
