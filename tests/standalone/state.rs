//! A state that is in use, damaged, newer or locked.

use std::fs;

use ibmcloud_provider::machine::Verdict;
use rusqlite::Connection;

use crate::support::{Site, machine, set};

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
