//! `vsictl delete` and `--prune`.

use ibmcloud_provider::machine::Verdict;
use mock_ibmcloud::{Change, Fault, Guest, GuestRule, Route};
use serde_json::json;

use crate::support::{Running, Site, Terminal, machine, set, with};

#[test]
fn a_sets_machine_that_is_deleted_beside_the_loop_is_replaced_by_a_new_one() {
    let site = Site::new([set("workers", 1)]);
    let mut running = site.start("");
    running.until(|| site.count(Verdict::Joined) == 1);
    let old = site.machine_names().remove(0);
    site.cloud.inject(Fault::stay_deleting()).unwrap();

    site.run(&format!("delete machine {old}")).exits(0).prints("machineset/workers replaces it");

    running.until(|| site.created_and_deleted() == (2, 1));
    assert!(site.machine(&old).is_deleting(), "it stays for as long as its VSI, which is no stranger");
    site.cloud.clear_faults();
    running.until(|| site.machine_names().len() == 1);
    assert_ne!(site.vsis(), [old]);
}

#[test]
fn what_is_deleted_stays_deleted_though_it_is_in_the_files_until_a_rebuild_is_asked_for() {
    let site = Site::new([set("workers", 2), machine("bastion")]);
    site.settle("");

    site.run("delete machineset/workers machine/bastion").exits(0).prints("stays deleted").explains("until one does");
    site.settle("").explains("vsictl delete machineset/workers --rebuild");
    assert_eq!(site.created_and_deleted(), (3, 3));
    assert_eq!(site.machines(), []);

    site.run("delete machine bastion --rebuild").exits(0);
    site.settle("");
    assert_eq!(site.vsis(), ["bastion"]);
}

#[test]
fn a_rebuild_deletes_the_vsi_and_waits_for_the_new_one() {
    let site = Site::new([machine("bastion")]);
    site.settle("");

    site.run("delete machine bastion --rebuild").exits(0);
    site.settle("");

    assert_eq!(site.created_and_deleted(), (2, 1));
}

#[test]
fn on_a_terminal_delete_lists_the_machines_and_goes_on_only_after_a_yes() {
    let site = Site::new([set("workers", 2), machine("bastion")]);
    site.settle("");
    let deleting = || site.machines().iter().filter(|machine| machine.is_deleting()).count();

    // The third is the end of input.
    for (keys, code, marked) in [("\n", 1, 0), ("no\n", 1, 0), ("\x04", 1, 0), ("y\n", 0, 2)] {
        let mut terminal = Terminal::run(site.command("delete machineset workers"));
        let shown = terminal.shown();
        assert_eq!(site.cloud.instances().iter().filter(|vsi| shown.contains(&vsi.id)).count(), 2, "{shown}");
        assert_eq!((terminal.answer(keys), deleting()), (Some(code), marked), "{keys:?}");
    }
    assert!(!Terminal::run(site.command("delete machine bastion --yes")).shown().contains("[y/N]"));
    assert_eq!(deleting(), 3);
}

#[test]
fn a_question_holds_up_no_loop_and_a_yes_covers_only_the_machines_that_were_listed() {
    let site = Site::new([set("workers", 1)]);
    site.settle("");
    let mut terminal = Terminal::run(site.command("delete machineset workers"));
    assert!(terminal.shown().contains("Delete this Machine"));

    site.declare([set("workers", 2)]);
    site.settle("");

    assert_eq!(terminal.answer("y\n"), Some(1));
    assert!(site.machines().iter().all(|machine| !machine.is_deleting()));
}

#[test]
fn a_dry_run_lists_what_would_go_and_changes_nothing() {
    let site = Site::new([set("workers", 1)]);
    site.settle("");
    let before = site.machines();

    let dry_run = site.run("delete machineset workers --dry-run --yes").exits(0);

    dry_run.prints("machineset/workers would be deleted (Machines: 1)").prints(&site.cloud.instances()[0].id);
    site.settle("");
    assert_eq!(site.machines(), before);
}

#[test]
fn one_wrong_name_deletes_nothing() {
    let site = Site::new([machine("bastion")]);
    site.settle("");

    site.run("delete machine bastion bastoin").exits(1).explains("did you mean bastion?");
    site.run("delete machine bastion -n other").exits(1).explains("in namespace other");

    assert!(!site.machine("bastion").is_deleting());
}

#[test]
fn either_hook_holds_up_a_deletion_until_it_is_removed() {
    for hook in ["preDrain", "preTerminate"] {
        let mut bastion = machine("bastion");
        bastion["spec"]["lifecycleHooks"] = json!({ hook: [{ "name": "backup", "owner": "ops" }] });
        let site = Site::new([bastion]);
        site.settle("");

        site.run("delete machine bastion").exits(0).prints("--remove-hooks");
        site.try_settle("--timeout 2s").exits(1).explains("backup");
        assert_eq!(site.created_and_deleted(), (1, 0));

        site.run("delete machine bastion --remove-hooks").exits(0);
        site.settle("");
        assert_eq!(site.created_and_deleted(), (1, 1));
    }
}

#[test]
fn what_has_left_the_files_goes_only_with_prune() {
    let site = Site::new([set("workers", 2), machine("bastion"), machine("kept")]);
    site.settle("");
    site.declare([machine("kept")]);

    site.settle("").explains("machineset/workers is not in the manifests and is kept");
    assert_eq!(site.vsis().len(), 4);

    site.settle("--prune");
    assert_eq!(site.vsis(), ["kept"]);
}

#[test]
fn prune_refuses_files_without_machines_and_an_empty_file() {
    let site = Site::new([machine("bastion")]);
    site.write("more.yaml", [set("workers", 1)]);
    site.settle("");

    site.write_text("more.yaml", "");
    site.try_settle("--prune").exits(1).explains("more.yaml");

    for file in ["files/more.yaml", "files/fleet.yaml"] {
        std::fs::remove_file(site.path(file)).unwrap();
    }
    site.try_settle("--prune").exits(1).explains("--prune refuses");
    assert!(site.machines().iter().all(|machine| !machine.is_deleting()));
    assert_eq!(site.created_and_deleted(), (2, 0));
}

#[test]
fn a_renamed_set_keeps_its_old_machines_while_the_new_ones_cannot_be_added() {
    let site = Site::new([set("old", 1)]);
    site.settle("");
    site.declare([with(set("new", 1), "vpc", "no-such-vpc")]);

    site.start("--prune").until_says(1, "no-such-vpc");

    assert!(!site.machines()[0].is_deleting());
}

#[test]
fn a_renamed_set_keeps_its_old_machines_until_the_new_ones_have_joined() {
    let site = Site::new([set("old", 1)]);
    site.settle("");
    site.declare([with(set("new", 1), "image", "rhcso")]);
    site.run("plan -f files --prune").prints("machineset/old is pruned").prints("only once every Machine");

    let mut running = site.start("--prune --until-settled");
    running.until_says(1, "rhcso");
    site.declare([set("new", 1)]);
    running.finish().exits(0);

    let [old, new] = &site.cloud.history()[..] else { panic!("one VSI for each set") };
    assert!(old.delete_accepted_at > Some(new.created_at), "{old:?} {new:?}");
    assert_eq!(site.vsis(), [new.name.as_str()]);
}

#[test]
fn deleting_a_renamed_set_that_is_stuck_does_not_prune_the_old_one() {
    let site = Site::new([set("a", 3)]);
    site.settle(&site.tcp_check());
    let joined = site.vsis();
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    site.declare([set("b", 3)]);
    let flags = format!("--prune {}", site.tcp_check());
    site.start(&flags).until(|| site.count(Verdict::Booting) == 3);

    site.run("delete machineset b").exits(0);

    site.settle(&flags).explains("and machineset/b stays deleted");
    assert_eq!(site.vsis(), joined);
}

#[test]
fn prune_does_not_go_by_a_status_that_the_cloud_has_outdated() {
    let site = Site::new([machine("old"), machine("new")]);
    let mut running =
        Running::spawn(&mut site.command("reconcile -f files --prune --poll-interval 1h --delete-delay 0"));
    running.until(|| site.count(Verdict::Joined) == 2);
    site.cloud.change("new", Change::Vanish).unwrap();

    site.declare([machine("new")]);

    running.until_says(1, "nothing is pruned yet: the VSI of new has changed");
    assert_eq!(site.vsis(), ["old"]);
}

#[test]
fn scaling_up_and_back_after_a_new_image_takes_the_outdated_machines() {
    let site = Site::new([set("workers", 2)]);
    site.settle("");

    for replicas in [4, 2] {
        site.declare([with(set("workers", replicas), "image", "rhcos-next")]);
        site.settle("");
    }

    assert!(site.machines().iter().all(|machine| machine.spec.provider().spec.image == "rhcos-next"));
    assert_eq!(site.created_and_deleted(), (4, 2));
}

#[test]
fn pruning_a_set_spares_a_member_that_the_files_hold() {
    let site = Site::new([set("workers", 2)]);
    site.settle("");
    let kept = site.machine_names().remove(0);
    site.declare([machine(&kept)]);

    site.settle("--prune");

    assert_eq!((site.created_and_deleted(), site.machine(&kept).set_name()), ((2, 1), None));
    assert_eq!(site.vsis(), [kept]);
}

/// Two joined workers, and the name of the one that a scale-down would keep.
fn two_workers() -> (Site, String) {
    let site = Site::new([set("workers", 2)]);
    site.settle("");
    let mut machines = site.machines();
    machines.sort_by_key(|machine| machine.metadata.creation_timestamp);
    let kept = machines[0].name().to_owned();
    (site, kept)
}

#[test]
fn a_scale_down_after_a_vsi_was_removed_between_two_runs_keeps_the_other() {
    let (site, removed) = two_workers();
    site.cloud.change(&removed, Change::Vanish).unwrap();
    site.declare([set("workers", 1)]);

    site.settle("");

    // The one deletion is the removal above.
    assert_eq!((site.vsis().len(), site.created_and_deleted()), (1, (2, 1)));
}

#[test]
fn a_scale_down_does_not_go_by_a_status_that_the_cloud_has_outdated() {
    let (site, stopped) = two_workers();
    let mut running = Running::spawn(&mut site.command("reconcile -f files --poll-interval 1h --delete-delay 0"));
    site.declare([set("workers", 2), machine("bastion")]);
    running.until(|| site.count(Verdict::Joined) == 3);
    site.cloud.change(&stopped, Change::Status("stopped".into())).unwrap();

    site.declare([set("workers", 1), machine("bastion")]);

    running.until(|| site.vsis().len() == 2);
    assert!(!site.vsis().contains(&stopped));
}

#[test]
fn a_scale_down_does_not_wait_for_the_scale_up_that_it_undoes() {
    let site = Site::new([set("workers", 1)]);
    site.settle("");
    let joined = site.machine_names();
    site.cloud.inject(Fault::hold(Route::CreateInstance)).unwrap();
    let mut running = site.start("");
    site.declare([set("workers", 100)]);
    running.until(|| site.cloud.count(Route::CreateInstance) > 1);

    site.declare([set("workers", 1)]);

    running.until(|| site.machines().iter().filter(|machine| !machine.is_deleting()).count() == 1);
    site.cloud.clear_faults();
    running.until(|| site.machine_names() == joined);
    let (created, deleted) = site.created_and_deleted();
    assert!(created <= 25 && deleted == created - 1, "only the creates under way were made: {created}, {deleted}");
}
