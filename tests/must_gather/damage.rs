//! Gathers that are incomplete, scrubbed or broken.

use serde_json::json;

use crate::support::*;

const BROKEN: &str = "  stray: [\n";

#[test]
fn a_machine_that_cannot_be_read_is_still_listed() {
    let mut odd = machine("odd", "09:00");
    odd["status"]["lastUpdated"] = json!("noon");
    let files = Files::root().object(MACHINES, &odd).with(&format!("{MACHINES}/empty.yaml"), "");
    let files = files.with(&format!("{MACHINES}/garbled.yaml"), yaml(&joined("garbled")) + BROKEN);

    let run = files.run("status");
    run.says(&["skipped", "garbled.yaml", "not valid YAML at line"]).says(&["skipped", "empty.yaml", "empty"]);
    run.says(&["odd", "status.lastUpdated", "cannot be read"]);
    assert_eq!(run.verdicts(), ["empty - -", VERDICTS[0], "garbled - -", VERDICTS[1], "odd - -", VERDICTS[2]]);
    files.run("explain garbled").exits(0).says(&["copy in the gather", "not judged"]).never_says("oc edit");
    files.run("plan").exits(1).says(&["unknown", "machine/garbled"]);
}

#[test]
fn a_bad_item_of_a_list_costs_only_itself() {
    let items = [yaml(&joined("garbled")) + BROKEN, BROKEN.into(), yaml(&machine("listed", "09:59"))];
    let run = Files::root().with(&format!("{MACHINES}.yaml"), list(items)).run("status");
    run.says(&["skipped Machine garbled in", "machines.yaml"]).says(&["skipped the Machine at line", "machines.yaml"]);
    assert_eq!(run.verdicts(), [VERDICTS[0], "garbled - -", VERDICTS[1], "listed Booting -", VERDICTS[2]]);
}

#[test]
fn a_node_is_missing_only_if_it_would_have_been_gathered() {
    let lacking = Files::root().object(MACHINES, &joined("lost"));
    lacking.run("status").says(&["lost", "NodeMissing"]);
    lacking.clone().with(&format!("{NODES}/other.yaml"), BROKEN).run("status").says(&["lost", "NodeMissing"]);

    let mut master = joined("master-0");
    master["metadata"]["labels"]["machine.openshift.io/cluster-api-machine-role"] = json!("master");
    let masters = (0..3).fold(lacking.clone(), |files, n| {
        let mut master = joined(&format!("master-{n}"));
        master["metadata"]["labels"]["machine.openshift.io/cluster-api-machine-role"] = json!("master");
        files.object(MACHINES, &master)
    });
    let mut just_joined = joined("lost");
    just_joined["metadata"]["creationTimestamp"] = json!(at("09:55"));
    just_joined["status"]["lastUpdated"] = json!(at("10:03"));
    for (files, cause) in [
        (Files::root().object(MACHINES, &just_joined), "may have joined after the Nodes were gathered"),
        (lacking.clone().without(NODES), "has no Nodes"),
        (lacking.clone().object(MACHINES, &master), "only some of the Nodes"),
        (masters.object(NODES, &node("master-0")), "only some of the Nodes"),
        (lacking.clone().object(MACHINES, &joined("lost-too")), "only some of the Nodes"),
        (lacking.clone().with(&format!("{NODES}/lost.yaml"), BROKEN), "copy of Node lost cannot be read"),
        (lacking.clone().with(&format!("{NODES}.yaml"), list([BROKEN.into()])), "a Node of unknown name was skipped"),
    ] {
        files.run("explain lost").exits(0).says(&[cause]).never_says("NodeMissing");
        files.run("status").exits(0).never_says("NodeMissing");
        files.run("explain").exits(0).never_says("NodeMissing");
    }
}

#[test]
fn a_stuck_machine_is_not_given_up_while_its_request_may_be_among_those_not_read() {
    let whole = Files::root().object(MACHINES, &machine("old", "06:00"));
    whole.run("explain old").says(&["No bootstrap CSR"]).never_says("may only wait");
    for files in [whole.clone().without(CSRS), whole.with(&format!("{CSRS}/csr-x.yaml"), BROKEN)] {
        for line in ["explain old", "explain"] {
            let run = files.run(line);
            run.says(&["It may only wait for approval"]).says(&["CSRs: the must-gather has none, or not all"]);
            run.never_says("No bootstrap CSR").never_says("forbidden");
        }
    }
}

#[test]
fn a_node_that_is_not_ready_is_not_called_healthy() {
    let mut silent = node("healthy");
    silent["status"]["conditions"][0]["status"] = json!("Unknown");
    let files = Files::root().object(NODES, &silent);
    assert_eq!(files.run("status").verdicts()[1], "healthy Joined NodeNotReady");
    files.run("explain -o json").says(&[r#""severity": "down""#]).says(&["describe node healthy"]);
    files.run("explain healthy").says(&["healthy: NodeNotReady"]);
}

#[test]
fn an_archive_that_is_cut_short_is_used_as_far_as_it_goes() {
    let last = Files::default().object(MACHINES, &joined("parted")).under("z-image").under(RUN);
    let tar = Files::root().object(MACHINES, &joined("lost")).gathered().and(last).tar();
    // What comes before this is a Machine that parses, and that has never joined.
    let within_last = tar.windows(10).rposition(|bytes| bytes == b"  nodeRef:").unwrap();

    let compressed = [gzip(&tar[..within_last]), gzip(&tar[within_last..])[..12].to_vec()].concat();
    for archive in [&tar[..within_last], &compressed] {
        let run = Run::on_archive(archive, "status");
        run.says(&["cut short"]).says(&["skipped", "parted.yaml"]).says(&["healthy", "Joined", "OK"]);
        assert!(run.never_says("NodeMissing").verdicts().contains(&"parted - -".into()), "{}", run.stdout);
    }
    Run::on_archive(&tar[..2048], "status").exits(1).says(&["no Machines", "cut short"]);
}

#[test]
fn a_wrong_checksum_is_reported() {
    let mut archive = gzip(&Files::root().tar());
    let checksum = archive.len() - 8;
    archive[checksum] ^= 1;
    Run::on_archive(&archive, "status").exits(0).says(&["damaged"]);
}

#[test]
fn a_scrubbed_gather_is_judged_and_its_secrets_are_not_read() {
    // All get the same address, which must not make the one Node every Machine's.
    let objects = [(MACHINES, machine("fresh", "09:58")), (MACHINES, joined("healthy")), (NODES, node("healthy"))];
    let scrub = |files: Files, (folder, object)| files.object(folder, &with_address(object, "xxx.xxx.xxx.xxx"));
    let scrubbed = objects.into_iter().fold(Files::root(), scrub);
    let scrubbed = scrubbed.with("namespaces/openshift-machine-api/core/secrets.yaml", BROKEN);
    scrubbed.run("status").is_as_gathered();
    scrubbed.without(CSRS).run("plan").says(&["has no CSRs"]);
}

#[test]
fn past_a_limit_only_that_part_is_skipped() {
    let endless = "x".repeat(3 << 20);
    let log = format!("{endless}\n{} W0817 09:59:00.1 1 reconciler.go:1] fresh: after the long line\n", at("09:59"));
    let events = [format!("note: {endless}"), yaml(&event("Machine", "fresh", "09:59", "Odd", "after the large one"))];
    let files = Files::root().with(&format!("{LOGS}/current.log"), log).with(EVENTS, list(events));
    let run = files.run("explain fresh");
    run.says(&["after the long line"]).says(&["after the large one"]).says(&[
        "skipped",
        "events.yaml",
        "limit of 2 MiB",
    ]);

    let long_name = Files::root().with(&format!("z{endless}"), "").tar();
    Run::on_archive(&long_name, "status").exits(0).says(&["header", "limit of 1 MiB"]);
}

#[test]
fn more_than_fits_in_memory_is_refused() {
    let heavy = |number| {
        let mut machine = joined(&format!("heavy-{number}"));
        machine["spec"]["providerSpec"]["value"]["maps"] = json!(vec![json!({"a": 1}); 10_000]);
        machine
    };
    let files = (0..8).fold(Files::root(), |files, number| files.object(MACHINES, &heavy(number)));
    files.run("status").exits(1).says(&["more than the limit of", "MiB of memory"]);
}

#[test]
fn many_skips_are_counted_and_their_names_stay_text() {
    let files = (0..25).fold(Files::root(), |files, n| files.with(&format!("{CSRS}/\x1b[2J{n}.yaml"), BROKEN));
    files.run("status").exits(0).says(&["skipped 5 more"]).never_says("\x1b");
}
