//! `vsictl retry` on a standalone state.

use ibmcloud_provider::machine::Verdict;
use ibmcloud_provider::machine::names::annotation;
use mock_ibmcloud::{Guest, GuestRule};
use serde_json::json;

use crate::support::{OVERDUE, Site, machine, set};

const FAR: &str = "2999-01-01T00:00:00Z";

#[test]
fn an_exhausted_machine_gets_exactly_one_more_vsi_beside_a_running_loop() {
    let site = Site::new([machine("a"), machine("fine")]);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).named("a").aged(OVERDUE));
    let mut running = site.start("");
    running.until(|| site.count(Verdict::ReplacementExhausted) == 1 && site.count(Verdict::Joined) == 1);
    site.run("explain a").exits(0).prints("`vsictl retry a -n openshift-machine-api`");

    let retried = site.run("retry fine fien machine/a").exits(1).prints("machine/a gets one more VSI");
    retried.explains("machine/fine is not retried: it has joined").explains("no Machine called fien");
    running.until(|| site.created_and_deleted() == (4, 2) && site.count(Verdict::ReplacementExhausted) == 1);
    running.stop();

    site.run("plan -f files").exits(0).prints("0 to update, 0 to replace");
    assert!(site.machine("a").metadata.annotations.contains_key(annotation::RETRY));
}

#[test]
fn a_hold_is_lifted_wherever_it_comes_from_and_asking_twice_grants_one() {
    let held = |mut object: serde_json::Value| {
        object["metadata"]["annotations"] = json!({annotation::HOLD_UNTIL: FAR});
        object
    };
    let by_flag = format!("--hold-until {FAR}");
    for (object, flags) in [(held(machine("a")), ""), (held(set("a", 1)), ""), (machine("a"), &by_flag)] {
        let site = Site::new([object]);
        site.stick_once("a*");
        let mut running = site.start(flags);
        running.until(|| site.count(Verdict::ReplacementHeld) == 1);
        running.stop();

        let name = site.machine_names().remove(0);
        site.run(&format!("hold {name} --for 2h")).exits(0);
        site.run(&format!("retry {name}")).exits(0).prints("is lifted").explains("until `vsictl reconcile` is running");
        site.run(&format!("retry {name}")).exits(0).prints("has already been granted");
        let plan = site.run("plan -f files").exits(0).prints("0 to update, 1 to replace");
        assert!(!plan.stdout.contains("manifest has changed"), "{}", plan.stdout);

        site.settle(flags);
        assert_eq!(site.created_and_deleted(), (2, 1));
    }
}

#[test]
fn a_vsi_that_boots_after_the_grant_is_kept() {
    let site = Site::new([machine("a")]);
    site.stick_once("a");
    let mut running = site.start(&format!("--hold-until {FAR}"));
    running.until(|| site.count(Verdict::ReplacementHeld) == 1);
    running.stop();

    site.run("retry a").exits(0);
    site.cloud.change("a", mock_ibmcloud::Change::Ignite).unwrap();
    site.settle("");
    assert_eq!(site.created_and_deleted(), (1, 0));
}

#[test]
fn a_refusal_says_why_and_writes_nothing() {
    let site = Site::new([machine("young"), machine("old")]);
    site.stick_once("old");
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    let mut running = site.start("--replacement disabled");
    running.until(|| site.count(Verdict::ReplacementDisabled) == 1 && site.count(Verdict::Booting) == 1);
    running.stop();

    let before = site.machines();
    site.run("retry old").exits(1).explains("replacement is disabled");
    site.run("retry young").exits(1).explains("is not retried");
    site.run("retry").exits(2);
    assert_eq!(site.machines(), before);
}
