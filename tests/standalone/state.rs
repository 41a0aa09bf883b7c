//! A state that is in use, damaged, newer, locked or read-only.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt as _;

use ibmcloud_provider::machine::Verdict;
use rusqlite::Connection;

use crate::support::{Running, Site, machine, set};

const DATABASE: &str = ".vsictl/state.db";

#[test]
fn a_second_loop_is_refused_and_a_crash_leaves_no_lock_behind() {
    let site = Site::new([machine("bastion")]);
    let mut first = site.start("");
    first.until_says(1, "Running");

    site.start("").finish().exits(1).explains("is in use by another `vsictl reconcile`");

    first.crash();
    site.settle("");
}

#[test]
fn a_damaged_state_is_refused_by_name_and_left_as_it_is() {
    let site = Site::new([set("workers", 2)]);
    site.settle("");
    let whole = fs::read(site.path(DATABASE)).unwrap();
    let scribbled = [&whole[..4096], &vec![0xff; whole.len() - 4096]].concat();

    for damaged in [&[][..], b"not a database", &whole[..whole.len() / 2], &scribbled] {
        fs::write(site.path(DATABASE), damaged).unwrap();
        for command in ["reconcile -f files --adopt", "status", "delete machineset workers", "hold x --for 1h"] {
            site.run(command).exits(1).explains("state.db is damaged");
        }
        assert!(fs::read(site.path(DATABASE)).unwrap() == damaged);
    }
    assert_eq!(site.created_and_deleted(), (2, 0));
}

#[test]
fn a_row_that_is_not_a_machine_is_not_read_as_a_missing_one() {
    let site = Site::new([set("workers", 1)]);
    site.settle("");
    Connection::open(site.path(DATABASE)).unwrap().execute("UPDATE machines SET object = '{}'", []).unwrap();

    site.try_settle("").exits(1).explains("state.db is damaged");
}

#[test]
fn a_newer_state_is_refused() {
    let site = Site::new([machine("bastion")]);
    site.settle("");
    Connection::open(site.path(DATABASE)).unwrap().pragma_update(None, "user_version", 2).unwrap();

    for command in ["reconcile -f files", "status"] {
        site.run(command).exits(1).explains("state.db was written by a newer vsictl");
    }
}

#[test]
fn nothing_is_created_while_the_state_is_locked_and_the_loop_goes_on_afterwards() {
    let site = Site::new([set("workers", 1)]);
    let mut running = site.start("");
    running.until(|| site.count(Verdict::Joined) == 1);
    let intruder = Connection::open(site.path(DATABASE)).unwrap();
    intruder.execute_batch("BEGIN IMMEDIATE").unwrap();

    site.declare([set("workers", 2)]);
    running.until_says(1, "is locked by another program");
    assert_eq!((site.vsis().len(), site.machines().len()), (1, 1), "and status still answers");

    drop(intruder);
    running.until(|| site.count(Verdict::Joined) == 2);
}

#[test]
fn a_loop_whose_state_is_removed_creates_nothing_that_it_could_not_remember() {
    let site = Site::new([set("workers", 1)]);
    let mut running = site.start("");
    running.until_says(1, "Running");

    site.lose_state();
    site.declare([set("workers", 2)]);

    running.until_says(1, "the edited manifests are in force");
    running.stop().explains("was removed or replaced while in use");
    assert_eq!(site.vsis().len(), 1);
}

pub fn set_writable(site: &Site, writable: bool) {
    let write = if writable { 0o200 } else { 0 };
    for file in fs::read_dir(site.path(".vsictl")).unwrap() {
        fs::set_permissions(file.unwrap().path(), Permissions::from_mode(0o400 | write)).unwrap();
    }
    fs::set_permissions(site.path(".vsictl"), Permissions::from_mode(0o500 | write)).unwrap();
}

/// A read-only state after a stop, after a crash, and after a crash that lost the log's index.
pub fn read_only_sites() -> impl Iterator<Item = Site> {
    [(false, false), (true, true), (true, false)].into_iter().map(|(crashes, keeps_index)| {
        let site = Site::new([machine("bastion")]);
        let mut running = site.start("");
        running.until_says(1, "Running");
        if crashes {
            running.crash()
        } else {
            drop(running.stop())
        }
        if crashes && !keeps_index {
            fs::remove_file(site.path(".vsictl/state.db-shm")).unwrap();
        }
        set_writable(&site, false);
        site
    })
}

#[test]
fn a_read_only_state_is_read_whole_however_its_loop_ended_and_is_not_changed() {
    for site in read_only_sites() {
        let run = |line| Running::spawn(&mut site.unprivileged(line)).finish();

        run("status").exits(0).prints("Joined");
        run("plan -f files").exits(0).prints("1 unchanged");
        run("explain bastion").exits(0).prints("Joined");
        run("orphans -f files").exits(0).prints("No Machine's VSI is gone");
        run("delete machine bastion --dry-run").exits(0).prints("Joined");
        for line in ["delete machine bastion", "hold bastion --for 1h", "reconcile -f files"] {
            run(line).exits(1).explains("may lack the permission");
        }
        set_writable(&site, true);
    }
}

#[test]
fn a_watch_of_a_read_only_state_sees_what_is_written_later() {
    let site = Site::new([machine("bastion")]);
    site.settle("");
    set_writable(&site, false);
    let mut watch = Running::spawn(&mut site.unprivileged("status --watch"));
    watch.until_says(1, "Running");

    set_writable(&site, true);
    site.run("delete machine bastion").exits(0);

    watch.until_says(1, "Deleting");
}
