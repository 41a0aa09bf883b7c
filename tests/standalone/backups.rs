//! `vsictl backup`, and a state that is put back by hand from an old copy.

use std::fs;
use std::os::unix::fs::{PermissionsExt as _, symlink};

use mock_ibmcloud::{Guest, GuestRule, Network};
use rusqlite::Connection;

use crate::state::{read_only_sites, set_writable};
use crate::support::{OVERDUE, Running, Site, machine, set, with};

/// The number of rows in each of the tables that hold a Machine's life.
pub fn rows(site: &Site, database: &str) -> [i64; 3] {
    let database = Connection::open(site.path(database)).unwrap();
    let count = |table| database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap();
    ["machines", "events", "evidence"].map(count)
}

pub fn names_in(site: &Site, dir: &str) -> Vec<String> {
    let files = fs::read_dir(site.path(dir)).unwrap();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_backup_beside_a_loop_is_one_private_file_with_the_events_and_the_evidence() {
    let site = Site::new([machine("bastion")]);
    site.stick_once("bastion");
    let mut running = site.start(&site.tcp_check());
    running.until_says(1, "Running, Joined");
    fs::create_dir(site.path("safe")).unwrap();
    // A backup that needed the write lock would fail here, and one that took it would hold the loop up.
    let writer = Connection::open(site.path(".vsictl/state.db")).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE; DELETE FROM machines").unwrap();

    site.run("backup safe/fleet").exits(0).prints("1 Machine and");

    drop(writer);
    assert_eq!(names_in(&site, "safe"), ["fleet"]);
    assert_eq!(fs::metadata(site.path("safe/fleet")).unwrap().permissions().mode() & 0o777, 0o600);
    let [machines, events, evidence] = rows(&site, "safe/fleet");
    assert!((machines, evidence) == (1, 1) && events > 1);
    site.declare([machine("bastion"), machine("other")]);
    running.until_says(2, "Running, Joined");
    site.run("backup safe/fleet").exits(0).prints("2 Machines");
}

#[test]
fn a_read_only_state_is_backed_up_whole_however_its_loop_ended() {
    for site in read_only_sites() {
        Running::spawn(&mut site.unprivileged("backup fleet")).finish().exits(0);

        set_writable(&site, true);
        assert_eq!(rows(&site, "fleet"), rows(&site, ".vsictl/state.db"));
    }
}

#[test]
fn a_backup_overwrites_nothing_but_an_earlier_one() {
    let site = Site::new([machine("bastion")]);
    site.settle("");
    copy(&site, ".vsictl", "other");
    symlink(".vsictl/state.db", site.path("link")).unwrap();
    let contents =
        || ["files/fleet.yaml", "other/state.db", ".vsictl/state.db"].map(|it| fs::read(site.path(it)).unwrap());
    let before = contents();

    for own in [".vsictl/state.db", "files/../.vsictl/state.db-wal", ".vsictl/loop.lock", ".vsictl/draft.db", "link"] {
        site.run(&format!("backup {own}")).exits(1).explains("the state's own file");
    }
    for other in ["files/fleet.yaml", "other/state.db", "files"] {
        site.run(&format!("backup {other}")).exits(1).explains("is not an earlier backup");
    }
    site.run("backup nowhere/fleet").exits(1).explains("its directory");
    site.run("backup -").exits(1).explains("standard output");

    assert!(contents() == before);
}

#[test]
fn a_backup_of_a_damaged_lost_or_blank_state_leaves_the_earlier_one() {
    let site = Site::new([machine("bastion")]);
    site.settle("");
    site.run("backup fleet").exits(0);
    let earlier = fs::read(site.path("fleet")).unwrap();

    Connection::open(site.path(".vsictl/state.db")).unwrap().execute("UPDATE machines SET object = '{}'", []).unwrap();
    site.run("backup fleet").exits(1).explains("is damaged");
    site.lose_state();
    site.run("backup fleet").exits(1).explains("does not exist");
    site.try_settle("").exits(1).explains("vsictl restore");
    site.run("backup fleet").exits(1).explains("the earlier backup is kept");

    assert!(fs::read(site.path("fleet")).unwrap() == earlier);
    assert_eq!(names_in(&site, ""), [".vsictl", "files", "fleet"]);
}

pub fn copy(site: &Site, from: &str, to: &str) {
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
