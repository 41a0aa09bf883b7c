//! Each incident, with the built-in fleet.

use serde_json::json;

use crate::{Demo, column};

fn play(incident: &str) -> Demo {
    Demo::run(&["--incident", incident]).succeeded()
}

#[test]
fn two_stuck_workers_are_replaced_once_and_all_three_come_up() {
    let demo = Demo::run(&[]).succeeded();
    demo.says(&["Incident: stuck-once", "no sign of boot by 15m", "as its console shows"]);
    let named: Vec<_> = demo.stdout.lines().filter(|line| line.contains("network is unreachable")).collect();
    assert!(named.len() == 2 && named.iter().all(|line| line.contains(" Booting: ")), "{}", demo.stdout);
    demo.says(&["VSIs created 5, deleted 2, remaining 3", "Every promise was kept"]);
    let rows = demo.stdout.lines().filter(|line| line.starts_with("demo-worker-"));
    let rows: Vec<_> = rows.map(|row| row.split_whitespace().skip(1).take(3).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows, ["Running Joined 2", "Running Joined 2", "Running Joined 1"]);
    assert!(!demo.stdout.contains(['\x1b', '\r']), "a pipe gets plain lines");
    assert_eq!(demo.stderr, "");
}

#[test]
fn a_stuck_successor_gets_no_third_vsi() {
    let result = Demo::run(&["--incident", "stuck-twice", "-o", "json"]).result();
    assert_eq!((&result["incident"], &result["kept"]), (&json!("stuck-twice"), &json!(true)));
    assert_eq!(column(&result, "verdict"), json!(["ReplacementExhausted", "Joined", "Joined"]));
    assert_eq!(column(&result, "vsis"), json!([2, 2, 1]));
    assert_eq!((&result["cloud"]["createCalls"], &result["cloud"]["deleteCalls"]), (&json!(5), &json!(2)));
    assert!(result["machines"][0]["replacedAtSeconds"].as_u64().unwrap() >= 900);
}

#[test]
fn a_guest_with_another_name_is_kept() {
    play("name-mismatch").says(&[
        "kubelet and the approver of its certificate are simulated",
        "NodeNameMismatch",
        ".dhcp.example.com has joined",
        "VSIs created 3, deleted 0",
    ]);
}

#[test]
fn an_ignition_outage_costs_three_trials_and_the_guests_that_gave_up() {
    play("ignition-outage").says(&[
        "ReplacementHeld",
        "Ignition source https://api-int.demo.example.com:22623/config/worker",
        "VSIs created 28, deleted 8, remaining 20",
    ]);
}

#[test]
fn late_inputs_are_named_and_waited_for() {
    play("day-two-inputs").says(&["worker-user-data", "while it is pending", "VSIs created 4, deleted 1, remaining 3"]);
}

#[test]
fn failing_deletes_show_their_cause_and_leak_nothing() {
    play("stuck-deleting").says(&[
        "A snapshot of the boot volume is in progress",
        "The hypervisor did not release the instance",
        "The deletion is overdue",
        "VSIs created 6, deleted 3, remaining 3",
    ]);
}

#[test]
fn a_wrong_ca_is_named_early_and_costs_no_replacement_until_it_is_mended() {
    let result = Demo::run(&["--incident", "wrong-ca", "-o", "json"]).result();
    assert_eq!((&result["cloud"]["createCalls"], &result["cloud"]["deleteCalls"]), (&json!(6), &json!(3)));
    for machine in result["machines"].as_array().unwrap() {
        assert_eq!((&machine["cause"], &machine["verdict"]), (&json!("tls-unknown-authority"), &json!("Joined")));
        assert!(machine["diagnosedAtSeconds"].as_u64().unwrap() < 300, "{machine}");
        assert!(machine["replacedAtSeconds"].as_u64().unwrap() >= 1200, "{machine}");
    }
}

#[test]
fn a_rollout_to_a_bad_image_stops_after_one_machine() {
    let demo = play("bad-image");
    let story = [
        "its template has changed, which by itself rebuilds no Machine",
        "runs `vsictl rollout demo-worker`",
        "Unable to mount root fs",
        "is halted with 0 of 3 replaced",
        "Unable to mount root fs",
        "3 of 3 old VSIs still run. The administrator puts the old template back",
        "was given up with 0 of 3 replaced",
        "VSIs created 4, deleted 1, remaining 3",
        "Machines given the bad image 1; old VSIs deleted 0; most VSIs at a time 4",
    ];
    story.iter().fold(&*demo.stdout, |rest, step| {
        rest.split_once(step).unwrap_or_else(|| panic!("{step:?} is not in its place in:\n{}", demo.stdout)).1
    });
    assert_eq!(demo.stderr, "");
}

#[test]
fn the_help_lists_the_incidents() {
    let names = ["stuck-once", "stuck-twice", "name-mismatch", "ignition-outage", "day-two-inputs", "stuck-deleting"];
    Demo::run(&["--help"]).succeeded().says(&[&names[..], &["wrong-ca", "bad-image"]].concat());
    assert_eq!(Demo::run(&["--incident", "meteor"]).code, Some(2));
}
