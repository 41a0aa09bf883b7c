//! `vsictl restore`.

use std::fs;
use std::time::Duration;

use ibmcloud_provider::machine::Verdict;
use ibmcloud_provider::machine::names::annotation;
use mock_ibmcloud::{Change, ExistingInstance, Fault, Guest, GuestRule, Route};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::backups::{copy, names_in, rows};
use crate::crashes::kill_at;
use crate::inspecting::inspect;
use crate::stored::stored_site;
use crate::support::objects::secret;
use crate::support::{Finished, OVERDUE, Site, in_pools, machine, set, with};

const DATABASE: &str = ".vsictl/state.db";
const NO_DELETION: &str = "has no VSI to delete";

fn back_up(site: &Site) {
    site.run("backup fleet").exits(0);
}

/// A site that has settled on `objects`, and has a backup of that in `fleet`.
fn backed_up(objects: impl IntoIterator<Item = Value>) -> Site {
    let site = Site::new(objects);
    site.settle("");
    back_up(&site);
    site
}

#[track_caller]
fn restore_from(site: &Site, source: &str) -> Finished {
    use Route::*;
    site.cloud.reset_calls();
    let finished = site.run(&format!("restore {source} -f files"));
    println!("$ vsictl restore {source}\n{}{}", finished.stdout, finished.stderr);
    let reads = [Token, ListResourceGroups, ListVpcs, GetVpc, ListInstances, GetInstance];
    let pool_reads = [ListSubnets, ListLoadBalancers, GetLoadBalancer, ListPoolMembers];
    let other =
        site.cloud.calls().into_iter().find(|call| !reads.contains(&call.route) && !pool_reads.contains(&call.route));
    assert!(other.is_none(), "{other:?}");
    finished.exits(0)
}

/// Restores `fleet` with no other state to learn from.
#[track_caller]
fn restore(site: &Site) -> Finished {
    site.lose_state();
    restore_from(site, "fleet")
}

/// A plain loop settles with a Machine for each VSI, having created and deleted so many.
#[track_caller]
fn settles(site: &Site, (created, deleted): (usize, usize)) {
    let before = site.created_and_deleted();
    site.settle("");
    assert_eq!(
        (site.machine_names(), site.created_and_deleted()),
        (site.vsis(), (before.0 + created, before.1 + deleted))
    );
}

fn rebuild(site: &Site, what: &str) {
    site.run(&format!("delete {what} --rebuild")).exits(0);
    site.settle("");
}

fn kept_states(site: &Site) -> Vec<String> {
    let kept = names_in(site, ".vsictl").into_iter().filter(|name| name.starts_with("replaced-"));
    kept.map(|name| format!(".vsictl/{name}")).collect()
}

#[test]
fn a_fleet_that_has_not_changed_comes_back_as_it_was_and_only_once_its_loop_has_stopped() {
    let site = backed_up([set("workers", 2), machine("bastion")]);
    let (machines, history) = (site.machines(), rows(&site, "fleet"));
    let mut running = site.start("");
    running.until_says(3, "Running");

    site.run("restore fleet -f files").exits(1).explains("stop it first");
    running.stop();
    restore(&site).prints("Restored 3 Machines").prints("made at").prints(NO_DELETION);

    assert_eq!((site.machines(), rows(&site, DATABASE)), (machines, history));
    settles(&site, (0, 0));
}

#[test]
fn a_copy_over_a_killed_loops_state_leads_to_a_restore_that_works() {
    for (copied, advice) in [("fleet", "is a backup that was copied into place"), ("plain/state.db", "is damaged")] {
        let site = backed_up([set("workers", 1)]);
        copy(&site, ".vsictl", "plain");
        site.declare([set("workers", 12)]);
        site.settle("");
        site.declare([set("workers", 13)]);
        let mut running = site.start("");
        running.until(|| site.count(Verdict::Joined) == 13);
        running.crash();
        fs::copy(site.path(copied), site.path(DATABASE)).unwrap();

        site.run("status").exits(1).explains(advice).explains("`vsictl restore BACKUP -f MANIFESTS`");
        restore_from(&site, copied).prints("Restored 13 Machines");

        settles(&site, (0, 0));
    }
}

#[test]
fn the_state_that_is_replaced_is_kept_with_its_log_and_can_be_restored_in_turn() {
    let site = backed_up([machine("bastion")]);
    site.declare([machine("bastion"), machine("other")]);
    let mut running = site.start("");
    running.until_says(2, "Running, Joined");
    running.crash();
    let (machines, bytes) = (site.machines(), |dir: &str| {
        ["state.db", "state.db-wal"].map(|name| fs::read(site.path(dir).join(name)).unwrap())
    });
    let before = bytes(".vsictl");

    inspect(&site, "restore fleet -f files --dry-run").exits(0).prints("adopt").prints("Would restore 2 Machines");
    let restored = restore_from(&site, "fleet");

    let kept = kept_states(&site).remove(0);
    restored.prints(&format!("is kept in {kept}."));
    assert!(bytes(&kept) == before);
    assert_ne!(site.machines(), machines);
    restore_from(&site, &kept);
    assert_eq!((site.machines(), kept_states(&site).len()), (machines, 2));
}

#[test]
fn what_a_killed_restore_leaves_is_refused_and_the_next_restore_ends_it() {
    let site = backed_up([set("workers", 1)]);
    for (name, bytes) in [("state.db", ""), ("state.db-wal", "stale"), ("draft.db", "half"), ("draft.db-journal", "x")]
    {
        fs::write(site.path(".vsictl").join(name), bytes).unwrap();
    }

    site.try_settle("").exits(1).explains("a restore that was cut short");
    restore_from(&site, "fleet");

    settles(&site, (0, 0));
}

#[test]
fn a_file_that_will_not_do_is_refused_before_anything_is_touched() {
    let site = backed_up([set("workers", 1)]);
    let whole = fs::read(site.path("fleet")).unwrap();
    let scribbled = [&whole[..4096], &vec![0xff; whole.len() - 4096]].concat();
    let edited = |statement| {
        fs::write(site.path("edited"), &whole).unwrap();
        Connection::open(site.path("edited")).unwrap().execute_batch(statement).unwrap();
        fs::read(site.path("edited")).unwrap()
    };
    site.cloud.reset_calls();

    for (bytes, cause) in [
        (&[][..], "bad is empty"),
        (b"kind: Machine", "bad is not a backup"),
        (&edited("PRAGMA application_id = 7"), "bad is not a backup"),
        (&whole[..whole.len() - 1], "bad is damaged or cut short"),
        (&whole[..whole.len() - 4096], "bad is damaged or cut short"),
        (&scribbled, "bad is damaged or cut short"),
        (&edited("UPDATE machines SET object = '{}'"), "bad is damaged or cut short"),
        (&edited("PRAGMA user_version = 2"), "bad was written by a newer vsictl"),
    ] {
        fs::write(site.path("bad"), bytes).unwrap();
        site.run("restore bad -f files --state new").exits(1).explains(cause);
    }
    site.run("restore absent -f files --state new").exits(1).explains("cannot read absent");

    assert!(!site.path("new").exists() && site.cloud.calls().is_empty());
}

#[test]
fn nothing_is_restored_without_the_manifests_their_endpoints_or_an_answer() {
    let site = backed_up([set("workers", 1)]);

    inspect(&site, "restore fleet").exits(2).explains("--filename");
    inspect(&site, "restore fleet -f files/fleet.yaml -f files/credentials.yaml").exits(1).explains("other endpoints");
    assert!(site.cloud.calls().is_empty());
    inspect(&site, "restore fleet -f files -n other").exits(1).explains("nothing was restored");
    site.cloud.inject(Fault::status(Route::ListInstances, 403)).unwrap();
    inspect(&site, "restore fleet -f files").exits(1).explains("cannot tell which VSIs there are");
    site.cloud.clear_faults();
    site.cloud.configure(|settings| settings.account = "another".into());
    inspect(&site, "restore fleet -f files").exits(1).explains("the API key is of account another");

    assert_eq!(kept_states(&site), [""; 0]);
}

#[test]
fn a_plain_copy_of_a_state_of_c0fdb6c_is_restored_with_its_history() {
    let (site, _) = stored_site();
    fs::copy(site.path(DATABASE), site.path("fleet")).unwrap();

    restore(&site).prints("its VSI is gone").prints("2 VSIs of machineset/workers");

    let (before, after) = (rows(&site, "fleet"), rows(&site, DATABASE));
    assert!(after[0] == 0 && after[1] > before[1] && after[2] == before[2], "{before:?} {after:?}");
}

#[test]
fn after_every_vsi_was_rebuilt_the_new_ones_are_adopted_with_their_pool_members() {
    let fleet = |replicas| [in_pools(set("workers", replicas), &["blue"]), in_pools(machine("bastion"), &["green"])];
    let site = backed_up(fleet(2));
    site.cloud.configure(|settings| settings.reuse_addresses = true);
    rebuild(&site, "machineset workers");
    rebuild(&site, "machine bastion");
    let members = site.cloud.members();

    restore(&site).prints("its VSI is gone").prints("will go with its VSI").prints(NO_DELETION);

    assert_eq!(site.machine_names(), site.vsis());
    settles(&site, (0, 0));
    assert_eq!(site.cloud.members(), members);
    site.run("delete machine bastion").exits(0);
    site.declare(fleet(0));
    settles(&site, (0, 3));
    assert_eq!(site.members(), [""; 0]);
}

#[test]
fn the_next_loop_removes_the_member_of_a_vsi_that_has_vanished() {
    let site = backed_up([in_pools(set("workers", 2), &["blue"])]);
    site.cloud.configure(|settings| settings.reuse_addresses = false);
    site.cloud.change(&site.vsis()[0], Change::Vanish).unwrap();

    restore(&site).prints("removes any pool members").prints(NO_DELETION).prints("1 VSI of machineset/workers");

    site.settle("");
    let mut members = site.members();
    members.sort();
    assert_eq!(members, site.vsis().iter().map(|name| format!("blue {name}")).collect::<Vec<_>>());
    assert_eq!((site.machine_names(), site.vsis().len()), (site.vsis(), 2));
}

#[test]
fn a_vsi_that_is_going_is_waited_for_and_not_counted() {
    let (site, deletion) = (backed_up([set("workers", 1)]), Duration::from_mins(1));
    site.cloud.configure(|settings| settings.deletion = deletion);
    site.cloud.change(&site.vsis()[0], Change::Delete).unwrap();

    restore(&site).prints("gone or going").prints(NO_DELETION).prints("1 VSI of machineset/workers");

    let mut running = site.start("--until-settled");
    running.until_says(1, "Running, Joined");
    site.cloud.advance(deletion);
    running.finish().exits(0);
    assert_eq!((site.machine_names(), site.cloud.count(Route::DeleteInstance)), (site.vsis(), 0));
}

#[test]
fn in_mid_rollout_the_surplus_is_adopted_its_deletion_is_announced_and_the_rollout_is_dropped() {
    let site = backed_up([set("workers", 2)]);
    site.declare([with(set("workers", 2), "image", "rhcos-next")]);
    site.run("rollout workers").exits(0);
    back_up(&site);
    kill_at(&site, Route::CreateInstance);

    restore(&site).prints("will delete:\n  - 1 VSI of machineset/workers").prints("`vsictl rollout`");

    let query = "SELECT count(*) FROM facts WHERE name LIKE 'rollout%' OR name = 'backup'";
    assert_eq!(Connection::open(site.path(DATABASE)).unwrap().query_row(query, [], |row| row.get(0)), Ok(0));
    assert_eq!((site.machine_names(), site.vsis().len()), (site.vsis(), 3));
    settles(&site, (0, 1));
}

#[test]
fn after_a_whole_rollout_to_another_image_and_user_data_nothing_is_outdated() {
    let site = backed_up([set("workers", 2)]);
    site.declare([with(set("workers", 2), "image", "rhcos-next")]);
    site.write("user-data.yaml", [secret("user-data", "userData", "#!/bin/sh\ntrue")]);
    site.run("rollout workers").exits(0);
    site.settle("");
    assert_eq!(site.created_and_deleted(), (4, 2));

    restore(&site).prints("Restored 2 Machines").prints(NO_DELETION);

    settles(&site, (0, 0));
    inspect(&site, "plan -f files").exits(0).prints("2 unchanged");
}

#[test]
fn an_old_size_does_not_scale_down_a_set_whose_manifest_gives_none() {
    let site = backed_up([set("workers", 1)]);
    let mut sets = [set("workers", 3), set("newer", 2)];
    site.declare(sets.clone());
    site.settle("");
    sets.iter_mut().for_each(|set| drop(set["spec"].as_object_mut().unwrap().remove("replicas")));
    site.declare(sets);

    restore(&site).prints("it has 3 VSIs").prints("it has 2 VSIs").prints(NO_DELETION);

    settles(&site, (0, 0));
}

#[test]
fn what_was_deleted_or_being_deleted_and_has_been_built_again_is_kept() {
    let site = Site::new([set("workers", 2), machine("gone"), machine("marked"), machine("midway")]);
    site.settle("");
    site.run("delete machine gone").exits(0);
    site.settle("");
    site.run("delete machine midway --rebuild").exits(0);
    kill_at(&site, Route::DeleteInstance);
    site.run("delete machineset workers").exits(0);
    site.run("delete machine marked").exits(0);
    back_up(&site);
    site.settle("");
    for what in ["machineset workers", "machine gone", "machine marked"] {
        rebuild(&site, what);
    }

    restore(&site).prints("has been built again").prints("Restored 5 Machines").prints(NO_DELETION);

    settles(&site, (0, 0));
}

#[test]
fn a_deletion_of_a_vsi_that_is_still_there_goes_on_and_is_announced() {
    let site = backed_up([machine("bastion"), machine("other")]);
    site.run("delete machine bastion").exits(0);
    back_up(&site);

    restore(&site).prints("will delete:\n  - machine/bastion");

    settles(&site, (0, 1));
}

#[test]
fn a_hand_written_machine_whose_vsi_is_gone_waits_for_a_rebuild() {
    let site = backed_up([machine("bastion"), machine("other"), set("pruned", 1)]);
    site.declare([machine("bastion"), machine("other")]);
    site.settle("--prune");
    site.run("delete machine bastion").exits(0);
    site.settle("");

    restore(&site).prints("`vsictl delete machine/bastion --rebuild`").prints("it has no VSIs");

    settles(&site, (0, 0));
    site.run("delete machine/bastion --rebuild").exits(0);
    settles(&site, (1, 0));
}

#[test]
fn a_vsi_that_is_renamed_or_missing_from_the_listing_is_not_taken_for_gone() {
    let site = backed_up([set("workers", 2)]);
    let machines = site.machines();
    site.cloud.change(&site.vsis()[0], Change::Rename("renamed".into())).unwrap();
    restore(&site);
    site.cloud.configure(|settings| settings.list_lag = Duration::from_secs(3600));
    restore(&site);

    assert_eq!(site.machines(), machines);
}

#[test]
fn a_vsi_that_had_not_joined_or_was_about_to_be_replaced_is_never_replaced() {
    let site = Site::new([machine("booting"), machine("doomed")]);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    let mut running = site.start(&site.tcp_check());
    running.until_says(2, "Provisioned, Booting");
    site.cloud.inject(Fault::status(Route::DeleteInstance, 403)).unwrap();
    site.cloud.age("doomed", OVERDUE).unwrap();
    running.until(|| site.cloud.count(Route::DeleteInstance) > 0);
    back_up(&site);
    running.stop();
    site.cloud.clear_faults();
    site.cloud.age("booting", OVERDUE).unwrap();

    restore(&site).prints("so its VSI is never replaced");

    let is_called_off = || site.machine("doomed").waiting_for().is_some_and(|text| text.contains("adopted"));
    site.start("").until(|| site.machine("booting").verdict() == Some(Verdict::ReplacementDisabled) && is_called_off());
    assert_eq!(site.created_and_deleted(), (2, 0));
}

#[test]
fn a_backup_from_the_midst_of_a_replacement_or_a_create_leads_to_one_vsi() {
    for (route, goes_on) in
        [(Route::DeleteInstance, true), (Route::DeleteInstance, false), (Route::CreateInstance, true)]
    {
        let site = Site::new([set("workers", 1), machine("bastion")]);
        site.stick_once(if route == Route::DeleteInstance { "bastion" } else { "nobody" });
        kill_at(&site, route);
        back_up(&site);
        if goes_on {
            site.settle("");
        }

        restore(&site).prints(NO_DELETION);

        settles(&site, (2 - site.vsis().len(), 0));
    }
}

#[test]
fn a_hold_that_was_made_since_the_backup_is_taken_from_the_state_that_is_replaced() {
    let site = backed_up([machine("bastion")]);
    site.run("hold bastion --for 2h").exits(0);
    let hold = || site.machine("bastion").metadata.annotations.get(annotation::HOLD_UNTIL).cloned().unwrap();
    let until = hold();

    restore_from(&site, "fleet").prints("is on hold until");

    settles(&site, (0, 0));
    assert_eq!(hold(), until);
}

#[test]
fn only_vsis_that_are_named_for_the_fleet_are_adopted() {
    let mut exported = machine("odd-name");
    exported["metadata"]["ownerReferences"] = json!([{ "kind": "MachineSet", "name": "pool" }]);
    let site = backed_up([set("pool", 1)]);
    site.declare([set("pool", 2), exported]);
    for name in ["pool-a-x7k2p", "pool-admin", "odd-name"] {
        site.cloud.add_instance(ExistingInstance::new(name)).unwrap();
    }

    restore(&site).prints("Restored 2 Machines");

    assert_eq!(site.machine("odd-name").set_name(), Some("pool"));
}
