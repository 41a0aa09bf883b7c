//! `explain`, `plan` and `orphans` on a standalone state.

use std::fs;

use ibmcloud_provider::machine::Verdict;
use mock_ibmcloud::{Change, Console, ExistingInstance, Fault, Guest, GuestRule, Route};
use serde_json::{Value, json};

use crate::support::{Finished, OVERDUE, Site, machine, set, with};

/// Runs a command, and checks that it changed neither the state nor anything in the cloud.
#[track_caller]
pub fn inspect(site: &Site, line: &str) -> Finished {
    use Route::*;
    let stored =
        || ["state.db", "state.db-wal"].map(|file| fs::read(site.path(".vsictl").join(file)).unwrap_or_default());
    let before = stored();
    site.cloud.reset_calls();
    let finished = site.run(line);
    println!("$ vsictl {line}\n{}{}", finished.stdout, finished.stderr);
    let changes =
        [CreateInstance, DeleteInstance, UpdateInstance, InstanceAction, AttachTags, DetachTags, ConsoleToken];
    assert_eq!(changes.map(|route| site.cloud.count(route)), [0; 7]);
    assert_eq!([CreatePoolMember, DeletePoolMember].map(|route| site.cloud.count(route)), [0; 2]);
    assert!(before == stored(), "the state was written");
    finished
}

#[track_caller]
pub fn report(site: &Site, line: &str) -> Value {
    serde_json::from_str(&inspect(site, &format!("{line} -o json")).exits(0).stdout).unwrap()
}

/// The action, name and count of each step.
#[track_caller]
pub fn steps(site: &Site, flags: &str) -> Vec<String> {
    let plan = report(site, &format!("plan -f files {flags}"));
    let line = |step: &Value| format!("{} {} {}", step["action"], step["name"], step["count"]).replace('"', "");
    plan["steps"].as_array().unwrap().iter().map(line).collect()
}

/// A site whose loop has stopped while the Machine `a` was booting.
fn booting() -> Site {
    let site = Site::new([machine("a")]);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    let mut running = site.start(&site.tcp_check());
    running.until(|| site.machines().iter().any(|machine| machine.status.internal_ip().is_some()));
    running.stop();
    site
}

#[test]
fn explain_without_a_name_lists_what_the_state_holds_and_asks_no_cloud() {
    let site = booting();
    let found = report(&site, "explain");
    let (group, machine) = (&found["groups"][0], &found["groups"][0]["machines"][0]);
    assert_eq!(json!([found["total"], group["cause"], machine["name"]]), json!([1, "Booting", "a"]));
    assert_eq!(
        machine["clocks"].as_array().unwrap().iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        ["boot-deadline"]
    );
    inspect(&site, "explain").exits(0).prints("no `vsictl reconcile` is running").prints("Start `vsictl reconcile`");
    assert_eq!(site.cloud.calls().len(), 0);
}

#[test]
fn troubleshooting_has_an_entry_for_each_verdict() {
    let page = include_str!("../../docs/troubleshooting.md");
    for verdict in Verdict::ALL {
        assert!(page.contains(&format!("\n### {verdict}\n")), "no entry for {verdict}");
    }
}

#[test]
fn explain_leads_with_the_verdict_and_keeps_the_console_after_the_machine_is_deleted() {
    let site = booting();
    site.cloud.age("a", OVERDUE).unwrap();
    let check = site.tcp_check();
    let mut running = site.start(&check);
    running.until(|| site.created_and_deleted() == (2, 1) && site.count(Verdict::Booting) == 1);
    site.cloud.age("a", OVERDUE).unwrap();
    running.until(|| {
        site.count(Verdict::ReplacementExhausted) == 1 && site.machine("a").record().unwrap().diagnosis().is_some()
    });
    running.stop();

    let text = inspect(&site, &format!("explain a -f files {check}")).exits(0).prints("connection refused").stdout;
    assert!(text.starts_with("machine/a: ReplacementExhausted"), "{text}");
    let titles = ["\nDiagnosis", "\nWhat to do", "What happens next", "Timeline", "Evidence seen", "Console of"];
    assert!(titles.map(|title| text.find(title).expect(title)).is_sorted(), "{text}");

    let advised = text.split('`').find_map(|quoted| quoted.strip_prefix("vsictl delete")).unwrap();
    site.run(&format!("delete {advised}")).exits(0);
    site.declare([machine("b")]);
    site.cloud.clear_guest_rules();
    site.settle(&check);

    inspect(&site, "explain machine/a").exits(0).prints("it has been deleted").prints("GET error");
    let explained = report(&site, "explain a");
    assert_eq!((&explained["exists"], explained["evidence"].as_array().unwrap().len()), (&json!(false), 2));
}

#[test]
fn explain_says_when_the_deadline_is_and_what_it_brings() {
    let site = booting();
    let deadline = site.machine("a").record().unwrap().vsi.unwrap().created_at + chrono::TimeDelta::minutes(15);

    inspect(&site, "explain a").exits(0).prints("Start `vsictl reconcile`").prints("IBM Cloud was not asked");
    assert_eq!(report(&site, "explain a")["next"][1]["time"], json!(deadline));
    assert_eq!(site.cloud.calls(), []);

    let afresh = format!("explain a -f files {}", site.tcp_check());
    inspect(&site, &afresh).exits(0).prints("at its deadline this provider would delete VSI");
    inspect(&site, &format!("{afresh} --replacement disabled")).prints("would keep the VSI (ReplacementDisabled)");
    inspect(&site, "explain a -f files").prints("is running now").prints("at its deadline this provider would delete");

    let mut running = site.start("--replacement disabled");
    running.until(|| site.cloud.count(Route::ConsoleToken) > 0);
    running.stop();
    inspect(&site, "explain a -f files").prints("would keep the VSI (ReplacementDisabled)");
}

#[test]
fn explain_answers_from_the_state_when_the_cloud_or_the_files_fail() {
    let site = booting();
    site.cloud.revoke_api_key(site.cloud.api_key()).unwrap();
    inspect(&site, "explain a -f files").exits(0).prints("a: Booting").prints("IBM Cloud could not be asked");

    site.write_text("fleet.yaml", "kind: [");
    inspect(&site, "explain a -f files").exits(0).prints("a: Booting").prints("the manifests cannot be used");
}

#[test]
fn explain_names_what_keeps_a_machine_from_its_vsi_and_suggests_near_names() {
    let site = Site::new([with(machine("worker-east"), "image", "absent")]);
    let mut running = site.start("");
    running.until_says(1, "absent");
    running.stop();

    inspect(&site, "explain worker-east -f files").exits(0).prints("it has no VSI").prints("providerSpec.image");
    for slip in ["wroker-east", "east"] {
        inspect(&site, &format!("explain {slip}")).exits(1).explains("did you mean worker-east?");
    }
}

#[test]
fn explain_does_not_pass_over_a_vsi_that_has_stopped_or_gone_since_it_joined() {
    let site = Site::new([machine("a")]);
    site.settle("");
    assert_eq!(report(&site, "explain a -f files")["advice"], json!(["Nothing."]));

    for (change, status) in [(Change::Stop, "stopped"), (Change::Vanish, "not found")] {
        site.cloud.change("a", change).unwrap();
        inspect(&site, "explain a -f files").exits(0).prints(&format!("What to do\n  - Its VSI is {status} now"));
    }
}

#[test]
fn a_first_plan_makes_no_state_and_shows_what_could_not_be_built() {
    let site = Site::new([set("workers", 3), machine("a"), with(machine("b"), "image", "absent")]);

    let expected = ["create workers 1", "scale workers 1", "create a 1", "blocked b 1", "create workers-xxxxx 3"];
    assert_eq!(steps(&site, ""), expected);
    inspect(&site, "plan -f files").exits(0).prints("4 to create").prints("providerSpec.image");
    assert!(!site.path(".vsictl").exists());
}

#[test]
fn plan_says_what_an_autoscaler_would_do_to_a_set_that_is_marked_for_one() {
    let mut scaled = set("scaled", 1);
    scaled["metadata"]["annotations"] = json!({"machine.openshift.io/cluster-api-autoscaler-node-group-max-size": "3"});
    let site = Site::new([scaled, set("fixed", 1)]);

    let plan = inspect(&site, "plan -f files").exits(0).prints("machineset/scaled, if it is applied to a cluster");
    assert_eq!(plan.stdout.matches("The autoscaler acts first").count(), 1);
}

#[test]
fn reconcile_does_what_the_plan_said() {
    let site = Site::new([set("workers", 2), machine("edited"), machine("dropped")]);
    site.settle("");
    assert_eq!(steps(&site, ""), [""; 0]);

    site.declare([set("workers", 1), with(machine("edited"), "profile", "bx2-8x32"), machine("new")]);
    inspect(&site, "plan -f files").prints("machine/dropped is not in the manifests and is kept");
    inspect(&site, "plan -f files --prune").prints("cannot change on a live VSI").prints("nothing is drained");
    let planned = steps(&site, "--prune");
    let before = site.vsis();
    site.settle("--prune");

    let retired = before.iter().find(|name| name.starts_with("workers") && !site.vsis().contains(name)).unwrap();
    let expected =
        ["update workers 1", "delete dropped 1", "update edited 1", "create new 1", &format!("delete {retired} 1")];
    assert_eq!(planned, expected);
    assert_eq!(site.created_and_deleted(), (5, 2));
}

#[test]
fn plan_replaces_only_as_many_as_the_cohort_allows() {
    let site = Site::new([set("workers", 4)]);
    site.cloud.configure(|settings| settings.console = Console::Forbidden);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).aged(OVERDUE));
    let mut running = site.start(&format!("{} --replacement disabled", site.tcp_check()));
    running.until(|| site.count(Verdict::ReplacementDisabled) == 4);
    running.stop();

    let plan = inspect(&site, &format!("plan -f files {} --replacement auto", site.tcp_check())).exits(0);
    assert!(!plan.prints("3 to replace").prints("ReplacementHeld").stdout.contains("is being replaced"));
}

#[test]
fn plan_shows_what_would_stop_reconcile() {
    let site = Site::new([set("workers", 2)]);
    site.settle("");

    let endpoints = fs::read_to_string(site.path("files/endpoints.yaml")).unwrap();
    let elsewhere = endpoints.replace(&site.cloud.endpoints().vpc, &format!("{}/other", site.cloud.endpoints().vpc));
    site.write_text("endpoints.yaml", &elsewhere);
    inspect(&site, "plan -f files").exits(1).prints("other endpoints");
    assert_eq!(site.cloud.calls(), []);
    site.write_text("endpoints.yaml", &endpoints);

    site.lose_state();
    inspect(&site, "plan -f files").exits(1).prints("What would stop reconcile").prints("--adopt");
    inspect(&site, "plan -f files --adopt").exits(0).prints("0 to create, 2 to adopt");

    site.cloud.revoke_api_key(site.cloud.api_key()).unwrap();
    inspect(&site, "plan -f files --adopt").exits(1).prints("nothing is added");
}

#[test]
fn orphans_are_those_named_for_the_fleet_and_gone_is_a_404() {
    let site = Site::new([set("workers", 1), machine("test-renamed"), machine("test-lost")]);
    site.settle("");
    inspect(&site, "orphans -f files").exits(0).prints("belongs to a Machine");

    for name in ["test-leaked", "workers-b4xzq", "test-bootstrap", "testing-db", "bastion"] {
        site.cloud.add_instance(ExistingInstance::new(name).created_at(site.cloud.now() - OVERDUE)).unwrap();
    }
    site.cloud.change("test-renamed", Change::Rename("test-other".into())).unwrap();
    site.cloud.change("test-lost", Change::Vanish).unwrap();

    inspect(&site, "orphans -f files").exits(0).prints("installer's bootstrap VSI").prints("m   bx2-4x16");
    let found = report(&site, "orphans -f files");
    let names =
        |list: &str| found[list].as_array().unwrap().iter().map(|item| item["name"].clone()).collect::<Vec<_>>();
    assert_eq!(names("orphans"), ["test-bootstrap", "test-leaked", "workers-b4xzq"]);
    assert_eq!(names("gone"), ["test-lost"]);

    for route in [Route::ListInstances, Route::GetInstance, Route::GetVpc] {
        site.cloud.inject(Fault::status(route, 403)).unwrap();
        assert_eq!(inspect(&site, "orphans -f files").exits(1).explains("nothing is judged").stdout, "");
        site.cloud.clear_faults();
    }
    site.lose_state();
    inspect(&site, "orphans -f files").exits(1).explains("nothing is judged");
}

#[test]
fn a_create_that_is_still_unanswered_is_no_orphan() {
    let site = Site::new([machine("test-a")]);
    site.cloud.inject(Fault::hold(Route::CreateInstance)).unwrap();
    let mut running = site.start("");
    running.until(|| site.vsis() == ["test-a"]);
    running.crash();

    assert_eq!(site.machine("test-a").spec.provider_id, None);
    assert_eq!(report(&site, "orphans -f files"), json!({"orphans": [], "gone": []}));
}

#[test]
fn a_command_that_names_nothing_to_inspect_is_a_usage_error() {
    let site = Site::new([]);
    for line in ["plan", "watch", "plan --context a --prune", "plan -f files --boot-check nodes", "explain --console"] {
        site.run(line).exits(2);
    }
}
