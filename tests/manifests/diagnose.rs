//! `vsictl diagnose`.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::{Desk, Run, STUB};

const WRONG_CA: &str = "\
[    5.000000] ignition[7]: GET https://mcs.invalid/w: attempt #1
[    5.100000] ignition[7]: GET error: Get \"https://mcs.invalid/w\": tls: failed to verify certificate: x509: \
certificate signed by unknown authority
";
const IGNITED: &str = "\
[\x1b[0;32m  OK  \x1b[0m] Finished \x1b[0;1;39mIgnition (files)\x1b[0m.
[\x1b[0;32m  OK  \x1b[0m] Started \x1b[0;1;39mOpenSSH server daemon\x1b[0m.
";

fn diagnose(log: impl AsRef<[u8]>) -> Value {
    Desk::new().with("log", log).run("diagnose log -o json").exits(0).json()
}

fn wrapped(log: &str, width: usize) -> String {
    let rows = log.lines().flat_map(|line| line.as_bytes().chunks(width));
    rows.map(|row| format!("{}\n", str::from_utf8(row).unwrap().trim_end())).collect()
}

#[test]
fn a_fault_is_named_with_its_line_and_what_to_do() {
    let desk = Desk::new().with("log", WRONG_CA);
    let run = desk.run("diagnose log");
    run.exits(0).says(&["Stage:", "fetch"]).says(&["Cause:", "tls-unknown-authority"]).says(&["Ignited:", "no"]);
    run.says(&["New VSI helps:", "no"]).says(&["Console:", "mcs.invalid"]).says(&["What to do:", "CA"]);

    let log = File::open(desk.0.path().join("log")).unwrap();
    let report = Run::of(desk.vsictl("diagnose - -o json").stdin(log)).exits(0).json();
    let fields = ["stage", "cause", "ignited", "newVsiHelps"].map(|field| &report[field]);
    assert_eq!(json!(fields), json!(["fetch", "tls-unknown-authority", false, false]));
    assert!(report["lines"][0].is_string() && report["finding"].is_string() && report["advice"].is_string());
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    for log in [WRONG_CA, IGNITED] {
        let clean = diagnose(log);
        let mut forms = vec![format!("\u{feff}{log}"), log.trim_end().into(), log.replace("\n[", "\n\t[")];
        forms.extend(["\r\n", "\r", "^M\n"].map(|line_break| log.replace('\n', line_break)));
        forms.extend(["^[", "\\x1b", "\\033", ""].map(|escape| log.replace('\x1b', escape)));
        forms.extend([67, 68, 80].map(|width| wrapped(log, width)));
        for form in forms {
            assert_eq!(diagnose(&form), clean, "{form}");
        }
        let utf16: Vec<u8> = format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(diagnose(utf16), clean);
    }
}

#[test]
fn retries_of_equal_length_are_not_taken_for_wrapped_lines() {
    let log = WRONG_CA.replace("[    5.", "2030-01-01T00:00:05.").replace("000] ", "Z w-1 ").repeat(3);
    assert_eq!(diagnose(log + "ignition[7]: GET result: OK")["cause"], "none");
}

#[test]
fn the_end_of_a_long_log_counts() {
    assert_eq!(diagnose(WRONG_CA.repeat(3000) + IGNITED)["ignited"], true);
}

#[test]
fn what_is_no_log_is_unknown_or_an_error() {
    let desk = Desk::new().with("empty", "").with("binary", (0..=255).collect::<Vec<u8>>()).with("folder/log", "");
    desk.run("diagnose empty").exits(0).says(&["Stage:", "unknown"]).says(&["warning", "empty"]);
    desk.run("diagnose binary").exits(0).says(&["Stage:", "unknown"]).says(&["warning", "plain text"]);
    desk.run("diagnose missing").exits(1).says(&["cannot read missing"]);
    desk.run("diagnose folder").exits(1).says(&["cannot read folder", "directory"]);
    desk.run("diagnose empty --user-data missing").exits(1).says(&["cannot read missing"]);
    desk.run("diagnose empty --created-at noon").exits(2).says(&["such as"]);
}

#[test]
fn user_data_is_hidden_and_its_source_is_not() {
    let stub = STUB.replace("3.4.0", "open-sesame-now");
    let log = "ignition[7]: Ignition failed: config version open-sesame-now at https://mcs.invalid/w\n";
    let run = Desk::new().with("log", log).with("stub", stub).run("diagnose log --user-data stub");
    run.exits(0).says(&["https://mcs.invalid/w"]).never_says("sesame");
}

#[test]
fn the_creation_time_shows_a_pre_booted_image() {
    let log =
        "Ignition: ran on 2029/06/01 00:00:00 UTC (at least 1 boot ago)\nIgnition: user-provided config was applied\n";
    let desk = Desk::new().with("log", log);
    desk.run("diagnose log --created-at 2029-05-31T23:59:00Z").says(&["Ignited:", "yes"]);
    desk.run("diagnose log --created-at 2030-01-01T00:00:00Z").says(&["Ignited:", "no"]).says(&["never been booted"]);
}

#[test]
fn without_the_creation_time_a_pre_booted_image_is_said_to_be_in_doubt() {
    let log = "[    0.8] rtc_cmos 00:04: setting system clock to 2030-01-01T00:01:00 UTC (1893456060)\n\
               Ignition: ran on 2029/06/01 00:00:00 UTC (at least 1 boot ago)\n";
    let desk = Desk::new().with("log", log);
    desk.run("diagnose log").says(&["never been booted"]).says(&["--created-at tells which"]);
    desk.run("diagnose log --created-at 2030-01-01T00:00:00Z").never_says("--created-at");
}
