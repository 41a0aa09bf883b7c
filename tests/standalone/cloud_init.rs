//! Fleets whose user data keeps their stuck VSIs from being replaced.

use std::fs;

use ibmcloud_provider::machine::Verdict;
use serde_json::{Value, json};

use crate::support::objects::{ROLE, SECRET_MARKER, secret};
use crate::support::{Site, machine, set, with};

const NOTE: &str = "will not be replaced";
const REPLACEMENT: &str = "ibmcloud-provider/replacement";

fn use_cloud_init(site: &Site) {
    site.write("user-data.yaml", [secret("user-data", "userData", &format!("#cloud-config\n# {SECRET_MARKER}\n"))]);
}

fn cloud_init_site(objects: impl IntoIterator<Item = Value>) -> Site {
    let site = Site::new(objects);
    use_cloud_init(&site);
    site
}

fn annotated(mut object: Value, replacement: &str) -> Value {
    object["metadata"]["annotations"][REPLACEMENT] = replacement.into();
    object
}

/// The notes on user data, on which `validate` and `plan` must agree.
#[track_caller]
fn notes(site: &Site, flags: &str) -> Vec<String> {
    let [of_validate, of_plan] = ["validate", "plan"].map(|command| {
        let printed = site.run(&format!("{command} -f files -o json {flags}")).exits(0).stdout;
        assert!(!printed.contains(SECRET_MARKER));
        let report: Value = serde_json::from_str(&printed).unwrap();
        let mut notes: Vec<String> = serde_json::from_value(report["notes"].clone()).unwrap();
        notes.retain(|note| note.contains(NOTE));
        notes.sort();
        notes
    });
    assert_eq!(of_validate, of_plan);
    of_validate
}

#[test]
fn each_kind_of_user_data_is_named_once_however_many_use_it() {
    let site = Site::new([set("web", 3), set("api", 2), machine("bastion")]);
    assert_eq!(notes(&site, ""), [""; 0]);

    let inline = json!({"ignition": {"version": "3.2.0"}, "passwd": {"users": [{"name": SECRET_MARKER}]}});
    for (user_data, why) in [
        (format!("#cloud-config\n# {SECRET_MARKER}"), "Secret openshift-machine-api/user-data is not an Ignition"),
        (format!("#!/bin/sh\necho {SECRET_MARKER}"), "is not an Ignition config"),
        (inline.to_string(), "fetches no remote config"),
    ] {
        site.write("user-data.yaml", [secret("user-data", "userData", &user_data)]);
        let [note] = &notes(&site, "")[..] else { panic!("{user_data}") };
        assert!(note.contains(why) && note.contains("machine/bastion, machineset/api, machineset/web"), "{note}");
    }
    site.declare([with(set("web", 3), "userDataSecret", Value::Null)]);
    site.run("validate -f files").exits(0).explains("there is no user data").explains("--replacement always");
}

#[test]
fn the_note_follows_flags_and_annotations() {
    let mut master = machine("master");
    master["metadata"]["labels"][ROLE] = "master".into();
    let mut by_template = annotated(set("web", 1), "auto");
    by_template["spec"]["template"] = annotated(by_template["spec"]["template"].take(), "always");
    let site = cloud_init_site([]);
    for (object, flags, remedy) in [
        (set("web", 1), "--boot-check tcp:1 --probe-ports none", Some("run with --replacement always")),
        (set("web", 1), "--boot-check none", None),
        (set("web", 1), "--replacement always", None),
        (set("web", 1), "--replacement disabled", None),
        (annotated(set("web", 1), "always"), "", None),
        (annotated(machine("web"), "disabled"), "", None),
        (annotated(set("web", 1), "auto"), "--replacement always", Some("from auto to always")),
        (by_template, "", None),
        (master, "", None),
    ] {
        site.declare([object.clone()]);
        let notes = notes(&site, &flags.replace("tcp:1", &format!("tcp:{}", site.port)));
        assert_eq!(notes.len(), usize::from(remedy.is_some()), "{flags} {object}");
        assert!(notes.iter().zip(remedy).all(|(note, remedy)| note.contains(remedy)), "{notes:?}");
    }
}

#[test]
fn remembered_flags_count_and_a_damaged_state_fails_no_validation() {
    let site = cloud_init_site([set("web", 1)]);
    assert!(!site.settle("--replacement always").stderr.contains(NOTE));
    assert!(!site.settle("").stderr.contains(NOTE));
    assert_eq!(notes(&site, "").len(), 0);
    // A run that names a check does not inherit `always`.
    assert_eq!(notes(&site, "--boot-check auto").len(), 1);
    assert!(!site.settle("--boot-check none").stderr.contains(NOTE));
    assert_eq!(notes(&site, "").len(), 0);

    for file in fs::read_dir(site.path(".vsictl")).unwrap() {
        fs::write(file.unwrap().path(), "damaged").unwrap();
    }
    site.run("validate -f files").exits(0).explains("the state remembers are not used").explains(NOTE);
}

#[test]
fn the_loop_says_it_once_and_again_when_an_edit_brings_it_about() {
    let site = cloud_init_site([set("web", 3)]);
    let mut running = site.start("");
    running.until(|| site.count(Verdict::Joined) == 3);
    site.declare([set("web", 4)]);
    running.until(|| site.count(Verdict::Joined) == 4);
    site.declare([annotated(set("web", 5), "always")]);
    running.until(|| site.count(Verdict::Joined) == 5);
    assert_eq!(running.output().matches(NOTE).count(), 1);

    site.declare([set("web", 5)]);

    running.until_says(2, NOTE);
    assert!(!running.output().contains(SECRET_MARKER));
}

#[test]
fn each_setting_that_the_note_names_gets_the_stuck_vsi_replaced() {
    for (object, flags) in [(set("web", 1), "--replacement always"), (annotated(set("web", 1), "always"), "")] {
        let site = cloud_init_site([set("web", 1)]);
        site.stick_once("*");
        let mut running = site.start("");
        running.until(|| site.count(Verdict::ReplacementDisabled) == 1);
        running.stop().explains(NOTE);
        assert_eq!(site.created_and_deleted(), (1, 0));

        site.declare([object]);

        assert!(!site.settle(flags).stderr.contains(NOTE));
        assert_eq!(site.created_and_deleted(), (2, 1));
    }
}

#[test]
fn a_stuck_machine_of_an_earlier_template_is_named_itself() {
    let site = cloud_init_site([set("web", 1)]);
    site.stick_once("*");
    site.start("").until(|| site.count(Verdict::ReplacementDisabled) == 1);
    let mut edited = set("web", 1);
    edited["spec"]["template"] = annotated(edited["spec"]["template"].take(), "always");
    site.declare([edited]);

    let [note] = &notes(&site, "")[..] else { panic!("one note") };

    assert!(note.contains(&format!("machine/{}", site.machine_names()[0])), "{note}");
}
