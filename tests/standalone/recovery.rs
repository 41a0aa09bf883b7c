//! `recovery: replace`: a set follows a Machine that has lost its VSI with a new one.

use ibmcloud_provider::machine::Loss;
use ibmcloud_provider::machine::names::annotation;
use mock_ibmcloud::{Change, Guest, GuestRule, Reason};
use rusqlite::Connection;
use serde_json::json;

use crate::inspecting::{inspect, steps};
use crate::support::{OVERDUE, Site, machine, set, with};

const REPLACE: &str = "--recovery replace";

/// A settled set, of which the first `lost` VSIs have vanished since. Its loop has seen that, and replaces nothing.
fn after_losing(lost: usize, replicas: u32) -> (Site, Vec<String>) {
    let site = Site::new([set("web", replicas)]);
    site.settle("");
    let names = site.vsis();
    names[..lost].iter().for_each(|name| site.cloud.change(name, Change::Vanish).unwrap());
    site.try_settle("").exits(1).explains("InstanceMissing");
    (site, names)
}

#[test]
fn lost_machines_are_followed_one_at_a_time() {
    let (site, old) = after_losing(2, 5);
    assert_eq!(steps(&site, REPLACE)[0], format!("delete {} 1", old[0]));

    let journal = site.settle(REPLACE).explains("as one goes at a time").stdout;

    let order = journal.lines().filter_map(|line| match line {
        _ if line.contains("its VSI is gone") => Some("delete"),
        _ if line.ends_with("Running, Joined") && !old.iter().any(|name| line.contains(name)) => Some("join"),
        _ => None,
    });
    assert_eq!(Vec::from_iter(order), ["delete", "join", "delete", "join"], "{journal}");
    assert_eq!((site.vsis().len(), site.machine_names()), (5, site.vsis()));
}

#[test]
fn it_stops_and_says_so_while_too_much_of_the_set_is_unhealthy() {
    let (site, old) = after_losing(1, 4);
    site.cloud.change(&old[1], Change::Stop).unwrap();

    site.try_settle(REPLACE).exits(1).explains("more than 40% of its set is unhealthy: 2 of 4 Machines are");
    inspect(&site, "plan -f files").prints("more than 40%");
    site.run(&format!("explain {}", old[0])).prints("deletes the Machine").prints("For now");
    assert_eq!(site.machine_names(), old);

    site.cloud.ignite(&old[1]).unwrap();
    site.settle(REPLACE);
    assert_eq!(site.cloud.history().len(), 5);
}

#[test]
fn a_follower_that_does_not_join_keeps_the_next_from_going() {
    let (site, old) = after_losing(2, 6);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).aged(OVERDUE));
    site.declare([with(set("web", 6), "image", "rhcos-next")]);

    site.try_settle(REPLACE).exits(1).explains("ReplacementExhausted");

    assert!(site.machine_names().contains(&old[1]));
}

#[test]
fn a_stopped_vsi_a_held_machine_and_one_without_a_set_stay() {
    let site = Site::new([set("web", 1), set("db", 1), machine("solo")]);
    site.settle("");
    let old = site.vsis();
    site.cloud.change(&old[0], Change::Stop).unwrap();
    old[1..].iter().for_each(|name| site.cloud.change(name, Change::Vanish).unwrap());
    site.run(&format!("hold {} --for 1h", old[2])).exits(0);

    site.try_settle(REPLACE).exits(1).explains("is not replaced, as it is held");

    assert_eq!((site.machine_names(), site.cloud.history().len()), (old, 3));
}

/// A Machine whose VSI has failed, and that has had every restart. The real ones take 8 minutes.
fn unrestartable() -> (Site, String) {
    let site = Site::new([set("web", 1)]);
    site.settle("");
    let (name, reason) = (site.vsis().remove(0), Reason::new("cannot_start_compute", "The host is lost."));
    site.cloud.change(&name, Change::StatusBecause("failed".into(), reason)).unwrap();
    site.try_settle(&format!("{REPLACE} --timeout 2s")).exits(1).explains("as try 1 of 5");
    site.run(&format!("explain {name}")).prints("If no restart helps");
    assert_eq!((site.machine(&name).loss(), site.created_and_deleted()), (None, (1, 0)));

    let mut stored = json!(site.machine(&name));
    stored["status"]["providerStatus"]["restart"]["tries"] = 5.into();
    let record = &mut stored["metadata"]["annotations"][annotation::RECORD];
    *record = record.as_str().unwrap().replace(r#""stage":"waiting""#, r#""stage":"waiting","tries":5"#).into();
    let state = Connection::open(site.path(".vsictl/state.db")).unwrap();
    state.execute("UPDATE machines SET object = ?1", [stored.to_string()]).unwrap();
    assert_eq!(site.machine(&name).loss(), Some(Loss::Unrestartable));
    (site, name)
}

#[test]
fn a_failed_vsi_goes_only_after_its_restarts() {
    let (site, name) = unrestartable();

    site.settle(REPLACE).prints("could not be restarted");

    assert!(!site.vsis().contains(&name));
    assert_eq!(site.created_and_deleted(), (2, 1));
}

#[test]
fn a_loss_that_has_ended_since_the_status_was_written_is_none() {
    let (site, name) = unrestartable();
    site.cloud.ignite(&name).unwrap();

    site.settle(REPLACE);

    assert_eq!(site.created_and_deleted(), (1, 0));
}
