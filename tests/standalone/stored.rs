//! A state as the `vsictl` of commit c0fdb6c left it, against its mock cloud and with a TCP boot check.

use std::fs;

use ibmcloud_provider::Time;
use ibmcloud_provider::machine::names::annotation;
use ibmcloud_provider::machine::{MachineState, ReplaceStage, Verdict};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::common::Shift;
use crate::support::{Site, machine, set};

const DUMP: &str = include_str!("stored/c0fdb6c/state.sql");
const WRITTEN: &str = "2026-12-29T16:11:02Z";
const HELD_UNTIL: &str = "2026-12-29T18:10:55Z";
/// Where its mock cloud was.
const BOUND_TO: &str = "http://127.0.0.1:43559";
const DECLARED: [&str; 4] = ["booting", "held", "replaced", "deleted"];

/// A site with that state and its manifests, as if the loop had just stopped. The cloud has none of its VSIs.
pub fn stored_site() -> (Site, Shift) {
    let site = Site::new(DECLARED.map(machine).into_iter().chain([set("workers", 2)]));
    let shift = Shift::since(WRITTEN);
    let (dump, seconds) = (shift.apply(DUMP).replace(BOUND_TO, &site.cloud.endpoints().iam), shift.0.num_seconds());
    fs::create_dir(site.path(".vsictl")).unwrap();
    let state = database(&site);
    state.execute_batch(&dump).unwrap();
    for (table, column) in [("events", "time"), ("evidence", "expires"), ("holds", "until")] {
        state.execute(&format!("UPDATE {table} SET {column} = {column} + ?1"), [seconds]).unwrap();
    }
    (site, shift)
}

fn database(site: &Site) -> Connection {
    Connection::open(site.path(".vsictl/state.db")).unwrap()
}

/// The JSON in the rows that `source` selects, read without the product's types.
fn objects(site: &Site, source: &str) -> Vec<Value> {
    let state = database(site);
    let mut query = state.prepare(&format!("SELECT object FROM {source}")).unwrap();
    let rows = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    rows.map(|text| serde_json::from_str(&text.unwrap()).unwrap()).collect()
}

#[track_caller]
fn report(site: &Site, line: &str) -> Value {
    serde_json::from_str(&site.run(&format!("{line} -o json")).exits(0).stdout).unwrap()
}

#[test]
fn status_gives_every_machine_whole_and_in_its_state() {
    let (site, _) = stored_site();
    let stored = objects(&site, "machines ORDER BY name");

    assert_eq!(report(&site, "status")["items"], json!(stored));
    assert_eq!(site.machine_names(), ["booting", "held", "replaced", "workers-rwt85", "workers-v295t"]);
    for machine in site.machines() {
        let text = &machine.metadata.annotations[annotation::RECORD];
        let mut record: Value = serde_json::from_str(text).unwrap();
        record.as_object_mut().unwrap().retain(|key, _| !["version", "machine", "uid"].contains(&key.as_str()));
        assert_eq!(json!(machine.record().unwrap()), record);

        match (machine.name(), machine.state()) {
            ("booting" | "held", state) => assert!(matches!(state, MachineState::Booting { .. }), "{state:?}"),
            (_, state) => assert!(matches!(state, MachineState::Joined { .. }), "{state:?}"),
        }
    }
    assert_eq!(site.machine("replaced").replace_stage(), ReplaceStage::Completed);
    assert_eq!(site.machine("workers-rwt85").set_name(), Some("workers"));
}

#[test]
fn explain_shows_the_events_and_the_evidence_even_of_a_machine_that_is_gone() {
    let (site, _) = stored_site();
    for (name, reasons) in [
        ("held", &["Held", "ReplacementHeld"][..]),
        ("replaced", &["Replacing", "Joined"]),
        ("deleted", &["Added", "Replacing", "Joined", "DeletionRequested", "DrainSkipped", "Delete"]),
    ] {
        let explained = report(&site, &format!("explain {name}"));
        assert_eq!(explained["exists"], name != "deleted");

        let evidence = objects(&site, &format!("evidence WHERE name = '{name}'"));
        assert_eq!((evidence.len(), &explained["evidence"]), (1, &json!(evidence)));

        let events = objects(&site, &format!("events WHERE name = '{name}'"));
        for reason in reasons {
            let event = events.iter().find(|event| event["reason"] == *reason).unwrap();
            let message = format!("{reason}: {}", event["message"].as_str().unwrap());
            let entry = json!({"time": event["time"], "warning": event["warning"], "message": message});
            assert!(explained["timeline"].as_array().unwrap().contains(&entry), "no {entry} in {explained:#}");
        }
    }
    site.run("explain held").exits(0).prints("A start job is running");
}

#[test]
fn explain_finds_the_deadline_and_the_end_of_the_hold_that_no_record_holds() {
    let (site, shift) = stored_site();
    for (name, verdict, time) in
        [("booting", Verdict::Booting, "2026-12-29T16:25:54Z"), ("held", Verdict::ReplacementHeld, HELD_UNTIL)]
    {
        let explained = report(&site, &format!("explain {name}"));
        let times: Vec<_> =
            explained["next"].as_array().unwrap().iter().filter_map(|next| next["time"].as_str()).collect();
        assert_eq!(explained["verdict"], verdict.to_string());
        assert_eq!(times, [shift.apply(time)], "{explained:#}");
    }
}

#[test]
fn a_hold_is_written_to_it_and_changes_nothing_else() {
    let (site, _) = stored_site();
    let (mut expected, began) = (objects(&site, "machines ORDER BY name"), chrono::Utc::now());

    site.run("hold booting --for 3h").exits(0);

    let until = &site.machine("booting").metadata.annotations[annotation::HOLD_UNTIL];
    assert_eq!(((until.parse::<Time>().unwrap() - began).num_minutes() + 1) / 60, 3);
    expected[0]["metadata"]["annotations"][annotation::HOLD_UNTIL] = json!(until);
    expected[0]["metadata"]["resourceVersion"] = json!("70");
    assert_eq!(objects(&site, "machines ORDER BY name"), expected);
    assert_eq!(objects(&site, "events WHERE name = 'booting' ORDER BY id DESC")[0]["reason"], "Held");
}

#[test]
fn plan_honours_its_set_its_deletion_and_its_endpoints() {
    let (site, _) = stored_site();
    let line = format!("plan -f files {}", site.tcp_check());
    site.write("more.yaml", [machine("new")]);

    // Were its row lost, the set or the deleted Machine would be created again.
    let plan = report(&site, &line);
    let steps = plan["steps"].as_array().unwrap().iter();
    let edits = steps.filter(|step| ["create", "update", "scale", "delete"].map(Value::from).contains(&step["action"]));
    assert_eq!(edits.map(|step| &step["name"]).collect::<Vec<_>>(), ["new"], "{plan:#}");

    let (endpoints, vpc) =
        (fs::read_to_string(site.path("files/endpoints.yaml")).unwrap(), &site.cloud.endpoints().vpc);
    site.write_text("endpoints.yaml", &endpoints.replace(vpc, &format!("{vpc}/other")));
    site.run(&line).exits(1).prints("other endpoints");
}

#[test]
fn the_loop_runs_on_it_and_its_hold_survives_an_edit() {
    let (site, shift) = stored_site();
    let mut edited = DECLARED.map(machine);
    edited[1]["metadata"]["labels"]["team"] = "storage".into();
    site.declare(edited.into_iter().chain([set("workers", 2)]));

    site.start(&site.tcp_check()).until(|| site.machine("held").metadata.label("team").is_some());

    assert_eq!(site.machine("held").metadata.annotations[annotation::HOLD_UNTIL], shift.apply(HELD_UNTIL));
    assert_eq!(site.created_and_deleted(), (0, 0));
}
